/* Experts in host memory on the emulated GPU: every encoding must give the CPU's bits, and every call that
 * may fail must give an error and leak nothing. */
#include "../unit/unit.h"
#include "base/memory.h"
#include "base/mix.h"
#include "base/sizes.h"
#include "faults.h"
#include "model/synthetic/synthetic.h"
#include "num/lane.h"
#include "samebits.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define VOCABULARY 32

typedef struct job {
    sb_shape shape;
    const char *type;
    samebits_device_options device;
    uint32_t prompt_tokens, new_tokens, batch_rows;
    samebits_error error;
    uint64_t hash;
} job;

static bool absorb(void *context, size_t position, const float *logits) {
    uint64_t *hash = context;
    for (size_t i = 0; i < VOCABULARY; i++)
        *hash = sb_mix(*hash, sb_bits(logits[i]) + position);
    return true;
}

static sb_status generate(job *work, samebits_session *session) {
    int32_t tokens[VOCABULARY];
    for (int32_t i = 0; i < VOCABULARY; i++)
        tokens[i] = (3 + 7 * i) % VOCABULARY;
    const samebits_request request = {.size = sizeof request,
                                      .tokens = tokens,
                                      .token_count = work->prompt_tokens,
                                      .max_new_tokens = work->new_tokens,
                                      .on_logits = absorb,
                                      .logits_context = &work->hash,
                                      .logits_from = work->prompt_tokens - 1};
    samebits_sequence *sequence;
    SB_TRY(samebits_session_submit(session, &request, &sequence, &work->error));
    while (samebits_session_busy(session))
        SB_TRY(samebits_session_step(session, &work->error));
    return samebits_sequence_read(sequence, &(samebits_output){.size = sizeof(samebits_output)},
                                  &work->error);
}

static sb_status run(job *work, const samebits_file *file) {
    const samebits_session_options options = {
        .size = sizeof options, .context = 64, .batch_rows = SB_MAX(work->batch_rows, 3)};
    samebits_device *device = NULL;
    samebits_model *model = NULL;
    samebits_session *session = NULL;
    work->hash = 0;
    work->device.size = sizeof work->device;
    work->device.threads = 1;
    sb_status status = samebits_device_open(&work->device, &device, &work->error);
    if (status == SAMEBITS_OK)
        status = samebits_model_load(file, device, &model, &work->error);
    if (status == SAMEBITS_OK)
        status = samebits_session_create(model, &options, &session, &work->error);
    if (status == SAMEBITS_OK)
        status = generate(work, session);
    samebits_session_free(session);
    samebits_model_free(model);
    samebits_device_close(device);
    return status;
}

static samebits_file *synthesize(const job *work, uint64_t *expected) {
    samebits_file *file;
    OK(sb_synthesize_shape(&work->shape, work->type, 1, &file, NULL));
    job on_cpu = *work;
    on_cpu.device = (samebits_device_options){.name = "cpu"};
    OK(run(&on_cpu, file));
    *expected = on_cpu.hash;
    return file;
}

static sb_shape shape_of(uint32_t layers, uint32_t width, uint32_t hidden) {
    return (sb_shape){"moe", "qwen3moe", layers, width, hidden,       1,           1,
                      32,    VOCABULARY, 64,     1e4f,  .experts = 8, .choices = 2};
}

static void expect_the_cpus_bits(job work) {
    uint64_t expected;
    samebits_file *file = synthesize(&work, &expected);
    OK(run(&work, file));
    if (work.hash != expected)
        fail_msg("%u experts of %s give other bits", work.shape.experts, work.type);
    samebits_file_close(file);
}

/* One step streams, and one is shared with the CPU. Short blocks give rows that end within a span. */
static void every_encoding_streams(void **state) {
    for (size_t i = 0; sb_encoding_at(i); i++) {
        const sb_encoding *encoding = sb_encoding_at(i);
        const uint32_t unit = SB_MAX(encoding->block_weights, SB_BLOCK);
        job work = {shape_of(1, unit < SB_SPAN ? SB_SPAN + unit : SB_SPAN, unit),
                    encoding->name,
                    {.name = "cuda", .cpu_moe_layers = 1, .stream_rows = 2, .expert_cache = 1},
                    3,
                    2};
        work.device.isa = i % 2 ? "generic" : NULL; /* which has other panels */
        expect_the_cpus_bits(work);
    }
}

/* Few busy experts take one further kernel, and many idle ones another. */
static void every_matmul_finds_its_experts(void **state) {
    job work = {shape_of(1, 32, 32),
                "q8_0",
                {.name = "cuda", .cpu_moe_layers = 1, .stream_rows = 2, .expert_cache = 1},
                32,
                1,
                32};
    work.shape.experts = 4;
    expect_the_cpus_bits(work);
    work.shape = shape_of(1, SB_SPAN, SB_SPAN);
    work.shape.experts = 48, work.shape.choices = 8;
    work.type = "q4_k";
    work.prompt_tokens = 6;
    expect_the_cpus_bits(work);
}

/* ---- Faults. At each call that may fail, a child process takes the path on which it does. ---- */

static enum { OFF, PARENT, CHILD } role;
static bool is_lost;
static long held, calls, bad_paths;

static bool branch(bool loses_device) {
    if (role != PARENT)
        return false;
    calls++;
    const pid_t child = fork();
    if (!child) {
        role = CHILD;
        is_lost = loses_device;
        return true;
    }
    int outcome;
    bad_paths += waitpid(child, &outcome, 0) != child || outcome != 0;
    return false;
}

static cudaError_t fail_on_gpu(bool allocates) {
    if (allocates && branch(false))
        return cudaErrorMemoryAllocation;
    return is_lost || branch(true) ? cudaErrorLaunchFailure : cudaSuccess;
}

/* The linker sends the library's calls here. */
void *__real_calloc(size_t count, size_t size);
void *__real_malloc(size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);
void *__real_sb_allocate_pages(size_t bytes, sb_page_use use, sb_error *error);
void __real_sb_free_pages(void *pages, size_t bytes);

static void *hold(void *memory) {
    held += memory != NULL;
    return memory;
}

void *__wrap_calloc(size_t count, size_t size) {
    return branch(false) ? NULL : hold(__real_calloc(count, size));
}

void *__wrap_malloc(size_t size) {
    return branch(false) ? NULL : hold(__real_malloc(size));
}

void *__wrap_realloc(void *memory, size_t size) {
    return !memory ? __wrap_malloc(size) : branch(false) ? NULL : __real_realloc(memory, size);
}

void __wrap_free(void *memory) {
    held -= memory != NULL;
    __real_free(memory);
}

void *__wrap_sb_allocate_pages(size_t bytes, sb_page_use use, sb_error *error) {
    return branch(false) ? sb_out_of_memory((double)bytes, error)
                         : hold(__real_sb_allocate_pages(bytes, use, error));
}

void __wrap_sb_free_pages(void *pages, size_t bytes) {
    held -= pages != NULL;
    __real_sb_free_pages(pages, bytes);
}

/* A failure may be survived, and a GPU may be lost after its last result. */
static bool ended_well(const job *work, sb_status status, uint64_t expected) {
    return status == SAMEBITS_OK ? work->hash == expected
                                 : work->error.message[0] &&
                                       status == (is_lost ? SAMEBITS_ERROR_DEVICE : SAMEBITS_ERROR_MEMORY);
}

static void try_every_fault(job work) {
    uint64_t expected;
    samebits_file *file = synthesize(&work, &expected);
    held = calls = bad_paths = 0;
    role = PARENT;
    emulated_fault = fail_on_gpu;
    const sb_status status = run(&work, file);
    const bool is_clean = ended_well(&work, status, expected) && !held && !emulated_objects();
    if (!is_clean)
        fprintf(stderr, "call %ld: status %d, %ld allocations and %zu of CUDA's objects are left: %s\n",
                calls, status, held, emulated_objects(), work.error.message);
    if (role == CHILD)
        _exit(!is_clean);
    role = OFF;
    assert_true(is_clean && status == SAMEBITS_OK && calls > 200);
    assert_int_equal(bad_paths, 0);
    samebits_file_close(file);
}

/* Decoding goes on until the cache has changed. */
static void any_call_may_fail_while_experts_stream(void **state) {
    try_every_fault((job){shape_of(2, 32, 32),
                          "q8_0",
                          {.name = "cuda", .cpu_moe_layers = 2, .stream_rows = 2, .expert_cache = 1},
                          3,
                          12});
}

static void any_call_may_fail_in_a_pipeline(void **state) {
    try_every_fault((job){shape_of(3, 32, 32), "q8_0", {.name = "cuda,cuda,cpu", .split = "1,1,1"}, 9, 1});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_encoding_streams),
                                       cmocka_unit_test(every_matmul_finds_its_experts),
                                       cmocka_unit_test(any_call_may_fail_while_experts_stream),
                                       cmocka_unit_test(any_call_may_fail_in_a_pipeline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
