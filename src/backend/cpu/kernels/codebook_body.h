/* Looks a panel's span up in its codebook, after which it is multiplied as any bytes are. Part of
 * span_body.h. */

/* A word of low bytes makes two vectors of indices for each side: one with those of bytes 0 and 2 in its
 * shorts, and one with those of bytes 1 and 3. */
#define WORD_VECTORS 4

/* Larger codebooks take fewer loads than permutes. */
#define MOST_PERMUTED 1024

SB_SPECIALISED void find_indices(sb_layout layout, const uint8_t *words, size_t word, sb_words *indices) {
    const size_t bit = word * SB_HIGH_BITS(layout);
    const uint32_t mask = ((256U << SB_HIGH_BITS(layout)) - 256) % SB_IQ1_LOWERED * 0x00010001U;
    SB_UNROLLED
    for (size_t side = 0; side < 2; side++) {
        const sb_words low = item(words, word, side);
        const sb_words high = item(words, SB_HIGH_BITS_AT(layout) + bit / 8, side) >> bit % 8;
        indices[2 * side] = (low & 0x00ff00ffU) | (high << 8 & mask);
        indices[2 * side + 1] = (sb_words)((sb_shorts)low >> 8) | (high & mask);
    }
}

#ifdef SB_TABLE_SHORTS
/* Looks in each part of the table, and then lets each higher bit of the indices halve the candidates. */
SB_SPECIALISED sb_words permuted_entries(const uint16_t *table, size_t count, sb_words indices) {
    sb_words found[MOST_PERMUTED / SB_TABLE_SHORTS];
    SB_UNROLLED
    for (size_t part = 0; part < count / SB_TABLE_SHORTS; part++) {
        sb_words entries = sb_v_look_up_shorts(table + part * SB_TABLE_SHORTS, indices);
        SB_UNROLLED
        for (int level = 0; level < 4; level++) {
            if ((part + 1) % (2U << level))
                continue;
            const sb_words later = (sb_words)((sb_signed_shorts)((sb_shorts)indices << (9 - level)) >> 15);
            entries = (entries & later) | (found[part - (1U << level)] & ~later);
        }
        found[part] = entries;
    }
    return found[count / SB_TABLE_SHORTS - 1];
}
#endif

/* Plain loads are faster than a gather on many CPUs. Pinned, the indices come from memory two at a time. */
SB_SPECIALISED void load_eight_entries(const uint16_t *table, uint8_t *shorts) {
    uint16_t __attribute__((vector_size(16))) entries = {0};
    SB_UNROLLED
    for (size_t i = 0; i < 4; i++) {
        uint32_t pair;
        memcpy(&pair, shorts + i * sizeof pair, sizeof pair);
        SB_PIN(pair, "+r");
        entries[2 * i] = table[pair & 0xffff];
        entries[2 * i + 1] = table[pair >> 16];
    }
    memcpy(shorts, &entries, sizeof entries);
}

/* Replaces indices by their entries, in a table that has `count`. */
SB_SPECIALISED void fetch_entries(const uint16_t *table, size_t count, sb_words *vectors,
                                  size_t vector_count) {
    (void)count;
    SB_NOT_UNROLLED
    for (size_t i = 0; i < vector_count; i++) {
#ifdef SB_TABLE_SHORTS
        if (count <= MOST_PERMUTED) {
            vectors[i] = permuted_entries(table, count, vectors[i]);
            continue;
        }
#endif
        SB_UNROLLED
        for (size_t at = 0; at < sizeof *vectors; at += 16)
            load_eight_entries(table, (uint8_t *)(vectors + i) + at);
    }
}

/* Gives each byte the field of one weight of a step, whose entry is in one of the word's shorts. */
SB_SPECIALISED sb_words spread_fields(sb_layout layout, sb_words entries, bool upper, size_t step_of_entry) {
    const int bits = SB_HAS(layout, SB_SHORT_ENTRIES) ? 4 : 2;
    const sb_words first = upper ? entries >> 16 : entries,
                   last = upper ? entries >> bits : entries << (16 - bits);
    return ((first & 0xffffU) | (last & 0xffff0000U)) >> 4 * step_of_entry & (bits == 4 ? 7 : 3) * EACH_BYTE;
}

/* Bit 3 of each byte says that a weight is negated, or for IQ1 that it is lowered. */
SB_SPECIALISED sb_words second_levels(sb_layout layout, const uint8_t *words, size_t block, size_t step,
                                      size_t side) {
    if (SB_HAS(layout, SB_SIGN_BITS)) {
        const sb_words signs = item(words, SB_SIGNS_AT(layout) + block, side);
        return (step < 3 ? signs << (3 - step) : signs >> (step - 3)) & 8 * EACH_BYTE;
    }
    const sb_words high = item(words, SB_HIGH_BITS_AT(layout) + block / 2, side) >> block % 2 * 4;
    return (sb_words)((sb_signed_words)(high << (28 - step / 2 * 8)) >> 31) & 8 * EACH_BYTE;
}

SB_SPECIALISED void write_block(sb_layout layout, const uint8_t *words, size_t block, const sb_words *entries,
                                sb_table levels, panel_words *restrict steps) {
    const size_t entry_steps = SB_ENTRY_WEIGHTS(layout) / 4;
    SB_UNROLLED
    for (size_t i = 0; i < SB_BLOCK / 2; i++) {
        const size_t side = i / 8, step = i % 8, entry = step / entry_steps;
        const sb_words pair = entries[entry / 4 * WORD_VECTORS + 2 * side + entry % 2];
        steps[step][side] =
            sb_v_look_up(levels, spread_fields(layout, pair, entry / 2 % 2, step % entry_steps) |
                                     second_levels(layout, words, block, step, side));
    }
}

SB_SPECIALISED sb_table both_levels(sb_layout layout, const sb_codebook *codebook) {
    sb_table levels = {0};
    for (size_t i = 0; i < 8; i++) {
        levels[i] = codebook->levels[i];
        levels[8 + i] = (int8_t)(SB_HAS(layout, SB_SIGN_BITS) ? -levels[i] : levels[i] - 2);
    }
    return levels;
}

/* A block is written a round after its entries are fetched, since a vector that is read just after its parts
 * were stored stalls. */
SB_SPECIALISED void look_up_layout(sb_layout layout, const span_job *job, span_scales *restrict scales) {
    const sb_codebook *codebook = job->matrix->codebook;
    const size_t bytes = SB_INDEXED_WORDS(layout) * sizeof(panel_words),
                 most = (size_t)256 << SB_HIGH_BITS(layout);
    const size_t low_words = SB_HIGH_BITS_AT(layout), vectors = low_words / SB_SPAN_BLOCKS * WORD_VECTORS;
    const size_t ahead = SB_ROUND_UP(bytes / SB_SPAN_BLOCKS, CACHE_LINE);
    const uint8_t *words =
        job->matrix->data + sb_scales_offset(job->matrix, job->panel) + job->block / SB_SPAN_BLOCKS * bytes;
    sb_words entries[SB_SPAN / 16 * WORD_VECTORS];
    SB_NOT_UNROLLED
    for (size_t word = 0; word < low_words; word++)
        find_indices(layout, words, word, entries + word * WORD_VECTORS);
    const sb_table levels = both_levels(layout, codebook);
    SB_NOT_UNROLLED
    for (size_t block = 0; block <= SB_SPAN_BLOCKS; block++) {
        if (block < SB_SPAN_BLOCKS) {
            prefetch(words + SCALES_AHEAD * bytes + block * ahead, ahead);
            /* IQ2_XS and IQ3_XXS have half the entries of their layouts. */
            if (most > 256 && most <= MOST_PERMUTED && codebook->count < most)
                fetch_entries(codebook->entries, most / 2, entries + block * vectors, vectors);
            else
                fetch_entries(codebook->entries, most, entries + block * vectors, vectors);
        }
        if (block)
            write_block(layout, words, block - 1, entries + (block - 1) * vectors, levels,
                        scales->looked_up + (block - 1) * SB_BLOCK / 4);
    }
    memcpy(scales->factors[0], words + SB_FACTOR_AT(layout) * sizeof(panel_words), sizeof(panel_floats));
    const size_t scale_words = SB_SPAN / SB_SUB_BLOCK(layout) / 4;
    SB_UNROLLED
    for (size_t i = 0; i < 2 * scale_words; i++) {
        const sb_words nibbles = field(words + SB_NIBBLES_AT(layout) * sizeof(panel_words), 4, i / 2, i % 2);
        spread_multipliers(nibbles << 1 | EACH_BYTE, i % 2, scales->multipliers + i / 2 * 4);
    }
}

static void look_up_span(const span_job *job, span_scales *restrict scales) {
#define LOOK_UP(name, ...)                                                                                   \
    if (SB_HAS(SB_LAYOUT_##name, SB_CODEBOOK) && job->matrix->layout == SB_LAYOUT_##name)                    \
        look_up_layout(SB_LAYOUT_##name, job, scales);
    SB_LAYOUTS(LOOK_UP)
#undef LOOK_UP
}
