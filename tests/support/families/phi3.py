"""Phi-3 and Phi-4."""

from .common import LLAMA2, ORIGINAL, TEXT, Family, Model

FACTORS = {
    "short_factor": [1 + i / 23 for i in range(24)],
    "long_factor": [1.2 + 7.8 * i / 23 for i in range(24)],
}
PARTIAL_FACTORS = {name: factors[:18] for name, factors in FACTORS.items()}
ORIGINAL_CONTEXT = 256  # the least that llama.cpp gives a sequence
LONGROPE = LLAMA2 | {
    "model_type": "phi3",
    "original_max_position_embeddings": ORIGINAL_CONTEXT,
    "rope_scaling": {
        "type": "longrope",
        "short_factor": [1 + i / 16 for i in range(16)],
        "long_factor": [1.5 + i for i in range(16)],
    },
}

FAMILIES = {
    "phi3": Family(
        configs={
            "phi3": {"model_type": "phi3", "num_attention_heads": 2, "sliding_window": 33},
            "phi3 partial": {
                "model_type": "phi3",
                "partial_rotary_factor": 0.75,
                "tie_word_embeddings": True,
            },
            "phi3 long": {
                "model_type": "phi3",
                ORIGINAL: 64,
                "rope_scaling": {"type": "longrope", **FACTORS},
            },
            "phi4 mini": {
                "model_type": "phi3",
                "partial_rotary_factor": 0.75,
                ORIGINAL: 64,
                "rope_scaling": {"type": "longrope", **PARTIAL_FACTORS},
            },
        },
        folder_configs={
            "phi3 short": {
                "model_type": "phi3",
                ORIGINAL: 512,
                "rope_scaling": {"type": "su", "factor": 32.0, **FACTORS},
            }
        },
        models={
            "phi3": Model("llama2", LLAMA2 | {"model_type": "phi3"}),
            "phi3 short text": Model("llama2", LONGROPE),
            "phi3 long text": Model("llama2", LONGROPE, text=TEXT * 8),
        },
        refused_folders=[
            ("phi3", {"model_type": "gemma2"}, "gemma2; supported: llama, mistral, mixtral, qwen2, qwen3"),
            (
                "phi3",
                {"rope_scaling": {"type": "linear", "factor": 2}},
                "linear; supported: default, longrope",
            ),
            (
                "phi3 long",
                {"rope_scaling": {"type": "su", "long_factor": [1]}},
                "long_factor to be 24 positive numbers",
            ),
            ("phi3 long", {"partial_rotary_factor": 2}, "cannot rotate 96"),
        ],
    ),
}
