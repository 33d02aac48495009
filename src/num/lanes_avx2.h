/* Eight lanes with AVX2, FMA and F16C, and with AVX-VNNI where the file is compiled for it. */
#ifndef SB_NUM_LANES_AVX2_H
#define SB_NUM_LANES_AVX2_H

#define SB_LANES 8
#ifdef __AVXVNNI__
#define SB_QUAD_BIAS 128
#endif
#define SB_NATIVE_COMPARISONS
#include "num/lanes.h"

#include <immintrin.h>

SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

SB_INLINE sb_floats sb_v_if_less(sb_floats a, sb_floats b, sb_floats then, sb_floats otherwise) {
    return sb_v_select((sb_words)(a < b), then, otherwise);
}

/* These two instructions give their second operand for a NaN, and for equals. */
SB_INLINE sb_floats sb_v_at_least(sb_floats x, sb_floats bound) {
    return _mm256_max_ps(x, bound);
}

SB_INLINE sb_floats sb_v_at_most(sb_floats x, sb_floats bound) {
    return _mm256_min_ps(x, bound);
}

SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b) {
    return (sb_words)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

SB_INLINE sb_floats sb_v_load_halves(const void *halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(halves));
}

SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high) {
    const __m256i interleaved = _mm256_packs_epi32((__m256i)low, (__m256i)high);
    _mm256_storeu_si256((void *)shorts, _mm256_permute4x64_epi64(interleaved, 0xd8));
}

SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts) {
    const __m128i high = _mm256_extracti128_si256((__m256i)shorts, 1);
    _mm_storeu_si128((void *)bytes, _mm_packs_epi16(_mm256_castsi256_si128((__m256i)shorts), high));
}

SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high) {
    return (sb_words)_mm256_permute4x64_epi64((__m256i)_mm256_shuffle_ps((__m256)low, (__m256)high, 0x88),
                                              0xd8);
}

SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high) {
    return (sb_words)_mm256_permute4x64_epi64((__m256i)_mm256_shuffle_ps((__m256)low, (__m256)high, 0xdd),
                                              0xd8);
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    return (sb_words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)table), (__m256i)indices);
}

SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b) {
    return (sb_words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#ifdef __AVXVNNI__
SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    return (sb_words)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)pairs,
                                             (__m256i)sb_v_load_repeated(run, index));
}

SB_SPECIALISED sb_words sb_v_add_byte_dots(sb_words sums, sb_words quads, const void *run, size_t index) {
    return (sb_words)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)quads,
                                             (__m256i)sb_v_load_repeated(run, index));
}
#else
SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    return sums + sb_v_dot_shorts(pairs, sb_v_load_repeated(run, index));
}

SB_INLINE sb_words sb_v_load_widened(const void *bytes) {
    return (sb_words)_mm256_cvtepi8_epi16(_mm_loadu_si128(bytes));
}

SB_INLINE sb_words sb_v_repeat_short(sb_words pairs, uint32_t index) {
    const sb_words first = {0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c,
                            0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c};
    return (sb_words)_mm256_shuffle_epi8((__m256i)pairs, (__m256i)(first + index * 0x02020202U));
}

SB_INLINE sb_words sb_v_dot_bytes(sb_words unsigned_bytes, sb_words signed_bytes) {
    return (sb_words)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

SB_INLINE sb_words sb_v_dot_signed_bytes(sb_words a, sb_words b) {
    return sb_v_dot_bytes((sb_words)_mm256_abs_epi8((__m256i)b),
                          (sb_words)_mm256_sign_epi8((__m256i)a, (__m256i)b));
}
#endif

SB_INLINE sb_words sb_v_pinned(sb_words value) {
    SB_PIN(value, "+x");
    return value;
}

#endif
