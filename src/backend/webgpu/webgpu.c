/* Opening and describing the device. */
#include "backend/backends.h"
#include "backend/webgpu/gpu.h"

#include <stdio.h>

#define MOST_ADAPTERS 64

static const char *const tier_names[] = {SB_WEBGPU_CAPS};

/* WebGPU does not tell how much memory there is, so it is taken to be that of a large card. */
static uint64_t free_memory(const sb_cs_gpu *common) {
    (void)common;
    return (uint64_t)16 << 30;
}

static const sb_cs_driver driver = {
    .name = "WebGPU",
    .allocate = sb_wg_allocate,
    .free = sb_wg_free,
    .free_memory = free_memory,
    .create_pipeline = sb_wg_create_pipeline,
    .destroy_pipeline = sb_wg_destroy_pipeline,
    .open_stream = sb_wg_open_stream,
    .close_stream = sb_wg_close_stream,
    .prepare = sb_wg_prepare,
    .discard = sb_wg_discard,
    .submit = sb_wg_submit,
    .wait = sb_wg_wait,
};

/* Gives the adapter with this number, or NULL, and counts them all. */
static WGPUAdapter find_adapter(const sb_wg_api *wg, int number, uint32_t *count) {
    WGPUAdapter all[MOST_ADAPTERS], found = NULL;
    *count = sb_wg_list_adapters(wg, all, MOST_ADAPTERS);
    for (int i = 0; i < (int)*count; i++) {
        if (i == number)
            found = all[i];
        else
            wg->AdapterRelease(all[i]);
    }
    return found;
}

static uint32_t count_gpus(void) {
    sb_wg_api wg;
    uint32_t count = 0;
    if (sb_wg_open_api(&wg, NULL) == SAMEBITS_OK)
        find_adapter(&wg, -1, &count);
    return count;
}

static void note_adapter(sb_wg_gpu *gpu) {
    sb_cs_gpu *common = &gpu->common;
    WGPUAdapterInfo info = {0};
    snprintf(common->name, sizeof common->name, "the WebGPU adapter");
    if (gpu->wg.AdapterGetInfo(gpu->adapter, &info) != WGPUStatus_Success)
        return;
    /* A browser may tell no more than the maker. */
    const WGPUStringView name = info.device.length ? info.device : info.vendor;
    if (name.length)
        snprintf(common->name, sizeof common->name, "%.*s", (int)SB_MIN(name.length, sizeof common->name - 1),
                 name.data);
    common->style.rolled = info.adapterType == WGPUAdapterType_CPU;
    common->style.lanes_apart = info.backendType == WGPUBackendType_Vulkan;
    gpu->wg.AdapterInfoFreeMembers(info);
}

static sb_status note_limits(sb_wg_gpu *gpu, WGPULimits *limits, sb_error *error) {
    sb_cs_gpu *common = &gpu->common;
    if (gpu->wg.AdapterGetLimits(gpu->adapter, limits) != WGPUStatus_Success ||
        SB_MIN(limits->maxComputeInvocationsPerWorkgroup, limits->maxComputeWorkgroupSizeX) <
            SB_CS_MATMUL_THREADS ||
        limits->maxComputeWorkgroupStorageSize < SB_CS_LEAST_SHARED_BYTES)
        return SB_FAIL(error, DEVICE,
                       "%s lacks workgroups of 256 threads with 32 KiB of shared memory; use --device cpu",
                       common->name);
    const uint64_t largest = SB_MIN(limits->maxBufferSize, limits->maxStorageBufferBindingSize) / 256 * 256;
    common->largest_block = (size_t)SB_MIN(largest, SB_CS_LARGEST_BOUND_BLOCK);
    common->shared_bytes = limits->maxComputeWorkgroupStorageSize - SB_CS_PRELUDE_SHARED_BYTES;
    common->widest_grid = limits->maxComputeWorkgroupsPerDimension;
    return SAMEBITS_OK;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message, void *answer,
                      void *unused) {
    (void)unused;
    ((sb_wg_answer *)answer)->device = device;
    sb_wg_give_answer(answer, status != WGPURequestDeviceStatus_Success, message);
}

static void on_loss(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message, void *gpu,
                    void *unused) {
    (void)device, (void)reason, (void)unused;
    sb_wg_note_failure(gpu, true, message);
}

static void on_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message, void *gpu,
                     void *unused) {
    (void)device, (void)type, (void)unused;
    sb_wg_note_failure(gpu, false, message);
}

static sb_status create_device(sb_wg_gpu *gpu, sb_error *error) {
    WGPULimits limits = {0};
    SB_TRY(note_limits(gpu, &limits, error));
    limits.maxImmediateSize = 0;
    const WGPUDeviceDescriptor descriptor = {
        .requiredLimits = &limits,
        .deviceLostCallbackInfo = {.mode = SB_WG_CALLBACK_MODE, .callback = on_loss, .userdata1 = gpu},
        .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = gpu}};
    sb_wg_answer answer = {0};
    const WGPURequestDeviceCallbackInfo info = {NULL, SB_WG_CALLBACK_MODE, on_device, &answer, NULL};
    sb_wg_await(&gpu->wg, NULL, gpu->wg.AdapterRequestDevice(gpu->adapter, &descriptor, info), &answer.done);
    if (!answer.done || answer.failed)
        return SB_FAIL(error, DEVICE, "%s could not be opened: %s", gpu->common.name, answer.message);
    gpu->device = answer.device;
    gpu->queue = gpu->wg.DeviceGetQueue(gpu->device);
    return SAMEBITS_OK;
}

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    SB_TRY(sb_cs_open_gpu(device, &driver, sizeof(sb_wg_gpu), error));
    sb_wg_gpu *gpu = device->state;
    sb_cs_gpu *common = &gpu->common;
    SB_TRY(sb_wg_open_api(&gpu->wg, error));
    if (device->gpu == SB_DEFAULT_GPU)
        device->gpu = 0;
    uint32_t count;
    gpu->adapter = find_adapter(&gpu->wg, device->gpu, &count);
    if (!gpu->adapter)
        return SB_FAIL(error, DEVICE,
                       "WebGPU found no adapter; install the GPU's driver, or use --device cpu");
    common->compilers = gpu->wg.serves_any_thread ? device->threads : 1;
    common->sources = sb_wg_sources;
    common->style.proves_uniformity = gpu->wg.checks_uniformity;
    common->dot = sb_cs_read_cap(isa, tier_names, SB_CS_DOT) == SB_CS_DOT;
    note_adapter(gpu);
    SB_TRY(create_device(gpu, error));
    SB_TRY(sb_cs_probe_styles(common, &common->style.software_fma, error));
    sb_cs_probe_tiers(common);
    sb_cs_describe(device, tier_names, "", common->style.software_fma ? ", FMA in software" : "");
    return sb_wg_check(gpu, error);
}

static void close_device(sb_device *device) {
    sb_wg_gpu *gpu = device->state;
    if (!gpu)
        return;
    if (gpu->device) {
        sb_cs_forget_pipelines(&gpu->common);
        gpu->wg.QueueRelease(gpu->queue);
        gpu->wg.DeviceRelease(gpu->device);
    }
    if (gpu->adapter)
        gpu->wg.AdapterRelease(gpu->adapter);
    sb_cs_close_gpu(&gpu->common);
}

const sb_backend sb_backend_webgpu = {
    .name = "webgpu",
    .count_gpus = count_gpus,
    .open = open_device,
    .close = close_device,
    SB_CS_BACKEND,
};
