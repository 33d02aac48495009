"""Z-Image against diffusers, which is started once for all the cases."""

import image_accuracy
import numpy as np
import pytest
from image_accuracy import SAVED_AS, Case, errors, largest_activation, picture_psnr, pixels_of

TYPES = ("q8_0", "q8_2f")
CASES = {
    "turbo": Case(steps=8, saves=True),
    # 33 patches, and prompts whose padded lengths differ.
    "guided": Case(
        {"shift": 6.0, "mixes_latents": True},
        prompt="Kanto\u0304 at dawn, 灯台, an old harbour",
        negative_prompt="blur",
        width=48,
        height=176,
        cfg_scale=4,
    ),
    # Neither the 32 patches nor the 32 tokens need padding.
    "large activations": Case({"gain": 2**20}, prompt="a calm harbour", width=128, height=64, steps=2),
    "outliers": Case(
        {"width": 384, "head_width": 128, "text_width": 256, "outliers": 32}, steps=2, types=TYPES
    ),
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("diffusers")
    image_accuracy.run_cases({root / name: case for name, case in CASES.items()})
    return {name: root / name for name in CASES}


@pytest.mark.parametrize("name", CASES)
def test_the_picture_is_that_of_diffusers(folders, name):
    print(f"{name}: {picture_psnr(folders[name]):.1f} dB")
    assert picture_psnr(folders[name]) >= 40
    assert pixels_of(folders[name] / "expected.png").std() > 30


@pytest.mark.parametrize("part", SAVED_AS)
@pytest.mark.parametrize("name", CASES)
def test_each_part_is_closer_to_f32_than_bfloat16_is(folders, name, part):
    ours, bfloat16 = errors(folders[name], part)
    print(f"{name}, {part}: {ours:.2e}; bfloat16 {bfloat16:.2e}")
    assert ours <= bfloat16 < 0.1


def test_the_cases_reach_what_they_are_for(folders):
    assert all(largest_activation(folders["large activations"], part) > 3e6 for part in SAVED_AS)
    assert len(np.load(folders["large activations"] / "caption.npy")) == 32
    guided = folders["guided"]
    assert len(np.load(guided / "caption.npy")) > 32 > len(np.load(guided / "negative.npy"))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("part", "limit"), [("transformer", 2), ("text_encoder", 1.05)])
def test_integer_activations_add_little_to_the_error_of_the_weights(folders, part, limit, kind):
    ours, weights = errors(folders["outliers"], part, kind)
    print(f"{kind}, {part}: {ours:.2e}; the weights alone {weights:.2e}")
    assert ours <= limit * weights and weights < 0.05


def test_the_folder_that_diffusers_saves_gives_the_same_pixels(cli, folders, tmp_path):
    folder = folders["turbo"]
    assert list(folder.glob("saved/transformer/*.index.json"))
    cli("image", "-m", folder / "saved", *CASES["turbo"].flags(), "-o", tmp_path / "saved.png")
    assert np.array_equal(pixels_of(tmp_path / "saved.png"), pixels_of(folder / "ours.png"))
