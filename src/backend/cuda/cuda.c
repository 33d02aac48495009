/* The back end's entries. Each runs with its GPU current, and leaves the caller's as it was. */
#include "backend/backends.h"
#include "backend/cuda/host.h"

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

static sb_status free_memory(uint64_t *bytes, sb_error *error) {
    size_t available, total;
    SB_CUDA_TRY(cudaMemGetInfo(&available, &total));
    *bytes = available;
    return SAMEBITS_OK;
}

static int gpu_of_device(const sb_device *device) {
    return device->gpu;
}

static int gpu_of_weights(const sb_cuda_weights *weights) {
    return weights->gpu;
}

static int gpu_of_executable(const sb_cuda_executable *executable) {
    return executable->weights->gpu;
}

/* Each row has the member of sb_backend, its function, the kind of its handle, and its parameters. */
/* clang-format off */
#define ENTRIES(X) \
    X(free_memory, free_memory, device, (sb_device *handle, uint64_t *bytes, sb_error *error), (bytes, error)) \
    X(load, sb_cuda_load, device, \
      (sb_device *handle, const sb_weights *weights, void **loaded, sb_error *error), \
      (handle, weights, loaded, error)) \
    X(reload, sb_cuda_reload, weights, \
      (void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error), \
      (handle, weights, first, end, error)) \
    X(stream, sb_cuda_stream, weights, (void *handle, uint32_t layer, sb_error *error), (handle, layer, error)) \
    X(swap_experts, sb_cuda_swap_experts, weights, \
      (void *handle, uint32_t layer, uint32_t admitted, uint32_t evicted, sb_error *error), \
      (handle, layer, admitted, evicted, error)) \
    X(read_and_run, sb_cuda_read_and_run, executable, \
      (void *handle, sb_early_reads *reads, const sb_step *step, size_t first_op, size_t end_op, sb_error *error), \
      (handle, reads, step, first_op, end_op, error)) \
    X(patch, sb_cuda_patch, executable, \
      (void *handle, sb_id buffer, uint32_t rows, const bool *wanted, const void *data, sb_error *error), \
      (handle, buffer, rows, wanted, data, error)) \
    X(compile, sb_cuda_compile, weights, \
      (void *handle, const sb_program *program, void **executable, sb_error *error), \
      (handle, program, executable, error)) \
    X(reserve, sb_cuda_reserve, executable, \
      (void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error), \
      (handle, cache_class, pages, error)) \
    X(count_spare_pages, sb_cuda_count_spare_pages, executable, \
      (void *handle, sb_cache_class cache_class, uint32_t *pages, sb_error *error), \
      (handle, cache_class, pages, error)) \
    X(run, sb_cuda_run_step, executable, \
      (void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error), \
      (handle, step, first_op, end_op, error)) \
    X(write, sb_cuda_write, executable, \
      (void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error), \
      (handle, buffer, rows, data, error)) \
    X(read, sb_cuda_read, executable, \
      (void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error), \
      (handle, buffer, rows, data, error)) \
    X(draw, sb_cuda_draw, executable, (void *handle, const sb_draws *draws, sb_error *error), \
      (handle, draws, error)) \
    X(set_aside, sb_cuda_set_aside, executable, \
      (void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error), \
      (handle, buffer, first_row, rows, error)) \
    X(read_aside, sb_cuda_read_aside, executable, \
      (void *handle, sb_id buffer, const void **data, sb_error *error), (handle, buffer, data, error)) \
    X(measure_peak, sb_cuda_measure_peak, device, \
      (sb_device *handle, sb_peak peak, double *work, double *seconds, sb_error *error), \
      (handle, peak, work, seconds, error))

#define RELEASES(X) \
    X(close, sb_cuda_close, device, (sb_device *handle), handle->state) \
    X(unload, sb_cuda_unload, weights, (void *handle), handle) \
    X(release, sb_cuda_release, executable, (void *handle), handle)
/* clang-format on */

#define DEFINE_ENTRY(member, function, kind, parameters, arguments)                                          \
    static sb_status enter_##member parameters {                                                             \
        const sb_cuda_current callers = sb_cuda_find_current();                                              \
        sb_status status = sb_cuda_status(cudaSetDevice(gpu_of_##kind(handle)), error);                      \
        if (status == SAMEBITS_OK)                                                                           \
            status = function arguments;                                                                     \
        sb_cuda_restore_current(callers);                                                                    \
        return status;                                                                                       \
    }

/* The host's memory is freed even if the GPU is lost. */
#define DEFINE_RELEASE(member, function, kind, parameters, exists)                                           \
    static void enter_##member parameters {                                                                  \
        if (!(exists))                                                                                       \
            return;                                                                                          \
        const sb_cuda_current callers = sb_cuda_find_current();                                              \
        sb_cuda_status(cudaSetDevice(gpu_of_##kind(handle)), NULL);                                          \
        function(handle);                                                                                    \
        sb_cuda_restore_current(callers);                                                                    \
    }

ENTRIES(DEFINE_ENTRY)
RELEASES(DEFINE_RELEASE)
DEFINE_ENTRY(chosen, sb_cuda_open, device,
             (sb_device * handle, const struct cudaDeviceProp *gpu, const char *isa, sb_error *error),
             (handle, gpu, isa, error))

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    device->traits =
        (sb_device_traits){.is_gpu = true, .wants_large_steps = true, .replays_steps = true, .samples = true};
    struct cudaDeviceProp gpu;
    SB_TRY(sb_cuda_choose_gpu(device, &gpu, error));
    return enter_chosen(device, &gpu, isa, error);
}

static bool kernel_use(const sb_device *device, size_t index, sb_kernel_use *use) {
    return sb_cuda_kernel_use(device->state, index, use);
}

#define MEMBER(member, ...) .member = enter_##member,
const sb_backend sb_backend_cuda = {
    .name = "cuda",
    .features = {{SB_CORE_FEATURES(SB_SUPPORTS) SB_HYBRID_FEATURES(SB_SUPPORTS)
                      SB_STREAM_FEATURES(SB_SUPPORTS) SB_DECODER_FEATURES(SB_SUPPORTS)
                          SB_ENCODER_FEATURES(SB_SUPPORTS) SB_VISION_FEATURES(SB_SUPPORTS)}},
    .weight_bytes = sb_cuda_weight_bytes,
    .block_bytes = sb_cuda_block_bytes,
    .count_gpus = sb_cuda_count_gpus,
    .open = open_device,
    .kernel_use = kernel_use,
    ENTRIES(MEMBER) RELEASES(MEMBER)};

#define NUMBER(member, ...) NUMBER_OF_##member,
enum { NUMBER_OF_count_gpus, NUMBER_OF_open, NUMBER_OF_kernel_use, ENTRIES(NUMBER) RELEASES(NUMBER) MEMBERS };
_Static_assert(sizeof(sb_backend) - offsetof(sb_backend, count_gpus) == MEMBERS * sizeof(void *),
               "a new function of sb_backend needs a row in ENTRIES, which makes its GPU current");
