/* Layouts that several encodings share. */
#ifndef SB_QUANT_BIT_FIELDS_H
#define SB_QUANT_BIT_FIELDS_H

#include "num/half.h"
#include "quant/encoding.h"

/* The low nibbles of `count` bytes, then their high nibbles. */
static inline void sb_split_nibbles(const uint8_t *restrict bytes, size_t count, uint8_t *restrict codes) {
    for (size_t i = 0; i < count; i++) {
        codes[i] = bytes[i] & 15U;
        codes[count + i] = bytes[i] >> 4;
    }
}

static inline void sb_join_nibbles(const uint8_t *restrict codes, size_t count, uint8_t *restrict bytes) {
    for (size_t i = 0; i < count; i++)
        bytes[i] = (uint8_t)((codes[i] & 15) | codes[count + i] << 4);
}

/* A block of Q5_0 or Q5_1 ends in 32 fifth bits and 32 nibbles. */
static inline void sb_split_five_bits(const uint8_t *restrict bytes, uint8_t *restrict codes) {
    sb_split_nibbles(bytes + 4, 16, codes);
    for (size_t i = 0; i < SB_BLOCK; i++)
        codes[i] |= (uint8_t)((bytes[i / 8] >> i % 8 & 1) << 4);
}

static inline void sb_join_five_bits(const uint8_t *restrict codes, uint8_t *restrict bytes) {
    uint32_t fifth_bits = 0;
    for (size_t i = 0; i < SB_BLOCK; i++)
        fifth_bits |= (uint32_t)(codes[i] >> 4) << i;
    memcpy(bytes, &fifth_bits, sizeof fifth_bits);
    sb_join_nibbles(codes, 16, bytes + 4);
}

/* 256 pairs of bits, four runs of 32 to each 32 bytes. */
static inline void sb_split_bit_pairs(const uint8_t *restrict bytes, uint8_t *restrict codes) {
    for (size_t run = 0; run < 8; run++)
        for (size_t i = 0; i < 32; i++)
            codes[run * 32 + i] = bytes[run / 4 * 32 + i] >> run % 4 * 2 & 3;
}

/* The first 16 bytes of Q4_K and Q5_K: two halves, then eight 6-bit scales and minimums. The last four of
 * each keep their top two bits above the first four. */
static inline void sb_unpack_super_header(const uint8_t *restrict block, sb_span *restrict span) {
    span->halves[0] = sb_load_16(block);
    span->halves[1] = sb_load_16(block + 2);
    for (size_t i = 0; i < 4; i++) {
        const uint8_t scale = block[4 + i], minimum = block[8 + i], nibbles = block[12 + i];
        span->scales[i] = (int8_t)(scale & 63);
        span->minimums[i] = minimum & 63U;
        span->scales[4 + i] = (int8_t)((nibbles & 15) | (scale >> 6 << 4));
        span->minimums[4 + i] = (uint8_t)((nibbles >> 4) | (minimum >> 6 << 4));
    }
}

static inline void sb_pack_super_header(const sb_span *restrict span, uint8_t *restrict block) {
    memcpy(block, span->halves, 2 * sizeof *span->halves);
    for (size_t i = 0; i < 4; i++) {
        const uint8_t late_scale = (uint8_t)span->scales[4 + i], late_minimum = span->minimums[4 + i];
        block[4 + i] = (uint8_t)((uint8_t)span->scales[i] | late_scale >> 4 << 6);
        block[8 + i] = (uint8_t)(span->minimums[i] | late_minimum >> 4 << 6);
        block[12 + i] = (uint8_t)((late_scale & 15) | late_minimum << 4);
    }
}

#endif
