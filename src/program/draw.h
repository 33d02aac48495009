/* Sampling as a back end sees it: what it is asked for, and the arithmetic that it shares with the host's
 * sampler. docs/reference/sampling.md is the definition. */
#ifndef SB_PROGRAM_DRAW_H
#define SB_PROGRAM_DRAW_H

#include "base/mix.h"
#include "num/maths.h"
#include "num/precise.h"
#include "program/weights.h"

#include <float.h>

#define SB_MASS_BITS 31
#define SB_MASS_STEPS 1024U /* to each halving */
#define SB_MOST_NOISE 53

/* An adjustment holds all that the penalties and biases do to one token. */
typedef struct sb_adjustment {
    uint32_t token;
    float repeat_penalty;
    float penalty;
    float bias;
} sb_adjustment;

/* A draw asks for one token to be sampled from one row of logits. */
typedef struct sb_draw {
    uint64_t key;   /* of the random numbers */
    uint32_t top_k; /* 0 keeps all */
    float top_p;
    uint32_t least_mass;
    float sharpness; /* the temperature's reciprocal */
    uint32_t row;
    uint32_t first_adjustment, adjustment_count; /* no two have the same token */
    bool has_mask; /* it follows the adjustments, and has a bit for each token that may be chosen */
} sb_draw;

/* The result of a draw whose mask allows nothing. */
#define SB_NONE_ALLOWED (-2)

/* A step's draws. Their lists are in the host's memory, and a GPU copies each to its buffer, as a plain
 * array. */
typedef struct sb_draws {
    sb_id logits, tokens; /* the second is an argmax of the first */
    sb_id draws_buffer, adjustments_buffer;
    const sb_draw *draws;
    const sb_adjustment *adjustments;
    uint32_t count, adjustments_length; /* the length includes the masks */
} sb_draws;

/* Says where the draw's mask lies in the list of adjustments. It is a row of 32-bit words, lowest bit first.
 */
SB_INLINE uint32_t sb_mask_place(const sb_draw *draw) {
    return draw->first_adjustment + draw->adjustment_count;
}

SB_INLINE bool sb_mask_allows(const uint32_t *mask, uint32_t token) {
    return mask[token / 32] >> token % 32 & 1;
}

/* The penalty and the bias have such small ranges that adding them keeps a finite logit finite. */
SB_INLINE float sb_adjusted(sb_adjustment adjustment, float logit) {
    if (adjustment.repeat_penalty != 1) {
        logit *= logit > 0 ? sb_reciprocal(adjustment.repeat_penalty) : adjustment.repeat_penalty;
        logit = sb_at_most(sb_at_least(logit, -FLT_MAX), FLT_MAX);
    }
    return (logit - adjustment.penalty) + adjustment.bias;
}

/* Counts how often the probability halves on the way from the top logit to this one. */
SB_INLINE float sb_halvings(float top, float logit) {
    return sb_at_most((top - logit) * SB_LOG2_E, 0x1p60f);
}

SB_INLINE uint32_t sb_mass_step(float top, float logit) {
    return (uint32_t)(int32_t)(sb_at_most(sb_halvings(top, logit), SB_MASS_BITS + 1) * SB_MASS_STEPS);
}

/* Returns the mass at a step within the first halving, which is one below SB_MASS_STEPS. */
SB_INLINE uint32_t sb_first_mass(uint32_t step) {
    return (uint32_t)sb_exp2(SB_MASS_BITS - (float)step * (1.0f / SB_MASS_STEPS));
}

/* `first_masses` is a table of sb_first_mass. */
SB_INLINE uint32_t sb_mass_at(const uint32_t *first_masses, uint32_t step) {
    const uint32_t halvings = step / SB_MASS_STEPS; /* up to 32, which is too far for one shift */
    return first_masses[(int32_t)(step % SB_MASS_STEPS)] >> (halvings / 2) >> (halvings - halvings / 2);
}

SB_INLINE uint64_t sb_mass_fraction(uint64_t total, float fraction) {
    return (uint64_t)ceil((double)total * (double)fraction);
}

/* The noise is in units of log2, and comes from the top 52 bits of `random`. */
SB_INLINE double sb_gumbel_noise(uint64_t random) {
    const double uniform = ((double)(random >> 12) + 0.5) * 0x1p-52;
    return -sb_precise_log2(-sb_precise_log2(uniform));
}

/* A token's score is its noise less this handicap. */
SB_INLINE double sb_handicap(const sb_draw *draw, float top, float logit) {
    return (double)sb_halvings(top, logit) * (double)draw->sharpness;
}

/* A random number below the result cannot come within 0.5 of `noise`, so its logarithms can be skipped. One
 * with n leading ones gives noise under n + 0.5, since -log2(u) > 1.44 (1 - u). */
SB_INLINE uint64_t sb_least_random_for(float noise) {
    return ~(UINT64_MAX >> (int)sb_at_least(sb_at_most(noise, SB_MOST_NOISE - 1), 0));
}

#endif
