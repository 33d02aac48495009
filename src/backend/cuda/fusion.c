/* Fuses neighbouring ops into one kernel, so that the floats between them make no trip through memory. */
#include "backend/cuda/launcher.h"

bool sb_cuda_feeds_conv(const sb_program *program, const sb_op *op) {
    return op + 1 < program->ops + program->op_count && op[1].kind == SB_OP_CONV;
}

static bool takes_every_row(const sb_op *op) {
    return op->kind == SB_OP_QUANTIZE && !op->quantize.input.outputs_only && !op->quantize.input.routes &&
           !op->quantize.remainder && !op->adapters;
}

static bool only_quantizes(const sb_op *op, sb_id rows) {
    const sb_input *input = &op->quantize.input;
    return takes_every_row(op) && input->rows == rows && !input->gate && input->norm.kind == SB_NORM_NONE;
}

static bool fuses_quantize(const sb_program *program, size_t index) {
    const sb_op *op = &program->ops[index];
    if (index + 1 == program->op_count || !takes_every_row(op + 1))
        return false;
    const sb_input *input = &op[1].quantize.input;
    if (op->kind == SB_OP_GROUP_NORM)
        return input->rows == op->group_norm.output && sb_cuda_feeds_conv(program, op + 1);
    if (op->kind == SB_OP_NORM)
        return input->rows == op->norm.output && !input->gate && !op->norm.streams;
    return op->kind == SB_OP_MATMUL && op->matmul.count == 1 &&
           only_quantizes(op + 1, op->matmul.products[0].output);
}

bool sb_cuda_fuses_next(const sb_program *program, size_t index) {
    return fuses_quantize(program, index) || sb_cuda_fuses_rows(program, index);
}

/* Whether only the next op reads the products, and the step is large enough for the kernel that fuses them.
 */
static bool may_stay_in_registers(const launcher *self, const sb_matmul_op *op) {
    for (uint32_t i = 0; i < op->count; i++)
        if (!has_one_reader(self, op->products[i].output) || !sb_cuda_fuses(op->products[i].activation))
            return false;
    return !op->routes && live_rows(self, op->operand) > SB_CUDA_MOST_FEW_ROWS;
}

static bool launch_into(const launcher *self, const sb_matmul_op *op,
                        const sb_cuda_destination *destination) {
    const sb_cuda_matmul matmul = sb_cuda_matmul_of(self, op);
    return sb_cuda_launch_swapped(self->queue, &matmul, destination);
}

static bool launch_into_operand(const launcher *self, const sb_op *op) {
    const sb_cuda_destination destination = {SB_CUDA_TO_OPERAND,
                                             .quantize = sb_cuda_quantize_of(self, op + 1)};
    return destination.quantize.kind == buffer_of(self, op->matmul.operand)->operand &&
           !destination.quantize.with_sums && launch_into(self, &op->matmul, &destination);
}

static bool launch_gated(const launcher *self, const sb_op *op) {
    const sb_product *products = op->matmul.products;
    const sb_input *input = &op[1].quantize.input;
    if (op->matmul.count != 2 || !takes_every_row(op + 1) || input->gate != products[0].output ||
        input->rows != products[1].output ||
        !launch_into(self, &op->matmul, &(sb_cuda_destination){.kind = SB_CUDA_TO_GATED}))
        return false;
    sb_cuda_quantize quantize = sb_cuda_quantize_of(self, op + 1);
    quantize.gate = (sb_cuda_rows){0};
    sb_cuda_launch_quantize(self->queue, &quantize, false);
    return true;
}

/* Whether one kernel can attend and quantize. It reads only encoded heads, so the operand may lie anywhere.
 */
static bool attends_into_operand(const launcher *self, const sb_op *op, const sb_cuda_attention *attention) {
    const sb_attention_op *own = &op->attention;
    return ops_left(self, op) > 1 && own->mode == SB_ATTEND_BIDIRECTIONAL && !own->scores &&
           !own->rope.axis_pairs[0] && self->shape.short_texts && has_one_reader(self, own->output) &&
           only_quantizes(op + 1, own->output) && !sb_cuda_feeds_conv(self->program, op + 1) &&
           sb_cuda_can_attend_spans(self->queue, attention);
}

static void launch_attention_into_operand(const launcher *self, const sb_op *op,
                                          const sb_cuda_attention *attention) {
    const sb_cuda_quantize quantize = sb_cuda_quantize_of(self, op + 1);
    sb_cuda_launch_attend_spans(self->queue, attention, &quantize);
}

static size_t launch_into_heads(const launcher *self, const sb_op *op) {
    const sb_attention_op *next = &op[1].attention;
    const uint32_t count = op->matmul.count;
    const sb_product *products = op->matmul.products;
    if (count != (sb_has_queries(next) ? 3 : 2) || (count == 3 && next->queries != products[0].output) ||
        next->keys != products[count - 2].output || next->values != products[count - 1].output)
        return 0;
    if (next->head_width != SB_CUDA_DESTINATION_HEAD_WIDTH || next->rope.pairs || next->scores ||
        next->chosen || next->narrow || next->query_norm.kind != SB_NORM_NONE ||
        next->key_norm.kind != SB_NORM_NONE)
        return 0;
    const sb_cuda_destination destination = {SB_CUDA_TO_HEADS, .attention = sb_cuda_attention_of(self, next)};
    if (destination.attention.deep_rows || !launch_into(self, &op->matmul, &destination))
        return 0;
    if (attends_into_operand(self, op + 1, &destination.attention)) {
        launch_attention_into_operand(self, op + 1, &destination.attention);
        return 3;
    }
    if (sb_has_queries(next))
        sb_cuda_launch_prefill_attention(self->queue, &destination.attention);
    return 2;
}

/* A first gather with an addend is not fused, since that addend may lie where the last gather writes. */
static size_t launch_gathers(const launcher *self, const sb_op *ops, size_t most) {
    if (ops->gather.addend)
        return 0;
    uint32_t count = 1;
    while (count < SB_MIN(most, SB_CUDA_MOST_LOOKUPS) && ops[count].kind == SB_OP_GATHER &&
           ops[count].gather.addend == ops[count - 1].gather.output &&
           has_one_reader(self, ops[count].gather.addend))
        count++;
    sb_cuda_gather_ops(self, ops, count);
    return count;
}

static bool launch_pair(const launcher *self, const sb_op *op) {
    const bool planned = fuses_quantize(self->program, (size_t)(op - self->program->ops));
    if (op->kind == SB_OP_MATMUL && may_stay_in_registers(self, &op->matmul))
        return planned ? launch_into_operand(self, op) : launch_gated(self, op);
    if (op->kind == SB_OP_ATTENTION) {
        const sb_cuda_attention attention = sb_cuda_attention_of(self, &op->attention);
        if (!attends_into_operand(self, op, &attention))
            return false;
        sb_cuda_launch_heads(self->queue, &attention);
        launch_attention_into_operand(self, op, &attention);
        return true;
    }
    if (planned && op->kind == SB_OP_GROUP_NORM) {
        sb_cuda_group_norm_into(self, &op->group_norm, op[1].quantize.output);
        return true;
    }
    if (!planned || op->kind != SB_OP_NORM)
        return false;
    const sb_cuda_normalize normalize = sb_cuda_normalize_of(self, &op->norm);
    const sb_cuda_quantize quantize = sb_cuda_quantize_of(self, op + 1);
    return sb_cuda_launch_quad_rows(self->queue, &normalize, &quantize);
}

size_t sb_cuda_launch_fused(const launcher *self, const sb_op *op) {
    if (ops_left(self, op) == 1)
        return 0;
    if (op->adapters)
        return sb_cuda_launch_adapted(self, op);
    const size_t count = sb_cuda_launch_fused_rows(self, op);
    if (count)
        return count;
    if (op->kind == SB_OP_GATHER)
        return launch_gathers(self, op, ops_left(self, op));
    if (op->kind == SB_OP_MATMUL && op[1].kind == SB_OP_ATTENTION)
        return may_stay_in_registers(self, &op->matmul) ? launch_into_heads(self, op) : 0;
    return launch_pair(self, op) ? 2 : 0;
}
