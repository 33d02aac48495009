/* Reads a matrix's rows as spans, wide groups or floats, whichever way they are stored. */
#include "quant/matrix.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "num/group.h"
#include "quant/fp8.h"

#define CODE_BYTES (SB_BLOCK / 2) /* of a block whose exponent is elsewhere */

size_t sb_row_bytes(const sb_encoding *encoding, uint32_t columns) {
    return (size_t)(columns / encoding->block_weights) * encoding->block_bytes;
}

sb_matrix sb_matrix_of(const sb_encoding *encoding, uint32_t rows, uint32_t columns, const void *data) {
    return (sb_matrix){.encoding = encoding,
                       .rows = rows,
                       .columns = columns,
                       .data = data,
                       .row_stride = sb_row_bytes(encoding, columns)};
}

sb_matrix sb_matrix_slice(const sb_matrix *matrix, uint32_t first_row, uint32_t rows) {
    sb_matrix slice = *matrix;
    slice.rows = rows;
    first_row = (uint32_t)sb_stored_index(matrix->row_runs, first_row);
    if (slice.parts)
        slice.parts += first_row / matrix->part_rows;
    else
        slice.data += first_row * matrix->row_stride;
    if (slice.exponents)
        slice.exponents += first_row * matrix->row_stride / CODE_BYTES;
    if (slice.row_scales)
        slice.row_scales += first_row * sizeof(uint16_t);
    return slice;
}

static size_t stored_row(const sb_matrix *matrix, uint32_t row) {
    if (!matrix->interleave)
        return sb_stored_index(matrix->row_runs, row);
    const uint32_t within = row % matrix->interleave;
    return row - within + within / 2 + within % 2 * (matrix->interleave / 2);
}

const uint8_t *sb_matrix_row(const sb_matrix *matrix, uint32_t row) {
    if (matrix->parts)
        return matrix->parts[row / matrix->part_rows] + row % matrix->part_rows * matrix->row_stride;
    return matrix->data + stored_row(matrix, row) * matrix->row_stride;
}

/* A folder's codes are in order, and a byte of GGUF has one from each half of the block. */
void sb_matrix_join_blocks(const sb_matrix *matrix, uint32_t row, uint32_t first, uint32_t count,
                           uint8_t *blocks) {
    const uint8_t *codes = sb_matrix_row(matrix, row) + first / 2;
    const uint8_t *exponents = matrix->exponents + (size_t)(codes - matrix->data) / CODE_BYTES;
    for (uint32_t block = 0; block < count / SB_BLOCK; block++, codes += CODE_BYTES) {
        *blocks++ = exponents[block];
        for (size_t i = 0; i < CODE_BYTES / 2; i++) {
            const uint32_t early = codes[i], late = codes[CODE_BYTES / 2 + i];
            *blocks++ = (uint8_t)((early & 15U) | late << 4);
            *blocks++ = (uint8_t)(early >> 4 | (late & 0xf0U));
        }
    }
}

/* A folder's codes are in order, with the low nibble first. */
static void read_nvfp4_codes(const sb_matrix *matrix, const uint8_t *row, uint32_t first, uint32_t weights,
                             sb_span *span) {
    const sb_scaled_tensor *tensor = sb_find_scaled_tensor(matrix->scales, row);
    for (uint32_t done = 0, length = matrix->encoding->block_weights; done < weights; done += length) {
        const uint8_t *block = row + sb_matrix_column_offset(matrix, first + done, &length);
        sb_set_nvfp4_scale(span, done / 16, *sb_block_scale_at(tensor, block));
        for (uint32_t i = 0; i < length; i++)
            span->codes[done + i] = block[i / 2] >> i % 2 * 4 & 15U;
    }
}

static void read_stored_span(const sb_matrix *matrix, uint32_t row, uint32_t index, sb_span *span) {
    const sb_encoding *encoding = matrix->encoding;
    const uint32_t first = index * SB_SPAN;
    const uint32_t weights = SB_MIN(SB_SPAN, matrix->columns - first);
    if (weights < SB_SPAN) {
        memset(span->codes, (int)SB_ZERO_CODE(encoding->layout), sizeof span->codes);
        memset(span->halves, 0, sizeof span->halves);
    }
    if (matrix->exponents) {
        uint8_t blocks[SB_SPAN];
        sb_matrix_join_blocks(matrix, row, first, weights, blocks);
        encoding->unpack(blocks, weights, span);
        return;
    }
    if (encoding == &sb_encoding_nvfp4_codes)
        read_nvfp4_codes(matrix, sb_matrix_row(matrix, row), first, weights, span);
    else
        encoding->unpack(sb_matrix_row(matrix, row) + sb_row_bytes(encoding, first), weights, span);
}

void sb_matrix_span(const sb_matrix *matrix, uint32_t row, uint32_t index, sb_span *span) {
    read_stored_span(matrix, row, index, span);
    for (size_t b = 0; SB_HAS(matrix->encoding->layout, SB_BFLOAT_SCALES) && b < SB_SPAN / SB_BLOCK; b++) {
        const float scale = sb_span_half(matrix->encoding, span, b);
        span->halves[b] = (uint16_t)(sb_bits(scale < 0x1p100f ? sb_flush(scale) : SB_NAN) >> 16);
    }
}

float sb_matrix_row_scale(const sb_matrix *matrix, uint32_t row) {
    if (SB_HAS(matrix->encoding->layout, SB_OUTER_SCALES))
        return sb_flush(sb_scale_at(matrix->scales, sb_matrix_row(matrix, row), &(uint32_t){1}));
    if (!SB_HAS(matrix->encoding->layout, SB_ROW_SCALES))
        return 1.0f;
    return sb_from_half(sb_load_16(matrix->row_scales + stored_row(matrix, row) * sizeof(uint16_t)));
}

size_t sb_matrix_column_offset(const sb_matrix *matrix, uint32_t column, uint32_t *count) {
    const sb_runs runs = matrix->column_runs;
    if (matrix->column_stride) {
        *count = 1;
        return column * matrix->column_stride;
    }
    if (runs.length)
        *count = SB_MIN(*count, runs.length - column % runs.length);
    return sb_row_bytes(matrix->encoding, (uint32_t)sb_stored_index(runs, column));
}

void sb_matrix_read_floats(const sb_matrix *matrix, uint32_t row, uint32_t first, uint32_t count,
                           float *values) {
    const uint8_t *bytes = sb_matrix_row(matrix, row);
    for (uint32_t done = 0, adjacent; done < count; done += adjacent) {
        adjacent = count - done;
        const size_t offset = sb_matrix_column_offset(matrix, first + done, &adjacent);
        const float scale = sb_scale_at(matrix->scales, bytes + offset, &adjacent);
        matrix->encoding->to_floats(bytes + offset, adjacent, values + done);
        for (uint32_t i = 0; matrix->scales && i < adjacent; i++)
            values[done + i] *= scale;
    }
    /* A model may give floats column scales of its own. The activations get them, so the weights lose them.
     */
    for (size_t i = 0; matrix->column_scales && i < count; i++)
        values[i] /= sb_from_half(sb_load_16(matrix->column_scales + (first + i) * sizeof(uint16_t)));
}

float sb_matrix_wide_group(const sb_matrix *matrix, uint32_t row, uint32_t index, int16_t *codes) {
    float values[SB_WIDE_GROUP];
    const uint32_t first = index * SB_WIDE_GROUP;
    const uint32_t count = SB_MIN(SB_WIDE_GROUP, matrix->columns - first);
    sb_matrix_read_floats(matrix, row, first, count, values);
    memset(codes + count, 0, (SB_WIDE_GROUP - count) * sizeof *codes);
    return sb_encode_wide(values, count, codes);
}

/* Scaling by 2^-112 lines a float's exponent up with a half's, and wide codes need no rounding. */
float sb_matrix_wide_halves(const sb_matrix *matrix, uint32_t row, uint32_t index, uint16_t *halves) {
    int16_t codes[SB_WIDE_GROUP];
    const float scale = sb_matrix_wide_group(matrix, row, index, codes);
    for (size_t i = 0; i < SB_WIDE_GROUP; i++) {
        const uint32_t bits = sb_bits((float)codes[i] * 0x1p-112f);
        halves[i] = (uint16_t)((bits >> 16 & 0x8000U) | (bits >> 13 & 0x7fffU));
    }
    return scale;
}

/* Sixteen weights are the most that always share a step and an offset. Each product is exact. */
static void decode_span(const sb_encoding *encoding, const sb_span *span, float row_scale, uint32_t count,
                        float *values) {
    const sb_layout layout = encoding->layout;
    int16_t integers[SB_SPAN];
    sb_span_integers(encoding, span, integers);
    for (uint32_t first = 0; first < count; first += 16) {
        const uint32_t block = first / SB_SUB_BLOCK(layout);
        float step = row_scale, offset = 0;
        if (SB_HAS(layout, SB_BLOCK_SCALES))
            step = sb_span_half(encoding, span,
                                SB_HAS(layout, SB_SPLIT_BLOCKS) && first % SB_BLOCK ? 8 + block : block);
        else if (SB_HAS(layout, SB_SPAN_SCALES))
            step = sb_span_half(encoding, span, 0) * (float)span->scales[block];
        if (SB_HAS(layout, SB_MINIMUMS))
            offset = sb_from_half(span->halves[1]) * (float)span->minimums[block];
        else if (SB_HAS(layout, SB_OFFSETS))
            offset = -sb_from_half(span->halves[8 + block]);
        for (uint32_t i = first; i < SB_MIN(first + 16, count); i++)
            values[i] = step * (float)integers[i] - offset;
    }
    for (uint32_t i = 0; SB_HAS(layout, SB_OUTER_SCALES) && i < count; i++)
        values[i] *= row_scale;
}

typedef void span_reader(const sb_matrix *matrix, uint32_t row, uint32_t index, sb_span *span);

static void decode_row(const sb_matrix *matrix, uint32_t row, span_reader *read, float *values) {
    const float row_scale = sb_matrix_row_scale(matrix, row);
    for (uint32_t first = 0; first < matrix->columns; first += SB_SPAN) {
        sb_span span;
        read(matrix, row, first / SB_SPAN, &span);
        decode_span(matrix->encoding, &span, row_scale, SB_MIN(SB_SPAN, matrix->columns - first),
                    values + first);
    }
    for (size_t i = 0; matrix->column_scales && i < matrix->columns; i++)
        values[i] *= sb_from_half(sb_load_16(matrix->column_scales + i * sizeof(uint16_t)));
}

void sb_matrix_floats(const sb_matrix *matrix, uint32_t row, float *values) {
    if (SB_HAS(matrix->encoding->layout, SB_WIDE_GROUPS))
        sb_matrix_read_floats(matrix, row, 0, matrix->columns, values);
    else
        decode_row(matrix, row, read_stored_span, values);
}

void sb_matrix_gather(const sb_matrix *matrix, uint32_t row, float *values) {
    if (SB_HAS(matrix->encoding->layout, SB_WIDE_GROUPS)) {
        for (uint32_t first = 0; first < matrix->columns; first += SB_WIDE_GROUP) {
            int16_t codes[SB_WIDE_GROUP];
            const float scale = sb_matrix_wide_group(matrix, row, first / SB_WIDE_GROUP, codes);
            for (uint32_t i = 0; i < SB_MIN(SB_WIDE_GROUP, matrix->columns - first); i++)
                values[first + i] = (float)codes[i] * scale;
        }
    } else {
        decode_row(matrix, row, sb_matrix_span, values);
    }
    for (uint32_t i = 0; i < matrix->columns; i++)
        values[i] = sb_flush(values[i]);
}

static void evict_runs(const sb_matrix *matrix, uint32_t length, uint32_t row, uint32_t end) {
    while (row < end) {
        const uint32_t rows = SB_MIN(end - row, length - row % length);
        sb_evict_mapped(sb_matrix_row(matrix, row), rows * matrix->row_stride);
        row += rows;
    }
}

void sb_matrix_evict(const sb_matrix *matrix, uint32_t first_row, uint32_t rows) {
    if (!matrix->mapped)
        return;
    if (matrix->parts || matrix->row_runs.length)
        evict_runs(matrix, matrix->parts ? matrix->part_rows : matrix->row_runs.length, first_row,
                   first_row + rows);
    else if (matrix->exponents && rows) /* The last row's stride may reach past the file. */
        sb_evict_mapped(sb_matrix_row(matrix, first_row), (rows - 1) * matrix->row_stride);
    else if (!matrix->column_stride)
        sb_evict_mapped(matrix->data + first_row * matrix->row_stride, rows * matrix->row_stride);
    else if (first_row + rows == matrix->rows) /* Each transposed row touches every page. */
        sb_evict_mapped(matrix->data,
                        (matrix->columns - 1) * matrix->column_stride + matrix->rows * matrix->row_stride);
}
