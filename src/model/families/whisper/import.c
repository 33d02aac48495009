/* Imports Whisper's Hugging Face folders. */
#include "text/tokenizer/import/import.h"
#include "model/families/whisper/layout.h"
#include "model/import/importer.h"

static const sb_import_setting settings[] = {
    {"activation_function", {"gelu"}},
    {"scale_embedding", {"false"}},
    {"tie_word_embeddings", {"true"}},
    {0},
};

static sb_status read_sizes(const sb_import *import, const json_t *generation, sb_whisper_sizes *sizes) {
    const struct {
        const char *entry;
        uint32_t *field;
    } counts[] = {
        {"d_model", &sizes->width},
        {"num_mel_bins", &sizes->mel_bins},
        {"vocab_size", &sizes->vocabulary},
        {"encoder_layers", &sizes->encoder.layers},
        {"encoder_attention_heads", &sizes->encoder.heads},
        {"encoder_ffn_dim", &sizes->encoder.hidden_width},
        {"max_source_positions", &sizes->encoder.positions},
        {"decoder_layers", &sizes->decoder.layers},
        {"decoder_attention_heads", &sizes->decoder.heads},
        {"decoder_ffn_dim", &sizes->decoder.hidden_width},
        {"max_target_positions", &sizes->decoder.positions},
        {"decoder_start_token_id", &sizes->start_token},
        {0},
    };
    for (size_t i = 0; counts[i].entry; i++)
        SB_TRY(sb_import_count(import, import->config, counts[i].entry, 0, counts[i].field));
    const json_t *multilingual = sb_json_member(generation, "is_multilingual");
    sizes->multilingual =
        multilingual ? json_is_true(multilingual) : sizes->vocabulary > SB_WHISPER_ENGLISH_VOCABULARY;
    return sb_import_count(import, generation, "no_timestamps_token_id",
                           sizes->vocabulary - SB_WHISPER_POSITIONS - 2, &sizes->no_timestamps_token);
}

/* The model checks the ids. Older folders have no generation_config.json, and keep them in config.json. */
static sb_status copy_ids(const sb_import *import, const json_t *generation, const char *key) {
    const json_t *list = sb_json_member(generation ? generation : import->config, strrchr(key, '.') + 1);
    const size_t count = json_array_size(list);
    if (!count)
        return SAMEBITS_OK;
    int32_t *ids = sb_source_allocate(import->source, count * sizeof *ids, import->error);
    SB_TRY_MEMORY(ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = sb_json_token_id(json_array_get(list, i));
    return sb_source_set(import->source, &(sb_value){key, SB_VALUE_I32, true, count, ids}, import->error);
}

static sb_status copy_heads(const sb_import *import, const json_t *generation) {
    const json_t *pairs = sb_json_member(generation, "alignment_heads");
    const size_t count = 2 * json_array_size(pairs);
    if (!count)
        return SAMEBITS_OK;
    int32_t *numbers = sb_source_allocate(import->source, count * sizeof *numbers, import->error);
    SB_TRY_MEMORY(numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = sb_json_token_id(json_array_get(json_array_get(pairs, i / 2), i % 2));
    return sb_source_set(import->source,
                         &(sb_value){SB_WHISPER_ALIGNMENT_HEADS, SB_VALUE_I32, true, count, numbers},
                         import->error);
}

static sb_status derive(sb_import *import) {
    json_auto_t *generation = NULL;
    sb_whisper_sizes sizes;
    SB_TRY(sb_json_read(sb_source_path(import->source), "generation_config.json", SB_OPTIONAL, &generation,
                        import->error));
    SB_TRY(read_sizes(import, generation, &sizes));
    SB_TRY(sb_whisper_set_sizes(import->source, &sizes, import->error));
    SB_TRY(copy_heads(import, generation));
    SB_TRY(copy_ids(import, generation, SB_WHISPER_SUPPRESSED));
    return copy_ids(import, generation, SB_WHISPER_SUPPRESSED_FIRST);
}

static sb_status import_tensor(void *context, sb_tensor wanted, const char *const *names) {
    const sb_import *import = context;
    SB_TRY(sb_import_shaped(import, names[SB_WHISPER_TRANSFORMERS], &wanted, &wanted.matrix));
    return sb_source_add_tensor(import->source, &wanted, import->error);
}

/* A stored output is claimed only as a copy of the token table, so any other is refused. */
static sb_status import_tensors(sb_import *import) {
    sb_whisper_sizes sizes;
    SB_TRY(sb_whisper_get_sizes(import->source, &sizes, import->error));
    SB_TRY(sb_whisper_visit_tensors(&sizes, import_tensor, import));
    sb_safetensor *output = sb_import_claim(import, "proj_out.weight");
    if (output)
        output->claimed = sb_import_same_weights(
            &output->tensor.matrix, &sb_source_tensor(import->source, "dec.token_embd.weight")->matrix);
    return SAMEBITS_OK;
}

const sb_importer sb_whisper_importers[] = {
    {.model_type = "whisper",
     .architecture = "whisper",
     .prefix = "model.",
     .settings = settings,
     .derive = derive,
     .import_whole = import_tensors},
    {0},
};
