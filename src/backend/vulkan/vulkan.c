/* Opening and describing the device. */
#include "backend/backends.h"
#include "backend/vulkan/gpu.h"

#include <stdio.h>

static const char *const tier_names[] = {SB_VULKAN_CAPS};

static const sb_cs_driver driver = {
    .name = "Vulkan",
    .allocate = sb_vk_allocate,
    .free = sb_vk_free,
    .free_memory = sb_vk_free_memory,
    .create_pipeline = sb_vk_create_pipeline,
    .destroy_pipeline = sb_vk_destroy_pipeline,
    .open_stream = sb_vk_open_stream,
    .close_stream = sb_vk_close_stream,
    .prepare = sb_vk_prepare,
    .discard = sb_vk_discard,
    .submit = sb_vk_submit,
    .wait = sb_vk_wait,
};

static sb_status probe_floats(sb_vk_gpu *gpu, sb_error *error) {
    /* A driver that mishandles the young OpFmaKHR may still fuse the ordinary fma. */
    if (gpu->marks.fused && sb_cs_probe_floats(&gpu->common, NULL) == SAMEBITS_OK)
        return SAMEBITS_OK;
    sb_cs_forget_pipelines(&gpu->common);
    gpu->marks.fused = false;
    return sb_cs_probe_floats(&gpu->common, error);
}

sb_status sb_vk_probe_device(sb_vk_gpu *gpu, sb_error *error) {
    SB_TRY(probe_floats(gpu, error));
    sb_cs_probe_tiers(&gpu->common);
    return SAMEBITS_OK;
}

static void describe(const sb_vk_gpu *gpu, sb_device *device) {
    VkDeviceSize bytes = 0;
    for (uint32_t i = 0; i < gpu->memory.memoryHeapCount; i++)
        if (gpu->memory.memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            bytes = SB_MAX(bytes, gpu->memory.memoryHeaps[i].size);
    char memory[32];
    snprintf(memory, sizeof memory, ", %.0f MiB", SB_MEBIBYTES(bytes));
    sb_cs_describe(device, tier_names, memory, gpu->marks.fused ? ", VK_KHR_shader_fma" : "");
}

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    SB_TRY(sb_cs_open_gpu(device, &driver, sizeof(sb_vk_gpu), error));
    sb_vk_gpu *gpu = device->state;
    gpu->common.compilers = device->threads;
    SB_TRY(sb_vk_open_api(&gpu->vk, error));
    SB_TRY(sb_vk_create_device(gpu, device, sb_cs_read_cap(isa, tier_names, SB_CS_MATRIX), error));
    SB_TRY(sb_vk_open_pipelines(gpu, error));
    SB_TRY(sb_vk_open_cache(gpu, device->cache_folder, error));
    SB_TRY(sb_vk_probe_device(gpu, error));
    describe(gpu, device);
    return SAMEBITS_OK;
}

static void close_device(sb_device *device) {
    sb_vk_gpu *gpu = device->state;
    if (!gpu)
        return;
    if (gpu->device) {
        sb_vk_save_cache(gpu);
        sb_vk_close_pipelines(gpu);
        gpu->vk.DestroyDevice(gpu->device, NULL);
        sb_vk_keep_driver_loaded(&gpu->vk);
    }
    sb_vk_close_api(&gpu->vk);
    sb_cs_close_gpu(&gpu->common);
}

const sb_backend sb_backend_vulkan = {
    .name = "vulkan",
    .count_gpus = sb_vk_count_gpus,
    .open = open_device,
    .close = close_device,
    SB_CS_BACKEND,
};
