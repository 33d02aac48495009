/* A step as every GPU sees it: its shape, its runs of rows, and its page tables. */
#ifndef SB_BACKEND_GPU_STEP_H
#define SB_BACKEND_GPU_STEP_H

#include "base/sizes.h"
#include "program/program.h"

/* The parts of a step that are staged only for the ops that read them. The lowest bits are cache classes. */
enum {
    SB_GPU_ANY_CLASS = (1 << SB_CACHE_CLASSES) - 1,
    SB_GPU_COORDINATES = 1 << SB_CACHE_CLASSES,
    SB_GPU_EXTENTS = 2 << SB_CACHE_CLASSES,
    SB_GPU_PICTURES = 4 << SB_CACHE_CLASSES, /* where each starts and ends */
    SB_GPU_GROUPS = 8 << SB_CACHE_CLASSES    /* how many a sequence has for sparse attention */
};

/* All that a step's launches depend on. The rest is data, so steps of one shape replay one recording. */
typedef struct sb_gpu_shape {
    uint32_t first_op, end_op, needs;
    uint32_t rows, outputs, runs;
    sb_adapter_set idle_adapters;

    /* A back end sets those that its launches depend on, rounded so that they seldom change. */
    uint32_t page_entries;
    uint32_t longest_run;
    uint32_t short_texts; /* whether the runs see few keys on average */
    uint32_t most_groups;
    uint32_t pictures, longest_picture;
    uint32_t blocks[SB_CACHE_CLASSES];    /* of keys, in the longest sequence */
    uint32_t deep_rows[SB_CACHE_CLASSES]; /* how many such sequences a decoding step's work amounts to */
} sb_gpu_shape;

static inline bool sb_gpu_needs_class(const sb_gpu_shape *shape, sb_cache_class cache_class) {
    return shape->needs >> cache_class & 1;
}

/* A run is up to this many adjacent rows of one sequence, which attention takes together. */
#define SB_GPU_RUN_ROWS 64U

typedef struct sb_gpu_run {
    const sb_step_sequence *sequence;
    uint32_t first_row, rows;
} sb_gpu_run;

/* Advances a run that started as {step->sequences}. Returns false after the last. */
static inline bool sb_gpu_next_run(const sb_step *step, sb_gpu_run *run) {
    run->first_row += run->rows;
    if (run->first_row == step->rows)
        return false;
    run->sequence += run->first_row == sb_end_row(run->sequence);
    run->rows = SB_MIN(sb_end_row(run->sequence) - run->first_row, SB_GPU_RUN_ROWS);
    return true;
}

/* Rounds a count of blocks up, so that a growing sequence seldom needs a new recording. */
static inline uint32_t sb_gpu_round_blocks(uint32_t blocks, uint32_t least_unit) {
    return SB_ROUND_UP(blocks, blocks <= 64 ? least_unit : 32U);
}

/* Appends a class's page table to the `*entries` in `pages`, and returns where it starts. Kernels get one
 * list for all classes, so that a table's length moves no address in a recording. */
static inline uint32_t sb_gpu_append_table(sb_page_table table, uint32_t *pages, uint32_t *entries) {
    if (table.entries)
        memcpy(pages + *entries, table.pages, table.entries * sizeof *pages);
    *entries += table.entries;
    return *entries - table.entries;
}

#endif
