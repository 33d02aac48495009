#include "text/tokenizer.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "format/mapping.h"
#include "text/grammar/token_tree.h"
#include "text/import.h"
#include "text/keys.h"
#include "text/model_file.h"

#include <stdlib.h>

static const sb_token_model *const MODELS[] = {&sb_byte_level_model, &sb_sentencepiece_model,
                                               &sb_wordpiece_model, &sb_unigram_model};

static sb_status choose_model(const sb_source *source, const sb_token_model **model, sb_error *error) {
    sb_text name = sb_text_of("none");
    SB_TRY(sb_source_text(source, SB_KEY_TOKEN_MODEL, SB_OPTIONAL, &name, error));
    if (sb_text_equals(name, "none") || sb_text_equals(name, "no_vocab"))
        return SB_FAIL(error, UNSUPPORTED, "%s: there is no tokenizer (%s); give token ids instead of text",
                       sb_source_path(source), SB_KEY_TOKEN_MODEL);
    char supported[100] = "";
    for (size_t i = 0; i < SB_COUNT(MODELS); i++) {
        *model = MODELS[i];
        if (sb_text_equals(name, MODELS[i]->name))
            return SAMEBITS_OK;
        sb_list_append(supported, sizeof supported, MODELS[i]->name);
    }
    return SB_FAIL(error, UNSUPPORTED, "%s: the tokenizer model \"%.*s\" is not supported; these are: %s",
                   sb_source_path(source), SB_QUOTED(name), supported);
}

static sb_status load_keys(sb_tokenizer *tokenizer, const sb_source *source, sb_error *error) {
    tokenizer->keys = source;
    SB_TRY(choose_model(source, &tokenizer->model, error));
    const sb_token_model *model = tokenizer->model;
    const sb_preset *preset = model->preset;
    if (!preset)
        SB_TRY(sb_preset_choose(source, &preset, error));
    sb_token_roles roles = model->roles;
    roles.add_bos = preset->add_bos;
    const sb_vocabulary *vocabulary = &tokenizer->vocabulary;
    SB_TRY(sb_vocabulary_load(&tokenizer->vocabulary, source, roles, model->decode, error));
    SB_TRY(sb_pipeline_load(&tokenizer->pipeline, source, model, preset, vocabulary, error));
    SB_TRY(sb_added_load(&tokenizer->raw_tokens, vocabulary, NULL, error));
    SB_TRY(sb_added_load(&tokenizer->normalized_tokens, vocabulary, &tokenizer->pipeline.normalizer, error));
    return model->load(source, vocabulary, preset, &tokenizer->model_state, error);
}

static sb_status load_folder(sb_tokenizer *tokenizer, const char *folder, uint32_t vocabulary,
                             sb_error *error) {
    SB_TRY(sb_import_tokenizer(folder, vocabulary, &tokenizer->imported, error));
    return load_keys(tokenizer, tokenizer->imported, error);
}

uint32_t sb_embedding_rows(const sb_source *source) {
    const sb_tensor *embedding = sb_source_tensor(source, "token_embd.weight");
    if (!embedding)
        embedding = sb_source_tensor(source, "dec.token_embd.weight");
    return embedding && embedding->rank == 2 ? (uint32_t)SB_MIN(embedding->shape[1], SB_MOST_TOKENS) : 0;
}

static sb_status keep_if_loaded(sb_status status, sb_tokenizer **tokenizer) {
    if (status != SAMEBITS_OK) {
        sb_tokenizer_free(*tokenizer);
        *tokenizer = NULL;
    }
    return status;
}

sb_status sb_tokenizer_create(const sb_source *source, sb_tokenizer **result, sb_error *error) {
    *result = sb_allocate(1, sizeof **result, error);
    if (!*result)
        return SAMEBITS_ERROR_MEMORY;
    const char *folder = sb_source_folder(source);
    return keep_if_loaded(folder ? load_folder(*result, folder, sb_embedding_rows(source), error)
                                 : load_keys(*result, source, error),
                          result);
}

static sb_status load_file(sb_tokenizer *tokenizer, const char *path, sb_error *error) {
    SB_TRY(sb_source_create(path, &tokenizer->imported, error));
    SB_TRY(sb_model_file_read(tokenizer->imported, error));
    return load_keys(tokenizer, tokenizer->imported, error);
}

sb_status sb_tokenizer_read(const char *path, sb_tokenizer **result, sb_error *error) {
    *result = sb_allocate(1, sizeof **result, error);
    if (!*result)
        return SAMEBITS_ERROR_MEMORY;
    return keep_if_loaded(sb_path_is_folder(path) ? load_folder(*result, path, 0, error)
                                                  : load_file(*result, path, error),
                          result);
}

void sb_tokenizer_free(sb_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    if (tokenizer->model)
        tokenizer->model->release(tokenizer->model_state);
    sb_token_tree_free(tokenizer->token_tree);
    sb_splitter_free(tokenizer->pipeline.splitter);
    sb_added_free(&tokenizer->normalized_tokens);
    sb_added_free(&tokenizer->raw_tokens);
    sb_vocabulary_free(&tokenizer->vocabulary);
    sb_source_free(tokenizer->imported);
    free(tokenizer);
}

/* Loads the keys first, so that no file is written with a tokenizer that cannot be read. */
static sb_status copy_folder(sb_tokenizer *tokenizer, const char *folder, uint32_t vocabulary,
                             sb_source *destination, sb_error *error) {
    SB_TRY(load_folder(tokenizer, folder, vocabulary, error));
    if ((uint32_t)tokenizer->vocabulary.count > vocabulary)
        return SB_FAIL(error, FILE, "%s: has %d tokens, but the model only %u; use the model's own tokenizer",
                       sb_source_path(tokenizer->imported), tokenizer->vocabulary.count, vocabulary);
    for (size_t i = 0; sb_source_value_at(tokenizer->imported, i); i++)
        SB_TRY(sb_source_set(destination, sb_source_value_at(tokenizer->imported, i), error));
    return SAMEBITS_OK;
}

sb_status sb_tokenizer_export(const char *folder, uint32_t vocabulary, sb_source *destination,
                              sb_error *error) {
    sb_tokenizer *tokenizer = sb_allocate(1, sizeof *tokenizer, error);
    if (!tokenizer)
        return SAMEBITS_ERROR_MEMORY;
    const sb_status status = copy_folder(tokenizer, folder, vocabulary, destination, error);
    sb_tokenizer_free(tokenizer);
    return status;
}
