#include "program/features.h"

#include "base/sizes.h"

static uint32_t attention_features(const sb_attention_op *op) {
    return (op->scores ? SB_FEATURE_RELATIVE : 0) | (op->queries && op->keys ? 0 : SB_FEATURE_CROSS) |
           (op->rope.axis_pairs[0] ? SB_FEATURE_AXES : 0) |
           (op->head_width > SB_MAX_HEAD_WIDTH ? SB_FEATURE_PLAIN_HEADS : 0);
}

static uint32_t op_features(const sb_op *op) {
    static const uint32_t by_kind[] = {
        [SB_OP_ACTIVATE] = SB_FEATURE_ACTIVATE,   [SB_OP_CONV] = SB_FEATURE_CONV,
        [SB_OP_DEPTHWISE] = SB_FEATURE_DEPTHWISE, [SB_OP_GROUP_NORM] = SB_FEATURE_GROUP_NORM,
        [SB_OP_PICK] = SB_FEATURE_PICK,           [SB_OP_RELATIVE] = SB_FEATURE_RELATIVE};
    if (op->kind == SB_OP_ATTENTION)
        return attention_features(&op->attention);
    return op->kind == SB_OP_QUANTIZE && op->quantize.remainder ? SB_FEATURE_REMAINDER : by_kind[op->kind];
}

uint32_t sb_program_features(const sb_program *program) {
    uint32_t features = 0;
    size_t attention_ops = 0;
    for (size_t i = 0; i < program->op_count; i++) {
        features |= op_features(&program->ops[i]);
        attention_ops += program->ops[i].kind == SB_OP_ATTENTION;
    }
    for (size_t i = 0; i < program->buffer_count; i++)
        if (program->buffers[i].per_row > 1 || program->buffers[i].domain == SB_FIXED)
            features |= SB_FEATURE_PER_ROW;
    for (size_t i = 0; i < program->cache_count; i++)
        if (program->cache_count != attention_ops || program->caches[i].pages != program->limits.pages)
            features |= SB_FEATURE_CACHES;
    return features;
}

sb_status sb_require_features(const sb_program *program, uint32_t offered, const char *device,
                              sb_error *error) {
    static const char *const names[] = {
        "rows of pixels",        "precise inputs",  "separate activations", "convolution",
        "depthwise convolution", "group norm",      "picked rows",          "relative positions",
        "shared caches",         "cross-attention", "rotation over axes",   "attention heads over 256 wide"};
    const uint32_t lacking = sb_program_features(program) & ~offered;
    char list[256] = "";
    for (size_t i = 0; i < SB_COUNT(names); i++)
        if (lacking >> i & 1)
            sb_list_append(list, sizeof list, names[i]);
    if (lacking)
        return SB_FAIL(error, UNSUPPORTED, "the %s device lacks what this model needs (%s); use --device cpu",
                       device, list);
    return SAMEBITS_OK;
}
