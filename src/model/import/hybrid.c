#include "model/import/hybrid.h"

#include "base/sizes.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/mtp.h"
#include "model/import/decoder.h"
#include "num/precise.h"

/* ---- The config ---- */

const sb_import_key sb_hybrid_keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 0},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 0},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 16},
    {"linear_conv_kernel_dim", "ssm.conv_kernel", SB_VALUE_U32, SB_DELTA_TAPS},
    {"linear_key_head_dim", "ssm.state_size", SB_VALUE_U32, SB_DELTA_WIDTH},
    {"linear_num_key_heads", "ssm.group_count", SB_VALUE_U32, 16},
    {"linear_num_value_heads", "ssm.time_step_rank", SB_VALUE_U32, 32},
    {"full_attention_interval", "full_attention_interval", SB_VALUE_U32, SB_ATTENTION_INTERVAL},
    {0},
};

static sb_status derive_layer_types(const sb_import *import, const char *other_name) {
    const json_t *types = sb_json_member(import->config, "layer_types");
    const uint32_t layers = sb_import_known(import, "block_count");
    uint8_t *recurrent = sb_source_allocate(import->source, SB_MIN(layers, SB_MAX_LAYERS), import->error);
    SB_TRY_MEMORY(recurrent);
    bool is_sound = layers <= SB_MAX_LAYERS && (!types || json_array_size(types) == layers);
    for (uint32_t i = 0; is_sound && i < layers; i++) {
        const char *type = json_string_value(json_array_get(types, i));
        recurrent[i] = type ? strcmp(type, "linear_attention") == 0
                            : (i + 1) % sb_import_known(import, "full_attention_interval") != 0;
        is_sound = !types || (type && (recurrent[i] || strcmp(type, "full_attention") == 0 ||
                                       (other_name && strcmp(type, other_name) == 0)));
    }
    if (!is_sound)
        return SB_FAIL(
            import->error, UNSUPPORTED,
            "%s: config.json needs layer_types to give linear_attention or full_attention for each of at "
            "most %d layers",
            sb_source_path(import->source), SB_MAX_LAYERS);
    /* An older llama.cpp reads only the interval, which transformers leaves out once it has the list. */
    const uint8_t *first_full = memchr(recurrent, 0, layers);
    if (first_full)
        SB_TRY(
            sb_import_set_count(import, "full_attention_interval", (uint32_t)(first_full - recurrent) + 1));
    return sb_import_set_list(import, SB_KEY_RECURRENT_LAYERS, SB_VALUE_BOOL, layers, recurrent);
}

sb_status sb_import_hybrid(sb_import *import, sb_hybrid_defaults usual) {
    if (usual.experts) {
        SB_TRY(sb_import_copy_count(import, import->config, "moe_intermediate_size", 512,
                                    "expert_feed_forward_length"));
        SB_TRY(sb_import_copy_count(import, import->config, "shared_expert_intermediate_size", 512,
                                    "expert_shared_feed_forward_length"));
        SB_TRY(sb_import_expert_counts(import, usual.experts, usual.choices));
    } else {
        SB_TRY(
            sb_import_copy_count(import, import->config, "intermediate_size", 12288, "feed_forward_length"));
    }
    const uint32_t heads = sb_import_known(import, "ssm.time_step_rank");
    if (heads > SB_MAX_WIDTH / SB_DELTA_WIDTH || heads % sb_import_known(import, "ssm.group_count"))
        return SB_FAIL(
            import->error, FILE,
            "%s: config.json needs linear_num_value_heads to be a small multiple of linear_num_key_heads",
            sb_source_path(import->source));
    SB_TRY(sb_import_set_count(import, "ssm.inner_size", heads * SB_DELTA_WIDTH));
    SB_TRY(derive_layer_types(import, usual.attention_name));
    SB_TRY(sb_import_rope_sections(import, (const int32_t[]){11, 11, 10}));
    return sb_import_decoder(import, (sb_decoder_defaults){32768, 1e-6, usual.key_heads, 256,
                                                           .rope = {.partial = true, .fraction = 0.25}});
}

/* ---- DeltaNet's tensors. A folder has each key head's value heads together, and GGUF deals them out. ----
 */

typedef struct delta_layer {
    const sb_import *import;
    const char *stored_stem, *stem;
    uint32_t heads, key_heads;
} delta_layer;

static sb_runs dealt_heads(const delta_layer *layer, uint32_t head_width) {
    return (sb_runs){head_width, layer->heads / layer->key_heads * head_width, layer->key_heads};
}

static sb_status find(const delta_layer *layer, const char *name, sb_tensor *tensor) {
    return sb_import_require(layer->import, sb_name_of("%slinear_attn.%s", layer->stored_stem, name).text,
                             tensor);
}

static sb_status add(const delta_layer *layer, const char *name, sb_tensor tensor) {
    const sb_name whole = sb_name_of("%s%s", layer->stem, name);
    tensor.name = whole.text;
    return sb_source_add_tensor(layer->import->source, &tensor, layer->import->error);
}

/* The first `fixed` heads are those of the queries and keys, which stay where they are. */
static sb_status add_rows(const delta_layer *layer, const char *stored, const char *name, uint32_t fixed,
                          uint32_t head_width) {
    sb_tensor tensor;
    SB_TRY(find(layer, stored, &tensor));
    sb_matrix *matrix = &tensor.matrix;
    if (matrix->rows != (fixed + layer->heads) * head_width)
        return sb_import_misfit(layer->import, tensor.name);
    const uint8_t **parts = sb_source_allocate(layer->import->source, (fixed + layer->heads) * sizeof *parts,
                                               layer->import->error);
    SB_TRY_MEMORY(parts);
    for (uint32_t i = 0; i < fixed + layer->heads; i++) {
        const size_t head = i < fixed ? i : fixed + sb_stored_index(dealt_heads(layer, 1), i - fixed);
        parts[i] = matrix->data + head * head_width * matrix->row_stride;
    }
    matrix->parts = parts;
    matrix->part_rows = head_width;
    return add(layer, name, (sb_tensor){NULL, 2, {matrix->columns, matrix->rows, 1, 1}, *matrix});
}

static sb_status add_vector(const delta_layer *layer, const char *stored, const char *name,
                            bool is_logarithm) {
    sb_tensor tensor;
    SB_TRY(find(layer, stored, &tensor));
    if (tensor.rank != 1 || tensor.matrix.columns != layer->heads)
        return sb_import_misfit(layer->import, tensor.name);
    float *values =
        sb_source_allocate(layer->import->source, layer->heads * sizeof *values, layer->import->error);
    SB_TRY_MEMORY(values);
    tensor.matrix.column_runs = dealt_heads(layer, 1);
    sb_matrix_floats(&tensor.matrix, 0, values);
    for (uint32_t i = 0; is_logarithm && i < layer->heads; i++)
        values[i] = sb_is_finite(values[i]) ? (float)-sb_precise_exp2(values[i] / SB_LN_2) : SB_NAN;
    tensor.matrix = sb_matrix_of(&sb_encoding_f32, 1, layer->heads, values);
    return add(layer, name, tensor);
}

static sb_status add_delta_net(const delta_layer *layer) {
    const uint32_t fixed = 2 * layer->key_heads;
    SB_TRY(add_rows(layer, "in_proj_qkv.weight", "attn_qkv.weight", fixed, SB_DELTA_WIDTH));
    SB_TRY(add_rows(layer, "in_proj_z.weight", "attn_gate.weight", 0, SB_DELTA_WIDTH));
    SB_TRY(add_rows(layer, "in_proj_b.weight", "ssm_beta.weight", 0, 1));
    SB_TRY(add_rows(layer, "in_proj_a.weight", "ssm_alpha.weight", 0, 1));
    SB_TRY(add_rows(layer, "conv1d.weight", "ssm_conv1d.weight", fixed, SB_DELTA_WIDTH));
    SB_TRY(add_vector(layer, "dt_bias", "ssm_dt.bias", false));
    SB_TRY(add_vector(layer, "A_log", "ssm_a", true));
    SB_TRY(sb_import_row(layer->import, layer->stored_stem, layer->stem,
                         (sb_import_tensor){"linear_attn.norm.weight", "ssm_norm.weight", 0}));
    sb_tensor output;
    SB_TRY(find(layer, "out_proj.weight", &output));
    if (output.matrix.columns != layer->heads * SB_DELTA_WIDTH)
        return sb_import_misfit(layer->import, output.name);
    if (layer->heads > layer->key_heads)
        output.matrix.column_runs = dealt_heads(layer, SB_DELTA_WIDTH);
    return add(layer, "ssm_out.weight", output);
}

/* ---- The other tensors ---- */

static const sb_import_tensor head_norms[] = {
    {"self_attn.q_norm.weight", "attn_q_norm.weight", SB_IMPORT_LESS_ONE},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", SB_IMPORT_LESS_ONE},
    {0},
};

const sb_import_tensor sb_shared_expert_tensors[] = {
    {"mlp.shared_expert.gate_proj.weight", "ffn_gate_shexp.weight", 0},
    {"mlp.shared_expert.up_proj.weight", "ffn_up_shexp.weight", 0},
    {"mlp.shared_expert.down_proj.weight", "ffn_down_shexp.weight", 0},
    {"mlp.shared_expert_gate.weight", "ffn_gate_inp_shexp.weight", 0},
    {0},
};

const sb_import_experts sb_hybrid_experts = {"mlp", .names = {"gate_proj", "up_proj", "down_proj"}};

#define OTHER_PARTS                                                                                          \
    "model.language_model.", "lm_head.weight", .skipped = {"model.visual.", "mtp.", "model.mtp."}
const sb_import_multimodal sb_hybrid_whole = {OTHER_PARTS},
                           sb_hybrid_text = {OTHER_PARTS, .has_flat_config = true};

static sb_status import_gated_attention(const sb_import *import, const char *stored_stem, const char *stem) {
    SB_TRY(sb_import_tensors(import, stored_stem, stem, head_norms));
    return sb_import_tensors(import, stored_stem, stem, sb_attention_tensors);
}

sb_status sb_import_hybrid_mixer(const sb_import *import, uint32_t layer, const char *stored_stem,
                                 const char *stem) {
    const sb_value *recurrent = sb_import_value(import, SB_KEY_RECURRENT_LAYERS);
    if (((const uint8_t *)recurrent->items)[layer])
        return add_delta_net(&(delta_layer){import, stored_stem, stem,
                                            sb_import_known(import, "ssm.time_step_rank"),
                                            sb_import_known(import, "ssm.group_count")});
    return import_gated_attention(import, stored_stem, stem);
}

const char *sb_find_mtp(const sb_import *import, const char *tensor) {
    static const char *const prefixes[] = {"model.mtp.", "mtp."};
    for (size_t i = 0; i < SB_COUNT(prefixes); i++)
        if (sb_names_find(&import->stored, sb_name_of("%s%s", prefixes[i], tensor).text))
            return prefixes[i];
    return NULL;
}

sb_status sb_import_mtp(const sb_import *import, const char *prefix, uint32_t layers,
                        const sb_import_tensor *own) {
    static const sb_import_tensor norms[] = {
        {"pre_fc_norm_embedding.weight", "nextn.enorm.weight", SB_IMPORT_LESS_ONE},
        {"pre_fc_norm_hidden.weight", "nextn.hnorm.weight", SB_IMPORT_LESS_ONE},
        {0},
    };
    const sb_name stored_stem = sb_name_of("%slayers.0.", prefix), stem = sb_name_of("blk.%u.", layers);
    SB_TRY(sb_import_tensors(import, prefix, stem.text, norms));
    SB_TRY(sb_import_tensors(import, prefix, stem.text, own));
    SB_TRY(import_gated_attention(import, stored_stem.text, stem.text));
    SB_TRY(sb_import_layer_tables(import, stored_stem.text, stem.text));
    const sb_value *listed = sb_import_value(import, SB_KEY_RECURRENT_LAYERS);
    uint8_t *recurrent = sb_source_allocate(import->source, layers + 1, import->error);
    SB_TRY_MEMORY(recurrent);
    memcpy(recurrent, listed->items, layers);
    SB_TRY(sb_import_set_list(import, SB_KEY_RECURRENT_LAYERS, SB_VALUE_BOOL, layers + 1, recurrent));
    SB_TRY(sb_import_set_count(import, SB_KEY_MTP_LAYERS, 1));
    return sb_import_set_count(import, "block_count", layers + 1);
}
