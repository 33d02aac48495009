#include "runtime/placement/placed.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "program/plan.h"
#include "runtime/placement/parts.h"
#include "runtime/placement/relief.h"

#include <stdlib.h>

/* What one device has of a model. Its weights share their memory with the model's. */
typedef struct holding {
    sb_weights weights;
    const sb_backend *backend; /* its device's, or that for relief */
    void *handle;
    uint64_t bytes;
} holding;

typedef struct placed_model {
    sb_device device;
    sb_device_list *list;
    sb_fit fit;
    holding holdings[SB_MOST_DEVICES + 1];
    float nothing[SB_SPAN]; /* a vector that stands in for each matrix that a device lacks */
} placed_model;

/* What a program's part has been given of its device's memory. */
typedef struct account {
    uint64_t bytes;
    uint32_t reserved[SB_CACHE_CLASSES];
} account;

typedef struct placed_program {
    sb_parts parts; /* first, so that its functions take this handle */
    const placed_model *model;
    account accounts[SB_MOST_DEVICES + 1];
} placed_program;

/* ---- Weights ---- */

static sb_status load_holding(placed_model *self, uint8_t index, const sb_weights *weights, sb_error *error) {
    holding *own = &self->holdings[index];
    own->weights = *weights;
    SB_TRY_MEMORY(own->weights.items = sb_allocate(weights->count, sizeof(sb_weight), error));
    bool streams = false;
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        const bool is_home = self->fit.homes[id] == index;
        sb_weight *held = &own->weights.items[id - 1];
        *held = weight->values || is_home ? *weight : (sb_weight){.values = self->nothing, .length = 1};
        streams |= held->is_streamed = is_home && self->fit.is_streamed[id];
        held->cached = held->is_streamed ? self->fit.cached[index] : 0;
    }
    self->list->used[index] += own->bytes = self->fit.bytes[index];
    if (streams || index == self->list->host)
        SB_TRY(sb_open_host(self->list, error));
    sb_device *device = self->list->devices[index];
    own->backend = streams ? &sb_relief_backend : device->backend;
    return streams ? sb_relief_load(self->list, index, &own->weights, &own->handle, error)
                   : device->backend->load(device, &own->weights, &own->handle, error);
}

static void unload(void *handle) {
    placed_model *self = handle;
    for (size_t i = 0; i < self->list->count; i++) {
        const holding *own = &self->holdings[i];
        if (own->backend)
            own->backend->unload(own->handle);
        self->list->used[i] -= own->bytes;
        free(own->weights.items);
    }
    free(self->fit.homes);
    free(self->fit.is_streamed);
    free(self);
}

static sb_status reload(void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error) {
    (void)weights;
    const placed_model *self = handle;
    for (size_t i = 0; i < self->list->count; i++) {
        const holding *own = &self->holdings[i];
        if (own->handle && own->backend->reload)
            SB_TRY(own->backend->reload(own->handle, &own->weights, first, end, error));
    }
    return SAMEBITS_OK;
}

/* ---- Memory ---- */

static sb_status charge(placed_program *self, size_t device, uint64_t bytes, const char *purpose,
                        sb_error *error) {
    sb_device_list *list = self->model->list;
    const uint64_t allowed = sb_allowed_bytes(list, device);
    if (bytes > allowed)
        return SB_FAIL(
            error, MEMORY,
            "out of memory: %.1f MiB are needed for %s, and the limit of %.1f MiB leaves %s %.1f MiB; "
            "raise --device-memory, lower -ngl, or use a smaller context or batch",
            SB_MEBIBYTES(bytes), purpose, SB_MEBIBYTES(list->memory), list->devices[device]->id,
            SB_MEBIBYTES(allowed));
    list->used[device] += bytes;
    self->accounts[device].bytes += bytes;
    return SAMEBITS_OK;
}

/* No back end takes more than three bytes for an element, with its scales and sums. */
static size_t most_operand_bytes(sb_operand operand, uint32_t rows, uint32_t width) {
    (void)operand;
    return (size_t)3 * rows * SB_ROUND_UP(width, SB_SPAN);
}

/* The limit must hold before anything is allocated, so this estimates: a quarter more is for scratch. */
static sb_status charge_activations(placed_program *self, size_t device, sb_error *error) {
    if (sb_allowed_bytes(self->model->list, device) == SB_NO_LIMIT)
        return SAMEBITS_OK;
    sb_plan plan = {0};
    const sb_status status =
        sb_plan_memory(&self->parts.cut.parts[device], most_operand_bytes, NULL, &plan, error);
    free(plan.offsets);
    SB_TRY(status);
    return charge(self, device, plan.bytes + plan.bytes / 4, "the activations", error);
}

static uint64_t cache_bytes(const placed_program *self, size_t device, sb_cache_class cache_class,
                            uint32_t pages) {
    const sb_program *own = &self->parts.cut.parts[device];
    uint64_t bytes = 0;
    for (size_t i = 0; i < own->cache_count; i++)
        if (own->caches[i].cache_class == cache_class)
            bytes += sb_cache_bytes(&own->caches[i], sb_block_bytes_on(self->model->list, device), pages);
    return bytes;
}

/* A device that fails may have grown some of its caches, so the charge stays. */
static sb_status reserve(void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    placed_program *self = handle;
    for (size_t i = 0; i < self->model->list->count; i++) {
        sb_part *own = &self->parts.items[i];
        const uint64_t bytes = cache_bytes(self, i, cache_class, pages);
        if (!bytes)
            continue;
        if (pages > self->accounts[i].reserved[cache_class]) {
            SB_TRY(charge(self, i,
                          bytes - cache_bytes(self, i, cache_class, self->accounts[i].reserved[cache_class]),
                          "the KV cache", error));
            self->accounts[i].reserved[cache_class] = pages;
        }
        SB_TRY(own->backend->reserve(own->executable, cache_class, pages, error));
    }
    return SAMEBITS_OK;
}

static sb_status count_spare_pages(void *handle, sb_cache_class cache_class, uint32_t *pages,
                                   sb_error *error) {
    const placed_program *self = handle;
    const sb_device_list *list = self->model->list;
    *pages = UINT32_MAX;
    for (size_t i = 0; i < list->count; i++) {
        const sb_part *own = &self->parts.items[i];
        uint32_t spare, within_limit = UINT32_MAX;
        if (!cache_bytes(self, i, cache_class, 1))
            continue;
        SB_TRY(own->backend->count_spare_pages(own->executable, cache_class, &spare, error));
        const uint64_t allowed = sb_allowed_bytes(list, i); /* the driver's part is taken off already */
        if (allowed < SB_NO_LIMIT - SB_HEADROOM_BYTES)
            within_limit = sb_spare_pages(&self->parts.cut.parts[i], sb_block_bytes_on(list, i), cache_class,
                                          self->accounts[i].reserved, allowed + SB_HEADROOM_BYTES);
        *pages = SB_MIN(*pages, SB_MIN(spare, within_limit));
    }
    return SAMEBITS_OK;
}

/* ---- Programs ---- */

static sb_status compile_part(placed_program *self, size_t device, sb_error *error) {
    const holding *held = &self->model->holdings[device];
    const sb_program *program = &self->parts.cut.parts[device];
    sb_part *own = &self->parts.items[device];
    own->backend = held->backend;
    return own->backend == &sb_relief_backend
               ? own->backend->compile(held->handle, program, &own->executable, error)
               : sb_compile(self->model->list->devices[device], held->handle, program, &own->executable,
                            error);
}

static sb_status compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    const placed_model *model = loaded;
    placed_program *self = *handle = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    self->parts.program = program;
    self->model = model;
    SB_TRY(sb_cut_program(program, &model->fit, &self->parts.cut, error));
    for (size_t i = 0; i < model->list->count; i++) {
        sb_part *own = &self->parts.items[i];
        if (!self->parts.cut.parts[i].ops)
            continue;
        self->parts.cut.parts[i].weights = &model->holdings[i].weights;
        SB_TRY_MEMORY(own->stale = sb_allocate(program->buffer_count + 1, sizeof *own->stale, error));
        SB_TRY(charge_activations(self, i, error));
        SB_TRY(compile_part(self, i, error));
    }
    return SAMEBITS_OK;
}

static void release(void *handle) {
    placed_program *self = handle;
    if (!self)
        return;
    sb_parts_release(&self->parts);
    for (size_t i = 0; i < self->model->list->count; i++)
        self->model->list->used[i] -= self->accounts[i].bytes;
    free(self);
}

static sb_status draw(void *handle, const sb_draws *draws, sb_error *error) {
    const placed_program *self = handle;
    const sb_part *home = sb_home_of(handle, draws->logits);
    if (!self->model->device.traits.samples || home != sb_home_of(handle, draws->draws_buffer))
        return SB_FAIL(error, UNSUPPORTED, "the logits lie on a device that does not sample");
    return home->backend->draw(home->executable, draws, error);
}

static sb_status set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error) {
    const sb_part *home = sb_home_of(handle, buffer);
    return home->backend->set_aside(home->executable, buffer, first_row, rows, error);
}

static sb_status read_aside(void *handle, sb_id buffer, const void **data, sb_error *error) {
    const sb_part *home = sb_home_of(handle, buffer);
    return home->backend->read_aside(home->executable, buffer, data, error);
}

/* Each part is checked against its own device's features. */
static const sb_backend placed_backend = {
    .name = "placed",
    .features = {{SB_FEATURES(SB_SUPPORTS)}},
    .unload = unload,
    .reload = reload,
    .compile = compile,
    .release = release,
    .reserve = reserve,
    .count_spare_pages = count_spare_pages,
    .run = sb_parts_run,
    .write = sb_parts_write,
    .read = sb_parts_read,
    .draw = draw,
    .set_aside = set_aside,
    .read_aside = read_aside,
};

/* A pipeline that loads its parts in turn would else repeat itself for every picture. */
static void tell_user(sb_device_list *list, const sb_fit *fit) {
    if (fit->devices == 1 || !list->notice || strcmp(fit->line, list->last_notice) == 0)
        return;
    memcpy(list->last_notice, fit->line, sizeof list->last_notice);
    list->notice(list->notice_context, fit->line);
}

sb_status sb_place_weights(sb_loaded_weights *loaded, sb_device_list *list, const sb_weights *weights,
                           sb_error *error) {
    placed_model *self = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    sb_device *first = list->devices[0];
    self->list = list;
    self->device = *first;
    self->device.backend = &placed_backend;
    *loaded = (sb_loaded_weights){&self->device, self};
    SB_TRY(sb_fit_weights(list, weights, &self->fit, error));
    /* Then there is nothing to pass on, to count or to shrink. */
    if (self->fit.devices == 1 && !list->memory && self->fit.step_rows == sb_usual_step_rows(first)) {
        unload(self);
        *loaded = (sb_loaded_weights){.device = first};
        return first->backend->load(first, weights, &loaded->handle, error);
    }
    tell_user(list, &self->fit);
    for (uint8_t i = 0; i < list->count; i++)
        if (self->fit.devices >> i & 1)
            SB_TRY(load_holding(self, i, weights, error));
    self->device.traits.samples = list->devices[self->fit.head]->traits.samples;
    self->device.traits.step_rows = self->fit.step_rows;
    return SAMEBITS_OK;
}

double sb_gpu_share(const sb_loaded_weights *loaded, const sb_weights *weights) {
    if (loaded->device->backend != &placed_backend)
        return loaded->device->traits.is_gpu;
    const placed_model *self = loaded->handle;
    double all = 0, on_gpus = 0;
    for (sb_id id = 1; id <= weights->count; id++) {
        const uint8_t home = self->fit.homes[id];
        const sb_weight *held = sb_weight_of(&self->holdings[home].weights, id);
        if (held->values)
            continue;
        const double bytes =
            (double)held->matrix.rows * (double)sb_row_bytes(held->matrix.encoding, held->matrix.columns);
        all += bytes;
        if (self->list->devices[home]->traits.is_gpu)
            on_gpus += held->is_streamed ? bytes * held->cached / held->experts : bytes;
    }
    return on_gpus / all;
}
