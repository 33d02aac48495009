/* The integer core that adds products of bytes in fours, to words. Part of kernels_body.h. */

#define BYTES_AN_ITEM 4

SB_SPECIALISED size_t block_steps(sb_layout layout) {
    (void)layout;
    return SB_BLOCK / 4;
}

/* Codes that are never negative suit either kind of instruction as they are. */
SB_SPECIALISED uint32_t code_bias(sb_layout layout) {
    return SB_HAS(layout, SB_UNSIGNED_CODES) ? 0 : SB_QUAD_BIAS;
}

SB_SPECIALISED sb_words step_codes(tile_shape shape, const uint8_t *block, size_t step, size_t side) {
    return reads_unpacked(shape) ? item(block, step, side)
                                 : biased_codes(shape.layout, block, step, side, code_bias(shape.layout));
}

#ifdef __ARM_FEATURE_MATMUL_INT8
#include "backend/cpu/kernels/i8mm_body.h"
#else
SB_SPECIALISED void unpack_block(sb_layout layout, const uint8_t *block, panel_words *steps) {
    SB_UNROLLED
    for (size_t step = 0; step < block_steps(layout); step++) {
        const sb_words left = biased_codes(layout, block, step, 0, code_bias(layout));
        const sb_words right = biased_codes(layout, block, step, 1, code_bias(layout));
        steps[step][0] = left;
        steps[step][1] = right;
    }
}
#endif

/* The first `count` sums are in the low shorts of their words. A start is the value at which a dot product
 * begins, so that it ends without the bias of the codes. */
SB_SPECIALISED void note_sums(const sb_words *sums, size_t count, int16_t *totals, uint32_t *starts) {
    sb_words words[SB_SPAN / 4 / SB_LANES] = {0};
    for (size_t i = 0; i * SB_LANES < count; i++)
        words[i] = (sb_words)((sb_signed_words)(sums[i] << 16) >> 16);
    store_as_shorts(words, count, totals);
    for (size_t i = 0; i * SB_LANES < count; i++)
        words[i] *= 0U - SB_QUAD_BIAS;
    if (starts)
        memcpy(starts, words, count * sizeof *starts);
}

static void complete_span(sb_operand operand, const int16_t *codes, narrow_span *span) {
    (void)codes;
    static const int8_t ones[4 * STEP_RUN] = {1, 1, 1, 1};
    sb_words sums[SB_SPAN / 4 / SB_LANES];
    for (size_t i = 0; i < SB_COUNT(sums); i++) {
        const sb_words biased =
            sb_v_load_words(span->bytes + i * sizeof(sb_words)) ^ SB_QUAD_BIAS * EACH_BYTE;
        sums[i] = sb_v_add_byte_dots(sb_v_splat_word(0U - 4 * SB_QUAD_BIAS), biased, ones, 0);
    }
    note_span_sums(operand, sums, span);
    int32_t total = 0;
    for (size_t block = 0; block < SB_SPAN_BLOCKS; block++)
        total += span->block_sums[block];
    span->span_start = (uint32_t)(total * -SB_QUAD_BIAS);
}

SB_SPECIALISED void add_byte_products(tile_shape shape, const uint8_t *codes, size_t first, size_t count,
                                      const int8_t *bytes, tile_words sums) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    if (reads_unpacked(shape)) {
        add_matrix_products(codes, first, count, bytes, sums);
        return;
    }
#endif
    SB_UNROLLED
    for (size_t step = first; step < first + count; step++) {
        const panel_words sides = {shared_by(shape.tokens, step_codes(shape, codes, step, 0)),
                                   shared_by(shape.tokens, step_codes(shape, codes, step, 1))};
        const int8_t *run = bytes + step / STEP_RUN * STEP_RUN * 4;
        FOR_TILE (i, shape.tokens)
            sums[i] = sb_v_pinned(sb_v_add_byte_dots(sums[i], sides[i % 2], run + i / 2 * sizeof(narrow_span),
                                                     step % STEP_RUN));
    }
}

SB_SPECIALISED sb_words start_of(sb_layout layout, const uint32_t *start) {
    return sb_v_splat_word(code_bias(layout) ? *start : 0);
}

SB_SPECIALISED void start_span(tile_shape shape, const narrow_span *x, tile_words dots) {
    FOR_TILE (i, shape.tokens)
        dots[i] = start_of(shape.layout, &x[i / 2].span_start);
}

SB_SPECIALISED void add_block(tile_shape shape, const uint8_t *codes, size_t block, const narrow_span *x,
                              tile_words dots) {
    add_byte_products(shape, codes, 0, SB_BLOCK / 4, x->bytes + block * SB_BLOCK, dots);
}

SB_SPECIALISED void dot_block(tile_shape shape, const uint8_t *codes, size_t block, const narrow_span *x,
                              tile_words dots) {
    FOR_TILE (i, shape.tokens)
        dots[i] = start_of(shape.layout, &x[i / 2].starts[block]);
    add_block(shape, codes, block, x, dots);
}

SB_SPECIALISED void dot_half_block(tile_shape shape, const uint8_t *codes, size_t block, size_t half,
                                   const narrow_span *x, tile_words dots) {
    FOR_TILE (i, shape.tokens) {
        const uint32_t *starts = x[i / 2].starts + block;
        const uint32_t start = half ? starts[0] - starts[SB_SPAN_BLOCKS] : starts[SB_SPAN_BLOCKS];
        dots[i] = start_of(shape.layout, &start);
    }
    add_byte_products(shape, codes, half * SB_BLOCK / 8, SB_BLOCK / 8, x->bytes + block * SB_BLOCK, dots);
}

SB_SPECIALISED void add_scaled_block(tile_shape shape, const uint8_t *codes, size_t block,
                                     const span_scales *scales, const narrow_span *x, tile_words dots) {
    const size_t runs = SB_BLOCK / SB_SUB_BLOCK(shape.layout);
    const size_t steps = SB_BLOCK / 4 / runs;
    SB_UNROLLED
    for (size_t run = 0; run < runs; run++) {
        const size_t sub_block = runs * block + run;
        tile_words sums;
        FOR_TILE (i, shape.tokens) {
            const uint32_t *starts = x[i / 2].starts + 2 * block + run;
            const uint32_t start = runs == 2 ? starts[0] : starts[0] + starts[1];
            sums[i] = start_of(shape.layout, &start);
        }
        add_byte_products(shape, codes, run * steps, steps, x->bytes + block * SB_BLOCK, sums);
        FOR_TILE (i, shape.tokens)
            dots[i] += sums[i] * scales->multipliers[sub_block][i % 2];
    }
}
