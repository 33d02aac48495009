"""gpt-oss."""

from .common import ORIGINAL, QWEN, UNTIED, Family, Model

GPT_OSS = {
    "model_type": "gpt_oss",
    "head_dim": 64,
    "intermediate_size": 96,
    "num_local_experts": 8,
    "num_experts_per_tok": 4,
    "sliding_window": 20,
    "rope_theta": 150000.0,
    "rope_scaling": {"rope_type": "yarn", "factor": 4.0, ORIGINAL: 128, "truncate": False},
}

FAMILIES = {
    "gpt_oss": Family(
        configs={"gpt-oss": GPT_OSS},
        # llama.cpp rounds YaRN's ramp, whatever the config says.
        models={
            "gpt-oss": Model(
                "qwen",
                QWEN
                | GPT_OSS
                | UNTIED
                | {
                    "rope_scaling": {"rope_type": "default"},
                    "num_local_experts": 4,
                    "intermediate_size": 512,
                },
            )
        },
        refused_folders=[
            ("gpt-oss", {"swiglu_limit": 10.0}, "swiglu_limit 10"),
            ("gpt-oss", {"intermediate_size": 64}, "gate_up_proj does not fit"),
        ],
    ),
}
