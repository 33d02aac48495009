/* Turns each op's ids into addresses, and launches its kernels. */
#include "backend/cuda/launcher.h"
#include "program/adapters.h"

/* A matmul widens FP8 anew for each tile of tokens. From so many on, or twice as many in Hopper's larger
 * tiles, doing that once in memory pays. */
#define LEAST_WIDENING_TOKENS 1024U
#define MOST_WIDENED_BYTES ((size_t)256 << 20)

static uint32_t operand_rows(const launcher *self, sb_id id) {
    return sb_padded_rows(buffer_of(self, id), live_rows(self, id));
}

/* Small tasks are sized for an expert that is twice as busy as most. */
static sb_cuda_order order_of(const launcher *self, uint32_t experts, uint32_t choices) {
    if (!choices)
        return (sb_cuda_order){0};
    uint32_t *words = scratch_of(self, SB_CUDA_ORDER);
    const size_t most = self->executable->most_slots;
    const uint32_t busy = SB_MIN(self->shape.rows, 2 * self->shape.rows * choices / experts);
    const bool large =
        self->queue->warpgroups && self->shape.rows * choices >= SB_CUDA_BUSY_EXPERT_TOKENS * experts;
    return (sb_cuda_order){.task_count = words,
                           .slots = words + 1,
                           .choices = words + 1 + most,
                           .tasks = (sb_cuda_task *)(words + 1 + 2 * most),
                           .task_tokens =
                               large ? SB_CUDA_LARGE_TASK_TOKENS : sb_cuda_task_tokens(self->queue, busy)};
}

static sb_cuda_lookup lookup_of(const launcher *self, const sb_gather_op *op) {
    const size_t indices[] = {[SB_BY_TOKEN] = self->layout.tokens,
                              [SB_BY_POSITION] = self->layout.positions,
                              [SB_BY_TOKEN_TYPE] = self->layout.token_types};
    const sb_id column_scales = sb_weight_of(self->program->weights, op->table)->column_scales;
    return (sb_cuda_lookup){self->weights[op->table].matrix, self->weights[column_scales].vector,
                            self->words + indices[op->index], op->scale};
}

void sb_cuda_gather_ops(const launcher *self, const sb_op *ops, uint32_t count) {
    const sb_id output = ops[count - 1].gather.output;
    sb_cuda_gather gather = {.count = count,
                             .addend = rows_of(self, ops->gather.addend),
                             .output = rows_of(self, output),
                             .width = buffer_of(self, output)->width,
                             .rows = self->shape.rows};
    for (uint32_t i = 0; i < count; i++)
        gather.lookups[i] = lookup_of(self, &ops[i].gather);
    sb_cuda_launch_gather(self->queue, &gather);
}

static void sb_cuda_gather_op(const launcher *self, const sb_gather_op *op) {
    sb_cuda_gather_ops(self, &self->program->ops[sb_gpu_op_index(self->program, op)], 1);
}

static bool has_minimums(const launcher *self, const sb_op *op) {
    for (uint32_t i = 0; op->kind == SB_OP_MATMUL && i < op->matmul.count; i++)
        if (sb_scaling_has(self->weights[op->matmul.products[i].matrix].matrix.scaling, SB_MINIMUMS))
            return true;
    return false;
}

sb_cuda_quantize sb_cuda_quantize_of(const launcher *self, const sb_op *whole) {
    const sb_quantize_op *op = &whole->quantize;
    const sb_buffer *output = buffer_of(self, op->output);
    const sb_cuda_order order = order_of(self, output->experts, output->choices);
    return (sb_cuda_quantize){
        .input = rows_of(self, op->input.rows),
        .gate = rows_of(self, op->input.gate),
        .selection = op->input.outputs_only ? self->words + self->layout.output_rows : NULL,
        .copies = sb_row_copies(self->program, op),
        .slots = order.slots,
        .choices = order.choices,
        .normalized = {scratch_of(self, SB_CUDA_NORMALIZED), buffer_of(self, op->input.rows)->stride},
        .operand_rows = operand_rows(self, op->output),
        .norm = norm_of(self, op->input.norm),
        .column_scales = self->weights[op->column_scales].vector,
        .kind = buffer_of(self, op->output)->operand,
        .with_sums = has_minimums(self, whole + 1),
        .operand = address_of(self, op->output),
        .width = buffer_of(self, op->output)->width,
        .rows = live_rows(self, op->output),
    };
}

static void sb_cuda_quantize_op(const launcher *self, const sb_quantize_op *op) {
    const sb_op *whole = &self->program->ops[sb_gpu_op_index(self->program, op)];
    if (sb_cuda_feeds_conv(self->program, whole)) {
        sb_cuda_conv_input(self, op);
        return;
    }
    const sb_cuda_quantize quantize = sb_cuda_quantize_of(self, whole);
    sb_cuda_launch_quantize(self->queue, &quantize, op->remainder);
}

sb_cuda_normalize sb_cuda_normalize_of(const launcher *self, const sb_norm_op *op) {
    return (sb_cuda_normalize){rows_of(self, op->input),           rows_of(self, op->residual),
                               rows_of(self, op->output),          norm_of(self, op->norm),
                               buffer_of(self, op->output)->width, live_rows(self, op->output)};
}

static void sb_cuda_norm_op(const launcher *self, const sb_norm_op *op) {
    const sb_cuda_normalize normalize = sb_cuda_normalize_of(self, op);
    if (op->streams)
        sb_cuda_launch_stream_norm(self->queue, &normalize, op->streams);
    else
        sb_cuda_launch_normalize(self->queue, &normalize);
}

static sb_cuda_streams streams_of(const launcher *self, sb_id input, sb_id other, sb_id output,
                                  uint32_t count, uint32_t width) {
    return (sb_cuda_streams){rows_of(self, input), rows_of(self, other), .output = rows_of(self, output),
                             .count = count,       .width = width,       .rows = self->shape.rows};
}

sb_cuda_streams sb_cuda_join_of(const launcher *self, const sb_join_op *op) {
    return streams_of(self, op->input, op->gates, op->output, op->streams,
                      buffer_of(self, op->output)->width);
}

static void sb_cuda_join_op(const launcher *self, const sb_join_op *op) {
    const sb_cuda_streams join = sb_cuda_join_of(self, op);
    sb_cuda_launch_join(self->queue, &join);
}

sb_cuda_streams sb_cuda_spread_of(const launcher *self, const sb_spread_op *op) {
    sb_cuda_streams spread =
        streams_of(self, op->input, op->weights, op->output, op->streams, buffer_of(self, op->input)->width);
    spread.residual = rows_of(self, op->residual);
    spread.scale = op->scale;
    return spread;
}

static void sb_cuda_spread_op(const launcher *self, const sb_spread_op *op) {
    const sb_cuda_streams spread = sb_cuda_spread_of(self, op);
    sb_cuda_launch_spread(self->queue, &spread);
}

static void sb_cuda_match_op(const launcher *self, const sb_match_op *op) {
    const sb_cuda_streams match = streams_of(self, op->queries, op->keys, op->output, op->streams,
                                             buffer_of(self, op->keys)->width / op->streams);
    sb_cuda_launch_match(self->queue, &match);
}

static void activate_in_place(const launcher *self, sb_activate_op op) {
    const sb_cuda_activate activate = {rows_of(self, op.output),
                                       rows_of(self, op.residual),
                                       op.activation,
                                       buffer_of(self, op.output)->width,
                                       live_rows(self, op.output),
                                       op.lowest,
                                       op.highest};
    sb_cuda_launch_activate(self->queue, &activate);
}

/* Without second rows to pick from, it copies the first. */
static void sb_cuda_pick_op(const launcher *self, const sb_pick_op *op) {
    const uint32_t *tokens = op->second ? self->words + self->layout.tokens : NULL;
    const sb_cuda_pick pick = {rows_of(self, op->first),           rows_of(self, op->second),
                               rows_of(self, op->output),          (const int32_t *)tokens,
                               buffer_of(self, op->output)->width, live_rows(self, op->output)};
    sb_cuda_launch_pick(self->queue, &pick);
}

static void sb_cuda_activate_op(const launcher *self, const sb_activate_op *op) {
    sb_cuda_pick_op(self, &(sb_pick_op){.first = op->input, .output = op->output});
    activate_in_place(self, *op);
}

static bool is_fused(const launcher *self, const sb_product *product) {
    return sb_cuda_fuses(product->activation) ||
           (buffer_of(self, product->output)->choices && sb_cuda_experts_fuse(product->activation));
}

sb_cuda_product sb_cuda_product_of(const launcher *self, const sb_product *product) {
    const sb_id residual = is_fused(self, product)
                               ? sb_live_residual(self->program, product->residual, self->shape.idle_adapters)
                               : SB_NONE;
    sb_cuda_product found = {.matrix = self->weights[product->matrix].matrix,
                             .bias = self->weights[product->bias].vector,
                             .activation = is_fused(self, product) ? product->activation : SB_IDENTITY,
                             .residual = rows_of(self, residual),
                             .output = rows_of(self, product->output)};
    found.matrix.rows = buffer_of(self, product->output)->width;
    return found;
}

void sb_cuda_finish_product(const launcher *self, const sb_product *product) {
    if (!is_fused(self, product))
        activate_in_place(self, (sb_activate_op){SB_NONE, product->activation, product->residual,
                                                 .output = product->output});
}

/* Whether a matmul of an earlier launch has waited for the order of these routes. */
static bool follows_routed_matmul(const launcher *self, const sb_matmul_op *op) {
    const size_t index = sb_gpu_op_index(self->program, op);
    const size_t launch_start =
        index >= 3 && sb_cuda_starts_pair(self->program, index - 3) ? index - 3 : index;
    for (size_t earlier = launch_start; earlier-- > self->shape.first_op;) {
        const sb_op *other = &self->program->ops[earlier];
        if (other->kind == SB_OP_ROUTE || (other->kind == SB_OP_MATMUL && other->matmul.routes))
            return other->kind == SB_OP_MATMUL;
    }
    return false;
}

sb_cuda_matmul sb_cuda_matmul_of(const launcher *self, const sb_matmul_op *op) {
    const sb_buffer *operand = buffer_of(self, op->operand);
    sb_cuda_matmul matmul = {.operand = address_of(self, op->operand),
                             .tokens = operand_rows(self, op->operand),
                             .count = op->count,
                             .order = order_of(self, operand->experts, operand->choices)};
    for (uint32_t i = 0; i < op->count; i++)
        matmul.products[i] = sb_cuda_product_of(self, &op->products[i]);
    if (matmul.order.task_tokens) {
        const uint32_t choices = live_rows(self, op->operand);
        matmul.likely_tasks = SB_MIN(choices, operand->experts + choices / matmul.order.task_tokens);
        if (operand->choices == operand->experts)
            matmul.likely_tasks = operand->experts * SB_DIVIDE_UP(self->shape.rows, matmul.order.task_tokens);
        matmul.knows_tasks = self->shape.rows == 1;
        matmul.order_settled = follows_routed_matmul(self, op);
    }
    return matmul;
}

static void launch_matmul(const sb_cuda_queue *queue, const sb_cuda_matmul *matmul) {
    if (sb_cuda_launch_short_experts(queue, matmul))
        return;
    if (sb_cuda_has_few_rows(queue, matmul))
        sb_cuda_launch_few_rows(queue, matmul, 1);
    else if (!queue->warpgroups)
        sb_cuda_launch_tiled(queue, matmul);
    else if (matmul->order.tasks || matmul->tokens <= SB_CUDA_MOST_FEW_ROWS ||
             !sb_cuda_launch_swapped(queue, matmul, &(sb_cuda_destination){.kind = SB_CUDA_TO_FLOATS}))
        sb_cuda_launch_hopper(queue, matmul);
}

static uint32_t fp8_slabs(const sb_cuda_matrix *matrix) {
    return sb_scaling_has(matrix->scaling, SB_FP8_CODES)
               ? SB_DIVIDE_UP(matrix->rows, SB_SLAB_ROWS) * matrix->terms
               : 0;
}

static size_t wide_bytes(uint32_t slabs) {
    return (size_t)slabs * sb_slab_bytes(SB_SCALING(SB_LAYOUT_WIDE), sb_plane_count(SB_LAYOUT_WIDE));
}

size_t sb_cuda_widened_bytes(const sb_cuda_weights *weights, const sb_matmul_op *op, uint32_t tokens) {
    size_t bytes = 0;
    for (uint32_t i = 0; i < op->count; i++)
        bytes += wide_bytes(fp8_slabs(&weights->items[op->products[i].matrix].matrix));
    const uint32_t least = LEAST_WIDENING_TOKENS * (weights->queue->warpgroups ? 2 : 1);
    return !op->routes && tokens >= least && bytes <= MOST_WIDENED_BYTES ? bytes : 0;
}

static void widen(const launcher *self, sb_cuda_matmul *matmul) {
    uint8_t *target = scratch_of(self, SB_CUDA_WIDENED);
    for (uint32_t i = 0; i < matmul->count; i++) {
        sb_cuda_matrix *matrix = &matmul->products[i].matrix;
        const uint32_t slabs = fp8_slabs(matrix);
        if (!slabs)
            continue;
        sb_cuda_launch_widen(self->queue, &(sb_cuda_widen){matrix->slabs, target, slabs});
        matrix->slabs = target;
        matrix->scaling = SB_SCALING(SB_LAYOUT_WIDE);
        matrix->planes = sb_plane_count(SB_LAYOUT_WIDE);
        target += wide_bytes(slabs);
    }
}

void sb_cuda_matmul_op(const launcher *self, const sb_matmul_op *op) {
    sb_cuda_matmul matmul = sb_cuda_matmul_of(self, op);
    sb_cuda_queue queue = *self->queue;
    if (sb_cuda_widened_bytes(self->executable->weights, op, matmul.tokens)) {
        widen(self, &matmul);
        queue.overlaps = false; /* or the matmul would fetch these weights before they are written */
    }
    launch_matmul(&queue, &matmul);
    for (uint32_t i = 0; i < op->count; i++)
        sb_cuda_finish_product(self, &op->products[i]);
}

sb_cuda_route sb_cuda_route_of(const launcher *self, const sb_route_op *op) {
    const uint32_t experts = sb_route_experts(self->program, op),
                   choices = sb_route_choices(self->program, op);
    return (sb_cuda_route){rows_of(self, op->scores),
                           rows_of(self, op->output),
                           order_of(self, experts, choices),
                           experts,
                           choices,
                           self->shape.rows,
                           op->sigmoid,
                           op->unnormalized,
                           self->weights[op->bias].vector,
                           self->weights[op->scales].vector,
                           op->groups,
                           op->kept_groups};
}

static void sb_cuda_route_op(const launcher *self, const sb_route_op *op) {
    const sb_cuda_route route = sb_cuda_route_of(self, op);
    sb_cuda_launch_route(self->queue, &route);
}

sb_cuda_mix sb_cuda_mix_of(const launcher *self, const sb_mix_op *op) {
    const sb_buffer *input = buffer_of(self, op->input);
    return (sb_cuda_mix){rows_of(self, op->input),
                         rows_of(self, op->routes),
                         rows_of(self, op->residual),
                         rows_of(self, op->output),
                         buffer_of(self, op->routes)->width / 2,
                         input->width,
                         self->shape.rows};
}

static void sb_cuda_mix_op(const launcher *self, const sb_mix_op *op) {
    const sb_cuda_mix mix = sb_cuda_mix_of(self, op);
    sb_cuda_launch_mix(self->queue, &mix);
}

static void sb_cuda_pool_op(const launcher *self, const sb_pool_op *op) {
    const sb_cuda_pool pool = {.input = rows_of(self, op->input),
                               .output = rows_of(self, op->output),
                               .pooling = op->pooling,
                               .output_rows = self->words + self->layout.output_rows,
                               .positions = self->words + self->layout.positions,
                               .width = buffer_of(self, op->output)->width,
                               .outputs = self->shape.outputs};
    sb_cuda_launch_pool(self->queue, &pool);
}

static void sb_cuda_argmax_op(const launcher *self, const sb_argmax_op *op) {
    const sb_cuda_argmax argmax = {rows_of(self, op->input), rows_of(self, op->output),
                                   scratch_of(self, SB_CUDA_CANDIDATES), buffer_of(self, op->input)->width,
                                   live_rows(self, op->input)};
    sb_cuda_launch_argmax(self->queue, &argmax);
}

#define LAUNCH_OP(kind, stem, name)                                                                          \
    case kind:                                                                                               \
        sb_cuda_##stem##_op(&self, &op->stem);                                                               \
        break;

cudaError_t sb_cuda_launch_ops(const sb_cuda_executable *executable, const sb_step *step,
                               const sb_gpu_shape *shape) {
    launcher self = {executable,
                     executable->common.program,
                     executable->weights->queue,
                     executable->weights->items,
                     *shape,
                     sb_cuda_lay_out_step(shape),
                     .step = step};
    self.words = scratch_of(&self, SB_CUDA_STEP);
    for (size_t index = shape->first_op; index < shape->end_op; index++) {
        const sb_op *op = &self.program->ops[index];
        const sb_id output = sb_op_uses(op).writes[0];
        if (output && !live_rows(&self, output))
            continue;
        const size_t fused = sb_cuda_launch_fused(&self, op);
        if (fused)
            index += fused - 1;
        else if (!sb_is_idle(op, shape->idle_adapters))
            switch (op->kind) { SB_OPS(LAUNCH_OP) }
    }
    return cudaGetLastError();
}
