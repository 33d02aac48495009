/* Sixteen lanes with AVX-512 F, BW, DQ, VL and VNNI. */
#ifndef SB_NUM_LANES_AVX512_H
#define SB_NUM_LANES_AVX512_H

#define SB_LANES 16
#define SB_QUAD_BIAS 128
#define SB_NATIVE_COMPARISONS
#define SB_TABLE_SHORTS 64
#include "num/lanes.h"

#include <immintrin.h>

SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

SB_INLINE sb_floats sb_v_if_less(sb_floats a, sb_floats b, sb_floats then, sb_floats otherwise) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), otherwise, then);
}

/* These two instructions give their second operand for a NaN, and for equals. */
SB_INLINE sb_floats sb_v_at_least(sb_floats x, sb_floats bound) {
    return _mm512_max_ps(x, bound);
}

SB_INLINE sb_floats sb_v_at_most(sb_floats x, sb_floats bound) {
    return _mm512_min_ps(x, bound);
}

SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b) {
    return (sb_words)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

SB_INLINE sb_floats sb_v_load_halves(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high) {
    const __m512i interleaved = _mm512_packs_epi32((__m512i)low, (__m512i)high);
    _mm512_storeu_si512(shorts,
                        _mm512_permutexvar_epi64(_mm512_set_epi64(7, 5, 3, 1, 6, 4, 2, 0), interleaved));
}

SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts) {
    _mm256_storeu_si256((void *)bytes, _mm512_cvtepi16_epi8((__m512i)shorts));
}

SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high) {
    const sb_words places = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    return (sb_words)_mm512_permutex2var_epi32((__m512i)low, (__m512i)places, (__m512i)high);
}

SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high) {
    const sb_words places = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return (sb_words)_mm512_permutex2var_epi32((__m512i)low, (__m512i)places, (__m512i)high);
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    return (sb_words)_mm512_shuffle_epi8(_mm512_broadcast_i32x4((__m128i)table), (__m512i)indices);
}

SB_INLINE sb_words sb_v_look_up_shorts(const uint16_t *table, sb_words indices) {
    return (sb_words)_mm512_permutex2var_epi16((__m512i)sb_v_load_words(table), (__m512i)indices,
                                               (__m512i)sb_v_load_words(table + SB_TABLE_SHORTS / 2));
}

SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b) {
    return (sb_words)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}

SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    return (sb_words)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)pairs,
                                         (__m512i)sb_v_load_repeated(run, index));
}

SB_SPECIALISED sb_words sb_v_add_byte_dots(sb_words sums, sb_words quads, const void *run, size_t index) {
    return (sb_words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)quads,
                                         (__m512i)sb_v_load_repeated(run, index));
}

SB_INLINE sb_words sb_v_pinned(sb_words value) {
#ifdef __AVX512F__ /* a simulation has no such registers */
    SB_PIN(value, "+v");
#endif
    return value;
}

#endif
