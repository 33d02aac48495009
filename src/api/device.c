/* Opens devices and lists of them by name, and chooses one for "auto". */
#include "runtime/device.h"
#include "backend/backends.h"
#include "base/memory.h"
#include "base/os/installed_gpus.h"
#include "base/os/parallel.h"
#include "base/sizes.h"
#include "base/text.h"
#include "runtime/placement/list.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_GPU_DIGITS 9

/* A CPU computes a layer's experts for about so many rows while they would cross the bus. */
#define USUAL_STREAM_ROWS 512

/* The back ends stand in order of speed, with the fastest first. */
static const sb_backend *const backends[] = {
#ifdef SB_CUDA
    &sb_backend_cuda,
#endif
#ifdef SB_VULKAN
    &sb_backend_vulkan,
#endif
#ifdef SB_METAL
    &sb_backend_metal,
#endif
#ifdef SB_WEBGPU
    &sb_backend_webgpu,
#endif
    &sb_backend_cpu,    &sb_backend_scalar,
};

const char *samebits_device_name(size_t index) {
    return index < SB_COUNT(backends) ? backends[index]->name : NULL;
}

/* "auto" tries these kinds of GPU before the CPU, in order. A build may lack their back ends. */
typedef struct gpu_kind {
    const char *name;
    unsigned makers;
    const char *if_absent;
} gpu_kind;

static const gpu_kind gpu_kinds[] = {
    {"cuda", SB_GPU_NVIDIA, "this build has no CUDA back end; install the CUDA toolkit and build again"},
    {"vulkan", SB_GPU_NVIDIA | SB_GPU_AMD | SB_GPU_INTEL,
     "this build has no Vulkan back end; install the Vulkan SDK and build again"},
};

static const sb_backend *find_backend(const char *name, size_t length) {
    for (size_t i = 0; i < SB_COUNT(backends); i++)
        if (strlen(backends[i]->name) == length && memcmp(backends[i]->name, name, length) == 0)
            return backends[i];
    return NULL;
}

size_t samebits_device_gpu_count(const char *name) {
    return name ? (size_t)sb_count_gpus(find_backend(name, strlen(name))) : 0;
}

/* Every build knows the GPUs' caps, so that one command line serves computers with and without a GPU. */
static const char *const gpu_caps[] = {SB_CUDA_CAPS, SB_VULKAN_CAPS, SB_WEBGPU_CAPS, SB_METAL_CAPS};

static sb_status check_cap(const char *isa, sb_error *error) {
    char names[192] = "";
    for (size_t i = 0; sb_cpu_cap_name(i); i++) {
        if (strcmp(isa, sb_cpu_cap_name(i)) == 0)
            return SAMEBITS_OK;
        sb_list_append(names, sizeof names, sb_cpu_cap_name(i));
    }
    for (size_t i = 0; i < SB_COUNT(gpu_caps); i++) {
        if (strcmp(isa, gpu_caps[i]) == 0)
            return SAMEBITS_OK;
        sb_list_append(names, sizeof names, gpu_caps[i]);
    }
    return SB_FAIL(error, UNSUPPORTED, "this build has no instruction set '%s' for --isa; it takes %s", isa,
                   names);
}

static bool is_automatic(const samebits_device_options *options) {
    return !options->name || strcmp(options->name, "auto") == 0;
}

/* One try at opening. The back end settles `gpu` and `sighting`, whether it succeeds or not. */
typedef struct attempt {
    const sb_backend *backend;
    int gpu;
    sb_sighting sighting;
} attempt;

#ifdef SB_METAL
static void keep_failure(void *reason, const samebits_check_result *result) {
    if (result->failure)
        sb_error_set(reason, SAMEBITS_ERROR_DEVICE, "%s", result->failure);
}

static sb_status prove(sb_device *device, sb_error *error) {
    sb_error reason = {.message = "it could not be checked"};
    const samebits_check_options options = {sizeof options, "golden tiny-llama q4_k_m",
                                            .report = keep_failure, .report_context = &reason};
    if (!device->traits.is_unproven || samebits_device_check(device, &options, NULL) == SAMEBITS_OK)
        return SAMEBITS_OK;
    return SB_FAIL(error, DEVICE, "%s does not give the right bits, so use --device cpu: %s", device->id,
                   reason.message);
}
#endif

static sb_status open_backend(attempt *tried, const samebits_device_options *options, sb_device **result,
                              sb_error *error) {
    sb_device *device = sb_allocate(1, sizeof *device, error);
    SB_TRY_MEMORY(device);
    device->backend = tried->backend;
    device->gpu = tried->gpu;
    device->threads = options->threads ? options->threads : sb_available_cores();
    device->cache_folder = options->cache_folder;
    device->named = !is_automatic(options);
    sb_status status = sb_device_open(device, options->isa, error);
#ifdef SB_METAL /* without it, a program that only opens devices need not link the checker */
    if (status == SAMEBITS_OK)
        status = prove(device, error);
#endif
    tried->gpu = device->gpu;
    tried->sighting = device->sighting;
    if (status == SAMEBITS_OK)
        *result = device;
    else
        samebits_device_close(device);
    return status;
}

/* Tries the default GPU and then the others. Returns whether it passed over one, and gives the reason. */
static bool try_gpus(const sb_backend *backend, unsigned makers, const samebits_device_options *options,
                     sb_device **device, sb_error *reason) {
    attempt first = {.backend = backend, .gpu = SB_DEFAULT_GPU};
    if (open_backend(&first, options, device, reason) == SAMEBITS_OK)
        return false;
    if (first.sighting != SB_SAW_GPU)
        return first.sighting == SB_SAW_NOTHING && sb_installed_gpus() & makers;
    for (int gpu = 0, count = sb_count_gpus(backend); gpu < count && !*device; gpu++)
        if (gpu != first.gpu)
            open_backend(&(attempt){.backend = backend, .gpu = gpu}, options, device, NULL);
    return true;
}

/* Scalar is too slow to stand in unasked for a back end that fails. */
static sb_status open_fastest(const samebits_device_options *options, sb_device **device, sb_error *error) {
    sb_error failures[SB_COUNT(gpu_kinds)];
    const char *failure = NULL, *lack = NULL;
    for (size_t i = 0; i < SB_COUNT(gpu_kinds) && !*device; i++) {
        const gpu_kind *kind = &gpu_kinds[i];
        const sb_backend *backend = find_backend(kind->name, strlen(kind->name));
        if (backend && try_gpus(backend, kind->makers, options, device, &failures[i]) && !failure)
            failure = failures[i].message;
        if (!backend && !failure && !lack && sb_installed_gpus() & kind->makers)
            lack = kind->if_absent;
    }
    /* A back end that the build lacks is not missed if another one took the GPU. */
    const char *reason = lack && !*device ? lack : failure;
    if (!*device)
        SB_TRY(open_backend(&(attempt){.backend = &sb_backend_cpu, .gpu = SB_DEFAULT_GPU}, options, device,
                            error));
    if (reason)
        sb_error_set(&(*device)->warning, SAMEBITS_ERROR_DEVICE, "passed over a GPU and chose %s: %s",
                     (*device)->id, reason);
    return SAMEBITS_OK;
}

static sb_status refuse_number(const char *name, sb_error *error) {
    char ids[sizeof error->message] = "", id[32];
    for (size_t i = 0; i < SB_COUNT(backends); i++)
        for (int gpu = 0, count = sb_numbers_devices(backends[i]) ? sb_count_gpus(backends[i]) : 1;
             gpu < count; gpu++) {
            sb_write_device_id(id, sizeof id, backends[i], gpu);
            sb_list_append(ids, sizeof ids, id);
        }
    return SB_FAIL(error, ARGUMENT, "there is no device '%.40s'; this machine has %s", name, ids);
}

static sb_status refuse_backend(const char *name, size_t length, sb_error *error) {
    for (size_t i = 0; i < SB_COUNT(gpu_kinds); i++)
        if (sb_text_equals((sb_text){name, length}, gpu_kinds[i].name))
            return SB_FAIL(error, UNSUPPORTED, "%s", gpu_kinds[i].if_absent);
    char names[128] = "auto";
    for (size_t i = 0; i < SB_COUNT(backends); i++)
        sb_list_append(names, sizeof names, backends[i]->name);
    return SB_FAIL(error, UNSUPPORTED, "this build has no device '%s'; it has %s", name, names);
}

/* Reads NAME or NAME:NUMBER. */
static sb_status read_name(const char *name, attempt *wanted, sb_error *error) {
    const size_t length = strcspn(name, ":");
    *wanted = (attempt){.backend = find_backend(name, length), .gpu = SB_DEFAULT_GPU};
    if (!wanted->backend)
        return refuse_backend(name, length, error);
    if (!name[length])
        return SAMEBITS_OK;
    const char *number = name + length + 1;
    const size_t digits = strspn(number, "0123456789");
    if (!sb_numbers_devices(wanted->backend) || !digits || digits > MOST_GPU_DIGITS || number[digits])
        return refuse_number(name, error);
    wanted->gpu = (int)strtol(number, NULL, 10);
    /* A back end that sees no GPU says why when it is opened. */
    const int count = sb_count_gpus(wanted->backend);
    return count && wanted->gpu >= count ? refuse_number(name, error) : SAMEBITS_OK;
}

/* ---- Lists ---- */

static sb_status open_named(const char *name, size_t length, const samebits_device_options *options,
                            sb_device **device, sb_error *error) {
    char own[64];
    snprintf(own, sizeof own, "%.*s", (int)SB_MIN(length, sizeof own - 1), name);
    attempt wanted;
    SB_TRY(read_name(own, &wanted, error));
    return open_backend(&wanted, options, device, error);
}

static void add_to_list(sb_device_list *list, sb_device *device) {
    if (device->backend == &sb_backend_cpu)
        list->host = list->count;
    list->devices[list->count++] = device;
}

static sb_status add_waiting_host(sb_device_list *list, const char *isa, sb_error *error) {
    sb_device *host = sb_allocate(1, sizeof *host, error);
    SB_TRY_MEMORY(host);
    *host = (sb_device){&sb_backend_cpu, .threads = list->devices[0]->threads, .gpu = SB_DEFAULT_GPU};
    sb_write_device_id(host->id, sizeof host->id, host->backend, host->gpu);
    snprintf(list->isa, sizeof list->isa, "%s", isa ? isa : "");
    add_to_list(list, host);
    list->host_waits = true;
    return SAMEBITS_OK;
}

/* `rest` holds the further names, each after a comma. */
static sb_status open_list(sb_device *first, const char *rest, const uint64_t *shares,
                           const samebits_device_options *options, sb_error *error) {
    const bool wants_host =
        is_automatic(options) || options->memory || options->gpu_layers || options->cpu_moe_layers;
    if (!*rest && (!wants_host || first->backend == &sb_backend_cpu))
        return SAMEBITS_OK;
    sb_device_list *list = first->list = sb_allocate(1, sizeof *list, error);
    SB_TRY_MEMORY(list);
    *list = (sb_device_list){.host = SB_NO_DEVICE,
                             .memory = options->memory,
                             .gpu_layers = options->gpu_layers,
                             .cpu_moe_layers = options->cpu_moe_layers,
                             .stream_rows = options->stream_rows ? options->stream_rows : USUAL_STREAM_ROWS,
                             .expert_cache = (uint32_t)SB_MIN(options->expert_cache, UINT32_MAX),
                             .notice = options->notice,
                             .notice_context = options->notice_context};
    add_to_list(list, first);
    int written = snprintf(list->id, sizeof list->id, "%s", first->id);
    for (; *rest++; rest += strcspn(rest, ",")) {
        sb_device *next = NULL;
        SB_TRY(open_named(rest, strcspn(rest, ","), options, &next, error));
        add_to_list(list, next);
        written += snprintf(list->id + written, sizeof list->id - (size_t)written, ",%s", next->id);
    }
    /* One device has all of any split, which leaves the model free to fit itself. */
    for (size_t i = 0; list->count > 1 && i < list->count; i++)
        list->all_shares += list->shares[i] = shares[i];
    return wants_host && list->host == SB_NO_DEVICE ? add_waiting_host(list, options->isa, error)
                                                    : SAMEBITS_OK;
}

static sb_status open_all(const samebits_device_options *options, sb_device **device, sb_error *error) {
    const char *names = is_automatic(options) ? "" : options->name;
    size_t count = 1;
    for (const char *at = names; *at; at++)
        count += *at == ',';
    if (count > SB_MOST_DEVICES)
        return SB_FAIL(error, ARGUMENT, "%zu devices were named; the most is %u", count, SB_MOST_DEVICES);
    uint64_t shares[SB_MOST_DEVICES] = {0};
    if (options->split)
        SB_TRY(sb_read_split(options->split, count, shares, error));
    const size_t length = strcspn(names, ",");
    SB_TRY(is_automatic(options) ? open_fastest(options, device, error)
                                 : open_named(names, length, options, device, error));
    return open_list(*device, names + length, shares, options, error);
}

static void close_list(sb_device_list *list) {
    for (size_t i = 1; list && i < list->count; i++) {
        if (i != list->host || !list->host_waits)
            sb_device_close(list->devices[i]);
        free(list->devices[i]);
    }
    free(list);
}

sb_status samebits_device_open(const samebits_device_options *given, samebits_device **device,
                               sb_error *error) {
    SB_NEED(device, "a place for the result", error);
    samebits_device_options options;
    *device = NULL;
    SB_TRY(sb_read_options(&options, sizeof options, given, error));
    if (options.threads > SB_MAX_THREADS)
        return SB_FAIL(error, ARGUMENT, "%u threads were asked for; the most is %d", options.threads,
                       SB_MAX_THREADS);
    if (options.isa)
        SB_TRY(check_cap(options.isa, error));
    const sb_status status = open_all(&options, device, error);
    if (status != SAMEBITS_OK) {
        samebits_device_close(*device);
        *device = NULL;
    }
    return status;
}

void samebits_device_close(samebits_device *device) {
    if (!device)
        return;
    close_list(device->list);
    sb_device_close(device);
    free(device);
}

const char *samebits_device_kind(const samebits_device *device) {
    return device->backend->name;
}

const char *samebits_device_description(const samebits_device *device) {
    return device->description;
}

const char *samebits_device_id(const samebits_device *device) {
    return device->list ? device->list->id : device->id;
}

const char *samebits_device_warning(const samebits_device *device) {
    return device->warning.message[0] ? device->warning.message : NULL;
}
