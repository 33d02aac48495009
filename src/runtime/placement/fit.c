#include "runtime/placement/fit.h"

#include "base/memory.h"
#include "base/sizes.h"

#include <stdio.h>
#include <stdlib.h>

/* The matrices of a group stay together. Each layer has two groups: its dense part, and then its experts. */
enum { HEAD, TABLES, FIRST_LAYER };

#define MOST_STREAMING_ROWS 4096U
#define ROOM_PER_ROW                                                                                         \
    ((uint64_t)640 << 10) /* activations take about a third of it, and the KV cache the rest */

typedef struct group {
    uint64_t bytes[SB_MOST_DEVICES + 1];
    uint64_t
        scales[SB_MOST_DEVICES + 1]; /* what a device that streams the experts holds of them all the same */
    uint64_t streamed[SB_MOST_DEVICES + 1]; /* the experts there, which may be larger than if they stayed */
    uint32_t experts;
    bool exists;
    uint8_t home;
} group;

/* The ways to place a model are tried from the fastest on. */
typedef struct way {
    enum { FIRST_DEVICE, ALL_BUT_THE_HOST, ALL_DEVICES } reach;
    bool is_tight;
} way;

static const way ways[] = {{FIRST_DEVICE, true},
                           {ALL_BUT_THE_HOST, false},
                           {ALL_BUT_THE_HOST, true},
                           {ALL_DEVICES, false},
                           {ALL_DEVICES, true}};

typedef struct fitting {
    const sb_device_list *list;
    group *groups;
    uint32_t layers;
    uint64_t available[SB_MOST_DEVICES + 1], vectors[SB_MOST_DEVICES + 1];
    uint64_t taken[SB_MOST_DEVICES + 1];
    uint32_t cached[SB_MOST_DEVICES + 1];
    way way;
    bool streams;
} fitting;

/* Activations and the KV cache need the rest. A model is squeezed only where that keeps it on fewer or faster
 * devices, since one that is cut anyway gains little from a few more layers. */
static uint64_t room_for_weights(uint64_t available, bool is_tight) {
    return available -
           (is_tight ? SB_MIN(available / 16, (uint64_t)1 << 30) : SB_MIN(available / 5, (uint64_t)4 << 30));
}

static size_t group_of(const sb_weight *weight) {
    if (!weight->layer)
        return weight->multiplied ? HEAD : TABLES;
    return FIRST_LAYER + (size_t)2 * (weight->layer - 1) + (weight->experts != 0);
}

static group *layer_groups(const fitting *self, uint32_t layer) {
    return self->groups + FIRST_LAYER + (size_t)2 * layer;
}

static void put(fitting *self, group *placed, uint8_t device) {
    placed->home = device;
    self->taken[device] += placed->bytes[device];
}

/* Puts those of the groups that have no home yet on the device, if it has room for them all. */
static bool try_device(fitting *self, group *groups, size_t count, uint8_t device) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += groups[i].home == SB_NO_DEVICE ? groups[i].bytes[device] : 0;
    if (bytes && self->taken[device] + bytes > room_for_weights(self->available[device], self->way.is_tight))
        return false;
    for (size_t i = 0; i < count; i++)
        if (groups[i].home == SB_NO_DEVICE)
            put(self, &groups[i], device);
    return true;
}

/* Fills the devices from `*device` on, and never goes back, so that a step crosses each border once. */
static bool fill(fitting *self, group *groups, size_t count, uint8_t *device) {
    const sb_device_list *list = self->list;
    if (self->way.reach == FIRST_DEVICE)
        return try_device(self, groups, count, *device);
    for (; *device < list->count; ++*device)
        if (*device != list->host && try_device(self, groups, count, *device))
            return true;
    if (self->way.reach != ALL_DEVICES || list->host == SB_NO_DEVICE)
        return false;
    for (size_t i = 0; i < count; i++)
        if (groups[i].home == SB_NO_DEVICE)
            put(self, &groups[i], list->host);
    return true;
}

/* A layer goes to the device in whose share its middle lies. */
static uint8_t device_by_share(const sb_device_list *list, uint32_t layer, uint32_t layers) {
    const uint64_t middle = (2 * (uint64_t)layer + 1) * list->all_shares / (2 * (uint64_t)layers);
    uint8_t device = 0;
    for (uint64_t end = list->shares[0]; end <= middle;)
        end += list->shares[++device];
    return device;
}

static void follow_wishes(fitting *self) {
    const sb_device_list *list = self->list;
    const uint32_t offloaded = list->gpu_layers ? SB_MIN(list->gpu_layers, self->layers) : self->layers;
    for (uint32_t layer = 0; layer < self->layers; layer++) {
        group *dense = layer_groups(self, layer), *experts = dense + 1;
        if (layer >= offloaded)
            put(self, dense, list->host);
        else if (list->all_shares)
            put(self, dense, device_by_share(list, layer, offloaded));
        if (layer < list->cpu_moe_layers)
            put(self, experts, list->host);
        else if (dense->home != SB_NO_DEVICE)
            put(self, experts, dense->home);
    }
}

/* A token reads all of a layer's dense part but few of its experts, so the host gets experts first. */
static bool fill_layers(fitting *self, uint8_t device) {
    const bool parts_ways = self->way.reach == ALL_DEVICES;
    for (uint32_t layer = 0; layer < self->layers; layer++)
        if (!fill(self, layer_groups(self, layer), parts_ways ? 1 : 2, &device))
            return false;
    if (self->streams && device == self->list->count) /* the room for streaming has cost a whole layer */
        return false;
    for (uint32_t layer = self->layers; parts_ways && layer--;) {
        group *dense = layer_groups(self, layer);
        device = dense->home == self->list->host ? self->list->count : 0;
        if (!try_device(self, dense + 1, 1, dense->home) && !fill(self, dense + 1, 1, &device))
            return false;
    }
    return true;
}

static bool may_stream(const fitting *self, uint8_t device) {
    return self->streams && device != self->list->host && self->list->devices[device]->backend->stream;
}

static bool is_streamed(const fitting *self, uint32_t layer) {
    const group *dense = layer_groups(self, layer);
    return dense[1].exists && dense[1].home == self->list->host && may_stream(self, dense->home);
}

/* A device that streams needs room for any one layer's experts twice: as they arrive, and in its own form. */
static void take_windows(fitting *self) {
    for (uint8_t device = 0; device < self->list->count; device++) {
        uint64_t window = 0;
        for (uint32_t layer = 0; may_stream(self, device) && layer < self->layers; layer++) {
            window = SB_MAX(window, layer_groups(self, layer)[1].streamed[device]);
            self->taken[device] += layer_groups(self, layer)[1].scales[device];
        }
        self->taken[device] += 2 * window;
    }
}

static bool streams_any(const fitting *self) {
    for (uint32_t layer = 0; layer < self->layers; layer++)
        if (is_streamed(self, layer))
            return true;
    return false;
}

/* Each layer with a cache makes the GPU wait for the CPU, and the host hold all its experts. So whole layers
 * stay where they are most of the model, or where the host has no room for them. */
static void trade_layers_for_caches(fitting *self, uint8_t device) {
    const uint8_t host = self->list->host;
    uint64_t own = 0, hosts = 0;
    for (group *dense = layer_groups(self, 0); dense < layer_groups(self, self->layers); dense += 2) {
        own += dense->home == device && dense[1].home == device ? dense[1].bytes[host] : 0;
        hosts += dense->home == device && dense[1].home == host ? dense[1].bytes[host] : 0;
    }
    if (!hosts || (own > 3 * hosts && !self->list->expert_cache) ||
        self->taken[host] + own > self->available[host] / 4 * 3)
        return;
    for (group *dense = layer_groups(self, 0); dense < layer_groups(self, self->layers); dense += 2) {
        if (dense->home == device && dense[1].home == device) {
            self->taken[device] -= dense[1].bytes[device];
            put(self, dense + 1, host);
        }
    }
}

/* A cached expert needs no place in the window. */
static void fill_caches(fitting *self, uint8_t device) {
    const sb_device_list *list = self->list;
    uint64_t each = 0, largest = 0;
    uint32_t most = list->expert_cache ? list->expert_cache : UINT32_MAX;
    for (uint32_t layer = 0; layer < self->layers; layer++) {
        const group *dense = layer_groups(self, layer), *experts = dense + 1;
        if (dense->home != device || !is_streamed(self, layer))
            continue;
        const uint64_t bytes = SB_DIVIDE_UP(experts->streamed[device], experts->experts);
        each += bytes;
        largest = SB_MAX(largest, bytes);
        most = SB_MIN(most, experts->experts - 1);
    }
    const uint64_t room = room_for_weights(self->available[device], self->way.is_tight);
    const uint64_t fitting_count = (room - SB_MIN(room, self->taken[device])) / SB_MAX(each - largest, 1);
    self->cached[device] = each ? (uint32_t)SB_MIN(most, fitting_count) : 0;
    self->taken[device] += self->cached[device] * (each - largest);
}

/* Whoever sends experts to the CPU by hand wants the GPU's memory for something else. */
static void add_caches(fitting *self) {
    const sb_device_list *list = self->list;
    if (list->expert_cache == UINT32_MAX || (list->cpu_moe_layers && !list->expert_cache))
        return;
    for (uint8_t device = 0; device < list->count; device++) {
        if (!may_stream(self, device))
            continue;
        if (!list->cpu_moe_layers)
            trade_layers_for_caches(self, device);
        fill_caches(self, device);
    }
}

static bool try_way(fitting *self, way tried) {
    const sb_device_list *list = self->list;
    self->way = tried;
    memcpy(self->taken, self->vectors, sizeof self->taken);
    for (group *each = self->groups; each < layer_groups(self, self->layers); each++)
        each->home = SB_NO_DEVICE;
    take_windows(self);
    follow_wishes(self);
    /* A token reads one row of a table, which costs the host next to nothing. */
    if (list->host != SB_NO_DEVICE &&
        (tried.reach != FIRST_DEVICE || self->taken[list->host] > self->vectors[list->host]))
        put(self, &self->groups[TABLES], list->host);
    uint8_t first = 0;
    while (list->all_shares && !list->shares[first])
        first++;
    uint8_t device = first;
    if (!fill(self, self->groups, FIRST_LAYER, &device) || !fill_layers(self, first))
        return false;
    for (const group *each = self->groups; each < layer_groups(self, self->layers); each++)
        if (each->exists && self->taken[each->home] > self->available[each->home])
            return false;
    return !self->streams || streams_any(self);
}

static bool find_way(fitting *self) {
    const sb_device_list *list = self->list;
    const bool wants_streams = list->host != SB_NO_DEVICE && list->stream_rows != UINT32_MAX;
    for (size_t i = 0; i < SB_COUNT(ways); i++) {
        self->streams = wants_streams;
        if (self->streams && try_way(self, ways[i]))
            return true;
        self->streams = false;
        if (try_way(self, ways[i]))
            return true;
    }
    return false;
}

static sb_status refuse(const fitting *self, sb_error *error) {
    const sb_device_list *list = self->list;
    uint64_t bytes = self->vectors[0];
    for (const group *each = self->groups; each < layer_groups(self, self->layers); each++)
        bytes += each->bytes[0];
    char sizes[sizeof error->message] = "", size[96];
    for (size_t i = 0; i < list->count; i++) {
        snprintf(size, sizeof size, "%.1f MiB on %s", SB_MEBIBYTES(self->available[i]), list->devices[i]->id);
        sb_list_append(sizes, sizeof sizes, size);
    }
    return SB_FAIL(error, MEMORY,
                   "out of memory: the weights take %.1f MiB and need room to compute, but there are %s; %s",
                   SB_MEBIBYTES(bytes), sizes,
                   list->all_shares || list->gpu_layers || list->cpu_moe_layers
                       ? "leave the layers to be placed by themselves, or use a smaller model"
                   : list->host == SB_NO_DEVICE ? "add cpu to the devices, or use a smaller model"
                                                : "use a smaller model");
}

static void describe(const fitting *self, sb_fit *fit) {
    char parts[sizeof fit->line - 128] = "";
    for (uint8_t device = 0; device < self->list->count; device++) {
        uint32_t counts[2] = {0}, all_experts = 0;
        for (uint32_t i = 0; i < 2 * self->layers; i++) {
            const group *each = layer_groups(self, 0) + i;
            counts[i % 2] += each->exists && each->home == device;
            all_experts += each->exists && i % 2;
        }
        char part[128], experts[40] = "";
        if (all_experts)
            snprintf(experts, sizeof experts, " and the experts of %u", counts[1]);
        snprintf(part, sizeof part, "%u layer%s%s on %s (%.0f MiB)", counts[0], counts[0] == 1 ? "" : "s",
                 experts, self->list->devices[device]->id, SB_MEBIBYTES(fit->bytes[device]));
        if (fit->devices >> device & 1)
            sb_list_append(parts, sizeof parts, part);
    }
    uint32_t cached = 0;
    for (uint8_t device = 0; device < self->list->count; device++)
        cached = SB_MAX(cached, self->cached[device]);
    char cache[64] = "";
    if (cached)
        snprintf(cache, sizeof cache, ", and the GPU keeps each layer's %u busiest", cached);
    snprintf(fit->line, sizeof fit->line, "placed %s%s%s", parts,
             self->streams ? "; long prompts stream the CPU's experts" : "", cache);
}

static void weigh(const fitting *self, size_t device, const sb_weight *weight, group *own) {
    own->exists = true;
    own->experts = weight->experts;
    own->bytes[device] += sb_weight_bytes_on(self->list, device, weight);
    if (!weight->experts)
        return;
    sb_weight streamed = *weight;
    streamed.is_streamed = true;
    if (self->list->devices[device]->backend->weight_bytes)
        own->scales[device] += sb_weight_bytes_on(self->list, device, &streamed);
    streamed.cached = weight->experts;
    own->streamed[device] += sb_weight_bytes_on(self->list, device, &streamed);
}

/* Every large step copies all streamed experts, so steps are then larger, as far as there is room for them.
 */
static uint32_t choose_step_rows(const fitting *self, const sb_fit *fit) {
    uint32_t rows = self->streams ? MOST_STREAMING_ROWS : sb_usual_step_rows(self->list->devices[0]);
    for (uint8_t device = 0; device < self->list->count; device++)
        while (fit->devices >> device & 1 && device != self->list->host && rows > SB_HOST_STEP_ROWS &&
               rows * ROOM_PER_ROW > self->available[device] - self->taken[device])
            rows /= 2;
    return rows;
}

static sb_status choose(fitting *self, const sb_weights *weights, sb_fit *fit, sb_error *error) {
    const sb_device_list *list = self->list;
    for (size_t device = 0; device < list->count; device++) {
        SB_TRY(sb_available_bytes(list, device, &self->available[device], error));
        for (const sb_weight *weight = weights->items; weight < weights->items + weights->count; weight++) {
            if (weight->values)
                self->vectors[device] += sb_weight_bytes_on(list, device, weight);
            else
                weigh(self, device, weight, &self->groups[group_of(weight)]);
        }
    }
    if (!find_way(self))
        return refuse(self, error);
    add_caches(self);
    fit->head = self->groups[HEAD].home;
    fit->devices = 1U << fit->head;
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        fit->homes[id] = weight->values ? fit->head : self->groups[group_of(weight)].home;
        fit->devices |= 1U << fit->homes[id];
        fit->is_streamed[id] = weight->experts && is_streamed(self, weight->layer - 1);
        if (fit->is_streamed[id])
            fit->homes[id] = layer_groups(self, weight->layer - 1)->home;
    }
    fit->step_rows = choose_step_rows(self, fit);
    memcpy(fit->bytes, self->taken, sizeof fit->bytes);
    memcpy(fit->cached, self->cached, sizeof fit->cached);
    describe(self, fit);
    return SAMEBITS_OK;
}

sb_status sb_fit_weights(const sb_device_list *list, const sb_weights *weights, sb_fit *fit,
                         sb_error *error) {
    fitting self = {.list = list};
    for (size_t i = 0; i < weights->count; i++)
        self.layers = SB_MAX(self.layers, weights->items[i].layer);
    fit->homes = sb_allocate(weights->count + 1, sizeof *fit->homes, error);
    fit->is_streamed = sb_allocate(weights->count + 1, sizeof *fit->is_streamed, error);
    self.groups = sb_allocate(FIRST_LAYER + (size_t)2 * self.layers, sizeof *self.groups, error);
    const sb_status status = fit->homes && fit->is_streamed && self.groups
                                 ? choose(&self, weights, fit, error)
                                 : SAMEBITS_ERROR_MEMORY;
    free(self.groups);
    return status;
}

sb_status sb_fits_whole(const sb_device *device, const sb_weights *const *models, size_t count, bool *fits,
                        sb_error *error) {
    *fits = true;
    if (!device->list)
        return SAMEBITS_OK;
    uint64_t bytes = 0, available;
    SB_TRY(sb_available_bytes(device->list, 0, &available, error));
    for (size_t i = 0; i < count; i++)
        for (sb_id id = 1; id <= models[i]->count; id++)
            bytes += sb_weight_bytes_on(device->list, 0, sb_weight_of(models[i], id));
    *fits = bytes <= room_for_weights(available, true);
    return SAMEBITS_OK;
}
