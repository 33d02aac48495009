/* Reading one row of a slab (layout.h). The includer defines LAYOUT. */
#define BITS SB_CS_CODE_BITS(LAYOUT)
#define WIDE SB_HAS(LAYOUT, SB_WIDE_GROUPS)
#define IN_BLOCKS SB_HAS(LAYOUT, SB_BLOCK_SCALES)
#define SPLIT SB_HAS(LAYOUT, SB_SPLIT_BLOCKS)
#define INDEXED SB_HAS(LAYOUT, SB_CODEBOOK)

struct slab_row {
    uint64_t codebook;
    uint64_t slab;
    uint row;
};

struct slab_scales {
    uvec4 first;
    uvec4 second;
    uint factor;
};

slab_row find_slab(uint64_t matrix, uint terms, uint row, uint term) {
    return slab_row(matrix, matrix + SB_CODEBOOK_BYTES(LAYOUT) + uint64_t(row / SB_CS_SLAB_ROWS * terms + term) * SB_CS_SLAB_BYTES(LAYOUT),
                    row % SB_CS_SLAB_ROWS);
}

#define SLAB_PART(type, place, offset, index)                                                                \
    type(place.slab + SB_CS_SLAB_ROWS * (offset)).at[(index)*SB_CS_SLAB_ROWS + place.row]

uint fetch_factor(slab_row place) {
    return SLAB_PART(Words, place, SB_CS_FACTOR_AT(LAYOUT), 0);
}

/* Gives a scale for each piece, as other layouts store them. */
uvec4 fetch_odd_scales(slab_row place) {
    const uint first = SLAB_PART(Words, place, 0, SB_NIBBLES_AT(LAYOUT));
    const uint last = SLAB_PART(Words, place, 0, SB_FACTOR_AT(LAYOUT) - 1);
    const uvec4 scales = (uvec4(first, first >> 4, last, last >> 4) & 0x0f0f0f0fu) * 2u + 0x01010101u;
    if (SB_HAS(LAYOUT, SB_FINE_SCALES))
        return scales;
    const uvec4 pairs = scales.xxyy >> uvec4(0, 16, 0, 16);
    return (pairs & 0xffu) | (pairs & 0xff00u) << 8;
}

slab_scales fetch_scales(slab_row place) {
    slab_scales scales = slab_scales(uvec4(0), uvec4(0), 0);
    if (INDEXED)
        scales.first = fetch_odd_scales(place);
    else if (SB_CS_SCALES(LAYOUT) > 0)
        scales.first = SLAB_PART(Pieces, place, SB_CS_SCALES_AT(LAYOUT), 0);
    if (SB_CS_SCALES(LAYOUT) > 1)
        scales.second = SLAB_PART(Pieces, place, SB_CS_SCALES_AT(LAYOUT), 1);
    if (SB_CS_HAS_FACTOR(LAYOUT))
        scales.factor = fetch_factor(place);
    return scales;
}

/* Gives a piece's signed bytes. No magnitude is zero, so negating them carries nothing from byte to byte. */
uvec4 look_up_piece(slab_row place, uint block, uint second) {
    const uint number = SB_HAS(LAYOUT, SB_SHORT_ENTRIES) ? 2 * block + second : block;
    const uint bits = SB_HIGH_BITS(LAYOUT), bit = number * bits;
    const uint low = SLAB_PART(Words, place, 0, number);
    const uint high = SLAB_PART(Words, place, 0, SB_HIGH_BITS_AT(LAYOUT) + bit / 8) >> bit % 8;
    const uvec4 shifts = uvec4(0, 8, 16, 24);
    const uvec4 indices = (uvec4(low) >> shifts & 255u) | (uvec4(high) >> shifts & ((1u << bits) - 1u)) << 8;
    uvec4 values;
    if (SB_HAS(LAYOUT, SB_SHORT_ENTRIES))
        values = uvec4(Words(place.codebook).at[indices.x], Words(place.codebook).at[indices.y],
                       Words(place.codebook).at[indices.z], Words(place.codebook).at[indices.w]);
    else
        values = uvec4(WordPairs(place.codebook).at[second == 0 ? indices.x : indices.z],
                       WordPairs(place.codebook).at[second == 0 ? indices.y : indices.w]);
    if (!SB_HAS(LAYOUT, SB_SIGN_BITS))
        return values;
    const uint signs = SLAB_PART(Words, place, 0, SB_SIGNS_AT(LAYOUT) + block) >> 4 * second;
    const uvec4 negative = uvec4(signs) >> uvec4(0, 1, 2, 3) & 0x01010101u;
    return (values ^ negative * 255u) + negative;
}

/* Fetches a block's two pieces. Short codes are still packed: two words of nibbles, one of pairs and one of single bits. */
void fetch_block(slab_row place, uint block, out uvec4 first, out uvec4 second) {
    if (INDEXED) {
        first = look_up_piece(place, block, 0);
        second = look_up_piece(place, block, 1);
        return;
    }
    if (BITS == 8) {
        first = SLAB_PART(Pieces, place, 0, 2 * block);
        second = SLAB_PART(Pieces, place, 0, 2 * block + 1);
        return;
    }
    const uvec4 nibbles = (BITS & 4) != 0 ? SLAB_PART(Pieces, place, 0, block) : uvec4(0);
    const uvec2 pairs = (BITS & 2) != 0 ? SLAB_PART(WordPairs, place, SB_CS_PAIRS_AT(BITS), block) : uvec2(0);
    const uint singles = (BITS & 1) != 0 ? SLAB_PART(Words, place, SB_CS_SINGLES_AT(BITS), block) : 0;
    first = uvec4(nibbles.xy, pairs.x, singles);
    second = uvec4(nibbles.zw, pairs.y, singles >> 4);
}

uvec4 fetch_piece(slab_row place, uint piece) {
    uvec4 first, second;
    fetch_block(place, piece / 2, first, second);
    return piece % 2 == 0 ? first : second;
}

/* Selects among four words, since indexing a constant array would go through memory. */
uvec4 look_up(uvec4 codes) {
    const int curve[] = {SB_CURVE_VALUES}, fp4[] = {SB_FP4_VALUES};
#define FOUR(values, i) pack_bytes(ivec4(values[i], values[i + 1], values[i + 2], values[i + 3]))
#define TABLE(i) uvec4(SB_HAS(LAYOUT, SB_CURVE_CODES) ? FOUR(curve, i) : FOUR(fp4, i))
    uvec4 values = uvec4(0);
    UNROLLED for (uint shift = 0; shift < 32; shift += 8) {
        const uvec4 code = codes >> shift;
        const bvec4 odd = bvec4(code & 4u);
        const uvec4 words =
            mix(mix(TABLE(0), TABLE(4), odd), mix(TABLE(8), TABLE(12), odd), bvec4(code & 8u));
        values |= (words >> (code & 3u) * 8u & 255u) << shift;
    }
    return values;
}

/* Gives 16 signed bytes, or 8 halves. */
uvec4 decode_piece(uvec4 planes) {
    if (BITS == 8)
        return planes;
    const uvec4 codes = (planes.xxyy >> uvec4(0, 4, 0, 4) & 0x0f0f0f0fu) |
                        (planes.zzzz >> uvec4(0, 2, 4, 6) & 0x03030303u) << (BITS & 4) |
                        (planes.wwww >> uvec4(0, 1, 2, 3) & 0x01010101u) << (BITS & 6);
    if (SB_HAS(LAYOUT, SB_TABLE_CODES))
        return look_up(codes);
    if (SB_HAS(LAYOUT, SB_UNSIGNED_CODES))
        return codes;
    return (codes + (128u - (1u << (BITS - 1))) * 0x01010101u) ^ 0x80808080u;
}

/* A centred code needs no subtraction at the top of its byte, which makes it this many bits too large. */
#define RAISED ((LAYOUT & (SB_TABLE_CODES | SB_UNSIGNED_CODES)) == 0 ? 8 - BITS : 0)

/* Moves a field of each byte from one bit to another. */
uvec4 move_field(uvec4 words, uvec4 from, uint to, uint mask) {
    const uvec4 top = max(from, uvec4(to));
    return words >> (top - to) << (top - from) & (mask << to) * 0x01010101u;
}

uvec4 decode_raised_piece(uvec4 planes) {
    if (RAISED == 0)
        return decode_piece(planes);
    uvec4 codes = uvec4(0x80808080u);
    if ((BITS & 4) != 0)
        codes ^= move_field(planes.xxyy, uvec4(0, 4, 0, 4), RAISED, 15);
    if ((BITS & 2) != 0)
        codes ^= move_field(planes.zzzz, uvec4(0, 2, 4, 6), RAISED + (BITS & 4), 3);
    if ((BITS & 1) != 0)
        codes ^= move_field(planes.wwww, uvec4(0, 1, 2, 3), 7, 1);
    return codes;
}

uint word_of(uvec4 piece, uint index) {
    return index < 2 ? (index == 0 ? piece.x : piece.y) : (index == 2 ? piece.z : piece.w);
}

int byte_of(uvec4 piece, uint index) {
    return bitfieldExtract(int(word_of(piece, index / 4)), int(index % 4 * 8), 8);
}

#define HAS_PIECE_SCALES SB_HAS(LAYOUT, SB_SPAN_SCALES)

int piece_scale(slab_scales scales, uint piece) {
    if (!HAS_PIECE_SCALES)
        return 1;
    const int scale = byte_of(scales.first, SB_HAS(LAYOUT, SB_FINE_SCALES) ? piece : piece & ~1u);
    return SB_HAS(LAYOUT, SB_FINE_SCALES | SB_MINIMUMS) ? scale & 15 : scale;
}

/* Gives each piece's minimum as a byte. */
uvec4 piece_minimums(slab_scales scales) {
    return SB_HAS(LAYOUT, SB_FINE_SCALES) ? scales.first >> 4 & 0x0f0f0f0fu
                                          : (scales.first >> 8 & 0x00ff00ffu) * 0x101u;
}

/* Converts the low half of a word. A subnormal goes through an integer, since the device may flush it. */
float from_half(uint word) {
    const float small =
        sb_from_bits(sb_bits(float(word & 0x3ffu) * (1.0 / 16777216.0)) | (word & 0x8000u) << 16);
    return (word & 0x7c00u) == 0 ? small : unpackHalf2x16(word).x;
}

float block_half(uvec4 halves, uint block) {
    const uint word = word_of(halves, block / 2) >> block % 2 * 16;
    return SB_HAS(LAYOUT, SB_BFLOAT_SCALES) ? sb_from_bits(word << 16) : from_half(word);
}

/* These multiply a term's integer sum, and its sum over minimums. A row's scale waits for the end. */
float term_factor(slab_scales scales) {
    if (SB_HAS(LAYOUT, SB_ROW_SCALES))
        return 1.0;
    return (LAYOUT & (SB_WIDE_GROUPS | SB_CODEBOOK)) != 0 ? sb_from_bits(scales.factor) : from_half(scales.factor);
}

float minimum_factor(slab_scales scales) {
    return -from_half(scales.factor >> 16);
}
