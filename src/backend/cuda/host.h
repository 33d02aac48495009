/* The host side of the CUDA back end. */
#ifndef SB_BACKEND_CUDA_HOST_H
#define SB_BACKEND_CUDA_HOST_H

#include "backend/cuda/kernels.h"
#include "backend/gpu/executable.h"
#include "program/backend.h"

sb_status sb_cuda_status(cudaError_t result, sb_error *error);
#define SB_CUDA_TRY(call) SB_TRY(sb_cuda_status(call, error))

/* `purpose` completes "for ..." in the message when the memory is not there. */
sb_status sb_cuda_allocate(size_t bytes, const char *purpose, uint8_t **memory, sb_error *error);

/* ---- Devices ---- */

/* This is the context and GPU that a thread has current. Finding and restoring it work only once the runtime
 * has found a GPU. */
typedef struct sb_cuda_current {
    void *context;
    int gpu;
} sb_cuda_current;

sb_cuda_current sb_cuda_find_current(void);
void sb_cuda_restore_current(sb_cuda_current current);

uint32_t sb_cuda_count_gpus(void);

/* Settles the device's number, and refuses a GPU that is too old before a context is spent on it. */
sb_status sb_cuda_choose_gpu(sb_device *device, struct cudaDeviceProp *gpu, sb_error *error);

/* From here on, a function needs its GPU to be current and its handle to exist. cuda.c sees to both. */
sb_status sb_cuda_open(sb_device *device, const struct cudaDeviceProp *gpu, const char *isa, sb_error *error);
void sb_cuda_close(sb_device *device);
sb_status sb_cuda_measure_peak(sb_device *device, sb_peak peak, double *work, double *seconds,
                               sb_error *error);

/* ---- Weights ---- */

typedef struct sb_cuda_weight {
    sb_cuda_matrix matrix;
    const float *vector;
} sb_cuda_weight;

typedef struct sb_cuda_streaming sb_cuda_streaming;

typedef struct sb_cuda_weights {
    const sb_cuda_queue *queue;
    int gpu;
    uint8_t *memory;
    sb_cuda_streaming *streaming; /* NULL unless a matrix is streamed */
    sb_cuda_weight items[];       /* by id; all NULL for SB_NONE */
} sb_cuda_weights;

size_t sb_cuda_weight_bytes(const sb_weight *weight);
sb_status sb_cuda_load(sb_device *device, const sb_weights *weights, void **handle, sb_error *error);
void sb_cuda_unload(void *handle);
sb_status sb_cuda_reload(void *handle, const sb_weights *weights, sb_id first, sb_id end, sb_error *error);

static inline size_t sb_cuda_tile_bytes(const sb_cuda_matrix *packed) {
    return (size_t)packed->terms * sb_slab_bytes(packed->scaling, packed->planes);
}

/* Gives the layout of a matrix's slabs. */
sb_layout sb_cuda_layout_of(const sb_weight *weight);

/* Writes the slabs of one tile of rows. */
void sb_cuda_pack_tile(const sb_matrix *matrix, const sb_cuda_matrix *packed, uint32_t tile, uint8_t *slabs);

/* ---- Streamed experts ---- */

/* Planning gives the bytes that streaming needs at the start of the weights' memory. It starts once all else
 * is uploaded, and is ended even after a failure. */
sb_status sb_cuda_plan_streaming(sb_cuda_weights *loaded, const sb_weights *weights, size_t *bytes,
                                 sb_error *error);
sb_status sb_cuda_start_streaming(sb_cuda_weights *loaded, const sb_weights *weights, sb_error *error);
void sb_cuda_end_streaming(sb_cuda_streaming *self);

/* Call this between the upload of a step and its kernels. `self` may be NULL. */
sb_status sb_cuda_let_experts_follow(const sb_cuda_streaming *self, sb_error *error);

sb_status sb_cuda_stream(void *handle, uint32_t layer, sb_error *error);
sb_status sb_cuda_swap_experts(void *handle, uint32_t layer, uint32_t admitted, uint32_t evicted,
                               sb_error *error);

/* ---- Steps ---- */

/* The layout says where a step's arrays lie among its words. Those that the ops do not need take no room. The
 * page list comes last, as only its length is not in the shape. */
typedef struct sb_cuda_step_layout {
    size_t tokens, positions, token_types, output_rows, extents, coordinates;
    size_t runs[SB_CACHE_CLASSES], page_starts[SB_CACHE_CLASSES];
    size_t last_cross_keys, pages;
} sb_cuda_step_layout;

sb_cuda_step_layout sb_cuda_lay_out_step(const sb_gpu_shape *shape);

/* Fills `words` and completes the shape. Returns how many words the GPU needs. */
size_t sb_cuda_stage_step(const sb_step *step, uint32_t split_capacity, sb_gpu_shape *shape, uint32_t *words);

/* Walking this many blocks of keys takes less time than a second kernel to fold them. */
#define SB_CUDA_MOST_UNSPLIT_BLOCKS 3

/* Returns room for an indexer's groups in so many pages, rounded so that it seldom changes. */
uint32_t sb_cuda_round_groups(uint32_t pages);

/* Returns the most pairs of a row and a block of keys that decoding may compute side by side. */
uint32_t sb_cuda_split_capacity(const sb_program *program);

/* ---- Executables ---- */

typedef enum sb_cuda_scratch {
    SB_CUDA_MOMENTS,
    SB_CUDA_STEP,
    SB_CUDA_QUERY_CODES,
    SB_CUDA_QUERY_SCALES,
    SB_CUDA_PARTIALS,
    SB_CUDA_CANDIDATES,
    SB_CUDA_ORDER,
    SB_CUDA_SCORES,
    SB_CUDA_NORMALIZED,
    SB_CUDA_WIDENED,
    SB_CUDA_SCRATCH_RANGES
} sb_cuda_scratch;

typedef struct sb_cuda_cache {
    uint8_t *pages;
    size_t bytes;
} sb_cuda_cache;

/* Rows that travel to the host on a stream of their own, while the next step runs. */
typedef struct sb_cuda_aside {
    cudaStream_t stream;
    uint8_t *on_gpu; /* NULL if the GPU had no room, and then the rows travel at once */
    void *on_host;   /* pinned */
    size_t bytes, capacity;
} sb_cuda_aside;

typedef struct sb_cuda_pinned {
    void *memory;
    size_t bytes;
} sb_cuda_pinned;

typedef struct sb_cuda_executable {
    sb_gpu_executable common;
    const sb_cuda_weights *weights;
    uint8_t *memory;
    sb_cuda_cache *caches; /* by id - 1 */
    uint32_t split_capacity;
    size_t most_slots; /* of any op with routes */
    uint32_t *readers; /* by buffer: the ops that read it, and the host if it is kept */
    uint32_t *step_words;
    sb_cuda_pinned readback, outbox;
    size_t outbox_used; /* by copies that may still wait in the stream */
    sb_cuda_aside aside;
    cudaEvent_t was_read; /* made when it is first needed */
    cudaGraphExec_t graphs[SB_GPU_REPLAYS];
} sb_cuda_executable;

sb_status sb_cuda_compile(void *loaded, const sb_program *program, void **handle, sb_error *error);
void sb_cuda_release(void *handle);
sb_status sb_cuda_reserve(void *handle, sb_cache_class cache_class, uint32_t pages, sb_error *error);
size_t sb_cuda_block_bytes(uint32_t head_width);
sb_status sb_cuda_count_spare_pages(void *handle, sb_cache_class cache_class, uint32_t *pages,
                                    sb_error *error);
sb_status sb_cuda_run_step(void *handle, const sb_step *step, size_t first_op, size_t end_op,
                           sb_error *error);
sb_status sb_cuda_write(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error);
sb_status sb_cuda_read(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error);
sb_status sb_cuda_read_and_run(void *handle, sb_early_reads *reads, const sb_step *step, size_t first_op,
                               size_t end_op, sb_error *error);
sb_status sb_cuda_patch(void *handle, sb_id buffer, uint32_t rows, const bool *wanted, const void *data,
                        sb_error *error);

sb_status sb_cuda_draw(void *handle, const sb_draws *draws, sb_error *error);
sb_status sb_cuda_set_aside(void *handle, sb_id buffer, uint32_t first_row, uint32_t rows, sb_error *error);
sb_status sb_cuda_read_aside(void *handle, sb_id buffer, const void **data, sb_error *error);
void sb_cuda_free_aside(sb_cuda_aside *aside);

/* Whether one kernel may read an op's inputs while it writes the outputs of the next. */
bool sb_cuda_fuses_next(const sb_program *program, size_t index);

/* Gives the scratch in which a step of so many tokens widens the op's FP8 matrices, or 0 if it does not. */
size_t sb_cuda_widened_bytes(const sb_cuda_weights *weights, const sb_matmul_op *op, uint32_t tokens);

size_t sb_cuda_moment_floats(const sb_program *program, const sb_group_norm_op *op);

/* Queues the kernels for a step that is already staged. */
cudaError_t sb_cuda_launch_ops(const sb_cuda_executable *executable, const sb_step *step,
                               const sb_gpu_shape *shape);

#endif
