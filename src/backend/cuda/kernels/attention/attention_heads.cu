// Encodes the heads of a step with many rows: queries to a buffer of their own, keys and values to the cache.
// After attention to a narrow cache, it also restores the results' heads.
#include "backend/cuda/kernels/attention/heads.cuh"

namespace {

constexpr uint32_t WARPS = 4, THREADS = WARPS * 32;

template <int WIDTH>
__global__ __launch_bounds__(THREADS) void encode_heads(const __grid_constant__ sb_cuda_attention op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, position = op.positions[row], first = blockIdx.y * WARPS + warp_index();
    const HeadEncoder<WIDTH> encoder(op, row);
    wait_for_inputs();
#pragma unroll 2
    for (uint32_t head = first; head < op.heads; head += gridDim.y * WARPS) {
        const size_t index = size_t(row) * op.heads + head;
        encoder.encode_query(head, op.query_codes + index * WIDTH, op.query_scales + index);
    }
    for (uint32_t head = first; head < op.key_heads; head += gridDim.y * WARPS) {
        uint8_t *block = cache_block<WIDTH>(op, row, position / SB_BLOCK_KEYS, head);
        const KeyAndValue<WIDTH> both = encoder.key_and_value(head);
        op.narrow ? both.template store<true>(block, position) : both.template store<false>(block, position);
    }
}

constexpr int RESTORED_EACH = 4;

__global__ __launch_bounds__(THREADS) void restore_heads(const __grid_constant__ sb_cuda_attention op) {
    let_next_kernel_start();
    const uint32_t first = blockIdx.y * THREADS * RESTORED_EACH + threadIdx.x,
                   width = op.heads * op.head_width;
    float *results = head_of(op, op.output, blockIdx.x, 0), own[RESTORED_EACH];
    wait_for_inputs();
    SB_EACH (i, RESTORED_EACH)
        own[i] = first + i * THREADS < width ? results[first + i * THREADS] : 0.0f;
    SB_EACH (i, RESTORED_EACH) {
        const float result = restore_result(op, own[i]);
        if (first + i * THREADS < width)
            results[first + i * THREADS] = result;
    }
}

template <int WIDTH>
void launch_width(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    const uint32_t wanted = SB_DIVIDE_UP(queue->multiprocessors * 12, op.rows),
                   heads = SB_MAX(op.heads, op.key_heads);
    launch(queue, listed<encode_heads<WIDTH>>, dim3(op.rows, SB_MIN(wanted, SB_DIVIDE_UP(heads, WARPS))),
           THREADS, 0, op);
}

} // namespace

void sb_cuda_launch_heads(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    sb_cuda_attention present = *op;
    present.heads = op->queries.first ? op->heads : 0;
    present.key_heads = op->keys.first ? op->key_heads : 0;
    if (sb_cuda_launch_quad_heads(queue, &present))
        return;
    if (op->head_width > SB_MAX_HEAD_WIDTH)
        launch_width<SB_MAX_PLAIN_HEAD_WIDTH>(queue, present);
    else
        with_head_width(*op, [&](auto width) { launch_width<width.value>(queue, present); });
}

void sb_cuda_launch_restore(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    if (op->narrow)
        launch(queue, listed<restore_heads>,
               dim3(op->rows, SB_DIVIDE_UP(op->heads * op->head_width, THREADS * RESTORED_EACH)), THREADS, 0,
               *op);
}
