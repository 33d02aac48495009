/* The folders of SmolVLM and Gemma 3. */
#include "base/sizes.h"
#include "model/vision/import.h"

#include <math.h>

#define USUAL_TILE_SIDE 364

static const sb_usual_colours halves = {true, {0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}};

static const sb_import_setting settings[] = {
    {"hidden_act", {"gelu_pytorch_tanh"}}, {"num_channels", {"3"}}, {0}};

static const sb_import_tensor ends[] = {
    {"embeddings.patch_embedding.weight", "v.patch_embd.weight", SB_IMPORT_BIASED},
    {"embeddings.position_embedding.weight", "v.position_embd.weight", 0},
    {"post_layernorm.weight", "v.post_ln.weight", SB_IMPORT_BIASED},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"layer_norm1.weight", "ln1.weight", SB_IMPORT_BIASED},
    {"layer_norm2.weight", "ln2.weight", SB_IMPORT_BIASED},
    {"self_attn.q_proj.weight", "attn_q.weight", SB_IMPORT_BIASED},
    {"self_attn.k_proj.weight", "attn_k.weight", SB_IMPORT_BIASED},
    {"self_attn.v_proj.weight", "attn_v.weight", SB_IMPORT_BIASED},
    {"self_attn.out_proj.weight", "attn_out.weight", SB_IMPORT_BIASED},
    {"mlp.fc1.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"mlp.fc2.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {0},
};

/* The two families' configs differ in what they take for granted. */
static sb_status import_siglip(const sb_import *import, const sb_tower_kind *kind, const char *stem) {
    const bool is_gemma = kind == &sb_gemma3_tower;
    const sb_import_key keys[] = {
        {"hidden_size", "vision.embedding_length", SB_VALUE_U32, is_gemma ? 768 : 1152},
        {"num_hidden_layers", "vision.block_count", SB_VALUE_U32, 12},
        {"num_attention_heads", "vision.attention.head_count", SB_VALUE_U32, is_gemma ? 12 : 16},
        {"image_size", "vision.image_size", SB_VALUE_U32, 224},
        {"patch_size", "vision.patch_size", SB_VALUE_U32, is_gemma ? 16 : 32},
        {"layer_norm_eps", "vision.attention.layer_norm_epsilon", SB_VALUE_F32, 1e-6},
        {0}};
    SB_TRY(sb_import_check_file(import, "config.json", import->config, settings));
    SB_TRY(sb_import_tower_keys(import, kind, keys));
    SB_TRY(sb_import_tensors(import, stem, "", ends));
    return sb_import_tower_layers(import, sb_name_of("%sencoder.layers.", stem).text, layer_tensors);
}

sb_status sb_import_idefics3_tower(const sb_import *import, const json_t *processor) {
    static const sb_import_setting lanczos[] = {{"resample", {"1"}}, {0}};
    SB_TRY(sb_import_processor(import, processor, &sb_idefics3_tower, lanczos, halves));
    SB_TRY(import_siglip(import, &sb_idefics3_tower, "model.vision_model."));
    SB_TRY(sb_import_copy_count(import, import->whole_config, "scale_factor", 2,
                                "vision.projector.scale_factor"));
    SB_TRY(sb_check_processor_count(import, sb_json_member(processor, "max_image_size"), "longest_edge",
                                    USUAL_TILE_SIDE, sb_import_known(import, "vision.image_size")));
    if (json_is_false(json_object_get(processor, "do_image_splitting")))
        SB_TRY(sb_source_set_bool(import->source, "clip.vision.image_splitting", false, import->error));
    const json_t *size = sb_json_member(processor, "size");
    SB_TRY(sb_import_copy_count(import, size, "longest_edge", size ? 0 : 4 * USUAL_TILE_SIDE,
                                "vision.preproc_image_size"));
    return sb_import_row(import, "model.connector.modality_projection.", "",
                         (sb_import_tensor){"proj.weight", "mm.model.fc.weight", 0});
}

/* Releases of transformers have stored Gemma 3's parts under these names. */
static const char *find_stem(const sb_import *import, const char *const stems[4], const char *tensor) {
    for (size_t i = 1; i < 4 && stems[i]; i++)
        if (sb_import_claim(import, sb_name_of("%s%s", stems[i], tensor).text))
            return stems[i];
    return stems[0];
}

sb_status sb_import_gemma3_tower(const sb_import *import, const json_t *processor) {
    static const char *const towers[4] = {"vision_tower.vision_model.", "vision_tower.",
                                          "model.vision_tower.", "model.vision_tower.vision_model."};
    static const char *const projectors[4] = {"multi_modal_projector.", "model.multi_modal_projector."};
    static const sb_import_setting uncropped[] = {{"do_pan_and_scan", {"false"}}, {0}};
    static const sb_import_tensor projector[] = {
        {"mm_input_projection_weight", "mm.input_projection.weight", 0},
        {"mm_soft_emb_norm.weight", "mm.soft_emb_norm.weight", SB_IMPORT_LESS_ONE},
        {0}};
    SB_TRY(sb_import_processor(import, processor, &sb_gemma3_tower, uncropped, halves));
    SB_TRY(import_siglip(import, &sb_gemma3_tower, find_stem(import, towers, ends->stored)));
    const uint32_t side = sb_import_known(import, "vision.image_size");
    SB_TRY(sb_check_processor_count(import, sb_json_member(processor, "size"), "height", 224, side));
    SB_TRY(sb_check_processor_count(import, sb_json_member(processor, "size"), "width", 224, side));
    uint32_t rows, width;
    SB_TRY(sb_import_count(import, import->whole_config, "mm_tokens_per_image", 256, &rows));
    SB_TRY(sb_import_set_count(import, "vision.projector.scale_factor",
                               side / sb_import_known(import, "vision.patch_size") / (uint32_t)sqrt(rows)));
    SB_TRY(sb_import_count(import, sb_json_member(import->whole_config, "text_config"), "hidden_size", 2304,
                           &width));
    SB_TRY(sb_import_set_count(import, "vision.projection_dim", width));
    return sb_import_tensors(import, find_stem(import, projectors, projector->stored), "", projector);
}
