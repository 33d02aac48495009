// Applies an activation and adds a residual, where no matmul's epilogue can.
#include "backend/cuda/kernels/primitives.cuh"
#include "num/norm.h"
#include "program/epilogue.h"

namespace {

constexpr uint32_t THREADS = 256;

__global__ void activate_rows(const __grid_constant__ sb_cuda_activate op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, column = blockIdx.y * THREADS + threadIdx.x;
    wait_for_inputs();
    if (column >= op.width)
        return;
    float &value = op.values.first[row * op.values.stride + column];
    const float residual = op.residual.first ? op.residual.first[row * op.residual.stride + column] : 0.0f;
    value = sb_flush(sb_activate(op.activation, sb_clamp(value, op.lowest, op.highest)) + residual);
}

} // namespace

void sb_cuda_launch_activate(const sb_cuda_queue *queue, const sb_cuda_activate *op) {
    launch(queue, listed<activate_rows>, dim3(op->rows, SB_DIVIDE_UP(op->width, THREADS)), THREADS, 0, *op);
}
