/* ModernBERT: an encoder with norms before its blocks and a gated feed-forward. Most layers see only nearby
 * tokens, and have a RoPE of their own. */
#include "model/blocks/encoder.h"
#include "model/blocks/rope.h"
#include "model/blocks/window.h"
#include "model/embedding.h"
#include "model/families/modern_bert/balance.h"
#include "model/family.h"
#include "model/import/embedding.h"
#include "model/import/encoder.h"

#include <stdlib.h>

#define USUAL_PERIOD 3
#define GLOBAL_BASE 160000
#define LOCAL_BASE 10000

/* Here a period starts with its global layer. */
static bool is_local(sb_reader *reader, uint32_t layer, uint32_t layers) {
    const sb_value *pattern = sb_read_value(reader, SB_WINDOW_PATTERN_KEY);
    if (pattern && pattern->is_array)
        return sb_read_pattern(reader, SB_WINDOW_PATTERN_KEY, layer, layers, 0);
    const uint32_t period = sb_read_number(reader, SB_WINDOW_PATTERN_KEY, USUAL_PERIOD);
    return !period || layer % period;
}

static void read_model(sb_reader *reader, sb_text_model *model) {
    sb_layer_shape global = sb_begin_encoder(reader, model, SB_GELU_ERF);
    sb_traits traits = *global.traits;
    traits.activation = sb_read_activation(reader, "hidden_activation", traits.activation);
    global.traits = &traits;
    model->output_norm = sb_read_layer_norm(reader, &global, "output_norm");
    model->score_pooling = sb_read_number(reader, "classifier.pooling_type", SB_GGUF_POOL_MEAN);
    sb_layer_shape local = global;
    local.heads.rope = sb_read_plain_rope(reader, "rope.freq_base_swa", LOCAL_BASE, &global.heads.rope);
    local.heads.window = sb_two_sided_window(sb_read_number(reader, "attention.sliding_window", 0));
    const bool starts_bare = !sb_find_weight(reader, "blk.0.attn_norm");
    for (uint32_t i = 0; i < model->layer_count; i++) {
        sb_layer_shape shape = local.heads.window && is_local(reader, i, model->layer_count) ? local : global;
        shape.input_is_normalized = i == 0 && starts_bare;
        model->layers[i] = sb_read_layer(reader, i, &shape);
        if (reader->status == SAMEBITS_OK)
            sb_modern_bert_balance(reader, sb_feed_forward_of(model->layers[i].feed_forward));
    }
}

/* In the first two thirds of the layers, tokens become attention sinks. One that is on the verge magnifies
 * any rounding, and 8-bit weights alone would then miss Q8_0's gate. */
static const sb_encoding *choose_encoding(const sb_recipe *recipe, const sb_source *source,
                                          const sb_tensor *tensor) {
    const bool is_in_layer = sb_starts_with(tensor->name, "blk.") && tensor->rank >= 2;
    if (recipe->usual != &sb_encoding_q8_0 ||
        !(is_in_layer || strcmp(tensor->name, "token_embd.weight") == 0))
        return NULL;
    const unsigned long layer = is_in_layer ? strtoul(tensor->name + strlen("blk."), NULL, 10) : 0;
    return sb_source_tensor(source, sb_name_of("blk.%lu.ffn_up.weight", layer + layer / 2).text)
               ? &sb_encoding_f16
               : NULL;
}

static bool applies_key(const sb_source *source, const char *key) {
    (void)source;
    return strcmp(key, "hidden_activation") == 0 || strcmp(key, "classifier.activation") == 0 ||
           strcmp(key, "classifier.pooling_type") == 0;
}

/* ---- Folders ---- */

static const sb_import_setting settings[] = {
    {"rope_scaling", {"null"}},
    {"sliding_window", {"null"}},
    {"rope_theta", {"null"}},
    {0},
};

static const sb_import_key keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 22},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 768},
    {"intermediate_size", "feed_forward_length", SB_VALUE_U32, 1152},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 12},
    {"norm_eps", "attention.layer_norm_epsilon", SB_VALUE_F32, 1e-5},
    {"local_attention", "attention.sliding_window", SB_VALUE_U32, 128},
    {0},
};

static const sb_import_tensor tensors[] = {
    {"embeddings.tok_embeddings.weight", "token_embd.weight", 0},
    {"embeddings.norm.weight", "token_embd_norm.weight", SB_IMPORT_BIASED},
    {"final_norm.weight", "output_norm.weight", SB_IMPORT_BIASED},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"attn_norm.weight", "attn_norm.weight", SB_IMPORT_LAYER_NORM},
    {"attn.Wqkv.weight", "attn_qkv.weight", SB_IMPORT_BIASED},
    {"attn.Wo.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"mlp_norm.weight", "ffn_norm.weight", SB_IMPORT_BIASED},
    {"mlp.Wi.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"mlp.Wo.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {0},
};

static const sb_import_tensor head_tensors[] = {
    {"head.dense.weight", "cls.weight", SB_IMPORT_BIASED},
    {"head.norm.weight", "cls.norm.weight", SB_IMPORT_BIASED},
    {"classifier.weight", "cls.output.weight", SB_IMPORT_BIASED},
    {0},
};

static sb_status derive_pattern(const sb_import *import) {
    sb_import_windows rule = {.by_layer_types = true, .starts_global = true, .file_period = USUAL_PERIOD};
    SB_TRY(sb_import_count(import, import->config, "global_attn_every_n_layers", USUAL_PERIOD, &rule.period));
    return sb_import_window_pattern(import, rule);
}

static sb_status derive_rope(const sb_import *import, const char *type, const char *entry, const char *key,
                             double usual, double *base) {
    static const sb_import_setting unscaled[] = {
        {"rope_type", {"default"}}, {"type", {"default"}}, {"partial_rotary_factor", {"1"}}, {0}};
    const json_t *entries = json_object_get(json_object_get(import->config, "rope_parameters"), type);
    SB_TRY(sb_import_check_file(import, "config.json", entries, unscaled));
    SB_TRY(sb_import_real(import, import->config, entry, usual, base));
    SB_TRY(sb_import_real(import, entries, "rope_theta", *base, base));
    return sb_import_set_real(import, key, *base);
}

static sb_status derive_activation(const sb_import *import, const char *entry, const char *key) {
    const sb_import_setting setting = {entry, {"gelu", "silu"}};
    size_t choice;
    SB_TRY(sb_import_choose(import, import->config, &setting, &choice));
    return sb_import_set_text(import, key, setting.supported[choice]);
}

static sb_status derive_head(const sb_import *import) {
    static const sb_import_setting pooling = {"classifier_pooling", {"cls", "mean"}};
    size_t is_mean;
    SB_TRY(sb_import_choose(import, import->config, &pooling, &is_mean));
    SB_TRY(sb_import_set_count(import, "classifier.pooling_type",
                               is_mean ? SB_GGUF_POOL_MEAN : SB_GGUF_POOL_CLS));
    return derive_activation(import, "classifier_activation", "classifier.activation");
}

static sb_status derive(sb_import *import) {
    uint32_t context;
    double base;
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", 8192, &context));
    SB_TRY(derive_pattern(import));
    SB_TRY(derive_rope(import, "full_attention", "global_rope_theta", "rope.freq_base", GLOBAL_BASE, &base));
    const bool shares_base = json_is_null(json_object_get(import->config, "local_rope_theta"));
    SB_TRY(derive_rope(import, "sliding_attention", "local_rope_theta", "rope.freq_base_swa",
                       shares_base ? base : LOCAL_BASE, &base));
    SB_TRY(derive_activation(import, "hidden_activation", "hidden_activation"));
    if (sb_import_is_classifier(import))
        SB_TRY(derive_head(import));
    return sb_import_encoder(import, context);
}

static sb_status finish(const sb_import *import) {
    return sb_import_head(import, head_tensors);
}

static const sb_importer importers[] = {
    {.model_type = "modernbert",
     .architecture = "modern-bert",
     .prefix = "model.",
     .layer_prefix = "layers.",
     .settings = settings,
     .keys = keys,
     .tensors = tensors,
     .layer_tensors = {layer_tensors},
     .derive = derive,
     .finish_encoder = finish},
    {0},
};

static const sb_shape shapes[] = {
    {"modernbert-base", "modern-bert", 22, 768, 1152, 12, 12, 64, 50368, 8192, GLOBAL_BASE, .tied = true,
     .window = 128},
    {"tiny-modernbert", "modern-bert", 3, 256, 512, 4, 4, 64, 515, 2048, GLOBAL_BASE, .tied = true,
     .window = 24},
    {0},
};

const sb_family sb_family_modern_bert = {
    .architecture = "modern-bert",
    .importers = importers,
    .shapes = shapes,
    .read = read_model,
    .traits = {.layer_norms = true,
               .split_rotation = true,
               .fused_gate = true,
               .activation = SB_GELU_ERF,
               .fused_projections = true},
    .embeds_only = true,
    .applies_key = applies_key,
    .encoding = choose_encoding,
};
