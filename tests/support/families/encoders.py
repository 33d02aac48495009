"""BERT and its relatives."""

from .common import Family, Model

MINILM_REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA_REPOSITORY = "FacebookAI/roberta-base"
XLM_ROBERTA_REPOSITORY = "FacebookAI/xlm-roberta-base"
ROBERTA = {"model_type": "roberta", "vocab_size": 50265, "type_vocab_size": 1, "max_position_embeddings": 514}
XLM_ROBERTA = ROBERTA | {"model_type": "xlm-roberta", "vocab_size": 250002}
# The converter needs the entries of the published config, which transformers' own lacks.
NOMIC = {
    "model_type": "nomic_bert",
    "vocab_size": 30528,
    "max_position_embeddings": 2048,
    "n_positions": 8192,
    "activation_function": "swiglu",
    "rotary_emb_fraction": 1.0,
    "rotary_emb_scale_base": None,
    "auto_map": {"AutoModel": "nomic-ai/nomic-bert-2048--modeling_hf_nomic_bert.NomicBertModel"},
} | dict.fromkeys(
    ["causal", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "prenorm", "rotary_emb_interleaved"], False
)
MODERNBERT_REPOSITORY = "answerdotai/ModernBERT-base"
MODERNBERT = {
    "model_type": "modernbert",
    "num_hidden_layers": 4,
    "local_attention": 8,
    "local_rope_theta": 1e3,
    "layer_norm_eps": 1e-5,
    "classifier_pooling": "mean",
}
DISTILBERT = {"model_type": "distilbert", "hidden_dim": 256}

FAMILIES = {
    "bert": Family(
        models={
            "minilm": Model(MINILM_REPOSITORY, kind="AutoModel"),
            "roberta": Model(ROBERTA_REPOSITORY, ROBERTA, "AutoModel", "mean"),
            "xlm-roberta": Model(XLM_ROBERTA_REPOSITORY, XLM_ROBERTA, "AutoModel", "cls"),
            "distilbert": Model(MINILM_REPOSITORY, DISTILBERT, "AutoModel", "mean"),
            "marco": Model("cross-encoder/ms-marco-MiniLM-L6-v2", kind="AutoModelForSequenceClassification"),
            "roberta pairs": Model(
                ROBERTA_REPOSITORY, ROBERTA | {"num_labels": 1}, "AutoModelForSequenceClassification"
            ),
            "xlm-roberta pairs": Model(
                XLM_ROBERTA_REPOSITORY, XLM_ROBERTA | {"num_labels": 1}, "AutoModelForSequenceClassification"
            ),
        },
    ),
    "mpnet": Family(),  # llama.cpp lacks it, so only test_embeddings.py has it
    "modern_bert": Family(
        models={
            "modernbert": Model(MODERNBERT_REPOSITORY, MODERNBERT, "AutoModel", "mean"),
            "modernbert pairs": Model(
                MODERNBERT_REPOSITORY, MODERNBERT | {"num_labels": 1}, "AutoModelForSequenceClassification"
            ),
        }
    ),
    "nomic_bert": Family(
        models={"nomic": Model(MINILM_REPOSITORY, NOMIC, "AutoModel", "mean")},
    ),
}
