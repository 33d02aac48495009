/* A back end that lacks a feature refuses the ops that need it, by name, and never compiles them.
 * tests/project/test_op_fields.py checks that every field of an op is either tried here or always needed. */
#include "backend/backends.h"
#include "program/builder.h"
#include "unit.h"

#include <stdio.h>

enum { ROWS = 1, PIXELS, FIXED, WIDE };

static sb_buffer buffers[] = {{.per_row = 1},
                              {.per_row = 4},
                              {.domain = SB_FIXED, .per_row = 9},
                              {.operand = SB_OPERAND_WIDE, .per_row = 1}};
static const sb_features core = {{SB_CORE_FEATURES(SB_SUPPORTS)}};
static sb_features tried;
static unsigned compiled;

static sb_status count_compile(void *loaded, const sb_program *program, void **executable, sb_error *error) {
    (void)loaded, (void)program, (void)executable, (void)error;
    compiled++;
    return SAMEBITS_OK;
}

static sb_status reserve(void *executable, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    (void)cache_class;
    (void)executable, (void)pages, (void)error;
    return SAMEBITS_OK;
}

static sb_status compile_on_mock(sb_features features, sb_op op, sb_error *error) {
    const sb_backend mock = {
        .name = "mock", .features = features, .compile = count_compile, .reserve = reserve};
    const sb_program program = {.ops = &op, .op_count = 1, .buffers = buffers, .buffer_count = WIDE};
    const unsigned before = compiled;
    void *executable = NULL;
    const sb_status status = sb_compile(&(sb_device){.backend = &mock}, NULL, &program, &executable, error);
    assert_int_equal(compiled - before, status == SAMEBITS_OK);
    return status;
}

static sb_features all_but(sb_feature lack) {
    sb_features features = {{SB_FEATURES(SB_SUPPORTS)}};
    features.has[lack] = false;
    return features;
}

static void assert_needs(sb_op op, sb_feature feature) {
#define NAME(name, text) text,
    static const char *const names[] = {SB_FEATURES(NAME)};
    sb_error error;
    char expected[sizeof error.message];
    snprintf(op.label, sizeof op.label, "layer 3 attention");
    snprintf(expected, sizeof expected,
             "layer 3 attention: the mock device does not support %s; use another device", names[feature]);
    assert_int_equal(compile_on_mock(all_but(feature), op, &error), SAMEBITS_ERROR_UNSUPPORTED);
    assert_string_equal(error.message, expected);
    if (!core.has[feature])
        assert_int_equal(compile_on_mock(core, op, NULL), SAMEBITS_ERROR_UNSUPPORTED);
    tried.has[feature] = true;
}

/* Setting the field is what makes the op need the feature. */
#define TRY(plain, field, value, feature)                                                                    \
    do {                                                                                                     \
        sb_op changed = plain;                                                                               \
        OK(compile_on_mock(all_but(SB_FEATURE_##feature), changed, NULL));                                   \
        changed.field = value;                                                                               \
        assert_needs(changed, SB_FEATURE_##feature);                                                         \
    } while (0)

#define OP(...) ((sb_op){.kind = SB_OP_##__VA_ARGS__})

static void each_kind_is_a_feature(void **state) {
    (void)state;
    for (sb_op_kind kind = SB_OP_GATHER; kind <= SB_OP_RELATIVE; kind++)
        assert_needs((sb_op){.kind = kind}, SB_FEATURE_GATHER + kind);
    assert_needs(OP(DELTA), SB_FEATURE_DELTA);
    assert_needs(OP(JOIN), SB_FEATURE_STREAMS);
    assert_needs(OP(SPREAD), SB_FEATURE_STREAMS);
    assert_needs(OP(MATCH), SB_FEATURE_STREAMS);
    assert_needs(OP(CAUSAL_CONV), SB_FEATURE_CAUSAL_CONV);
    assert_needs(OP(INDEX), SB_FEATURE_SPARSE);
}

static void fields_of_row_ops(void **state) {
    (void)state;
    const sb_op gather = OP(GATHER, .gather.scale = 1), last = OP(POOL, .pool.pooling = SB_POOL_LAST);
    TRY(gather, gather.index, SB_BY_POSITION, BY_POSITION);
    TRY(gather, gather.index, SB_BY_TOKEN_TYPE, BY_TOKEN_TYPE);
    TRY(gather, gather.scale, 2, GATHER_SCALE);
    TRY(gather, gather.addend, ROWS, RESIDUAL);
    TRY(OP(NORM), norm.norm.kind, SB_NORM_RMS, RMS_NORM);
    TRY(OP(NORM), norm.norm.bias, 1, BIAS);
    TRY(OP(NORM), norm.residual, ROWS, RESIDUAL);
    TRY(OP(NORM), norm.output, PIXELS, PIXELS);
    TRY(OP(NORM), norm.output, FIXED, FIXED_ROWS);
    TRY(OP(NORM), norm.streams, 4, STREAMS);
    TRY(OP(CAUSAL_CONV), causal_conv.activation, SB_SILU, SILU);
    TRY(OP(CAUSAL_CONV), causal_conv.residual, ROWS, RESIDUAL);
    TRY(OP(MIX), mix.input, ROWS, ROW_WEIGHTS);
    TRY(OP(MIX), mix.residual, ROWS, RESIDUAL);
    TRY(last, pool.pooling, SB_POOL_MEAN, MEAN_POOLING);
    TRY(OP(POOL), pool.pooling, SB_POOL_FIRST, FIRST_POOLING);
    TRY(OP(POOL), pool.pooling, SB_POOL_LAST, LAST_POOLING);
    TRY(OP(ACTIVATE), activate.residual, ROWS, RESIDUAL);
    TRY(OP(ACTIVATE), activate.lowest, -1, CLAMPS);
    TRY(OP(ACTIVATE), activate.highest, 1, CLAMPS);
    for (sb_activation each = SB_SILU; each <= SB_ABSOLUTE; each++)
        assert_needs(OP(ACTIVATE, .activate.activation = each), SB_FEATURE_SILU + each - SB_SILU);
    TRY(OP(ACTIVATE), activate.activation, SB_CLAMPED_SWISH, CLAMPED_GATE);
    TRY(OP(ACTIVATE), activate.activation, SB_CLAMPED_LINEAR, CLAMPED_GATE);
    TRY(OP(ACTIVATE), activate.activation, SB_SOFT_CAP, SOFT_CAP);
}

static void fields_of_routes(void **state) {
    (void)state;
    const sb_op scored = OP(ROUTE, .route.scores = ROWS);
    TRY(scored, route.scores, SB_NONE, FIXED_ROUTES);
    TRY(scored, route.sigmoid, true, OTHER_ROUTING);
    TRY(scored, route.unnormalized, true, OTHER_ROUTING);
    TRY(scored, route.bias, 1, OTHER_ROUTING);
    TRY(scored, route.scales, 1, OTHER_ROUTING);
    TRY(scored, route.groups, 8, OTHER_ROUTING);
    TRY(scored, route.kept_groups, 4, OTHER_ROUTING);
}

static void fields_of_products(void **state) {
    (void)state;
    const sb_op gated = OP(QUANTIZE, .quantize.input.gate = ROWS);
    const sb_op remainder = OP(QUANTIZE, .quantize.remainder = true);
    TRY(OP(QUANTIZE), quantize.input.gate, ROWS, GATE);
    TRY(OP(QUANTIZE), quantize.input.norm.kind, SB_NORM_LAYER, LAYER_NORM);
    TRY(OP(QUANTIZE), quantize.input.norm.bias, 1, BIAS);
    TRY(OP(QUANTIZE), quantize.input.outputs_only, true, OUTPUTS_ONLY);
    TRY(OP(QUANTIZE), quantize.input.routes, ROWS, EXPERTS);
    TRY(OP(QUANTIZE), quantize.column_scales, 1, COLUMN_SCALES);
    TRY(OP(QUANTIZE), quantize.remainder, true, REMAINDER);
    TRY(gated, quantize.input.norm.kind, SB_NORM_RMS, GATED_NORM);
    TRY(remainder, quantize.output, WIDE, OTHER_REMAINDER);
    TRY(remainder, quantize.input.routes, ROWS, OTHER_REMAINDER);

    const sb_op matmul = OP(MATMUL, .matmul.count = 3),
                routed = OP(MATMUL, .matmul = {.routes = ROWS, .count = 1});
    TRY(matmul, matmul.routes, ROWS, EXPERTS);
    TRY(matmul, matmul.products[0].bias, 1, BIAS);
    TRY(matmul, matmul.products[1].activation, SB_RELU, RELU);
    TRY(matmul, matmul.products[2].residual, ROWS, RESIDUAL);
    TRY(routed, matmul.products[0].bias, 1, EXPERT_BIAS);
    TRY(routed, matmul.products[0].residual, ROWS, EXPERT_RESIDUAL);
}

static void fields_of_picture_ops(void **state) {
    (void)state;
    TRY(OP(CONV), conv.taps.upsample, true, UPSAMPLE);
    TRY(OP(CONV), conv.product.bias, 1, BIAS);
    TRY(OP(CONV), conv.product.activation, SB_GELU_ERF, GELU_ERF);
    TRY(OP(CONV), conv.product.residual, ROWS, RESIDUAL);
    TRY(OP(DEPTHWISE), depthwise.gate, ROWS, GATE);
    TRY(OP(DEPTHWISE), depthwise.taps.upsample, true, UPSAMPLE);
    TRY(OP(DEPTHWISE), depthwise.bias, 1, BIAS);
    TRY(OP(DEPTHWISE), depthwise.activation, SB_TANH, TANH);
    TRY(OP(GROUP_NORM), group_norm.bias, 1, BIAS);
    TRY(OP(GROUP_NORM), group_norm.activation, SB_SILU, SILU);
}

static void fields_of_attention(void **state) {
    (void)state;
    const sb_op plain = OP(ATTENTION, .attention = {.heads = 4, .key_heads = 4, .head_width = 64});
    sb_op encoder = plain, rotated = plain;
    encoder.attention.mode = SB_ATTEND_BIDIRECTIONAL;
    rotated.attention.rope = (sb_rope){.pairs = 32, .amplitude = 1};
    TRY(encoder, attention.mode, SB_ATTEND_CAUSAL, CAUSAL);
    TRY(plain, attention.mode, SB_ATTEND_BIDIRECTIONAL, BIDIRECTIONAL);
    TRY(plain, attention.mode, SB_ATTEND_CROSS, CROSS);
    TRY(plain, attention.mode, SB_ATTEND_STORE, CROSS);
    TRY(plain, attention.key_heads, 2, GROUPED_QUERIES);
    TRY(encoder, attention.head_width, SB_MAX_HEAD_WIDTH + 1, WIDE_HEADS);
    TRY(encoder, attention.scores, ROWS, SCORES);
    TRY(OP(RELATIVE), relative.biases, 1, DISTANCE_BIASES);
    TRY(plain, attention.window, 128, WINDOW);
    TRY(encoder, attention.window, 128, TWO_SIDED_WINDOW);
    TRY(OP(ATTENTION, .attention.mode = SB_ATTEND_CROSS), attention.window, 128, OTHER_WINDOW);
    TRY(plain, attention.head_width, SB_MAX_HEAD_WIDTH + 1, WIDE_DECODER_HEADS);
    TRY(plain, attention.frees_pages, true, WINDOW_CACHE);
    TRY(plain, attention.sees_ahead, true, SEEING_AHEAD);
    TRY(plain, attention.narrow, true, NARROW_CACHE);
    TRY(plain, attention.sinks, 1, SINKS);
    TRY(plain, attention.borrows_keys, true, BORROWED_KEYS);
    TRY(plain, attention.rotated_queries, ROWS, LATENT);
    TRY(plain, attention.rotated_keys, ROWS, LATENT);
    TRY(plain, attention.query_norm.kind, SB_NORM_RMS, HEAD_NORMS);
    TRY(plain, attention.key_norm.kind, SB_NORM_RMS, HEAD_NORMS);
    TRY(plain, attention.key_norm.kind, SB_NORM_LAYER, OTHER_HEAD_NORMS);
    TRY(plain, attention.query_norm.bias, 1, OTHER_HEAD_NORMS);
    TRY(plain, attention.key_norm.bias, 1, OTHER_HEAD_NORMS);
    TRY(plain, attention.rope.pairs, 32, ROPE);
    TRY(rotated, attention.rope.pairs, 16, PARTIAL_ROPE);
    TRY(rotated, attention.rope.split, true, SPLIT_ROPE);
    TRY(rotated, attention.rope.amplitude, 1.2f, SCALED_ROPE);
    TRY(rotated, attention.rope.axis_pairs[0], 8, ROPE_AXES);
    TRY(rotated, attention.rope.interleaved, true, INTERLEAVED_AXES);
}

static void fields_of_sparse_attention(void **state) {
    (void)state;
    const sb_op rotated = OP(INDEX, .index = {.head_width = 64, .rope = {.pairs = 32, .amplitude = 1}});
    TRY(OP(ATTENTION), attention.chosen, ROWS, SPARSE);
    TRY(OP(INDEX), index.rope.pairs, 32, ROPE);
    TRY(rotated, index.rope.split, true, SPLIT_ROPE);
    TRY(rotated, index.rope.amplitude, 1.1f, SCALED_ROPE);
    TRY(rotated, index.rope.axis_pairs[0], 8, INDEX_AXES);
    TRY(rotated, index.rope.interleaved, true, INTERLEAVED_AXES);
}

static void a_new_enumerator_is_refused(void **state) {
    (void)state;
    TRY(OP(ARGMAX), kind, (sb_op_kind)(SB_OP_INDEX + 1), UNNAMED);
    TRY(OP(ACTIVATE), activate.activation, (sb_activation)15, UNNAMED);
    TRY(OP(POOL), pool.pooling, (sb_pooling)3, UNNAMED);
    TRY(OP(NORM), norm.norm.kind, (sb_norm_kind)3, UNNAMED);
    assert_false(sb_backend_scalar.features.has[SB_FEATURE_UNNAMED]);
    assert_false(sb_backend_cpu.features.has[SB_FEATURE_UNNAMED]);
}

/* This runs after the tests above. */
static void every_feature_was_tried(void **state) {
    (void)state;
    for (size_t feature = SB_FEATURE_BASE + 1; feature < SB_FEATURE_COUNT; feature++)
        if (!tried.has[feature])
            fail_msg("no test makes an op need feature %zu", feature);
}

/* A feature added to the core would be claimed by back ends that have never heard of it. */
static void the_core_never_grows(void **state) {
    (void)state;
    size_t count = 0;
    for (size_t feature = 0; feature < SB_FEATURE_COUNT; feature++)
        count += core.has[feature];
    assert_int_equal(count, 56);
}

static void ops_know_their_layers(void **state) {
    (void)state;
    sb_program program = {.limits.rows = 1};
    sb_builder builder = {.program = &program};
    const sb_id rows = sb_host_rows(&builder, 8);
    sb_argmax(&builder, rows);
    sb_label_layer(&builder, "layer", 0, "attention");
    sb_argmax(&builder, rows);
    sb_label_layer(&builder, "block", 7, NULL);
    sb_argmax(&builder, rows);
    sb_label(&builder, "output");
    sb_argmax(&builder, rows);
    OK(builder.status);
    const uint32_t layers[] = {SB_NO_LAYER, 0, 7, SB_NO_LAYER};
    const char *const labels[] = {"", "layer 0 attention", "block 7", "output"};
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(program.ops[i].layer, layers[i]);
        assert_string_equal(program.ops[i].label, labels[i]);
    }
    sb_program_free(&program);
}

static sb_status record_attention(sb_attention_mode first_mode, sb_attention_op second,
                                  sb_cache_class *cache_class) {
    sb_program program = {.limits = {.rows = 1, .pages = 1}};
    sb_builder builder = {.program = &program};
    const sb_id rows = sb_host_rows(&builder, 64);
    second.cache = sb_add_cache(&builder, 0);
    second.heads = second.key_heads = 1;
    second.head_width = 64;
    sb_attention_op first = second;
    first.mode = first_mode;
    first.keys = first.values = rows;
    first.queries = first_mode == SB_ATTEND_STORE ? SB_NONE : rows;
    sb_attention(&builder, first);
    OK(builder.status);
    *cache_class = sb_cache_of(&program, first.cache)->cache_class;
    sb_attention(&builder, second);
    sb_program_free(&program);
    return builder.status;
}

static void modes_must_fit_inputs_and_caches(void **state) {
    (void)state;
    const sb_attention_op cross = {.mode = SB_ATTEND_CROSS, .queries = ROWS}, keyless = {.queries = ROWS};
    sb_cache_class cache_class;
    OK(record_attention(SB_ATTEND_STORE, cross, &cache_class));
    assert_int_equal(cache_class, SB_CACHE_CROSS);
    assert_int_equal(record_attention(SB_ATTEND_CAUSAL, cross, &cache_class), SAMEBITS_ERROR_UNSUPPORTED);
    assert_int_equal(cache_class, SB_CACHE_PAGED);
    assert_int_equal(record_attention(SB_ATTEND_CAUSAL, keyless, &cache_class), SAMEBITS_ERROR_UNSUPPORTED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_is_a_feature),     cmocka_unit_test(fields_of_row_ops),
        cmocka_unit_test(fields_of_routes),           cmocka_unit_test(fields_of_products),
        cmocka_unit_test(fields_of_picture_ops),      cmocka_unit_test(fields_of_attention),
        cmocka_unit_test(fields_of_sparse_attention), cmocka_unit_test(a_new_enumerator_is_refused),
        cmocka_unit_test(every_feature_was_tried),    cmocka_unit_test(the_core_never_grows),
        cmocka_unit_test(ops_know_their_layers),      cmocka_unit_test(modes_must_fit_inputs_and_caches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
