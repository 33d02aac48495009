/* Reads a panel (panels.h) into the vectors that the integer cores take. Part of kernels_body.h. */

#define PANEL_ROWS ((size_t)2 * SB_LANES)
#define EACH_BYTE 0x01010101U
#define CACHE_LINE 64

/* This many steps take 16 bytes from each token. */
#define STEP_RUN 4

/* These hold one item for every row of a panel. */
typedef sb_words panel_words[2];
typedef sb_floats panel_floats[2];

typedef struct span_scales {
    panel_floats factors[2 * SB_SPAN_BLOCKS]; /* the halves or floats, in a span's order */
    panel_words multipliers[16];              /* each sub-block's scale, as the integer core takes it */
    panel_words minimums[SB_SPAN_BLOCKS];
    panel_words looked_up[SB_SPAN / 4]; /* with a codebook, the weights as signed bytes */
} span_scales;

SB_SPECIALISED void prefetch(const uint8_t *start, size_t bytes) {
    SB_UNROLLED
    for (size_t offset = 0; offset < bytes; offset += CACHE_LINE)
        __builtin_prefetch(start + offset);
}

SB_SPECIALISED size_t packed_block_bytes(sb_layout layout) {
    return PANEL_ROWS * sb_code_bytes(layout);
}

SB_SPECIALISED sb_words item(const uint8_t *items, size_t index, size_t side) {
    return sb_v_load_words(items + index * sizeof(panel_words) + side * sizeof(sb_words));
}

SB_SPECIALISED sb_words piece(const uint8_t *items, size_t index, size_t side, int shift, uint32_t mask) {
    return item(items, index, side) >> shift & sb_v_constant(mask * EACH_BYTE);
}

/* Unpacks word `index` of those that panels.c squeezed into fields of that many bits. */
SB_SPECIALISED sb_words field(const uint8_t *items, uint32_t bits, size_t index, size_t side) {
    if (bits >= 8)
        return item(items, index, side);
    if (bits == 2)
        return piece(items, index / 4, side, (int)(index % 4 * 2), 0x03);
    if (bits == 3)
        return index < 6
                   ? piece(items, index / 2, side, index % 2 ? 3 : 0, 0x07)
                   : piece(items, index - 6, side, 6, 0x03) | piece(items, 2, side, (int)index - 2, 0x04);
    if (bits == 4)
        return piece(items, index / 2, side, index % 2 ? 4 : 0, 0x0f);
    if (bits == 5) {
        if (index < 5)
            return piece(items, index, side, 0, 0x1f);
        const sb_words low = piece(items, index - 5, side, 5, 0x07);
        return index < 7 ? low | piece(items, index - 2, side, 3, 0x18)
                         : low | piece(items, 3, side, 2, 0x08) | piece(items, 4, side, 1, 0x10);
    }
    const size_t first = index / 4 * 3;
    if (index % 4 < 3)
        return piece(items, first + index % 4, side, 0, 0x3f);
    return piece(items, first, side, 6, 0x03) | piece(items, first + 1, side, 4, 0x0c) |
           piece(items, first + 2, side, 2, 0x30);
}

/* Gives the field that stands for zero. Codes of 8 bits are stored signed. */
SB_SPECIALISED uint32_t zero_field(sb_layout layout) {
    return SB_CODE_BITS(layout) < 8 ? SB_ZERO_CODE(layout) : 0;
}

/* Each byte becomes its code plus `bias`. */
SB_SPECIALISED sb_words biased_codes(sb_layout layout, const uint8_t *block, size_t step, size_t side,
                                     uint32_t bias) {
    if (SB_HAS(layout, SB_TABLE_CODES)) {
        const sb_table curve = {SB_CURVE_VALUES}, fp4 = {SB_FP4_VALUES};
        const sb_table table = SB_HAS(layout, SB_CURVE_CODES) ? curve : fp4;
        return sb_v_look_up(bias == 128 ? table ^ INT8_MIN : table + (int8_t)bias,
                            field(block, SB_CODE_BITS(layout), step, side));
    }
    return (sb_words)((sb_bytes)field(block, SB_CODE_BITS(layout), step, side) +
                      (uint8_t)(bias - zero_field(layout)));
}

SB_SPECIALISED void unpack_halves(const uint8_t *halves, size_t count, panel_floats *factors) {
    for (size_t i = 0; i < count; i++)
        sb_v_load_half_pair(halves + 2 * PANEL_ROWS * i, factors[i]);
}

#ifdef SB_QUAD_BIAS
/* This core takes each multiplier as a signed word. */
SB_SPECIALISED void spread_multipliers(sb_words bytes, size_t side, panel_words *four) {
    SB_UNROLLED
    for (size_t i = 0; i < 4; i++)
        four[i][side] = (sb_words)((sb_signed_words)(bytes << (24 - 8 * i)) >> 24);
}
#else
/* This core takes each multiplier in both shorts of a word. */
SB_SPECIALISED void spread_multipliers(sb_words bytes, size_t side, panel_words *four) {
    const sb_words even = sb_v_low_bytes(bytes);
    const sb_words odd = sb_v_high_bytes(bytes);
    four[0][side] = sb_v_repeat_short(even, 0);
    four[1][side] = sb_v_repeat_short(odd, 0);
    four[2][side] = sb_v_repeat_short(even, 1);
    four[3][side] = sb_v_repeat_short(odd, 1);
}
#endif

SB_SPECIALISED void spread_minimums(sb_words bytes, size_t side, panel_words *two) {
    two[0][side] = bytes & 0x00ff00ffU;
    two[1][side] = sb_v_high_bytes(bytes);
}

SB_SPECIALISED void unpack_block_scales(sb_layout layout, const uint8_t *span, size_t blocks,
                                        panel_floats *restrict factors) {
    if (!SB_HAS(layout, SB_BFLOAT_SCALES)) {
        unpack_halves(span, blocks, factors);
        if (SB_HAS_SECOND_HALVES(layout))
            unpack_halves(span + 2 * PANEL_ROWS * blocks, blocks, factors + SB_SPAN_BLOCKS);
        return;
    }
    for (size_t block = 0; block < blocks; block += 2) {
        SB_UNROLLED
        for (size_t side = 0; side < 2; side++) {
            factors[block][side] = sb_v_from_bits(item(span, block / 2, side) << 16);
            factors[block + 1][side] = sb_v_from_bits(item(span, block / 2, side) & 0xffff0000U);
        }
    }
}

SB_SPECIALISED void unpack_span_scales(sb_layout layout, const uint8_t *span, span_scales *restrict scales) {
    const size_t halves = SB_HAS(layout, SB_MINIMUMS) ? 2 : 1;
    const size_t words = SB_SPAN / SB_SUB_BLOCK(layout) / 4;
    const uint8_t *fields = span + 2 * halves * PANEL_ROWS;
    unpack_halves(span, halves, scales->factors);
    SB_UNROLLED
    for (size_t i = 0; i < 2 * words; i++) {
        const size_t word = i / 2;
        const size_t side = i % 2;
        if (SB_HAS(layout, SB_FINE_SCALES | SB_MINIMUMS)) {
            spread_multipliers(field(fields, 4, 2 * word, side), side, scales->multipliers + 4 * word);
            spread_minimums(field(fields, 4, 2 * word + 1, side), side, scales->minimums + 2 * word);
        } else if (SB_HAS(layout, SB_MINIMUMS)) {
            spread_multipliers(field(fields, 6, word, side), side, scales->multipliers + 4 * word);
            spread_minimums(field(fields, 6, 2 + word, side), side, scales->minimums + 2 * word);
        } else {
            spread_multipliers(item(fields, word, side), side, scales->multipliers + 4 * word);
        }
    }
}

SB_SPECIALISED void unpack_scales(sb_layout layout, const uint8_t *span, size_t blocks,
                                  span_scales *restrict scales) {
    if (SB_HAS(layout, SB_BLOCK_SCALES)) {
        unpack_block_scales(layout, span, blocks, scales->factors);
    } else if (SB_HAS(layout, SB_WIDE_GROUPS)) {
        memcpy(scales->factors[0], span, sizeof(panel_floats));
        if (blocks > SB_WIDE_BLOCKS)
            memcpy(scales->factors[1], span + sizeof(panel_floats), sizeof(panel_floats));
    } else if (SB_HAS(layout, SB_SPAN_SCALES)) {
        unpack_span_scales(layout, span, scales);
    }
}
