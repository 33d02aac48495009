/* Speech recognition, and the decoding of audio files. samebits.h gives the conventions. */
#ifndef SAMEBITS_SPEECH_H
#define SAMEBITS_SPEECH_H

#include "../samebits.h"
#include "generation.h"

/* ---- Audio files ----
 *
 * A frame is one sample of each channel, as floats from -1 to 1. An audio handle needs no device, and belongs
 * to one thread at a time. A video gives the track that a player would play, with zeros where it has none. */

typedef struct samebits_audio samebits_audio;

typedef struct samebits_audio_options {
    size_t size;
    const char *name; /* what messages call it; default: the path, or "the audio" */
    /* The path of the ffmpeg program, or a name for the system to look up, to decode what the library cannot,
     * such as M4A and WebM. By default no program is run. */
    const char *ffmpeg;
} samebits_audio_options;

/* A file that is not audio gives SAMEBITS_ERROR_FILE, and a format that needs a missing ffmpeg gives
 * SAMEBITS_ERROR_UNSUPPORTED. If descriptors, processes or temporary space run out, or ffmpeg is killed,
 * opening or reading gives SAMEBITS_ERROR_MEMORY. The descriptor, which may be a pipe, and the bytes stay the
 * caller's, and must outlive the handle. */
SAMEBITS_API samebits_status samebits_audio_open(const char *path, const samebits_audio_options *options,
                                                 samebits_audio **audio, samebits_error *error);
SAMEBITS_API samebits_status samebits_audio_open_descriptor(int descriptor,
                                                            const samebits_audio_options *options,
                                                            samebits_audio **audio, samebits_error *error);
SAMEBITS_API samebits_status samebits_audio_open_memory(const void *bytes, size_t length,
                                                        const samebits_audio_options *options,
                                                        samebits_audio **audio, samebits_error *error);
SAMEBITS_API void samebits_audio_close(samebits_audio *audio);

typedef struct samebits_audio_info {
    size_t size;
    uint32_t sample_rate;
    uint32_t channels;
    uint64_t frames;     /* as the header says; 0 when unknown */
    const char *warning; /* NULL, or after the last read one line on a file that was cut short or damaged */
} samebits_audio_info;

SAMEBITS_API void samebits_audio_get_info(const samebits_audio *audio, samebits_audio_info *info);

/* Writes up to `capacity` frames. A count of 0 is the end. */
SAMEBITS_API samebits_status samebits_audio_read(samebits_audio *audio, float *frames, size_t capacity,
                                                 size_t *count, samebits_error *error);

/* ---- Transcription ----
 *
 * Start recordings on a transcriber, step it while it is busy, and read each recording's segments. Audio is
 * cut at pauses into windows of at most 30 seconds, and a step transcribes a batch of windows from any
 * recordings. Neither the batch, nor the pieces in which samples come, changes a bit of a transcript.
 * A transcriber and its recordings belong to the thread of their device. */

typedef struct samebits_transcriber samebits_transcriber;
typedef struct samebits_recording samebits_recording;

typedef struct samebits_transcriber_options {
    size_t size;
    uint32_t batch_windows; /* most windows in one step; default 4, or 16 to 128 on a GPU */
} samebits_transcriber_options;

/* Puts a speech model's weights on a device. */
SAMEBITS_API samebits_status samebits_transcriber_create(const samebits_file *file, samebits_device *device,
                                                         const samebits_transcriber_options *options,
                                                         samebits_transcriber **transcriber,
                                                         samebits_error *error);

/* Also frees the recordings that are left. */
SAMEBITS_API void samebits_transcriber_free(samebits_transcriber *transcriber);

typedef struct samebits_transcriber_info {
    size_t size;
    const char *family; /* "whisper", "parakeet" or "gigaam" */
    uint32_t batch_windows;
    bool times_tokens; /* each token has its own times, even without `word_timestamps` */
    /* Totals over all steps so far. Features that are made while the encoder runs count as the encoder's. */
    double features_seconds, encoder_seconds, decoder_seconds;
    uint64_t decoder_steps;
} samebits_transcriber_info;

SAMEBITS_API void samebits_transcriber_get_info(const samebits_transcriber *transcriber,
                                                samebits_transcriber_info *info);

typedef enum samebits_transcript_format {
    SAMEBITS_TRANSCRIPT_TEXT = 0, /* a line for each segment */
    SAMEBITS_TRANSCRIPT_JSON = 1, /* one line, with the fields of OpenAI's verbose_json */
    SAMEBITS_TRANSCRIPT_SRT = 2,
    SAMEBITS_TRANSCRIPT_VTT = 3
} samebits_transcript_format;

#define SAMEBITS_MOST_BEAMS 16

typedef struct samebits_recording_options {
    size_t size;
    /* Steps read the audio as they need it, so memory does not grow with its length. It must outlive the
     * recording. Without it, push frames of this rate and number of channels. */
    samebits_audio *audio;
    uint32_t sample_rate; /* default 16000 */
    uint32_t channels;    /* default 1 */
    uint64_t offset_ms;   /* of audio to pass over; times still count from its start */
    uint64_t duration_ms; /* to transcribe from there; default: all */

    samebits_transcript_format format;
    uint32_t more_formats; /* 1 << format, for each other one that samebits_recording_text should give */
    const char *name;      /* for messages, and JSON's "file" */
    bool hash_encoder;     /* for comparing devices; it slows a GPU */

    /* Runs inside steps, with milliseconds of audio; the total is 0 when unknown. It must not call the
     * transcriber or its recordings. */
    samebits_progress progress;
    void *progress_context;

    /* docs/reference/whisper.md defines the rest. A model refuses a task or a prompt that it cannot follow.
     * For a threshold of zero, give FLT_MIN. */
    const char *language; /* a code such as "de" or "de-AT", or "auto" (the default) */
    const char *prompt;   /* text that each window is taken to follow */
    bool translate;       /* into English */
    bool no_timestamps;   /* a window is one segment */
    bool no_fallback;     /* never try again at a higher temperature */
    bool keep_non_speech; /* allow symbols and notes such as [Music] */
    uint64_t seed;
    float temperature;
    float temperature_step;          /* default 0.2 */
    float entropy_threshold;         /* default 2.4 */
    float log_probability_threshold; /* default -1 */
    float no_speech_threshold;       /* default 0.6; 1 turns the gate off */
    uint32_t max_tokens;             /* of one window; default: the model's limit */
    uint32_t beam_size;              /* at temperature 0; default 1, which is greedy */
    uint32_t best_of;                /* samples in a try above temperature 0; default 1 */

    /* docs/guide/subtitles.md defines these. SRT and VTT have cues, which are laid out from the times of
     * words. */
    uint32_t max_length; /* of a line, in characters; default 42. If it is given, the segments are the cues */
    uint32_t max_lines;  /* default 2, or 1 with `max_length` */
    uint32_t max_cue_ms; /* default 7000 */
    uint32_t cue_offset; /* is added to SRT's numbers */
    bool word_timestamps; /* each token gets its own times, and JSON gets words */

    /* For sound that is pushed, or comes through a pipe, as it is spoken. After each second of it, a step
     * also transcribes the unfinished window, for `partial`. The segments stay what they would be without. */
    bool live;
} samebits_recording_options;

/* Copies the options and their texts. */
SAMEBITS_API samebits_status samebits_transcriber_start(samebits_transcriber *transcriber,
                                                        const samebits_recording_options *options,
                                                        samebits_recording **recording,
                                                        samebits_error *error);

/* Copies the frames, which stay in memory until steps have taken them. They may have any scale. A NaN or an
 * infinity is an error, and ends the recording there. */
SAMEBITS_API samebits_status samebits_recording_push(samebits_recording *recording, const float *frames,
                                                     size_t count, samebits_error *error);

/* Says that no more frames will be pushed, which makes the last window ready. */
SAMEBITS_API samebits_status samebits_recording_end(samebits_recording *recording, samebits_error *error);

/* Whether a step would do anything. */
SAMEBITS_API bool samebits_transcriber_busy(const samebits_transcriber *transcriber);

/* Transcribes one batch, for which the recordings take turns. Only a fault of the device is returned here,
 * and it ends the recordings of that batch. A failure of one recording is returned by
 * samebits_recording_read. */
SAMEBITS_API samebits_status samebits_transcriber_step(samebits_transcriber *transcriber,
                                                       samebits_error *error);

/* Tokens and segments are passed in arrays, so they have no size and will never grow. */
typedef struct samebits_speech_token {
    int32_t id;
    float log_probability;
    uint64_t start_ms, end_ms;
    size_t text_start, text_length; /* its bytes in the segment's text, which may split a character */
} samebits_speech_token;

typedef struct samebits_segment {
    uint64_t start_ms, end_ms;
    const char *text;     /* terminated UTF-8; it starts with a space if its first word does */
    const char *language; /* a code, or NULL if the model does not tell */
    const samebits_speech_token *tokens;
    size_t token_count;
    /* The remaining fields describe the segment's whole window. */
    uint64_t encoder_hash; /* of the encoder's output, if it was asked for */
    float temperature;
    float mean_log_probability;
    float no_speech_probability;
} samebits_segment;

/* The pointers are valid until the recording is next read, or freed. */
typedef struct samebits_transcript {
    size_t size;
    const samebits_segment *segments; /* since the last read */
    size_t segment_count;
    const char *text; /* terminated; the texts of all reads make one document in the recording's format */
    size_t length;
    const char *language; /* of the first segment, or NULL */
    uint64_t done_ms;     /* of audio so far; in the end, its length */
    bool finished;        /* nothing more will come: it ended, failed or was cancelled */
    /* With `live`, a guess at the text after all segments so far, which replaces the last guess. NULL if
     * there is no new one. */
    const char *partial;
} samebits_transcript;

/* Fills `transcript`, and then returns the error that ended the recording, if one did. */
SAMEBITS_API samebits_status samebits_recording_read(samebits_recording *recording,
                                                     samebits_transcript *transcript, samebits_error *error);

/* Gives the last read's text in one of `more_formats`. It is terminated, and valid until the next read. */
SAMEBITS_API const char *samebits_recording_text(const samebits_recording *recording,
                                                 samebits_transcript_format format);

/* Drops the audio that waits. The segments so far can still be read, with SAMEBITS_ERROR_CANCELLED. */
SAMEBITS_API void samebits_recording_cancel(samebits_recording *recording);
SAMEBITS_API void samebits_recording_free(samebits_recording *recording);

#endif
