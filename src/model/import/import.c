/* Shows a Hugging Face folder as the GGUF file that llama.cpp would make of it, without copying weights. */
#include "base/sizes.h"
#include "format/reader.h"
#include "model/embedding.h"
#include "model/family.h"
#include "model/import/embedding.h"

#include <string.h>

const sb_importer *sb_importer_named(const char *model_type) {
    for (size_t i = 0; sb_family_at(i); i++)
        for (const sb_importer *each = sb_family_at(i)->importers; each && each->model_type; each++)
            if (strcmp(each->model_type, model_type) == 0)
                return each;
    return NULL;
}

static sb_status choose_importer(sb_import *import) {
    const char *type = json_string_value(json_object_get(import->whole_config, "model_type"));
    import->importer = type ? sb_importer_named(type) : NULL;
    if (import->importer && import->importer->bidirectional &&
        sb_json_flag(import->whole_config, "use_bidirectional_attention"))
        import->importer = import->importer->bidirectional;
    if (import->importer)
        return SAMEBITS_OK;
    char supported[768] = "";
    for (size_t i = 0; sb_family_at(i); i++)
        for (const sb_importer *each = sb_family_at(i)->importers; each && each->model_type; each++)
            sb_list_append(supported, sizeof supported, each->model_type);
    return SB_FAIL(import->error, UNSUPPORTED,
                   "%s: config.json has the unsupported model_type %s; supported: %s",
                   sb_source_path(import->source), type ? type : "(none)", supported);
}

static void transpose(sb_tensor *tensor) {
    const sb_matrix stored = tensor->matrix;
    tensor->shape[0] = tensor->matrix.columns = stored.rows;
    tensor->shape[1] = tensor->matrix.rows = stored.columns;
    tensor->matrix.row_stride = stored.encoding->block_bytes;
    tensor->matrix.column_stride = stored.row_stride;
}

/* A view can reorder only rows, so a bias is copied through one that has a value in each row. */
static sb_status interleave_bias(const sb_import *import, sb_matrix *bias) {
    const size_t size = bias->encoding->block_bytes;
    uint8_t *copy = sb_source_allocate(import->source, bias->columns * size, import->error);
    SB_TRY_MEMORY(copy);
    sb_matrix column = sb_matrix_of(bias->encoding, bias->columns, 1, bias->data);
    column.interleave = import->head_width;
    for (uint32_t i = 0; i < column.rows; i++)
        memcpy(copy + i * size, sb_matrix_row(&column, i), size);
    *bias = sb_matrix_of(bias->encoding, 1, bias->columns, copy);
    return SAMEBITS_OK;
}

static sb_status add_one(const sb_import *import, sb_matrix *vector) {
    float *values = sb_source_allocate(import->source, vector->columns * sizeof *values, import->error);
    SB_TRY_MEMORY(values);
    sb_matrix_floats(vector, 0, values);
    for (uint32_t i = 0; i < vector->columns; i++)
        values[i] += 1.0f;
    *vector = sb_matrix_of(&sb_encoding_f32, 1, vector->columns, values);
    return SAMEBITS_OK;
}

sb_status sb_import_misfit(const sb_import *import, const char *name) {
    return SB_FAIL(import->error, FILE, "%s: the shape of the tensor %s does not fit config.json",
                   sb_source_path(import->source), name);
}

static sb_status rearrange(const sb_import *import, unsigned rules, sb_tensor *tensor) {
    if (rules & SB_IMPORT_HALF_SPLIT &&
        sb_family_named(sb_text_of(import->importer->architecture))->traits.split_rotation)
        rules &= ~(unsigned)SB_IMPORT_HALF_SPLIT;
    const uint32_t outputs = tensor->rank == 1 ? tensor->matrix.columns : tensor->matrix.rows;
    if ((rules & SB_IMPORT_TRANSPOSED && (tensor->rank != 2 || !tensor->matrix.encoding->to_floats)) ||
        (rules & SB_IMPORT_LESS_ONE && tensor->rank != 1) ||
        (rules & SB_IMPORT_HALF_SPLIT && outputs % import->head_width))
        return sb_import_misfit(import, tensor->name);
    if (rules & SB_IMPORT_LESS_ONE)
        return add_one(import, &tensor->matrix);
    if (rules & SB_IMPORT_TRANSPOSED)
        transpose(tensor);
    if (rules & SB_IMPORT_HALF_SPLIT && tensor->rank == 1)
        return interleave_bias(import, &tensor->matrix);
    if (rules & SB_IMPORT_HALF_SPLIT)
        tensor->matrix.interleave = import->head_width;
    return SAMEBITS_OK;
}

sb_safetensor *sb_import_claim(const sb_import *import, const char *name) {
    const sb_importer *importer = import->importer;
    const char *other_prefix = importer->multimodal ? importer->multimodal->other_prefix : "";
    sb_safetensor *stored = sb_names_find(&import->stored, name);
    if (!stored && sb_starts_with(name, importer->prefix))
        stored = sb_names_find(&import->stored, sb_renamed(name, importer->prefix, other_prefix).text);
    if (stored)
        stored->claimed = true;
    return stored;
}

sb_status sb_import_require(const sb_import *import, const char *name, sb_tensor *tensor) {
    const char *folder = sb_source_path(import->source);
    const sb_safetensor *stored = sb_import_claim(import, name);
    if (!stored)
        return SB_FAIL(import->error, FILE, "%s lacks the tensor %s, which its config.json calls for", folder,
                       name);
    if (!stored->tensor.matrix.encoding)
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: the tensor %s has the unsupported dtype %s; supported: F32, F16, BF16, F8_E4M3",
                       folder, stored->tensor.name, stored->dtype);
    *tensor = stored->tensor;
    return SAMEBITS_OK;
}

sb_status sb_import_shaped(const sb_import *import, const char *name, const sb_tensor *wanted,
                           sb_matrix *matrix) {
    sb_tensor stored;
    SB_TRY(sb_import_require(import, name, &stored));
    *matrix = stored.matrix;
    return memcmp(stored.shape, wanted->shape, sizeof stored.shape) ? sb_import_misfit(import, stored.name)
                                                                    : SAMEBITS_OK;
}

sb_status sb_import_row(const sb_import *import, const char *stored_stem, const char *stem,
                        sb_import_tensor row) {
    sb_name stored = sb_name_of("%s%s", stored_stem, row.stored);
    if (row.rules & SB_IMPORT_GAMMA_BETA && !sb_import_claim(import, stored.text))
        stored = sb_renamed(sb_renamed(stored.text, ".weight", ".gamma").text, ".bias", ".beta");
    if ((!sb_import_claim(import, stored.text) && row.rules & SB_IMPORT_OPTIONAL) || !row.name)
        return SAMEBITS_OK;
    sb_tensor tensor;
    SB_TRY(sb_import_require(import, stored.text, &tensor));
    SB_TRY(rearrange(import, row.rules, &tensor));
    const sb_name name = sb_name_of("%s%s", stem, row.name);
    tensor.name = name.text;
    return sb_source_add_tensor(import->source, &tensor, import->error);
}

sb_status sb_import_tensors(const sb_import *import, const char *stored_stem, const char *stem,
                            const sb_import_tensor *rows) {
    for (; rows->stored; rows++) {
        SB_TRY(sb_import_row(import, stored_stem, stem, *rows));
        if (!(rows->rules & SB_IMPORT_BIASED))
            continue;
        const sb_name stored = sb_renamed(rows->stored, ".weight", ".bias"),
                      name = sb_renamed(rows->name, ".weight", ".bias");
        SB_TRY(sb_import_row(import, stored_stem, stem,
                             (sb_import_tensor){stored.text, name.text, rows->rules | SB_IMPORT_OPTIONAL}));
    }
    return SAMEBITS_OK;
}

sb_status sb_import_layer_tables(const sb_import *import, const char *stored_stem, const char *stem) {
    const sb_importer *importer = import->importer;
    for (size_t i = 0; i < SB_COUNT(importer->layer_tensors) && importer->layer_tensors[i]; i++)
        SB_TRY(sb_import_tensors(import, stored_stem, stem, importer->layer_tensors[i]));
    return importer->experts ? sb_import_layer_experts(import, importer->experts, stored_stem, stem)
                             : SAMEBITS_OK;
}

static sb_status import_layers(const sb_import *import) {
    const sb_importer *importer = import->importer;
    const uint32_t layers = sb_import_known(import, "block_count");
    for (uint32_t layer = 0; layer < layers; layer++) {
        const sb_name stored_stem = sb_name_of("%s%s%u.", importer->prefix, importer->layer_prefix, layer);
        const sb_name stem = sb_name_of("blk.%u.", layer);
        SB_TRY(sb_import_layer_tables(import, stored_stem.text, stem.text));
        if (importer->import_layer)
            SB_TRY(importer->import_layer(import, layer, stored_stem.text, stem.text));
    }
    return SAMEBITS_OK;
}

bool sb_import_same_weights(const sb_matrix *a, const sb_matrix *b) {
    if (a->encoding != b->encoding || a->rows != b->rows || a->columns != b->columns || a->scales)
        return false;
    const bool same = memcmp(a->data, b->data, a->rows * a->row_stride) == 0;
    sb_matrix_evict(a, 0, a->rows);
    sb_matrix_evict(b, 0, b->rows);
    return same;
}

/* transformers saves a bare class, such as Qwen3Model, without an output layer. */
static bool is_bare_model(const sb_import *import) {
    const json_t *classes = sb_json_member(import->whole_config, "architectures");
    const char *name = json_string_value(json_array_get(classes, 0));
    return name && !strstr(name, "For") && !strstr(name, "Head");
}

/* As in llama.cpp and transformers 5, a stored output that differs from the embeddings overrides the tie. */
static sb_status import_output(const sb_import *import) {
    sb_import_tensor output = {"lm_head.weight", "output.weight", 0};
    const sb_import_multimodal *multimodal = import->importer->multimodal;
    if (multimodal && sb_names_find(&import->stored, multimodal->other_output))
        output.stored = multimodal->other_output;
    const json_t *setting = sb_json_member(import->whole_config, "tie_word_embeddings");
    const bool tied = setting ? json_is_true(setting) : import->importer->tied_by_default;
    const sb_safetensor *stored = sb_import_claim(import, output.stored);
    const sb_tensor *embeddings = sb_source_tensor(import->source, "token_embd.weight");
    if (sb_source_tensor(import->source, "cls.output.weight")) /* a reranker has taken the rows it needs */
        return SAMEBITS_OK;
    if (tied && (!stored || sb_import_same_weights(&stored->tensor.matrix, &embeddings->matrix)))
        return SAMEBITS_OK;
    if (!stored && (is_bare_model(import) || sb_source_value(import->source, SB_KEY_MAX_TOKENS)))
        return sb_source_set_bool(import->source, SB_KEY_NO_OUTPUT, true, import->error);
    return sb_import_row(import, "", "", output);
}

static bool in_another_part(const sb_import_multimodal *multimodal, const char *name) {
    for (size_t i = 0; multimodal && i < SB_COUNT(multimodal->skipped) && multimodal->skipped[i]; i++)
        if (sb_starts_with(name, multimodal->skipped[i]))
            return true;
    return false;
}

sb_status sb_import_refuse_unclaimed(const sb_import *import) {
    for (size_t i = 0; i < import->stored.count; i++) {
        const sb_safetensor *stored = sb_names_at(&import->stored, i);
        if (!stored->claimed && !in_another_part(import->importer->multimodal, stored->tensor.name))
            return SB_FAIL(import->error, UNSUPPORTED,
                           "%s: the tensor %s is no part of the %s language model that config.json describes",
                           sb_source_path(import->source), stored->tensor.name, import->importer->model_type);
    }
    return SAMEBITS_OK;
}

sb_status sb_import_body(const sb_import *import) {
    SB_TRY(sb_import_tensors(import, import->importer->prefix, "", import->importer->tensors));
    return import_layers(import);
}

static sb_status import_by_tables(const sb_import *import) {
    SB_TRY(sb_import_body(import));
    SB_TRY(sb_import_embedding(import));
    return import->importer->finish_encoder ? import->importer->finish_encoder(import)
                                            : import_output(import);
}

bool sb_import_generates(const sb_import *import) {
    return !import->importer->finish_encoder && !import->importer->import_whole;
}

/* A language model opens all the same, so that its receipts can be verified. */
static sb_status check_unapplied(const sb_import *import) {
    if (!sb_import_generates(import))
        return sb_import_refuse_unapplied(import);
    sb_error objection;
    sb_import aside = *import;
    aside.error = &objection;
    return sb_import_refuse_unapplied(&aside) == SAMEBITS_OK
               ? SAMEBITS_OK
               : sb_source_object(import->source, objection.message, import->error);
}

static sb_status import_tensors(sb_import *import) {
    SB_TRY(sb_safetensors_read(import->source, sb_source_path(import->source), "model", &import->stored,
                               import->error));
    SB_TRY(import->importer->import_whole ? import->importer->import_whole(import)
                                          : import_by_tables(import));
    return sb_import_refuse_unclaimed(import);
}

static sb_status import_model(sb_import *import) {
    SB_TRY(choose_importer(import));
    SB_TRY(sb_import_config(import));
    SB_TRY(check_unapplied(import));
    const sb_status status = import_tensors(import);
    /* A quantization that is not read is why tensors are missing, and so the cause to name. */
    if (status != SAMEBITS_OK)
        SB_TRY(sb_import_check_quantization(import, import->config));
    return status;
}

sb_status sb_import_folder(sb_source *source, sb_error *error) {
    const char *folder = sb_source_path(source);
    sb_import import = {.source = source, .error = error};
    sb_source_mark_folder(source);
    if (!sb_folder_has(folder, "config.json") || !(sb_folder_has(folder, "model.safetensors") ||
                                                   sb_folder_has(folder, "model.safetensors.index.json")))
        SB_TRY(sb_import_refuse_adapter(folder, error));
    SB_TRY(sb_json_read(folder, "config.json", SB_OPTIONAL, &import.whole_config, error));
    if (!import.whole_config)
        return SB_FAIL(error, FILE, "%s has no config.json; pass a Hugging Face model folder, or a GGUF file",
                       folder);
    const sb_status status = import_model(&import);
    sb_names_free(&import.stored);
    json_decref(import.whole_config);
    return status;
}
