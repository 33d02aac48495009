/* A codebook lists the runs of integers that an encoding's indices stand for. */
#ifndef SB_QUANT_CODEBOOK_H
#define SB_QUANT_CODEBOOK_H

#include "quant/encoding.h"

typedef struct sb_codebook {
    float unit; /* multiplies the span's half, so that the entries and the scales are integers */
    int8_t levels[8];
    uint32_t count;

    /* An entry has an equal field for each weight, which picks a level. From the lowest on they are those of
     * weights 0 2 1 3, or 0 2 4 6 1 3 5 7, which one shift spreads to the bytes of a word. */
    const uint16_t *entries;
} sb_codebook;

extern const sb_codebook sb_codebook_iq1, sb_codebook_iq2_xxs, sb_codebook_iq2_xs, sb_codebook_iq2_s,
    sb_codebook_iq3_xxs, sb_codebook_iq3_s;

/* IQ1's entries come twice, and from this index on they are less by 2. */
#define SB_IQ1_LOWERED 2048U

void sb_look_up_entries(const sb_encoding *encoding, const sb_entries *entries, int16_t integers[SB_SPAN]);

/* These two write what kernels read (layout.h): a GPU's SB_CODEBOOK_BYTES, and a span's SB_INDEXED_WORDS. */
void sb_write_codebook(const sb_encoding *encoding, int8_t *bytes);
void sb_pack_indexed_span(const sb_encoding *encoding, const sb_span *span,
                          uint32_t words[SB_MOST_INDEXED_WORDS]);

#endif
