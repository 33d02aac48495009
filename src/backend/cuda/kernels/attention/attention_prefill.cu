// Attention for steps with many rows, whose heads are already encoded: 64 queries that share a key head walk
// their sequence's blocks together.
#include "backend/cuda/kernels/attention/query_tile.cuh"

namespace {

constexpr uint32_t WARPS = 4, THREADS = WARPS * 32;
static_assert(WARPS * 16 == SB_RUN_ROWS, "a run has one block of queries for each head of a group");

// Two copies of the widest blocks do not fit every GPU's shared memory.
template <int WIDTH, bool WARPGROUP>
constexpr uint32_t STAGES = WARPGROUP ? 3 : (WIDTH > 128 ? 1 : 2);

template <int WIDTH, bool ON_HOPPER>
__global__ __launch_bounds__(THREADS,
                             WIDTH == 64 ? 3 : 2) void attend(const __grid_constant__ sb_cuda_attention op) {
    constexpr bool WARPGROUP = ON_HOPPER && BUILT_FOR_HOPPER;
    extern __shared__ __align__(128) uint8_t stages[];
    constexpr uint32_t BLOCK_BYTES = sb_cache_block_bytes(WIDTH), COUNT = STAGES<WIDTH, WARPGROUP>;
    const uint32_t group = op.heads / op.key_heads, key_head = blockIdx.x % op.key_heads;
    const uint32_t index =
        (gridDim.x - 1 - blockIdx.x) / op.key_heads; // late runs see most keys, so go first
    const sb_cuda_run run = op.runs[index / group];
    const uint32_t first_query = index % group * SB_RUN_ROWS, warp = warp_index();
    if (first_query >= run.rows * group)
        return;
    const QueryTile<WIDTH, SB_RUN_ROWS> tile = {op, run, key_head, first_query};
    const uint32_t blocks = tile.blocks;
    wait_for_inputs();
    Queries<WIDTH> queries;
    Accumulator<WIDTH> accumulator;
    tile.start(queries, accumulator);
    float dots[8][4];
    uint32_t weights[2][8];
    sb_fold_factors factors[2];
    const auto weigh = [&](uint32_t block, const uint8_t *keys) {
        float products[8][4];
        scale_dots<WIDTH>(dots, keys, products);
        tile.weigh(block, keys, products, queries, accumulator, weights, factors);
    };
    const auto keys_of = [&](uint32_t block) { return stages + block % COUNT * BLOCK_BYTES; };
    if constexpr (WARPGROUP) {
        __shared__ Barrier filled[COUNT];
        const auto fetch = [&](uint32_t block, const uint8_t *cached) {
            if (warp == block % WARPS && block < blocks && is_elected())
                filled[block % COUNT].fill(keys_of(block), cached, BLOCK_BYTES);
        };
        const auto start_scores = [&](uint32_t block) {
            filled[block % COUNT].wait(block / COUNT);
            start_products<false, false>(dots, queries.codes, SharedOperand(keys_of(block), 128, WIDTH * 16),
                                         256);
        };
        if (threadIdx.x < COUNT)
            filled[threadIdx.x].initialize(1);
        __syncthreads();
        if (warp < COUNT)
            fetch(warp, tile.locate(warp));
        start_scores(0);
        wait_for_batches<0>();
        pin(dots);
#pragma unroll 1
        for (uint32_t block = 0; block < blocks; block++) {
            const uint8_t *coming = tile.locate(block + COUNT);
            weigh(block, keys_of(block));
            accumulator.add_values_with_warpgroup(weights, keys_of(block), factors,
                                                  [&] { start_scores(min(block + 1, blocks - 1)); });
            __syncthreads();
            fetch(block + COUNT, coming);
            wait_for_batches<0>();
            pin(dots);
        }
    } else {
        // Bytes arrive behind the first stage, and are widened into that.
        const bool overlaps = COUNT > 1 || op.narrow;
        const auto start_block = [&](uint32_t block, const uint8_t *cached) {
            if (op.narrow)
                start_copy<THREADS, BlockLayout<WIDTH, true>::bytes>(stages + BLOCK_BYTES, cached,
                                                                     threadIdx.x);
            else
                start_copy<THREADS, BLOCK_BYTES>(keys_of(block), cached, threadIdx.x);
        };
        start_block(0, tile.locate(0));
#pragma unroll 1
        for (uint32_t block = 0; block < blocks; block++) {
            const uint8_t *coming = tile.locate(block + 1), *keys = op.narrow ? stages : keys_of(block);
            finish_copies();
            __syncthreads();
            if (op.narrow) {
                widen_block<WIDTH, THREADS>(stages, stages + BLOCK_BYTES, threadIdx.x);
                __syncthreads();
            }
            if (overlaps && block + 1 < blocks)
                start_block(block + 1, coming);
            if (tile.warp_query <= tile.last_query) {
                score_block(queries, keys, dots);
                weigh(block, keys);
                accumulator.add_values(weights, keys, factors);
            }
            if (!overlaps && block + 1 < blocks) {
                __syncthreads();
                start_block(block + 1, coming);
            }
        }
    }
    let_next_kernel_start();
    tile.store(accumulator);
}

template <int WIDTH, bool ON_HOPPER>
void launch_attend(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    constexpr Applies APPLIES =
        ON_HOPPER ? with_warpgroups : (WIDTH <= 128 ? without_warpgroups : everywhere);
    constexpr uint32_t BLOCK_BYTES = sb_cache_block_bytes(WIDTH);
    launch(queue, listed<attend<WIDTH, ON_HOPPER>, APPLIES>,
           dim3(op.run_count * op.heads, WIDTH / SUMMED<WIDTH>), THREADS,
           op.narrow ? BLOCK_BYTES + BlockLayout<WIDTH, true>::bytes : STAGES<WIDTH, ON_HOPPER> * BLOCK_BYTES,
           op);
}

template <int WIDTH>
void launch_width(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    if (queue->warpgroups && !op.narrow)
        launch_attend<WIDTH, WIDTH <= 128>(queue, op);
    else
        launch_attend<WIDTH, false>(queue, op);
}

} // namespace

void sb_cuda_launch_prefill_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    if (!sb_cuda_launch_long_attention(queue, op))
        with_head_width(*op, [&](auto width) { launch_width<width.value>(queue, *op); });
    sb_cuda_launch_restore(queue, op);
}
