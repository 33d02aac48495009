/* The CPU's weights, repacked so that a vector's lanes are rows, at the file's bits per weight.
 *
 * A panel is two vectors' worth of rows. Its codes are blocks of 32 columns, and its scales go span by span.
 * Both are sequences of items, and every item is stored once for each row before the next begins.
 *
 * The blocks, numbered through all the panels, are dealt out in turn to SB_PLANES planes. A core that reads
 * several places at once gets about a third more from memory than one that reads a single stream.
 *
 * CUDA reads panels too, in repack.cu, when it streams the CPU's experts.
 *
 *   layout                   scale items of a span
 *   block scales             a half for each block, and then any second halves likewise
 *   bfloat16 block scales    a word for each pair of blocks
 *   span scales              a half; 2 or 4 words of int8 scales
 *   with minimums            two halves; 3 words of 6-bit fields: the scales, then minimums 0 2 1 3 4 6 5 7
 *   with fine minimums       two halves; 4 words of bytes with a scale (low) and a minimum, again as 0 2 1 3
 *   wide groups              a float for each group
 *   a codebook               all the words of quant/layout.h, so that its blocks have no items
 *   row or outer scales      one more float, at the end of the whole panel
 *
 *   bits       items of a block
 *   2 to 6     that many words, whose fields make 8 words of 4 unsigned codes
 *   8          signed codes, two or four to an item
 *   16         16 pairs of signed codes
 *
 * A LoRA adapter's matrix is thin if it has few rows or columns. It has no blocks, and in place of a panel's
 * scales a strip for each vector's worth of rows. That has each group's pairs of codes, in whole runs, and
 * then its float. */
#ifndef SB_QUANT_PANELS_H
#define SB_QUANT_PANELS_H

#include "base/sizes.h"
#include "num/group.h"
#include "quant/codebook.h"
#include "quant/matrix.h"

/* WebAssembly cannot prefetch, and reads several places at half the speed of one. */
#ifdef __wasm__
#define SB_PLANES 1
#else
#define SB_PLANES 4
#endif
#define SB_SPAN_BLOCKS (SB_SPAN / SB_BLOCK)
#define SB_WIDE_BLOCKS (SB_WIDE_GROUP / SB_BLOCK)

#define SB_MOST_THIN 16
#define SB_THIN_RUN 8

/* At most this many wide groups are encoded together. */
#define SB_BATCH_GROUPS 16

/* The kernels implement these properties of a layout. */
#define SB_CPU_PROPERTIES (SB_CORE_PROPERTIES | SB_NVFP4_PROPERTIES | SB_CODEBOOK_PROPERTIES)

/* The instruction set decides these parts of a panel's form. */
typedef struct sb_panel_form {
    uint32_t rows;          /* the last panel is filled up with zeros */
    uint32_t bytes_an_item; /* of 8-bit codes */

    /* Gives what sb_encode_wide does, but faster, for whole groups of floats or halves at any alignment. */
    void (*encode_wide)(const void *weights, bool halves, uint32_t groups, int16_t *codes, float *scales);
} sb_panel_form;

typedef struct sb_panels {
    sb_panel_form form;
    sb_layout layout;
    uint32_t layout_index; /* of its kernel's, in SB_LAYOUTS */
    bool is_thin;
    uint32_t rows, columns;
    uint32_t blocks; /* in a row */
    uint32_t count;
    size_t plane_bytes;
    size_t scale_bytes; /* of one panel */
    uint8_t *data;      /* the planes, and then the scales */
    const sb_codebook *codebook;
} sb_panels;

/* Once their entries are looked up, the layouts with a codebook differ only in their sub-blocks. */
static inline sb_layout sb_kernel_layout(sb_layout layout) {
    if (!SB_HAS(layout, SB_CODEBOOK))
        return layout;
    return SB_HAS(layout, SB_FINE_SCALES) ? SB_LAYOUT_IQ1_M : SB_LAYOUT_IQ1_S;
}

/* Counts the bytes that one row has in the scales of a span with this many blocks. */
static inline size_t sb_scale_bytes(sb_layout layout, size_t blocks) {
    if (SB_HAS(layout, SB_CODEBOOK))
        return blocks ? SB_INDEXED_WORDS(layout) * sizeof(uint32_t) : 0;
    if (SB_HAS(layout, SB_BFLOAT_SCALES))
        return 4 * SB_DIVIDE_UP(blocks, 2);
    if (SB_HAS(layout, SB_BLOCK_SCALES))
        return SB_HAS_SECOND_HALVES(layout) ? 4 * blocks : 2 * blocks;
    if (SB_HAS(layout, SB_WIDE_GROUPS))
        return 4 * SB_DIVIDE_UP(blocks, SB_WIDE_BLOCKS);
    if (SB_HAS(layout, SB_ROW_SCALES) || !blocks)
        return 0;
    if (SB_HAS(layout, SB_MINIMUMS))
        return SB_HAS(layout, SB_FINE_SCALES) ? 20 : 16;
    return sizeof(uint16_t) + SB_SPAN / SB_SUB_BLOCK(layout);
}

/* Counts the bytes that one row has in a block. */
static inline size_t sb_code_bytes(sb_layout layout) {
    return SB_HAS(layout, SB_CODEBOOK) ? 0 : (size_t)SB_CODE_BITS(layout) * SB_BLOCK / 8;
}

static inline size_t sb_block_offset(size_t number, size_t block_bytes, size_t plane_bytes) {
    return number % SB_PLANES * plane_bytes + number / SB_PLANES * block_bytes;
}

static inline size_t sb_scales_offset(const sb_panels *panels, size_t panel) {
    return SB_PLANES * panels->plane_bytes + panel * panels->scale_bytes;
}

/* Fills everything but `data`. */
sb_status sb_panels_describe(const sb_matrix *matrix, bool is_adapter, sb_panel_form form, sb_panels *panels,
                             sb_error *error);

/* Fills the zeroed panels in [first, end), and evicts their source. */
void sb_panels_pack(const sb_panels *panels, const sb_matrix *matrix, uint32_t first, uint32_t end);

#endif
