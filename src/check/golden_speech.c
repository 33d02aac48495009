/* The golden runs of tiny speech models, from samples to timed tokens. */
#include "check/golden.h"

#include "base/sizes.h"
#include "media/audio/resample.h"
#include "model/families/whisper/window.h"
#include "model/family.h"
#include "quant/random.h"

#include <stdlib.h>

sb_status sb_golden_open_speech(sb_golden_run *run, uint32_t most_windows) {
    run->speech = sb_family_of(run->file)->speech;
    return run->speech->open(run->file, run->device, most_windows, &run->speech_model, run->error);
}

/* Adds the encoder's output and the tokens with their times, and frees the tokens. */
static void add_result(sb_golden_run *run, const sb_speech_window *window) {
    const sb_speech_result *result = &window->result;
    sb_golden_add(run, &result->encoder_hash, sizeof result->encoder_hash);
    for (size_t i = 0; i < result->count; i++)
        sb_golden_add(run, &result->tokens[i], offsetof(sb_speech_token, starts_segment));
    for (size_t i = 0; window->times_words && i < result->count; i++)
        sb_golden_add(run, &result->tokens[i].own_end_ms, sizeof(uint32_t));
    free(result->tokens);
}

sb_status sb_golden_transcribe(sb_golden_run *run, sb_speech_window *windows, uint32_t count) {
    const sb_status status = run->speech->transcribe(
        run->speech_model, &(sb_speech_batch){windows, count, NULL}, &(sb_speech_times){0}, run->error);
    bool finite = true;
    for (uint32_t i = 0; i < count; i++) {
        add_result(run, &windows[i]);
        finite = finite && !windows[i].result.not_finite;
    }
    SB_TRY(status);
    return finite ? SAMEBITS_OK : SB_FAIL(run->error, NUMERIC, "a window gave a NaN or an infinity");
}

/* ---- Parakeet, which hears stereo samples at another rate ---- */

#define RATE 12000U

/* So many pieces give just over one block of keys. */
#define PIECES 62U
#define MOST_SAMPLES ((PIECES + 1) * SB_RESAMPLE_FRAMES * SB_SPEECH_RATE / RATE)

static const sb_golden_case parakeets[] = {
    {"tiny-parakeet-ctc", "f16", 0x1810f7369ed29a26U, NULL},
    {"tiny-parakeet-tdt", "q8_0", 0x29d485bbffe90383U, NULL},
    {"tiny-gigaam-ctc", "q8_0", 0x4a89abe4cdac2295U, NULL},
};

/* Fills the samples with noise whose loudness jumps. */
static sb_status make_samples(float *samples, uint32_t *count, sb_error *error) {
    sb_resampler resampler = {0};
    const sb_status status = sb_resampler_open(&resampler, RATE, 2, error);
    sb_random random = 1;
    for (size_t piece = 0; status == SAMEBITS_OK && piece < PIECES; piece++) {
        float frames[2 * SB_RESAMPLE_FRAMES];
        const float level = 0.1f * sb_random_normal(&random);
        for (size_t i = 0; i < SB_COUNT(frames); i++)
            frames[i] = level * sb_random_normal(&random);
        const size_t made = sb_resample(&resampler, frames, SB_RESAMPLE_FRAMES);
        memcpy(samples + *count, resampler.output, made * sizeof(float));
        *count += (uint32_t)made;
    }
    sb_resampler_close(&resampler);
    return status;
}

static sb_status run_parakeet(sb_golden_run *run) {
    static const samebits_recording_options options = {.hash_encoder = true};
    sb_speech_window windows[] = {{.samples = run->memory, .sample_count = 5000, .options = &options},
                                  {.samples = run->memory, .options = &options}};
    SB_TRY(make_samples(run->memory, &windows[1].sample_count, run->error));
    SB_TRY(samebits_file_synthesize(run->wanted->shape, run->wanted->type, 1, &run->file, run->error));
    SB_TRY(sb_golden_open_speech(run, SB_COUNT(windows)));
    return sb_golden_transcribe(run, windows, SB_COUNT(windows));
}

const sb_golden_job sb_golden_parakeet = {parakeets, SB_COUNT(parakeets), NULL, run_parakeet,
                                          MOST_SAMPLES * sizeof(float)};

/* ---- Whisper ---- */

#define WHISPER_SAMPLES (SB_SPEECH_RATE / 5)

/* A case with these also times its words. */
static const uint32_t beams = 2;

static const sb_golden_case whispers[] = {
    {"tiny-whisper", "f16", 0x4f2f3cda38fdebecU, NULL},
    {"tiny-whisper", "q8_0", 0xe5e9d7753b6a0cfbU, NULL},
    {"tiny-whisper", "q4_0", 0xbbd3580f7a31ed39U, &beams},
};

/* One window falls back to sampling, and the other has a prompt and no timestamps. */
static sb_status run_whisper(sb_golden_run *run) {
    float samples[WHISPER_SAMPLES];
    sb_random random = 1;
    for (size_t i = 0; i < WHISPER_SAMPLES; i++)
        samples[i] = 0.1f * sb_random_normal(&random);
    const uint32_t width = run->wanted->sizes ? beams : 1;
    const samebits_recording_options timed = {.beam_size = width,
                                              .best_of = width,
                                              .hash_encoder = true,
                                              .seed = 7,
                                              .temperature_step = 0.8f,
                                              .no_speech_threshold = 1,
                                              .max_tokens = 5};
    samebits_recording_options plain = timed;
    plain.no_timestamps = plain.no_fallback = true;
    const sb_whisper_settings unprompted = {.language = SB_WHISPER_ANY_LANGUAGE};
    const sb_whisper_settings prompted = {SB_WHISPER_ANY_LANGUAGE, 2, {3, 41}};
    sb_speech_window windows[] = {
        {.samples = samples, .sample_count = WHISPER_SAMPLES, .options = &timed, .settings = &unprompted},
        {.samples = samples, .sample_count = WHISPER_SAMPLES / 2, .options = &plain, .settings = &prompted},
    };
    windows[0].times_words = windows[1].times_words = width > 1;
    SB_TRY(samebits_file_synthesize(run->wanted->shape, run->wanted->type, 1, &run->file, run->error));
    SB_TRY(sb_golden_open_speech(run, SB_COUNT(windows)));
    const sb_status status =
        run->speech->transcribe(run->speech_model, &(sb_speech_batch){windows, SB_COUNT(windows), NULL},
                                &(sb_speech_times){0}, run->error);
    for (size_t i = 0; i < SB_COUNT(windows); i++) {
        const sb_speech_result *result = &windows[i].result;
        const float figures[] = {result->temperature, result->mean_log_probability,
                                 result->no_speech_probability};
        sb_golden_add(run, figures, sizeof figures);
        add_result(run, &windows[i]);
    }
    return status;
}

const sb_golden_job sb_golden_whisper = {whispers, SB_COUNT(whispers), .run = run_whisper};
