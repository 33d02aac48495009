// Attention for many rows that see many keys, on Hopper. Two warpgroups share each copy of a block, and a
// third fetches the blocks, or widens those of a narrow cache.
#include "backend/cuda/kernels/attention/query_tile.cuh"

namespace {

constexpr uint32_t WARPS = 8, FEEDERS = 128, THREADS = WARPS * 32 + FEEDERS, STAGES = 4;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

constexpr uint32_t QUERIES = WARPS * 16;

// An even run takes in the next one if that continues its sequence, so that even a lone head has enough
// queries.
SB_DEVICE bool takes_next(const sb_cuda_attention &op, uint32_t index) {
    if (index % 2 || index + 1 == op.run_count)
        return false;
    const sb_cuda_run run = op.runs[index], next = op.runs[index + 1];
    return op.page_starts[run.first_row] == op.page_starts[next.first_row] &&
           op.positions[run.first_row] + run.rows == op.positions[next.first_row] &&
           run.last_position == next.last_position && run.last_seen == next.last_seen;
}

template <int WIDTH>
SB_DEVICE void feed(const QueryTile<WIDTH, QUERIES> &tile, Ring<STAGES> &ring, uint8_t *stages) {
    constexpr uint32_t BLOCK_BYTES = sb_cache_block_bytes(WIDTH);
    const uint32_t thread = threadIdx.x % FEEDERS;
    if (!tile.op.narrow && (warp_index() != WARPS || !is_elected()))
        return;
    const uint8_t *cached = tile.locate(0), *next = tile.locate(1);
#pragma unroll 1
    for (uint32_t block = 0; block < tile.blocks; block++) {
        const uint8_t *later = tile.locate(block + 2);
        uint8_t *stage = stages + block % STAGES * BLOCK_BYTES;
        auto &filled = ring.begin_filling(block);
        if (tile.op.narrow) {
            if (thread == 0)
                prefetch_to_l2(next, BlockLayout<WIDTH, true>::bytes);
            widen_block<WIDTH, FEEDERS>(stage, cached, thread);
            filled.arrive();
        } else {
            filled.fill(stage, cached, BLOCK_BYTES);
        }
        cached = next, next = later;
    }
}

// The next block's products are under way while this one's are weighed.
template <int WIDTH>
SB_DEVICE void walk(const QueryTile<WIDTH, QUERIES> &tile, Ring<STAGES> &ring, const uint8_t *stages) {
    Queries<WIDTH> queries;
    Accumulator<WIDTH> accumulator;
    tile.start(queries, accumulator);
    float dots[8][4];
    const auto keys_of = [&](uint32_t block) {
        return stages + block % STAGES * sb_cache_block_bytes(WIDTH);
    };
    const auto start_scores = [&](uint32_t block) {
        ring.begin_draining(block);
        start_products<false, false>(dots, queries.codes, SharedOperand(keys_of(block), 128, WIDTH * 16),
                                     256);
    };
    start_scores(0);
    wait_for_batches<0>();
    pin(dots);
#pragma unroll 1
    for (uint32_t block = 0; block < tile.blocks; block++) {
        float products[8][4];
        uint32_t weights[2][8];
        sb_fold_factors factors[2];
        scale_dots<WIDTH>(dots, keys_of(block), products);
        pin(products);
        start_scores(min(block + 1, tile.blocks - 1));
        tile.weigh(block, keys_of(block), products, queries, accumulator, weights, factors);
        accumulator.template add_values_with_warpgroup<0>(weights, keys_of(block), factors, [] {});
        pin(dots);
        ring.end_draining(block, 1);
    }
    let_next_kernel_start();
    tile.store(accumulator);
}

#endif

template <int WIDTH>
__global__ __launch_bounds__(THREADS, 1) void attend_long(const __grid_constant__ sb_cuda_attention op) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(128) uint8_t stages[];
    __shared__ Ring<STAGES> ring;
    // A pair of runs has `group` tiles if they are joined. Otherwise each has half as many, rounded up.
    const uint32_t group = op.heads / op.key_heads, halves = SB_DIVIDE_UP(group, 2U);
    const uint32_t index =
        (gridDim.x - 1 - blockIdx.x) / op.key_heads; // late runs see most keys, so go first
    const uint32_t even_run = index / (2 * halves) * 2, number = index % (2 * halves);
    const bool joined = takes_next(op, even_run), is_odd = !joined && number >= halves;
    if (even_run + is_odd == op.run_count)
        return;
    sb_cuda_run run = op.runs[even_run + is_odd];
    run.rows += joined ? op.runs[even_run + 1].rows : 0;
    const uint32_t first_query = (number - is_odd * halves) * QUERIES;
    if (first_query >= run.rows * group)
        return;
    const QueryTile<WIDTH, QUERIES> tile = {op, run, blockIdx.x % op.key_heads, first_query};
    ring.prepare(op.narrow ? FEEDERS : 1, WARPS, 1);
    __syncthreads();
    wait_for_inputs();
    if (warp_index() >= WARPS) {
        give_up_registers<56>();
        feed(tile, ring, stages);
    } else {
        take_registers<224>();
        walk(tile, ring, stages);
    }
#else
    __trap(); // built without sm_90a, which the probe finds out
#endif
}

template <int WIDTH>
void launch_width(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    const uint32_t tiles = SB_DIVIDE_UP(op.run_count, 2U) * SB_ROUND_UP(op.heads / op.key_heads, 2U);
    launch(queue, listed<attend_long<WIDTH>, with_warpgroups>, dim3(tiles * op.key_heads), THREADS,
           STAGES * sb_cache_block_bytes(WIDTH), op);
}

} // namespace

bool sb_cuda_launch_long_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    const bool fills_tiles = 4 * op->rows >= 3 * SB_RUN_ROWS * op->run_count;
    const bool fills_gpu = op->rows * op->heads > SB_RUN_ROWS * queue->multiprocessors;
    if (!queue->warpgroups || op->head_width > 128 || !fills_tiles ||
        (!op->narrow && (op->short_texts || !fills_gpu)))
        return false;
    op->head_width > 64 ? launch_width<128>(queue, *op) : launch_width<64>(queue, *op);
    return true;
}
