/* A runner owns a program on its device, and the step that the program runs next. Tasks reach a back end only
 * through it, and name only ops and buffers, so they need not know where those are. */
#ifndef SB_RUNTIME_RUNNER_H
#define SB_RUNTIME_RUNNER_H

#include "base/sizes.h"
#include "program/builder.h"
#include "runtime/ngrams.h"
#include "runtime/weights.h"

/* It starts zeroed, and must not move once it is compiled. */
typedef struct sb_runner {
    sb_program program;
    const sb_device *device;
    void *executable; /* NULL until the program is compiled */
    bool has_states;

    /* The step points into these arrays. A caller may overwrite the tokens, their types and the outputs that
     * it has added, and must write the coordinates of every row if the program reads them. */
    sb_step step;
    int32_t *tokens;
    uint32_t *coordinates, *group_coordinates, *output_rows, *positions, *token_types;
    uint32_t *pages[SB_CACHE_CLASSES];
    sb_step_sequence *sequences;
    sb_ngram_step ngrams;
} sb_runner;

/* Releases what the runner held, and gives a builder for a new program. A failure is the builder's status. */
sb_builder sb_runner_record(sb_runner *runner, const sb_weights *weights, sb_limits limits, sb_error *error);

/* After a failure the program stays recorded, so the caller may free memory and try again. */
sb_status sb_runner_compile(sb_runner *runner, const sb_loaded_weights *weights, const sb_builder *builder);
void sb_runner_release(sb_runner *runner);

/* Whether it is compiled, and for steps of at least so many rows, outputs and pages. */
bool sb_runner_fits(const sb_runner *runner, sb_limits limits);

/* For a program whose caches grow. Each has the contract of the back end's function. */
sb_status sb_runner_reserve(const sb_runner *runner, sb_cache_class cache_class, uint32_t pages,
                            sb_error *error);
sb_status sb_runner_count_spare_pages(const sb_runner *runner, sb_cache_class cache_class, uint32_t *pages,
                                      sb_error *error);

/* ---- Steps ---- */

/* The consecutive rows that one sequence adds to a step. */
typedef struct sb_sequence_rows {
    uint32_t position; /* of the first */
    uint32_t rows;
    const int32_t *tokens; /* one for each row, or NULL for zeros; n-grams also read those before */
    bool skips_ngrams;     /* for a run that reads none, whose tokens have nothing before them */
    uint32_t outputs;      /* so many of the last rows are outputs */
    uint32_t second_start; /* if set, the rows from this position on have token type 1 */
    uint32_t extent;       /* see sb_picture */
    uint32_t last_seen;    /* see sb_step_sequence */
    uint32_t cross_keys;

    /* A table with entries but no pages gets the lowest pages, whose keys last for this step only. A sequence
     * without a recurrent table starts at position 0, and saves no state. */
    sb_page_table tables[SB_CACHE_CLASSES];
} sb_sequence_rows;

/* A sequence that lies in one step from its start to its end, and so needs no KV cache afterwards. */
static inline sb_sequence_rows sb_whole_sequence(uint32_t rows) {
    return (sb_sequence_rows){.rows = rows,
                              .tables[SB_CACHE_PAGED].entries = SB_DIVIDE_UP(rows, SB_BLOCK_KEYS)};
}

/* Empties the step. Running leaves it as it is, so several ranges of ops can run on one step. */
void sb_runner_begin_step(sb_runner *runner);

bool sb_runner_has_room(const sb_runner *runner, const sb_sequence_rows *added);

/* The step must have room. Returns the step's row at which the sequence starts. */
uint32_t sb_runner_add(sb_runner *runner, sb_sequence_rows added);

/* ---- Runs. Each has the contract of the back end's function. ---- */

#define SB_LAST_OP SIZE_MAX /* as an `end_op`, it runs the program to its end */

sb_status sb_runner_run(const sb_runner *runner, size_t first_op, size_t end_op, sb_error *error);

/* The elements from one of a buffer's rows to the next. */
static inline size_t sb_runner_stride(const sb_runner *runner, sb_id buffer) {
    return sb_buffer_of(&runner->program, buffer)->stride;
}

/* A buffer's rows where the back end left them. They are valid until the next call on the runner. */
typedef struct sb_row_view {
    const void *data;
    size_t stride;
} sb_row_view;

static inline const float *sb_view_row(sb_row_view view, size_t row) {
    return (const float *)view.data + row * view.stride;
}

/* A row of an argmax op's results. */
static inline int32_t sb_view_token(sb_row_view view, size_t row) {
    return ((const int32_t *)view.data)[row * view.stride];
}

/* These two pass a buffer's first rows at its stride. */
sb_status sb_runner_write(const sb_runner *runner, sb_id buffer, uint32_t rows, const void *data,
                          sb_error *error);
sb_status sb_runner_view(const sb_runner *runner, sb_id buffer, uint32_t rows, sb_row_view *view,
                         sb_error *error);

/* For these three, the device's traits must say that it samples. */
sb_status sb_runner_draw(const sb_runner *runner, const sb_draws *draws, sb_error *error);
sb_status sb_runner_set_aside(const sb_runner *runner, sb_id buffer, uint32_t first_row, uint32_t rows,
                              sb_error *error);
sb_status sb_runner_view_aside(const sb_runner *runner, sb_id buffer, sb_row_view *view, sb_error *error);

/* These two pass rows with no padding, which may cost a copy. */
sb_status sb_runner_write_packed(const sb_runner *runner, sb_id buffer, uint32_t rows, const float *values,
                                 sb_error *error);
sb_status sb_runner_read_packed(const sb_runner *runner, sb_id buffer, uint32_t rows, float *values,
                                sb_error *error);

#endif
