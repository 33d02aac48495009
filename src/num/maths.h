/* The maths for one float at a time. */
#ifndef SB_NUM_MATHS_H
#define SB_NUM_MATHS_H

#include "num/lane.h"

#define SB_NUMERICS_VERSION 1

/* Adding this leaves the nearest integer in the low bits of a float below 2^22. */
#define SB_ROUNDER 0x1.8p23f
#define SB_TINY 0x1p-60f
#define SB_LOG2_E 0x1.715476p0f
#define SB_NAN sb_from_bits(0x7fc00000U)
#define SB_INFINITY sb_from_bits(0x7f800000U)

#define FLOAT float
#define WORD uint32_t
#define FN(name) sb_##name
#include "num/maths_body.h"
#undef FLOAT
#undef WORD
#undef FN

/* Orders magnitudes as integers, with infinity and NaN on top, so that a maximum never loses them. */
SB_INLINE uint32_t sb_magnitude(float value) {
    return sb_bits(value) & 0x7fffffffU;
}

SB_INLINE bool sb_is_finite(float value) {
    return sb_magnitude(value) < 0x7f800000U;
}

/* Adds `count` lanes, a power of two, by folding the upper half onto the lower. Overwrites them. */
SB_INLINE float sb_tree_sum(float *lanes, uint32_t count) {
    for (uint32_t half = count / 2; half; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

#endif
