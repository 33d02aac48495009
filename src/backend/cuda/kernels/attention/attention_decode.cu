// Attention for steps in which each sequence has one row. A thread block serves the queries of one key head.
// With few long sequences, several thread blocks divide a sequence's blocks of keys, and attention_fold.cu
// folds their results.
#include "backend/cuda/kernels/attention/few_queries.cuh"
#include "backend/cuda/kernels/barrier.cuh"

namespace {

template <int WIDTH>
constexpr uint32_t MOST_RESIDENT = WIDTH > 128 ? 2 : 4; // on a multiprocessor, as registers allow

constexpr uint32_t ISSUING_WARP = QUERIES - 2; // it seldom has a query, and never the new key

// The keys of a layer that has more will have left L2 by the next step, and would only push out the partials.
constexpr size_t MOST_KEPT_BYTES = 2 << 20;

#if __CUDA_ARCH__ >= 900
constexpr bool HAS_BULK_COPIES = true;
#else
constexpr bool HAS_BULK_COPIES = false;
#endif

struct Arguments : sb_cuda_attention {
    bool splits;
    bool streams; // whole blocks come by bulk copies, which can tell L2 not to keep them
};

// Copies the tiles up to that of the last key, and the scales. The others must hold no NaN.
template <class Layout>
SB_DEVICE void start_last_block(uint8_t *stage, const uint8_t *cached, uint32_t last_key) {
    const uint32_t live_bytes = (last_key % SB_BLOCK_KEYS / 8 + 1) * Layout::tile_bytes;
#pragma unroll 1
    for (uint32_t at = threadIdx.x * 16; at < Layout::bytes; at += THREADS * 16)
        start_piece_or_zeros<16>(shared_address(stage) + at, cached + at, at % Layout::values < live_bytes);
}

// With CROSS, a row brings no key, and its position is that of the last key that it sees.
template <int WIDTH, bool CROSS, bool NARROW>
SB_DEVICE void walk_blocks(const Arguments &op, Workspace<WIDTH> &space, Barrier *filled) {
    using Layout = BlockLayout<WIDTH, NARROW>;
    constexpr int COUNT = STAGES<WIDTH, NARROW>;
    const uint32_t row = blockIdx.z, position = op.positions[row],
                   first_key = sb_first_key(position, op.window);
    const uint32_t first_block = first_key / SB_BLOCK_KEYS, last_block = position / SB_BLOCK_KEYS;
    const uint32_t own_block = first_block + blockIdx.y;
    if (own_block > last_block)
        return;
    RowSums<WIDTH, NARROW> sums(op, space, op.splits, row, blockIdx.x);
    const uint32_t warp = sums.warp;

    // Earlier steps wrote every key but the new one, so the copies need not wait. Cross-attention must wait,
    // since this step may have stored its keys.
    if (CROSS)
        wait_for_inputs();
    // The lanes hold the pages of the next turns. As one value for all, a page would be waited for at once.
    constexpr uint32_t AHEAD = STAGES<64, true>;
    const auto load_pages = [&](uint32_t turn) {
        return op
            .pages[op.page_starts[row] + min(own_block + (turn + sums.lane % AHEAD) * gridDim.y, last_block)];
    };
    uint32_t pages = load_pages(0);
    uint8_t *newest_block = cache_block<WIDTH>(op, row, last_block, sums.key_head);
    const bool streams = HAS_BULK_COPIES && op.streams;
    const auto start_turn = [&](uint32_t turn) {
        const uint32_t stage = turn % COUNT, block = own_block + turn * gridDim.y;
        const uint8_t *cached =
            block_in_page<WIDTH>(op, __shfl_sync(ALL_LANES, pages, turn % AHEAD), sums.key_head);
        uint8_t *target = space.stages + stage * Layout::bytes;
        if (block == last_block)
            start_last_block<Layout>(target, cached, position);
        else if (block < last_block && !streams)
            start_copy<THREADS, Layout::bytes>(target, cached, threadIdx.x);
        if constexpr (HAS_BULK_COPIES)
            if (block < last_block && streams && warp == ISSUING_WARP && is_elected())
                filled[stage].fill(target, cached, Layout::bytes, read_once());
        end_copy_group();
    };
    if (streams && warp == ISSUING_WARP) {
        if (sums.lane < COUNT)
            filled[sums.lane].initialize(1);
        __syncwarp();
    }
#pragma unroll 1
    for (uint32_t turn = 0; turn < COUNT; turn++)
        start_turn(turn);
    const bool holds_newest = !CROSS && warp == QUERIES - 1 && (last_block - own_block) % gridDim.y == 0;
    KeyAndValue<WIDTH> newest;
    if (holds_newest || warp < sums.count) {
        HeadEncoder<WIDTH> encoder(op, row);
        encoder.narrow = NARROW;
        // Each branch waits for itself, or the compiler would put the encoder's work after the wait.
        if (holds_newest) {
            wait_for_inputs();
            newest = encoder.key_and_value(sums.key_head);
            if (sums.first_query == 0)
                newest.template store<NARROW>(newest_block, position);
        }
        if (warp < sums.count) {
            if (!holds_newest)
                wait_for_inputs();
            encoder.encode_query(sums.first_head + warp, space.query_codes[warp], &space.query_scales[warp]);
        }
    }
    if (streams)
        __syncthreads();
#pragma unroll 1
    for (uint32_t block = own_block, turn = 0; block <= last_block; block += gridDim.y, turn++) {
        const uint32_t stage = turn % COUNT;
        if ((turn + COUNT) % AHEAD == 0)
            pages = load_pages(turn + COUNT);
        uint8_t *keys = space.stages + stage * Layout::bytes;
        if (streams && block < last_block) {
            filled[stage].wait(turn / COUNT);
        } else {
            finish_copy_groups<COUNT - 1>();
            __syncthreads();
        }
        if (!CROSS && block == last_block) {
            if (holds_newest)
                newest.template store<NARROW>(keys, position);
            __syncthreads();
        }
        sums.take(keys, block - first_block, Visible(block, first_key, position));
        start_turn(turn + COUNT);
    }
    sums.finish();
}

template <int WIDTH, bool CROSS>
__global__ __launch_bounds__(THREADS,
                             MOST_RESIDENT<WIDTH>) void attend_row(const __grid_constant__ Arguments op) {
    extern __shared__ __align__(128) uint8_t shared[];
    Workspace<WIDTH> &space = *reinterpret_cast<Workspace<WIDTH> *>(shared);
    __shared__ Barrier filled[STAGES<WIDTH, true>];
    let_next_kernel_start();
    op.narrow ? walk_blocks<WIDTH, CROSS, true>(op, space, filled)
              : walk_blocks<WIDTH, CROSS, false>(op, space, filled);
}

template <int WIDTH>
void launch_width(const sb_cuda_queue *queue, const sb_cuda_attention &op) {
    const uint32_t query_blocks = op.key_heads * SB_DIVIDE_UP(op.heads / op.key_heads, QUERIES);
    const uint32_t busy = query_blocks * op.deep_rows;
    const uint32_t fitting = uint32_t(queue->shared_bytes / sizeof(Workspace<WIDTH>));
    // One thread block cannot use all the bandwidth that its multiprocessor has.
    const bool splits = op.split_blocks && busy <= queue->multiprocessors;
    const uint32_t resident = SB_MAX(SB_MIN(fitting, MOST_RESIDENT<WIDTH>), 2U) * queue->multiprocessors;
    const uint32_t sharers = splits ? SB_MIN(op.split_blocks, resident / busy) : 1;
    const size_t blocks = size_t(op.deep_rows) * op.key_heads * SB_MAX(op.split_blocks, 2U);
    launch(queue, op.keys.first ? listed<attend_row<WIDTH, false>> : listed<attend_row<WIDTH, true>>,
           dim3(query_blocks, sharers, op.rows), THREADS, sizeof(Workspace<WIDTH>),
           Arguments{op, splits, queue->overlaps && blocks * sb_cache_block_bytes(WIDTH) > MOST_KEPT_BYTES});
    if (splits)
        sb_cuda_launch_fold(queue, &op);
}

} // namespace

void sb_cuda_launch_decode_attention(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    with_head_width(*op, [&](auto width) { launch_width<width.value>(queue, *op); });
}
