#include "program/builder.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdarg.h>
#include <stdio.h>

/* It has the rows of `like`. */
static sb_id add_buffer(sb_builder *builder, sb_operand operand, sb_buffer like, uint32_t width) {
    sb_program *program = builder->program;
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    if (!sb_reserve(&program->buffers, &program->buffer_capacity, program->buffer_count + 1,
                    sizeof *program->buffers, builder->error)) {
        builder->status = SAMEBITS_ERROR_MEMORY;
        return SB_NONE;
    }
    program->buffers[program->buffer_count++] =
        (sb_buffer){.operand = operand,
                    .domain = like.domain,
                    .width = width,
                    .stride = SB_ROUND_UP(width, 32) + builder->guard_columns,
                    .choices = like.choices,
                    .experts = like.experts};
    return (sb_id)program->buffer_count;
}

static sb_id add_step_rows(sb_builder *builder, uint32_t width) {
    return add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_ROWS}, width);
}

static void add_op(sb_builder *builder, sb_op op) {
    sb_program *program = builder->program;
    if (builder->status != SAMEBITS_OK)
        return;
    if (!sb_reserve(&program->ops, &program->op_capacity, program->op_count + 1, sizeof op, builder->error)) {
        builder->status = SAMEBITS_ERROR_MEMORY;
        return;
    }
    memcpy(op.label, builder->label, sizeof op.label);
    program->ops[program->op_count++] = op;
}

/* A copy, since adding a buffer moves the others. */
static sb_buffer buffer_of(const sb_builder *builder, sb_id id) {
    return id ? *sb_buffer_of(builder->program, id) : (sb_buffer){0};
}

static const sb_matrix *matrix_of(const sb_builder *builder, sb_id id) {
    return &sb_weight_of(builder->program->weights, id)->matrix;
}

void sb_label(sb_builder *builder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(builder->label, sizeof builder->label, format, arguments);
    va_end(arguments);
}

sb_id sb_keep(sb_builder *builder, sb_id buffer) {
    if (buffer)
        builder->program->buffers[buffer - 1].kept = true;
    return buffer;
}

sb_id sb_host_rows(sb_builder *builder, uint32_t width) {
    return sb_keep(builder, add_step_rows(builder, width));
}

static float one_if_unset(float factor) {
    return factor == 0 ? 1.0f : factor;
}

sb_id sb_gather(sb_builder *builder, sb_gather_op gather) {
    if (builder->status != SAMEBITS_OK)
        return SB_NONE;
    gather.scale = one_if_unset(gather.scale);
    gather.output = add_step_rows(builder, matrix_of(builder, gather.table)->columns);
    add_op(builder, (sb_op){.kind = SB_OP_GATHER, .gather = gather});
    return gather.output;
}

static sb_id column_scales_of(const sb_builder *builder, const sb_product *product) {
    return sb_weight_of(builder->program->weights, product->matrix)->column_scales;
}

/* Adds those that can share the first one's operand. */
static void add_products(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    const sb_buffer source = buffer_of(builder, input.rows);
    const sb_buffer like = {.domain = input.outputs_only ? SB_OUTPUTS : source.domain,
                            .choices = buffer_of(builder, input.routes).width / 2,
                            .experts = input.routes ? builder->experts : 0};
    const sb_operand operand = sb_operand_for(matrix_of(builder, products[0].matrix)->encoding);
    const sb_id column_scales = column_scales_of(builder, products);
    sb_matmul_op matmul = {.routes = input.routes};
    for (uint32_t i = 0; i < count && matmul.count < SB_MAX_PRODUCTS; i++) {
        const sb_matrix *matrix = matrix_of(builder, products[i].matrix);
        if (sb_operand_for(matrix->encoding) != operand ||
            column_scales_of(builder, &products[i]) != column_scales)
            continue;
        products[i].output =
            add_buffer(builder, SB_OPERAND_NONE, like, matrix->rows / SB_MAX(like.experts, 1));
        matmul.products[matmul.count++] = products[i];
    }
    matmul.operand = add_buffer(builder, operand, like, source.width);
    add_op(builder, (sb_op){.kind = SB_OP_QUANTIZE, .quantize = {input, matmul.operand, column_scales}});
    add_op(builder, (sb_op){.kind = SB_OP_MATMUL, .matmul = matmul});
}

void sb_linears(sb_builder *builder, sb_input input, sb_product *products, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        products[i].output = SB_NONE;
    for (uint32_t first = 0; builder->status == SAMEBITS_OK && first < count; first++)
        if (!products[first].output)
            add_products(builder, input, products + first, count - first);
}

sb_id sb_linear(sb_builder *builder, sb_input input, sb_product product) {
    sb_linears(builder, input, &product, 1);
    return product.output;
}

sb_id sb_add_linear(sb_builder *builder, sb_input input, sb_product product, sb_norm norm, sb_id residual) {
    product.residual = norm.kind == SB_NORM_NONE ? residual : SB_NONE;
    const sb_id result = sb_linear(builder, input, product);
    if (norm.kind == SB_NORM_NONE)
        return result;
    return sb_normalize_rows(builder, (sb_norm_op){.input = result, .norm = norm, .residual = residual});
}

sb_id sb_attention(sb_builder *builder, sb_attention_op attention) {
    attention.rope.amplitude = one_if_unset(attention.rope.amplitude);
    attention.output = add_step_rows(builder, attention.heads * attention.head_width);
    add_op(builder, (sb_op){.kind = SB_OP_ATTENTION, .attention = attention});
    return attention.output;
}

sb_id sb_normalize_rows(sb_builder *builder, sb_norm_op norm) {
    norm.output = add_step_rows(builder, buffer_of(builder, norm.input).width);
    add_op(builder, (sb_op){.kind = SB_OP_NORM, .norm = norm});
    return norm.output;
}

sb_id sb_route(sb_builder *builder, sb_id scores, uint32_t choices) {
    builder->experts = buffer_of(builder, scores).width;
    const sb_id output = add_step_rows(builder, 2 * choices);
    add_op(builder, (sb_op){.kind = SB_OP_ROUTE, .route = {scores, output}});
    return output;
}

sb_id sb_mix_choices(sb_builder *builder, sb_mix_op mix) {
    mix.output = add_step_rows(builder, buffer_of(builder, mix.input).width);
    add_op(builder, (sb_op){.kind = SB_OP_MIX, .mix = mix});
    return mix.output;
}

sb_id sb_pool_rows(sb_builder *builder, sb_id input, sb_pooling pooling) {
    const sb_id output = add_buffer(builder, SB_OPERAND_NONE, (sb_buffer){.domain = SB_OUTPUTS},
                                    buffer_of(builder, input).width);
    add_op(builder, (sb_op){.kind = SB_OP_POOL, .pool = {input, pooling, output}});
    return output;
}

sb_id sb_argmax(sb_builder *builder, sb_id input) {
    const sb_id output = add_buffer(builder, SB_OPERAND_NONE, buffer_of(builder, input), 1);
    add_op(builder, (sb_op){.kind = SB_OP_ARGMAX, .argmax = {input, output}});
    return output;
}
