"""GPT-2."""

from .common import Family, Model

FAMILIES = {
    "gpt2": Family(
        models={"gpt2": Model("openai-community/gpt2", {"model_type": "gpt2", "n_ctx": 1024})},
    ),
}
