#include "runtime/placement/parts.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdlib.h>

const sb_part *sb_home_of(const sb_parts *parts, sb_id buffer) {
    return &parts->items[parts->cut.buffers[sb_owner_of(parts->program, buffer)].home];
}

/* ---- Stretches ---- */

/* Rows beyond these may be stale from an earlier step, and a pick op may yet read them. */
static void note_written(const sb_parts *self, sb_id buffer, uint32_t rows) {
    for (uint32_t guests = self->cut.buffers[buffer].guests, i = 0; guests; guests >>= 1, i++)
        if (guests & 1)
            self->items[i].stale[buffer] = SB_MAX(self->items[i].stale[buffer], rows);
}

static sb_status fetch(const sb_parts *self, const sb_part *to, sb_id buffer, sb_error *error) {
    const uint32_t rows = to->stale[buffer];
    if (!rows)
        return SAMEBITS_OK;
    const sb_part *from = sb_home_of(self, buffer);
    const void *data;
    SB_TRY(from->backend->read(from->executable, buffer, rows, &data, error));
    SB_TRY(to->backend->write(to->executable, buffer, rows, data, error));
    to->stale[buffer] = 0;
    return SAMEBITS_OK;
}

static sb_status fetch_inputs(const sb_parts *self, const sb_flight *flight, sb_error *error) {
    const sb_part *own = &self->items[self->cut.ops[flight->next_op].device];
    const size_t end = sb_end_of_stretch(&self->cut, flight->next_op, flight->end_op);
    for (size_t op = flight->next_op; op < end; op++) {
        const sb_uses uses = sb_op_uses(&self->program->ops[op]);
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++)
            SB_TRY(fetch(self, own, sb_owner_of(self->program, uses.reads[i]), error));
    }
    return SAMEBITS_OK;
}

static sb_status run_stretch(const sb_parts *self, sb_flight *flight, sb_error *error) {
    const sb_op_place *places = self->cut.ops;
    const size_t first = flight->next_op, end = sb_end_of_stretch(&self->cut, first, flight->end_op);
    for (size_t op = first; op < end; op++) {
        const sb_uses uses = sb_op_uses(&self->program->ops[op]);
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            if (uses.writes[i])
                note_written(self, uses.writes[i],
                             sb_live_rows(&flight->step, sb_buffer_of(self->program, uses.writes[i])));
    }
    flight->next_op = end;
    const sb_part *own = &self->items[places[first].device];
    return own->backend->run(own->executable, &flight->step, places[first].index, places[end - 1].index + 1,
                             error);
}

/* A GPU is waited for only when another device reads its results, so it may work beside the CPU. */
static sb_status run_alone(const sb_parts *self, sb_flight flight, sb_error *error) {
    while (flight.next_op < flight.end_op) {
        SB_TRY(fetch_inputs(self, &flight, error));
        SB_TRY(run_stretch(self, &flight, error));
    }
    return SAMEBITS_OK;
}

/* ---- The pipeline. Nobody waits for a step without outputs, so the next one may follow it down the devices.
 * ---- */

/* Gives the end of the last op that has rows in such a step. */
static size_t end_without_outputs(const sb_program *program, size_t first_op, size_t end_op) {
    for (; end_op > first_op; end_op--) {
        const sb_id written = sb_op_uses(&program->ops[end_op - 1]).writes[0];
        if (!written || sb_buffer_of(program, written)->domain != SB_OUTPUTS)
            break;
    }
    return end_op;
}

/* Whether the stretch [first, end) reads nothing of its step from before `previous`, or from after itself. */
static bool reads_only_since(const sb_parts *self, size_t previous, size_t first, size_t end) {
    for (size_t op = first; op < end; op++) {
        const sb_uses uses = sb_op_uses(&self->program->ops[op]);
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++) {
            const size_t after = self->cut.buffers[sb_owner_of(self->program, uses.reads[i])].after_writer;
            if (after > self->first_op && after <= self->end_op && (after <= previous || after > end))
                return false;
        }
    }
    return true;
}

/* Whether each device has one stretch, and needs only the rows of the one before. A lookup may come first,
 * even on the last stretch's device, since its results have memory of their own. */
static bool is_chain(const sb_parts *self, size_t after_lookup, size_t end_op) {
    uint32_t seen = 0;
    for (size_t previous = self->first_op, first = after_lookup, end; first < end_op;
         previous = first, first = end) {
        const uint8_t device = self->cut.ops[first].device;
        end = sb_end_of_stretch(&self->cut, first, end_op);
        const bool has_lookup =
            after_lookup > self->first_op && device == self->cut.ops[self->first_op].device;
        if (seen >> device & 1 || (has_lookup && end < end_op) ||
            !reads_only_since(self, previous, first, end))
            return false;
        seen |= 1U << device;
    }
    return seen & (seen - 1);
}

static const void *copy_array(uint8_t **next, const void *items, size_t bytes) {
    if (!items)
        return NULL;
    *next += bytes;
    return memcpy(*next - bytes, items, bytes);
}

static sb_status keep_step(sb_flight *flight, sb_error *error) {
    sb_step *step = &flight->step;
    const size_t row_bytes = step->rows * sizeof(uint32_t);
    const size_t sequence_bytes = step->sequence_count * sizeof *step->sequences;
    size_t bytes = sequence_bytes + (3 + SB_ROPE_AXES) * row_bytes;
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        bytes += step->tables[i].entries * sizeof(uint32_t);
    uint8_t *next = flight->arrays = sb_allocate(bytes, 1, error);
    SB_TRY_MEMORY(next);
    step->sequences = copy_array(&next, step->sequences, sequence_bytes);
    step->tokens = copy_array(&next, step->tokens, row_bytes);
    step->positions = copy_array(&next, step->positions, row_bytes);
    step->token_types = copy_array(&next, step->token_types, row_bytes);
    step->coordinates = copy_array(&next, step->coordinates, SB_ROPE_AXES * row_bytes);
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        step->tables[i].pages =
            copy_array(&next, step->tables[i].pages, step->tables[i].entries * sizeof(uint32_t));
    return SAMEBITS_OK;
}

/* Each device hands its rows on before it gets new ones. The CPU is usually last, and starts after the GPUs.
 */
static sb_status move_on(sb_parts *self, sb_error *error) {
    for (size_t i = 0; i < self->flight_count; i++)
        SB_TRY(fetch_inputs(self, &self->flights[i], error));
    for (size_t i = self->flight_count; i--;)
        SB_TRY(run_stretch(self, &self->flights[i], error));
    if (self->flights->next_op == self->flights->end_op) {
        free(self->flights->arrays);
        memmove(self->flights, self->flights + 1, --self->flight_count * sizeof *self->flights);
    }
    return SAMEBITS_OK;
}

static sb_status drain(sb_parts *self, sb_error *error) {
    while (self->flight_count && self->fault.status == SAMEBITS_OK)
        self->fault.status = move_on(self, &self->fault);
    return sb_repeat_error(&self->fault, error);
}

sb_status sb_parts_run(void *parts, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    sb_parts *self = parts;
    sb_flight flight = {*step, .next_op = first_op, .end_op = end_op};
    if (first_op != self->first_op || end_op != self->end_op)
        SB_TRY(drain(self, error));
    SB_TRY(sb_repeat_error(&self->fault, error));
    /* Only a session's caches grow, and other tasks read every step's results at once. */
    if (!self->flight_count && (step->outputs || !self->program->caches_grow || first_op == end_op))
        return run_alone(self, flight, error);
    self->first_op = first_op;
    self->end_op = end_op;
    const size_t after_lookup =
        sb_end_of_lookup(self->program, &self->cut, first_op, self->program->op_count);
    const size_t last = end_without_outputs(self->program, first_op, end_op);
    if (!is_chain(self, after_lookup, last))
        return run_alone(self, flight, error);
    SB_TRY(run_alone(self, (sb_flight){*step, .next_op = first_op, .end_op = after_lookup}, error));
    flight.next_op = after_lookup;
    if (!step->outputs) {
        flight.end_op = last;
        SB_TRY(keep_step(&flight, error));
    }
    self->flights[self->flight_count++] = flight;
    if (step->outputs)
        return drain(self, error);
    self->fault.status = move_on(self, &self->fault);
    return sb_repeat_error(&self->fault, error);
}

sb_status sb_parts_write(void *parts, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    SB_TRY(drain(parts, error));
    const sb_part *home = sb_home_of(parts, buffer);
    note_written(parts, buffer, rows);
    return home->backend->write(home->executable, buffer, rows, data, error);
}

sb_status sb_parts_read(void *parts, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    if (rows)
        SB_TRY(drain(parts, error));
    const sb_part *home = sb_home_of(parts, buffer);
    return home->backend->read(home->executable, buffer, rows, data, error);
}

void sb_parts_release(sb_parts *parts) {
    for (size_t i = 0; i < parts->flight_count; i++)
        free(parts->flights[i].arrays);
    for (const sb_part *own = parts->items; own < parts->items + SB_COUNT(parts->items); own++) {
        if (own->backend)
            own->backend->release(own->executable);
        free(own->stale);
    }
    sb_cut_free(&parts->cut);
}
