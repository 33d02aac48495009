// The matmul for many experts whose rows have few terms, as the second of a batch's feed-forward has. The
// few-row kernel would meet and fold after every two tiles. Here a warp takes a whole tile straight from
// memory, and the count of warps hides the wait.
#include "backend/cuda/kernels/matmul/product.cuh"

namespace {

constexpr uint32_t WARPS = 4, ROWS = WARPS * SB_SLAB_ROWS;
constexpr uint32_t MOST_TERMS = 4, FEWEST_TASKS = 48;

// The other formats are read with ldmatrix, or need a codebook in shared memory.
constexpr __host__ __device__ bool can_read(uint32_t scaling, uint32_t planes) {
    return is_usual(scaling, planes) && !sb_is_direct(scaling);
}

template <class F>
SB_DEVICE void fold_terms(const sb_cuda_matmul &matmul, const uint8_t *weights, sb_cuda_task task,
                          float (&sums)[4]) {
    const uint8_t *operand = matmul.operand + task.first_slot / SB_TILE_TOKENS * SB_TILE_BYTES;
#pragma unroll 1
    for (uint32_t term = 0; term < matmul.products[0].matrix.terms; term++) {
        const SlabInMemory<F> slab[] = {{weights + term * F::bytes, nullptr}};
        TileInRegisters tile[1];
        tile->load<F>(operand + term * operand_term_bytes(matmul), task.tokens);
        float terms[1][1][4];
        compute_term<F>(slab, tile, terms);
        SB_EACH (i, 4)
            sums[i] = sb_fma(terms[0][0][i], token_of(fold_scales<F>(*tile), i), sums[i]);
    }
}

// An earlier matmul has waited for the order, so the weights are on their way before the operand is ready.
__global__ __launch_bounds__(WARPS * 32,
                             5) void short_experts(const __grid_constant__ sb_cuda_matmul matmul) {
    const sb_cuda_product &product = matmul.products[0];
    const sb_cuda_matrix &matrix = product.matrix;
    const uint32_t row = blockIdx.x * ROWS + warp_index() * SB_SLAB_ROWS;
    let_next_kernel_start();
    if (row >= matrix.rows || blockIdx.y >= load_settled(matmul.order.task_count)) {
        wait_for_inputs();
        return;
    }
    const sb_cuda_task task = load_task(matmul.order.tasks + blockIdx.y);
    const uint32_t slab_bytes = sb_slab_bytes(matrix.scaling, matrix.planes),
                   tile_bytes = matrix.terms * slab_bytes;
    const uint8_t *weights =
        slabs_of_expert(matrix, task.expert, slab_bytes) + row / SB_SLAB_ROWS * tile_bytes;
    if (lane_index() == 0)
        prefetch_to_l2(weights, tile_bytes);
    wait_for_inputs();
    Epilogue<1, true> epilogue(product, row, task.first_slot, task.first_slot + task.tokens);
    epilogue.load(task.expert, matmul.order.choices);
    float sums[1][4] = {};
    with_format(matrix, [&](auto format) {
        if constexpr (can_read(format.scaling, format.planes))
            fold_terms<decltype(format)>(matmul, weights, task, sums[0]);
    });
    epilogue.store(sums);
}

} // namespace

bool sb_cuda_launch_short_experts(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul) {
    const sb_cuda_matrix &matrix = matmul->products[0].matrix;
    if (!matmul->order_settled || matmul->order.task_tokens != SB_TILE_TOKENS || matmul->count > 1 ||
        matmul->likely_tasks < FEWEST_TASKS || matrix.terms > MOST_TERMS ||
        !can_read(matrix.scaling, matrix.planes))
        return false;
    launch(queue, listed<short_experts>, dim3(SB_DIVIDE_UP(matrix.rows, ROWS), matmul->likely_tasks),
           WARPS * 32, 0, *matmul);
    return true;
}
