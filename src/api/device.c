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

/* Every build knows them, so that one command line serves machines with and without a GPU. */
static const char *const gpu_caps[] = {SB_CUDA_CAPS, SB_VULKAN_CAPS};

static sb_status check_cap(const char *isa, sb_error *error) {
    char names[128] = "";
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
    const sb_status status = backend->open(device, options->isa, error);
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
    if (options.isa)
        SB_TRY(check_cap(options.isa, error));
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
    const fenv_t saved = sb_fpu_enter();
    device->backend->close(device);
    sb_fpu_leave(&saved);
    free(device);
}

const char *samebits_device_kind(const samebits_device *device) {
    return device->backend->name;
}

const char *samebits_device_description(const samebits_device *device) {
    return device->description;
}
