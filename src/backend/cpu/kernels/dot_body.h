/* What the integer cores share. A core gives the exact dot products of a panel's rows with a few tokens, in
 * steps: a word of codes from each row meets a word from each token. Part of kernels_body.h. */

/* Runs `i` over a tile's vectors, whose token is i / 2 and whose side of the panel is i % 2. */
#define FOR_TILE(i, tokens)                                                                                  \
    SB_UNROLLED                                                                                              \
    for (size_t i = 0; (i) < 2 * (size_t)(tokens); (i)++)

/* AVX-512 has the registers for a tile twice as long, whose sums do not wait for each other. */
#define LONG_TILE_TOKENS (SB_LANES == 16 ? 2 * SB_TILE_TOKENS : SB_TILE_TOKENS)

typedef sb_words tile_words[2 * LONG_TILE_TOKENS];

/* A tile kernel is specialised by these constants. */
typedef struct tile_shape {
    sb_layout layout;
    bool shared; /* one of several tiles that share an unpacked span, and its prefetching */
    size_t tokens;
} tile_shape;

SB_SPECIALISED bool reads_unpacked(tile_shape shape) {
    return shape.shared && !SB_HAS(shape.layout, SB_WIDE_GROUPS);
}

SB_SPECIALISED void clear_tile(size_t tokens, tile_words sums) {
    FOR_TILE (i, tokens)
        sums[i] = sb_v_splat_word(0);
}

/* Word i becomes the sum of words 2i and 2i + 1 of the first `count`, short by short. */
SB_SPECIALISED void add_neighbours(sb_words *vectors, size_t count) {
    SB_UNROLLED
    for (size_t i = 0; i * SB_LANES < count; i += 2) {
        const sb_words low = vectors[i], high = vectors[i + 1];
        vectors[i / 2] = sb_v_add_shorts(sb_v_evens(low, high), sb_v_odds(low, high));
    }
}

/* Of the sums of half blocks, gives those of the first halves. */
SB_SPECIALISED void take_first_halves(const sb_words *sums, sb_words *firsts) {
    for (size_t i = 0; i * SB_LANES < SB_SPAN_BLOCKS; i++)
        firsts[i] = sb_v_evens(sums[2 * i], sums[2 * i + 1]);
}

/* Stores the first `count` words as shorts, which they must fit. */
SB_SPECIALISED void store_as_shorts(const sb_words *vectors, size_t count, int16_t *shorts) {
    int16_t all[2 * SB_SPAN_BLOCKS + PANEL_ROWS];
    for (size_t i = 0; i * SB_LANES < count; i += 2)
        sb_v_store_shorts(all + i * SB_LANES, vectors[i], vectors[i + 1]);
    memcpy(shorts, all, count * sizeof *shorts);
}

/* Each core defines this, since its starts are its own. */
SB_SPECIALISED void note_sums(const sb_words *sums, size_t count, int16_t *totals, uint32_t *starts);

/* Takes the sums of a span's bytes in fours, and notes those of its blocks and half blocks. */
SB_SPECIALISED void note_span_sums(sb_operand operand, sb_words *sums, narrow_span *span) {
    add_neighbours(sums, SB_SPAN / 4);
    add_neighbours(sums, SB_SPAN / 8);
    const bool by_halves = operand == SB_OPERAND_NARROW_SPAN;
    if (by_halves) {
        note_sums(sums, 2 * SB_SPAN_BLOCKS, span->half_block_sums, span->starts);
    } else {
        sb_words firsts[SB_DIVIDE_UP(SB_SPAN_BLOCKS, SB_LANES)];
        take_first_halves(sums, firsts);
        note_sums(firsts, SB_SPAN_BLOCKS, (int16_t[SB_SPAN_BLOCKS]){0}, span->starts + SB_SPAN_BLOCKS);
    }
    add_neighbours(sums, 2 * SB_SPAN_BLOCKS);
    note_sums(sums, SB_SPAN_BLOCKS, span->block_sums, by_halves ? NULL : span->starts);
}

/* Holds the codes in a register, or the compiler would load them again for each token. */
SB_SPECIALISED sb_words shared_by(size_t tokens, sb_words codes) {
    return tokens > 1 ? sb_v_pinned(codes) : codes;
}

/* Adds one step's products. The tokens' shorts are `stride` bytes apart. */
SB_SPECIALISED void add_short_products(sb_words left, sb_words right, const int16_t *shorts, size_t step,
                                       size_t stride, size_t tokens, tile_words sums) {
    const uint8_t *run = (const uint8_t *)(shorts + step / STEP_RUN * STEP_RUN * 2);
    const panel_words sides = {shared_by(tokens, left), shared_by(tokens, right)};
    FOR_TILE (i, tokens)
        sums[i] =
            sb_v_pinned(sb_v_add_short_dots(sums[i], sides[i % 2], run + i / 2 * stride, step % STEP_RUN));
}
