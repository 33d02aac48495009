/* Lays out a program's device memory, and finds the shape and the recording of each step. */
#include "backend/gpu/executable.h"

#include "base/memory.h"

#include <stdlib.h>

static uint8_t needs_of(const sb_op *op) {
    if (op->kind == SB_OP_ATTENTION)
        return (uint8_t)(1 << sb_class_for(&op->attention) | (op->attention.chosen ? SB_GPU_GROUPS : 0) |
                         (op->attention.rope.axis_pairs[0] ? SB_GPU_COORDINATES : 0));
    if (op->kind == SB_OP_INDEX)
        return 1 << SB_CACHE_PAGED | SB_GPU_GROUPS | (op->index.rope.axis_pairs[0] ? SB_GPU_COORDINATES : 0);
    if (op->kind == SB_OP_RELATIVE)
        return 1 << SB_CACHE_PAGED;
    if (op->kind == SB_OP_DELTA || op->kind == SB_OP_CAUSAL_CONV)
        return 1 << SB_CACHE_RECURRENT;
    if (op->kind == SB_OP_GROUP_NORM)
        return SB_GPU_EXTENTS | SB_GPU_PICTURES;
    return op->kind == SB_OP_CONV || op->kind == SB_OP_DEPTHWISE ? SB_GPU_EXTENTS : 0;
}

static void append_range(sb_gpu_executable *executable, size_t bytes) {
    executable->buffers[executable->range_count++] = (sb_gpu_range){executable->bytes, bytes};
    executable->bytes += SB_ROUND_UP(bytes, SB_PLAN_ALIGNMENT);
}

static sb_status place_buffers(sb_gpu_executable *executable, const sb_gpu_sizes *sizes, sb_error *error) {
    const sb_program *program = executable->program;
    sb_plan plan = {0};
    const sb_status status = sb_plan_memory(program, sizes->operand_bytes, sizes->fuses_next, &plan, error);
    for (sb_id id = 1; status == SAMEBITS_OK && id <= program->buffer_count; id++) {
        const sb_buffer *buffer = sb_buffer_of(program, id);
        const uint32_t rows = sb_row_capacity(program, buffer);
        executable->buffers[executable->range_count++] = (sb_gpu_range){
            plan.offsets[id], buffer->operand
                                  ? sizes->operand_bytes(buffer->operand, rows, buffer->width)
                                  : sb_gpu_rows_bytes(program, id, rows) - buffer->offset * sizeof(float)};
    }
    executable->bytes = plan.bytes;
    free(plan.offsets);
    return status;
}

sb_status sb_gpu_compile(sb_gpu_executable *executable, const sb_program *program, const sb_gpu_sizes *sizes,
                         sb_error *error) {
    const size_t ranges = program->buffer_count + program->op_count + sizes->scratch_count;
    executable->program = program;
    executable->buffers = sb_allocate(ranges, sizeof *executable->buffers, error);
    executable->needs = sb_allocate(program->op_count, sizeof *executable->needs, error);
    SB_TRY_MEMORY(executable->buffers && executable->needs);
    executable->rotations = executable->buffers + program->buffer_count;
    executable->scratch = executable->rotations + program->op_count;
    SB_TRY(place_buffers(executable, sizes, error));
    for (size_t i = 0; i < program->op_count; i++) {
        const sb_op *op = &program->ops[i];
        append_range(executable, op->kind == SB_OP_ATTENTION || op->kind == SB_OP_INDEX
                                     ? sizeof op->attention.rope.frequencies
                                     : 0);
        executable->needs[i] = needs_of(op);
    }
    for (size_t i = 0; i < sizes->scratch_count; i++)
        append_range(executable, sizes->scratch[i]);
    return SAMEBITS_OK;
}

void sb_gpu_release(sb_gpu_executable *executable) {
    free(executable->buffers);
    free(executable->needs);
}

uint32_t sb_gpu_class_count(const sb_program *program) {
    uint32_t count = 1;
    for (size_t i = 0; i < program->cache_count; i++)
        count = SB_MAX(count, program->caches[i].cache_class + 1U);
    return count;
}

sb_gpu_shape sb_gpu_shape_of(const sb_gpu_executable *executable, const sb_step *step, size_t first_op,
                             size_t end_op) {
    uint8_t needs = 0;
    uint32_t runs = 0;
    for (size_t i = first_op; i < end_op; i++)
        needs |= executable->needs[i];
    for (uint32_t i = 0; needs & SB_GPU_ANY_CLASS && i < step->sequence_count; i++)
        runs += SB_DIVIDE_UP(step->sequences[i].rows, SB_GPU_RUN_ROWS);
    return (sb_gpu_shape){(uint32_t)first_op,
                          (uint32_t)end_op,
                          needs,
                          step->rows,
                          step->outputs,
                          .runs = runs,
                          .idle_adapters = step->idle_adapters};
}

bool sb_gpu_find_replay(sb_gpu_executable *executable, const sb_gpu_shape *shape, size_t *slot) {
    bool known = false;
    *slot = 0;
    for (size_t i = 0; !known && i < SB_GPU_REPLAYS; i++) {
        known = memcmp(&executable->shapes[i], shape, sizeof *shape) == 0;
        if (known || executable->last_uses[i] < executable->last_uses[*slot])
            *slot = i;
    }
    executable->shapes[*slot] = *shape;
    executable->last_uses[*slot] = ++executable->steps;
    return known;
}
