/* The public samebits_model: a text model with its weights on a device, which sessions and embedders run. */
#ifndef SB_TASK_MODEL_H
#define SB_TASK_MODEL_H

#include "model/lora/lora.h"
#include "model/sampling_keys.h"
#include "model/text_model.h"
#include "runtime/runner.h"

typedef struct samebits_model {
    const sb_source *source;
    sb_device *device;
    sb_text_model text;
    sb_loras loras;
    const sb_weights *weights; /* those that are loaded, also in a copy that has read its text anew */
    sb_loaded_weights loaded;
    double gpu_share;
    struct sb_vision *vision; /* NULL for a file that has no mmproj beside it */
    sb_logit_biases suppressed;
    bool ignores_sampling;
    bool narrow_cache;  /* its sessions have the q8 cache */
    samebits_hash hash; /* empty until it is asked for */
} sb_model;

#endif
