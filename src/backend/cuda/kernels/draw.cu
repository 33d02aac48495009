// Sampling, with a block for each row. As on the host, one pass finds the largest logit of each chunk of the
// row, later passes skip the chunks that this rules out, and the filters only move a cut in the ranking.
#include "backend/cuda/kernels/primitives.cuh"
#include "program/draw.h"

namespace {

constexpr uint32_t THREADS = 1024, WARPS = THREADS / 32;
constexpr uint32_t CHUNK_QUADS = 4, CHUNK = CHUNK_QUADS * 4 * 32;
constexpr uint32_t DIGIT_BITS = 10; // a bin for each thread
constexpr uint32_t BIN_COPIES = 8;  // or the lanes of a warp would queue for the few likely bins
constexpr uint32_t BOUND_BITS = 20; // of a rank, which find a bound to within a part in 2,000
constexpr float LEAST_TOP_SCORE = -6;

static_assert(THREADS == 1 << DIGIT_BITS && THREADS == SB_MASS_STEPS);

struct Shared {
    uint32_t masses[SB_MASS_STEPS];
    uint32_t low[THREADS][BIN_COPIES], carries[THREADS]; // 64-bit atomics would be loops
    uint32_t tallies[BOUND_BITS];
    uint64_t by_warp[WARPS];
    uint64_t weight_before;
    uint32_t digit;
    uint32_t best_score; // the rank of the best so far, as a float
};

// Orders floats as integers. The two zeros tie.
SB_DEVICE uint32_t rank_of(float value) {
    const uint32_t bits = sb_bits(value + 0.0f);
    return bits ^ (uint32_t(int32_t(bits) >> 31) | 0x80000000U);
}

SB_DEVICE float value_of(uint32_t rank) {
    return sb_from_bits(rank ^ (uint32_t(int32_t(~rank) >> 31) | 0x80000000U));
}

struct Row {
    const float *logits;
    uint32_t width, token_bits;
    float chunk_top; // lane i has that of the warp's chunks i, i + 32, ...
    float top;

    // A token with a smaller place comes earlier in the ranking.
    SB_DEVICE uint64_t place_of(float logit, uint32_t token) const {
        return uint64_t(~rank_of(logit)) << token_bits | token;
    }

    template <class Action>
    SB_DEVICE void visit_chunk(uint32_t start, Action action) const {
        uint4 quads[CHUNK_QUADS] = {};
        start += lane_index() * 4;
        SB_EACH (q, CHUNK_QUADS)
            if (start + q * 128 < width)
                quads[q] = load_as<uint4>(logits + start + q * 128);
        SB_EACH (q, CHUNK_QUADS)
            SB_EACH (i, 4)
                if (start + q * 128 + i < width)
                    action(sb_from_bits(word_of(quads[q], i)), start + q * 128 + i);
    }

    // Takes every token up to the cut whose logit is `wanted`, and some others. A larger logit than a wanted
    // one must be wanted too.
    template <class Wanted, class Action>
    SB_DEVICE void visit(uint64_t cut, Wanted wanted, Action action) const {
        const uint32_t chunks = __ballot_sync(ALL_LANES, place_of(chunk_top, 0) <= cut && wanted(chunk_top));
        for (uint32_t i = 0, start = threadIdx.x / 32 * CHUNK; start < width; i++, start += WARPS * CHUNK)
            if (chunks >> i % 32 & 1)
                visit_chunk(start, action);
    }
};

SB_DEVICE uint64_t largest_of_warp(uint64_t own) {
    const uint32_t high = __reduce_max_sync(ALL_LANES, uint32_t(own >> 32));
    return uint64_t(high) << 32 | __reduce_max_sync(ALL_LANES, own >> 32 == high ? uint32_t(own) : 0);
}

// Lane i gets what the last lane of warp i gave.
SB_DEVICE uint64_t exchange_among_warps(Shared &shared, uint64_t own) {
    __syncthreads();
    if (lane_index() == 31)
        shared.by_warp[threadIdx.x / 32] = own;
    __syncthreads();
    return shared.by_warp[lane_index()];
}

SB_DEVICE uint64_t largest_of_block(Shared &shared, uint64_t own) {
    return largest_of_warp(exchange_among_warps(shared, largest_of_warp(own)));
}

SB_DEVICE uint64_t running_sum_of_warp(uint64_t own) {
    SB_EACH (i, 5) {
        const uint64_t earlier = __shfl_up_sync(ALL_LANES, own, 1 << i);
        own += lane_index() >> i ? earlier : 0;
    }
    return own;
}

SB_DEVICE Row survey(Shared &shared, const float *logits, uint32_t width) {
    Row row = {logits, width, 0, -SB_INFINITY};
    while ((width - 1) >> row.token_bits)
        row.token_bits++;
    for (uint32_t i = 0, start = threadIdx.x / 32 * CHUNK; start < width; i++, start += WARPS * CHUNK) {
        float largest = -SB_INFINITY;
        row.visit_chunk(start, [&](float logit, uint32_t) { largest = sb_at_least(logit, largest); });
        largest = warp_maximum(largest);
        if (i % 32 == lane_index())
            row.chunk_top = sb_at_least(largest, row.chunk_top);
    }
    const uint64_t warp_top = exchange_among_warps(shared, sb_bits(warp_maximum(row.chunk_top)));
    row.top = warp_maximum(sb_from_bits(uint32_t(warp_top)));
    return row;
}

// Gives a place up to which there are at least `count` tokens, or else the last of all. It is about that of
// the chunk top with this number, so the search for top-k reads little more than so many chunks.
SB_DEVICE uint64_t bound_of_best(Shared &shared, const Row &row, uint32_t count) {
    uint32_t bound = 0;
    for (uint32_t i = 0; i < BOUND_BITS; i++) {
        const uint32_t tried = bound | 0x80000000U >> i;
        const uint32_t reaching = __popc(__ballot_sync(ALL_LANES, rank_of(row.chunk_top) >= tried));
        if (lane_index() == 0)
            atomicAdd(&shared.tallies[i], reaching);
        __syncthreads();
        bound = shared.tallies[i] >= count ? tried : bound;
    }
    return uint64_t(~bound) << row.token_bits | (row.width - 1);
}

// Empties the bins, and gives each thread the weight in its own.
SB_DEVICE uint64_t take_bin(Shared &shared) {
    uint64_t weight = uint64_t(shared.carries[threadIdx.x]) << 32;
    shared.carries[threadIdx.x] = 0;
    SB_EACH (i, BIN_COPIES) {
        uint32_t &copy = shared.low[threadIdx.x][(lane_index() / 4 + i) % BIN_COPIES];
        weight += copy;
        copy = 0;
    }
    return weight;
}

// Finds the earliest place up to which the tokens weigh enough. `needed_of` says how much that is, given the
// weight of all up to `cut`. The search goes digit by digit, with a bin for each of a digit's values.
template <class Weigh, class Need>
SB_DEVICE uint64_t find_cut(Shared &shared, const Row &row, uint64_t cut, Weigh weight_of, Need needed_of) {
    uint64_t first = row.place_of(row.top, 0), needed = 0;
    uint32_t end_bit = 32 + row.token_bits;
    while (end_bit && !((cut - first) >> (end_bit - 1)))
        end_bit--;
    for (uint32_t shift; end_bit; end_bit = shift) {
        shift = end_bit - min(end_bit, DIGIT_BITS);
        const uint64_t span = cut - first;
        const auto weighs = [&](float logit) { return weight_of(logit) != 0; };
        row.visit(cut, weighs, [&](float logit, uint32_t token) {
            const uint64_t offset = row.place_of(logit, token) - first;
            if (offset > span)
                return;
            const uint32_t weight = weight_of(logit), digit = uint32_t(offset >> shift);
            if (atomicAdd(&shared.low[digit][threadIdx.x % BIN_COPIES], weight) + weight < weight)
                atomicAdd(&shared.carries[digit], 1U);
        });
        __syncthreads();
        const uint64_t own = take_bin(shared), in_warp = running_sum_of_warp(own);
        const uint64_t of_warp = exchange_among_warps(shared, in_warp), warps = running_sum_of_warp(of_warp);
        const uint64_t through = __shfl_sync(ALL_LANES, warps - of_warp, threadIdx.x / 32) + in_warp;
        if (!needed)
            needed = needed_of(__shfl_sync(ALL_LANES, warps, 31));
        if (through >= needed && through - own < needed) {
            shared.digit = threadIdx.x;
            shared.weight_before = through - own;
        }
        __syncthreads();
        needed -= shared.weight_before;
        first += uint64_t(shared.digit) << shift;
        cut = min(cut, first + (uint64_t(1) << shift) - 1);
    }
    return cut;
}

struct Entrant {
    uint64_t rank; // of its score
    uint32_t token;
    float some_score; // of a token that is kept, so the winner has at least that
};

// Few tokens get here, so it stays out of the unrolled loop.
__device__ __attribute__((noinline)) Entrant enter(Entrant best, uint32_t token, uint64_t random,
                                                   double handicap, uint32_t *best_score) {
    const double score = sb_gumbel_noise(random) - handicap + 0.0;
    best.some_score = value_of(max(atomicMax(best_score, rank_of(float(score))), rank_of(float(score))));
    uint64_t bits;
    memcpy(&bits, &score, sizeof bits);
    const uint64_t rank = bits ^ (uint64_t(int64_t(bits) >> 63) | uint64_t(1) << 63);
    return rank > best.rank ? Entrant{rank, token, best.some_score} : best; // a thread's tokens come in order
}

// Threads skip tokens that cannot beat a score they know of. That saves work, and never changes the winner.
SB_DEVICE uint32_t find_winner(Shared &shared, const Row &row, const sb_draw &draw, uint64_t cut) {
    const auto is_likely = [&](float logit) {
        return sb_mass_at(shared.masses, sb_mass_step(row.top, logit)) >= draw.least_mass;
    };
    Entrant best = {0, 0, LEAST_TOP_SCORE};
    row.visit(cut, is_likely, [&](float logit, uint32_t token) {
        const uint64_t random = sb_mix(draw.key, token);
        if (random >= sb_least_random_for(best.some_score + sb_halvings(row.top, logit) * draw.sharpness) &&
            row.place_of(logit, token) <= cut && is_likely(logit))
            best = enter(best, token, random, sb_handicap(&draw, row.top, logit), &shared.best_score);
    });
    const bool leads = best.rank == largest_of_block(shared, best.rank);
    return ~uint32_t(largest_of_block(shared, leads ? ~best.token : 0));
}

// A forbidden token gets a logit that ranks below every cut. A warp reads 32 words at once.
SB_DEVICE void forbid(float *logits, uint32_t width, const uint32_t *mask) {
    for (uint32_t first = threadIdx.x / 32 * 1024; first < width; first += WARPS * 1024) {
        const uint32_t own = first + lane_index() * 32 < width ? mask[first / 32 + lane_index()] : 0;
        SB_EACH (i, 32) {
            const uint32_t word = __shfl_sync(ALL_LANES, own, i), token = first + i * 32 + lane_index();
            if (token < width && !(word >> lane_index() & 1))
                logits[token] = -SB_INFINITY;
        }
    }
    __syncthreads();
}

__global__ __launch_bounds__(THREADS) void draw_tokens(const __grid_constant__ sb_cuda_draws op) {
    __shared__ Shared shared;
    shared.masses[threadIdx.x] = sb_first_mass(threadIdx.x);
    take_bin(shared);
    if (threadIdx.x < BOUND_BITS)
        shared.tallies[threadIdx.x] = 0;
    if (threadIdx.x == 0)
        shared.best_score = rank_of(LEAST_TOP_SCORE);
    wait_for_inputs();
    const sb_draw draw = op.draws[blockIdx.x];
    float *logits = op.logits.first + draw.row * op.logits.stride;
    float *result = op.tokens.first + draw.row * op.tokens.stride;
    if (load_as<int32_t>(result) < 0)
        return;
    for (uint32_t i = threadIdx.x; i < draw.adjustment_count; i += THREADS) {
        const sb_adjustment adjustment = op.adjustments[draw.first_adjustment + i];
        logits[adjustment.token] = sb_adjusted(adjustment, logits[adjustment.token]);
    }
    __syncthreads();
    if (draw.has_mask)
        forbid(logits, op.width, reinterpret_cast<const uint32_t *>(op.adjustments + sb_mask_place(&draw)));

    const Row row = survey(shared, logits, op.width);
    if (row.top < -FLT_MAX) {
        if (threadIdx.x == 0)
            store_as(result, int32_t(SB_NONE_ALLOWED));
        return;
    }
    uint64_t cut = row.place_of(-FLT_MAX, op.width - 1);
    if (draw.top_k && draw.top_k < op.width)
        cut = find_cut(
            shared, row, min(cut, bound_of_best(shared, row, draw.top_k)), [](float) { return 1U; },
            [&](uint64_t total) { return min(total, uint64_t(draw.top_k)); });
    if (draw.top_p < 1)
        cut = find_cut(
            shared, row, cut,
            [&](float logit) { return sb_mass_at(shared.masses, sb_mass_step(row.top, logit)); },
            [&](uint64_t total) { return sb_mass_fraction(total, draw.top_p); });
    const uint32_t winner = find_winner(shared, row, draw, cut);
    if (threadIdx.x == 0)
        store_as(result, winner);
}

} // namespace

void sb_cuda_launch_draws(const sb_cuda_queue *queue, const sb_cuda_draws *draws) {
    launch(queue, listed<draw_tokens>, dim3(draws->count), THREADS, 0, *draws);
}
