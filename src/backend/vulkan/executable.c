#include "backend/vulkan/executable.h"

#include "base/memory.h"
#include "program/plan.h"

#include <stdlib.h>

static size_t operand_bytes(sb_operand operand, uint32_t rows, uint32_t width) {
    return (size_t)rows * sb_vk_terms(operand, width) * SB_VK_TERM_BYTES;
}

static size_t rows_bytes(const sb_buffer *buffer, uint32_t rows) {
    return buffer->operand ? operand_bytes(buffer->operand, rows, buffer->width)
                           : (size_t)rows * buffer->stride * sizeof(float);
}

static size_t cache_bytes(const sb_cache *cache) {
    return (size_t)cache->pages * cache->key_heads * SB_VK_BLOCK_BYTES(sb_vk_padded_head(cache->head_width));
}

static size_t step_bytes(const sb_limits *limits) {
    return sb_vk_pages_offset(limits->rows, limits->outputs) + limits->page_entries * sizeof(uint32_t);
}

static void need(size_t *extra, size_t bytes) {
    *extra = SB_MAX(*extra, bytes);
}

static void size_extras(const sb_program *program, size_t extras[SB_VK_EXTRAS]) {
    const size_t rows = program->limits.rows;
    extras[SB_VK_STEP] = step_bytes(&program->limits);
    for (const sb_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (op->kind == SB_OP_ATTENTION) {
            const size_t heads = op->attention.queries ? op->attention.heads : 0;
            const uint32_t padded = sb_vk_padded_head(op->attention.head_width);
            extras[SB_VK_FREQUENCIES] += SB_VK_FREQUENCY_BYTES;
            need(&extras[SB_VK_QUERIES], rows * heads * SB_VK_QUERY_BYTES(padded));
            need(&extras[SB_VK_PARTIALS],
                 sb_vk_partial_capacity(program, &op->attention) * heads * SB_VK_PARTIAL_BYTES(padded));
        } else if (op->kind == SB_OP_MATMUL && op->matmul.routes) {
            const sb_buffer *operand = sb_buffer_of(program, op->matmul.operand);
            const uint32_t routed = sb_row_capacity(program, operand);
            const size_t tiles = sb_vk_routed_tiles(routed, operand->experts, SB_VK_LEAST_TILE_ROWS);
            need(&extras[SB_VK_ORDER], (4 * tiles + routed) * sizeof(uint32_t));
        } else if (op->kind == SB_OP_GROUP_NORM) {
            const sb_buffer *input = sb_buffer_of(program, op->group_norm.input);
            const size_t chunks = rows * input->per_row / SB_CHUNK_PIXELS + rows;
            need(&extras[SB_VK_CHUNK_SUMS], chunks * input->width * sizeof(float));
            need(&extras[SB_VK_MOMENTS], rows * op->group_norm.groups * 2 * sizeof(float));
        }
    }
}

/* In the order of the executable's places. */
static void list_ranges(const sb_program *program, const sb_plan *plan, sb_vk_range *ranges) {
    size_t extras[SB_VK_EXTRAS] = {0}, offset = plan->bytes;
    size_extras(program, extras);
    for (sb_id id = 1; id <= program->buffer_count; id++) {
        const sb_buffer *buffer = sb_buffer_of(program, id);
        *ranges++ = (sb_vk_range){plan->offsets[id], rows_bytes(buffer, sb_row_capacity(program, buffer))};
    }
    for (size_t i = 0; i < program->cache_count + SB_VK_EXTRAS; i++) {
        const size_t bytes =
            i < program->cache_count ? cache_bytes(&program->caches[i]) : extras[i - program->cache_count];
        *ranges++ = (sb_vk_range){offset, bytes};
        offset += SB_ROUND_UP(bytes, SB_PLAN_ALIGNMENT);
    }
}

static sb_status allocate(sb_vk_executable *executable, sb_error *error) {
    const sb_program *program = executable->program;
    const size_t count = program->buffer_count + program->cache_count + SB_VK_EXTRAS;
    sb_plan plan = {0};
    sb_vk_range *ranges = sb_allocate(count, sizeof *ranges, error);
    executable->places = sb_allocate(count, sizeof *executable->places, error);
    sb_status status = ranges && executable->places ? sb_plan_memory(program, operand_bytes, &plan, error)
                                                    : SAMEBITS_ERROR_MEMORY;
    if (status == SAMEBITS_OK) {
        list_ranges(program, &plan, ranges);
        status = sb_vk_allocate_heap(executable->stream.gpu, ranges, count, "the cache and activations",
                                     &executable->heap, executable->places, error);
    }
    free(plan.offsets);
    free(ranges);
    return status;
}

/* A masked value still enters a product, with a weight of zero, so no code in a cache may be a NaN. */
static sb_status initialize(sb_vk_executable *executable, sb_error *error) {
    const sb_program *program = executable->program;
    sb_vk_stream *stream = &executable->stream;
    size_t extras[SB_VK_EXTRAS] = {0};
    size_extras(program, extras);
    SB_TRY(sb_vk_reserve_staging(stream, extras[SB_VK_FREQUENCIES], error));
    uint8_t *frequencies = stream->staging.mapped;
    for (const sb_op *op = program->ops; op < program->ops + program->op_count; op++) {
        if (op->kind == SB_OP_ATTENTION) {
            memcpy(frequencies, op->attention.rope.frequencies, SB_VK_FREQUENCY_BYTES);
            frequencies += SB_VK_FREQUENCY_BYTES;
        }
    }
    sb_vk_recorder recorder = sb_vk_begin(stream, &stream->transfer, error);
    sb_vk_copy(&recorder, sb_vk_place_in(&stream->staging, 0),
               sb_vk_extra_place(executable, SB_VK_FREQUENCIES), extras[SB_VK_FREQUENCIES]);
    for (sb_id id = 1; id <= program->cache_count; id++)
        sb_vk_clear(&recorder, sb_vk_cache_place(executable, id), cache_bytes(sb_cache_of(program, id)));
    return sb_vk_run_now(&recorder);
}

sb_status sb_vk_compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    sb_vk_executable *executable = *handle = sb_allocate(1, sizeof *executable, error);
    if (!executable)
        return SAMEBITS_ERROR_MEMORY;
    executable->weights = loaded;
    executable->program = program;
    sb_vk_gpu *gpu = executable->weights->gpu;
    SB_TRY(sb_vk_open_stream(&executable->stream, gpu, error));
    SB_TRY(allocate(executable, error));
    SB_TRY(sb_vk_allocate(gpu, step_bytes(&program->limits), true, "a step", &executable->step, error));
    return initialize(executable, error);
}

void sb_vk_release(void *handle) {
    sb_vk_executable *executable = handle;
    if (!executable)
        return;
    sb_vk_gpu *gpu = executable->stream.gpu;
    sb_error ignored;
    sb_vk_wait(&executable->stream, &ignored);
    for (size_t i = 0; i < SB_VK_RECORDINGS; i++)
        sb_vk_discard(&executable->stream, &executable->replays[i].recording);
    sb_vk_close_stream(&executable->stream);
    sb_vk_free(gpu, &executable->step);
    sb_vk_free_heap(gpu, &executable->heap);
    free(executable->places);
    free(executable);
}

/* The one with this shape, or else the one unused for longest, emptied. */
static sb_vk_replay *find_replay(sb_vk_executable *executable, const sb_vk_shape *shape) {
    sb_vk_replay *stalest = executable->replays;
    for (sb_vk_replay *replay = stalest; replay < executable->replays + SB_VK_RECORDINGS; replay++) {
        if (memcmp(&replay->shape, shape, sizeof *shape) == 0)
            return replay;
        if (replay->last_use < stalest->last_use)
            stalest = replay;
    }
    sb_vk_discard(&executable->stream, &stalest->recording);
    stalest->shape = *shape;
    return stalest;
}

sb_status sb_vk_run_step(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error) {
    sb_vk_executable *executable = handle;
    SB_TRY(sb_vk_wait(&executable->stream, error)); /* the last run reads the host's step */
    sb_vk_shape shape = sb_vk_pack_step(step, &executable->program->limits, executable->step.mapped);
    shape.first_op = (uint32_t)first_op;
    shape.end_op = (uint32_t)end_op;
    sb_vk_replay *replay = find_replay(executable, &shape);
    replay->last_use = ++executable->runs;
    if (!replay->recording.count)
        SB_TRY(sb_vk_record(executable, replay, error));
    return sb_vk_submit(&executable->stream, &replay->recording, error);
}

sb_status sb_vk_write(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    sb_vk_executable *executable = handle;
    return sb_vk_upload(&executable->stream, data,
                        rows_bytes(sb_buffer_of(executable->program, buffer), rows),
                        sb_vk_buffer_place(executable, buffer), error);
}

sb_status sb_vk_read(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    sb_vk_executable *executable = handle;
    SB_TRY(sb_vk_download(&executable->stream, sb_vk_buffer_place(executable, buffer),
                          rows_bytes(sb_buffer_of(executable->program, buffer), rows), error));
    *data = executable->stream.staging.mapped;
    return SAMEBITS_OK;
}
