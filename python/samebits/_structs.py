"""The structs of the public headers, field for field. A test compares the two."""

import ctypes
import inspect
from typing import Annotated, Any

import numpy as np

from . import _arguments as check

Bool = Annotated[bool, ctypes.c_bool]
Enum = Annotated[int, ctypes.c_uint]
Int32 = Annotated[int, ctypes.c_int32]
Int64 = Annotated[int, ctypes.c_int64]
UInt32 = Annotated[int, ctypes.c_uint32]
UInt64 = Annotated[int, ctypes.c_uint64]
Size = Annotated[int, ctypes.c_size_t]
Float = Annotated[float, ctypes.c_float]
Double = Annotated[float, ctypes.c_double]
Text = Annotated[bytes, ctypes.c_char_p]
Address = Annotated[int, ctypes.c_void_p]
Bytes = Annotated[Any, ctypes.POINTER(ctypes.c_char)]
Tokens = Annotated[Any, ctypes.POINTER(ctypes.c_int32)]

LogitsCallback = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
HubProgress = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint64] * 2)
Notice = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)


def _converted(name: str, kind: Any, value: Any) -> object:
    if kind is ctypes.c_bool:
        return check.switch(name, value)
    if kind is ctypes.c_float:
        return check.real(name, value)
    if kind is ctypes.c_char_p:
        return check.terminated(name, value)
    if kind is ctypes.c_void_p:
        return value.ctypes.data if isinstance(value, np.ndarray) else ctypes.cast(value, ctypes.c_void_p)
    bits = 8 * ctypes.sizeof(kind) - (kind(-1).value < 0)
    return check.integer(name, value, high=2**bits - 1)


class Struct(ctypes.Structure):
    """Checks the values and keeps alive what they point to. None leaves a field zero."""

    def __init__(self, **values: object) -> None:
        kinds = {field[0]: field[1] for field in self._fields_}
        if "size" in kinds:
            self.size = ctypes.sizeof(self)
        self._values = values
        for name, value in values.items():
            if value is not None:
                setattr(self, name, _converted(name, kinds[name], value))


class Sized(Struct):
    """A struct whose first field is `size`, which is added and set here."""


class Error(ctypes.Structure):
    status: Enum
    message: Annotated[bytes, ctypes.c_char * 1020]


class HubOptions(Sized):
    flags: UInt64
    progress: Address
    notice: Address
    context: Address
    certificates: Text


class DeviceOptions(Sized):
    name: Text
    isa: Text
    threads: UInt32
    cache_folder: Text
    split: Text
    memory: UInt64
    gpu_layers: UInt32
    cpu_moe_layers: UInt32
    notice: Address
    notice_context: Address
    stream_rows: UInt32
    expert_cache: Size


class Hash(Struct):
    hex: Annotated[bytes, ctypes.c_char * 65]


class ChatTemplateOptions(Sized):
    text: Text


class ChatRequest(Sized):
    messages: Text
    tools: Text
    variables: Text
    time: Int64
    ending: Enum
    images: Address
    image_count: Size
    model: Address


class ChatPrompt(Sized):
    text: Address
    length: Size
    tokens: Tokens
    token_count: Size
    form: Text
    image_token: Int64


class GrammarOptions(Sized):
    schema: Text
    prefix: Text
    suffix: Text
    reasoning_start: Text
    reasoning_end: Text
    gbnf: Text
    regex: Text
    choices: Address
    choice_count: Size


class Lora(Struct):
    path: Text
    scale: Float


class ModelOptions(Sized):
    rope_scaling: Enum
    rope_scale: Float
    yarn_original_context: UInt32
    ignore_sampling: Bool
    mmproj: Text
    loras: Address
    lora_count: Size
    image_min_tokens: UInt32
    image_max_tokens: UInt32
    cache_type: Enum


class ModelInfo(Sized):
    vocabulary: UInt32
    trained_context: UInt32
    context_is_fixed: Bool
    is_encoder: Bool
    most_context: Size
    gpu_share: Double


class Sampling(Sized):
    stated: UInt32
    temperature: Float
    top_k: UInt32
    top_p: Float
    min_p: Float
    repeat_penalty: Float
    repeat_window: UInt32
    presence_penalty: Float
    frequency_penalty: Float


class SessionOptions(Sized):
    context: UInt32
    sequences: UInt32
    batch_rows: UInt32
    cache_tokens: UInt32
    trace: Address
    trace_context: Address
    keep_cache: Bool
    draft_tokens: UInt32
    draft_model: Address


class LogitBias(Struct):
    token: Int32
    bias: Float


class Score(Struct):
    token: Int32
    log_probability: Double


class Request(Sized):
    tokens: Address
    token_count: Size
    max_new_tokens: Size
    stop_tokens: Address
    stop_count: Size
    seed: UInt64
    temperature: Float
    top_k: UInt32
    top_p: Float
    min_p: Float
    repeat_penalty: Float
    repeat_window: UInt32
    on_logits: Address
    logits_context: Address
    logits_from: Size
    presence_penalty: Float
    frequency_penalty: Float
    biases: Address
    bias_count: Size
    grammar: Address
    score_output: Bool
    score_prompt: Bool
    alternatives: UInt32
    receipt: Bool
    cache_salt: Text
    no_shared_cache: UInt64
    allowed_tokens: Address
    allowed_count: Size
    min_new_tokens: Size
    images: Address
    image_count: Size
    image_token: Int64
    lora_scales: Address
    lora_scale_count: Size


class Output(Sized):
    tokens: Tokens
    token_count: Size
    computed: Size
    finish: Enum
    cached: Size
    scores: Annotated[Any, ctypes.POINTER(Score)]
    score_count: Size
    score_width: Size
    cut_short: UInt64
    grammar_seconds: Double


class ReplyOptions(Sized):
    stops: Address
    stop_lengths: Address
    stop_count: Size
    keep_stop: Bool
    prompt: Text
    tools: Text
    one_call: Bool
    schema: Text
    must_call: Bool
    tool: Text
    form: Text
    answer: Address
    any_text: Bool
    min_tokens: Size


class ReplyEvent(ctypes.Structure):
    kind: Enum
    text: Bytes
    length: Size


class Reply(Sized):
    events: Annotated[Any, ctypes.POINTER(ReplyEvent)]
    event_count: Size
    text: Bytes
    length: Size
    decoded_length: Size
    token_count: Size
    inside_character: Bool
    stopped: Bool


class VerifyOptions(Sized):
    batch_rows: UInt32
    progress: Address
    progress_context: Address
    images: Address
    image_count: Size


class EmbedderOptions(Sized):
    pooling: Enum
    normalization: Enum
    max_tokens: UInt32
    batch_rows: UInt32


class EmbedderInfo(Sized):
    width: UInt32
    max_tokens: UInt32
    batch_rows: UInt32
    pooling: Enum
    normalized: Bool
    scores_pairs: Bool


class EmbedText(Sized):
    text: Text
    length: Size
    second: Text
    second_length: Size
    prompt_name: Text
    prefix: Text
    flags: UInt32
    max_tokens: Size
    truncate: Enum
    encoded: Address
    max_second_tokens: Size


class EmbedInput(ctypes.Structure):
    tokens: Address
    token_count: Size
    second_start: Size
    cut_tokens: Size


class LinearOptions(Sized):
    encoding: Text
    input_width: UInt32
    output_width: UInt32
    items: UInt32
    activation: Enum
    weights: Address
    row_stride: Size
    item_stride: Size
    row_scales: Address
    column_scales: Address
    bias: Address
    batch_rows: UInt32


class LinearCall(Sized):
    rows: Size
    input: Address
    input_row_stride: Size
    input_item_stride: Size
    residual: Address
    residual_row_stride: Size
    residual_item_stride: Size
    output: Address
    output_row_stride: Size
    output_item_stride: Size


class AudioOptions(Sized):
    name: Text
    ffmpeg: Text


class AudioInfo(Sized):
    sample_rate: UInt32
    channels: UInt32
    frames: UInt64
    warning: Text


class TranscriberOptions(Sized):
    batch_windows: UInt32


class TranscriberInfo(Sized):
    family: Text
    batch_windows: UInt32
    times_tokens: Bool
    features_seconds: Double
    encoder_seconds: Double
    decoder_seconds: Double
    decoder_steps: UInt64


class RecordingOptions(Sized):
    audio: Address
    sample_rate: UInt32
    channels: UInt32
    offset_ms: UInt64
    duration_ms: UInt64
    format: Enum
    more_formats: UInt32
    name: Text
    hash_encoder: Bool
    progress: Address
    progress_context: Address
    language: Text
    prompt: Text
    translate: Bool
    no_timestamps: Bool
    no_fallback: Bool
    keep_non_speech: Bool
    seed: UInt64
    temperature: Float
    temperature_step: Float
    entropy_threshold: Float
    log_probability_threshold: Float
    no_speech_threshold: Float
    max_tokens: UInt32
    beam_size: UInt32
    best_of: UInt32
    max_length: UInt32
    max_lines: UInt32
    max_cue_ms: UInt32
    cue_offset: UInt32
    word_timestamps: Bool
    live: Bool


class SpeechToken(Struct):
    id: Int32
    log_probability: Float
    start_ms: UInt64
    end_ms: UInt64
    text_start: Size
    text_length: Size


class Segment(Struct):
    start_ms: UInt64
    end_ms: UInt64
    text: Text
    language: Text
    tokens: Annotated[Any, ctypes.POINTER(SpeechToken)]
    token_count: Size
    encoder_hash: UInt64
    temperature: Float
    mean_log_probability: Float
    no_speech_probability: Float


class Transcript(Sized):
    segments: Annotated[Any, ctypes.POINTER(Segment)]
    segment_count: Size
    text: Text
    length: Size
    language: Text
    done_ms: UInt64
    finished: Bool
    partial: Text


class DiffuserOptions(Sized):
    folder: Text
    transformer: Text
    text_encoder: Text
    vae: Text
    batch_rows: UInt32
    low_memory: Bool
    loras: Address
    lora_count: Size


class DiffuserInfo(Sized):
    steps: UInt32
    cfg_scale: Float
    flow_shift: Float
    side_multiple: UInt32
    max_side: UInt32
    max_tokens: UInt32
    latent_channels: UInt32
    latent_scale: UInt32


class PictureRequest(Sized):
    prompt: Text
    negative_prompt: Text
    width: UInt32
    height: UInt32
    steps: UInt32
    cfg_scale: Float
    flow_shift: Float
    seed: UInt64
    latents: Address
    latent_count: Size
    tokens: Address
    token_count: Size
    negative_tokens: Address
    negative_token_count: Size
    trace: Address
    trace_context: Address


class PictureOutput(Sized):
    finish: Enum
    done: UInt32
    total: UInt32
    width: UInt32
    height: UInt32
    pixels: Address


def _lay_out(struct: type[ctypes.Structure]) -> None:
    """ctypes takes the fields from `_fields_`, and a type checker takes them from the annotations."""
    first: dict[str, Any] = {"size": Size} if issubclass(struct, Sized) else {}
    kinds = first | inspect.get_annotations(struct)
    struct._fields_ = [(name, kind.__metadata__[0]) for name, kind in kinds.items()]


for _struct in ctypes.Structure.__subclasses__() + Struct.__subclasses__() + Sized.__subclasses__():
    if _struct.__module__ == __name__ and _struct not in (Struct, Sized):
        _lay_out(_struct)
