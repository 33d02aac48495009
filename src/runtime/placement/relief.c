#include "runtime/placement/relief.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "runtime/placement/expert_cache.h"
#include "runtime/weights.h"

#include <stdlib.h>

typedef struct relieved_model {
    sb_loaded_weights gpu, host;
    sb_weights host_weights; /* of which only the streamed matrices are multiplied */
    uint32_t stream_rows;    /* the least that make a step large */
    sb_expert_cache *caches; /* by layer */
    sb_error fault;          /* of a swap, after which nobody knows what the GPU's caches hold */
} relieved_model;

/* The ops from a route op up to its mix. The GPU runs them all, and the CPU those that concern the experts.
 */
typedef struct region {
    size_t route, mix;
    size_t first_on_host, end_on_host;
    uint32_t layer;
    sb_id inputs[2]; /* the router's scores, and the rows */
} region;

typedef struct relief {
    relieved_model *model;
    const sb_program *program;
    sb_program host_part;
    const sb_backend *gpu, *host;
    void *on_gpu, *on_host;
    region *regions;
    size_t region_count;
    bool *missed; /* by choice */
} relief;

/* ---- Weights ---- */

sb_status sb_relief_load(const sb_device_list *list, size_t gpu, sb_weights *weights, void **loaded,
                         sb_error *error) {
    relieved_model *self = *loaded = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    self->stream_rows = list->stream_rows;
    self->host_weights = *weights;
    SB_TRY_MEMORY(self->host_weights.items = sb_allocate(weights->count, sizeof *weights->items, error));
    uint32_t layers = 0;
    for (size_t i = 0; i < weights->count; i++) {
        self->host_weights.items[i] = weights->items[i];
        self->host_weights.items[i].multiplied = weights->items[i].is_streamed;
        layers = SB_MAX(layers, weights->items[i].layer);
    }
    SB_TRY_MEMORY(self->caches = sb_allocate(layers + 1, sizeof *self->caches, error));
    sb_device *host = self->host.device = list->devices[list->host];
    SB_TRY(host->backend->load(host, &self->host_weights, &self->host.handle, error));
    for (sb_id id = 1; id <= weights->count; id++) {
        sb_weight *weight = &weights->items[id - 1];
        if (!weight->is_streamed)
            continue;
        weight->panels = host->backend->panels(self->host.handle, id);
        sb_expert_cache_start(&self->caches[weight->layer], weight->experts, weight->cached);
    }
    self->gpu.device = list->devices[gpu];
    return self->gpu.device->backend->load(self->gpu.device, weights, &self->gpu.handle, error);
}

static void unload(void *handle) {
    relieved_model *self = handle;
    if (!self)
        return;
    sb_unload_weights(&self->gpu); /* first, since it may still read the CPU's memory */
    sb_unload_weights(&self->host);
    free(self->host_weights.items);
    free(self->caches);
    free(self);
}

static sb_status reload(void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error) {
    return sb_reload_weights(&((const relieved_model *)handle)->gpu, weights, first, end, error);
}

/* ---- Programs ---- */

/* Returns false unless the op is a route to streamed experts. */
static bool find_region(const sb_program *program, size_t route, region *found) {
    const sb_op *ops = program->ops;
    if (ops[route].kind != SB_OP_ROUTE || !ops[route].route.scores)
        return false;
    const sb_id routes = ops[route].route.output;
    *found = (region){route, route + 1, .inputs = {sb_owner_of(program, ops[route].route.scores)}};
    for (; found->mix < program->op_count; found->mix++) {
        const sb_op *op = &ops[found->mix];
        if (op->kind == SB_OP_MIX && op->mix.routes == routes)
            return found->layer;
        if (op->kind == SB_OP_QUANTIZE && op->quantize.input.routes && !found->inputs[1])
            found->inputs[1] = sb_owner_of(program, op->quantize.input.rows);
        if (op->kind != SB_OP_MATMUL || !op->matmul.routes)
            continue;
        const sb_weight *weight = sb_weight_of(program->weights, op->matmul.products[0].matrix);
        found->layer = weight->is_streamed ? weight->layer : 0;
    }
    return false;
}

static void add_to_host_part(relief *self, region *added) {
    sb_program *part = &self->host_part;
    const sb_op *ops = self->program->ops;
    added->first_on_host = part->op_count;
    for (size_t i = added->route; i < added->mix; i++)
        if (i == added->route || sb_buffer_of(part, sb_op_uses(&ops[i]).writes[0])->choices)
            part->ops[part->op_count++] = ops[i];
    added->end_on_host = part->op_count;
    const sb_id passed[] = {added->inputs[0], added->inputs[1], ops[added->mix].mix.input,
                            ops[added->mix].mix.routes};
    for (size_t i = 0; i < SB_COUNT(passed); i++) {
        sb_buffer *buffer = &part->buffers[passed[i] - 1];
        buffer->kept = true;
        buffer->first_op = (uint32_t)added->first_on_host;
        buffer->end_op = (uint32_t)added->end_on_host;
    }
}

static sb_status make_host_part(relief *self, sb_error *error) {
    const sb_program *whole = self->program;
    sb_program *part = &self->host_part;
    part->weights = &self->model->host_weights;
    part->limits = whole->limits;
    part->limits.rows = SB_MIN(part->limits.rows, SB_MAX(self->model->stream_rows - 1, 1));
    part->ops = sb_allocate(whole->op_count, sizeof *part->ops, error);
    part->buffers = sb_allocate(whole->buffer_count, sizeof *part->buffers, error);
    self->regions = sb_allocate(whole->op_count, sizeof *self->regions, error);
    self->missed = sb_allocate(part->limits.rows, SB_MAX_CHOICES * sizeof *self->missed, error);
    SB_TRY_MEMORY(part->ops && part->buffers && self->regions && self->missed);
    for (; part->buffer_count < whole->buffer_count; part->buffer_count++) {
        sb_buffer *buffer = &part->buffers[part->buffer_count];
        *buffer = whole->buffers[part->buffer_count];
        buffer->kept = false;
        buffer->end_op = 0;
    }
    for (size_t op = 0; op < whole->op_count; op++)
        if (find_region(whole, op, &self->regions[self->region_count]))
            add_to_host_part(self, &self->regions[self->region_count++]);
    return SAMEBITS_OK;
}

static sb_status compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    relief *self = *handle = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    self->model = loaded;
    const sb_loaded_weights *gpu = &self->model->gpu, *host = &self->model->host;
    self->program = program;
    self->gpu = gpu->device->backend;
    self->host = host->device->backend;
    SB_TRY(make_host_part(self, error));
    SB_TRY(sb_compile(gpu->device, gpu->handle, program, &self->on_gpu, error));
    return self->region_count
               ? sb_compile(host->device, host->handle, &self->host_part, &self->on_host, error)
               : SAMEBITS_OK;
}

static void release(void *handle) {
    relief *self = handle;
    if (!self)
        return;
    self->gpu->release(self->on_gpu);
    self->host->release(self->on_host);
    sb_program_free(&self->host_part);
    free(self->regions);
    free(self->missed);
    free(self);
}

/* ---- Steps ---- */

/* The copy crosses the bus while the CPU computes. */
static sb_status update_cache(const relief *self, uint32_t layer, sb_error *error) {
    relieved_model *model = self->model;
    uint32_t admitted, evicted;
    if (sb_expert_cache_swap(&model->caches[layer], &admitted, &evicted))
        model->fault.status =
            self->gpu->swap_experts(model->gpu.handle, layer, admitted, evicted, &model->fault);
    return sb_repeat_error(&model->fault, error);
}

static sb_status hand_back(const relief *self, const sb_step *step, const region *own, sb_error *error) {
    const sb_mix_op *mix = &self->program->ops[own->mix].mix;
    const sb_buffer *shape = sb_buffer_of(self->program, mix->routes);
    const uint32_t choices = shape->width / 2, count = step->rows * choices;
    const void *routes, *results;
    SB_TRY(self->host->read(self->on_host, mix->routes, step->rows, &routes, error));
    bool any_missed = false;
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t expert = (uint32_t)((const float *)routes)[i / choices * shape->stride + i % choices];
        any_missed |= self->missed[i] = !step->skipped_experts[expert];
        sb_expert_cache_count(&self->model->caches[own->layer], expert);
    }
    SB_TRY(self->host->read(self->on_host, mix->input, count, &results, error));
    return any_missed ? self->gpu->patch(self->on_gpu, mix->input, count, self->missed, results, error)
                      : SAMEBITS_OK;
}

/* Both devices route alike. What the GPU computes for an expert that it lacks is replaced by the CPU's rows.
 */
static sb_status share(const relief *self, const sb_step *step, const region *own, sb_error *error) {
    sb_early_reads reads = {{own->inputs[0], own->inputs[1]}, {0}};
    SB_TRY(self->gpu->read_and_run(self->on_gpu, &reads, step, own->route, own->mix, error));
    for (size_t i = 0; i < SB_COUNT(own->inputs); i++)
        SB_TRY(self->host->write(self->on_host, own->inputs[i], step->rows, reads.rows[i], error));
    bool on_gpu[SB_MAX_EXPERTS];
    memcpy(on_gpu, self->model->caches[own->layer].holds, sizeof on_gpu);
    SB_TRY(update_cache(self, own->layer, error));
    sb_step rest = *step;
    rest.skipped_experts = on_gpu;
    SB_TRY(self->host->run(self->on_host, &rest, own->first_on_host, own->end_on_host, error));
    return hand_back(self, &rest, own, error);
}

static sb_status run_on_gpu(const relief *self, const sb_step *step, size_t *done, size_t end_op,
                            sb_error *error) {
    const size_t first_op = *done;
    *done = SB_MAX(first_op, end_op);
    return first_op < end_op ? self->gpu->run(self->on_gpu, step, first_op, end_op, error) : SAMEBITS_OK;
}

/* A range that ends or starts within a region streams too, so that each op's results are whole. */
static sb_status run(void *handle, const sb_step *step, size_t done, size_t end_op, sb_error *error) {
    const relief *self = handle;
    const relieved_model *model = self->model;
    SB_TRY(sb_repeat_error(&model->fault, error));
    for (const region *own = self->regions; own < self->regions + self->region_count; own++) {
        if (own->mix <= done || own->route >= end_op)
            continue;
        SB_TRY(run_on_gpu(self, step, &done, own->route, error));
        if (step->rows < model->stream_rows && done == own->route && own->mix <= end_op) {
            SB_TRY(share(self, step, own, error));
            done = own->mix;
        } else {
            SB_TRY(self->gpu->stream(model->gpu.handle, own->layer, error));
        }
    }
    return run_on_gpu(self, step, &done, end_op, error);
}

static sb_status write_rows(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    const relief *self = handle;
    return self->gpu->write(self->on_gpu, buffer, rows, data, error);
}

static sb_status read_rows(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    const relief *self = handle;
    return self->gpu->read(self->on_gpu, buffer, rows, data, error);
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
    .unload = unload,
    .reload = reload,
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
