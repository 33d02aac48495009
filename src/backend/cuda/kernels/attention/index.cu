// The indexer of sparse attention. A page has a scale for each group, and then their codes as [chunk of
// 8][group][8].
#include "backend/cuda/kernels/attention/heads.cuh"

namespace {

constexpr uint32_t WARPS = 32, THREADS = WARPS * 32; // of a block that chooses
constexpr uint32_t SCORING_WARPS = 8, WARP_PAGES = 2;

struct Arguments : sb_cuda_attention {
    sb_cuda_index index;
    bool is_scored; // by a kernel of its own
};

SB_DEVICE uint32_t finished_groups(const Arguments &op, uint32_t row) {
    return (op.positions[row] + 1) / SB_GROUP_KEYS;
}

SB_DEVICE uint8_t *index_page(const Arguments &op, uint32_t row, uint32_t group) {
    const size_t page = op.pages[op.page_starts[row] + group / SB_BLOCK_GROUPS];
    return op.cache + page * SB_BLOCK_GROUPS * (4 + 2 * op.head_width);
}

SB_DEVICE uint32_t chunk_offset(uint32_t group, uint32_t chunk) {
    return SB_BLOCK_GROUPS * 4 + (chunk * SB_BLOCK_GROUPS + group % SB_BLOCK_GROUPS) * 16;
}

template <int WIDTH>
__global__ void store_group(const __grid_constant__ Arguments op) {
    let_next_kernel_start();
    const uint32_t row = blockIdx.x, position = op.positions[row], group = position / SB_GROUP_KEYS;
    const HeadEncoder<WIDTH> encoder(op, row, op.rows + row, group * SB_GROUP_KEYS);
    uint8_t *page = index_page(op, row, group);
    wait_for_inputs();
    if ((position + 1) % SB_GROUP_KEYS)
        return;
    const EncodedHead<WIDTH> key = encoder.rotate(head_of(op, op.keys, row, 0), op.key_norm);
    if (encoder.dimension(0) < op.head_width)
        key.store_codes(page + chunk_offset(group, 0), SB_BLOCK_GROUPS * 16);
    if (!lane_index())
        reinterpret_cast<float *>(page)[group % SB_BLOCK_GROUPS] = key.scale;
}

// ---- Scoring ----

struct Queries {
    uint4 codes[SB_MAX_INDEX_HEADS][SB_MAX_HEAD_WIDTH / 8 + 4]; // padded to spread over the banks
    float scales[SB_MAX_INDEX_HEADS];
};

// A warp scores a page. The products' sums are exact in any order, so a lane may take whole chunks.
SB_DEVICE void score_page(const Arguments &op, const Queries &queries, const uint8_t *page,
                          uint32_t *scores) {
    const uint32_t group = lane_index() / 4, part = lane_index() % 4;
    const float key_scale = reinterpret_cast<const float *>(page)[group + part % 2 * 8];
    float sums[2] = {};
#pragma unroll 1
    for (uint32_t first = 0; first < op.heads; first += 8) {
        const uint4 *codes = queries.codes[min(first + group, op.heads - 1)];
        float dots[4] = {};
#pragma unroll 4
        for (uint32_t step = 0; step < op.head_width / 32; step++) {
            const uint32_t chunk = 4 * step + part;
            const uint4 near = load_as<uint4>(page + chunk_offset(group, chunk)),
                        far = load_as<uint4>(page + chunk_offset(group + 8, chunk)), query = codes[chunk];
            mma_16_halves(dots, make_uint4(near.x, far.x, near.y, far.y), query.x, query.y);
            mma_16_halves(dots, make_uint4(near.z, far.z, near.w, far.w), query.z, query.w);
        }
        SB_EACH (head, 8) {
            if (first + head >= op.heads)
                break;
            SB_EACH (side, 2)
                sums[side] =
                    sb_fma(sb_relu(__shfl_sync(ALL_LANES, dots[2 * side + head % 2], 4 * group + head / 2)),
                           queries.scales[first + head], sums[side]);
        }
    }
    if (part < 2)
        scores[group + part * 8] = sb_bits(sb_index_score(part ? sums[1] : sums[0], key_scale));
}

// So many blocks share the row's pages, and this is one of them.
template <int WIDTH>
SB_DEVICE void score_row(const Arguments &op, uint32_t row, uint32_t block, uint32_t blocks,
                         uint32_t *scores) {
    __shared__ Queries queries;
    const uint32_t warp = warp_index(), warps = blockDim.x / 32;
    if (warp < op.heads) {
        const HeadEncoder<WIDTH> encoder(op, row);
        for (uint32_t head = warp; head < op.heads; head += warps)
            encoder.encode_query(head, queries.codes[head], &queries.scales[head]);
    }
    __syncthreads();
    for (uint32_t first = (block * warps + warp) * SB_BLOCK_GROUPS; first < finished_groups(op, row);
         first += blocks * warps * SB_BLOCK_GROUPS)
        score_page(op, queries, index_page(op, row, first), scores + first);
}

template <int WIDTH>
__global__ __launch_bounds__(SCORING_WARPS * 32, 2) void score_groups(const __grid_constant__ Arguments op) {
    let_next_kernel_start();
    wait_for_inputs();
    if (finished_groups(op, blockIdx.y) > op.index.groups)
        score_row<WIDTH>(op, blockIdx.y, blockIdx.x, gridDim.x,
                         op.index.scores + size_t(blockIdx.y) * op.index.most_groups);
}

// ---- Choosing. Scores are not negative, and so sort as their bits do. ----

constexpr uint32_t DIGIT_BITS = 11, THREAD_BINS = (1 << DIGIT_BITS) / THREADS;

// Returns the sum of the lower threads' amounts.
SB_DEVICE uint32_t sum_before(uint32_t amount) {
    __shared__ uint32_t warp_totals[WARPS];
    uint32_t before = 0;
    for (uint32_t distance = 1; distance < 32; distance *= 2) {
        const uint32_t other = __shfl_xor_sync(ALL_LANES, amount, distance);
        before += lane_index() & distance ? other : 0;
        amount += other;
    }
    __syncthreads();
    if (!lane_index())
        warp_totals[threadIdx.x / 32] = amount;
    __syncthreads();
    return before +
           __reduce_add_sync(ALL_LANES, lane_index() < threadIdx.x / 32 ? warp_totals[lane_index()] : 0);
}

// The threads have adjacent runs of the groups, so that the chosen come out in rising order.
struct OwnScores {
    const uint32_t *scores;
    uint32_t first, end;

    SB_DEVICE OwnScores(const uint32_t *scores, uint32_t count) : scores(scores) {
        const uint32_t share = SB_ROUND_UP(SB_DIVIDE_UP(count, THREADS), 4U);
        first = threadIdx.x * share, end = min(first + share, count);
    }

    template <class Action>
    SB_DEVICE void visit(Action action) const {
#pragma unroll 4
        for (uint32_t group = first; group < end; group += 4) {
            const uint4 four = load_as<uint4>(scores + group);
            SB_EACH (i, 4)
                if (group + i < end)
                    action(group + i, word_of(four, i));
        }
    }
};

struct Cut {
    uint32_t least, ties; // the least chosen score, and how many of those that have it are chosen
};

// Finds the cut a digit at a time, from the highest.
SB_DEVICE Cut find_cut(const OwnScores &own, uint32_t wanted) {
    __shared__ uint32_t bins[1 << DIGIT_BITS];
    __shared__ Cut found;
    Cut cut = {0, wanted};
    const uint32_t highest = (THREADS - threadIdx.x) * THREAD_BINS - 1;
#pragma unroll 1
    for (uint32_t known = 31, shift; known; known = shift) {
        shift = known - min(known, DIGIT_BITS);
        SB_EACH (i, int(THREAD_BINS))
            bins[highest - i] = 0;
        __syncthreads();
        own.visit([&](uint32_t, uint32_t score) {
            if ((score ^ cut.least) >> known == 0)
                atomicAdd(&bins[(score ^ cut.least) >> shift], 1U);
        });
        __syncthreads();
        uint32_t counts[THREAD_BINS], total = 0;
        SB_EACH (i, int(THREAD_BINS))
            total += counts[i] = bins[highest - i];
        uint32_t above = sum_before(total);
        SB_EACH (i, int(THREAD_BINS)) {
            if (above < cut.ties && above + counts[i] >= cut.ties)
                found = {cut.least | (highest - i) << shift, cut.ties - above};
            above += counts[i];
        }
        __syncthreads();
        cut = found;
    }
    return cut;
}

SB_DEVICE void write_best(const OwnScores &own, uint32_t wanted, float *chosen) {
    const Cut cut = find_cut(own, wanted);
    uint32_t better = 0, equal = 0;
    own.visit([&](uint32_t, uint32_t score) { better += score > cut.least, equal += score == cut.least; });
    uint32_t ties = sum_before(equal), place = sum_before(better) + min(ties, cut.ties);
    own.visit([&](uint32_t group, uint32_t score) {
        if (score > cut.least || (score == cut.least && ties++ < cut.ties))
            chosen[place++] = float(group);
    });
}

// A block has one row of scores to itself.
template <int WIDTH>
__global__ __launch_bounds__(THREADS, 1) void choose_groups(const __grid_constant__ Arguments op) {
    let_next_kernel_start();
    wait_for_inputs();
    uint32_t *scores = op.index.scores + size_t(blockIdx.x) * op.index.most_groups;
#pragma unroll 1
    for (uint32_t row = blockIdx.x; row < op.rows; row += gridDim.x) {
        float *chosen = op.index.chosen.first + row * op.index.chosen.stride;
        if (finished_groups(op, row) <= op.index.groups) {
            for (uint32_t i = threadIdx.x; i < op.index.groups; i += THREADS)
                chosen[i] = float(i);
            continue;
        }
        if (!op.is_scored)
            score_row<WIDTH>(op, row, 0, 1, scores);
        __syncthreads();
        write_best(OwnScores(scores, finished_groups(op, row)), op.index.groups, chosen);
    }
}

} // namespace

void sb_cuda_launch_index(const sb_cuda_queue *queue, const sb_cuda_attention *op,
                          const sb_cuda_index *index) {
    const uint32_t blocks =
        uint32_t(SB_MIN(SB_MIN(op->rows, queue->multiprocessors), index->room / index->most_groups));
    const Arguments arguments = {*op, *index, index->most_groups > index->groups && op->rows == blocks};
    const uint32_t rounds = SB_DIVIDE_UP(index->most_groups, SCORING_WARPS * SB_BLOCK_GROUPS);
    const dim3 scorers(
        SB_MIN(SB_DIVIDE_UP(rounds, WARP_PAGES), SB_DIVIDE_UP(2 * queue->multiprocessors, op->rows)),
        op->rows);
    with_head_width(*op, [&](auto width) {
        constexpr Applies APPLIES = IF_INDEXED<width.value>;
        launch(queue, listed<store_group<width.value>, APPLIES>, dim3(op->rows), 32, 0, arguments);
        if (arguments.is_scored)
            launch(queue, listed<score_groups<width.value>, APPLIES>, Grid(scorers, rounds * op->rows),
                   SCORING_WARPS * 32, 0, arguments);
        launch(queue, listed<choose_groups<width.value>, APPLIES>, Grid(blocks, op->rows), THREADS, 0,
               arguments);
    });
}
