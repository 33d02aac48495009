/* The driver's compiled pipelines, kept in a file. Drivers trust what they are given, so the file starts with
 * a hash of the rest, and its name holds the driver's identity. */
#include "backend/vulkan/gpu.h"

#include "base/memory.h"
#include "base/mix.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_PATH 4096
#define LARGEST_FILE ((off_t)256 << 20) /* a larger one is mostly stale, and is started afresh */

static uint64_t hash_bytes(uint64_t hash, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = sb_mix(hash, bytes[i]);
    return hash;
}

/* Returns the file for free(), or NULL if it is missing or damaged. `bytes` does not count the hash. */
static uint64_t *read_file(const char *path, size_t *bytes) {
    struct stat about;
    if (stat(path, &about) != 0 || about.st_size <= (off_t)sizeof(uint64_t) || about.st_size > LARGEST_FILE)
        return NULL;
    const size_t count = (size_t)about.st_size - sizeof(uint64_t);
    FILE *file = fopen(path, "rb");
    if (!file)
        return NULL;
    uint64_t *contents = malloc(sizeof *contents + count);
    const bool sound = contents && fread(contents, sizeof *contents + count, 1, file) == 1 &&
                       contents[0] == hash_bytes(0, (const uint8_t *)(contents + 1), count);
    fclose(file);
    if (sound) {
        *bytes = count;
        return contents;
    }
    free(contents);
    return NULL;
}

sb_status sb_vk_open_cache(sb_vk_gpu *gpu, const char *folder, sb_error *error) {
    const VkPhysicalDeviceProperties *about = &gpu->properties;
    char path[LONGEST_PATH];
    if (!folder || !folder[0] ||
        snprintf(path, sizeof path, "%s/vulkan-%04x-%04x-%016" PRIx64 ".cache", folder, about->vendorID,
                 about->deviceID, hash_bytes(about->driverVersion, about->pipelineCacheUUID, VK_UUID_SIZE)) >=
            (int)sizeof path)
        return SAMEBITS_OK;
    gpu->cache_path = sb_copy_text(path, strlen(path), error);
    if (!gpu->cache_path)
        return SAMEBITS_ERROR_MEMORY;
    uint64_t *contents = read_file(path, &gpu->cache_bytes);
    const VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                            .initialDataSize = gpu->cache_bytes,
                                            .pInitialData = contents ? contents + 1 : NULL};
    const VkResult result = gpu->vk.CreatePipelineCache(gpu->device, &info, NULL, &gpu->cache);
    free(contents);
    return sb_vk_status(result, error);
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0777);
        *slash = '/';
    }
}

/* By renaming, so that another process never reads half a file. */
static void write_file(const char *path, const void *contents, size_t bytes) {
    char draft[LONGEST_PATH + 8];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    make_folders(draft);
    const int file = mkstemp(draft);
    if (file < 0)
        return;
    const bool written = write(file, contents, bytes) == (ssize_t)bytes;
    if (close(file) != 0 || !written || rename(draft, path) != 0)
        unlink(draft);
}

void sb_vk_save_cache(sb_vk_gpu *gpu) {
    size_t bytes = 0;
    if (!gpu->cache || gpu->vk.GetPipelineCacheData(gpu->device, gpu->cache, &bytes, NULL) != VK_SUCCESS ||
        bytes == gpu->cache_bytes)
        return;
    uint64_t *contents = malloc(sizeof *contents + bytes);
    if (contents &&
        gpu->vk.GetPipelineCacheData(gpu->device, gpu->cache, &bytes, contents + 1) == VK_SUCCESS) {
        contents[0] = hash_bytes(0, (const uint8_t *)(contents + 1), bytes);
        write_file(gpu->cache_path, contents, sizeof *contents + bytes);
    }
    free(contents);
}
