/* A recording's windows, from when a step takes them until they join the transcript. A few words do not tell
 * their language, so such a window is heard again in that of its neighbours. docs/reference/whisper.md gives
 * the rule, in which batches have no part. */
#ifndef SB_TASK_TRANSCRIBE_WINDOW_LINE_H
#define SB_TASK_TRANSCRIBE_WINDOW_LINE_H

#include "media/audio/cutter.h"
#include "media/audio/pauses.h"
#include "model/speech_family.h"

typedef enum sb_window_state {
    SB_WINDOW_RUNNING,
    SB_WINDOW_HEARD, /* its language is not settled */
    SB_WINDOW_AGAIN,
    SB_WINDOW_READY
} sb_window_state;

typedef struct sb_lined_window {
    struct sb_lined_window *next;
    sb_window_state state;
    sb_clip *clip; /* without its skipped stretches */
    sb_pauses pauses;
    bool is_prepared;
    const char *language; /* for the second hearing, or NULL */
    sb_speech_result result;
} sb_lined_window;

/* The line starts zeroed. */
typedef struct sb_window_line {
    sb_lined_window *first;
    const char *language; /* the recording's so far, or NULL */
    float evidence;       /* for that */
} sb_window_line;

/* Takes over the clip, even if it fails. The window is running. */
sb_lined_window *sb_window_create(sb_clip *clip, sb_error *error);
void sb_window_free(sb_lined_window *window);

/* Levels the samples and skips their steady stretches, unless it has. Any thread may do so. */
void sb_window_prepare(sb_lined_window *window, const sb_speech_family *family,
                       const samebits_recording_options *options);

void sb_window_line_add(sb_window_line *line, sb_lined_window *window);

/* Returns the first window that must be heard again, or NULL. */
sb_lined_window *sb_window_line_again(const sb_window_line *line);

/* Stores a window's result, and takes over its tokens. */
void sb_window_heard(sb_lined_window *window, const sb_speech_result *result);

/* Settles what languages it can. No window may be running. `is_whole` says that no more will be added. */
void sb_window_line_settle(sb_window_line *line, bool is_whole);

/* Frees the first window. */
void sb_window_line_drop(sb_window_line *line);

#endif
