#include "text/tokenizer/import/import.h"

#include "base/memory.h"
#include "base/os/file.h"
#include "base/sizes.h"
#include "text/tokenizer/keys.h"

#include <stdio.h>
#include <stdlib.h>

enum { PADDING_NAME_BYTES = 16, MOST_FREE_IDS = 1 << 20 };

sb_status sb_import_refuse(const sb_tokenizer_import *import, const char *stage, const json_t *step,
                           const char *supported) {
    const sb_text type = sb_json_text(json_object_get(step, "type"));
    return SB_FAIL(import->error, UNSUPPORTED,
                   "%s: this use of the %s \"%.*s\" is not supported; these are: %s", import->path, stage,
                   SB_QUOTED(type), supported);
}

sb_status sb_import_damaged(const sb_tokenizer_import *import, const char *part) {
    return SB_FAIL(import->error, FILE, "%s: \"%s\" is missing or malformed; download it again", import->path,
                   part);
}

sb_status sb_import_steps(const sb_tokenizer_import *import, const json_t *step, const char *list_key,
                          sb_step_reader *read, void *context) {
    if (sb_json_is_absent(step))
        return SAMEBITS_OK;
    if (!sb_json_says(step, "type", "Sequence"))
        return read(context, step);
    const json_t *list = json_object_get(step, list_key);
    if (!json_is_array(list))
        return sb_import_damaged(import, list_key);
    for (size_t i = 0; i < json_array_size(list); i++)
        SB_TRY(sb_import_steps(import, json_array_get(list, i), list_key, read, context));
    return SAMEBITS_OK;
}

sb_status sb_import_set_array(const sb_tokenizer_import *import, const char *key, sb_value_type type,
                              const void *items, size_t count) {
    return sb_source_set(import->keys, &(sb_value){key, type, true, count, items}, import->error);
}

sb_status sb_import_put(const sb_tokenizer_import *import, json_t *container, const char *key,
                        json_t *value) {
    if (key ? json_object_set_new_nocheck(container, key, value) : json_array_append_new(container, value))
        return SB_FAIL(import->error, MEMORY, "out of memory reading %s", import->path);
    return SAMEBITS_OK;
}

sb_status sb_import_merge(const sb_tokenizer_import *import, json_t *object, const char *members,
                          bool replaces) {
    json_auto_t *parsed = NULL;
    SB_TRY(sb_json_parse(import->path, sb_text_of(members), 0, &parsed, import->error));
    for (void *item = json_object_iter(parsed); item; item = json_object_iter_next(parsed, item))
        if (replaces || !json_object_get(object, json_object_iter_key(item)))
            SB_TRY(sb_import_put(import, object, json_object_iter_key(item),
                                 json_incref(json_object_iter_value(item))));
    return SAMEBITS_OK;
}

int32_t sb_json_token_id(const json_t *number) {
    const double value = json_is_number(number) ? json_number_value(number) : -1;
    return value >= 0 && value < SB_MOST_TOKENS && value == (int32_t)value ? (int32_t)value : SB_NO_TOKEN;
}

/* Gemma 3's text-only models have no row for their tokenizer's last control token, which stands for an image.
 */
static bool is_beyond_model(const sb_tokenizer_import *import, const json_t *token) {
    return import->rows && sb_json_flag(token, "special") &&
           sb_json_token_id(json_object_get(token, "id")) >= (int64_t)import->rows;
}

static sb_status count_tokens(sb_tokenizer_import *import) {
    json_t *vocab = sb_import_model_field(import, "vocab"),
           *added = json_object_get(import->tokenizer, "added_tokens");
    const size_t listed =
        import->model == &sb_unigram_model ? json_array_size(vocab) : json_object_size(vocab);
    if (!listed || listed > SB_MOST_TOKENS)
        return sb_import_damaged(import, "vocab");
    import->count = SB_MAX(import->count, json_array_size(vocab));
    if (!sb_json_is_absent(added) && !json_is_array(added))
        return sb_import_damaged(import, "added_tokens");
    for (void *item = json_object_iter(vocab); item; item = json_object_iter_next(vocab, item)) {
        const int32_t id = sb_json_token_id(json_object_iter_value(item));
        if (id == SB_NO_TOKEN)
            return sb_import_damaged(import, "vocab");
        import->count = SB_MAX(import->count, (size_t)id + 1);
    }
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const int32_t id = sb_json_token_id(json_object_get(token, "id"));
        if (id == SB_NO_TOKEN || !json_is_string(json_object_get(token, "content")))
            return sb_import_damaged(import, "added_tokens");
        if (!is_beyond_model(import, token))
            import->count = SB_MAX(import->count, (size_t)id + 1);
    }
    /* Each free id becomes a token, so one wrong number in a small file could cost gigabytes. */
    const size_t named = listed + json_array_size(added);
    if (import->count > named + MOST_FREE_IDS)
        return SB_FAIL(import->error, FILE,
                       "%s: \"vocab\" and \"added_tokens\" name %zu of %zu ids, and at most %d may be free; "
                       "check its ids and the model's vocab_size",
                       import->path, named, import->count, MOST_FREE_IDS);
    return SAMEBITS_OK;
}

static sb_status place_token(const sb_tokenizer_import *import, int32_t id, sb_text spelling,
                             sb_token_kind kind) {
    if (import->kinds[id] && !sb_text_same(import->spellings[id], spelling))
        return SB_FAIL(import->error, FILE,
                       "%s: \"%.*s\" and \"%.*s\" both have the id %d; make it agree with the added tokens "
                       "of the folder's other files",
                       import->path, SB_QUOTED(import->spellings[id]), SB_QUOTED(spelling), id);
    import->spellings[id] = spelling;
    import->kinds[id] = (int32_t)kind;
    return SAMEBITS_OK;
}

static sb_status place_model_token(const sb_tokenizer_import *import, int32_t id, sb_text spelling) {
    const bool is_byte = import->model->marks_spaces && sb_spelled_byte(spelling) >= 0;
    if (is_byte && !json_is_true(sb_import_model_field(import, "byte_fallback")))
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: byte tokens without \"byte_fallback\" are not supported; set it", import->path);
    return place_token(import, id, spelling, is_byte ? SB_TOKEN_BYTE : SB_TOKEN_NORMAL);
}

/* Unigram lists pairs of a spelling and a score. The others map spellings to ids. */
static sb_status place_model_tokens(const sb_tokenizer_import *import) {
    json_t *vocab = sb_import_model_field(import, "vocab");
    for (size_t id = 0; id < json_array_size(vocab); id++) {
        const json_t *pair = json_array_get(vocab, id), *spelling = json_array_get(pair, 0);
        if (!json_is_string(spelling) || !json_is_number(json_array_get(pair, 1)))
            return sb_import_damaged(import, "vocab");
        SB_TRY(place_model_token(import, (int32_t)id, sb_json_text(spelling)));
    }
    for (void *item = json_object_iter(vocab); item; item = json_object_iter_next(vocab, item))
        SB_TRY(place_model_token(import, sb_json_token_id(json_object_iter_value(item)),
                                 sb_text_of(json_object_iter_key(item))));
    return SAMEBITS_OK;
}

static sb_status place_added_token(const sb_tokenizer_import *import, int32_t id, const json_t *token) {
    const bool in_model =
        import->kinds[id] == SB_TOKEN_NORMAL && !sb_json_flag(token, "special") && !sb_import_is_bpe(import);
    import->rules[id] = (uint8_t)((in_model ? SB_RULE_IN_MODEL : 0) |
                                  (sb_json_flag(token, "lstrip") ? SB_RULE_STRIP_LEFT : 0) |
                                  (sb_json_flag(token, "rstrip") ? SB_RULE_STRIP_RIGHT : 0) |
                                  (sb_json_flag(token, "single_word") ? SB_RULE_SINGLE_WORD : 0) |
                                  (sb_json_flag(token, "normalized") ? SB_RULE_NORMALIZED : 0));
    return place_token(import, id, sb_json_text(json_object_get(token, "content")),
                       sb_json_flag(token, "special") ? SB_TOKEN_CONTROL : SB_TOKEN_ADDED);
}

/* An id that tokenizer.json leaves free may be named in tokenizer_config.json. Otherwise it is padding. */
static sb_status fill_free_id(const sb_tokenizer_import *import, int32_t id) {
    char *name = sb_source_allocate(import->keys, PADDING_NAME_BYTES, import->error);
    SB_TRY_MEMORY(name);
    snprintf(name, PADDING_NAME_BYTES, "%d", id);
    const json_t *token =
        json_object_get(json_object_get(import->tokenizer_config, "added_tokens_decoder"), name);
    if (json_is_string(json_object_get(token, "content")))
        return place_added_token(import, id, token);
    snprintf(name, PADDING_NAME_BYTES, "[PAD%d]", id % SB_MOST_TOKENS);
    return place_token(import, id, sb_text_of(name), SB_TOKEN_UNUSED);
}

static sb_status import_tokens(sb_tokenizer_import *import) {
    SB_TRY(count_tokens(import));
    import->spellings = sb_allocate(import->count, sizeof(sb_text), import->error);
    import->kinds = sb_allocate(import->count, sizeof(int32_t), import->error);
    import->rules = sb_allocate(import->count, 1, import->error);
    SB_TRY_MEMORY(import->spellings && import->kinds && import->rules);
    SB_TRY(place_model_tokens(import));
    const json_t *added = json_object_get(import->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        if (!is_beyond_model(import, token))
            SB_TRY(place_added_token(import, sb_json_token_id(json_object_get(token, "id")), token));
    }
    for (size_t id = 0; id < import->count; id++)
        if (!import->kinds[id])
            SB_TRY(fill_free_id(import, (int32_t)id));
    return SAMEBITS_OK;
}

static sb_status set_tokens(const sb_tokenizer_import *import) {
    bool has_rules = false;
    for (size_t id = 0; id < import->count; id++)
        has_rules |= import->rules[id] != 0;
    SB_TRY(sb_import_set_array(import, SB_KEY_TOKENS, SB_VALUE_TEXT, import->spellings, import->count));
    SB_TRY(sb_import_set_array(import, SB_KEY_TOKEN_KINDS, SB_VALUE_I32, import->kinds, import->count));
    return has_rules
               ? sb_import_set_array(import, SB_KEY_TOKEN_RULES, SB_VALUE_U8, import->rules, import->count)
               : SAMEBITS_OK;
}

/* Names the file that holds the vocabulary, or gives NULL. */
static const char *main_file(const char *folder, sb_import_scope scope) {
    if (sb_folder_has(folder, "tokenizer.json"))
        return "tokenizer.json";
    if (scope == SB_IMPORT_FIRST_RELEASE)
        return NULL;
    if (sb_folder_has(folder, "vocab.json") && sb_folder_has(folder, "merges.txt"))
        return "vocab.json";
    return sb_folder_has(folder, "vocab.txt") ? "vocab.txt" : NULL;
}

bool sb_folder_has_tokenizer(const char *folder, sb_import_scope scope) {
    return main_file(folder, scope) != NULL;
}

static sb_status read_files(sb_tokenizer_import *import) {
    const char *folder = import->folder, *name = main_file(folder, import->scope);
    sb_error *error = import->error;
    if (!name)
        return SB_FAIL(error, FILE,
                       "%s is missing; download it, or have transformers save the tokenizer again",
                       import->path);
    const sb_json_drain merges = {"merges", 2, sb_import_offer_merge, import->merges};
    if (strcmp(name, "tokenizer.json") == 0)
        SB_TRY(sb_json_read_drained(folder, name, &merges, &import->tokenizer, error));
    SB_TRY(sb_json_read(folder, "tokenizer_config.json", SB_OPTIONAL, &import->tokenizer_config, error));
    SB_TRY(sb_json_read(folder, "config.json", SB_OPTIONAL, &import->model_config, error));
    SB_TRY(sb_json_read(folder, "generation_config.json", SB_OPTIONAL, &import->generation_config, error));
    if (import->scope == SB_IMPORT_FIRST_RELEASE)
        return SAMEBITS_OK;
    if (!import->tokenizer_config)
        SB_TRY(sb_json_parse(import->path, sb_text_of("{}"), 0, &import->tokenizer_config, error));
    import->class = sb_import_class(import);
    if (!import->tokenizer)
        SB_TRY(sb_import_lists(import));
    SB_TRY(sb_import_added(import));
    return sb_import_settings(import);
}

static sb_status import_all(sb_tokenizer_import *import) {
    SB_TRY(read_files(import));
    SB_TRY(sb_import_pipeline(import));
    SB_TRY(import_tokens(import));
    SB_TRY(sb_import_roles(import));
    SB_TRY(sb_import_model(import));
    return set_tokens(import);
}

sb_status sb_import_keys(const char *folder, sb_import_scope scope, uint32_t vocabulary, sb_source **keys,
                         sb_error *error) {
    const char *name = main_file(folder, scope);
    SB_TRY(sb_source_create(sb_join_path(folder, name ? name : "tokenizer.json").text, keys, error));
    sb_merge_list merges = {0};
    sb_tokenizer_import import = {.folder = folder,
                                  .path = sb_source_path(*keys),
                                  .scope = scope,
                                  .merges = &merges,
                                  .keys = *keys,
                                  .error = error,
                                  .rows = vocabulary,
                                  .count = SB_MIN(vocabulary, SB_MOST_TOKENS)};
    const sb_status status = import_all(&import);
    free(merges.lines);
    free(merges.storage.items);
    free(import.spellings);
    free(import.kinds);
    free(import.rules);
    json_decref(import.tokenizer);
    json_decref(import.tokenizer_config);
    json_decref(import.model_config);
    json_decref(import.generation_config);
    return status;
}
