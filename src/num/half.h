/* Half floats by integer operations, since their subnormals must survive on hardware that flushes. */
#ifndef SB_NUM_HALF_H
#define SB_NUM_HALF_H

#include "num/lane.h"

SB_INLINE float sb_from_half(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000U) << 16;
    const uint32_t magnitude = half & 0x7fffU;
    const uint32_t small = sb_bits(sb_from_integer(magnitude) * 0x1p-24f);
    const uint32_t large = (magnitude << 13) + (magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U);
    const uint32_t is_small = 0U - (magnitude < 0x400U);
    return sb_from_bits(sign | (small & is_small) | (large & ~is_small));
}

/* Rounds to nearest, ties to even. */
SB_INLINE uint16_t sb_to_half(float value) {
    const uint32_t sign = sb_bits(value) >> 16 & 0x8000U;
    const uint32_t magnitude = sb_bits(value) & 0x7fffffffU;
    uint32_t half;
    if (magnitude >= 0x477ff000U)
        half = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    else if (magnitude < 0x38800000U)
        half = sb_bits(sb_from_bits(magnitude) + 0.5f) - 0x3f000000U;
    else
        half = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    return (uint16_t)(sign | half);
}

SB_INLINE uint16_t sb_load_16(const uint8_t *bytes) {
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

#endif
