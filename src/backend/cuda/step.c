/* A step's arrays as one block of words for the GPU, and the choice of attention kernels. */
#include "backend/cuda/host.h"

#define MOST_SPLIT_ROWS 128
#define MOST_SPLIT_BLOCKS 8192
/* From this many keys on, attention gains more from a third thread block on each multiprocessor than from
 * being fused with quantizing. */
#define SHORT_TEXT_KEYS 512

#define BLOCK_UNIT 8

_Static_assert(SB_RUN_ROWS == SB_GPU_RUN_ROWS, "the kernels take one run in a block");

uint32_t sb_cuda_split_capacity(const sb_program *program) {
    uint32_t pages = 0;
    for (size_t i = 0; i < program->cache_count; i++)
        pages = SB_MAX(pages, program->caches[i].key_heads ? program->caches[i].pages : 0);
    const uint64_t wanted =
        (uint64_t)SB_MIN(program->limits.rows, MOST_SPLIT_ROWS) * sb_gpu_round_blocks(pages, BLOCK_UNIT);
    return (uint32_t)SB_MIN(wanted, MOST_SPLIT_BLOCKS);
}

uint32_t sb_cuda_round_groups(uint32_t pages) {
    uint32_t rounded = 2;
    while (rounded < pages)
        rounded *= 2;
    return rounded * SB_BLOCK_GROUPS;
}

/* An indexer needs those of its groups too. */
static size_t sets_of_coordinates(const sb_gpu_shape *shape) {
    return !(shape->needs & SB_GPU_COORDINATES) ? 0 : shape->needs & SB_GPU_GROUPS ? 2 : 1;
}

sb_cuda_step_layout sb_cuda_lay_out_step(const sb_gpu_shape *shape) {
    const size_t rows = shape->rows, runs = shape->runs * sizeof(sb_cuda_run) / sizeof(uint32_t);
    const bool cross = sb_gpu_needs_class(shape, SB_CACHE_CROSS);
    sb_cuda_step_layout layout = {.runs[SB_CACHE_PAGED] = 0, .tokens = runs};
    layout.positions = layout.tokens + rows;
    layout.token_types = layout.positions + rows;
    layout.page_starts[SB_CACHE_PAGED] = layout.token_types + rows;
    layout.output_rows = layout.page_starts[SB_CACHE_PAGED] + rows;
    layout.extents = layout.output_rows + shape->outputs;
    layout.coordinates = layout.extents + (shape->needs & SB_GPU_EXTENTS ? rows : 0);
    layout.runs[SB_CACHE_CROSS] = layout.coordinates + sets_of_coordinates(shape) * rows * SB_ROPE_AXES;
    layout.last_cross_keys = layout.runs[SB_CACHE_CROSS] + (cross ? runs : 0);
    layout.page_starts[SB_CACHE_CROSS] = layout.last_cross_keys + (cross ? rows : 0);
    layout.pages = layout.page_starts[SB_CACHE_CROSS] + (cross ? rows : 0);
    for (sb_cache_class later = SB_CACHE_CROSS + 1; later < SB_CACHE_CLASSES; later++) {
        layout.runs[later] = layout.pages;
        layout.page_starts[later] = layout.runs[later] + runs;
        layout.pages += sb_gpu_needs_class(shape, later) ? runs + rows : 0;
    }
    return layout;
}

/* A step leaves out the arrays that none of its ops reads. */
static void copy_words(uint32_t *words, const void *source, size_t count) {
    if (source)
        memcpy(words, source, count * sizeof *words);
}

/* The kernels look up by row what a step gives by sequence. */
static void fill_rows(uint32_t *words, sb_gpu_run run, uint32_t value) {
    words[run.first_row] = value; /* decoding's runs have one row, and so skip the loop's vector set-up */
    for (size_t i = 1; i < run.rows; i++)
        words[run.first_row + i] = value;
}

/* Decoding kernels take steps in which every row is a sequence of its own. */
static void describe_decoding(const sb_step *step, sb_cache_class cache_class, uint32_t capacity,
                              sb_gpu_shape *shape) {
    uint64_t total = 0;
    uint32_t deepest = 1, deep_rows = 1;
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const uint32_t blocks = SB_DIVIDE_UP(step->sequences[i].keys[cache_class].count, SB_BLOCK_KEYS);
        total += blocks;
        deepest = SB_MAX(deepest, blocks);
    }
    while ((uint64_t)2 * deep_rows * deepest <= total)
        deep_rows *= 2;
    shape->deep_rows[cache_class] = deep_rows;
    const uint32_t blocks = sb_gpu_round_blocks(deepest, BLOCK_UNIT);
    if (deepest > SB_CUDA_MOST_UNSPLIT_BLOCKS && (uint64_t)blocks * step->rows <= capacity)
        shape->blocks[cache_class] = blocks;
}

/* Returns the sum of the keys that the runs see. */
static uint64_t stage_class(const sb_step *step, sb_cache_class cache_class, uint32_t table_start,
                            const sb_cuda_step_layout *layout, uint32_t *words) {
    sb_cuda_run *runs = (sb_cuda_run *)(words + layout->runs[cache_class]);
    uint64_t total = 0;
    for (sb_gpu_run run = {.sequence = step->sequences}; sb_gpu_next_run(step, &run);) {
        const sb_cached_keys keys = run.sequence->keys[cache_class];
        *runs++ = (sb_cuda_run){run.first_row, run.rows, keys.count - 1, run.sequence->last_seen};
        fill_rows(words + layout->page_starts[cache_class], run, table_start + keys.first_entry);
        if (cache_class == SB_CACHE_CROSS)
            fill_rows(words + layout->last_cross_keys, run, keys.count - 1);
        total += keys.count;
    }
    return total;
}

size_t sb_cuda_stage_step(const sb_step *step, uint32_t split_capacity, sb_gpu_shape *shape,
                          uint32_t *words) {
    const sb_cuda_step_layout layout = sb_cuda_lay_out_step(shape);
    copy_words(words + layout.tokens, step->tokens, step->rows);
    copy_words(words + layout.positions, step->positions, step->rows);
    copy_words(words + layout.token_types, step->token_types, step->rows);
    copy_words(words + layout.output_rows, step->output_rows, step->outputs);
    for (size_t i = 0, count = (size_t)step->rows * SB_ROPE_AXES; i < sets_of_coordinates(shape); i++)
        copy_words(words + layout.coordinates + i * count, i ? step->group_coordinates : step->coordinates,
                   count);
    for (sb_gpu_run run = {.sequence = step->sequences};
         shape->needs & SB_GPU_EXTENTS && sb_gpu_next_run(step, &run);)
        fill_rows(words + layout.extents, run, run.sequence->extent);
    for (uint32_t i = 0; shape->needs & SB_GPU_GROUPS && i < step->sequence_count; i++) {
        const uint32_t pages = SB_DIVIDE_UP(step->sequences[i].keys[SB_CACHE_PAGED].count, SB_BLOCK_KEYS);
        shape->most_groups = SB_MAX(shape->most_groups, sb_cuda_round_groups(pages));
    }
    uint32_t entries = 0;
    for (sb_cache_class cache_class = 0; cache_class < SB_CACHE_CLASSES; cache_class++) {
        if (!sb_gpu_needs_class(shape, cache_class))
            continue;
        const uint32_t start = sb_gpu_append_table(step->tables[cache_class], words + layout.pages, &entries);
        const uint64_t keys = stage_class(step, cache_class, start, &layout, words);
        if (shape->runs == step->rows && cache_class != SB_CACHE_RECURRENT)
            describe_decoding(step, cache_class, split_capacity, shape);
        else if (cache_class == SB_CACHE_PAGED)
            shape->short_texts = keys < (uint64_t)shape->runs * SHORT_TEXT_KEYS;
    }
    return layout.pages + entries;
}
