"""Models named `hf:`. The first of them loads the hub's library, and libcurl with it."""

import logging
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p
from typing import NamedTuple

from . import _arguments as check
from . import _structs as structs
from ._arguments import Path
from ._errors import ArgumentError
from ._library import NATIVE, library

HUB_UPDATE = 16
HUB_LORA = 64
NEEDS_A_NAME = "revision needs a model named hf:OWNER/NAME"
Progress = Callable[[str, int, int], object]


class Found(NamedTuple):
    path: str
    mmproj: bytes | None = None


def certificates() -> str | None:
    """A wheel's own libcurl knows only where its builder's system keeps them, so it is given Python's."""
    if not (NATIVE.parent.parent / "samebits.libs").is_dir():
        return None
    import ssl

    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()


class _Download:
    """One call of the library. Exceptions cannot pass through C, so one that is kept here cancels it."""

    def __init__(self, progress: Progress | None) -> None:
        self.progress = progress
        self.exception: BaseException | None = None
        self.has_drawn = False

    def draw(self, line: str) -> None:
        if (line or self.has_drawn) and os.isatty(2):
            os.write(2, f"\r\033[K{line}".encode())
        self.has_drawn = bool(line)

    def on_progress(self, _context: object, file: bytes | None, done: int, total: int) -> bool:
        try:
            if self.progress is None:
                self.draw(f"{ascii(file)[2:-1]:.48} {done >> 20} of {total >> 20} MiB" if file else "")
            elif file:
                self.progress(os.fsdecode(file), done, total)
        except BaseException as exception:
            self.exception = exception
        return self.exception is None

    def on_notice(self, _context: object, line: bytes) -> None:
        self.draw("")
        logging.getLogger("samebits").warning("%s", line.decode())

    def run(self, name: bytes, flags: int, with_mmproj: bool) -> Found:
        progress, notice = structs.HubProgress(self.on_progress), structs.Notice(self.on_notice)
        trusted = os.fsencode(certificates() or "") or None
        options = structs.HubOptions(flags=flags, progress=progress, notice=notice, certificates=trusted)
        path, mmproj = c_char_p(), c_char_p()
        try:
            library.hub_resolve_with_mmproj(name, options, path, mmproj if with_mmproj else None)
            return Found(os.fsdecode(path.value or b""), mmproj.value)
        finally:
            library.free(mmproj)
            library.free(path)
            self.draw("")
            if self.exception:
                raise self.exception from None


def _at_revision(name: bytes, revision: str) -> bytes:
    text = check.terminated("revision", revision)
    if not text or b":" in text:
        check.refuse("revision", "a commit, a tag or a branch", revision)
    repository = re.match(rb"hf:[^/]*/[^/:@]*", name)
    if not repository:
        raise ArgumentError(NEEDS_A_NAME)
    rest = name[repository.end() :]
    if rest.startswith(b"@"):
        raise ArgumentError(f"{os.fsdecode(name)} names a revision already; leave one of them out")
    return repository[0] + b"@" + text.replace(b"/", b"%2F") + rest


def download(
    model: Path, *, revision: str | None = None, update: bool = True, progress: Progress | None = None
) -> str:
    """The local path of `hf:OWNER/NAME[@REVISION][/FILE or :QUANT]`, after fetching it. A path is kept.

    With `update`, a cached model moves to the revision's newest commit, and damaged files are replaced.
    The mmproj file beside a GGUF model is fetched too.
    `progress(file, done, total)` counts bytes, in place of the line that is drawn on a terminal.
    """
    flags = HUB_UPDATE if check.switch("update", update) else 0
    if progress is not None and not callable(progress):
        check.refuse("progress", "a function", progress)
    return _resolve(_name_at(model, revision), flags, progress, True).path


def find(model: Path, revision: str | None = None, with_mmproj: bool = False) -> Found:
    """Fetches only what the cache lacks."""
    return _resolve(_name_at(model, revision), 0, None, with_mmproj)


def _name_at(model: Path, revision: str | None) -> bytes:
    name = check.path("model", model)
    return name if revision is None else _at_revision(name, revision)


def find_lora(adapter: Path) -> str:
    return _resolve(check.path("lora", adapter), HUB_LORA, None, False).path


def _resolve(name: bytes, flags: int, progress: Progress | None, with_mmproj: bool) -> Found:
    if not name.startswith(b"hf:"):
        return Found(os.fsdecode(name))
    job = _Download(progress)
    if threading.current_thread() is not threading.main_thread():
        return job.run(name, flags, with_mmproj)
    # On the main thread, KeyboardInterrupt would be raised on the way into a callback, and lost.
    with ThreadPoolExecutor(1, "samebits") as pool:
        try:
            return pool.submit(job.run, name, flags, with_mmproj).result()
        except BaseException as exception:
            job.exception = exception
            raise
