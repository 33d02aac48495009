/* Choosing experts, sorting the choices by expert, and mixing their results. */
#include "backend/cpu/ops.h"
#include "program/routing.h"

_Static_assert(SB_MAX_EXPERT_GROUPS <= SB_MAX_CHOICES, "groups are ranked as choices are");

/* One pass keeps the best so far in order. A later expert must beat an earlier one to pass it. */
static void find_best(const float *scores, uint32_t experts, uint32_t choices, float *numbers) {
    float best[SB_MAX_CHOICES];
    for (uint32_t expert = 0; choices && expert < experts; expert++) {
        const float score = scores[expert];
        if (expert >= choices && score <= best[choices - 1])
            continue;
        uint32_t place = SB_MIN(expert, choices - 1);
        for (; place && score > best[place - 1]; place--) {
            best[place] = best[place - 1];
            numbers[place] = numbers[place - 1];
        }
        best[place] = score;
        numbers[place] = (float)expert;
    }
}

static void route_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_route_op *op = &run->op->route;
    for (uint32_t row = first; row < end; row++)
        sb_route_row(run->executable->program, op, sb_row_at(rows_of(run, op->scores), row), find_best,
                     sb_row_at(rows_of(run, op->output), row));
}

/* Cuts an expert's tokens into even runs of whole tiles. */
static void add_runs(const sb_multiplier *multiplier, sb_expert_run all, sb_choice_order *order) {
    const uint32_t count = all.tokens.end - all.tokens.first;
    if (!count)
        return;
    const uint32_t size = sb_even_piece(multiplier, count);
    for (uint32_t first = all.tokens.first; first < all.tokens.end; first += size)
        order->runs[order->run_count++] =
            (sb_expert_run){all.expert, {first, SB_MIN(first + size, all.tokens.end)}};
}

static void sort_choices(const op_run *run, sb_choice_order *order) {
    const float *routes = sb_host_buffer(&run->executable->memory, run->op->route.output);
    const size_t stride = rows_of(run, run->op->route.output).stride;
    const uint32_t experts = sb_route_experts(run->executable->program, &run->op->route),
                   choices = width_of(run, run->op->route.output) / 2;
    uint32_t next[SB_MAX_EXPERTS] = {0};
    for (uint32_t row = 0; row < run->step->rows; row++)
        for (uint32_t choice = 0; choice < choices; choice++)
            next[(uint32_t)routes[row * stride + choice]]++;
    order->run_count = 0;
    for (uint32_t expert = 0, first = 0; expert < experts; expert++) {
        const sb_range tokens = {first, first + next[expert]};
        if (!run->step->skipped_experts || !run->step->skipped_experts[expert])
            add_runs(&run->kernels->multiplier, (sb_expert_run){expert, tokens}, order);
        next[expert] = first;
        first = tokens.end;
    }
    for (uint32_t row = 0; row < run->step->rows; row++) {
        for (uint32_t choice = 0; choice < choices; choice++) {
            const uint32_t token = next[(uint32_t)routes[row * stride + choice]]++;
            order->tokens[row * choices + choice] = token;
            order->rows[token] = row * choices + choice;
        }
    }
}

void sb_cpu_route(const op_run *run) {
    parallel_for(run, run->step->rows, route_rows, run);
    sort_choices(run, run->executable->order);
}

void sb_cpu_mix_rows(const void *context, uint32_t first, uint32_t end) {
    const op_run *run = context;
    const sb_mix_op *op = &run->op->mix;
    const sb_rows results = rows_of(run, op->input);
    const uint32_t choices = width_of(run, op->routes) / 2;
    for (uint32_t row = first; row < end; row++) {
        const sb_mix_task task = {.results = {sb_row_at(results, (size_t)row * choices), results.stride},
                                  .weights = sb_row_at(rows_of(run, op->routes), row) + choices,
                                  .choices = choices,
                                  .width = width_of(run, op->output),
                                  .residual = sb_row_at(rows_of(run, op->residual), row),
                                  .output = sb_row_at(rows_of(run, op->output), row)};
        run->kernels->mix(&task);
    }
}
