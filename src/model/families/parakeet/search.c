/* Parakeet's greedy searches: CTC on the host, and the transducer with its steps on the device. */
#include "model/families/parakeet/transcribe.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "num/floats.h"
#include "runtime/sample/sampler.h"

#include <stdlib.h>

/* Returns the index of the first largest logit. There must be at least one. */
static uint32_t best_of(const float *logits, uint32_t count, sb_speech_result *result) {
    result->not_finite |= !sb_all_finite(logits, count);
    return result->not_finite ? 0 : sb_first_with(logits, count, sb_largest(logits, count));
}

static uint32_t row_ms(const sb_parakeet_sizes *sizes) {
    return sb_parakeet_subsampling(sizes) * SB_MEL_HOP * 1000 / SB_SPEECH_RATE;
}

/* A token lasts at least one row, unless the next one starts sooner. */
static sb_status emit(const sb_parakeet_sizes *sizes, const float *logits, uint32_t id, uint32_t row,
                      uint32_t rows, sb_speech_result *result, sb_error *error) {
    const sb_speech_token token = {.id = (int32_t)id,
                                   .log_probability =
                                       (float)sb_log_probability(logits, sizes->vocabulary, id),
                                   .start_ms = row * row_ms(sizes),
                                   .end_ms = (row + SB_MAX(rows, 1)) * row_ms(sizes)};
    if (result->count && result->tokens[result->count - 1].end_ms > token.start_ms)
        result->tokens[result->count - 1].end_ms = token.start_ms;
    return sb_speech_add_token(result, token, error);
}

sb_status sb_parakeet_search_ctc(const sb_parakeet_sizes *sizes, const sb_parakeet_frames *frames,
                                 sb_speech_result *result, sb_error *error) {
    for (uint32_t row = 0, previous = sizes->blank; row < frames->count; row++) {
        const float *logits = frames->rows + (size_t)row * frames->width;
        const uint32_t id = best_of(logits, sizes->vocabulary, result);
        if (result->not_finite)
            break;
        if (id != sizes->blank && id == previous)
            result->tokens[result->count - 1].end_ms += row_ms(sizes);
        else if (id != sizes->blank)
            SB_TRY(emit(sizes, logits, id, row, 1, result, error));
        previous = id;
    }
    return SAMEBITS_OK;
}

/* A walker is the search of one window. Those that go on are the rows of a step, and those that end are
 * swapped out. */
typedef struct walker {
    sb_speech_window *window;
    const sb_parakeet_frames *frames;
    uint32_t row, symbols; /* those emitted at this row */
    int32_t token;         /* the last that was emitted, or the blank */
    int32_t state;         /* for the pick ops */
    bool lacks_memory;
} walker;

static sb_status build(sb_parakeet_engine *engine, sb_limits limits, sb_error *error) {
    sb_runner *runner = &engine->decoding;
    sb_builder builder = sb_runner_record(runner, &engine->model.weights, limits, error);
    engine->decoder = sb_parakeet_record_decoder(&engine->model, &builder);
    SB_TRY(builder.status);
    const size_t floats = SB_MAX(sb_runner_stride(runner, engine->decoder.starts[0]),
                                 sb_runner_stride(runner, engine->decoder.frames));
    free(engine->rows);
    engine->rows = sb_allocate(limits.rows, floats * sizeof(float), error);
    return engine->rows ? sb_runner_compile(runner, &engine->loaded, &builder) : SAMEBITS_ERROR_MEMORY;
}

/* Every window starts from the first row. */
static sb_status clear_states(const sb_parakeet_engine *engine, sb_error *error) {
    const sb_id *starts = engine->decoder.starts;
    memset(engine->rows, 0, sb_runner_stride(&engine->decoding, starts[0]) * sizeof(float));
    for (uint32_t i = 0; i < 2 * engine->model.sizes.lstm_layers; i++)
        SB_TRY(sb_runner_write(&engine->decoding, starts[i], 1, engine->rows, error));
    return SAMEBITS_OK;
}

static sb_status run_step(sb_parakeet_engine *engine, const walker *walkers, uint32_t count,
                          sb_error *error) {
    sb_runner *runner = &engine->decoding;
    sb_runner_begin_step(runner);
    for (const walker *at = walkers; at < walkers + count; at++) {
        const size_t row =
            sb_runner_add(runner, (sb_sequence_rows){.rows = 1, .tokens = &at->state, .extent = 1});
        runner->token_types[row] = (uint32_t)at->token;
        memcpy(engine->rows + row * sb_runner_stride(runner, engine->decoder.frames),
               at->frames->rows + (size_t)at->row * at->frames->width, at->frames->width * sizeof(float));
    }
    SB_TRY(sb_runner_write(runner, engine->decoder.frames, count, engine->rows, error));
    return sb_runner_run(runner, 0, SB_LAST_OP, error);
}

/* The search always moves on after a blank, or after too many tokens at one row. After a blank, a window
 * keeps its token and state, and the next step computes the same prediction. */
static sb_status advance(const sb_parakeet_sizes *sizes, walker *at, uint32_t step_row, const float *logits,
                         sb_error *error) {
    sb_speech_result *result = &at->window->result;
    const uint32_t id = best_of(logits, sizes->vocabulary, result);
    const uint32_t rows =
        sizes->duration_count
            ? sizes->durations[best_of(logits + sizes->vocabulary, sizes->duration_count, result)]
            : 0;
    const bool emitted = id != sizes->blank && !result->not_finite;
    at->state = emitted ? (int32_t)step_row : -1 - (int32_t)step_row;
    if (emitted) {
        SB_TRY(emit(sizes, logits, id, at->row, rows, result, error));
        at->token = (int32_t)id;
    }
    if (rows || !emitted || ++at->symbols == sizes->most_symbols) {
        at->row += SB_MAX(rows, 1);
        at->symbols = 0;
    }
    return SAMEBITS_OK;
}

typedef struct step_results {
    const sb_parakeet_sizes *sizes;
    walker *walkers;
    sb_row_view logits;
} step_results;

static void advance_walkers(const void *context, uint32_t first, uint32_t end) {
    const step_results *step = context;
    for (uint32_t i = first; i < end; i++)
        step->walkers[i].lacks_memory =
            advance(step->sizes, &step->walkers[i], i, sb_view_row(step->logits, i), NULL) != SAMEBITS_OK;
}

static sb_status read_step(const sb_parakeet_engine *engine, walker *walkers, uint32_t count,
                           sb_error *error) {
    const sb_parakeet_decoder *decoder = &engine->decoder;
    sb_row_view rows;
    SB_TRY(sb_runner_view(&engine->decoding, decoder->logits, count, &rows, error));
    sb_team_run(engine->team, count, advance_walkers, &(step_results){&engine->model.sizes, walkers, rows});
    for (size_t i = 0; i < count; i++)
        if (walkers[i].lacks_memory)
            return SB_FAIL(error, MEMORY, "out of memory for a window's tokens");
    return SAMEBITS_OK;
}

/* Removes the walkers that have ended, and returns how many go on. */
static uint32_t retire(walker *walkers, uint32_t count) {
    for (size_t i = count; i-- > 0;) {
        const walker *at = &walkers[i];
        if (at->row < at->frames->count && !at->window->result.not_finite &&
            sb_speech_window_is_wanted(at->window))
            continue;
        walkers[i] = walkers[--count];
    }
    return count;
}

sb_status sb_parakeet_search_transducer(sb_parakeet_engine *engine, sb_speech_window *windows, uint32_t count,
                                        sb_speech_times *times, sb_error *error) {
    const sb_limits limits = {engine->most_windows, 1, 1, .page_entries = 1};
    if (!sb_runner_fits(&engine->decoding, limits))
        SB_TRY(build(engine, limits, error));
    walker walkers[SB_MAX_BATCH_WINDOWS];
    for (uint32_t i = 0; i < count; i++)
        walkers[i] = (walker){.window = &windows[i],
                              .frames = &engine->frames[i],
                              .token = (int32_t)engine->model.sizes.blank,
                              .state = -1};
    SB_TRY(clear_states(engine, error));
    for (; (count = retire(walkers, count)) != 0; times->decoder_steps++) {
        SB_TRY(run_step(engine, walkers, count, error));
        SB_TRY(read_step(engine, walkers, count, error));
    }
    return SAMEBITS_OK;
}
