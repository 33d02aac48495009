/* The transcriber and audio in memory, through the public interface. */
#include "base/sizes.h"
#include "samebits/speech.h"
#include "unit.h"

#include <fenv.h>
#include <math.h>
#include <string.h>

enum { RATE = 11025, CHANNELS = 2, SECONDS = 33, FRAMES = SECONDS * RATE, DOCUMENT_BYTES = 1 << 18 };

static samebits_file *file;
static samebits_device *device;
static float frames[FRAMES * CHANNELS];

static int open_model(void **state) {
    (void)state;
    for (uint32_t i = 0, random = 1; i < SB_COUNT(frames); i++) {
        random = random * 1664525 + 1013904223;
        frames[i] = (float)((int32_t)(random >> 20) - 2048) * (float)(1 + i / 1500 * 5 % 13) * 0x1p-15f;
    }
    const samebits_device_options options = {.size = sizeof options, .threads = 1};
    return samebits_file_synthesize("tiny-parakeet-tdt", "q8_0", 1, &file, NULL) ||
           samebits_device_open(&options, &device, NULL);
}

static int close_model(void **state) {
    (void)state;
    samebits_device_close(device);
    samebits_file_close(file);
    return 0;
}

static samebits_transcriber *create(uint32_t batch_windows) {
    const samebits_transcriber_options options = {.size = sizeof options, .batch_windows = batch_windows};
    samebits_transcriber *transcriber = NULL;
    assert_int_equal(samebits_transcriber_create(file, device, &options, &transcriber, NULL), SAMEBITS_OK);
    return transcriber;
}

static samebits_recording *start(samebits_transcriber *transcriber, samebits_recording_options options) {
    samebits_recording *recording = NULL;
    options.size = sizeof options;
    options.sample_rate = options.audio ? 0 : RATE;
    options.channels = options.audio ? 0 : CHANNELS;
    options.format = SAMEBITS_TRANSCRIPT_JSON;
    options.hash_encoder = true;
    assert_int_equal(samebits_transcriber_start(transcriber, &options, &recording, NULL), SAMEBITS_OK);
    return recording;
}

static samebits_recording *start_whole(samebits_transcriber *transcriber, samebits_recording_options options,
                                       size_t count) {
    samebits_recording *recording = start(transcriber, options);
    assert_int_equal(samebits_recording_push(recording, frames, count, NULL), SAMEBITS_OK);
    assert_int_equal(samebits_recording_end(recording, NULL), SAMEBITS_OK);
    return recording;
}

static samebits_transcript step_and_read(samebits_transcriber *transcriber, samebits_recording *recording,
                                         samebits_status expected) {
    samebits_transcript transcript = {.size = sizeof transcript};
    while (samebits_transcriber_busy(transcriber))
        assert_int_equal(samebits_transcriber_step(transcriber, NULL), SAMEBITS_OK);
    assert_int_equal(samebits_recording_read(recording, &transcript, NULL), expected);
    return transcript;
}

static void append(char *document, samebits_transcript transcript) {
    const size_t length = strlen(document);
    assert_true(length + transcript.length < DOCUMENT_BYTES);
    memcpy(document + length, transcript.text, transcript.length + 1);
}

static void pieces_neighbours_and_rounding_modes_change_no_bit(void **state) {
    (void)state;
    static char whole[DOCUMENT_BYTES], pieced[DOCUMENT_BYTES];
    const samebits_recording_options plain = {0};
    samebits_transcriber *transcriber = create(1);
    append(whole, step_and_read(transcriber, start_whole(transcriber, plain, FRAMES), SAMEBITS_OK));
    samebits_transcriber_free(transcriber);
    assert_non_null(strstr(whole, "\"duration\": 33.000}"));

    fesetround(FE_UPWARD);
    transcriber = create(3);
    samebits_recording *recording = start(transcriber, plain);
    for (size_t at = 0, count = 1; at < FRAMES; at += count, count = count * 7 % 30011) {
        count = SB_MIN(count, FRAMES - at);
        assert_int_equal(samebits_recording_push(recording, frames + at * CHANNELS, count, NULL),
                         SAMEBITS_OK);
        start_whole(transcriber, plain, count);
        append(pieced, step_and_read(transcriber, recording, SAMEBITS_OK));
    }
    assert_non_null(strstr(pieced, "encoder_hash"));
    assert_int_equal(samebits_recording_end(recording, NULL), SAMEBITS_OK);
    append(pieced, step_and_read(transcriber, recording, SAMEBITS_OK));
    samebits_transcriber_free(transcriber);
    assert_int_equal(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    assert_string_equal(pieced, whole);
}

static void tokens_tile_their_segments_in_order_of_time(void **state) {
    (void)state;
    samebits_transcriber *transcriber = create(0);
    samebits_recording *recording = start_whole(transcriber, (samebits_recording_options){0}, FRAMES);
    const samebits_transcript transcript = step_and_read(transcriber, recording, SAMEBITS_OK);
    assert_true(transcript.finished && transcript.segment_count > 2);
    uint64_t now = 0;
    for (size_t i = 0; i < transcript.segment_count; i++) {
        const samebits_segment *segment = &transcript.segments[i];
        size_t length = 0;
        for (size_t j = 0; j < segment->token_count; j++) {
            const samebits_speech_token token = segment->tokens[j];
            assert_true(token.text_start == length && token.log_probability <= 0);
            assert_in_range(token.start_ms, now, token.end_ms);
            length += token.text_length;
            now = token.end_ms;
        }
        assert_int_equal(length, strlen(segment->text));
        assert_int_equal(segment->end_ms, now);
    }
    assert_in_range(now, 30000, transcript.done_ms);
    samebits_transcriber_free(transcriber);
}

static void a_wav_file_in_memory_gives_the_bits_of_its_frames(void **state) {
    (void)state;
    static struct {
        char header[44];
        float frames[3 * RATE * CHANNELS];
    } wav = {"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\3\0\2\0\x11\x2b\0\0\x88\x58\1\0\x08\0\x20\0data", {0}};
    memcpy(wav.frames, frames, sizeof wav.frames);
    samebits_audio *audio = NULL;
    assert_int_equal(samebits_audio_open_memory(frames, 4000, NULL, &audio, NULL), SAMEBITS_ERROR_FILE);
    assert_null(audio);
    assert_int_equal(samebits_audio_open_memory(&wav, sizeof wav, NULL, &audio, NULL), SAMEBITS_OK);
    samebits_transcriber *transcriber = create(0);
    samebits_recording *read = start(transcriber, (samebits_recording_options){.audio = audio});
    samebits_recording *pushed = start_whole(transcriber, (samebits_recording_options){0}, 3 * RATE);
    assert_int_equal(samebits_recording_push(read, frames, 1, NULL), SAMEBITS_ERROR_ARGUMENT);
    const samebits_transcript transcript = step_and_read(transcriber, read, SAMEBITS_OK);
    assert_true(transcript.segment_count > 0);
    assert_string_equal(transcript.text, step_and_read(transcriber, pushed, SAMEBITS_OK).text);
    samebits_transcriber_free(transcriber);
    samebits_audio_close(audio);
}

static bool count_down(void *calls, uint64_t done, uint64_t total) {
    assert_true(done <= total && total == 1000 * SECONDS);
    return --*(int *)calls > 0;
}

static void a_recording_that_fails_or_is_cancelled_leaves_the_others_alone(void **state) {
    (void)state;
    const samebits_recording_options plain = {0};
    samebits_transcriber *transcriber = create(8);
    samebits_recording *alone = start_whole(transcriber, plain, 5 * RATE);
    const samebits_transcript expected = step_and_read(transcriber, alone, SAMEBITS_OK);
    for (int limit = 1; limit < 12; limit += 2) {
        int calls = limit;
        const samebits_recording_options watched = {.progress = count_down, .progress_context = &calls};
        samebits_recording *stopped = start_whole(transcriber, watched, FRAMES);
        samebits_recording *sound = start_whole(transcriber, plain, 5 * RATE);
        samebits_recording *damaged = start(transcriber, plain);
        assert_int_equal(samebits_recording_push(damaged, frames, 5 * RATE, NULL), SAMEBITS_OK);
        assert_int_equal(samebits_recording_push(damaged, (float[]){0, NAN}, 1, NULL),
                         SAMEBITS_ERROR_ARGUMENT);
        samebits_recording_free(start_whole(transcriber, plain, RATE));
        samebits_recording *cancelled = start_whole(transcriber, plain, RATE);
        samebits_recording_cancel(cancelled);
        assert_true(step_and_read(transcriber, cancelled, SAMEBITS_ERROR_CANCELLED).finished);
        assert_string_equal(step_and_read(transcriber, sound, SAMEBITS_OK).text, expected.text);
        assert_string_equal(step_and_read(transcriber, damaged, SAMEBITS_ERROR_ARGUMENT).text, expected.text);
        assert_true(step_and_read(transcriber, stopped, SAMEBITS_ERROR_CANCELLED).finished);
        assert_int_equal(calls, 0);
    }
    samebits_transcriber_free(transcriber);
}

static void bad_options_are_named(void **state) {
    (void)state;
    const struct {
        samebits_recording_options options;
        const char *words;
    } cases[] = {
        {{.sample_rate = 999}, "sample rate of 999"}, {{.channels = 1025}, "1025 channels"},
        {{.temperature = NAN}, "temperature"},        {{.no_speech_threshold = 2}, "no-speech threshold"},
        {{.offset_ms = UINT64_MAX}, "offset"},        {{.more_formats = 16}, "format"},
    };
    samebits_transcriber *transcriber = create(0);
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        samebits_recording_options options = cases[i].options;
        samebits_recording *recording;
        samebits_error error = {0};
        options.size = sizeof options;
        assert_int_not_equal(samebits_transcriber_start(transcriber, &options, &recording, &error),
                             SAMEBITS_OK);
        assert_null(recording);
        assert_non_null(strstr(error.message, cases[i].words));
    }
    assert_false(samebits_transcriber_busy(transcriber));
    samebits_transcriber_free(transcriber);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_neighbours_and_rounding_modes_change_no_bit),
        cmocka_unit_test(tokens_tile_their_segments_in_order_of_time),
        cmocka_unit_test(a_wav_file_in_memory_gives_the_bits_of_its_frames),
        cmocka_unit_test(a_recording_that_fails_or_is_cancelled_leaves_the_others_alone),
        cmocka_unit_test(bad_options_are_named),
    };
    return cmocka_run_group_tests(tests, open_model, close_model);
}
