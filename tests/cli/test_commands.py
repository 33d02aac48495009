"""Flags, exit statuses, and the commands that need no tokenizer."""

import hashlib
import json
import re
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
import synthetic
from project import BINARY

COMMANDS = ["run", "logits", "tokenize", "perplexity", "convert", "info", "devices", "bench"]
SMALL = {"layers": 2, "width": 64, "feed_forward": 96, "context": 200}


def ids(count, vocabulary=synthetic.Model.vocabulary):
    return ",".join(map(str, synthetic.tokens(count, vocabulary)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return synthetic.llama(**SMALL).write_gguf(tmp_path_factory.mktemp("commands") / "model.gguf")


def test_help_and_version(cli):
    overview = cli("--help").stdout
    for command in COMMANDS:
        assert f"\n  {command} " in overview
        assert f"Usage: samebits {command} " in cli(command, "--help").stdout
    assert cli("help", "run").stdout == cli("run", "-h").stdout
    assert re.fullmatch(r"samebits \d+\.\d+\.\d+ \(numerics version \d+\)\n", cli("--version").stdout)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "command"),
        ("walk", "walk"),
        ("run -p a", "-m"),
        ("run -m m", "-p"),
        ("run -m m -p a -f b", "-f"),
        ("run -m m -p", "-p needs a value"),
        ("run -m m -p a b", "'b'"),
        ("run -m m -p a --colour", "--colour"),
        ("run -m m -p a --dump=1", "--dump"),
        ("run -m m -p a -n many", "-n"),
        ("run -m m -p a -n 3x", "3x"),
        ("run -m m -p a -b -1", "-b"),
        ("run -m m -p a --temp nan", "--temp"),
        ("run -m m -p a --top-p 1.5", "from 0 to 1"),
        ("run -m m -p a -s -2", "-s"),
        ("run -m m -p a -s 18446744073709551616", "-s"),
        ("logits -m m --tokens 1,,2", "--tokens"),
        ("tokenize -m m --temp 1", "--temp"),
        ("tokenize -m m", "-p"),
        ("chat -m m -p a -f b", "-f"),
        ("embed -m m", "-p"),
        ("embed -m m -p a --prefix b --prompt-name c", "--prefix"),
        ("perplexity -m m", "-f"),
        ("convert m", "-o"),
        ("info", "-m"),
        ("devices --timed", "--check"),
        ("bench", "--shape"),
        ("bench -m m --shape 8b", "--shape"),
        ("bench -m m -np 1,0", "-np"),
        ("bench -m m -d " + "1," * 40 + "1", "-d"),
    ],
)
def test_usage_errors(fails, line, named):
    assert named in fails(*line.split(), status=2)


def test_logits_prints_the_hash_of_the_floats_that_it_saves(cli, model, tmp_path):
    printed = cli("logits", "-m", model, "--tokens", ids(70), "-o", tmp_path / "out.npy").stdout
    logits = np.load(tmp_path / "out.npy")
    assert (logits.shape, logits.dtype) == ((70, 301), np.dtype("<f4"))
    assert printed == hashlib.sha256(logits.tobytes()).hexdigest() + "\n"
    assert [path.name for path in tmp_path.iterdir()] == ["out.npy"]
    for flags in ("-np 32", "-np 70 -b 9", "--parallel=3 --batch-size=1 -c 70", "--dump -o /dev/null"):
        assert cli("logits", "--model", model, "--tokens", ids(70), *flags.split()).stdout == printed


def test_neighbours_share_the_prompts_step(cli, model):
    dump = cli("logits", "-m", model, "--tokens", ids(70), "-np", 8, "--dump").stderr
    assert int(re.search(r"step 1 op 0\.0 .* (\d+)x64 ", dump)[1]) >= 70 + 7


def test_the_dump_is_the_same_on_every_device(cli, model):
    command = ["logits", "-m", model, "--tokens", ids(9), "--dump"]
    dump = cli(*command).stderr
    assert dump == cli(*command, "--device", "scalar").stderr
    hashes = re.findall(r" hash ([0-9a-f]{16}) largest ", dump)
    assert len(set(hashes)) == len(dump.splitlines()) > 10


def test_bad_token_lists(fails, model, tmp_path):
    command = ["logits", "-m", model, "-o", tmp_path / "out.npy", "--tokens"]
    assert re.search(r"id 301 .*0 to 300", fails(*command, "1,301"))
    assert "id -1" in fails(*command, "-1")
    assert "id 4294967297" in fails(*command, "4294967297")
    assert "empty" in fails(*command, "")
    assert re.search(r"201 tokens.* 200", fails(*command, ids(201)))
    assert not list(tmp_path.iterdir())


def test_only_rotary_positions_go_past_the_trained_context(cli, fails, model, tmp_path):
    learned = synthetic.gpt2(**SMALL).write_gguf(tmp_path / "gpt2.gguf")
    flags = ["--tokens", ids(201), "-c", 256]
    assert len(cli("logits", "-m", model, *flags, "--rope-scale", 2).stdout) == 65
    assert re.search(r"256 tokens.* 200", fails("logits", "-m", learned, *flags))


def test_nan_weights_are_an_error_that_the_dump_locates(cli, fails, tmp_path):
    damaged = synthetic.llama(**SMALL)
    damaged.tensors["blk.1.ffn_up.weight"].data[3, 5] = np.nan
    command = ["logits", "-m", damaged.write_gguf(tmp_path / "damaged.gguf"), "--tokens", "1,2"]
    (tmp_path / "out.npy").write_text("older")
    assert re.search(r"damaged.gguf.*NaN", fails(*command, "-o", tmp_path / "out.npy"))
    assert (tmp_path / "out.npy").read_text() == "older"
    first = next(line for line in cli(*command, "--dump", status=1).stderr.splitlines() if "t nan" in line)
    assert re.search(r"matmul +layer 1 .* 2x96 ", first)


def test_failing_neighbours_do_not_disturb_a_sequence(cli, fails, tmp_path):
    damaged = synthetic.llama(**SMALL)
    damaged.tensors["token_embd.weight"].data[280:] = np.nan
    command = ["logits", "-m", damaged.write_gguf(tmp_path / "damaged.gguf"), "--tokens"]
    assert "position 2" in fails(*command, "1,2,290,3")
    alone = cli(*command, ids(150, 280)).stdout
    crowded = cli(*command, ids(150, 280), "-np", 32, "-b", 60, "--dump")
    assert "largest nan" in crowded.stderr
    assert crowded.stdout == alone


def test_a_failed_write_leaves_no_file(fails, model, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    command = ["logits", "-m", model, "--tokens", ids(70), "-o"]
    assert "absent/out.npy" in fails(*command, tmp_path / "absent" / "out.npy")
    assert "out.npy" in fails(*command, tmp_path / "out.npy", preexec_fn=limit_file_size)
    assert not list(tmp_path.iterdir())


def test_an_interruption_leaves_no_file(model, tmp_path):
    flags = ["--tokens", ids(20000), "--rope-scale", "100", "-b", "8", "--device", "scalar"]
    with subprocess.Popen([BINARY, "logits", "-m", model, *flags, "-o", tmp_path / "out.npy"]) as process:
        while process.poll() is None and not list(tmp_path.iterdir()):
            time.sleep(0.01)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_full_standard_output_is_an_error(model):
    with open("/dev/full", "w") as full:
        done = subprocess.run([BINARY, "info", model], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1
    assert b"standard output" in done.stderr


def test_convert_and_info(cli, model, tmp_path):
    cli("convert", model, "-o", tmp_path / "q8.gguf", "--type", "q8_0")
    listing = cli("info", tmp_path / "q8.gguf").stdout
    assert listing == cli("info", "-m", tmp_path / "q8.gguf").stdout
    assert re.search(r'^general.architecture +"?llama', listing, re.MULTILINE)
    assert re.search(r"^blk.1.ffn_up.weight +q8_0 +64 x 96$", listing, re.MULTILINE | re.IGNORECASE)
    assert "\n21 tensors" in listing


def test_devices(cli, fails, model):
    names = [line.split()[0] for line in cli("devices").stdout.splitlines()]
    assert {"scalar", "cpu"} <= set(names)
    assert "scalar" in fails("devices", "--device", "abacus")
    assert "mmx" in fails("logits", "-m", model, "--tokens", 1, "--device", "cpu", "--isa", "mmx")
    assert "mmx" in fails("logits", "-m", model, "--tokens", 1, "--device", "scalar", "--isa", "mmx")
    for cap in "sm80", "sm90", "vk-plain":
        assert (
            cli("devices", "--device", "cpu", "--isa", cap).stdout == cli("devices", "--device", "cpu").stdout
        )
    assert "sm80, sm90, vk-plain, vk-dot, vk-matrix" in fails(
        "logits", "-m", model, "--tokens", 1, "--isa", "vk-turbo"
    )
    checked = cli("devices", "--check", "--device", "cpu", "--filter", "argmax").stdout
    assert re.search(r"\b([1-9]\d*) of \1 cases match", checked)


def test_bench_gives_a_line_for_each_setting(cli, model):
    done = cli("bench", "-m", model, "-p", "0,8", "-n", 4, "-d", "0,70", "-np", "1,3", "-r", 2, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    settings = [(line["sequences"], line["depth"], line["prompt_tokens"]) for line in lines]
    assert settings == [(count, depth, size) for count in (1, 3) for depth in (0, 70) for size in (0, 8)]
    for line in lines:
        assert (line["prefill_tokens_per_s"] is None) == (line["prompt_tokens"] == 0)
        assert min(line["decode_tokens_per_s"], line["load_seconds"], line["peak_resident_bytes"]) > 0


def test_bench_needs_no_file(cli, fails):
    line = cli("bench", "--shape", "tiny-llama", "--type", "q8_0", "-p", 8, "-n", 0, "-r", 1).stdout
    assert re.search(r"prefill 8 at [\d.]+ tokens/s, load", line)
    assert "8b" in fails("bench", "--shape", "enormous")


def test_bench_peak_measures_the_device_alone(cli):
    words = cli("bench", "--peak", "--device", "cpu").stdout.splitlines()[1].split()
    assert words[:2] == ["peak", "copy"] and words[-1] == "GB/s" and float(words[-2]) > 0
    assert "--peak" in cli("bench", "--peak", "--shape", "1b", status=2).stderr
