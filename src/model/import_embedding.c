#include "model/import_embedding.h"

#include "base/sizes.h"
#include "format/mapping.h"
#include "model/embedding.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct embedding_files {
    json_t *modules, *pooling, *transformer, *model, *tokenizer; /* any may be NULL */
    bool normalizes;
} embedding_files;

static const char *text_at(const json_t *object, const char *entry) {
    const char *text = json_string_value(json_object_get(object, entry));
    return text ? text : "";
}

/* Classes have moved between packages, and kept their names. */
static const char *class_name(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? dot + 1 : path;
}

bool sb_import_is_classifier(const sb_import *import) {
    const char *name = json_string_value(json_array_get(json_object_get(import->config, "architectures"), 0));
    return name && strstr(name, "ForSequenceClassification");
}

static sb_status read_module_list(const sb_import *import, const char *path, json_t **modules) {
    sb_mapping file;
    SB_TRY(sb_map_file(path, &file, import->error));
    sb_status status =
        sb_json_from_text((sb_text){(const char *)file.bytes, file.size}, 0, modules, import->error);
    if (status != SAMEBITS_ERROR_MEMORY && !json_is_array(*modules))
        status = sb_fail_wrong_kind(path, &file, "a JSON array", import->error);
    sb_unmap_file(&file);
    return status;
}

static sb_status read_modules(const sb_import *import, embedding_files *files) {
    static const char *const order[] = {"Transformer", "Pooling", "Normalize"};
    const char *folder = sb_source_path(import->source);
    char *path = sb_join_path(folder, "modules.json", import->error);
    const sb_status status = path ? read_module_list(import, path, &files->modules) : SAMEBITS_ERROR_MEMORY;
    free(path);
    SB_TRY(status);
    const size_t count = json_array_size(files->modules);
    for (size_t i = 0; i < count; i++) {
        const char *type = text_at(json_array_get(files->modules, i), "type");
        if (i >= SB_COUNT(order) || strcmp(class_name(type), order[i]) != 0)
            return SB_FAIL(import->error, UNSUPPORTED,
                           "%s: modules.json has the unsupported module %s; supported: Transformer, Pooling, "
                           "Normalize, in that order",
                           folder, type);
    }
    files->normalizes = count == SB_COUNT(order);
    if (count < 2)
        return SAMEBITS_OK;
    char name[256];
    snprintf(name, sizeof name, "%s/config.json", text_at(json_array_get(files->modules, 1), "path"));
    return sb_json_read(folder, name, SB_REQUIRED, &files->pooling, import->error);
}

/* The mode is a name, or in older folders one flag among several. */
static sb_status import_pooling(const sb_import *import, const json_t *config) {
    static const struct {
        const char *name, *flag;
    } modes[] = {[SB_GGUF_POOL_MEAN] = {"mean", "pooling_mode_mean_tokens"},
                 [SB_GGUF_POOL_CLS] = {"cls", "pooling_mode_cls_token"},
                 [SB_GGUF_POOL_LAST] = {"lasttoken", "pooling_mode_lasttoken"}};
    const char *folder = sb_source_path(import->source);
    const char *stated = NULL, *entry;
    json_t *value;
    json_object_foreach((json_t *)config, entry, value) {
        if (strncmp(entry, "pooling_mode_", strlen("pooling_mode_")) == 0 && json_is_true(value))
            stated = stated ? "of several modes" : entry;
    }
    const json_t *mode = sb_import_entry(config, "pooling_mode");
    if (json_array_size(mode) == 1)
        mode = json_array_get(mode, 0);
    if (mode)
        stated = json_is_string(mode) ? json_string_value(mode) : "of several modes";
    if (json_is_false(json_object_get(config, "include_prompt")))
        stated = "without the prompt (include_prompt)";
    for (uint32_t i = SB_GGUF_POOL_MEAN; i < SB_COUNT(modes); i++)
        if (!stated || strcmp(stated, modes[i].name) == 0 || strcmp(stated, modes[i].flag) == 0)
            return sb_import_set_count(import, SB_KEY_POOLING, i);
    return SB_FAIL(import->error, UNSUPPORTED,
                   "%s: the pooling %s is not supported; these are: mean, cls, lasttoken", folder, stated);
}

static sb_status import_score(const sb_import *import, const embedding_files *files) {
    const char *function = text_at(files->model, "activation_fn");
    if (!*function)
        function = text_at(json_object_get(import->config, "sentence_transformers"), "activation_fn");
    if (!*function)
        function = text_at(import->config, "sbert_ce_default_activation_function");
    const bool sigmoid = !*function || strcmp(class_name(function), "Sigmoid") == 0;
    if (!sigmoid && strcmp(class_name(function), "Identity") != 0)
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: the score's activation %s is not supported; these are: Sigmoid, Identity",
                       sb_source_path(import->source), function);
    SB_TRY(sb_source_set_bool(import->source, SB_KEY_SIGMOID, sigmoid, import->error));
    return sb_import_set_count(import, SB_KEY_POOLING, SB_GGUF_POOL_RANK);
}

static sb_status import_prompts(const sb_import *import, const json_t *config) {
    const char *name;
    json_t *prompt;
    json_object_foreach(json_object_get(config, "prompts"), name, prompt) {
        char key[256];
        snprintf(key, sizeof key, SB_KEY_PROMPTS "%s", name);
        SB_TRY(sb_source_set_text(import->source, key,
                                  json_is_string(prompt) ? json_string_value(prompt) : "", import->error));
    }
    name = text_at(config, "default_prompt_name");
    return *name ? sb_source_set_text(import->source, SB_KEY_DEFAULT_PROMPT, name, import->error)
                 : SAMEBITS_OK;
}

static sb_status import_limit(const sb_import *import, const embedding_files *files) {
    const json_t *stated = sb_import_entry(files->transformer, "max_seq_length");
    const double limit =
        json_number_value(stated ? stated : json_object_get(files->tokenizer, "model_max_length"));
    const uint32_t context = sb_import_known(import, "context_length");
    return sb_source_set_u32(import->source, SB_KEY_MAX_TOKENS,
                             limit >= 1 && limit < context ? (uint32_t)limit : context, import->error);
}

static sb_status import_files(const sb_import *import, embedding_files *files) {
    const char *folder = sb_source_path(import->source);
    if (sb_folder_has(folder, "modules.json"))
        SB_TRY(read_modules(import, files));
    SB_TRY(
        sb_json_read(folder, "sentence_bert_config.json", SB_OPTIONAL, &files->transformer, import->error));
    SB_TRY(
        sb_json_read(folder, "config_sentence_transformers.json", SB_OPTIONAL, &files->model, import->error));
    SB_TRY(sb_json_read(folder, "tokenizer_config.json", SB_OPTIONAL, &files->tokenizer, import->error));
    SB_TRY(sb_import_is_classifier(import) ? import_score(import, files)
                                           : import_pooling(import, files->pooling));
    SB_TRY(sb_source_set_bool(import->source, SB_KEY_UNIT_LENGTH, files->normalizes, import->error));
    if (json_is_true(json_object_get(files->transformer, "do_lower_case")))
        SB_TRY(sb_source_set_bool(import->source, SB_KEY_LOWERCASE_TEXTS, true, import->error));
    SB_TRY(import_limit(import, files));
    return import_prompts(import, files->model);
}

sb_status sb_import_embedding(const sb_import *import) {
    if (!import->family->finish_encoder && !sb_folder_has(sb_source_path(import->source), "modules.json"))
        return SAMEBITS_OK;
    embedding_files files = {0};
    const sb_status status = import_files(import, &files);
    json_decref(files.modules);
    json_decref(files.pooling);
    json_decref(files.transformer);
    json_decref(files.model);
    json_decref(files.tokenizer);
    return status;
}
