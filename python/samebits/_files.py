"""Where a model lies, and what names it."""

import os
import subprocess

from . import _arguments as check
from . import _structs as structs
from ._arguments import Path
from ._device import Closing
from ._errors import Error
from ._library import NATIVE, library


def download(model: Path) -> str:
    """The local path of `hf:OWNER/NAME[/FILE]`, after fetching what the cache lacks. A path is kept."""
    name = check.path("model", model)
    if not name.startswith(b"hf:"):
        return os.fsdecode(name)
    # The command draws its progress bar only on a terminal, and then its error goes there too.
    done = subprocess.run(
        [NATIVE / "samebits", "download", "-m", name],
        stdout=subprocess.PIPE,
        stderr=None if os.isatty(2) else subprocess.PIPE,
        check=False,
    )
    if done.returncode != 0:
        lines = (done.stderr or b"").decode(errors="replace").splitlines()
        reason = lines[-1].removeprefix("samebits: ") if lines else f"{model}: the download failed; see above"
        raise Error(reason, "file")
    return os.fsdecode(done.stdout.removesuffix(b"\n"))


def model_hash(model: Path, threads: int | None = None) -> str:
    """Names a text or speech model's weights, tokenizer and settings, whatever its path."""
    path, digest = os.fsencode(download(model)), structs.Hash()
    with Closing() as owner:
        device = owner._device
        file = device.run(device.create, library.file_open, library.file_close, path)
        device.run(
            library.file_hash, file, 0 if threads is None else check.integer("threads", threads), digest
        )
    return digest.hex.decode()
