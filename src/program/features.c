#include "program/features.h"

static bool op_goes_beyond_text(const sb_op *op) {
    const sb_attention_op *attention = &op->attention;
    switch (op->kind) {
    case SB_OP_ATTENTION:
        return attention->scores || !attention->queries || !attention->keys ||
               attention->rope.axis_pairs[0] || attention->head_width > SB_MAX_HEAD_WIDTH;
    case SB_OP_QUANTIZE:
        return op->quantize.remainder;
    case SB_OP_ACTIVATE:
    case SB_OP_CONV:
    case SB_OP_DEPTHWISE:
    case SB_OP_GROUP_NORM:
    case SB_OP_PICK:
    case SB_OP_RELATIVE:
        return true;
    default:
        return false;
    }
}

bool sb_program_goes_beyond_text(const sb_program *program) {
    size_t attention_ops = 0;
    for (size_t i = 0; i < program->op_count; i++) {
        if (op_goes_beyond_text(&program->ops[i]))
            return true;
        attention_ops += program->ops[i].kind == SB_OP_ATTENTION;
    }
    for (size_t i = 0; i < program->buffer_count; i++)
        if (program->buffers[i].per_row > 1 || program->buffers[i].domain == SB_FIXED)
            return true;
    for (size_t i = 0; i < program->cache_count; i++)
        if (program->cache_count != attention_ops || program->caches[i].pages != program->limits.pages)
            return true;
    return false;
}
