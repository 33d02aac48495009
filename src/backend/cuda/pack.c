/* Packs a matrix's spans or wide groups into the slabs that layout.h describes. */
#include "backend/cuda/pack.h"
#include "backend/cuda/host.h"
#include "quant/codebook.h"

/* This is what one row has in a slab. */
typedef struct packed_row {
    uint32_t planes[SB_SLAB_STEPS][SB_STEP_WORDS];
    sb_slab_scales scales;
} packed_row;

/* It is inlined for each width, so that the shifts are constants and the loops vectorize. */
static inline __attribute__((always_inline)) void split_codes(const uint32_t bits, const bool is_table,
                                                              uint32_t zero_code, const sb_span *span,
                                                              packed_row *row) {
    uint32_t codes[SB_SLAB_STEPS * SB_STEP_WORDS];
    memcpy(codes, span->codes, sizeof codes);
#pragma GCC unroll 8
    for (uint32_t plane = 0; plane < bits; plane++)
        for (size_t i = 0; i < SB_STEP_WORDS; i++)
            row->planes[plane][i] = sb_plane_word(bits, is_table, zero_code, codes + i, SB_STEP_WORDS, plane);
}

static void pack_codes(sb_layout layout, const sb_span *span, packed_row *row) {
    const uint32_t zero_code = SB_ZERO_CODE(layout);
    if (SB_HAS(layout, SB_TABLE_CODES))
        split_codes(4, true, zero_code, span, row);
    else if (SB_CODE_BITS(layout) < 4)
        split_codes(3, false, zero_code, span, row);
    else if (SB_CODE_BITS(layout) == 4)
        split_codes(4, false, zero_code, span, row);
    else if (SB_CODE_BITS(layout) == 5)
        split_codes(5, false, zero_code, span, row);
    else if (SB_CODE_BITS(layout) == 6)
        split_codes(6, false, zero_code, span, row);
    else
        split_codes(8, false, zero_code, span, row);
}

static void pack_wide(const sb_matrix *matrix, uint32_t matrix_row, uint32_t term, packed_row *row) {
    uint16_t halves[SB_WIDE_GROUP];
    const float scale = sb_matrix_wide_halves(matrix, matrix_row, term, halves);
    memcpy(row->planes, halves, sizeof halves);
    memcpy(&row->scales.trailer, &scale, sizeof scale);
}

static void place_row(const sb_cuda_matrix *packed, const packed_row *source, uint32_t row, uint8_t *slab) {
    uint8_t *plane = slab + sb_plane_offset(packed->scaling, row, 0);
    for (size_t i = 0; i < packed->planes; i++, plane += SB_PLANE_BYTES)
        for (uint32_t word = 0; word < SB_STEP_WORDS; word++)
            memcpy(plane + sb_plane_offset(packed->scaling, 0, 4 * word), &source->planes[i][word], 4);
    sb_place_scales(packed, &source->scales, row, slab);
}

static void place_indexed_row(const sb_matrix *matrix, uint32_t matrix_row, uint32_t term, uint8_t *slab) {
    sb_span span;
    uint32_t words[SB_MOST_INDEXED_WORDS];
    sb_matrix_span(matrix, matrix_row, term, &span);
    sb_pack_indexed_span(matrix->encoding, &span, words);
    for (size_t i = 0; i < SB_INDEXED_WORDS(matrix->encoding->layout); i++)
        memcpy(slab + (i * SB_SLAB_ROWS + matrix_row % SB_SLAB_ROWS) * sizeof *words, words + i,
               sizeof *words);
}

void sb_cuda_pack_tile(const sb_matrix *matrix, const sb_cuda_matrix *packed, uint32_t tile, uint8_t *slabs) {
    const sb_layout layout = matrix->encoding->layout;
    const size_t slab_bytes = sb_slab_bytes(packed->scaling, packed->planes);
    const uint32_t first_row = tile * SB_SLAB_ROWS, rows = SB_MIN(SB_SLAB_ROWS, matrix->rows - first_row);
    if (rows < SB_SLAB_ROWS)
        memset(slabs, 0, packed->terms * slab_bytes);
    packed_row row = {0};
    for (uint32_t i = 0; i < rows; i++) {
        for (uint32_t term = 0; term < packed->terms; term++) {
            if (SB_HAS(layout, SB_CODEBOOK)) {
                place_indexed_row(matrix, first_row + i, term, slabs + term * slab_bytes);
                continue;
            }
            if (SB_HAS(layout, SB_WIDE_GROUPS)) {
                pack_wide(matrix, first_row + i, term, &row);
            } else {
                sb_span span;
                sb_matrix_span(matrix, first_row + i, term, &span);
                pack_codes(layout, &span, &row);
                row.scales = sb_pack_scales(layout, &span);
            }
            place_row(packed, &row, i, slabs + term * slab_bytes);
        }
    }
}
