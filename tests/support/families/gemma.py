"""Gemma 3 and 4, and EmbeddingGemma."""

from .common import COMMON, GROUPED, Family, Model

GEMMA3 = {
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 20,
    "rope_theta": 1e6,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
TINY_TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
GEMMA4 = {
    "model_type": "gemma4_text",
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "global_head_dim": 512,
    "sliding_window": 20,
    "layer_types": ["sliding_attention", "full_attention"],
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 30.0,
}
GEMMA4_E = GEMMA4 | {
    "num_hidden_layers": 5,
    "layer_types": ["sliding_attention"] + ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 64,
    "vocab_size_per_layer_input": 301,
}
GEMMA4_LARGE = GEMMA4 | {"num_key_value_heads": 2, "num_global_key_value_heads": 1, "attention_k_eq_v": True}
GEMMA4_MOE = GEMMA4_LARGE | {
    "enable_moe_block": True,
    "num_experts": 8,
    "top_k_experts": 3,
    "moe_intermediate_size": 96,
}
EMBEDDING_GEMMA = GROUPED | {
    "model_type": "gemma3_text",
    "use_bidirectional_attention": True,
    "vocab_size": 32003,
    "num_hidden_layers": 6,
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 8,
}

FAMILIES = {
    "gemma3": Family(
        configs={
            "gemma3": GEMMA3 | {"num_hidden_layers": 7},
            "gemma3 27b": GEMMA3
            | {
                "num_hidden_layers": 62,
                "hidden_size": 64,
                "intermediate_size": 32,
                "query_pre_attn_scalar": 16,
            },
            "gemma3 multimodal": {
                "model_type": "gemma3",
                "text_config": COMMON | GEMMA3,
                "vision_config": TINY_TOWER | {"image_size": 16, "patch_size": 4},
                "mm_tokens_per_image": 4,
            },
        },
        folder_configs={
            "gemma3 wide heads": GEMMA3
            | {
                "head_dim": 256,
                "query_pre_attn_scalar": 100,
                "sliding_window_pattern": 2,
                "rope_local_base_freq": 300.0,
            },
            "gemma3 layer types": GEMMA3 | {"layer_types": ["full_attention", "sliding_attention"]},
        },
        models={
            "embeddinggemma": Model(
                "gemma", EMBEDDING_GEMMA, "AutoModel", "mean", ("--sentence-transformers-dense-modules",)
            ),
            "gemma3": Model(
                "gemma",
                GROUPED
                | {
                    "model_type": "gemma3_text",
                    "vocab_size": 32064,
                    "num_hidden_layers": 6,
                    "head_dim": 32,
                    "query_pre_attn_scalar": 32,
                    "sliding_window": 16,
                    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
                },
            ),
        },
        refused_folders=[
            ("gemma3", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping 50"),
            ("gemma3", {"final_logit_softcapping": 30.0}, "final_logit_softcapping 30"),
            (
                "gemma3 multimodal",
                {"text_config": {"use_bidirectional_attention": True}},
                "use_bidirectional_attention",
            ),
            ("gemma3", {"hidden_activation": "gelu"}, "hidden_activation gelu"),
            ("gemma3", {"layer_types": ["chunked_attention"] * 7}, "layer type chunked_attention"),
            ("gemma3", {"layer_types": ["full_attention"]}, "layer_types to list 7 layers"),
            ("gemma3", {"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}}, "rope_type yarn"),
            ("gemma3", {"rope_parameters": {"rope_theta": 5}}, "a set for each layer type"),
            ("gemma3 multimodal", {"text_config": None}, "text_config to be an object"),
        ],
        refused_files=[
            ("gemma3", "final_logit_softcapping", 30.0, "soft-capping (gemma3.final_logit_softcapping)"),
            ("gemma3", "attn_logit_softcapping", 50.0, "soft-capping"),
            ("gemma3", "attention.sliding_window_pattern", [True], "a flag for each of the 7 layers"),
            ("gemma3", "rope.freq_base_swa", 0.5, "freq_base_swa is 0.5"),
            ("gemma3", "rope.freq_base", None, "gemma3.rope.freq_base"),
        ],
    ),
    "gemma4": Family(
        configs={"gemma4 e": GEMMA4_E, "gemma4 moe": GEMMA4_MOE},
        folder_configs={
            "gemma4 unified": GEMMA4_LARGE | {"model_type": "gemma4_unified_text"},
            "gemma4 multimodal": {
                "model_type": "gemma4",
                "text_config": COMMON | GEMMA4_LARGE,
                "vision_config": TINY_TOWER
                | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 4},
            },
        },
        models={
            "gemma4": Model("gemma", GEMMA4_E | {"vocab_size": 32064, "vocab_size_per_layer_input": 32064})
        },
        refused_folders=[
            ("gemma4 e", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention all"),
            ("gemma4 e", {"final_logit_softcapping": 20.0}, "final_logit_softcapping 20"),
            ("gemma4 e", {"global_head_dim": 1024}, "global heads of 1024; supported: up to 512"),
            ("gemma4 e", {"per_layer_config": {"0": {"head_dim": 512}}}, "per_layer_config may only"),
            ("gemma4 moe", {"attention_k_eq_v": False}, "lacks the tensor model.layers.1.self_attn.v_proj"),
        ],
        refused_files=[("gemma4 e", "attention.shared_kv_layers", 4, "no earlier layer of its kind")],
    ),
}
