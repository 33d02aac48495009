/* Qwen3.5's folders, with the model alone or as the text model of a multimodal folder. */
#include "model/blocks/delta_net.h"
#include "model/families/qwen3_5/qwen3_5.h"
#include "model/import/decoder.h"
#include "model/import/hybrid.h"

/* ---- The config ---- */

static const sb_import_setting settings[] = {
    {"hidden_act", {"silu", "swish"}},
    {"attn_output_gate", {"true"}},
    {"output_gate_type", {"silu", "swish"}},
    {"attention_bias", {"false"}},
    {"linear_key_head_dim", {"128"}},
    {"linear_value_head_dim", {"128"}},
    {"linear_conv_kernel_dim", {"4"}},
    {"mlp_only_layers", {"[]"}},
    {0},
};

static sb_status derive_dense(sb_import *import) {
    return sb_import_hybrid(import, (sb_hybrid_defaults){.key_heads = 4});
}

static sb_status derive_moe(sb_import *import) {
    return sb_import_hybrid(import, (sb_hybrid_defaults){.key_heads = 2, .experts = 256, .choices = 8});
}

/* ---- The tensors ---- */

static const sb_import_tensor norms[] = {
    {"input_layernorm.weight", "attn_norm.weight", SB_IMPORT_LESS_ONE},
    {"post_attention_layernorm.weight", "post_attention_norm.weight", SB_IMPORT_LESS_ONE},
    {0},
};

static const sb_import_tensor mtp_tensors[] = {
    {"fc.weight", "nextn.eh_proj.weight", 0},
    {"norm.weight", "nextn.shared_head_norm.weight", SB_IMPORT_LESS_ONE},
    {0},
};

static sb_status add_mtp(const sb_import *import, uint32_t layers) {
    const char *prefix = sb_find_mtp(import, "fc.weight");
    return prefix ? sb_import_mtp(import, prefix, layers, mtp_tensors) : SAMEBITS_OK;
}

static sb_status import_mixer(const sb_import *import, uint32_t layer, const char *stored_stem,
                              const char *stem) {
    SB_TRY(sb_import_hybrid_mixer(import, layer, stored_stem, stem));
    return layer + 1 == sb_import_known(import, "block_count") ? add_mtp(import, layer + 1) : SAMEBITS_OK;
}

#define COMMON                                                                                               \
    .prefix = "model.", .layer_prefix = "layers.", .settings = settings, .keys = sb_hybrid_keys,             \
    .tensors = sb_less_one_decoder_tensors, .import_layer = import_mixer
#define DENSE                                                                                                \
    COMMON, .architecture = "qwen35", .layer_tensors = {norms, sb_mlp_tensors}, .derive = derive_dense
#define MOE                                                                                                  \
    COMMON, .architecture = "qwen35moe", .layer_tensors = {norms, sb_shared_expert_tensors},                 \
            .experts = &sb_hybrid_experts, .derive = derive_moe

const sb_importer sb_qwen3_5_importers[] = {{"qwen3_5", DENSE, .multimodal = &sb_hybrid_whole},
                                            {"qwen3_5_text", DENSE, .multimodal = &sb_hybrid_text},
                                            {0}};

const sb_importer sb_qwen3_5_moe_importers[] = {{"qwen3_5_moe", MOE, .multimodal = &sb_hybrid_whole},
                                                {"qwen3_5_moe_text", MOE, .multimodal = &sb_hybrid_text},
                                                {0}};
