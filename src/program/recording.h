/* What the builder's files have in common. */
#ifndef SB_PROGRAM_RECORDING_H
#define SB_PROGRAM_RECORDING_H

#include "base/memory.h"
#include "base/sizes.h"
#include "program/builder.h"

/* Notes the first fault, and returns whether there has been none. */
static inline bool require(sb_builder *builder, bool condition, const char *fault) {
    if (!condition && builder->status == SAMEBITS_OK)
        builder->status = SB_FAIL(builder->error, UNSUPPORTED, "%s%s%s", builder->label,
                                  builder->label[0] ? ": " : "", fault);
    return builder->status == SAMEBITS_OK;
}

/* Makes room for one more item in one of the program's arrays, unless the builder has failed. */
static inline bool grow(sb_builder *builder, void *items, size_t *capacity, size_t count, size_t item_bytes) {
    if (builder->status == SAMEBITS_OK && !sb_reserve(items, capacity, count + 1, item_bytes, builder->error))
        builder->status = SAMEBITS_ERROR_MEMORY;
    return builder->status == SAMEBITS_OK;
}

/* The new buffer has the same rows as `like`. */
static inline sb_id add_buffer(sb_builder *builder, sb_operand operand, sb_buffer like, uint32_t width) {
    sb_program *program = builder->program;
    const uint64_t rows = (uint64_t)like.per_row * (like.domain == SB_FIXED ? 1 : program->limits.rows);
    require(builder, rows <= INT32_MAX, "a buffer would have over 2^31 rows");
    if (!grow(builder, &program->buffers, &program->buffer_capacity, program->buffer_count, sizeof like))
        return SB_NONE;
    program->buffers[program->buffer_count++] =
        (sb_buffer){.operand = operand,
                    .domain = like.domain,
                    .width = width,
                    .stride = SB_ROUND_UP(width, 32) + builder->guard_columns,
                    .per_row = SB_MAX(like.per_row, 1),
                    .choices = like.choices,
                    .experts = like.experts};
    return (sb_id)program->buffer_count;
}

static inline void add_op(sb_builder *builder, sb_op op) {
    sb_program *program = builder->program;
    if (!grow(builder, &program->ops, &program->op_capacity, program->op_count, sizeof op))
        return;
    op.layer = builder->label[0] ? builder->layer : SB_NO_LAYER;
    op.adapters = builder->adapters;
    memcpy(op.label, builder->label, sizeof op.label);
    program->ops[program->op_count++] = op;
}

/* Returns a copy, since adding a buffer moves the others. */
static inline sb_buffer buffer_of(const sb_builder *builder, sb_id id) {
    return id ? *sb_buffer_of(builder->program, id) : (sb_buffer){0};
}

static inline const sb_matrix *matrix_of(const sb_builder *builder, sb_id id) {
    return &sb_weight_of(builder->program->weights, id)->matrix;
}

static inline sb_operand operand_of(const sb_builder *builder, const sb_product *product) {
    return sb_operand_for(matrix_of(builder, product->matrix)->encoding);
}

static inline sb_id column_scales_of(const sb_builder *builder, const sb_product *product) {
    return sb_weight_of(builder->program->weights, product->matrix)->column_scales;
}

#endif
