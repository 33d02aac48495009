/* Qwen3 with a mixture of experts in every layer. Qwen3-VL's text model with experts is the same. */
#include "model/blocks/decoder.h"
#include "model/family.h"
#include "model/import/decoder.h"

static const sb_import_experts experts = {"mlp", .names = {"gate_proj", "up_proj", "down_proj"}};

static const sb_import_setting only_routed_experts[] = {{"decoder_sparse_step", {"1"}},
                                                        {"mlp_only_layers", {"[]"}},
                                                        {"shared_expert_intermediate_size", {"0"}},
                                                        {0}};

static sb_status derive_experts(sb_import *import, uint32_t hidden, uint32_t usual_experts,
                                uint32_t usual_choices) {
    SB_TRY(sb_import_check_file(import, "config.json", import->config, only_routed_experts));
    SB_TRY(sb_import_copy_count(import, import->config, "moe_intermediate_size", hidden,
                                "expert_feed_forward_length"));
    return sb_import_expert_counts(import, usual_experts, usual_choices);
}

static sb_status derive(sb_import *import) {
    if (!sb_json_flag(import->config, "norm_topk_prob"))
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: config.json needs norm_topk_prob to be true; expert weights that are not "
                       "normalised are not supported",
                       sb_source_path(import->source));
    SB_TRY(derive_experts(import, 768, 128, 8));
    if (sb_json_flag(import->config, "use_sliding_window"))
        SB_TRY(sb_import_window(import, (sb_import_windows){.usual_window = 4096}));
    return sb_import_decoder(import,
                             (sb_decoder_defaults){.context = 32768, .epsilon = 1e-6, .key_heads = 4});
}

static const sb_importer importers[] = {
    {.model_type = "qwen3_moe",
     .architecture = "qwen3moe",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_head_norm_tensors},
     .experts = &experts,
     .derive = derive},
    {0},
};

static const sb_shape shapes[] = {
    {"30b-a3b", "qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, 40960, 1e6f, .experts = 128, .choices = 8},
    {"30b-a3b-skewed", "qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, 40960, 1e6f, .experts = 128,
     .choices = 8, .is_skewed = true},
    {"tiny-qwen3moe", "qwen3moe", 2, 256, 256, 8, 1, 128, 515, 4096, 1e6f, .experts = 16, .choices = 4},
    {0},
};

const sb_family sb_family_qwen3_moe = {
    .architecture = "qwen3moe",
    .importers = importers,
    .shapes = shapes,
    .read = sb_read_decoder,
    .traits = {.split_rotation = true, .head_norms = true},
};

static sb_status derive_vl(sb_import *import) {
    SB_TRY(derive_experts(import, 1408, 60, 4));
    return sb_import_qwen3_vl(import, (sb_decoder_defaults){.key_heads = 16});
}

static const sb_import_experts vl_experts = {"mlp", {"gate_proj", "up_proj", "down_proj"}, true};

static const sb_importer vl_importers[] = {
    {.model_type = "qwen3_vl_moe",
     .architecture = "qwen3vlmoe",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_head_norm_tensors},
     .experts = &vl_experts,
     .multimodal = &sb_qwen3_vl_parts,
     .derive = derive_vl},
    {0},
};

const sb_family sb_family_qwen3_vl_moe = {
    .architecture = "qwen3vlmoe",
    .importers = vl_importers,
    .read = sb_read_decoder,
    .traits = {.split_rotation = true, .head_norms = true},
};
