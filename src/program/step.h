/* What changes from one run of a program to the next. */
#ifndef SB_PROGRAM_STEP_H
#define SB_PROGRAM_STEP_H

#include "program/caches.h"
#include "program/ops.h"

/* A sequence's rows are adjacent and have consecutive positions. */
typedef struct sb_step_sequence {
    uint32_t first_row;
    uint32_t rows;
    uint32_t extent;    /* see sb_picture */
    uint32_t last_seen; /* a position before the end of its rows, for attention that sees ahead */
    sb_cached_keys keys[SB_CACHE_CLASSES];
    sb_adapter_set idle_adapters; /* whose scales are zero for its rows */
} sb_step_sequence;

/* The caller has checked every id and count, and `rows` is at least 1. The sequences cover the rows in order.
 * They may read the same pages, but not store to them. Whatever no op of the run reads may be left zero. */
typedef struct sb_step {
    uint32_t rows;
    const int32_t *tokens;
    const uint32_t *positions;
    const uint32_t *token_types;       /* which text of a pair each row belongs to */
    const uint32_t *coordinates;       /* [row][SB_ROPE_AXES] */
    const uint32_t *group_coordinates; /* likewise, of the position at which an indexer's group starts */
    uint32_t outputs;
    const uint32_t *output_rows;
    uint32_t sequence_count;
    const sb_step_sequence *sequences;
    sb_page_table tables[SB_CACHE_CLASSES];
    sb_adapter_set idle_adapters; /* in all of its sequences */
    const bool *skipped_experts;  /* optional, by expert: those whose products a back end may leave out */
} sb_step;

static inline sb_cache_class sb_class_for(const sb_attention_op *op) {
    if (op->frees_pages)
        return SB_CACHE_WINDOW;
    return op->mode == SB_ATTEND_CROSS || op->mode == SB_ATTEND_STORE ? SB_CACHE_CROSS : SB_CACHE_PAGED;
}

static inline uint32_t sb_end_row(const sb_step_sequence *sequence) {
    return sequence->first_row + sequence->rows;
}

static inline const sb_step_sequence *sb_sequence_of(const sb_step *step, uint32_t row) {
    const sb_step_sequence *first = step->sequences;
    for (uint32_t count = step->sequence_count; count > 1; count -= count / 2)
        if (first[count / 2].first_row <= row)
            first += count / 2;
    return first;
}

static inline const uint32_t *sb_pages_of(const sb_step *step, const sb_step_sequence *sequence,
                                          sb_cache_class cache_class) {
    return step->tables[cache_class].pages + sequence->keys[cache_class].first_entry;
}

typedef struct sb_state_plan {
    const sb_saved_state *start, *saves;
} sb_state_plan;

static inline sb_state_plan sb_state_plan_of(const sb_step *step, const sb_step_sequence *sequence) {
    const sb_saved_state *table = (const sb_saved_state *)sb_pages_of(step, sequence, SB_CACHE_RECURRENT);
    const sb_state_plan plan = {table, table + 1};
    return plan;
}

/* Returns the last key that a row of this sequence sees. */
static inline uint32_t sb_last_key(const sb_attention_op *op, const sb_step *step,
                                   const sb_step_sequence *sequence, uint32_t row) {
    if (op->mode == SB_ATTEND_CAUSAL)
        return sb_last_causal_key(step->positions[row], op->sees_ahead ? sequence->last_seen : 0);
    return sb_farthest_key(step->positions[row], op->window, sequence->keys[sb_class_for(op)].count - 1);
}

/* Gives the group that is number `index` among those whose keys a row sees. `chosen` lists `count`. */
static inline uint32_t sb_seen_group(const float *chosen, uint32_t count, uint32_t position, uint32_t index) {
    return index < count ? (uint32_t)chosen[index] : position / SB_GROUP_KEYS;
}

static inline sb_tap_origin sb_tap_origin_in(const sb_step *step, const sb_taps *taps, uint32_t output_row) {
    const sb_step_sequence *picture = sb_sequence_of(step, output_row / taps->output_per_row);
    return sb_tap_origin_at(taps, picture->first_row, picture->extent, output_row);
}

static inline uint32_t sb_table_row(const sb_gather_op *op, const sb_step *step, uint32_t row) {
    if (op->index == SB_BY_TOKEN)
        return (uint32_t)step->tokens[row];
    return op->index == SB_BY_POSITION ? step->positions[row] : step->token_types[row];
}

/* Returns the position or coordinate by which a pair turns. */
static inline uint32_t sb_rope_place(const sb_rope *rope, const sb_step *step, uint32_t row, uint32_t pair) {
    if (!rope->axis_pairs[0])
        return step->positions[row];
    const uint32_t axis =
        sb_rope_axis(rope->axis_pairs[0], rope->axis_pairs[1], rope->pairs, rope->interleaved, pair);
    return step->coordinates[(size_t)row * SB_ROPE_AXES + axis];
}

/* Gives a step whose one row turns as the first of this row's group does. `start` holds that position. */
static inline sb_step sb_group_start(const sb_step *step, uint32_t row, const uint32_t *start) {
    sb_step first = *step;
    first.positions = start;
    first.coordinates = step->group_coordinates ? step->group_coordinates + (size_t)row * SB_ROPE_AXES : NULL;
    return first;
}

#endif
