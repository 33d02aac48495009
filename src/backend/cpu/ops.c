#include "backend/cpu/op_run.h"
#include "program/pooling.h"

/* How many rows of a repacked table are gathered from the file before its pages are let go again. */
#define ROWS_PER_EVICTION 16

/* Items for each thread, so that uneven ones still end together. */
#define ITEMS_PER_THREAD 4

/* The fewest blocks of keys that repay encoding their queries again. */
#define LEAST_ITEM_BLOCKS 2

typedef struct gather_job {
    const op_run *run;
    const sb_matrix *table;
    uint32_t first_row;
} gather_job;

static void gather_rows(const void *context, uint32_t first, uint32_t end) {
    const gather_job *job = context;
    const sb_gather_op *op = &job->run->op->gather;
    const sb_step *step = job->run->step;
    for (uint32_t row = job->first_row + first; row < job->first_row + end; row++) {
        float *output = sb_row_at(rows_of(job->run, op->output), row);
        const float *addend = sb_row_at(rows_of(job->run, op->addend), row);
        sb_matrix_gather(job->table, sb_table_row(op, step, row), output);
        for (uint32_t i = 0; op->scale != 1.0f && i < job->table->columns; i++)
            output[i] = sb_flush(output[i] * op->scale);
        for (uint32_t i = 0; addend && i < job->table->columns; i++)
            output[i] = sb_flush(output[i] + addend[i]);
    }
}

/* Touching one row can map megabytes around it, and of a repacked table they are a second copy. */
static void gather(const op_run *run, sb_cpu_op_state *state) {
    const sb_weight *table = sb_weight_of(run->executable->program->weights, run->op->gather.table);
    gather_job job = {run, &table->matrix, 0};
    for (; job.first_row < run->step->rows; job.first_row += ROWS_PER_EVICTION) {
        const uint32_t rows = SB_MIN(ROWS_PER_EVICTION, run->step->rows - job.first_row);
        share_out(run, rows, gather_rows, &job);
        state->rows_gathered += rows;
        if (table->multiplied && state->rows_gathered >= ROWS_PER_EVICTION) {
            sb_matrix_evict(job.table, 0, job.table->rows);
            state->rows_gathered = 0;
        }
    }
}

static void quantize_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_program *program = run->executable->program;
    const sb_quantize_op *op = &run->op->quantize;
    const sb_buffer *output = sb_buffer_of(program, op->output);
    const uint32_t copies = sb_row_copies(program, op);
    for (uint32_t row = first; row < end; row++) {
        const uint32_t source = op->input.outputs_only ? run->step->output_rows[row] : row;
        const sb_quantize_task task = {
            .values = sb_row_at(rows_of(run, op->input.rows), source),
            .gate = sb_row_at(rows_of(run, op->input.gate), source),
            .width = output->width,
            .norm = op->input.norm.kind,
            .epsilon = op->input.norm.epsilon,
            .weight = sb_vector_of(program->weights, op->input.norm.weight),
            .bias = sb_vector_of(program->weights, op->input.norm.bias),
            .column_scales = sb_vector_of(program->weights, op->column_scales),
            .operand = output->operand,
            .output = sb_cpu_buffer(run->executable, op->output),
            .tokens = op->input.routes ? run->executable->order->tokens + (size_t)row * copies : &row,
            .copies = copies,
            .step_tokens = live_rows(run, op->output)};
        run->kernels->quantize(&task);
    }
}

static void quantize(const op_run *run) {
    const sb_quantize_op *op = &run->op->quantize;
    share_out(run, live_rows(run, op->input.routes ? op->input.rows : op->output), quantize_rows, run);
}

static void normalize_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_weights *weights = run->executable->program->weights;
    const sb_norm_op *op = &run->op->norm;
    for (uint32_t row = first; row < end; row++) {
        const sb_quantize_task task = {.values = sb_row_at(rows_of(run, op->input), row),
                                       .width = width_of(run, op->output),
                                       .norm = op->norm.kind,
                                       .epsilon = op->norm.epsilon,
                                       .weight = sb_vector_of(weights, op->norm.weight),
                                       .bias = sb_vector_of(weights, op->norm.bias)};
        run->kernels->normalize(&task, sb_row_at(rows_of(run, op->residual), row),
                                sb_row_at(rows_of(run, op->output), row));
    }
}

/* An item is a piece of one key head's queries, or of the blocks that one row sees through it. */
typedef struct attention_job {
    const sb_kernels *kernels;
    sb_attention_task task;
    uint32_t total;
    uint32_t piece_size;
    uint32_t pieces;
} attention_job;

static void store_rows(const void *context, uint32_t first, uint32_t end) {
    const attention_job *job = context;
    for (uint32_t row = first; row < end; row++)
        job->kernels->store_keys(&job->task, row);
}

/* Later queries see more keys, so they go first. */
static void attend_items(const void *context, uint32_t first, uint32_t end) {
    const attention_job *job = context;
    for (uint32_t item = first; item < end; item++)
        job->kernels->attend(&job->task, item / job->pieces,
                             piece_of(job->pieces - 1 - item % job->pieces, job->piece_size, job->total));
}

/* Heads that share keys stay together unless that would leave threads idle. */
static uint32_t choose_item_queries(const sb_attention_op *op, uint32_t rows, uint32_t threads) {
    const uint32_t group = op->heads / op->key_heads;
    const uint32_t groups = rows * op->key_heads;
    const uint32_t queries = groups < threads ? SB_DIVIDE_UP(group, threads / groups)
                                              : group * SB_DIVIDE_UP(groups, threads * ITEMS_PER_THREAD);
    return SB_MIN(queries, SB_TASK_QUERIES);
}

static void attend_by_queries(const op_run *run, attention_job *job) {
    const sb_attention_op *op = job->task.op;
    job->total = run->step->rows * (op->heads / op->key_heads);
    job->piece_size = choose_item_queries(op, run->step->rows, run->executable->device->threads);
    job->pieces = SB_DIVIDE_UP(job->total, job->piece_size);
    share_out(run, op->key_heads * job->pieces, attend_items, job);
}

static void find_part_items(const void *context, uint32_t first, uint32_t end) {
    const attention_job *job = context;
    const uint32_t key_heads = job->task.op->key_heads;
    for (uint32_t item = first; item < end; item++) {
        const uint32_t group = item / job->pieces;
        job->kernels->find_parts(&job->task, group / key_heads, group % key_heads,
                                 piece_of(item % job->pieces, job->piece_size, job->total));
    }
}

static void fold_part_items(const void *context, uint32_t first, uint32_t end) {
    const attention_job *job = context;
    for (uint32_t item = first; item < end; item++)
        job->kernels->fold_parts(&job->task, item / job->task.op->heads, item % job->task.op->heads);
}

static void attend_by_blocks(const op_run *run, attention_job *job) {
    const uint32_t groups = run->step->rows * job->task.op->key_heads;
    const uint32_t wanted_items = run->executable->device->threads * ITEMS_PER_THREAD;
    job->total = job->task.part_blocks;
    job->piece_size = SB_MAX(LEAST_ITEM_BLOCKS, SB_DIVIDE_UP(groups * job->total, wanted_items));
    job->pieces = SB_DIVIDE_UP(job->total, job->piece_size);
    share_out(run, groups * job->pieces, find_part_items, job);
    share_out(run, run->step->rows * job->task.op->heads, fold_part_items, job);
}

/* Too few rows and key heads would leave threads idle, or make several read the same keys. */
static bool suits_blocks(const op_run *run, uint32_t blocks) {
    const sb_attention_op *op = &run->op->attention;
    const size_t rows = run->step->rows;
    return rows * op->key_heads < (size_t)2 * run->executable->device->threads &&
           blocks >= 2 * LEAST_ITEM_BLOCKS && op->heads / op->key_heads <= SB_TASK_QUERIES &&
           rows * op->heads * blocks <= run->executable->part_count;
}

static void attention(const op_run *run, const sb_cpu_op_state *state) {
    const sb_attention_op *op = &run->op->attention;
    uint32_t blocks = 0;
    for (uint32_t row = 0; row < run->step->rows; row++) {
        const uint32_t position = run->step->positions[row];
        const sb_range seen = sb_blocks_of((sb_range){sb_first_key(position, op->window), position + 1});
        blocks = SB_MAX(blocks, seen.end - seen.first);
    }
    const sb_weights *weights = run->executable->program->weights;
    attention_job job = {.kernels = run->kernels,
                         .task = {op, run->step, sb_vector_of(weights, op->query_norm.weight),
                                  sb_vector_of(weights, op->key_norm.weight), rows_of(run, op->queries),
                                  rows_of(run, op->keys), rows_of(run, op->values), rows_of(run, op->output),
                                  state->cache, run->executable->parts, blocks}};
    share_out(run, run->step->rows, store_rows, &job);
    if (suits_blocks(run, blocks))
        attend_by_blocks(run, &job);
    else
        attend_by_queries(run, &job);
}

static void pool_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_pool_op *op = &run->op->pool;
    const sb_rows input = rows_of(run, op->input);
    for (uint32_t output = first; output < end; output++) {
        const uint32_t row = run->step->output_rows[output];
        float *pooled = sb_row_at(rows_of(run, op->output), output);
        for (uint32_t i = 0; i < width_of(run, op->input); i++)
            pooled[i] = sb_pool_column(op->pooling, sb_row_at(input, row) + i, input.stride,
                                       run->step->positions[row]);
    }
}

static void argmax_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_argmax_op *op = &run->op->argmax;
    for (uint32_t row = first; row < end; row++) {
        const int32_t best =
            run->kernels->argmax(sb_row_at(rows_of(run, op->input), row), width_of(run, op->input));
        memcpy(sb_row_at(rows_of(run, op->output), row), &best, sizeof best);
    }
}

void sb_cpu_run_op(const sb_cpu_executable *executable, size_t index, const sb_step *step) {
    const sb_op *op = &executable->program->ops[index];
    const op_run run = {executable, executable->device->kernels, op, step};
    switch (op->kind) {
    case SB_OP_GATHER:
        gather(&run, &executable->states[index]);
        break;
    case SB_OP_QUANTIZE:
        quantize(&run);
        break;
    case SB_OP_NORM:
        share_out(&run, step->rows, normalize_rows, &run);
        break;
    case SB_OP_MATMUL:
        sb_cpu_matmul(&run);
        break;
    case SB_OP_ATTENTION:
        attention(&run, &executable->states[index]);
        break;
    case SB_OP_ROUTE:
        sb_cpu_route(&run);
        break;
    case SB_OP_MIX:
        sb_cpu_mix(&run);
        break;
    case SB_OP_POOL:
        share_out(&run, step->outputs, pool_rows, &run);
        break;
    default:
        break;
    case SB_OP_ARGMAX:
        share_out(&run, live_rows(&run, op->argmax.input), argmax_rows, &run);
        break;
    }
}
