/* Qwen4's folders, with the model alone or as the text model of a multimodal folder. */
#include "base/sizes.h"
#include "model/blocks/delta_net.h"
#include "model/blocks/ngrams.h"
#include "model/families/qwen4/qwen4.h"
#include "model/import/decoder.h"
#include "model/import/hybrid.h"

/* ---- The config ---- */

static const sb_import_setting settings[] = {
    {"hidden_act", {"silu", "swish"}},
    {"attn_output_gate", {"true"}},
    {"output_gate_type", {"sigmoid"}},
    {"attention_bias", {"false"}},
    {"linear_key_head_dim", {"128"}},
    {"linear_value_head_dim", {"128"}},
    {"linear_conv_kernel_dim", {"4"}},
    {"mlp_only_layers", {"[]"}},
    {"norm_topk_prob", {"true"}},
    {"indexer_kv_heads", {"1"}},
    {"indexer_compress_ratio", {"4"}},
    {"ple_conv_kernel_size", {"4"}},
    {0},
};

static sb_status needs(const sb_import *import, const char *what) {
    return SB_FAIL(import->error, UNSUPPORTED, "%s: config.json needs %s", sb_source_path(import->source),
                   what);
}

static bool is_recurrent(const sb_import *import, uint32_t layer) {
    return ((const uint8_t *)sb_import_value(import, SB_KEY_RECURRENT_LAYERS)->items)[layer];
}

static sb_status list_ratios(const sb_import *import) {
    const uint32_t layers = sb_import_known(import, "block_count");
    int32_t ratios[SB_MAX_LAYERS + 1];
    for (uint32_t i = 0; i < layers; i++)
        ratios[i] = is_recurrent(import, i) ? 0 : SB_GROUP_KEYS;
    return sb_import_set_list(import, SB_KEY_COMPRESS_RATIOS, SB_VALUE_I32, layers, ratios);
}

static sb_status derive_indexer(const sb_import *import, uint32_t usual_heads) {
    SB_TRY(sb_import_copy_count(import, import->config, "indexer_n_heads", usual_heads,
                                "attention.indexer.head_count"));
    SB_TRY(sb_import_copy_count(import, import->config, "indexer_head_dim", 256,
                                "attention.indexer.key_length"));
    SB_TRY(sb_import_copy_count(import, import->config, "indexer_budget", 2048, "attention.indexer.top_k"));
    return list_ratios(import);
}

/* Of several end tokens, transformers cuts n-grams at the first. */
static sb_status derive_ngrams(const sb_import *import) {
    const json_t *layers = sb_json_member(import->config, "ple_layer_ids");
    if (!layers || (json_is_array(layers) && !json_array_size(layers)))
        return SAMEBITS_OK;
    const json_int_t layer = json_integer_value(json_array_get(layers, 0));
    if (json_array_size(layers) != 1 || layer < 1 || layer > sb_import_known(import, "block_count"))
        return needs(import, "ple_layer_ids to name at most one layer, counted from 1");
    SB_TRY(sb_import_set_list(import, "ple.layers", SB_VALUE_I32, 1, &(int32_t){(int32_t)layer - 1}));
    const json_t *ends = sb_json_member(import->config, "eos_token_id");
    const json_t *end = json_is_array(ends) ? json_array_get(ends, 0) : ends;
    if (!json_is_integer(end) || json_integer_value(end) < 0 || json_integer_value(end) > INT32_MAX)
        return needs(import, "an eos_token_id, at which n-grams are cut");
    SB_TRY(sb_import_set_count(import, "ple.eos_token_id", (uint32_t)json_integer_value(end)));
    if (sb_json_member(import->whole_config, "image_token_id"))
        SB_TRY(sb_import_copy_count(import, import->whole_config, "image_token_id", 0, "ple.image_token_id"));
    SB_TRY(sb_import_copy_count(import, import->config, "ngram_size", 3, "ple.ngram_size"));
    SB_TRY(sb_import_copy_count(import, import->config, "heads_per_ngram", 8, "ple.heads_per_ngram"));
    return sb_import_set_count(import, "ple.conv_kernel", SB_CAUSAL_TAPS);
}

static sb_status derive(sb_import *import, uint32_t experts, uint32_t index_heads) {
    /* Without the entry the gate is SiLU, which a GGUF file has no key to say. */
    if (!sb_json_member(import->config, "output_gate_type"))
        return needs(import, "output_gate_type to be sigmoid");
    SB_TRY(sb_import_hybrid(import, (sb_hybrid_defaults){2, experts, 10, "indexed_attention"}));
    SB_TRY(sb_import_copy_count(import, import->config, "hc_count", 4, "hyper_connection.count"));
    SB_TRY(sb_import_copy_count(import, import->config, "hc_lowrank", 320, "hyper_connection.low_rank"));
    return derive_indexer(import, index_heads);
}

static sb_status derive_dense(sb_import *import) {
    return derive(import, 0, 16);
}

static sb_status derive_moe(sb_import *import) {
    SB_TRY(derive(import, 512, 4));
    return derive_ngrams(import);
}

/* ---- The tensors ---- */

#define MIXER(stored, name)                                                                                  \
    {stored ".hc_norm.weight", name "_norm.weight", SB_IMPORT_LESS_ONE},                                     \
        {stored ".input_mix_weight_down.weight", name "_down.weight", 0}, {                                  \
        stored ".input_mix_weight_up.weight", name "_up.weight", 0                                           \
    }

static const sb_import_tensor tensors[] = {
    {"embed_tokens.weight", "token_embd.weight", 0},
    MIXER("hyper_connection_mixer", "output_hc"),
    {0},
};

static const sb_import_tensor mixers[] = {
    MIXER("attn_hyper_connection", "hc_attn"),
    {"attn_hyper_connection.block_inject_weight.weight", "hc_attn_inject.weight", 0},
    MIXER("mlp_hyper_connection", "hc_ffn"),
    {"mlp_hyper_connection.block_inject_weight.weight", "hc_ffn_inject.weight", 0},
    {0},
};

static const sb_import_tensor indexer_norms[] = {
    {"self_attn.indexer.q_layernorm.weight", "indexer.q_norm.weight", SB_IMPORT_LESS_ONE},
    {"self_attn.indexer.k_layernorm.weight", "indexer.k_norm.weight", SB_IMPORT_LESS_ONE},
    {0},
};

static const sb_import_tensor ngram_tensors[] = {
    {"ple.key_proj.weight", "ple_key.weight", 0},
    {"ple.value_proj.weight", "ple_value.weight", 0},
    {"ple.norm_key.weight", "ple_norm_key.weight", SB_IMPORT_LESS_ONE},
    {"ple.norm_query.weight", "ple_norm_query.weight", SB_IMPORT_LESS_ONE},
    {"ple.norm_conv.weight", "ple_norm_conv.weight", SB_IMPORT_LESS_ONE},
    {0},
};

static sb_status add_matrix(const sb_import *import, const char *stem, const char *name, sb_matrix matrix) {
    const sb_name whole = sb_name_of("%s%s.weight", stem, name);
    return sb_source_add_tensor(import->source,
                                &(sb_tensor){whole.text, 2, {matrix.columns, matrix.rows, 1, 1}, matrix},
                                import->error);
}

static sb_status add_indexer(const sb_import *import, const char *stored_stem, const char *stem) {
    sb_tensor both;
    SB_TRY(sb_import_require(import, sb_name_of("%sself_attn.indexer.index_qk_proj.weight", stored_stem).text,
                             &both));
    const uint32_t width = sb_import_known(import, "attention.indexer.key_length"), rows = both.matrix.rows;
    if (rows != (uint64_t)width * (sb_import_known(import, "attention.indexer.head_count") + 1))
        return sb_import_misfit(import, both.name);
    SB_TRY(add_matrix(import, stem, "indexer.q_proj", sb_matrix_slice(&both.matrix, 0, rows - width)));
    SB_TRY(add_matrix(import, stem, "indexer.k_proj", sb_matrix_slice(&both.matrix, rows - width, width)));
    return sb_import_tensors(import, stored_stem, stem, indexer_norms);
}

/* The hashes' constants are tensors in a folder, and keys in GGUF. */
static sb_status add_constants(const sb_import *import, const char *stored_stem, const char *stored,
                               const char *key) {
    const sb_name name = sb_name_of("%sple.ple_embedding.%s", stored_stem, stored);
    const sb_safetensor *found = sb_import_claim(import, name.text);
    if (!found || strcmp(found->dtype, "I64") != 0 || !found->bytes.length)
        return SB_FAIL(import->error, FILE, "%s lacks the I64 tensor %s, which its config.json calls for",
                       sb_source_path(import->source), name.text);
    return sb_import_set_list(import, key, SB_VALUE_U64, found->bytes.length / sizeof(uint64_t),
                              found->bytes.bytes);
}

static sb_name shard_name(const char *stem, uint32_t shard) {
    return sb_name_of("%sshard_%u.weight", stem, shard);
}

/* Views the shards as one matrix. Only the last may be shorter than the others. */
static sb_status join_shards(const sb_import *import, const char *stem, sb_tensor *table) {
    SB_TRY(sb_import_require(import, shard_name(stem, 0).text, table));
    uint32_t count = 1;
    while (sb_import_claim(import, shard_name(stem, count).text))
        count++;
    const uint8_t **parts = sb_source_allocate(import->source, count * sizeof *parts, import->error);
    SB_TRY_MEMORY(parts);
    sb_matrix *whole = &table->matrix;
    whole->parts = parts;
    whole->part_rows = whole->rows;
    whole->rows = 0;
    for (uint32_t i = 0; i < count; i++) {
        sb_tensor shard;
        SB_TRY(sb_import_require(import, shard_name(stem, i).text, &shard));
        const sb_matrix *part = &shard.matrix;
        if (part->encoding != whole->encoding || part->columns != whole->columns ||
            part->rows > whole->part_rows || whole->rows % whole->part_rows ||
            part->rows > SB_MAX_EXTENT - whole->rows)
            return sb_import_misfit(import, shard.name);
        parts[i] = part->data;
        whole->rows += part->rows;
    }
    return SAMEBITS_OK;
}

static sb_status add_ngrams(const sb_import *import, const char *stored_stem, const char *stem) {
    SB_TRY(sb_import_tensors(import, stored_stem, stem, ngram_tensors));
    SB_TRY(add_constants(import, stored_stem, "layer_multipliers", "ple.layer_multipliers"));
    SB_TRY(add_constants(import, stored_stem, "ngram_heads_offsets", "ple.head_offsets"));
    SB_TRY(add_constants(import, stored_stem, "ngram_heads_vocab_sizes", "ple.head_vocab_sizes"));
    sb_tensor tensor;
    SB_TRY(sb_import_require(import, sb_name_of("%sple.conv1d.weight", stored_stem).text, &tensor));
    SB_TRY(add_matrix(import, stem, "ple_conv1d", tensor.matrix));
    const sb_name table = sb_name_of("%sple.ple_embedding.ngram_embedding.", stored_stem),
                  whole = sb_name_of("%sweight", table.text);
    SB_TRY(sb_import_claim(import, whole.text) ? sb_import_require(import, whole.text, &tensor)
                                               : join_shards(import, table.text, &tensor));
    SB_TRY(sb_import_set_count(import, "embedding_length_per_layer_input", tensor.matrix.columns));
    return add_matrix(import, "", SB_NGRAM_TABLE, tensor.matrix);
}

/* GGUF has the MTP head's two input matrices side by side. */
static sb_status join_mtp_inputs(const sb_import *import, const sb_tensor halves[2], const char *stem) {
    const sb_matrix *first = &halves[0].matrix;
    const size_t bytes = sb_row_bytes(first->encoding, first->columns);
    uint8_t *joined = sb_source_allocate(import->source, 2 * bytes * first->rows, import->error);
    SB_TRY_MEMORY(joined);
    for (uint32_t row = 0; row < first->rows; row++)
        for (size_t i = 0; i < 2; i++)
            memcpy(joined + (2 * (size_t)row + i) * bytes, sb_matrix_row(&halves[i].matrix, row), bytes);
    return add_matrix(import, stem, "nextn.eh_proj",
                      sb_matrix_of(first->encoding, first->rows, 2 * first->columns, joined));
}

static sb_status add_mtp(const sb_import *import, uint32_t layers) {
    static const sb_import_tensor own[] = {MIXER("hyper_connection_mixer", "nextn.hc_head"), {0}};
    const char *prefix = sb_find_mtp(import, "fc_hidden.weight");
    if (!prefix)
        return SAMEBITS_OK;
    sb_tensor halves[2];
    SB_TRY(sb_import_require(import, sb_name_of("%sfc_embedding.weight", prefix).text, &halves[0]));
    SB_TRY(sb_import_require(import, sb_name_of("%sfc_hidden.weight", prefix).text, &halves[1]));
    const sb_matrix *first = &halves[0].matrix, *second = &halves[1].matrix;
    if (first->rows != second->rows || first->columns != second->columns)
        return sb_import_misfit(import, halves[1].name);
    /* Scaled matrices cannot be joined, and no result depends on the head. */
    if (first->encoding != second->encoding || first->encoding->block_weights > 1 ||
        sb_row_bytes(first->encoding, 1) < 2)
        return SAMEBITS_OK;
    const sb_name stem = sb_name_of("blk.%u.", layers);
    SB_TRY(join_mtp_inputs(import, halves, stem.text));
    SB_TRY(add_indexer(import, sb_name_of("%slayers.0.", prefix).text, stem.text));
    SB_TRY(sb_import_mtp(import, prefix, layers, own));
    return list_ratios(import);
}

static sb_status import_layer(const sb_import *import, uint32_t layer, const char *stored_stem,
                              const char *stem) {
    const sb_value *ngram_layers = sb_import_value(import, "ple.layers");
    if (ngram_layers && memcmp(ngram_layers->items, &layer, sizeof layer) == 0)
        SB_TRY(add_ngrams(import, stored_stem, stem));
    if (!is_recurrent(import, layer))
        SB_TRY(add_indexer(import, stored_stem, stem));
    SB_TRY(sb_import_hybrid_mixer(import, layer, stored_stem, stem));
    return layer + 1 == sb_import_known(import, "block_count") ? add_mtp(import, layer + 1) : SAMEBITS_OK;
}

#define COMMON                                                                                               \
    "qwen4exp", "model.", "layers.", .settings = settings, .keys = sb_hybrid_keys, .tensors = tensors,       \
                                     .import_layer = import_layer
#define DENSE COMMON, .layer_tensors = {mixers, sb_mlp_tensors}, .derive = derive_dense
#define MOE                                                                                                  \
    COMMON, .layer_tensors = {mixers, sb_shared_expert_tensors}, .experts = &sb_hybrid_experts,              \
            .derive = derive_moe

const sb_importer sb_qwen4_importers[] = {
    {"qwen4", DENSE, .multimodal = &sb_hybrid_whole},
    {"qwen4_text", DENSE, .multimodal = &sb_hybrid_text},
    {"qwen4_moe", MOE, .multimodal = &sb_hybrid_whole},
    {"qwen4_moe_text", MOE, .multimodal = &sb_hybrid_text},
    {"qwen4_exp", MOE, .multimodal = &sb_hybrid_whole},
    {"qwen4_exp_text", MOE, .multimodal = &sb_hybrid_text},
    {0},
};
