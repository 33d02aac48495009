// Halves, as far as the kernels use them.
#pragma once

#include "num/half.h"

struct __half {
    uint16_t bits;
};

struct alignas(4) __half2 {
    __half x, y;
};

inline __half __float2half_rn(float value) {
    return {sb_to_half(value)};
}

inline float __half2float(__half value) {
    return sb_from_half(value.bits);
}

inline __half __low2half(__half2 pair) {
    return pair.x;
}

inline __half __high2half(__half2 pair) {
    return pair.y;
}

inline __half2 __floats2half2_rn(float low, float high) {
    return {__float2half_rn(low), __float2half_rn(high)};
}

inline float2 __half22float2(__half2 pair) {
    return {__half2float(pair.x), __half2float(pair.y)};
}

inline __half2 __hmul2(__half2 a, __half2 b) {
    return __floats2half2_rn(__half2float(a.x) * __half2float(b.x), __half2float(a.y) * __half2float(b.y));
}

inline __half2 __hadd2(__half2 a, __half2 b) {
    return __floats2half2_rn(__half2float(a.x) + __half2float(b.x), __half2float(a.y) + __half2float(b.y));
}
