#include "runtime/placement/placed.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "program/plan.h"
#include "runtime/placement/cut.h"
#include "runtime/placement/relief.h"

#include <stdlib.h>

/* What one device has of a model. Its weights share their memory with the model's. */
typedef struct holding {
    sb_weights weights;
    void *handle;
    uint64_t bytes;
    bool streams;
} holding;

typedef struct placed_model {
    sb_device device;
    sb_device_list *list;
    sb_fit fit;
    holding holdings[SB_MOST_DEVICES + 1];
    float nothing[SB_SPAN]; /* a vector that stands in for each matrix that a device lacks */
} placed_model;

/* What one device has of a program. */
typedef struct part {
    const sb_backend *backend;
    void *executable;
    uint64_t bytes;
    uint32_t reserved[SB_CACHE_CLASSES];
    uint32_t *stale; /* by buffer: the rows that its home has written since this device fetched it */
} part;

typedef struct placed_program {
    const sb_program *program;
    const placed_model *model;
    sb_cut cut;
    part parts[SB_MOST_DEVICES + 1];
} placed_program;

/* ---- Weights ---- */

static sb_status load_holding(placed_model *self, uint8_t index, const sb_weights *weights, sb_error *error) {
    if (index == self->list->host)
        SB_TRY(sb_open_host(self->list, error));
    holding *own = &self->holdings[index];
    own->weights = *weights;
    SB_TRY_MEMORY(own->weights.items = sb_allocate(weights->count, sizeof(sb_weight), error));
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        const bool is_home = self->fit.homes[id] == index, is_streamed = self->fit.is_streamed[id];
        sb_weight *held = &own->weights.items[id - 1];
        *held = weight->values || is_home || (is_streamed && index == self->list->host)
                    ? *weight
                    : (sb_weight){.values = self->nothing, .length = 1};
        own->streams |= held->is_streamed = is_home && is_streamed;
    }
    self->list->used[index] += own->bytes = self->fit.bytes[index];
    sb_device *device = self->list->devices[index];
    return device->backend->load(device, &own->weights, &own->handle, error);
}

static void unload(void *handle) {
    placed_model *self = handle;
    for (size_t i = 0; i < self->list->count; i++) {
        const holding *own = &self->holdings[i];
        self->list->devices[i]->backend->unload(own->handle);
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
        const sb_loaded_weights loaded = {self->list->devices[i], own->handle};
        if (own->handle)
            SB_TRY(sb_reload_weights(&loaded, &own->weights, first, end, error));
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
    self->parts[device].bytes += bytes;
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
    const sb_status status = sb_plan_memory(&self->cut.parts[device], most_operand_bytes, NULL, &plan, error);
    free(plan.offsets);
    SB_TRY(status);
    return charge(self, device, plan.bytes + plan.bytes / 4, "the activations", error);
}

static uint64_t cache_bytes(const placed_program *self, size_t device, sb_cache_class cache_class,
                            uint32_t pages) {
    const sb_program *own = &self->cut.parts[device];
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
        part *own = &self->parts[i];
        const uint64_t bytes = cache_bytes(self, i, cache_class, pages);
        if (!bytes)
            continue;
        if (pages > own->reserved[cache_class]) {
            SB_TRY(charge(self, i, bytes - cache_bytes(self, i, cache_class, own->reserved[cache_class]),
                          "the KV cache", error));
            own->reserved[cache_class] = pages;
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
        const part *own = &self->parts[i];
        uint32_t spare, within_limit = UINT32_MAX;
        if (!cache_bytes(self, i, cache_class, 1))
            continue;
        SB_TRY(own->backend->count_spare_pages(own->executable, cache_class, &spare, error));
        const uint64_t allowed = sb_allowed_bytes(list, i); /* the driver's part is taken off already */
        if (allowed < SB_NO_LIMIT - SB_HEADROOM_BYTES)
            within_limit = sb_spare_pages(&self->cut.parts[i], sb_block_bytes_on(list, i), cache_class,
                                          own->reserved, allowed + SB_HEADROOM_BYTES);
        *pages = SB_MIN(*pages, SB_MIN(spare, within_limit));
    }
    return SAMEBITS_OK;
}

/* ---- Programs ---- */

static sb_status compile_part(placed_program *self, size_t device, sb_error *error) {
    const sb_device_list *list = self->model->list;
    const holding *held = &self->model->holdings[device];
    const sb_program *program = &self->cut.parts[device];
    part *own = &self->parts[device];
    own->backend = held->streams ? &sb_relief_backend : list->devices[device]->backend;
    if (!held->streams)
        return sb_compile(list->devices[device], held->handle, program, &own->executable, error);
    const holding *hosts = &self->model->holdings[list->host];
    sb_relief_options options = {{list->devices[device], held->handle},
                                 {list->devices[list->host], hosts->handle},
                                 &hosts->weights,
                                 list->stream_rows};
    return own->backend->compile(&options, program, &own->executable, error);
}

static sb_status compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    const placed_model *model = loaded;
    placed_program *self = *handle = sb_allocate(1, sizeof *self, error);
    SB_TRY_MEMORY(self);
    self->program = program;
    self->model = model;
    SB_TRY(sb_cut_program(program, &model->fit, &self->cut, error));
    for (size_t i = 0; i < model->list->count; i++) {
        part *own = &self->parts[i];
        if (!self->cut.parts[i].ops)
            continue;
        self->cut.parts[i].weights = &model->holdings[i].weights;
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
    for (size_t i = 0; i < self->model->list->count; i++) {
        const part *own = &self->parts[i];
        if (own->backend)
            own->backend->release(own->executable);
        self->model->list->used[i] -= own->bytes;
        free(own->stale);
    }
    sb_cut_free(&self->cut);
    free(self);
}

static const part *home_of(const placed_program *self, sb_id buffer) {
    return &self->parts[self->cut.buffers[sb_owner_of(self->program, buffer)].home];
}

/* Rows beyond these may be stale from an earlier step, and a pick op may yet read them. */
static void note_written(const placed_program *self, sb_id buffer, uint32_t rows) {
    for (uint32_t guests = self->cut.buffers[buffer].guests, i = 0; guests; guests >>= 1, i++)
        if (guests & 1)
            self->parts[i].stale[buffer] = SB_MAX(self->parts[i].stale[buffer], rows);
}

static sb_status fetch(const placed_program *self, const part *to, sb_id buffer, sb_error *error) {
    const uint32_t rows = to->stale[buffer];
    if (!rows)
        return SAMEBITS_OK;
    const part *from = home_of(self, buffer);
    const void *data;
    SB_TRY(from->backend->read(from->executable, buffer, rows, &data, error));
    SB_TRY(to->backend->write(to->executable, buffer, rows, data, error));
    to->stale[buffer] = 0;
    return SAMEBITS_OK;
}

/* A GPU is waited for only when another device reads its results, so it may work beside the CPU. */
static sb_status run(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    const placed_program *self = handle;
    const sb_program *program = self->program;
    const sb_op_place *places = self->cut.ops;
    for (size_t first = first_op, end; first < end_op; first = end) {
        const part *own = &self->parts[places[first].device];
        end = sb_end_of_stretch(&self->cut, first, end_op);
        for (size_t op = first; op < end; op++) {
            const sb_uses uses = sb_op_uses(&program->ops[op]);
            for (size_t i = 0; i < SB_COUNT(uses.reads); i++)
                SB_TRY(fetch(self, own, sb_owner_of(program, uses.reads[i]), error));
            for (size_t i = 0; i < SB_COUNT(uses.writes); i++)
                if (uses.writes[i])
                    note_written(self, uses.writes[i],
                                 sb_live_rows(step, sb_buffer_of(program, uses.writes[i])));
        }
        SB_TRY(
            own->backend->run(own->executable, step, places[first].index, places[end - 1].index + 1, error));
    }
    return SAMEBITS_OK;
}

static sb_status write_rows(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    const part *home = home_of(handle, buffer);
    note_written(handle, buffer, rows);
    return home->backend->write(home->executable, buffer, rows, data, error);
}

static sb_status read_rows(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    const part *home = home_of(handle, buffer);
    return home->backend->read(home->executable, buffer, rows, data, error);
}

static sb_status draw(void *handle, const sb_draws *draws, sb_error *error) {
    const placed_program *self = handle;
    const part *home = home_of(self, draws->logits);
    if (!self->model->device.traits.samples || home != home_of(handle, draws->draws_buffer))
        return SB_FAIL(error, UNSUPPORTED, "the logits lie on a device that does not sample");
    return home->backend->draw(home->executable, draws, error);
}

static sb_status set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error) {
    const part *home = home_of(handle, buffer);
    return home->backend->set_aside(home->executable, buffer, first_row, rows, error);
}

static sb_status read_aside(void *handle, sb_id buffer, const void **data, sb_error *error) {
    const part *home = home_of(handle, buffer);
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
    .run = run,
    .write = write_rows,
    .read = read_rows,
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
    if (self->fit.devices == 1 && !list->memory) { /* there is nothing to pass on or to count */
        unload(self);
        *loaded = (sb_loaded_weights){.device = first};
        return first->backend->load(first, weights, &loaded->handle, error);
    }
    tell_user(list, &self->fit);
    for (uint8_t i = 0; i < list->count; i++)
        if (self->fit.devices >> i & 1)
            SB_TRY(load_holding(self, i, weights, error));
    self->device.traits.samples = list->devices[self->fit.head]->traits.samples;
    return SAMEBITS_OK;
}
