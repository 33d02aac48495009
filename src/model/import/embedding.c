#include "model/import/embedding.h"

#include "base/os/file.h"
#include "base/sizes.h"
#include "model/embedding.h"

#define MODEL_FILE "config_sentence_transformers.json"

typedef struct embedding_files {
    json_t *transformer, *model, *tokenizer; /* any may be NULL */
    sb_name transformer_file;
} embedding_files;

const char *sb_import_text(const json_t *object, const char *entry) {
    const char *text = json_string_value(json_object_get(object, entry));
    return text ? text : "";
}

const char *sb_class_name(const char *path, const char *package) {
    return sb_starts_with(path, package) ? strrchr(path, '.') + 1 : path;
}

bool sb_import_is_classifier(const sb_import *import) {
    const char *name = json_string_value(json_array_get(json_object_get(import->config, "architectures"), 0));
    return name && strstr(name, "ForSequenceClassification");
}

/* The first releases named this file after the architecture. */
static sb_status read_transformer_file(const sb_import *import, embedding_files *files) {
    static const char *const kinds[] = {"bert",   "roberta",     "distilbert", "camembert",
                                        "albert", "xlm-roberta", "xlnet"};
    for (size_t i = 0; i < SB_COUNT(kinds) && !files->transformer; i++) {
        files->transformer_file = sb_name_of("sentence_%s_config.json", kinds[i]);
        SB_TRY(sb_json_read(sb_source_path(import->source), files->transformer_file.text, SB_OPTIONAL,
                            &files->transformer, import->error));
    }
    return SAMEBITS_OK;
}

static bool only_affects_loading(const char *argument) {
    static const char *const arguments[] = {"attn_implementation", "dtype",    "padding_side",
                                            "torch_dtype",         "use_fast", "trust_remote_code"};
    for (size_t i = 0; i < SB_COUNT(arguments); i++)
        if (strcmp(argument, arguments[i]) == 0)
            return true;
    return false;
}

/* These go to transformers, where they override the folder's other files. */
static sb_status refuse_arguments(const sb_import *import, const embedding_files *files) {
    static const char *const groups[] = {"model_args",       "model_kwargs",   "config_args",
                                         "config_kwargs",    "tokenizer_args", "processor_kwargs",
                                         "processing_kwargs"};
    for (size_t i = 0; i < SB_COUNT(groups); i++) {
        const char *name;
        json_t *value;
        json_object_foreach(json_object_get(files->transformer, groups[i]), name, value) {
            if (!only_affects_loading(name))
                return SB_FAIL(
                    import->error, UNSUPPORTED,
                    "%s: %s has the unsupported %s.%s; move it to config.json or the tokenizer's files",
                    sb_source_path(import->source), files->transformer_file.text, groups[i], name);
        }
    }
    return SAMEBITS_OK;
}

/* A decoder that reranks sees each pair through its chat template. */
static bool gives_logits(const sb_import *import, const embedding_files *files) {
    return sb_import_generates(import) &&
           strcmp(sb_import_text(files->transformer, "transformer_task"), "text-generation") == 0;
}

static sb_status refuse_other_rerankers(const sb_import *import, const embedding_files *files) {
    static const sb_import_setting of_messages[] = {
        {"method", {"forward"}}, {"method_output_name", {"logits"}}, {"format", {"flat"}}, {0}};
    const json_t *messages =
        json_object_get(json_object_get(files->transformer, "modality_config"), "message");
    if (!messages)
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: %s has the task text-generation without messages among its inputs, which is not "
                       "supported; use a reranker with a chat template",
                       sb_source_path(import->source), files->transformer_file.text);
    SB_TRY(sb_import_check_file(import, files->transformer_file.text, messages, of_messages));
    return refuse_arguments(import, files);
}

static sb_status refuse_other_uses(const sb_import *import, const embedding_files *files) {
    static const sb_import_setting of_model[] = {{"model_type", {"SentenceTransformer", "CrossEncoder"}},
                                                 {0}};
    static const sb_import_setting of_transformer[] = {
        {"transformer_task", {"feature-extraction", "sequence-classification"}},
        {"module_output_name", {"token_embeddings", "scores"}},
        {"tokenizer_name_or_path", {"null"}},
        {"query_length", {"null"}},
        {"document_length", {"null"}},
        {"query_expansion", {"null"}},
        {0}};
    /* With messages among its inputs, every text goes through the chat template. */
    static const sb_import_setting of_inputs[] = {{"message", {"null"}}, {0}};
    static const sb_import_setting of_texts[] = {
        {"method", {"forward"}}, {"method_output_name", {"last_hidden_state", "logits"}}, {0}};
    const json_t *inputs = json_object_get(files->transformer, "modality_config");
    SB_TRY(sb_import_check_file(import, MODEL_FILE, files->model, of_model));
    if (gives_logits(import, files))
        return refuse_other_rerankers(import, files);
    SB_TRY(sb_import_check_file(import, files->transformer_file.text, files->transformer, of_transformer));
    SB_TRY(sb_import_check_file(import, files->transformer_file.text, inputs, of_inputs));
    SB_TRY(sb_import_check_file(import, files->transformer_file.text, json_object_get(inputs, "text"),
                                of_texts));
    return refuse_arguments(import, files);
}

static sb_status import_score(const sb_import *import, const embedding_files *files) {
    const char *function = sb_import_text(files->model, "activation_fn");
    if (!*function)
        function = sb_import_text(json_object_get(import->config, "sentence_transformers"), "activation_fn");
    if (!*function)
        function = sb_import_text(import->config, "sbert_ce_default_activation_function");
    const bool sigmoid = !*function || strcmp(sb_class_name(function, "torch."), "Sigmoid") == 0;
    if (!sigmoid && strcmp(sb_class_name(function, "torch."), "Identity") != 0)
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
        SB_TRY(sb_source_set_text(import->source, sb_name_of(SB_KEY_PROMPTS "%s", name).text,
                                  json_is_string(prompt) ? json_string_value(prompt) : "", import->error));
    }
    name = sb_import_text(config, "default_prompt_name");
    return *name ? sb_source_set_text(import->source, SB_KEY_DEFAULT_PROMPT, name, import->error)
                 : SAMEBITS_OK;
}

static sb_status import_limit(const sb_import *import, const embedding_files *files) {
    const json_t *stated = sb_json_member(files->transformer, "max_seq_length");
    const double limit =
        json_number_value(stated ? stated : json_object_get(files->tokenizer, "model_max_length"));
    const uint32_t context = sb_import_known(import, "context_length");
    return sb_source_set_u32(import->source, SB_KEY_MAX_TOKENS,
                             limit >= 1 && limit < context ? (uint32_t)limit : context, import->error);
}

static sb_status import_dimensions(const sb_import *import, const json_t *config) {
    const json_t *entry = sb_json_member(config, "truncate_dim");
    if (!entry)
        return SAMEBITS_OK;
    const json_int_t count = json_integer_value(entry);
    if (count < 1 || count > INT32_MAX)
        return SB_FAIL(import->error, FILE, "%s: " MODEL_FILE " needs truncate_dim to be a positive integer",
                       sb_source_path(import->source));
    return sb_source_set_u32(import->source, SB_KEY_DIMENSIONS, (uint32_t)count, import->error);
}

static sb_status import_files(const sb_import *import, embedding_files *files) {
    const char *folder = sb_source_path(import->source);
    SB_TRY(read_transformer_file(import, files));
    SB_TRY(sb_json_read(folder, MODEL_FILE, SB_OPTIONAL, &files->model, import->error));
    SB_TRY(sb_json_read(folder, "tokenizer_config.json", SB_OPTIONAL, &files->tokenizer, import->error));
    SB_TRY(refuse_other_uses(import, files));
    const bool by_logits = gives_logits(import, files);
    SB_TRY(sb_import_is_classifier(import) || by_logits
               ? import_score(import, files)
               : sb_import_set_count(import, SB_KEY_POOLING, SB_GGUF_POOL_MEAN));
    SB_TRY(sb_source_set_bool(import->source, SB_KEY_UNIT_LENGTH, false, import->error));
    if (sb_folder_has(folder, "modules.json"))
        SB_TRY(sb_import_modules(import, by_logits));
    SB_TRY(import_dimensions(import, files->model));
    if (sb_json_flag(files->transformer, "do_lower_case"))
        SB_TRY(sb_source_set_bool(import->source, SB_KEY_LOWERCASE_TEXTS, true, import->error));
    SB_TRY(import_limit(import, files));
    return import_prompts(import, files->model);
}

sb_status sb_import_embedding(const sb_import *import) {
    if (!import->importer->finish_encoder && !sb_folder_has(sb_source_path(import->source), "modules.json"))
        return SAMEBITS_OK;
    embedding_files files = {0};
    const sb_status status = import_files(import, &files);
    json_decref(files.transformer);
    json_decref(files.model);
    json_decref(files.tokenizer);
    return status;
}
