/* Uploading weights. Threads pack one piece of a matrix while the piece before it is copied. */
#include "backend/cuda/host.h"
#include "base/memory.h"
#include "base/os/parallel.h"
#include "quant/codebook.h"

#include <stdlib.h>

#define STAGE_BYTES ((size_t)32 << 20)
#define TASK_BYTES ((size_t)256 << 10)

typedef struct uploader {
    cudaStream_t stream;
    uint32_t threads;
    size_t stage_bytes;
    uint8_t *stages; /* two, pinned */
    size_t turn;
} uploader;

typedef struct piece {
    const sb_matrix *matrix;
    const sb_cuda_matrix *packed;
    uint32_t first_tile;
    uint8_t *stage;
} piece;

static size_t slabs_bytes(const sb_cuda_matrix *packed) {
    return SB_ROUND_UP(SB_DIVIDE_UP(packed->rows, SB_SLAB_ROWS) * sb_cuda_tile_bytes(packed),
                       SB_PLAN_ALIGNMENT);
}

static size_t floats_bytes(size_t count) {
    return SB_ROUND_UP(count, SB_SPAN) * sizeof(float);
}

/* The first matrix of an encoding holds its codebook, after its slabs. */
static sb_id codebook_holder(const sb_weights *weights, sb_id id) {
    const sb_encoding *encoding = sb_weight_of(weights, id)->matrix.encoding;
    sb_id first = encoding->codebook ? 1 : id;
    while (sb_weight_of(weights, first)->matrix.encoding != encoding)
        first++;
    return first;
}

/* A streamed matrix starts with a table of its experts' places. */
static size_t table_bytes(const sb_weight *weight) {
    return weight->is_streamed ? SB_ROUND_UP(weight->experts * sizeof(void *), SB_PLAN_ALIGNMENT) : 0;
}

static size_t weight_bytes(const sb_weights *weights, sb_id id, const sb_cuda_matrix *packed) {
    const sb_weight *weight = sb_weight_of(weights, id);
    if (weight->values)
        return floats_bytes(weight->length);
    const sb_layout layout = weight->matrix.encoding->layout;
    return table_bytes(weight) + slabs_bytes(packed) +
           (SB_SCALES_ROWS(layout) ? floats_bytes(weight->matrix.rows) : 0) +
           (codebook_holder(weights, id) == id ? SB_CODEBOOK_BYTES(layout) : 0);
}

/* A streamed matrix has slabs for the rows of its cached experts. */
static sb_status describe(const sb_weight *weight, sb_cuda_matrix *packed, sb_error *error) {
    const sb_matrix *matrix = &weight->matrix;
    const sb_layout layout = sb_cuda_layout_of(weight);
    *packed = (sb_cuda_matrix){.scaling = SB_SCALING(layout),
                               .planes = sb_plane_count(layout),
                               .rows = weight->is_streamed ? matrix->rows / weight->experts * weight->cached
                                                           : matrix->rows,
                               .terms = sb_term_count(SB_HAS(layout, SB_WIDE_GROUPS), matrix->columns)};
    return sb_require_layout(matrix->encoding, SB_CUDA_PROPERTIES, "cuda", error);
}

size_t sb_cuda_weight_bytes(const sb_weight *weight) {
    sb_cuda_matrix packed = {0};
    if (!weight->values)
        describe(weight, &packed, NULL); /* loading reports an encoding that it lacks */
    sb_weight alone = *weight;           /* so that a codebook is counted with each matrix */
    return weight_bytes(&(sb_weights){.items = &alone, .count = 1}, 1, &packed);
}

static void pack_tile(void *context, size_t index) {
    const piece *work = context;
    sb_cuda_pack_tile(work->matrix, work->packed, work->first_tile + (uint32_t)index,
                      work->stage + index * sb_cuda_tile_bytes(work->packed));
}

static sb_status upload_slabs(uploader *up, const sb_matrix *matrix, const sb_cuda_matrix *packed,
                              uint8_t *target, sb_error *error) {
    const uint32_t tiles = SB_DIVIDE_UP(matrix->rows, SB_SLAB_ROWS);
    const uint32_t most = (uint32_t)(up->stage_bytes / sb_cuda_tile_bytes(packed));
    for (uint32_t first = 0; first < tiles; first += most) {
        const uint32_t count = SB_MIN(most, tiles - first), first_row = first * SB_SLAB_ROWS;
        const size_t bytes = count * sb_cuda_tile_bytes(packed);
        piece work = {matrix, packed, first, up->stages + up->turn++ % 2 * up->stage_bytes};
        sb_parallel_for((uint32_t)SB_MIN(up->threads, 1 + bytes / TASK_BYTES), count, pack_tile, &work);
        sb_matrix_evict(matrix, first_row, SB_MIN(count * SB_SLAB_ROWS, matrix->rows - first_row));
        SB_CUDA_TRY(cudaStreamSynchronize(up->stream)); /* frees the other stage for the next piece */
        SB_CUDA_TRY(cudaMemcpyAsync(target + first * sb_cuda_tile_bytes(packed), work.stage, bytes,
                                    cudaMemcpyHostToDevice, up->stream));
    }
    return SAMEBITS_OK;
}

static sb_status upload_row_scales(const uploader *up, const sb_matrix *matrix, uint8_t *target,
                                   sb_error *error) {
    float *scales = sb_allocate(matrix->rows, sizeof *scales, error);
    SB_TRY_MEMORY(scales);
    for (uint32_t row = 0; row < matrix->rows; row++)
        scales[row] = sb_matrix_row_scale(matrix, row);
    sb_matrix_evict(matrix, 0, matrix->rows);
    const cudaError_t result =
        cudaMemcpyAsync(target, scales, matrix->rows * sizeof *scales, cudaMemcpyHostToDevice, up->stream);
    free(scales); /* a copy from unpinned memory has read it by the time it returns */
    return sb_cuda_status(result, error);
}

static sb_status upload_codebook(const uploader *up, const sb_encoding *encoding, uint8_t *target,
                                 sb_error *error) {
    const size_t size = SB_CODEBOOK_BYTES(encoding->layout);
    int8_t *bytes = sb_allocate(size, 1, error);
    SB_TRY_MEMORY(bytes);
    sb_write_codebook(encoding, bytes);
    const cudaError_t result = cudaMemcpyAsync(target, bytes, size, cudaMemcpyHostToDevice, up->stream);
    free(bytes);
    return sb_cuda_status(result, error);
}

static sb_status upload_matrix(uploader *up, const sb_weights *weights, sb_id id, sb_cuda_weights *loaded,
                               uint8_t *target, sb_error *error) {
    const sb_weight *weight = sb_weight_of(weights, id);
    const sb_matrix *matrix = &weight->matrix;
    sb_cuda_matrix *packed = &loaded->items[id].matrix;
    uint8_t *after = target + table_bytes(weight) + slabs_bytes(packed);
    packed->slabs = target + table_bytes(weight);
    if (weight->is_streamed)
        packed->experts = (const uint8_t *const *)target;
    else
        SB_TRY(upload_slabs(up, matrix, packed, target, error));
    if (SB_SCALES_ROWS(matrix->encoding->layout)) {
        packed->row_scales = (const float *)after;
        return upload_row_scales(up, matrix, after, error);
    }
    if (!matrix->encoding->codebook)
        return SAMEBITS_OK;
    const sb_id holder = codebook_holder(weights, id);
    packed->codebook = holder == id ? after : loaded->items[holder].matrix.codebook;
    return holder == id ? upload_codebook(up, matrix->encoding, after, error) : SAMEBITS_OK;
}

static sb_status upload_vector(const sb_weight *weight, void *target, cudaStream_t stream, sb_error *error) {
    return sb_cuda_status(
        cudaMemcpyAsync(target, weight->values, floats_bytes(weight->length), cudaMemcpyHostToDevice, stream),
        error);
}

static sb_status upload_all(uploader *up, const sb_weights *weights, sb_cuda_weights *loaded, uint8_t *target,
                            sb_error *error) {
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        const sb_cuda_matrix *packed = &loaded->items[id].matrix;
        if (weight->values) {
            loaded->items[id].vector = (const float *)target;
            SB_TRY(upload_vector(weight, target, up->stream, error));
        } else {
            SB_TRY(upload_matrix(up, weights, id, loaded, target, error));
        }
        target += weight_bytes(weights, id, packed);
    }
    return sb_cuda_status(cudaStreamSynchronize(up->stream), error);
}

sb_status sb_cuda_load(sb_device *device, const sb_weights *weights, void **handle, sb_error *error) {
    sb_cuda_weights *loaded = *handle =
        sb_allocate(1, sizeof *loaded + (weights->count + 1) * sizeof(sb_cuda_weight), error);
    SB_TRY_MEMORY(loaded);
    loaded->queue = device->state;
    loaded->gpu = device->gpu;
    uploader up = {.stream = loaded->queue->stream, .threads = device->threads, .stage_bytes = 1};
    size_t total = SB_PLAN_ALIGNMENT, streaming_bytes;
    for (sb_id id = 1; id <= weights->count; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        sb_cuda_matrix *packed = &loaded->items[id].matrix;
        if (!weight->values) {
            SB_TRY(describe(weight, packed, error));
            const size_t wanted =
                SB_MAX(SB_MIN(slabs_bytes(packed), STAGE_BYTES), sb_cuda_tile_bytes(packed));
            up.stage_bytes = SB_MAX(up.stage_bytes, wanted);
        }
        total += weight_bytes(weights, id, packed);
    }
    SB_TRY(sb_cuda_plan_streaming(loaded, weights, &streaming_bytes, error));
    SB_TRY(sb_cuda_allocate(streaming_bytes + total, "the weights", &loaded->memory, error));
    SB_CUDA_TRY(cudaMallocHost((void **)&up.stages, 2 * up.stage_bytes));
    const sb_status status = upload_all(&up, weights, loaded, loaded->memory + streaming_bytes, error);
    cudaFreeHost(up.stages);
    return status == SAMEBITS_OK && loaded->streaming ? sb_cuda_start_streaming(loaded, weights, error)
                                                      : status;
}

void sb_cuda_unload(void *handle) {
    sb_cuda_weights *loaded = handle;
    sb_cuda_end_streaming(loaded->streaming);
    cudaFree(loaded->memory);
    free(loaded);
}

sb_status sb_cuda_reload(void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error) {
    const sb_cuda_weights *loaded = handle;
    for (sb_id id = first; id < end; id++) {
        const sb_weight *weight = sb_weight_of(weights, id);
        if (weight->values)
            SB_TRY(upload_vector(weight, (void *)loaded->items[id].vector, loaded->queue->stream, error));
    }
    return SAMEBITS_OK;
}
