/* A program's memory on the device, and the commands that run its ops. */
#ifndef SB_BACKEND_VULKAN_EXECUTABLE_H
#define SB_BACKEND_VULKAN_EXECUTABLE_H

#include "backend/vulkan/stream.h"
#include "backend/vulkan/weights.h"

#define SB_VK_RECORDINGS 16

/* All that commands depend on. The rest of a step is data, so steps of one shape share a recording. */
typedef struct sb_vk_shape {
    uint32_t first_op;
    uint32_t end_op;
    uint32_t rows;
    uint32_t outputs;
    uint32_t page_entries; /* rounded up */
    uint32_t runs;
    uint32_t longest_run;
    uint32_t blocks; /* of the deepest row, rounded up */
    uint32_t cross_blocks;
    uint32_t pictures;
    uint32_t longest_picture;
} sb_vk_shape;

typedef struct sb_vk_replay {
    sb_vk_shape shape;
    sb_vk_recording recording;
    uint64_t last_use;
} sb_vk_replay;

/* Memory beside the buffers and caches. */
typedef enum sb_vk_extra {
    SB_VK_STEP, /* the entries, and after them the pages */
    SB_VK_FREQUENCIES,
    SB_VK_QUERIES,
    SB_VK_PARTIALS,
    SB_VK_ORDER,
    SB_VK_CHUNK_SUMS,
    SB_VK_MOMENTS,
    SB_VK_EXTRAS
} sb_vk_extra;

#define SB_VK_FREQUENCY_BYTES (SB_MAX_HEAD_WIDTH / 2 * sizeof(uint64_t)) /* for each attention op */

typedef struct sb_vk_executable {
    const sb_vk_weights *weights;
    const sb_program *program;
    sb_vk_stream stream;
    sb_vk_heap heap;
    sb_vk_place *places; /* of the buffers, then the caches, then the extras */
    sb_vk_block step;    /* the host's copy */
    sb_vk_replay replays[SB_VK_RECORDINGS];
    uint64_t runs;
} sb_vk_executable;

sb_status sb_vk_compile(void *loaded, const sb_program *program, void **handle, sb_error *error);
void sb_vk_release(void *handle);
sb_status sb_vk_run_step(void *handle, const sb_step *step, size_t first_op, size_t end_op, sb_error *error);
sb_status sb_vk_write(void *handle, sb_id buffer, uint32_t rows, const void *data, sb_error *error);
sb_status sb_vk_read(void *handle, sb_id buffer, uint32_t rows, const void **data, sb_error *error);

static inline sb_vk_place sb_vk_buffer_place(const sb_vk_executable *executable, sb_id buffer) {
    return executable->places[buffer - 1];
}

static inline sb_vk_place sb_vk_cache_place(const sb_vk_executable *executable, sb_id cache) {
    return executable->places[executable->program->buffer_count + cache - 1];
}

static inline sb_vk_place sb_vk_extra_place(const sb_vk_executable *executable, sb_vk_extra extra) {
    return executable->places[executable->program->buffer_count + executable->program->cache_count + extra];
}

static inline size_t sb_vk_pages_offset(uint32_t rows, uint32_t outputs) {
    return SB_MAX(rows, outputs) * sizeof(sb_vk_entry);
}

static inline uint32_t sb_vk_padded_head(uint32_t width) {
    return SB_ROUND_UP(width, SB_VK_HEAD_UNIT);
}

/* Writes the entries and the pages. The shape's ops are left to the caller. */
sb_vk_shape sb_vk_pack_step(const sb_step *step, const sb_limits *limits, uint8_t *packed);

/* The most pairs of a row and a block that an attention op leaves partials for. */
uint32_t sb_vk_partial_capacity(const sb_program *program, const sb_attention_op *op);

#define SB_VK_LEAST_TILE_ROWS 32U

/* The most tiles that routed rows can fill. */
static inline uint32_t sb_vk_routed_tiles(uint32_t rows, uint32_t experts, uint32_t tile_rows) {
    return rows / tile_rows + SB_MIN(experts, rows);
}

/* Records the copy of the step and the shape's ops. */
sb_status sb_vk_record(sb_vk_executable *executable, sb_vk_replay *replay, sb_error *error);

#endif
