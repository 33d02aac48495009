#include "runtime/placement/cut.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "program/plan.h"

#include <stdlib.h>

typedef struct cutter {
    const sb_program *program;
    const sb_fit *fit;
    sb_cut *cut;
    uint8_t *storers; /* by cache: the device that last stored in it */
    sb_id *own_caches;
} cutter;

/* ---- Which device runs each op ---- */

static sb_id matrix_of(const sb_op *op) {
    if (op->kind == SB_OP_MATMUL)
        return op->matmul.products[0].matrix;
    return op->kind == SB_OP_CONV ? op->conv.product.matrix : op->kind == SB_OP_GATHER ? op->gather.table : 0;
}

/* Operands and the order of routes have layouts that only one device knows, so they are made where they are
 * multiplied. */
static sb_id matrix_that_needs(const sb_program *program, const sb_op *maker) {
    const bool is_private = maker->kind == SB_OP_QUANTIZE || maker->kind == SB_OP_ROUTE;
    for (const sb_op *op = maker + 1; is_private && op < program->ops + program->op_count; op++)
        if (matrix_of(op) && sb_reads_from(program, op, maker))
            return matrix_of(op);
    return SB_NONE;
}

static sb_buffer_place *place_of(const cutter *self, sb_id buffer) {
    return &self->cut->buffers[sb_owner_of(self->program, buffer)];
}

static uint8_t choose_device(const cutter *self, const sb_op *op, uint8_t previous) {
    const sb_id matrix = matrix_of(op) ? matrix_of(op) : matrix_that_needs(self->program, op);
    if (matrix)
        return self->fit->homes[matrix];
    if (op->kind == SB_OP_ATTENTION && !sb_stores_keys(&op->attention) &&
        self->storers[op->attention.cache] != SB_NO_DEVICE)
        return self->storers[op->attention.cache];
    const sb_uses uses = sb_op_uses(op);
    for (size_t i = 0; i < SB_COUNT(uses.reads); i++)
        if (uses.reads[i] && place_of(self, uses.reads[i])->home != SB_NO_DEVICE)
            return place_of(self, uses.reads[i])->home;
    return previous;
}

static bool is_torn(const cutter *self, const sb_op *op, uint8_t device) {
    if (op->kind != SB_OP_MATMUL)
        return false;
    const sb_matmul_op *matmul = &op->matmul;
    bool torn = place_of(self, matmul->operand)->home != device ||
                (matmul->routes && place_of(self, matmul->routes)->home != device);
    for (uint32_t i = 0; i < matmul->count; i++)
        torn |= self->fit->homes[matmul->products[i].matrix] != device;
    return torn;
}

static sb_status place_ops(const cutter *self, sb_error *error) {
    uint8_t device = self->fit->head;
    for (size_t index = 0; index < self->program->op_count; index++) {
        const sb_op *op = &self->program->ops[index];
        device = choose_device(self, op, device);
        if (is_torn(self, op, device))
            return SB_FAIL(error, UNSUPPORTED, "%s: its matrices lie on several devices; use one", op->label);
        self->cut->ops[index] = (sb_op_place){device, (uint32_t)self->cut->parts[device].op_count++};
        if (op->kind == SB_OP_ATTENTION)
            self->storers[op->attention.cache] = device;
        const sb_uses uses = sb_op_uses(op);
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            if (uses.writes[i])
                *place_of(self, uses.writes[i]) =
                    (sb_buffer_place){device, .after_writer = (uint32_t)index + 1};
    }
    return SAMEBITS_OK;
}

/* What the caller writes goes to its first reader. Draws have none, and belong beside the logits. */
static void place_buffers(const cutter *self) {
    for (size_t index = 0; index < self->program->op_count; index++) {
        const sb_uses uses = sb_op_uses(&self->program->ops[index]);
        const uint8_t device = self->cut->ops[index].device;
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++) {
            sb_buffer_place *place = place_of(self, uses.reads[i]);
            if (place->home == SB_NO_DEVICE)
                place->home = device;
            place->guests |= uses.reads[i] && place->home != device ? 1U << device : 0;
        }
    }
    for (sb_id id = 1; id <= self->program->buffer_count; id++)
        if (self->cut->buffers[id].home == SB_NO_DEVICE)
            self->cut->buffers[id].home = self->fit->head;
}

/* ---- The parts ---- */

/* Caches get new numbers, so that a device has only its own. One that serves every layer in turn is on each.
 */
static void copy_ops(const cutter *self, uint8_t device, sb_program *part) {
    const sb_program *whole = self->program;
    memset(self->own_caches, 0, (whole->cache_count + 1) * sizeof *self->own_caches);
    for (size_t index = 0; index < whole->op_count; index++) {
        if (self->cut->ops[index].device != device)
            continue;
        sb_op *op = &part->ops[self->cut->ops[index].index];
        *op = whole->ops[index];
        sb_id *cache = sb_op_cache(op);
        if (cache && !self->own_caches[*cache]) {
            part->caches[part->cache_count++] = *sb_cache_of(whole, *cache);
            self->own_caches[*cache] = (sb_id)part->cache_count;
        }
        if (cache)
            *cache = self->own_caches[*cache];
    }
}

static sb_status make_part(const cutter *self, uint8_t device, sb_error *error) {
    static const sb_buffer absent = {.domain = SB_FIXED, .width = 1, .stride = 32, .per_row = 1};
    const sb_program *whole = self->program;
    sb_program *part = &self->cut->parts[device];
    part->limits = whole->limits;
    part->caches_grow = true; /* the whole program's are reserved, and these with them */
    part->ops = sb_allocate(part->op_count, sizeof *part->ops, error);
    part->buffers = sb_allocate(whole->buffer_count, sizeof *part->buffers, error);
    part->caches = sb_allocate(whole->cache_count, sizeof *part->caches, error);
    SB_TRY_MEMORY(part->ops && part->buffers && part->caches);
    part->buffer_count = whole->buffer_count;
    for (sb_id id = 1; id <= whole->buffer_count; id++) {
        const sb_buffer_place *place = place_of(self, id);
        part->buffers[id - 1] =
            place->home == device || place->guests >> device & 1 ? *sb_buffer_of(whole, id) : absent;
    }
    copy_ops(self, device, part);
    return SAMEBITS_OK;
}

/* A device fetches what it reads before each stretch of its ops. Both ends keep the buffer, so that no fusion
 * leaves it out, but only that long: a model whose experts are elsewhere passes several in each layer. */
static void time_passages(const cutter *self) {
    sb_cut *cut = self->cut;
    uint32_t done[SB_MOST_DEVICES + 1] = {0}, stretch = 0;
    for (size_t index = 0; index < self->program->op_count; index++) {
        const sb_op_place at = cut->ops[index];
        const sb_uses uses = sb_op_uses(&self->program->ops[index]);
        stretch = index && cut->ops[index - 1].device == at.device ? stretch : at.index;
        done[at.device]++;
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++) {
            const sb_id id = sb_owner_of(self->program, uses.reads[i]);
            const uint8_t home = cut->buffers[id].home;
            if (!id || home == at.device || sb_buffer_of(self->program, id)->kept)
                continue;
            sb_buffer *sent = &cut->parts[home].buffers[id - 1],
                      *copy = &cut->parts[at.device].buffers[id - 1];
            if (copy->kept)
                continue;
            sent->kept = copy->kept = true;
            sent->end_op = done[home];
            copy->first_op = stretch;
            copy->end_op = done[at.device];
        }
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            if (uses.writes[i])
                cut->parts[at.device].buffers[uses.writes[i] - 1].first_op = at.index;
    }
}

size_t sb_end_of_lookup(const sb_program *program, const sb_cut *cut, size_t first_op, size_t end_op) {
    const size_t end = sb_end_of_stretch(cut, first_op, end_op);
    for (size_t op = first_op; op < end; op++)
        if (program->ops[first_op].kind != SB_OP_GATHER || program->ops[op].kind == SB_OP_MATMUL)
            return first_op;
    return end;
}

/* In a pipeline, these rows wait while the same device gets those of an earlier step. */
static void keep_lookups(const cutter *self) {
    const sb_program *program = self->program;
    for (size_t first = 0; program->caches_grow && first < program->op_count; first++) {
        if (program->ops[first].kind != SB_OP_GATHER)
            continue;
        const size_t end = sb_end_of_lookup(program, self->cut, first, program->op_count);
        for (sb_id id = 1; id <= program->buffer_count; id++) {
            const sb_buffer_place *place = &self->cut->buffers[id];
            if (place->after_writer > first && place->after_writer <= end)
                self->cut->parts[place->home].buffers[id - 1].end_op = 0;
        }
    }
}

static sb_status cut_all(const cutter *self, sb_error *error) {
    memset(self->storers, SB_NO_DEVICE, self->program->cache_count + 1);
    for (sb_id id = 0; id <= self->program->buffer_count; id++)
        self->cut->buffers[id].home = SB_NO_DEVICE;
    SB_TRY(place_ops(self, error));
    place_buffers(self);
    for (uint8_t device = 0; device <= SB_MOST_DEVICES; device++)
        if (self->cut->parts[device].op_count || device == self->fit->head)
            SB_TRY(make_part(self, device, error));
    time_passages(self);
    keep_lookups(self);
    return SAMEBITS_OK;
}

sb_status sb_cut_program(const sb_program *program, const sb_fit *fit, sb_cut *cut, sb_error *error) {
    cut->ops = sb_allocate(program->op_count, sizeof *cut->ops, error);
    cut->buffers = sb_allocate(program->buffer_count + 1, sizeof *cut->buffers, error);
    const cutter self = {program, fit, cut, sb_allocate(program->cache_count + 1, 1, error),
                         sb_allocate(program->cache_count + 1, sizeof(sb_id), error)};
    const sb_status status = cut->ops && cut->buffers && self.storers && self.own_caches
                                 ? cut_all(&self, error)
                                 : SAMEBITS_ERROR_MEMORY;
    free(self.storers);
    free(self.own_caches);
    return status;
}

void sb_cut_free(sb_cut *cut) {
    for (size_t i = 0; i < SB_COUNT(cut->parts); i++)
        sb_program_free(&cut->parts[i]);
    free(cut->ops);
    free(cut->buffers);
}
