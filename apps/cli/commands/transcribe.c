/* `transcribe` keeps a batch's worth of files open, so that short ones share steps, and prints them in order.
 * Most of its flags are whisper.cpp's. */
#include "base/utf8.h"
#include "cli/claims.h"
#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/segment_files.h"
#include "common/failure.h"
#include "common/progress.h"
#include "common/utf8.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LONGEST_MS 0x1p42

/* The library writes the formats before these. */
enum { FORMAT_CSV = SAMEBITS_TRANSCRIPT_VTT + 1, FORMAT_LRC, TRANSCRIPT_FORMATS };

typedef struct transcribe_flags {
    text_list files;
    int64_t format; /* from 1 */
    bool saves[TRANSCRIPT_FORMATS];
    const char *output, *ffmpeg;
    bool quiet, live;
    samebits_recording_options recording;
} transcribe_flags;

#define FIELD(type, name) OWN_FIELD(type, transcribe_flags, name)
#define SAVES(format) FIELD(SWITCH, saves[SAMEBITS_TRANSCRIPT_##format])

/* clang-format off */
static const cli_flag own_flags[] = {
    {"-f, --file", "FILE", FIELD(TEXTS, files), .help = "an audio file, as without the flag; - is standard input"},
    {"-l, --language", "CODE", FIELD(TEXT, recording.language), .help = "the spoken language, such as de", .preset = "auto"},
    {"-tr, --translate", NULL, FIELD(SWITCH, recording.translate), .help = "translate into English"},
    {"--format", "txt|json|srt|vtt", FIELD(CHOICE, format), .help = "what to print", .preset = "txt"},
    {"-otxt, --output-txt", NULL, SAVES(TEXT), .help = "also write FILE.txt"},
    {"-oj, --output-json", NULL, SAVES(JSON), .help = "also write FILE.json"},
    {"-osrt, --output-srt", NULL, SAVES(SRT), .help = "also write FILE.srt"},
    {"-ovtt, --output-vtt", NULL, SAVES(VTT), .help = "also write FILE.vtt"},
    {"-ocsv, --output-csv", NULL, FIELD(SWITCH, saves[FORMAT_CSV]), .help = "also write FILE.csv"},
    {"-olrc, --output-lrc", NULL, FIELD(SWITCH, saves[FORMAT_LRC]), .help = "also write FILE.lrc"},
    {"-o, -of, --output-file", "PATH", FIELD(TEXT, output),
     .help = "in place of FILE in those; without them, also write --format to this file"},
    {"-ot, --offset-t", "MS", FIELD(INTEGER, recording.offset_ms),
     .help = "start this far into the audio", RANGE("0", 0, LONGEST_MS)},
    {"-d, --duration", "MS", FIELD(INTEGER, recording.duration_ms),
     .help = "transcribe this much; 0 is all", RANGE("0", 0, LONGEST_MS)},
    {"--word-timestamps", NULL, FIELD(SWITCH, recording.word_timestamps), .help = "put the times of words into JSON"},
    {"-ml, --max-len", "N", FIELD(INTEGER, recording.max_length),
     .help = "most characters in a line, in every format; 0 gives subtitles 42", RANGE("0", 0, INT16_MAX)},
    {"--max-lines", "N", FIELD(INTEGER, recording.max_lines),
     .help = "in a cue; 0 is 2, or 1 with -ml", RANGE("0", 0, INT16_MAX)},
    {"--max-cue", "MS", FIELD(INTEGER, recording.max_cue_ms), .help = "the longest that a cue stays up", RANGE("7000", 1, INT32_MAX)},
    {"-on, --offset-n", "N", FIELD(INTEGER, recording.cue_offset), .help = "add this to the numbers of SRT's cues", RANGE("0", 0, INT32_MAX)},
    {"--live", NULL, FIELD(SWITCH, live), .help = "log a pipe's partial text each second; a terminal shows it anyway"},
    {"--ffmpeg", "PROGRAM", FIELD(TEXT, ffmpeg),
     .help = "decodes M4A, WebM and the like; none runs no program", .preset = "ffmpeg"},
    {"--hash", NULL, FIELD(SWITCH, recording.hash_encoder), .help = "put the hash of the encoder's output into JSON"},
    {"-np, --no-prints", NULL, FIELD(SWITCH, quiet), .help = "log only errors and warnings"},

    {"--prompt", "TEXT", FIELD(TEXT, recording.prompt), .help = "Whisper: text that each window is taken to follow"},
    {"-nt, --no-timestamps", NULL, FIELD(SWITCH, recording.no_timestamps), .help = "make each window one segment"},
    {"-tp, --temperature, --temp", "X", FIELD(REAL, recording.temperature),
     .help = "Whisper: of the first try; 0 takes the likeliest token", RANGE("0", 0, 1000)},
    {"-tpi, --temperature-inc", "X", FIELD(REAL, recording.temperature_step),
     .help = "Whisper: how much warmer each further try is; 0 makes none", RANGE("0.2", 0, 1)},
    {"-nf, --no-fallback", NULL, FIELD(SWITCH, recording.no_fallback), .help = "Whisper: make one try only"},
    {"-et, --entropy-thold", "X", FIELD(REAL, recording.entropy_threshold),
     .help = "Whisper: try again if the tokens' entropy is lower", RANGE("2.4", -1000, 1000)},
    {"-lpt, --logprob-thold", "X", FIELD(REAL, recording.log_probability_threshold),
     .help = "Whisper: try again if the mean log probability is lower", RANGE("-1", -1000, 1000)},
    {"-nth, --no-speech-thold", "X", FIELD(REAL, recording.no_speech_threshold),
     .help = "Whisper: drop an unsure window if no speech is likelier than this", RANGE("0.6", 0, 1)},
    {"--keep-non-speech", NULL, FIELD(SWITCH, recording.keep_non_speech), .help = "Whisper: allow notes such as [Music]"},
    {"-s, --seed", "N", FIELD(INTEGER, recording.seed),
     .help = "Whisper: for tries above temperature 0", RANGE("0", 0, 0x1p53)},
    {"-n, --max-tokens", "N", FIELD(INTEGER, recording.max_tokens),
     .help = "Whisper: most tokens in a window; 0 is the model's limit", RANGE("0", 0, INT32_MAX)},
    {"-bs, --beam-size", "N", FIELD(INTEGER, recording.beam_size),
     .help = "Whisper: beams at temperature 0; 1 is greedy", RANGE("1", 1, SAMEBITS_MOST_BEAMS)},
    {"-bo, --best-of", "N", FIELD(INTEGER, recording.best_of),
     .help = "Whisper: samples in each try above temperature 0", RANGE("1", 1, SAMEBITS_MOST_BEAMS)},
    {0},
};
/* clang-format on */

static size_t audio_file_count(const cli_options *options) {
    const transcribe_flags *own = options->own;
    return own->files.count + options->file_count;
}

/* The files of -f come before the other arguments. */
static const char *audio_file_at(const cli_options *options, size_t index) {
    const transcribe_flags *own = options->own;
    return index < own->files.count ? own->files.items[index] : options->files[index - own->files.count];
}

typedef struct file_job {
    struct file_queue *queue;
    const char *path;
    samebits_audio *audio;
    samebits_recording *recording; /* NULL if the audio did not open */
    samebits_error error;
} file_job;

typedef struct file_queue {
    const cli_options *options;
    const transcribe_flags *flags;
    samebits_error *error;
    samebits_transcriber *transcriber;
    file_job *jobs; /* a ring */
    size_t room, started, printed, failures;
    uint32_t saved_formats;
    sb_output outputs[TRANSCRIPT_FORMATS]; /* of the file that is being printed */
    progress_bar bar;
    bool shows_partial; /* in place of the bar */
    bool inside_line;   /* of standard output, where the bar would erase it */
} file_queue;

static file_job *job_at(const file_queue *queue, size_t index) {
    return &queue->jobs[index % queue->room];
}

static bool show_progress(void *context, uint64_t done, uint64_t total) {
    const file_job *job = context;
    file_queue *queue = job->queue;
    if (job == job_at(queue, queue->printed) && !queue->flags->quiet && !queue->inside_line &&
        !queue->shows_partial) {
        queue->bar.label = job->path;
        progress_update(&queue->bar, done, total);
    }
    return !interruption_pending();
}

static void erase_partial(file_queue *queue) {
    if (queue->shows_partial)
        fputs("\r\033[K", stderr);
    queue->shows_partial = false;
}

/* A terminal gets the end of the text, on one line that the next replaces. Some characters take two columns.
 */
static void show_partial(file_queue *queue, const char *text) {
    struct winsize size = {0};
    text += strspn(text, " ");
    if (!isatty(STDERR_FILENO) || queue->inside_line) {
        if (queue->flags->live && *text) {
            utf8_print(stderr, text, strlen(text));
            fputc('\n', stderr);
        }
        return;
    }
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    const char *start = text + strlen(text);
    for (int room = (size.ws_col ? size.ws_col : 80) - 3;
         start > text && (room > 0 || sb_utf8_is_continuation(*start));) {
        const uint8_t byte = (uint8_t) * --start;
        room -= byte >= 0xe3 ? 2 : !sb_utf8_is_continuation(byte);
    }
    progress_erase(&queue->bar);
    erase_partial(queue);
    utf8_print(stderr, start, strlen(start));
    queue->shows_partial = true;
}

/* To the library, zero means the default. */
static float threshold(float value) {
    return value == 0 ? FLT_MIN : value;
}

/* Audio that does not open fails only its own file, but options that the model refuses fail the command. */
static bool start_next(file_queue *queue) {
    const transcribe_flags *flags = queue->flags;
    file_job *job = job_at(queue, queue->started);
    *job = (file_job){.queue = queue, .path = audio_file_at(queue->options, queue->started++)};
    const bool piped = !strcmp(job->path, "-");
    const samebits_audio_options decoding = {.size = sizeof decoding,
                                             .name = piped ? "standard input" : NULL,
                                             .ffmpeg = program_or_none(flags->ffmpeg)};
    if (piped ? samebits_audio_open_descriptor(STDIN_FILENO, &decoding, &job->audio, &job->error)
              : samebits_audio_open(job->path, &decoding, &job->audio, &job->error))
        return true;
    samebits_recording_options wanted = flags->recording;
    wanted.size = sizeof wanted;
    wanted.audio = job->audio;
    wanted.format = (samebits_transcript_format)(flags->format - 1);
    wanted.more_formats = queue->saved_formats & ((1U << FORMAT_CSV) - 1);
    wanted.name = piped ? NULL : job->path;
    wanted.live = flags->live || (isatty(STDERR_FILENO) && !flags->quiet);
    wanted.progress = show_progress;
    wanted.progress_context = job;
    wanted.no_fallback |= wanted.temperature_step == 0;
    wanted.entropy_threshold = threshold(wanted.entropy_threshold);
    wanted.log_probability_threshold = threshold(wanted.log_probability_threshold);
    wanted.no_speech_threshold = threshold(wanted.no_speech_threshold);
    return !samebits_transcriber_start(queue->transcriber, &wanted, &job->recording, queue->error);
}

static bool create_outputs(file_queue *queue, file_job *job) {
    static const char *const endings[TRANSCRIPT_FORMATS] = {".txt", ".json", ".srt", ".vtt", ".csv", ".lrc"};
    const transcribe_flags *flags = queue->flags;
    for (size_t format = 0; format < TRANSCRIPT_FORMATS; format++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", flags->output ? flags->output : job->path,
                 flags->saves[format] ? endings[format] : "");
        if ((queue->saved_formats >> format & 1) && !open_output(&queue->outputs[format], path, &job->error))
            return false;
    }
    if (queue->outputs[FORMAT_CSV].stream)
        fputs(CSV_HEADING, queue->outputs[FORMAT_CSV].stream);
    return true;
}

static void save_news(const sb_output *outputs, const file_job *job, const samebits_transcript *news) {
    for (samebits_transcript_format format = 0; format <= SAMEBITS_TRANSCRIPT_VTT; format++)
        if (outputs[format].stream)
            fputs(samebits_recording_text(job->recording, format), outputs[format].stream);
    for (size_t i = 0; i < news->segment_count; i++) {
        if (outputs[FORMAT_CSV].stream)
            write_csv_row(outputs[FORMAT_CSV].stream, &news->segments[i]);
        if (outputs[FORMAT_LRC].stream)
            write_lrc_line(outputs[FORMAT_LRC].stream, &news->segments[i]);
    }
}

/* Prints and saves what has come, and steps, until the file is done. Its own failure is left in the job. */
static bool print_transcript(file_queue *queue, file_job *job) {
    for (samebits_transcript news = {.size = sizeof news};;) {
        samebits_recording_read(job->recording, &news, &job->error);
        if (news.length || news.finished)
            erase_partial(queue);
        if (news.length) {
            progress_erase(&queue->bar);
            utf8_print(stdout, news.text, news.length);
            queue->inside_line = news.text[news.length - 1] != '\n' && isatty(STDOUT_FILENO);
        }
        save_news(queue->outputs, job, &news);
        if (!flush_results(queue->error))
            return false;
        if (news.finished)
            return true;
        if (news.partial)
            show_partial(queue, news.partial);
        if (samebits_transcriber_step(queue->transcriber, queue->error))
            return false;
    }
}

static void close_first(file_queue *queue) {
    file_job *job = job_at(queue, queue->printed++);
    for (size_t format = 0; format < TRANSCRIPT_FORMATS; format++)
        close_output(&queue->outputs[format], false, NULL);
    samebits_recording_free(job->recording);
    samebits_audio_close(job->audio);
}

static bool finish_first(file_queue *queue) {
    file_job *job = job_at(queue, queue->printed);
    const bool alone = audio_file_count(queue->options) == 1;
    samebits_audio_info info = {.size = sizeof info};
    if (job->recording && create_outputs(queue, job)) {
        if (!alone && !queue->flags->quiet && isatty(STDOUT_FILENO))
            log_line("==> %s <==", job->path);
        if (!print_transcript(queue, job))
            return false;
        samebits_audio_get_info(job->audio, &info);
    }
    progress_finish(&queue->bar);
    if (!interruption_check(queue->error))
        return false;
    for (size_t format = 0; format < TRANSCRIPT_FORMATS && !job->error.status; format++)
        close_output(&queue->outputs[format], true, &job->error);
    if (info.warning)
        log_line("samebits: warning: %s", info.warning);
    if (job->error.status && alone) {
        *queue->error = job->error;
        return false;
    }
    if (job->error.status) {
        log_line("samebits: %s", job->error.message);
        queue->failures++;
    }
    close_first(queue);
    return true;
}

static bool work_through(file_queue *queue) {
    const size_t count = audio_file_count(queue->options);
    while (queue->printed < count) {
        while (queue->started < count && queue->started - queue->printed < queue->room)
            if (!start_next(queue))
                return false;
        if (!finish_first(queue))
            return false;
    }
    return !queue->failures ||
           FAIL(queue->error, FILE, "%zu of %zu files could not be transcribed", queue->failures, count);
}

static bool transcribe_files(cli_engine *engine) {
    const cli_options *options = engine->options;
    const transcribe_flags *flags = options->own;
    file_queue queue = {.options = options, .flags = flags, .error = engine->error};
    for (uint32_t format = 0; format < TRANSCRIPT_FORMATS; format++)
        queue.saved_formats |= (uint32_t)flags->saves[format] << format;
    if (flags->output && !queue.saved_formats)
        queue.saved_formats = 1U << (flags->format - 1);
    const samebits_transcriber_options wanted = {.size = sizeof wanted, .batch_windows = options->batch_rows};
    if (!engine_open_device(engine) ||
        samebits_transcriber_create(engine->file, engine->device, &wanted, &queue.transcriber, engine->error))
        return false;
    samebits_transcriber_info info = {.size = sizeof info};
    samebits_transcriber_get_info(queue.transcriber, &info);
    queue.room = info.batch_windows;
    queue.jobs = sb_allocate(queue.room, sizeof *queue.jobs, engine->error);
    const bool done = queue.jobs && work_through(&queue);
    erase_partial(&queue);
    progress_finish(&queue.bar);
    while (queue.printed < queue.started)
        close_first(&queue);
    free(queue.jobs);
    samebits_transcriber_free(queue.transcriber);
    return done;
}

static bool check(const cli_options *options, samebits_error *error) {
    const transcribe_flags *own = options->own;
    const size_t count = audio_file_count(options);
    size_t from_input = 0;
    for (size_t i = 0; i < count; i++)
        from_input += !strcmp(audio_file_at(options, i), "-");
    if (!count)
        return FAIL(error, ARGUMENT, "name an audio file, or - for standard input");
    if (from_input > 1)
        return FAIL(error, ARGUMENT, "standard input can be read only once");
    if (own->output && count > 1)
        return FAIL(error, ARGUMENT,
                    "-o is for one audio file; -otxt and its kin write beside each of several");
    if (from_input && !own->output && memchr(own->saves, true, sizeof own->saves))
        return FAIL(error, ARGUMENT, "name the output for standard input with -o");
    return true;
}

const cli_command transcribe_command = {.name = "transcribe",
                                        .bit = WITH_MODEL | WITH_DEVICE | WITH_FILES,
                                        .run_on_model = transcribe_files,
                                        .synopsis = "-m MODEL FILE...",
                                        .summary = "Turn speech into text or subtitles",
                                        .own_flags = own_flags,
                                        .own_bytes = sizeof(transcribe_flags),
                                        .check = check};
