#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/scalar/scalar.h"
#include "backend/vulkan/vulkan.h"
#include "base/fpu.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/sizes.h"

#include <stdlib.h>

/* Fastest first: "auto" takes the first that opens. */
static const sb_backend *const backends[] = {
#ifdef SB_CUDA
    &sb_backend_cuda,
#endif
#ifdef SB_VULKAN
    &sb_backend_vulkan,
#endif
    &sb_backend_cpu,
    &sb_backend_scalar,
};

const char *samebits_device_name(size_t index) {
    return index < SB_COUNT(backends) ? backends[index]->name : NULL;
}

/* A cap is one back end's, and the others take no notice of it. */
static const char *cap_for(const sb_backend *backend, const char *isa) {
    if (!isa)
        return NULL;
    const char *owner = strcmp(isa, SB_CUDA_CAP) == 0 ? "cuda" : "cpu";
    if (strncmp(isa, SB_VULKAN_CAP_PREFIX, strlen(SB_VULKAN_CAP_PREFIX)) == 0)
        owner = "vulkan";
    return strcmp(backend->name, owner) == 0 ? isa : NULL;
}

static sb_status open_backend(const sb_backend *backend, const samebits_device_options *options,
                              sb_device **result, sb_error *error) {
    sb_device *device = sb_allocate(1, sizeof *device, error);
    if (!device)
        return SAMEBITS_ERROR_MEMORY;
    device->backend = backend;
    device->threads = options->threads ? options->threads : sb_available_cores();
    device->cache_folder = options->cache_folder;
    device->named = options->name && strcmp(options->name, backend->name) == 0;
    const fenv_t saved = sb_fpu_enter();
    const sb_status status = backend->open(device, cap_for(backend, options->isa), error);
    sb_fpu_leave(&saved);
    if (status == SAMEBITS_OK)
        *result = device;
    else
        samebits_device_close(device);
    return status;
}

/* Scalar is too slow to stand in unasked for a back end that fails. */
static sb_status open_fastest(const samebits_device_options *options, sb_device **device, sb_error *error) {
    sb_status status = SAMEBITS_ERROR_DEVICE;
    for (size_t i = 0; i < SB_COUNT(backends) && status != SAMEBITS_OK; i++)
        if (backends[i] != &sb_backend_scalar)
            status = open_backend(backends[i], options, device, error);
    return status;
}

sb_status samebits_device_open(const samebits_device_options *given, samebits_device **device,
                               sb_error *error) {
    if (!device)
        return SB_FAIL(error, ARGUMENT, "samebits_device_open needs a place for the result");
    samebits_device_options options;
    *device = NULL;
    SB_TRY(sb_read_options(&options, sizeof options, given, error));
    if (options.threads > SB_MAX_THREADS)
        return SB_FAIL(error, ARGUMENT, "%u threads were asked for; the most is %d", options.threads,
                       SB_MAX_THREADS);
    if (cap_for(&sb_backend_cpu, options.isa))
        SB_TRY(sb_cpu_check_cap(options.isa, error));
    if (!options.name || strcmp(options.name, "auto") == 0)
        return open_fastest(&options, device, error);
    char names[128] = "auto";
    for (size_t i = 0; i < SB_COUNT(backends); i++) {
        if (strcmp(options.name, backends[i]->name) == 0)
            return open_backend(backends[i], &options, device, error);
        sb_list_append(names, sizeof names, backends[i]->name);
    }
    return SB_FAIL(error, UNSUPPORTED, "this build has no device '%s'; it has %s", options.name, names);
}

void samebits_device_close(samebits_device *device) {
    if (!device)
        return;
    device->backend->close(device);
    free(device);
}

const char *samebits_device_kind(const samebits_device *device) {
    return device->backend->name;
}

const char *samebits_device_description(const samebits_device *device) {
    return device->description;
}
