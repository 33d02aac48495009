"""Makes small models with vision towers and random weights, their GGUF files, and transformers' answers.

Usage: run_towers.py FOLDER, which has the pictures of towers.py. For each of its models this writes NAME/,
NAME.gguf, NAME.mmproj and NAME.CASE.npz. It runs in the environment of run_transformers.py.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import run_converter
import safetensors.torch
import torch
import towers
import transformers
from conversion.gemma import Gemma4Model
from conversion.qwen import Qwen3_5TextModel, Qwen3MoeModel
from conversion.qwen3vl import Qwen3VLTextModel
from PIL import Image
from run_transformers import break_ties_by_position, randomize, save_sentencepiece
from transformers.models.gemma4_unified import modeling_gemma4_unified as unified

# The unified model's `forward` lets global layers see ahead too. The masks that it has for generating do not,
# and neither do Gemma 4's other models or llama.cpp.
unified.create_masks_for_generate = unified.create_masks_for_vision_model


def convert_least_tokenizer(model):
    model._set_vocab_sentencepiece()
    model.gguf_writer.add_add_space_prefix(False)


for kind in Gemma4Model, Qwen3_5TextModel, Qwen3MoeModel, Qwen3VLTextModel:
    kind.set_vocab = convert_least_tokenizer


def save_tokenizer(folder, entry):
    pieces = [("<pad>", 0, 3), ("<eos>", 0, 3), ("<bos>", 0, 3), ("<unk>", 0, 2)]
    pieces += [(marker, 0, 3) for marker in towers.MARKERS]
    pieces += [(f"<0x{byte:02X}>", 0, 6) for byte in range(256)]
    pieces += [(piece, -1, 1) for piece in ("▁", "i", "s", "is")]
    options = {"chat_template": entry.template(), "extra_special_tokens": towers.MARKERS}
    save_sentencepiece(folder, transformers.GemmaTokenizer, pieces, False, **options)
    return transformers.AutoTokenizer.from_pretrained(folder)


def randomize_tower(model):
    """These differ from what `randomize` takes for granted."""
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.weight.normal_(1, 0.2)
        elif isinstance(module, torch.nn.Conv2d | torch.nn.Conv3d):
            module.weight.normal_(0, module.weight[0].numel() ** -0.5)
        for side in "input", "output":
            if hasattr(module, f"{side}_min"):
                getattr(module, f"{side}_min").uniform_(-2, -1)
                getattr(module, f"{side}_max").uniform_(1, 2)
        if name.endswith("vision_tower") and hasattr(module, "std_bias"):
            module.std_bias.normal_(0, 5)
            module.std_scale.normal_(1, 0.2)
    for values in model.state_dict().values():
        values.copy_(values.bfloat16() if values.is_floating_point() else values)


def join_squares(inputs, side=3):
    """The unified model's own processor needs torchvision. It is Gemma 4's, with each square as one patch."""
    pixels, places = (torch.zeros(len(inputs.pixel_values), 280, size) for size in (48 * 48 * 3, 2))
    places -= 1
    for index, (patches, own) in enumerate(zip(inputs.pixel_values, inputs.image_position_ids, strict=True)):
        columns, lines = ((own.max(0).values + 1) // side).tolist()
        squares = patches[: columns * lines * side**2].view(lines, side, columns, side, 16, 16, 3)
        pixels[index, : columns * lines] = squares.permute(0, 2, 1, 4, 3, 5, 6).reshape(columns * lines, -1)
        places[index, : columns * lines] = torch.cartesian_prod(
            torch.arange(lines), torch.arange(columns)
        ).flip(1)
    inputs.update(pixel_values=pixels, image_position_ids=places.long())


def inputs_of(entry, processor, tokenizer, pictures):
    inputs = processor(pictures, return_tensors="pt")
    if "image_grid_thw" in inputs:
        counts = (inputs.image_grid_thw.prod(1) // 4).tolist()
    else:
        counts = inputs.pop(
            "num_soft_tokens_per_image", [entry.config.get("mm_tokens_per_image")] * len(pictures)
        )
    inputs.pop("num_crops", None)
    if entry.config["model_type"] == "gemma4_unified":
        join_squares(inputs)
    before, row, after = entry.spelling
    text = "<bos>" + "".join(before + row * int(count) + after for count in counts) + towers.QUESTION
    tokens = tokenizer(text, add_special_tokens=False, return_tensors="pt").input_ids
    types = "token_type_ids" if entry.config["model_type"] == "gemma3" else "mm_token_type_ids"
    return {**inputs, "input_ids": tokens, types: (tokens == tokenizer.convert_tokens_to_ids(row)).long()}


def store_as_published(path):
    """llama.cpp's converter takes only the published Gemma 3's names, and Qwen3-VL's transposed experts."""
    tensors = safetensors.torch.load_file(path)
    for name in [name for name in tensors if name.endswith("mlp.experts.gate_up_proj")]:
        if tensors[name].shape[2] == towers.WIDTH:
            for each in name, name.replace("gate_up", "down"):
                tensors[each] = tensors[each].transpose(1, 2)
    renamed = {
        re.sub(r"^vision_tower\.", "vision_tower.vision_model.", name): each for name, each in tensors.items()
    }
    safetensors.torch.save_file({name: each.contiguous().clone() for name, each in renamed.items()}, path)


def add_mtp_head(path):
    """It copies the layer that attends. Its drafts need only be made, and not be right."""
    tensors = safetensors.torch.load_file(path)
    head = {
        name.split(".layers.1.")[1]: each.clone() for name, each in tensors.items() if ".layers.1." in name
    }
    tensors |= {f"mtp.layers.0.{name}": each for name, each in head.items()}
    tensors["mtp.fc.weight"] = torch.eye(towers.WIDTH).repeat(1, 2)
    for name in "norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden":
        tensors[f"mtp.{name}.weight"] = torch.zeros(towers.WIDTH)
    safetensors.torch.save_file(tensors, path)


@torch.no_grad()
def run(folder, name, entry):
    (saved := folder / name).mkdir()
    tokenizer = save_tokenizer(saved, entry)
    token = tokenizer.convert_tokens_to_ids(entry.spelling[1])
    key = "image_token_index" if entry.config["model_type"] == "gemma3" else "image_token_id"
    (saved / "config.json").write_text(json.dumps(entry.config | {key: token}))
    torch.manual_seed(0)
    kind = transformers.AutoModelForImageTextToText
    model = kind.from_config(transformers.AutoConfig.from_pretrained(saved), dtype=torch.float32).eval()
    break_ties_by_position(model)
    randomize(model, 0)
    randomize_tower(model)
    model.save_pretrained(saved)
    processor = getattr(transformers, entry.processor)(**entry.settings)
    processor.save_pretrained(saved)
    halved = kind.from_pretrained(saved, dtype=torch.bfloat16)
    for index, names in enumerate(towers.CASES):
        inputs = inputs_of(
            entry, processor, tokenizer, [Image.open(folder / f"{each}.png") for each in names]
        )
        tokens = inputs["input_ids"][0]
        scores = {
            precision: each(**inputs).logits[0, :-1].float().log_softmax(-1).gather(1, tokens[1:, None])[:, 0]
            for precision, each in (("float32", model), ("bfloat16", halved))
        }
        np.savez(folder / f"{name}.{index}.npz", tokens=tokens, **scores)
    del halved
    if entry.config["model_type"] == "qwen3_5":
        add_mtp_head(saved / "model.safetensors")
    if entry.is_converted:
        store_as_published(saved / "model.safetensors")
        run_converter.convert(saved, folder / f"{name}.gguf", "--outtype", "f32", *entry.flags)
        run_converter.convert(saved, folder / f"{name}.mmproj", "--outtype", "f32", "--mmproj")


if __name__ == "__main__":
    torch.set_num_threads(1)
    output = Path(sys.argv[1])
    for item in towers.MODELS.items():
        run(output, *item)
