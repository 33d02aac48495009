/* Packs a matrix's spans or wide groups into the panels that panels.h describes. */
#include "quant/panels.h"

#define EACH_BYTE 0x01010101U
#define BATCH_COLUMNS (SB_BATCH_GROUPS * SB_WIDE_GROUP)
#define CACHE_LINE 64

/* Codes are packed for four rows at once. A quad has the same word of each. */
#define QUAD_ROWS 4
typedef uint32_t quad __attribute__((vector_size(QUAD_ROWS * sizeof(uint32_t))));

/* A cursor says where one row's next item goes. */
typedef struct cursor {
    uint8_t *items;
    size_t row;
    size_t rows;
} cursor;

/* Stores `count` items of `size` bytes for each of several adjacent rows. */
static inline void put_rows(cursor *at, const void *items, size_t count, size_t size, size_t rows) {
    uint8_t *own = at->items + at->row * size;
    const size_t stride = at->rows * size;
    for (size_t i = 0; i < count; i++)
        memcpy(own + i * stride, (const uint8_t *)items + i * size * rows, size * rows);
    at->items += count * stride;
}

static inline void put(cursor *at, const void *items, size_t count, size_t size) {
    put_rows(at, items, count, size, 1);
}

static inline void put_quads(cursor *at, const quad *words, size_t count) {
    put_rows(at, words, count, sizeof(uint32_t), QUAD_ROWS);
}

/* Reads four words from each of the rows, which are `stride` bytes apart. */
static inline void read_quads(const void *first, size_t stride, quad *words) {
    quad rows[QUAD_ROWS];
    for (size_t i = 0; i < QUAD_ROWS; i++)
        memcpy(&rows[i], (const uint8_t *)first + i * stride, sizeof *rows);
    for (size_t half = 0; half < 4; half += 2) {
        const quad low = {rows[0][half], rows[1][half], rows[0][half + 1], rows[1][half + 1]};
        const quad high = {rows[2][half], rows[3][half], rows[2][half + 1], rows[3][half + 1]};
        words[half] = (quad){low[0], low[1], high[0], high[1]};
        words[half + 1] = (quad){low[2], low[3], high[2], high[3]};
    }
}

/* These squeeze fields together, and field() in unpack_body.h takes them apart again. */
static inline void put_2_bit_fields(cursor *at, const quad *in) {
    const quad out[] = {in[0] | in[1] << 2 | in[2] << 4 | in[3] << 6,
                        in[4] | in[5] << 2 | in[6] << 4 | in[7] << 6};
    put_quads(at, out, SB_COUNT(out));
}

static inline void put_3_bit_fields(cursor *at, const quad *in) {
    const quad out[] = {
        in[0] | in[1] << 3 | (in[6] & 0x03 * EACH_BYTE) << 6,
        in[2] | in[3] << 3 | (in[7] & 0x03 * EACH_BYTE) << 6,
        in[4] | in[5] << 3 | (in[6] & 0x04 * EACH_BYTE) << 4 | (in[7] & 0x04 * EACH_BYTE) << 5,
    };
    put_quads(at, out, SB_COUNT(out));
}

static inline void put_4_bit_fields(cursor *at, const quad *in) {
    const quad out[] = {in[0] | in[1] << 4, in[2] | in[3] << 4, in[4] | in[5] << 4, in[6] | in[7] << 4};
    put_quads(at, out, SB_COUNT(out));
}

static inline void put_5_bit_fields(cursor *at, const quad *in) {
    const quad out[] = {
        in[0] | (in[5] & 0x07 * EACH_BYTE) << 5,
        in[1] | (in[6] & 0x07 * EACH_BYTE) << 5,
        in[2] | (in[7] & 0x07 * EACH_BYTE) << 5,
        in[3] | (in[5] & 0x18 * EACH_BYTE) << 3 | (in[7] & 0x08 * EACH_BYTE) << 2,
        in[4] | (in[6] & 0x18 * EACH_BYTE) << 3 | (in[7] & 0x10 * EACH_BYTE) << 1,
    };
    put_quads(at, out, SB_COUNT(out));
}

/* This one takes 16 fields, where the others take 32. It also serves the plain words of one row's scales. */
#define SIX_BIT_FIELDS(in)                                                                                   \
    {                                                                                                        \
        (in)[0] | ((in)[3] & 0x03 * EACH_BYTE) << 6, (in)[1] | ((in)[3] & 0x0c * EACH_BYTE) << 4,            \
            (in)[2] | ((in)[3] & 0x30 * EACH_BYTE) << 2                                                      \
    }

static inline void put_6_bit_fields(cursor *at, const quad *in) {
    const quad out[] = SIX_BIT_FIELDS(in);
    put_quads(at, out, SB_COUNT(out));
}

static inline void put_signed_bytes(cursor *at, sb_panel_form form, const quad *in) {
    typedef uint16_t four_shorts __attribute__((vector_size(QUAD_ROWS * sizeof(uint16_t))));
    for (size_t i = 0; i < SB_BLOCK / 4; i++) {
        const quad bytes = in[i] ^ 0x80 * EACH_BYTE;
        if (form.bytes_an_item == 2) {
            const four_shorts pairs[] = {__builtin_convertvector(bytes, four_shorts),
                                         __builtin_convertvector(bytes >> 16, four_shorts)};
            put_rows(at, pairs, 2, sizeof(uint16_t), QUAD_ROWS);
        } else {
            put_quads(at, &bytes, 1);
        }
    }
}

/* The rows' codes are `stride` bytes apart. */
static inline void put_block(cursor *at, const sb_panels *panels, const uint8_t *codes, size_t stride) {
    const uint32_t bits = SB_CODE_BITS(panels->layout);
    quad in[SB_BLOCK / 4];
    read_quads(codes, stride, in);
    read_quads(codes + sizeof(quad), stride, in + 4);
    if (bits == 2) {
        put_2_bit_fields(at, in);
    } else if (bits == 3) {
        put_3_bit_fields(at, in);
    } else if (bits == 4) {
        put_4_bit_fields(at, in);
    } else if (bits == 5) {
        put_5_bit_fields(at, in);
    } else if (bits == 6) {
        put_6_bit_fields(at, in);
        put_6_bit_fields(at, in + 4);
    } else {
        put_signed_bytes(at, panels->form, in);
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
        uint32_t words[4];
        memcpy(words, fields, sizeof words);
        const uint32_t squeezed[] = SIX_BIT_FIELDS(words);
        put(at, squeezed, SB_COUNT(squeezed), sizeof *squeezed);
    } else if (SB_HAS(layout, SB_SPAN_SCALES)) {
        put(at, span->halves, 1, sizeof *span->halves);
        put(at, span->scales, SB_SPAN / SB_SUB_BLOCK(layout) / 4, sizeof(uint32_t));
    }
}

/* Up to QUAD_ROWS adjacent rows of a panel, and where the scales of each go. */
typedef struct row_group {
    const sb_panels *panels;
    const sb_matrix *matrix;
    uint32_t first, count;
    size_t panel;
    cursor scales[QUAD_ROWS];
    const uint8_t *upcoming[QUAD_ROWS]; /* the next group's stored rows, or NULL */
} row_group;

static inline cursor block_cursor(const row_group *rows, size_t block) {
    const sb_panels *panels = rows->panels;
    const size_t block_bytes = panels->form.rows * sb_code_bytes(panels->layout);
    return (cursor){panels->data + sb_block_offset(rows->panel * panels->blocks + block, block_bytes,
                                                   panels->plane_bytes),
                    rows->scales[0].row, panels->form.rows};
}

/* Fetches the same part of the next group's row, since the hardware does not look beyond a page. */
static inline void prefetch_next(const row_group *rows, size_t row, size_t offset, size_t bytes) {
    const size_t end = rows->upcoming[row] ? SB_MIN(offset + bytes, rows->matrix->row_stride) : 0;
    for (size_t at = offset; at < end; at += CACHE_LINE)
        __builtin_prefetch(rows->upcoming[row] + at);
}

static void put_span_scales(row_group *rows, size_t row, const sb_span *span, uint32_t blocks) {
    const sb_layout layout = rows->panels->layout;
    if (!SB_HAS(layout, SB_CODEBOOK)) {
        put_scales(&rows->scales[row], layout, span, blocks);
        return;
    }
    uint32_t words[SB_MOST_INDEXED_WORDS];
    sb_pack_indexed_span(rows->matrix->encoding, span, words);
    put(&rows->scales[row], words, SB_INDEXED_WORDS(layout), sizeof *words);
}

static void pack_integer_rows(row_group rows) {
    const sb_panels panels = *rows.panels; /* No store can change a copy, so it stays in registers. */
    rows.panels = &panels;
    const size_t span_bytes = sb_row_bytes(rows.matrix->encoding, SB_SPAN);
    sb_span spans[QUAD_ROWS];
    for (size_t i = rows.count; i < QUAD_ROWS; i++) /* These are stored as zeros. */
        memset(spans[i].codes, SB_CODE_BITS(panels.layout) == 8 ? 0x80 : 0, SB_SPAN);
    for (uint32_t first = 0; first < panels.blocks; first += SB_SPAN_BLOCKS) {
        const uint32_t blocks = SB_MIN(SB_SPAN_BLOCKS, panels.blocks - first), index = first / SB_SPAN_BLOCKS;
        for (uint32_t i = 0; i < rows.count; i++) {
            prefetch_next(&rows, i, index * span_bytes, span_bytes);
            sb_matrix_span(rows.matrix, rows.first + i, index, &spans[i]);
        }
        for (size_t i = 0; i < rows.count; i++)
            put_span_scales(&rows, i, &spans[i], blocks);
        for (size_t block = 0; !SB_HAS(panels.layout, SB_CODEBOOK) && block < blocks; block++) {
            cursor at = block_cursor(&rows, first + block);
            put_block(&at, &panels, (const uint8_t *)spans + offsetof(sb_span, codes) + block * SB_BLOCK,
                      sizeof *spans);
        }
    }
    for (uint32_t i = 0; SB_SCALES_ROWS(panels.layout) && i < rows.count; i++) {
        const float scale = sb_matrix_row_scale(rows.matrix, rows.first + i);
        put(&rows.scales[i], &scale, 1, sizeof scale);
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

static void pack_wide_rows(row_group rows) {
    const sb_matrix *matrix = rows.matrix;
    int16_t codes[QUAD_ROWS * BATCH_COLUMNS];
    memset(codes + (size_t)rows.count * BATCH_COLUMNS, 0,
           (QUAD_ROWS - rows.count) * sizeof codes / QUAD_ROWS);
    const size_t block_bytes = sb_row_bytes(matrix->encoding, SB_BLOCK);
    for (uint32_t first = 0; first < matrix->columns; first += BATCH_COLUMNS) {
        const uint32_t count = SB_MIN(BATCH_COLUMNS, matrix->columns - first);
        for (uint32_t i = 0; i < rows.count; i++) {
            float found[SB_BATCH_GROUPS];
            encode_columns(rows.panels, matrix, rows.first + i, first, count,
                           codes + (size_t)i * BATCH_COLUMNS, found);
            put(&rows.scales[i], found, SB_DIVIDE_UP(count, SB_WIDE_GROUP), sizeof *found);
        }
        for (size_t column = 0; column < count; column += SB_BLOCK) {
            const size_t block = (first + column) / SB_BLOCK;
            for (uint32_t i = 0; i < rows.count; i++)
                prefetch_next(&rows, i, block * block_bytes, block_bytes);
            cursor at = block_cursor(&rows, block);
            for (size_t done = 0; done < SB_BLOCK; done += sizeof(quad) / sizeof *codes) {
                quad words[4];
                read_quads(codes + column + done, sizeof codes / QUAD_ROWS, words);
                put_quads(&at, words, SB_COUNT(words));
            }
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

static void pack_rows(const sb_panels *panels, const sb_matrix *matrix, uint32_t first, uint32_t count) {
    row_group rows = {panels, matrix, first, count, .panel = first / panels->form.rows};
    for (uint32_t i = 0; i < count; i++) {
        rows.scales[i] = (cursor){panels->data + sb_scales_offset(panels, rows.panel),
                                  first % panels->form.rows + i, panels->form.rows};
        rows.upcoming[i] = first + i + QUAD_ROWS < matrix->rows && !sb_matrix_is_scattered(matrix)
                               ? sb_matrix_row(matrix, first + i + QUAD_ROWS)
                               : NULL;
    }
    if (panels->is_thin)
        for (uint32_t i = 0; i < count; i++)
            pack_thin_row(panels, matrix, first + i);
    else if (SB_HAS(panels->layout, SB_WIDE_GROUPS))
        pack_wide_rows(rows);
    else
        pack_integer_rows(rows);
}

void sb_panels_pack(const sb_panels *panels, const sb_matrix *matrix, uint32_t first, uint32_t end) {
    const uint32_t first_row = first * panels->form.rows;
    const uint32_t end_row = SB_MIN(end * panels->form.rows, panels->rows);
    for (uint32_t row = first_row; row < end_row; row += QUAD_ROWS)
        pack_rows(panels, matrix, row, SB_MIN(QUAD_ROWS, end_row - row));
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
