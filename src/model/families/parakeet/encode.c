/* Packs whole windows into steps of the encoder, with no padding. */
#include "model/families/parakeet/transcribe.h"

#include "base/memory.h"
#include "base/os/clock.h"
#include "base/sizes.h"
#include "num/floats.h"

#include <stdlib.h>

/* The subsampling takes about 0.5 MB a row, and a CPU gains nothing from more rows than a window has. */
#define GPU_STEP_WINDOWS 16U

static uint32_t mel_frames_of(const sb_parakeet_engine *engine, const sb_speech_window *window) {
    return sb_mel_frames(sb_is_gigaam(&engine->model.sizes) ? SB_MEL_GIGAAM : SB_MEL_PARAKEET,
                         window->sample_count);
}

static uint32_t rows_of(const sb_parakeet_engine *engine, const sb_speech_window *window) {
    return SB_DIVIDE_UP(mel_frames_of(engine, window), sb_parakeet_subsampling(&engine->model.sizes));
}

/* Compiles the encoder, and projects the distances once for all its steps. */
static sb_status build(sb_parakeet_engine *engine, uint32_t rows, sb_error *error) {
    sb_runner *runner = &engine->encoding;
    const sb_parakeet_encoder *encoder = &engine->encoder;
    const uint32_t pages = SB_MIN(SB_DIVIDE_UP(rows, SB_BLOCK_KEYS) + engine->most_windows, rows);
    const uint32_t distances = 2 * engine->reach - 1;
    sb_builder builder = sb_runner_record(runner, &engine->model.weights,
                                          (sb_limits){rows, 1, pages, .page_entries = pages}, error);
    engine->encoder = sb_parakeet_record_encoder(&engine->model, engine->reach, &builder);
    SB_TRY(sb_runner_compile(runner, &engine->loaded, &builder));
    const sb_buffer *mel = sb_buffer_of(&runner->program, encoder->mel);
    const size_t stride = encoder->distances ? sb_runner_stride(runner, encoder->distances) : 0;
    free(engine->inputs);
    engine->inputs = sb_allocate(SB_MAX((size_t)rows * mel->per_row * mel->stride, distances * stride),
                                 sizeof(float), error);
    SB_TRY_MEMORY(engine->inputs);
    if (!encoder->distances)
        return SAMEBITS_OK;
    sb_parakeet_distances(engine->model.sizes.width, engine->reach, engine->inputs, stride);
    SB_TRY(sb_runner_write(runner, encoder->distances, distances, engine->inputs, error));
    sb_runner_add(runner, (sb_sequence_rows){.rows = 1});
    return sb_runner_run(runner, 0, encoder->first_op, error);
}

static uint32_t bucket_for(uint32_t rows, uint32_t most) {
    uint32_t bucket = SB_BLOCK_KEYS;
    while (bucket < rows)
        bucket *= 2;
    return SB_MIN(bucket, most);
}

static uint32_t window_rows_of(const sb_parakeet_engine *engine) {
    return SB_WINDOW_FRAMES / sb_parakeet_subsampling(&engine->model.sizes);
}

typedef struct encoder_room {
    uint32_t rows, reach;
} encoder_room;

/* Draws windows until those from `next` on fill a step, and gives the room for them. A short clip pays
 * neither for a whole window's memory, nor for projecting all its distances. */
static encoder_room draw_step(const sb_parakeet_engine *engine, sb_speech_batch *batch, uint32_t next) {
    const uint32_t window_rows = window_rows_of(engine);
    const uint32_t most_rows =
        (engine->loaded.device->traits.wants_large_steps ? GPU_STEP_WINDOWS >> engine->halvings : 1) *
        window_rows;
    uint32_t total = 0, longest = 0;
    for (bool has_more = true;;) {
        for (; next < batch->count; next++) {
            total += rows_of(engine, &batch->windows[next]);
            longest = SB_MAX(longest, rows_of(engine, &batch->windows[next]));
        }
        if (!has_more || total >= most_rows)
            break;
        has_more = sb_speech_draw(batch, SB_DIVIDE_UP(most_rows - total, window_rows), engine->team);
    }
    return total ? (encoder_room){bucket_for(total, most_rows), bucket_for(longest, window_rows)}
                 : (encoder_room){0};
}

static bool has_room(const sb_parakeet_engine *engine, encoder_room room) {
    return room.rows <= engine->encoding.program.limits.rows && room.reach <= engine->reach;
}

static sb_status make_room(sb_parakeet_engine *engine, encoder_room room, sb_error *error) {
    engine->reach = SB_MAX(engine->reach, room.reach);
    const sb_status status = build(engine, SB_MAX(room.rows, engine->encoding.program.limits.rows), error);
    if (status != SAMEBITS_OK) {
        sb_runner_release(&engine->encoding);
        engine->reach = 0;
    }
    return status;
}

/* The windows of one run of the encoder. */
typedef struct encoder_step {
    uint32_t count, rows;
    sb_speech_window *windows[SB_MAX_BATCH_WINDOWS];
    sb_parakeet_frames *frames[SB_MAX_BATCH_WINDOWS];
    uint32_t first_rows[SB_MAX_BATCH_WINDOWS];
    sb_row_view head;
} encoder_step;

static sb_status add_window(const sb_parakeet_engine *engine, encoder_step *step, sb_speech_window *window,
                            sb_parakeet_frames *frames, sb_error *error) {
    const uint32_t width = sb_buffer_of(&engine->encoding.program, engine->encoder.head)->width;
    const uint32_t rows = rows_of(engine, window);
    if (!sb_speech_window_is_wanted(window)) {
        frames->count = 0;
        return SAMEBITS_OK;
    }
    SB_TRY_MEMORY(sb_reserve(&frames->rows, &frames->capacity, rows, width * sizeof(float), error));
    frames->count = rows;
    frames->width = width;
    step->windows[step->count] = window;
    step->frames[step->count] = frames;
    step->first_rows[step->count++] = step->rows;
    step->rows += rows;
    return SAMEBITS_OK;
}

static void compute_features(const sb_parakeet_engine *engine, const encoder_step *step) {
    const sb_buffer *mel = sb_buffer_of(&engine->encoding.program, engine->encoder.mel);
    const size_t row_floats = (size_t)mel->per_row * mel->stride;
    sb_mel_input inputs[SB_MAX_BATCH_WINDOWS] = {0};
    for (uint32_t i = 0; i < step->count; i++)
        inputs[i] = (sb_mel_input){step->windows[i]->samples, step->windows[i]->sample_count,
                                   engine->inputs + step->first_rows[i] * row_floats};
    sb_mel_compute_all(engine->model.mel, inputs, step->count,
                       row_floats / sb_parakeet_subsampling(&engine->model.sizes),
                       engine->loaded.device->threads);
}

static sb_status send_step(sb_parakeet_engine *engine, const encoder_step *step, sb_error *error) {
    sb_runner *runner = &engine->encoding;
    const sb_parakeet_encoder *encoder = &engine->encoder;
    sb_runner_begin_step(runner);
    for (uint32_t i = 0; i < step->count; i++) {
        sb_sequence_rows rows = sb_whole_sequence(step->frames[i]->count);
        rows.extent = mel_frames_of(engine, step->windows[i]);
        sb_runner_add(runner, rows);
    }
    const uint32_t pixels = sb_live_rows(&runner->step, sb_buffer_of(&runner->program, encoder->mel));
    return sb_runner_write(runner, encoder->mel, pixels, engine->inputs, error);
}

static sb_status start_step(const sb_parakeet_engine *engine, const encoder_step *step, sb_error *error) {
    SB_TRY(sb_runner_run(&engine->encoding, engine->encoder.first_op, SB_LAST_OP, error));
    for (uint32_t i = 0; i < step->count; i++)
        sb_speech_read_ahead(step->windows[i]);
    return SAMEBITS_OK;
}

static void copy_heads(const void *context, uint32_t first, uint32_t end) {
    const encoder_step *step = context;
    for (uint32_t i = first; i < end; i++)
        sb_copy_rows(step->frames[i]->rows, step->frames[i]->width,
                     sb_view_row(step->head, step->first_rows[i]), step->head.stride, step->frames[i]->count);
}

static sb_status finish_step(const sb_parakeet_engine *engine, encoder_step *step, sb_error *error) {
    if (!step->count)
        return SAMEBITS_OK;
    SB_TRY(sb_runner_view(&engine->encoding, engine->encoder.head, step->rows, &step->head, error));
    sb_team_run(engine->team, step->count, copy_heads, step);
    for (uint32_t i = 0; i < step->count; i++) {
        const uint32_t first = step->first_rows[i], rows = step->frames[i]->count;
        sb_row_view states;
        if (!step->windows[i]->options->hash_encoder)
            continue;
        SB_TRY(sb_runner_view(&engine->encoding, engine->encoder.states, first + rows, &states, error));
        step->windows[i]->result.encoder_hash =
            sb_speech_hash_rows(sb_view_row(states, first), rows, engine->model.sizes.width, states.stride);
    }
    step->count = 0;
    return SAMEBITS_OK;
}

/* The host draws a step's windows, and makes and sends their features, while the device runs the step before.
 */
sb_status sb_parakeet_encode(sb_parakeet_engine *engine, sb_speech_batch *batch, sb_speech_times *times,
                             sb_error *error) {
    encoder_step running = {0};
    for (uint32_t next = 0;;) {
        const bool is_hidden = running.count && engine->loaded.device->traits.is_gpu;
        const double started = sb_seconds();
        const encoder_room room = draw_step(engine, batch, next);
        if (!has_room(engine, room)) {
            SB_TRY(finish_step(engine, &running, error));
            const sb_status status = make_room(engine, room, error);
            if (status == SAMEBITS_ERROR_MEMORY && room.rows > window_rows_of(engine)) {
                engine->halvings++;
                continue;
            }
            SB_TRY(status);
        }
        const double drawn = sb_seconds();
        encoder_step step = {0};
        const uint32_t most_rows = engine->encoding.program.limits.rows;
        for (; next < batch->count && step.rows + rows_of(engine, &batch->windows[next]) <= most_rows; next++)
            SB_TRY(add_window(engine, &step, &batch->windows[next], &engine->frames[next], error));
        if (step.count)
            compute_features(engine, &step);
        const double featured = sb_seconds();
        if (step.count)
            SB_TRY(send_step(engine, &step, error));
        SB_TRY(finish_step(engine, &running, error));
        if (step.count)
            SB_TRY(start_step(engine, &step, error));
        running = step;
        times->features_seconds += is_hidden ? 0 : featured - drawn;
        times->encoder_seconds += sb_seconds() - (is_hidden ? started : featured);
        if (!room.rows)
            return SAMEBITS_OK;
    }
}
