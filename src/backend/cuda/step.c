/* A step's arrays as one block of words for the GPU, and the choice of attention kernels. */
#include "backend/cuda/host.h"

#define MOST_SPLIT_ROWS 128
#define MOST_SPLIT_BLOCKS 8192
/* Walking this many blocks takes less time than a second kernel. */
#define MOST_UNSPLIT_BLOCKS 3

/* Coarse, so that a growing sequence seldom needs a new graph. */
static uint32_t round_blocks(uint32_t blocks) {
    return SB_ROUND_UP(blocks, blocks <= 64 ? 8U : 32U);
}

uint32_t sb_cuda_split_capacity(const sb_limits *limits) {
    const uint64_t wanted = (uint64_t)SB_MIN(limits->rows, MOST_SPLIT_ROWS) * round_blocks(limits->pages);
    return (uint32_t)SB_MIN(wanted, MOST_SPLIT_BLOCKS);
}

sb_cuda_step_layout sb_cuda_lay_out_step(sb_cuda_shape shape) {
    sb_cuda_step_layout layout = {.runs = 0, .tokens = shape.runs * sizeof(sb_cuda_run) / sizeof(uint32_t)};
    layout.positions = layout.tokens + shape.rows;
    layout.token_types = layout.positions + shape.rows;
    layout.page_starts = layout.token_types + shape.rows;
    layout.output_rows = layout.page_starts + shape.rows;
    layout.pages = layout.output_rows + shape.outputs;
    return layout;
}

static uint32_t find_runs(const sb_step *step, sb_cuda_run *runs) {
    uint32_t count = 0;
    for (uint32_t row = 0; row < step->rows; row++) {
        if (!row || step->page_starts[row] != step->page_starts[row - 1] ||
            runs[count - 1].rows == SB_RUN_ROWS)
            runs[count++] = (sb_cuda_run){row, 0, sb_last_position(step, row)};
        runs[count - 1].rows++;
    }
    return count;
}

static void describe_decoding(const sb_step *step, uint32_t capacity, sb_cuda_shape *shape) {
    uint64_t total = 0;
    uint32_t deepest = 1;
    for (uint32_t row = 0; row < step->rows; row++) {
        const uint32_t blocks = step->positions[row] / SB_BLOCK_KEYS + 1;
        total += blocks;
        deepest = SB_MAX(deepest, blocks);
    }
    shape->deep_rows = 1;
    while ((uint64_t)2 * shape->deep_rows * deepest <= total)
        shape->deep_rows *= 2;
    if (deepest > MOST_UNSPLIT_BLOCKS && (uint64_t)round_blocks(deepest) * step->rows <= capacity)
        shape->split_blocks = round_blocks(deepest);
}

/* A program leaves out the arrays that none of its ops reads. */
static void copy_words(uint32_t *words, const void *source, size_t count) {
    if (source)
        memcpy(words, source, count * sizeof *words);
}

sb_cuda_shape sb_cuda_pack_step(const sb_step *step, uint32_t split_capacity, uint32_t *words) {
    sb_cuda_shape shape = {.rows = step->rows, .outputs = step->outputs};
    if (step->page_entries)
        shape.runs = find_runs(step, (sb_cuda_run *)words);
    if (shape.runs == step->rows)
        describe_decoding(step, split_capacity, &shape);
    const sb_cuda_step_layout layout = sb_cuda_lay_out_step(shape);
    copy_words(words + layout.tokens, step->tokens, step->rows);
    copy_words(words + layout.positions, step->positions, step->rows);
    copy_words(words + layout.token_types, step->token_types, step->rows);
    copy_words(words + layout.page_starts, step->page_starts, step->rows);
    copy_words(words + layout.output_rows, step->output_rows, step->outputs);
    copy_words(words + layout.pages, step->pages, step->page_entries);
    return shape;
}
