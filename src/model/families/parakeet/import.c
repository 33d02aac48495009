/* Imports Parakeet's Hugging Face folders. */
#include "text/tokenizer/import/import.h"
#include "base/sizes.h"
#include "model/families/parakeet/layout.h"
#include "model/import/importer.h"

static const sb_import_setting settings[] = {{"hidden_act", {"relu"}}, {0}};
static const sb_import_setting encoder_settings[] = {
    {"hidden_act", {"silu"}},           {"subsampler_hidden_act", {"relu"}},
    {"subsampling_factor", {"8"}},      {"subsampling_conv_kernel_size", {"3"}},
    {"subsampling_conv_stride", {"2"}}, {0},
};

/* Gives -1 unless the value is a whole number below `end`. */
static int32_t index_of(const json_t *value, uint32_t end) {
    return (uint32_t)sb_json_token_id(value) < end ? sb_json_token_id(value) : -1;
}

static sb_status read_encoder(const sb_import *import, sb_parakeet_sizes *sizes) {
    const json_t *config = sb_json_member(import->config, "encoder_config");
    const struct {
        const char *entry;
        uint32_t usual, *field;
    } counts[] = {
        {"num_mel_bins", 80, &sizes->mel_bins},    {"subsampling_conv_channels", 256, &sizes->channels},
        {"num_hidden_layers", 24, &sizes->layers}, {"hidden_size", 1024, &sizes->width},
        {"num_attention_heads", 8, &sizes->heads}, {"intermediate_size", 4096, &sizes->hidden_width},
        {"conv_kernel_size", 9, &sizes->kernel},
    };
    SB_TRY(sb_import_check_file(import, "config.json", config, encoder_settings));
    for (size_t i = 0; i < SB_COUNT(counts); i++)
        SB_TRY(sb_import_count(import, config, counts[i].entry, counts[i].usual, counts[i].field));
    sizes->scales_input = !json_is_false(sb_json_member(config, "scale_input"));
    sizes->has_biases = !json_is_false(sb_json_member(config, "attention_bias"));
    return SAMEBITS_OK;
}

/* Numbers out of range are refused when the keys are read back. */
static sb_status read_head(const sb_import *import, sb_parakeet_sizes *sizes) {
    const json_t *config = import->config, *durations = sb_json_member(config, "durations");
    const bool ctc = !strcmp(import->importer->model_type, "parakeet_ctc");
    const json_t *blank = sb_json_member(config, ctc ? "pad_token_id" : "blank_token_id");
    SB_TRY(sb_import_count(import, config, "vocab_size", ctc ? 1025 : 8193, &sizes->vocabulary));
    sizes->blank = blank ? (uint32_t)index_of(blank, sizes->vocabulary) : sizes->vocabulary - 1;
    if (ctc)
        return SAMEBITS_OK;
    SB_TRY(sb_import_count(import, config, "num_decoder_layers", 2, &sizes->lstm_layers));
    SB_TRY(sb_import_count(import, config, "decoder_hidden_size", 640, &sizes->lstm_width));
    sizes->joint_width = sizes->lstm_width;
    if (!strcmp(import->importer->model_type, "parakeet_tdt"))
        sizes->duration_count =
            durations ? (uint32_t)SB_MIN(json_array_size(durations), SB_PARAKEET_MAX_DURATIONS) : 5;
    for (uint32_t i = 0; i < sizes->duration_count; i++)
        sizes->durations[i] = durations ? (uint32_t)index_of(json_array_get(durations, i), INT32_MAX) : i;
    return sb_import_count(import, config, "max_symbols_per_step", 10, &sizes->most_symbols);
}

typedef struct pieces {
    uint32_t count;
    sb_text *texts;
    int32_t *kinds;
} pieces;

static void set_piece(const pieces *all, int32_t id, const char *text, bool special) {
    if (id < 0 || !text)
        return;
    all->texts[id] = sb_text_of(text);
    all->kinds[id] = sb_parakeet_token_kind(all->texts[id], special);
}

/* Decoding needs only the spellings. A vocabulary is an object of ids (BPE), or a list of pairs (Unigram). */
static void find_pieces(const pieces *all, const json_t *tokenizer) {
    json_t *vocabulary = json_object_get(json_object_get(tokenizer, "model"), "vocab"), *value;
    const json_t *added = json_object_get(tokenizer, "added_tokens");
    const char *text;
    json_object_foreach(vocabulary, text, value) set_piece(all, index_of(value, all->count), text, false);
    for (size_t i = 0; i < SB_MIN(json_array_size(vocabulary), all->count); i++)
        set_piece(all, (int32_t)i, json_string_value(json_array_get(json_array_get(vocabulary, i), 0)),
                  false);
    for (size_t i = 0; (value = json_array_get(added, i)) != NULL; i++)
        set_piece(all, index_of(json_object_get(value, "id"), all->count),
                  json_string_value(json_object_get(value, "content")), sb_json_flag(value, "special"));
}

static sb_status set_pieces(const sb_import *import, const json_t *tokenizer,
                            const sb_parakeet_sizes *sizes) {
    const uint32_t count = SB_MIN(sizes->vocabulary, SB_PARAKEET_MAX_TOKENS + 1);
    const pieces all = {count, sb_source_allocate(import->source, count * sizeof(sb_text), import->error),
                        sb_source_allocate(import->source, count * sizeof(int32_t), import->error)};
    SB_TRY_MEMORY(all.texts && all.kinds);
    find_pieces(&all, tokenizer);
    if (sizes->blank < count)
        set_piece(&all, (int32_t)sizes->blank, "<blank>", true);
    for (uint32_t id = 0; id < count; id++)
        if (!all.kinds[id])
            return SB_FAIL(import->error, FILE, "%s: tokenizer.json lacks token %u of the model's %u",
                           sb_source_path(import->source), id, sizes->vocabulary);
    return sb_parakeet_set_tokens(import->source, all.texts, all.kinds, count, import->error);
}

static sb_status derive(sb_import *import) {
    sb_parakeet_sizes sizes = {0};
    SB_TRY(read_encoder(import, &sizes));
    SB_TRY(read_head(import, &sizes));
    SB_TRY(sb_parakeet_set_sizes(import->source, &sizes, import->error));
    json_auto_t *tokenizer = NULL;
    SB_TRY(sb_json_read(sb_source_path(import->source), "tokenizer.json", SB_REQUIRED, &tokenizer,
                        import->error));
    return set_pieces(import, tokenizer, &sizes);
}

static sb_status add_vectors(const sb_import *import, sb_matrix *vector, const sb_matrix *addend) {
    const uint32_t count = vector->columns;
    float *values = sb_source_allocate(import->source, 2 * sizeof *values * count, import->error);
    SB_TRY_MEMORY(values);
    sb_matrix_floats(vector, 0, values);
    sb_matrix_floats(addend, 0, values + count);
    for (uint32_t i = 0; i < count; i++)
        values[i] += values[count + i];
    *vector = sb_matrix_of(&sb_encoding_f32, 1, count, values);
    return SAMEBITS_OK;
}

static sb_status import_tensor(void *context, sb_parakeet_tensor wanted) {
    const sb_import *import = context;
    if (wanted.optional && !sb_import_claim(import, wanted.stored))
        return SAMEBITS_OK;
    SB_TRY(sb_import_shaped(import, wanted.stored, &wanted.tensor, &wanted.tensor.matrix));
    if (wanted.addend) {
        sb_matrix addend;
        SB_TRY(sb_import_shaped(import, wanted.addend, &wanted.tensor, &addend));
        SB_TRY(add_vectors(import, &wanted.tensor.matrix, &addend));
    }
    return sb_source_add_tensor(import->source, &wanted.tensor, import->error);
}

static sb_status import_tensors(sb_import *import) {
    sb_parakeet_sizes sizes;
    SB_TRY(sb_parakeet_get_sizes(import->source, &sizes, import->error));
    for (uint32_t layer = 0; layer < sizes.layers; layer++)
        sb_import_claim(import, sb_name_of("encoder.layers.%u.conv.norm.num_batches_tracked", layer).text);
    return sb_parakeet_visit_tensors(&sizes, import_tensor, import);
}

#define TABLES                                                                                               \
    .architecture = "parakeet", .prefix = "", .settings = settings, .derive = derive,                        \
    .import_whole = import_tensors

const sb_importer sb_parakeet_importers[] = {
    {.model_type = "parakeet_ctc", TABLES},
    {.model_type = "parakeet_rnnt", TABLES},
    {.model_type = "parakeet_tdt", TABLES},
    {0},
};
