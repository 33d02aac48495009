"""SmolLM3."""

from .common import GROUPED, YARN, Family, Model

FAMILIES = {
    "smollm3": Family(
        configs={
            "smollm3": {"model_type": "smollm3", "num_hidden_layers": 5},
            "smollm3 yarn": {"model_type": "smollm3", "no_rope_layer_interval": 2, "rope_scaling": YARN},
            "smollm3 listed": {
                "model_type": "smollm3",
                "no_rope_layers": [0, 1],
                "tie_word_embeddings": False,
            },
        },
        folder_configs={
            "smollm3 window": {
                "model_type": "smollm3",
                "no_rope_layers": [1, 0, 0],
                "use_sliding_window": True,
                "sliding_window": 20,
                "layer_types": ["full_attention", "sliding_attention"],
            }
        },
        models={
            "smollm3": Model(
                "HuggingFaceTB/SmolLM3-3B@fcdab600285a1a9288ed2b08a38e2499bb9cca79",
                GROUPED | {"model_type": "smollm3", "num_hidden_layers": 5},
                # Without /system_override, the template writes today's date.
                systems=("Be brief. /system_override /think", "Be brief. /system_override /no_think"),
            )
        },
        refused_folders=[
            ("smollm3", {"no_rope_layers": [1, 0]}, "no_rope_layers to have a 0 or a 1 for each"),
            ("smollm3 listed", {"no_rope_layers": [1, 3]}, "no_rope_layers to have a 0 or a 1 for each"),
            ("smollm3", {"use_sliding_window": True, "sliding_window": 8}, "use_sliding_window true"),
        ],
        refused_files=[("smollm3", "attention.rope_pattern", [True], "a flag for each of the 5 layers")],
    ),
}
