/* An importer shows one model_type of Hugging Face folders as GGUF keys and tensors, mostly by tables. */
#ifndef SB_MODEL_IMPORT_IMPORTER_H
#define SB_MODEL_IMPORT_IMPORTER_H

#include "format/json/file.h"
#include "format/safetensors/safetensors.h"
#include "model/name.h"

typedef struct sb_import sb_import;

/* Tables end with a zeroed row. */

/* A number of config.json that becomes a GGUF key as it is. */
typedef struct sb_import_key {
    const char *entry;
    const char *key;    /* after the architecture and a dot */
    sb_value_type type; /* U32 or F32 */
    double fallback;    /* 0 if the entry is required */
} sb_import_key;

/* An entry that changes results, and the values that our graph computes. The default must be among them. */
typedef struct sb_import_setting {
    const char *entry;
    const char *supported[7];
} sb_import_setting;

typedef enum sb_import_rule {
    SB_IMPORT_OPTIONAL = 1,
    SB_IMPORT_TRANSPOSED = 2, /* stored [in][out] */
    SB_IMPORT_HALF_SPLIT = 4, /* reordered, unless the family has split_rotation too */
    SB_IMPORT_LESS_ONE = 8,   /* a vector that is stored with one taken from each value */
    SB_IMPORT_BIASED = 16,    /* the names are those of a weight, and a bias may stand beside it */
    SB_IMPORT_GAMMA_BETA = 32 /* the oldest folders have these names for a norm's weight and bias */
} sb_import_rule;

typedef struct sb_import_tensor {
    const char *stored;
    const char *name; /* NULL drops it */
    unsigned rules;
} sb_import_tensor;

/* An expert's tensors are BLOCK.experts.NUMBER.NAME.weight. */
typedef struct sb_import_experts {
    const char *block;
    const char *names[3];   /* gate, up, down */
    bool may_be_transposed; /* where they are stacked */
} sb_import_experts;

/* A folder in which the language model is one part, and has the config's text_config. */
typedef struct sb_import_multimodal {
    const char *other_prefix; /* some folders have these in place of the usual ones */
    const char *other_output;
    const char *skipped[4]; /* the prefixes of the other parts */
    bool has_flat_config;   /* the config is the language model's own, all the same */
} sb_import_multimodal;

typedef struct sb_importer {
    const char *model_type;
    const char *architecture;
    const char *prefix;       /* of all stored names but the output's; some folders leave it out */
    const char *layer_prefix; /* before a layer's number */
    bool tied_by_default;
    bool has_plain_dense;                    /* llama.cpp has names for its Dense modules */
    const struct sb_importer *bidirectional; /* optional: it takes configs with use_bidirectional_attention */
    const sb_import_setting *settings;       /* optional, as are the keys */
    const sb_import_key *keys;
    const sb_import_tensor *tensors;
    const sb_import_tensor *layer_tensors[4];
    const sb_import_experts *experts;       /* optional */
    const sb_import_multimodal *multimodal; /* optional */
    const char *applied[2];                 /* entries that it applies, and that unapplied.c would refuse */
    sb_status (*derive)(sb_import *import); /* sets the keys that the table cannot */
    /* Optional. It adds those of a layer's tensors that the tables cannot. */
    sb_status (*import_layer)(const sb_import *import, uint32_t layer, const char *stored_stem,
                              const char *stem);
    sb_status (*finish_encoder)(const sb_import *import); /* if set, it runs in place of reading an output */
    sb_status (*import_whole)(sb_import *import); /* if set, it adds all tensors, in place of the tables */
} sb_importer;

/* Gives NULL if no family has this model_type. */
const sb_importer *sb_importer_named(const char *model_type);

struct sb_import {
    sb_source *source;
    json_t *whole_config;
    const json_t *config; /* the language model's */
    const sb_importer *importer;
    sb_names stored;     /* sb_safetensor */
    uint32_t head_width; /* for SB_IMPORT_HALF_SPLIT; set by `derive` */
    uint32_t experts;    /* likewise */
    sb_error *error;
};

/* These read a positive number. A fallback of 0 makes the entry required. */
sb_status sb_import_count(const sb_import *import, const json_t *object, const char *entry, uint32_t fallback,
                          uint32_t *count);
sb_status sb_import_real(const sb_import *import, const json_t *object, const char *entry, double fallback,
                         double *real);

/* Refuses an entry whose value is not listed. `choice`, which may be NULL, gets its place, or 0 if absent. */
sb_status sb_import_choose(const sb_import *import, const json_t *object, const sb_import_setting *setting,
                           size_t *choice);

/* Checks a table of settings against an object from the named file of the folder. */
sb_status sb_import_check_file(const sb_import *import, const char *file, const json_t *object,
                               const sb_import_setting *settings);

/* Refuses a quantization_config that is not FP8's or NVFP4's. */
sb_status sb_import_check_quantization(const sb_import *import, const json_t *config);

/* Says whether the folder holds a language model, of which there may be receipts. */
bool sb_import_generates(const sb_import *import);

/* These refuse files and entries that would make transformers compute another model. The second does both. */
sb_status sb_import_refuse_adapter(const char *folder, sb_error *error);
sb_status sb_import_refuse_unapplied(const sb_import *import);

/* These take what follows the architecture and a dot in a key. */
const sb_value *sb_import_value(const sb_import *import, const char *key);
sb_status sb_import_set_count(const sb_import *import, const char *key, uint32_t count);
sb_status sb_import_set_real(const sb_import *import, const char *key, double real);
sb_status sb_import_set_flag(const sb_import *import, const char *key, bool flag);
sb_status sb_import_set_text(const sb_import *import, const char *key, const char *text);
sb_status sb_import_set_list(const sb_import *import, const char *key, sb_value_type type, size_t count,
                             const void *items);

/* Reads an entry as sb_import_count does, and sets a key to it. */
sb_status sb_import_copy_count(const sb_import *import, const json_t *object, const char *entry,
                               uint32_t fallback, const char *key);

/* Copies an entry that may be 0, or null for 0, to a key. */
sb_status sb_import_number(const sb_import *import, const char *entry, uint32_t usual, const char *key);

/* Gives the count under a key that has been set. */
uint32_t sb_import_known(const sb_import *import, const char *key);

/* Copies the entries of a table, which may be NULL, from the import's config. */
sb_status sb_import_copy_keys(const sb_import *import, const sb_import_key *rows);

/* Checks the family's settings, and sets all keys. */
sb_status sb_import_config(sb_import *import);

/* How transformers reads a family's RoPE. Zeros describe Llama's. */
typedef struct sb_rope_dialect {
    double theta;              /* the default, in place of 10,000 */
    uint32_t original_context; /* if set, the default, and only the config's outer entry replaces it */
    bool by_layer_type;        /* rope_parameters has a set for each, and that of full attention is read */
    bool partial;              /* a part of each head may rotate */
    double fraction;           /* that part by default, in place of 1 */
    bool scales_scores;        /* YaRN's mscale_all_dim also scales whole queries and keys */
    bool only_longrope;        /* it is the one scaling, and "su" and "yarn" are older names for it */
} sb_rope_dialect;

/* Sets the rope.* keys, and adds the tensors of factors that the scaling needs. */
sb_status sb_import_rope(const sb_import *import, sb_rope_dialect dialect, uint32_t context);

/* Sets the pairs of each of RoPE's three axes. Only pictures tell those apart. */
sb_status sb_import_rope_sections(const sb_import *import, const int32_t usual[3]);

typedef struct sb_import_windows {
    uint32_t usual_window; /* where the config has no entry; a null entry means no window */
    bool by_layer_types;   /* that entry, where there is one, replaces the next two */
    uint32_t first_layer;
    uint32_t period;
    bool starts_global;      /* a period's first layer has no window, and not its last */
    uint32_t file_period;    /* what the architecture assumes in a file without a pattern */
    bool ends_in_full_layer; /* whatever the config says; the file then has a flag for each layer */
} sb_import_windows;

sb_status sb_import_window(const sb_import *import, sb_import_windows rule);

/* Does the same for configs in which use_sliding_window turns windows on, from layer max_window_layers. */
sb_status sb_import_later_windows(const sb_import *import);

/* Sets only which layers have the window. */
sb_status sb_import_window_pattern(const sb_import *import, sb_import_windows rule);

/* Marks a stored tensor as used. Gives NULL if there is none. */
sb_safetensor *sb_import_claim(const sb_import *import, const char *name);

/* Claims a tensor that must be there and hold floats. */
sb_status sb_import_require(const sb_import *import, const char *name, sb_tensor *tensor);

/* Claims such a tensor, which must also have the shape of `wanted`. */
sb_status sb_import_shaped(const sb_import *import, const char *name, const sb_tensor *wanted,
                           sb_matrix *matrix);

/* Adds the stored tensor of a table's row. The stems go before its two names. */
sb_status sb_import_row(const sb_import *import, const char *stored_stem, const char *stem,
                        sb_import_tensor row);

/* Does so for a whole table, with any biases. */
sb_status sb_import_tensors(const sb_import *import, const char *stored_stem, const char *stem,
                            const sb_import_tensor *rows);

/* Adds one layer's tensors by the family's tables, and its experts. */
sb_status sb_import_layer_tables(const sb_import *import, const char *stored_stem, const char *stem);

/* Adds the tensors of the family's tables. */
sb_status sb_import_body(const sb_import *import);

sb_status sb_import_refuse_unclaimed(const sb_import *import);

bool sb_import_same_weights(const sb_matrix *a, const sb_matrix *b);

/* Gives the error for a stored tensor of the wrong shape. */
sb_status sb_import_misfit(const sb_import *import, const char *name);

sb_status sb_import_expert_counts(sb_import *import, uint32_t usual_experts, uint32_t usual_choices);

/* `names` says where the experts lie, if they are not stacked. */
sb_status sb_import_layer_experts(const sb_import *import, const sb_import_experts *names,
                                  const char *stored_stem, const char *stem);

/* This leaves the router out, and takes experts that lie one by one in the layer itself. */
sb_status sb_import_separate_experts(const sb_import *import, const sb_import_experts *names,
                                     const char *stored_stem, const char *stem);

#endif
