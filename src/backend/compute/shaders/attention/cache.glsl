/* Reading and writing the codes of a cache's blocks. A narrow cache has bytes in the order of the halves. */
layout(constant_id = 4) const uint NARROW = 0;

/* Turns an offset among halves into one in this cache. */
#define CODES_AT(offset) ((offset) >> NARROW)
#define KEY_SCALES_AT CODES_AT(SB_CS_KEY_SCALES_AT(PADDED))
#define VALUES_AT CODES_AT(SB_CS_VALUES_AT(PADDED))
#define BLOCK_BYTES (KEY_SCALES_AT + 8 * SB_BLOCK_KEYS)

/* A piece of 8 codes is fetched as it is stored, so that loads wait side by side. Bytes fill its first half. */
uvec4 fetch_piece(uint64_t first, uint index) {
    if (NARROW != 0)
        return uvec4(WordPairs(first).at[index], 0, 0);
    return Pieces(first).at[index];
}

vec4 quad_of_piece(uvec4 piece, uint quad) {
    if (NARROW != 0)
        return vec4(unpack_bytes(quad == 0 ? piece.x : piece.y));
    return unpack_halves(quad == 0 ? piece.xy : piece.zw);
}

uvec4 halves_of_piece(uvec4 piece) {
    if (NARROW != 0)
        return uvec4(pack_halves(quad_of_piece(piece, 0)), pack_halves(quad_of_piece(piece, 1)));
    return piece;
}
