/* The back end's entries, and opening and probing the GPU. */
#include "backend/cuda/cuda.h"

#include "backend/cuda/draw.h"
#include "backend/cuda/launcher.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BEFORE_HOPPER, HOPPER };
static const char *const cap_names[] = {SB_CUDA_CAPS};

sb_status sb_cuda_status(cudaError_t result, sb_error *error) {
    if (result == cudaSuccess)
        return SAMEBITS_OK;
    cudaGetLastError(); /* or the next launch would be blamed for it */
    if (result == cudaErrorMemoryAllocation)
        return SB_FAIL(error, MEMORY, "CUDA is out of memory; use a smaller model, context or batch");
    return SB_FAIL(error, DEVICE, "CUDA failed: %s; --device cpu gives the same bits",
                   cudaGetErrorString(result));
}

sb_status sb_cuda_allocate(size_t bytes, const char *purpose, uint8_t **memory, sb_error *error) {
    const sb_status status = sb_cuda_status(cudaMalloc((void **)memory, bytes), error);
    size_t available, total;
    if (status != SAMEBITS_ERROR_MEMORY || cudaMemGetInfo(&available, &total) != cudaSuccess)
        return status;
    return SB_FAIL(
        error, MEMORY,
        "out of GPU memory: %.0f MiB are needed for %s and %.0f MiB are free; use a smaller model, "
        "context or batch, or --device cpu",
        SB_MEBIBYTES(bytes), purpose, SB_MEBIBYTES(available));
}

static sb_status run_probe(const sb_cuda_queue *queue, uint8_t *memory, sb_cuda_probe *report,
                           sb_error *error) {
    SB_CUDA_TRY(cudaMemcpyAsync(memory, report, sizeof *report, cudaMemcpyHostToDevice, queue->stream));
    sb_cuda_launch_probe(queue, (sb_cuda_probe *)memory);
    SB_CUDA_TRY(cudaGetLastError());
    SB_CUDA_TRY(cudaMemcpyAsync(report, memory, sizeof *report, cudaMemcpyDeviceToHost, queue->stream));
    return sb_cuda_status(cudaStreamSynchronize(queue->stream), error);
}

static sb_status probe(sb_cuda_queue *queue, const char *name, bool capped, sb_error *error) {
    sb_cuda_probe report = {.input = SB_PROBE_INPUT};
    uint8_t *memory;
    SB_TRY(sb_cuda_allocate(sizeof report, "the probe", &memory, error));
    const sb_status status = run_probe(queue, memory, &report, error);
    cudaFree(memory);
    SB_TRY(status);
    queue->overlaps = report.waits_for_inputs && !capped;
    queue->warpgroups = report.warpgroups_exact && !capped;
    const char *fault = sb_probe_fault_text(report.float_fault);
    if (!report.integers_exact)
        fault = "its int8 matrix products are wrong or laid out differently";
    if (!report.halves_exact)
        fault = "its f16 matrix products are not exact";
    if (fault)
        return SB_FAIL(error, DEVICE, "%s would give other bits: %s; use --device cpu", name, fault);
    return SAMEBITS_OK;
}

static sb_status find_gpu(struct cudaDeviceProp *gpu, sb_error *error) {
    int driver = 0, count = 0, index = 0;
    cudaDriverGetVersion(&driver);
    if (!driver)
        return SB_FAIL(error, DEVICE, "no NVIDIA driver is installed");
    const cudaError_t result = cudaGetDeviceCount(&count);
    if (result == cudaErrorNoDevice)
        return SB_FAIL(error, DEVICE, "no NVIDIA GPU was found");
    SB_CUDA_TRY(result);
    SB_CUDA_TRY(cudaGetDevice(&index));
    SB_CUDA_TRY(cudaGetDeviceProperties(gpu, index));
    if (gpu->major < 8)
        return SB_FAIL(error, DEVICE, "%s has compute capability %d.%d, and 8.0 is needed", gpu->name,
                       gpu->major, gpu->minor);
    return SAMEBITS_OK;
}

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    struct cudaDeviceProp gpu;
    SB_TRY(find_gpu(&gpu, error));
    sb_cuda_queue *queue = device->state = sb_allocate(1, sizeof *queue, error);
    if (!queue)
        return SAMEBITS_ERROR_MEMORY;
    queue->multiprocessors = (uint32_t)gpu.multiProcessorCount;
    queue->shared_bytes = gpu.sharedMemPerBlockOptin;
    SB_CUDA_TRY(cudaStreamCreateWithFlags(&queue->stream, cudaStreamNonBlocking));
    SB_TRY(probe(queue, gpu.name, isa && strcmp(isa, cap_names[BEFORE_HOPPER]) == 0, error));
    snprintf(device->description, sizeof device->description, "%.128s, %.0f MiB, %s kernels; probe passed",
             gpu.name, SB_MEBIBYTES(gpu.totalGlobalMem),
             cap_names[queue->warpgroups ? HOPPER : BEFORE_HOPPER]);
    return SAMEBITS_OK;
}

static void close_device(sb_device *device) {
    sb_cuda_queue *queue = device->state;
    if (queue && queue->stream)
        cudaStreamDestroy(queue->stream);
    free(queue);
}

static sb_status draw(void *executable, sb_draw_buffers buffers, uint32_t count, sb_error *error) {
    const launcher self = {.executable = executable};
    const sb_cuda_draws draws = {.logits = rows_of(&self, buffers.logits),
                                 .tokens = rows_of(&self, buffers.tokens),
                                 .draws = (const sb_draw *)address_of(&self, buffers.draws),
                                 .adjustments = (const sb_adjustment *)address_of(&self, buffers.adjustments),
                                 .width = buffer_of(&self, buffers.logits)->width,
                                 .count = count};
    sb_cuda_launch_draws(self.executable->weights->queue, &draws);
    return sb_cuda_status(cudaGetLastError(), error);
}

const sb_backend sb_backend_cuda = {
    .name = "cuda",
    .open = open_device,
    .close = close_device,
    .load = sb_cuda_load,
    .unload = sb_cuda_unload,
    .reload = sb_cuda_reload,
    .compile = sb_cuda_compile,
    .release = sb_cuda_release,
    .run = sb_cuda_run_step,
    .write = sb_cuda_write,
    .read = sb_cuda_read,
    .draw = draw,
    .measure_peak = sb_cuda_measure_peak,
};
