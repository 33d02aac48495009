// An encoder's attention and the quantizing of its result, for steps with many runs on Hopper. A block takes
// a run through all the heads of one span, whose floats then never leave shared memory.
#include "backend/cuda/kernels/attention/attention_sums.cuh"
#include "backend/cuda/kernels/matmul/quad_span.cuh"

namespace {

constexpr int WIDTH = 64;
constexpr uint32_t WARPS = 4, THREADS = WARPS * 32, RESIDENT = 2, STAGES = 2;
constexpr uint32_t BLOCK_BYTES = sb_cache_block_bytes(WIDTH), PITCH = row_pitch(SB_SPAN);

struct Arguments {
    sb_cuda_attention attention;
    sb_cuda_quantize quantize;
};

struct Shared {
    uint8_t stages[STAGES][BLOCK_BYTES];
    float results[SB_RUN_ROWS][PITCH];
};

uint32_t spans_of(const sb_cuda_attention &op) {
    return SB_DIVIDE_UP(op.heads * op.head_width, SB_SPAN);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// An item is a run's heads within one span. A turn is one block of keys for one head.
struct Item {
    sb_cuda_run run;
    uint32_t span, first_head, heads, blocks, page_start;

    // The last rows come first, while they are still in L2. The last span, which may be short, comes last.
    SB_DEVICE Item(const sb_cuda_attention &op, uint32_t index)
        : run(op.runs[op.run_count - 1 - index % op.run_count]), span(index / op.run_count),
          first_head(span * (SB_SPAN / op.head_width)),
          heads(min(SB_SPAN / op.head_width, op.heads - first_head)),
          blocks(run.last_position / SB_BLOCK_KEYS + 1), page_start(op.page_starts[run.first_row]) {}

    static SB_DEVICE uint32_t query(uint32_t side) {
        return threadIdx.x / 32 * 16 + side * 8 + lane_index() / 4;
    }
    SB_DEVICE uint32_t row(uint32_t side) const {
        return run.first_row + min(query(side), run.rows - 1);
    }
    SB_DEVICE const uint8_t *keys(const sb_cuda_attention &op, uint32_t turn) const {
        if (turn >= heads * blocks)
            return nullptr;
        const size_t page = op.pages[page_start + turn % blocks];
        return op.cache + (page * op.key_heads + first_head + turn / blocks) * BLOCK_BYTES;
    }
};

struct Block {
    const sb_cuda_attention &op;
    Shared &shared;
    Barrier (&filled)[STAGES];
    Queries<WIDTH> queries;
    float dots[8][4];

    SB_DEVICE void fetch(uint32_t turn, const uint8_t *keys) const {
        if (keys && is_elected())
            filled[turn % STAGES].fill(shared.stages[turn % STAGES], keys, BLOCK_BYTES);
    }

    SB_DEVICE void load_queries(const Item &item, uint32_t head) {
        size_t places[2];
        SB_EACH (side, 2) {
            places[side] = size_t(item.row(side)) * op.heads + item.first_head + head;
            queries.scales[side] = op.query_scales[places[side]];
        }
        queries.load(op.query_codes + places[0] * WIDTH, op.query_codes + places[1] * WIDTH);
    }

    SB_DEVICE void begin(const Item &item) {
        const uint8_t *keys = warp_index() < STAGES ? item.keys(op, warp_index()) : nullptr;
        load_queries(item, 0);
        fetch(warp_index(), keys);
    }

    SB_DEVICE void start_scores(uint32_t turn) {
        filled[turn % STAGES].wait(turn / STAGES);
        start_products<false, false>(dots, queries.codes,
                                     SharedOperand(shared.stages[turn % STAGES], 128, WIDTH * 16), 256);
    }

    // The walk starts with the scores of the head's first turn, and leaves those of the next head's.
    SB_DEVICE void attend(const Item &item, uint32_t head) {
        const float query_scales[2] = {queries.scales[0], queries.scales[1]};
        Accumulator<WIDTH> accumulator;
#pragma unroll 1
        for (uint32_t block = 0; block < item.blocks; block++) {
            const uint32_t turn = head * item.blocks + block;
            const uint8_t *coming = warp_index() == turn % WARPS ? item.keys(op, turn + STAGES) : nullptr;
            const uint8_t *keys = shared.stages[turn % STAGES];
            if (block + 1 == item.blocks && head + 1 < item.heads)
                load_queries(item, head + 1);
            const Visible visible(block, 0, item.run.last_position);
            uint32_t weights[2][8];
            sb_fold_factors factors[2];
            // Texts end anywhere in a block, and the keys past their end would cost as much as the others.
            if (visible.count <= 16)
                accumulator.weigh<true, 16>(dots, query_scales, keys, {visible, visible}, weights, factors);
            else if (visible.count <= 32)
                accumulator.weigh<true, 32>(dots, query_scales, keys, {visible, visible}, weights, factors);
            else if (visible.count <= 48)
                accumulator.weigh<true, 48>(dots, query_scales, keys, {visible, visible}, weights, factors);
            else if (visible.count < SB_BLOCK_KEYS)
                accumulator.weigh<true>(dots, query_scales, keys, {visible, visible}, weights, factors);
            else
                accumulator.weigh<false>(dots, query_scales, keys, {visible, visible}, weights, factors);
            pin(queries.codes);
            accumulator.add_values_with_warpgroup(
                weights, keys, factors, [&] { start_scores(min(turn + 1, item.heads * item.blocks - 1)); });
            __syncthreads();
            fetch(turn + STAGES, coming);
            wait_for_batches<0>();
            pin(dots);
        }
        SB_EACH (side, 2)
            accumulator.store(side, shared.results[Item::query(side)] + head * op.head_width, op.head_width);
    }

    SB_DEVICE void encode(const Item &item, const sb_cuda_quantize &quantize) const {
#pragma unroll 1
        for (uint32_t side = 0; side < 2; side++) {
            Span span(shared.results[Item::query(side)], 0, item.heads * op.head_width);
            span.index = item.span;
            span.encode(quantize, item.row(side), Item::query(side) < item.run.rows);
        }
    }
};

#endif

// Items differ in cost with their texts' lengths, so each has a thread block, and the GPU deals them out.
__global__ __launch_bounds__(THREADS, RESIDENT) void attend_spans(const __grid_constant__ Arguments both) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    extern __shared__ __align__(128) uint8_t memory[];
    __shared__ Barrier filled[STAGES];
    const sb_cuda_attention &op = both.attention;
    Block block = {op, *reinterpret_cast<Shared *>(memory), filled};
    const Item item(op, blockIdx.x);
    if (threadIdx.x < STAGES)
        filled[threadIdx.x].initialize(1);
    __syncthreads();
    let_next_kernel_start();
    wait_for_inputs();
    block.begin(item);
    block.start_scores(0);
    wait_for_batches<0>();
    pin(block.dots);
#pragma unroll 1
    for (uint32_t head = 0; head < item.heads; head++)
        block.attend(item, head);
    __syncthreads();
    block.encode(item, both.quantize);
#else
    __trap(); // built without sm_90a, which the probe finds out
#endif
}

} // namespace

bool sb_cuda_can_attend_spans(const sb_cuda_queue *queue, const sb_cuda_attention *op) {
    return queue->warpgroups && op->bidirectional && !op->window && op->heads == op->key_heads &&
           (op->head_width == WIDTH || op->head_width == WIDTH / 2) &&
           op->run_count * spans_of(*op) >= RESIDENT * queue->multiprocessors;
}

void sb_cuda_launch_attend_spans(const sb_cuda_queue *queue, const sb_cuda_attention *op,
                                 const sb_cuda_quantize *quantize) {
    launch(queue, listed<attend_spans, with_warpgroups>, dim3(op->run_count * spans_of(*op)), THREADS,
           sizeof(Shared), Arguments{*op, *quantize});
}
