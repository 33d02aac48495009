/* The folders of DeepSeek V2 and V3, and of the models that follow V3: GLM-4.7-Flash and Kimi K2. */
#include "model/families/deepseek2/deepseek2.h"

#include "base/sizes.h"
#include "model/blocks/latent_attention.h"
#include "model/import/decoder.h"

/* ---- The config ---- */

/* What transformers takes for entries that a config leaves out. */
typedef struct defaults {
    bool has_sigmoid;
    uint32_t context, dense_layers;
    double epsilon, weight_scale;
    sb_latent_shape sizes;
    uint32_t experts, choices, expert_width, shared_experts, groups, kept_groups;
} defaults;

static const defaults v2 = {false, 2048, 0, 1e-6, 1, {1536, 128, 128}, 64, 0, 0, 2, 1, 1},
                      v3 = {true, 4096, 3, 1e-6, 2.5, {1536, 128, 128}, 256, 8, 2048, 1, 8, 4},
                      glm = {true, 202752, 1, 1e-5, 1.8, {768, 192, 256}, 64, 4, 1536, 1, 1, 1};

static const sb_import_setting settings[] = {
    {"hidden_act", {"silu", "swish"}},
    {"kv_lora_rank", {"512"}},
    {"qk_rope_head_dim", {"64"}},
    {"rope_interleave", {"true"}},
    {"moe_layer_freq", {"1"}},
    {"llama_4_scaling", {"null"}},
    {0},
};

static const sb_import_setting softmax_settings[] = {
    {"scoring_func", {"softmax"}}, {"norm_topk_prob", {"false"}}, {0}};
static const sb_import_setting sigmoid_settings[] = {
    {"scoring_func", {"sigmoid"}}, {"topk_method", {"noaux_tc"}}, {0}};

static sb_status derive_heads(sb_import *import, const defaults *usual) {
    uint32_t context, plain;
    double epsilon;
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", usual->context, &context));
    SB_TRY(sb_import_real(import, import->config, "rms_norm_eps", usual->epsilon, &epsilon));
    SB_TRY(sb_import_count(import, import->config, "qk_nope_head_dim", usual->sizes.plain_width, &plain));
    SB_TRY(sb_import_set_count(import, "context_length", context));
    SB_TRY(sb_import_set_real(import, "attention.layer_norm_rms_epsilon", epsilon));
    SB_TRY(sb_import_number(import, "q_lora_rank", usual->sizes.query_rank, "attention.q_lora_rank"));
    SB_TRY(sb_import_copy_count(import, import->config, "v_head_dim", usual->sizes.value_width,
                                "attention.value_length_mla"));
    SB_TRY(sb_import_set_count(import, "attention.key_length_mla", plain + SB_ROTATED_WIDTH));
    SB_TRY(sb_import_set_count(import, "attention.head_count_kv", 1));
    SB_TRY(sb_import_set_count(import, "attention.kv_lora_rank", SB_LATENT_WIDTH));
    SB_TRY(sb_import_set_count(import, "attention.key_length", SB_LATENT_WIDTH + SB_ROTATED_WIDTH));
    SB_TRY(sb_import_set_count(import, "attention.value_length", SB_LATENT_WIDTH));
    import->head_width = SB_ROTATED_WIDTH;
    return sb_import_rope(import, (sb_rope_dialect){.scales_scores = true}, context);
}

static sb_status derive_router(const sb_import *import, const defaults *usual) {
    static const sb_import_setting method = {"topk_method", {"greedy", "group_limited_greedy"}};
    size_t has_groups = usual->has_sigmoid;
    double scale;
    SB_TRY(sb_import_check_file(import, "config.json", import->config,
                                usual->has_sigmoid ? sigmoid_settings : softmax_settings));
    if (!usual->has_sigmoid)
        SB_TRY(sb_import_choose(import, import->config, &method, &has_groups));
    if (has_groups) {
        SB_TRY(sb_import_copy_count(import, import->config, "n_group", usual->groups, "expert_group_count"));
        SB_TRY(sb_import_copy_count(import, import->config, "topk_group", usual->kept_groups,
                                    "expert_group_used_count"));
    }
    SB_TRY(sb_import_real(import, import->config, "routed_scaling_factor", usual->weight_scale, &scale));
    SB_TRY(sb_import_set_real(import, "expert_weights_scale", scale));
    SB_TRY(sb_import_set_count(import, "expert_gating_func", usual->has_sigmoid ? 2 : 1));
    const json_t *normalizes = json_object_get(import->config, "norm_topk_prob");
    return sb_import_set_flag(import, "expert_weights_norm",
                              normalizes ? json_is_true(normalizes) : usual->has_sigmoid);
}

/* GLM may list its layers' kinds. The tensors of a dense layer that came later would be missed by name. */
static sb_status derive_dense_layers(const sb_import *import, const defaults *usual) {
    if (usual != &glm)
        return sb_import_number(import, "first_k_dense_replace", usual->dense_layers, SB_KEY_DENSE_LAYERS);
    const json_t *kinds = sb_json_member(import->config, "mlp_layer_types");
    uint32_t count = kinds ? 0 : usual->dense_layers;
    for (const char *kind;
         (kind = json_string_value(json_array_get(kinds, count))) && strcmp(kind, "dense") == 0;)
        count++;
    return sb_import_set_count(import, SB_KEY_DENSE_LAYERS, count);
}

static sb_status derive(sb_import *import) {
    const char *type = import->importer->model_type;
    const defaults *usual = strcmp(type, "deepseek_v2") == 0 ? &v2 : sb_starts_with(type, "glm") ? &glm : &v3;
    SB_TRY(derive_heads(import, usual));
    SB_TRY(derive_dense_layers(import, usual));
    SB_TRY(sb_import_expert_counts(import, usual->experts, usual->choices));
    SB_TRY(sb_import_copy_count(import, import->config, "moe_intermediate_size", usual->expert_width,
                                "expert_feed_forward_length"));
    SB_TRY(sb_import_number(import, "n_shared_experts", usual->shared_experts, "expert_shared_count"));
    return derive_router(import, usual);
}

/* ---- The tensors ---- */

static const sb_import_tensor attention_tensors[] = {
    {"self_attn.kv_a_proj_with_mqa.weight", "attn_kv_a_mqa.weight", SB_IMPORT_BIASED},
    {"self_attn.kv_a_layernorm.weight", "attn_kv_a_norm.weight", 0},
    {"self_attn.o_proj.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"self_attn.rotary_emb.inv_freq", NULL, SB_IMPORT_OPTIONAL},
    {0},
};

static const sb_import_tensor plain_queries[] = {{"self_attn.q_proj.weight", "attn_q.weight", 0}, {0}};

static const sb_import_tensor latent_queries[] = {
    {"self_attn.q_a_proj.weight", "attn_q_a.weight", SB_IMPORT_BIASED},
    {"self_attn.q_a_layernorm.weight", "attn_q_a_norm.weight", 0},
    {"self_attn.q_b_proj.weight", "attn_q_b.weight", 0},
    {0},
};

static const sb_import_tensor shared_expert_tensors[] = {
    {"mlp.shared_experts.gate_proj.weight", "ffn_gate_shexp.weight", SB_IMPORT_BIASED},
    {"mlp.shared_experts.up_proj.weight", "ffn_up_shexp.weight", SB_IMPORT_BIASED},
    {"mlp.shared_experts.down_proj.weight", "ffn_down_shexp.weight", SB_IMPORT_BIASED},
    {0},
};

static sb_status add_stack(const sb_import *import, const char *stem, const char *name, uint32_t heads,
                           sb_matrix matrix) {
    const sb_name full = sb_name_of("%s%s.weight", stem, name);
    const sb_tensor stack = {full.text, 3, {matrix.columns, matrix.rows / heads, heads, 1}, matrix};
    return sb_source_add_tensor(import->source, &stack, import->error);
}

static sb_status split_heads(const sb_import *import, const char *stored_stem, const char *stem) {
    const uint32_t heads = sb_import_known(import, "attention.head_count");
    const sb_latent_shape sizes = {.plain_width =
                                       sb_import_known(import, "attention.key_length_mla") - SB_ROTATED_WIDTH,
                                   .value_width = sb_import_known(import, "attention.value_length_mla")};
    const sb_tensor wanted = {
        .shape = {SB_LATENT_WIDTH, heads * ((uint64_t)sizes.plain_width + sizes.value_width), 1, 1}};
    sb_matrix both;
    SB_TRY(sb_import_shaped(import, sb_name_of("%sself_attn.kv_b_proj.weight", stored_stem).text, &wanted,
                            &both));
    float *keys = sb_source_allocate(
        import->source, sizeof *keys * heads * SB_LATENT_WIDTH * sizes.plain_width, import->error);
    SB_TRY_MEMORY(keys);
    sb_transpose_key_heads(&both, sizes, keys);
    SB_TRY(add_stack(import, stem, "attn_k_b", heads,
                     sb_matrix_of(&sb_encoding_f32, heads * SB_LATENT_WIDTH, sizes.plain_width, keys)));
    return add_stack(import, stem, "attn_v_b", heads, sb_value_heads(&both, sizes));
}

static sb_status import_experts(const sb_import *import, const char *stored_stem, const char *stem) {
    static const sb_import_experts names = {"mlp", .names = {"gate_proj", "up_proj", "down_proj"}};
    SB_TRY(sb_import_layer_experts(import, &names, stored_stem, stem));
    if (sb_import_known(import, "expert_gating_func") == 2)
        SB_TRY(sb_import_row(import, stored_stem, stem,
                             (sb_import_tensor){"mlp.gate.e_score_correction_bias", "exp_probs_b.bias", 0}));
    return sb_import_known(import, "expert_shared_count")
               ? sb_import_tensors(import, stored_stem, stem, shared_expert_tensors)
               : SAMEBITS_OK;
}

/* A layer after the last is an MTP head, which no result depends on. */
static void skip_mtp(const sb_import *import, uint32_t layer) {
    const sb_name stem = sb_name_of("%slayers.%u.", import->importer->prefix, layer);
    if (!sb_names_find(&import->stored, sb_name_of("%seh_proj.weight", stem.text).text))
        return;
    for (size_t i = 0; i < import->stored.count; i++) {
        sb_safetensor *stored = sb_names_at(&import->stored, i);
        stored->claimed |= sb_starts_with(stored->tensor.name, stem.text);
    }
}

static sb_status import_layer(const sb_import *import, uint32_t layer, const char *stored_stem,
                              const char *stem) {
    SB_TRY(
        sb_import_tensors(import, stored_stem, stem,
                          sb_import_known(import, "attention.q_lora_rank") ? latent_queries : plain_queries));
    SB_TRY(split_heads(import, stored_stem, stem));
    if (layer + 1 == sb_import_known(import, "block_count"))
        skip_mtp(import, layer + 1);
    return layer < sb_import_known(import, SB_KEY_DENSE_LAYERS)
               ? sb_import_tensors(import, stored_stem, stem, sb_mlp_tensors)
               : import_experts(import, stored_stem, stem);
}

#define TABLES                                                                                               \
    .architecture = "deepseek2", .layer_prefix = "layers.", .settings = settings, .keys = sb_decoder_keys,   \
    .tensors = sb_decoder_tensors, .layer_tensors = {sb_norm_tensors, attention_tensors}, .derive = derive,  \
    .import_layer = import_layer

const sb_importer sb_deepseek2_importers[] = {
    {"deepseek_v2", TABLES, .prefix = "model."},
    {"deepseek_v3", TABLES, .prefix = "model."},
    {"glm4_moe_lite", TABLES, .prefix = "model."},
    {0},
};

static const sb_import_multimodal multimodal = {
    "model.language_model.", "language_model.lm_head.weight",
    .skipped = {"vision_tower.", "mm_projector.", "model.vision_tower.", "model.mm_projector."}};

const sb_importer sb_kimi_importers[] = {
    {"kimi_k2", TABLES, .prefix = "model."},
    {"kimi_k25", TABLES, .prefix = "language_model.model.", .multimodal = &multimodal},
    {0},
};
