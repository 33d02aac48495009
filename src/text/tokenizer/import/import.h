/* Translates a Hugging Face folder's tokenizer into the keys of text/tokenizer/keys.h. */
#ifndef SB_TEXT_TOKENIZER_IMPORT_IMPORT_H
#define SB_TEXT_TOKENIZER_IMPORT_IMPORT_H

#include "base/json.h"
#include "format/json/file.h"
#include "text/tokenizer/rewrite.h"
#include "text/tokenizer/token_model.h"

/* Release 0.1.0 let no other file override tokenizer.json, and its receipts name the hash of those keys. */
typedef enum sb_import_scope { SB_IMPORT_ALL_FILES, SB_IMPORT_FIRST_RELEASE } sb_import_scope;

bool sb_folder_has_tokenizer(const char *folder, sb_import_scope scope);

/* Pads to at least `vocabulary` tokens. `keys` is to be freed even after a failure. */
sb_status sb_import_keys(const char *folder, sb_import_scope scope, uint32_t vocabulary, sb_source **keys,
                         sb_error *error);

/* The rest is shared by the import's own files. */

/* A class of transformers that builds its own pipeline, and so obeys settings that tokenizer.json does not
 * hold. */
typedef enum sb_tokenizer_class {
    SB_CLASS_OTHER,
    SB_CLASS_BERT,
    SB_CLASS_ROBERTA,
    SB_CLASS_XLM_ROBERTA,
    SB_CLASS_GPT2,
    SB_CLASS_WHISPER,
    SB_CLASS_QWEN2,
    SB_CLASS_LLAMA
} sb_tokenizer_class;

typedef struct sb_merge_list {
    sb_text *lines; /* They have only their lengths until all are read. */
    size_t count, capacity;
    sb_bytes storage; /* the lines, one after another */
} sb_merge_list;

/* Adds a merge to the sb_merge_list, as an sb_json_drain. It leaves one that is damaged. */
sb_status sb_import_offer_merge(void *merges, const json_t *merge, bool *taken, sb_error *error);

typedef struct sb_tokenizer_import {
    const char *folder;
    const char *path; /* of tokenizer.json, or of the vocabulary that stands in for it */
    sb_import_scope scope;
    sb_tokenizer_class class;
    json_t *tokenizer;
    json_t *tokenizer_config, *model_config, *generation_config; /* may be NULL */
    sb_merge_list *merges; /* those that were drained from `tokenizer` */
    sb_source *keys;
    sb_error *error;
    const sb_token_model *model;
    sb_rewrites rewrites;
    bool prepends, marks_spaces; /* what the normalizer does last */
    uint32_t rows;               /* of the model's embeddings; 0 if unknown */
    size_t count;
    sb_text *spellings;
    int32_t *kinds;
    uint8_t *rules;
} sb_tokenizer_import;

/* These make `tokenizer` say what the folder's other files say, in this order. */
sb_tokenizer_class sb_import_class(const sb_tokenizer_import *import);
sb_status sb_import_lists(sb_tokenizer_import *import); /* only where there is no tokenizer.json */
sb_status sb_import_added(const sb_tokenizer_import *import);
sb_status sb_import_settings(const sb_tokenizer_import *import);

/* Gives the Split that starts the pre-tokenizer a preset's pattern. */
sb_status sb_import_split_as(const sb_tokenizer_import *import, const char *preset);

/* Imports the normalizer, the pre-tokenizer and the model's options, and sets `model`. */
sb_status sb_import_pipeline(sb_tokenizer_import *import);
sb_status sb_import_normalizer(sb_tokenizer_import *import);

/* Imports the special tokens, such as BOS and EOS, and the chat template. The tokens must come first. */
sb_status sb_import_roles(const sb_tokenizer_import *import);

/* Imports how an embedder joins and cuts texts. `last` is the token after a text, if there is one. */
sb_status sb_import_pair(const sb_tokenizer_import *import, const json_t *processor, int32_t last);

/* Imports the merges or the scores. The tokens must come first, and may be respelled. */
sb_status sb_import_model(const sb_tokenizer_import *import);

/* Reads one step of tokenizer.json, or each of a Sequence, whose list has the key `list_key`. */
typedef sb_status sb_step_reader(void *context, const json_t *step);
sb_status sb_import_steps(const sb_tokenizer_import *import, const json_t *step, const char *list_key,
                          sb_step_reader *read, void *context);

sb_status sb_import_refuse(const sb_tokenizer_import *import, const char *stage, const json_t *step,
                           const char *supported);
sb_status sb_import_damaged(const sb_tokenizer_import *import, const char *part);
sb_status sb_import_set_array(const sb_tokenizer_import *import, const char *key, sb_value_type type,
                              const void *items, size_t count);

/* Sets a member, or appends if `key` is NULL. Takes the value, which is NULL where memory ran out. */
sb_status sb_import_put(const sb_tokenizer_import *import, json_t *container, const char *key, json_t *value);

/* Copies the members of a JSON text into `object`. Existing members stay unless `replaces` is set. */
sb_status sb_import_merge(const sb_tokenizer_import *import, json_t *object, const char *members,
                          bool replaces);

/* Gives the id that a number names, or SB_NO_TOKEN. */
int32_t sb_json_token_id(const json_t *number);

static inline json_t *sb_import_model_field(const sb_tokenizer_import *import, const char *key) {
    return json_object_get(json_object_get(import->tokenizer, "model"), key);
}

static inline bool sb_import_is_bpe(const sb_tokenizer_import *import) {
    return import->model == &sb_sentencepiece_model || import->model == &sb_byte_level_model;
}

/* A token is named by a string, or by an object with its content. */
static inline json_t *sb_json_token_name(json_t *name) {
    return json_is_object(name) ? json_object_get(name, "content") : name;
}

#endif
