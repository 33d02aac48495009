/* Times a speech model from a WAV file to its text. The file holds seeded noise, with a pause every 29 s. */
#include "base/os/clock.h"
#include "cli/commands/bench.h"
#include "common/failure.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RATE 16000
#define SECONDS_PER_WINDOW 29

enum { WHOLE, FEATURES, ENCODER, DECODER, STEPS, TOKENS, FIGURES };

static bool write_wav(FILE *file, uint32_t seconds) {
    static const char header[44] =
        "RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\1\0\1\0\x80\x3e\0\0\0\x7d\0\0\2\0\x10\0data";
    fwrite(header, sizeof header, 1, file);
    for (uint32_t second = 1, random = 1; second <= seconds; second++) {
        int16_t samples[RATE] = {0};
        for (size_t i = 0; i < (second % SECONDS_PER_WINDOW ? RATE : RATE / 2); i++)
            samples[i] = next_noise(&random);
        fwrite(samples, sizeof samples, 1, file);
    }
    return !fflush(file) && !ferror(file) && !fseek(file, 0, SEEK_SET);
}

static bool step_to_end(samebits_transcriber *transcriber, samebits_recording *recording, double *tokens,
                        samebits_error *error) {
    for (samebits_transcript news = {.size = sizeof news}; !news.finished;) {
        if (!interruption_check(error) || samebits_transcriber_step(transcriber, error) ||
            samebits_recording_read(recording, &news, error))
            return false;
        for (size_t i = 0; i < news.segment_count; i++)
            *tokens += (double)news.segments[i].token_count;
    }
    return true;
}

static bool transcribe(const cli_engine *engine, samebits_transcriber *transcriber, FILE *file,
                       double *figures) {
    samebits_transcriber_info before = {.size = sizeof before}, after = before;
    samebits_recording_options options = bench_recording_options(engine->options);
    samebits_recording *recording = NULL;
    samebits_transcriber_get_info(transcriber, &before);
    const double started = sb_seconds();
    figures[TOKENS] = 0;
    const bool done = !samebits_audio_open_descriptor(fileno(file), NULL, &options.audio, engine->error) &&
                      !samebits_transcriber_start(transcriber, &options, &recording, engine->error) &&
                      step_to_end(transcriber, recording, &figures[TOKENS], engine->error);
    samebits_recording_free(recording);
    samebits_audio_close(options.audio);
    figures[WHOLE] = sb_seconds() - started;
    samebits_transcriber_get_info(transcriber, &after);
    figures[FEATURES] = after.features_seconds - before.features_seconds;
    figures[ENCODER] = after.encoder_seconds - before.encoder_seconds;
    figures[DECODER] = after.decoder_seconds - before.decoder_seconds;
    figures[STEPS] = (double)(after.decoder_steps - before.decoder_steps);
    return done;
}

static bool report(const cli_engine *engine, uint32_t run, const double *figures) {
    const double speed = engine->options->seconds / figures[WHOLE];
    const double rest = figures[WHOLE] - figures[FEATURES] - figures[ENCODER] - figures[DECODER];
    const bench_field fields[] = {
        {"run", run},
        {"audio_s", engine->options->seconds},
        {"times_real_time", speed},
        {"features_ms", 1000 * figures[FEATURES]},
        {"encoder_ms", 1000 * figures[ENCODER]},
        {"decoder_ms", 1000 * figures[DECODER]},
        {"rest_ms", 1000 * rest},
        {"decoder_steps", figures[STEPS]},
        {"text_tokens", figures[TOKENS]},
    };
    if (engine->options->json)
        return print_bench_json(engine, fields, SB_COUNT(fields));
    printf("%s, %s: %.0f times real time; features %.0f ms, encoder %.0f ms, decoder %.0f ms in %.0f steps, "
           "reading "
           "and the rest %.0f ms; %.0f tokens of text\n",
           samebits_device_kind(engine->device), run ? "warm" : "first", speed, 1000 * figures[FEATURES],
           1000 * figures[ENCODER], 1000 * figures[DECODER], figures[STEPS], 1000 * rest, figures[TOKENS]);
    return true;
}

/* The first run also allocates the batch, as a single command would. */
bool bench_recording(cli_engine *engine) {
    const samebits_transcriber_options options = {.size = sizeof options,
                                                  .batch_windows = engine->options->batch_rows};
    samebits_transcriber *transcriber = NULL;
    FILE *file = tmpfile();
    bool healthy =
        ((file && write_wav(file, engine->options->seconds)) ||
         FAIL(engine->error, FILE, "cannot write a temporary WAV file: %s", strerror(errno))) &&
        engine_open_device(engine) &&
        !samebits_transcriber_create(engine->file, engine->device, &options, &transcriber, engine->error);
    for (uint32_t run = 0; healthy && run <= engine->options->repetitions; run++) {
        double figures[FIGURES];
        healthy = transcribe(engine, transcriber, file, figures) && report(engine, run, figures) &&
                  flush_results(engine->error);
    }
    samebits_transcriber_free(transcriber);
    if (file)
        fclose(file);
    return healthy;
}
