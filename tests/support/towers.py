"""Small models with vision towers, which run_towers.py makes for test_towers.py."""

from dataclasses import dataclass, field

import families

SIZES = {"wide": (400, 240), "tall": (31, 77), "sliver": (700, 4)}
CASES = [["wide"], ["tall", "sliver"]]
QUESTION = "What is this? It is a question that is long enough to depend on where its rows lie."
WIDTH = 64

# Each has what a template writes for a picture, and what then stands before its rows, for each, and after.
QWEN = "<|vision_start|><|image_pad|><|vision_end|>", ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
GEMMA3 = "<start_of_image>", ("\n\n<start_of_image>", "<image_soft_token>", "<end_of_image>\n\n")
GEMMA4 = "<|image|>", ("<|image>", "<|image|>", "<image|>")
MARKERS = [marker.strip() for _, spelling in (QWEN, GEMMA3, GEMMA4) for marker in spelling]


@dataclass
class Model:
    config: dict
    written: str
    spelling: tuple
    processor: str
    settings: dict = field(default_factory=dict)
    is_converted: bool = True  # an mmproj file has no settings, so the processor's must be the published ones
    flags: tuple = ()

    def template(self):
        part = f"{{{{ '{self.written}' if part.type == 'image' else part.text }}}}"
        return (
            f"<bos>{{% for m in messages %}}{{% for part in m.content %}}{part}{{% endfor %}}{{% endfor %}}"
        )


def config(model_type, text, vision, **others):
    text = families.common.COMMON | {"hidden_size": WIDTH, "max_position_embeddings": 2048} | text
    text = {key: value for key, value in text.items() if key != "model_type"} | {"intermediate_size": 96}
    return {"model_type": model_type, "text_config": text, "vision_config": vision} | others


def qwen(model_type, text, vision, settings, **options):
    usual = {"depth": 1, "hidden_size": 64, "intermediate_size": 80, "num_heads": 2, "out_hidden_size": WIDTH}
    vision = usual | {"num_position_embeddings": 49, "deepstack_visual_indexes": []} | vision
    published = {"patch_size": 16, "size": {"shortest_edge": 65536, "longest_edge": 16777216}}
    return Model(
        config(model_type, text, vision), *QWEN, "Qwen2VLImageProcessorPil", published | settings, **options
    )


def gemma4(model_type, text, vision, **others):
    return Model(config(model_type, text, vision, **others), *GEMMA4, "Gemma4ImageProcessorPil")


ROTATION = {
    "rope_parameters": {"rope_theta": 100.0, "mrope_section": [12, 10, 10], "mrope_interleaved": True}
}
QWEN3 = {"head_dim": 64, "num_hidden_layers": 3} | ROTATION
HYBRID = {"linear_num_key_heads": 1, "linear_num_value_heads": 2}
HYBRID |= {"rope_parameters": families.qwen_hybrids.QWEN3_5["rope_parameters"] | {"rope_theta": 100.0}}
EXPERTS = {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
HEADS_OF_72 = {"hidden_size": 144, "num_heads": 2}
SIGLIP = {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 2}
GEMMA4_TOWER = {"intermediate_size": 96, "num_hidden_layers": 1, "position_embedding_size": 840}
SEEN_WHOLE = {"use_bidirectional_attention": "vision"}
NARROW = {"head_dim": 32, "global_head_dim": 64}

MODELS = {
    "qwen3-vl": qwen("qwen3_vl", QWEN3, {"depth": 3, "deepstack_visual_indexes": [0, 1]}, {}),
    "qwen3-vl-moe": qwen("qwen3_vl_moe", QWEN3 | EXPERTS, {"deepstack_visual_indexes": [0]}, {}),
    "qwen3.5": qwen("qwen3_5", families.qwen_hybrids.QWEN3_5 | HYBRID, HEADS_OF_72, {}, flags=("--no-mtp",)),
    "qwen4": qwen(
        "qwen4_exp",
        families.qwen_hybrids.QWEN4_MOE
        | HYBRID
        | {"indexer_budget": 32, "ple_embed_dim": 64, "heads_per_ngram": 1},
        {},
        {"size": {"shortest_edge": 4096, "longest_edge": 50000}, "resample": 2},
        is_converted=False,
    ),
    "gemma3": Model(
        config(
            "gemma3",
            families.gemma.GEMMA3 | {"num_hidden_layers": 6, "sliding_window": 70},
            SIGLIP | {"image_size": 96, "patch_size": 4, "vision_use_head": False},
            mm_tokens_per_image=64,
        ),
        *GEMMA3,
        "Gemma3ImageProcessorPil",
        {"size": {"height": 96, "width": 96}, "image_seq_length": 64},
    ),
    "gemma4-e": gemma4(
        "gemma4",
        families.gemma.GEMMA4_E | NARROW,
        GEMMA4_TOWER
        | {"hidden_size": 48, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
        | {"use_clipped_linears": True},
    ),
    "gemma4": gemma4(
        "gemma4",
        families.gemma.GEMMA4_LARGE | NARROW | SEEN_WHOLE | {"sliding_window": 100},
        GEMMA4_TOWER
        | {"hidden_size": 72, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 24}
        | {"standardize": True},
    ),
    "gemma4-unified": gemma4(
        "gemma4_unified",
        families.gemma.GEMMA4_LARGE | NARROW | SEEN_WHOLE,
        {"mm_embed_dim": WIDTH, "output_proj_dims": WIDTH, "mm_posemb_size": 280},
        audio_config={"audio_embed_dim": 32},
    ),
}
