"""Naming one GPU, and the warning when `auto` passes over one."""

import os
import re
import subprocess
import sys

import pytest
import samebits
from project import BINARY, ROOT

NVIDIA, AMD, INTEL, ASPEED = 0x10DE, 0x1002, 0x8086, 0x1A03
VGA, ACCELERATOR, BRIDGE = 0x030000, 0x030200, 0x060000
WARNING = "passed over a GPU and chose cpu: "


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("cards") / "mock_cards.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/support/mock_cards.c", "-ldl"], check=True
    )
    return library


@pytest.fixture
def machine(preload, tmp_path, monkeypatch):
    """The environment of a machine with these cards, in which no real GPU opens."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "999")
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))

    def install(*cards):
        for slot, vendor, kind in cards:
            folder = tmp_path / "sys/bus/pci/devices" / f"0000:{slot}"
            folder.mkdir(parents=True)
            (folder / "vendor").write_text(f"{vendor:#06x}\n")
            (folder / "class").write_text(f"{kind:#08x}\n")
        return {"LD_PRELOAD": str(preload), "MOCK_CARDS": str(tmp_path)}

    return install


@pytest.mark.parametrize(
    ("vendor", "kind", "causes"),
    [
        (NVIDIA, ACCELERATOR, ["NVIDIA", "no CUDA back end"]),
        (AMD, VGA, ["Vulkan"]),
        (INTEL, VGA, ["Vulkan"]),
    ],
)
def test_auto_says_why_it_passed_over_a_card(cli, machine, vendor, kind, causes):
    env = machine(("01:00.0", vendor, kind))
    [line] = cli("devices", "--device", "auto", env=env).stderr.splitlines()
    assert line.startswith("samebits: warning: " + WARNING)
    why, what_to_do = line.split("; ", 1)
    assert any(cause in why for cause in causes) and what_to_do
    assert cli("devices", "--device", "cpu", env=env).stderr == ""


def test_a_sandbox_shows_only_the_device_file_and_a_user_may_hide_it(cli, machine, tmp_path):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/nvidiactl").touch()
    assert WARNING in cli("devices", "--device", "auto", env=machine()).stderr
    for none in "", "-1":
        assert cli("devices", "--device", "auto", env=machine() | {"CUDA_VISIBLE_DEVICES": none}).stderr == ""


def test_nothing_is_said_without_a_card(cli, machine):
    assert cli("devices", "--device", "auto", env=machine()).stderr == ""
    env = machine(("00:00.0", NVIDIA, BRIDGE), ("00:02.0", INTEL, VGA), ("03:00.0", ASPEED, VGA))
    assert cli("devices", "--device", "auto", env=env).stderr == ""


def test_python_warns(machine):
    script = "import numpy, samebits; print(samebits.Linear(numpy.ones((2, 32), 'f')).device_id)"
    env = os.environ | machine(("01:00.0", NVIDIA, VGA))
    env["PYTHONPATH"] = os.path.dirname(samebits.__path__[0])
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert done.stdout == "cpu\n"
    assert "DeviceWarning: " + WARNING in done.stderr


def test_every_listed_name_opens_its_device(cli, fails):
    opened = set()
    for line in cli("devices").stdout.splitlines():
        name, description = line.split(maxsplit=1)
        if description.startswith("unavailable: "):
            reason = description.removeprefix("unavailable: ")
            assert fails("devices", "--check", "--device", name).endswith(reason)
        else:
            assert cli("devices", "--device", name).stdout == line + "\n"
            opened.add(name)
    assert {"cpu", "scalar"} <= opened <= samebits.devices().keys()


@pytest.mark.parametrize("number", ["", "x", "-1", "+0", "0x", "0:0", "99999999999999999999"])
def test_a_malformed_number_lists_the_devices(cli, fails, number):
    backend = cli("devices").stdout.split()[0].split(":")[0]
    message = fails("devices", "--device", f"{backend}:{number}")
    assert "this machine has " in message and message.endswith("cpu, scalar")


@pytest.mark.parametrize("backend", ["cuda", "vulkan"])
def test_a_back_end_that_was_not_built_says_how_to_get_it(cli, fails, backend):
    built = re.search(rf"^{backend}\b", cli("devices").stdout, re.M)
    advice = "this machine has " if built else "and build again"
    assert advice in fails("devices", "--device", f"{backend}:x")


def test_the_cpu_has_no_number():
    with pytest.raises(samebits.Error, match="there is no device 'cpu:0'"):
        samebits.Linear([[0.0] * 32], device="cpu:0")


def matching_cases(cli, *flags):
    report = cli("devices", "--check", "--device", "cpu", *flags).stdout
    return int(re.search(r"\b(\d+) of \1 cases match", report)[1])


def test_shards_share_out_the_cases(cli, fails):
    shares = [matching_cases(cli, "--filter", "argmax", "--shards", 3, "--shard", i) for i in range(3)]
    assert sum(shares) == matching_cases(cli, "--filter", "argmax")
    assert max(shares) - min(shares) <= 1
    assert "no shard 3 among 3" in fails("devices", "--check", "--device", "cpu", "--shards", 3, "--shard", 3)


@pytest.mark.parametrize(
    "case", ["1b q4_1", "minilm", "whisper-heads-256", "ctc-heads-64", "z-image-heads-64"]
)
def test_the_cpu_gives_a_full_size_hash_of_each_job(cli, case):
    assert matching_cases(cli, "--full-size", "--filter", case) == 1


def test_the_gpu_check_fails_for_a_device_that_does_not_open(fails):
    done = subprocess.run(
        [ROOT / "scripts/gpu_check.sh", BINARY.parent, "cuda:99"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.splitlines() == [fails("devices", "--device", "cuda:99")]
    assert "passed" not in done.stdout
