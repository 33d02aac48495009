"""The one table of text families, with an entry for each folder of src/model/families that has a text model.

test_architectures.py compares its configs with transformers, and test_llama_cpp.py takes its models through
llama.cpp's converter and programs.
"""

import embedding_texts

from . import deepseek2, encoders, gemma, gpt2, gpt_oss, llama, phi3, qwen, qwen_hybrids, smollm3

TEXTS = [
    "cat",
    "How do I reset my password?",
    "Party time 🎉 at 10:30pm, $4.99 each!",
    embedding_texts.SENTENCE.strip(),
]
PASSAGES = [passage for passage in embedding_texts.PASSAGES if 0 < len(passage) < 100]
# Among so few tokens, a random MTP head is often right.
MTP_PROMPT, MTP_TOKENS, MTP_LENGTH = [9, 300, 41, 7, 200], [11, 12, 13], 63
MTP_FLAGS = [
    f"--tokens={','.join(map(str, MTP_PROMPT))}",
    *("--temp", 0, "--draft", 2, "--dump", "-t", 1, "-n", MTP_LENGTH - len(MTP_PROMPT)),
    *(f"--logit-bias={token}+90" for token in MTP_TOKENS),
]

PARTS = [llama, qwen, qwen_hybrids, phi3, gemma, gpt_oss, deepseek2, smollm3, gpt2, encoders]
FAMILIES = {name: family for part in PARTS for name, family in part.FAMILIES.items()}

CONVERTED = {name: config for family in FAMILIES.values() for name, config in family.configs.items()}
CONFIGS = CONVERTED | {
    name: config for family in FAMILIES.values() for name, config in family.folder_configs.items()
}
REFUSED_FOLDERS = [case for family in FAMILIES.values() for case in family.refused_folders]
REFUSED_FILES = [case for family in FAMILIES.values() for case in family.refused_files]

MODELS = {name: model for family in FAMILIES.values() for name, model in family.models.items()}
EMBEDDERS = {name: model for name, model in MODELS.items() if model.kind == "AutoModel"}
CROSS_ENCODERS = {
    name: model
    for name, model in MODELS.items()
    if model.kind.endswith("Classification") or model.pair_template
}
DECODERS = {name: model for name, model in MODELS.items() if name not in EMBEDDERS | CROSS_ENCODERS}
