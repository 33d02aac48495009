/* Cuts a matmul into items: a piece of the tokens times a piece of one product's panels. */
#include "backend/cpu/ops.h"

/* From this many tokens on, a matrix unit repays the unpacking that it needs. */
#define MATRIX_UNIT_TOKENS 12

/* Each of a product's ups adds to its output, which the product then takes as its residual. */
typedef struct product_ups {
    uint32_t count;
    op_run runs[SB_MOST_ADAPTERS];
    sb_product_task tasks[SB_MOST_ADAPTERS];
} product_ups;

typedef struct matmul_job {
    product_ups *ups; /* optional, for each product */
    const op_run *run;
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

static void pass_residual(const sb_product_task *task, sb_range panels, sb_range tokens) {
    const size_t first = (size_t)panels.first * task->matrix->form.rows;
    const size_t bytes =
        (SB_MIN(panels.end * task->matrix->form.rows, task->matrix->rows) - first) * sizeof(float);
    for (uint32_t token = tokens.first; token < tokens.end && task->residual.first != task->output.first;
         token++) {
        if (task->residual.first)
            memcpy(sb_row_at(task->output, token) + first, sb_row_at(task->residual, token) + first, bytes);
        else
            memset(sb_row_at(task->output, token) + first, 0, bytes);
    }
}

/* An adapter's matrix takes only the runs of tokens that use it. */
static void multiply_adapter(const op_run *run, const sb_product_task *task, sb_range panels,
                             sb_range tokens) {
    const sb_id operand = run->op->matmul.operand;
    const sb_kernels *kernels = run->kernels;
    for (sb_range alike = {0, tokens.first}; alike.end < tokens.end;) {
        const uint32_t end = SB_MIN(alike.end + kernels->multiplier.task_tokens, tokens.end);
        const bool is_idle = is_idle_row(run, operand, alike.end);
        alike = (sb_range){alike.end, run->is_partly_idle ? alike.end + 1 : end};
        while (alike.end < end && is_idle_row(run, operand, alike.end) == is_idle)
            alike.end++;
        if (is_idle)
            pass_residual(task, panels, alike);
        else
            (task->matrix->is_thin ? kernels->multiply_thin : kernels->multiplier.multiply)(task, panels,
                                                                                            alike);
    }
}

static void multiply_piece(const matmul_job *job, uint32_t product, sb_range panels, sb_range tokens) {
    const product_ups *ups = job->ups ? &job->ups[product] : NULL;
    for (uint32_t i = 0; ups && i < ups->count; i++)
        multiply_adapter(&ups->runs[i], &ups->tasks[i], panels, tokens);
    if (job->run->op->adapters)
        multiply_adapter(job->run, &job->tasks[product], panels, tokens);
    else
        choose_multiplier(job, job->tokens)->multiply(&job->tasks[product], panels, tokens);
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
            multiply_piece(job, product, panels, piece_of(token_piece, job->item_tokens, job->tokens));
    }
}

sb_product_task sb_cpu_product_task(const op_run *run, sb_id operand, const sb_product *product) {
    return (sb_product_task){.matrix = &run->executable->matrices[product->matrix],
                             .operand = sb_host_buffer(&run->executable->memory, operand),
                             .step_tokens = live_rows(run, operand),
                             .bias = vector_of(run, product->bias),
                             .activation = product->activation,
                             .residual =
                                 rows_of(run, sb_live_residual(run->executable->program, product->residual,
                                                               run->step->idle_adapters)),
                             .output = rows_of(run, product->output)};
}

static void add_ups(const op_run *run, const sb_adapted_product *adapted, product_ups *ups,
                    sb_product_task *own) {
    ups->count = adapted->up_count;
    for (uint32_t i = 0; i < ups->count; i++) {
        const sb_matmul_op *up = &adapted->ups[i]->matmul;
        const sb_product product = {up->products[0].matrix,
                                    .residual = i ? adapted->output : adapted->residual,
                                    .output = adapted->output};
        ups->runs[i] = run_of(run->executable, adapted->ups[i], run->step);
        ups->tasks[i] = sb_cpu_product_task(run, up->operand, &product);
        own->residual = own->output;
        own->adds_first = true;
    }
}

static void add_product(const op_run *run, const sb_adapted_product *adapted, uint32_t index,
                        matmul_job *job) {
    const sb_matmul_op *op = &run->op->matmul;
    const sb_product product =
        adapted ? sb_without_adapters(op->products[index], &adapted[index]) : op->products[index];
    sb_product_task *task = &job->tasks[index];
    *task = sb_cpu_product_task(run, op->operand, &product);
    if (adapted)
        add_ups(run, &adapted[index], &job->ups[index], task);
    task->output_rows = op->routes ? run->executable->order->rows : NULL;
    job->panels[index] = SB_DIVIDE_UP(width_of(run, product.output), task->matrix->form.rows);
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

void sb_cpu_adapted_matmul(const op_run *run, const sb_adapted_product *adapted) {
    product_ups ups[SB_MAX_PRODUCTS];
    const sb_cpu_executable *executable = run->executable;
    const sb_matmul_op *op = &run->op->matmul;
    matmul_job job = {.ups = adapted ? ups : NULL,
                      .run = run,
                      .vectors = &run->kernels->multiplier,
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
        add_product(run, adapted, i, &job);
    parallel_for(run, token_pieces * job.panel_pieces, multiply_items, &job);
}

void sb_cpu_matmul(const op_run *run) {
    sb_cpu_adapted_matmul(run, NULL);
}
