"""Token ids against `tokenizers` and `sentencepiece`, from folders and from GGUF files."""

import itertools
import json
import random
import shutil

import gguf
import pytest
import tokenizers
import tokenizing
from tokenizers import AddedToken, normalizers, pre_tokenizers, processors
from tokenizing import (
    LLAMA3_PATTERN,
    PLAIN_TEXT,
    Tokenizer,
    assert_same_ids,
    changed,
    split_then_bytes,
    texts,
    with_added_tokens,
)


def byte_level(**parts):
    return changed(tokenizers.Tokenizer.from_str(tokenizing.trained_bytes()), **parts)


def metaspace(scheme, split=False):
    step = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    return changed(tokenizing.llama2_style(), normalizer=normalizers.Sequence([]), pre_tokenizer=step)


def roberta_style():
    tokenizer = byte_level(pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=True))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    frame = [(name, tokenizer.token_to_id(name)) for name in ("</s>", "<s>")]
    return changed(tokenizer, post_processor=processors.RobertaProcessing(*frame))


def digits_then_gpt2(individual):
    steps = [pre_tokenizers.Digits(individual), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    return pre_tokenizers.Sequence(steps)


def qwen2_style():
    split = split_then_bytes(LLAMA3_PATTERN.replace("{1,3}", ""))
    return byte_level(normalizer=normalizers.NFC(), pre_tokenizer=split)


def gemma3_style():
    split = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer = changed(
        tokenizing.llama2_style(), normalizer=normalizers.Replace(" ", "▁"), pre_tokenizer=split
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁", "<table>")])
    return tokenizer


def cased_pattern(suffix, digits):
    lead, upper, lower = (
        r"[^\r\n\p{L}\p{N}]?",
        r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
        r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
    )
    words = f"{lead}{upper}*{lower}+{suffix}|{lead}{upper}+{lower}*{suffix}"
    return words + "|" + digits + r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def split_by(*arguments):
    return lambda: byte_level(pre_tokenizer=split_then_bytes(*arguments))


# Each with the name that llama.cpp must find in the converted file.
STYLES = {
    "llama3": ("llama-bpe", tokenizing.llama3_style),
    "qwen2": ("qwen2", qwen2_style),
    "qwen2 with added tokens": ("qwen2", lambda: with_added_tokens(qwen2_style())),
    "smollm": ("smollm", lambda: byte_level(pre_tokenizer=digits_then_gpt2(True))),
    "roberta": ("gpt-2", lambda: with_added_tokens(roberta_style())),
    "inverted split": ("dbrx", split_by(LLAMA3_PATTERN, "removed", True)),
    "tekken": ("tekken", split_by(cased_pattern("", r"\p{N}"))),
    "gpt-4o": ("gpt-4o", split_by(cased_pattern("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}"))),
    "runs of digits": ("samebits-patterns", lambda: byte_level(pre_tokenizer=digits_then_gpt2(False))),
    "empty matches": ("samebits-patterns", split_by(r"(?=([0-9]{3})+(?![0-9]))|\s+$")),
    "unsplit": ("samebits-patterns", byte_level),
    "llama2": ("default", tokenizing.llama2_style),
    "llama2 with added tokens": ("default", lambda: with_added_tokens(tokenizing.llama2_style())),
    "no prefix": (
        "default",
        lambda: changed(tokenizing.llama2_style(), normalizer=normalizers.Replace(" ", "▁")),
    ),
    "gemma3": ("default", gemma3_style),
    "lowercased": (
        "gpt-2",
        lambda: byte_level(
            normalizer=normalizers.Sequence([normalizers.NFKC(), normalizers.Lowercase()]),
            pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=False),
        ),
    ),
    "fused unknowns": ("default", lambda: tokenizing.llama2_style(byte_fallback=False)),
    "single unknowns": ("default", lambda: tokenizing.llama2_style(byte_fallback=False, fuse_unk=False)),
    "metaspace first": ("default", lambda: with_added_tokens(metaspace("first"))),
    "metaspace always": ("default", lambda: with_added_tokens(metaspace("always", split=True))),
    "metaspace never": ("default", lambda: metaspace("never")),
}


@pytest.fixture
def both_forms(cli, tmp_path):
    """A folder's tokenizer, and that of the file converted from it."""

    def load(folder):
        cli("convert", folder, "-o", tmp_path / "converted.gguf")
        return Tokenizer(folder), Tokenizer(tmp_path / "converted.gguf")

    return load


def stored(path, key):
    return gguf.GGUFReader(path).fields[key].contents()


@pytest.mark.parametrize("model", ["smollm2", "gpt2"])
def test_real_vocabularies(model, request, both_forms, tmp_path):
    real = request.getfixturevalue(model)
    reference = tokenizers.Tokenizer.from_file(str(real / "tokenizer.json"))
    # Small weights make the conversion quick.
    folder = tokenizing.write_folder(tmp_path / "small", reference)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(real / name, folder / name)
    assert_same_ids([Tokenizer(real), both_forms(folder)[1]], reference, 2000)


@pytest.mark.parametrize("style", STYLES)
def test_trained_vocabularies(style, both_forms, tmp_path):
    name, make = STYLES[style]
    reference = make()
    assert_same_ids(both_forms(tokenizing.write_folder(tmp_path / "model", reference)), reference, 400)
    assert (
        name.encode() in (tmp_path / "converted.gguf").read_bytes().partition(b"tokenizer.ggml.pre")[2][:40]
    )


def test_kimis_pattern_keeps_han_apart(tmp_path):
    """The pattern is that of Kimi's tokenization_kimi.py. llama.cpp's code does not split at capitals."""
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
    lead, suffix = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    words = [r"[\p{Han}]+", f"{lead}{upper}*{lower}+{suffix}", f"{lead}{upper}+{lower}*{suffix}"]
    others = [r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"]
    reference = tokenizing.llama3_style()
    reference.pre_tokenizer = split_then_bytes("|".join(words + others))
    keys = tokenizing.byte_level_keys(reference) | {"tokenizer.ggml.pre": "kimi-k2"}
    ours = Tokenizer(tokenizing.write_gguf(tmp_path / "m.gguf", keys))
    for text in texts(400, ["你好，世界。", "人々は〇〆と書く", "「GPU」、Han字Case⺀"]):
        assert ours.encode(text) == reference.encode(text, add_special_tokens=False).ids, repr(text)


@pytest.mark.parametrize("byte_fallback", [True, False])
def test_sentencepiece_scores_with_default_keys(byte_fallback, tmp_path):
    reference = tokenizing.trained_sentencepiece(byte_fallback)
    ours = Tokenizer(tokenizing.write_gguf(tmp_path / "m.gguf", tokenizing.sentencepiece_keys(reference)))
    for text in texts(1500, ["<s>", "</s>", "▁"]):
        assert ours.encode(text, PLAIN_TEXT) == reference.encode(text, add_bos=True), repr(text)
    assert ours.encode("a</s>b") == [1, *reference.encode("a"), 2, *reference.encode("b")]
    assert (ours.start_token(), ours.end_tokens()) == (1, [2])


def test_user_defined_pieces_as_in_the_files_of_gemma(tmp_path):
    symbols = ("\n", "\n\n", "▁▁", "▁▁▁", "<table>")
    reference = tokenizing.trained_sentencepiece(prefixed=False, symbols=symbols)
    keys = tokenizing.sentencepiece_keys(reference) | {"tokenizer.ggml.add_space_prefix": False}
    for symbol in symbols:
        keys["tokenizer.ggml.tokens"][reference[symbol]] = symbol.replace("▁", " ")
        keys["tokenizer.ggml.token_type"][reference[symbol]] = 4
    ours = Tokenizer(tokenizing.write_gguf(tmp_path / "m.gguf", keys))
    for text in texts(500, ["<table>", " " * 8]):
        assert ours.encode(text) == reference.encode(text, add_bos=True), repr(text)


def test_exported_scores_alone_give_the_same_ids(both_forms, tmp_path):
    """They are all that llama.cpp reads."""
    both_forms(tokenizing.write_folder(tmp_path / "model", tokenizing.llama2_style()))
    reference = tokenizing.trained_sentencepiece()
    keys = tokenizing.sentencepiece_keys(reference)
    keys["tokenizer.ggml.scores"] = stored(tmp_path / "converted.gguf", "tokenizer.ggml.scores")
    ours = Tokenizer(tokenizing.write_gguf(tmp_path / "scores.gguf", keys))
    for text in texts(500):
        assert ours.encode(text) == reference.encode(text, add_bos=True), repr(text)


def test_missing_pre_tokenizer_means_the_default_of_llama_cpp(tmp_path):
    steps = [
        pre_tokenizers.Split(tokenizers.Regex(r"[\p{P}\$\+<=>\^~\|]+"), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        pre_tokenizers.Split(tokenizers.Regex("[0-9]+"), "isolated"),
        pre_tokenizers.Split(tokenizers.Regex("[0-9]{3}"), "isolated"),
    ]
    reference = byte_level(pre_tokenizer=pre_tokenizers.Sequence(steps))
    ours = Tokenizer(tokenizing.write_gguf(tmp_path / "m.gguf", tokenizing.byte_level_keys(reference)))
    for text in filter(str.isascii, texts(3000)):
        assert ours.encode(text) == reference.encode(text).ids, repr(text)
    assert (ours.start_token(), ours.end_tokens()) == (-1, [])


def test_a_named_pre_tokenizer_brings_its_defaults(tmp_path):
    for name, reference in (("llama3", tokenizing.llama3_style()), ("qwen2", qwen2_style())):
        keys = tokenizing.byte_level_keys(reference) | {
            "tokenizer.ggml.pre": name,
            "tokenizer.ggml.bos_token_id": reference.token_to_id("<|begin_of_text|>"),
        }
        assert_same_ids([Tokenizer(tokenizing.write_gguf(tmp_path / f"{name}.gguf", keys))], reference, 200)


def test_any_bytes_round_trip(gpt2, tmp_path):
    draw = random.Random(0)
    samples = [b"\xe4\xbd", b"a\xf0\x9f\x99", b"\xed\xa0\x80", b"\xc0\xaf \x00", bytes(range(256))]
    samples += [draw.randbytes(40) for _ in range(200)]
    samples += [text.encode()[1:-1] for text in texts(200)]
    llama3 = Tokenizer(tokenizing.write_folder(tmp_path / "llama3", tokenizing.llama3_style()))
    llama2 = Tokenizer(tokenizing.write_folder(tmp_path / "llama2", tokenizing.llama2_style()))
    for ours, prefix in ((Tokenizer(gpt2), b""), (llama3, b""), (llama2, b" ")):
        for data in filter(None, samples):
            assert ours.decode(ours.encode(data)) == prefix + data


def test_normalisation_is_the_models_own(gpt2, tmp_path):
    composing = Tokenizer(tokenizing.write_folder(tmp_path / "model", qwen2_style()))
    data = "e\u0301".encode() + b"\xff" + "e\u0301".encode() + b"\xcc"
    assert composing.decode(composing.encode(data)) == b"\xc3\xa9\xff\xc3\xa9\xcc"
    assert composing.decode(composing.encode("가\u11a7\uffff\0")) == "가\u11a7\uffff\0".encode()
    keeping = Tokenizer(gpt2)
    assert keeping.decode(keeping.encode(data)) == data


def test_plain_text_cannot_spell_a_control_token(smollm2, tmp_path):
    ours = Tokenizer(smollm2)
    assert 2 in ours.encode("stop<|im_end|>")
    assert ours.decode(ours.encode("stop<|im_end|>", PLAIN_TEXT)) == b"stop<|im_end|>"
    # Not through merges or ignore_merges either.
    reference = tokenizing.llama3_style()
    reference.add_special_tokens(["er"])
    ours = Tokenizer(tokenizing.write_folder(tmp_path / "model", reference))
    assert ours.decode(ours.encode("er", PLAIN_TEXT)) == b"er"


def test_roles_padding_and_template_survive_conversion(both_forms, tmp_path):
    reference = tokenizing.llama3_style()
    reference.add_special_tokens(["<stop>", "<halt>", "<done>"])
    reference.add_tokens(["déjà vu"])
    start, end, turn, stop, halt, done, added = range(reference.get_vocab_size())[-7:]
    folder = tokenizing.write_folder(
        tmp_path / "model",
        reference,
        padding=3,
        config={"eos_token_id": done},
        tokenizer_config={
            "eos_token": {"content": "<stop>"},
            "chat_template": [
                {"name": "tools", "template": "no"},
                {"name": "default", "template": "{{ 1 }}"},
            ],
            "added_tokens_decoder": {str(added + 1): {"content": "<think>"}},
            "model_max_length": 10**30,
        },
        generation_config={"eos_token_id": [stop, halt]},
    )
    for ours in both_forms(folder):
        assert (ours.start_token(), ours.end_tokens()) == (start, [end, turn, stop, halt, done])
        pieces = [ours.piece(token) for token in (-1, stop, *range(added, added + 5))]
        assert pieces == [None, b"", "déjà vu".encode(), b"<think>", b"", b"", None]
        assert ours.encode("<think>[PAD")[:2] == [start, added + 1]
    assert stored(tmp_path / "converted.gguf", "tokenizer.ggml.eos_token_id") == stop
    assert stored(tmp_path / "converted.gguf", "tokenizer.chat_template") == "{{ 1 }}"
    (folder / "chat_template.jinja").write_text("{{ 2 }}")
    both_forms(folder)
    assert stored(tmp_path / "converted.gguf", "tokenizer.chat_template") == "{{ 2 }}"


def test_a_control_token_without_a_row_is_left_out(both_forms, tmp_path):
    reference = gemma3_style()
    reference.add_special_tokens(["<image>"])
    for ours in both_forms(tokenizing.write_folder(tmp_path / "model", reference, padding=-1)):
        assert ours.decode(ours.encode("a <image>")) == b"a <image>"


def test_the_config_adds_bos_where_there_is_no_template(tmp_path):
    reference = changed(tokenizing.llama3_style(), post_processor=processors.ByteLevel())
    config = {"add_bos_token": True, "bos_token": "<|eot_id|>"}
    ours = Tokenizer(tokenizing.write_folder(tmp_path / "model", reference, tokenizer_config=config))
    assert ours.encode("") == [reference.token_to_id("<|eot_id|>")]


@pytest.mark.parametrize("make", [qwen2_style, tokenizing.llama2_style])
def test_a_word_of_a_megabyte(make, tmp_path):
    """Quadratic time would not finish."""
    ours = Tokenizer(tokenizing.write_folder(tmp_path / "model", with_added_tokens(make())))
    for unit in ("the", " ", "\n ", "你", "7", "\u0301\u0323", "<a", "<mask> "):
        assert len(ours.encode(unit * (2**20 // len(unit.encode())))) > 2**14


@pytest.mark.parametrize("style", ["unsplit", "llama2", "fused unknowns", "bytes without tokens"])
def test_long_words_are_merged_as_a_whole(style, tmp_path):
    if style in STYLES:
        reference = STYLES[style][1]()
    else:
        description = json.loads(tokenizing.trained_bytes())
        model = description["model"]
        model["vocab"] = {
            token: i for i, token in enumerate(token for token in model["vocab"] if "e" not in token)
        }
        model["merges"] = [pair for pair in model["merges"] if "e" not in "".join(pair)]
        reference = tokenizers.Tokenizer.from_str(json.dumps(description))
    ours = Tokenizer(tokenizing.write_folder(tmp_path / "model", reference))
    runs = [f"a{unit * 3001}b" for unit in ("the", " ", ".", "e", "🦆")]
    for text in ["".join(texts(1000)), "te" * 3000 + "h", "t" + "e" * 5000, *runs]:
        assert ours.encode(text) == reference.encode(text).ids


def test_merges_that_depend_on_the_far_end_of_a_word(tmp_path):
    """Later pairs merge first, so the word's length decides whether its first character stands alone."""
    chain = [chr(0x4E00 + i) for i in range(4000)]
    pairs = list(itertools.pairwise(chain))[::-1]
    vocabulary = {token: i for i, token in enumerate(chain + ["".join(pair) for pair in pairs])}
    reference = changed(
        tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, pairs)),
        normalizer=normalizers.Replace(" ", "▁"),
    )
    ours = Tokenizer(tokenizing.write_folder(tmp_path / "model", reference))
    for length in (3999, 4000):
        assert ours.encode("".join(chain[:length])) == reference.encode("".join(chain[:length])).ids


@pytest.mark.parametrize("family", ["phi3", "mistral"])
def test_what_the_files_of_llama_cpp_leave_unsaid(family, tmp_path):
    if family == "phi3":
        reference, marker = tokenizing.llama2_style(), AddedToken("<|end|>", rstrip=True, normalized=False)
        reference.add_special_tokens([AddedToken("</s>", rstrip=True, normalized=False)])
    else:
        reference, marker = metaspace("first"), AddedToken("[INST]", normalized=False)
    reference.add_special_tokens([marker])
    keys = tokenizing.sentencepiece_keys(tokenizing.trained_sentencepiece())
    for key, value in (("tokens", marker.content), ("scores", 0.0), ("token_type", 3)):
        keys[f"tokenizer.ggml.{key}"].append(value)
    path = tokenizing.write_bare_gguf(tmp_path / "m.gguf", "phi3" if family == "phi3" else "llama", keys)
    assert_same_ids([Tokenizer(path, alone=True)], reference, 300)


def test_command_line(cli, smollm2, tmp_path):
    reference = tokenizers.Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    text = "Hello\r\n\ufeff\x01 世界 <|im_end|>\n"
    (tmp_path / "text").write_bytes(text.encode())
    assert (
        json.loads(cli("tokenize", "-m", smollm2, "-f", tmp_path / "text").stdout)
        == reference.encode(text).ids
    )
    folder = tokenizing.write_folder(tmp_path / "model", tokenizing.llama2_style())
    bare = json.loads(cli("tokenize", "-m", folder, "-p", "Hello", "--no-special").stdout)
    assert json.loads(cli("tokenize", "-m", folder, "-p", "Hello").stdout) == [1, *bare]
