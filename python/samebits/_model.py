"""A loaded model, of any kind."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _arguments as check
from . import _batches as batches
from . import _structs as structs
from ._arguments import FloatArray, Path, TokenIds
from ._batches import Batch, Column, Series
from ._device import Closing
from ._embedding import Embedder, Embedding, Framing, Ranked
from ._errors import ArgumentError, Error
from ._files import Bytes, locate, open_file
from ._generation import NO_DRAFTS, Generator, Reporting, Sampling, warning_if_cut
from ._hub import find
from ._image import Diffuser, Drawing, Pixels
from ._jobs import Call, Crew, Job, then
from ._library import library
from ._loras import Loras, lora_fields
from ._pictures import Bitmaps, Picture, sources_of
from ._placement import placement_fields
from ._progress import Progress
from ._reply import ChatEncoder, Piece, Reply, Replying, piece_of, reply_of
from ._sequence import Completion, Tell
from ._sequence import Sequence as Generation
from ._speech import Audio, Listening, LiveText, Segment, Transcriber
from ._tokenizer import ENCODE_NO_SPECIAL, ENCODE_PLAIN_TEXT, Conversation, Messages, Templating, Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt = str | TokenIds
Prompts = list[str] | list[list[int]] | list[Prompt] | tuple[str, ...] | NDArray[np.str_] | Series
Conversations = Sequence[Messages] | Column
Texts = Sequence[str] | Column
Audios = list[str] | list[bytes] | list[Any] | tuple[Audio, ...] | Column
Result = TypeVar("Result")
Part = TypeVar("Part")

KINDS = ("unknown", "text", "embedding", "reranking", "speech", "image_transformer", "image_vae")
ROPE_SCALINGS = (None, "none", "linear", "yarn")
CACHE_TYPES = (None, "f16", "q8")
# So many async calls of single texts fill a step of an embedding model.
MOST_EMBEDDING_CALLS = 1024


class Model(Closing):
    """A text, speech or image model on a device. Any threads and event loops may use it.

    A method whose name starts with `a` is the async form of another.
    docs/reference/python.md has the options.
    """

    def __init__(
        self,
        model: Path | Bytes,
        device: str = "auto",
        *,
        revision: str | None = None,
        threads: int | None = None,
        isa: str | None = None,
        split: Sequence[float] | None = None,
        device_memory: int | None = None,
        gpu_layers: int | None = None,
        cpu_moe: bool | int = False,
        stream_rows: int | None = None,
        expert_cache: int | None = None,
        batch_rows: int | None = None,
        context: int | None = None,
        sequences: int = 32,
        cache_tokens: int | None = None,
        cache_type: str | None = None,
        draft_tokens: int | None = None,
        draft_model: Path | None = None,
        chat_template: str | None = None,
        rope_scaling: str | None = None,
        rope_scale: float | None = None,
        yarn_orig_ctx: int | None = None,
        model_sampling: bool = True,
        mmproj: Path | Literal[False] | None = None,
        image_min_tokens: int | None = None,
        image_max_tokens: int | None = None,
        lora: Loras | None = None,
        batch_windows: int | None = None,
        low_memory: bool = False,
        text_encoder: Path | None = None,
        vae: Path | None = None,
    ) -> None:
        super().__init__()
        self._parts: dict[type, Any] = {}
        self._threads = threads
        self._settings = structs.SessionOptions(
            context=context,
            sequences=check.integer("sequences", sequences, low=1),
            batch_rows=batch_rows,
            cache_tokens=cache_tokens,
            draft_tokens=draft_tokens,
        )
        if draft_tokens == 0:
            self._settings.draft_tokens = NO_DRAFTS
        loras = lora_fields(lora)
        self._options = structs.ModelOptions(
            **loras,
            rope_scaling=check.choice("rope_scaling", rope_scaling, ROPE_SCALINGS),
            rope_scale=rope_scale,
            cache_type=check.choice("cache_type", cache_type, CACHE_TYPES),
            yarn_original_context=yarn_orig_ctx,
            image_min_tokens=image_min_tokens,
            image_max_tokens=image_max_tokens,
            ignore_sampling=not check.switch("model_sampling", model_sampling),
            mmproj=None if mmproj is None or mmproj is False else os.fsencode(find(mmproj).path),
        )
        placement = placement_fields(split, device_memory, gpu_layers, cpu_moe, stream_rows, expert_cache)
        if gpu_layers == 0:
            device, placement = "cpu", {}
        if mmproj is None and not isinstance(model, Bytes):
            (model, tower), revision = find(model, revision, with_mmproj=True), None
            if tower:
                self._options.mmproj = tower
        source = locate(model, revision)
        self.path = source if isinstance(source, str) else "the model in memory"
        pieces = {"text_encoder": text_encoder, "vae": vae}
        paths = {name: os.fsencode(find(piece).path) for name, piece in pieces.items() if piece is not None}
        path = os.fsencode(self.path)
        draft = None if draft_model is None else find(draft_model).path
        if paths and not isinstance(source, str):
            check.refuse("model", "a path when it is part of a pipeline", model)

        def load() -> None:
            self._device.open(device, isa, threads, **placement)
            is_folder = library.is_pipeline(path)
            if is_folder or paths:
                paths["folder" if is_folder else "transformer"] = path
                options = structs.DiffuserOptions(
                    batch_rows=batch_rows, low_memory=low_memory, **paths, **loras
                )
                self._add("image", Diffuser(self._device, options))
                return
            self._file = open_file(self._device, source)
            kind = KINDS[library.file_kind(self._file)]
            if kind.startswith("image"):
                raise Error(f"{self.path} is one part of a pipeline; load its folder, or all three parts")
            if kind == "speech" and loras["lora_count"]:
                raise Error("LoRA adapters are for text and image models", "unsupported")
            if kind == "speech":
                self._add(kind, Transcriber(self._device, self._file, batch_windows))
            else:
                self._load_text(kind, chat_template, draft)

        try:
            self._device.run_aside(load)
        except Exception:
            self.close()
            raise

    def _load_text(self, kind: str, chat_template: str | None, draft: str | None) -> None:
        device = self._device
        self._weights = device.create("model_load_with", self._file, device.handle, self._options)
        tokenizer = Tokenizer(device, self._file, self._weights, chat_template)
        drafter = None
        if draft is not None:
            options = structs.ModelOptions(ignore_sampling=True)
            drafter = device.create("model_load_with", open_file(device, draft), device.handle, options)
        generator = Generator(device, self._weights, tokenizer, self._settings, drafter)
        embedder = Embedder(device, self._weights, tokenizer, self._settings.batch_rows)
        self._add(kind, tokenizer, generator, embedder)

    def _add(self, kind: str, *parts: object) -> None:
        self.kind = kind
        is_embedder = kind in ("embedding", "reranking")
        self._crew = Crew(self._device, MOST_EMBEDDING_CALLS if is_embedder else 2 * self._settings.sequences)
        self._parts = {type(part): part for part in parts}

    def _part(self, kind: type[Part], action: str) -> Part:
        part: Part | None = self._parts.get(kind)
        if part is None:
            raise Error(f"{self.path} is a model for {self.kind}, and cannot {action}", "unsupported")
        return part

    def __repr__(self) -> str:
        return f"<samebits.Model {self.path!r} on {self.device}>"

    @cached_property
    def hash(self) -> str:
        """The model's hash, as `model_hash` gives it."""
        if self.kind == "image":
            raise Error("a pipeline has a hash for each part; its PNG files carry them", "unsupported")
        digest = structs.Hash()
        self._device.run_aside(library.file_hash, self._file, self._threads or 0, digest)
        return digest.hex.decode()

    @property
    def sampling(self) -> dict[str, float]:
        """The settings that the model states, which are the defaults of `generate` and `chat`."""
        generator = self._part(Generator, "sample")
        return dict(self._device.run(lambda: generator.stated))

    def tokenize(self, text: str | bytes, *, add_special: bool = True, plain_text: bool = False) -> list[int]:
        """With `plain_text`, the spelling of a control token stays text."""
        flags = ENCODE_NO_SPECIAL * (not check.switch("add_special", add_special))
        flags |= ENCODE_PLAIN_TEXT * check.switch("plain_text", plain_text)
        return self._device.run(self._part(Tokenizer, "tokenize").encode, check.utf8("text", text), flags)

    def detokenize(self, tokens: TokenIds) -> str:
        """The text that the tokens add when they are generated. Control tokens add none."""
        ids = check.token_ids("tokens", tokens).tolist()
        return self._device.run(self._part(Tokenizer, "detokenize").decode, ids)

    def logits(self, prompt: Prompt) -> FloatArray:
        """f32 [tokens][vocabulary]."""
        return self._part(Generator, "give logits").logits(prompt)

    def _call(self, label: str, job: Job[Result]) -> Call[Result]:
        return Call(job, label, self._crew, self)

    def _continuations(
        self, batch: Batch, options: Mapping[str, Any], tell: Tell | None = None
    ) -> Job[list[Completion]]:
        generator = self._part(Generator, "generate")
        return generator.job(batch, options, generator.encode, Generation.completion, tell)

    def _generate(self, prompt: object, options: Sampling) -> Call[str | list[str]]:
        check.known_options(options, Sampling)
        batch = batches.of_prompts(prompt)
        job = warning_if_cut(self._continuations(batch, options))
        return self._call("generate", then(job, lambda done: batch.shaped([each.text for each in done])))

    @overload
    def generate(
        self, prompt: Prompts, *, progress: Progress = ..., **options: Unpack[Sampling]
    ) -> list[str]: ...
    @overload
    def generate(self, prompt: Prompt, *, progress: Progress = ..., **options: Unpack[Sampling]) -> str: ...
    def generate(self, prompt: Any, *, progress: Progress = None, **options: Unpack[Sampling]) -> Any:
        """Continues a text or token ids, without a chat template. A list of prompts runs as a batch."""
        return self._generate(prompt, options).finish(progress)

    @overload
    async def agenerate(
        self, prompt: Prompts, *, progress: Progress = ..., **options: Unpack[Sampling]
    ) -> list[str]: ...
    @overload
    async def agenerate(
        self, prompt: Prompt, *, progress: Progress = ..., **options: Unpack[Sampling]
    ) -> str: ...
    async def agenerate(self, prompt: Any, *, progress: Progress = None, **options: Unpack[Sampling]) -> Any:
        return await self._generate(prompt, options).afinish(progress)

    def _complete(self, prompt: object, options: Reporting) -> Call[Completion | list[Completion]]:
        check.known_options(options, Reporting)
        batch = batches.of_prompts(prompt)
        return self._call("complete", then(self._continuations(batch, options), batch.shaped))

    @overload
    def complete(
        self, prompt: Prompts, *, progress: Progress = ..., **options: Unpack[Reporting]
    ) -> list[Completion]: ...
    @overload
    def complete(
        self, prompt: Prompt, *, progress: Progress = ..., **options: Unpack[Reporting]
    ) -> Completion: ...
    def complete(self, prompt: Any, *, progress: Progress = None, **options: Unpack[Reporting]) -> Any:
        """As `generate`, with the tokens, the seed and, on request, log-probabilities and a receipt."""
        return self._complete(prompt, options).finish(progress)

    @overload
    async def acomplete(
        self, prompt: Prompts, *, progress: Progress = ..., **options: Unpack[Reporting]
    ) -> list[Completion]: ...
    @overload
    async def acomplete(
        self, prompt: Prompt, *, progress: Progress = ..., **options: Unpack[Reporting]
    ) -> Completion: ...
    async def acomplete(self, prompt: Any, *, progress: Progress = None, **options: Unpack[Reporting]) -> Any:
        return await self._complete(prompt, options).afinish(progress)

    def _stream(self, prompt: Prompt, options: Sampling, pieces: deque[str]) -> Call[object]:
        check.known_options(options, Sampling)
        job = self._continuations(Batch([prompt], None), options, lambda text, *_: pieces.append(text))
        return self._call("stream", warning_if_cut(job))

    def stream(self, prompt: Prompt, **options: Unpack[Sampling]) -> Iterator[str]:
        """Yields what `generate` returns, in whole characters. Leaving it cancels the rest."""
        pieces: deque[str] = deque()
        return self._stream(prompt, options, pieces).stream(pieces)

    def astream(self, prompt: Prompt, **options: Unpack[Sampling]) -> AsyncIterator[str]:
        pieces: deque[str] = deque()
        return self._stream(prompt, options, pieces).astream(pieces)

    def chat_prompt(self, messages: Messages, **options: Unpack[Templating]) -> list[int]:
        """The tokens of a conversation in OpenAI's form. A string is one message from the user."""
        return self._device.run(self._part(Tokenizer, "chat").encode_chat, messages, options).tokens

    def _replies(self, batch: Batch, options: Replying, tell: Tell | None = None) -> Job[list[Reply]]:
        check.known_options(options, Replying)
        encode = ChatEncoder(self._part(Tokenizer, "chat"), options)
        return warning_if_cut(self._part(Generator, "chat").job(batch, options, encode, reply_of, tell))

    def _chat(self, messages: object, options: Replying) -> Call[Reply | list[Reply]]:
        batch = batches.of_conversations(messages)
        return self._call("chat", then(self._replies(batch, options), batch.shaped))

    def _stream_chat(self, messages: object, options: Replying, pieces: deque[Piece]) -> Call[None]:
        if batches.of_conversations(messages).name:
            raise ArgumentError("a stream takes one conversation: a string, or a list of messages")
        batch = Batch([Conversation.of(messages, options.get("images"))], None)
        job = self._replies(batch, options, lambda *parts: pieces.append(piece_of(*parts)))
        return self._call("chat", then(job, lambda done: pieces.append(piece_of("", reply=done[0]))))

    @overload
    def chat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[Replying]
    ) -> Iterator[Piece]: ...
    @overload
    def chat(  # type: ignore[overload-overlap]
        self,
        messages: Messages,
        *,
        stream: Literal[False] = ...,
        progress: Progress = ...,
        **options: Unpack[Replying],
    ) -> Reply: ...
    @overload
    def chat(
        self, messages: Conversations, *, progress: Progress = ..., **options: Unpack[Replying]
    ) -> list[Reply]: ...
    def chat(
        self, messages: Any, *, stream: bool = False, progress: Progress = None, **options: Unpack[Replying]
    ) -> Any:
        """The assistant's reply, through the chat template. A list of conversations runs as a batch."""
        if check.switch("stream", stream):
            pieces: deque[Piece] = deque()
            return self._stream_chat(messages, options, pieces).stream(pieces)
        return self._chat(messages, options).finish(progress)

    @overload
    async def achat(
        self, messages: Messages, *, stream: Literal[True], **options: Unpack[Replying]
    ) -> AsyncIterator[Piece]: ...
    @overload
    async def achat(  # type: ignore[overload-overlap]
        self,
        messages: Messages,
        *,
        stream: Literal[False] = ...,
        progress: Progress = ...,
        **options: Unpack[Replying],
    ) -> Reply: ...
    @overload
    async def achat(
        self, messages: Conversations, *, progress: Progress = ..., **options: Unpack[Replying]
    ) -> list[Reply]: ...
    async def achat(
        self, messages: Any, *, stream: bool = False, progress: Progress = None, **options: Unpack[Replying]
    ) -> Any:
        if check.switch("stream", stream):
            pieces: deque[Piece] = deque()
            return self._stream_chat(messages, options, pieces).astream(pieces)
        return await self._chat(messages, options).afinish(progress)

    def verify(self, receipt: Mapping[str, Any] | str, images: Sequence[Picture] | None = None) -> None:
        """Raises an Error with the status "mismatch" unless this model reproduces the receipt."""
        self._part(Generator, "verify a receipt")
        text = check.utf8("receipt", check.json_text("receipt", receipt))
        sources = sources_of(images)

        def replay() -> None:
            bitmaps = Bitmaps.of(self._device, sources)
            options = structs.VerifyOptions(batch_rows=self._settings.batch_rows, **bitmaps.fields())
            library.receipt_verify(self._weights, text, len(text), options, None)

        self._device.run_aside(replay)

    def _embed(self, texts: object, options: Embedding) -> Call[FloatArray]:
        check.known_options(options, Embedding)
        batch = batches.of_texts("texts", texts)
        job = self._part(Embedder, "embed").job(batch, None, options)
        return self._call("embed", job if batch.name else then(job, lambda vectors: vectors.reshape(-1)))

    def embed(
        self, texts: str | Texts, *, progress: Progress = None, **options: Unpack[Embedding]
    ) -> FloatArray:
        """f32 [texts][width], or [width] for one string."""
        return self._embed(texts, options).finish(progress)

    async def aembed(
        self, texts: str | Texts, *, progress: Progress = None, **options: Unpack[Embedding]
    ) -> FloatArray:
        return await self._embed(texts, options).afinish(progress)

    def _rerank(self, query: str, texts: object, top_k: int, options: Framing) -> Call[list[Ranked]]:
        check.known_options(options, Framing)
        most, batch = check.integer("top_k", top_k) or None, Batch(check.items("texts", texts), "texts")

        def ranked(vectors: FloatArray) -> list[Ranked]:
            scores = vectors[:, 0]
            return [Ranked(int(i), float(scores[i])) for i in np.argsort(-scores, kind="stable")[:most]]

        job = self._part(Embedder, "rerank").job(batch, check.utf8("query", query), options)
        return self._call("rerank", then(job, ranked))

    def rerank(
        self,
        query: str,
        texts: Texts,
        *,
        top_k: int = 0,
        progress: Progress = None,
        **options: Unpack[Framing],
    ) -> list[Ranked]:
        """A cross-encoder's scores, best first. A `top_k` of 0 keeps all."""
        return self._rerank(query, texts, top_k, options).finish(progress)

    async def arerank(
        self,
        query: str,
        texts: Texts,
        *,
        top_k: int = 0,
        progress: Progress = None,
        **options: Unpack[Framing],
    ) -> list[Ranked]:
        return await self._rerank(query, texts, top_k, options).afinish(progress)

    def _transcribe(self, audio: object, format: str, options: Listening) -> Call[str | list[str]]:
        batch = batches.of_recordings(audio)
        job = self._part(Transcriber, "transcribe").job(batch, format, options)
        return self._call(
            "transcribe",
            then(job, lambda done: batch.shaped([each.document.decode(errors="replace") for each in done])),
        )

    @overload
    def transcribe(
        self, audio: Audio, *, format: str = ..., progress: Progress = ..., **options: Unpack[Listening]
    ) -> str: ...
    @overload
    def transcribe(
        self, audio: Audios, *, format: str = ..., progress: Progress = ..., **options: Unpack[Listening]
    ) -> list[str]: ...
    def transcribe(
        self, audio: Any, *, format: str = "txt", progress: Progress = None, **options: Unpack[Listening]
    ) -> Any:
        """What the command prints for a path, the bytes of a file, or samples. A list runs as a batch."""
        return self._transcribe(audio, format, options).finish(progress)

    @overload
    async def atranscribe(
        self, audio: Audio, *, format: str = ..., progress: Progress = ..., **options: Unpack[Listening]
    ) -> str: ...
    @overload
    async def atranscribe(
        self, audio: Audios, *, format: str = ..., progress: Progress = ..., **options: Unpack[Listening]
    ) -> list[str]: ...
    async def atranscribe(
        self, audio: Any, *, format: str = "txt", progress: Progress = None, **options: Unpack[Listening]
    ) -> Any:
        return await self._transcribe(audio, format, options).afinish(progress)

    def _segments(self, audio: Audio, options: Listening) -> Call[list[Segment]]:
        job = self._part(Transcriber, "transcribe").job(Batch([audio], None), "txt", options)
        return self._call("transcribe", then(job, lambda done: done[0].segments))

    def segments(self, audio: Audio, **options: Unpack[Listening]) -> list[Segment]:
        """As `transcribe`, with times and tokens."""
        return self._segments(audio, options).finish()

    async def asegments(self, audio: Audio, **options: Unpack[Listening]) -> list[Segment]:
        return await self._segments(audio, options).afinish()

    def listen(self, chunks: Iterable[NDArray[Any]], **options: Unpack[Listening]) -> Iterator[LiveText]:
        """Transcribes samples as they are spoken, and tells whenever the text changes."""
        transcriber, recording, partial = self._part(Transcriber, "transcribe"), None, ""
        try:
            for chunk in chunks:
                recording = recording or self._call("listen", transcriber.start_live(chunk, options)).finish()
                news = self._call("listen", transcriber.hear(recording, chunk)).finish()
                if news.segments or news.partial != partial:
                    partial = news.partial
                    yield news
            if recording:
                yield self._call("listen", transcriber.hear(recording, None)).finish()
        finally:
            if recording:
                recording.drop()

    def _image(self, prompt: object, output: object, options: Drawing) -> Call[Pixels | list[Pixels]]:
        batch, output = batches.of_texts("prompts", prompt), check.listed(output)
        outputs = output if isinstance(output, list | tuple) else [output]
        paths = None if output is None else [check.path("output", path) for path in outputs]
        job = self._part(Diffuser, "make pictures").job(batch, paths, options)
        return self._call("image", then(job, batch.shaped))

    @overload
    def image(
        self, prompt: str, *, output: Path | None = ..., progress: Progress = ..., **options: Unpack[Drawing]
    ) -> Pixels: ...
    @overload
    def image(
        self,
        prompt: list[str] | tuple[str, ...] | Column,
        *,
        output: Sequence[Path] | None = ...,
        progress: Progress = ...,
        **options: Unpack[Drawing],
    ) -> list[Pixels]: ...
    def image(
        self, prompt: Any, *, output: Any = None, progress: Progress = None, **options: Unpack[Drawing]
    ) -> Any:
        """uint8 [height][width][3]. `output` also saves a PNG file that carries its parameters."""
        return self._image(prompt, output, options).finish(progress)

    @overload
    async def aimage(
        self, prompt: str, *, output: Path | None = ..., progress: Progress = ..., **options: Unpack[Drawing]
    ) -> Pixels: ...
    @overload
    async def aimage(
        self,
        prompt: list[str] | tuple[str, ...] | Column,
        *,
        output: Sequence[Path] | None = ...,
        progress: Progress = ...,
        **options: Unpack[Drawing],
    ) -> list[Pixels]: ...
    async def aimage(
        self, prompt: Any, *, output: Any = None, progress: Progress = None, **options: Unpack[Drawing]
    ) -> Any:
        return await self._image(prompt, output, options).afinish(progress)


load = Model
