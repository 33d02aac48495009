/* The folders of Qwen3-VL, Qwen3.5 and later. */
#include "base/sizes.h"
#include "model/vision/import.h"

#define STORED "model.visual."
#define FRAMES 2U

/* These are CLIP's. */
static const sb_usual_colours colours = {
    true, {0.48145466f, 0.4578275f, 0.40821073f}, {0.26862954f, 0.26130258f, 0.27577711f}};

static const sb_import_setting settings[] = {
    {"hidden_act", {"gelu_pytorch_tanh"}}, {"in_channels", {"3"}}, {"temporal_patch_size", {"2"}}, {0}};

static const sb_import_key keys[] = {
    {"hidden_size", "vision.embedding_length", SB_VALUE_U32, 1152},
    {"depth", "vision.block_count", SB_VALUE_U32, 27},
    {"num_heads", "vision.attention.head_count", SB_VALUE_U32, 16},
    {"patch_size", "vision.patch_size", SB_VALUE_U32, 16},
    {"spatial_merge_size", "vision.spatial_merge_size", SB_VALUE_U32, 2},
    {"out_hidden_size", "vision.projection_dim", SB_VALUE_U32, 3584},
    {0},
};

static const sb_import_tensor ends[] = {
    {"patch_embed.proj.bias", "v.patch_embd.bias", 0},
    {"pos_embed.weight", "v.position_embd.weight", 0},
    {"merger.norm.weight", "v.post_ln.weight", SB_IMPORT_BIASED},
    {"merger.linear_fc1.weight", "mm.0.weight", SB_IMPORT_BIASED},
    {"merger.linear_fc2.weight", "mm.2.weight", SB_IMPORT_BIASED},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"norm1.weight", "ln1.weight", SB_IMPORT_BIASED},
    {"norm2.weight", "ln2.weight", SB_IMPORT_BIASED},
    {"attn.qkv.weight", "attn_qkv.weight", SB_IMPORT_BIASED},
    {"attn.proj.weight", "attn_out.weight", SB_IMPORT_BIASED},
    {"mlp.linear_fc1.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"mlp.linear_fc2.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {0},
};

static const sb_import_tensor deepstack_tensors[] = {
    {"norm.weight", "norm.weight", SB_IMPORT_BIASED},
    {"linear_fc1.weight", "fc1.weight", SB_IMPORT_BIASED},
    {"linear_fc2.weight", "fc2.weight", SB_IMPORT_BIASED},
    {0},
};

/* The older spelling of each bound wins, as in transformers. */
static sb_status import_bound(const sb_import *import, const json_t *processor, const char *older,
                              const char *newer, uint32_t pixels) {
    SB_TRY(sb_import_count(import, sb_json_member(processor, "size"), newer, pixels, &pixels));
    return sb_import_copy_count(import, processor, older, pixels, sb_name_of("vision.image_%s", older).text);
}

/* The convolution is stored as [output][colour][frame][y][x], and GGUF has a tensor for each frame. */
static sb_status import_frames(const sb_import *import) {
    const uint32_t side = sb_import_known(import, "vision.patch_size");
    const uint64_t width = sb_import_known(import, "vision.embedding_length");
    const sb_tensor wanted = {.shape = {side, side, FRAMES, 3 * width}};
    sb_matrix both;
    SB_TRY(sb_import_shaped(import, STORED "patch_embed.proj.weight", &wanted, &both));
    for (uint32_t frame = 0; frame < FRAMES; frame++) {
        sb_matrix own = sb_matrix_slice(&both, frame * side, both.rows / FRAMES);
        own.row_runs = (sb_runs){side, FRAMES * side, (uint32_t)(3 * width)};
        SB_TRY(sb_import_add(import, frame ? "v.patch_embd.weight.1" : "v.patch_embd.weight",
                             (sb_tensor){NULL, 4, {side, side, 3, width}, own}));
    }
    return SAMEBITS_OK;
}

sb_status sb_import_qwen3_5_tower(const sb_import *import, const json_t *processor) {
    static const sb_import_setting two_frames[] = {{"temporal_patch_size", {"2"}}, {0}};
    SB_TRY(sb_import_check_file(import, "config.json", import->config, settings));
    SB_TRY(sb_import_tower_keys(import, &sb_qwen3_tower, keys));
    SB_TRY(sb_import_set_real(import, "vision.attention.layer_norm_epsilon", 1e-6));
    SB_TRY(sb_import_axial_rope(import, 10000));
    SB_TRY(sb_import_processor(import, processor, &sb_qwen3_tower, two_frames, colours));
    SB_TRY(sb_check_processor_count(import, processor, "patch_size", 14,
                                    sb_import_known(import, "vision.patch_size")));
    SB_TRY(sb_check_processor_count(import, processor, "merge_size", 2,
                                    sb_import_known(import, "vision.spatial_merge_size")));
    SB_TRY(import_bound(import, processor, "min_pixels", "shortest_edge", 56 * 56));
    SB_TRY(import_bound(import, processor, "max_pixels", "longest_edge", 28 * 28 * 1280));
    SB_TRY(import_frames(import));
    SB_TRY(sb_import_tensors(import, STORED, "", ends));
    return sb_import_tower_layers(import, STORED "blocks.", layer_tensors);
}

sb_status sb_import_qwen3_vl_tower(const sb_import *import, const json_t *processor) {
    static const json_int_t usual[] = {8, 16, 24};
    SB_TRY(sb_import_qwen3_5_tower(import, processor));
    const json_t *listed = sb_json_member(import->config, "deepstack_visual_indexes");
    for (size_t i = 0; i < (listed ? json_array_size(listed) : SB_COUNT(usual)); i++) {
        const json_int_t layer = listed ? json_integer_value(json_array_get(listed, i)) : usual[i];
        if (layer >= 0 && layer < sb_import_known(import, "vision.block_count"))
            SB_TRY(sb_import_tensors(import, sb_name_of(STORED "deepstack_merger_list.%zu.", i).text,
                                     sb_name_of("v.deepstack.%u.", (uint32_t)layer).text, deepstack_tensors));
    }
    return SAMEBITS_OK;
}
