/* SmolVLM and Idefics3: folders that hold a Llama beside a vision tower, which src/model/vision reads. */
#include "model/family.h"
#include "model/import/decoder.h"

/* The small models magnify the rounding of their text layers, which are a small part of their work. */
#define WIDEST_SPLIT 1024

static const sb_import_setting settings[] = {
    {"model_type", {"llama"}},     {"hidden_act", {"silu", "swish"}}, {"rope_interleaved", {"false"}},
    {"qk_layer_norms", {"false"}}, {"use_resampler", {"false"}},      {0},
};

/* The published configs leave out some entries that have Llama's usual value. */
static const sb_import_key keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 32},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 4096},
    {"intermediate_size", "feed_forward_length", SB_VALUE_U32, 11008},
    {"vocab_size", "vocab_size", SB_VALUE_U32, 32000},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 32},
    {0},
};

static sb_status derive(sb_import *import) {
    SB_TRY(sb_import_decoder(import, (sb_decoder_defaults){.context = 2048, .epsilon = 1e-6}));
    if (sb_import_known(import, "embedding_length") > WIDEST_SPLIT)
        return SAMEBITS_OK;
    return sb_source_set_bool(import->source, SB_KEY_SPLIT_WEIGHTS, true, import->error);
}

static const sb_import_multimodal multimodal = {
    .other_prefix = "text_model.",
    .other_output = "lm_head.weight",
    .skipped = {"model.vision_model.", "model.connector."},
};

#define TABLES                                                                                               \
    .architecture = "llama", .prefix = "model.text_model.", .layer_prefix = "layers.", .settings = settings, \
    .keys = keys, .tensors = sb_decoder_tensors,                                                             \
    .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_mlp_tensors}, .multimodal = &multimodal,     \
    .derive = derive

static const sb_importer importers[] = {
    {.model_type = "idefics3", TABLES},
    {.model_type = "smolvlm", TABLES},
    {0},
};

const sb_family sb_family_smolvlm = {.importers = importers};
