/* sentence-transformers' modules.json, and the modules that follow the Transformer. */
#include "model/import/embedding.h"

#include "base/sizes.h"
#include "format/wrong_file.h"
#include "model/blocks/dense.h"
#include "model/embedding.h"

#include <stdlib.h>

#define OWN_PACKAGE "sentence_transformers."

typedef enum module_kind { TRANSFORMER, POOLING, DENSE, NORMALIZE, LOGIT_SCORE, MODULE_KINDS } module_kind;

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
        if (sb_starts_with(entry, "pooling_mode_") && json_is_true(value))
            stated = stated ? "of several modes" : entry;
    }
    const json_t *mode = sb_json_member(config, "pooling_mode");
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

/* llama.cpp takes the sizes of its layers from keys. */
static sb_status add_plain_dense(const sb_import *dense, uint32_t index) {
    const sb_name stem = sb_name_of(SB_PLAIN_DENSE_STEM "%u", SB_FIRST_PLAIN_DENSE + index);
    SB_TRY(sb_import_row(dense, "linear", stem.text, (sb_import_tensor){".weight", ".weight", 0}));
    const sb_matrix *matrix =
        &sb_source_tensor(dense->source, sb_name_of("%s.weight", stem.text).text)->matrix;
    SB_TRY(sb_import_set_count(dense, sb_name_of("%s_feat_in", stem.text).text, matrix->columns));
    SB_TRY(sb_import_set_count(dense, sb_name_of("%s_feat_out", stem.text).text, matrix->rows));
    return sb_import_refuse_unclaimed(dense);
}

static sb_status add_dense_tensors(const sb_import *dense, uint32_t index, bool has_bias,
                                   sb_activation activation) {
    if (dense->importer->has_plain_dense && !has_bias && activation == SB_IDENTITY)
        return add_plain_dense(dense, index);
    const sb_name stem = sb_name_of(SB_DENSE_STEM "%u.", index);
    SB_TRY(sb_import_row(dense, "linear.", stem.text, (sb_import_tensor){"weight", "weight", 0}));
    if (has_bias)
        SB_TRY(sb_import_row(dense, "linear.", stem.text, (sb_import_tensor){"bias", "bias", 0}));
    return sb_import_refuse_unclaimed(dense);
}

static sb_status import_dense(const sb_import *import, const char *path, const json_t *config,
                              uint32_t index) {
    const char *function = sb_import_text(config, "activation_function");
    const char *name = *function ? sb_class_name(function, "torch.") : "Tanh";
    sb_activation activation;
    SB_TRY(sb_activation_named(import->source, sb_text_of(name), &activation, import->error));
    SB_TRY(sb_source_set_text(import->source, sb_name_of(SB_KEY_DENSE_ACTIVATION, index).text, name,
                              import->error));
    const sb_path folder = sb_join_path(sb_source_path(import->source), path);
    sb_import dense = *import;
    dense.stored = (sb_names){0};
    sb_status status =
        sb_safetensors_read(import->source, folder.text, "model", &dense.stored, import->error);
    if (status == SAMEBITS_OK)
        status =
            add_dense_tensors(&dense, index, !json_is_false(json_object_get(config, "bias")), activation);
    sb_names_free(&dense.stored);
    return status;
}

/* Keeps the output layer's rows for the answers, as llama.cpp's converter does. */
static sb_status import_logit_score(const sb_import *import, const char *file, const json_t *config) {
    static const sb_text labels[] = {{"yes", 3}, {"no", 2}};
    const json_t *ids[] = {sb_json_member(config, "true_token_id"), sb_json_member(config, "false_token_id")};
    const uint32_t count = ids[1] ? 2 : 1;
    sb_tensor output = *sb_source_tensor(import->source, "token_embd.weight");
    if (sb_import_claim(import, "lm_head.weight") ||
        json_is_false(json_object_get(import->config, "tie_word_embeddings")))
        SB_TRY(sb_import_require(import, "lm_head.weight", &output));
    const uint32_t width = output.matrix.columns;
    float *rows = sb_source_allocate(import->source, sizeof *rows * count * width, import->error);
    SB_TRY_MEMORY(rows);
    for (size_t i = 0; i < count; i++) {
        if (!json_is_integer(ids[i]) || (uint64_t)json_integer_value(ids[i]) >= output.matrix.rows)
            return SB_FAIL(import->error, FILE, "%s: %s needs its token ids to be from 0 to %u",
                           sb_source_path(import->source), file, output.matrix.rows - 1);
        sb_matrix_floats(&output.matrix, (uint32_t)json_integer_value(ids[i]), rows + i * width);
    }
    SB_TRY(sb_import_set_list(import, SB_KEY_LABELS, SB_VALUE_TEXT, count, labels));
    const sb_tensor head = {
        "cls.output.weight", 2, {width, count}, sb_matrix_of(&sb_encoding_f32, count, width, rows)};
    return sb_source_add_tensor(import->source, &head, import->error);
}

static sb_status read_module(const sb_import *import, const char *path, module_kind kind,
                             uint32_t dense_count) {
    static const sb_import_setting of_pooled_vectors[] = {{"module_input_name", {"sentence_embedding"}},
                                                          {"module_output_name", {"sentence_embedding"}},
                                                          {"use_residual", {"false"}},
                                                          {0}};
    const char *folder = sb_source_path(import->source);
    const sb_name file = sb_name_of("%s/config.json", path);
    const bool at_top = !*path || strcmp(path, ".") == 0;
    if (kind == TRANSFORMER && !at_top && sb_folder_has(folder, file.text))
        return SB_FAIL(
            import->error, UNSUPPORTED,
            "%s: modules.json takes its Transformer from %s; move that folder's files up into this one",
            folder, path);
    if (kind == TRANSFORMER)
        return SAMEBITS_OK;
    json_auto_t *config = NULL;
    SB_TRY(sb_json_read(folder, file.text, kind == NORMALIZE ? SB_OPTIONAL : SB_REQUIRED, &config,
                        import->error));
    if (kind == POOLING)
        return import_pooling(import, config);
    if (kind == LOGIT_SCORE)
        return import_logit_score(import, file.text, config);
    SB_TRY(sb_import_check_file(import, file.text, config, of_pooled_vectors));
    return kind == DENSE ? import_dense(import, path, config, dense_count)
                         : sb_source_set_bool(import->source, SB_KEY_UNIT_LENGTH, true, import->error);
}

static module_kind kind_named(const char *name) {
    static const char *const names[MODULE_KINDS] = {"Transformer", "Pooling", "Dense", "Normalize",
                                                    "LogitScore"};
    module_kind kind = TRANSFORMER;
    while (kind < MODULE_KINDS && strcmp(name, names[kind]) != 0)
        kind++;
    return kind;
}

static sb_status import_list(const sb_import *import, const json_t *modules, bool by_logits) {
    const bool scores = sb_import_is_classifier(import) || by_logits;
    uint32_t counts[MODULE_KINDS + 1] = {0};
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *entry = json_array_get(modules, i);
        const char *type = sb_import_text(entry, "type"), *name = sb_class_name(type, OWN_PACKAGE);
        if (strcmp(name, "Dropout") == 0)
            continue;
        const module_kind kind = kind_named(name);
        const bool in_order = kind == TRANSFORMER   ? !counts[TRANSFORMER]
                              : kind == LOGIT_SCORE ? counts[TRANSFORMER] && !counts[LOGIT_SCORE] && by_logits
                              : kind == POOLING     ? counts[TRANSFORMER] && !counts[POOLING] && !scores
                                                    : counts[POOLING] && !counts[NORMALIZE];
        if (kind == MODULE_KINDS || !in_order || counts[kind] == SB_MAX_DENSE)
            return SB_FAIL(
                import->error, UNSUPPORTED,
                "%s: modules.json has the unsupported module %s at index %zu; supported: Transformer, "
                "and then LogitScore for a decoder's scores, or for vectors Pooling, up to %d Dense and "
                "Normalize, in that order",
                sb_source_path(import->source), type, i, SB_MAX_DENSE);
        SB_TRY(read_module(import, sb_import_text(entry, "path"), kind, counts[DENSE]));
        counts[kind]++;
    }
    return SAMEBITS_OK;
}

static sb_status read_list(const sb_import *import, const char *path, json_t **modules) {
    char *text;
    size_t length;
    sb_status status = sb_read_text_file(path, &text, &length, import->error);
    if (status == SAMEBITS_OK) {
        status = sb_json_from_text((sb_text){text, length}, 0, modules, import->error);
        if (status != SAMEBITS_ERROR_MEMORY && !json_is_array(*modules))
            status = sb_fail_wrong_kind(path, &(sb_mapping){.bytes = (uint8_t *)text, .size = length},
                                        "a JSON array", import->error);
    }
    free(text);
    return status;
}

sb_status sb_import_modules(const sb_import *import, bool by_logits) {
    json_auto_t *modules = NULL;
    SB_TRY(read_list(import, sb_join_path(sb_source_path(import->source), "modules.json").text, &modules));
    return import_list(import, modules, by_logits);
}
