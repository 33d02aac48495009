/* Checks attention over shapes, schedules of steps and difficult contents. */
#include "check/cases/attention.h"

#include "base/sizes.h"

#include <stdio.h>

#define MAX_SEQUENCES 40

typedef struct contents {
    const char *name;
    sb_row_kind queries;
    sb_row_kind keys;
    sb_row_kind values;
} contents;

/* A lone sequence takes `counts` rows in each step. Of several, each takes from 1 to that many. */
typedef struct schedule {
    const char *name;
    uint32_t sequences;
    uint32_t counts[20];
    bool stale; /* sequences of NaN have used every page before */
} schedule;

static const contents ordinary = {"", SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_OUTLIERS};

static const schedule brief = {"brief", 1, {67, 1, 5, 1}, false};
static const schedule edges = {"edges", 1, {1, 2, 59, 1, 1, 1, 1, 61, 2, 8, 17, 1}, true};
static const schedule whole_blocks = {"whole-blocks", 1, {64, 1, 63, 128, 1}, false};
static const schedule long_prefill = {"prefill", 1, {260, 1, 33, 1, 4}, true};
static const schedule deep = {"deep", 1, {512, 1, 510, 1, 1, 70, 1, 3, 9, 1}, true};
static const schedule very_deep = {"very-deep", 1, {2100, 1, 2100, 1, 2, 1}, false};
static const schedule few = {"3-sequences", 3, {100, 1, 70, 2, 1, 20, 1}, true};
static const schedule many = {"37-sequences", 37, {1, 9, 1, 66, 1, 2, 1}, true};
static const schedule apart = {"apart", 3, {66, 1, 2}, false};

/* It decodes past the few blocks that a GPU walks without spreading them. */
static const schedule far = {"far", 1, {200, 1, 70, 1, 3}, true};

sb_attention_op sb_case_attention(sb_case *check, sb_attention_shape shape, sb_row_kind queries,
                                  sb_row_kind keys, sb_row_kind values) {
    sb_attention_op op = {.heads = shape.heads,
                          .key_heads = shape.key_heads,
                          .head_width = shape.head_width,
                          .window = shape.window,
                          .mode = shape.bidirectional ? SB_ATTEND_BIDIRECTIONAL : SB_ATTEND_CAUSAL,
                          .score_scale = SB_LOG2_E * sb_rsqrt((float)shape.head_width)};
    op.queries = sb_case_rows(check, shape.heads * shape.head_width, queries);
    op.keys = sb_case_rows(check, shape.key_heads * shape.head_width, keys);
    op.values = shape.latent ? op.keys : sb_case_rows(check, shape.key_heads * shape.head_width, values);
    if (shape.latent) {
        op.rotated_queries = sb_case_rows(check, shape.heads * SB_ROTATED_WIDTH, queries);
        op.rotated_keys = sb_case_rows(check, SB_ROTATED_WIDTH, values);
    }
    const uint32_t rotated = shape.latent ? SB_ROTATED_WIDTH : shape.head_width;
    if (shape.rope != SB_ROPE_NONE)
        op.rope.pairs = shape.rope == SB_ROPE_PARTIAL ? rotated / 4 - 1 : rotated / 2;
    op.rope.split = shape.rope == SB_ROPE_SPLIT || (shape.rope == SB_ROPE_PARTIAL && shape.heads % 2);
    for (uint32_t i = 0; i < op.rope.pairs; i++)
        op.rope.frequencies[i] = sb_random_next(&check->random) >> (2 + i / 4 % 32);
    if (shape.interleaved) {
        op.rope.interleaved = true;
        op.rope.axis_pairs[1] = op.rope.pairs / 3;
        op.rope.axis_pairs[2] = op.rope.pairs / 4;
        op.rope.axis_pairs[0] = op.rope.pairs - op.rope.axis_pairs[1] - op.rope.axis_pairs[2];
    }
    op.sees_ahead = shape.sees_ahead;
    check->builder.narrow_caches = shape.narrow;
    if (shape.normed) {
        if (!shape.latent)
            op.query_norm = (sb_norm){SB_NORM_RMS, 1e-6f, sb_case_vector(check, shape.head_width), SB_NONE};
        op.key_norm = (sb_norm){SB_NORM_RMS, 1e-2f, sb_case_vector(check, shape.head_width), SB_NONE};
        op.rope.amplitude = 1.19f;
    }
    op.sinks = shape.sinks ? sb_case_vector_of(check, shape.heads, SB_ROWS_OUTLIERS) : SB_NONE;
    return op;
}

static uint32_t rows_of(const schedule *plan, uint32_t step, uint32_t sequence) {
    sb_random random = step * MAX_SEQUENCES + sequence;
    const uint32_t most = plan->counts[step];
    return sequence == 0 ? most : sequence % 3 == 1 ? 1 : 1 + sb_random_below(&random, most);
}

static uint32_t pages_of_each(const schedule *plan) {
    uint32_t length = 0;
    for (uint32_t step = 0; plan->counts[step]; step++)
        length += plan->counts[step];
    return SB_DIVIDE_UP(length, SB_BLOCK_KEYS);
}

static uint32_t most_rows(const schedule *plan) {
    uint32_t most = plan->stale ? SB_BLOCK_KEYS : 0;
    for (uint32_t step = 0; plan->counts[step]; step++) {
        uint32_t rows = 0;
        for (uint32_t sequence = 0; sequence < plan->sequences; sequence++)
            rows += rows_of(plan, step, sequence);
        most = SB_MAX(most, rows);
    }
    return most;
}

static void leave_stale_pages(sb_case *check) {
    const bool may_overflow = check->may_overflow;
    sb_case_input inputs[SB_CASE_INPUTS];
    memcpy(inputs, check->inputs, sizeof inputs);
    for (uint32_t i = 0; i < check->input_count; i++)
        check->inputs[i].kind = SB_ROWS_NAN;
    check->may_overflow = true;
    const sb_limits limits = check->runner.program.limits;
    for (uint32_t page = 0; page < limits.pages; page++) {
        sb_case_add_rows(check, page, 0, SB_BLOCK_KEYS);
        if (page + 1 == limits.pages || check->runner.step.rows + SB_BLOCK_KEYS > limits.rows)
            sb_case_compare(check);
    }
    memcpy(check->inputs, inputs, sizeof inputs);
    check->may_overflow = may_overflow;
}

/* Only ops with axes, or that see ahead, read these. They are drawn apart, so that they change no input. */
static void add_picture_rows(sb_case *check, sb_sequence_rows added) {
    sb_random random = check->rows_run + check->runner.step.rows;
    const uint32_t first = check->runner.step.rows * SB_ROPE_AXES;
    added.last_seen = added.position + added.rows - 1 - sb_random_below(&random, added.rows) / 2;
    sb_case_add(check, added);
    for (uint32_t i = first; sb_case_ok(check) && i < first + added.rows * SB_ROPE_AXES; i++) {
        check->runner.coordinates[i] = sb_random_below(&random, 1500);
        check->runner.group_coordinates[i] = sb_random_below(&random, 1500);
    }
}

/* The sequences change places from step to step. */
static void follow(sb_case *check, const schedule *plan) {
    uint32_t lengths[MAX_SEQUENCES] = {0};
    if (plan->stale)
        leave_stale_pages(check);
    for (uint32_t step = 0; plan->counts[step]; step++) {
        for (uint32_t i = 0; i < plan->sequences; i++) {
            const uint32_t sequence = (i + step) % plan->sequences;
            const uint32_t rows = rows_of(plan, step, sequence);
            add_picture_rows(
                check, sb_case_sequence(check, sequence * pages_of_each(plan), lengths[sequence], rows));
            lengths[sequence] += rows;
        }
        sb_case_compare(check);
    }
}

static void check_attention(sb_checker *checker, sb_attention_shape shape, const schedule *plan,
                            const contents *data) {
    static const char *const rope_names[] = {"none", "adjacent", "split", "partial"};
    char window[24] = "";
    if (shape.window)
        snprintf(window, sizeof window, " window=%u", shape.window);
    sb_case check;
    if (!sb_case_begin(&check, checker, most_rows(plan), plan->sequences * pages_of_each(plan),
                       "attention%s heads=%u/%u width=%u rope=%s%s%s%s%s%s%s%s%s%s %s%s%s",
                       shape.narrow ? " q8-cache" : "", shape.heads, shape.key_heads, shape.head_width,
                       rope_names[shape.rope], window, shape.bidirectional ? " bidirectional" : "",
                       shape.normed ? " normed" : "", shape.sinks ? " sinks" : "",
                       shape.latent ? " latent" : "", shape.borrowed ? " borrowed" : "",
                       shape.frees_pages ? " freeing" : "", shape.interleaved ? " interleaved axes" : "",
                       shape.sees_ahead ? " ahead" : "", plan->name, plan->stale ? " stale" : "", data->name))
        return;
    sb_attention_op op = sb_case_attention(&check, shape, data->queries, data->keys, data->values);
    op.cache = sb_add_cache(&check.builder, 0);
    sb_attention(&check.builder, op);
    if (shape.borrowed) {
        op.queries = sb_case_rows(&check, shape.heads * shape.head_width, data->queries);
        op.keys = op.values = SB_NONE;
        op.borrows_keys = true;
        sb_attention(&check.builder, op);
    }
    if (shape.frees_pages)
        sb_use_window_class(&check.runner.program, check.runner.program.limits.pages);
    follow(&check, plan);
    sb_case_end(&check);
}

static void check_shapes(sb_checker *checker) {
    static const sb_attention_shape shapes[] = {
        {1, 1, 64, .rope = SB_ROPE_NONE},    {3, 3, 8, .rope = SB_ROPE_ADJACENT},
        {3, 1, 48, .rope = SB_ROPE_SPLIT},   {9, 3, 64, .rope = SB_ROPE_ADJACENT},
        {4, 1, 80, .rope = SB_ROPE_PARTIAL}, {7, 1, 100, .rope = SB_ROPE_PARTIAL},
        {2, 2, 100, .rope = SB_ROPE_SPLIT},  {8, 2, 128, .rope = SB_ROPE_ADJACENT},
        {8, 1, 128, .rope = SB_ROPE_SPLIT},  {32, 1, 48, .rope = SB_ROPE_ADJACENT}};
    for (size_t i = 0; i < SB_COUNT(shapes); i++) {
        check_attention(checker, shapes[i], &brief, &ordinary);
        check_attention(checker, shapes[i], &edges, &ordinary);
    }
    check_attention(checker, (sb_attention_shape){32, 8, 128, .rope = SB_ROPE_ADJACENT}, &long_prefill,
                    &ordinary);
    check_attention(checker, (sb_attention_shape){2, 1, 64, .rope = SB_ROPE_ADJACENT}, &very_deep, &ordinary);
}

static void check_schedules(sb_checker *checker) {
    static const sb_attention_shape shapes[] = {{4, 1, 128, .rope = SB_ROPE_ADJACENT},
                                                {2, 2, 64, .rope = SB_ROPE_NONE}};
    static const schedule *const plans[] = {&whole_blocks, &long_prefill, &deep, &few, &many};
    for (size_t i = 0; i < SB_COUNT(shapes); i++)
        for (size_t k = 0; k < SB_COUNT(plans); k++)
            check_attention(checker, shapes[i], plans[k], &ordinary);
}

static void check_contents(sb_checker *checker) {
    static const contents all[] = {{" large-scores", SB_ROWS_LARGE, SB_ROWS_LARGE, SB_ROWS_LARGE},
                                   {" spikes", SB_ROWS_ONES, SB_ROWS_SPIKES, SB_ROWS_NORMAL},
                                   {" rising", SB_ROWS_ONES, SB_ROWS_RISING, SB_ROWS_NORMAL},
                                   {" falling", SB_ROWS_ONES, SB_ROWS_FALLING, SB_ROWS_UNEVEN},
                                   {" extreme", SB_ROWS_NORMAL, SB_ROWS_EXTREME, SB_ROWS_EXTREME},
                                   {" extreme-queries", SB_ROWS_EXTREME, SB_ROWS_ONES, SB_ROWS_ONES},
                                   {" tiny", SB_ROWS_SMALL, SB_ROWS_SMALL, SB_ROWS_SMALL},
                                   {" zero-values", SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_ZERO},
                                   {" overflowing-queries", SB_ROWS_OVERFLOW, SB_ROWS_NORMAL, SB_ROWS_NORMAL},
                                   {" non-finite-key", SB_ROWS_NORMAL, SB_ROWS_RARE_NAN, SB_ROWS_NORMAL},
                                   {" non-finite-value", SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_RARE_NAN}};
    for (size_t i = 0; i < SB_COUNT(all); i++) {
        check_attention(checker, (sb_attention_shape){2, 1, 64, .rope = SB_ROPE_NONE}, &long_prefill,
                        &all[i]);
        check_attention(checker, (sb_attention_shape){2, 2, 128, .rope = SB_ROPE_NONE}, &edges, &all[i]);
        check_attention(checker, (sb_attention_shape){1, 1, 256, .rope = SB_ROPE_NONE, .window = 20}, &edges,
                        &all[i]);
        check_attention(checker, (sb_attention_shape){1, 1, 64, .rope = SB_ROPE_SPLIT, .normed = true},
                        &brief, &all[i]);
    }
}

static void check_options(sb_checker *checker) {
    static const sb_attention_shape shapes[] = {
        {8, 1, 128, .rope = SB_ROPE_SPLIT, .normed = true},
        {3, 3, 80, .rope = SB_ROPE_PARTIAL, .normed = true},
        {2, 2, 8, .rope = SB_ROPE_NONE, .normed = true},
        {4, 2, 256, .rope = SB_ROPE_SPLIT, .window = 70, .normed = true},
        {2, 1, 256, .rope = SB_ROPE_ADJACENT},
        {3, 1, 130, .rope = SB_ROPE_PARTIAL},
        {1, 1, 64, .rope = SB_ROPE_NONE, .window = 1},
        {1, 1, 128, .rope = SB_ROPE_ADJACENT, .window = 7},
        {4, 1, 128, .rope = SB_ROPE_ADJACENT, .window = 64},
        {2, 2, 64, .rope = SB_ROPE_NONE, .bidirectional = true},
        {3, 1, 128, .rope = SB_ROPE_ADJACENT, .bidirectional = true}};
    for (size_t i = 0; i < SB_COUNT(shapes); i++) {
        check_attention(checker, shapes[i], &edges, &ordinary);
        check_attention(checker, shapes[i], &few, &ordinary);
    }
    static const sb_attention_shape far_windows[] = {{2, 1, 64, .rope = SB_ROPE_ADJACENT, .window = 129},
                                                     {1, 1, 128, .rope = SB_ROPE_NONE, .window = 513},
                                                     {2, 1, 256, .rope = SB_ROPE_SPLIT, .window = 300}};
    for (size_t i = 0; i < SB_COUNT(far_windows); i++)
        check_attention(checker, far_windows[i], &deep, &ordinary);
}

static void check_two_sided_windows(sb_checker *checker) {
    static const sb_attention_shape shapes[] = {
        {2, 2, 64, .rope = SB_ROPE_SPLIT, .window = 65, .bidirectional = true},
        {3, 1, 256, .rope = SB_ROPE_SPLIT, .window = 9, .bidirectional = true, .normed = true},
        {1, 1, 128, .rope = SB_ROPE_NONE, .window = 1, .bidirectional = true}};
    for (size_t i = 0; i < SB_COUNT(shapes); i++)
        check_attention(checker, shapes[i], i ? &few : &long_prefill, &ordinary);
}

static void check_decoders(sb_checker *checker) {
    enum { WIDEST = SB_MAX_PLAIN_HEAD_WIDTH };
    static const sb_attention_shape shapes[] = {
        {8, 1, 64, .rope = SB_ROPE_SPLIT, .sinks = true},
        {2, 1, 64, .rope = SB_ROPE_SPLIT, .window = 128, .sinks = true, .frees_pages = true},
        {2, 1, 256, .rope = SB_ROPE_SPLIT, .window = 70, .normed = true, .borrowed = true,
         .frees_pages = true},
        {2, 1, 256, .rope = SB_ROPE_SPLIT, .window = 70, .frees_pages = true, .sees_ahead = true},
        {2, 1, 128, .rope = SB_ROPE_SPLIT, .interleaved = true, .sees_ahead = true},
        {2, 1, WIDEST, .rope = SB_ROPE_SPLIT, .normed = true, .borrowed = true},
        {3, 1, WIDEST, .rope = SB_ROPE_ADJACENT, .normed = true, .latent = true}};
    for (size_t i = 0; i < SB_COUNT(shapes); i++) {
        check_attention(checker, shapes[i], &far, &ordinary);
        check_attention(checker, shapes[i], &apart, &ordinary);
    }
    check_attention(checker,
                    (sb_attention_shape){4, 2, 300, .rope = SB_ROPE_PARTIAL, .window = 40, .sinks = true},
                    &far, &ordinary);
    check_attention(checker, (sb_attention_shape){20, 1, WIDEST, .rope = SB_ROPE_SPLIT, .latent = true},
                    &brief, &ordinary);
    static const contents hard[] = {
        {" outliers", SB_ROWS_LARGE, SB_ROWS_OUTLIERS, SB_ROWS_SPIKES},
        {" extreme", SB_ROWS_NORMAL, SB_ROWS_EXTREME, SB_ROWS_SMALL},
        {" non-finite-latent", SB_ROWS_NORMAL, SB_ROWS_RARE_NAN, SB_ROWS_NORMAL},
        {" non-finite-rotated", SB_ROWS_NORMAL, SB_ROWS_NORMAL, SB_ROWS_RARE_NAN}};
    for (size_t i = 0; i < SB_COUNT(hard); i++)
        check_attention(checker, (sb_attention_shape){1, 1, WIDEST, .rope = SB_ROPE_ADJACENT, .latent = true},
                        &brief, &hard[i]);
}

/* The widths give Hadamard transforms of one, some and all of a head's elements. */
static void check_narrow_caches(sb_checker *checker) {
    static const sb_attention_shape shapes[] = {
        {4, 1, 128, .rope = SB_ROPE_ADJACENT, .narrow = true},
        {3, 1, 64, .rope = SB_ROPE_SPLIT, .window = 100, .sinks = true, .frees_pages = true, .narrow = true},
        {2, 2, 96, .rope = SB_ROPE_SPLIT, .normed = true, .narrow = true},
        {2, 1, 256, .rope = SB_ROPE_SPLIT, .borrowed = true, .sees_ahead = true, .narrow = true},
        {2, 1, SB_MAX_PLAIN_HEAD_WIDTH, .rope = SB_ROPE_SPLIT, .normed = true, .narrow = true}};
    for (size_t i = 0; i < SB_COUNT(shapes); i++) {
        check_attention(checker, shapes[i], &far, &ordinary);
        check_attention(checker, shapes[i], &apart, &ordinary);
    }
    static const contents hard[] = {{" extreme", SB_ROWS_NORMAL, SB_ROWS_EXTREME, SB_ROWS_EXTREME},
                                    {" ones", SB_ROWS_ONES, SB_ROWS_ONES, SB_ROWS_ONES},
                                    {" non-finite-key", SB_ROWS_NORMAL, SB_ROWS_RARE_NAN, SB_ROWS_ZERO}};
    static const uint32_t widths[] = {40, 33, 134};
    for (size_t i = 0; i < SB_COUNT(hard); i++)
        check_attention(checker, (sb_attention_shape){1, 1, widths[i], .narrow = true}, &brief, &hard[i]);
}

/* A GPU folds so many blocks in several rounds. Filling them would take scalar minutes, so most keys are the
 * zeros of new pages. */
static void check_scattered_keys(sb_checker *checker) {
    enum { STRIDE = 2500, STEPS = 15 };
    sb_case check;
    if (!sb_case_begin(&check, checker, 1, STRIDE * STEPS / SB_BLOCK_KEYS + 1, "attention to scattered keys"))
        return;
    const sb_attention_shape shape = {2, 1, 64, .rope = SB_ROPE_SPLIT};
    sb_attention(&check.builder,
                 sb_case_attention(&check, shape, SB_ROWS_NORMAL, SB_ROWS_OUTLIERS, SB_ROWS_NORMAL));
    for (uint32_t step = 1; step <= STEPS; step++) {
        sb_case_add_rows(&check, 0, step * STRIDE, 1);
        sb_case_compare(&check);
    }
    sb_case_end(&check);
}

void sb_check_attention(sb_checker *checker) {
    check_scattered_keys(checker);
    check_narrow_caches(checker);
    check_two_sided_windows(checker);
    check_decoders(checker);
    check_shapes(checker);
    check_schedules(checker);
    check_contents(checker);
    check_options(checker);
}

/* ---- Sparse attention ---- */

typedef struct index_shape {
    uint32_t heads, head_width, groups;
    sb_row_kind kind;
} index_shape;

static void check_sparse(sb_checker *checker, sb_attention_shape shape, index_shape sizes,
                         const schedule *plan, const char *name) {
    sb_case check;
    if (!sb_case_begin(&check, checker, most_rows(plan), plan->sequences * pages_of_each(plan),
                       "sparse%s heads=%u/%u width=%u index=%ux%u groups=%u %s%s",
                       shape.narrow ? " q8-cache" : "", shape.heads, shape.key_heads, shape.head_width,
                       sizes.heads, sizes.head_width, sizes.groups, plan->name, name))
        return;
    sb_attention_op op = sb_case_attention(&check, shape, ordinary.queries, ordinary.keys, ordinary.values);
    sb_index_op index = {.heads = sizes.heads,
                         .head_width = sizes.head_width,
                         .epsilon = 1e-6f,
                         .rope = op.rope,
                         .groups = sizes.groups};
    index.rope.pairs = SB_MIN(index.rope.pairs, sizes.head_width / 2);
    index.queries = sb_case_rows(&check, sizes.heads * sizes.head_width, sizes.kind);
    index.keys = sb_case_rows(&check, sizes.head_width, sizes.kind);
    index.query_norm = sb_case_vector(&check, sizes.head_width);
    index.key_norm = sb_case_vector(&check, sizes.head_width);
    op.chosen = sb_choose_keys(&check.builder, index);
    sb_attention(&check.builder, op);
    follow(&check, plan);
    sb_case_end(&check);
}

/* With one head, half of all scores are zero, and so tie. */
void sb_check_sparse(sb_checker *checker) {
    const sb_attention_shape real = {16, 2, 256, SB_ROPE_PARTIAL, .normed = true},
                             small = {2, 1, 32, .rope = SB_ROPE_SPLIT};
    check_sparse(checker, real, (index_shape){4, 256, 17, SB_ROWS_NORMAL}, &edges, "");
    check_sparse(checker, (sb_attention_shape){3, 1, 100, .rope = SB_ROPE_PARTIAL, .interleaved = true},
                 (index_shape){5, 128, 16, SB_ROWS_UNEVEN}, &few, " uneven");
    check_sparse(checker, (sb_attention_shape){40, 1, 48, .rope = SB_ROPE_SPLIT},
                 (index_shape){32, 32, 3, SB_ROWS_NORMAL}, &brief, "");
    check_sparse(checker, (sb_attention_shape){2, 1, 256, .rope = SB_ROPE_SPLIT, .narrow = true},
                 (index_shape){1, 128, 50, SB_ROWS_NORMAL}, &far, "");
    check_sparse(checker, small, (index_shape){1, 32, 1, SB_ROWS_NORMAL}, &many, "");
    check_sparse(checker, small, (index_shape){1, 64, 100, SB_ROWS_NORMAL}, &deep, " ties");
    check_sparse(checker, small, (index_shape){2, 32, 5, SB_ROWS_ZERO}, &brief, " all alike");
    check_sparse(checker, small, (index_shape){2, 96, 7, SB_ROWS_OVERFLOW}, &long_prefill, " overflow");
    check_sparse(checker, small, (index_shape){4, 32, 512, SB_ROWS_NORMAL}, &very_deep, "");
}
