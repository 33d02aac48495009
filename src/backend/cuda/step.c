/* A step's arrays as one block of words for the GPU, and the choice of attention kernels. */
#include "backend/cuda/host.h"

#define MOST_SPLIT_ROWS 128
#define MOST_SPLIT_BLOCKS 8192
/* Walking this many blocks takes less time than a second kernel. */
#define MOST_UNSPLIT_BLOCKS 3
/* From this many on, attention gains more from a third block on each multiprocessor than from joining. */
#define SHORT_TEXT_KEYS 512

/* Coarse, so that a growing sequence seldom needs a new graph. */
static uint32_t round_blocks(uint32_t blocks) {
    return SB_ROUND_UP(blocks, blocks <= 64 ? 8U : 32U);
}

uint8_t sb_cuda_needs(const sb_op *op) {
    if (op->kind == SB_OP_ATTENTION)
        return !op->attention.keys ? SB_CUDA_CROSS
                                   : (op->attention.rope.axis_pairs[0] ? SB_CUDA_COORDINATES : 0);
    if (op->kind == SB_OP_CONV || op->kind == SB_OP_DEPTHWISE)
        return SB_CUDA_EXTENTS;
    return op->kind == SB_OP_GROUP_NORM ? SB_CUDA_NO_GRAPH : 0;
}

uint32_t sb_cuda_split_capacity(const sb_program *program) {
    uint32_t pages = 0;
    for (size_t i = 0; i < program->cache_count; i++)
        pages = SB_MAX(pages, program->caches[i].pages);
    const uint64_t wanted = (uint64_t)SB_MIN(program->limits.rows, MOST_SPLIT_ROWS) * round_blocks(pages);
    return (uint32_t)SB_MIN(wanted, MOST_SPLIT_BLOCKS);
}

sb_cuda_step_layout sb_cuda_lay_out_step(sb_cuda_shape shape) {
    sb_cuda_step_layout layout = {.runs = 0, .tokens = shape.runs * sizeof(sb_cuda_run) / sizeof(uint32_t)};
    layout.positions = layout.tokens + shape.rows;
    layout.token_types = layout.positions + shape.rows;
    layout.page_starts = layout.token_types + shape.rows;
    layout.output_rows = layout.page_starts + shape.rows;
    layout.extents = layout.output_rows + shape.outputs;
    layout.coordinates = layout.extents + (shape.needs & SB_CUDA_EXTENTS ? shape.rows : 0);
    layout.cross_runs =
        layout.coordinates + (shape.needs & SB_CUDA_COORDINATES ? (size_t)shape.rows * SB_ROPE_AXES : 0);
    const bool cross = shape.needs & SB_CUDA_CROSS;
    layout.cross_positions = layout.cross_runs + (cross ? layout.tokens : 0);
    layout.cross_page_starts = layout.cross_positions + (cross ? shape.rows : 0);
    layout.pages = layout.cross_page_starts + (cross ? shape.rows : 0);
    return layout;
}

static uint32_t find_runs(const sb_step *step, sb_cuda_run *runs) {
    uint32_t count = 0;
    for (uint32_t row = 0, end = 0; row < step->rows; row = end) {
        while (end < step->rows && step->page_starts[end] == step->page_starts[row])
            end++;
        for (uint32_t first = row; first < end; first += SB_RUN_ROWS)
            runs[count++] = (sb_cuda_run){first, SB_MIN(end - first, SB_RUN_ROWS), step->positions[end - 1]};
    }
    return count;
}

static bool are_short(const sb_cuda_run *runs, uint32_t count) {
    uint64_t keys = 0;
    for (uint32_t i = 0; i < count; i++)
        keys += runs[i].last_position + 1;
    return keys < (uint64_t)count * SHORT_TEXT_KEYS;
}

static void describe_decoding(const uint32_t *positions, uint32_t rows, uint32_t capacity,
                              uint32_t *deep_rows, uint32_t *split_blocks) {
    uint64_t total = 0;
    uint32_t deepest = 1;
    for (uint32_t row = 0; row < rows; row++) {
        const uint32_t blocks = positions[row] / SB_BLOCK_KEYS + 1;
        total += blocks;
        deepest = SB_MAX(deepest, blocks);
    }
    *deep_rows = 1;
    while ((uint64_t)2 * *deep_rows * deepest <= total)
        *deep_rows *= 2;
    if (deepest > MOST_UNSPLIT_BLOCKS && (uint64_t)round_blocks(deepest) * rows <= capacity)
        *split_blocks = round_blocks(deepest);
}

/* A program leaves out the arrays that none of its ops reads. */
static void copy_words(uint32_t *words, const void *source, size_t count) {
    if (source)
        memcpy(words, source, count * sizeof *words);
}

static void pack_cross(const sb_step *step, uint32_t split_capacity, sb_cuda_shape *shape, uint32_t *words) {
    const sb_cuda_step_layout layout = sb_cuda_lay_out_step(*shape);
    const sb_cuda_run *runs = (const sb_cuda_run *)(words + layout.runs);
    sb_cuda_run *cross_runs = (sb_cuda_run *)(words + layout.cross_runs);
    for (uint32_t i = 0; i < shape->runs; i++)
        cross_runs[i] = (sb_cuda_run){runs[i].first_row, runs[i].rows, step->cross_keys - 1};
    for (uint32_t row = 0; row < step->rows; row++)
        words[layout.cross_positions + row] = step->cross_keys - 1;
    copy_words(words + layout.cross_page_starts, step->cross_page_starts, step->rows);
    if (shape->runs == step->rows)
        describe_decoding(words + layout.cross_positions, step->rows, split_capacity, &shape->cross_deep_rows,
                          &shape->cross_split_blocks);
}

sb_cuda_shape sb_cuda_pack_step(const sb_step *step, uint32_t needs, uint32_t split_capacity,
                                uint32_t *words) {
    sb_cuda_shape shape = {.rows = step->rows, .outputs = step->outputs, .needs = needs};
    if (step->page_entries)
        shape.runs = find_runs(step, (sb_cuda_run *)words);
    if (shape.runs == step->rows)
        describe_decoding(step->positions, step->rows, split_capacity, &shape.deep_rows, &shape.split_blocks);
    else
        shape.short_texts = are_short((const sb_cuda_run *)words, shape.runs);
    const sb_cuda_step_layout layout = sb_cuda_lay_out_step(shape);
    copy_words(words + layout.tokens, step->tokens, step->rows);
    copy_words(words + layout.positions, step->positions, step->rows);
    copy_words(words + layout.token_types, step->token_types, step->rows);
    copy_words(words + layout.page_starts, step->page_starts, step->rows);
    copy_words(words + layout.output_rows, step->output_rows, step->outputs);
    copy_words(words + layout.pages, step->pages, step->page_entries);
    if (needs & SB_CUDA_EXTENTS)
        copy_words(words + layout.extents, step->extents, step->rows);
    if (needs & SB_CUDA_COORDINATES)
        copy_words(words + layout.coordinates, step->coordinates, (size_t)step->rows * SB_ROPE_AXES);
    if (needs & SB_CUDA_CROSS)
        pack_cross(step, split_capacity, &shape, words);
    return shape;
}
