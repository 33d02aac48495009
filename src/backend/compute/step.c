/* A step's arrays as one block for the device, and its shape. */
#include "backend/compute/executable.h"

#define PAGE_ENTRY_UNIT 1024U
#define BLOCK_UNIT 4U

/* A step leaves out the arrays that none of its ops reads. */
static uint32_t item(const uint32_t *array, size_t index) {
    return array ? array[index] : 0;
}

static void stage_rows(const sb_step *step, sb_cs_entry *entries) {
    for (uint32_t row = 0; row < step->rows; row++) {
        sb_cs_entry *entry = &entries[row];
        entry->indices[SB_BY_TOKEN] = item((const uint32_t *)step->tokens, row);
        entry->indices[SB_BY_POSITION] = item(step->positions, row);
        entry->indices[SB_BY_TOKEN_TYPE] = item(step->token_types, row);
        for (uint32_t axis = 0; axis < SB_ROPE_AXES; axis++) {
            entry->coordinates[axis] = item(step->coordinates, (size_t)row * SB_ROPE_AXES + axis);
            entry->group_coordinates[axis] = item(step->group_coordinates, (size_t)row * SB_ROPE_AXES + axis);
        }
    }
    for (uint32_t output = 0; output < step->outputs; output++)
        entries[output].output_row = item(step->output_rows, output);
}

static void stage_class(const sb_step *step, sb_cache_class cache_class, uint32_t table_start,
                        sb_gpu_shape *shape, sb_cs_entry *entries) {
    const sb_page_table table = step->tables[cache_class];
    uint32_t runs = 0, blocks = 0;
    for (sb_gpu_run run = {.sequence = step->sequences}; sb_gpu_next_run(step, &run);) {
        const sb_cached_keys keys = run.sequence->keys[cache_class];
        entries[runs++].run = (sb_cs_run){run.first_row,
                                          run.rows,
                                          step->positions[run.first_row],
                                          keys.count - 1,
                                          run.sequence->last_seen,
                                          .page_start = table_start + keys.first_entry};
        for (uint32_t row = run.first_row; row < run.first_row + run.rows; row++) {
            /* Rows that store no keys may have no page. */
            const uint32_t place = keys.first_entry + step->positions[row] / SB_BLOCK_KEYS;
            entries[row].page = cache_class == SB_CACHE_RECURRENT ? table_start + keys.first_entry
                                : place < table.entries           ? table.pages[place]
                                                                  : 0;
            entries[row].last_position = keys.count - 1;
            entries[row].last_seen = run.sequence->last_seen;
        }
        shape->longest_run = SB_MAX(shape->longest_run, run.rows);
        blocks = SB_MAX(blocks, SB_DIVIDE_UP(keys.count, SB_BLOCK_KEYS));
    }
    shape->blocks[cache_class] =
        blocks > SB_CS_MOST_WALKED_BLOCKS ? sb_gpu_round_blocks(blocks, BLOCK_UNIT) : blocks;
}

static void stage_pictures(const sb_step *step, sb_gpu_shape *shape, sb_cs_entry *entries) {
    for (uint32_t i = 0; i < step->sequence_count; i++) {
        const sb_step_sequence *picture = &step->sequences[i];
        for (uint32_t row = picture->first_row; row < sb_end_row(picture); row++) {
            entries[row].extent = picture->extent;
            entries[row].picture = i;
        }
        entries[i].picture_start = picture->first_row;
        shape->longest_picture = SB_MAX(shape->longest_picture, picture->rows);
    }
    shape->pictures = step->sequence_count;
}

void sb_cs_stage_step(const sb_step *step, const sb_limits *limits, sb_gpu_shape *shape, uint8_t *staged) {
    uint32_t *pages = (uint32_t *)(staged + sb_cs_entries_offset(shape, SB_CACHE_CLASSES));
    uint32_t used = 0, room = 0;
    stage_rows(step, (sb_cs_entry *)staged);
    if (shape->needs & SB_GPU_EXTENTS)
        stage_pictures(step, shape, (sb_cs_entry *)staged);
    for (sb_cache_class cache_class = 0; cache_class < SB_CACHE_CLASSES; cache_class++) {
        if (!sb_gpu_needs_class(shape, cache_class))
            continue;
        sb_cs_entry *entries = (sb_cs_entry *)(staged + sb_cs_entries_offset(shape, cache_class));
        if (cache_class)
            stage_rows(step, entries);
        stage_class(step, cache_class, sb_gpu_append_table(step->tables[cache_class], pages, &used), shape,
                    entries);
        room += (uint32_t)sb_table_capacity(limits, cache_class);
    }
    shape->page_entries = SB_MIN(SB_ROUND_UP(used, PAGE_ENTRY_UNIT), room);
}
