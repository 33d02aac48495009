"""Opens a model's file from a path or from memory, and gives the hash that names it."""

import mmap
import os

import numpy as np

from . import _arguments as check
from . import _structs as structs
from ._arguments import Path
from ._device import Closing, Device, Handle
from ._errors import ArgumentError
from ._hub import NEEDS_A_NAME, find
from ._library import library

Bytes = bytes | bytearray | memoryview | mmap.mmap


def locate(model: Path | Bytes, revision: str | None) -> str | memoryview:
    """Gives a local path, or a view that keeps the bytes from being freed, resized or closed."""
    if not isinstance(model, Bytes):
        return find(model, revision).path
    if revision is not None:
        raise ArgumentError(NEEDS_A_NAME)
    view = memoryview(model)
    if not view.c_contiguous or not view.nbytes:
        check.refuse("model", "a path, or contiguous bytes that are not empty", model)
    return view


def open_file(device: Device, source: str | memoryview) -> Handle:
    if isinstance(source, str):
        return device.create("file_open", os.fsencode(source))
    address = np.frombuffer(source, np.uint8).ctypes
    return device.create("file_open_memory", address, source.nbytes)


def model_hash(model: Path | Bytes, threads: int | None = None, *, revision: str | None = None) -> str:
    """Names a text or speech model's weights, tokenizer and settings, whatever its path."""
    source, digest = locate(model, revision), structs.Hash()
    with Closing() as owner:
        device = owner._device
        file = device.run(open_file, device, source)
        device.run(
            library.file_hash, file, 0 if threads is None else check.integer("threads", threads), digest
        )
    return digest.hex.decode()
