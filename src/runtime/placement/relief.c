#include "runtime/placement/relief.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "runtime/placement/cut.h"

#include <stdlib.h>

enum { GPU, HOST };

typedef struct buffer_state {
    bool is_stale;   /* the GPU has written it since the host fetched it */
    bool is_on_host; /* and nowhere else */
} buffer_state;

typedef struct relief {
    sb_relief_options options;
    const sb_program *program;
    sb_cut cut; /* of which only the host's part runs */
    const sb_backend *gpu, *host;
    void *on_gpu, *on_host;
    buffer_state *buffers; /* by id */
} relief;

static sb_status cut_off_experts(relief *self, sb_error *error) {
    const sb_weights *weights = self->program->weights;
    sb_fit fit = {sb_allocate(weights->count + 1, sizeof *fit.homes, error), .head = GPU, .is_relief = true};
    SB_TRY_MEMORY(fit.homes);
    for (sb_id id = 1; id <= weights->count; id++)
        fit.homes[id] = sb_weight_of(weights, id)->is_streamed ? HOST : GPU;
    const sb_status status = sb_cut_program(self->program, &fit, &self->cut, error);
    free(fit.homes);
    return status;
}

static sb_status compile(void *options, const sb_program *program, void **handle, sb_error *error) {
    relief *self = *handle = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    self->options = *(const sb_relief_options *)options;
    const sb_loaded_weights *gpu = &self->options.gpu, *host = &self->options.host;
    self->program = program;
    self->gpu = gpu->device->backend;
    self->host = host->device->backend;
    SB_TRY_MEMORY(self->buffers = sb_allocate(program->buffer_count + 1, sizeof *self->buffers, error));
    SB_TRY(cut_off_experts(self, error));
    SB_TRY(sb_compile(gpu->device, gpu->handle, program, &self->on_gpu, error));
    sb_program *part = &self->cut.parts[HOST];
    part->weights = self->options.host_weights;
    part->limits.rows = SB_MIN(part->limits.rows, SB_MAX(self->options.stream_rows - 1, 1));
    return part->ops ? sb_compile(host->device, host->handle, part, &self->on_host, error) : SAMEBITS_OK;
}

static void release(void *handle) {
    relief *self = handle;
    if (!self)
        return;
    self->gpu->release(self->on_gpu);
    self->host->release(self->on_host);
    sb_cut_free(&self->cut);
    free(self->buffers);
    free(self);
}

static sb_status run_on_gpu(const relief *self, const sb_step *step, size_t first, size_t end,
                            sb_error *error) {
    for (const sb_op *op = self->program->ops + first; op < self->program->ops + end; op++) {
        const sb_uses uses = sb_op_uses(op);
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            if (uses.writes[i])
                self->buffers[uses.writes[i]] = (buffer_state){.is_stale = true};
        for (uint32_t i = 0; op->kind == SB_OP_MATMUL && i < op->matmul.count; i++)
            if (sb_weight_of(self->program->weights, op->matmul.products[i].matrix)->is_streamed)
                SB_TRY(self->gpu->stream(self->options.gpu.handle, op->matmul.products[i].matrix, error));
    }
    return self->gpu->run(self->on_gpu, step, first, end, error);
}

static sb_status fetch(const relief *self, const sb_step *step, sb_id buffer, sb_error *error) {
    if (!self->buffers[buffer].is_stale)
        return SAMEBITS_OK;
    const uint32_t rows = sb_live_rows(step, sb_buffer_of(self->program, buffer));
    const void *data;
    SB_TRY(self->gpu->read(self->on_gpu, buffer, rows, &data, error));
    self->buffers[buffer].is_stale = false;
    return self->host->write(self->on_host, buffer, rows, data, error);
}

/* A result goes where the GPU's own op would have put it, unless only the experts' ops read it. */
static sb_status hand_back(const relief *self, const sb_step *step, sb_id id, sb_error *error) {
    const sb_buffer *buffer = sb_buffer_of(self->program, id);
    const bool stays = buffer->operand || buffer->choices || !(buffer->kept || self->cut.buffers[id].guests);
    self->buffers[id] = (buffer_state){.is_on_host = stays};
    if (stays)
        return SAMEBITS_OK;
    const void *data;
    SB_TRY(self->host->read(self->on_host, id, sb_live_rows(step, buffer), &data, error));
    return self->gpu->write(self->on_gpu, id, sb_live_rows(step, buffer), data, error);
}

static sb_status run_on_host(const relief *self, const sb_step *step, size_t first, size_t end,
                             sb_error *error) {
    const sb_op *ops = self->program->ops;
    for (size_t op = first; op < end; op++) {
        const sb_uses uses = sb_op_uses(&ops[op]);
        for (size_t i = 0; i < SB_COUNT(uses.reads); i++) {
            const sb_id id = sb_owner_of(self->program, uses.reads[i]);
            if (id && self->cut.buffers[id].home == GPU)
                SB_TRY(fetch(self, step, id, error));
        }
    }
    SB_TRY(self->host->run(self->on_host, step, self->cut.ops[first].index, self->cut.ops[end - 1].index + 1,
                           error));
    for (size_t op = first; op < end; op++) {
        const sb_uses uses = sb_op_uses(&ops[op]);
        for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
            if (uses.writes[i])
                SB_TRY(hand_back(self, step, uses.writes[i], error));
    }
    return SAMEBITS_OK;
}

/* A stretch never holds the experts of two layers, which would share their place on the GPU. */
static sb_status run(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    const relief *self = handle;
    for (size_t first = first_op, end; first < end_op; first = end) {
        end = sb_end_of_stretch(&self->cut, first, end_op);
        const bool relieves = self->cut.ops[first].device == HOST && step->rows < self->options.stream_rows;
        SB_TRY((relieves ? run_on_host : run_on_gpu)(self, step, first, end, error));
    }
    return SAMEBITS_OK;
}

static sb_status write_rows(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    const relief *self = handle;
    self->buffers[buffer] = (buffer_state){.is_stale = true};
    return self->gpu->write(self->on_gpu, buffer, rows, data, error);
}

static sb_status read_rows(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    const relief *self = handle;
    return self->buffers[buffer].is_on_host ? self->host->read(self->on_host, buffer, rows, data, error)
                                            : self->gpu->read(self->on_gpu, buffer, rows, data, error);
}

static sb_status reserve(void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    const relief *self = handle;
    return self->gpu->reserve(self->on_gpu, cache_class, pages, error);
}

static sb_status count_spare_pages(void *handle, sb_cache_class cache_class, uint32_t *pages,
                                   sb_error *error) {
    const relief *self = handle;
    return self->gpu->count_spare_pages(self->on_gpu, cache_class, pages, error);
}

static sb_status draw(void *handle, const sb_draws *draws, sb_error *error) {
    const relief *self = handle;
    return self->gpu->draw(self->on_gpu, draws, error);
}

static sb_status set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error) {
    const relief *self = handle;
    return self->gpu->set_aside(self->on_gpu, buffer, first_row, rows, error);
}

static sb_status read_aside(void *handle, sb_id buffer, const void **data, sb_error *error) {
    const relief *self = handle;
    return self->gpu->read_aside(self->on_gpu, buffer, data, error);
}

const sb_backend sb_relief_backend = {
    .name = "relief",
    .compile = compile,
    .release = release,
    .reserve = reserve,
    .count_spare_pages = count_spare_pages,
    .run = run,
    .write = write_rows,
    .read = read_rows,
    .draw = draw,
    .set_aside = set_aside,
    .read_aside = read_aside,
};
