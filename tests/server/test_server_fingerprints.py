"""Whatever changes an answer changes the fingerprint, and what changes only the speed does not."""

import json
import shutil

import pytest
import serving
import speech
from embedding import write_tiny_bert
from pipelines import write_pipeline
from serving import HELLO, Server

DAY = 86400
NOON = 20000 * DAY + DAY // 2
MEAN = {"pooling_mode_mean_tokens": True}


def fingerprints(*models, flags=()):
    named = [flag for i, model in enumerate(models) for flag in ("-m", model, "--alias", i)]
    with Server(*named, *flags) as server:
        return [model["system_fingerprint"] for model in server.call("/v1/models")["data"]]


def differ(values):
    return len(set(values)) == len(values)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_of_text(tmp_path):
    model = serving.write_random(tmp_path / "m.gguf")
    stating = serving.write_random(tmp_path / "s.gguf", keys={"general.sampling.top_k": 5})
    for name in "ab":
        (tmp_path / name).write_text(name)
    plain, other = fingerprints(model, stating)
    changes = [
        ["-c", 100],
        ["--chat-template-file", tmp_path / "a"],
        ["--chat-template-file", tmp_path / "b"],
        ["--chat-template-kwargs", '{"enable_thinking": false}'],
        ["--cache-type", "q8"],
        ["--rope-scale", 2],
        ["--rope-scale", 2, "--rope-scaling", "yarn"],
    ]
    assert differ([plain, other, *(fingerprints(model, flags=flags)[0] for flags in changes)])
    speed = ["--device", "scalar", "-b", 7, "-np", 2, "--draft", 3, "--no-prefix-cache", "--time", NOON]
    speed += ["--cache-type", "f16"]
    assert fingerprints(shutil.copy(model, tmp_path / "copy"), flags=speed) == [plain]


@pytest.mark.parametrize(
    ("template", "step"),
    [
        ("{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') }}{% endif %}", DAY),
        ('{{ strftime_now("%d") }} {{ strftime_now("%H") }}', 3600),
        ("{{ strftime_now('%H:%M') }}", 60),
        ("{{ strftime_now('%d' ~ ' %S') }}", 1),
        ("{% set clock = strftime_now %}{{ clock('%S') }}", 1),
    ],
)
def test_of_a_template_that_reads_the_clock(template, step, tmp_path):
    def ask(server, **fields):
        reply = server.call("/v1/chat/completions", body | fields)
        return reply["system_fingerprint"], json.dumps(reply["choices"])

    model = serving.write_random(tmp_path / "m.gguf", template)
    body, start = {"messages": HELLO, "seed": 1, "max_tokens": 2, "logprobs": True}, 20000 * DAY
    with Server("-m", model) as server, Server("-m", model, "--time", start) as fixed:
        first, last, later = (ask(server, time=start + offset) for offset in (0, step - 1, step))
        assert first == last == ask(fixed) and ask(fixed, time=start + step) == later
        assert first[0] != later[0] and first[1] != later[1]
        assert fixed.call("/v1/models")["data"][0]["system_fingerprint"] == first[0]
        now = server.call("/v1/chat/completions", body)
        assert ask(fixed, time=now["created"]) == (now["system_fingerprint"], json.dumps(now["choices"]))


def test_of_embedders(tmp_path):
    def write(name, pooling=MEAN, last=(), files=None):
        kinds = [("Transformer", ""), ("Pooling", "pool"), *last]
        modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in kinds]
        return write_tiny_bert(
            tmp_path / name, {"modules.json": modules, "pool/config.json": pooling} | (files or {})
        )

    prompts = {"prompts": {"query": "q: "}, "default_prompt_name": "query"}
    models = [
        write("plain"),
        write("first", {"pooling_mode_cls_token": True}),
        write("unit", last=[("Normalize", "unit")]),
        write("short", files={"sentence_bert_config.json": {"max_seq_length": 20}}),
        write("prompted", files={"config_sentence_transformers.json": prompts}),
    ]
    *found, copy = fingerprints(*models, write("copy"))
    assert differ([*found, *fingerprints(models[0], flags=["--truncate"])]) and copy == found[0]


def test_of_pictures(tmp_path):
    plain = write_pipeline(tmp_path / "plain")
    copy, shifted, prompted, decoded = (shutil.copytree(plain, tmp_path / name) for name in "abcd")
    edit(shifted / "scheduler" / "scheduler_config.json", shift=1.25)
    (prompted / "tokenizer" / "chat_template.jinja").write_text("Draw {{ messages[0].content }}")
    edit(decoded / "vae" / "config.json", scaling_factor=0.25)
    *found, same = fingerprints(plain, shifted, prompted, decoded, copy)
    assert differ(found) and same == found[0]


@pytest.mark.parametrize(
    ("shape", "path", "body"),
    [
        ("tiny-llama", "/v1/completions", {"prompt": [1, 2], "max_tokens": 1}),
        ("tiny-bert", "/v1/embeddings", {"input": [1, 2]}),
        (
            "tiny-z-image",
            "/v1/images/generations",
            {"prompt": "a", "size": "32x32", "steps": 1, "cfg_scale": 2},
        ),
    ],
)
def test_each_kind_of_shape_answers_with_one(shape, path, body):
    with Server("--shape", shape, "--type", "f16") as server:
        response = server.request(path, body)
        listed = server.call(f"/v1/models/{shape}")["system_fingerprint"]
        assert json.loads(response.data)["system_fingerprint"] == listed
        assert response.getheader("Samebits-Fingerprint") == listed
        assert server.refusal(400, path, body | {"novel": 1})["param"] == "novel"


def test_of_transcripts(tmp_path):
    speech.write_wav(tmp_path / "a.wav", speech.babble(0.5))
    request = {"model": "any", "file": tmp_path / "a.wav"}
    with Server("--shape", "tiny-parakeet-tdt", "--type", "f16") as server:
        [listed] = (model.system_fingerprint for model in server.client().models.list())
        calls = server.client().audio.transcriptions
        for form in ("json", "verbose_json"):
            assert calls.create(**request, response_format=form).system_fingerprint == listed
        assert [*calls.create(**request, stream=True)][-1].system_fingerprint == listed
        subtitles = calls.with_raw_response.create(**request, response_format="srt")
        assert subtitles.headers["Samebits-Fingerprint"] == listed
    assert fingerprints(flags=["--shape", "tiny-parakeet-tdt", "--type", "q8_0"]) != [listed]
