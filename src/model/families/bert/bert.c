/* BERT, with RoBERTa, XLM-RoBERTa and DistilBERT, whose GGUF files have its architecture. */
#include "model/blocks/encoder.h"
#include "model/family.h"
#include "model/import/encoder.h"

static const sb_import_setting settings[] = {
    {"hidden_act", {"gelu"}},
    {"position_embedding_type", {"absolute"}},
    {"is_decoder", {"false"}},
    {0},
};

static const sb_import_tensor layer_tensors[] = {
    {"attention.self.query.weight", "attn_q.weight", SB_IMPORT_BIASED},
    {"attention.self.key.weight", "attn_k.weight", SB_IMPORT_BIASED},
    {"attention.self.value.weight", "attn_v.weight", SB_IMPORT_BIASED},
    {"attention.output.dense.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"attention.output.LayerNorm.weight", "attn_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

static bool is_roberta(const sb_import *import) {
    return strstr(import->importer->model_type, "roberta");
}

/* RoBERTa counts positions from just past its padding token's id. */
static uint32_t first_position(const sb_import *import) {
    if (!is_roberta(import))
        return 0;
    const json_t *padding = sb_json_member(import->config, "pad_token_id");
    return json_is_integer(padding) ? (uint32_t)json_integer_value(padding) + 1 : 2;
}

static sb_status derive(sb_import *import) {
    return sb_import_learned_context(import, first_position(import));
}

static sb_status finish(const sb_import *import) {
    static const sb_import_tensor of_bert[] = {{"bert.pooler.dense.weight", "cls.weight", SB_IMPORT_BIASED},
                                               {"classifier.weight", "cls.output.weight", SB_IMPORT_BIASED},
                                               {0}};
    SB_TRY(sb_import_positions(import, first_position(import)));
    return sb_import_head(import, is_roberta(import) ? sb_roberta_head_tensors : of_bert);
}

/* ---- DistilBERT has no token types, and names of its own. ---- */

static const sb_import_setting distilled_settings[] = {{"activation", {"gelu"}}, {0}};

static const sb_import_key distilled_keys[] = {
    {"n_layers", "block_count", SB_VALUE_U32, 6},
    {"dim", "embedding_length", SB_VALUE_U32, 768},
    {"hidden_dim", "feed_forward_length", SB_VALUE_U32, 3072},
    {"n_heads", "attention.head_count", SB_VALUE_U32, 12},
    {0},
};

static const sb_import_tensor distilled_tensors[] = {
    {"embeddings.word_embeddings.weight", "token_embd.weight", 0},
    {"embeddings.position_ids", NULL, SB_IMPORT_OPTIONAL},
    {"embeddings.LayerNorm.weight", "token_embd_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

static const sb_import_tensor distilled_layer_tensors[] = {
    {"attention.q_lin.weight", "attn_q.weight", SB_IMPORT_BIASED},
    {"attention.k_lin.weight", "attn_k.weight", SB_IMPORT_BIASED},
    {"attention.v_lin.weight", "attn_v.weight", SB_IMPORT_BIASED},
    {"attention.out_lin.weight", "attn_output.weight", SB_IMPORT_BIASED},
    {"sa_layer_norm.weight", "attn_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {"ffn.lin1.weight", "ffn_up.weight", SB_IMPORT_BIASED},
    {"ffn.lin2.weight", "ffn_down.weight", SB_IMPORT_BIASED},
    {"output_layer_norm.weight", "layer_output_norm.weight", SB_IMPORT_LAYER_NORM},
    {0},
};

static sb_status derive_distilled(sb_import *import) {
    SB_TRY(sb_import_set_real(import, "attention.layer_norm_epsilon", 1e-12));
    return sb_import_learned_context(import, 0);
}

static sb_status finish_distilled(const sb_import *import) {
    static const sb_import_tensor head[] = {{"pre_classifier.weight", "cls.weight", SB_IMPORT_BIASED},
                                            {"classifier.weight", "cls.output.weight", SB_IMPORT_BIASED},
                                            {0}};
    SB_TRY(sb_import_positions(import, 0));
    return sb_import_head(import, head);
}

#define TABLES                                                                                               \
    .architecture = "bert", .layer_prefix = "encoder.layer.", .settings = settings, .keys = sb_encoder_keys, \
    .tensors = sb_encoder_tensors, .layer_tensors = {layer_tensors, sb_encoder_mlp_tensors},                 \
    .derive = derive, .finish_encoder = finish

static const sb_importer importers[] = {
    {.model_type = "bert", TABLES, .prefix = "bert."},
    {.model_type = "roberta", TABLES, .prefix = "roberta."},
    {.model_type = "xlm-roberta", TABLES, .prefix = "roberta."},
    {.model_type = "distilbert",
     .architecture = "bert",
     .prefix = "distilbert.",
     .layer_prefix = "transformer.layer.",
     .settings = distilled_settings,
     .keys = distilled_keys,
     .tensors = distilled_tensors,
     .layer_tensors = {distilled_layer_tensors},
     .derive = derive_distilled,
     .finish_encoder = finish_distilled},
    {0},
};

static const sb_shape shapes[] = {
    {"bert-base", "bert", 12, 768, 3072, 12, 12, 64, 30522, 512, .tied = true},
    {"minilm", "bert", 6, 384, 1536, 12, 12, 32, 30522, 512, .tied = true},
    {"tiny-bert", "bert", 2, 256, 512, 8, 8, 32, 515, 512, .tied = true},
    {0},
};

const sb_family sb_family_bert = {
    .architecture = "bert",
    .importers = importers,
    .shapes = shapes,
    .read = sb_read_encoder,
    .traits = {.norms = SB_POST_NORM,
               .layer_norms = true,
               .learned_positions = true,
               .ungated = true,
               .activation = SB_GELU_ERF,
               .fused_projections = true,
               .biases = SB_ALL_BIASES},
    .embeds_only = true,
};
