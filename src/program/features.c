/* Finds the features that an op needs. tests/project/test_op_fields.py fails on a field that has none. */
#include "program/features.h"

#include "base/sizes.h"

#define F(name) SB_FEATURE_##name
#define NEED(name, condition) (needs->has[F(name)] |= (bool)(condition))

/* Takes an enumerator's feature from a list in the enumeration's order. One beyond the list is refused. */
#define NEED_ONE_OF(value, ...)                                                                              \
    (needs->has[(size_t)(value) < SB_COUNT(LIST(__VA_ARGS__)) ? LIST(__VA_ARGS__)[value] : F(UNNAMED)] = true)
#define LIST(...) ((const sb_feature[]){__VA_ARGS__})

static void need_norm(sb_features *needs, const sb_norm *norm) {
    NEED_ONE_OF(norm->kind, F(BASE), F(RMS_NORM), F(LAYER_NORM));
    NEED(BIAS, norm->bias);
}

static void need_epilogue(sb_features *needs, sb_id bias, sb_activation activation, sb_id residual) {
    NEED(BIAS, bias);
    NEED_ONE_OF(activation, F(BASE), F(SILU), F(GELU_TANH), F(GELU_ERF), F(RELU), F(SIGMOID), F(TANH),
                F(SQRT), F(NEGATE), F(ABSOLUTE), F(CLAMPED_GATE), F(CLAMPED_GATE), F(SOFT_CAP));
    NEED(RESIDUAL, residual);
}

static void need_product(sb_features *needs, const sb_product *product, sb_id routes) {
    need_epilogue(needs, product->bias, product->activation, product->residual);
    NEED(EXPERTS, routes);
    NEED(EXPERT_BIAS, routes && product->bias);
    NEED(EXPERT_RESIDUAL, routes && product->residual);
}

static void need_quantize(sb_features *needs, const sb_quantize_op *quantize, sb_operand operand) {
    const sb_input *input = &quantize->input;
    need_norm(needs, &input->norm);
    NEED(GATE, input->gate);
    NEED(GATED_NORM, input->gate && input->norm.kind);
    NEED(OUTPUTS_ONLY, input->outputs_only);
    NEED(EXPERTS, input->routes);
    NEED(COLUMN_SCALES, quantize->column_scales);
    NEED(REMAINDER, quantize->remainder);
    NEED(OTHER_REMAINDER, quantize->remainder && (input->routes || operand == SB_OPERAND_WIDE));
}

static void need_rope(sb_features *needs, const sb_rope *rope, uint32_t head_width) {
    NEED(ROPE, rope->pairs);
    NEED(SPLIT_ROPE, rope->pairs && rope->split);
    NEED(PARTIAL_ROPE, rope->pairs && 2 * rope->pairs < head_width);
    NEED(SCALED_ROPE, rope->pairs && rope->amplitude != 1.0f);
    NEED(ROPE_AXES, rope->axis_pairs[0]);
    NEED(INTERLEAVED_AXES, rope->interleaved);
}

static void need_attention(sb_features *needs, const sb_attention_op *attention) {
    const sb_norm *query = &attention->query_norm, *key = &attention->key_norm;
    const bool wide = attention->head_width > SB_MAX_HEAD_WIDTH, causal = attention->mode == SB_ATTEND_CAUSAL;
    const bool two_sided = attention->mode == SB_ATTEND_BIDIRECTIONAL && !attention->scores && !wide;
    NEED_ONE_OF(attention->mode, F(CAUSAL), F(BIDIRECTIONAL), F(CROSS), F(CROSS));
    NEED(GROUPED_QUERIES, attention->key_heads != attention->heads);
    NEED(WIDE_HEADS, wide);
    NEED(WIDE_DECODER_HEADS, wide && (causal || query->kind || key->kind || attention->rope.pairs));
    NEED(WINDOW, attention->window);
    NEED(TWO_SIDED_WINDOW, attention->window && two_sided);
    NEED(OTHER_WINDOW, attention->window && !causal && !two_sided);
    NEED(WINDOW_CACHE, attention->frees_pages);
    NEED(SEEING_AHEAD, attention->sees_ahead);
    NEED(NARROW_CACHE, attention->narrow);
    NEED(SINKS, attention->sinks);
    NEED(BORROWED_KEYS, attention->borrows_keys);
    NEED(LATENT, attention->rotated_queries || attention->rotated_keys);
    NEED(SCORES, attention->scores);
    NEED(SPARSE, attention->chosen);
    NEED(HEAD_NORMS, query->kind || key->kind);
    NEED(OTHER_HEAD_NORMS, SB_MAX(query->kind, key->kind) > SB_NORM_RMS || query->bias || key->bias);
    need_rope(needs, &attention->rope, attention->head_width);
}

static void need_fields(sb_features *needs, const sb_op *op, const sb_buffer *output) {
    switch (op->kind) {
    case SB_OP_GATHER:
        NEED_ONE_OF(op->gather.index, F(BASE), F(BY_POSITION), F(BY_TOKEN_TYPE));
        NEED(GATHER_SCALE, op->gather.scale != 1.0f);
        NEED(RESIDUAL, op->gather.addend);
        break;
    case SB_OP_QUANTIZE:
        need_quantize(needs, &op->quantize, output->operand);
        break;
    case SB_OP_NORM:
        need_norm(needs, &op->norm.norm);
        NEED(RESIDUAL, op->norm.residual);
        NEED(STREAMS, op->norm.streams);
        break;
    case SB_OP_MATMUL:
        for (uint32_t i = 0; i < op->matmul.count; i++)
            need_product(needs, &op->matmul.products[i], op->matmul.routes);
        break;
    case SB_OP_ATTENTION:
        need_attention(needs, &op->attention);
        break;
    case SB_OP_ROUTE:
        NEED(FIXED_ROUTES, !op->route.scores);
        NEED(OTHER_ROUTING, op->route.sigmoid || op->route.unnormalized || op->route.bias ||
                                op->route.scales || op->route.groups || op->route.kept_groups);
        break;
    case SB_OP_MIX:
        NEED(RESIDUAL, op->mix.residual);
        break;
    case SB_OP_POOL:
        NEED_ONE_OF(op->pool.pooling, F(MEAN_POOLING), F(FIRST_POOLING), F(LAST_POOLING));
        break;
    case SB_OP_ACTIVATE:
        need_epilogue(needs, SB_NONE, op->activate.activation, op->activate.residual);
        NEED(CLAMPS, op->activate.lowest != op->activate.highest);
        break;
    case SB_OP_CONV:
        need_product(needs, &op->conv.product, SB_NONE);
        NEED(UPSAMPLE, op->conv.taps.upsample);
        break;
    case SB_OP_DEPTHWISE:
        need_epilogue(needs, op->depthwise.bias, op->depthwise.activation, SB_NONE);
        NEED(GATE, op->depthwise.gate);
        NEED(UPSAMPLE, op->depthwise.taps.upsample);
        break;
    case SB_OP_GROUP_NORM:
        need_epilogue(needs, op->group_norm.bias, op->group_norm.activation, SB_NONE);
        break;
    case SB_OP_RELATIVE:
        NEED(DISTANCE_BIASES, op->relative.biases);
        break;
    case SB_OP_CAUSAL_CONV:
        need_epilogue(needs, SB_NONE, op->causal_conv.activation, op->causal_conv.residual);
        break;
    case SB_OP_INDEX:
        need_rope(needs, &op->index.rope, op->index.head_width);
        NEED(INDEX_AXES, op->index.rope.axis_pairs[0]);
        break;
    default: /* The others have no optional field. */
        break;
    }
}

static sb_features features_of(const sb_program *program, const sb_op *op) {
    sb_features found = {{[F(BASE)] = true}}, *needs = &found;
    NEED_ONE_OF(op->kind, F(GATHER), F(QUANTIZE), F(NORM), F(MATMUL), F(ATTENTION), F(ROUTE), F(MIX), F(POOL),
                F(ARGMAX), F(ACTIVATE), F(CONV), F(DEPTHWISE), F(GROUP_NORM), F(PICK), F(RELATIVE), F(DELTA),
                F(STREAMS), F(STREAMS), F(STREAMS), F(CAUSAL_CONV), F(SPARSE));
    const sb_id written = sb_op_uses(op).writes[0];
    const sb_buffer output = written ? *sb_buffer_of(program, written) : (sb_buffer){0};
    NEED_ONE_OF(output.domain, F(BASE), F(BASE), F(FIXED_ROWS));
    NEED(PIXELS, output.domain != SB_FIXED && output.per_row > 1);
    NEED(ROW_WEIGHTS,
         op->kind == SB_OP_MIX && op->mix.input && !sb_buffer_of(program, op->mix.input)->choices);
    need_fields(needs, op, &output);
    return found;
}

sb_status sb_check_features(const char *device, const sb_features *supported, const sb_program *program,
                            sb_error *error) {
#define NAME(name, text) text,
    static const char *const names[] = {SB_FEATURES(NAME)};
    for (const sb_op *op = program->ops; op < program->ops + program->op_count; op++) {
        const sb_features needs = features_of(program, op);
        for (size_t i = 0; i < SB_FEATURE_COUNT; i++)
            if (needs.has[i] && !supported->has[i])
                return SB_FAIL(error, UNSUPPORTED,
                               "%s%sthe %s device does not support %s; use another device", op->label,
                               op->label[0] ? ": " : "", device, names[i]);
    }
    return SAMEBITS_OK;
}
