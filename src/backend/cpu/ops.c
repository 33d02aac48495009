/* The ops that treat one row at a time, and the loop that runs all ops. */
#include "backend/cpu/ops.h"
#include "num/norm.h"
#include "program/pooling.h"

/* A repacked table's file pages are evicted again after this many rows have been gathered from them. */
#define ROWS_PER_EVICTION 16

/* The weights push the ops out of the caches, and most ops use only the start of their struct. */
#define OPS_AHEAD 24
#define OP_HEAD_BYTES 192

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

/* Reading one row can map megabytes of the file, which duplicate a table that is also repacked. */
static void gather(const op_run *run) {
    uint32_t *rows_gathered = &run->executable->rows_gathered[run->op - run->executable->program->ops];
    const sb_weight *table = sb_weight_of(run->executable->program->weights, run->op->gather.table);
    gather_job job = {run, &table->matrix, 0};
    for (; job.first_row < run->step->rows; job.first_row += ROWS_PER_EVICTION) {
        const uint32_t rows = SB_MIN(ROWS_PER_EVICTION, run->step->rows - job.first_row);
        parallel_for(run, rows, gather_rows, &job);
        *rows_gathered += rows;
        if (table->multiplied && *rows_gathered >= ROWS_PER_EVICTION) {
            sb_matrix_evict(job.table, 0, job.table->rows);
            *rows_gathered = 0;
        }
    }
}

static void quantize_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_program *program = run->executable->program;
    const sb_quantize_op *op = &run->op->quantize;
    const sb_buffer *output = sb_buffer_of(program, op->output);
    const uint32_t copies = sb_row_copies(program, op);
    const bool is_short = run->op->adapters && output->width <= SB_WIDE_GROUP && !op->input.norm.kind &&
                          !op->input.outputs_only;
    for (uint32_t row = first; row < end; row++) {
        if (is_idle_row(run, op->output, row))
            continue;
        const uint32_t source = op->input.outputs_only ? run->step->output_rows[row] : row;
        const sb_quantize_task task = {
            .values = sb_row_at(rows_of(run, op->input.rows), source),
            .gate = sb_row_at(rows_of(run, op->input.gate), source),
            .width = output->width,
            .norm = op->input.norm.kind,
            .epsilon = op->input.norm.epsilon,
            .weight = vector_of(run, op->input.norm.weight),
            .bias = vector_of(run, op->input.norm.bias),
            .column_scales = vector_of(run, op->column_scales),
            .operand = output->operand,
            .remainder = op->remainder,
            .output = sb_host_buffer(&run->executable->memory, op->output),
            .tokens = op->input.routes ? run->executable->order->tokens + (size_t)row * copies : &row,
            .wide_copy = run->wide_copy ? sb_host_buffer(&run->executable->memory, run->wide_copy) : NULL,
            .copies = copies,
            .step_tokens = live_rows(run, op->output)};
        if (!is_short) {
            run->kernels->quantize(&task);
            continue;
        }
        const uint32_t rows = SB_MIN(SB_BATCH_GROUPS, end - row);
        run->kernels->quantize_short(&task, rows, rows_of(run, op->input.rows).stride,
                                     rows_of(run, op->input.gate).stride);
        row += rows - 1;
    }
}

static void quantize(const op_run *run) {
    const sb_quantize_op *op = &run->op->quantize;
    parallel_for(run, live_rows(run, op->input.routes ? op->input.rows : op->output), quantize_rows, run);
}

/* Kernels move whole vectors, so a stream that ends inside one is normalised in copies with room to spare. */
static void normalize_copies(const op_run *run, sb_quantize_task task, const float *residual, float *output) {
    const float **const inputs[] = {&task.values, &task.weight, &task.bias, &residual};
    _Alignas(64) float copies[SB_COUNT(inputs) + 1][SB_MAX_HEAD_WIDTH];
    for (size_t i = 0; i < SB_COUNT(inputs); i++) {
        if (!*inputs[i])
            continue;
        memset(copies[i], 0, SB_ROUND_UP(task.width, 32) * sizeof(float));
        *inputs[i] = memcpy(copies[i], *inputs[i], task.width * sizeof(float));
    }
    run->kernels->normalize(&task, residual, copies[SB_COUNT(inputs)]);
    memcpy(output, copies[SB_COUNT(inputs)], task.width * sizeof(float));
}

static void normalize_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_norm_op *op = &run->op->norm;
    const uint32_t width = width_of(run, op->output), part = width / SB_MAX(op->streams, 1);
    for (uint32_t row = first; row < end; row++) {
        for (uint32_t column = 0; column < width; column += part) {
            const sb_quantize_task task = {.values = sb_row_at(rows_of(run, op->input), row) + column,
                                           .width = part,
                                           .norm = op->norm.kind,
                                           .epsilon = op->norm.epsilon,
                                           .weight = from_column(vector_of(run, op->norm.weight), column),
                                           .bias = from_column(vector_of(run, op->norm.bias), column)};
            const float *residual = from_column(sb_row_at(rows_of(run, op->residual), row), column);
            float *output = sb_row_at(rows_of(run, op->output), row) + column;
            if (op->streams && part % 32)
                normalize_copies(run, task, residual, output);
            else
                run->kernels->normalize(&task, residual, output);
        }
    }
}

static void activate_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_activate_op *op = &run->op->activate;
    const uint32_t width = width_of(run, op->output);
    const float lowest = op->lowest, highest = op->highest;
    for (uint32_t row = first; row < end; row++) {
        const float *input = sb_row_at(rows_of(run, op->input), row);
        float *output = sb_row_at(rows_of(run, op->output), row);
        for (uint32_t i = 0; lowest != highest && i < width; i++)
            output[i] = sb_clamp(sb_flush(input[i]), lowest, highest);
        run->kernels->activate(op->activation, lowest != highest ? output : input,
                               sb_row_at(rows_of(run, op->residual), row), width, output);
    }
}

static void pick_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_pick_op *op = &run->op->pick;
    for (uint32_t row = first; row < end; row++) {
        const int32_t token = run->step->tokens[row];
        const float *source = sb_row_at(rows_of(run, token >= 0 ? op->first : op->second),
                                        (size_t)(token >= 0 ? token : -1 - token));
        run->kernels->activate(SB_IDENTITY, source, NULL, width_of(run, op->output),
                               sb_row_at(rows_of(run, op->output), row));
    }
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

/* An op either cuts its own work into items, or has one item for each row of its output. */
static const struct {
    void (*whole)(const op_run *run);
    sb_team_work by_rows;
} ops[] = {[SB_OP_GATHER] = {.whole = gather},
           [SB_OP_QUANTIZE] = {.whole = quantize},
           [SB_OP_NORM] = {.by_rows = normalize_rows},
           [SB_OP_MATMUL] = {.whole = sb_cpu_matmul},
           [SB_OP_ATTENTION] = {.whole = sb_cpu_attention},
           [SB_OP_ROUTE] = {.whole = sb_cpu_route},
           [SB_OP_MIX] = {.by_rows = sb_cpu_mix_rows},
           [SB_OP_POOL] = {.by_rows = pool_rows},
           [SB_OP_ARGMAX] = {.by_rows = argmax_rows},
           [SB_OP_ACTIVATE] = {.by_rows = activate_rows},
           [SB_OP_CONV] = {.whole = sb_cpu_conv},
           [SB_OP_DEPTHWISE] = {.by_rows = sb_cpu_depthwise_rows},
           [SB_OP_GROUP_NORM] = {.whole = sb_cpu_group_norm},
           [SB_OP_PICK] = {.by_rows = pick_rows},
           [SB_OP_RELATIVE] = {.whole = sb_cpu_relative},
           [SB_OP_DELTA] = {.whole = sb_cpu_delta},
           [SB_OP_JOIN] = {.by_rows = sb_cpu_join_rows},
           [SB_OP_SPREAD] = {.by_rows = sb_cpu_spread_rows},
           [SB_OP_MATCH] = {.by_rows = sb_cpu_match_rows},
           [SB_OP_CAUSAL_CONV] = {.whole = sb_cpu_causal_conv},
           [SB_OP_INDEX] = {.whole = sb_cpu_index}};

static void run_op(const sb_cpu_executable *executable, const sb_op *op, const sb_step *step) {
    if (sb_is_idle(op, step->idle_adapters))
        return;
    const op_run run = run_of(executable, op, step);
    if (ops[op->kind].whole)
        ops[op->kind].whole(&run);
    else
        parallel_for(&run, live_rows(&run, sb_op_uses(op).writes[0]), ops[op->kind].by_rows, &run);
}

/* The up matrices wait for the model's own, so that their results never leave the cache. */
static void run_adapted(const sb_cpu_executable *executable, const sb_adapted_ops *adapted,
                        const sb_step *step) {
    const sb_quantize_op *own = &adapted->own->quantize;
    if (sb_is_idle(adapted->first, step->idle_adapters) || own->input.outputs_only || own->column_scales ||
        sb_buffer_of(executable->program, own->output)->operand == SB_OPERAND_WIDE) {
        run_op(executable, adapted->first, step);
        run_op(executable, adapted->own, step);
    } else {
        op_run both = run_of(executable, adapted->own, step);
        both.wide_copy = adapted->first->quantize.output;
        quantize(&both);
    }
    for (const sb_op *op = adapted->first + 1; op < adapted->own; op++)
        if (!sb_is_up(executable->program, op))
            run_op(executable, op, step);
    const op_run run = run_of(executable, adapted->own + 1, step);
    sb_cpu_adapted_matmul(&run, adapted->products);
}

sb_status sb_cpu_run(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    (void)error;
    const sb_cpu_executable *executable = handle;
    const sb_program *program = executable->program;
    for (size_t i = first_op, fetched = first_op; i < end_op;) {
        for (; fetched < SB_MIN(i + OPS_AHEAD, end_op); fetched++)
            for (size_t offset = 0; offset < OP_HEAD_BYTES; offset += 64)
                __builtin_prefetch((const char *)&program->ops[fetched] + offset);
        sb_adapted_ops adapted;
        if (sb_find_adapted_ops(program, i, end_op, step->idle_adapters, &adapted)) {
            run_adapted(executable, &adapted, step);
            i = (size_t)(adapted.end - program->ops);
        } else {
            run_op(executable, &program->ops[i++], step);
        }
    }
    return SAMEBITS_OK;
}
