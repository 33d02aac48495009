/* Packs a matrix's spans or wide groups into the panels that panels.h describes. */
#include "quant/panels.h"

#define EACH_BYTE 0x01010101U
#define BATCH_COLUMNS (SB_BATCH_GROUPS * SB_WIDE_GROUP)

/* A cursor says where one row's next item goes. */
typedef struct cursor {
    uint8_t *items;
    size_t row;
    size_t rows;
} cursor;

static inline void put(cursor *at, const void *items, size_t count, size_t size) {
    uint8_t *own = at->items + at->row * size;
    const size_t stride = at->rows * size;
    for (size_t i = 0; i < count; i++)
        memcpy(own + i * stride, (const uint8_t *)items + i * size, size);
    at->items += count * stride;
}

/* These squeeze fields together, and field() in unpack_body.h takes them apart again. */
static void put_2_bit_fields(cursor *at, const uint8_t *fields) {
    uint32_t in[8];
    memcpy(in, fields, sizeof in);
    const uint32_t out[] = {in[0] | in[1] << 2 | in[2] << 4 | in[3] << 6,
                            in[4] | in[5] << 2 | in[6] << 4 | in[7] << 6};
    put(at, out, SB_COUNT(out), sizeof *out);
}

static void put_3_bit_fields(cursor *at, const uint8_t *fields) {
    uint32_t in[8];
    memcpy(in, fields, sizeof in);
    const uint32_t out[] = {
        in[0] | in[1] << 3 | (in[6] & 0x03 * EACH_BYTE) << 6,
        in[2] | in[3] << 3 | (in[7] & 0x03 * EACH_BYTE) << 6,
        in[4] | in[5] << 3 | (in[6] & 0x04 * EACH_BYTE) << 4 | (in[7] & 0x04 * EACH_BYTE) << 5,
    };
    put(at, out, SB_COUNT(out), sizeof *out);
}

static void put_4_bit_fields(cursor *at, const uint8_t *fields) {
    uint32_t in[8];
    memcpy(in, fields, sizeof in);
    const uint32_t out[] = {in[0] | in[1] << 4, in[2] | in[3] << 4, in[4] | in[5] << 4, in[6] | in[7] << 4};
    put(at, out, SB_COUNT(out), sizeof *out);
}

static void put_5_bit_fields(cursor *at, const uint8_t *fields) {
    uint32_t in[8];
    memcpy(in, fields, sizeof in);
    const uint32_t out[] = {
        in[0] | (in[5] & 0x07 * EACH_BYTE) << 5,
        in[1] | (in[6] & 0x07 * EACH_BYTE) << 5,
        in[2] | (in[7] & 0x07 * EACH_BYTE) << 5,
        in[3] | (in[5] & 0x18 * EACH_BYTE) << 3 | (in[7] & 0x08 * EACH_BYTE) << 2,
        in[4] | (in[6] & 0x18 * EACH_BYTE) << 3 | (in[7] & 0x10 * EACH_BYTE) << 1,
    };
    put(at, out, SB_COUNT(out), sizeof *out);
}

/* This one takes 16 fields, where the others take 32. */
static void put_6_bit_fields(cursor *at, const uint8_t *fields) {
    uint32_t in[4];
    memcpy(in, fields, sizeof in);
    const uint32_t out[] = {in[0] | (in[3] & 0x03 * EACH_BYTE) << 6, in[1] | (in[3] & 0x0c * EACH_BYTE) << 4,
                            in[2] | (in[3] & 0x30 * EACH_BYTE) << 2};
    put(at, out, SB_COUNT(out), sizeof *out);
}

static void put_signed_bytes(cursor *at, sb_panel_form form, const uint8_t *codes) {
    uint8_t bytes[SB_BLOCK];
    for (size_t i = 0; i < SB_BLOCK; i++)
        bytes[i] = codes[i] ^ 0x80U;
    if (form.bytes_an_item == 2)
        put(at, bytes, SB_BLOCK / 2, 2);
    else
        put(at, bytes, SB_BLOCK / 4, 4);
}

static void put_block(cursor *at, const sb_panels *panels, const uint8_t *codes) {
    const uint32_t bits = SB_CODE_BITS(panels->layout);
    if (bits == 2) {
        put_2_bit_fields(at, codes);
    } else if (bits == 3) {
        put_3_bit_fields(at, codes);
    } else if (bits == 4) {
        put_4_bit_fields(at, codes);
    } else if (bits == 5) {
        put_5_bit_fields(at, codes);
    } else if (bits == 6) {
        put_6_bit_fields(at, codes);
        put_6_bit_fields(at, codes + SB_BLOCK / 2);
    } else {
        put_signed_bytes(at, panels->form, codes);
    }
}

/* The even bytes of a word, and then the odd ones, are read as a pair of shorts. */
static uint8_t paired_minimum(const sb_span *span, size_t index) {
    return span->minimums[index / 4 * 4 + index % 2 * 2 + index / 2 % 2];
}

static void put_scales(cursor *at, sb_layout layout, const sb_span *span, uint32_t blocks) {
    if (SB_HAS(layout, SB_BFLOAT_SCALES)) {
        put(at, span->halves, SB_DIVIDE_UP(blocks, 2), sizeof(uint32_t));
    } else if (SB_HAS(layout, SB_BLOCK_SCALES)) {
        put(at, span->halves, blocks, sizeof *span->halves);
        if (SB_HAS_SECOND_HALVES(layout))
            put(at, span->halves + SB_SPAN_BLOCKS, blocks, sizeof *span->halves);
    } else if (SB_HAS(layout, SB_FINE_SCALES | SB_MINIMUMS)) {
        uint8_t both[SB_COUNT(span->scales)];
        for (size_t i = 0; i < sizeof both; i++)
            both[i] = (uint8_t)(span->scales[i] | paired_minimum(span, i) << 4);
        put(at, span->halves, 2, sizeof *span->halves);
        put(at, both, 4, sizeof(uint32_t));
    } else if (SB_HAS(layout, SB_MINIMUMS)) {
        uint8_t fields[2 * SB_SPAN_BLOCKS];
        memcpy(fields, span->scales, SB_SPAN_BLOCKS);
        for (size_t i = 0; i < SB_SPAN_BLOCKS; i++)
            fields[SB_SPAN_BLOCKS + i] = paired_minimum(span, i);
        put(at, span->halves, 2, sizeof *span->halves);
        put_6_bit_fields(at, fields);
    } else if (SB_HAS(layout, SB_SPAN_SCALES)) {
        put(at, span->halves, 1, sizeof *span->halves);
        put(at, span->scales, SB_SPAN / SB_SUB_BLOCK(layout) / 4, sizeof(uint32_t));
    }
}

/* `scales` says which of the panel's rows is meant. */
static cursor block_cursor(const sb_panels *panels, size_t panel, const cursor *scales, size_t block) {
    const size_t block_bytes = scales->rows * sb_code_bytes(panels->layout);
    return (cursor){panels->data +
                        sb_block_offset(panel * panels->blocks + block, block_bytes, panels->plane_bytes),
                    scales->row, scales->rows};
}

static void pack_integer_row(const sb_panels *panels, const sb_matrix *matrix, uint32_t row, cursor *scales) {
    const size_t panel = row / panels->form.rows;
    for (uint32_t first = 0; first < panels->blocks; first += SB_SPAN_BLOCKS) {
        const uint32_t blocks = SB_MIN(SB_SPAN_BLOCKS, panels->blocks - first);
        sb_span span;
        sb_matrix_span(matrix, row, first / SB_SPAN_BLOCKS, &span);
        if (SB_HAS(panels->layout, SB_CODEBOOK)) {
            uint32_t words[SB_MOST_INDEXED_WORDS];
            sb_pack_indexed_span(matrix->encoding, &span, words);
            put(scales, words, SB_INDEXED_WORDS(panels->layout), sizeof *words);
            continue;
        }
        put_scales(scales, panels->layout, &span, blocks);
        for (size_t block = 0; block < blocks; block++) {
            cursor at = block_cursor(panels, panel, scales, first + block);
            put_block(&at, panels, span.codes + block * SB_BLOCK);
        }
    }
    if (SB_SCALES_ROWS(panels->layout)) {
        const float scale = sb_matrix_row_scale(matrix, row);
        put(scales, &scale, 1, sizeof scale);
    }
}

static void encode_columns(const sb_panels *panels, const sb_matrix *matrix, uint32_t row, uint32_t first,
                           uint32_t count, int16_t *codes, float *scales) {
    const uint32_t groups = SB_DIVIDE_UP(count, SB_WIDE_GROUP);
    if (matrix->encoding == &sb_encoding_f16 && !sb_matrix_is_scattered(matrix) && !matrix->column_scales &&
        count % SB_WIDE_GROUP == 0) {
        panels->form.encode_wide(sb_matrix_row(matrix, row) + first * sizeof(uint16_t), true, groups, codes,
                                 scales);
        return;
    }
    float values[BATCH_COLUMNS];
    sb_matrix_read_floats(matrix, row, first, count, values);
    memset(values + count, 0, (groups * SB_WIDE_GROUP - count) * sizeof *values);
    panels->form.encode_wide(values, false, groups, codes, scales);
}

static void pack_wide_row(const sb_panels *panels, const sb_matrix *matrix, uint32_t row, cursor *scales) {
    const size_t panel = row / panels->form.rows;
    for (uint32_t first = 0; first < matrix->columns; first += BATCH_COLUMNS) {
        const uint32_t count = SB_MIN(BATCH_COLUMNS, matrix->columns - first);
        int16_t codes[BATCH_COLUMNS];
        float found[SB_BATCH_GROUPS];
        encode_columns(panels, matrix, row, first, count, codes, found);
        put(scales, found, SB_DIVIDE_UP(count, SB_WIDE_GROUP), sizeof *found);
        for (size_t column = 0; column < count; column += SB_BLOCK) {
            cursor at = block_cursor(panels, panel, scales, (first + column) / SB_BLOCK);
            put(&at, codes + column, SB_BLOCK / 2, 2 * sizeof *codes);
        }
    }
}

static void pack_thin_row(const sb_panels *panels, const sb_matrix *matrix, uint32_t row) {
    const size_t lanes = panels->form.rows / 2;
    cursor at = {panels->data + row / lanes * (panels->scale_bytes / 2), row % lanes, lanes};
    for (uint32_t first = 0; first < matrix->columns; first += SB_WIDE_GROUP) {
        const uint32_t count = SB_MIN(SB_WIDE_GROUP, matrix->columns - first);
        int16_t codes[SB_WIDE_GROUP];
        float scale;
        encode_columns(panels, matrix, row, first, count, codes, &scale);
        put(&at, codes, SB_ROUND_UP(count, SB_THIN_RUN) / 2, 2 * sizeof *codes);
        put(&at, &scale, 1, sizeof scale);
    }
}

static void pack_row(const sb_panels *panels, const sb_matrix *matrix, uint32_t row) {
    cursor scales = {panels->data + sb_scales_offset(panels, row / panels->form.rows),
                     row % panels->form.rows, panels->form.rows};
    if (panels->is_thin)
        pack_thin_row(panels, matrix, row);
    else if (SB_HAS(panels->layout, SB_WIDE_GROUPS))
        pack_wide_row(panels, matrix, row, &scales);
    else
        pack_integer_row(panels, matrix, row, &scales);
}

void sb_panels_pack(const sb_panels *panels, const sb_matrix *matrix, uint32_t first, uint32_t end) {
    const uint32_t first_row = first * panels->form.rows;
    const uint32_t end_row = SB_MIN(end * panels->form.rows, panels->rows);
    for (uint32_t row = first_row; row < end_row; row++)
        pack_row(panels, matrix, row);
    sb_matrix_evict(matrix, first_row, end_row - first_row);
}

static uint32_t index_of(sb_layout layout) {
#define LAYOUT(name, ...) SB_LAYOUT_##name,
    static const sb_layout layouts[] = {SB_LAYOUTS(LAYOUT)};
#undef LAYOUT
    uint32_t index = 0;
    while (layouts[index] != layout)
        index++;
    return index;
}

sb_status sb_panels_describe(const sb_matrix *matrix, bool is_adapter, sb_panel_form form, sb_panels *panels,
                             sb_error *error) {
    SB_TRY(sb_require_layout(matrix->encoding, SB_CPU_PROPERTIES, "cpu", error));
    panels->layout = matrix->encoding->layout;
    panels->layout_index = index_of(sb_kernel_layout(panels->layout));
    panels->codebook = matrix->encoding->codebook;
    panels->rows = matrix->rows;
    panels->blocks = SB_DIVIDE_UP(matrix->columns, SB_BLOCK);
    panels->form = form;
    panels->count = SB_DIVIDE_UP(matrix->rows, form.rows);
    panels->columns = matrix->columns;
    panels->is_thin = is_adapter && SB_MIN(matrix->rows, matrix->columns) <= SB_MOST_THIN;
    if (panels->is_thin) {
        panels->plane_bytes = 0;
        panels->scale_bytes = form.rows * (SB_ROUND_UP(matrix->columns, SB_THIN_RUN) * sizeof(int16_t) +
                                           SB_DIVIDE_UP(matrix->columns, SB_WIDE_GROUP) * sizeof(float));
        return SAMEBITS_OK;
    }
    panels->plane_bytes = SB_DIVIDE_UP((size_t)panels->count * panels->blocks, SB_PLANES) * form.rows *
                          sb_code_bytes(panels->layout);
    const size_t row_scales =
        panels->blocks / SB_SPAN_BLOCKS * sb_scale_bytes(panels->layout, SB_SPAN_BLOCKS) +
        sb_scale_bytes(panels->layout, panels->blocks % SB_SPAN_BLOCKS);
    panels->scale_bytes = form.rows * (row_scales + (SB_SCALES_ROWS(panels->layout) ? sizeof(float) : 0));
    return SAMEBITS_OK;
}
