// FP8, as far as the kernels use it.
#pragma once

#include "cuda_fp16.h"
#include "quant/fp8.h"

enum __nv_fp8_interpretation_t { __NV_E4M3 };

inline __half2 __nv_cvt_fp8x2_to_halfraw2(uint16_t bytes, __nv_fp8_interpretation_t) {
    return __floats2half2_rn(sb_from_e4m3(bytes & 0xff), sb_from_e4m3(bytes >> 8));
}
