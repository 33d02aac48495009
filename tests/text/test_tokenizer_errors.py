"""Damaged and unsupported tokenizers give one line that names the part at fault."""

import json
import random
import subprocess

import pytest
import tokenizing
from project import BINARY

BYTES = {"type": "ByteLevel", "add_prefix_space": False}


def after_split(pattern, behavior="Isolated"):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior}
    return {"type": "Sequence", "pretokenizers": [split, BYTES]}


@pytest.fixture
def folder(tmp_path):
    return tokenizing.write_folder(tmp_path / "model", tokenizing.llama3_style())


def edit(folder, path, value):
    node = root = json.loads((folder / "tokenizer.json").read_text())
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    (folder / "tokenizer.json").write_text(json.dumps(root))


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (["normalizer"], {"type": "Nmt"}, ["normalizer", "Nmt", "NFC"]),
        (["normalizer"], {"type": "Precompiled", "precompiled_charsmap": "no!"}, ["precompiled_charsmap"]),
        (
            ["normalizer"],
            {"type": "Precompiled", "precompiled_charsmap": "/////wAA"},
            ["precompiled_charsmap"],
        ),
        (["normalizer"], {"type": "Sequence", "normalizers": [{"type": "NFD"}] * 17}, ["16 steps"]),
        (["normalizer"], {"type": "Replace", "pattern": {"String": "a"}, "content": "b"}, ["Replace"]),
        (["normalizer"], {"type": "Sequence"}, ["normalizers"]),
        (["pre_tokenizer"], {"type": "Whitespace"}, ["pre-tokenizer", "Whitespace", "ByteLevel"]),
        (["pre_tokenizer"], None, ["spaces", "Metaspace"]),
        (["pre_tokenizer"], after_split("a", "Contiguous"), ["Split"]),
        (["pre_tokenizer"], after_split("(a"), ["pattern", "parenthesis"]),
        (["pre_tokenizer"], after_split(r"[\p{L}&&[^a]]"), ["pattern", "classes"]),
        (["pre_tokenizer"], {"type": "Metaspace", "replacement": "_"}, ["Metaspace"]),
        (["post_processor"], {"type": "Other"}, ["post-processor", "Other"]),
        (["post_processor", "processors", 1, "special_tokens"], {}, ["TemplateProcessing"]),
        (["model"], 3, ["model"]),
        (["model", "type"], "WordLevel", ["WordLevel", "BPE, WordPiece, Unigram"]),
        (["model", "type"], "WordPiece", ["spaces", "BertPreTokenizer"]),
        (["model", "type"], "Unigram", ["spaces", "Unigram, Metaspace"]),
        (["model", "dropout"], 0.1, ["dropout"]),
        (["model", "end_of_word_suffix"], "</w>", ["end_of_word_suffix"]),
        (["model", "vocab"], [], ["vocab"]),
        (["model", "vocab", "a"], -1, ["vocab"]),
        (["model", "vocab", "a"], 2**40, ["vocab"]),
        (["model", "vocab", "a"], 0, ['"a"', "id 0"]),
        (["model", "merges"], None, ["merges"]),
        (["model", "merges", 5], ["a"], ["merges"]),
        (["model", "merges", 5], "no such", ["merge", "no such"]),
        (["model", "merges", 40], "unsplit", ["merge", "unsplit"]),
        (["added_tokens", 0, "id"], "one", ["added_tokens"]),
    ],
)
def test_tokenizer_json(path, value, words, folder, fails):
    edit(folder, path, value)
    line = fails("tokenize", "-m", folder, "-p", "a")
    assert all(word in line for word in ["tokenizer.json", *words]), line


@pytest.mark.parametrize(
    ("path", "value", "word"),
    [
        (["pre_tokenizer", "prepend_scheme"], "seldom", "seldom"),
        (["model", "byte_fallback"], False, "byte_fallback"),
    ],
)
def test_sentencepiece_json(path, value, word, fails, tmp_path):
    folder = tokenizing.write_folder(tmp_path / "model", tokenizing.llama2_style())
    edit(folder, ["normalizer"], None)
    edit(folder, ["pre_tokenizer"], {"type": "Metaspace", "replacement": "▁"})
    edit(folder, path, value)
    assert word in fails("tokenize", "-m", folder, "-p", "a")


def test_cut_and_missing_files(folder, fails):
    (folder / "tokenizer_config.json").write_text('{"bos_token": ')
    assert "tokenizer_config.json" in fails("tokenize", "-m", folder, "-p", "a")
    (folder / "tokenizer.json").unlink()
    assert "tokenizer.json is missing" in fails("tokenize", "-m", folder, "-p", "a")


def test_conversion_refuses_what_could_not_be_read_back(folder, fails, tmp_path):
    edit(folder, ["added_tokens", 2], {"id": 5000, "content": "word"})
    assert "5001 tokens" in fails("convert", folder, "-o", tmp_path / "out.gguf")
    edit(folder, ["model", "merges", 5], "no such")
    assert "no such" in fails("convert", folder, "-o", tmp_path / "out.gguf")
    assert not (tmp_path / "out.gguf").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"pre": "novel"}, ["pre-tokenizer", "novel", "gpt-2", "llama-bpe", "qwen2", "gpt-4o"]),
        ({"pre": 7}, ["tokenizer.ggml.pre"]),
        ({"model": "rwkv"}, ["rwkv", "gpt2, llama, bert, t5"]),
        ({"model": "bert"}, ["tokenizer.ggml.bos_token_id"]),
        ({"model": "t5"}, ["tokenizer.ggml.scores"]),
        ({"model": None}, ["no tokenizer"]),
        ({"tokens": None}, ["tokenizer.ggml.tokens"]),
        ({"tokens": [1, 2, 3]}, ["tokenizer.ggml.tokens", "type"]),
        ({"token_type": [1, 1]}, ["tokenizer.ggml.token_type", "2 entries", "3 tokens"]),
        ({"token_type": [1, 1, 9]}, ["tokenizer.ggml.token_type", "9"]),
        ({"merges": None}, ["tokenizer.ggml.merges"]),
        ({"merges": ["ab"]}, ['merge "ab"']),
        ({"merges": ["b a"]}, ['merge "b a"']),
        ({"eos_token_id": 3}, ["tokenizer.ggml.eos_token_id", "3 tokens"]),
        ({"add_bos_token": True}, ["tokenizer.ggml.bos_token_id"]),
        ({"model": "llama", "scores": [0.5]}, ["tokenizer.ggml.scores"]),
    ],
)
def test_gguf_keys(changes, words, fails, tmp_path):
    keys = {"model": "gpt2", "tokens": ["a", "b", "ab"], "merges": ["a b"]} | changes
    path = tokenizing.write_gguf(tmp_path / "m.gguf", {f"tokenizer.ggml.{key}": keys[key] for key in keys})
    line = fails("tokenize", "-m", path, "-p", "ab")
    assert all(word in line for word in ["m.gguf", *words]), line


@pytest.mark.parametrize("make", [tokenizing.llama3_style, tokenizing.llama2_style])
def test_random_damage_never_crashes(make, cli, tmp_path):
    path = tmp_path / "m.gguf"
    cli("convert", tokenizing.write_folder(tmp_path / "model", make()), "-o", path)
    whole = path.read_bytes()
    draw = random.Random(0)
    statuses = set()
    for _ in range(100):
        data = bytearray(whole)
        data[draw.randrange(whole.index(b"tokenizer."), whole.rindex(b"tokenizer."))] = draw.randrange(256)
        path.write_bytes(data)
        command = [BINARY, "tokenize", "-m", path, "-p", " ".join(tokenizing.WORDS)]
        done = subprocess.run(command, capture_output=True, timeout=60, check=False)
        assert (done.returncode, len(done.stderr.splitlines())) in ((0, 0), (1, 1)), done.stderr
        statuses.add(done.returncode)
    assert statuses == {0, 1}
