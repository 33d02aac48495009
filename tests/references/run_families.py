"""Writes a model of each family, its reference's results, and llama.cpp's GGUF file of it.

Usage: run_families.py OUTPUT REPOSITORY=FOLDER..., with the sources of the models in `families`. For each
model it writes OUTPUT/NAME/, NAME.npz and NAME.gguf. It runs in the environment of run_transformers.py.
"""

import functools
import json
import shutil
import sys
from pathlib import Path

import families
import numpy as np
import run_converter
import run_mtp
import torch
import transformers
from run_sentence_transformers import add_gemma_modules, compute, save_logit_score, save_modules
from run_transformers import randomize, save_sentencepiece
from tokenizers import processors


@functools.cache
def test_vocabulary(name):
    """The lists of a real tokenizer that llama.cpp keeps for its own tests."""
    path = run_converter.SOURCE / f"models/ggml-vocab-{name}.gguf"
    fields = run_converter.convert_hf_to_gguf.gguf.GGUFReader(path).fields
    return {key.removeprefix("tokenizer.ggml."): field.contents() for key, field in fields.items()}


def llama2_pieces():
    lists = test_vocabulary("llama-spm")
    return list(zip(lists["tokens"], lists["scores"], lists["token_type"], strict=True))


def save_llama2(folder):
    save_sentencepiece(folder, transformers.LlamaTokenizer, llama2_pieces(), True)


def save_gemma(folder):
    """Llama 2's pieces with Gemma's rules, since Gemma's own are eight times as many."""
    control = [("<pad>", 0, 3), ("<eos>", 0, 3), ("<bos>", 0, 3), ("<unk>", 0, 2)]
    turns = [("<start_of_turn>", 0, 4), ("<end_of_turn>", 0, 4)]
    save_sentencepiece(folder, transformers.GemmaTokenizer, control + turns + llama2_pieces()[3:], False)


def save_qwen(folder):
    lists = test_vocabulary("qwen2")
    end = lists["tokens"].index("<|endoftext|>")
    vocabulary = {token: i for i, token in enumerate(lists["tokens"][: end + 1])}
    merges = [tuple(merge.split(" ")) for merge in lists["merges"]]
    turns = ["<|im_start|>", "<|im_end|>"]
    transformers.Qwen2Tokenizer(vocabulary, merges, extra_special_tokens=turns).save_pretrained(folder)


def save_qwen3_5(folder):
    lists = test_vocabulary("qwen35")
    end = lists["tokens"].index("<|endoftext|>")
    vocabulary = {token: i for i, token in enumerate(lists["tokens"][: end + 1])}
    merges = [tuple(merge.split(" ")) for merge in lists["merges"]]
    transformers.Qwen3_5Tokenizer(vocab=vocabulary, merges=merges).save_pretrained(folder)


def end_every_text(folder):
    """As Qwen3-Embedding's tokenizer does."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    end = tokenizer.eos_token, tokenizer.eos_token_id
    template = processors.TemplateProcessing(
        single=f"$A {end[0]}", pair=f"$A $B {end[0]}", special_tokens=[end]
    )
    tokenizer.backend_tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))


def save_model(folder, entry, tokenizer):
    folder.mkdir()
    for path in [*tokenizer.glob("*token*.json"), *tokenizer.glob("*.model"), *tokenizer.glob("*.jinja")]:
        shutil.copyfile(path, folder / path.name)
    (folder / "config.json").write_text(json.dumps(families.common.SIZES | entry.config))
    torch.manual_seed(0)
    kind = getattr(transformers, entry.kind)
    model = kind.from_config(transformers.AutoConfig.from_pretrained(folder), dtype=torch.float32).eval()
    randomize(model, 0)
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm) and module.weight.mean() < 0.5:
            module.weight.add_(1)
    model.save_pretrained(folder)
    if entry.has_mtp:
        np.save(f"{folder}.drafts.npy", run_mtp.count_drafts(folder, model, randomize))
    if entry.pooling:
        save_modules(folder, entry.pooling, prompts=False)
    if entry.pooling == "lasttoken":
        end_every_text(folder)
    if entry.config.get("use_bidirectional_attention"):
        transformers.AutoTokenizer.from_pretrained(
            folder, add_bos_token=True, add_eos_token=True
        ).save_pretrained(folder)
        add_gemma_modules(folder)
    if entry.pair_template:
        answers = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(["yes", "no"])
        save_logit_score(folder, entry.pair_template, *answers, {"query": families.common.INSTRUCTION})
    return model


def predict(folder, model, entry):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(entry.text, return_tensors="pt").input_ids
    results = {"tokens": tokens[0].numpy(), "logits": model(tokens).logits[0].numpy()}
    for i, system in enumerate(entry.systems):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": entry.text}]
        results[f"chat{i}"] = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
    return results


@torch.no_grad()
def main(output, downloads):
    for name, save in {
        "llama2": save_llama2,
        "gemma": save_gemma,
        "qwen": save_qwen,
        "qwen3.5": save_qwen3_5,
    }.items():
        downloads[name] = output / "tokenizers" / name
        downloads[name].mkdir(parents=True)
        save(downloads[name])
    for name, entry in families.MODELS.items():
        folder = output / name
        if entry.config:
            model = save_model(folder, entry, downloads[entry.source])
        else:
            folder.symlink_to(downloads[entry.source])
        if name in families.DECODERS:
            results = predict(folder, model, entry)
        else:
            results = {"results": compute(folder, families.TEXTS, families.PASSAGES)}
        np.savez(output / f"{name}.npz", **results)
        run_converter.convert(folder, output / f"{name}.gguf", "--outtype", "f32", *entry.flags)


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]), {name: Path(path) for name, _, path in (a.partition("=") for a in sys.argv[2:])})
