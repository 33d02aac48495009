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

/* Tells whether the weights of each of a row's groups lie side by side and share a scale. */
static bool has_whole_groups(const sb_matrix *matrix, uint32_t row) {
    const uint8_t *bytes = sb_matrix_row(matrix, row);
    const sb_scaled_tensor *tensor = sb_find_scaled_tensor(matrix->scales, bytes);
    bool whole = !tensor || matrix->row_stride % tensor->row_bytes == 0; /* so the next rows are alike */
    for (uint32_t first = 0; whole && first < matrix->columns; first += SB_WIDE_GROUP) {
        const uint32_t count = SB_MIN(SB_WIDE_GROUP, matrix->columns - first);
        uint32_t adjacent = count;
        sb_scale_at(matrix->scales, bytes + sb_matrix_column_offset(matrix, first, &adjacent), &adjacent);
        whole = adjacent == count;
    }
    return whole;
}

/* Streamed experts come from the CPU's panels, which hold wide codes. */
sb_layout sb_cuda_layout_of(const sb_weight *weight) {
    const sb_matrix *matrix = &weight->matrix;
    bool keeps_bytes =
        matrix->encoding == &sb_encoding_f8_e4m3 && !weight->is_streamed && !matrix->column_scales;
    for (uint32_t row = 0; keeps_bytes && row < matrix->rows;
         row += matrix->parts ? matrix->part_rows : matrix->rows)
        keeps_bytes = has_whole_groups(matrix, row);
    return keeps_bytes ? SB_LAYOUT_FP8 : matrix->encoding->layout;
}

static sb_group_scale scale_of_group(const sb_matrix *matrix, uint32_t row, uint32_t first, uint32_t count) {
    float values[SB_WIDE_GROUP];
    uint32_t largest = 0, squares = 0;
    sb_matrix_read_floats(matrix, row, first, count, values);
    for (uint32_t i = 0; i < count; i++)
        largest = SB_MAX(largest, sb_magnitude(values[i]));
    for (uint32_t i = 0; i < count; i++)
        squares += sb_wide_square(values[i], sb_wide_prescale(largest, count));
    return sb_wide_scale(largest, squares, count);
}

static void place_fp8_row(const sb_matrix *matrix, uint32_t matrix_row, uint32_t term, uint8_t *slab) {
    const uint32_t scaling = SB_SCALING(SB_LAYOUT_FP8), row = matrix_row % SB_SLAB_ROWS,
                   first = term * SB_WIDE_GROUP;
    uint32_t count = SB_MIN(SB_WIDE_GROUP, matrix->columns - first);
    const uint8_t *stored =
        sb_matrix_row(matrix, matrix_row) + sb_matrix_column_offset(matrix, first, &count);
    const sb_group_scale group = scale_of_group(matrix, matrix_row, first, count);
    float factors[2] = {sb_scale_at(matrix->scales, stored, &count), group.inverse * SB_FP8_CODE_UNIT};
    if (group.inverse == 0) { /* The codes become 0, and the scale 1 or NaN. */
        factors[0] = 0;
        factors[1] = 1 + group.scale;
    }
    memcpy(slab + sb_trailer_offset(scaling, sb_plane_count(SB_LAYOUT_FP8), row), factors, sizeof factors);
    uint16_t pairs[SB_SLAB_STEPS][SB_STEP_WORDS] = {{0}};
    memcpy(pairs, stored, count);
    for (size_t step = 0; step < SB_SLAB_STEPS; step++)
        for (uint32_t word = 0; word < SB_STEP_WORDS; word++)
            memcpy(slab + step / 2 * SB_PLANE_BYTES + sb_plane_offset(scaling, row, 4 * word) + step % 2 * 2,
                   &pairs[step][word], 2);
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
            if (sb_scaling_has(packed->scaling, SB_FP8_CODES)) {
                place_fp8_row(matrix, first_row + i, term, slabs + term * slab_bytes);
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
