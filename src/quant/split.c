/* The views are encodings whose blocks are the file's floats, so a back end packs them as it does Q8_0. */
#include "quant/split.h"

#include "base/sizes.h"
#include "num/half.h"
#include "num/maths.h"

/* The scale is rounded up, so that no code passes 127. */
static uint16_t scale_of(const float *values) {
    int32_t largest = 0;
    for (size_t i = 0; i < SB_BLOCK; i++)
        largest = SB_MAX(largest, (int32_t)sb_bits(sb_abs(values[i])));
    return (uint16_t)(sb_to_half(sb_from_bits((uint32_t)largest) * (1.0f / 127)) + 1);
}

/* Leaves the rounding errors in `values`. Each stage has its own loop, so that the blocks' long chains
 * overlap. */
static void encode_blocks(float *restrict values, size_t count, sb_span *restrict span) {
    float scales[SB_SPAN / SB_BLOCK], inverses[SB_SPAN / SB_BLOCK];
    for (size_t b = 0; b < count; b++)
        span->halves[b] = scale_of(values + b * SB_BLOCK);
    for (size_t b = 0; b < count; b++) {
        scales[b] = sb_from_half(span->halves[b]);
        inverses[b] = sb_reciprocal(scales[b]);
    }
    for (size_t b = 0; b < count; b++, values += SB_BLOCK)
        for (size_t i = 0; i < SB_BLOCK; i++) {
            const float shifted = values[i] * inverses[b] + SB_ROUNDER;
            span->codes[b * SB_BLOCK + i] = (uint8_t)(sb_bits(shifted) + 128);
            values[i] -= (shifted - SB_ROUNDER) * scales[b];
        }
}

static void unpack(const sb_encoding *stored, uint32_t rounds, const uint8_t *blocks, uint32_t weights,
                   sb_span *span) {
    float values[SB_SPAN];
    stored->to_floats(blocks, weights, values);
    while (rounds--)
        encode_blocks(values, weights / SB_BLOCK, span);
}

#define DEFINE_VIEW(view, stored, bytes, rounds)                                                             \
    static void unpack_##view(const uint8_t *blocks, uint32_t weights, sb_span *span) {                      \
        unpack(&sb_encoding_##stored, rounds, blocks, weights, span);                                        \
    }                                                                                                        \
    static const sb_encoding view = {"split floats",     SB_NO_GGUF_TYPE, SB_BLOCK,                          \
                                     SB_BLOCK * (bytes), SB_LAYOUT_Q8_0,  .unpack = unpack_##view}

DEFINE_VIEW(f32_leading, f32, 4, 1);
DEFINE_VIEW(f32_remainder, f32, 4, 2);
DEFINE_VIEW(f16_leading, f16, 2, 1);
DEFINE_VIEW(f16_remainder, f16, 2, 2);
DEFINE_VIEW(bf16_leading, bf16, 2, 1);
DEFINE_VIEW(bf16_remainder, bf16, 2, 2);

bool sb_matrix_split(const sb_matrix *matrix, sb_matrix *leading, sb_matrix *remainder) {
    static const sb_encoding *const views[][3] = {{&sb_encoding_f32, &f32_leading, &f32_remainder},
                                                  {&sb_encoding_f16, &f16_leading, &f16_remainder},
                                                  {&sb_encoding_bf16, &bf16_leading, &bf16_remainder}};
    for (size_t i = 0; i < SB_COUNT(views); i++) {
        if (matrix->encoding != views[i][0] || matrix->columns % SB_BLOCK || sb_matrix_is_scattered(matrix))
            continue;
        *leading = *remainder = *matrix;
        leading->encoding = views[i][1];
        remainder->encoding = views[i][2];
        return true;
    }
    return false;
}
