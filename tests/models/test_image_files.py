"""Every layout of Z-Image's files gives the pixels of the folder, and parts that do not fit are named."""

import shutil

import fp8
import gguf
import numpy as np
import pytest
from image_accuracy import pixels_of, psnr
from mock_hub import REPOSITORY, MockHub
from model_files import convert, read_gguf, small
from pipelines import WEIGHTS, Pipeline, write_pipeline
from safetensors.numpy import load_file, save_file
from synthetic import finish_gguf

# Single files have no config, so these are the real model's head width and the real VAE's groups.
SHAPE = {"width": 128, "head_width": 128, "vae_widths": (32, 32, 64, 64), "vae_groups": 32}
FLAGS = ["-p", "an owl", "-W", 16, "-H", 32, "--steps", 2, "-s", 3, "-t", 1]
PREFIX = "model.diffusion_model."


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(**SHAPE)


@pytest.fixture(scope="module")
def folder(pipeline, tmp_path_factory):
    return pipeline.write(tmp_path_factory.mktemp("pipeline"))


@pytest.fixture(scope="module")
def paint(cli, tmp_path_factory):
    output = tmp_path_factory.mktemp("output") / "picture.png"

    def run(*parts, **options):
        cli("image", *parts, *FLAGS, "-o", output, **options)
        return pixels_of(output)

    return run


@pytest.fixture(scope="module")
def expected(paint, folder):
    return paint("-m", folder)


@pytest.fixture(scope="module")
def files(cli, pipeline, folder, tmp_path_factory):
    """What users of stable-diffusion.cpp have, by its flags."""
    root = tmp_path_factory.mktemp("files")
    qwen = shutil.copytree(folder / "text_encoder", root / "qwen")
    shutil.copytree(folder / "tokenizer", qwen, dirs_exist_ok=True)
    save_file(pipeline.original_transformer(), root / "z_image.safetensors")
    save_file(pipeline.original_vae(), root / "ae.safetensors")
    return {
        "--diffusion-model": root / "z_image.safetensors",
        "--llm": convert(cli, qwen, root / "qwen.gguf", "bf16"),
        "--vae": root / "ae.safetensors",
    }


def parts(files, **replaced):
    changed = files | {f"--{name.replace('_', '-')}": path for name, path in replaced.items()}
    return [word for pair in changed.items() for word in pair]


def test_comfyuis_text_encoder_needs_no_config(cli, fails, paint, expected, folder, files, tmp_path):
    stored = load_file(folder / "text_encoder/model.safetensors")
    bare = tmp_path / "qwen_3_4b.safetensors"
    save_file(
        {"model." + name.removeprefix("model."): stored[name] for name in stored if "lm_head" not in name},
        bare,
    )
    for encoder in (bare, convert(cli, bare, tmp_path / "qwen.gguf", "bf16")):
        np.testing.assert_array_equal(paint("-m", folder, *parts(files, llm=encoder)), expected)
    assert "hf:Tongyi-MAI/Z-Image-Turbo" in fails(
        "image", *parts(files, llm=bare), *FLAGS, "-o", tmp_path / "a.png"
    )
    assert "pass the folder" in fails("info", "-m", folder / "text_encoder/model.safetensors")


def prefixed(tensors, prefix):
    return {prefix + name: values for name, values in tensors.items()}


def write_gguf(path, tensors, architecture="lumina2", encoding=None, alignment=32):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_custom_alignment(alignment)
    if not architecture:
        writer.kv_data[0].clear()
    for name, values in tensors.items():
        if encoding and values.ndim == 2 and values.shape[1] % 32 == 0:
            writer.add_tensor(name, gguf.quantize(values, encoding), raw_dtype=encoding)
        else:
            writer.add_tensor(name, values)
    finish_gguf(writer)
    return path


def test_three_single_files(paint, files, expected):
    assert np.array_equal(paint(*parts(files)), expected)


def test_a_given_part_replaces_the_folders(paint, files, folder, expected, tmp_path):
    for flag, name in zip(files, ("transformer", "text_encoder", "vae"), strict=True):
        rest = shutil.copytree(folder, tmp_path / name, ignore=shutil.ignore_patterns(name))
        assert np.array_equal(paint("-m", rest, flag, files[flag]), expected)
        assert np.array_equal(paint("-m", rest, flag, folder / name), expected)


def test_diffusers_own_weight_files(paint, files, folder, expected):
    bare = parts(files, diffusion_model=folder / "transformer" / WEIGHTS, vae=folder / "vae" / WEIGHTS)
    assert np.array_equal(paint(*bare), expected)


def test_one_checkpoint_with_prefixes(paint, pipeline, files, expected, tmp_path):
    path = tmp_path / "all.safetensors"
    save_file(
        prefixed(pipeline.original_transformer(), PREFIX) | prefixed(pipeline.original_vae(), "vae."), path
    )
    assert np.array_equal(paint(*parts(files, diffusion_model=path, vae=path)), expected)


@pytest.mark.parametrize(
    ("architecture", "prefix", "alignment"), [("lumina2", "", 16), ("lumina2", "", 64), ("", PREFIX, 32)]
)
def test_other_tools_gguf_files(paint, pipeline, files, expected, tmp_path, architecture, prefix, alignment):
    tensors = pipeline.original_transformer()
    if architecture:
        tensors |= {name: tensors[name][0] for name in ("x_pad_token", "cap_pad_token")}
    bf16 = gguf.GGMLQuantizationType.BF16
    path = write_gguf(tmp_path / "z.gguf", prefixed(tensors, prefix), architecture, bf16, alignment)
    assert np.array_equal(paint(*parts(files, diffusion_model=path)), expected)


def test_a_gguf_file_with_every_matrix_quantized(paint, pipeline, files, expected, tmp_path):
    q8_0 = gguf.GGMLQuantizationType.Q8_0
    path = write_gguf(tmp_path / "z.gguf", pipeline.original_transformer(), encoding=q8_0)
    assert 35 < psnr(paint(*parts(files, diffusion_model=path)), expected) < 100


def test_a_text_encoder_with_its_output_layer(paint, pipeline, folder, expected, tmp_path):
    changes = {"text_encoder/config.json": {"architectures": ["Qwen3ForCausalLM"]}}
    causal = Pipeline(**SHAPE)
    head = {"lm_head.weight": pipeline.text_encoder["embed_tokens.weight"] * 2}
    causal.text_encoder = prefixed(pipeline.text_encoder, "model.") | head
    assert np.array_equal(paint("-m", causal.write(tmp_path, changes)), expected)


def test_a_qwen3_file_without_a_template(cli, paint, files, folder, expected, tmp_path):
    qwen = shutil.copytree(folder / "text_encoder", tmp_path / "qwen")
    shutil.copy(folder / "tokenizer/tokenizer.json", qwen)
    path = convert(cli, qwen, tmp_path / "qwen.gguf", "bf16")
    assert "tokenizer.chat_template" not in read_gguf(path)[0]
    assert np.array_equal(paint(*parts(files, llm=path)), expected)


@pytest.fixture(scope="module")
def wide(paint, tmp_path_factory):
    """Its rows are whole blocks of the K-quants."""
    path = write_pipeline(
        tmp_path_factory.mktemp("wide"), width=256, hidden_width=512, head_width=64, shift=6.0
    )
    return path, paint("-m", path)


@pytest.mark.parametrize(
    ("kind", "encodings", "least_psnr"),
    [
        ("bf16", {"BF16"}, 100),
        ("f16", {"F16"}, 60),
        ("q8_0", {"Q8_0"}, 39),
        ("q8_row", {"I8"}, 33),
        ("q8_2f", {"I8"}, 35),
        ("q6_k", {"Q6_K"}, 33),
        ("q5_k_m", {"Q5_K", "Q6_K"}, 31),
        ("q4_k_m", {"Q4_K", "Q5_K", "Q6_K"}, 26),
        ("q4_0", {"Q4_0"}, 22),
    ],
)
def test_every_type_of_convert(cli, paint, wide, tmp_path, kind, encodings, least_psnr):
    source, expected = wide
    path = convert(cli, source, tmp_path / "z.gguf", kind)
    keys, tensors = read_gguf(path)
    assert (keys["general.architecture"], keys["lumina2.flow_shift"]) == ("lumina2", 6)
    blocks = [name for name in tensors if name.endswith((".qkv.weight", ".out.weight", ".w2.weight"))]
    assert {tensors[name].tensor_type.name for name in blocks} == encodings
    pixels = paint("-m", source, "--diffusion-model", path, "--device", "cpu")
    assert psnr(pixels, expected) > least_psnr


def test_convert_gives_the_same_tensors_from_every_layout(cli, folder, files, tmp_path):
    def tensors_of(source, name):
        path = convert(cli, source, tmp_path / name, "q8_2f")
        return {name: tensor.data.tobytes() for name, tensor in read_gguf(path)[1].items()}

    expected = tensors_of(folder, "folder.gguf")
    assert tensors_of(folder / "transformer", "part.gguf") == expected
    assert tensors_of(files["--diffusion-model"], "single.gguf") == expected
    assert tensors_of(tmp_path / "folder.gguf", "again.gguf") == expected


def test_a_converted_vae(cli, paint, folder, files, expected, tmp_path):
    for source in (files["--vae"], folder / "vae"):
        path = convert(cli, source, tmp_path / "vae.gguf", "bf16")
        assert np.array_equal(paint(*parts(files, vae=path)), expected)


def test_the_hub_gives_only_the_parts_that_are_needed(cli, paint, folder, files, expected, tmp_path):
    hub = MockHub()
    try:
        paths = [path for path in folder.rglob("*") if path.is_file()]
        hub.files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        needed = sorted(hub.files)
        hub.files["assets/gallery.pdf"] = b"x"
        env = {"HF_HUB_CACHE": tmp_path, "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": 0, "no_proxy": "127.0.0.1"}
        model = ["-m", f"hf:{REPOSITORY}"]
        assert np.array_equal(paint(*model, "--llm", files["--llm"], env=env), expected)
        assert sorted(hub.downloads()) == [name for name in needed if not name.startswith("text_encoder")]
        assert np.array_equal(paint(*model, env=env), expected)
        assert sorted(hub.downloads()) == needed
        assert np.array_equal(paint(*model, env=env | {"HF_HUB_OFFLINE": 1}), expected)
        assert "VAE" in cli("bench", *model, "-W", 32, "-H", 32, "-r", 1, env=env).stdout
        hub.files |= {f"split/{path.name}": path.read_bytes() for path in files.values()}
        singly = {flag: f"hf:{REPOSITORY}/split/{path.name}" for flag, path in files.items()}
        assert np.array_equal(paint(*parts(singly), env=env), expected)
    finally:
        hub.stop()


@pytest.fixture
def refuses(fails, tmp_path):
    def run(*given):
        line = fails("image", *given, *FLAGS, "-o", tmp_path / "picture.png")
        assert not (tmp_path / "picture.png").exists()
        return line

    return run


def test_parts_in_the_wrong_places(refuses, fails, files, folder, tmp_path):
    transformer, _, vae = files.values()
    llama = small().write_gguf(tmp_path / "llama.gguf")
    assert f"{vae} is given as the transformer" in refuses(*parts(files, diffusion_model=vae))
    assert f"{transformer} is given as the VAE" in refuses(*parts(files, vae=transformer))
    assert "is llama; Z-Image needs qwen3" in refuses(*parts(files, llm=llama))
    assert "has no tokenizer" in refuses(*parts(files, llm=folder / "text_encoder"))
    assert f"{tmp_path} is no folder with a model_index.json" in refuses("-m", tmp_path)
    assert "samebits image" in fails("logits", "-m", folder, "--tokens", 1)


def test_parts_of_other_sizes(refuses, folder, tmp_path):
    other = write_pipeline(tmp_path / "other", text_width=32, channels=4)
    line = refuses("-m", folder, "--llm", other / "text_encoder")
    assert f"{other / 'text_encoder'} is 32 wide" in line and "needs 64" in line
    line = refuses("-m", folder, "--vae", other / "vae")
    assert f"{other / 'vae'} takes 4 channels" in line and "gives 16" in line
    assert "axes_dims" in refuses("-m", other, "--diffusion-model", other / "transformer" / WEIGHTS)
    assert "norm_num_groups" in refuses("-m", other, "--vae", other / "vae" / WEIGHTS)


@pytest.mark.parametrize(
    ("config", "key", "value", "words"),
    [
        ("model_index.json", "_class_name", "FluxPipeline", "FluxPipeline; supported: ZImagePipeline"),
        ("scheduler/scheduler_config.json", "_class_name", "DDIMScheduler", "DDIMScheduler"),
        ("scheduler/scheduler_config.json", "use_dynamic_shifting", True, "use_dynamic_shifting"),
        ("scheduler/scheduler_config.json", "shift", -1, "shift"),
        ("transformer/config.json", "axes_dims", [8, 12], "axes_dims"),
        ("transformer/config.json", "n_heads", 5, "5 heads"),
        ("transformer/config.json", "n_layers", 3, "layers.2.attention_norm1.weight"),
        ("vae/config.json", "act_fn", "relu", "relu"),
        ("vae/config.json", "norm_num_groups", 3, "3 groups"),
    ],
)
def test_configs_that_are_refused(refuses, tmp_path, config, key, value, words):
    assert words in refuses("-m", Pipeline().write(tmp_path / "model", {config: {key: value}}))


@pytest.mark.parametrize(
    ("part", "name", "shape"),
    [
        ("transformer", "layers.1.feed_forward.w3.weight", None),
        ("transformer", "layers.1.ffn_norm1.weight", None),
        ("transformer", "layers.1.feed_forward.w2.weight", (96, 96)),
        ("transformer", "x_pad_token", (2, 96)),
        ("transformer", "layers.0.feed_forward.w1.weight_scale", (1,)),
        ("transformer", "control_layers.0.after_proj.weight", (96, 96)),
        ("vae", "decoder.conv_out.bias", None),
        ("vae", "decoder.conv_in.bias", None),
        ("vae", "decoder.conv_in.weight", (16, 16)),
        ("vae", "decoder.conv_out.weight", (3, 8, 5, 5)),
    ],
)
def test_a_missing_misshapen_or_unknown_tensor_is_named(refuses, tmp_path, part, name, shape):
    pipeline = Pipeline()
    tensors = getattr(pipeline, part)
    if shape:
        tensors.draw(name, shape, 0, 1)
    else:
        del tensors[name]
    assert name in refuses("-m", pipeline.write(tmp_path / "model"))


def test_fp8_with_5_bits_of_exponent_is_refused_by_name(refuses, pipeline, files, tmp_path):
    path, name = tmp_path / "fp8.safetensors", "layers.0.attention.out.weight"
    tensors = pipeline.original_transformer()
    save_file(tensors | {name: np.zeros(tensors[name].shape, np.uint8)}, path)
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little") + len("F8_E5M2") - len("U8")
    path.write_bytes(length.to_bytes(8, "little") + data[8:].replace(b'"U8"', b'"F8_E5M2"', 1))
    assert f"{name} has the unsupported dtype F8_E5M2" in refuses(*parts(files, diffusion_model=path))


@pytest.mark.parametrize("flag", ["diffusion_model", "vae"])
@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (lambda data: b"<!DOCTYPE html><html>Sign in</html>", "HTML"),
        (lambda data: data.replace(b'"dtype":"F32"', b'"dtype":"I32"', 1), "I32"),
    ],
)
def test_a_damaged_file_is_described(refuses, files, tmp_path, flag, damage, words):
    path = tmp_path / "damaged.safetensors"
    path.write_bytes(damage(files[f"--{flag.replace('_', '-')}"].read_bytes()))
    line = refuses(*parts(files, **{flag: path}))
    assert str(path) in line and words in line


@pytest.mark.parametrize(
    ("ending", "block"), [("weight_scale_inv", 32), ("weight_scale", 1024), ("scale_weight", 1024)]
)
def test_fp8_gives_the_pixels_of_its_values(paint, folder, expected, tmp_path, ending, block):
    """The three projections are joined, and each keeps its own scales."""
    stored, values = {}, load_file(folder / "transformer" / WEIGHTS)
    for name, weights in values.items():
        stored[name] = weights
        if weights.ndim == 2 and name.startswith("layers."):
            stored[name], stored[name.removesuffix("weight") + ending], values[name] = fp8.quantize(
                weights, block
            )
    plain, small_folder = (shutil.copytree(folder, tmp_path / name) for name in ("plain", "fp8"))
    save_file(values, plain / "transformer" / WEIGHTS)
    fp8.save(stored, small_folder / "transformer" / WEIGHTS)
    pixels = paint("-m", small_folder)
    assert np.array_equal(pixels, paint("-m", plain)) and not np.array_equal(pixels, expected)
