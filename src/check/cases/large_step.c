/* Checks steps so large that a GPU takes other kernels, and fuses ops whose floats nothing else reads. */
#include "check/cases/attention.h"

#include "base/sizes.h"

#define MANY_ROWS 1029

typedef struct contents {
    const char *name;
    sb_row_kind rows;
} contents;

static const contents ordinary = {"", SB_ROWS_OUTLIERS};
static const contents tiny = {" tiny", SB_ROWS_SMALL};
static const contents overflowing = {" overflow", SB_ROWS_OVERFLOW};

static sb_product biased(sb_case *check, const sb_encoding *encoding, uint32_t rows, uint32_t columns) {
    const sb_id matrix = sb_case_matrix(check, encoding, rows, columns, SB_WEIGHTS_ORDINARY, true);
    return (sb_product){.matrix = matrix, .bias = sb_case_vector(check, rows)};
}

/* Products of one op must share their column scales. */
static void record_together(sb_case *check, sb_id rows, sb_product *products, uint32_t count) {
    for (uint32_t i = 1; sb_case_ok(check) && i < count; i++)
        check->weights.items[products[i].matrix - 1].column_scales =
            sb_weight_of(&check->weights, products[0].matrix)->column_scales;
    sb_linears(&check->builder, (sb_input){.rows = rows}, products, count);
}

/* Compares a step of so many rows, in sequences of up to 150. */
static void compare_step_of(sb_case *check, uint32_t rows) {
    while (sb_case_ok(check) && check->runner.step.rows < rows)
        sb_case_add_whole(check, SB_MIN(150, rows - check->runner.step.rows));
    sb_case_compare(check);
}

static void check_rows(sb_checker *checker, const sb_encoding *encoding, uint32_t width,
                       const contents *data) {
    sb_case check;
    if (!sb_case_begin(&check, checker, MANY_ROWS, 0, "large step: rows of %u into %s%s", width,
                       encoding->name, data->name))
        return;
    sb_builder *builder = &check.builder;
    const sb_id rows = sb_case_rows(&check, width, data->rows),
                other = sb_case_rows(&check, width, SB_ROWS_UNEVEN);
    const sb_product product = biased(&check, encoding, 2, width);
    const sb_id weight = sb_case_vector(&check, width), bias = sb_case_vector(&check, width);
    const sb_norm rms = {SB_NORM_RMS, 1e-6f, weight, SB_NONE}, layer = {SB_NORM_LAYER, 1e-5f, bias, weight};
    sb_linear(builder, (sb_input){.rows = rows, .gate = other}, product);
    sb_normalize_rows(builder, (sb_norm_op){.input = rows, .norm = rms});
    sb_linear(builder, (sb_input){.rows = rows, .norm = layer}, product);
    const sb_id added = sb_normalize_rows(builder, (sb_norm_op){rows, layer, other, .output = SB_NONE});
    sb_linear(builder, (sb_input){.rows = added, .norm = rms}, product);
    sb_case_compare_and_end(&check, SB_COUNTS(MANY_ROWS));
}

static void check_heads(sb_checker *checker, sb_attention_shape shape, uint32_t axis_pairs,
                        const contents *data) {
    sb_case check;
    if (!sb_case_begin(&check, checker, MANY_ROWS, 21, "large step: heads=%u/%u width=%u rope=%d%s%s",
                       shape.heads, shape.key_heads, shape.head_width, (int)shape.rope,
                       axis_pairs ? " axes" : "", data->name))
        return;
    sb_attention_op op = sb_case_attention(&check, shape, SB_ROWS_NORMAL, data->rows, data->rows);
    if (axis_pairs) {
        op.rope.axis_pairs[0] = op.rope.axis_pairs[1] = axis_pairs;
        op.rope.axis_pairs[2] = op.rope.pairs - 2 * axis_pairs;
    }
    sb_attention(&check.builder, op);
    compare_step_of(&check, MANY_ROWS);
    sb_case_end(&check);
}

static void check_feed_forward(sb_checker *checker, const sb_encoding *encoding, uint32_t width,
                               const contents *data) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 140, 0, "large step: joined feed-forward %s width=%u%s",
                       encoding->name, width, data->name))
        return;
    check.keeps_only_results = true;
    sb_builder *builder = &check.builder;
    const sb_id rows = sb_case_rows(&check, width, data->rows);
    const sb_product down = biased(&check, encoding, 5, 256);
    sb_product hidden[] = {biased(&check, encoding, 256, width), biased(&check, encoding, 256, width)};
    hidden[0].activation = SB_SILU;
    record_together(&check, rows, hidden, 2);
    sb_keep(builder,
            sb_linear(builder, (sb_input){.rows = hidden[1].output, .gate = hidden[0].output}, down));
    hidden[0].activation = width > SB_SPAN ? SB_GELU_ERF : SB_GELU_TANH;
    hidden[0].residual = sb_case_rows(&check, 256, SB_ROWS_SMALL);
    const sb_id activated = sb_linear(builder, (sb_input){.rows = rows}, hidden[0]);
    sb_keep(builder, sb_linear(builder, (sb_input){.rows = activated}, down));
    sb_case_compare_and_end(&check, SB_COUNTS(140, 97));
}

/* A tiny product vanishes beside an ordinary bias, flushed or not, but beside a tiny one must be flushed. */
static void check_biases(sb_checker *checker, const sb_encoding *encoding) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 140, 0, "large step: tiny biases %s", encoding->name))
        return;
    check.keeps_only_results = true;
    sb_product both[] = {biased(&check, encoding, 256, 36), biased(&check, encoding, 256, 36)};
    both[1].bias = sb_case_vector_of(&check, 256, SB_ROWS_SMALL);
    const sb_product down = {.matrix = biased(&check, encoding, 5, 256).matrix};
    const sb_id rows = sb_case_rows(&check, 36, SB_ROWS_SMALL);
    for (size_t i = 0; i < SB_COUNT(both); i++) {
        const sb_id hidden = sb_linear(&check.builder, (sb_input){.rows = rows}, both[i]);
        sb_keep(&check.builder, sb_linear(&check.builder, (sb_input){.rows = hidden}, down));
    }
    sb_case_compare_and_end(&check, SB_COUNTS(140));
}

/* Checks self-attention, and then keys and values that are stored for cross-attention. */
static void check_projections(sb_checker *checker, const sb_encoding *encoding, const contents *data) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 170, 4, "large step: joined heads %s%s", encoding->name, data->name))
        return;
    check.keeps_only_results = true;
    sb_builder *builder = &check.builder;
    const sb_id rows = sb_case_rows(&check, 260, data->rows);
    sb_product all[] = {biased(&check, encoding, 256, 260), biased(&check, encoding, 128, 260),
                        biased(&check, encoding, 128, 260)};
    sb_attention_op op = {.heads = 4, .key_heads = 2, .head_width = 64, .score_scale = 0.01f};
    record_together(&check, rows, all, 3);
    op.queries = all[0].output;
    op.keys = all[1].output;
    op.values = all[2].output;
    sb_attention_op across = op;
    across.queries = sb_keep(builder, sb_attention(builder, op));
    record_together(&check, rows, all + 1, 2);
    op.mode = SB_ATTEND_STORE;
    across.mode = SB_ATTEND_CROSS;
    op.queries = across.keys = across.values = SB_NONE;
    op.keys = all[1].output;
    op.values = all[2].output;
    op.cache = across.cache = sb_add_cache(builder, 0);
    sb_attention(builder, op);
    sb_keep(builder, sb_attention(builder, across));
    check.cross_keys = 150;
    compare_step_of(&check, 170);
    sb_case_end(&check);
}

/* The step has so many texts that a GPU's attention quantizes its own result. */
static void check_texts(sb_checker *checker, const sb_encoding *encoding, uint32_t heads, uint32_t head_width,
                        const contents *data) {
    static const uint32_t long_texts[] = {64, 130, 17, 200}, short_texts = 138, rows = 687;
    const uint32_t width = heads * head_width;
    sb_case check;
    if (!sb_case_begin(&check, checker, rows, 147, "large step: texts heads=%u width=%u into %s%s", heads,
                       head_width, encoding->name, data->name))
        return;
    check.keeps_only_results = true;
    sb_builder *builder = &check.builder;
    const sb_product out = biased(&check, encoding, 3, width);
    sb_product all[3];
    for (size_t i = 0; i < SB_COUNT(all); i++)
        all[i] = biased(&check, &sb_encoding_f16, width, 20);
    record_together(&check, sb_case_rows(&check, 20, data->rows), all, 3);
    const sb_attention_op op = {.queries = all[0].output,
                                .keys = all[1].output,
                                .values = all[2].output,
                                .heads = heads,
                                .key_heads = heads,
                                .head_width = head_width,
                                .score_scale = 0.01f,
                                .mode = SB_ATTEND_BIDIRECTIONAL};
    sb_keep(builder, sb_linear(builder, (sb_input){.rows = sb_attention(builder, op)}, out));
    for (uint32_t i = 0; sb_case_ok(&check) && i < SB_COUNT(long_texts) + short_texts; i++)
        sb_case_add_whole(&check, i < SB_COUNT(long_texts) ? long_texts[i] : 2);
    sb_case_compare(&check);
    sb_case_end(&check);
}

static void check_tables(sb_checker *checker) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 50, 0, "large step: joined table rows"))
        return;
    check.keeps_only_results = true;
    static const sb_encoding *const encodings[] = {&sb_encoding_f16, &sb_encoding_q8_2f, &sb_encoding_q8_row,
                                                   &sb_encoding_bf16};
    sb_id sum = SB_NONE;
    for (size_t i = 0; i < SB_COUNT(encodings); i++) {
        const sb_id table = sb_case_matrix(&check, encodings[i], 40, 291, SB_WEIGHTS_ORDINARY, true);
        sum = sb_gather(&check.builder, (sb_gather_op){.table = table, .addend = sum});
    }
    sb_keep(&check.builder, sum);
    check.token_limit = 40;
    sb_case_compare_and_end(&check, SB_COUNTS(50));
}

/* The product has so many tiles that a GPU of 132 multiprocessors takes them in turns. */
static void check_tiles(sb_checker *checker, const sb_encoding *encoding, uint32_t height, uint32_t rows,
                        bool joined) {
    sb_case check;
    if (!sb_case_begin(&check, checker, rows, 0, "large step: %stiles %s %ux36 rows=%u",
                       joined ? "joined " : "", encoding->name, height, rows))
        return;
    check.keeps_only_results = joined;
    const sb_id input = sb_case_rows(&check, 36, SB_ROWS_OUTLIERS);
    if (joined) {
        const sb_id hidden =
            sb_linear(&check.builder, (sb_input){.rows = input}, biased(&check, encoding, height, 36));
        sb_keep(&check.builder,
                sb_linear(&check.builder, (sb_input){.rows = hidden}, biased(&check, encoding, 2, height)));
    } else {
        sb_product both[] = {biased(&check, encoding, height - 256, 36), biased(&check, encoding, 256, 36)};
        both[1].residual = sb_case_rows(&check, 256, SB_ROWS_UNEVEN);
        record_together(&check, input, both, 2);
    }
    sb_case_compare_and_end(&check, SB_COUNTS(rows));
}

void sb_check_large_steps(sb_checker *checker) {
    static const sb_encoding *const direct[] = {&sb_encoding_f16, &sb_encoding_q8_2f};
    check_rows(checker, &sb_encoding_f16, 1100, &ordinary);
    check_rows(checker, &sb_encoding_f16, 172, &overflowing);
    check_rows(checker, &sb_encoding_q8_2f, 260, &tiny);
    check_rows(checker, &sb_encoding_q8_0, 288, &overflowing);
    check_rows(checker, &sb_encoding_q4_k, 2304, &ordinary);
    check_heads(checker, (sb_attention_shape){2, 1, 64, .rope = SB_ROPE_NONE}, 0, &overflowing);
    check_heads(checker, (sb_attention_shape){2, 1, 32, .rope = SB_ROPE_NONE}, 0, &ordinary);
    check_heads(checker, (sb_attention_shape){1, 1, 64, SB_ROPE_ADJACENT, .normed = true}, 0, &tiny);
    check_heads(checker, (sb_attention_shape){5, 1, 64, .rope = SB_ROPE_SPLIT}, 0, &ordinary);
    check_heads(checker, (sb_attention_shape){1, 1, 128, SB_ROPE_SPLIT, .normed = true}, 0, &ordinary);
    check_heads(checker, (sb_attention_shape){1, 1, 128, SB_ROPE_ADJACENT, .normed = true}, 21, &ordinary);
    for (size_t i = 0; i < SB_COUNT(direct); i++) {
        check_feed_forward(checker, direct[i], 1100, &ordinary);
        check_feed_forward(checker, direct[i], 36, &tiny);
        check_feed_forward(checker, direct[i], 36, &overflowing);
        check_biases(checker, direct[i]);
        check_projections(checker, direct[i], &ordinary);
        check_projections(checker, direct[i], &overflowing);
    }
    check_texts(checker, &sb_encoding_f16, 6, 64, &ordinary);
    check_texts(checker, &sb_encoding_q8_2f, 8, 64, &overflowing);
    check_texts(checker, &sb_encoding_q8_0, 9, 32, &ordinary);
    check_texts(checker, &sb_encoding_q4_k, 8, 64, &tiny);
    check_tables(checker);
    check_tiles(checker, &sb_encoding_f16, 128 * 67, 260, true);
    check_tiles(checker, &sb_encoding_q8_2f, 256 * 67, 260, false);
}
