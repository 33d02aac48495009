#include "quant/codebook.h"

#include <string.h>

static int8_t entry_weight(const sb_encoding *encoding, uint32_t index, uint32_t place) {
    const sb_codebook *book = encoding->codebook;
    const bool is_short = SB_HAS(encoding->layout, SB_SHORT_ENTRIES);
    const uint32_t entry = book->entries[index & (book->count - 1)];
    const uint32_t byte = entry >> place % 2 * 8;
    const uint32_t code = is_short ? byte >> place / 2 * 4 & 7 : byte >> place / 2 * 2 & 3;
    return (int8_t)(book->levels[code] - (index < SB_IQ1_LOWERED ? 0 : 2));
}

void sb_look_up_entries(const sb_encoding *encoding, const sb_entries *entries, int16_t integers[SB_SPAN]) {
    const uint32_t length = SB_ENTRY_WEIGHTS(encoding->layout);
    for (uint32_t entry = 0, i = 0; i < SB_SPAN; entry++)
        for (uint32_t place = 0; place < length; place++, i++)
            integers[i] = (int16_t)entry_weight(encoding, entries->indices[entry], place);
    for (uint32_t i = 0; SB_HAS(encoding->layout, SB_SIGN_BITS) && i < SB_SPAN; i++)
        integers[i] = (int16_t)(integers[i] * (1 - 2 * (entries->signs[i / 8] >> i % 8 & 1)));
}

void sb_write_codebook(const sb_encoding *encoding, int8_t *bytes) {
    const uint32_t length = SB_ENTRY_WEIGHTS(encoding->layout);
    for (uint32_t index = 0; index * length < SB_CODEBOOK_BYTES(encoding->layout); index++)
        for (uint32_t place = 0; place < length; place++)
            *bytes++ = entry_weight(encoding, index, place);
}

static uint32_t spread_bits(uint32_t nibble) {
    return nibble * 0x00204081U & 0x01010101U;
}

void sb_pack_indexed_span(const sb_encoding *encoding, const sb_span *span,
                          uint32_t words[SB_MOST_INDEXED_WORDS]) {
    const sb_layout layout = encoding->layout;
    memset(words, 0, SB_MOST_INDEXED_WORDS * sizeof *words);
    for (uint32_t word = 0, bit = 0; word < SB_HIGH_BITS_AT(layout); word++, bit += SB_HIGH_BITS(layout)) {
        uint32_t high = 0;
        for (uint32_t i = 0; i < 4; i++) {
            const uint32_t index = span->entries.indices[4 * word + i];
            words[word] |= (index & 0xff) << 8 * i;
            high |= index >> 8 << 8 * i;
        }
        words[SB_HIGH_BITS_AT(layout) + bit / 8] |= high << bit % 8;
    }
    for (uint32_t i = 0; SB_HAS(layout, SB_SIGN_BITS) && i < SB_SPAN / 8; i++) {
        const uint32_t signs = span->entries.signs[i];
        words[SB_SIGNS_AT(layout) + i / 4] |= (spread_bits(signs & 15) | spread_bits(signs >> 4) << 1)
                                              << i % 4 * 2;
    }
    for (uint32_t i = 0; i < SB_SPAN / SB_SUB_BLOCK(layout); i++)
        words[SB_NIBBLES_AT(layout) + i / 8] |= (uint32_t)(span->scales[i] / 2) << (i % 4 * 8 + (i & 4));
    const float factor = sb_span_half(encoding, span, 0);
    memcpy(words + SB_FACTOR_AT(layout), &factor, sizeof factor);
}
