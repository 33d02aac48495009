"""Vectors for texts, and scores for pairs."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np

from . import _arguments as check
from . import _structs as structs
from ._arguments import FloatArray
from ._device import Device, Handle
from ._errors import ArgumentError
from ._library import library
from ._tokenizer import Tokenizer

POOLINGS = (None, "mean", "cls", "last")
NORMALIZATIONS = (None, False, True)

# Few steps are then left short, and other threads still get their turn.
STEPS_PER_CALL = 8


class Framing(TypedDict, total=False):
    """The model's own files give the defaults."""

    max_tokens: int | None
    prompt_name: str | None
    prefix: str | None


class Embedding(Framing, total=False):
    pooling: str | None
    normalize: bool | None


class Ranked(NamedTuple):
    index: int  # type: ignore[assignment]
    score: float


class Embedder:
    def __init__(self, device: Device, model: Handle, tokenizer: Tokenizer, batch_rows: int | None) -> None:
        self._device = device
        self._model = model
        self._tokenizer = tokenizer
        self._batch_rows = batch_rows
        self._latest: tuple[bytes, Handle] | None = None

    def _open(self, options: Mapping[str, Any]) -> tuple[Handle, structs.EmbedderInfo]:
        normalize = options.get("normalize")
        wanted = structs.EmbedderOptions(
            pooling=check.choice("pooling", options.get("pooling"), POOLINGS),
            normalization=NORMALIZATIONS.index(
                None if normalize is None else check.switch("normalize", normalize)
            ),
            max_tokens=options.get("max_tokens"),
            batch_rows=self._batch_rows,
        )
        if self._latest is None or self._latest[0] != bytes(wanted):
            handle = self._device.create(library.embedder_create, library.embedder_free, self._model, wanted)
            self._latest = (bytes(wanted), handle)
        info = structs.EmbedderInfo()
        library.embedder_get_info(self._latest[1], info)
        return self._latest[1], info

    def vectors(self, texts: list[bytes], query: bytes | None, options: Mapping[str, Any]) -> FloatArray:
        embedder, info = self._device.run(self._open, options)
        if info.scores_pairs and query is None:
            raise ArgumentError("this model is a cross-encoder, which scores pairs; use rerank")
        if not info.scores_pairs and query is not None:
            raise ArgumentError("this model is no cross-encoder; use one, or embed")
        source = structs.EmbedText(prompt_name=options.get("prompt_name"), prefix=options.get("prefix"))
        vectors = np.empty((len(texts), info.width), np.float32)
        cut: list[int] = []

        def embed_from(first: int) -> int:
            inputs = (structs.EmbedInput * min(len(texts) - first, info.batch_rows))()
            count = rows = 0
            try:
                while count < len(inputs) and rows < STEPS_PER_CALL * info.batch_rows:
                    text, encoded = texts[first + count], inputs[count]
                    if query is None:
                        source.text, source.length = text, len(text)
                    else:
                        source.text, source.length = query, len(query)
                        source.second, source.second_length = text, len(text)
                    library.embedder_encode(embedder, self._tokenizer.handle, source, encoded)
                    if encoded.cut_tokens:
                        cut.append(first + count)
                    count, rows = count + 1, rows + encoded.token_count
                library.embedder_run(embedder, inputs, count, vectors[first:].ctypes.data)
            finally:
                for encoded in inputs[:count]:
                    library.free(encoded.tokens)
            return first + count

        # Starting a thread would add to the latency of a single query.
        run = self._device.run if len(texts) == 1 else self._device.run_aside
        done = 0
        while done < len(texts):
            done = run(embed_from, done)
        if cut:
            warnings.warn(
                f"cut {len(cut)} of {len(texts)} texts to the limit of {info.max_tokens} tokens, "
                f"first at index {cut[0]}; see max_tokens",
                stacklevel=3,
            )
        return vectors
