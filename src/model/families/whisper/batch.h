/* Whisper on a device: it takes a batch of windows from samples to tokens. */
#ifndef SB_MODEL_FAMILIES_WHISPER_BATCH_H
#define SB_MODEL_FAMILIES_WHISPER_BATCH_H

#include "model/families/whisper/window.h"
#include "runtime/cache/cache.h"

/* The keys of one text. A beam that takes over another's lane computes the tokens in which they differ again,
 * which gives the same bits as a copy would. */
typedef struct sb_whisper_lane {
    sb_cache_lease lease;
    int32_t tokens[SB_WHISPER_MOST_CONTEXT]; /* those that it has computed */
} sb_whisper_lane;

/* A window that is being transcribed, with all that a thread needs to advance it. */
typedef struct sb_whisper_slot {
    sb_whisper_window window;
    sb_whisper_filter filter;
    sb_whisper_beams *beams;
    sb_cache_lease audio; /* of the encoder's keys, which its lanes share */
    sb_whisper_lane *lanes;
    float *keys, *queries;            /* of the alignment heads */
    uint32_t first_row, first_output; /* in the step */
    sb_error fault;
} sb_whisper_slot;

/* What a batch has room for. */
typedef struct sb_whisper_room {
    uint32_t windows;
    uint32_t lanes, widest; /* in all, and of one window */
    bool aligns;
} sb_whisper_room;

/* Everything that grows with the windows. */
typedef struct sb_whisper_batch {
    sb_whisper_room room;
    uint32_t encoder_windows; /* in one step */
    sb_runner runner;
    sb_whisper_ports ports;
    sb_whisper_head_ports *heads;
    sb_kv_cache audio_cache, text_cache;
    sb_whisper_slot *slots;
    sb_whisper_lane *lanes;
    sb_whisper_slot *members[SB_MAX_BATCH_WINDOWS]; /* of the step */
    float *frames;
    bool is_encoding; /* nothing has waited for the last step */
} sb_whisper_batch;

typedef struct sb_whisper_engine {
    const char *path;
    sb_tokenizer *tokenizer; /* NULL for a synthetic model */
    sb_whisper model;
    sb_loaded_weights loaded;
    sb_mel *mel;
    sb_team *team;
    sb_whisper_notes notes;
    uint32_t most_windows;
    sb_whisper_batch batch;
} sb_whisper_engine;

/* Builds the engine's batch anew, unless it has the room. */
sb_status sb_whisper_make_room(sb_whisper_engine *engine, sb_whisper_room room, sb_error *error);
void sb_whisper_batch_free(sb_whisper_batch *batch);

/* This is the family's `transcribe`. The model is an engine, and a window's settings are sb_whisper_settings.
 */
sb_status sb_whisper_run(void *model, sb_speech_batch *drawn, sb_speech_times *times, sb_error *error);

#endif
