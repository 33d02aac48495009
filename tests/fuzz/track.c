/* Reads the input as the container that ffmpeg hands over, and as its log, by way of FUZZ_FILE. */
#include "media/audio/track.h"
#include "harness.h"
#include "media/audio/ffmpeg_log.h"

#include <fcntl.h>
#include <unistd.h>

#define SAMPLES 4096
#define MOST_READS 64

static void read_track(const uint8_t *bytes, size_t length) {
    static float samples[SAMPLES];
    static sb_audio audio;
    audio = (sb_audio){.name = "input"};
    sb_track track = {.has_times = length % 2};
    samebits_error error;
    sb_stream_of_memory(&audio.stream, audio.name, length ? bytes : (const uint8_t *)"", length);
    if (!sb_track_open(&audio.stream, &audio))
        return;
    samebits_status status =
        sb_check_audio_shape(audio.name, audio.sample_rate, audio.channels, SAMEBITS_ERROR_FILE, &error);
    for (size_t i = 0, count = 1; !status && count && i < MOST_READS; i++, audio.frames_read += count)
        status =
            sb_track_read(&track, &audio.stream, &audio, samples, SAMPLES / audio.channels, &count, &error);
    require_message(status, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    read_track(bytes, length);
    write_file(setting("FUZZ_FILE"), bytes, length);
    const int file = open(setting("FUZZ_FILE"), O_RDONLY);
    const sb_ffmpeg_log log = sb_ffmpeg_log_read(file);
    require(!strchr(log.complaint, '\n'), "a complaint is one line");
    close(file);
    return 0;
}
