// Sparse attention. A thread block serves one row, in prefill as in decoding. With few rows, each block of
// keys has a thread block of its own, and attention_fold.cu folds their results.
#include "backend/cuda/kernels/attention/few_queries.cuh"

namespace {

struct Arguments : sb_cuda_attention {
    sb_cuda_rows chosen;
};

// Four threads copy each key and its value. Slots past the row's last key repeat that, and are masked.
template <int WIDTH, bool NARROW>
SB_DEVICE void gather_block(const Arguments &op, uint32_t key_head, uint32_t block, uint32_t last_key,
                            uint8_t *stage) {
    const uint32_t row = blockIdx.x, number = min(block * SB_BLOCK_KEYS + threadIdx.x / 4, last_key);
    const uint32_t group = number / SB_GROUP_KEYS < op.chosen_groups
                               ? uint32_t(op.chosen.first[row * op.chosen.stride + number / SB_GROUP_KEYS])
                               : op.positions[row] / SB_GROUP_KEYS;
    const uint32_t position = group * SB_GROUP_KEYS + number % SB_GROUP_KEYS;
    const uint8_t *cached = cache_block<WIDTH>(op, row, position / SB_BLOCK_KEYS, key_head);
    const uint32_t from = sb_key_slot(position % SB_BLOCK_KEYS), to = sb_key_slot(threadIdx.x / 4);
    using Layout = BlockLayout<WIDTH, NARROW>;
    for (uint32_t offset = threadIdx.x % 4 * 128; offset < Layout::tile_bytes; offset += 4 * 128) {
        const uint32_t target = shared_address(stage) + Layout::start_of(to) + offset;
        start_piece<0>(target, cached + Layout::start_of(from) + offset);
        start_piece<Layout::values>(target, cached + Layout::start_of(from) + offset);
    }
    const uint32_t scales = Layout::scales / sizeof(float) + SB_BLOCK_KEYS * (threadIdx.x % 4);
    if (threadIdx.x % 4 < 2)
        reinterpret_cast<float *>(stage)[scales + to] =
            reinterpret_cast<const float *>(cached)[scales + from];
    finish_copies();
}

template <int WIDTH, bool NARROW>
SB_DEVICE void walk_chosen(const Arguments &op, Workspace<WIDTH> &space) {
    const uint32_t row = blockIdx.x, last_key = sb_chosen_keys(op.positions[row], op.chosen_groups) - 1;
    RowSums<WIDTH, NARROW> sums(op, space, op.split_blocks != 0, row, blockIdx.y);
    const size_t query = size_t(row) * op.heads + sums.first_head + min(sums.warp, sums.count - 1);
    for (uint32_t i = sums.lane; i < WIDTH; i += 32)
        space.query_codes[sums.warp][i] = op.query_codes[query * WIDTH + i];
    if (!sums.lane)
        space.query_scales[sums.warp] = op.query_scales[query];
#pragma unroll 1
    for (uint32_t block = blockIdx.z; block <= last_key / SB_BLOCK_KEYS; block += gridDim.z) {
        gather_block<WIDTH, NARROW>(op, sums.key_head, block, last_key, space.stages);
        __syncthreads();
        sums.take(space.stages, block, Visible(block, 0, last_key));
    }
    sums.finish();
}

template <int WIDTH>
__global__ __launch_bounds__(THREADS) void attend_sparsely(const __grid_constant__ Arguments op) {
    extern __shared__ __align__(128) uint8_t shared[];
    Workspace<WIDTH> &space = *reinterpret_cast<Workspace<WIDTH> *>(shared);
    let_next_kernel_start();
    wait_for_inputs();
    op.narrow ? walk_chosen<WIDTH, true>(op, space) : walk_chosen<WIDTH, false>(op, space);
}

} // namespace

void sb_cuda_launch_sparse_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op,
                                     sb_cuda_rows chosen) {
    const dim3 blocks(op->rows, op->key_heads * SB_DIVIDE_UP(op->heads / op->key_heads, QUERIES),
                      SB_MAX(op->split_blocks, 1U));
    with_head_width(*op, [&](auto width) {
        launch(queue, listed<attend_sparsely<width.value>, IF_INDEXED<width.value>>, blocks, THREADS,
               sizeof(Workspace<width.value>), Arguments{*op, chosen});
    });
    if (op->split_blocks)
        sb_cuda_launch_fold(queue, op);
}
