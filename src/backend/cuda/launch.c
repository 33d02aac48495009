/* From an op's ids to its kernels' addresses. */
#include "backend/cuda/host.h"

/* Up to here, reading the weights again for each 32 tokens beats a tile that is mostly empty. */
#define MOST_FEW_ROWS 96

typedef struct launcher {
    const sb_cuda_executable *executable;
    const sb_cuda_queue *queue;
    const sb_cuda_weight *weights;
    sb_cuda_shape shape;
    sb_cuda_step_layout layout;
    const uint32_t *words;
} launcher;

static const sb_buffer *buffer_of(const launcher *self, sb_id id) {
    return sb_buffer_of(self->executable->program, id);
}

static uint8_t *address_of(const launcher *self, sb_id id) {
    return self->executable->memory + self->executable->plan.offsets[id];
}

static sb_cuda_rows rows_of(const launcher *self, sb_id id) {
    return id ? (sb_cuda_rows){(float *)address_of(self, id), buffer_of(self, id)->stride}
              : (sb_cuda_rows){0};
}

static uint32_t live_rows(const launcher *self, sb_id id) {
    return sb_rows_of_buffer(buffer_of(self, id), self->shape.rows, self->shape.outputs);
}

static uint32_t operand_rows(const launcher *self, sb_id id) {
    return sb_padded_rows(buffer_of(self, id), live_rows(self, id));
}

static sb_cuda_norm norm_of(const launcher *self, sb_norm norm) {
    return (sb_cuda_norm){norm.kind, norm.epsilon, self->weights[norm.weight].vector,
                          self->weights[norm.bias].vector};
}

/* Tasks are sized for an expert that is twice as busy as most. */
static sb_cuda_order order_of(const launcher *self, uint32_t experts, uint32_t choices) {
    if (!choices)
        return (sb_cuda_order){0};
    uint32_t *words = (uint32_t *)(self->executable->memory + self->executable->order_offset);
    const size_t most = self->executable->most_slots;
    const uint32_t busy = SB_MIN(self->shape.rows, 2 * self->shape.rows * choices / experts);
    return (sb_cuda_order){.task_count = words,
                           .slots = words + 1,
                           .choices = words + 1 + most,
                           .tasks = (sb_cuda_task *)(words + 1 + 2 * most),
                           .task_tokens = sb_cuda_task_tokens(self->queue, busy)};
}

static void launch_gather(const launcher *self, const sb_gather_op *op) {
    const size_t indices[] = {[SB_BY_TOKEN] = self->layout.tokens,
                              [SB_BY_POSITION] = self->layout.positions,
                              [SB_BY_TOKEN_TYPE] = self->layout.token_types};
    const sb_cuda_gather gather = {
        .table = self->weights[op->table].matrix,
        .column_scales =
            self->weights[sb_weight_of(self->executable->program->weights, op->table)->column_scales].vector,
        .indices = self->words + indices[op->index],
        .scale = op->scale,
        .addend = rows_of(self, op->addend),
        .output = rows_of(self, op->output),
        .width = buffer_of(self, op->output)->width,
        .rows = self->shape.rows,
    };
    sb_cuda_launch_gather(self->queue, &gather);
}

static void launch_quantize(const launcher *self, const sb_quantize_op *op) {
    const sb_buffer *output = buffer_of(self, op->output);
    const sb_cuda_quantize quantize = {
        .input = rows_of(self, op->input.rows),
        .gate = rows_of(self, op->input.gate),
        .selection = op->input.outputs_only ? self->words + self->layout.output_rows : NULL,
        .copies = sb_row_copies(self->executable->program, op),
        .slots = order_of(self, output->experts, output->choices).slots,
        .operand_rows = operand_rows(self, op->output),
        .norm = norm_of(self, op->input.norm),
        .column_scales = self->weights[op->column_scales].vector,
        .kind = buffer_of(self, op->output)->operand,
        .operand = address_of(self, op->output),
        .width = buffer_of(self, op->output)->width,
        .rows = live_rows(self, op->output),
    };
    sb_cuda_launch_quantize(self->queue, &quantize);
}

static void launch_norm(const launcher *self, const sb_norm_op *op) {
    const sb_cuda_normalize normalize = {rows_of(self, op->input),           rows_of(self, op->residual),
                                         rows_of(self, op->output),          norm_of(self, op->norm),
                                         buffer_of(self, op->output)->width, self->shape.rows};
    sb_cuda_launch_normalize(self->queue, &normalize);
}

static void launch_other_activations(const launcher *self, const sb_matmul_op *op) {
    for (const sb_product *product = op->products; product < op->products + op->count; product++) {
        const sb_cuda_activate activate = {rows_of(self, product->output), rows_of(self, product->residual),
                                           product->activation, buffer_of(self, product->output)->width,
                                           live_rows(self, product->output)};
        if (!sb_cuda_fuses(product->activation))
            sb_cuda_launch_activate(self->queue, &activate);
    }
}

static void launch_matmul(const launcher *self, const sb_matmul_op *op) {
    const sb_buffer *operand = buffer_of(self, op->operand);
    sb_cuda_matmul matmul = {.operand = address_of(self, op->operand),
                             .tokens = operand_rows(self, op->operand),
                             .count = op->count,
                             .order = order_of(self, operand->experts, operand->choices)};
    for (uint32_t i = 0; i < op->count; i++) {
        const sb_product *product = &op->products[i];
        const sb_id residual = sb_cuda_fuses(product->activation) ? product->residual : SB_NONE;
        matmul.products[i] = (sb_cuda_product){.matrix = self->weights[product->matrix].matrix,
                                               .bias = self->weights[product->bias].vector,
                                               .activation = product->activation,
                                               .residual = rows_of(self, residual),
                                               .output = rows_of(self, product->output)};
        matmul.products[i].matrix.rows = buffer_of(self, product->output)->width;
    }
    if (matmul.order.task_tokens) {
        const uint32_t choices = live_rows(self, op->operand);
        matmul.likely_tasks = SB_MIN(choices, operand->experts + choices / matmul.order.task_tokens);
    }
    if (op->routes || matmul.tokens <= MOST_FEW_ROWS)
        sb_cuda_launch_few_rows(self->queue, &matmul);
    else if (self->queue->warpgroups)
        sb_cuda_launch_hopper(self->queue, &matmul);
    else
        sb_cuda_launch_tiled(self->queue, &matmul);
    launch_other_activations(self, op);
}

static void launch_attention(const launcher *self, const sb_attention_op *op, size_t cache_offset) {
    uint8_t *memory = self->executable->memory;
    const sb_cuda_attention attention = {
        .queries = rows_of(self, op->queries),
        .keys = rows_of(self, op->keys),
        .values = rows_of(self, op->values),
        .output = rows_of(self, op->output),
        .heads = op->heads,
        .key_heads = op->key_heads,
        .head_width = op->head_width,
        .score_scale = op->score_scale,
        .window = op->window,
        .bidirectional = op->bidirectional,
        .query_norm = norm_of(self, op->query_norm),
        .key_norm = norm_of(self, op->key_norm),
        .rope_amplitude = op->rope.amplitude,
        .rope_pairs = op->rope.pairs,
        .rope_split = op->rope.split,
        .rope_frequencies = (const uint64_t *)(memory + cache_offset - SB_CUDA_FREQUENCY_BYTES),
        .cache = memory + cache_offset,
        .rows = self->shape.rows,
        .positions = self->words + self->layout.positions,
        .page_starts = self->words + self->layout.page_starts,
        .pages = self->words + self->layout.pages,
        .runs = (const sb_cuda_run *)(self->words + self->layout.runs),
        .run_count = self->shape.runs,
        .deep_rows = self->shape.deep_rows,
        .split_blocks = op->window ? SB_MIN(self->shape.split_blocks, op->window / SB_BLOCK_KEYS + 2)
                                   : self->shape.split_blocks,
        .query_codes = (uint16_t *)(memory + self->executable->query_codes_offset),
        .query_scales = (float *)(memory + self->executable->query_scales_offset),
        .partials = (float *)(memory + self->executable->partials_offset),
    };
    if (attention.deep_rows)
        sb_cuda_launch_decode_attention(self->queue, &attention);
    else
        sb_cuda_launch_prefill_attention(self->queue, &attention);
}

static void launch_route(const launcher *self, const sb_route_op *op) {
    const uint32_t experts = buffer_of(self, op->scores)->width,
                   choices = buffer_of(self, op->output)->width / 2;
    const sb_cuda_route route = {rows_of(self, op->scores),
                                 rows_of(self, op->output),
                                 order_of(self, experts, choices),
                                 experts,
                                 choices,
                                 self->shape.rows};
    sb_cuda_launch_route(self->queue, &route);
}

static void launch_mix(const launcher *self, const sb_mix_op *op) {
    const sb_buffer *input = buffer_of(self, op->input);
    const sb_cuda_mix mix = {rows_of(self, op->input),
                             rows_of(self, op->routes),
                             rows_of(self, op->residual),
                             rows_of(self, op->output),
                             input->choices,
                             input->width,
                             self->shape.rows};
    sb_cuda_launch_mix(self->queue, &mix);
}

static void launch_pool(const launcher *self, const sb_pool_op *op) {
    const sb_cuda_pool pool = {.input = rows_of(self, op->input),
                               .output = rows_of(self, op->output),
                               .pooling = op->pooling,
                               .output_rows = self->words + self->layout.output_rows,
                               .positions = self->words + self->layout.positions,
                               .width = buffer_of(self, op->output)->width,
                               .outputs = self->shape.outputs};
    sb_cuda_launch_pool(self->queue, &pool);
}

static void launch_argmax(const launcher *self, const sb_argmax_op *op) {
    const sb_cuda_argmax argmax = {
        rows_of(self, op->input), rows_of(self, op->output),
        (uint64_t *)(self->executable->memory + self->executable->candidates_offset),
        buffer_of(self, op->input)->width, live_rows(self, op->input)};
    sb_cuda_launch_argmax(self->queue, &argmax);
}

void sb_cuda_launch_op(const sb_cuda_executable *executable, size_t index, sb_cuda_shape shape) {
    const launcher self = {executable,
                           executable->weights->queue,
                           executable->weights->items,
                           shape,
                           sb_cuda_lay_out_step(shape),
                           (const uint32_t *)(executable->memory + executable->step_offset)};
    const sb_op *op = &executable->program->ops[index];
    if (!live_rows(&self, sb_op_uses(op).writes[0]))
        return;
    switch (op->kind) {
    case SB_OP_GATHER:
        launch_gather(&self, &op->gather);
        break;
    case SB_OP_QUANTIZE:
        launch_quantize(&self, &op->quantize);
        break;
    case SB_OP_NORM:
        launch_norm(&self, &op->norm);
        break;
    case SB_OP_MATMUL:
        launch_matmul(&self, &op->matmul);
        break;
    case SB_OP_ATTENTION:
        launch_attention(&self, &op->attention, executable->cache_offsets[index]);
        break;
    case SB_OP_ROUTE:
        launch_route(&self, &op->route);
        break;
    case SB_OP_MIX:
        launch_mix(&self, &op->mix);
        break;
    case SB_OP_POOL:
        launch_pool(&self, &op->pool);
        break;
    default:
        break;
    case SB_OP_ARGMAX:
        launch_argmax(&self, &op->argmax);
        break;
    }
}
