/* Nomic BERT: BERT with rotary positions and a gated feed-forward. */
#include "base/sizes.h"
#include "model/blocks/encoder.h"
#include "model/family.h"
#include "model/import/encoder.h"

static const sb_import_setting settings[] = {
    {"activation_function", {"swiglu"}},
    {"hidden_act", {"silu"}},
    {"rotary_emb_fraction", {"1"}},
    {"rotary_emb_interleaved", {"false"}},
    {"prenorm", {"false"}},
    {"use_rms_norm", {"false"}},
    {"causal", {"false"}},
    {"moe_every_n_layers", {"0"}},
    {"parallel_block", {"false"}},
    {"rotary_emb_scale_base", {"null"}},
    {"scale_attn_weights", {"true"}},
    {"scale_attn_by_inverse_layer_idx", {"false"}},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"attn.Wqkv.weight", "attn_qkv.weight", SB_IMPORT_BIASED},
    {"attn.out_proj.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"norm1.weight", "attn_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {"mlp.fc11.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"mlp.fc12.weight", "ffn_gate.weight", SB_IMPORT_BIASED},
    {"mlp.fc2.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {"norm2.weight", "layer_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

/* Folders from before transformers knew the model have GPT-2's names for its sizes, which
 * are listed here in the order of sb_encoder_keys. */
static sb_status read_older_names(const sb_import *import) {
    static const char *const entries[] = {"n_layer", "n_embd", "n_inner", "n_head"};
    for (size_t i = 0; i < SB_COUNT(entries); i++) {
        uint32_t count;
        SB_TRY(sb_import_count(import, import->config, entries[i],
                               sb_import_known(import, sb_encoder_keys[i].key), &count));
        SB_TRY(sb_import_set_count(import, sb_encoder_keys[i].key, count));
    }
    if (!sb_json_member(import->config, "layer_norm_epsilon"))
        return SAMEBITS_OK;
    double epsilon;
    SB_TRY(sb_import_real(import, import->config, "layer_norm_epsilon", 0, &epsilon));
    return sb_import_set_real(import, "attention.layer_norm_epsilon", epsilon);
}

static sb_status derive(sb_import *import) {
    uint32_t context;
    sb_rope_dialect rope = {0};
    SB_TRY(read_older_names(import));
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", 2048, &context));
    SB_TRY(sb_import_count(import, import->config, "max_trained_positions", context, &context));
    SB_TRY(sb_import_real(import, import->config, "rotary_emb_base", 1000, &rope.theta));
    import->head_width =
        sb_import_known(import, "embedding_length") / sb_import_known(import, "attention.head_count");
    SB_TRY(sb_import_rope(import, rope, context));
    return sb_import_encoder(import, context);
}

static const sb_importer importers[] = {
    {.model_type = "nomic_bert",
     .architecture = "nomic-bert",
     .prefix = "nomic_bert.",
     .layer_prefix = "encoder.layers.",
     .settings = settings,
     .keys = sb_encoder_keys,
     .tensors = sb_encoder_tensors,
     .layer_tensors = {layer_tensors},
     .derive = derive,
     .finish_encoder = sb_import_drop_training_heads},
    {0},
};

static const sb_shape shapes[] = {
    {"tiny-nomic-bert", "nomic-bert", 2, 256, 512, 4, 4, 64, 515, 2048, 1e3f, .tied = true},
    {0},
};

const sb_family sb_family_nomic_bert = {
    .architecture = "nomic-bert",
    .importers = importers,
    .shapes = shapes,
    .read = sb_read_encoder,
    .traits = {.norms = SB_POST_NORM, .layer_norms = true, .split_rotation = true, .fused_projections = true},
    .embeds_only = true,
    .adopted_code = "modeling_hf_nomic_bert",
};
