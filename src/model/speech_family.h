/* What a family of speech models offers the transcriber. Callers hold the default floating-point
 * environment. */
#ifndef SB_MODEL_SPEECH_FAMILY_H
#define SB_MODEL_SPEECH_FAMILY_H

#include "base/os/team.h"
#include "format/source.h"
#include "media/audio/mel.h"
#include "program/backend.h"
#include "samebits/speech.h"

#define SB_MAX_BATCH_WINDOWS 128U

/* Times count from the window's start. The transcriber clamps them to its length. */
typedef struct sb_speech_token {
    int32_t id;
    float log_probability;
    uint32_t start_ms, end_ms;
    bool starts_segment; /* unused if the family times tokens, whose segments are its sentences */
    /* Unless the family times tokens, those above are the segment's, and these come with `times_words`. */
    uint32_t own_start_ms, own_end_ms;
} sb_speech_token;

/* Starts zeroed. No tokens means no speech. */
typedef struct sb_speech_result {
    sb_speech_token *tokens; /* those of the text alone; for free() */
    size_t count, capacity;
    const char *language;  /* a code that lives as long as the model, or NULL */
    uint64_t encoder_hash; /* only if the options ask for it */
    float temperature;
    float mean_log_probability;
    float no_speech_probability;
    float language_evidence; /* more than 0 only if it was detected, and there are tokens */
    bool not_finite;         /* a NaN or an infinity came out, which fails this window's recording alone */
} sb_speech_result;

typedef struct sb_speech_window {
    const float *samples;  /* finite, at SB_SPEECH_RATE */
    uint32_t sample_count; /* from SB_LEAST_WINDOW_SAMPLES to SB_WINDOW_SAMPLES */
    uint64_t index;        /* in its recording, to key random numbers with */
    /* Its numbers are checked and have their defaults, but for max_tokens. "auto" has become NULL. */
    const samebits_recording_options *options;
    const void *settings;                /* from `prepare` */
    bool (*is_wanted)(void *recording);  /* optional */
    void (*read_ahead)(void *recording); /* optional */
    void *recording;
    const char *language; /* NULL, or that of another window's result, in place of detection */
    bool times_words;
    sb_speech_result result;
} sb_speech_window;

/* Ask between runs of the device. The result of a window that is no longer wanted is ignored. */
static inline bool sb_speech_window_is_wanted(const sb_speech_window *window) {
    return !window->is_wanted || window->is_wanted(window->recording);
}

/* Call it once for a window, while the device is busy, so that the next batch need not wait for its audio. */
static inline void sb_speech_read_ahead(const sb_speech_window *window) {
    if (window->read_ahead)
        window->read_ahead(window->recording);
}

/* A family draws the windows of a batch as it needs them, so that a device works while the rest are read. */
typedef struct sb_speech_batch {
    sb_speech_window *windows;
    uint32_t count;
    bool (*draw)(struct sb_speech_batch *batch, uint32_t most, sb_team *team); /* NULL if all are there */
} sb_speech_batch;

/* Adds up to so many windows, or none if they are silent. Returns false once the batch is whole. */
static inline bool sb_speech_draw(sb_speech_batch *batch, uint32_t most, sb_team *team) {
    return batch->draw && batch->draw(batch, most, team);
}

/* Starts the threads that share the host's part of a step, for which a GPU would otherwise wait. */
sb_status sb_speech_start_team(const sb_device *device, sb_team **team, sb_error *error);

sb_status sb_speech_add_token(sb_speech_result *result, sb_speech_token token, sb_error *error);

/* For `encoder_hash`. The stride counts floats. */
uint64_t sb_speech_hash_rows(const float *rows, size_t count, size_t width, size_t stride);

/* A family adds to these. */
typedef struct sb_speech_times {
    double features_seconds, encoder_seconds, decoder_seconds;
    uint64_t decoder_steps;
} sb_speech_times;

typedef struct sb_speech_family {
    bool times_tokens;
    bool keeps_pauses;       /* it invents no words in them, so a window with any sound is heard as it is */
    uint32_t window_samples; /* whole seconds; 0 is SB_WINDOW_SAMPLES */

    /* Optional. Lowers a GPU's default batch from SB_MAX_BATCH_WINDOWS, where that takes too much memory. */
    uint32_t (*gpu_windows)(const sb_source *source);

    /* Stores its handle as soon as it exists, and the caller closes it even after a failure. Closing NULL
     * does nothing. Memory should follow the batches that come, which have at most `most_windows`. */
    sb_status (*open)(const sb_source *source, sb_device *device, uint32_t most_windows, void **model,
                      sb_error *error);
    void (*close)(void *model);

    /* Refuses options that the model cannot follow. It may leave what it makes of them, such as a prompt's
     * tokens, in `settings`: one block, which the caller frees even after a failure. */
    sb_status (*prepare)(void *model, const samebits_recording_options *options, void **settings,
                         sb_error *error);

    /* Draws the whole batch, which may be empty, and fills each window's result. Its bits depend on that
     * window alone. */
    sb_status (*transcribe)(void *model, sb_speech_batch *batch, sb_speech_times *times, sb_error *error);

    /* The bytes that a token adds to a text, with a plain space before a word. */
    sb_text (*piece)(const void *model, int32_t token);
} sb_speech_family;

#endif
