/* Opening the cpu device, repacking its weights, and allocating for its programs. */
#include "backend/backends.h"
#include "backend/cpu/ops.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>

/* A thread evicts the source after repacking about this much, which bounds the second copy. */
#define PACKING_BYTES ((size_t)2 << 20)
#define MATRIX_ALIGNMENT 64

/* Decoding splits its attention by blocks only where few rows run, and those seldom have more. */
#define MOST_SPLIT_BLOCKS 16384U

static sb_status open_device(sb_device *device, const char *isa, sb_error *error) {
    sb_cpu_device *cpu = device->state = sb_allocate(1, sizeof *cpu, error);
    SB_TRY_MEMORY(cpu);
    const sb_instruction_set *set = sb_choose_instruction_set(isa);
    cpu->kernels = set->kernels;
    cpu->matrix_unit = set->matrix_unit;
    const char *fault = sb_probe_fault_text(cpu->kernels->probe());
    if (fault)
        return SB_FAIL(error, DEVICE, "this build's %s kernels would give other bits: %s", set->name, fault);
    cpu->threads = device->threads;
    snprintf(device->description, sizeof device->description, "%s, %u thread%s; probe passed", set->name,
             cpu->threads, cpu->threads == 1 ? "" : "s");
    return sb_team_start(cpu->threads, &cpu->team, error);
}

static void close_device(sb_device *device) {
    sb_cpu_device *cpu = device->state;
    if (cpu)
        sb_team_stop(cpu->team);
    free(cpu);
}

/* Past a down matrix's only strip, prefetching then finds its up matrix. */
static size_t matrix_bytes(const sb_panels *panels) {
    const bool has_one_strip = panels->is_thin && 2 * panels->rows <= panels->form.rows;
    return SB_ROUND_UP(sb_scales_offset(panels, panels->count) / (has_one_strip ? 2 : 1), MATRIX_ALIGNMENT);
}

typedef struct packing {
    const sb_panels *panels;
    const sb_matrix *matrix;
} packing;

static void pack_panels(const void *context, uint32_t first, uint32_t end) {
    const packing *job = context;
    const size_t panel_bytes = matrix_bytes(job->panels) / job->panels->count;
    const uint32_t batch = (uint32_t)SB_DIVIDE_UP(PACKING_BYTES, panel_bytes);
    for (; first < end; first += batch)
        sb_panels_pack(job->panels, job->matrix, first, SB_MIN(first + batch, end));
}

static void pack_matrices(const sb_cpu_weights *loaded, const sb_weights *weights) {
    uint8_t *next = loaded->memory;
    for (sb_id id = 1; id <= weights->count; id++) {
        sb_panels *panels = &loaded->matrices[id];
        if (matrix_bytes(panels) == 0)
            continue;
        panels->data = next;
        next += matrix_bytes(panels);
        const packing job = {panels, &sb_weight_of(weights, id)->matrix};
        sb_team_run(loaded->device->team, panels->count, pack_panels, &job);
        sb_matrix_evict(job.matrix, 0, job.matrix->rows);
    }
}

static sb_status load(sb_device *device, const sb_weights *weights, void **handle, sb_error *error) {
    sb_cpu_weights *loaded = *handle = sb_allocate(1, sizeof *loaded, error);
    SB_TRY_MEMORY(loaded);
    loaded->device = device->state;
    SB_TRY_MEMORY(loaded->matrices = sb_allocate(weights->count + 1, sizeof *loaded->matrices, error));
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        if (weight->values || !weight->multiplied)
            continue;
        SB_TRY(sb_panels_describe(&weight->matrix, weight->is_adapter, loaded->device->kernels->panel_form,
                                  &loaded->matrices[id], error));
        loaded->bytes += matrix_bytes(&loaded->matrices[id]);
    }
    SB_TRY_MEMORY(loaded->memory = sb_allocate_pages(loaded->bytes, SB_PAGES_DENSE, error));
    pack_matrices(loaded, weights);
    return SAMEBITS_OK;
}

static void unload(void *handle) {
    sb_cpu_weights *loaded = handle;
    if (!loaded)
        return;
    sb_free_pages(loaded->memory, loaded->bytes);
    free(loaded->matrices);
    free(loaded);
}

static const sb_panels *panels_of(void *loaded, sb_id matrix) {
    return &((const sb_cpu_weights *)loaded)->matrices[matrix];
}

/* The ops share their scratch memory, so each part of it is as large as any op needs. */
static sb_status allocate_scratch(sb_cpu_executable *executable, sb_error *error) {
    const sb_program *program = executable->program;
    size_t moment_floats = 0, parts = 0, choices = 0;
    for (const sb_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (op->kind == SB_OP_GROUP_NORM)
            moment_floats = SB_MAX(moment_floats, sb_cpu_moment_floats(program, &op->group_norm));
        if (op->kind == SB_OP_ATTENTION)
            parts = SB_MAX(parts,
                           (size_t)op->attention.heads *
                               SB_MIN(sb_cache_of(program, op->attention.cache)->pages, MOST_SPLIT_BLOCKS));
        if (op->kind == SB_OP_ROUTE)
            choices = SB_MAX(choices, (size_t)program->limits.rows *
                                          sb_buffer_of(program, op->route.output)->width / 2);
    }
    const size_t choice_bytes = sizeof(sb_expert_run) + 2 * sizeof(uint32_t);
    sb_choice_order *order = executable->order =
        sb_allocate(1, sizeof *order + choices * choice_bytes, error);
    executable->rows_gathered = sb_allocate(program->op_count, sizeof *executable->rows_gathered, error);
    executable->moments = sb_allocate(moment_floats, sizeof *executable->moments, error);
    executable->part_count = parts;
    executable->parts = sb_allocate_pages(parts * sizeof *executable->parts, SB_PAGES_SPARSE, error);
    SB_TRY_MEMORY(order && executable->rows_gathered && executable->moments && executable->parts);
    order->tokens = (uint32_t *)(order->runs + choices);
    order->rows = order->tokens + choices;
    return SAMEBITS_OK;
}

static sb_status compile(void *weights, const sb_program *program, void **handle, sb_error *error) {
    const sb_cpu_weights *loaded = weights;
    sb_cpu_executable *executable = *handle = sb_allocate(1, sizeof *executable, error);
    SB_TRY_MEMORY(executable);
    executable->device = loaded->device;
    executable->matrices = loaded->matrices;
    executable->program = program;
    const sb_kernels *kernels = loaded->device->kernels;
    executable->memory = (sb_host_memory){
        .program = program, .operand_bytes = kernels->operand_bytes, .block_bytes = kernels->block_bytes};
    SB_TRY(sb_host_memory_allocate(&executable->memory, SB_PAGES_DENSE, error));
    return allocate_scratch(executable, error);
}

static void release(void *handle) {
    sb_cpu_executable *executable = handle;
    if (!executable)
        return;
    sb_host_memory_free(&executable->memory);
    sb_free_pages(executable->parts, executable->part_count * sizeof *executable->parts);
    free(executable->order);
    free(executable->rows_gathered);
    free(executable->moments);
    free(executable);
}

const sb_backend sb_backend_cpu = {
    .name = "cpu",
    .features = {{SB_CORE_FEATURES(SB_SUPPORTS) SB_HYBRID_FEATURES(SB_SUPPORTS)
                      SB_STREAM_FEATURES(SB_SUPPORTS) SB_DECODER_FEATURES(SB_SUPPORTS)
                          SB_ENCODER_FEATURES(SB_SUPPORTS) SB_VISION_FEATURES(SB_SUPPORTS)}},
    .panels = panels_of,
    .open = open_device,
    .close = close_device,
    .load = load,
    .unload = unload,
    .compile = compile,
    .release = release,
    .reserve = sb_host_reserve,
    .count_spare_pages = sb_host_count_spare_pages,
    .run = sb_cpu_run,
    .write = sb_host_write,
    .read = sb_host_read,
};
