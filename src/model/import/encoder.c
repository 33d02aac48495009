#include "model/import/encoder.h"

#include "base/sizes.h"
#include "model/import/embedding.h"

const sb_import_key sb_encoder_keys[] = {
    {"num_hidden_layers", "block_count", SB_VALUE_U32, 12},
    {"hidden_size", "embedding_length", SB_VALUE_U32, 768},
    {"intermediate_size", "feed_forward_length", SB_VALUE_U32, 3072},
    {"num_attention_heads", "attention.head_count", SB_VALUE_U32, 12},
    {"layer_norm_eps", "attention.layer_norm_epsilon", SB_VALUE_F32, 1e-12},
    {0},
};

const sb_import_tensor sb_encoder_tensors[] = {
    {"embeddings.word_embeddings.weight", "token_embd.weight", 0},
    {"embeddings.token_type_embeddings.weight", "token_types.weight", 0},
    {"embeddings.position_ids", NULL, SB_IMPORT_OPTIONAL},
    {"embeddings.token_type_ids", NULL, SB_IMPORT_OPTIONAL},
    {"embeddings.LayerNorm.weight", "token_embd_norm.weight", SB_IMPORT_LAYER_NORM},
    {"emb_ln.weight", "token_embd_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

const sb_import_tensor sb_encoder_mlp_tensors[] = {
    {"intermediate.dense.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"output.dense.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {"output.LayerNorm.weight", "layer_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

const sb_import_tensor sb_roberta_head_tensors[] = {
    {"classifier.dense.weight", "cls.weight", SB_IMPORT_BIASED},
    {"classifier.out_proj.weight", "cls.output.weight", SB_IMPORT_BIASED},
    {0},
};

sb_status sb_import_encoder(const sb_import *import, uint32_t context) {
    uint32_t types;
    SB_TRY(sb_import_count(import, import->config, "type_vocab_size", 2, &types));
    SB_TRY(sb_source_set_u32(import->source, "tokenizer.ggml.token_type_count", types, import->error));
    SB_TRY(sb_import_set_count(import, "context_length", context));
    return sb_import_set_flag(import, "attention.causal", false);
}

sb_status sb_import_learned_context(const sb_import *import, uint32_t unused) {
    uint32_t positions;
    SB_TRY(sb_import_count(import, import->config, "max_position_embeddings", 512, &positions));
    return sb_import_encoder(import, positions - SB_MIN(unused, positions));
}

sb_status sb_import_positions(const sb_import *import, uint32_t unused) {
    const sb_name name = sb_name_of("%sembeddings.position_embeddings.weight", import->importer->prefix);
    sb_tensor table;
    SB_TRY(sb_import_require(import, name.text, &table));
    if (table.rank != 2 || table.matrix.rows <= unused)
        return sb_import_misfit(import, name.text);
    table.name = "position_embd.weight";
    table.matrix = sb_matrix_slice(&table.matrix, unused, table.matrix.rows - unused);
    table.shape[1] = table.matrix.rows;
    return sb_source_add_tensor(import->source, &table, import->error);
}

sb_status sb_import_head(const sb_import *import, const sb_import_tensor *classifier) {
    if (sb_import_is_classifier(import))
        SB_TRY(sb_import_tensors(import, "", "", classifier));
    return sb_import_drop_training_heads(import);
}

sb_status sb_import_drop_training_heads(const sb_import *import) {
    static const char *const heads[] = {"pooler.",       "bert.pooler.", "roberta.pooler.",
                                        "mpnet.pooler.", "cls.",         "lm_head.",
                                        "vocab_",        "head.",        "decoder."};
    for (size_t i = 0; i < import->stored.count; i++) {
        sb_safetensor *stored = sb_names_at(&import->stored, i);
        for (size_t k = 0; k < SB_COUNT(heads); k++)
            stored->claimed |= sb_starts_with(stored->tensor.name, heads[k]);
    }
    return SAMEBITS_OK;
}
