// The running sums of a warp's 16 queries, as they take in one block of keys after another.
#pragma once

#include "backend/cuda/kernels/attention/attention_block.cuh"
#include "backend/cuda/kernels/hopper.cuh"

// Registers hold the sums of this many dimensions, so two thread blocks share the widest heads.
template <int WIDTH>
constexpr int SUMMED = WIDTH < 128 ? WIDTH : 128;

template <int WIDTH>
struct Accumulator {
    sb_fold folds[2] = {sb_fold_start(), sb_fold_start()};
    float sums[SUMMED<WIDTH> / 8][4] = {};

    static SB_DEVICE uint32_t first_dimension() {
        return WIDTH > SUMMED<WIDTH> ? blockIdx.y * SUMMED<WIDTH> : 0;
    }

    template <bool MASKED, int KEYS = SB_BLOCK_KEYS>
    SB_DEVICE void weigh(const float (&dots)[8][4], const float (&query_scales)[2], const uint8_t *block,
                         const Visible (&visible)[2], uint32_t (&weights)[2][8],
                         sb_fold_factors (&factors)[2]) {
        float products[8][4];
        scale_dots<WIDTH>(dots, block, products);
        weigh_scaled<MASKED, KEYS>(products, query_scales, block, visible, weights, factors);
    }

    template <bool MASKED, int KEYS = SB_BLOCK_KEYS>
    SB_DEVICE void weigh_scaled(const float (&products)[8][4], const float (&query_scales)[2],
                                const uint8_t *block, const Visible (&visible)[2], uint32_t (&weights)[2][8],
                                sb_fold_factors (&factors)[2]) {
        SB_EACH (side, 2) {
            const BlockSummary summary = weigh_side<WIDTH, MASKED, KEYS>(products, side, query_scales[side],
                                                                         visible[side], block, weights[side]);
            factors[side] = {1.0f, 0.0f};
            if (!MASKED || visible[side].count)
                factors[side] =
                    sb_fold_block(&folds[side], summary.level, summary.probability_sum, summary.weight_scale);
            factors[side].add *= 1 / WEIGHT_UNIT;
        }
    }

    SB_DEVICE void rescale(const sb_fold_factors (&factors)[2]) {
        if (__any_sync(ALL_LANES, factors[0].keep != 1.0f || factors[1].keep != 1.0f))
            SB_EACH (chunk, SUMMED<WIDTH> / 8)
                SB_EACH (i, 4)
                    sums[chunk][i] = sb_fold_rescale(sums[chunk][i], factors[i / 2].keep);
    }

    SB_DEVICE void add_chunk(int chunk, const float (&block_sums)[4], const sb_fold_factors (&factors)[2]) {
        SB_EACH (i, 4)
            sums[chunk][i] = sb_fma(block_sums[i], factors[i / 2].add, sums[chunk][i]);
    }

    SB_DEVICE void add_values(const uint32_t (&weights)[2][8], const uint8_t *block,
                              const sb_fold_factors (&factors)[2]) {
        rescale(factors);
        SB_EACH (chunk, SUMMED<WIDTH> / 8) {
            float block_sums[4];
            weigh_values<WIDTH>(weights[0], weights[1], block, first_dimension() / 8 + chunk, block_sums);
            add_chunk(chunk, block_sums, factors);
        }
    }

    // `start_more` starts MORE batches, which run while the sums are folded.
    template <int MORE = 1, class Action>
    SB_DEVICE void add_values_with_warpgroup(const uint32_t (&weights)[2][8], const uint8_t *block,
                                             const sb_fold_factors (&factors)[2], Action start_more) {
        constexpr int PARTS = WIDTH / 64;
        uint4 a[4];
        SB_EACH (step, 4)
            a[step] = make_uint4(weights[0][2 * step], weights[1][2 * step], weights[0][2 * step + 1],
                                 weights[1][2 * step + 1]);
        pin(a);
        const SharedOperand values(block + SB_BLOCK_KEYS * WIDTH * 2, WIDTH * 16, 128);
        float block_sums[PARTS][8][4];
        SB_EACH (part, PARTS)
            start_products<true, false>(block_sums[part], a, values + part * 8 * 128, 2 * WIDTH * 16);
        start_more();
        rescale(factors);
        SB_EACH (part, PARTS) {
            if (part + 1 < PARTS)
                wait_for_batches<MORE + 1>();
            else
                wait_for_batches<MORE>();
            pin(block_sums[part]);
            SB_EACH (chunk, 8) {
                add_chunk(part * 8 + chunk, block_sums[part][chunk], factors);
                pin(sums[part * 8 + chunk]); // or this would be put off until after the next wait
            }
        }
    }

    SB_DEVICE void store(int side, float *output, uint32_t head_width) const {
        const float inverse = sb_reciprocal(folds[side].denominator);
        SB_EACH (chunk, SUMMED<WIDTH> / 8) {
            const uint32_t at = first_dimension() + chunk * 8 + lane_index() % 4 * 2;
            const float2 pair = make_float2(sb_flush(sums[chunk][2 * side] * inverse),
                                            sb_flush(sums[chunk][2 * side + 1] * inverse));
            if (head_width == WIDTH) {
                store_as(output + at, pair);
                continue;
            }
            if (at < head_width)
                output[at] = pair.x;
            if (at + 1 < head_width)
                output[at + 1] = pair.y;
        }
    }
};
