/* Choosing among several NVIDIA GPUs, on a mock of the runtime, the driver and the back end's inner parts. */
#include "../unit/unit.h"
#include "backend/backends.h"
#include "backend/cuda/host.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPUS 3

typedef struct mock_gpu {
    bool old, full, inexact;
    bool started; /* a context was made on it */
} mock_gpu;

static mock_gpu gpus[GPUS];
static _Thread_local mock_gpu *context;
static _Thread_local int last_set;
static cudaError_t driver_fault;
static unsigned calls_on[GPUS];
static samebits_error failure;

/* ---- The driver, which the build puts in the place of libcuda, and the runtime ---- */

static int get_context(void **result) {
    *result = context;
    return 0;
}

static int set_context(void *wanted) {
    context = wanted;
    return 0;
}

void *dlopen(const char *file, int mode) {
    return strcmp(file, "libcuda.so.1") == 0 && mode & RTLD_NOLOAD ? gpus : NULL;
}

void *dlsym(void *restrict handle, const char *restrict name) {
    void (*function)(void) =
        strcmp(name, "cuCtxGetCurrent") == 0 ? (void (*)(void))get_context : (void (*)(void))set_context;
    void *symbol;
    memcpy(&symbol, &function, sizeof symbol);
    return handle == gpus ? symbol : NULL;
}

static cudaError_t note_call(void) {
    assert_non_null(context);
    calls_on[context - gpus]++;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = 12040;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = GPUS;
    return driver_fault;
}

cudaError_t cudaGetDevice(int *device) {
    *device = context ? (int)(context - gpus) : last_set;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    if (gpus[device].full)
        return cudaErrorMemoryAllocation;
    context = &gpus[last_set = device];
    context->started = true;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    *prop = (struct cudaDeviceProp){.major = gpus[device].old ? 7 : 12};
    snprintf(prop->name, sizeof prop->name, "Mock %d", device);
    return cudaSuccess;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error) {
    return "too old for this runtime";
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    *devPtr = malloc(size);
    return note_call();
}

cudaError_t cudaFree(void *devPtr) {
    free(devPtr);
    return note_call();
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    memcpy(dst, src, count);
    return note_call();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *pStream, unsigned flags) {
    *pStream = (cudaStream_t)gpus;
    return note_call();
}

void sb_cuda_launch_probe(const sb_cuda_queue *queue, sb_cuda_probe *on_device) {
    on_device->integers_exact = on_device->halves_exact = !context->inexact;
}

uint32_t sb_cuda_kernel_count(void) {
    return 1;
}

#define MOCK(type, name, ...)                                                                                \
    type name(__VA_ARGS__) {                                                                                 \
        return (type)note_call();                                                                            \
    }
#define MOCK_VOID(name, ...)                                                                                 \
    void name(__VA_ARGS__) {                                                                                 \
        note_call();                                                                                         \
    }

/* clang-format off */
MOCK(cudaError_t, cudaMemGetInfo, size_t *free, size_t *total)
MOCK(cudaError_t, cudaStreamSynchronize, cudaStream_t stream)
MOCK(cudaError_t, cudaStreamDestroy, cudaStream_t stream)
MOCK(sb_status, sb_cuda_load, sb_device *device, const sb_weights *weights, void **handle, sb_error *error)
MOCK(size_t, sb_cuda_weight_bytes, const sb_weight *weight)
MOCK(size_t, sb_cuda_block_bytes, uint32_t head_width)
MOCK(sb_status, sb_cuda_stream, void *handle, uint32_t layer, sb_error *error)
MOCK(sb_status, sb_cuda_swap_experts, void *handle, uint32_t layer, uint32_t admitted, uint32_t evicted, sb_error *error)
MOCK(sb_status, sb_cuda_read_and_run, void *handle, sb_early_reads *reads, const sb_step *step, size_t first_op, size_t end_op, sb_error *error)
MOCK(sb_status, sb_cuda_patch, void *handle, sb_id buffer, uint32_t rows, const bool *wanted, const void *data, sb_error *error)
MOCK(sb_status, sb_cuda_reload, void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error)
MOCK(sb_status, sb_cuda_compile, void *loaded, const sb_program *program, void **handle, sb_error *error)
MOCK(sb_status, sb_cuda_reserve, void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error)
MOCK(sb_status, sb_cuda_count_spare_pages, void *handle, sb_cache_class cache_class, uint32_t *pages, sb_error *error)
MOCK(sb_status, sb_cuda_run_step, void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error)
MOCK(sb_status, sb_cuda_write, void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error)
MOCK(sb_status, sb_cuda_read, void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error)
MOCK(sb_status, sb_cuda_draw, void *handle, const sb_draws *draws, sb_error *error)
MOCK(sb_status, sb_cuda_set_aside, void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error)
MOCK(sb_status, sb_cuda_read_aside, void *handle, sb_id buffer, const void **data, sb_error *error)
MOCK(sb_status, sb_cuda_measure_peak, sb_device *device, sb_peak peak, double *work, double *seconds, sb_error *error)
MOCK(bool, sb_cuda_kernel_use, const sb_cuda_queue *queue, size_t index, sb_kernel_use *use)
MOCK_VOID(sb_cuda_unload, void *handle)
MOCK_VOID(sb_cuda_release, void *handle)
/* clang-format on */

/* ---- The tests ---- */

static int reset(void **state) {
    memset(gpus, 0, sizeof gpus);
    memset(calls_on, 0, sizeof calls_on);
    context = NULL;
    driver_fault = cudaSuccess;
    return 0;
}

static samebits_device *open_named(const char *name) {
    const samebits_device_options options = {.size = sizeof options, .name = name};
    samebits_device *device;
    samebits_device_open(&options, &device, &failure);
    return device;
}

static void expect_text(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text ? text : "", part);
}

static void expect_choice(const char *name, const char *id, const char *warning) {
    samebits_device *device = open_named(name);
    assert_non_null(device);
    assert_string_equal(samebits_device_id(device), id);
    if (warning)
        expect_text(samebits_device_warning(device), warning);
    else
        assert_null(samebits_device_warning(device));
    samebits_device_close(device);
}

static void a_number_starts_that_gpu_and_no_other(void **state) {
    assert_int_equal(samebits_device_gpu_count("cuda"), GPUS);
    expect_choice("cuda:2", "cuda:2", NULL);
    assert_true(gpus[2].started && !gpus[0].started && !gpus[1].started);
    assert_null(context);
}

static void the_default_is_the_callers_gpu(void **state) {
    expect_choice("cuda:2", "cuda:2", NULL);
    expect_choice("cuda", "cuda:0", NULL);
    cudaSetDevice(1);
    expect_choice("cuda", "cuda:1", NULL);
    expect_choice("auto", "cuda:1", NULL);
}

/* Returns the context that its thread is left with. */
static void *use_entries(void *device) {
    const sb_backend *cuda = &sb_backend_cuda;
    sb_cuda_weights weights = {.gpu = ((sb_device *)device)->gpu};
    sb_cuda_executable executable = {.weights = &weights};
    cudaSetDevice(1);
    cuda->load(device, NULL, NULL, NULL);
    cuda->reload(&weights, NULL, 0, 0, NULL);
    cuda->compile(&weights, NULL, NULL, NULL);
    cuda->reserve(&executable, SB_CACHE_PAGED, 1, NULL);
    cuda->count_spare_pages(&executable, SB_CACHE_PAGED, NULL, NULL);
    cuda->run(&executable, NULL, 0, 0, NULL);
    cuda->write(&executable, 0, 0, NULL, NULL);
    cuda->read(&executable, 0, 0, NULL, NULL);
    cuda->measure_peak(device, SB_PEAK_COPY, NULL, NULL, NULL);
    cuda->release(&executable);
    cuda->unload(&weights);
    cuda->release(NULL);
    cuda->unload(NULL);
    samebits_device_close(device);
    return context;
}

static void another_thread_reaches_the_gpu_and_keeps_its_own(void **state) {
    samebits_device *device = open_named("cuda:2");
    calls_on[2] = 0;
    pthread_t thread;
    void *left;
    assert_int_equal(pthread_create(&thread, NULL, use_entries, device), 0);
    pthread_join(thread, &left);
    assert_ptr_equal(left, &gpus[1]);
    assert_int_equal(calls_on[2], 12);
    assert_int_equal(calls_on[0] + calls_on[1], 0);
}

static void a_bad_number_lists_the_devices(void **state) {
    assert_null(open_named("cuda:3"));
    expect_text(failure.message, "no device 'cuda:3'; this machine has cuda:0, cuda:1, cuda:2, cpu, scalar");
}

static void auto_says_why_it_passed_over_a_gpu(void **state) {
    gpus[0].old = true;
    expect_choice("auto", "cuda:1",
                  "chose cuda:1: Mock 0 has compute capability 7.0, and 8.0 is needed; use");
    assert_false(gpus[0].started);
    gpus[0] = (mock_gpu){.full = true};
    gpus[1].inexact = gpus[2].inexact = true;
    expect_choice("auto", "cpu", "chose cpu: cuda:0 has no memory to start; stop");
    gpus[0] = (mock_gpu){.inexact = true};
    expect_choice("auto", "cpu", "Mock 0 would give other bits");
    expect_choice("cpu", "cpu", NULL);
    assert_null(open_named("cuda"));
    assert_null(context);
}

static void an_old_driver_is_named(void **state) {
    driver_fault = cudaErrorInsufficientDriver;
    assert_int_equal(samebits_device_gpu_count("cuda"), 0);
    assert_null(open_named("cuda:1"));
    expect_text(failure.message, "for CUDA 12.4, cannot be used: too old for this runtime; update it");
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_number_starts_that_gpu_and_no_other),
        TEST(the_default_is_the_callers_gpu),
        TEST(another_thread_reaches_the_gpu_and_keeps_its_own),
        TEST(a_bad_number_lists_the_devices),
        TEST(auto_says_why_it_passed_over_a_gpu),
        TEST(an_old_driver_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
