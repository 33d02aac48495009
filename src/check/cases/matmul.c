/* Checks products for every encoding, with their prologues and epilogues. */
#include "check/case.h"

#include "base/sizes.h"
#include "quant/fp8.h"

#include <stdio.h>

typedef struct contents {
    const char *name;
    sb_weight_kind weights;
    sb_row_kind rows;
} contents;

static const contents ordinary = {"", SB_WEIGHTS_ORDINARY, SB_ROWS_OUTLIERS};
static const contents extreme = {" extreme", SB_WEIGHTS_EXTREME, SB_ROWS_EXTREME};
static const contents tiny = {" tiny", SB_WEIGHTS_EXTREME, SB_ROWS_SMALL};
static const contents overflowing = {" overflow", SB_WEIGHTS_ORDINARY, SB_ROWS_OVERFLOW};
static const contents damaged = {" damaged", SB_WEIGHTS_DAMAGED, SB_ROWS_NORMAL};

/* These steps reach the kernels for few rows and for many. Small ones follow large ones, to find stale
 * operands. */
#define MIXED_STEPS SB_COUNTS(1, 100, 1, 9, 2, 33, 4, 1)

static uint32_t width_for(const sb_encoding *encoding, uint32_t wanted) {
    return SB_ROUND_UP(wanted, encoding->block_weights);
}

static void check_product(sb_checker *checker, const sb_encoding *encoding, uint32_t height, uint32_t wanted,
                          const contents *data, const uint32_t *steps) {
    const uint32_t width = width_for(encoding, wanted);
    char counts[64] = "";
    for (size_t i = 0; steps[i]; i++)
        snprintf(counts + strlen(counts), sizeof counts - strlen(counts), "%s%u", i ? "," : "", steps[i]);
    sb_case check;
    if (!sb_case_begin(&check, checker, sb_largest_count(steps), 0, "matmul %s %ux%u rows=%s%s",
                       encoding->name, height, width, counts, data->name))
        return;
    const sb_product product = {.matrix =
                                    sb_case_matrix(&check, encoding, height, width, data->weights, true)};
    sb_linear(&check.builder, (sb_input){.rows = sb_case_rows(&check, width, data->rows)}, product);
    sb_case_compare_and_end(&check, steps);
}

static void check_encoding(sb_checker *checker, const sb_encoding *encoding) {
    static const uint32_t counts[] = {1,  2,  3,  4,  5,  7,  8,  9,   16,  17,
                                      24, 32, 33, 64, 65, 96, 97, 127, 129, 260};
    for (size_t i = 0; i < SB_COUNT(counts); i++)
        check_product(checker, encoding, 33, 768, &ordinary, SB_COUNTS(counts[i]));
    check_product(checker, encoding, 1, 32, &ordinary, MIXED_STEPS);
    check_product(checker, encoding, 7, 172, &ordinary, MIXED_STEPS);
    check_product(checker, encoding, 128, 576, &ordinary, MIXED_STEPS);
    check_product(checker, encoding, 271, 2304, &ordinary, SB_COUNTS(1, 5, 12, 34));
    check_product(checker, encoding, 259, 288, &ordinary, SB_COUNTS(140, 24));
    check_product(checker, encoding, 19, 14336 - 32, &ordinary, SB_COUNTS(1, 8, 17, 98));
    check_product(checker, encoding, 4099, 256, &ordinary, SB_COUNTS(1, 3, 18, 130));
    check_product(checker, encoding, 20011, 256, &ordinary, SB_COUNTS(1, 9));
    check_product(checker, encoding, 640, 1024, &ordinary, SB_COUNTS(512, 48));
    /* This fills the broadest tiles twice over on a GPU of 132 multiprocessors. */
    check_product(checker, encoding, 16790, 288, &ordinary, SB_COUNTS(195));
    check_product(checker, encoding, 520, 4096, &ordinary, SB_COUNTS(1, 8, 32));
    if (encoding->block_weights == 1)
        check_product(checker, encoding, 17, 1, &ordinary, MIXED_STEPS);
    check_product(checker, encoding, 37, 512, &extreme, SB_COUNTS(1, 1, 1, 1, 1, 1, 1));
    check_product(checker, encoding, 107, 512, &extreme, SB_COUNTS(7, 9, 28, 100));
    check_product(checker, encoding, 35, 14336, &extreme, SB_COUNTS(1, 7, 35));
    check_product(checker, encoding, 37, 576, &tiny, MIXED_STEPS);
    check_product(checker, encoding, 21, 576, &overflowing, MIXED_STEPS);
    check_product(checker, encoding, 21, 576, &damaged, MIXED_STEPS);
}

/* Every byte but NaN occurs. The scales take turns at either sign, and at sizes down to those of empty
 * groups. */
static void check_fp8_scales(sb_checker *checker, uint32_t tile_rows, uint32_t tile_columns) {
    enum { HEIGHT = 70, WIDTH = 600 };
    static const float sizes[] = {1e-3f, -1.0f, 3e-4f, 1e-11f, 0.0f, 1e9f, 1e-40f};
    sb_case check;
    if (!sb_case_begin(&check, checker, 2050, 0, "matmul F8_E4M3 with a scale for each %ux%u", tile_rows,
                       tile_columns))
        return;
    uint8_t *bytes = sb_case_allocate(&check, HEIGHT, WIDTH);
    float *scales = sb_case_allocate(&check, HEIGHT, WIDTH * sizeof *scales);
    for (size_t i = 0; bytes && scales && i < (size_t)HEIGHT * WIDTH; i++) {
        const uint32_t limit =
            i % 61 ? SB_E4M3_NAN >> i / WIDTH % 4 : SB_E4M3_NAN; /* Some rows have spikes. */
        bytes[i] = (uint8_t)(sb_random_below(&check.random, limit) | sb_random_below(&check.random, 2) << 7);
        scales[i] = sizes[i % SB_COUNT(sizes)] * sb_random_normal(&check.random);
    }
    /* In this group, a code changes if the scale and the inverse are multiplied first. */
    for (uint32_t i = 0; bytes && scales && i < SB_WIDE_GROUP; i++) {
        bytes[i] = (uint8_t)(i % SB_E4M3_NAN);
        scales[0] = 0.09105f;
    }
    sb_scaled_tensor tensor = {bytes,
                               (size_t)HEIGHT * WIDTH,
                               WIDTH,
                               HEIGHT,
                               tile_rows,
                               tile_columns,
                               &sb_encoding_f32,
                               .scales = (const uint8_t *)scales};
    const sb_scale_map map = {1, &tensor};
    sb_matrix matrix = sb_matrix_of(&sb_encoding_f8_e4m3, HEIGHT, WIDTH, bytes);
    matrix.scales = &map;
    const sb_product product = {.matrix = sb_case_add_matrix(&check, &matrix, true)};
    sb_linear(&check.builder, (sb_input){.rows = sb_case_rows(&check, WIDTH, SB_ROWS_OUTLIERS)}, product);
    sb_case_compare_and_end(&check, SB_COUNTS(1, 2050, 9, 40, 130));
}

/* Checks three products of one input, which have every kind of epilogue between them. */
static void check_epilogues(sb_checker *checker, const sb_encoding *const encodings[SB_MAX_PRODUCTS],
                            const contents *data) {
    static const uint32_t heights[SB_MAX_PRODUCTS] = {70, 17, 33};
    const uint32_t width = 512;
    sb_case check;
    if (!sb_case_begin(&check, checker, sb_largest_count(MIXED_STEPS), 0, "matmul %s+%s+%s epilogues%s",
                       encodings[0]->name, encodings[1]->name, encodings[2]->name, data->name))
        return;
    sb_product products[SB_MAX_PRODUCTS] = {{.activation = SB_SILU}, {0}, {.activation = SB_GELU_TANH}};
    for (size_t i = 0; i < SB_MAX_PRODUCTS; i++)
        products[i].matrix = sb_case_matrix(&check, encodings[i], heights[i], width, data->weights, true);
    for (size_t i = 1; i < SB_MAX_PRODUCTS; i++) {
        products[i].bias = sb_case_vector(&check, heights[i]);
        products[i].residual = sb_case_rows(&check, heights[i], SB_ROWS_UNEVEN);
    }
    const sb_input input = {.rows = sb_case_rows(&check, width, data->rows)};
    sb_linears(&check.builder, input, products, SB_MAX_PRODUCTS);
    sb_case_compare_and_end(&check, MIXED_STEPS);
}

static void check_activations(sb_checker *checker, const sb_encoding *encoding, const contents *data) {
    enum { HEIGHT = 37, WIDTH = 256 };
    sb_case check;
    if (!sb_case_begin(&check, checker, 130, 0, "matmul %s activations%s", encoding->name, data->name))
        return;
    const sb_id matrix = sb_case_matrix(&check, encoding, HEIGHT, WIDTH, data->weights, true);
    const sb_id bias = sb_case_vector(&check, HEIGHT),
                residual = sb_case_rows(&check, HEIGHT, SB_ROWS_UNEVEN);
#define BARE_AND_FULL(name, function)                                                                        \
    {matrix, SB_NONE, name, SB_NONE, SB_NONE}, {matrix, bias, name, residual, SB_NONE},
    sb_product products[] = {SB_ACTIVATIONS(BARE_AND_FULL)};
#undef BARE_AND_FULL
    check.may_overflow = true; /* the root of a negative sum is a NaN */
    sb_linears(&check.builder, (sb_input){.rows = sb_case_rows(&check, WIDTH, data->rows)}, products,
               SB_COUNT(products));
    sb_case_compare_and_end(&check, SB_COUNTS(1, 130, 9));
}

typedef enum prologue { GATE, RMS_NORM, LAYER_NORM, PLAIN } prologue;

static sb_input record_prologue(sb_case *check, prologue kind, uint32_t width, sb_row_kind rows) {
    sb_input input = {.rows = sb_case_rows(check, width, rows)};
    if (kind == GATE)
        input.gate = sb_case_rows(check, width, SB_ROWS_OUTLIERS);
    if (kind == RMS_NORM || kind == LAYER_NORM)
        input.norm = (sb_norm){SB_NORM_RMS, 1e-5f, sb_case_vector(check, width), SB_NONE};
    if (kind == LAYER_NORM) {
        input.norm.kind = SB_NORM_LAYER;
        input.norm.bias = sb_case_vector(check, width);
    }
    return input;
}

static const char *const prologue_names[] = {"gate", "rms-norm", "layer-norm", "plain"};

static void check_prologue(sb_checker *checker, const sb_encoding *encoding, prologue kind, uint32_t wanted,
                           const contents *data) {
    const uint32_t width = width_for(encoding, wanted);
    const uint32_t *steps = width > 4096 ? SB_COUNTS(1, 18, 3) : SB_COUNTS(1, 35, 1, 8, 2);
    sb_case check;
    if (!sb_case_begin(&check, checker, sb_largest_count(steps), 0, "matmul %s 9x%u %s%s", encoding->name,
                       width, prologue_names[kind], data->name))
        return;
    const sb_product product = {.matrix = sb_case_matrix(&check, encoding, 9, width, data->weights, true)};
    sb_linear(&check.builder, record_prologue(&check, kind, width, data->rows), product);
    sb_case_compare_and_end(&check, steps);
}

static void check_outputs_only(sb_checker *checker, const sb_encoding *encoding, prologue kind) {
    static const uint32_t steps[][2] = {{1, 1}, {70, 1}, {70, 0}, {70, 70},
                                        {1, 0}, {40, 9}, {9, 3},  {66, 33}};
    sb_case check;
    if (!sb_case_begin(&check, checker, 70, 0, "matmul %s 45x256 %s outputs-only", encoding->name,
                       prologue_names[kind]))
        return;
    sb_input input = record_prologue(&check, kind, 256, SB_ROWS_OUTLIERS);
    input.outputs_only = true;
    const sb_product product = {.matrix =
                                    sb_case_matrix(&check, encoding, 45, 256, SB_WEIGHTS_ORDINARY, true)};
    sb_argmax(&check.builder, sb_linear(&check.builder, input, product));
    for (size_t i = 0; i < SB_COUNT(steps); i++) {
        sb_case_add_rows(&check, 0, 0, steps[i][0]);
        sb_case_pick_outputs(&check, steps[i][1]);
        sb_case_compare(&check);
    }
    sb_case_end(&check);
}

static void check_prologues(sb_checker *checker, const sb_encoding *encoding) {
    static const uint32_t widths[] = {172, 1024, 1100, 4096, 14336};
    for (int kind = GATE; kind < PLAIN; kind++) {
        for (size_t i = 0; i < SB_COUNT(widths); i++)
            check_prologue(checker, encoding, (prologue)kind, widths[i], &ordinary);
        check_prologue(checker, encoding, (prologue)kind, 576, &extreme);
        check_prologue(checker, encoding, (prologue)kind, 576, &tiny);
        check_prologue(checker, encoding, (prologue)kind, 576, &overflowing);
    }
    for (int kind = GATE; kind <= PLAIN; kind++)
        check_outputs_only(checker, encoding, (prologue)kind);
}

void sb_check_matmul(sb_checker *checker) {
    static const sb_encoding *const one_for_each_operand[] = {&sb_encoding_q8_0, &sb_encoding_q4_k,
                                                              &sb_encoding_f16, &sb_encoding_q8_2f};
    static const sb_encoding *const mixes[][SB_MAX_PRODUCTS] = {
        {&sb_encoding_q4_k, &sb_encoding_q4_k, &sb_encoding_q6_k},
        {&sb_encoding_q5_0, &sb_encoding_q4_0, &sb_encoding_q8_0},
        {&sb_encoding_q6_k, &sb_encoding_q8_row, &sb_encoding_q5_k},
        {&sb_encoding_q2_k, &sb_encoding_q4_k, &sb_encoding_q3_k},
        {&sb_encoding_iq4_xs, &sb_encoding_q8_2f, &sb_encoding_q3_k},
        {&sb_encoding_q4_1, &sb_encoding_q8_0, &sb_encoding_iq4_nl},
        {&sb_encoding_mxfp4, &sb_encoding_q5_1, &sb_encoding_iq4_nl},
        {&sb_encoding_iq2_xs, &sb_encoding_iq2_s, &sb_encoding_q2_k},
        {&sb_encoding_f16, &sb_encoding_bf16, &sb_encoding_f32},
        {&sb_encoding_f8_e4m3, &sb_encoding_bf16, &sb_encoding_f8_e4m3},
        {&sb_encoding_q4_k, &sb_encoding_f16, &sb_encoding_q8_0}};
    for (size_t i = 0; sb_encoding_at(i); i++) {
        const sb_encoding *encoding = sb_encoding_at(i);
        const sb_encoding *const alike[SB_MAX_PRODUCTS] = {encoding, encoding, encoding};
        check_encoding(checker, encoding);
        if (!encoding->codebook) /* One of the mixes stands for those. */
            check_epilogues(checker, alike, &ordinary);
    }
    check_fp8_scales(checker, 16, 128);
    check_fp8_scales(checker, 1, 1024);
    check_fp8_scales(checker, 32, 32);
    for (size_t i = 0; i < SB_COUNT(mixes); i++) {
        check_epilogues(checker, mixes[i], &ordinary);
        check_epilogues(checker, mixes[i], &extreme);
        check_epilogues(checker, mixes[i], &overflowing);
    }
    for (size_t i = 0; i < SB_COUNT(one_for_each_operand); i++) {
        check_prologues(checker, one_for_each_operand[i]);
        check_activations(checker, one_for_each_operand[i], &ordinary);
    }
    check_activations(checker, &sb_encoding_f32, &extreme);
    check_activations(checker, &sb_encoding_f32, &tiny);
    check_activations(checker, &sb_encoding_f32, &overflowing);
}
