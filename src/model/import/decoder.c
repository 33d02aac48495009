#include "model/import/decoder.h"

const sb_import_setting sb_decoder_settings[] = {
    {"hidden_act", {"silu", "swish"}},
    {"rope_interleaved", {"false"}},
    {0},
};

const sb_import_key sb_decoder_keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 0},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 0},
    {"intermediate_size", "feed_forward_length", SB_VALUE_U32, 0},
    {"vocab_size", "vocab_size", SB_VALUE_U32, 0},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 0},
    {0},
};

const sb_import_tensor sb_decoder_tensors[] = {
    {"embed_tokens.weight", "token_embd.weight", 0},
    {"norm.weight", "output_norm.weight", 0},
    {0},
};

const sb_import_tensor sb_less_one_decoder_tensors[] = {
    {"embed_tokens.weight", "token_embd.weight", 0},
    {"norm.weight", "output_norm.weight", SB_IMPORT_LESS_ONE},
    {0},
};

const sb_import_tensor sb_norm_tensors[] = {
    {"input_layernorm.weight", "attn_norm.weight", 0},
    {"post_attention_layernorm.weight", "ffn_norm.weight", 0},
    {0},
};

const sb_import_tensor sb_head_norm_tensors[] = {
    {"self_attn.q_norm.weight", "attn_q_norm.weight", 0},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", 0},
    {0},
};

const sb_import_tensor sb_attention_tensors[] = {
    {"self_attn.q_proj.weight", "attn_q.weight", SB_IMPORT_HALF_SPLIT | SB_IMPORT_BIASED},
    {"self_attn.k_proj.weight", "attn_k.weight", SB_IMPORT_HALF_SPLIT | SB_IMPORT_BIASED},
    {"self_attn.v_proj.weight", "attn_v.weight", SB_IMPORT_BIASED},
    {"self_attn.o_proj.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"self_attn.rotary_emb.inv_freq", NULL, SB_IMPORT_OPTIONAL},
    {0},
};

const sb_import_tensor sb_mlp_tensors[] = {
    {"mlp.gate_proj.weight", "ffn_gate.weight", SB_IMPORT_BIASED},
    {"mlp.up_proj.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"mlp.down_proj.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {0},
};

static sb_status derive_heads(sb_import *import, sb_decoder_defaults usual) {
    const uint32_t heads = sb_import_known(import, "attention.head_count");
    uint32_t key_heads;
    if (!usual.key_heads || json_is_null(json_object_get(import->config, "num_key_value_heads")))
        usual.key_heads = heads;
    if (!usual.head_width)
        usual.head_width = sb_import_known(import, "embedding_length") / heads;
    SB_TRY(sb_import_count(import, import->config, "num_key_value_heads", usual.key_heads, &key_heads));
    SB_TRY(sb_import_count(import, import->config, "head_dim", usual.head_width, &import->head_width));
    SB_TRY(sb_import_set_count(import, "attention.head_count_kv", key_heads));
    SB_TRY(sb_import_set_count(import, "attention.key_length", import->head_width));
    return sb_import_set_count(import, "attention.value_length", import->head_width);
}

sb_status sb_import_decoder(sb_import *import, sb_decoder_defaults usual) {
    uint32_t context;
    double epsilon;
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", usual.context, &context));
    SB_TRY(sb_import_real(import, import->config, "rms_norm_eps", usual.epsilon, &epsilon));
    SB_TRY(sb_import_set_count(import, "context_length", context));
    SB_TRY(sb_import_set_real(import, "attention.layer_norm_rms_epsilon", epsilon));
    SB_TRY(derive_heads(import, usual));
    return sb_import_rope(import, usual.rope, context);
}

const sb_import_multimodal sb_qwen3_vl_parts = {"model.language_model.", "lm_head.weight",
                                                .skipped = {"model.visual."}};

sb_status sb_import_qwen3_vl(sb_import *import, sb_decoder_defaults usual) {
    const json_t *layers =
        sb_json_member(sb_json_member(import->whole_config, "vision_config"), "deepstack_visual_indexes");
    SB_TRY(sb_import_set_count(import, "n_deepstack_layers", layers ? (uint32_t)json_array_size(layers) : 3));
    SB_TRY(sb_import_rope_sections(import, (const int32_t[]){24, 20, 20}));
    usual.context = 128000;
    usual.epsilon = 1e-6;
    usual.rope.theta = 500000;
    return sb_import_decoder(import, usual);
}
