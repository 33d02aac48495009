/* Gemma 4's folders, with the model alone or as the text model of a multimodal folder. */
#include "model/families/gemma4/gemma4.h"

#include "model/blocks/window.h"
#include "model/import/decoder.h"

#include <stdlib.h>

/* ---- The config ---- */

/* Without a picture, attention that goes both ways within one is causal. */
static const sb_import_setting settings[] = {
    {"hidden_activation", {"gelu_pytorch_tanh", "gelu_new"}},
    {"attn_logit_softcapping", {"null"}},
    {"final_logit_softcapping", {"30"}},
    {"use_bidirectional_attention", {"vision", "false"}},
    {0},
};

static const sb_import_key keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 30},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 2304},
    {"intermediate_size", "feed_forward_length", SB_VALUE_U32, 9216},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 8},
    {"num_key_value_heads", "attention.head_count_kv", SB_VALUE_U32, 4},
    {"head_dim", "attention.key_length_swa", SB_VALUE_U32, 256},
    {"head_dim", "attention.value_length_swa", SB_VALUE_U32, 256},
    {"head_dim", "rope.dimension_count_swa", SB_VALUE_U32, 256},
    {"rms_norm_eps", "attention.layer_norm_rms_epsilon", SB_VALUE_F32, 1e-6},
    {0},
};

static bool is_unified(const sb_import *import) {
    return strstr(import->importer->model_type, "unified");
}

static bool says(const sb_import *import, const char *entry) {
    return sb_json_flag(import->config, entry);
}

static bool is_local(const sb_import *import, uint32_t layer) {
    const sb_value *flags = sb_import_value(import, SB_WINDOW_PATTERN_KEY);
    return flags && ((const uint8_t *)flags->items)[layer];
}

static bool borrows_keys(const sb_import *import, uint32_t layer) {
    return sb_import_known(import, "block_count") - layer <= sb_import_known(import, SB_KEY_SHARED_LAYERS);
}

/* Replaces a key's count by a list, in which the layers that `differs` picks have another. */
static sb_status list_by_layer(const sb_import *import, const char *key,
                               bool (*differs)(const sb_import *, uint32_t), uint32_t usual, uint32_t other) {
    int32_t counts[SB_MAX_LAYERS];
    const uint32_t layers = sb_import_known(import, "block_count");
    for (uint32_t i = 0; i < layers; i++)
        counts[i] = (int32_t)(differs(import, i) ? other : usual);
    return usual == other ? SAMEBITS_OK : sb_import_set_list(import, key, SB_VALUE_I32, layers, counts);
}

/* Gives what per_layer_config changes in the global layers, which must all be alike and alone. */
static sb_status find_global_entries(const sb_import *import, json_t *by_layer, const json_t **entries) {
    const uint32_t layers = sb_import_known(import, "block_count");
    size_t globals = 0;
    bool fits = true;
    for (uint32_t i = 0; i < layers; i++)
        globals += !is_local(import, i);
    const char *name;
    json_t *entry;
    json_object_foreach(by_layer, name, entry) {
        const unsigned long layer = strtoul(name, NULL, 10);
        const size_t known =
            (size_t) !!json_object_get(entry, "head_dim") + !!json_object_get(entry, "num_key_value_heads");
        fits &= layer < layers && !is_local(import, (uint32_t)layer) && json_object_size(entry) == known &&
                (!*entries || json_equal(entry, *entries));
        *entries = entry;
    }
    if (*entries && (!fits || json_object_size(by_layer) != globals))
        return SB_FAIL(
            import->error, UNSUPPORTED,
            "%s: config.json's per_layer_config may only give all full-attention layers one head_dim "
            "and one num_key_value_heads",
            sb_source_path(import->source));
    return SAMEBITS_OK;
}

static sb_status derive_global_heads(sb_import *import) {
    const uint32_t local_heads = sb_import_known(import, "attention.head_count_kv");
    uint32_t key_heads = local_heads;
    json_t *by_layer = json_object_get(import->config, "per_layer_config");
    if (by_layer) {
        const json_t *entries = NULL;
        SB_TRY(find_global_entries(import, by_layer, &entries));
        SB_TRY(sb_import_count(import, entries, "head_dim",
                               sb_import_known(import, "attention.key_length_swa"), &import->head_width));
        SB_TRY(sb_import_count(import, entries, "num_key_value_heads", key_heads, &key_heads));
    } else {
        SB_TRY(sb_import_count(import, import->config, "global_head_dim", 512, &import->head_width));
        if (says(import, "attention_k_eq_v"))
            SB_TRY(
                sb_import_count(import, import->config, "num_global_key_value_heads", key_heads, &key_heads));
    }
    if (import->head_width < 2 || import->head_width > SB_MAX_PLAIN_HEAD_WIDTH)
        return SB_FAIL(import->error, UNSUPPORTED,
                       "%s: config.json has global heads of %u; supported: up to %d",
                       sb_source_path(import->source), import->head_width, SB_MAX_PLAIN_HEAD_WIDTH);
    SB_TRY(sb_import_set_count(import, "attention.key_length", import->head_width));
    SB_TRY(sb_import_set_count(import, "attention.value_length", import->head_width));
    SB_TRY(sb_import_set_count(import, "rope.dimension_count", import->head_width));
    return list_by_layer(import, "attention.head_count_kv", is_local, key_heads, local_heads);
}

/* A part of the global layers' pairs turns as in a whole rotation, and the rest stand still. */
static sb_status derive_rope(const sb_import *import) {
    static const sb_import_setting of_global[] = {{"rope_type", {"proportional"}}, {"factor", {"1"}}, {0}};
    static const sb_import_setting of_local[] = {
        {"rope_type", {"default"}}, {"partial_rotary_factor", {"1"}}, {0}};
    const json_t *parameters = sb_json_member(import->config, "rope_parameters");
    const json_t *global = sb_json_member(parameters, "full_attention"),
                 *local = sb_json_member(parameters, "sliding_attention");
    double base, local_base, fraction;
    SB_TRY(sb_import_check_file(import, "config.json", global, of_global));
    SB_TRY(sb_import_check_file(import, "config.json", local, of_local));
    SB_TRY(sb_import_real(import, global, "rope_theta", parameters ? 0 : 1e6, &base));
    SB_TRY(sb_import_real(import, local, "rope_theta", SB_GEMMA4_LOCAL_BASE, &local_base));
    SB_TRY(sb_import_real(import, global, "partial_rotary_factor", parameters ? 1 : 0.25, &fraction));
    SB_TRY(sb_import_set_real(import, "rope.freq_base", base));
    SB_TRY(sb_import_set_real(import, "rope.freq_base_swa", local_base));
    const uint32_t pairs = import->head_width / 2;
    float *divisors = sb_source_allocate(import->source, pairs * sizeof *divisors, import->error);
    SB_TRY_MEMORY(divisors);
    for (uint32_t i = 0; i < pairs; i++)
        divisors[i] = i + 1 <= fraction * pairs ? 1.0f : SB_GEMMA4_UNROTATED;
    const sb_tensor tensor = {
        "rope_freqs.weight", 1, {pairs}, sb_matrix_of(&sb_encoding_f32, 1, pairs, divisors)};
    return sb_source_add_tensor(import->source, &tensor, import->error);
}

static sb_status derive_feed_forward(sb_import *import) {
    const uint32_t hidden = sb_import_known(import, "feed_forward_length");
    if (says(import, "use_double_wide_mlp"))
        SB_TRY(list_by_layer(import, "feed_forward_length", borrows_keys, hidden, 2 * hidden));
    if (is_unified(import) || !says(import, "enable_moe_block"))
        return SAMEBITS_OK;
    uint32_t experts, choices;
    SB_TRY(sb_import_count(import, import->config, "num_experts", 0, &experts));
    SB_TRY(sb_import_count(import, import->config, "top_k_experts", 0, &choices));
    SB_TRY(sb_import_copy_count(import, import->config, "moe_intermediate_size", 0,
                                "expert_feed_forward_length"));
    return sb_import_expert_counts(import, experts, choices);
}

static sb_status derive(sb_import *import) {
    const bool unified = is_unified(import);
    uint32_t context;
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", unified ? 262144 : 131072,
                           &context));
    SB_TRY(sb_import_set_count(import, "context_length", context));
    if (json_is_null(json_object_get(import->config, "sliding_window")))
        return SB_FAIL(import->error, FILE, "%s: config.json needs a sliding_window",
                       sb_source_path(import->source));
    SB_TRY(sb_import_window(import, (sb_import_windows){.usual_window = unified ? 1024 : 512,
                                                        .by_layer_types = true,
                                                        .period = SB_GEMMA4_PERIOD,
                                                        .ends_in_full_layer = true}));
    SB_TRY(sb_import_number(import, "num_kv_shared_layers", 0, SB_KEY_SHARED_LAYERS));
    SB_TRY(sb_import_number(import, "hidden_size_per_layer_input", unified ? 0 : 256, SB_KEY_LAYER_INPUT));
    if (sb_json_member(import->config, "final_logit_softcapping"))
        SB_TRY(sb_import_set_real(import, "final_logit_softcapping", 30));
    SB_TRY(derive_global_heads(import));
    SB_TRY(derive_rope(import));
    return derive_feed_forward(import);
}

/* ---- The tensors ---- */

static const sb_import_tensor model_tensors[] = {
    {"embed_tokens.weight", "token_embd.weight", 0},
    {"norm.weight", "output_norm.weight", 0},
    {"embed_tokens_per_layer.weight", "per_layer_token_embd.weight", SB_IMPORT_OPTIONAL},
    {"per_layer_model_projection.weight", "per_layer_model_proj.weight", SB_IMPORT_OPTIONAL},
    {"per_layer_projection_norm.weight", "per_layer_proj_norm.weight", SB_IMPORT_OPTIONAL},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"input_layernorm.weight", "attn_norm.weight", 0},
    {"self_attn.q_proj.weight", "attn_q.weight", SB_IMPORT_BIASED},
    {"self_attn.q_norm.weight", "attn_q_norm.weight", 0},
    {"self_attn.o_proj.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"post_attention_layernorm.weight", "post_attention_norm.weight", 0},
    {"pre_feedforward_layernorm.weight", "ffn_norm.weight", 0},
    {"post_feedforward_layernorm.weight", "post_ffw_norm.weight", 0},
    {"layer_scalar", "layer_output_scale.weight", 0},
    {0},
};

static const sb_import_tensor key_tensors[] = {
    {"self_attn.k_proj.weight", "attn_k.weight", SB_IMPORT_BIASED},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", 0},
    {0},
};

static const sb_import_tensor value_tensors[] = {
    {"self_attn.v_proj.weight", "attn_v.weight", SB_IMPORT_BIASED}, {0}};

static const sb_import_tensor unused_tensors[] = {
    {"self_attn.k_proj.weight", NULL, SB_IMPORT_OPTIONAL},
    {"self_attn.k_norm.weight", NULL, SB_IMPORT_OPTIONAL},
    {"self_attn.v_proj.weight", NULL, SB_IMPORT_OPTIONAL},
    {0},
};

static const sb_import_tensor input_tensors[] = {
    {"per_layer_input_gate.weight", "inp_gate.weight", 0},
    {"per_layer_projection.weight", "proj.weight", 0},
    {"post_per_layer_input_norm.weight", "post_norm.weight", 0},
    {0},
};

static const sb_import_tensor expert_tensors[] = {
    {"router.proj.weight", "ffn_gate_inp.weight", 0},
    {"router.scale", "ffn_gate_inp.scale", 0},
    {"router.per_expert_scale", "ffn_down_exps.scale", 0},
    {"pre_feedforward_layernorm_2.weight", "pre_ffw_norm_2.weight", 0},
    {"post_feedforward_layernorm_1.weight", "post_ffw_norm_1.weight", 0},
    {"post_feedforward_layernorm_2.weight", "post_ffw_norm_2.weight", 0},
    {0},
};

/* Quantizers store each expert's matrices apart, since each has its own scales. */
static sb_status import_experts(const sb_import *import, const char *stored_stem, const char *stem) {
    static const sb_import_tensor stacks[] = {{"experts.gate_up_proj", "ffn_gate_up_exps.weight", 0},
                                              {"experts.down_proj", "ffn_down_exps.weight", 0},
                                              {0}};
    static const sb_import_experts separate = {.names = {"gate_proj", "up_proj", "down_proj"}};
    SB_TRY(sb_import_tensors(import, stored_stem, stem, expert_tensors));
    return sb_import_claim(import, sb_name_of("%sexperts.0.gate_proj.weight", stored_stem).text)
               ? sb_import_separate_experts(import, &separate, stored_stem, stem)
               : sb_import_tensors(import, stored_stem, stem, stacks);
}

static sb_status import_layer(const sb_import *import, uint32_t layer, const char *stored_stem,
                              const char *stem) {
    const bool borrows = borrows_keys(import, layer);
    SB_TRY(sb_import_tensors(import, stored_stem, stem, borrows ? unused_tensors : key_tensors));
    if (!borrows && (is_local(import, layer) || !says(import, "attention_k_eq_v")))
        SB_TRY(sb_import_tensors(import, stored_stem, stem, value_tensors));
    if (sb_import_known(import, SB_KEY_LAYER_INPUT))
        SB_TRY(sb_import_tensors(import, stored_stem, stem, input_tensors));
    return import->experts ? import_experts(import, stored_stem, stem) : SAMEBITS_OK;
}

#define OTHER_PARTS                                                                                          \
    "model.language_model.", "lm_head.weight",                                                               \
        .skipped = {"model.vision_", "model.audio_", "model.embed_vision.", "model.embed_audio."}
static const sb_import_multimodal whole = {OTHER_PARTS}, text = {OTHER_PARTS, .has_flat_config = true};

#define TABLES                                                                                               \
    .architecture = "gemma4", .prefix = "model.", .layer_prefix = "layers.", .tied_by_default = true,        \
    .settings = settings, .keys = keys, .tensors = model_tensors,                                            \
    .layer_tensors = {layer_tensors, sb_mlp_tensors},                                                        \
    .applied = {"per_layer_config", "use_bidirectional_attention"}, .derive = derive,                        \
    .import_layer = import_layer

const sb_importer sb_gemma4_importers[] = {
    {"gemma4", TABLES, .multimodal = &whole},
    {"gemma4_text", TABLES, .multimodal = &text},
    {"gemma4_unified", TABLES, .multimodal = &whole},
    {"gemma4_unified_text", TABLES, .multimodal = &text},
    {0},
};
