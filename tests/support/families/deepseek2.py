"""DeepSeek V2 and V3, and GLM-4.7-Flash."""

from .common import QWEN, UNTIED, YARN, Family, Model

LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 96,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "qk_nope_head_dim": 128,
    "v_head_dim": 128,
    "first_k_dense_replace": 1,
    "n_routed_experts": 8,
    "n_shared_experts": 1,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 64,
}
DEEPSEEK2 = LATENT | {
    "model_type": "deepseek_v2",
    "q_lora_rank": None,
    "n_shared_experts": 2,
    "rope_scaling": YARN | {"mscale": 0.707, "mscale_all_dim": 0.707},
}
# With a greater factor, one token that chose another group would outweigh all other errors.
GROUPS = {"n_group": 4, "topk_group": 2, "routed_scaling_factor": 0.4}
DEEPSEEK3 = (
    LATENT
    | GROUPS
    | {
        "model_type": "deepseek_v3",
        "n_routed_experts": 16,
        "norm_topk_prob": True,
        "scoring_func": "sigmoid",
        "rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 1.0},
    }
)
GLM_FLASH = LATENT | {
    "model_type": "glm4_moe_lite",
    "qk_nope_head_dim": 192,
    "v_head_dim": 256,
    "routed_scaling_factor": 1.8,
    "rope_theta": 1e6,
}

FAMILIES = {
    "deepseek2": Family(
        configs={"deepseek v2 lite": DEEPSEEK2, "deepseek v3": DEEPSEEK3, "glm flash": GLM_FLASH},
        folder_configs={
            "deepseek v2": DEEPSEEK2 | GROUPS | {"q_lora_rank": 96, "topk_method": "group_limited_greedy"},
        },
        models={"deepseek v3": Model("qwen", QWEN | DEEPSEEK3 | UNTIED | {"num_attention_heads": 4})},
        refused_folders=[
            ("deepseek v3", {"kv_lora_rank": 256}, "kv_lora_rank 256; supported: 512"),
            ("deepseek v3", {"scoring_func": "softmax"}, "scoring_func softmax"),
            ("deepseek v3", {"v_head_dim": 64}, "kv_b_proj.weight does not fit"),
            ("deepseek v3", {"n_group": 3}, "groups do not fit its experts"),
        ],
    ),
}
