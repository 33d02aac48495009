/* A step's arrays as one block for the device, and its shape. */
#include "backend/vulkan/executable.h"

#define RUN_ROWS 64U
#define PAGE_ENTRY_UNIT 1024U

/* A program leaves out the arrays that none of its ops reads. */
static uint32_t item(const uint32_t *array, size_t index) {
    return array ? array[index] : 0;
}

static void fill_rows(const sb_step *step, sb_vk_entry *entries) {
    for (uint32_t row = step->rows; row--;) {
        sb_vk_entry *entry = &entries[row];
        entry->indices[SB_BY_TOKEN] = item((const uint32_t *)step->tokens, row);
        entry->indices[SB_BY_POSITION] = item(step->positions, row);
        entry->indices[SB_BY_TOKEN_TYPE] = item(step->token_types, row);
        for (uint32_t axis = 0; axis < SB_ROPE_AXES; axis++)
            entry->coordinates[axis] = item(step->coordinates, (size_t)row * SB_ROPE_AXES + axis);
        const bool continues =
            row + 1 < step->rows && item(step->page_starts, row + 1) == item(step->page_starts, row);
        entry->last_position = continues ? entry[1].last_position : entry->indices[SB_BY_POSITION];
        entry->last_cross_key = step->cross_keys - 1;
        entry->extent = item(step->extents, row);
    }
}

static void find_runs(const sb_step *step, sb_vk_entry *entries, sb_vk_shape *shape) {
    sb_vk_run *run = NULL;
    for (uint32_t row = 0; row < step->rows; row++) {
        const sb_vk_run next = {.first = row,
                                .position = entries[row].indices[SB_BY_POSITION],
                                .last_position = entries[row].last_position,
                                .page_start = item(step->page_starts, row),
                                .cross_page_start = item(step->cross_page_starts, row)};
        if (!run || run->count == RUN_ROWS || run->page_start != next.page_start ||
            run->cross_page_start != next.cross_page_start) {
            run = &entries[shape->runs++].run;
            *run = next;
        }
        run->count++;
        /* Rows that store no keys may have no page. */
        const uint32_t place = next.page_start + next.position / SB_BLOCK_KEYS;
        entries[row].page = place < step->page_entries ? step->pages[place] : 0;
        shape->longest_run = SB_MAX(shape->longest_run, run->count);
        shape->blocks = SB_MAX(shape->blocks, next.last_position / SB_BLOCK_KEYS + 1);
    }
    /* Coarse, so that a growing sequence seldom needs a new recording. */
    if (shape->blocks > 2)
        shape->blocks = SB_ROUND_UP(shape->blocks, shape->blocks <= 64 ? 4U : 32U);
}

static void find_pictures(const sb_step *step, sb_vk_entry *entries, sb_vk_shape *shape) {
    for (uint32_t first = 0, rows; first < step->rows; first += rows) {
        rows = sb_picture_rows(step, first);
        for (uint32_t row = first; row < first + rows; row++)
            entries[row].picture = shape->pictures;
        entries[shape->pictures++].picture_start = first;
        shape->longest_picture = SB_MAX(shape->longest_picture, rows);
    }
}

sb_vk_shape sb_vk_pack_step(const sb_step *step, const sb_limits *limits, uint8_t *packed) {
    sb_vk_entry *entries = (sb_vk_entry *)packed;
    sb_vk_shape shape = {.rows = step->rows,
                         .outputs = step->outputs,
                         .page_entries =
                             SB_MIN(SB_ROUND_UP(step->page_entries, PAGE_ENTRY_UNIT), limits->page_entries),
                         .cross_blocks = SB_DIVIDE_UP(step->cross_keys, SB_BLOCK_KEYS)};
    fill_rows(step, entries);
    for (uint32_t output = 0; output < step->outputs; output++)
        entries[output].output_row = item(step->output_rows, output);
    if (step->page_entries && step->pages) {
        memcpy(packed + sb_vk_pages_offset(step->rows, step->outputs), step->pages,
               step->page_entries * sizeof *step->pages);
        find_runs(step, entries, &shape);
    }
    if (step->extents && step->positions)
        find_pictures(step, entries, &shape);
    return shape;
}
