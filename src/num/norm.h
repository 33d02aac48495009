/* Row sums of the norms: element i goes to lane i % SB_NORM_LANES, in order, and then sb_tree_sum. */
#ifndef SB_NUM_NORM_H
#define SB_NUM_NORM_H

#include "num/maths.h"

#define SB_NORM_LANES 1024

SB_INLINE float sb_mean(float sum, uint32_t width) {
    return sb_flush(sum * sb_reciprocal((float)width));
}

/* An overflowed sum must not pass for a factor of zero. */
SB_INLINE float sb_norm_factor(float squares, uint32_t width, float epsilon) {
    const float variance = sb_mean(squares, width) + epsilon;
    return sb_is_finite(variance) ? sb_rsqrt(sb_at_least(variance, SB_TINY)) : SB_NAN;
}

/* Equal bounds stand for none. A NaN stays one. */
SB_INLINE float sb_clamp(float x, float lowest, float highest) {
    return lowest == highest ? x : sb_if_less(x, lowest, lowest, sb_if_less(highest, x, highest, x));
}

#endif
