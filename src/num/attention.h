/* The steps of attention that happen once for a query and a block of keys. */
#ifndef SB_NUM_ATTENTION_H
#define SB_NUM_ATTENTION_H

#include "num/group.h"

/* A cache page holds one block. */
#define SB_BLOCK_KEYS 64
#define SB_MAX_HEAD_WIDTH (2 * SB_WIDE_GROUP)
#define SB_MAX_PLAIN_HEAD_WIDTH (4 * SB_WIDE_GROUP) /* without relative scores, axes or a choice of keys */

/* Latent attention has one key of two parts, the first of which is also the value. A page holds the halves of
 * both parts, and room for two scales of each. */
#define SB_LATENT_WIDTH SB_MAX_PLAIN_HEAD_WIDTH
#define SB_ROTATED_WIDTH 64
#define SB_LATENT_PAGE_BYTES (2 * SB_BLOCK_KEYS * (SB_LATENT_WIDTH + SB_ROTATED_WIDTH + 8))

/* Sparse attention chooses keys in groups of adjacent ones. */
#define SB_GROUP_KEYS 4
#define SB_BLOCK_GROUPS (SB_BLOCK_KEYS / SB_GROUP_KEYS)
#define SB_MAX_CHOSEN_GROUPS 2048
#define SB_MAX_INDEX_HEADS 32

/* Value codes reach SB_VALUE_TOP and a block's weights add up to about SB_WEIGHT_SUM. Their product is
 * under 2^24 with room for rounding, so weighted sums are exact in f32. */
#define SB_VALUE_TOP 1023.0f
#define SB_WEIGHT_SUM 16320.0f

/* A narrow cache has one byte for each code. Keys have outlier channels, so they and their queries first pass
 * through Hadamard transforms, in runs of this length. */
SB_INLINE uint32_t sb_hadamard_length(uint32_t head_width) {
    return head_width & (0U - head_width);
}

/* Values pass through shorter ones, which the result passes through again to undo them. */
#define SB_MOST_VALUE_HADAMARD 32U
SB_INLINE uint32_t sb_value_hadamard_length(uint32_t head_width) {
    return sb_hadamard_length(head_width | SB_MOST_VALUE_HADAMARD);
}

/* Gives 1 / length, for a power of two. */
SB_INLINE float sb_hadamard_scale(uint32_t length) {
    return sb_from_bits(0x7f000000U - sb_bits((float)length));
}

/* A narrow head's scale is fitted to its codes by least squares. That leaves no error along the head itself,
 * which is where queries point. This is one code's term of `misses`; both sums are exact in any order. */
SB_INLINE float sb_fit_miss(float scaled, float code) {
    return code * sb_round((scaled - code) * 256.0f);
}

SB_INLINE float sb_fitted_scale(float scale, float misses, float squares) {
    return squares == 0.0f ? scale : sb_fma(misses * sb_reciprocal(squares * 256.0f), scale, scale);
}

/* Both are in log2 units. Scores are clamped to this far below their block's level, and levels are
 * bounded. */
#define SB_SCORE_FLOOR (-40.0f)
#define SB_LEVEL_LIMIT 0x1p22f

/* Gives the first key that a query sees. A window counts the query's own key, and 0 is no window. */
SB_INLINE uint32_t sb_first_key(uint32_t position, uint32_t window) {
    return window && position >= window ? position + 1 - window : 0;
}

/* Gives the last key that a causal query sees. One within a picture sees that to its end. */
SB_INLINE uint32_t sb_last_causal_key(uint32_t position, uint32_t last_seen) {
    return position < last_seen ? last_seen : position;
}

/* Gives the last key that a query sees both ways. The window reaches as far ahead as it does back. */
SB_INLINE uint32_t sb_farthest_key(uint32_t position, uint32_t window, uint32_t last_position) {
    return window != 0 && last_position - position >= window ? position + window - 1 : last_position;
}

/* Counts the keys that a query sees if it may choose so many groups, beside the unfinished one. */
SB_INLINE uint32_t sb_chosen_keys(uint32_t position, uint32_t groups) {
    const uint32_t most = groups * SB_GROUP_KEYS + (position + 1) % SB_GROUP_KEYS;
    return position < most ? position + 1 : most;
}

/* `sum` weighs each head's dot product by its query's scale. An overflow ranks highest on every device. */
SB_INLINE float sb_index_score(float sum, float key_scale) {
    return sb_is_finite(sum * key_scale) ? sum * key_scale : SB_INFINITY;
}

/* `frequency` counts 2^64 to a turn. */
SB_INLINE uint32_t sb_rope_phase(uint64_t frequency, uint32_t position) {
    return (uint32_t)(frequency * position >> 32);
}

/* Tells which of three axes turns a pair, given how many of all the pairs the first two have. */
SB_INLINE uint32_t sb_rope_axis(uint32_t first_pairs, uint32_t second_pairs, uint32_t pairs, bool interleaved,
                                uint32_t pair) {
    const uint32_t turns = pair % 3U == 1U ? second_pairs : pairs - first_pairs - second_pairs;
    if (interleaved)
        return pair / 3U < turns ? pair % 3U : 0U;
    return pair < first_pairs ? 0U : (pair < first_pairs + second_pairs ? 1U : 2U);
}

/* A maximum may lose a NaN and a sum cannot, so an overflowed key is carried by its value's scale. */
SB_INLINE float sb_stored_value_scale(float key_scale, float value_scale) {
    return sb_is_finite(key_scale) ? value_scale : SB_NAN;
}

/* A latent's codes serve as a key and as a value, so they keep the bounds of both. They use sb_round_wide. */
SB_INLINE sb_group_scale sb_latent_scale(sb_group_scale wide, sb_group_scale peak) {
    return peak.inverse < wide.inverse ? peak : wide;
}

/* With a relative score or a rotated part, this takes the place of a product, and the query's scale is
 * then 1. A maximum cannot lose an infinity, which makes the level NaN. */
SB_INLINE float sb_shifted_score(float product, float query_scale, float relative, float score_scale) {
    const float score = sb_fma(product, query_scale, relative * score_scale);
    return sb_is_finite(score) ? score : SB_INFINITY;
}

/* A block's level is its largest score rounded up, or NaN when that is out of range. */
SB_INLINE float sb_block_level(float largest_score) {
    const float nearest = sb_round(largest_score);
    const float level = sb_if_less(nearest, largest_score, nearest + 1.0f, nearest);
    return sb_if_less(sb_abs(largest_score), SB_LEVEL_LIMIT, level, SB_NAN);
}

/* `product` is the integer dot product times the key's scale. */
SB_INLINE float sb_probability(float product, float query_scale, float level) {
    return sb_exp2_coarse(sb_at_least(sb_fma(product, query_scale, -level), SB_SCORE_FLOOR));
}

/* `mass` is the sum of the block's probabilities times their values' scales. Codes use sb_round_wide. */
SB_INLINE sb_group_scale sb_weight_scale(float mass) {
    const float scale = sb_if_less(mass, 0x1p100f, mass * (1.0f / SB_WEIGHT_SUM), SB_NAN);
    const float inverse = sb_if_less(mass, 0x1p100f, SB_WEIGHT_SUM * sb_reciprocal(mass), 0.0f);
    const sb_group_scale group = {sb_if_less(mass, SB_TINY, 0.0f, scale),
                                  sb_if_less(mass, SB_TINY, 0.0f, inverse)};
    return group;
}

/* Gives 2^difference for a whole difference of levels, which is never positive. */
SB_INLINE float sb_level_factor(float difference) {
    return sb_if_less(difference, SB_SCORE_FLOOR, 0.0f, sb_shift_exponent(1.0f, difference + SB_ROUNDER));
}

typedef struct sb_fold {
    float level;
    float denominator;
} sb_fold;

/* Each sum becomes fma(block sum, add, sb_fold_rescale(sum, keep)). */
typedef struct sb_fold_factors {
    float keep;
    float add;
} sb_fold_factors;

SB_INLINE float sb_fold_rescale(float sum, float keep) {
    return keep == 1.0f ? sum : sb_flush(sum * keep);
}

SB_INLINE sb_fold sb_fold_start(void) {
    const sb_fold fold = {-SB_LEVEL_LIMIT, 0.0f};
    return fold;
}

/* A sink is a score without a value, which comes before all blocks. */
SB_INLINE sb_fold sb_fold_sink(float sink) {
    const float level = sb_block_level(sink * SB_LOG2_E);
    const sb_fold fold = {sb_at_least(level, -SB_LEVEL_LIMIT),
                          sb_is_finite(level) ? sb_probability(sink, SB_LOG2_E, level) : SB_NAN};
    return fold;
}

/* Takes in a block of which the query sees at least one key. */
SB_INLINE sb_fold_factors sb_fold_block(sb_fold *fold, float level, float probability_sum,
                                        float weight_scale) {
    const float top = sb_at_least(level, fold->level);
    const float gain = sb_if_less(sb_abs(level), SB_INFINITY, sb_level_factor(level - top), SB_NAN);
    const sb_fold_factors factors = {sb_level_factor(fold->level - top), sb_flush(weight_scale * gain)};
    fold->denominator = sb_fma(probability_sum, gain, fold->denominator * factors.keep);
    fold->level = top;
    return factors;
}

#endif
