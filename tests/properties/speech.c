/* Whisper and Parakeet of drawn shapes, on noise of any rate that comes in drawn pieces. */
#include "properties.h"

#include "base/fpu.h"
#include "base/memory.h"
#include "model/families/parakeet/synthetic.h"
#include "model/families/whisper/synthetic.h"
#include "task/transcribe/transcriber.h"

#include <stdlib.h>

#define MOST_RECORDINGS 3

typedef sb_status model_maker(trial *run, const sb_encoding *encoding, sb_source *file);

static sb_status draw_whisper(trial *run, const sb_encoding *encoding, sb_source *file) {
    sb_random *random = &run->content;
    const uint32_t unit = one_in(random, 2) ? SB_BLOCK : 2, heads = draw_size(random, 1, 4);
    sb_whisper_sizes sizes = {.width = heads * draw_size(random, unit, 96), .multilingual = true};
    const uint32_t hidden = sizes.width + draw_size(random, sizes.width % SB_SPAN ? SB_BLOCK : SB_SPAN, 128);
    sizes.mel_bins = one_in(random, 2) ? 80 : 128;
    sizes.encoder = (sb_whisper_stack){1, heads, hidden, 24 + draw_size(random, 1, 150)};
    sizes.decoder = (sb_whisper_stack){between(random, 1, 2), heads, hidden, 24};
    sizes.start_token = hidden + between(random, 1, 64);
    sizes.no_timestamps_token = sizes.start_token + 9;
    sizes.vocabulary = sizes.no_timestamps_token + sizes.encoder.positions + 2;
    tell(run, "widths %u and %u, %u heads, %u positions", sizes.width, hidden, heads,
         sizes.encoder.positions);
    return sb_whisper_synthesize_sizes(file, &sizes, encoding, sb_random_next(random), run->error);
}

static sb_status draw_parakeet(trial *run, const sb_encoding *encoding, sb_source *file) {
    sb_random *random = &run->content;
    sb_parakeet_sizes sizes = {.heads = draw_size(random, 1, 3)};
    sizes.width = sizes.heads * (8 + draw_size(random, one_in(random, 2) ? 8 : 2, 64));
    sizes.mel_bins = draw_size(random, 8, 40);
    sizes.channels = draw_size(random, 1, sizes.width / 2);
    sizes.hidden_width = 3 * sizes.width + draw_size(random, 1, 64);
    sizes.layers = between(random, 1, 2);
    sizes.kernel = 2 * between(random, 1, 7) + 1;
    sizes.scales_input = one_in(random, 2);
    sizes.has_biases = one_in(random, 2);
    sizes.blank = between(random, 8, 2 * sizes.width - 1);
    sizes.vocabulary = sizes.blank + 1;
    if (!one_in(random, 3)) {
        sizes.lstm_layers = between(random, 1, 2);
        sizes.lstm_width = 7 + draw_size(random, 1, 100);
        sizes.joint_width = 7 + draw_size(random, 1, 2 * sizes.width);
        sizes.most_symbols = between(random, 1, 3);
        sizes.duration_count = one_in(random, 2) ? 0 : between(random, 2, 5);
        for (uint32_t i = 0; i < sizes.duration_count; i++)
            sizes.durations[i] = i;
    }
    if (!sizes.duration_count && one_in(random, 2)) {
        sizes.rotary_base = 5000;
        tell(run, "GigaAM");
    }
    tell(run, "%u bins, %u channels, widths %u and %u, %u heads, kernel %u, LSTM %u, joint %u, %u durations",
         sizes.mel_bins, sizes.channels, sizes.width, sizes.hidden_width, sizes.heads, sizes.kernel,
         sizes.lstm_width, sizes.joint_width, sizes.duration_count);
    return sb_parakeet_synthesize_sizes(file, &sizes, encoding, sb_random_next(random), run->error);
}

static sb_status push_in_pieces(trial *run, samebits_recording *recording, const float *frames,
                                uint32_t count, uint32_t channels) {
    for (uint32_t done = 0, piece; done < count; done += piece) {
        piece = run->plain ? count : draw_size(&run->arrangement, 1, count - done);
        SB_TRY(samebits_recording_push(recording, frames + (size_t)done * channels, piece, run->error));
    }
    return samebits_recording_end(recording, run->error);
}

static sb_status record(trial *run, samebits_transcriber *transcriber, samebits_recording **recording) {
    static const uint32_t rates[] = {8000, 11025, 16000, 16000, 22050, 48000};
    sb_random *random = &run->content;
    samebits_recording_options options = {.size = sizeof options,
                                          .format = SAMEBITS_TRANSCRIPT_JSON,
                                          .hash_encoder = true,
                                          .temperature_step = 0.7f,
                                          .no_speech_threshold = 1};
    options.sample_rate = PICK(random, rates);
    options.channels = draw_size(random, 1, 3);
    options.seed = sb_random_next(random);
    options.no_timestamps = one_in(random, 2);
    options.max_tokens = between(random, 3, 8);
    options.beam_size = one_in(random, 2) ? between(random, 2, 4) : 1;
    options.best_of = one_in(random, 3) ? 2 : 1;
    options.word_timestamps = one_in(random, 2);
    const uint32_t count = options.sample_rate / 4 + draw_size(random, 1, 7 * options.sample_rate);
    tell(run, "%u frames of %u at %u Hz", count, options.channels, options.sample_rate);
    SB_TRY(samebits_transcriber_start(transcriber, &options, recording, run->error));
    float *frames = sb_allocate(count, options.channels * sizeof *frames, run->error);
    if (!frames)
        return SAMEBITS_ERROR_MEMORY;
    draw_floats(random, frames, (size_t)count * options.channels, -(int)between(random, 1, 6));
    const sb_status status = push_in_pieces(run, *recording, frames, count, options.channels);
    free(frames);
    return status;
}

/* A transcript shows nothing of a window without words, and a synthetic Whisper has none. So the family's own
 * results are hashed, as a sum, since batches change their order. */
static const sb_speech_family *wrapped;
static uint64_t sum_of_windows;

static sb_status transcribe_and_hash(void *model, sb_speech_batch *batch, sb_speech_times *times,
                                     sb_error *error) {
    SB_TRY(wrapped->transcribe(model, batch, times, error));
    for (uint32_t i = 0; i < batch->count; i++) {
        const sb_speech_result *result = &batch->windows[i].result;
        uint64_t hash = result->encoder_hash;
        absorb(&hash, &result->mean_log_probability, sizeof(float));
        absorb(&hash, &result->no_speech_probability, sizeof(float));
        for (size_t token = 0; token < result->count; token++) {
            absorb(&hash, &result->tokens[token], offsetof(sb_speech_token, starts_segment));
            absorb(&hash, &result->tokens[token].own_end_ms, sizeof(uint32_t));
        }
        sum_of_windows += hash;
    }
    return SAMEBITS_OK;
}

static sb_status absorb_transcript(trial *run, samebits_recording *recording) {
    samebits_transcript transcript = {.size = sizeof transcript};
    SB_TRY(samebits_recording_read(recording, &transcript, run->error));
    absorb(&run->hash, transcript.text, transcript.length);
    return SAMEBITS_OK;
}

static sb_status transcribe(trial *run, samebits_transcriber *transcriber) {
    static sb_speech_family wrapper;
    wrapped = transcriber->family;
    wrapper = *wrapped;
    wrapper.transcribe = transcribe_and_hash;
    transcriber->family = &wrapper;
    sum_of_windows = 0;

    samebits_recording *recordings[MOST_RECORDINGS];
    const uint32_t count = between(&run->content, 1, MOST_RECORDINGS);
    for (uint32_t i = 0; i < count; i++) {
        SB_TRY(record(run, transcriber, &recordings[i]));
        const bool waits = !run->plain && i + 1 < count && !one_in(&run->arrangement, 4);
        while (!waits && samebits_transcriber_busy(transcriber))
            SB_TRY(samebits_transcriber_step(transcriber, run->error));
    }
    for (uint32_t i = 0; i < count; i++)
        SB_TRY(absorb_transcript(run, recordings[i]));
    absorb(&run->hash, &sum_of_windows, sizeof sum_of_windows);
    return sum_of_windows ? SAMEBITS_OK : SB_FAIL(run->error, NUMERIC, "no window was transcribed");
}

static sb_status transcribe_with(trial *run, model_maker *draw_model) {
    const samebits_transcriber_options options = {sizeof options, draw_option(run, "batch", 8)};
    const sb_encoding *encoding = draw_encoding(&run->content);
    tell(run, "%s", encoding->name);
    sb_source *file = NULL;
    samebits_transcriber *transcriber = NULL;
    SB_TRY(sb_source_create("drawn", &file, run->error));
    const fenv_t saved = sb_fpu_enter();
    sb_status status = draw_model(run, encoding, file);
    sb_fpu_leave(&saved);
    if (status == SAMEBITS_OK)
        status = samebits_transcriber_create(file, run->device, &options, &transcriber, run->error);
    if (status == SAMEBITS_OK)
        status = transcribe(run, transcriber);
    samebits_transcriber_free(transcriber);
    samebits_file_close(file);
    return status;
}

sb_status transcribe_whisper(trial *run) {
    return transcribe_with(run, draw_whisper);
}

sb_status transcribe_parakeet(trial *run) {
    return transcribe_with(run, draw_parakeet);
}
