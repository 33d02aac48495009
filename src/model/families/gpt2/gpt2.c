/* GPT-2: layer norms, learned positions and a GELU feed-forward. */
#include "model/blocks/self_attention.h"
#include "model/family.h"
#include "model/import/importer.h"

static void read_model(sb_reader *reader, sb_text_model *model) {
    sb_layer_shape shape = sb_begin_layer_shape(reader, model);
    shape.hidden_width = sb_read_count(reader, "feed_forward_length", 0, SB_MAX_WIDTH);
    shape.heads = sb_read_whole_heads(reader, model->width);
    model->tables[SB_BY_TOKEN] = sb_read_table(reader, "token_embd", model->width, &model->vocabulary);
    sb_read_position_table(reader, model);
    model->output_norm = sb_read_layer_norm(reader, &shape, "output_norm");
    model->output = sb_read_output(reader, model);
    for (uint32_t i = 0; i < model->layer_count; i++)
        model->layers[i] = sb_read_layer(reader, i, &shape);
}

static const sb_import_setting settings[] = {
    {"activation_function", {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"}},
    {"scale_attn_weights", {"true"}},
    {"scale_attn_by_inverse_layer_idx", {"false"}},
    {"add_cross_attention", {"false"}},
    {0},
};

static const sb_import_key keys[] = {
    {"n_layer", "block_count", SB_VALUE_U32, 0},
    {"n_positions", "context_length", SB_VALUE_U32, 1024},
    {"n_embd", "embedding_length", SB_VALUE_U32, 0},
    {"n_head", "attention.head_count", SB_VALUE_U32, 0},
    {"layer_norm_epsilon", "attention.layer_norm_epsilon", SB_VALUE_F32, 1e-5},
    {0},
};

static const sb_import_tensor tensors[] = {
    {"wte.weight", "token_embd.weight", 0},
    {"wpe.weight", "position_embd.weight", 0},
    {"ln_f.weight", "output_norm.weight", 0},
    {"ln_f.bias", "output_norm.bias", 0},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"ln_1.weight", "attn_norm.weight", 0},
    {"ln_1.bias", "attn_norm.bias", 0},
    {"attn.c_attn.weight", "attn_qkv.weight", SB_IMPORT_TRANSPOSED},
    {"attn.c_attn.bias", "attn_qkv.bias", 0},
    {"attn.c_proj.weight", "attn_output.weight", SB_IMPORT_TRANSPOSED},
    {"attn.c_proj.bias", "attn_output.bias", 0},
    {"attn.bias", NULL, SB_IMPORT_OPTIONAL}, /* the causal mask */
    {"attn.masked_bias", NULL, SB_IMPORT_OPTIONAL},
    {"ln_2.weight", "ffn_norm.weight", 0},
    {"ln_2.bias", "ffn_norm.bias", 0},
    {"mlp.c_fc.weight", "ffn_up.weight", SB_IMPORT_TRANSPOSED},
    {"mlp.c_fc.bias", "ffn_up.bias", 0},
    {"mlp.c_proj.weight", "ffn_down.weight", SB_IMPORT_TRANSPOSED},
    {"mlp.c_proj.bias", "ffn_down.bias", 0},
    {0},
};

static sb_status derive(sb_import *import) {
    uint32_t width;
    SB_TRY(sb_import_count(import, import->config, "n_embd", 0, &width));
    return sb_import_copy_count(import, import->config, "n_inner", 4 * width, "feed_forward_length");
}

static const sb_importer importers[] = {
    {.model_type = "gpt2",
     .architecture = "gpt2",
     .prefix = "transformer.",
     .layer_prefix = "h.",
     .tied_by_default = true,
     .settings = settings,
     .keys = keys,
     .tensors = tensors,
     .layer_tensors = {layer_tensors},
     .derive = derive},
    {0},
};

static const sb_shape shapes[] = {{"tiny-gpt2", "gpt2", 2, 256, 512, 4, 4, 64, 515, 1024, .tied = true}, {0}};

const sb_family sb_family_gpt2 = {
    .architecture = "gpt2",
    .importers = importers,
    .shapes = shapes,
    .read = read_model,
    .traits = {.layer_norms = true,
               .learned_positions = true,
               .ungated = true,
               .activation = SB_GELU_TANH,
               .fused_projections = true,
               .biases = SB_ALL_BIASES},
    .generates_only = true,
};
