"""Models over several devices. The CPU and scalar stand in for GPUs; tests/properties draws the cuts."""

import re

import pytest
import samebits
from serving import LEGACY_CALLS, Server

PART = r"(\d+) layers?(?: and the experts of (\d+))? on (\S+) \((\d+) MiB\)"
RUN = ["run", "-p", "The capital of France is", "-n", 8, "-s", 1, "-t", 1]
EXPERTS = ["--shape", "tiny-qwen3moe", "--type", "f32"]


def parts_of(log):
    """Each device's layers, layers of experts, and mebibytes."""
    (line,) = re.findall(r"samebits: placed (.*)", log)
    return [
        (int(layers), int(experts or 0), int(size)) for layers, experts, _, size in re.findall(PART, line)
    ]


@pytest.fixture(scope="module")
def whole(cli, smollm2):
    return cli(*RUN, "-m", smollm2, "--device", "cpu").stdout


@pytest.mark.parametrize(
    ("flags", "layers"),
    [
        ("--device cpu,cpu --split 2,1", [20, 10]),
        ("-dev cpu,cpu,cpu -ts 0.1,0,.9", [3, 27]),
        ("--device cpu,cpu -ngl 7", [7, 23]),
    ],
)
def test_a_cut_changes_no_text(cli, smollm2, whole, flags, layers):
    done = cli(*RUN, "-m", smollm2, *flags.split())
    assert done.stdout == whole
    assert [part[0] for part in parts_of(done.stderr)] == layers


def test_a_model_fits_itself_within_a_limit(cli, smollm2, whole):
    done = cli(*RUN, "-m", smollm2, "--device", "cpu,cpu", "--device-memory", "0.15G")
    first, second = parts_of(done.stderr)
    assert done.stdout == whole
    assert first[0] + second[0] == 30 and 100 < first[2] < 130


@pytest.mark.parametrize("flags", ["--device cpu,cpu", "--device cpu --device-memory 1M --cpu-moe -ngl 3"])
def test_a_model_that_fits_stays_whole(cli, smollm2, whole, flags):
    done = cli(*RUN, "-m", smollm2, *flags.split())
    assert done.stdout == whole and "placed" not in done.stderr


def test_what_cannot_fit_is_refused_with_the_sizes(fails, smollm2):
    line = fails(*RUN, "-m", smollm2, "--device", "cpu,cpu", "--split", "9,1", "--device-memory", "100MiB")
    assert re.search(r"the weights take 256\.\d MiB .* there are 100\.0 MiB on cpu, ", line)


def test_the_limit_covers_activations_and_the_cache(smollm2):
    def load(**options):
        return samebits.load(smollm2, "cpu,cpu", threads=1, split=[1, 1], device_memory=170 << 20, **options)

    with pytest.raises(samebits.Error, match="the activations, and the limit of 170.0 MiB"), load() as model:
        model.generate("Hi", max_tokens=1)
    with load(batch_rows=8) as model:
        assert model.generate("Hi", max_tokens=1)
        with pytest.raises(samebits.Error, match=r"holds a KV cache of \d+ tokens"):
            model.generate([1] * 8000, max_tokens=1)
    with (
        pytest.raises(samebits.Error, match="the KV cache, and"),
        load(batch_rows=8, cache_tokens=8192) as model,
    ):
        model.generate("Hi", max_tokens=1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--split 3,1", "2 shares for 1 device; name one for each share"),
        ("--device cpu,cpu --split 3/1", "numbers and commas"),
        ("--device cpu,cpu --split 1,", "numbers and commas"),
        ("--device cpu,cpu --split 0,0", "gives no device a share"),
        ("--device cpu,", "no device ''"),
        ("--device cpu,auto", "no device 'auto'"),
        ("--device " + ",".join(["cpu"] * 17), "the most is 16"),
    ],
)
def test_a_wrong_list_is_refused(fails, smollm2, flags, message):
    assert message in fails(*RUN, "-m", smollm2, *flags.split())


@pytest.mark.parametrize("size", ["8", "8X", "-1G", "nanG", "G", "1e30T"])
def test_a_size_needs_its_unit(fails, size):
    assert "a size with its unit" in fails("run", f"--device-memory={size}", status=2)


@LEGACY_CALLS
def test_the_server_keeps_experts_on_the_cpu():
    def answer(*flags):
        with Server(*EXPERTS, *flags) as server:
            client = server.client()
            name = client.models.list().data[0].id
            reply = client.completions.create(model=name, prompt=[1, 2, 3], max_tokens=6, seed=1, logprobs=1)
            return reply.choices[0].logprobs.token_logprobs, server.log()

    expected, _ = answer("--device", "cpu")
    assert len(expected) == 6
    for flags, experts in [(["--cpu-moe"], [0, 2]), (["--n-cpu-moe", 1], [1, 1])]:
        scores, log = answer("--device", "scalar", *flags)
        assert scores == expected
        assert [part[:2] for part in parts_of(log)] == [(2, experts[0]), (0, experts[1])]


def test_experts_leave_a_full_device_before_layers_do(cli):
    flags = ["bench", *EXPERTS, "-p", 2, "-n", 1, "-b", 2, "-t", 1, "--device", "cpu,cpu"]
    dense, experts = (part[2] for part in parts_of(cli(*flags, "--cpu-moe").stderr))
    first, second = parts_of(cli(*flags, "--device-memory", f"{dense + experts * 0.9}M").stderr)
    assert (first[:2], second[:2]) == ((2, 1), (0, 1))


def test_python_places_a_model(smollm2):
    def run(device, **options):
        with samebits.load(smollm2, device, threads=1, **options) as model:
            return model.logits([1, 2, 3]).tobytes(), model.device_id, model.placement

    expected, _, lines = run("cpu")
    assert lines == []
    for options, start in [({"split": [0.5, 1]}, 10), ({"gpu_layers": 4, "device_memory": 8 << 30}, 4)]:
        logits, name, (line,) = run("cpu,cpu", **options)
        assert (logits, name) == (expected, "cpu,cpu") and line.startswith(f"placed {start} layers on cpu")
    for options in [{"split": "3,1"}, {"split": [-1, 1]}, {"device_memory": "8G"}, {"cpu_moe": -1}]:
        with pytest.raises(samebits.ArgumentError, match=next(iter(options))):
            run("cpu,cpu", **options)


def test_an_embedder_halves_a_batch_that_does_not_fit(cli, fails):
    flags = ["bench", "--shape", "tiny-bert", "--type", "q8_0", "-r", 1, "-t", 1, "--device", "cpu,cpu"]
    flags += ["--split", "1,0", "-b", 8192, "-p", 64, "-np", 128]
    assert "the activations" in fails(*flags, "--device-memory", "2M")
    assert "prefill 64" in cli(*flags, "--device-memory", "16M").stdout
