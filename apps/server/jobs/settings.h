/* What the server is started with. */
#ifndef SB_SERVER_SETTINGS_H
#define SB_SERVER_SETTINGS_H

#include "samebits.h"

#define LATEST_TIME 9999999999

/* All paths are local. The parts are those of an image model, which then needs no `path`. */
typedef struct model_source {
    const char *name;
    const char *path;
    const char *mmproj; /* one that came with it from the hub */
    const char *transformer, *text_encoder, *vae;
    const char *shape, *type; /* of seeded random weights, which need no path either */
} model_source;

/* What a generation gets where its request says nothing. Zeros give nothing. */
typedef struct request_defaults {
    samebits_sampling sampling; /* those that it states go before the model's own */
    bool has_seed, has_limit, ignores_end;
    uint64_t seed;
    size_t most_tokens;
    const char *const *stops;
    size_t stop_count;
    const char *schema, *gbnf; /* at most one */
} request_defaults;

/* The adapters of the first text or image model. */
typedef struct lora_settings {
    const samebits_lora *items;
    const char *const *names;
    size_t count;
    bool wait;        /* none applies unless a request asks for it */
    bool are_by_name; /* so a model's name that is mistyped must not give the base model */
} lora_settings;

typedef struct server_settings {
    const model_source *models;
    size_t model_count;
    bool (*open_device)(const void *context, samebits_device **device, samebits_error *error);
    const void *device_context;
    samebits_model_options text_options; /* of the text models */
    lora_settings loras;
    request_defaults defaults;
    samebits_embedder_options embedder; /* only its pooling and normalization */
    bool embeds_with_text_models;       /* in place of generating with them */
    uint32_t batch_rows, context, sequences, cache_tokens, draft_tokens;
    const char *draft_path; /* of a model that drafts for the first text model */
    bool no_prefix_cache;
    bool truncates; /* texts to embed or rank, unless their request says otherwise */
    const char *chat_template, *template_variables;
    int64_t time;
    const char *ffmpeg;

    const char *host;
    uint32_t port;
    bool no_page;
    const char *const *keys, *const *origins, *const *ignored_fields;
    size_t key_count, origin_count, ignored_field_count;
    size_t body_bytes, store_bytes;
    uint32_t queue, connections, idle_seconds, drain_seconds, ping_seconds;
} server_settings;

#endif
