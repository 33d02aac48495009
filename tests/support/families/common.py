"""The form of an entry, and the parts of configs and models that several families use."""

from dataclasses import dataclass, field

TEXT = "The river's 2 banks,\nat Kantō 東京: for (i = 0; i < 1024; i++) 🎉"


@dataclass
class Model:
    """It is small and random but has a real tokenizer, or without a config it is all real."""

    source: str  # a repository, or one of the tokenizers that run_families.py makes
    config: dict = field(default_factory=dict)  # beside SIZES
    kind: str = "AutoModelForCausalLM"
    pooling: str = ""
    flags: tuple = ()  # for the converter
    text: str = TEXT
    has_mtp: bool = False
    pair_template: str = ""  # with which a decoder reranks
    systems: tuple = ()  # system messages with which to compare its chat template


@dataclass
class Family:
    """The names of configs and of models are unique in the whole table."""

    # These are beside COMMON, in the spelling of transformers 4, which most published configs have.
    configs: dict = field(default_factory=dict)
    # llama.cpp's converter leaves out what sets these apart, or needs a real tokenizer for them.
    folder_configs: dict = field(default_factory=dict)
    models: dict = field(default_factory=dict)
    # Each has a config's name, a change to it or a GGUF key with its value, and words of the error.
    refused_folders: list = field(default_factory=list)
    refused_files: list = field(default_factory=list)


ORIGINAL = "original_max_position_embeddings"
COMMON = {
    "vocab_size": 301,
    "hidden_size": 192,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "pad_token_id": 0,
    "eos_token_id": 2,
}
YARN = {"type": "yarn", "factor": 4.0, ORIGINAL: 128}
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": 1024,
}
GROUPED = {"num_key_value_heads": 1}
LLAMA2 = GROUPED | {"vocab_size": 32000, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
QWEN = GROUPED | {
    "vocab_size": 151936,
    "eos_token_id": 151643,
    "tie_word_embeddings": True,
    "rope_theta": 1e6,
}
UNTIED = {"tie_word_embeddings": False}
# llama.cpp's converter writes this prompt for every Qwen3-Reranker.
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
