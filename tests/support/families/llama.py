"""Llama, and the families whose files take its name."""

from .common import GROUPED, LLAMA2, YARN, Family, Model

MIXTRAL = {"model_type": "mixtral", "num_local_experts": 4, "num_experts_per_tok": 2, "rope_theta": 1e6}
LLAMA3_SCALING = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
SMOLLM2_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLLM2 = GROUPED | {"model_type": "llama", "vocab_size": 49152}

FAMILIES = {
    "llama": Family(
        configs={
            "llama": {"model_type": "llama"},
            "llama 3": {"model_type": "llama", "rope_scaling": LLAMA3_SCALING},
            "llama yarn": {"model_type": "llama", "rope_scaling": YARN},
        },
        models={
            "llama": Model(SMOLLM2_REPOSITORY, SMOLLM2, systems=("Be brief.",)),
            "llama fused": Model(
                SMOLLM2_REPOSITORY, SMOLLM2 | {"attention_bias": True}, flags=("--fuse-qkv",)
            ),
        },
    ),
    "mistral": Family(
        configs={
            "mistral": {"model_type": "mistral", "sliding_window": None, "head_dim": 32, "rope_theta": 1e6}
        },
        folder_configs={"mistral window": {"model_type": "mistral", "sliding_window": 70}},
        models={"mistral": Model("llama2", LLAMA2 | {"model_type": "mistral", "sliding_window": None})},
    ),
    "mixtral": Family(
        configs={"mixtral": MIXTRAL},
        folder_configs={"mixtral window": MIXTRAL | {"sliding_window": 64}},
        models={"mixtral": Model("llama2", LLAMA2 | {"model_type": "mixtral", "num_local_experts": 4})},
        refused_files=[("mixtral", "expert_weights_scale", 2.5, "scaled expert weights")],
    ),
}
