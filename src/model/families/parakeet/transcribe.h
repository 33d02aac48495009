/* Parakeet on a device. */
#ifndef SB_MODEL_FAMILIES_PARAKEET_TRANSCRIBE_H
#define SB_MODEL_FAMILIES_PARAKEET_TRANSCRIBE_H

#include "model/families/parakeet/parakeet.h"
#include "model/speech_family.h"
#include "runtime/runner.h"
#include "text/tokenizer/bytes.h"

/* A window's rows of the encoder's head. One that was not wanted has none. */
typedef struct sb_parakeet_frames {
    float *rows;
    size_t capacity; /* in rows */
    uint32_t count, width;
} sb_parakeet_frames;

typedef struct sb_parakeet_engine {
    sb_parakeet model;
    sb_loaded_weights loaded;
    sb_team *team;
    sb_text *pieces; /* and their bytes, in one block */
    uint32_t most_windows;

    sb_runner encoding; /* grows with the work */
    sb_parakeet_encoder encoder;
    uint32_t reach;
    uint32_t halvings; /* of a step's windows, for lack of memory */
    float *inputs;     /* the encoder's distances, and then each step's mel frames */
    sb_parakeet_frames frames[SB_MAX_BATCH_WINDOWS]; /* kept, since a GPU would wait for fresh pages */

    sb_runner decoding;
    sb_parakeet_decoder decoder;
    float *rows; /* on their way to the decoder */
} sb_parakeet_engine;

/* Draws the whole batch, and fills the engine's frames. */
sb_status sb_parakeet_encode(sb_parakeet_engine *engine, sb_speech_batch *batch, sb_speech_times *times,
                             sb_error *error);

/* These greedy searches give tokens with their times. */
sb_status sb_parakeet_search_ctc(const sb_parakeet_sizes *sizes, const sb_parakeet_frames *frames,
                                 sb_speech_result *result, sb_error *error);
sb_status sb_parakeet_search_transducer(sb_parakeet_engine *engine, sb_speech_window *windows, uint32_t count,
                                        sb_speech_times *times, sb_error *error);

#endif
