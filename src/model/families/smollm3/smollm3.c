/* SmolLM3: Llama in which some layers, usually every fourth, do not rotate their queries and keys. */
#include "model/blocks/decoder.h"
#include "model/blocks/window.h"
#include "model/family.h"
#include "model/import/decoder.h"

#define ROPE_PATTERN "attention.rope_pattern"
#define USUAL_PERIOD 4

static void read_model(sb_reader *reader, sb_text_model *model) {
    const sb_layer_shape usual = sb_begin_decoder(reader, model);
    for (uint32_t i = 0; i < model->layer_count; i++) {
        sb_layer_shape shape = usual;
        shape.heads.window = sb_read_window(reader, i, model->layer_count, 0);
        if (!sb_read_pattern(reader, ROPE_PATTERN, i, model->layer_count, USUAL_PERIOD))
            shape.heads.rope = (sb_rope){0};
        model->layers[i] = sb_read_layer(reader, i, &shape);
    }
}

static bool applies_key(const sb_source *source, const char *key) {
    (void)source;
    return strcmp(key, ROPE_PATTERN) == 0;
}

/* Despite its name, no_rope_layers has a 1 for each layer that rotates. */
static sb_status derive_rope_pattern(const sb_import *import) {
    const json_t *list = sb_json_member(import->config, "no_rope_layers");
    const uint32_t layers = sb_import_known(import, "block_count");
    uint32_t period;
    uint8_t rotates[SB_MAX_LAYERS];
    SB_TRY(sb_import_count(import, import->config, "no_rope_layer_interval", USUAL_PERIOD, &period));
    for (uint32_t i = 0; i < layers; i++) {
        const json_t *flag = json_array_get(list, i);
        if (i == SB_MAX_LAYERS || (list && (!json_is_integer(flag) || json_integer_value(flag) & ~1)))
            return SB_FAIL(
                import->error, FILE,
                "%s: config.json needs no_rope_layers to have a 0 or a 1 for each of at most %d layers",
                sb_source_path(import->source), SB_MAX_LAYERS);
        rotates[i] = list ? json_integer_value(flag) == 1 : sb_period_includes(period, i);
    }
    return sb_import_set_list(import, ROPE_PATTERN, SB_VALUE_BOOL, layers, rotates);
}

static sb_status derive(sb_import *import) {
    /* transformers saves layer_types with every config, and that says which layers have the window. */
    static const sb_import_setting no_window = {"use_sliding_window", {"false"}};
    SB_TRY(sb_json_member(import->config, "layer_types")
               ? sb_import_window(import, (sb_import_windows){.by_layer_types = true})
               : sb_import_choose(import, import->config, &no_window, NULL));
    SB_TRY(derive_rope_pattern(import));
    return sb_import_decoder(
        import, (sb_decoder_defaults){.context = 32768, .epsilon = 1e-6, .key_heads = 4, .rope.theta = 2e6});
}

static const sb_importer importers[] = {
    {.model_type = "smollm3",
     .architecture = "smollm3",
     SB_DECODER_TABLES,
     .layer_tensors = {sb_norm_tensors, sb_attention_tensors, sb_mlp_tensors},
     .tied_by_default = true,
     .derive = derive},
    {0},
};

static const sb_shape shapes[] = {
    {"smollm3-3b", "smollm3", 36, 2048, 11008, 16, 4, 128, 128256, 65536, 5e6f, .tied = true},
    {"tiny-smollm3", "smollm3", 5, 256, 256, 4, 1, 128, 515, 4096, 5e6f, .tied = true},
    {0},
};

const sb_family sb_family_smollm3 = {
    .architecture = "smollm3",
    .importers = importers,
    .shapes = shapes,
    .read = read_model,
    .applies_key = applies_key,
};
