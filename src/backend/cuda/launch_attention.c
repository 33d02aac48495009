/* The choice of attention kernels for an op. */
#include "backend/cuda/launcher.h"

sb_cuda_attention sb_cuda_attention_of(const launcher *self, const sb_attention_op *op, size_t index) {
    uint8_t *memory = self->executable->memory;
    return (sb_cuda_attention){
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
        .rope_frequencies = (const uint64_t *)(memory + self->executable->frequency_offsets[index]),
        .cache = memory + self->executable->cache_offsets[op->cache],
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
}

/* To the kernels, cross-attention is bidirectional over other pages, with every row at their last key. */
static void look_across(const launcher *self, sb_cuda_attention *attention) {
    attention->bidirectional = true;
    attention->positions = self->words + self->layout.cross_positions;
    attention->page_starts = self->words + self->layout.cross_page_starts;
    attention->runs = (const sb_cuda_run *)(self->words + self->layout.cross_runs);
    attention->deep_rows = self->shape.cross_deep_rows;
    attention->split_blocks = self->shape.cross_split_blocks;
}

void sb_cuda_attention_op(const launcher *self, const sb_attention_op *op, size_t index) {
    sb_cuda_attention attention = sb_cuda_attention_of(self, op, index);
    if (!op->keys)
        look_across(self, &attention);
    const uint32_t *axis_pairs = op->rope.axis_pairs;
    const bool for_encoders = op->scores || op->head_width > SB_MAX_HEAD_WIDTH;
    if (attention.deep_rows && op->queries && !for_encoders && !axis_pairs[0]) {
        sb_cuda_launch_decode_attention(self->queue, &attention);
        return;
    }
    const sb_cuda_axes axes = {self->words + self->layout.coordinates, axis_pairs[0], axis_pairs[1]};
    sb_cuda_launch_heads(self->queue, &attention, axis_pairs[0] ? &axes : NULL);
    if (op->queries && for_encoders)
        sb_cuda_launch_encoder_attention(self->queue, &attention, rows_of(self, op->scores),
                                         op->scores ? buffer_of(self, op->scores)->width / op->heads : 0);
    else if (op->queries)
        sb_cuda_launch_prefill_attention(self->queue, &attention);
}

void sb_cuda_relative_op(const launcher *self, const sb_relative_op *op) {
    const sb_cuda_relative relative = {.queries = rows_of(self, op->queries),
                                       .table = rows_of(self, op->table),
                                       .output = rows_of(self, op->output),
                                       .shift = self->weights[op->shift].vector,
                                       .positions = self->words + self->layout.positions,
                                       .runs = (const sb_cuda_run *)(self->words + self->layout.runs),
                                       .run_count = self->shape.runs,
                                       .heads = op->heads,
                                       .head_width = buffer_of(self, op->queries)->width / op->heads,
                                       .reach = op->reach,
                                       .keys = buffer_of(self, op->output)->width / op->heads};
    sb_cuda_launch_relative(self->queue, &relative);
}
