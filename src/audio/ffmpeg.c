/* Runs the ffmpeg program, which turns a file into WAV on a pipe. */
#include "audio/wav.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only formats that hold their own samples. A playlist could name other files, or addresses. */
#define FORMATS                                                                                              \
    "mov,matroska,ogg,flac,mp3,aac,ac3,eac3,dts,amr,asf,avi,flv,mpeg,mpegts,wav,w64,aiff,au,caf,ape,wv,tta"

#ifndef __linux__
extern char **environ;
#endif

typedef struct child {
    pid_t id; /* 0 once it has ended */
    bool has_pipe;
    sb_stream output;
    sb_wav wav;
    FILE *log;
    char complaint[200];
} child;

static int spawn(child *ffmpeg, const char *program, int input, int output) {
    /* clang-format off */
    const char *const arguments[] = {
        program, "-nostdin", "-loglevel", "error", "-protocol_whitelist", "file", "-format_whitelist", FORMATS,
        "-threads", "1", "-i", "file:/dev/stdin", "-map", "0:a:0", "-c:a", "pcm_f32le", "-f", "wav", "pipe:1", NULL};
    /* clang-format on */
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    const int descriptors[] = {input, output, fileno(ffmpeg->log)};
    for (int i = 0; i < 3 && !failure; i++)
        failure = posix_spawn_file_actions_adddup2(&actions, descriptors[i], i);
    pid_t id;
    if (!failure)
        failure = posix_spawnp(&id, program, &actions, NULL, (char *const *)arguments, environ);
    ffmpeg->id = failure ? 0 : id;
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* A program that another thread starts must not inherit it, or its end would never be seen. */
static bool make_pipe(int ends[2]) {
#ifdef __APPLE__
    return !pipe(ends) && !fcntl(ends[0], F_SETFD, FD_CLOEXEC) && !fcntl(ends[1], F_SETFD, FD_CLOEXEC);
#else
    return !pipe2(ends, O_CLOEXEC);
#endif
}

/* Returns an errno. */
static int start(child *ffmpeg, const sb_audio *audio) {
    int ends[2];
    ffmpeg->log = sb_temporary_file();
    if (!ffmpeg->log || !make_pipe(ends))
        return errno;
    ffmpeg->has_pipe = true;
    sb_stream_of_descriptor(&ffmpeg->output, audio->name, ends[0]);
    const int failure = spawn(ffmpeg, audio->ffmpeg, audio->stream.descriptor, ends[1]);
    close(ends[1]);
    return failure;
}

static int await_end(child *ffmpeg) {
    int status = 0;
    while (waitpid(ffmpeg->id, &status, 0) < 0 && errno == EINTR) {
    }
    ffmpeg->id = 0;
    return status;
}

/* The first thing that it said, without the "[demuxer @ address]" before it. NULL if all went well. */
static const char *await_complaint(child *ffmpeg) {
    const int status = await_end(ffmpeg);
    char *line = ffmpeg->complaint;
    if (pread(fileno(ffmpeg->log), line, sizeof ffmpeg->complaint - 1, 0) <= 0)
        return status ? "it ended early" : NULL;
    for (char *at = line; *at; at++)
        if ((uint8_t)*at < ' ')
            *at = '\0';
    const char *rest = *line == '[' ? strstr(line, "] ") : NULL;
    return rest ? rest + 2 : line;
}

static sb_status fail_without_program(const sb_audio *audio, const char *reason, sb_error *error) {
    if (!sb_audio_looks_familiar(audio))
        return sb_audio_refuse(audio, error);
    return SB_FAIL(error, UNSUPPORTED,
                   "%s is damaged, or of a format that needs the ffmpeg program (%s); give it as WAV",
                   audio->name, reason);
}

static sb_status open_child(sb_audio *audio, sb_error *error) {
    if (!audio->ffmpeg)
        return fail_without_program(audio, "not allowed here", error);
    SB_TRY(sb_stream_rewind(&audio->stream, true, error));
    child *ffmpeg = audio->state = sb_allocate(1, sizeof *ffmpeg, error);
    if (!ffmpeg)
        return SAMEBITS_ERROR_MEMORY;
    const int failure = start(ffmpeg, audio);
    if (failure)
        return fail_without_program(audio, failure == ENOENT ? "not installed" : strerror(failure), error);
    if (sb_wav_open(&ffmpeg->wav, &ffmpeg->output, audio, error) == SAMEBITS_OK)
        return SAMEBITS_OK;
    if (ffmpeg->output.position)
        return SB_FAIL(error, FILE, "%s: %s made no usable WAV of it", audio->name, audio->ffmpeg);
    const char *complaint = await_complaint(ffmpeg);
    if (!complaint || !sb_audio_looks_familiar(audio))
        return sb_audio_refuse(audio, error);
    return SB_FAIL(error, FILE, "%s is cut short, damaged or without sound (ffmpeg: %s)", audio->name,
                   complaint);
}

static sb_status read_child(sb_audio *audio, float *frames, size_t capacity, size_t *count, sb_error *error) {
    child *ffmpeg = audio->state;
    *count = sb_wav_read(&ffmpeg->wav, &ffmpeg->output, audio, frames, capacity);
    if (*count)
        return SAMEBITS_OK;
    SB_TRY(sb_stream_check(&ffmpeg->output, error));
    const char *complaint = await_complaint(ffmpeg);
    if (complaint) {
        char fault[sizeof ffmpeg->complaint + 40];
        snprintf(fault, sizeof fault, "is cut short or damaged (ffmpeg: %s)", complaint);
        sb_audio_warn(audio, fault);
    }
    return SAMEBITS_OK;
}

static void close_child(void *state) {
    child *ffmpeg = state;
    /* If the host has reaped it, its id may be another's by now. */
    if (ffmpeg->id && waitpid(ffmpeg->id, NULL, WNOHANG) == 0) {
        kill(ffmpeg->id, SIGKILL);
        await_end(ffmpeg);
    }
    if (ffmpeg->has_pipe)
        close(ffmpeg->output.descriptor);
    if (ffmpeg->log)
        fclose(ffmpeg->log);
    free(ffmpeg);
}

const sb_decoder sb_decoder_ffmpeg = {open_child, read_child, close_child};
