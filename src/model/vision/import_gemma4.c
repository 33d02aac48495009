/* The folders of Gemma 4, with a tower or unified. */
#include "base/sizes.h"
#include "model/vision/import.h"

#define STORED "model.vision_tower."
#define UNIFIED "model.vision_embedder."
#define MOST_SIDE 65535U

static const sb_import_setting settings[] = {{"hidden_activation", {"gelu_pytorch_tanh"}}, {0}};

static const sb_import_key common_keys[] = {
    {"patch_size", "vision.patch_size", SB_VALUE_U32, 16},
    {"pooling_kernel_size", "vision.projector.scale_factor", SB_VALUE_U32, 3},
    {"rms_norm_eps", "vision.attention.layer_norm_epsilon", SB_VALUE_F32, 1e-6},
    {0},
};

static const sb_import_key tower_keys[] = {
    {"hidden_size", "vision.embedding_length", SB_VALUE_U32, 768},
    {"num_hidden_layers", "vision.block_count", SB_VALUE_U32, 16},
    {"num_attention_heads", "vision.attention.head_count", SB_VALUE_U32, 12},
    {0},
};

static const sb_import_tensor ends[] = {
    {"patch_embedder.position_embedding_table", "v.position_embd.weight", 0},
    {"std_bias", "v.std_bias", SB_IMPORT_OPTIONAL},
    {"std_scale", "v.std_scale", SB_IMPORT_OPTIONAL},
    {0},
};

static const sb_import_tensor norms[] = {
    {"input_layernorm.weight", "ln1.weight", 0},
    {"self_attn.q_norm.weight", "attn_q_norm.weight", 0},
    {"self_attn.k_norm.weight", "attn_k_norm.weight", 0},
    {"post_attention_layernorm.weight", "attn_post_norm.weight", 0},
    {"pre_feedforward_layernorm.weight", "ln2.weight", 0},
    {"post_feedforward_layernorm.weight", "ffn_post_norm.weight", 0},
    {0},
};

static const char *const products[][2] = {{"self_attn.q_proj", "attn_q"}, {"self_attn.k_proj", "attn_k"},
                                          {"self_attn.v_proj", "attn_v"}, {"self_attn.o_proj", "attn_out"},
                                          {"mlp.gate_proj", "ffn_gate"},  {"mlp.up_proj", "ffn_up"},
                                          {"mlp.down_proj", "ffn_down"}};

static const sb_import_tensor product_tensors[] = {
    {"linear.weight", "weight", 0},
    {"input_min", "input_min", SB_IMPORT_OPTIONAL},
    {"input_max", "input_max", SB_IMPORT_OPTIONAL},
    {"output_min", "output_min", SB_IMPORT_OPTIONAL},
    {"output_max", "output_max", SB_IMPORT_OPTIONAL},
    {0},
};

static const sb_import_tensor unified_tensors[] = {
    {"patch_dense.bias", "v.patch_embd.bias", 0},
    {"patch_ln2.weight", "v.patch_norm.2.weight", SB_IMPORT_BIASED},
    {"pos_norm.weight", "v.patch_norm.3.weight", SB_IMPORT_BIASED},
    {0},
};

/* A folder has a patch's columns as [y][x][colour], and GGUF as [colour][y][x]. */
static sb_status import_by_colour(const sb_import *import, const char *stored, const char *name) {
    sb_tensor tensor;
    SB_TRY(sb_import_require(import, stored, &tensor));
    if (tensor.rank > 2 || tensor.matrix.columns % 3)
        return sb_import_misfit(import, stored);
    tensor.matrix.column_runs = (sb_runs){1, 3, tensor.matrix.columns / 3};
    return sb_import_add(import, name, tensor);
}

static sb_status import_common(const sb_import *import, const json_t *processor, const sb_tower_kind *kind) {
    SB_TRY(sb_import_tower_keys(import, kind, common_keys));
    SB_TRY(sb_import_processor(import, processor, kind, NULL, (sb_usual_colours){.deviations = {1, 1, 1}}));
    const uint32_t patch = sb_import_known(import, "vision.patch_size"),
                   merged = sb_import_known(import, "vision.projector.scale_factor");
    SB_TRY(sb_check_processor_count(import, processor, "patch_size", 16, patch));
    SB_TRY(sb_check_processor_count(import, processor, "pooling_kernel_size", 3, merged));
    uint32_t rows;
    SB_TRY(sb_import_count(import, processor, "max_soft_tokens", 280, &rows));
    const uint64_t side = SB_MIN((uint64_t)patch * merged, MOST_SIDE);
    SB_TRY(sb_import_set_count(import, "vision.image_max_pixels",
                               (uint32_t)SB_MIN(rows * side * side, UINT32_MAX)));
    const json_t *sight =
        sb_json_member(sb_json_member(import->whole_config, "text_config"), "use_bidirectional_attention");
    const bool is_whole = sight ? json_is_string(sight) : kind == &sb_gemma4_unified_tower;
    SB_TRY(sb_source_set_bool(import->source, "clip.vision.bidirectional", is_whole, import->error));
    return sb_import_row(import, "model.embed_vision.", "",
                         (sb_import_tensor){"embedding_projection.weight", "mm.input_projection.weight", 0});
}

sb_status sb_import_gemma4_tower(const sb_import *import, const json_t *processor) {
    SB_TRY(sb_import_check_file(import, "config.json", import->config, settings));
    SB_TRY(import_common(import, processor, &sb_gemma4_tower));
    SB_TRY(sb_import_copy_keys(import, tower_keys));
    SB_TRY(sb_import_axial_rope(import, 100));
    SB_TRY(import_by_colour(import, STORED "patch_embedder.input_proj.weight", "v.patch_embd.weight"));
    SB_TRY(sb_import_tensors(import, STORED, "", ends));
    SB_TRY(sb_import_tower_layers(import, STORED "encoder.layers.", norms));
    for (uint32_t layer = 0; layer < sb_import_known(import, "vision.block_count"); layer++)
        for (size_t i = 0; i < SB_COUNT(products); i++)
            SB_TRY(sb_import_tensors(
                import, sb_name_of(STORED "encoder.layers.%u.%s.", layer, products[i][0]).text,
                sb_name_of("v.blk.%u.%s.", layer, products[i][1]).text, product_tensors));
    return SAMEBITS_OK;
}

/* Its positions are stored as [place][axis], and GGUF has a table for each axis. */
sb_status sb_import_gemma4_unified_tower(const sb_import *import, const json_t *processor) {
    SB_TRY(import_common(import, processor, &sb_gemma4_unified_tower));
    SB_TRY(sb_import_copy_count(import, import->config, "mm_embed_dim", 3840, "vision.embedding_length"));
    SB_TRY(import_by_colour(import, UNIFIED "patch_dense.weight", "v.patch_embd.weight"));
    SB_TRY(import_by_colour(import, UNIFIED "patch_ln1.weight", "v.patch_norm.1.weight"));
    SB_TRY(import_by_colour(import, UNIFIED "patch_ln1.bias", "v.patch_norm.1.bias"));
    SB_TRY(sb_import_tensors(import, UNIFIED, "", unified_tensors));
    sb_tensor table;
    SB_TRY(sb_import_require(import, UNIFIED "pos_embedding", &table));
    if (table.rank != 3 || table.shape[1] != 2)
        return sb_import_misfit(import, table.name);
    table.matrix.row_runs = (sb_runs){1, 2, table.matrix.rows / 2};
    return sb_import_add(import, "v.position_embd.weight",
                         (sb_tensor){NULL, 3, {table.shape[0], table.shape[2], 2, 1}, table.matrix});
}
