/* Usage: write_shaders FOLDER
 * Writes the WGSL that a browser gets for the first use of each shader, as NAME.wgsl, and with loops unrolled
 * as NAME-unrolled.wgsl. The checker runs on a driver that computes nothing. It prints the shaders that no
 * case used. */
#include "backend/backends.h"
#include "backend/webgpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>

static const char *folder;
static bool written[SB_CS_SHADER_COUNT];

static sb_status write_shader(sb_cs_gpu *gpu, const sb_cs_variant *variant, void **pipeline,
                              sb_error *error) {
    const sb_cs_shader shader = variant->kernel.shader;
    *pipeline = NULL;
    for (int rolled = 0; rolled < 2 && !written[shader]; rolled++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s%s.wgsl", folder, sb_cs_shader_name(shader),
                 rolled ? "" : "-unrolled");
        gpu->style = (sb_cs_style){.rolled = rolled, .software_fma = rolled, .proves_uniformity = true};
        uint32_t threads;
        char *text = sb_cs_write_source(gpu, variant, &threads, error);
        FILE *file = fopen(path, "w");
        if (!text || !file || fputs(text, file) < 0 || fclose(file))
            abort();
        free(text);
    }
    written[shader] = true;
    return SAMEBITS_OK;
}

static sb_status allocate(sb_cs_gpu *gpu, bool on_host, sb_cs_block *block, sb_error *error) {
    (void)gpu, (void)error;
    block->buffer = calloc(on_host ? block->bytes : 1, 1);
    block->mapped = on_host ? block->buffer : NULL;
    return block->buffer ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

static void free_block(sb_cs_gpu *gpu, sb_cs_block *block) {
    (void)gpu;
    free(block->buffer);
}

static uint64_t free_memory(const sb_cs_gpu *gpu) {
    return gpu->largest_block;
}

static sb_status succeed(sb_cs_stream *stream, sb_error *error) {
    (void)stream, (void)error;
    return SAMEBITS_OK;
}

static void close_stream(sb_cs_stream *stream) {
    (void)stream;
}

static sb_status submit(sb_cs_stream *stream, const sb_cs_recording *recording, sb_error *error) {
    (void)recording;
    return succeed(stream, error);
}

int main(int count, char **arguments) {
    static const sb_cs_driver driver = {.allocate = allocate,
                                        .free = free_block,
                                        .free_memory = free_memory,
                                        .create_pipeline = write_shader,
                                        .open_stream = succeed,
                                        .close_stream = close_stream,
                                        .submit = submit,
                                        .wait = succeed};
    sb_device device = {.backend = &sb_backend_webgpu, .threads = 1};
    if (count != 2 || sb_cs_open_gpu(&device, &driver, sizeof(sb_cs_gpu), NULL) != SAMEBITS_OK)
        return 1;
    folder = arguments[1];
    sb_cs_gpu *gpu = device.state;
    gpu->sources = sb_wg_sources;
    gpu->largest_block = SB_CS_LARGEST_BOUND_BLOCK;
    gpu->shared_bytes = SB_CS_LEAST_SHARED_BYTES;
    gpu->widest_grid = SB_CS_LONGEST_AXIS;
    for (int dot = 0; dot < 2; dot++) {
        gpu->dot = dot;
        const char *const filters[] = {"golden", "pick", "cross"};
        for (size_t i = 0; i < SB_COUNT(filters); i++)
            samebits_device_check(
                &device, &(samebits_check_options){sizeof(samebits_check_options), .filter = filters[i]},
                NULL);
    }
    sb_cs_probe_floats(gpu, NULL);
    sb_cs_probe_tiers(gpu);
    double work, seconds;
    sb_cs_measure_peak(&device, SB_PEAK_COPY, &work, &seconds, NULL);
    for (sb_cs_shader shader = 0; shader < SB_CS_SHADER_COUNT; shader++)
        if (sb_wg_sources[shader] && !written[shader])
            puts(sb_cs_shader_name(shader));
    return 0;
}
