"""Qwen3.5 and Qwen4, which have DeltaNet layers."""

from .common import COMMON, YARN, Family, Model

QWEN3_5 = {
    "model_type": "qwen3_5_text",
    "head_dim": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10]},
}
QWEN3_5_MOE = QWEN3_5 | {
    "model_type": "qwen3_5_moe_text",
    "num_experts": 8,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 96,
}
QWEN4 = QWEN3_5 | {
    "model_type": "qwen4_text",
    "output_gate_type": "sigmoid",
    "hc_lowrank": 40,
    "indexer_n_heads": 4,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 256,
    "indexer_budget": 2048,
    "indexer_compress_ratio": 4,
}
QWEN4_MOE = (
    QWEN3_5_MOE
    | QWEN4
    | {
        "model_type": "qwen4_moe_text",
        "num_experts": 3,
        "ple_layer_ids": [1],
        "ple_embed_dim": 512,
        "ngram_vocab_size_base": 200,
        "split_ngram_parts": 5,
    }
)
TOWER = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 192}
QWEN3_5_WORDS = {"vocab_size": 248320, "tie_word_embeddings": True, "eos_token_id": 248044}

FAMILIES = {
    "qwen3_5": Family(
        folder_configs={
            "qwen3.5": QWEN3_5,
            # A near tie that chose another expert would reach all later tokens through the state.
            "qwen3.5 moe": QWEN3_5_MOE | {"num_experts": 3},
            "qwen3.5 multimodal": {
                "model_type": "qwen3_5",
                "tie_word_embeddings": True,
                "text_config": COMMON
                | {
                    "head_dim": 256,
                    "num_hidden_layers": 4,
                    "linear_num_key_heads": 2,
                    "linear_num_value_heads": 2,
                },
                "vision_config": TOWER,
            },
            "qwen3.5 yarn": QWEN3_5
            | {"rope_parameters": QWEN3_5["rope_parameters"] | YARN | {"rope_type": "yarn"}},
        },
        models={
            "qwen3.5": Model("qwen3.5", QWEN3_5 | QWEN3_5_WORDS, has_mtp=True),
            "qwen3.5 moe": Model(
                "qwen3.5", QWEN3_5_MOE | QWEN3_5_WORDS, has_mtp=True, flags=("--fuse-gate-up-exps",)
            ),
        },
        refused_folders=[
            ("qwen3.5", {"linear_key_head_dim": 64}, "linear_key_head_dim 64; supported: 128"),
            ("qwen3.5", {"linear_num_value_heads": 5}, "multiple of linear_num_key_heads"),
            ("qwen3.5", {"linear_num_value_heads": 4}, "in_proj_qkv.weight does not fit"),
            ("qwen3.5", {"layer_types": ["mamba"] * 3}, "linear_attention or full_attention for each"),
            ("qwen3.5", {"output_gate_type": "sigmoid"}, "output_gate_type sigmoid"),
        ],
        refused_files=[
            ("qwen3.5", "ssm.conv_kernel", 3, "a convolution of 3 taps are not supported"),
            ("qwen3.5", "ssm.group_count", 4, "6 DeltaNet heads are no multiple of its 4"),
            ("qwen3.5", "attention.recurrent_layers", [True], "a flag for each layer"),
            ("qwen3.5", "nextn_predict_layers", 3, "no layers but those of an MTP head"),
        ],
    ),
    # The pinned programs of llama.cpp are older than its converter, and do not know these models.
    "qwen4": Family(
        configs={
            "qwen4 sparse": QWEN4_MOE
            | {
                "model_type": "qwen4_exp_text",
                "num_hidden_layers": 4,
                "layer_types": None,
                "intermediate_size": None,
                "indexer_budget": 32,
            },
            "qwen4 with mtp": QWEN4_MOE
            | {
                "model_type": "qwen4_exp_text",
                "intermediate_size": None,
                "full_attention_interval": 2,
                "hc_lowrank": 48,
                "mtp_num_hidden_layers": 1,
            },
        },
        folder_configs={
            "qwen4": QWEN4 | {"hc_count": 3},
            "qwen4 moe": QWEN4_MOE,
            "qwen4 multimodal": {
                "model_type": "qwen4_exp",
                "text_config": COMMON
                | QWEN4_MOE
                | {
                    "model_type": "qwen4_exp_text",
                    "indexer_head_dim": 128,
                    "indexer_budget": 72,
                    "ple_layer_ids": [3],
                    "ngram_size": 4,
                    "heads_per_ngram": 2,
                    "ple_embed_dim": 240,
                    "eos_token_id": [202, 2],
                },
                "vision_config": TOWER,
            },
        },
        refused_folders=[
            ("qwen4", {"output_gate_type": None}, "needs output_gate_type to be sigmoid"),
            ("qwen4", {"indexer_compress_ratio": 8}, "indexer_compress_ratio 8; supported: 4"),
            ("qwen4", {"indexer_n_heads": 3}, "index_qk_proj.weight does not fit"),
            ("qwen4", {"indexer_budget": 30}, "budget of 30 keys is no multiple of 4"),
            ("qwen4 moe", {"ple_layer_ids": [1, 3]}, "ple_layer_ids to name at most one layer"),
            ("qwen4 moe", {"eos_token_id": None}, "needs an eos_token_id"),
            ("qwen4 moe", {"heads_per_ngram": 4}, "ple.head_offsets must list 8 integers"),
        ],
        refused_files=[
            ("qwen4", "attention.compress_ratios", [0, 2, 0], "layer 1 groups of 2 keys"),
            ("qwen4", "hyper_connection.count", 17, "must be from 1 to 16"),
            ("qwen4 moe", "ple.layers", [3], "a layer that it lacks"),
            ("qwen4 moe", "ple.head_offsets", [10**6] * 16, "head 0 is empty, or reaches past the table"),
            ("qwen4 moe", "ple.conv_kernel", 3, "a convolution of 3 taps are not supported"),
        ],
    ),
}
