#include "model/families/whisper/batch.h"

#include "base/os/clock.h"
#include "model/families/whisper/align.h"
#include "num/floats.h"

/* ---- The encoder ---- */

static bool wants_hash(const sb_whisper_window *window) {
    return window->audio->options->hash_encoder && !window->audio->result.encoder_hash;
}

/* The encoder's own keys last for one step. Those for the decoder go to the slot's cross pages. */
static void add_to_encoder(sb_whisper_engine *engine, sb_whisper_slot *slot) {
    sb_sequence_rows rows = sb_whole_sequence(engine->model.sizes.encoder.positions);
    rows.extent = SB_WHISPER_FRAMES_PER_POSITION * rows.rows;
    rows.tables[SB_CACHE_CROSS] = sb_cache_reserve(&slot->audio, 0, 0).tables[SB_CACHE_CROSS];
    slot->first_row = sb_runner_add(&engine->batch.runner, rows);
    for (uint32_t lane = 0; lane < sb_whisper_lanes_of(slot->window.audio); lane++)
        sb_cache_release(&slot->lanes[lane].lease);
}

/* A model that hears less than 30 seconds takes the start of each spectrogram. */
static void compute_features(const sb_whisper_engine *engine, uint32_t count) {
    const sb_whisper_batch *batch = &engine->batch;
    const size_t stride = sb_runner_stride(&batch->runner, batch->ports.frames);
    const size_t heard = stride * SB_WHISPER_FRAMES_PER_POSITION * engine->model.sizes.encoder.positions;
    sb_mel_input inputs[SB_MAX_BATCH_WINDOWS] = {0};
    for (size_t i = 0; i < count; i++) {
        const sb_whisper_window *window = &batch->members[i]->window;
        inputs[i] = (sb_mel_input){window->audio->samples + window->first_sample, window->sample_count,
                                   batch->frames + i * SB_WINDOW_FRAMES * stride};
    }
    sb_mel_compute_all(engine->mel, inputs, count, stride, engine->loaded.device->threads);
    for (size_t i = 1; i < count && heard < SB_WINDOW_FRAMES * stride; i++)
        memmove(batch->frames + i * heard, inputs[i].out, heard * sizeof(float));
}

static uint32_t head_width_of(const sb_whisper_engine *engine) {
    return engine->model.sizes.width / engine->model.sizes.decoder.heads;
}

static uint32_t tokens_to_align(const sb_whisper_window *window) {
    return window->stage == SB_WHISPER_ALIGNING ? window->text.length - window->prefix : 0;
}

/* Copies each alignment head's keys, or else its queries, to the members that need them. */
static sb_status fetch_heads(const sb_whisper_engine *engine, uint32_t count, bool keys, sb_error *error) {
    const sb_whisper_batch *batch = &engine->batch;
    const size_t width = head_width_of(engine);
    for (size_t head = 0; batch->heads && head < engine->model.head_count; head++) {
        sb_row_view view = {0};
        for (uint32_t i = 0; i < count; i++) {
            const sb_whisper_slot *slot = batch->members[i];
            const uint32_t rows =
                keys ? engine->model.sizes.encoder.positions : tokens_to_align(&slot->window);
            if (!rows || !slot->window.audio->times_words)
                continue;
            if (!view.data)
                SB_TRY(sb_runner_view(&batch->runner,
                                      keys ? batch->heads[head].keys : batch->heads[head].queries,
                                      batch->runner.step.rows, &view, error));
            sb_copy_rows((keys ? slot->keys : slot->queries) + head * rows * width, width,
                         sb_view_row(view, slot->first_row), view.stride, rows);
        }
    }
    return SAMEBITS_OK;
}

static sb_status hash_encoded(const sb_whisper_engine *engine, const sb_whisper_slot *slot, sb_error *error) {
    const uint32_t rows = engine->model.sizes.encoder.positions;
    sb_row_view encoded;
    SB_TRY(sb_runner_view(&engine->batch.runner, engine->batch.ports.encoded, slot->first_row + rows,
                          &encoded, error));
    slot->window.audio->result.encoder_hash = sb_speech_hash_rows(sb_view_row(encoded, slot->first_row), rows,
                                                                  engine->model.sizes.width, encoded.stride);
    return SAMEBITS_OK;
}

/* It does not wait for the device, so the next step's features are made while this one runs. */
static sb_status encode(sb_whisper_engine *engine, uint32_t count, sb_speech_times *times, sb_error *error) {
    sb_whisper_batch *batch = &engine->batch;
    const sb_runner *runner = &batch->runner;
    const double start = sb_seconds();
    for (uint32_t i = 0; i < count; i++)
        add_to_encoder(engine, batch->members[i]);
    compute_features(engine, count);
    const double middle = batch->is_encoding ? start : sb_seconds();
    SB_TRY(sb_runner_write(runner, batch->ports.frames, runner->step.rows * SB_WHISPER_FRAMES_PER_POSITION,
                           batch->frames, error));
    SB_TRY(sb_runner_run(runner, 0, batch->ports.first_decoder_op, error));
    batch->is_encoding = engine->loaded.device->traits.is_gpu;
    for (uint32_t i = 0; i < count; i++) {
        sb_whisper_window *window = &batch->members[i]->window;
        if (!window->earlier_tokens)
            sb_speech_read_ahead(window->audio);
        if (wants_hash(window))
            SB_TRY(hash_encoded(engine, batch->members[i], error));
        sb_whisper_window_encoded(window);
    }
    SB_TRY(fetch_heads(engine, count, true, error));
    times->features_seconds += middle - start;
    times->encoder_seconds += sb_seconds() - middle;
    return SAMEBITS_OK;
}

static sb_status await_encoder(sb_whisper_batch *batch, sb_speech_times *times, sb_error *error) {
    const double start = sb_seconds();
    sb_row_view nothing;
    batch->is_encoding = false;
    SB_TRY(sb_runner_view(&batch->runner, batch->ports.encoded, 0, &nothing, error));
    times->encoder_seconds += sb_seconds() - start;
    return SAMEBITS_OK;
}

/* ---- The decoder ---- */

/* A text that the step computes, and the lane that holds its keys. */
typedef struct laned_text {
    const sb_whisper_text *text;
    sb_whisper_lane *lane;
    uint32_t kept; /* of the lane's tokens */
} laned_text;

static uint32_t list_texts(const sb_whisper_slot *slot, laned_text *texts) {
    const sb_whisper_window *window = &slot->window;
    const bool searches = window->stage == SB_WHISPER_SEARCHING;
    const uint32_t count = searches ? slot->beams->count : 1;
    for (uint32_t i = 0; i < count; i++) {
        const sb_whisper_text *text = searches ? &slot->beams->live[i].text : &window->text;
        sb_whisper_lane *lane = &slot->lanes[searches ? slot->beams->live[i].lane : 0];
        const uint32_t most = SB_MIN(text->length - SB_MAX(tokens_to_align(window), 1), lane->lease.computed);
        uint32_t kept = 0;
        while (kept < most && lane->tokens[kept] == text->tokens[kept])
            kept++;
        texts[i] = (laned_text){text, lane, kept};
    }
    return count;
}

/* Returns false, and adds nothing, if the step lacks the rows. After a failed step, each window starts anew.
 */
static bool add_to_decoder(sb_whisper_batch *batch, sb_whisper_slot *slot) {
    laned_text texts[SAMEBITS_MOST_BEAMS];
    const uint32_t count = list_texts(slot, texts);
    uint32_t end_row = batch->runner.step.rows;
    for (uint32_t i = 0; i < count; i++)
        end_row += texts[i].text->length - texts[i].kept;
    if (end_row > batch->runner.program.limits.rows)
        return false;
    slot->first_row = end_row - tokens_to_align(&slot->window);
    slot->first_output = batch->runner.step.outputs;
    const sb_sequence_rows audio = sb_cache_rows(&slot->audio, 0);
    for (const laned_text *at = texts; at < texts + count; at++) {
        const uint32_t length = at->text->length;
        memcpy(at->lane->tokens, at->text->tokens, length * sizeof(int32_t));
        sb_cache_rewind(&at->lane->lease, at->kept);
        sb_sequence_rows rows = sb_cache_reserve(&at->lane->lease, length, length);
        rows.outputs = 1;
        rows.cross_keys = audio.cross_keys;
        rows.tables[SB_CACHE_CROSS] = audio.tables[SB_CACHE_CROSS];
        sb_runner_add(&batch->runner, rows);
        sb_cache_commit(&at->lane->lease, length);
    }
    return true;
}

static sb_status align(const sb_whisper_engine *engine, sb_whisper_slot *slot) {
    const sb_whisper_alignment job = {.heads = engine->model.head_count,
                                      .head_width = head_width_of(engine),
                                      .tokens = tokens_to_align(&slot->window),
                                      .positions = engine->model.sizes.encoder.positions,
                                      .heard = SB_DIVIDE_UP(slot->window.sample_count, SB_MEL_HOP) /
                                               SB_WHISPER_FRAMES_PER_POSITION,
                                      .queries = slot->queries,
                                      .keys = slot->keys};
    uint32_t ends[SB_WHISPER_MOST_CONTEXT / 2];
    SB_TRY(sb_whisper_align(&job, ends, &slot->fault));
    return sb_whisper_window_aligned(&slot->window, ends, &slot->fault);
}

typedef struct step_results {
    const sb_whisper_engine *engine;
    sb_row_view logits;
} step_results;

static void advance_members(const void *context, uint32_t first, uint32_t end) {
    const step_results *step = context;
    for (uint32_t i = first; i < end; i++) {
        sb_whisper_slot *slot = step->engine->batch.members[i];
        slot->fault.status =
            slot->window.stage == SB_WHISPER_ALIGNING
                ? align(step->engine, slot)
                : sb_whisper_window_advance(&slot->window, sb_view_row(step->logits, slot->first_output),
                                            &slot->fault);
    }
}

static sb_status decode(sb_whisper_engine *engine, uint32_t waiting, sb_speech_times *times,
                        sb_error *error) {
    sb_whisper_batch *batch = &engine->batch;
    if (batch->is_encoding)
        SB_TRY(await_encoder(batch, times, error));
    const double start = sb_seconds();
    uint32_t count = 0;
    while (count < waiting && add_to_decoder(batch, batch->members[count]))
        count++;
    step_results results = {.engine = engine};
    SB_TRY(sb_runner_run(&batch->runner, batch->ports.first_decoder_op, SB_LAST_OP, error));
    SB_TRY(fetch_heads(engine, count, false, error));
    SB_TRY(sb_runner_view(&batch->runner, batch->ports.logits, batch->runner.step.outputs, &results.logits,
                          error));
    sb_team_run(engine->team, count, advance_members, &results);
    times->decoder_seconds += sb_seconds() - start;
    times->decoder_steps++;
    for (uint32_t i = 0; i < count; i++) {
        const sb_error *fault = &batch->members[i]->fault;
        if (fault->status != SAMEBITS_OK && error)
            *error = *fault;
        SB_TRY(fault->status);
    }
    return SAMEBITS_OK;
}

/* ---- Batches ---- */

/* Lists up to `most` of the wanted windows that wait for the encoder, or else for the decoder. */
static uint32_t gather_members(sb_whisper_batch *batch, uint32_t windows, bool encoding, uint32_t most) {
    uint32_t count = 0;
    for (sb_whisper_slot *slot = batch->slots; slot < batch->slots + windows && count < most; slot++) {
        sb_whisper_window *window = &slot->window;
        if (window->stage == SB_WHISPER_DONE || (window->stage == SB_WHISPER_ENCODING) != encoding)
            continue;
        if (sb_speech_window_is_wanted(window->audio))
            batch->members[count++] = slot;
        else
            window->stage = SB_WHISPER_DONE;
    }
    return count;
}

static sb_status run_together(sb_whisper_engine *engine, sb_speech_window *windows, uint32_t count,
                              sb_speech_times *times, sb_error *error) {
    sb_whisper_batch *batch = &engine->batch;
    for (uint32_t i = 0, lane = 0; i < count; lane += sb_whisper_lanes_of(&windows[i++])) {
        sb_whisper_slot *slot = &batch->slots[i];
        slot->lanes = batch->lanes + lane;
        sb_whisper_window_start(&slot->window, &slot->filter, slot->beams, &windows[i]);
    }
    for (;;) {
        const uint32_t encoding = gather_members(batch, count, true, batch->encoder_windows);
        const uint32_t decoding = encoding ? 0 : gather_members(batch, count, false, count);
        if (!encoding && !decoding)
            return SAMEBITS_OK;
        sb_runner_begin_step(&batch->runner);
        SB_TRY(encoding ? encode(engine, encoding, times, error) : decode(engine, decoding, times, error));
    }
}

/* Each beam has a KV cache, so windows with many go in several groups. */
sb_status sb_whisper_run(void *model, sb_speech_batch *drawn, sb_speech_times *times, sb_error *error) {
    sb_whisper_engine *engine = model;
    sb_speech_draw(drawn, SB_MAX_BATCH_WINDOWS, engine->team);
    const uint32_t most_lanes = SB_MAX(2 * engine->most_windows, SAMEBITS_MOST_BEAMS);
    for (sb_speech_window *windows = drawn->windows, *end = windows + drawn->count; windows < end;) {
        sb_whisper_room room = {0};
        for (const sb_speech_window *next = windows; next < end && room.windows < engine->most_windows &&
                                                     room.lanes + sb_whisper_lanes_of(next) <= most_lanes;
             next++) {
            room.windows++;
            room.lanes += sb_whisper_lanes_of(next);
            room.widest = SB_MAX(room.widest, sb_whisper_lanes_of(next));
            room.aligns |= next->times_words;
        }
        const sb_status status = sb_whisper_make_room(engine, room, error);
        if (status == SAMEBITS_ERROR_MEMORY && room.windows > 1) { /* fewer at once give the same bits */
            engine->most_windows = room.windows / 2;
            continue;
        }
        SB_TRY(status);
        SB_TRY(run_together(engine, windows, room.windows, times, error));
        windows += room.windows;
    }
    return SAMEBITS_OK;
}
