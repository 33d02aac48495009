#include "runtime/runner.h"

#include "base/memory.h"
#include "num/floats.h"

#include <stdlib.h>

/* All arrays of words share the block that starts with the tokens. */
static sb_status allocate_step(sb_runner *runner, sb_error *error) {
    const sb_limits *limits = &runner->program.limits;
    const size_t rows = limits->rows;
    runner->tokens = sb_allocate((4 + 2 * SB_ROPE_AXES) * rows + sb_tables_capacity(limits, SB_CACHE_CLASSES),
                                 sizeof(int32_t), error);
    runner->sequences = sb_allocate(rows, sizeof *runner->sequences, error);
    SB_TRY_MEMORY(runner->tokens && runner->sequences);
    sb_step *step = &runner->step;
    step->sequences = runner->sequences;
    step->tokens = runner->tokens;
    step->positions = runner->positions = (uint32_t *)runner->tokens + rows;
    step->token_types = runner->token_types = runner->positions + rows;
    step->output_rows = runner->output_rows = runner->token_types + rows;
    step->coordinates = runner->coordinates = runner->output_rows + rows;
    step->group_coordinates = runner->group_coordinates = runner->coordinates + SB_ROPE_AXES * rows;
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        step->tables[i].pages = runner->pages[i] =
            runner->group_coordinates + SB_ROPE_AXES * rows + sb_tables_capacity(limits, i);
    return SAMEBITS_OK;
}

sb_builder sb_runner_record(sb_runner *runner, const sb_weights *weights, sb_limits limits, sb_error *error) {
    sb_runner_release(runner);
    runner->program = (sb_program){.weights = weights, .limits = limits};
    return (sb_builder){.program = &runner->program, .error = error, .status = allocate_step(runner, error)};
}

static void release_executable(sb_runner *runner) {
    if (runner->executable)
        runner->device->backend->release(runner->executable);
    runner->executable = NULL;
}

sb_status sb_runner_compile(sb_runner *runner, const sb_loaded_weights *weights, const sb_builder *builder) {
    SB_TRY(builder->status);
    SB_TRY(sb_ngram_step_open(&runner->ngrams, &runner->program, builder->error));
    runner->device = weights->device;
    runner->has_states = sb_program_has_states(&runner->program);
    const sb_status status =
        sb_compile(runner->device, weights->handle, &runner->program, &runner->executable, builder->error);
    if (status != SAMEBITS_OK)
        release_executable(runner);
    return status;
}

void sb_runner_release(sb_runner *runner) {
    release_executable(runner);
    sb_program_free(&runner->program);
    free(runner->tokens);
    free(runner->sequences);
    sb_ngram_step_free(&runner->ngrams);
    *runner = (sb_runner){0};
}

bool sb_runner_fits(const sb_runner *runner, sb_limits limits) {
    return runner->executable && limits.rows <= runner->program.limits.rows &&
           limits.outputs <= runner->program.limits.outputs && limits.pages <= runner->program.limits.pages;
}

sb_status sb_runner_reserve(const sb_runner *runner, sb_cache_class cache_class, uint32_t pages,
                            sb_error *error) {
    return runner->device->backend->reserve(runner->executable, cache_class, pages, error);
}

sb_status sb_runner_count_spare_pages(const sb_runner *runner, sb_cache_class cache_class, uint32_t *pages,
                                      sb_error *error) {
    return runner->device->backend->count_spare_pages(runner->executable, cache_class, pages, error);
}

/* ---- Steps ---- */

void sb_runner_begin_step(sb_runner *runner) {
    runner->step.rows = runner->step.outputs = runner->step.sequence_count = runner->step.idle_adapters = 0;
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        runner->step.tables[i].entries = 0;
}

bool sb_runner_has_room(const sb_runner *runner, const sb_sequence_rows *added) {
    const sb_step *step = &runner->step;
    const sb_limits limits = runner->program.limits;
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        if (added->tables[i].entries > sb_table_capacity(&limits, i) - step->tables[i].entries)
            return false;
    return added->rows <= limits.rows - step->rows && added->outputs <= limits.outputs - step->outputs;
}

/* Returns the first of the entries that it appends. */
static uint32_t add_table(sb_runner *runner, size_t cache_class, sb_page_table added) {
    const uint32_t first = runner->step.tables[cache_class].entries;
    uint32_t *entries = runner->pages[cache_class] + first;
    if (added.pages)
        memcpy(entries, added.pages, added.entries * sizeof *entries);
    for (uint32_t i = 0; !added.pages && i < added.entries; i++)
        entries[i] = first + i;
    runner->step.tables[cache_class].entries += added.entries;
    return first;
}

uint32_t sb_runner_add(sb_runner *runner, sb_sequence_rows added) {
    sb_step *step = &runner->step;
    const uint32_t first = step->rows;
    static const uint32_t stateless[SB_STATELESS_ENTRIES] = {0};
    if (runner->has_states && !added.tables[SB_CACHE_RECURRENT].entries)
        added.tables[SB_CACHE_RECURRENT] = (sb_page_table){stateless, SB_STATELESS_ENTRIES};
    sb_step_sequence *sequence = &runner->sequences[step->sequence_count++];
    *sequence = (sb_step_sequence){.first_row = first,
                                   .rows = added.rows,
                                   .extent = added.extent,
                                   .last_seen = added.last_seen,
                                   .keys[SB_CACHE_PAGED].count = added.position + added.rows,
                                   .keys[SB_CACHE_CROSS].count = added.cross_keys,
                                   .keys[SB_CACHE_RECURRENT].count = added.position + added.rows,
                                   .keys[SB_CACHE_WINDOW].count = added.position + added.rows};
    for (size_t i = 0; i < SB_CACHE_CLASSES; i++)
        sequence->keys[i].first_entry = add_table(runner, i, added.tables[i]);
    for (uint32_t i = 0; i < added.rows; i++) {
        runner->tokens[first + i] = added.tokens ? added.tokens[i] : 0;
        runner->positions[first + i] = added.position + i;
        runner->token_types[first + i] = added.second_start && added.position + i >= added.second_start;
    }
    for (uint32_t i = 0;
         runner->program.ngrams.table && added.tokens && !added.skips_ngrams && i < added.rows; i++)
        sb_hash_ngrams(&runner->ngrams, runner->program.ngrams.table, added.tokens + i, added.position + i,
                       first + i);
    step->rows += added.rows;
    for (uint32_t row = step->rows - added.outputs; row < step->rows; row++)
        runner->output_rows[step->outputs++] = row;
    return first;
}

/* ---- Runs ---- */

sb_status sb_runner_run(const sb_runner *runner, size_t first_op, size_t end_op, sb_error *error) {
    const sb_ngram_lookup *ngrams = &runner->program.ngrams;
    if (ngrams->table && first_op <= ngrams->op && ngrams->op < end_op) {
        sb_gather_ngrams(&runner->ngrams, &runner->program, runner->step.rows, runner->device->threads);
        SB_TRY(sb_runner_write(runner, ngrams->buffer, runner->step.rows, runner->ngrams.values, error));
    }
    return runner->device->backend->run(runner->executable, &runner->step, first_op,
                                        SB_MIN(end_op, runner->program.op_count), error);
}

sb_status sb_runner_draw(const sb_runner *runner, const sb_draws *draws, sb_error *error) {
    return runner->device->backend->draw(runner->executable, draws, error);
}

sb_status sb_runner_set_aside(const sb_runner *runner, sb_id buffer, uint32_t first_row, uint32_t rows,
                              sb_error *error) {
    return runner->device->backend->set_aside(runner->executable, buffer, first_row, rows, error);
}

sb_status sb_runner_view_aside(const sb_runner *runner, sb_id buffer, sb_row_view *view, sb_error *error) {
    *view = (sb_row_view){.stride = sb_runner_stride(runner, buffer)};
    return runner->device->backend->read_aside(runner->executable, buffer, &view->data, error);
}

sb_status sb_runner_write(const sb_runner *runner, sb_id buffer, uint32_t rows, const void *data,
                          sb_error *error) {
    return runner->device->backend->write(runner->executable, buffer, rows, data, error);
}

sb_status sb_runner_view(const sb_runner *runner, sb_id buffer, uint32_t rows, sb_row_view *view,
                         sb_error *error) {
    *view = (sb_row_view){.stride = sb_runner_stride(runner, buffer)};
    return runner->device->backend->read(runner->executable, buffer, rows, &view->data, error);
}

sb_status sb_runner_write_packed(const sb_runner *runner, sb_id buffer, uint32_t rows, const float *values,
                                 sb_error *error) {
    const sb_buffer *shape = sb_buffer_of(&runner->program, buffer);
    if (shape->stride == shape->width)
        return sb_runner_write(runner, buffer, rows, values, error);
    float *padded = sb_allocate(rows, shape->stride * sizeof *padded, error);
    SB_TRY_MEMORY(padded);
    sb_copy_rows(padded, shape->stride, values, shape->width, rows);
    const sb_status status = sb_runner_write(runner, buffer, rows, padded, error);
    free(padded);
    return status;
}

sb_status sb_runner_read_packed(const sb_runner *runner, sb_id buffer, uint32_t rows, float *values,
                                sb_error *error) {
    sb_row_view view;
    SB_TRY(sb_runner_view(runner, buffer, rows, &view, error));
    sb_copy_rows(values, sb_buffer_of(&runner->program, buffer)->width, view.data, view.stride, rows);
    return SAMEBITS_OK;
}
