/* Mixtral: Mistral with a mixture of experts. Its GGUF files have Llama's architecture. */
#include "model/family.h"
#include "model/import/decoder.h"

static const sb_import_experts experts = {"block_sparse_moe", .names = {"w1", "w3", "w2"}};

static sb_status derive(sb_import *import) {
    SB_TRY(sb_import_window(import, (sb_import_windows){0}));
    SB_TRY(sb_import_expert_counts(import, 8, 2));
    return sb_import_decoder(
        import, (sb_decoder_defaults){.context = 131072, .epsilon = 1e-5, .key_heads = 8, .rope.theta = 1e6});
}

static const sb_importer importers[] = {
    {.model_type = "mixtral",
     .architecture = "llama",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors},
     .experts = &experts,
     .derive = derive},
    {0},
};

static const sb_shape shapes[] = {
    {"tiny-mixtral", "llama", 2, 256, 512, 4, 2, 64, 515, 4096, 1e6f, .experts = 8, .choices = 2,
     .window = 40},
    {0},
};

const sb_family sb_family_mixtral = {.importers = importers, .shapes = shapes};
