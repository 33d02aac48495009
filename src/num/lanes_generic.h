/* Four lanes in portable C, which the compiler maps onto whatever vectors the target has. */
#ifndef SB_NUM_LANES_GENERIC_H
#define SB_NUM_LANES_GENERIC_H

/* Each word of this vocabulary takes many instructions, so unrolling only makes the code large. */
#define SB_KEEP_LOOPS

#include "num/half.h"
#include "num/lanes.h"
#include "num/lanes_byte_products.h"

SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    const sb_floats sum = {sb_fma(a[0], b[0], c[0]), sb_fma(a[1], b[1], c[1]), sb_fma(a[2], b[2], c[2]),
                           sb_fma(a[3], b[3], c[3])};
    return sum;
}

SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b) {
    return a ^ ((a ^ b) & (sb_words)(a < b));
}

SB_INLINE sb_floats sb_v_load_halves(const void *halves) {
    uint16_t lanes[SB_LANES];
    memcpy(lanes, halves, sizeof lanes);
    const sb_floats values = {sb_from_half(lanes[0]), sb_from_half(lanes[1]), sb_from_half(lanes[2]),
                              sb_from_half(lanes[3])};
    return values;
}

typedef int8_t sb_half_vector_of_bytes __attribute__((vector_size(2 * SB_LANES)));
typedef int16_t sb_half_vector_of_shorts __attribute__((vector_size(2 * SB_LANES)));

SB_INLINE sb_words sb_v_load_widened(const void *bytes) {
    sb_half_vector_of_bytes narrow;
    memcpy(&narrow, bytes, sizeof narrow);
    return (sb_words) __builtin_convertvector(narrow, sb_signed_shorts);
}

SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high) {
    const sb_half_vector_of_shorts narrow[] = {__builtin_convertvector(low, sb_half_vector_of_shorts),
                                               __builtin_convertvector(high, sb_half_vector_of_shorts)};
    memcpy(shorts, narrow, sizeof narrow);
}

SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts) {
    const sb_half_vector_of_bytes narrow =
        __builtin_convertvector((sb_shorts)shorts, sb_half_vector_of_bytes);
    memcpy(bytes, &narrow, sizeof narrow);
}

SB_INLINE sb_words sb_v_repeat_short(sb_words pairs, uint32_t index) {
    const sb_words chosen = index ? pairs >> 16 : pairs & 0xffffU;
    return chosen | chosen << 16;
}

SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high) {
    return (sb_words){low[0], low[2], high[0], high[2]};
}

SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high) {
    return (sb_words){low[1], low[3], high[1], high[3]};
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    uint8_t entries[sizeof table], bytes[sizeof indices];
    memcpy(entries, &table, sizeof entries);
    memcpy(bytes, &indices, sizeof bytes);
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = entries[bytes[i]];
    return sb_v_load_words(bytes);
}

SB_INLINE sb_words sb_v_high_shorts(sb_words pairs) {
    return (sb_words)((sb_signed_words)pairs >> 16);
}

SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b) {
    return sb_v_high_shorts(a << 16) * sb_v_high_shorts(b << 16) + sb_v_high_shorts(a) * sb_v_high_shorts(b);
}

SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    return sums + sb_v_dot_shorts(pairs, sb_v_load_repeated(run, index));
}

SB_INLINE sb_words sb_v_pinned(sb_words value) {
    return value;
}

#endif
