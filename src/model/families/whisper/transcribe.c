/* Whisper as a family of the transcriber: the engine, and the text on both sides of it. */
#include "base/memory.h"
#include "model/families/whisper/batch.h"
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>

/* The keys of so many layers of decoders take 2.6 GB with the widest model. */
#define GPU_WINDOW_LAYERS 256U
#define LEAST_GPU_WINDOWS 16U
#define MOST_GPU_WINDOWS 64U

static uint32_t gpu_windows(const sb_source *source) {
    sb_whisper_sizes sizes;
    if (sb_whisper_get_sizes(source, &sizes, NULL) != SAMEBITS_OK)
        return LEAST_GPU_WINDOWS;
    return SB_MIN(SB_MAX(GPU_WINDOW_LAYERS / sizes.decoder.layers, LEAST_GPU_WINDOWS), MOST_GPU_WINDOWS);
}

static sb_status open_model(const sb_source *source, sb_device *device, uint32_t most_windows, void **model,
                            sb_error *error) {
    sb_whisper_engine *engine = *model = sb_allocate(1, sizeof *engine, error);
    SB_TRY_MEMORY(engine);
    engine->most_windows = most_windows;
    engine->path = sb_source_path(source);
    if (!sb_source_value(source, SB_WHISPER_SYNTHETIC))
        SB_TRY(sb_tokenizer_create(source, &engine->tokenizer, error));
    SB_TRY(sb_whisper_read(source, &engine->model, error));
    const sb_whisper_sizes *sizes = &engine->model.sizes;
    engine->mel = sb_mel_create(SB_MEL_WHISPER, sizes->mel_bins, error);
    SB_TRY_MEMORY(engine->mel);
    SB_TRY(sb_speech_start_team(device, &engine->team, error));
    if (engine->tokenizer &&
        sb_vocabulary_find(&engine->tokenizer->vocabulary, sb_text_of("<|startoftranscript|>")) !=
            (int32_t)sizes->start_token)
        return SB_FAIL(
            error, FILE,
            "%s: its tokenizer's token %u is not <|startoftranscript|>; use the model's own tokenizer",
            engine->path, sizes->start_token);
    if (engine->tokenizer)
        engine->notes = sb_whisper_notes_of(&engine->tokenizer->vocabulary, sb_whisper_end_token(sizes));
    return sb_load_weights(&engine->loaded, device, &engine->model.weights, error);
}

static void close_model(void *model) {
    sb_whisper_engine *engine = model;
    if (!engine)
        return;
    sb_whisper_batch_free(&engine->batch);
    sb_unload_weights(&engine->loaded);
    free(engine->mel);
    sb_team_stop(engine->team);
    sb_whisper_free(&engine->model);
    if (engine->tokenizer) /* The checker's builds for other CPUs link no tokenizer. */
        samebits_tokenizer_close(engine->tokenizer);
    free(engine);
}

static sb_status find_language(const sb_whisper_engine *engine, const char *code, uint32_t *language,
                               sb_error *error) {
    const sb_whisper_sizes *sizes = &engine->model.sizes;
    const uint32_t count = sizes->multilingual ? sb_whisper_language_count(sizes) : 1;
    *language = sizes->multilingual ? SB_WHISPER_ANY_LANGUAGE : 0;
    if (!code)
        return SAMEBITS_OK;
    char known[5 * SB_WHISPER_LANGUAGES] = "";
    for (*language = 0; *language < count; ++*language) {
        if (strcmp(code, sb_whisper_languages[*language]) == 0)
            return SAMEBITS_OK;
        sb_list_append(known, sizeof known, sb_whisper_languages[*language]);
    }
    return SB_FAIL(error, ARGUMENT, "%s has no language '%.32s'; use auto or one of: %s", engine->path, code,
                   known);
}

/* Whisper's texts start with one space, and end with none. */
static sb_status encode_prompt(const sb_whisper_engine *engine, const char *prompt, sb_bytes *text,
                               sb_ids *ids, sb_error *error) {
    static const char blanks[] = " \t\r\n";
    sb_text words = sb_text_of(prompt + strspn(prompt, blanks));
    while (words.length && strchr(blanks, words.bytes[words.length - 1]))
        words.length--;
    if (!words.length)
        return SAMEBITS_OK;
    if (!engine->tokenizer)
        return SB_FAIL(error, ARGUMENT, "%s has no tokenizer; leave out the prompt", engine->path);
    SB_TRY(sb_bytes_append(text, sb_text_of(" "), error));
    SB_TRY(sb_bytes_append(text, words, error));
    SB_TRY(sb_tokenizer_encode(engine->tokenizer, sb_bytes_text(text), NULL,
                               SAMEBITS_ENCODE_NO_SPECIAL | SAMEBITS_ENCODE_PLAIN_TEXT, ids, error));
    const sb_whisper_sizes *sizes = &engine->model.sizes;
    if (ids->count > sb_whisper_prompt_limit(sizes))
        return SB_FAIL(error, ARGUMENT, "the prompt has %zu tokens, and %s takes at most %u; shorten it",
                       ids->count, engine->path, sb_whisper_prompt_limit(sizes));
    for (size_t i = 0; i < ids->count; i++)
        if ((uint32_t)ids->items[i] >= sb_whisper_end_token(sizes))
            return SB_FAIL(error, ARGUMENT, "the prompt spells the token %d, which is no text; remove it",
                           ids->items[i]);
    return SAMEBITS_OK;
}

static sb_status prepare(void *model, const samebits_recording_options *options, void **result,
                         sb_error *error) {
    const sb_whisper_engine *engine = model;
    if (options->translate && !engine->model.sizes.multilingual)
        return SB_FAIL(error, ARGUMENT,
                       "%s knows only English, and cannot translate; use a multilingual model", engine->path);
    sb_whisper_settings *settings = *result = sb_allocate(1, sizeof *settings, error);
    SB_TRY_MEMORY(settings);
    SB_TRY(find_language(engine, options->language, &settings->language, error));
    sb_bytes text = {0};
    sb_ids ids = {0};
    const sb_status status =
        encode_prompt(engine, options->prompt ? options->prompt : "", &text, &ids, error);
    for (size_t i = 0; status == SAMEBITS_OK && i < ids.count; i++)
        settings->prompt[settings->prompt_length++] = ids.items[i];
    free(text.items);
    free(ids.items);
    return status;
}

static sb_text piece(const void *model, int32_t token) {
    const sb_tokenizer *tokenizer = ((const sb_whisper_engine *)model)->tokenizer;
    if (!tokenizer || token >= tokenizer->vocabulary.count)
        return sb_text_of("");
    const sb_token *entry = &tokenizer->vocabulary.tokens[token];
    return (sb_text){tokenizer->vocabulary.pieces.items + entry->piece_start, entry->piece_length};
}

const sb_speech_family sb_speech_family_whisper = {
    .gpu_windows = gpu_windows,
    .open = open_model,
    .close = close_model,
    .prepare = prepare,
    .transcribe = sb_whisper_run,
    .piece = piece,
};
