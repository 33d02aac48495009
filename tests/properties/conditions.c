/* What surrounds a job: its device, the short cuts that the device may take, and the caller's FPU. */
#include "properties.h"

#include "../robustness/float_modes.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>

static const sb_backend *wrapped;
static const sb_program *compiled; /* last; a job with experts has one at a time */

/* A GPU's driver computes with floats even where it only allocates or frees. These make any back end do so.
 */
static sb_status load_inexactly(sb_device *device, const sb_weights *weights, void **loaded,
                                sb_error *error) {
    feraiseexcept(FE_INEXACT);
    return wrapped->load(device, weights, loaded, error);
}

static void unload_inexactly(void *loaded) {
    feraiseexcept(FE_INEXACT);
    wrapped->unload(loaded);
}

static sb_status compile_inexactly(void *loaded, const sb_program *program, void **executable,
                                   sb_error *error) {
    feraiseexcept(FE_INEXACT);
    compiled = program;
    return wrapped->compile(loaded, program, executable, error);
}

static void release_inexactly(void *executable) {
    feraiseexcept(FE_INEXACT);
    wrapped->release(executable);
}

static void close_inexactly(sb_device *device) {
    feraiseexcept(FE_INEXACT);
    wrapped->close(device);
}

/* The memory plan never reuses a kept buffer. */
static sb_status compile_without_reuse(void *loaded, const sb_program *program, void **executable,
                                       sb_error *error) {
    for (size_t i = 0; i < program->buffer_count; i++)
        program->buffers[i].kept = true;
    return compile_inexactly(loaded, program, executable, error);
}

/* A range of one op has nothing to fuse with, and is too short for a graph. */
static sb_status run_op_by_op(void *executable, const sb_step *step, size_t first_op, size_t end_op,
                              sb_error *error) {
    for (size_t op = first_op; op < end_op; op++)
        SB_TRY(wrapped->run(executable, step, op, op + 1, error));
    return SAMEBITS_OK;
}

/* A back end that cannot stream loads such a matrix as any other, so it may claim to. */
static sb_status stream_nothing(void *loaded, uint32_t layer, sb_error *error) {
    (void)loaded, (void)layer, (void)error;
    return SAMEBITS_OK;
}

static sb_status swap_nothing(void *loaded, uint32_t layer, uint32_t admitted, uint32_t evicted,
                              sb_error *error) {
    (void)admitted, (void)evicted;
    return stream_nothing(loaded, layer, error);
}

static uint8_t *copies[2];

static size_t row_bytes(sb_id buffer) {
    return sb_buffer_of(compiled, buffer)->stride * sizeof(float);
}

static sb_status read_copy(void *executable, sb_id buffer, uint32_t rows, uint8_t **copy, sb_error *error) {
    const void *data;
    SB_TRY(wrapped->read(executable, buffer, rows, &data, error));
    free(*copy);
    SB_TRY_MEMORY(*copy = sb_allocate(rows, row_bytes(buffer), error));
    memcpy(*copy, data, rows * row_bytes(buffer));
    return SAMEBITS_OK;
}

static sb_status read_and_run(void *executable, sb_early_reads *reads, const sb_step *step, size_t first_op,
                              size_t end_op, sb_error *error) {
    for (size_t i = 0; i < SB_COUNT(copies); i++) {
        SB_TRY(read_copy(executable, reads->buffers[i], step->rows, &copies[i], error));
        reads->rows[i] = copies[i];
    }
    return wrapped->run(executable, step, first_op, end_op, error);
}

static sb_status patch(void *executable, sb_id buffer, uint32_t rows, const bool *wanted, const void *data,
                       sb_error *error) {
    SB_TRY(read_copy(executable, buffer, rows, copies, error));
    for (size_t row = 0, bytes = row_bytes(buffer); row < rows; row++)
        if (wanted[row])
            memcpy(copies[0] + row * bytes, (const uint8_t *)data + row * bytes, bytes);
    return wrapped->write(executable, buffer, rows, copies[0], error);
}

/* A cap above what the hardware has gives its best. */
static const char *draw_cap(sb_random *random, const char *device) {
    static const char *const cpu[] = {
        "generic",
#if defined(__x86_64__)
        "avx2",
        "avx_vnni",
        "avx512",
        "amx"
#elif defined(__aarch64__)
        "neon",
        "dotprod",
        "i8mm"
#endif
    };
    static const char *const cuda[] = {"sm90", "sm80"};
    static const char *const vulkan[] = {"vk-plain", "vk-dot", "vk-matrix"};
    static const char *const webgpu[] = {"wg-plain", "wg-dot"};
    static const char *const metal[] = {"mt-plain", "mt-matrix"};
    return strcmp(device, "cuda") == 0     ? PICK(random, cuda)
           : strcmp(device, "vulkan") == 0 ? PICK(random, vulkan)
           : strcmp(device, "webgpu") == 0 ? PICK(random, webgpu)
           : strcmp(device, "metal") == 0  ? PICK(random, metal)
                                           : PICK(random, cpu);
}

typedef struct placement {
    char names[96], split[32];
} placement;

/* The device under test gets neighbours on either side, and the layers and experts are cut among them. */
static void draw_placement(trial *run, placement *texts, samebits_device_options *options) {
    sb_random *random = &run->arrangement;
    const char *const neighbours[] = {"cpu", "cpu", "scalar", options->name};
    const uint32_t count = between(random, 2, 3),
                   own = !run->has_experts && one_in(random, 3) ? sb_random_below(random, count) : 0;
    for (size_t i = 0, names = 0, split = 0; i < count; i++) {
        names += (size_t)snprintf(texts->names + names, sizeof texts->names - names, "%s%.24s", i ? "," : "",
                                  i == own ? options->name : PICK(random, neighbours));
        split += (size_t)snprintf(texts->split + split, sizeof texts->split - split, "%s%u", i ? "," : "",
                                  between(random, i == own, 3));
    }
    options->name = texts->names;
    options->split = texts->split;
    options->gpu_layers = one_in(random, 4) ? between(random, 1, 3) : 0;
    options->cpu_moe_layers = run->has_experts || one_in(random, 2) ? between(random, 1, 3) : 0;
    options->stream_rows = one_in(random, 3) ? 0 : draw_size(random, 1, 40);
    options->expert_cache = one_in(random, 4) ? 0 : draw_size(random, 1, 20);
    tell(run, "split %s, %u GPU layers, %u with experts on the CPU, streamed from %u rows, %zu cached",
         options->split, options->gpu_layers, options->cpu_moe_layers, options->stream_rows,
         options->expert_cache);
}

static sb_status open_and_run(job *work, const samebits_device_options *options, trial *run) {
    SB_TRY(samebits_device_open(options, &run->device, run->error));
    wrapped = run->device->backend;
    sb_backend wrapper = *wrapped;
    wrapper.load = load_inexactly;
    wrapper.unload = unload_inexactly;
    wrapper.compile = compile_inexactly;
    wrapper.release = release_inexactly;
    wrapper.close = close_inexactly;
    if (run->plain || one_in(&run->arrangement, 3)) {
        wrapper.compile = compile_without_reuse;
        tell(run, "no reuse");
    }
    if (run->plain || one_in(&run->arrangement, 3)) {
        wrapper.run = run_op_by_op;
        tell(run, "op by op");
    }
    if (!wrapper.stream && options->stream_rows) {
        wrapper.stream = stream_nothing;
        wrapper.swap_experts = swap_nothing;
        wrapper.read_and_run = read_and_run;
        wrapper.patch = patch;
    }
    run->device->backend = &wrapper;
    const sb_status status = work(run);
    samebits_device_close(run->device);
    return status;
}

sb_status run_under_conditions(job *work, const char *device, trial *run) {
    samebits_device_options options = {.size = sizeof options, .name = "scalar", .threads = 1};
    unsigned mode = 0;
    placement texts;
    if (!run->plain) {
        options.name = device;
        options.isa = draw_cap(&run->arrangement, device);
        options.threads = draw_size(&run->arrangement, 1, 12);
        mode = sb_random_below(&run->arrangement, FLOAT_MODES);
        if (run->has_experts || one_in(&run->arrangement, 2))
            draw_placement(run, &texts, &options);
    }
    tell(run, "%s, isa %s, %u threads, float mode %u", options.name, options.isa ? options.isa : "best",
         options.threads, mode);
    const uint64_t entered = enter_float_mode(mode);
    const sb_status status = open_and_run(work, &options, run);
    if (!leave_float_mode(entered) && status == SAMEBITS_OK)
        return SB_FAIL(run->error, NUMERIC, "the caller's floating-point mode was changed or computed in");
    return status;
}
