/* Times ops at the sizes of real models. Each program repeats its op over enough memory to defeat the
 * caches and hide the cost of a launch. */
#include "check/cases/attention.h"
#include "check/cases/picture.h"
#include "check/cases/product.h"

#include "base/os/clock.h"
#include "base/sizes.h"

#include <stdio.h>

#define BATCH_SECONDS 0.02
#define BATCHES 3
#define FILL_ROWS 512

typedef struct attention_load {
    uint32_t sequences;
    uint32_t depth;
    uint32_t rows; /* of each sequence */
    uint32_t ops;
    bool bidirectional;
} attention_load;

typedef struct sizes {
    uint32_t width;
    uint32_t feed_forward;
    size_t weight_bytes; /* of one program */
    uint32_t row_counts[6];
    sb_attention_shape attention;
    attention_load loads[7];
    uint32_t picture_side; /* with 128 channels; it halves as they double */
    uint32_t plain_rows;
    uint32_t most_experts;
} sizes;

static const sizes gpu_sizes = {4096,
                                14336,
                                (size_t)256 << 20,
                                {1, 8, 32, 512, 4096},
                                {32, 8, 128, .rope = SB_ROPE_ADJACENT},
                                {{1, 0, 4096, 2, false},
                                 {1, 0, 4096, 2, true},
                                 {1, 0, 512, 16, false},
                                 {1, 8192, 1, 8, false},
                                 {1, 128, 1, 32, false},
                                 {32, 256, 1, 8, false}},
                                1024,
                                16384,
                                256};

static const sizes cpu_sizes = {2048,
                                8192,
                                (size_t)64 << 20,
                                {1, 8, 32, 128},
                                {32, 8, 64, .rope = SB_ROPE_ADJACENT},
                                {{1, 0, 512, 1, false}, {1, 1024, 1, 4, false}, {8, 128, 1, 4, false}},
                                64,
                                512,
                                SB_FEW_EXPERTS};

/* Reading the result waits for the device. */
static sb_status run_batch(sb_case *check, sb_id result, uint32_t runs, double *seconds_each) {
    const double start = sb_seconds();
    for (uint32_t i = 0; i < runs; i++)
        SB_TRY(sb_runner_run(&check->runner, 0, SB_LAST_OP, &check->error));
    SB_TRY(sb_runner_view(&check->runner, result, 1, &(sb_row_view){0}, &check->error));
    *seconds_each = (sb_seconds() - start) / runs;
    return SAMEBITS_OK;
}

static sb_status run_once(sb_case *check, sb_id result, double *seconds) {
    SB_TRY(sb_case_prepare(check));
    return run_batch(check, result, 1, seconds);
}

static sb_status best_time(sb_case *check, sb_id result, double *best) {
    SB_TRY(run_once(check, result, best));
    for (int batch = 0; batch < BATCHES; batch++) {
        double seconds = 0.0;
        SB_TRY(run_batch(check, result, 1 + (uint32_t)(BATCH_SECONDS / (*best + 1e-6)), &seconds));
        *best = SB_MIN(*best, seconds);
    }
    return SAMEBITS_OK;
}

static void report_step(sb_case *check, sb_id result, uint32_t ops, samebits_check_result report) {
    check->builder.status = best_time(check, result, &report.seconds);
    report.seconds = sb_case_ok(check) ? report.seconds / ops : 0.0;
    report.failure = sb_case_ok(check) ? NULL : check->error.message;
    sb_check_report(check->checker, &report);
    sb_case_next_step(check);
}

/* Gives the number of matrices that so many rows are expected to read. */
static double count_read_experts(sb_product_shape shape, uint32_t rows) {
    double unread = shape.experts;
    for (uint32_t row = 0; shape.experts && row < rows; row++)
        unread *= 1.0 - (double)shape.choices / shape.experts;
    return shape.experts ? shape.experts - unread : 1.0;
}

/* A product's time includes the quantizing of its input, and the choice of its experts. */
static void time_products(sb_checker *checker, const sizes *all, const sb_encoding *encoding,
                          sb_product_shape shape, const uint32_t *row_counts) {
    const sb_encoding *as_loaded = encoding == &sb_encoding_f32 ? &sb_encoding_f16 : encoding;
    const size_t bytes = shape.height * sb_row_bytes(as_loaded, shape.width),
                 choices = SB_MAX(shape.choices, 1);
    const uint32_t count = (uint32_t)SB_DIVIDE_UP(all->weight_bytes, bytes * choices);
    sb_case check;
    sb_case_start(&check, checker, sb_largest_count(row_counts), 0, encoding->name);
    sb_id result = SB_NONE;
    for (const uint32_t *rows = row_counts; *rows; rows++) {
        snprintf(check.name, sizeof check.name, "time %s%s %s %ux%u rows=%u",
                 shape.name ? "deepseek-v4 " : "", shape.name ? shape.name : "matmul", encoding->name,
                 shape.height, shape.width, *rows);
        if (!sb_check_wanted(checker, check.name))
            continue;
        if (!result)
            result = sb_case_products(&check, encoding, shape, count);
        sb_case_add_rows(&check, 0, 0, *rows);
        report_step(
            &check, result, count,
            (samebits_check_result){.name = check.name,
                                    .operations = 2.0 * shape.height * shape.width * *rows * (double)choices,
                                    .bytes = (double)bytes * count_read_experts(shape, *rows)});
    }
    sb_case_release(&check);
}

static void time_matrix(sb_checker *checker, const sizes *all, const sb_encoding *encoding, uint32_t height,
                        uint32_t width) {
    time_products(checker, all, encoding, (sb_product_shape){.height = height, .width = width},
                  all->row_counts);
}

static void time_deepseek_v4(sb_checker *checker, const sizes *all, const sb_encoding *encoding) {
    for (const sb_product_shape *listed = sb_deepseek_v4_products; listed->name; listed++) {
        sb_product_shape shape = *listed;
        shape.experts = SB_MIN(shape.experts, all->most_experts);
        time_products(checker, all, encoding, shape, SB_COUNTS(1, 2, 4, 8));
    }
}

static void fill_cache(sb_case *check, sb_id result, uint32_t first_page, uint32_t depth) {
    for (uint32_t position = 0; position < depth; position += FILL_ROWS) {
        double seconds = 0.0;
        sb_case_add_rows(check, first_page, position, SB_MIN(FILL_ROWS, depth - position));
        check->builder.status = run_once(check, result, &seconds);
        sb_case_next_step(check);
    }
}

static void time_attention(sb_checker *checker, sb_attention_shape shape, attention_load load) {
    char name[96];
    snprintf(name, sizeof name, "time attention heads=%u/%u width=%u depth=%u rows=%ux%u%s", shape.heads,
             shape.key_heads, shape.head_width, load.depth, load.sequences, load.rows,
             load.bidirectional ? " bidirectional" : "");
    shape.bidirectional = load.bidirectional;
    if (!sb_check_wanted(checker, name))
        return;
    const uint32_t pages = SB_DIVIDE_UP(load.depth + load.rows, SB_BLOCK_KEYS);
    sb_case check;
    sb_case_start(&check, checker, SB_MAX(FILL_ROWS, load.sequences * load.rows), load.sequences * pages,
                  name);
    const sb_attention_op op =
        sb_case_attention(&check, shape, SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_NORMAL);
    sb_id result = SB_NONE;
    for (uint32_t i = 0; i < load.ops; i++)
        result = sb_attention(&check.builder, op);
    sb_keep(&check.builder, result);
    for (uint32_t sequence = 0; sequence < load.sequences; sequence++)
        fill_cache(&check, result, sequence * pages, load.depth);
    for (uint32_t sequence = 0; sequence < load.sequences; sequence++)
        sb_case_add_rows(&check, sequence * pages, load.depth, load.rows);
    const double keys_and_values = 2.0 * load.sequences * shape.head_width;
    const double pairs = load.rows * (load.depth + (load.bidirectional ? load.rows : (load.rows + 1) / 2.0));
    report_step(&check, result, load.ops,
                (samebits_check_result){.name = name,
                                        .operations = 2.0 * keys_and_values * shape.heads * pairs,
                                        .bytes = keys_and_values * shape.key_heads *
                                                 (load.depth + load.rows) * sizeof(int16_t)});
    sb_case_release(&check);
}

/* A convolution's time includes the quantizing of its input. */
static void time_picture(sb_checker *checker, bool conv, uint32_t side, uint32_t channels) {
    char name[96];
    snprintf(name, sizeof name, "time %s channels=%u pixels=%ux%u", conv ? "conv 3x3" : "group norm",
             channels, side, side);
    if (!sb_check_wanted(checker, name))
        return;
    sb_case check;
    sb_case_start(&check, checker, side, 0, name);
    const sb_id input = sb_case_fill(&check, sb_host_pixels(&check.builder, channels, side), SB_ROWS_NORMAL);
    const sb_taps taps = {.input = {side, 0}, .y = {3, 1, 1}, .x = {3, 1, 1}};
    const sb_id weight = sb_case_vector(&check, channels);
    const sb_group_norm_op norm = {input, taps.input, 32, 1e-6f, weight, weight, SB_SILU, SB_NONE};
    const sb_id result =
        conv ? sb_case_conv(&check, input, taps, channels, SB_WEIGHTS_ORDINARY, (sb_product){0})
             : sb_group_norm(&check.builder, norm);
    sb_case_add_picture(&check, side, side);
    const double values = (double)side * side * channels;
    report_step(&check, sb_keep(&check.builder, result), 1,
                (samebits_check_result){.name = name,
                                        .operations = conv ? 2 * 9 * values * channels : 0,
                                        .bytes = 2 * values * sizeof(float)});
    sb_case_release(&check);
}

void sb_check_timings(sb_checker *checker) {
    const sizes *all = checker->device->traits.wants_large_steps ? &gpu_sizes : &cpu_sizes;
    for (size_t i = 0; sb_encoding_at(i); i++) {
        const sb_encoding *encoding = sb_encoding_at(i);
        time_matrix(checker, all, encoding, all->feed_forward, all->width);
        if (encoding == &sb_encoding_q4_k || encoding == &sb_encoding_q6_k || encoding == &sb_encoding_q8_0) {
            time_matrix(checker, all, encoding, all->width, all->width);
            time_matrix(checker, all, encoding, all->width, all->feed_forward);
        }
    }
    time_deepseek_v4(checker, all, &sb_encoding_f16);
    time_deepseek_v4(checker, all, &sb_encoding_q8_0);
    for (const attention_load *load = all->loads; load->ops; load++)
        time_attention(checker, all->attention, *load);
    time_attention(checker, (sb_attention_shape){1, 1, SB_MAX_PLAIN_HEAD_WIDTH, .rope = SB_ROPE_NONE},
                   (attention_load){1, 0, all->plain_rows, 1, true});
    for (uint32_t shrink = 1; shrink <= 4; shrink *= 2)
        time_picture(checker, true, all->picture_side / shrink, 128 * shrink);
    time_picture(checker, false, all->picture_side, 128);
}
