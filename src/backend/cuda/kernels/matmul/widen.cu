// Widens a matrix of FP8 into scratch memory, for a matmul with many tokens. A warp takes a slab.
#include "backend/cuda/kernels/matmul/slab.cuh"

namespace {

constexpr uint32_t WARPS = 8;

__global__ __launch_bounds__(WARPS * 32) void widen_slabs(const __grid_constant__ sb_cuda_widen op) {
    let_next_kernel_start();
    const uint32_t lane = lane_index(), row = lane % 8 * 2 + lane / 8 % 2;
    const size_t slab = blockIdx.x * WARPS + threadIdx.x / 32;
    if (slab >= op.slabs)
        return;
    const uint8_t *source = op.source + slab * Fp8::bytes;
    uint8_t *target = op.target + slab * Wide::bytes;
    const float2 factors = load_as<float2>(source + sb_trailer_offset(Fp8::scaling, Fp8::planes, row));
    uint4 planes[Fp8::planes];
    SB_EACH (i, int(Fp8::planes))
        planes[i] = load_as<uint4>(source + i * SB_PLANE_BYTES + lane * 16);
    wait_for_inputs(); // An earlier matmul may still read the target.
    SB_EACH (step, 8)
        store_as(target + step * SB_PLANE_BYTES + lane * 16,
                 widen_step(planes[step / 2], step, factors, factors));
    if (lane < SB_SLAB_ROWS)
        store_as(target + sb_trailer_offset(Wide::scaling, Wide::planes, row), fp8_scale(factors));
}

} // namespace

void sb_cuda_launch_widen(const sb_cuda_queue *queue, const sb_cuda_widen *op) {
    launch(queue, listed<widen_slabs>, dim3(SB_DIVIDE_UP(op->slabs, WARPS)), WARPS * 32, 0, *op);
}
