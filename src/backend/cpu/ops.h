/* The state of the cpu back end, and the ops, which cut their work into items for the team. */
#ifndef SB_BACKEND_CPU_OPS_H
#define SB_BACKEND_CPU_OPS_H

#include "backend/cpu/kernels.h"
#include "base/os/team.h"
#include "program/adapters.h"
#include "program/host_memory.h"

typedef struct sb_cpu_device {
    const sb_kernels *kernels;
    const sb_multiplier *matrix_unit; /* optional */
    sb_team *team;
    uint32_t threads;
} sb_cpu_device;

typedef struct sb_cpu_weights {
    const sb_cpu_device *device;
    sb_panels *matrices; /* by weight id; only those that are multiplied are filled */
    uint8_t *memory;
    size_t bytes;
} sb_cpu_weights;

/* One call multiplies this range of an operand's tokens by one expert. */
typedef struct sb_expert_run {
    uint32_t expert;
    sb_range tokens;
} sb_expert_run;

/* An operand holds the choices of the latest routes sorted by expert. */
typedef struct sb_choice_order {
    uint32_t *tokens; /* for each choice's row, its place in an operand */
    uint32_t *rows;   /* for each place in an operand, its choice's row */
    uint32_t run_count;
    sb_expert_run runs[];
} sb_choice_order;

typedef struct sb_cpu_executable {
    sb_host_memory memory;
    const sb_cpu_device *device;
    const sb_panels *matrices;
    const sb_program *program;
    uint32_t *rows_gathered; /* by op: since its table was last evicted */
    float *moments;          /* shared by the group norms */
    sb_block_part *parts;    /* shared by the attention ops */
    size_t part_count;
    sb_choice_order *order;
} sb_cpu_executable;

/* One run of one op, as the files that cut ops into items see it. */
typedef struct op_run {
    const sb_cpu_executable *executable;
    const sb_kernels *kernels;
    const sb_op *op;
    const sb_step *step;
    bool is_partly_idle; /* the op serves adapters that some of the sequences do not use */
    sb_id wide_copy;     /* of a quantize op: an operand that gets the same rows */
} op_run;

static inline op_run run_of(const sb_cpu_executable *executable, const sb_op *op, const sb_step *step) {
    op_run run = {executable, executable->device->kernels, op, .step = step};
    for (uint32_t i = 0; op->adapters && i < step->sequence_count; i++)
        run.is_partly_idle |= sb_is_idle(op, step->sequences[i].idle_adapters);
    return run;
}

static inline sb_rows rows_of(const op_run *run, sb_id buffer) {
    if (!buffer)
        return (sb_rows){0};
    return (sb_rows){sb_host_buffer(&run->executable->memory, buffer),
                     sb_buffer_of(run->executable->program, buffer)->stride};
}

static inline const float *vector_of(const op_run *run, sb_id vector) {
    return sb_vector_of(run->executable->program->weights, vector);
}

static inline const float *from_column(const float *optional_row, size_t column) {
    return optional_row ? optional_row + column : NULL;
}

static inline uint32_t width_of(const op_run *run, sb_id buffer) {
    return sb_buffer_of(run->executable->program, buffer)->width;
}

static inline uint32_t live_rows(const op_run *run, sb_id buffer) {
    return sb_live_rows(run->step, sb_buffer_of(run->executable->program, buffer));
}

/* Whether the op serves only adapters that this row of a buffer does not use. */
static inline bool is_idle_row(const op_run *run, sb_id buffer, uint32_t row) {
    const sb_step *step = run->step;
    if (!run->is_partly_idle)
        return false;
    const bool is_output = sb_buffer_of(run->executable->program, buffer)->domain == SB_OUTPUTS;
    return sb_is_idle(run->op, sb_sequence_of(step, is_output ? step->output_rows[row] : row)->idle_adapters);
}

static inline sb_range piece_of(uint32_t index, uint32_t size, uint32_t total) {
    return (sb_range){index * size, SB_MIN((index + 1) * size, total)};
}

static inline void parallel_for(const op_run *run, uint32_t items, sb_team_work work, const void *context) {
    sb_team_run(run->executable->device->team, items, work, context);
}

sb_product_task sb_cpu_product_task(const op_run *run, sb_id operand, const sb_product *product);
void sb_cpu_matmul(const op_run *run);
void sb_cpu_adapted_matmul(const op_run *run, const sb_adapted_product *adapted); /* one for each product */
void sb_cpu_attention(const op_run *run);
void sb_cpu_relative(const op_run *run);
void sb_cpu_delta(const op_run *run);
void sb_cpu_causal_conv(const op_run *run);
void sb_cpu_index(const op_run *run);
void sb_cpu_conv(const op_run *run);
void sb_cpu_group_norm(const op_run *run);

/* Routing also leaves the order of the choices in the executable. */
void sb_cpu_route(const op_run *run);

/* These do a range of their op's output rows. The context is an op_run. */
void sb_cpu_mix_rows(const void *context, uint32_t first, uint32_t end);
void sb_cpu_join_rows(const void *context, uint32_t first, uint32_t end);
void sb_cpu_spread_rows(const void *context, uint32_t first, uint32_t end);
void sb_cpu_match_rows(const void *context, uint32_t first, uint32_t end);
void sb_cpu_depthwise_rows(const void *context, uint32_t first, uint32_t end);

size_t sb_cpu_moment_floats(const sb_program *program, const sb_group_norm_op *op);

sb_status sb_cpu_run(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error);

#endif
