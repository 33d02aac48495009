"""Qwen2 and Qwen3."""

from .common import QWEN, YARN, Family, Model

QWEN3 = {"model_type": "qwen3", "head_dim": 64, "rope_theta": 1e6}
QWEN3_MOE = QWEN3 | {
    "model_type": "qwen3_moe",
    "num_experts": 12,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 96,
    "norm_topk_prob": True,
}
TOKENIZED_QWEN3 = QWEN | {"model_type": "qwen3", "head_dim": 64}
# As in DeepSeek-R1-0528-Qwen3-8B. transformers passes over attn_factor, and the converter copies it.
DEEPSEEK_YARN = {
    "rope_type": "yarn",
    "factor": 4.0,
    "original_max_position_embeddings": 256,
    "attn_factor": 0.8782488562869419,
}
RERANKER_TEMPLATE = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
    'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    "<Instruct>: {{ messages[0].content }}\n<Query>: {{ messages[-2].content }}\n"
    "<Document>: {{ messages[-1].content }}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n\n"
)

FAMILIES = {
    "qwen2": Family(
        configs={
            "qwen2": {
                "model_type": "qwen2",
                "tie_word_embeddings": True,
                "sliding_window": 16,
                "rope_theta": 1e6,
            },
            "qwen2 outlier bias": {"model_type": "qwen2", "rope_theta": 1e6, "outlier_bias": 100},
            "qwen2 yarn": {"model_type": "qwen2", "rope_scaling": YARN},
            "qwen2 tuned yarn": {
                "model_type": "qwen2",
                "rope_scaling": YARN | {"beta_fast": 8, "beta_slow": 3, "attention_factor": 0.8},
            },
            "qwen2 exact yarn": {"model_type": "qwen2", "rope_scaling": YARN | {"truncate": False}},
        },
        folder_configs={
            "qwen2 yarn mscale": {
                "model_type": "qwen2",
                "rope_scaling": YARN | {"mscale": 0.5, "mscale_all_dim": 2},
            },
            "qwen2 later windows": {
                "model_type": "qwen2",
                "use_sliding_window": True,
                "sliding_window": 16,
                "max_window_layers": 1,
            },
        },
        models={"qwen2": Model("qwen", QWEN | {"model_type": "qwen2"})},
    ),
    "qwen3": Family(
        configs={
            "qwen3 deepseek yarn": QWEN3 | {"rope_scaling": YARN | {"attn_factor": 0.8782488562869419}},
            "qwen3": QWEN3 | {"tie_word_embeddings": True},
            "qwen3 yarn": QWEN3 | {"rope_scaling": YARN, "attention_bias": True},
        },
        models={
            "qwen3": Model("qwen", TOKENIZED_QWEN3 | {"rope_scaling": DEEPSEEK_YARN}),
            "qwen3-reranker": Model("qwen", TOKENIZED_QWEN3, pair_template=RERANKER_TEMPLATE),
            "qwen3 embedding": Model("qwen", TOKENIZED_QWEN3, "AutoModel", "lasttoken"),
        },
        refused_folders=[("qwen3", {"rope_parameters": {"full_attention": {}}}, "one set for all layers")],
        refused_files=[
            (
                "qwen3 yarn",
                "rope.scaling.type",
                "dynamic",
                "'dynamic' is not supported; these are: none, linear",
            ),
            ("qwen3 yarn", "rope.scaling.yarn_log_multiplier", 0.1, "yarn_log_multiplier"),
            ("qwen3 yarn", "rope.scaling.yarn_ext_factor", 0.5, "yarn_ext_factor"),
            ("qwen3 yarn", "rope.scaling.yarn_beta_slow", 0.0, "yarn_beta_slow"),
            ("qwen3 yarn", "rope.scaling.attn_factor", 0.0, "attention factor 0"),
            ("qwen3", "attention.causal", False, "sees later tokens"),
            ("qwen3", "attention.key_length", 512, "key_length is 512; it must be from 1 to 256"),
        ],
    ),
    "qwen3_moe": Family(
        folder_configs={"qwen3 moe": QWEN3_MOE},
        models={
            "qwen3 moe": Model(
                "qwen",
                TOKENIZED_QWEN3
                | {
                    "model_type": "qwen3_moe",
                    "num_experts": 4,
                    "num_experts_per_tok": 2,
                    "moe_intermediate_size": 64,
                    "norm_topk_prob": True,
                },
                flags=("--fuse-qkv",),
            )
        },
        refused_folders=[
            ("qwen3 moe", {"norm_topk_prob": False}, "norm_topk_prob"),
            ("qwen3 moe", {"norm_topk_prob": None}, "norm_topk_prob"),
            ("qwen3 moe", {"mlp_only_layers": [0]}, "mlp_only_layers"),
            ("qwen3 moe", {"decoder_sparse_step": 2}, "decoder_sparse_step 2"),
            ("qwen3 moe", {"shared_expert_intermediate_size": 64}, "shared_expert_intermediate_size 64"),
            ("qwen3 moe", {"num_experts": 513}, "4 of 513 experts; supported: up to 32 of 512"),
            ("qwen3 moe", {"num_experts_per_tok": 33}, "33 of 12 experts"),
            ("qwen3 moe", {"num_experts_per_tok": 13}, "expert_used_count is 13; it must be from 1 to 12"),
            (
                "qwen3 moe",
                {"num_experts": 13},
                "lacks the tensor model.layers.0.mlp.experts.12.gate_proj.weight",
            ),
            ("qwen3 moe", {"num_experts": 11}, "mlp.experts.11.down_proj.weight is no part"),
            ("qwen3 moe", {"moe_intermediate_size": 80}, "experts of 80 by 192 are not supported"),
            ("qwen3 moe", {"moe_intermediate_size": 64}, "ffn_gate_exps.weight has 1152 rows"),
        ],
        refused_files=[
            ("qwen3 moe", "expert_count", 513, "expert_count is 513; it must be from 1 to 512"),
            ("qwen3 moe", "expert_used_count", 0, "expert_used_count is 0"),
            ("qwen3 moe", "expert_shared_count", 1, "shared experts"),
            ("qwen3 moe", "expert_group_count", 2, "groups of experts"),
            ("qwen3 moe", "expert_gating_func", 2, "without a softmax"),
            ("qwen3 moe", "expert_weights_norm", False, "not normalised"),
        ],
    ),
}
