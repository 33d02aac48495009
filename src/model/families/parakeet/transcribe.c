#include "model/families/parakeet/transcribe.h"

#include "base/memory.h"
#include "base/os/clock.h"
#include "format/value.h"

#include <stdlib.h>

/* Writes at most as many bytes as the token has. */
static size_t spell(sb_text token, int64_t kind, char *bytes) {
    const sb_text mark = sb_text_of(SB_SPACE_MARK);
    if (kind == SB_TOKEN_BYTE && token.length == strlen("<0x00>")) {
        *bytes = (char)strtol((const char[]){token.bytes[3], token.bytes[4], '\0'}, NULL, 16);
        return 1;
    }
    size_t length = 0;
    for (size_t at = 0; at < token.length && kind != SB_TOKEN_UNKNOWN && kind != SB_TOKEN_CONTROL; length++) {
        const bool is_space = sb_text_starts_with(sb_text_slice(token, at, token.length), mark);
        bytes[length] = is_space ? ' ' : token.bytes[at];
        at += is_space ? mark.length : 1;
    }
    return length;
}

static sb_text *read_pieces(const sb_source *source, sb_error *error) {
    const sb_value *list = sb_source_value(source, SB_KEY_TOKENS);
    const sb_value *kinds = sb_source_value(source, SB_KEY_TOKEN_KINDS);
    const sb_text *tokens = list->items;
    size_t bytes = list->count * sizeof *tokens;
    for (size_t i = 0; i < list->count; i++)
        bytes += tokens[i].length;
    sb_text *pieces = sb_allocate(1, bytes, error);
    if (!pieces)
        return NULL;
    char *next = (char *)(pieces + list->count);
    for (size_t i = 0; i < list->count; next += pieces[i++].length) {
        int64_t kind = SB_TOKEN_NORMAL;
        if (kinds && i < kinds->count)
            sb_value_integer(kinds, i, &kind);
        pieces[i] = (sb_text){next, spell(tokens[i], kind, next)};
    }
    return pieces;
}

static sb_status open_model(const sb_source *source, sb_device *device, uint32_t most_windows, void **model,
                            sb_error *error) {
    sb_parakeet_engine *engine = *model = sb_allocate(1, sizeof *engine, error);
    SB_TRY_MEMORY(engine);
    engine->most_windows = most_windows;
    SB_TRY(sb_parakeet_read(source, &engine->model, error));
    SB_TRY_MEMORY(engine->pieces = read_pieces(source, error));
    SB_TRY(sb_speech_start_team(device, &engine->team, error));
    return sb_load_weights(&engine->loaded, device, &engine->model.weights, error);
}

static void close_model(void *model) {
    sb_parakeet_engine *engine = model;
    if (!engine)
        return;
    sb_runner_release(&engine->encoding);
    sb_runner_release(&engine->decoding);
    sb_unload_weights(&engine->loaded);
    sb_parakeet_free(&engine->model);
    sb_team_stop(engine->team);
    free(engine->inputs);
    free(engine->rows);
    for (size_t i = 0; i < SB_COUNT(engine->frames); i++)
        free(engine->frames[i].rows);
    free(engine->pieces);
    free(engine);
}

static sb_status prepare(void *model, const samebits_recording_options *options, void **settings,
                         sb_error *error) {
    const bool is_gigaam = sb_is_gigaam(&((const sb_parakeet_engine *)model)->model.sizes);
    (void)settings;
    if (options->translate || options->prompt)
        return SB_FAIL(error, ARGUMENT, "%s cannot %s; use a Whisper model",
                       is_gigaam ? "GigaAM" : "Parakeet",
                       options->translate ? "translate" : "follow a prompt");
    return SAMEBITS_OK;
}

static sb_text piece(const void *model, int32_t token) {
    return ((const sb_parakeet_engine *)model)->pieces[token];
}

static float mean_log_probability(const sb_speech_result *result) {
    double total = 0;
    for (size_t i = 0; i < result->count; i++)
        total += result->tokens[i].log_probability;
    return result->count ? (float)(total / (double)result->count) : 0;
}

static sb_status search(sb_parakeet_engine *engine, sb_speech_window *windows, uint32_t count,
                        sb_speech_times *times, sb_error *error) {
    const sb_parakeet_sizes *sizes = &engine->model.sizes;
    const double started = sb_seconds();
    if (sizes->lstm_layers)
        SB_TRY(sb_parakeet_search_transducer(engine, windows, count, times, error));
    for (uint32_t i = 0; i < count; i++) {
        if (!sizes->lstm_layers)
            SB_TRY(sb_parakeet_search_ctc(sizes, &engine->frames[i], &windows[i].result, error));
        windows[i].result.mean_log_probability = mean_log_probability(&windows[i].result);
    }
    times->decoder_seconds += sb_seconds() - started;
    return SAMEBITS_OK;
}

static sb_status transcribe(void *model, sb_speech_batch *batch, sb_speech_times *times, sb_error *error) {
    SB_TRY(sb_parakeet_encode(model, batch, times, error));
    return batch->count ? search(model, batch->windows, batch->count, times, error) : SAMEBITS_OK;
}

#define FUNCTIONS                                                                                            \
    .open = open_model, .close = close_model, .prepare = prepare, .transcribe = transcribe, .piece = piece

const sb_speech_family sb_speech_family_parakeet = {.times_tokens = true, .keeps_pauses = true, FUNCTIONS};

/* GigaAM was trained on at most 25 s. */
const sb_speech_family sb_speech_family_gigaam = {
    .times_tokens = true, .keeps_pauses = true, .window_samples = 25 * SB_SPEECH_RATE, FUNCTIONS};
