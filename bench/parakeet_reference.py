"""Prints what a Parakeet of transformers makes of 16 kHz WAV files in f32, as a line of JSON for each.

Usage: parakeet_reference.py FOLDER CLIP...
"""

import importlib
import itertools
import json
import sys
import warnings
import wave
from pathlib import Path
from typing import Any

import numpy as np

torch: Any = importlib.import_module("torch")
transformers: Any = importlib.import_module("transformers")
tokenizers: Any = importlib.import_module("tokenizers")

NEAR_TIE = 0.02


def samples_of(clip: Path) -> Any:
    with wave.open(str(clip)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def features_of(model: Any, clip: Path) -> Any:
    extractor = transformers.ParakeetFeatureExtractor(model.config.encoder_config.num_mel_bins)
    return extractor(samples_of(clip), sampling_rate=16000, return_tensors="pt").to(model.dtype)


def ctc_steps(model: Any, features: Any) -> list[tuple[int | None, int, Any]]:
    """Each step's token, if it gives one, with its row and its logits."""
    output = model.generate(**features, return_dict_in_generate=True)
    ids, blank = output.sequences[0].tolist(), model.config.pad_token_id
    tokens = [None if token in (blank, last) else token for last, token in itertools.pairwise([blank, *ids])]
    return [(token, row, output.logits[0, row]) for row, token in enumerate(tokens)]


def transducer_steps(model: Any, features: Any) -> list[tuple[int | None, int, Any]]:
    logits = list[Any]()
    with model.joint.register_forward_hook(lambda _, __, output: logits.append(output.flatten().clone())):
        output = model.generate(**features)
    ids, rows = output.sequences[0, 1:].tolist(), output.durations[0].cumsum(0)[:-1].tolist()
    tokens = [None if token == model.config.blank_token_id else token for token in ids]
    return list(zip(tokens, rows, logits, strict=True))


def is_near_tie(logits: Any) -> bool:
    return len(logits) > 1 and float(-logits.topk(2).values.diff()) < NEAR_TIE


def transcribe(model: Any, tokenizer: Any, clip: Path) -> dict[str, Any]:
    """`ties` has the number of tokens before each step that rounding could decide."""
    search = ctc_steps if model.config.model_type == "parakeet_ctc" else transducer_steps
    ids, ties, words = list[int](), list[int](), list[dict[str, float]]()
    for token, row, all_logits in search(model, features_of(model, clip)):
        logits, durations = all_logits.tensor_split([model.config.vocab_size])
        if is_near_tie(logits) or is_near_tie(durations):
            ties.append(len(ids))
        if token is None:
            continue
        if not words or tokenizer.id_to_token(token).startswith("▁"):
            words.append({"first_token": len(ids), "start": row * 80 / 1000, "probability": 1})
        words[-1]["probability"] *= float(logits.softmax(-1)[token])
        ids.append(token)
    return {"tokens": ids, "text": tokenizer.decode(ids), "words": words, "ties": ties}


def load(folder: Path) -> tuple[Any, Any]:
    kind = getattr(transformers, transformers.AutoConfig.from_pretrained(folder).architectures[0])
    model = kind.from_pretrained(folder, dtype=torch.float32).eval()
    return model, tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def set_up() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    warnings.filterwarnings("ignore", ".*max_length")
    torch.set_grad_enabled(False)


if __name__ == "__main__":
    set_up()
    loaded = load(Path(sys.argv[1]))
    for name in sys.argv[2:]:
        print(json.dumps(transcribe(*loaded, Path(name))), flush=True)
