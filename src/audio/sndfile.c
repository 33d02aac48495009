/* FLAC, Ogg, MP3, AIFF and the rest of libsndfile's formats. */
#include "audio/audio.h"

#ifdef SB_SNDFILE

#include <sndfile.h>
#include <string.h>

static sf_count_t stream_length(void *stream) {
    return (sf_count_t)((sb_stream *)stream)->length;
}

static sf_count_t stream_tell(void *stream) {
    return (sf_count_t)((sb_stream *)stream)->position;
}

static sf_count_t stream_seek(sf_count_t offset, int whence, void *stream) {
    const sf_count_t base = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? stream_tell(stream)
                                                 : stream_length(stream);
    if (__builtin_add_overflow(base, offset, &offset) || offset < 0)
        return -1;
    ((sb_stream *)stream)->position = (uint64_t)offset;
    return offset;
}

static sf_count_t stream_read(void *bytes, sf_count_t count, void *stream) {
    return count > 0 ? (sf_count_t)sb_stream_read(stream, bytes, (size_t)count) : 0;
}

static sb_status open_file(sb_audio *audio, sb_error *error) {
    (void)error;
    SF_VIRTUAL_IO calls = {
        .get_filelen = stream_length, .seek = stream_seek, .read = stream_read, .tell = stream_tell};
    SF_INFO info = {0};
    audio->state = sf_open_virtual(&calls, SFM_READ, &info, &audio->stream);
    if (!audio->state)
        return SAMEBITS_ERROR_UNSUPPORTED;
    audio->sample_rate = (uint32_t)info.samplerate;
    audio->channels = (uint32_t)info.channels;
    audio->frames = info.frames > 0 && info.frames < SF_COUNT_MAX ? (uint64_t)info.frames : 0;
    return SAMEBITS_OK;
}

/* For most formats libsndfile shortens the length to what is there, and says so only in its log. */
static bool log_says_cut_short(SNDFILE *file) {
    static const char *const sizes[] = {"data", "SSND", "Data Size"};
    char log[4096] = "", *rest;
    sf_command(file, SFC_GET_LOG_INFO, log, sizeof log - 1);
    for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (strstr(line, "end-of-stream bit") || strstr(line, "truncated"))
            return true;
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            if (strstr(line, sizes[i]) && strstr(line, "(should be"))
                return true;
    }
    return false;
}

static sb_status read_file(sb_audio *audio, float *frames, size_t capacity, size_t *count, sb_error *error) {
    (void)error;
    const sf_count_t got = sf_readf_float(audio->state, frames, (sf_count_t)capacity);
    *count = got > 0 ? (size_t)got : 0;
    if (!*count && log_says_cut_short(audio->state))
        sb_audio_warn(audio, "is cut short");
    return SAMEBITS_OK;
}

static void close_file(void *file) {
    sf_close(file);
}

const sb_decoder sb_decoder_sndfile = {open_file, read_file, close_file};

#else

static sb_status open_nothing(sb_audio *audio, sb_error *error) {
    (void)audio;
    (void)error;
    return SAMEBITS_ERROR_UNSUPPORTED;
}

const sb_decoder sb_decoder_sndfile = {.open = open_nothing};

#endif
