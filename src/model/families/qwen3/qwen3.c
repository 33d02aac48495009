/* Qwen3: Llama with a norm on each head of the queries and keys. Qwen3-VL's text model is the same. */
#include "model/blocks/decoder.h"
#include "model/family.h"
#include "model/import/decoder.h"
#include "model/vision/synthetic.h"

static sb_status derive(sb_import *import) {
    SB_TRY(sb_import_later_windows(import));
    return sb_import_decoder(
        import, (sb_decoder_defaults){.context = 32768, .epsilon = 1e-6, .key_heads = 32, .head_width = 128});
}

static const sb_importer importers[] = {
    {.model_type = "qwen3",
     .architecture = "qwen3",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_mlp_tensors, sb_head_norm_tensors},
     .derive = derive},
    {0},
};

static const sb_shape shapes[] = {
    {"qwen3-4b", "qwen3", 36, 2560, 9728, 32, 8, 128, 151936, 40960, 1e6f, .tied = true},
    {"tiny-qwen3", "qwen3", 2, 256, 512, 4, 2, 128, 515, 4096, 1e6f, .tied = true},
    {0},
};

const sb_family sb_family_qwen3 = {
    .architecture = "qwen3",
    .importers = importers,
    .shapes = shapes,
    .read = sb_read_decoder,
    .traits = {.split_rotation = true, .head_norms = true},
};

static sb_status derive_vl(sb_import *import) {
    return sb_import_qwen3_vl(import, (sb_decoder_defaults){.key_heads = 32, .head_width = 128});
}

static const sb_importer vl_importers[] = {
    {.model_type = "qwen3_vl",
     .architecture = "qwen3vl",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_mlp_tensors, sb_head_norm_tensors},
     .multimodal = &sb_qwen3_vl_parts,
     .derive = derive_vl},
    {0},
};

static const sb_tower_shape tower = {&sb_qwen3_tower, 27, 1152, 4304, 16, 16, 2, 48, .deepstack_interval = 8};

/* The second has only the text layers that the tower feeds, so that it is quick to make. */
static const sb_shape vl_shapes[] = {
    {"qwen3-vl-8b", "qwen3vl", 36, 4096, 12288, 32, 8, 128, 151936, 262144, 5e6f, .tower = &tower},
    {"qwen3-vl-tower", "qwen3vl", 3, 4096, 12288, 32, 8, 128, 4099, 262144, 5e6f, .tower = &tower},
    {0},
};

const sb_family sb_family_qwen3_vl = {
    .architecture = "qwen3vl",
    .importers = vl_importers,
    .shapes = vl_shapes,
    .read = sb_read_decoder,
    .traits = {.split_rotation = true, .head_norms = true},
};
