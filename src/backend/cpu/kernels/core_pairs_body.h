/* The integer core that adds products of bytes in pairs, to shorts. Part of kernels_body.h. */

#define BYTES_AN_ITEM 2

/* Codes of 8 bits are multiplied as shorts, since two products of full bytes overflow a short. */
SB_SPECIALISED bool is_widened(sb_layout layout) {
    return SB_CODE_BITS(layout) == 8 && !SB_HAS(layout, SB_CODEBOOK);
}

SB_SPECIALISED size_t block_steps(sb_layout layout) {
    return is_widened(layout) ? SB_BLOCK / 2 : SB_BLOCK / 4;
}

SB_SPECIALISED sb_words step_codes(tile_shape shape, const uint8_t *block, size_t step, size_t side) {
    if (reads_unpacked(shape))
        return item(block, step, side);
    if (is_widened(shape.layout))
        return sb_v_load_widened(block + (2 * step + side) * sizeof(sb_words) / 2);
    if (SB_HAS(shape.layout, SB_TABLE_CODES))
        return biased_codes(shape.layout, block, step, side, SB_HAS(shape.layout, SB_CURVE_CODES) ? 0 : 16);
    return field(block, SB_CODE_BITS(shape.layout), step, side);
}

SB_SPECIALISED void unpack_block(sb_layout layout, const uint8_t *block, panel_words *steps) {
    SB_UNROLLED
    for (size_t step = 0; step < block_steps(layout); step++) {
        const sb_words left = step_codes((tile_shape){.layout = layout}, block, step, 0);
        const sb_words right = step_codes((tile_shape){.layout = layout}, block, step, 1);
        steps[step][0] = left;
        steps[step][1] = right;
    }
}

/* A start is the value at which a sum begins, so that it ends without the bias of the codes. It is two
 * shorts: the first goes with bytes 0 and 1 of each word, the second with 2 and 3. They are -16 times the
 * sums of those bytes in a block, or -32 times in a half block. */
SB_SPECIALISED void note_sums(const sb_words *sums, size_t count, int16_t *totals, uint32_t *starts) {
    sb_words words[SB_SPAN / 4 / SB_LANES] = {0};
    for (size_t i = 0; i * SB_LANES < count; i++)
        words[i] = sb_v_dot_shorts(sums[i], sb_v_splat_word(0x00010001));
    store_as_shorts(words, count, totals);
    for (size_t i = 0; i * SB_LANES < count; i++)
        words[i] = (sb_words) - ((sb_shorts)sums[i] << (count == SB_SPAN_BLOCKS ? 4 : 5));
    if (starts)
        memcpy(starts, words, count * sizeof *starts);
}

static void complete_span(sb_operand operand, const int16_t *codes, narrow_span *span) {
    memcpy(span->codes, codes, sizeof span->codes);
    sb_words sums[SB_SPAN / 4 / SB_LANES];
    for (size_t i = 0; i < SB_COUNT(sums); i++)
        sums[i] =
            sb_v_dot_bytes(sb_v_splat_word(EACH_BYTE), sb_v_load_words(span->bytes + i * sizeof(sb_words)));
    note_span_sums(operand, sums, span);
}

/* The sums are shorts and may wrap on the way, as long as the last value fits. */
SB_SPECIALISED void add_byte_products(tile_shape shape, const uint8_t *codes, size_t first, size_t count,
                                      const int8_t *bytes, tile_words shorts) {
    SB_UNROLLED
    for (size_t step = first; step < first + count; step++) {
        const panel_words sides = {shared_by(shape.tokens, step_codes(shape, codes, step, 0)),
                                   shared_by(shape.tokens, step_codes(shape, codes, step, 1))};
        FOR_TILE (i, shape.tokens) {
            const sb_words quad = sb_v_load_repeated(bytes + i / 2 * sizeof(narrow_span), step);
            shorts[i] = sb_v_pinned(sb_v_add_shorts(shorts[i], sb_v_dot_bytes(sides[i % 2], quad)));
        }
    }
}

/* Codes from the curve are so large that a short holds only one step, and those of a codebook two. */
SB_SPECIALISED void add_curve_products(tile_shape shape, const uint8_t *codes, const int8_t *bytes,
                                       const panel_words *multipliers, tile_words dots) {
    const size_t run = SB_HAS(shape.layout, SB_CODEBOOK) ? 2 : 1;
    SB_UNROLLED
    for (size_t step = 0; step < SB_BLOCK / 4; step += run) {
        panel_words sides[2];
        SB_UNROLLED
        for (size_t i = 0; i < 2 * run; i++)
            sides[i / 2][i % 2] = shared_by(shape.tokens, step_codes(shape, codes, step + i / 2, i % 2));
        FOR_TILE (i, shape.tokens) {
            const int8_t *own = bytes + i / 2 * sizeof(narrow_span);
            sb_words shorts = sb_v_dot_signed_bytes(sides[0][i % 2], sb_v_load_repeated(own, step));
            if (run == 2)
                shorts = sb_v_add_shorts(
                    shorts, sb_v_dot_signed_bytes(sides[1][i % 2], sb_v_load_repeated(own, step + 1)));
            dots[i] = sb_v_pinned(
                dots[i] + sb_v_dot_shorts(shorts, multipliers[4 * step / SB_SUB_BLOCK(shape.layout)][i % 2]));
        }
    }
}

SB_SPECIALISED void start_span(tile_shape shape, const narrow_span *x, tile_words dots) {
    (void)x;
    clear_tile(shape.tokens, dots);
}

SB_SPECIALISED void add_block(tile_shape shape, const uint8_t *codes, size_t block, const narrow_span *x,
                              tile_words dots) {
    SB_UNROLLED
    for (size_t step = 0; step < SB_BLOCK / 2; step++)
        add_short_products(step_codes(shape, codes, step, 0), step_codes(shape, codes, step, 1),
                           x->codes + block * SB_BLOCK, step, sizeof *x, shape.tokens, dots);
}

/* With centred codes of 4 or 5 bits, a short ends as 16 products of at most 16 * 127. */
SB_SPECIALISED void dot_block(tile_shape shape, const uint8_t *codes, size_t block, const narrow_span *x,
                              tile_words dots) {
    if (SB_CODE_BITS(shape.layout) == 8) {
        clear_tile(shape.tokens, dots);
        add_block(shape, codes, block, x, dots);
        return;
    }
    const sb_layout layout = shape.layout;
    const sb_words ones = sb_v_constant(0x00010001);
    if (SB_HAS(layout, SB_CURVE_CODES)) {
        const panel_words multipliers = {ones, ones};
        clear_tile(shape.tokens, dots);
        add_curve_products(shape, codes, x->bytes + block * SB_BLOCK, &multipliers, dots);
        return;
    }
    const bool by_16 = SB_CODE_BITS(layout) == 5 || SB_HAS(layout, SB_FP4_CODES);
    FOR_TILE (i, shape.tokens) {
        const sb_signed_shorts start = (sb_signed_shorts)sb_v_load_repeated(x[i / 2].starts, block);
        dots[i] = by_16                             ? (sb_words)start
                  : SB_HAS(layout, SB_SIGNED_CODES) ? (sb_words)(start >> 1)
                                                    : sb_v_splat_word(0);
    }
    add_byte_products(shape, codes, 0, SB_BLOCK / 4, x->bytes + block * SB_BLOCK, dots);
    FOR_TILE (i, shape.tokens) {
        dots[i] = sb_v_dot_shorts(dots[i], ones);
        if (by_16 &&
            SB_HAS(layout, SB_UNSIGNED_CODES)) /* Take back the start, which only kept the shorts in range. */
            dots[i] -= sb_v_dot_shorts(sb_v_load_repeated(x[i / 2].starts, block), ones);
    }
}

SB_SPECIALISED void dot_half_block(tile_shape shape, const uint8_t *codes, size_t block, size_t half,
                                   const narrow_span *x, tile_words dots) {
    FOR_TILE (i, shape.tokens) {
        const sb_shorts first = (sb_shorts)sb_v_load_repeated(x[i / 2].starts, SB_SPAN_BLOCKS + block);
        dots[i] = (sb_words)(half ? (sb_shorts)sb_v_load_repeated(x[i / 2].starts, block) - first : first);
    }
    add_byte_products(shape, codes, half * SB_BLOCK / 8, SB_BLOCK / 8, x->bytes + block * SB_BLOCK, dots);
    FOR_TILE (i, shape.tokens)
        dots[i] = sb_v_dot_shorts(dots[i], sb_v_splat_word(0x00010001));
}

/* A short holds 16 products of 15 * 127, 8 of 31 * 127, or, with centred 6-bit codes, 8 of 32 * 127. */
SB_SPECIALISED void add_scaled_block(tile_shape shape, const uint8_t *codes, size_t block,
                                     const span_scales *scales, const narrow_span *x, tile_words dots) {
    if (SB_HAS(shape.layout, SB_CURVE_CODES) || SB_HAS(shape.layout, SB_CODEBOOK)) {
        add_curve_products(shape, codes, x->bytes + block * SB_BLOCK,
                           scales->multipliers + block * SB_BLOCK / SB_SUB_BLOCK(shape.layout), dots);
        return;
    }
    const bool centred = SB_HAS(shape.layout, SB_SIGNED_CODES);
    const size_t runs = SB_CODE_BITS(shape.layout) == 4 ? 1 : 2;
    const size_t steps = SB_BLOCK / 4 / runs;
    SB_UNROLLED
    for (size_t run = 0; run < runs; run++) {
        const size_t sub_block = SB_HAS(shape.layout, SB_FINE_SCALES) ? 2 * block + run : block;
        tile_words shorts;
        FOR_TILE (i, shape.tokens) {
            const sb_signed_shorts start = (sb_signed_shorts)sb_v_load_repeated(x[i / 2].starts, sub_block);
            shorts[i] = centred ? (sb_words)(SB_CODE_BITS(shape.layout) == 3 ? start >> 3 : start)
                                : sb_v_splat_word(0);
        }
        add_byte_products(shape, codes, run * steps, steps, x->bytes + block * SB_BLOCK, shorts);
        FOR_TILE (i, shape.tokens)
            dots[i] += sb_v_dot_shorts(shorts[i], scales->multipliers[sub_block][i % 2]);
    }
}
