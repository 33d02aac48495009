/* The lane vocabulary of lane.h for vectors, and the maths over it. Include it through the header of one
 * instruction set (lanes_*.h), which sets SB_LANES and defines the functions that are only declared here.
 * It also sets SB_QUAD_BIAS if it can add four products of bytes to a word, SB_NATIVE_COMPARISONS if it
 * defines sb_v_if_less, sb_v_at_least and sb_v_at_most, and SB_HALF_PAIRS if it defines sb_v_load_half_pair.
 */
#ifndef SB_NUM_LANES_H
#define SB_NUM_LANES_H

#include "num/maths.h"

#include <stddef.h>

#ifndef SB_LANES
#define SB_LANES 4
#endif

typedef float sb_floats __attribute__((vector_size(4 * SB_LANES)));
typedef uint32_t sb_words __attribute__((vector_size(4 * SB_LANES)));
typedef int32_t sb_signed_words __attribute__((vector_size(4 * SB_LANES)));
typedef uint16_t sb_shorts __attribute__((vector_size(4 * SB_LANES)));
typedef int16_t sb_signed_shorts __attribute__((vector_size(4 * SB_LANES)));
typedef uint8_t sb_bytes __attribute__((vector_size(4 * SB_LANES)));
typedef int8_t sb_table __attribute__((vector_size(16)));

/* This marks kernels that are specialised by constant arguments, and whose arrays must end up in registers.
 * With sanitizers they are not inlined, since that takes minutes to compile. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define SB_SPECIALISED static inline __attribute__((always_inline))
#else
#define SB_SPECIALISED static inline
#endif

/* Given a count, clang unrolls before it inlines, when it does not yet know the loop's length. */
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(SB_KEEP_LOOPS)
#define SB_UNROLLED
#elif defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" /* sanitizers hide the lengths */
#define SB_UNROLLED _Pragma("clang loop unroll(full)")
#else
#define SB_UNROLLED _Pragma("GCC unroll 16")
#endif
#define SB_NOT_UNROLLED _Pragma("GCC unroll 1")

/* GCC keeps only volatile statements in order, and clang repeats every load after one. */
#ifdef __clang__
#define SB_PIN(value, constraint) __asm__("" : constraint(value))
#else
#define SB_PIN(value, constraint) __asm__ volatile("" : constraint(value))
#endif

SB_INLINE sb_floats sb_v_fma(sb_floats a, sb_floats b, sb_floats c);
SB_INLINE sb_words sb_v_larger_word(sb_words a, sb_words b);
SB_INLINE sb_floats sb_v_load_halves(const void *halves);

/* These store the words of `low` and then of `high`, which must fit, as int16, and shorts as int8. */
SB_INLINE void sb_v_store_shorts(int16_t *shorts, sb_words low, sb_words high);
SB_INLINE void sb_v_store_bytes(int8_t *bytes, sb_words shorts);

/* These give the even or the odd words of `low`, and then those of `high`. */
SB_INLINE sb_words sb_v_evens(sb_words low, sb_words high);
SB_INLINE sb_words sb_v_odds(sb_words low, sb_words high);

/* Each byte, which is under 16, becomes that entry of the table. */
SB_INLINE sb_words sb_v_look_up(sb_table table, sb_words indices);

#ifdef SB_TABLE_SHORTS
/* Each short becomes an entry of a table of that many, by as many of its low bits as that takes. */
SB_INLINE sb_words sb_v_look_up_shorts(const uint16_t *table, sb_words indices);
#endif

/* Each word becomes a sum of two products of signed shorts. */
SB_INLINE sb_words sb_v_dot_shorts(sb_words a, sb_words b);

/* Adds the dot products of each word's signed shorts with word `index` of the four at `run`. */
SB_SPECIALISED sb_words sb_v_add_short_dots(sb_words sums, sb_words pairs, const void *run, size_t index);

#ifdef SB_QUAD_BIAS
/* Does the same for bytes. Those of `quads` are unsigned if SB_QUAD_BIAS is 128, and signed if it is 0. */
SB_SPECIALISED sb_words sb_v_add_byte_dots(sb_words sums, sb_words quads, const void *run, size_t index);
#else
/* Each short becomes a sum of two products of bytes, which must fit it. */
SB_INLINE sb_words sb_v_dot_bytes(sb_words unsigned_bytes, sb_words signed_bytes);

/* Does the same for signed bytes, none of which is -128. */
SB_INLINE sb_words sb_v_dot_signed_bytes(sb_words a, sb_words b);

/* Loads 2 * SB_LANES int8 as int16. */
SB_INLINE sb_words sb_v_load_widened(const void *bytes);

/* Copies each word's short number `index` to both of its halves. */
SB_INLINE sb_words sb_v_repeat_short(sb_words pairs, uint32_t index);
#endif

/* Holds a value in a register. This also stops the compiler from reordering a running sum, which would make
 * it run out of registers. */
SB_INLINE sb_words sb_v_pinned(sb_words value);

SB_INLINE sb_words sb_v_splat_word(uint32_t word) {
    const sb_words zero = {0};
    return zero + word;
}

/* A constant for an inner loop. WebAssembly would build it anew in each round, unless it is opaque. */
SB_INLINE sb_words sb_v_constant(uint32_t word) {
    sb_words words = sb_v_splat_word(word);
#ifdef __wasm__
    SB_PIN(words, "+r");
#endif
    return words;
}

SB_INLINE sb_words sb_v_bits(sb_floats values) {
    return (sb_words)values;
}

SB_INLINE sb_floats sb_v_from_bits(sb_words bits) {
    return (sb_floats)bits;
}

SB_INLINE sb_floats sb_v_splat(float value) {
    return sb_v_from_bits(sb_v_splat_word(sb_bits(value)));
}

SB_INLINE sb_floats sb_v_from_integer(sb_words words) {
    return __builtin_convertvector((sb_signed_words)words, sb_floats);
}

SB_INLINE sb_floats sb_v_abs(sb_floats values) {
    return sb_v_from_bits(sb_v_bits(values) & 0x7fffffffU);
}

SB_INLINE sb_floats sb_v_select(sb_words mask, sb_floats then, sb_floats otherwise) {
    return sb_v_from_bits((sb_v_bits(then) & mask) | (sb_v_bits(otherwise) & ~mask));
}

#ifdef SB_NATIVE_COMPARISONS
#define NATIVE_BOUNDS
SB_INLINE sb_floats sb_v_if_less(sb_floats a, sb_floats b, sb_floats then, sb_floats otherwise);
SB_INLINE sb_floats sb_v_at_least(sb_floats x, sb_floats bound);
SB_INLINE sb_floats sb_v_at_most(sb_floats x, sb_floats bound);
#else
SB_INLINE sb_floats sb_v_if_less(sb_floats a, sb_floats b, sb_floats then, sb_floats otherwise) {
    return sb_v_select((sb_words)(a < b), then, otherwise);
}
#endif

#define FLOAT sb_floats
#define WORD sb_words
#define FN(name) sb_v_##name
#include "num/maths_body.h"
#undef FLOAT
#undef WORD
#undef FN
#undef NATIVE_BOUNDS

SB_INLINE sb_words sb_v_load_words(const void *memory) {
    sb_words words;
    memcpy(&words, memory, sizeof words);
    return words;
}

SB_INLINE sb_floats sb_v_load(const void *memory) {
    return sb_v_from_bits(sb_v_load_words(memory));
}

/* Fills two vectors from adjacent halves. */
#ifndef SB_HALF_PAIRS
SB_INLINE void sb_v_load_half_pair(const void *halves, sb_floats *pair) {
    pair[0] = sb_v_load_halves(halves);
    pair[1] = sb_v_load_halves((const uint8_t *)halves + sizeof(sb_floats) / 2);
}
#endif

SB_INLINE void sb_v_store(float *memory, sb_floats values) {
    memcpy(memory, &values, sizeof values);
}

/* Loads word `index` at `memory` into every lane. */
SB_INLINE sb_words sb_v_load_repeated(const void *memory, size_t index) {
    uint32_t word;
    memcpy(&word, (const uint8_t *)memory + index * sizeof word, sizeof word);
    return sb_v_splat_word(word);
}

/* Sets all bits in the lanes below `count`, which may be negative or exceed SB_LANES. */
SB_INLINE sb_words sb_v_first_lanes(int32_t count) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (sb_words)((sb_signed_words)sb_v_load_words(numbers) < count);
}

/* Clears the lanes from `count` on, even if they hold NaNs. */
SB_INLINE sb_floats sb_v_keep_first(sb_floats values, int32_t count) {
    return sb_v_from_bits(sb_v_bits(values) & sb_v_first_lanes(count));
}

SB_INLINE void sb_v_store_first(float *memory, sb_floats values, uint32_t count) {
    if (count >= SB_LANES) {
        sb_v_store(memory, values);
        return;
    }
    float lanes[SB_LANES];
    sb_v_store(lanes, values);
    memcpy(memory, lanes, count * sizeof *lanes);
}

SB_INLINE sb_words sb_v_add_shorts(sb_words a, sb_words b) {
    return (sb_words)((sb_shorts)a + (sb_shorts)b);
}

/* These two extend the sign of one byte of each short. */
SB_INLINE sb_words sb_v_high_bytes(sb_words shorts) {
    return (sb_words)((sb_signed_shorts)shorts >> 8);
}

SB_INLINE sb_words sb_v_low_bytes(sb_words shorts) {
    return sb_v_high_bytes((sb_words)((sb_shorts)shorts << 8));
}

/* Rounds as sb_round does, and gives the result as integers. */
SB_INLINE sb_words sb_v_to_integer(sb_floats values) {
    return sb_v_bits(values + SB_ROUNDER) - sb_bits(SB_ROUNDER);
}

SB_INLINE uint32_t sb_v_largest_word(sb_words words) {
    uint32_t lanes[SB_LANES];
    memcpy(lanes, &words, sizeof lanes);
    uint32_t largest = 0;
    SB_NOT_UNROLLED /* so that it is vectorised */
    for (uint32_t i = 0; i < SB_LANES; i++)
        largest = lanes[i] > largest ? lanes[i] : largest;
    return largest;
}

/* No lane may be NaN. */
SB_INLINE float sb_v_largest(sb_floats values) {
    const sb_words flips = (sb_words)((sb_signed_words)values >> 31) | 0x80000000U;
    const uint32_t top = sb_v_largest_word(sb_v_bits(values) ^ flips);
    return sb_from_bits(top ^ (top >> 31 ? 0x80000000U : 0xffffffffU));
}

/* Adds all the lanes of `count` vectors in the order of sb_tree_sum. */
SB_SPECIALISED float sb_v_tree_sum(sb_floats *vectors, uint32_t count) {
    for (uint32_t half = count / 2; half; half /= 2)
        for (uint32_t i = 0; i < half; i++)
            vectors[i] += vectors[i + half];
    typedef float four_lanes __attribute__((vector_size(16)));
    four_lanes fours[SB_LANES / 4];
    memcpy(fours, vectors, sizeof fours);
    for (uint32_t half = SB_LANES / 8; half; half /= 2)
        for (uint32_t i = 0; i < half; i++)
            fours[i] += fours[i + half];
    return (fours[0][0] + fours[0][2]) + (fours[0][1] + fours[0][3]);
}

/* Word j of vector i changes places with word i of vector j. */
SB_INLINE void sb_v_transpose(sb_words *vectors) {
    SB_NOT_UNROLLED
    for (size_t round = 1; round < SB_LANES; round *= 2) {
        sb_words dealt[SB_LANES];
        SB_UNROLLED
        for (size_t i = 0; i < SB_LANES / 2; i++) {
            dealt[i] = sb_v_evens(vectors[2 * i], vectors[2 * i + 1]);
            dealt[SB_LANES / 2 + i] = sb_v_odds(vectors[2 * i], vectors[2 * i + 1]);
        }
        SB_UNROLLED
        for (size_t i = 0; i < SB_LANES; i++)
            vectors[i] = dealt[i];
    }
}

#endif
