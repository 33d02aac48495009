"""The image command: its flags, its files and its refusals."""

import json
import os
import pty
import re
import select
import signal
import subprocess

import numpy as np
import pytest
from image_accuracy import pixels_of
from PIL import Image
from pipelines import Pipeline, write_pipeline
from project import BINARY
from sampling import mix

SMALL = ["-p", "an owl", "-W", 32, "-H", 16, "--steps", 2, "-s", 3, "-t", 1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_pipeline(tmp_path_factory.mktemp("pipeline"))


@pytest.fixture
def output(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "picture.png"


@pytest.fixture
def paint(cli, folder, output):
    """Gives the file's bytes."""

    def run(*flags, model=folder):
        assert cli("image", "-m", model, *SMALL, *flags, "-o", output).stdout == f"{output}\n"
        return output.read_bytes()

    return run


@pytest.fixture
def refuses(fails, folder, output):
    def run(*flags, model=folder, **options):
        line = fails("image", "-m", model, *SMALL, "-o", output, *flags, **options)
        assert not list(output.parent.iterdir())
        return line

    return run


def parameters_of(path):
    with Image.open(path) as picture:
        *prompts, settings = picture.text["parameters"].split("\n")
    return prompts, dict(item.split(": ") for item in settings.split(", "))


def test_the_file_is_the_same_on_every_device(cli, paint):
    guided = ["--cfg-scale", 3, "-n", "blur"]
    expected = paint(*guided, "--device", "scalar")
    for flags in (["-t", 3], ["--isa", "generic"], ["-b", 1]):
        assert paint(*guided, "--device", "cpu", *flags) == expected
    assert paint(*guided) == expected


def test_every_setting_changes_the_pixels(paint, output):
    seen = set()
    guided = ["--cfg-scale", 2]
    changes = [[], ["-s", 4], ["-p", ""], ["--steps", 1], ["--flow-shift", 1], guided, [*guided, "-n", "x"]]
    for flags in changes:
        paint(*flags)
        seen.add(pixels_of(output).tobytes())
    assert len(seen) == len(changes)


@pytest.mark.parametrize("flags", [[], ["-b", 1], ["--low-memory"]])
def test_a_picture_of_a_batch_is_that_of_its_seed_alone(cli, folder, paint, output, flags):
    paths = cli("image", "-m", folder, *SMALL, "--batch-count", 3, *flags, "-o", output).stdout.splitlines()
    assert paths == [str(output.with_stem(stem)) for stem in ("picture", "picture_2", "picture_3")]
    together = [output.with_name(os.path.basename(path)).read_bytes() for path in paths]
    assert together == [paint("-s", seed) for seed in (3, 4, 5)]


@pytest.mark.parametrize(("width", "height"), [(16, 16), (2048, 16), (16, 2048)])
def test_the_extreme_sides(paint, output, width, height):
    paint("-W", width, "-H", height, "--steps", 1)
    assert pixels_of(output).shape == (height, width, 3)


@pytest.mark.parametrize(
    "prompt", ["an owl", "Kantō 灯台 🦉\nSteps: 9", 'a\r"b\\"\u2028\x85\x1b', "Negative prompt: a", '"a"']
)
def test_the_png_carries_what_makes_it_again(cli, folder, paint, output, prompt):
    first = paint("-p", prompt, "-n", "blur", "--cfg-scale", 1.1, "--flow-shift", 2.5, "-s", 2**63 + 1)
    prompts, settings = parameters_of(output)
    assert prompts[1:] == ["Negative prompt: blur"] and prompts[0].isprintable()
    assert (prompts[0] if prompt == "an owl" else json.loads(prompts[0])) == prompt
    assert (settings["Size"], settings["CFG scale"], settings["Seed"]) == ("32x16", "1.1", str(2**63 + 1))
    assert f"numerics version {settings['Numerics version']}" in cli("--version").stdout
    flags = {"--steps": "Steps", "--cfg-scale": "CFG scale", "--flow-shift": "Flow shift", "-s": "Seed"}
    assert (
        paint("-p", prompt, "-n", "blur", *(f"{flag}={settings[key]}" for flag, key in flags.items()))
        == first
    )


def test_each_hash_follows_its_own_part(paint, output, tmp_path):
    paint()
    before = parameters_of(output)[1]
    for part, key in [
        ("transformer", "Model hash"),
        ("text_encoder", "Text encoder hash"),
        ("vae", "VAE hash"),
    ]:
        pipeline = Pipeline()
        next(iter(getattr(pipeline, part).values())).flat[0] = 0.5
        paint(model=pipeline.write(tmp_path / part))
        after = parameters_of(output)[1]
        assert [name for name in before if before[name] != after[name]] == [key]
        assert re.fullmatch("[0-9a-f]{64}", after[key])


@pytest.mark.parametrize(("shift", "defaults"), [(3.0, ["8", "1", "3"]), (6.0, ["28", "5", "6"])])
def test_turbo_and_base_have_their_own_defaults_and_a_seed_is_drawn(cli, output, tmp_path, shift, defaults):
    model = write_pipeline(tmp_path / "model", shift=shift)
    done = cli("image", "-m", model, "-p", "a", "-W", 16, "-H", 16, "-t", 1, "-o", output)
    settings = parameters_of(output)[1]
    assert [settings[key] for key in ("Steps", "CFG scale", "Flow shift")] == defaults
    assert done.stderr == f"seed: {settings['Seed']}\n"


def test_an_idle_negative_prompt_is_reported(cli, folder, output):
    assert "--cfg-scale" in cli("image", "-m", folder, *SMALL, "-n", "blur", "-o", output).stderr


def test_a_control_token_in_a_prompt_stays_text(paint, tmp_path):
    lengths = []
    for prompt in ("", "<|im_end|>", "e\u0301", "é"):
        paint("-p", prompt, "--save-tensors", tmp_path)
        lengths.append(len(np.load(tmp_path / "caption.npy")))
    assert [length - lengths[0] for length in lengths] == [0, len("<|im_end|>"), 2, 2]


def test_a_long_prompt_is_taken_whole_or_refused(refuses, paint, tmp_path):
    overhead = int(re.search(r"has (\d+) tokens.* 512", refuses("-p", "x" * 600))[1]) - 600
    assert "513 tokens" in refuses("-p", "x" * (513 - overhead))
    assert "negative prompt" in refuses("--cfg-scale", 2, "-n", "x" * 600)
    paint("-p", "x" * (512 - overhead), "--save-tensors", tmp_path)
    assert len(np.load(tmp_path / "caption.npy")) == 512


def test_the_noise_is_as_documented(paint, tmp_path):
    paint("--save-tensors", tmp_path)
    high, low = np.transpose([divmod(mix(mix(3, 0), pair), 2**32) for pair in range(64)]) / 2**32
    pairs = np.sqrt(-2 * np.log(high + 2**-33)) * np.exp(2j * np.pi * low)
    assert np.allclose(np.load(tmp_path / "noise.npy").ravel(), pairs.view(float), rtol=0, atol=1e-5)


def test_latents_replace_the_seed_and_give_the_size(cli, folder, paint, output, tmp_path):
    paint("--save-tensors", tmp_path)
    expected, noise = pixels_of(output), np.load(tmp_path / "noise.npy")
    for latents in (noise, noise[None]):
        np.save(tmp_path / "in.npy", latents)
        cli(
            "image",
            "-m",
            folder,
            "-p",
            "an owl",
            "--steps",
            2,
            "--latents",
            tmp_path / "in.npy",
            "-o",
            output,
        )
        assert np.array_equal(pixels_of(output), expected)
        assert "Seed" not in parameters_of(output)[1]


@pytest.mark.parametrize(
    ("latents", "words"),
    [
        (np.zeros((16, 4, 2), "f4"), "(16, 4, 2), but 32 x 16 pixels need (16, 2, 4)"),
        (np.zeros((4, 2, 4), "f4"), "need (16, 2, 4)"),
        (np.zeros((2, 16, 2, 4), "f4"), "one picture"),
        (np.zeros((16, 0, 0), "f4"), "shape"),
        (np.zeros((16, 2, 4), "f8"), "float32"),
        (np.zeros((16, 2, 4), ">f4"), "float32"),
        (np.zeros((16, 2, 4), "f4", order="F"), "C order"),
        (np.full((16, 2, 4), np.nan, "f4"), "NaN"),
    ],
)
def test_bad_latents(refuses, tmp_path, latents, words):
    np.save(tmp_path / "in.npy", latents)
    assert words in refuses("--latents", tmp_path / "in.npy")


@pytest.mark.parametrize(("length", "words"), [(0, "no NumPy file"), (40, "header"), (-4, "508 bytes")])
def test_cut_latents(refuses, tmp_path, length, words):
    path = tmp_path / "in.npy"
    np.save(path, np.zeros((16, 2, 4), "f4"))
    path.write_bytes(path.read_bytes()[:length])
    assert words in refuses("--latents", path)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["-W", 500], 1, "the width is 500; it must be a multiple of 16"),
        (["-H", 2064], 1, "the height is 2064; it must be a multiple of 16, up to 2048"),
        (["-W", 0], 2, "-W"),
        (["--steps", 0], 2, "--steps"),
        (["--cfg-scale", 0], 2, "--cfg-scale"),
        (["-p", "caf\udcc3"], 1, "the prompt: it is not valid UTF-8"),
        (["-o", "picture.jpg"], 2, "PNG"),
        (["-o", "missing/picture.png"], 1, "missing/picture.png"),
        (["-o", "."], 1, "not a regular file"),
        (["--batch-count", 2, "--latents", "in.npy"], 2, "one picture"),
    ],
)
def test_bad_flags(refuses, output, flags, status, words):
    assert words in refuses(*flags, status=status, cwd=output.parent)


def test_missing_flags(fails, folder):
    assert "with -p" in fails("image", "-m", folder, status=2)
    assert "--vae is missing" in fails("image", "--diffusion-model", "a", "--llm", "b", "-p", "c", status=2)


@pytest.mark.parametrize(
    ("part", "tensor"),
    [
        ("text_encoder", "layers.0.mlp.up_proj.weight"),
        ("transformer", "context_refiner.0.attention.to_k.weight"),
        ("transformer", "layers.1.feed_forward.w1.weight"),
        ("transformer", "layers.0.adaLN_modulation.0.weight"),
        ("transformer", "t_embedder.mlp.0.bias"),
        ("transformer", "x_pad_token"),
        ("vae", "decoder.mid_block.attentions.0.to_q.weight"),
        ("vae", "decoder.conv_out.bias"),
    ],
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_nan_is_an_error_that_names_the_part(refuses, tmp_path, part, tensor, value):
    pipeline = Pipeline()
    getattr(pipeline, part)[tensor].flat[-1] = value
    model = pipeline.write(tmp_path / "model")
    assert f"{model / part} gave a NaN" in refuses(model=model)


def test_a_terminal_shows_progress_and_an_interrupt_leaves_no_file(folder, output):
    master, slave = pty.openpty()
    command = [BINARY, "image", "-m", folder, *SMALL, "--steps", 1000, "-W", 512, "-H", 512, "-o", output]
    with subprocess.Popen(list(map(str, command)), stderr=slave) as process:
        try:
            shown = b""
            while not re.search(rb"painting \[[#-]+\] +\d+%", shown):
                assert select.select([master], [], [], 60)[0], shown
                shown += os.read(master, 4096)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    os.close(master)
    os.close(slave)
    assert not list(output.parent.iterdir())


def test_an_interrupted_batch_keeps_its_finished_pictures(folder, output):
    command = [BINARY, "image", "-m", folder, *SMALL, "--steps", 20, "--batch-count", 1000, "-o", output]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        reported = [first.strip(), *process.stdout.read().splitlines()]
    assert process.returncode == -signal.SIGINT
    assert sorted(reported) == sorted(map(str, output.parent.iterdir()))
    assert all(pixels_of(path).shape == (16, 32, 3) for path in reported)


def test_bench_times_each_stage(cli, folder):
    for source in (["-m", folder, "--low-memory"], ["--shape", "tiny-z-image", "--type", "q8_2f"]):
        report = json.loads(cli("bench", *source, "-W", 32, "-H", 16, "-r", 2, "-t", 1, "--json").stdout)
        assert (report["width"], report["height"]) == (32, 16)
        assert min(report["prompt_ms"], report["step_ms"], report["vae_ms"]) > 0
