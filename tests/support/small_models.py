"""The smallest files that take each job through all of its code, for tests that run it thousands of times."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import embedding
import fp8
import gguf
import numpy as np
import pipelines
import safetensors.numpy
import synthetic
import tokenizing
import whisper_models
from kept_files import FOLDER, write_outlined_folder
from project import BINARY, ROOT
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

sys.path.append(str(ROOT / "bench"))
import parakeet_bin  # noqa: E402
import write_whisper_bin  # noqa: E402


def merging():
    tokens = ["<unk>", "▁", "a", "n", "t", "an", "▁an"]
    merges = [("a", "n"), ("▁", "an")]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges, unk_token="<unk>"))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\p{N}{1,3}"), "isolated")
    tokenizer.add_special_tokens(["<s>", "<|im_end|>"])
    tokenizer.post_processor = tokenizing.template(tokenizer, "<s> $A")
    return tokenizer


def wordpiece():
    tokens = ["[UNK]", "[CLS]", "[SEP]", "a", "an", "##n", "##t", "1", "##2"]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def unigram():
    pieces = [("<unk>", 0), ("▁", -2), ("a", -3), ("n", -3), ("▁an", -2.5), ("t", -4)]
    tokenizer = Tokenizer(models.Unigram(pieces, 0))
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFKC(), normalizers.Strip()])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    return tokenizer


TOKENIZERS = {
    "bytes": embedding.byte_tokenizer,
    "merges": merging,
    "wordpiece": wordpiece,
    "unigram": unigram,
}


def write_whisper(path):
    """whisper.cpp's format fixes the size of the vocabulary."""
    integers = write_whisper_bin.integers
    width, bins, text_tokens, vocabulary, sources, targets = whisper_models.WIDTH, 80, 50256, 51864, 50, 16
    stacks = [
        sources,
        width,
        1,
        whisper_models.LAYERS["encoder"],
        targets,
        width,
        2,
        whisper_models.LAYERS["decoder"],
    ]
    parts = [integers(0x67676D6C, vocabulary, *stacks, bins, 2002, bins, 201), bytes(bins * 201 * 4)]
    parts += [integers(text_tokens), *(integers(1) + bytes([byte]) for byte in range(256))]
    parts += [integers(2) + i.to_bytes(2) for i in range(256, text_tokens)]
    config = {"vocab_size": vocabulary, "num_mel_bins": bins}
    weights = whisper_models.random_weights(
        config | {"max_source_positions": sources, "max_target_positions": targets}
    )
    # The small tensors come first, so that a fuzzer finds many records close together.
    for name in sorted(weights, key=lambda name: (weights[name].size, name)):
        parts.append(write_whisper_bin.tensor(name, weights[name], "q4_0"))
    path.write_bytes(b"".join(parts))


def write_cross_encoder(folder):
    embedding.write_tiny_bert(folder, architectures=["BertForSequenceClassification"])
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    for name, rows in {"bert.pooler.dense": embedding.WIDTH, "classifier": 1}.items():
        tensors[f"{name}.weight"] = np.eye(rows, embedding.WIDTH, dtype=np.float32)
        tensors[f"{name}.bias"] = np.zeros(rows, np.float32)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


def pad_header(path):
    """Leaves a fuzzer room to make a safetensors header longer."""
    data = path.read_bytes()
    length = int.from_bytes(data[:8], "little")
    header = data[8 : 8 + length] + b" " * 256
    path.write_bytes(len(header).to_bytes(8, "little") + header + data[8 + length :])


def convert(source, output):
    subprocess.run(
        [BINARY, "convert", source, "-o", output, "--type", "q8_0"], check=True, capture_output=True
    )


def lora_pair(module, endings=("lora_A.weight", "lora_B.weight")):
    """It has rank 2, for a matrix of 32 by 32."""
    down = np.eye(2, 32, dtype=np.float32)
    return {f"{module}.{endings[0]}": down, f"{module}.{endings[1]}": down.T.copy()}


def write_peft_adapter(folder):
    folder.mkdir()
    config = {"peft_type": "LORA", "lora_alpha": 4, "alpha_pattern": {"up_proj": 2}, "use_rslora": True}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    layer = "base_model.model.model.layers.0"
    tensors = lora_pair(f"{layer}.self_attn.q_proj") | lora_pair(f"{layer}.mlp.up_proj")
    safetensors.numpy.save_file(tensors, folder / "adapter_model.safetensors")
    pad_header(folder / "adapter_model.safetensors")


def write_adapted(root):
    """Each model has an adapter beside it: PEFT's, llama.cpp's, and one in diffusers' and kohya's ways."""
    write_peft_adapter(Path(f"{shutil.copytree(root / 'llama', root / 'adapted')}.lora"))
    writer = gguf.GGUFWriter(f"{shutil.copy(root / 'llama.gguf', root / 'adapted.gguf')}.lora", "llama")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    for name, values in lora_pair("blk.0.attn_q.weight", ("lora_a", "lora_b")).items():
        writer.add_tensor(name, values)
    synthetic.finish_gguf(writer)
    style = Path(f"{shutil.copytree(root / 'pipeline', root / 'styled')}.lora")
    tensors = lora_pair("transformer.layers.0.attention.to_q")
    tensors |= lora_pair(kohya := "lora_unet_layers_0_attention_to_v", ("lora_down.weight", "lora_up.weight"))
    tensors[f"{kohya}.alpha"] = np.array(8, np.float32)
    safetensors.numpy.save_file(tensors, style, {"lora_adapter_metadata": '{"transformer.lora_alpha": 4}'})
    pad_header(style)


def write_scaled(folder):
    """It has a matrix in FP8, and one in each spelling of NVFP4."""
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [16, 16]}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    gate, up, down = (f"model.layers.0.mlp.{part}_proj.weight" for part in ("gate", "up", "down"))
    tensors[gate], tensors[f"{gate}_scale_inv"], _ = fp8.quantize(tensors[gate], 16)
    codes, one = np.full((len(tensors[up]), tensors.pop(down).shape[1] // 2), 0x29, np.uint8), np.float32([1])
    scales = np.int8(codes[:, ::8])
    tensors |= {up: codes, f"{up}_scale": scales, f"{up}_scale_2": one}
    tensors |= {f"{down}_packed": codes, f"{down}_scale": scales, f"{down}_global_scale": one}
    fp8.save(tensors, folder / "model.safetensors")
    pad_header(folder / "model.safetensors")


def write_seeing(root):
    write_peft_adapter(root / "smolvlm-lora")
    shutil.copytree(FOLDER / "vision/model", root / "smolvlm")
    shutil.copy(FOLDER / "vision/model.gguf", root / "smolvlm.gguf")
    shutil.copy(FOLDER / "vision/mmproj.gguf", root / "smolvlm.gguf.mmproj")


def write_all(root):
    root.mkdir(exist_ok=True)
    llama = tokenizing.carrier(pipelines.VOCABULARY).write_folder(root / "llama")
    pad_header(llama / "model.safetensors")
    pipelines.write_tokenizer(llama)
    (llama / "chat_template.jinja").write_bytes((ROOT / "tests/templates/thinking.jinja").read_bytes())
    convert(llama, root / "llama.gguf")
    convert(embedding.write_tiny_bert(root / "bert"), root / "bert.gguf")
    sizes = {"vocabulary": 8, "layers": 1, "width": 32, "feed_forward": 32, "heads": 2}
    synthetic.llama(encoding="q8_2f", **sizes).write_gguf(root / "split.gguf", alignment=64, shards=2)
    write_cross_encoder(root / "cross")
    embedding.write_dense_bert(root / "dense")
    sizes = {"width": 32, "layers": 1, "text_width": 32, "text_hidden": 32, "text_heads": (1, 1, 32)}
    pipelines.write_pipeline(root / "pipeline", text_layers=2, vae_widths=(4, 4, 4, 4), **sizes)
    write_whisper(root / "whisper.bin")
    write_adapted(root)
    write_scaled(synthetic.llama(layers=1, width=64, feed_forward=64).write_folder(root / "scales"))
    write_seeing(root)
    for kind, make in TOKENIZERS.items():
        (root / kind).mkdir()
        make().save(str(root / kind / "tokenizer.json"))
    return root


def write_with_families(root):
    """Adds the folder `families`, with the models that release 0.2 stored and whisper.cpp's Parakeet."""
    kept = write_all(root) / "families"
    for outline in FOLDER.glob("0.2/folders/*.json"):
        write_outlined_folder(outline, kept / outline.stem)
    for path in FOLDER.glob("0.2/converted/*.gguf"):
        shutil.copy(path, kept / path.name.replace(".mmproj.gguf", ".gguf.mmproj"))
    parakeet = write_outlined_folder(ROOT / "tests/fuzz/parakeet.json", root / "parakeet")
    parakeet_bin.write(parakeet, kept / "parakeet.bin", "q8_0")
    return root
