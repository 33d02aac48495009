/* Four lanes with WebAssembly's SIMD, and with its relaxed instructions where the file is compiled for them.
 */
#ifndef SB_NUM_LANES_WASM_H
#define SB_NUM_LANES_WASM_H

#define SB_LANES 4
#define SB_NATIVE_COMPARISONS
#define SB_HALF_PAIRS
#include "num/lanes.h"

#include <wasm_simd128.h>

#ifdef __wasm_relaxed_simd__
/* It is fused only where the CPU can fuse, which the probe finds out. */
SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    return (sb_floats)wasm_f32x4_relaxed_madd((v128_t)a, (v128_t)b, (v128_t)c);
}

/* CPUs agree on this instruction while the second bytes are under 128. */
SB_INLINE sb_words sb_v_dot_bytes(sb_words unsigned_bytes, sb_words signed_bytes) {
    return (sb_words)wasm_i16x8_relaxed_dot_i8x16_i7x16((v128_t)signed_bytes, (v128_t)unsigned_bytes);
}

SB_INLINE sb_words sb_v_dot_signed_bytes(sb_words a, sb_words b) {
    const v128_t negative = wasm_i8x16_lt((v128_t)a, wasm_i8x16_splat(0));
    return sb_v_dot_bytes((sb_words)wasm_i8x16_abs((v128_t)a),
                          (sb_words)wasm_i8x16_sub((v128_t)b ^ negative, negative));
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    return (sb_words)wasm_i8x16_relaxed_swizzle((v128_t)table, (v128_t)indices);
}
#else
#include "num/lanes_byte_products.h"

static __attribute__((noinline)) sb_floats sb_v_fma_by_lanes(sb_floats a, sb_floats b, sb_floats c) {
    return (sb_floats){sb_fma(a[0], b[0], c[0]), sb_fma(a[1], b[1], c[1]), sb_fma(a[2], b[2], c[2]),
                       sb_fma(a[3], b[3], c[3])};
}

SB_INLINE v128_t sb_v_fma_in_doubles(v128_t a, v128_t b, v128_t c) {
    return wasm_f64x2_add(wasm_f64x2_mul(wasm_f64x2_promote_low_f32x4(a), wasm_f64x2_promote_low_f32x4(b)),
                          wasm_f64x2_promote_low_f32x4(c));
}

SB_INLINE v128_t sb_v_upper_half(sb_floats values) {
    return wasm_i64x2_shuffle((v128_t)values, (v128_t)values, 1, 1);
}

/* A double holds the product exactly. Rounding the sum twice errs only if it first lands halfway between two
 * floats, when its low 29 bits are a one and zeros. */
SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c) {
    const v128_t low = sb_v_fma_in_doubles((v128_t)a, (v128_t)b, (v128_t)c);
    const v128_t high = sb_v_fma_in_doubles(sb_v_upper_half(a), sb_v_upper_half(b), sb_v_upper_half(c));
    if (__builtin_expect(
            wasm_v128_any_true((v128_t)(sb_v_evens((sb_words)low, (sb_words)high) << 3 == 1U << 31)), 0))
        return sb_v_fma_by_lanes(a, b, c);
    return (sb_floats)wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero(low),
                                         wasm_f32x4_demote_f64x2_zero(high), 0, 2);
}

SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices) {
    return (sb_words)wasm_i8x16_swizzle((v128_t)table, (v128_t)indices);
}
#endif

SB_INLINE sb_floats sb_v_if_less(sb_floats a, sb_floats b, sb_floats then, sb_floats otherwise) {
    return (sb_floats)wasm_v128_bitselect((v128_t)then, (v128_t)otherwise, (v128_t)(a < b));
}

SB_INLINE sb_floats sb_v_at_least(sb_floats x, sb_floats bound) {
    return (sb_floats)wasm_f32x4_pmax((v128_t)bound, (v128_t)x);
}

SB_INLINE sb_floats sb_v_at_most(sb_floats x, sb_floats bound) {
    return (sb_floats)wasm_f32x4_pmin((v128_t)bound, (v128_t)x);
}

SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b) {
    return (sb_words)wasm_u32x4_max((v128_t)a, (v128_t)b);
}

/* The exponent first goes to the top of a float's range, where all ones stay all ones. */
SB_INLINE sb_floats sb_v_load_normal_halves(const void *halves) {
    const sb_words large = (sb_words)wasm_i32x4_load16x4(halves) << 13 | sb_v_constant(0x70000000U);
    return sb_v_from_bits(large) * sb_v_from_bits(sb_v_constant(sb_bits(0x1p-112f)));
}

/* A subnormal half, read as if it had a leading one, is 2^-15 more than half of its value, and that
 * correction lowers no other. */
SB_INLINE sb_floats sb_v_load_halves(const void *halves) {
    const sb_words words = sb_v_bits(sb_v_load_normal_halves(halves));
    const sb_words signs = words & sb_v_constant(0x80000000U);
    const sb_floats normal = sb_v_from_bits(words ^ signs);
    const sb_floats corrected = normal + normal - sb_v_from_bits(sb_v_constant(sb_bits(0x1p-14f)));
    return sb_v_from_bits(sb_v_bits(sb_v_at_most(normal, corrected)) | signs);
}

/* Scales are seldom zero or subnormal, and one test for eight halves costs less than correcting them. */
SB_SPECIALISED void sb_v_load_half_pair(const void *halves, sb_floats *pair) {
    const uint8_t *second = (const uint8_t *)halves + sizeof(sb_floats) / 2;
    if (wasm_i16x8_all_true((v128_t)(sb_v_load_words(halves) & sb_v_constant(0x7c007c00U)))) {
        pair[0] = sb_v_load_normal_halves(halves);
        pair[1] = sb_v_load_normal_halves(second);
    } else {
        pair[0] = sb_v_load_halves(halves);
        pair[1] = sb_v_load_halves(second);
    }
}

SB_INLINE sb_words sb_v_load_widened(const void *bytes) {
    return (sb_words)wasm_i16x8_load8x8(bytes);
}

SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high) {
    wasm_v128_store(shorts, wasm_i16x8_narrow_i32x4((v128_t)low, (v128_t)high));
}

SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts) {
    wasm_v128_store64_lane(bytes, wasm_i8x16_narrow_i16x8((v128_t)shorts, (v128_t)shorts), 0);
}

SB_INLINE sb_words sb_v_repeat_short(sb_words pairs, uint32_t index) {
    const sb_words chosen = index ? pairs >> 16 : pairs << 16;
    return chosen | (index ? chosen << 16 : chosen >> 16);
}

SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high) {
    return __builtin_shufflevector(low, high, 0, 2, 4, 6);
}

SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high) {
    return __builtin_shufflevector(low, high, 1, 3, 5, 7);
}

SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b) {
    return (sb_words)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b);
}

SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index) {
    return sums + sb_v_dot_shorts(pairs, sb_v_load_repeated(run, index));
}

/* Unless it is volatile, the compiler finishes one running sum before the next, and the runtime spills. */
SB_INLINE sb_words sb_v_pinned(sb_words value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

#endif
