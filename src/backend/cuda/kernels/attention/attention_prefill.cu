// Attention for steps with many rows, whose heads are already encoded: 64 queries that share a key head walk
// their sequence's blocks together.
#include "backend/cuda/kernels/attention/attention_sums.cuh"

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
    const uint32_t tile = (gridDim.x - 1 - blockIdx.x) / op.key_heads; // late runs see most keys, so go first
    const sb_cuda_run run = op.runs[tile / group];
    const uint32_t first_query = tile % group * SB_RUN_ROWS, last_query = run.rows * group - 1;
    if (first_query > last_query)
        return;
    const uint32_t first_position = op.positions[run.first_row];
    const uint32_t last_seen = op.sees_ahead ? run.last_seen : 0;
    const auto position_of = [&](uint32_t query) { return first_position + min(query, last_query) / group; };
    const auto first_key_of = [&](uint32_t query) { return sb_first_key(position_of(query), op.window); };
    const auto last_key_at = [&](uint32_t position) {
        return op.bidirectional ? sb_farthest_key(position, op.window, run.last_position)
                                : sb_last_causal_key(position, last_seen);
    };
    const auto last_key_of = [&](uint32_t query) { return last_key_at(position_of(query)); };
    const uint32_t first_block = first_key_of(first_query) / SB_BLOCK_KEYS;
    const uint32_t blocks = last_key_of(first_query + SB_RUN_ROWS - 1) / SB_BLOCK_KEYS + 1 - first_block;
    const uint32_t warp = warp_index(), warp_query = first_query + warp * 16;
    const uint32_t shared_first = first_key_of(warp_query + 15), shared_last = last_key_of(warp_query);

    uint32_t rows[2], heads[2];
    SB_EACH (side, 2) {
        const uint32_t query = min(warp_query + side * 8 + lane_index() / 4, last_query);
        rows[side] = run.first_row + query / group;
        heads[side] = key_head * group + query % group;
    }
    const auto locate = [&](uint32_t block) {
        return cache_block<WIDTH>(op, run.first_row, first_block + min(block, blocks - 1), key_head);
    };
    wait_for_inputs();
    const size_t near = size_t(rows[0]) * op.heads + heads[0], far = size_t(rows[1]) * op.heads + heads[1];
    Queries<WIDTH> queries = {.scales = {op.query_scales[near], op.query_scales[far]}};
    queries.load(op.query_codes + near * WIDTH, op.query_codes + far * WIDTH);

    Accumulator<WIDTH> accumulator;
    SB_EACH (side, 2)
        accumulator.folds[side] = start_fold(op, heads[side]);
    float dots[8][4];
    uint32_t weights[2][8];
    sb_fold_factors factors[2];
    const auto weigh = [&](uint32_t block, const uint8_t *keys) {
        const auto visible_to = [&](uint32_t row) {
            const uint32_t position = first_position + row - run.first_row;
            return Visible(first_block + block, sb_first_key(position, op.window), last_key_at(position));
        };
        if (Visible(first_block + block, shared_first, shared_last).count < SB_BLOCK_KEYS)
            accumulator.template weigh<true>(dots, queries.scales, keys,
                                             {visible_to(rows[0]), visible_to(rows[1])}, weights, factors);
        else
            accumulator.template weigh<false>(dots, queries.scales, keys, {{0, 0, 0}, {0, 0, 0}}, weights,
                                              factors);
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
            fetch(warp, locate(warp));
        start_scores(0);
        wait_for_batches<0>();
        pin(dots);
#pragma unroll 1
        for (uint32_t block = 0; block < blocks; block++) {
            const uint8_t *coming = locate(block + COUNT);
            weigh(block, keys_of(block));
            accumulator.add_values_with_warpgroup(weights, keys_of(block), factors,
                                                  [&] { start_scores(min(block + 1, blocks - 1)); });
            __syncthreads();
            fetch(block + COUNT, coming);
            wait_for_batches<0>();
            pin(dots);
        }
    } else {
        start_copy<THREADS, BLOCK_BYTES>(keys_of(0), locate(0), threadIdx.x);
#pragma unroll 1
        for (uint32_t block = 0; block < blocks; block++) {
            const uint8_t *coming = locate(block + 1);
            finish_copies();
            __syncthreads();
            if (COUNT > 1 && block + 1 < blocks)
                start_copy<THREADS, BLOCK_BYTES>(keys_of(block + 1), coming, threadIdx.x);
            if (warp_query <= last_query) {
                score_block(queries, keys_of(block), dots);
                weigh(block, keys_of(block));
                accumulator.add_values(weights, keys_of(block), factors);
            }
            if (COUNT == 1 && block + 1 < blocks) {
                __syncthreads();
                start_copy<THREADS, BLOCK_BYTES>(keys_of(block + 1), coming, threadIdx.x);
            }
        }
    }
    let_next_kernel_start();
    SB_EACH (side, 2)
        if (warp_query + side * 8 + lane_index() / 4 <= last_query)
            accumulator.store(side,
                              op.output.first + rows[side] * op.output.stride + heads[side] * op.head_width,
                              op.head_width);
}

template <int WIDTH, bool ON_HOPPER>
void launch_attend(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    constexpr Applies APPLIES =
        ON_HOPPER ? with_warpgroups : (WIDTH <= 128 ? without_warpgroups : everywhere);
    launch(queue, listed<attend<WIDTH, ON_HOPPER>, APPLIES>,
           dim3(op.run_count * op.heads, WIDTH / SUMMED<WIDTH>), THREADS,
           STAGES<WIDTH, ON_HOPPER> * sb_cache_block_bytes(WIDTH), op);
}

template <int WIDTH>
void launch_width(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    if (queue->warpgroups)
        launch_attend<WIDTH, WIDTH <= 128>(queue, op);
    else
        launch_attend<WIDTH, false>(queue, op);
}

} // namespace

void sb_cuda_launch_prefill_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    with_head_width(*op, [&](auto width) { launch_width<width.value>(queue, *op); });
}
