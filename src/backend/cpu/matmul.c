/* Cuts a matmul into items: a piece of the tokens times a piece of one product's panels. */
#include "backend/cpu/ops.h"

/* From this many tokens on, a matrix unit repays the unpacking that it needs. */
#define MATRIX_UNIT_TOKENS 12

typedef struct matmul_job {
    const sb_multiplier *vectors;
    const sb_multiplier *matrix_unit; /* NULL if there is none for this operand */
    const sb_expert_run *runs;        /* with routes, the pieces of the tokens */
    sb_product_task tasks[SB_MAX_PRODUCTS];
    uint32_t panels[SB_MAX_PRODUCTS]; /* of one expert */
    uint32_t tokens;
    uint32_t item_tokens; /* without routes */
    uint32_t item_panels;
    uint32_t panel_pieces; /* of all the products */
} matmul_job;

static const sb_multiplier *choose_multiplier(const matmul_job *job, uint32_t tokens) {
    return job->matrix_unit && tokens >= MATRIX_UNIT_TOKENS ? job->matrix_unit : job->vectors;
}

static uint32_t count_panel_pieces(const matmul_job *job, uint32_t product) {
    return SB_DIVIDE_UP(job->panels[product], job->item_panels);
}

/* Experts get very different numbers of tokens, so each run has its own kernel and order. */
static void multiply_run(const matmul_job *job, uint32_t product, sb_range panels, sb_expert_run run) {
    const uint32_t tokens = run.tokens.end - run.tokens.first, offset = run.expert * job->panels[product];
    const sb_multiplier *multiplier = choose_multiplier(job, tokens);
    const uint32_t step = multiplier->task_panels;
    sb_product_task task = job->tasks[product];
    task.first_row = (size_t)offset * task.matrix->form.rows;
    for (uint32_t first = panels.first; first < panels.end; first += step)
        multiplier->multiply(&task, (sb_range){offset + first, offset + SB_MIN(first + step, panels.end)},
                             run.tokens);
}

static void multiply_items(const void *context, uint32_t first, uint32_t end) {
    const matmul_job *job = context;
    for (uint32_t item = first; item < end; item++) {
        const uint32_t token_piece = item / job->panel_pieces;
        uint32_t product = 0, piece = item % job->panel_pieces;
        while (piece >= count_panel_pieces(job, product))
            piece -= count_panel_pieces(job, product++);
        sb_range panels = piece_of(piece, job->item_panels, job->panels[product]);
        /* Items of one panel share the work out finely, and neighbours then share the cost of a call. */
        for (; job->item_panels == 1 && item + 1 < end && panels.end < job->panels[product] &&
               panels.end - panels.first < choose_multiplier(job, job->tokens)->task_panels;
             item++)
            panels.end++;
        if (job->runs)
            multiply_run(job, product, panels, job->runs[token_piece]);
        else
            choose_multiplier(job, job->tokens)
                ->multiply(&job->tasks[product], panels,
                           piece_of(token_piece, job->item_tokens, job->tokens));
    }
}

sb_product_task sb_cpu_product_task(const op_run *run, sb_id operand, const sb_product *product) {
    return (sb_product_task){.matrix = &run->executable->matrices[product->matrix],
                             .operand = sb_host_buffer(&run->executable->memory, operand),
                             .step_tokens = live_rows(run, operand),
                             .bias = vector_of(run, product->bias),
                             .activation = product->activation,
                             .residual = rows_of(run, product->residual),
                             .output = rows_of(run, product->output)};
}

static void add_product(const op_run *run, uint32_t index, matmul_job *job) {
    const sb_matmul_op *op = &run->op->matmul;
    const sb_product *product = &op->products[index];
    sb_product_task *task = &job->tasks[index];
    *task = sb_cpu_product_task(run, op->operand, product);
    task->output_rows = op->routes ? run->executable->order->rows : NULL;
    job->panels[index] = SB_DIVIDE_UP(width_of(run, product->output), task->matrix->form.rows);
    job->panel_pieces += count_panel_pieces(job, index);
}

/* It has no kernels for floats, and half a block is too short a product for it. */
static bool suits_matrix_unit(const op_run *run) {
    const sb_matmul_op *op = &run->op->matmul;
    for (uint32_t i = 0; i < SB_MIN(op->count, SB_MAX_PRODUCTS); i++)
        if (run->executable->matrices[op->products[i].matrix].layout & (SB_WIDE_GROUPS | SB_SPLIT_BLOCKS))
            return false;
    return true;
}

void sb_cpu_matmul(const op_run *run) {
    const sb_cpu_executable *executable = run->executable;
    const sb_matmul_op *op = &run->op->matmul;
    matmul_job job = {.vectors = &run->kernels->multiplier,
                      .matrix_unit = suits_matrix_unit(run) ? executable->device->matrix_unit : NULL,
                      .runs = op->routes ? executable->order->runs : NULL,
                      .tokens = live_rows(run, op->operand)};
    if (job.tokens == 0)
        return;
    const sb_multiplier *multiplier = choose_multiplier(&job, job.tokens);
    job.item_tokens = sb_even_piece(multiplier, job.tokens);
    const uint32_t token_pieces =
        op->routes ? executable->order->run_count : SB_DIVIDE_UP(job.tokens, job.item_tokens);
    const uint32_t most_tokens = op->routes ? run->step->rows : job.tokens;
    job.item_panels = most_tokens <= SB_STREAMING_TOKENS ? 1 : multiplier->task_panels;
    for (uint32_t i = 0; i < SB_MIN(op->count, SB_MAX_PRODUCTS); i++)
        add_product(run, i, &job);
    parallel_for(run, token_pieces * job.panel_pieces, multiply_items, &job);
}
