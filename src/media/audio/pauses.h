/* Finds where nobody speaks in a window, from its samples alone. docs/guide/speech.md gives the rules. */
#ifndef SB_MEDIA_AUDIO_PAUSES_H
#define SB_MEDIA_AUDIO_PAUSES_H

#include "media/audio/mel.h"

#define SB_SAMPLES_PER_MS (SB_SPEECH_RATE / 1000)
#define SB_LEAST_PAUSE_MS 200U

typedef struct sb_stretch {
    uint32_t start_ms, end_ms;
} sb_stretch;

/* They are in order, and do not touch. */
typedef struct sb_stretches {
    uint32_t count;
    sb_stretch items[SB_WINDOW_SAMPLES / SB_SAMPLES_PER_MS / SB_LEAST_PAUSE_MS + 1];
} sb_stretches;

typedef struct sb_pauses {
    uint32_t length_ms;
    sb_stretches
        sounds; /* what lies between the pauses. A faint word may lie outside, so they only mend times */
    sb_stretches skipped; /* long and steady, so that they can hold no word */
} sb_pauses;

typedef enum sb_skipping { SB_SKIP_NOTHING, SB_SKIP_WHOLE_WINDOWS, SB_SKIP_STRETCHES } sb_skipping;

/* It also takes the skipped stretches out of the samples. Returns how many are left. */
uint32_t sb_find_pauses(float *samples, uint32_t count, sb_skipping skipping, sb_pauses *pauses);

/* Turns a time in the samples that were left into one in the window. */
uint32_t sb_time_in_window(const sb_pauses *pauses, uint32_t heard_ms);

#endif
