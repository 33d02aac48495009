/* Shortens the chain of kernels between one large matmul and the next, which sets the time of a small step.
 * Ops on one row become one kernel, and two matmuls that do not depend on each other share a launch. */
#include "backend/cuda/launcher.h"

static bool is_plain_quantize(const sb_op *op) {
    return op->kind == SB_OP_QUANTIZE && !op->quantize.input.outputs_only && !op->quantize.remainder &&
           !op->adapters;
}

bool sb_cuda_starts_pair(const sb_program *program, size_t index) {
    const sb_op *ops = program->ops + index;
    return index + 3 < program->op_count && is_plain_quantize(ops) && ops[1].kind == SB_OP_MATMUL &&
           is_plain_quantize(ops + 2) && ops[3].kind == SB_OP_MATMUL &&
           !sb_reads_from(program, ops + 2, ops + 1) && !sb_reads_from(program, ops + 3, ops + 1);
}

static uint32_t streams_of(const sb_op *op) {
    const uint32_t streams = op->kind == SB_OP_NORM ? op->norm.streams : 0;
    return SB_MAX(op->kind == SB_OP_SPREAD ? op->spread.streams : streams, 1);
}

static uint32_t stream_width(const sb_program *program, const sb_op *op) {
    return sb_buffer_of(program, sb_op_uses(op).writes[0])->width / streams_of(op);
}

static bool is_bare_rms(sb_norm norm) {
    return norm.kind == SB_NORM_NONE || (norm.kind == SB_NORM_RMS && norm.weight && !norm.bias);
}

/* Whether the next op takes this one's row from the same threads. */
static bool passes_row_on(const sb_program *program, size_t index) {
    const sb_op *op = program->ops + index, *next = op + 1;
    const bool mixes = op->kind == SB_OP_MIX, spreads = op->kind == SB_OP_SPREAD;
    if (index + 1 == program->op_count ||
        !(mixes || spreads || op->kind == SB_OP_JOIN || op->kind == SB_OP_NORM))
        return false;
    const sb_id row = sb_op_uses(op).writes[0];
    const uint32_t width = stream_width(program, op);
    if (width > SB_CUDA_CHAIN_COLUMNS || width % 8 || (op->kind == SB_OP_NORM && !is_bare_rms(op->norm.norm)))
        return false;
    if (next->kind == SB_OP_MIX)
        return mixes && !sb_buffer_of(program, op->mix.input)->choices &&
               sb_buffer_of(program, next->mix.input)->choices && next->mix.residual == row;
    if (next->kind == SB_OP_SPREAD)
        return mixes && next->spread.input == row && sb_owner_of(program, next->spread.residual) != row;
    if (next->kind == SB_OP_NORM)
        return (mixes || spreads) && next->norm.input == row && is_bare_rms(next->norm.norm) &&
               !(spreads && next->norm.residual) && sb_owner_of(program, next->norm.residual) != row &&
               streams_of(next) == streams_of(op);
    const sb_input *input = &next->quantize.input;
    return is_plain_quantize(next) && input->rows == row && !input->gate && !input->routes &&
           is_bare_rms(input->norm) && !sb_cuda_feeds_conv(program, next) &&
           (streams_of(op) == 1 || (width % SB_SPAN == 0 && input->norm.kind == SB_NORM_NONE));
}

/* Whether the next op, a quantize op, can be done by this one's last kernel. */
static bool quantizes_next(const sb_program *program, size_t index) {
    const sb_op *op = program->ops + index;
    if (index + 1 == program->op_count || !is_plain_quantize(op + 1))
        return false;
    const sb_input *input = &op[1].quantize.input;
    if (op->kind == SB_OP_ROUTE)
        return input->routes == op->route.output && sb_row_copies(program, &op[1].quantize) > 1;
    return op->kind == SB_OP_DELTA && input->rows == op->delta.output && input->gate &&
           input->gate != input->rows && !input->routes;
}

bool sb_cuda_fuses_rows(const sb_program *program, size_t index) {
    for (size_t back = 0; back < 3 && back <= index; back++)
        if (sb_cuda_starts_pair(program, index - back))
            return true;
    return passes_row_on(program, index) || quantizes_next(program, index);
}

static size_t index_of(const launcher *self, const sb_op *op) {
    return (size_t)(op - self->program->ops);
}

static bool is_small_pair(const launcher *self, const sb_op *op) {
    if (ops_left(self, op) < 4 || !sb_cuda_starts_pair(self->program, index_of(self, op)))
        return false;
    const sb_cuda_matmul first = sb_cuda_matmul_of(self, &op[1].matmul),
                         second = sb_cuda_matmul_of(self, &op[3].matmul);
    return first.tokens && second.tokens && sb_cuda_has_few_rows(self->queue, &first) &&
           sb_cuda_has_few_rows(self->queue, &second);
}

void sb_cuda_launch_matmul_pair(const launcher *self, const sb_matmul_op *first, const sb_matmul_op *second) {
    const sb_matmul_op *const ops[] = {first, second};
    const sb_cuda_matmul matmuls[] = {sb_cuda_matmul_of(self, first), sb_cuda_matmul_of(self, second)};
    sb_cuda_launch_few_rows(self->queue, matmuls, 2);
    for (size_t which = 0; which < SB_COUNT(ops); which++)
        for (uint32_t i = 0; i < ops[which]->count; i++)
            sb_cuda_finish_product(self, &ops[which]->products[i]);
}

static bool reads_alike(const sb_input *one, const sb_input *other) {
    return one->rows == other->rows && !other->gate && !other->routes && one->norm.kind == other->norm.kind &&
           one->norm.epsilon == other->norm.epsilon && one->norm.weight == other->norm.weight &&
           one->norm.bias == other->norm.bias;
}

/* Returns the op's output within the chain. */
static sb_cuda_rows *add_to_chain(const launcher *self, const sb_op *op, sb_cuda_row_chain *chain) {
    chain->streams = streams_of(op);
    if (op->kind == SB_OP_MIX) {
        chain->weighted = chain->mix;
        chain->mix = sb_cuda_mix_of(self, &op->mix);
        return &chain->mix.output;
    }
    if (op->kind == SB_OP_JOIN) {
        chain->join = sb_cuda_join_of(self, &op->join);
        return &chain->join.output;
    }
    if (op->kind == SB_OP_SPREAD) {
        chain->spread = sb_cuda_spread_of(self, &op->spread);
        return &chain->spread.output;
    }
    chain->norm = sb_cuda_normalize_of(self, &op->norm);
    return &chain->norm.output;
}

/* Each stream's block would mix the row again, which costs more than a launch unless the rows are few. */
static bool goes_on(const launcher *self, const sb_op *op, uint32_t rows) {
    return ops_left(self, op) > 1 && passes_row_on(self->program, index_of(self, op)) &&
           (op[1].kind != SB_OP_SPREAD || rows <= SB_CUDA_MOST_FEW_ROWS);
}

static size_t launch_chain(const launcher *self, const sb_op *first) {
    sb_cuda_row_chain chain = {.width = stream_width(self->program, first),
                               .rows = live_rows(self, sb_op_uses(first).writes[0])};
    if (first->kind == SB_OP_NORM && !first->norm.streams && chain.rows >= SB_CUDA_MANY_ROWS)
        return 0;
    if (!goes_on(self, first, chain.rows))
        return 0;
    const sb_op *op = first;
    for (; goes_on(self, op, chain.rows); op++) {
        sb_cuda_rows *output = add_to_chain(self, op, &chain);
        if (has_one_reader(self, sb_op_uses(op).writes[0]))
            output->first = NULL;
    }
    if (op->kind == SB_OP_QUANTIZE) {
        chain.quantizes[chain.quantize_count++] = sb_cuda_quantize_of(self, op);
        if (is_small_pair(self, op) && reads_alike(&op->quantize.input, &op[2].quantize.input))
            chain.quantizes[chain.quantize_count++] = sb_cuda_quantize_of(self, op + 2);
    } else {
        add_to_chain(self, op, &chain);
    }
    sb_cuda_launch_row_chain(self->queue, &chain);
    if (chain.quantize_count == 2)
        sb_cuda_launch_matmul_pair(self, &op[1].matmul, &op[3].matmul);
    return (size_t)(op - first) + (chain.quantize_count == 2 ? 4 : 1);
}

size_t sb_cuda_launch_fused_rows(const launcher *self, const sb_op *op) {
    if (passes_row_on(self->program, index_of(self, op)))
        return launch_chain(self, op);
    if (is_small_pair(self, op)) {
        const sb_cuda_quantize both[] = {sb_cuda_quantize_of(self, op), sb_cuda_quantize_of(self, op + 2)};
        sb_cuda_launch_two_quantizes(self->queue, both);
        sb_cuda_launch_matmul_pair(self, &op[1].matmul, &op[3].matmul);
        return 4;
    }
    if (!quantizes_next(self->program, index_of(self, op)))
        return 0;
    const sb_cuda_quantize quantize = sb_cuda_quantize_of(self, op + 1);
    if (op->kind == SB_OP_ROUTE) {
        const sb_cuda_route route = sb_cuda_route_of(self, &op->route);
        return sb_cuda_launch_route_and_quantize(self->queue, &route, &quantize) ? 2 : 0;
    }
    const sb_cuda_delta delta = sb_cuda_delta_of(self, &op->delta);
    sb_cuda_launch_delta(self->queue, &delta, &quantize, !has_one_reader(self, op->delta.output));
    return 2;
}
