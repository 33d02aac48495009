"""The functions of the public headers. ctypes releases the GIL around each call."""

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from . import _structs as structs
from ._errors import STATUSES, ArgumentError, Error

NATIVE = Path(__file__).absolute().parent / "native"

# A function whose result is STATUS also has a last parameter that receives the error.
STATUS = "status"
_POINTER = c_void_p
_COUNT = POINTER(c_size_t)

# Each entry lists the result and then the parameters. A struct is passed by its address.
SIGNATURES: dict[str, list[Any]] = {
    "version": [c_char_p],
    "numerics_version": [c_uint32],
    "free": [None, _POINTER],
    "hub_resolve": [STATUS, c_char_p, structs.HubOptions, POINTER(c_char_p)],
    "hub_resolve_with_mmproj": [STATUS, c_char_p, structs.HubOptions, POINTER(c_char_p), POINTER(c_char_p)],
    "device_name": [c_char_p, c_size_t],
    "device_gpu_count": [c_size_t, c_char_p],
    "device_kind": [c_char_p, _POINTER],
    "device_description": [c_char_p, _POINTER],
    "device_id": [c_char_p, _POINTER],
    "device_warning": [c_char_p, _POINTER],
    "file_hash": [STATUS, _POINTER, c_uint32, structs.Hash],
    "file_kind": [ctypes.c_uint, _POINTER],
    "tokenizer_encode": [STATUS, _POINTER, c_char_p, c_size_t, c_uint32, POINTER(POINTER(c_int32)), _COUNT],
    "tokenizer_piece": [_POINTER, _POINTER, c_int32, _COUNT],
    "tokenizer_end_tokens": [POINTER(c_int32), _POINTER, _COUNT],
    "chat_template_apply": [STATUS, _POINTER, structs.ChatRequest, structs.ChatPrompt],
    "model_sampling": [STATUS, _POINTER, structs.Sampling],
    "model_get_info": [None, _POINTER, structs.ModelInfo],
    "session_step": [STATUS, _POINTER],
    "sequence_read": [STATUS, _POINTER, structs.Output],
    "sequence_receipt": [STATUS, _POINTER, c_size_t, POINTER(c_char_p)],
    "reply_decode": [STATUS, _POINTER, structs.Output, structs.Reply],
    "receipt_verify": [STATUS, _POINTER, c_char_p, c_size_t, structs.VerifyOptions, _POINTER],
    "embedder_get_info": [None, _POINTER, structs.EmbedderInfo],
    "embedder_encode": [STATUS, _POINTER, _POINTER, structs.EmbedText, structs.EmbedInput],
    "embedder_run": [STATUS, _POINTER, structs.EmbedInput, c_size_t, _POINTER],
    "weights_row_bytes": [c_size_t, c_char_p, c_uint32],
    "weights_encode": [STATUS, c_char_p, _POINTER, c_uint32, c_uint32, _POINTER, _POINTER, _POINTER],
    "linear_run": [STATUS, _POINTER, structs.LinearCall],
    "audio_get_info": [None, _POINTER, structs.AudioInfo],
    "transcriber_get_info": [None, _POINTER, structs.TranscriberInfo],
    "transcriber_step": [STATUS, _POINTER],
    "recording_push": [STATUS, _POINTER, _POINTER, c_size_t],
    "recording_end": [STATUS, _POINTER],
    "recording_read": [STATUS, _POINTER, structs.Transcript],
    "is_pipeline": [c_bool, c_char_p],
    "diffuser_get_info": [None, _POINTER, structs.DiffuserInfo],
    "diffuser_step": [STATUS, _POINTER],
    "picture_read": [STATUS, _POINTER, structs.PictureOutput],
    "picture_write_png": [STATUS, _POINTER, c_char_p],
}

# These return a status and make a handle. Each entry names the function that frees it, and lists the inputs.
CONSTRUCTORS: dict[str, tuple[str, list[Any]]] = {
    "device_open": ("device_close", [structs.DeviceOptions]),
    "file_open": ("file_close", [c_char_p]),
    "file_open_memory": ("file_close", [_POINTER, c_size_t]),
    "tokenizer_open": ("tokenizer_close", [_POINTER]),
    "chat_template_open": ("chat_template_close", [_POINTER, structs.ChatTemplateOptions]),
    "grammar_create": ("grammar_free", [_POINTER, structs.GrammarOptions]),
    "bitmap_decode": ("bitmap_free", [_POINTER, c_size_t]),
    "bitmap_create": ("bitmap_free", [_POINTER, c_uint32, c_uint32, c_uint32]),
    "model_load_with": ("model_free", [_POINTER, _POINTER, structs.ModelOptions]),
    "session_create": ("session_free", [_POINTER, structs.SessionOptions]),
    "session_submit": ("sequence_free", [_POINTER, structs.Request]),
    "reply_grammar_create": ("grammar_free", [_POINTER, structs.ReplyOptions]),
    "reply_decoder_create": ("reply_decoder_free", [_POINTER, structs.ReplyOptions]),
    "embedder_create": ("embedder_free", [_POINTER, structs.EmbedderOptions]),
    "linear_create": ("linear_free", [_POINTER, structs.LinearOptions]),
    "audio_open": ("audio_close", [c_char_p, structs.AudioOptions]),
    "audio_open_memory": ("audio_close", [_POINTER, c_size_t, structs.AudioOptions]),
    "transcriber_create": ("transcriber_free", [_POINTER, _POINTER, structs.TranscriberOptions]),
    "transcriber_start": ("recording_free", [_POINTER, structs.RecordingOptions]),
    "diffuser_open": ("diffuser_close", [_POINTER, structs.DiffuserOptions]),
    "diffuser_submit": ("picture_free", [_POINTER, structs.PictureRequest]),
}
for _name, (_free, _inputs) in CONSTRUCTORS.items():
    SIGNATURES |= {_name: [STATUS, *_inputs, POINTER(c_void_p)], _free: [None, _POINTER]}


def raising(function: Any) -> Callable[..., None]:
    def call(*arguments: object) -> None:
        error = structs.Error()
        if function(*arguments, error):
            status = STATUSES[error.status]
            kind = ArgumentError if status == "argument" else Error
            raise kind(error.message.decode(errors="replace"), status)

    return call


@functools.cache
def _load(name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(NATIVE / f"lib{name}.{'dylib' if sys.platform == 'darwin' else 'so'}"))
    except OSError as error:
        message = f"{error}; install the library that it names, or samebits again"
        raise (ImportError(message) if name == "samebits" else Error(message, "file")) from None


class _Library:
    """Has each function under its name without `samebits_`. One that returns a status raises instead."""

    def bind(self, name: str) -> Callable[..., Any]:
        result, *kinds = SIGNATURES[name]
        function = _load("samebits-hub" if name.startswith("hub_") else "samebits")["samebits_" + name]
        function.restype = ctypes.c_uint if result is STATUS else result
        function.argtypes = [
            POINTER(kind) if issubclass(kind, ctypes.Structure) else kind
            for kind in kinds + [structs.Error] * (result is STATUS)
        ]
        return function

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in SIGNATURES:
            raise AttributeError(name)
        bound = raising(self.bind(name)) if SIGNATURES[name][0] is STATUS else self.bind(name)
        setattr(self, name, bound)
        return bound


library = _Library()
