"""libsamebits-hub as programs call it: progress, notices, cancelling, threads and a lack of memory."""

import ctypes
import fcntl
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import samebits
from hub_fixtures import MODEL, blobs
from model_files import small
from project import BINARY, ROOT
from samebits import _structs as structs
from samebits._library import library

WEIGHTS = bytes(range(256)) * 4096


class StopError(Exception):
    pass


@pytest.fixture
def weights(hub):
    hub.files["model.gguf"] = WEIGHTS


def python(code, **options):
    env = os.environ | {"PYTHONPATH": str(BINARY.parent / "python")}
    return subprocess.run([sys.executable, "-c", f"import samebits\n{code}"], env=env, check=True, **options)


def test_progress_counts_the_download_and_then_the_check(weights):
    calls = []
    path = samebits.download(MODEL, progress=lambda *call: calls.append(call))
    assert Path(path).read_bytes() == WEIGHTS
    assert {(file, total) for file, _, total in calls} == {("model.gguf", len(WEIGHTS))}
    counts = [done for _, done, _ in calls]
    end = counts.index(len(WEIGHTS)) + 1
    assert counts[:end] == sorted(counts[:end]) and min(counts[end:]) < counts[-1] == len(WEIGHTS)


@pytest.mark.parametrize("is_cached", [False, True])
def test_cancelling_at_any_report_loses_nothing(hub, weights, cache, is_cached):
    def resolve_until(last):
        calls, path = [], ctypes.c_char_p()
        progress = structs.HubProgress(lambda *call: calls.append(call) or len(calls) < last)
        try:
            library.hub_resolve(MODEL.encode(), structs.HubOptions(flags=16, progress=progress), path)
        except samebits.Error as error:
            assert (error.status, len(calls), path.value) == ("cancelled", last, None)
            return False
        library.free(path)
        assert len(calls) < last
        return True

    for last in range(1, 100):
        shutil.rmtree(cache, ignore_errors=True)
        if is_cached:
            samebits.download(MODEL)
        hub.requests.clear()
        if resolve_until(last):
            break
        kept = sum(path.stat().st_size for path in blobs(cache))
        assert Path(samebits.download(MODEL)).read_bytes() == WEIGHTS and len(blobs(cache)) == 1
        assert len(hub.downloads()) <= (0 if is_cached else 1 if kept == len(WEIGHTS) else 2)
    assert 3 < last < 99


def test_an_exception_in_the_check_of_a_download_keeps_it(hub, weights):
    counts = []

    def stop_in_check(_file, done, total):
        if total in counts and done < total:
            raise StopError
        counts.append(done)

    with pytest.raises(StopError):
        samebits.download(MODEL, progress=stop_in_check)
    assert Path(samebits.download(MODEL)).read_bytes() == WEIGHTS and hub.downloads() == ["model.gguf"]


@pytest.mark.parametrize("wait", ["busy hub", "silent hub", "other download"])
def test_ctrl_c_ends_a_wait(hub, weights, cache, monkeypatch, caplog, wait):
    lock = cache / ".locks/models--owner--model" / f"{hub.etag('model.gguf')}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held, socket.create_server(("127.0.0.1", 0)) as silent:
        if wait == "busy hub":
            hub.refusals, hub.retry_seconds = {"hub": [429]}, 200
        elif wait == "silent hub":
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        else:
            fcntl.flock(held, fcntl.LOCK_EX)
        threading.Timer(1, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
        started = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            samebits.download(MODEL)
        assert time.monotonic() - started < 30
    notices = {
        "busy hub": ["the hub answered HTTP 429; asking again in 200 s"],
        "silent hub": [],
        "other download": ["waiting for another download of model.gguf"],
    }
    assert caplog.messages == notices[wait]
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    assert Path(samebits.download(MODEL)).read_bytes() == WEIGHTS


def test_threads_make_one_download(hub, tmp_path):
    hub.publish(small().write_folder(tmp_path / "folder", shards=3))
    with ThreadPoolExecutor(8) as pool:
        (path,) = set(pool.map(samebits.download, [MODEL] * 8))
    assert sorted(hub.downloads()) == sorted(hub.files)
    assert samebits.model_hash(path) == samebits.model_hash(tmp_path / "folder")


def test_notices_go_to_the_log_and_nothing_is_printed(hub, weights, caplog, capfd):
    older = Path(samebits.download(MODEL))
    os.truncate(older, 5)
    hub.files["README.md"] = b"Words"
    samebits.download(MODEL)
    assert caplog.messages == [f"updated {MODEL} from the commit {older.parent.name} to {hub.commit}"]
    os.truncate(older, 5)
    samebits.download(MODEL)
    assert caplog.messages[1:] == ["replaced model.gguf, which was damaged"]
    assert capfd.readouterr() == ("", "")


def test_a_terminal_shows_the_progress(weights):
    ours, theirs = pty.openpty()
    python(f"samebits.download('{MODEL}')", stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"model.gguf 1 of 1 MiB" in shown and shown.endswith(b"\r\033[K")


@pytest.mark.parametrize("name", ["hf:name", "hf:owner/absent", f"{MODEL}/absent.gguf", f"{MODEL}:q2_k"])
def test_errors_are_those_of_the_command(fails, weights, name):
    with pytest.raises(samebits.Error) as caught:
        samebits.download(name)
    assert type(caught.value) is samebits.Error and caught.value.status == "file"
    assert fails("download", "-m", name).endswith(str(caught.value))


def test_wrong_options_are_refused(weights, hub):
    with pytest.raises(samebits.ArgumentError, match="progress must be a function"):
        samebits.download(MODEL, progress=True)
    with pytest.raises(samebits.Error, match="newer samebits"):
        library.hub_resolve(MODEL.encode(), structs.HubOptions(flags=1 << 30), ctypes.c_char_p())
    with pytest.raises(samebits.ArgumentError, match="size field"):
        library.hub_resolve(MODEL.encode(), structs.HubOptions(size=0), ctypes.c_char_p())
    assert not hub.requests


def test_only_a_name_on_the_hub_loads_libcurl(weights):
    python(f"""
def has_curl():
    return "libcurl" in open("/proc/self/maps").read()
assert samebits.download("model.gguf") == "model.gguf" and not has_curl()
samebits.download("{MODEL}")
assert has_curl()""")


def test_a_quant_names_a_file(cli, fails, hub):
    shards = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
    others = ["m-Q4_K_M.gguf", "m.Q4_K.gguf", "m-f16.gguf", "m-BF16.gguf", "mmproj-f16.gguf"]
    hub.files = {name: name.encode() for name in [*shards, *others, "a-Q2_K.gguf", "b-Q2_K.gguf"]}
    chosen = {"q4_k_m": others[0], "Q4_K": others[1], "F16": others[2], "bf16": others[3], "Q8_0": shards[0]}
    for quant, name in chosen.items():
        assert cli("download", "-m", f"{MODEL}:{quant}").stdout.endswith(f"{hub.commit}/{name}\n")
    assert hub.downloads() == [others[0], others[4], *others[1:4], *shards]
    hub.requests.clear()
    assert samebits.download(f"{MODEL}@{hub.commit}:f16", update=False).endswith("/m-f16.gguf")
    assert not hub.requests
    assert "no such file; choose one of: Q8_0/" in fails("info", f"{MODEL}:Q5_0")
    assert f"choose a file, as {MODEL}/FILE" in fails("info", f"{MODEL}:Q2_K")


def test_every_allocation_may_fail_with_a_cached_model(hub, cache, tmp_path):
    hub.publish(small().write_folder(tmp_path / "folder", shards=2))
    samebits.download(MODEL)
    sources = [ROOT / "tests/robustness/exhaust.c", Path(__file__).with_name("resolve_job.c")]
    links = [f"-L{BINARY.parent}", f"-Wl,-rpath,{BINARY.parent}", "-lsamebits-hub", "-lsamebits", "-rdynamic"]
    subprocess.run(["cc", f"-I{ROOT}/include", *sources, *links, "-o", tmp_path / "exhaust"], check=True)
    for job, has_notes in [("resolve", True), ("update", True), ("resolve", False)]:
        if not has_notes:
            shutil.rmtree(next(cache.glob("*/samebits")))
        command, env = [tmp_path / "exhaust", job, MODEL, "none"], os.environ | {"HF_HUB_OFFLINE": "1"}
        assert int(subprocess.check_output(command, env=env).split()[0]) > 20


def test_a_model_refused_early_has_the_status_that_its_folder_gives(hub, tmp_path):
    folder = small().write_folder(tmp_path / "folder", config={"model_type": "mamba"})
    hub.publish(folder)
    for model in (MODEL, folder):
        with pytest.raises(samebits.Error, match="mamba") as caught:
            samebits.load(model)
        assert caught.value.status == "unsupported"


@pytest.mark.parametrize("first", ["hub", "model"])
def test_both_libraries_pass_bus_errors_on(hub, tmp_path, first):
    """Each library installs a handler when it first maps a file, and unloading must not break their chain."""
    folder = small().write_folder(tmp_path / "folder", shards=2)
    hub.publish(folder)
    samebits.download(MODEL)
    steps = [f"samebits.download('{MODEL}', update=False)", f"model = samebits.load('{folder}', threads=1)"]
    code = f"""
import _ctypes, mmap, os
{"; ".join(steps if first == "hub" else steps[::-1])}
_ctypes.dlclose(samebits._library._load("samebits-hub")._handle)
os.truncate("{next(folder.glob("*.safetensors"))}", 0)
try:
    model.hash
except samebits.Error as error:
    print(error.status, flush=True)
with open("{folder}/config.json", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    mapped[0]"""
    with pytest.raises(subprocess.CalledProcessError) as caught:
        python(code, capture_output=True)
    assert (caught.value.returncode, caught.value.stdout) == (-signal.SIGBUS, b"file\n")
