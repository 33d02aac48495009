/* The ops that pass information between rows, and the choice of attention kernels. */
#include "backend/cuda/launcher.h"

/* `member` is the part of the program's op that these heads stand for. */
static sb_cuda_attention heads_of(const launcher *self, const sb_attention_op *op, const void *member) {
    const sb_gpu_executable *common = &self->executable->common;
    uint8_t *memory = self->executable->memory;
    const sb_cache_class cache_class = sb_class_for(op);
    const uint32_t split_blocks = self->shape.blocks[cache_class];
    /* To the kernels, cross-attention is bidirectional, with every row at its sequence's last key. */
    const bool cross = op->mode == SB_ATTEND_CROSS;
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
        .bidirectional = cross || op->mode == SB_ATTEND_BIDIRECTIONAL,
        .sees_ahead = op->sees_ahead,
        .narrow = op->narrow,
        .short_texts = self->shape.short_texts,
        .query_norm = norm_of(self, op->query_norm),
        .key_norm = norm_of(self, op->key_norm),
        .rope_amplitude = op->rope.amplitude,
        .rope_pairs = op->rope.pairs,
        .rope_split = op->rope.split,
        .rope_frequencies =
            (const uint64_t *)(memory + common->rotations[sb_gpu_op_index(self->program, member)].offset),
        .axes = {op->rope.axis_pairs[0] ? self->words + self->layout.coordinates : NULL,
                 op->rope.axis_pairs[0], op->rope.axis_pairs[1], op->rope.interleaved},
        .cache = self->executable->caches[op->cache - 1].pages,
        .sinks = self->weights[op->sinks].vector,
        .rows = self->shape.rows,
        .positions = self->words + (cross ? self->layout.last_cross_keys : self->layout.positions),
        .page_starts = self->words + self->layout.page_starts[cache_class],
        .pages = self->words + self->layout.pages,
        .runs = (const sb_cuda_run *)(self->words + self->layout.runs[cache_class]),
        .run_count = self->shape.runs,
        .deep_rows = self->shape.deep_rows[cache_class],
        .split_blocks = op->window ? SB_MIN(split_blocks, op->window / SB_BLOCK_KEYS + 2) : split_blocks,
        .query_codes = scratch_of(self, SB_CUDA_QUERY_CODES),
        .query_scales = scratch_of(self, SB_CUDA_QUERY_SCALES),
        .partials = scratch_of(self, SB_CUDA_PARTIALS),
    };
}

sb_cuda_attention sb_cuda_attention_of(const launcher *self, const sb_attention_op *op) {
    return heads_of(self, op, op);
}

void sb_cuda_index_op(const launcher *self, const sb_index_op *op) {
    sb_attention_op heads = sb_index_heads(op);
    heads.cache = op->cache;
    const sb_cuda_attention attention = heads_of(self, &heads, op);
    const sb_cuda_index index = {rows_of(self, op->output), op->groups, self->shape.most_groups,
                                 scratch_of(self, SB_CUDA_SCORES),
                                 self->executable->common.scratch[SB_CUDA_SCORES].bytes / sizeof(uint32_t)};
    sb_cuda_launch_index(self->queue, &attention, &index);
}

static void attend_sparsely(const launcher *self, const sb_attention_op *op, sb_cuda_attention attention) {
    attention.chosen_groups = buffer_of(self, op->chosen)->width;
    const uint32_t blocks = attention.chosen_groups / SB_BLOCK_GROUPS + 1;
    const bool splits = blocks > SB_CUDA_MOST_UNSPLIT_BLOCKS &&
                        attention.rows * op->key_heads <= self->queue->multiprocessors &&
                        attention.rows * blocks <= self->executable->split_capacity;
    attention.split_blocks = splits ? blocks : 0;
    sb_cuda_launch_sparse_attention(self->queue, &attention, rows_of(self, op->chosen));
}

static void launch_wide(const launcher *self, const sb_attention_op *op, const sb_cuda_attention *attention) {
    if (sb_is_latent(op)) {
        const sb_attention_op part = sb_latent_part(op, true);
        const sb_cuda_attention rotated = heads_of(self, &part, op);
        sb_cuda_launch_latent_heads(self->queue, attention, &rotated);
    } else {
        sb_cuda_launch_heads(self->queue, attention);
    }
    sb_cuda_launch_wide_attention(self->queue, attention, sb_is_latent(op));
}

void sb_cuda_attention_op(const launcher *self, const sb_attention_op *op) {
    const sb_cuda_attention attention = sb_cuda_attention_of(self, op);
    if (op->mode == SB_ATTEND_CAUSAL && op->head_width > SB_MAX_HEAD_WIDTH) {
        launch_wide(self, op, &attention);
        return;
    }
    /* Until a sequence has more groups than a row chooses, sparse attention sees every key. */
    const bool is_sparse = op->chosen && self->shape.most_groups > buffer_of(self, op->chosen)->width;
    const bool for_encoders = op->scores || op->head_width > SB_MAX_HEAD_WIDTH;
    if (attention.deep_rows && sb_has_queries(op) && !for_encoders && !is_sparse) {
        sb_cuda_launch_decode_attention(self->queue, &attention);
        return;
    }
    sb_cuda_launch_heads(self->queue, &attention);
    if (is_sparse)
        attend_sparsely(self, op, attention);
    else if (sb_has_queries(op) && for_encoders)
        sb_cuda_launch_encoder_attention(self->queue, &attention, rows_of(self, op->scores),
                                         op->scores ? buffer_of(self, op->scores)->width / op->heads : 0);
    else if (sb_has_queries(op))
        sb_cuda_launch_prefill_attention(self->queue, &attention);
}

void sb_cuda_relative_op(const launcher *self, const sb_relative_op *op) {
    const sb_cuda_relative relative = {
        .queries = rows_of(self, op->queries),
        .table = rows_of(self, op->table),
        .output = rows_of(self, op->output),
        .shift = self->weights[op->shift].vector,
        .biases = self->weights[op->biases].vector,
        .positions = self->words + self->layout.positions,
        .runs = (const sb_cuda_run *)(self->words + self->layout.runs[SB_CACHE_PAGED]),
        .run_count = self->shape.runs,
        .heads = op->heads,
        .head_width = op->queries ? buffer_of(self, op->queries)->width / op->heads : 0,
        .reach = op->reach,
        .keys = buffer_of(self, op->output)->width / op->heads};
    sb_cuda_launch_relative(self->queue, &relative);
}

sb_cuda_delta sb_cuda_delta_of(const launcher *self, const sb_delta_op *op) {
    return (sb_cuda_delta){
        .input = rows_of(self, op->input),
        .betas = rows_of(self, op->betas),
        .time_steps = rows_of(self, op->time_steps),
        .prepared = rows_of(self, op->prepared),
        .output = rows_of(self, op->output),
        .slots = {(float *)self->executable->caches[op->cache - 1].pages, sb_delta_slot_floats(op)},
        .taps = self->weights[op->taps].vector,
        .time_bias = self->weights[op->time_bias].vector,
        .rates = self->weights[op->rates].vector,
        .norm_weight = self->weights[op->norm_weight].vector,
        .positions = self->words + self->layout.positions,
        .page_starts = self->words + self->layout.page_starts[SB_CACHE_RECURRENT],
        .pages = self->words + self->layout.pages,
        .runs = (const sb_cuda_run *)(self->words + self->layout.runs[SB_CACHE_RECURRENT]),
        .epsilon = op->epsilon,
        .rows = self->shape.rows,
        .run_count = self->shape.runs,
        .heads = op->heads,
        .key_heads = op->key_heads,
        .channels = sb_delta_channels(op)};
}

void sb_cuda_delta_op(const launcher *self, const sb_delta_op *op) {
    const sb_cuda_delta delta = sb_cuda_delta_of(self, op);
    sb_cuda_launch_delta(self->queue, &delta, NULL, true);
}

void sb_cuda_causal_conv_op(const launcher *self, const sb_causal_conv_op *op) {
    const uint32_t width = buffer_of(self, op->input)->width;
    const sb_cuda_causal_conv conv = {
        .input = rows_of(self, op->input),
        .residual = rows_of(self, op->residual),
        .output = rows_of(self, op->output),
        .slots = {(float *)self->executable->caches[op->cache - 1].pages,
                  (size_t)sb_causal_reach(op) * width},
        .taps = self->weights[op->taps].vector,
        .positions = self->words + self->layout.positions,
        .page_starts = self->words + self->layout.page_starts[SB_CACHE_RECURRENT],
        .pages = self->words + self->layout.pages,
        .runs = (const sb_cuda_run *)(self->words + self->layout.runs[SB_CACHE_RECURRENT]),
        .activation = op->activation,
        .dilation = op->dilation,
        .width = width,
        .rows = self->shape.rows,
        .run_count = self->shape.runs};
    sb_cuda_launch_causal_conv(self->queue, &conv);
}
