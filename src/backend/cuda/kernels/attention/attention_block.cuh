// One warp takes 16 queries through one block of keys in shared memory. A lane serves two of the queries,
// its sides, and for each the 16 keys whose index is its own modulo 4.
#pragma once

#include "backend/cuda/kernels/attention/heads.cuh"

template <int WIDTH>
struct Queries {
    uint4 codes[WIDTH / 16]; // as the mma's A operand
    float scales[2];

    // Each side's query is WIDTH halves.
    SB_DEVICE void load(const uint16_t *near, const uint16_t *far) {
        SB_EACH (step, WIDTH / 16) {
            const uint32_t at = step * 16 + lane_index() % 4 * 2;
            codes[step] = make_uint4(load_as<uint32_t>(near + at), load_as<uint32_t>(far + at),
                                     load_as<uint32_t>(near + at + 8), load_as<uint32_t>(far + at + 8));
        }
    }
};

// The weights are integers times 2^-24, so that converting them to halves is sb_round_wide.
constexpr float WEIGHT_UNIT = 0x1p-24f;

template <int WIDTH>
SB_DEVICE void score_block(const Queries<WIDTH> &queries, const uint8_t *block, float (&dots)[8][4]) {
    SB_EACH (tile, 8)
        SB_EACH (i, 4)
            dots[tile][i] = 0;
    SB_EACH (pair, WIDTH / 32)
        SB_EACH (tile, 8) {
            const uint4 keys = load_matrices(block + tile * WIDTH * 16 + pair * 512 + lane_index() * 16);
            mma_16_halves(dots[tile], queries.codes[2 * pair], keys.x, keys.y);
            mma_16_halves(dots[tile], queries.codes[2 * pair + 1], keys.z, keys.w);
        }
}

// Multiplies the dot products by their keys' scales.
template <int WIDTH>
SB_DEVICE void scale_dots(const float (&dots)[8][4], const uint8_t *block, float (&products)[8][4]) {
    SB_EACH (tile, 8) {
        const float2 scales =
            load_as<float2>(block + BlockLayout<WIDTH, false>::scales + tile * 32 + lane_index() % 4 * 8);
        SB_EACH (i, 4)
            products[tile][i] = dots[tile][i] * (i % 2 ? scales.y : scales.x);
    }
}

// Turns one side's scaled products into weights: word `tile` holds those of that tile's two keys.
// With MASKED, the query sees only some keys, all among the first KEYS.
template <int WIDTH, bool MASKED, int KEYS = SB_BLOCK_KEYS>
SB_DEVICE BlockSummary weigh_side(const float (&scaled)[8][4], int side, float query_scale, Visible visible,
                                  const uint8_t *block, uint32_t (&weights)[8]) {
    const float *scales =
        reinterpret_cast<const float *>(block + SB_BLOCK_KEYS * WIDTH * 4) + lane_index() % 4 * 2;
    const uint32_t past_start = lane_index() % 4 - visible.start;
    const auto is_visible = [&](int index) {
        return !MASKED || (4 * index < KEYS && past_start + 4 * index < visible.count);
    };
    float products[16], probabilities[16], masses[16], largest = -SB_INFINITY;
    SB_EACH (j, 16) {
        products[j] = scaled[j / 2][2 * side + j % 2];
        largest = fmaxf(largest, is_visible(j) ? products[j] : -SB_INFINITY);
    }
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1));
    largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 2));
    const float level = sb_block_level(largest * query_scale);
    SB_EACH (j, 16) {
        const float2 value_scales = load_as<float2>(scales + SB_BLOCK_KEYS + j / 2 * 8);
        const float probability = sb_probability(products[j], query_scale, level);
        probabilities[j] = is_visible(j) ? probability : 0.0f;
        masses[j] = is_visible(j) ? probability * (j % 2 ? value_scales.y : value_scales.x) : 0.0f;
    }
    const sb_group_scale weighting = sb_weight_scale(group_sum<4>(tree_sum(masses)));
    const float inverse = weighting.inverse * WEIGHT_UNIT;
    SB_EACH (tile, 8)
        weights[tile] = pack_halves(masses[2 * tile] * inverse, masses[2 * tile + 1] * inverse);
    return {level, group_sum<4>(tree_sum(probabilities)), weighting.scale};
}

// Gives the weighted sums of one chunk of eight dimensions, in units of WEIGHT_UNIT.
template <int WIDTH>
SB_DEVICE void weigh_values(const uint32_t (&near)[8], const uint32_t (&far)[8], const uint8_t *block,
                            uint32_t chunk, float (&sums)[4]) {
    const uint8_t *values = block + SB_BLOCK_KEYS * WIDTH * 2 + lane_index() / 8 * WIDTH * 16 + chunk * 128 +
                            lane_index() % 8 * 16;
    SB_EACH (i, 4)
        sums[i] = 0;
    SB_EACH (half, 2) {
        const uint4 b = load_matrices_transposed(values + half * 4 * WIDTH * 16);
        const int t = 4 * half;
        mma_16_halves(sums, make_uint4(near[t], far[t], near[t + 1], far[t + 1]), b.x, b.y);
        mma_16_halves(sums, make_uint4(near[t + 2], far[t + 2], near[t + 3], far[t + 3]), b.z, b.w);
    }
}
