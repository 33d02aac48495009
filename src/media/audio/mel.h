/* Log-mel spectrograms, as docs/reference/numerics-speech.md defines them. */
#ifndef SB_MEDIA_AUDIO_MEL_H
#define SB_MEDIA_AUDIO_MEL_H

#include "base/error.h"

#define SB_SPEECH_RATE 16000U
#define SB_MEL_HOP 160U
#define SB_WINDOW_SAMPLES (30 * SB_SPEECH_RATE)
#define SB_LEAST_WINDOW_SAMPLES (SB_SPEECH_RATE / 10)
#define SB_WINDOW_FRAMES (SB_WINDOW_SAMPLES / SB_MEL_HOP)
#define SB_GIGAAM_POINTS 320U
#define SB_MAX_MEL_BINS 256U

typedef enum sb_mel_kind {
    /* 400 points. Zeros fill the window, so there are always SB_WINDOW_FRAMES. Values are
     * (log10 + 4) / 4, and at most 2 below the largest. */
    SB_MEL_WHISPER,
    /* 512 points, after pre-emphasis. There is a frame for each whole hop, and each bin has mean 0 and
     * deviation 1 over them. */
    SB_MEL_PARAKEET,
    /* 320 points, and no frame reaches past the samples. Values are natural logarithms. */
    SB_MEL_GIGAAM
} sb_mel_kind;

typedef struct sb_mel sb_mel;

/* The filters go from 0 to 8 kHz, and are Slaney's, or HTK's for GigaAM. Release with free(). */
sb_mel *sb_mel_create(sb_mel_kind kind, uint32_t bins, sb_error *error);

/* Takes a model's own taper, and its filters as [bin][point]. Returns false unless all values lie from 0 to
 * 1, and the filters are as narrow as triangles. */
bool sb_mel_adopt(sb_mel *mel, const float *taper, const float *filters);

static inline uint32_t sb_mel_frames(sb_mel_kind kind, uint32_t samples) {
    if (kind == SB_MEL_GIGAAM)
        return (samples - SB_GIGAAM_POINTS) / SB_MEL_HOP + 1;
    return kind == SB_MEL_WHISPER ? SB_WINDOW_FRAMES : samples / SB_MEL_HOP;
}

/* Writes bin b of frame f to out[f * stride + b]. `count` is from SB_LEAST_WINDOW_SAMPLES to
 * SB_WINDOW_SAMPLES. Any threads may share `mel`, and this call uses up to `threads` of its own. */
void sb_mel_compute(const sb_mel *mel, const float *samples, uint32_t count, float *out, size_t stride,
                    uint32_t threads);

typedef struct sb_mel_input {
    const float *samples;
    uint32_t count;
    float *out;
} sb_mel_input;

/* Does so for several windows, which share the threads far better than the frames of one do. */
void sb_mel_compute_all(const sb_mel *mel, const sb_mel_input *windows, uint32_t count, size_t stride,
                        uint32_t threads);

#endif
