/* The lane vocabulary for one float, in C and in CUDA. A SIMD header gives the same words for vectors.
 * With +, - and * they are all that maths_body.h may use. */
#ifndef SB_NUM_LANE_H
#define SB_NUM_LANE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define SB_INLINE static __host__ __device__ __forceinline__
#else
#define SB_INLINE static inline
#endif

SB_INLINE float sb_splat(float value) {
    return value;
}

SB_INLINE uint32_t sb_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SB_INLINE float sb_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Reads the word as a signed integer. */
SB_INLINE float sb_from_integer(uint32_t word) {
    return (float)(int32_t)word;
}

SB_INLINE float sb_abs(float value) {
    return fabsf(value);
}

SB_INLINE float sb_fma(float a, float b, float c) {
    return fmaf(a, b, c);
}

/* A NaN in the comparison selects `otherwise`. */
SB_INLINE float sb_if_less(float a, float b, float then, float otherwise) {
    return a < b ? then : otherwise;
}

#endif
