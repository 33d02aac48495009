#include "program/plan.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "program/adapters.h"

#include <stdlib.h>

typedef struct region {
    size_t start;
    size_t end;
    size_t last_op;
} region;

/* An arena lists its live regions in order of address. */
typedef struct arena {
    region *regions;
    size_t count;
    size_t bytes;
} arena;

static size_t buffer_bytes(const sb_program *program, sb_id id, sb_operand_bytes operand_bytes) {
    const sb_buffer *buffer = sb_buffer_of(program, id);
    const uint32_t rows = sb_row_capacity(program, buffer);
    const size_t bytes = buffer->operand
                             ? operand_bytes(buffer->operand, sb_padded_rows(buffer, rows), buffer->width)
                             : (size_t)rows * buffer->stride * sizeof(float);
    return SB_ROUND_UP(bytes, SB_PLAN_ALIGNMENT);
}

static size_t take_first_gap(arena *space, size_t bytes, size_t last_op) {
    size_t start = 0, index = 0;
    for (; index < space->count && space->regions[index].start - start < bytes; index++)
        start = space->regions[index].end;
    memmove(space->regions + index + 1, space->regions + index, (space->count++ - index) * sizeof(region));
    space->regions[index] = (region){start, start + bytes, last_op};
    space->bytes = SB_MAX(space->bytes, start + bytes);
    return start;
}

static void release_before(arena *space, size_t op) {
    size_t live = 0;
    for (size_t i = 0; i < space->count; i++)
        if (space->regions[i].last_op >= op)
            space->regions[live++] = space->regions[i];
    space->count = live;
}

bool sb_reads_from(const sb_program *program, const sb_op *reader, const sb_op *writer) {
    const sb_uses read = sb_op_uses(reader), written = sb_op_uses(writer);
    for (size_t i = 0; i < SB_COUNT(read.reads); i++)
        for (size_t k = 0; read.reads[i] && k < SB_COUNT(written.writes); k++)
            if (sb_owner_of(program, read.reads[i]) == sb_owner_of(program, written.writes[k]))
                return true;
    return false;
}

static void hold_until(size_t *last_reader, sb_id id, size_t op) {
    last_reader[id] = SB_MAX(last_reader[id], op);
}

static void find_last_readers(const sb_program *program, sb_fuses_next fuses_next, size_t *last_reader) {
    for (size_t op = program->op_count, last_fused = op - 1; op--;) {
        const sb_uses uses = sb_op_uses(&program->ops[op]);
        last_fused =
            sb_adapted_ops_go_on(program, op) || (fuses_next && fuses_next(program, op)) ? last_fused : op;
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++)
            hold_until(last_reader, sb_owner_of(program, uses.reads[i]), last_fused);
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            hold_until(last_reader, sb_owner_of(program, uses.writes[i]), last_fused);
    }
    /* Where an adapter is idle, its addend is read in place of its sum. */
    for (sb_id id = (sb_id)program->buffer_count; id; id--)
        hold_until(last_reader, sb_owner_of(program, sb_buffer_of(program, id)->addend), last_reader[id]);
}

static void place_buffers(const sb_program *program, sb_operand_bytes operand_bytes,
                          const size_t *last_reader, arena *space, size_t *offsets) {
    bool any_pass = false;
    for (sb_id id = 1; id <= program->buffer_count; id++) {
        const sb_buffer *buffer = sb_buffer_of(program, id);
        any_pass |= buffer->end_op != 0;
        if (buffer->kept && !buffer->owner && !buffer->end_op)
            offsets[id] = take_first_gap(space, buffer_bytes(program, id, operand_bytes), SIZE_MAX);
    }
    for (size_t op = 0; op < program->op_count; op++) {
        const sb_uses uses = sb_op_uses(&program->ops[op]);
        release_before(space, op);
        for (sb_id id = 1; any_pass && id <= program->buffer_count; id++) {
            const sb_buffer *buffer = sb_buffer_of(program, id);
            if (buffer->end_op && buffer->first_op == op)
                offsets[id] = take_first_gap(space, buffer_bytes(program, id, operand_bytes),
                                             SB_MAX(last_reader[id], buffer->end_op - 1));
        }
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++) {
            const sb_id id = uses.writes[i];
            if (!id || sb_buffer_of(program, id)->kept)
                continue;
            const sb_id addend = sb_buffer_of(program, id)->addend;
            offsets[id] =
                addend && sb_buffer_of(program, addend)->adapter && !sb_buffer_of(program, addend)->kept
                    ? offsets[addend]
                    : take_first_gap(space, buffer_bytes(program, id, operand_bytes), last_reader[id]);
        }
    }
    for (sb_id id = 1; id <= program->buffer_count; id++)
        offsets[id] = offsets[sb_owner_of(program, id)] + sb_buffer_of(program, id)->offset * sizeof(float);
}

sb_status sb_plan_memory(const sb_program *program, sb_operand_bytes operand_bytes, sb_fuses_next fuses_next,
                         sb_plan *plan, sb_error *error) {
    const size_t ids = program->buffer_count + 1;
    size_t *last_reader = sb_allocate(ids, sizeof *last_reader, error);
    arena space = {.regions = sb_allocate(ids, sizeof(region), error)};
    plan->offsets = sb_allocate(ids, sizeof *plan->offsets, error);
    const bool allocated = last_reader && space.regions && plan->offsets;
    if (allocated) {
        find_last_readers(program, fuses_next, last_reader);
        place_buffers(program, operand_bytes, last_reader, &space, plan->offsets);
    }
    plan->bytes = space.bytes;
    free(last_reader);
    free(space.regions);
    return allocated ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}
