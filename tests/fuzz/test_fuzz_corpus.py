"""Gives each fuzzer's harness its seeds, seeded damage to them, and the inputs that once showed a fault."""

import random
import subprocess

import fuzzing
import small_models
from project import BINARY

DAMAGED_COPIES = 30


def damaged(seed, draw):
    at = draw.randrange(len(seed))
    middle = draw.choice([b"\0", b"\xff", b"9", bytes([seed[at] ^ 1 << draw.randrange(8)]), b""])
    return seed[:at] + middle + seed[at + 1 :] * (draw.random() < 0.9)


def test_no_input_crashes_a_harness(tmp_path):
    targets = fuzzing.targets(small_models.write_with_families(tmp_path / "models"))
    assert {folder.name for folder in fuzzing.FOUND.glob("*")} <= targets.keys()
    draw = random.Random(0)
    for name, target in targets.items():
        file = target.settings.get("file")
        original = file.read_bytes() if file and file.exists() else None
        target.seeds += [damaged(draw.choice(target.seeds), draw) for _ in range(DAMAGED_COPIES)]
        target.write_seeds(tmp_path / name)
        inputs = sorted([*(tmp_path / name).iterdir(), *(fuzzing.FOUND / name).glob("*")])
        command = [BINARY.parent / f"fuzz_{target.harness}", *inputs]
        done = subprocess.run(
            command, env=target.environment(), capture_output=True, timeout=600, check=False
        )
        assert done.returncode == 0, (inputs[len(done.stdout.splitlines())], done.stderr)
        assert len(done.stdout.splitlines()) == len(inputs)
        if original is not None:
            file.write_bytes(original)
