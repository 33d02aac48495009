"""A model's own sampling settings, and the options that keep a request's tokens and cache to itself."""

import json
import shutil

import pytest
import samebits
import tokenizing
from model_files import convert, read_gguf
from project import ROOT

FOLDER = ROOT / "tests/compatibility/folder"
PREFIX = "general.sampling."
USUAL = {
    "temperature": 0.8,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "repeat_penalty": 1,
    "repeat_window": 64,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
QWEN = {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05}
OF_QWEN = {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repeat_penalty": 1.05, "repeat_window": 2**32 - 1}
SCHEMA = {"properties": {"answer": {"const": "yes"}}, "required": ["answer"], "type": "object"}


@pytest.fixture
def folder_with(tmp_path):
    def write(settings, name="generation_config.json"):
        folder = shutil.copytree(FOLDER, tmp_path / "folder")
        before = json.loads((folder / name).read_text()) if name == "config.json" else {}
        (folder / name).write_text(json.dumps(before | settings))
        return folder

    return write


@pytest.fixture
def file_with(tmp_path):
    def write(keys):
        tokenizer = tokenizing.byte_level_keys(tokenizing.llama3_style())
        return tokenizing.write_gguf(
            tmp_path / "m.gguf", tokenizer | {PREFIX + k: v for k, v in keys.items()}
        )

    return write


@pytest.fixture
def sampling_of(cli, tmp_path):
    """What `run` used, having checked that Python uses the same."""

    def run(model, *flags, **options):
        path = tmp_path / "receipt.json"
        cli("run", "-m", model, "-p", "an", "-n", 6, "-s", 1, "--receipt", path, *flags)
        receipt = json.loads(path.read_text())
        with samebits.load(model, model_sampling="--no-model-sampling" not in flags) as loaded:
            assert loaded.complete("an", max_tokens=6, seed=1, receipt=True, **options).receipt == receipt
        return {name: receipt["sampling"][name] for name in USUAL}

    return run


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (QWEN, OF_QWEN),
        ({"do_sample": False, "temperature": 0.6}, {"temperature": 0}),
        (
            {"top_k": -1, "min_p": 0, "presence_penalty": 1.5},
            {"top_k": 0, "min_p": 0, "presence_penalty": 1.5},
        ),
        ({"top_k": None, "typical_p": 1.0, "num_beams": 1, "suppress_tokens": [], "max_length": 2}, {}),
    ],
)
def test_a_folder_and_its_file_sample_as_it_states(
    cli, folder_with, sampling_of, tmp_path, settings, expected
):
    folder = folder_with(settings)
    assert samebits.model_hash(folder) == samebits.model_hash(FOLDER)
    for model in (folder, convert(cli, folder, tmp_path / "m.gguf")):
        assert sampling_of(model) == USUAL | expected


def test_an_older_folder_states_them_in_its_config(folder_with, sampling_of):
    assert sampling_of(folder_with(QWEN, "config.json")) == USUAL | OF_QWEN


def test_what_is_given_wins_even_if_it_is_the_usual_value(folder_with, sampling_of):
    folder = folder_with(QWEN)
    given = sampling_of(folder, "--temp", 0.8, "--repeat-last-n", 0, temperature=0.8, repeat_last_n=0)
    assert given == USUAL | {"top_k": 20, "top_p": 0.8}
    assert sampling_of(folder, "--no-model-sampling") == USUAL


def test_chat_follows_them(cli, folder_with):
    chat = ("chat", "-p", "an", "-n", 12, "-m")
    done = cli(*chat, folder_with({"do_sample": False}))
    assert (done.stdout, done.stderr) == (cli(*chat, FOLDER, "--temp", 0).stdout, "")


def test_suppressed_tokens_are_never_chosen_unless_a_bias_says_so(cli, folder_with, tmp_path):
    def complete(path, model_sampling=True, **options):
        with samebits.load(path, model_sampling=model_sampling) as model:
            done = model.complete("an", max_tokens=8, temperature=0, receipt=True, **options)
            model.verify(done.receipt)
            return list(done.tokens)

    usual = complete(FOLDER)
    listed = [usual[0], 10**6, usual[0]]
    folder = folder_with({"suppress_tokens": listed})
    converted = convert(cli, folder, tmp_path / "m.gguf")
    assert list(read_gguf(converted)[0]["tokenizer.ggml.suppress_tokens"]) == listed
    for path in (folder, converted):
        assert complete(path) == complete(path, False, logit_bias={usual[0]: -1000})
        assert usual[0] not in complete(path, logit_bias={usual[0] + 1: 1})
        assert complete(path, logit_bias={usual[0]: 0}) == complete(path, False) == usual


def test_convert_writes_the_keys_that_llama_cpp_reads(cli, folder_with, tmp_path):
    path = convert(cli, folder_with(QWEN), tmp_path / "m.gguf")
    keys = {key.removeprefix(PREFIX): value for key, value in read_gguf(path)[0].items() if PREFIX in key}
    expected = {"temp": 0.7, "top_k": 20, "top_p": 0.8, "penalty_repeat": 1.05, "penalty_last_n": 1024}
    assert keys == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"temp": 0.5, "penalty_repeat": 1.2}, {"temperature": 0.5, "repeat_penalty": 1.2}),
        ({"penalty_repeat": 1.2, "penalty_last_n": 0}, {}),
        (
            {
                "mirostat": 0,
                "mirostat_tau": 5.0,
                "sequence": "penalties;dry;top_k;top_p;min_p;xtc;temperature",
            },
            {},
        ),
    ],
)
def test_a_file_samples_as_it_states(file_with, sampling_of, keys, expected):
    assert sampling_of(file_with(keys)) == USUAL | expected


@pytest.mark.parametrize(
    "keys", [{"mirostat": 2}, {"xtc_probability": 0.5}, {"sequence": "temperature;top_k"}, {"new": 1}]
)
def test_a_key_that_cannot_be_followed_is_refused_by_name(fails, file_with, keys):
    assert PREFIX + min(keys) in fails("run", "-m", file_with(keys), "-p", "a")


@pytest.mark.parametrize(
    "settings",
    [
        {"typical_p": 0.9},
        {"num_beams": 4},
        {"bad_words_ids": [[3]]},
        {"suppress_tokens": ["a"]},
        {"top_p": 7},
        {"top_k": "many"},
    ],
)
def test_a_setting_that_cannot_be_followed_stops_only_sampling(cli, fails, folder_with, tmp_path, settings):
    folder = folder_with(settings)
    for model in (folder, convert(cli, folder, tmp_path / "m.gguf")):
        assert min(settings) in fails("run", "-m", model, "-p", "a")
        cli("run", "-m", model, "-p", "a", "-n", 1, "--no-model-sampling")
    cli("verify", "-m", folder, FOLDER.parent / "receipts/folder.json")
    with samebits.load(folder) as model, pytest.raises(samebits.Error, match=min(settings)):
        model.generate("a")


@pytest.fixture(scope="module")
def model():
    with samebits.load(FOLDER) as loaded:
        yield loaded


def test_python_shares_cache_only_within_a_salt(model):
    def cached(**options):
        return model.complete(list(range(100)), max_tokens=1, **options).cached_tokens

    assert [cached(cache_salt="a"), cached(cache_salt="b"), cached(cache_salt="a")] == [0, 0, 99]
    assert [cached(cache_prompt=False), cached(), cached(cache_prompt=False), cached()] == [0, 0, 0, 99]


@pytest.mark.parametrize("temperature", [0, 1000])
def test_only_allowed_tokens_are_chosen(model, temperature):
    done = model.complete("a", max_tokens=40, temperature=temperature, allowed_tokens=[9, 7, 9], receipt=True)
    assert (len(done.tokens), set(done.tokens) - {7, 9}) == (40, set())
    model.verify(done.receipt)
    with pytest.raises(samebits.Error, match="differs"):
        model.verify(done.receipt | {"allowed_tokens": [3]})


def test_allowed_tokens_must_exist_and_meet_the_grammar(model):
    with pytest.raises(samebits.ArgumentError, match="allowed list"):
        model.generate("a", allowed_tokens=[264])
    with pytest.raises(samebits.Error, match="no allowed token continues"):
        model.generate("a", allowed_tokens=model.tokenize("z", add_special=False), schema=SCHEMA)


# ---- JSON that is cut short ----


@pytest.mark.parametrize("command", ["run", "chat"])
def test_cut_json_is_an_error_that_keeps_the_text(cli, tmp_path, command):
    path = tmp_path / "receipt.json"
    flags = (
        command,
        "-m",
        FOLDER,
        "-p",
        "a",
        "--temp",
        0,
        "-j",
        '{"const": "a long answer"}',
        "--receipt",
        path,
    )
    whole = cli(*flags).stdout
    receipt = json.loads(path.read_text())
    assert cli(*flags, "-n", len(whole)).stdout == whole
    for limit in (("-n", 4), ("-c", len(receipt["prompt"]) + 4)):
        done = cli(*flags, *limit, status=1)
        assert (done.stdout, "the output is cut short" in done.stderr) == (whole[:4], True)
        assert json.loads(path.read_text())["output"] == receipt["output"][:4]


def test_python_raises_with_the_text(model):
    spelling = [model.tokenize(letter, add_special=False)[0] for letter in '"answer']
    options = {"schema": {"const": "answer"}, "allowed_tokens": spelling}
    for call in (model.generate, model.complete, model.chat, lambda *a, **k: list(model.stream(*a, **k))):
        for limit in ({"max_tokens": 4}, {"stop": "wer"}):
            with pytest.raises(samebits.CutShortError, match="cut short") as raised:
                call("a", **options, **limit)
            assert raised.value.text == '"ans'
    with pytest.raises(samebits.CutShortError, match=r"^prompts\[0\]") as raised:
        model.generate(["a", "n"], max_tokens=2, **options)
    assert [completion.text for completion in raised.value.completions] == ['"a', '"a']
    assert model.generate("a", max_tokens=8, **options) == '"answer"'
