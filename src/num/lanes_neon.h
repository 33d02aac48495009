/* Four lanes with NEON, and with its dot product instructions where the file is compiled for them. */
#ifndef SB_NUM_LANES_NEON_H
#define SB_NUM_LANES_NEON_H

#define SB_LANES 4
#define SB_QUAD_BIAS 0
#include "num/lanes.h"

#include <arm_neon.h>

SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    return (sb_floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b) {
    return (sb_words)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
}

SB_INLINE sb_floats sb_v_load_halves(const void *halves) {
    return (sb_floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(halves)));
}

SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high) {
    vst1q_s16(shorts, vuzp1q_s16((int16x8_t)low, (int16x8_t)high));
}

SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts) {
    vst1_s8(bytes, vmovn_s16((int16x8_t)shorts));
}

SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high) {
    return (sb_words)vuzp1q_u32((uint32x4_t)low, (uint32x4_t)high);
}

SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high) {
    return (sb_words)vuzp2q_u32((uint32x4_t)low, (uint32x4_t)high);
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    return (sb_words)vqtbl1q_s8((int8x16_t)table, (uint8x16_t)indices);
}

SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b) {
    return (sb_words)vpaddq_s32(vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                                vmull_high_s16((int16x8_t)a, (int16x8_t)b));
}

/* A lane's number must be a literal. */
#define SB_FOR_INDEX(index, FORM)                                                                            \
    ((index) == 0 ? FORM(0) : (index) == 1 ? FORM(1) : (index) == 2 ? FORM(2) : FORM(3))

/* The compiler splits `pairs` and loads `run` once for all the calls that share them. */
SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    const int16x4_t firsts = vmovn_s32((int32x4_t)pairs);
    const int16x4_t seconds = vshrn_n_s32((int32x4_t)pairs, 16);
    const int16x8_t shorts = vld1q_s16(run);
#define ADD_PAIR(i)                                                                                          \
    vmlal_laneq_s16(vmlal_laneq_s16((int32x4_t)sums, firsts, shorts, 2 * (i)), seconds, shorts, 2 * (i) + 1)
    return (sb_words)SB_FOR_INDEX(index, ADD_PAIR);
#undef ADD_PAIR
}

#ifdef __ARM_FEATURE_DOTPROD
SB_SPECIALISED sb_words sb_v_add_byte_dots(sb_words sums, sb_words quads, const void *run, size_t index) {
    const int8x16_t bytes = vld1q_s8(run);
#define ADD_QUAD(i) vdotq_laneq_s32((int32x4_t)sums, (int8x16_t)quads, bytes, i)
    return (sb_words)SB_FOR_INDEX(index, ADD_QUAD);
#undef ADD_QUAD
}
#else
/* No byte of `run` is -128, so two products fit a short. */
SB_SPECIALISED sb_words sb_v_add_byte_dots(sb_words sums, sb_words quads, const void *run, size_t index) {
    const int8x16_t bytes = (int8x16_t)sb_v_load_repeated(run, index);
    const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)quads), vget_low_s8(bytes));
    return (sb_words)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, vmull_high_s8((int8x16_t)quads, bytes)));
}
#endif

SB_INLINE sb_words sb_v_pinned(sb_words value) {
    SB_PIN(value, "+w");
    return value;
}

#endif
