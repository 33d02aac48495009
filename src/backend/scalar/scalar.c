/* The scalar device, and the loop that runs its ops. */
#include "backend/backends.h"
#include "backend/scalar/ops.h"
#include "base/sizes.h"
#include "num/probe.h"

#include <stdio.h>
#include <stdlib.h>

size_t sb_scalar_operand_bytes(sb_operand operand, uint32_t rows, uint32_t width) {
    const size_t padded = SB_ROUND_UP((size_t)width, SB_SPAN);
    return rows * (padded * sizeof(int16_t) + padded / sb_operand_group(operand) * sizeof(float));
}

float *sb_scalar_row(const sb_scalar_executable *executable, sb_id buffer, uint32_t row) {
    float *first = sb_host_buffer(&executable->memory, buffer);
    return first + (size_t)row * sb_buffer_of(executable->program, buffer)->stride;
}

sb_scalar_operand sb_scalar_operand_row(const sb_scalar_executable *executable, sb_id buffer, uint32_t row) {
    const sb_buffer *shape = sb_buffer_of(executable->program, buffer);
    int16_t *codes = (int16_t *)((uint8_t *)sb_host_buffer(&executable->memory, buffer) +
                                 sb_scalar_operand_bytes(shape->operand, row, shape->width));
    return (sb_scalar_operand){codes, (float *)(codes + SB_ROUND_UP((size_t)shape->width, SB_SPAN))};
}

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    (void)isa; /* plain C is within every cap */
    device->traits.samples = true;
    const volatile float input = SB_PROBE_INPUT;
    const char *fault = sb_probe_fault_text(sb_probe_floats(input));
    if (fault)
        return SB_FAIL(error, DEVICE, "this build would give other bits: %s", fault);
    snprintf(device->description, sizeof device->description, "plain C, 1 thread; probe passed");
    return SAMEBITS_OK;
}

static void close_device(sb_device *device) {
    (void)device;
}

/* Weights are decoded from the file as they are used, so there is nothing to load. */
static sb_status load(sb_device *device, const sb_weights *weights, void **loaded, sb_error *error) {
    (void)weights;
    (void)error;
    *loaded = device;
    return SAMEBITS_OK;
}

static void unload(void *loaded) {
    (void)loaded;
}

static sb_status compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    (void)loaded;
    sb_scalar_executable *executable = *handle = sb_allocate(1, sizeof *executable, error);
    SB_TRY_MEMORY(executable);
    executable->program = program;
    executable->memory = (sb_host_memory){
        .program = program, .operand_bytes = sb_scalar_operand_bytes, .block_bytes = sb_scalar_block_bytes};
    SB_TRY(sb_host_memory_allocate(&executable->memory, SB_PAGES_SPARSE, error));
    uint32_t longest = 0;
    for (size_t i = 0; i < program->buffer_count; i++)
        longest = SB_MAX(longest,
                         SB_MAX(program->buffers[i].width, sb_row_capacity(program, &program->buffers[i])));
    executable->scratch = sb_allocate(longest, sizeof(float), error);
    return executable->scratch ? SAMEBITS_OK : SAMEBITS_ERROR_MEMORY;
}

static void release(void *handle) {
    sb_scalar_executable *executable = handle;
    if (!executable)
        return;
    sb_host_memory_free(&executable->memory);
    free(executable->scratch);
    free(executable->aside);
    free(executable);
}

#define RUN_OP(kind, stem, name)                                                                             \
    case kind:                                                                                               \
        sb_scalar_##stem(executable, &op->stem, step);                                                       \
        break;

static sb_status run(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    (void)error;
    const sb_scalar_executable *executable = handle;
    for (size_t i = first_op; i < end_op; i++) {
        const sb_op *op = &executable->program->ops[i];
        switch (op->kind) { SB_OPS(RUN_OP) }
    }
    return SAMEBITS_OK;
}

static sb_status set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error) {
    sb_scalar_executable *executable = handle;
    const size_t count = (size_t)rows * sb_buffer_of(executable->program, buffer)->stride;
    SB_TRY_MEMORY(sb_reserve(&executable->aside, &executable->aside_capacity, count, sizeof(float), error));
    memcpy(executable->aside, sb_scalar_row(executable, buffer, first_row), count * sizeof(float));
    return SAMEBITS_OK;
}

static sb_status read_aside(void *handle, sb_id buffer, const void **data, sb_error *error) {
    (void)buffer;
    (void)error;
    *data = ((const sb_scalar_executable *)handle)->aside;
    return SAMEBITS_OK;
}

const sb_backend sb_backend_scalar = {
    .name = "scalar",
    .features = {{SB_CORE_FEATURES(SB_SUPPORTS) SB_HYBRID_FEATURES(SB_SUPPORTS)
                      SB_STREAM_FEATURES(SB_SUPPORTS) SB_DECODER_FEATURES(SB_SUPPORTS)
                          SB_ENCODER_FEATURES(SB_SUPPORTS) SB_VISION_FEATURES(SB_SUPPORTS)}},
    .open = open_device,
    .close = close_device,
    .load = load,
    .unload = unload,
    .compile = compile,
    .release = release,
    .reserve = sb_host_reserve,
    .count_spare_pages = sb_host_count_spare_pages,
    .run = run,
    .write = sb_host_write,
    .read = sb_host_read,
    .draw = sb_scalar_draw,
    .set_aside = set_aside,
    .read_aside = read_aside,
};
