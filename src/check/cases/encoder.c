/* Checks the ops that the transformers of speech and image models need beyond those of text models. */
#include "check/cases/attention.h"

#include "base/sizes.h"

static sb_attention_op plain_attention(sb_case *check, sb_attention_shape shape) {
    return sb_case_attention(check, shape, SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_OUTLIERS);
}

/* Compares one step with a whole sequence for each count, up to a zero. */
static void compare_sequences(sb_case *check, const uint32_t *counts) {
    for (; *counts; counts++)
        sb_case_add_whole(check, *counts);
    sb_case_compare(check);
}

/* The case needs 8 pages and 135 rows. Sequences of one row reach a GPU's kernels for decoding. */
static void compare_batches(sb_case *check) {
    compare_sequences(check, SB_COUNTS(131));
    compare_sequences(check, SB_COUNTS(3, 67, 1, 64));
    compare_sequences(check, SB_COUNTS(1, 1));
    sb_case_end(check);
}

static void check_axes(sb_checker *checker, sb_attention_shape shape, uint32_t first_pairs,
                       uint32_t second_pairs) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 135, 8, "attention heads=%u/%u width=%u axes shared", shape.heads,
                       shape.key_heads, shape.head_width))
        return;
    sb_attention_op op = plain_attention(&check, shape);
    op.rope.axis_pairs[0] = first_pairs;
    op.rope.axis_pairs[1] = second_pairs;
    op.rope.axis_pairs[2] = op.rope.pairs - first_pairs - second_pairs;
    op.cache = sb_add_cache(&check.builder, 9);
    op.queries = sb_attention(&check.builder, op);
    op.keys = op.values;
    sb_attention(&check.builder, op);
    compare_batches(&check);
}

static void check_plain_heads(sb_checker *checker, uint32_t width, sb_row_kind kind, const char *contents) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 135, 8, "attention heads=1/1 width=%u plain%s", width, contents))
        return;
    const sb_attention_shape shape = {1, 1, width, .bidirectional = true};
    sb_attention(&check.builder, sb_case_attention(&check, shape, SB_ROWS_NORMAL, kind, kind));
    compare_batches(&check);
}

static void check_relative(sb_checker *checker, uint32_t heads, uint32_t width, sb_row_kind table,
                           const char *contents) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 135, 8, "attention heads=%u/%u width=%u relative%s", heads, heads,
                       width, contents))
        return;
    sb_attention_op op =
        plain_attention(&check, (sb_attention_shape){heads, heads, width, .bidirectional = true});
    sb_relative_op relative = {
        .queries = op.queries, .shift = sb_case_vector(&check, heads * width), .heads = heads, .reach = 131};
    relative.table = sb_case_fill(&check, sb_fixed_rows(&check.builder, heads * width, 261), table);
    op.scores = sb_relative_scores(&check.builder, relative);
    sb_attention(&check.builder, op);
    compare_batches(&check);
}

static void check_distance_biases(sb_checker *checker) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 135, 8, "attention heads=3/3 width=64 relative biases"))
        return;
    sb_attention_op op = plain_attention(&check, (sb_attention_shape){3, 3, 64, .bidirectional = true});
    const sb_relative_op relative = {.biases = sb_case_vector(&check, 3 * 261), .heads = 3, .reach = 131};
    op.scores = sb_distance_scores(&check.builder, relative);
    sb_attention(&check.builder, op);
    compare_batches(&check);
}

/* Adds a sequence that has one page of its own, and attends to the keys of a source. */
static void add_listener(sb_case *check, uint32_t page, uint32_t rows, uint32_t source) {
    const uint32_t source_pages = SB_DIVIDE_UP(check->cross_keys, SB_BLOCK_KEYS);
    const sb_sequence_rows heard = sb_case_sequence(check, source * source_pages, 0, check->cross_keys);
    sb_sequence_rows listener = sb_case_sequence(check, 2 * source_pages + page, 0, rows);
    listener.tables[SB_CACHE_CROSS] = heard.tables[SB_CACHE_CROSS];
    listener.cross_keys = heard.cross_keys;
    sb_case_add(check, listener);
}

static void check_cross(sb_checker *checker, sb_attention_shape shape, uint32_t keys) {
    const uint32_t source_pages = SB_DIVIDE_UP(keys, SB_BLOCK_KEYS);
    sb_case check;
    if (!sb_case_begin(&check, checker, keys, 3 * source_pages + 3,
                       "attention heads=%u/%u width=%u cross keys=%u", shape.heads, shape.key_heads,
                       shape.head_width, keys))
        return;
    sb_attention_op store = plain_attention(&check, shape);
    store.cache = sb_add_cache(&check.builder, 0);
    sb_attention_op attend = store;
    store.mode = SB_ATTEND_STORE;
    attend.mode = SB_ATTEND_CROSS;
    store.queries = attend.keys = attend.values = SB_NONE;
    sb_attention(&check.builder, store);
    sb_attention(&check.builder, attend);
    for (uint32_t source = 0; source < 2; source++) {
        check.cross_keys = source ? 1 : 70;
        sb_case_add_rows(&check, source * source_pages, 0, keys);
        sb_case_compare(&check);
    }
    check.first_op = 1; /* The listeners must not store over their sources. */
    check.cross_keys = keys;
    add_listener(&check, 0, 1, 1);
    sb_case_compare(&check);
    for (uint32_t rows = 1; rows <= 9; rows += 8) {
        add_listener(&check, 0, rows, 0);
        add_listener(&check, 1, 1, 1);
        add_listener(&check, 2, rows, 1);
        sb_case_compare(&check);
    }
    sb_case_end(&check);
}

static void check_precise(sb_checker *checker, const sb_encoding *encoding, uint32_t width, sb_row_kind kind,
                          const char *contents) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 100, 0, "matmul %s 21x%u precise%s", encoding->name, width, contents))
        return;
    const sb_id rows = sb_case_rows(&check, width, kind), residual = sb_case_rows(&check, 21, SB_ROWS_UNEVEN);
    const sb_id matrix = sb_case_matrix(&check, encoding, 21, width, SB_WEIGHTS_ORDINARY, true);
    const sb_id bias = sb_case_vector(&check, 21);
    const sb_norm norm = {SB_NORM_RMS, 1e-6f, sb_case_vector(&check, width), SB_NONE};
    sb_product products[] = {{matrix, bias, SB_SILU, residual, SB_NONE},
                             {matrix, SB_NONE, SB_IDENTITY, residual, SB_NONE}};
    check.builder.precise = true;
    sb_linears(&check.builder, (sb_input){.rows = rows, .norm = norm}, products, 2);
    sb_linear(&check.builder, (sb_input){.rows = rows, .gate = rows},
              (sb_product){.matrix = matrix, .activation = SB_TANH});
    sb_linear(&check.builder, (sb_input){.rows = rows}, (sb_product){.matrix = matrix});
    sb_case_compare_and_end(&check, SB_COUNTS(1, 100));
}

static void check_balanced(sb_checker *checker, uint32_t width, uint32_t most_rows) {
    sb_case check;
    if (!sb_case_begin(&check, checker, most_rows, 0, "matmul F16 5x%u balanced", width))
        return;
    uint8_t *memory = sb_case_allocate(&check, sb_random_matrix_bytes(&sb_encoding_f16, 5, width), 1);
    uint16_t *scales = sb_case_allocate(&check, width, sizeof *scales);
    if (memory && scales) {
        sb_matrix matrix =
            sb_random_matrix(&check.random, &sb_encoding_f16, 5, width, SB_WEIGHTS_ORDINARY, memory);
        for (uint32_t i = 0; i < width; i++)
            scales[i] = (uint16_t)((7 + sb_random_below(&check.random, 17)) << 10);
        matrix.column_scales = (const uint8_t *)scales;
        const sb_id rows = sb_case_rows(&check, width, SB_ROWS_OUTLIERS);
        sb_linear(&check.builder, (sb_input){.rows = rows, .gate = rows},
                  (sb_product){.matrix = sb_case_add_matrix(&check, &matrix, true)});
    }
    sb_case_compare_and_end(&check, SB_COUNTS(1, most_rows));
}

/* The product reads the norm op's result as it is, or through a second norm. A GPU fuses the two ops when
 * there are many rows of pixels. */
static void check_norm_and_product(sb_checker *checker, const sb_encoding *encoding, uint32_t width,
                                   sb_norm_kind second) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 9, 0, "norms width=%u into %s", width, encoding->name))
        return;
    const sb_id rows = sb_case_fill(&check, sb_host_pixels(&check.builder, width, 11), SB_ROWS_OUTLIERS);
    const sb_id residual = sb_case_fill(&check, sb_host_pixels(&check.builder, width, 11), SB_ROWS_UNEVEN);
    const sb_id weight = sb_case_vector(&check, width), bias = sb_case_vector(&check, width);
    const sb_id matrix = sb_case_matrix(&check, encoding, 5, width, SB_WEIGHTS_ORDINARY, true);
    const sb_norm first = {second == SB_NORM_RMS ? SB_NORM_RMS : SB_NORM_LAYER, 1e-5f, weight, bias};
    sb_input input = {
        .rows = sb_normalize_rows(&check.builder, (sb_norm_op){rows, first, residual, .output = SB_NONE})};
    if (second)
        input.norm = (sb_norm){second, 1e-6f, bias, weight};
    sb_linear(&check.builder, input, (sb_product){.matrix = matrix});
    sb_case_compare_and_end(&check, SB_COUNTS(9, 1));
}

static void check_pick(sb_checker *checker, uint32_t width) {
    sb_case check;
    if (!sb_case_begin(&check, checker, 35, 0, "pick width=%u", width))
        return;
    const sb_id first = sb_case_rows(&check, width, SB_ROWS_NORMAL);
    sb_pick(&check.builder, first,
            sb_case_fill(&check, sb_fixed_rows(&check.builder, width, 50), SB_ROWS_UNEVEN));
    for (uint32_t rows = 1; rows <= 35; rows += 34) {
        sb_case_add_rows(&check, 0, 0, rows);
        for (uint32_t row = 0; sb_case_ok(&check) && row < rows; row++)
            check.runner.tokens[row] = (int32_t)sb_random_below(&check.random, 50 + rows) - 50;
        sb_case_compare(&check);
    }
    sb_case_end(&check);
}

void sb_check_encoders(sb_checker *checker) {
    check_axes(checker,
               (sb_attention_shape){2, 2, 128, SB_ROPE_ADJACENT, .bidirectional = true, .normed = true}, 16,
               24);
    check_axes(checker, (sb_attention_shape){3, 1, 20, SB_ROPE_SPLIT, .bidirectional = true}, 3, 7);
    check_plain_heads(checker, 512, SB_ROWS_OUTLIERS, "");
    check_plain_heads(checker, 512, SB_ROWS_EXTREME, " extreme");
    check_plain_heads(checker, 257, SB_ROWS_NORMAL, "");
    check_distance_biases(checker);
    check_relative(checker, 2, 128, SB_ROWS_NORMAL, "");
    check_relative(checker, 3, 10, SB_ROWS_LARGE, " large-scores");
    check_relative(checker, 2, 130, SB_ROWS_OVERFLOW, " overflow");
    check_cross(checker, (sb_attention_shape){2, 2, 64, .rope = SB_ROPE_NONE}, 700);
    check_cross(checker, (sb_attention_shape){3, 1, 80, .normed = true}, 257);
    check_balanced(checker, 256, 1030);
    check_precise(checker, &sb_encoding_q8_0, 288, SB_ROWS_OUTLIERS, "");
    check_precise(checker, &sb_encoding_q4_k, 512, SB_ROWS_OVERFLOW, " overflow");
    check_precise(checker, &sb_encoding_q8_2f, 173, SB_ROWS_SMALL, " tiny");
    check_norm_and_product(checker, &sb_encoding_f16, 173, SB_NORM_NONE);
    check_norm_and_product(checker, &sb_encoding_q8_2f, 3840, SB_NORM_RMS);
    check_norm_and_product(checker, &sb_encoding_q8_0, 2080, SB_NORM_LAYER);
    check_pick(checker, 173);
}
