/* Times the parts of a transcription, on windows of seeded noise. */
#include "cli/commands/bench.h"
#include "common/failure.h"

#include <stdio.h>
#include <stdlib.h>

#define WINDOW_SAMPLES (30 * 16000)

enum { FEATURES, ENCODER, DECODER_STEP, PARTS };

typedef struct speech_bench {
    cli_engine *engine;
    samebits_transcriber *transcriber;
    uint32_t windows;
    float *noise;
    samebits_recording **recordings;
    double *milliseconds; /* [part][repetition] */
} speech_bench;

static samebits_transcriber_info totals_of(const speech_bench *state) {
    samebits_transcriber_info info = {.size = sizeof info};
    samebits_transcriber_get_info(state->transcriber, &info);
    return info;
}

int16_t next_noise(uint32_t *random) {
    *random = *random * 1664525 + 1013904223;
    return (int16_t)((int32_t)(*random >> 19) - 4096);
}

samebits_recording_options bench_recording_options(const cli_options *options) {
    return (samebits_recording_options){.size = sizeof(samebits_recording_options),
                                        .no_timestamps = true,
                                        .no_fallback = true,
                                        .no_speech_threshold = 1,
                                        .max_tokens =
                                            options->new_tokens ? (uint32_t)options->new_tokens : 1};
}

static bool transcribe_batch(const speech_bench *state) {
    samebits_error *error = state->engine->error;
    const samebits_recording_options options = bench_recording_options(state->engine->options);
    for (samebits_recording **next = state->recordings; next < state->recordings + state->windows; next++)
        if (samebits_transcriber_start(state->transcriber, &options, next, error) ||
            samebits_recording_push(*next, state->noise, WINDOW_SAMPLES, error) ||
            samebits_recording_end(*next, error))
            return false;
    while (samebits_transcriber_busy(state->transcriber))
        if (!interruption_check(error) || samebits_transcriber_step(state->transcriber, error))
            return false;
    for (uint32_t i = 0; i < state->windows; i++) {
        samebits_transcript transcript = {.size = sizeof transcript};
        if (samebits_recording_read(state->recordings[i], &transcript, error))
            return false;
        samebits_recording_free(state->recordings[i]);
    }
    return true;
}

static bool measure(const speech_bench *state, double *medians) {
    const size_t runs = state->engine->options->repetitions;
    if (!transcribe_batch(state))
        return false;
    for (size_t run = 0; run < runs; run++) {
        const samebits_transcriber_info before = totals_of(state);
        if (!transcribe_batch(state))
            return false;
        const samebits_transcriber_info after = totals_of(state);
        const uint64_t steps = after.decoder_steps - before.decoder_steps;
        const double seconds[PARTS] = {
            (after.features_seconds - before.features_seconds) / state->windows,
            (after.encoder_seconds - before.encoder_seconds) / state->windows,
            steps ? (after.decoder_seconds - before.decoder_seconds) / (double)steps : 0};
        for (size_t part = 0; part < PARTS; part++)
            state->milliseconds[part * runs + run] = 1000 * seconds[part];
    }
    for (size_t part = 0; part < PARTS; part++)
        medians[part] = median_of(state->milliseconds + part * runs, runs);
    return true;
}

static bool report(const speech_bench *state, const double *medians) {
    const cli_engine *engine = state->engine;
    if (!engine->options->json) {
        printf("%s, %u at once: features %.2f ms and encoder %.2f ms a window, decoder %.3f ms a step\n",
               samebits_device_kind(engine->device), state->windows, medians[FEATURES], medians[ENCODER],
               medians[DECODER_STEP]);
        return true;
    }
    const bench_field fields[] = {
        {"sequences", state->windows},
        {"generated_tokens", (double)engine->options->new_tokens},
        {"features_ms", medians[FEATURES]},
        {"encoder_ms", medians[ENCODER]},
        {"decoder_step_ms", medians[DECODER_STEP]},
        {"prefill_tokens_per_s", NAN},
        {"decode_tokens_per_s",
         medians[DECODER_STEP] > 0 ? 1000 * state->windows / medians[DECODER_STEP] : NAN},
    };
    return print_bench_json(engine, fields, SB_COUNT(fields));
}

static bool run_setting(speech_bench *state) {
    cli_engine *engine = state->engine;
    const samebits_transcriber_options options = {.size = sizeof options, .batch_windows = state->windows};
    double medians[PARTS];
    state->transcriber = NULL;
    state->recordings = sb_allocate(state->windows, sizeof(samebits_recording *), engine->error);
    const bool done = state->recordings &&
                      !samebits_transcriber_create(engine->file, engine->device, &options,
                                                   &state->transcriber, engine->error) &&
                      measure(state, medians) && report(state, medians) && flush_results(engine->error);
    samebits_transcriber_free(state->transcriber);
    free(state->recordings);
    return done;
}

bool bench_speech(cli_engine *engine) {
    const cli_options *options = engine->options;
    speech_bench state = {.engine = engine,
                          .noise = sb_allocate(WINDOW_SAMPLES, sizeof(float), engine->error),
                          .milliseconds =
                              sb_allocate(options->repetitions, sizeof(double[PARTS]), engine->error)};
    bool healthy = state.noise && state.milliseconds && engine_open_device(engine);
    for (uint32_t i = 0, random = 1; healthy && i < WINDOW_SAMPLES; i++)
        state.noise[i] = (float)next_noise(&random) * 0x1p-15f;
    for (size_t i = 0; healthy && i < options->bench_sequences.count; i++) {
        state.windows = options->bench_sequences.items[i];
        healthy = run_setting(&state);
    }
    free(state.noise);
    free(state.milliseconds);
    return healthy;
}
