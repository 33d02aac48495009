/* A program's GPU memory, and running it directly or as a graph. */
#include "backend/cuda/host.h"
#include "base/memory.h"

#include <stdlib.h>

/* Kernels copy tokens in blocks of up to this many, live or not, so an operand has that much spare room. */
#define OPERAND_TOKENS 256

/* A graph of fewer ops saves too little to keep, unless they are the whole program. */
#define LEAST_GRAPH_OPS 8

/* This holds a row of an indexer's scores for each resident block, up to a depth of about 500K tokens. */
#define SCORE_BYTES ((size_t)64 << 20)

/* A larger write waits for the stream, rather than pin so much. */
#define MOST_OUTBOX_BYTES ((size_t)32 << 20)

#define CANDIDATE_BYTES (SB_ARGMAX_PIECES * sizeof(uint64_t)) /* of one row */

static cudaStream_t stream_of(const sb_cuda_executable *executable) {
    return executable->weights->queue->stream;
}

static size_t operand_bytes(sb_operand operand, uint32_t rows, uint32_t width) {
    const size_t tiles = SB_DIVIDE_UP((size_t)rows, SB_TILE_TOKENS);
    return (tiles * sb_term_count(operand == SB_OPERAND_WIDE, width) + OPERAND_TOKENS / SB_TILE_TOKENS) *
           SB_TILE_BYTES;
}

size_t sb_cuda_block_bytes(uint32_t head_width) {
    return sb_cache_block_bytes(sb_padded_head(head_width));
}

static void size_op_scratch(sb_cuda_executable *executable, const sb_program *program, const sb_op *op,
                            size_t *scratch) {
    if (op->kind == SB_OP_ATTENTION) {
        const size_t heads = op->attention.heads, queries = program->limits.rows * heads;
        const uint32_t padded = sb_padded_head(op->attention.head_width);
        const bool latent = sb_is_latent(&op->attention);
        sb_gpu_need(&scratch[SB_CUDA_QUERY_CODES],
                    queries * (padded + (latent ? SB_ROTATED_WIDTH : 0)) * sizeof(uint16_t));
        sb_gpu_need(&scratch[SB_CUDA_QUERY_SCALES], queries * (latent ? 2 : 1) * sizeof(float));
        sb_gpu_need(&scratch[SB_CUDA_PARTIALS],
                    executable->split_capacity * heads * sb_partial_floats(padded) * sizeof(float));
    } else if (op->kind == SB_OP_MATMUL) {
        const uint32_t rows = (uint32_t)sb_row_capacity(program, sb_buffer_of(program, op->matmul.operand));
        sb_gpu_need(&scratch[SB_CUDA_WIDENED], sb_cuda_widened_bytes(executable->weights, &op->matmul, rows));
    } else if (op->kind == SB_OP_INDEX) {
        const size_t row = sb_cuda_round_groups(program->limits.page_entries) * sizeof(uint32_t);
        sb_gpu_need(&scratch[SB_CUDA_SCORES], SB_MAX(row, SB_MIN(row * program->limits.rows, SCORE_BYTES)));
    } else if (op->kind == SB_OP_GROUP_NORM) {
        sb_gpu_need(&scratch[SB_CUDA_MOMENTS],
                    sb_cuda_moment_floats(program, &op->group_norm) * sizeof(float));
    } else if (op->kind == SB_OP_ARGMAX) {
        const size_t rows = sb_row_capacity(program, sb_buffer_of(program, op->argmax.input));
        sb_gpu_need(&scratch[SB_CUDA_CANDIDATES], rows * CANDIDATE_BYTES);
    } else if (op->kind == SB_OP_QUANTIZE && op->quantize.input.routes &&
               op->quantize.input.norm.kind != SB_NORM_NONE) {
        const sb_buffer *input = sb_buffer_of(program, op->quantize.input.rows);
        const size_t rows = sb_row_capacity(program, input);
        if (rows >= SB_CUDA_MANY_ROWS)
            sb_gpu_need(&scratch[SB_CUDA_NORMALIZED], rows * input->stride * sizeof(float));
    } else if (op->kind == SB_OP_ROUTE) {
        const sb_buffer routed = {.choices = sb_buffer_of(program, op->route.output)->width / 2,
                                  .experts = sb_route_experts(program, &op->route)};
        sb_gpu_need(&executable->most_slots, sb_padded_rows(&routed, sb_row_capacity(program, &routed)));
    }
}

static void size_scratch(sb_cuda_executable *executable, const sb_program *program, size_t *scratch) {
    const sb_limits *limits = &program->limits;
    const sb_gpu_shape largest = {
        .needs = UINT32_MAX, .rows = limits->rows, .outputs = limits->outputs, .runs = limits->rows};
    const size_t entries = sb_tables_capacity(limits, sb_gpu_class_count(program));
    scratch[SB_CUDA_STEP] = (sb_cuda_lay_out_step(&largest).pages + entries) * sizeof(uint32_t);
    scratch[SB_CUDA_CANDIDATES] = limits->rows * CANDIDATE_BYTES;
    executable->split_capacity = sb_cuda_split_capacity(program);
    for (size_t i = 0; i < program->op_count; i++)
        size_op_scratch(executable, program, &program->ops[i], scratch);
    scratch[SB_CUDA_ORDER] =
        sizeof(uint32_t) + executable->most_slots * (2 * sizeof(uint32_t) + sizeof(sb_cuda_task));
}

static void count_readers(const sb_program *program, uint32_t *readers) {
    for (sb_id id = 1; id <= program->buffer_count; id++)
        readers[id] = sb_buffer_of(program, id)->kept;
    for (size_t i = 0; i < program->op_count; i++) {
        const sb_uses uses = sb_op_uses(&program->ops[i]);
        for (size_t k = 0; k < SB_COUNT(uses.reads); k++)
            readers[sb_owner_of(program, uses.reads[k])]++;
    }
}

static sb_status upload(const sb_cuda_executable *executable, const sb_gpu_range *to, const void *data,
                        size_t bytes, sb_error *error) {
    return sb_cuda_status(cudaMemcpyAsync(executable->memory + to->offset, data, bytes,
                                          cudaMemcpyHostToDevice, stream_of(executable)),
                          error);
}

sb_status sb_cuda_compile(void *loaded, const sb_program *program, void **handle, sb_error *error) {
    sb_cuda_executable *executable = *handle = sb_allocate(1, sizeof *executable, error);
    SB_TRY_MEMORY(executable);
    executable->weights = loaded;
    size_t scratch[SB_CUDA_SCRATCH_RANGES] = {0};
    size_scratch(executable, program, scratch);
    const sb_gpu_sizes sizes = {operand_bytes, sb_cuda_fuses_next, scratch, SB_COUNT(scratch)};
    sb_gpu_executable *common = &executable->common;
    SB_TRY(sb_gpu_compile(common, program, &sizes, error));
    executable->readers = sb_allocate(program->buffer_count + 1, sizeof *executable->readers, error);
    executable->step_words = sb_allocate(scratch[SB_CUDA_STEP], 1, error);
    executable->caches = sb_allocate(program->cache_count, sizeof *executable->caches, error);
    SB_TRY_MEMORY(executable->readers && executable->step_words && executable->caches);
    count_readers(program, executable->readers);
    SB_TRY(sb_cuda_allocate(common->bytes, "the activations", &executable->memory, error));
    SB_CUDA_TRY(cudaMemsetAsync(executable->memory, 0, common->bytes, stream_of(executable)));
    for (size_t i = 0; i < program->op_count; i++)
        if (common->rotations[i].bytes)
            SB_TRY(upload(executable, &common->rotations[i], sb_gpu_frequencies(&program->ops[i]),
                          common->rotations[i].bytes, error));
    return sb_cuda_status(cudaStreamSynchronize(stream_of(executable)), error);
}

static void forget_graph(cudaGraphExec_t *graph) {
    if (*graph)
        cudaGraphExecDestroy(*graph);
    *graph = NULL;
}

static void forget_graphs(sb_cuda_executable *executable) {
    cudaStreamSynchronize(stream_of(executable));
    for (size_t i = 0; i < SB_GPU_REPLAYS; i++)
        forget_graph(&executable->graphs[i]);
}

static sb_status move_pages(sb_cuda_cache from, sb_cuda_cache to, cudaStream_t stream, sb_error *error) {
    SB_CUDA_TRY(cudaMemsetAsync(to.pages + from.bytes, 0, to.bytes - from.bytes, stream));
    if (from.bytes)
        SB_CUDA_TRY(cudaMemcpyAsync(to.pages, from.pages, from.bytes, cudaMemcpyDeviceToDevice, stream));
    return sb_cuda_status(cudaStreamSynchronize(stream), error);
}

sb_status sb_cuda_reserve(void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error) {
    sb_cuda_executable *executable = handle;
    const sb_program *program = executable->common.program;
    forget_graphs(executable); /* they hold the caches' addresses */
    for (size_t i = 0; i < program->cache_count; i++) {
        const sb_cuda_cache old = executable->caches[i];
        sb_cuda_cache grown = {.bytes = sb_cache_bytes(&program->caches[i], sb_cuda_block_bytes, pages)};
        if (program->caches[i].cache_class != cache_class || grown.bytes <= old.bytes)
            continue;
        SB_TRY(sb_cuda_allocate(grown.bytes, "a layer's KV cache", &grown.pages, error));
        const sb_status status = move_pages(old, grown, stream_of(executable), error);
        cudaFree(status == SAMEBITS_OK ? old.pages : grown.pages);
        SB_TRY(status);
        executable->caches[i] = grown;
    }
    executable->common.reserved[cache_class] = pages;
    return SAMEBITS_OK;
}

sb_status sb_cuda_count_spare_pages(void *handle, sb_cache_class cache_class, uint32_t *pages,
                                    sb_error *error) {
    const sb_gpu_executable *common = &((const sb_cuda_executable *)handle)->common;
    size_t available, total;
    SB_CUDA_TRY(cudaMemGetInfo(&available, &total));
    *pages = sb_spare_pages(common->program, sb_cuda_block_bytes, cache_class, common->reserved, available);
    return SAMEBITS_OK;
}

void sb_cuda_release(void *handle) {
    sb_cuda_executable *executable = handle;
    forget_graphs(executable);
    for (size_t i = 0; executable->caches && i < executable->common.program->cache_count; i++)
        cudaFree(executable->caches[i].pages);
    free(executable->caches);
    cudaFree(executable->memory);
    cudaFreeHost(executable->readback.memory);
    cudaFreeHost(executable->outbox.memory);
    sb_cuda_free_aside(&executable->aside);
    if (executable->was_read)
        cudaEventDestroy(executable->was_read);
    sb_gpu_release(&executable->common);
    free(executable->readers);
    free(executable->step_words);
    free(executable);
}

static sb_status capture(const sb_cuda_executable *executable, const sb_gpu_shape *shape,
                         cudaGraphExec_t *graph, sb_error *error) {
    SB_CUDA_TRY(cudaStreamBeginCapture(stream_of(executable), cudaStreamCaptureModeThreadLocal));
    const cudaError_t launched = sb_cuda_launch_ops(executable, NULL, shape);
    cudaGraph_t captured = NULL;
    cudaError_t result = cudaStreamEndCapture(stream_of(executable), &captured);
    if (launched != cudaSuccess)
        result = launched;
    if (result == cudaSuccess)
        result = cudaGraphInstantiateWithFlags(graph, captured, 0);
    if (result == cudaSuccess)
        result = cudaGraphUpload(*graph, stream_of(executable));
    if (captured)
        cudaGraphDestroy(captured);
    return sb_cuda_status(result, error);
}

/* A shape earns a graph by coming a second time. Capturing takes milliseconds, so it is done for the third
 * time, while the GPU is busy with the second. */
static sb_status run_or_replay(sb_cuda_executable *executable, const sb_gpu_shape *shape, sb_error *error) {
    size_t slot;
    const bool known = sb_gpu_find_replay(&executable->common, shape, &slot);
    cudaGraphExec_t *graph = &executable->graphs[slot];
    if (known && *graph)
        return sb_cuda_status(cudaGraphLaunch(*graph, stream_of(executable)), error);
    const cudaError_t launched = sb_cuda_launch_ops(executable, NULL, shape);
    forget_graph(graph);
    SB_CUDA_TRY(launched);
    return known ? capture(executable, shape, graph, error) : SAMEBITS_OK;
}

/* Kernels never start ahead of a copy, so it also separates this step from the one before. */
static sb_status upload_step(const sb_cuda_executable *executable, const sb_step *step, sb_gpu_shape *shape,
                             sb_error *error) {
    const size_t words = sb_cuda_stage_step(step, executable->split_capacity, shape, executable->step_words);
    return upload(executable, &executable->common.scratch[SB_CUDA_STEP], executable->step_words,
                  words * sizeof(uint32_t), error);
}

sb_status sb_cuda_run_step(void *handle, const sb_step *step, size_t first_op, size_t end_op,
                           sb_error *error) {
    sb_cuda_executable *executable = handle;
    const sb_gpu_executable *common = &executable->common;
    sb_gpu_shape shape = sb_gpu_shape_of(common, step, first_op, end_op);
    SB_TRY(upload_step(executable, step, &shape, error));
    SB_TRY(sb_cuda_let_experts_follow(executable->weights->streaming, error));
    /* A group norm has launches for each picture, which the shape does not describe. */
    if (shape.needs & SB_GPU_PICTURES ||
        end_op - first_op < SB_MIN(common->program->op_count, LEAST_GRAPH_OPS))
        return sb_cuda_status(sb_cuda_launch_ops(executable, step, &shape), error);
    return run_or_replay(executable, &shape, error);
}

/* No copy may be using the memory. */
static sb_status grow(sb_cuda_pinned *pinned, size_t bytes, sb_error *error) {
    if (bytes <= pinned->bytes)
        return SAMEBITS_OK;
    cudaFreeHost(pinned->memory);
    *pinned = (sb_cuda_pinned){0};
    SB_CUDA_TRY(cudaMallocHost(&pinned->memory, bytes));
    pinned->bytes = bytes;
    return SAMEBITS_OK;
}

static sb_status finish(sb_cuda_executable *executable, sb_error *error) {
    executable->outbox_used = 0;
    return sb_cuda_status(cudaStreamSynchronize(stream_of(executable)), error);
}

/* The rows wait in pinned memory, so the host's part of the copy overlaps the run before. */
sb_status sb_cuda_write(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error) {
    sb_cuda_executable *executable = handle;
    const sb_gpu_range *to = &executable->common.buffers[buffer - 1];
    const size_t bytes = sb_gpu_rows_bytes(executable->common.program, buffer, rows);
    if (!bytes)
        return SAMEBITS_OK;
    if (bytes > MOST_OUTBOX_BYTES) {
        SB_TRY(upload(executable, to, data, bytes, error));
        return finish(executable, error);
    }
    if (executable->outbox_used + bytes > executable->outbox.bytes) {
        SB_TRY(finish(executable, error));
        /* Pinning is slow, so it makes room for the buffer's largest write at once. */
        SB_TRY(grow(&executable->outbox, SB_MAX(bytes, SB_MIN(to->bytes, MOST_OUTBOX_BYTES)), error));
    }
    uint8_t *waiting = (uint8_t *)executable->outbox.memory + executable->outbox_used;
    executable->outbox_used += bytes;
    return upload(executable, to, memcpy(waiting, data, bytes), bytes, error);
}

static sb_status reserve_readback(sb_cuda_executable *executable, size_t bytes, sb_error *error) {
    if (bytes > executable->readback.bytes) /* a patch may still be read from it */
        SB_TRY(finish(executable, error));
    return grow(&executable->readback, bytes, error);
}

static sb_status download(const sb_cuda_executable *executable, sb_id buffer, size_t bytes, size_t offset,
                          const void **data, sb_error *error) {
    *data = executable->readback.memory;
    if (!bytes)
        return SAMEBITS_OK;
    uint8_t *target = (uint8_t *)executable->readback.memory + offset;
    *data = target;
    return sb_cuda_status(cudaMemcpyAsync(target,
                                          executable->memory + executable->common.buffers[buffer - 1].offset,
                                          bytes, cudaMemcpyDeviceToHost, stream_of(executable)),
                          error);
}

sb_status sb_cuda_read(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error) {
    sb_cuda_executable *executable = handle;
    const size_t bytes = sb_gpu_rows_bytes(executable->common.program, buffer, rows);
    SB_TRY(reserve_readback(executable, bytes, error));
    SB_TRY(download(executable, buffer, bytes, 0, data, error));
    return finish(executable, error);
}

/* The ops need no graph, since they are launched while the GPU is still busy with those before. */
sb_status sb_cuda_read_and_run(void *handle, sb_early_reads *reads, const sb_step *step, size_t first_op,
                               size_t end_op, sb_error *error) {
    sb_cuda_executable *executable = handle;
    const sb_program *program = executable->common.program;
    const size_t first = sb_gpu_rows_bytes(program, reads->buffers[0], step->rows),
                 second = sb_gpu_rows_bytes(program, reads->buffers[1], step->rows);
    if (!executable->was_read)
        SB_CUDA_TRY(cudaEventCreateWithFlags(&executable->was_read, cudaEventDisableTiming));
    SB_TRY(reserve_readback(executable, first + second, error));
    SB_TRY(download(executable, reads->buffers[0], first, 0, &reads->rows[0], error));
    SB_TRY(download(executable, reads->buffers[1], second, first, &reads->rows[1], error));
    SB_CUDA_TRY(cudaEventRecord(executable->was_read, stream_of(executable)));
    sb_gpu_shape shape = sb_gpu_shape_of(&executable->common, step, first_op, end_op);
    SB_TRY(upload_step(executable, step, &shape, error));
    SB_CUDA_TRY(sb_cuda_launch_ops(executable, step, &shape));
    return sb_cuda_status(cudaEventSynchronize(executable->was_read), error);
}

/* The pick kernel takes the rows straight from pinned memory, which is sooner done than a copy of each. */
sb_status sb_cuda_patch(void *handle, sb_id buffer, uint32_t rows, const bool *wanted, const void *data,
                        sb_error *error) {
    sb_cuda_executable *executable = handle;
    const sb_buffer *shape = sb_buffer_of(executable->common.program, buffer);
    const size_t row_bytes = shape->stride * sizeof(float);
    SB_TRY(reserve_readback(executable, rows * (row_bytes + sizeof(int32_t)), error));
    uint8_t *pinned = executable->readback.memory;
    int32_t *sources = (int32_t *)(pinned + rows * row_bytes);
    for (uint32_t row = 0; row < rows; row++) {
        sources[row] = wanted[row] ? -1 - (int32_t)row : (int32_t)row;
        if (wanted[row])
            memcpy(pinned + row * row_bytes, (const uint8_t *)data + row * row_bytes, row_bytes);
    }
    const sb_cuda_rows own = {(float *)(executable->memory + executable->common.buffers[buffer - 1].offset),
                              shape->stride};
    const sb_cuda_pick pick = {own, {executable->readback.memory, shape->stride}, own, sources, shape->width,
                               rows};
    sb_cuda_launch_pick(executable->weights->queue, &pick);
    return sb_cuda_status(cudaGetLastError(), error);
}
