/* Models. samebits.h gives the conventions. */
#ifndef SAMEBITS_MODEL_H
#define SAMEBITS_MODEL_H

#include "device.h"
#include "file.h"

typedef struct samebits_model samebits_model;

/* Puts a file's weights on a device. */
SAMEBITS_API samebits_status samebits_model_load(const samebits_file *file, samebits_device *device,
                                                 samebits_model **model, samebits_error *error);

typedef enum samebits_rope_scaling {
    SAMEBITS_ROPE_DEFAULT = 0, /* the model's own kind, or linear if it has none */
    SAMEBITS_ROPE_NONE = 1,
    SAMEBITS_ROPE_LINEAR = 2,
    SAMEBITS_ROPE_YARN = 3
} samebits_rope_scaling;

typedef enum samebits_cache_type {
    SAMEBITS_CACHE_DEFAULT = 0, /* f16 */
    SAMEBITS_CACHE_F16 = 1,
    SAMEBITS_CACHE_Q8 = 2 /* half the memory, and other logits */
} samebits_cache_type;

enum { SAMEBITS_MOST_LORAS = 32, SAMEBITS_MOST_LORA_SCALE = 1000 };

/* A LoRA adapter. It is passed in arrays, so it has no size and will never grow. */
typedef struct samebits_lora {
    const char *path; /* a PEFT folder, or a GGUF or safetensors file; it is read while the model loads */
    float scale;      /* 1 is as trained. With 0 it applies only to the requests that give it a scale */
} samebits_lora;

/* The RoPE fields replace the model's own settings to stretch its context. They change every logit. */
typedef struct samebits_model_options {
    size_t size;
    samebits_rope_scaling rope_scaling;
    float rope_scale;               /* how many times longer the context gets; at least 1 */
    uint32_t yarn_original_context; /* the context that is stretched */
    bool ignore_sampling;           /* the model counts as stating no sampling settings */
    /* An mmproj file or a folder with the vision tower; default: the model's own folder. A tower that is not
     * supported refuses only pictures. */
    const char *mmproj;
    const samebits_lora *loras; /* their order changes no result */
    size_t lora_count;
    /* These replace a tower's bounds on a picture's tokens, if it has any, and so change its hash. */
    uint32_t image_min_tokens, image_max_tokens;
    samebits_cache_type cache_type; /* of its sessions' keys and values; an embedder ignores it */
} samebits_model_options;

SAMEBITS_API samebits_status samebits_model_load_with(const samebits_file *file, samebits_device *device,
                                                      const samebits_model_options *options,
                                                      samebits_model **model, samebits_error *error);
SAMEBITS_API void samebits_model_free(samebits_model *model);

typedef struct samebits_model_info {
    size_t size;
    uint32_t vocabulary;
    uint32_t trained_context;
    bool context_is_fixed; /* no session's context can exceed the trained one */
    bool is_encoder;       /* it serves embedders only, and no session */
    size_t most_context;   /* the trained one, or what a scaling makes of it; no sequence gets longer */
    double gpu_share;      /* of its matrices' bytes, the part that GPUs hold: from 0 to 1 */
} samebits_model_info;

SAMEBITS_API void samebits_model_get_info(const samebits_model *model, samebits_model_info *info);

/* Gives the hash of the model's file. The first call computes it, and the model keeps it. */
SAMEBITS_API samebits_status samebits_model_hash(samebits_model *model, samebits_hash *hash,
                                                 samebits_error *error);

/* Gives the hash by which receipts name one of the model's adapters. False past the last. */
SAMEBITS_API bool samebits_model_lora_hash(const samebits_model *model, size_t index, samebits_hash *hash);

/* Hashes all that decides a model's answers: its file's hash, its RoPE settings, its cache type, its vision
 * tower and adapters, and the sampling settings that it states. It fails where samebits_model_hash or
 * samebits_model_sampling would.
 */
SAMEBITS_API samebits_status samebits_model_fingerprint(samebits_model *model, samebits_hash *fingerprint,
                                                        samebits_error *error);

enum {
    SAMEBITS_STATES_TEMPERATURE = 1,
    SAMEBITS_STATES_TOP_K = 2,
    SAMEBITS_STATES_TOP_P = 4,
    SAMEBITS_STATES_MIN_P = 8,
    SAMEBITS_STATES_REPEAT_PENALTY = 16,
    SAMEBITS_STATES_REPEAT_WINDOW = 32,
    SAMEBITS_STATES_PRESENCE_PENALTY = 64,
    SAMEBITS_STATES_FREQUENCY_PENALTY = 128
};

/* The fields mean the same as those of samebits_request. */
typedef struct samebits_sampling {
    size_t size;
    uint32_t stated; /* SAMEBITS_STATES_ flags */
    float temperature;
    uint32_t top_k;
    float top_p;
    float min_p;
    float repeat_penalty;
    uint32_t repeat_window;
    float presence_penalty;
    float frequency_penalty;
} samebits_sampling;

/* Sets `stated`, and the fields that the model's generation_config.json or general.sampling keys state. It
 * leaves the others, so fill in your own defaults first. A setting that this library cannot follow gives
 * SAMEBITS_ERROR_UNSUPPORTED, and the message names it. */
SAMEBITS_API samebits_status samebits_model_sampling(const samebits_model *model, samebits_sampling *sampling,
                                                     samebits_error *error);

#endif
