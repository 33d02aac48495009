/* A model's forward pass as a flat list of ops, with the buffers and caches that they use. */
#ifndef SB_PROGRAM_PROGRAM_H
#define SB_PROGRAM_PROGRAM_H

#include "program/ngrams.h"
#include "program/step.h"

/* A step has a row for each token, and an output for each row whose logits are wanted. SB_FIXED has one
 * row in every step, so such a buffer always has `per_row` rows. */
typedef enum sb_domain { SB_ROWS, SB_OUTPUTS, SB_FIXED } sb_domain;

/* A buffer holds rows of f32 (int32 after argmax), or an operand, whose layout each back end chooses. One op
 * writes it, and only the step's rows and `width` columns. The padding may hold anything. */
typedef struct sb_buffer {
    sb_operand operand;
    sb_domain domain;
    uint32_t width;
    uint32_t stride;  /* in elements: a multiple of 32, but for sb_host_greys */
    uint32_t per_row; /* its rows for each of the domain's; at least 1, and 1 with choices */
    uint32_t choices; /* if set, row r * choices + c belongs to choice c of the domain's row r */
    uint32_t experts; /* how many there are to choose from */
    bool kept;        /* its memory is never reused */

    /* If set, a kept buffer has its memory only for these ops and its readers: it passes between devices. */
    uint32_t first_op, end_op;

    /* A view is part of its owner's memory, from this float on. Ops only read it. */
    sb_id owner;
    uint32_t offset;

    /* If set, it is this adapter's result plus the optional addend. A chain of such sums shares its memory.
     */
    sb_adapter_set adapter;
    sb_id addend;
} sb_buffer;

typedef struct sb_limits {
    uint32_t rows;
    uint32_t outputs;
    uint32_t pages;        /* in a cache that has no count of its own */
    uint32_t page_entries; /* in each of a step's tables of keys */
    uint32_t slots;        /* in each recurrent cache */
} sb_limits;

/* A sequence has a start and an end in the recurrent table, and each of its rows may be saved twice. */
static inline size_t sb_table_capacity(const sb_limits *limits, size_t cache_class) {
    return cache_class == SB_CACHE_RECURRENT ? (size_t)4 * SB_STATE_ENTRIES * limits->rows
                                             : limits->page_entries;
}

/* The entries of the tables of the first so many classes. */
static inline size_t sb_tables_capacity(const sb_limits *limits, size_t classes) {
    size_t entries = 0;
    while (classes)
        entries += sb_table_capacity(limits, --classes);
    return entries;
}

typedef struct sb_program {
    const sb_weights *weights;
    sb_limits limits;
    sb_op *ops;
    size_t op_count;
    size_t op_capacity;
    sb_buffer *buffers;
    size_t buffer_count;
    size_t buffer_capacity;
    sb_cache *caches;
    size_t cache_count;
    size_t cache_capacity;
    bool caches_grow; /* they have no pages until some are reserved */
    sb_ngram_lookup ngrams;
} sb_program;

static inline const sb_buffer *sb_buffer_of(const sb_program *program, sb_id id) {
    return &program->buffers[id - 1];
}

static inline sb_id sb_owner_of(const sb_program *program, sb_id id) {
    return id && sb_buffer_of(program, id)->owner ? sb_buffer_of(program, id)->owner : id;
}

static inline uint32_t sb_route_choices(const sb_program *program, const sb_route_op *op) {
    return sb_buffer_of(program, op->output)->width / 2;
}

static inline uint32_t sb_route_experts(const sb_program *program, const sb_route_op *op) {
    return op->scores ? sb_buffer_of(program, op->scores)->width : sb_route_choices(program, op);
}

static inline const sb_cache *sb_cache_of(const sb_program *program, sb_id id) {
    return &program->caches[id - 1];
}

static inline uint32_t sb_rows_of_buffer(const sb_buffer *buffer, uint32_t rows, uint32_t outputs) {
    const uint32_t count = buffer->domain == SB_ROWS ? rows : (buffer->domain == SB_OUTPUTS ? outputs : 1);
    return count * (buffer->choices ? buffer->choices : buffer->per_row);
}

/* An operand has room to start each expert's rows at a multiple of 16. */
static inline uint32_t sb_padded_rows(const sb_buffer *buffer, uint32_t rows) {
    return rows + 15 * (buffer->experts < rows ? buffer->experts : rows);
}

static inline uint32_t sb_row_capacity(const sb_program *program, const sb_buffer *buffer) {
    return sb_rows_of_buffer(buffer, program->limits.rows, program->limits.outputs);
}

static inline uint32_t sb_live_rows(const sb_step *step, const sb_buffer *buffer) {
    return sb_rows_of_buffer(buffer, step->rows, step->outputs);
}

/* With routes, a row that is not yet one for each choice is copied to each of its experts. */
static inline uint32_t sb_row_copies(const sb_program *program, const sb_quantize_op *op) {
    const bool spreads = op->input.routes && !sb_buffer_of(program, op->input.rows)->choices;
    return spreads ? sb_buffer_of(program, op->output)->choices : 1;
}

/* A back end's bytes for one key head in one page: two scales for each position, and codes of two bytes. */
typedef size_t sb_block_bytes(uint32_t head_width);

/* Gives those bytes in a narrow cache. */
static inline size_t sb_narrow_block_bytes(size_t block_bytes) {
    return block_bytes / 2 + SB_BLOCK_KEYS * sizeof(float);
}

/* The bytes of a cache's first pages, or of all if it has fewer. */
static inline size_t sb_cache_bytes(const sb_cache *cache, sb_block_bytes *block_bytes, uint32_t pages) {
    const size_t block = cache->slot_floats ? 0 : block_bytes(cache->head_width);
    const size_t page_bytes = cache->slot_floats
                                  ? cache->slot_floats * sizeof(float)
                                  : (cache->narrow ? sb_narrow_block_bytes(block) : block) * cache->key_heads;
    return page_bytes * (pages < cache->pages ? pages : cache->pages);
}

/* Recordings, drivers and the rest of the process need memory too. */
#define SB_HEADROOM_BYTES ((uint64_t)256 << 20)

/* Returns how many more pages of every cache of a class fit in the free bytes. `reserved` is by class. */
uint32_t sb_spare_pages(const sb_program *program, sb_block_bytes *block_bytes, sb_cache_class cache_class,
                        const uint32_t *reserved, uint64_t free_bytes);

/* Gives the op's field that names its cache, or NULL. */
sb_id *sb_op_cache(sb_op *op);

bool sb_program_has_states(const sb_program *program);

/* These two concern causal attention with a window. The second moves its caches to the window class. */
uint32_t sb_longest_window(const sb_program *program);
void sb_use_window_class(sb_program *program, uint32_t pages);

void sb_program_free(sb_program *program);

#endif
