"""hf: models, against a stand-in for the hub."""

import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
from hub_fixtures import MODEL, blobs
from mock_hub import FORMER_NAME, REPOSITORY, MockHub
from model_files import logits_hash, small


def partial_file(hub, cache, contents):
    path = cache / "models--owner--model" / "blobs" / f"{hub.etag('model.gguf')}.incomplete"
    path.parent.mkdir(parents=True)
    path.write_bytes(contents)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_folder_is_fetched_once_and_only_as_needed(cli, hub, tmp_path, shards):
    folder = small().write_folder(tmp_path / "folder", shards=shards)
    (folder / "generation_config.json").write_text("{}")
    hub.publish(folder)
    needed = sorted(hub.files)
    hub.files |= dict.fromkeys(
        ["pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "a.gguf"], b"x"
    )
    assert logits_hash(cli, MODEL) == logits_hash(cli, MODEL) == logits_hash(cli, folder)
    assert sorted(hub.downloads()) == needed
    assert logits_hash(cli, MODEL, env={"HF_HUB_OFFLINE": 1}) == logits_hash(cli, folder)


def test_pickled_weights_are_fetched_where_there_are_no_others(cli, hub):
    modules = json.dumps([{"path": "2_Dense"}, {"path": "3_Dense"}]).encode()
    needed = {"config.json": b'{"model_type": "bert"}', "modules.json": modules}
    needed |= {
        "pytorch_model.bin": b"a",
        "2_Dense/pytorch_model.bin": b"b",
        "3_Dense/model.safetensors": b"c",
    }
    hub.files = needed | dict.fromkeys(["3_Dense/pytorch_model.bin", "colbert_linear.pt"], b"y")
    cli("download", MODEL)
    assert sorted(hub.downloads()) == sorted(needed)


@pytest.mark.parametrize("kind", ["llama", "smolvlm"])
def test_only_a_model_that_sees_gets_its_processor(cli, hub, tmp_path, kind):
    folder = small().write_folder(tmp_path / "folder")
    config = json.loads((folder / "config.json").read_text())
    towered = {"model_type": kind, "text_config": config, "vision_config": {}}
    (folder / "config.json").write_text(json.dumps(config | towered if kind == "smolvlm" else config))
    hub.publish(folder)
    settings = {"preprocessor_config.json": b"{}", "processor_config.json": b"{ }"}
    hub.files |= settings
    cli("download", "-m", MODEL)
    assert [name in hub.downloads() for name in settings] == [kind == "smolvlm"] * 2


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(fails, hub, tmp_path):
    hub.publish(small().write_folder(tmp_path / "folder", config={"model_type": "mamba"}))
    assert "mamba" in fails("info", "-m", MODEL)
    assert hub.downloads() == ["config.json"]


def test_an_unsupported_pipeline_is_refused_before_its_parts_are_fetched(fails, hub):
    hub.files = {"model_index.json": b'{"_class_name": "FluxPipeline"}', "vae/config.json": b"{}"}
    assert "unsupported pipeline FluxPipeline" in fails("download", "-m", MODEL)
    assert hub.downloads() == ["model_index.json"]


@pytest.mark.parametrize("tokenizer", [["tokenizer.json"], ["vocab.json", "merges.txt"], ["vocab.txt"]])
def test_every_file_that_bears_on_the_results_is_fetched(cli, hub, tmp_path, tokenizer):
    hub.publish(small().write_folder(tmp_path / "folder"))
    settings = [
        "added_tokens.json",
        "special_tokens_map.json",
        "chat_template.json",
        "sentence_roberta_config.json",
    ]
    hub.files |= {
        name: name.encode()
        for name in [*tokenizer, *settings, "dense/config.json", "dense/model.safetensors"]
    }
    hub.files["modules.json"] = b'[{"path": ""}, {"path": "dense"}]'
    needed = sorted(hub.files)
    hub.files |= dict.fromkeys(["data_config.json", *["vocab.txt"] * ("tokenizer.json" in tokenizer)], b"x")
    cli("download", "-m", MODEL)
    assert sorted(hub.downloads()) == needed


def test_all_shards_of_a_file_in_a_subfolder(cli, hub, expected, tmp_path):
    (tmp_path / "split").mkdir()
    first = small().write_gguf(tmp_path / "split" / "a b#1.gguf", shards=3)
    hub.publish(first.parent, "deep/er/")
    assert logits_hash(cli, f"{MODEL}/deep/er/{first.name}") == expected
    assert len(hub.downloads()) == 3
    assert logits_hash(cli, f"{MODEL}/deep/er/{first.name}", env={"HF_HUB_OFFLINE": "true"}) == expected


def test_the_sole_gguf_needs_no_name_and_several_are_listed(cli, fails, hub, expected):
    hub.files |= dict.fromkeys(["mmproj-f16.gguf", "mtp-model.gguf", "more/mtp-model.gguf"], b"x")
    assert logits_hash(cli, MODEL) == expected
    hub.files |= dict.fromkeys(["big-00001-of-00002.gguf", "big-00002-of-00002.gguf"], b"x")
    assert fails("download", "-m", MODEL).endswith("model.gguf, big-00001-of-00002.gguf")
    assert "no such file; choose one of: model.gguf" in fails("info", "-m", f"{MODEL}/modle.gguf")
    hub.files = {"README.md": b"Words"}
    assert "no GGUF file" in fails("download", "-m", MODEL)


def test_huggingface_hub_reads_our_cache(cli, hub, expected, cache):
    cli("info", "-m", MODEL)
    path = Path(
        huggingface_hub.hf_hub_download(REPOSITORY, "model.gguf", cache_dir=cache, local_files_only=True)
    )
    assert path.read_bytes() == hub.files["model.gguf"]
    assert (path.parent.name, str(path.readlink())) == (hub.commit, f"../../blobs/{hub.etag('model.gguf')}")
    scan = huggingface_hub.scan_cache_dir(cache)
    assert not scan.warnings and scan.size_on_disk == len(hub.files["model.gguf"])


def test_we_read_the_cache_of_huggingface_hub(cli, hub, expected, cache):
    huggingface_hub.hf_hub_download(REPOSITORY, "model.gguf", cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert logits_hash(cli, MODEL) == expected
    assert not hub.downloads()


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub"), ("HOME", ".cache/huggingface/hub")],
)
def test_the_place_of_the_cache(cli, hub, expected, tmp_path, variable, below):
    cli("info", "-m", MODEL, env={"HF_HOME": "", "XDG_CACHE_HOME": "", variable: tmp_path / "other"})
    assert len(blobs(tmp_path / "other" / below)) == 1


def test_a_renamed_repository_is_followed(cli, hub, expected):
    hub.token = "secret"
    assert logits_hash(cli, f"hf:{FORMER_NAME}", env={"HF_TOKEN": "secret"}) == expected


def test_broken_connections_are_resumed_within_a_run_and_across_runs(cli, fails, hub, expected, cache):
    hub.cut = len(hub.files["model.gguf"]) // 7
    assert "run again to resume" in fails("info", "-m", MODEL)
    assert [path.suffix for path in blobs(cache)] == [".incomplete"]
    assert logits_hash(cli, MODEL) == expected
    ranges = [request.range for request in hub.requests if request.server == "storage"]
    assert ranges[:7] == [None, *(f"bytes={hub.cut * part}-" for part in range(1, 7))]


def test_a_server_that_ignores_ranges(cli, hub, expected, cache):
    hub.honours_ranges = False
    partial_file(hub, cache, hub.files["model.gguf"][:1000])
    assert logits_hash(cli, MODEL) == expected


def test_a_partial_file_that_is_complete_is_only_checked(cli, hub, expected, cache):
    partial_file(hub, cache, hub.files["model.gguf"])
    assert logits_hash(cli, MODEL) == expected and not hub.downloads()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "wrong SHA-256"),
        (lambda data: data[:-1], "wrong size"),
        (lambda data: data + b"more", "wrong size"),
    ],
)
def test_a_damaged_download_is_discarded(cli, fails, hub, expected, cache, damage, words):
    hub.damage = damage
    assert f"model.gguf has the {words}" in fails("info", "-m", MODEL)
    assert not blobs(cache)
    hub.damage = lambda data: data
    assert logits_hash(cli, MODEL) == expected


def test_simultaneous_runs_share_one_download(cli, hub, expected):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: logits_hash(cli, MODEL), range(4))) == [expected] * 4
    assert hub.downloads() == ["model.gguf"]


@pytest.mark.parametrize("saved", [False, True])
def test_the_token_goes_to_the_hub_alone(cli, fails, hub, expected, cache, saved):
    hub.token = "secret"
    message = fails("info", "-m", MODEL)
    assert "401" in message and "Access is restricted" in message and "HF_TOKEN" in message
    hub.requests.clear()
    if saved:
        cache.parent.mkdir()
        (cache.parent / "token").write_text("secret\n")
    assert logits_hash(cli, MODEL, env={} if saved else {"HF_TOKEN": "secret"}) == expected
    seen = {(request.server, request.authorization) for request in hub.requests}
    assert seen == {("hub", "Bearer secret"), ("storage", None)}


def test_the_token_does_not_follow_the_hub_to_another_origin(cli, hub, expected):
    other = MockHub()
    other.files, hub.moved_to = hub.files, other.url
    try:
        assert logits_hash(cli, MODEL, env={"HF_TOKEN": "secret"}) == expected
    finally:
        other.stop()
    assert {request.authorization for request in hub.requests} == {"Bearer secret"}
    assert {request.authorization for request in other.requests} == {None}


def test_the_token_is_found_as_huggingface_hub_finds_it(cli, fails, hub, expected, tmp_path):
    hub.token = "secret"
    (tmp_path / "key").write_text("\n secret \r\n")
    assert "is valid" in fails("info", MODEL, env={"HF_TOKEN": "stale", "HF_TOKEN_PATH": tmp_path / "key"})
    assert "needs HF_TOKEN" in fails(
        "info", MODEL, env={"HF_TOKEN": "secret", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}
    )
    assert logits_hash(cli, MODEL, env={"HF_TOKEN_PATH": tmp_path / "key"}) == expected


def test_a_gated_model_says_what_is_missing(cli, fails, hub, expected):
    hub.gate = "accepted"
    assert "gated: accept its terms on its page, and set HF_TOKEN" in fails("info", MODEL)
    assert "with the account of HF_TOKEN" in fails("info", MODEL, env={"HF_TOKEN": "other"})
    assert logits_hash(cli, MODEL, env={"HF_TOKEN": "accepted"}) == expected


def test_a_busy_server_is_asked_again_but_not_for_ever(cli, fails, hub, expected):
    hub.refusals = {"hub": [429] * 5}
    assert "HTTP 429" in fails("info", MODEL) and len(hub.requests) == 4
    hub.retry_seconds = 3600
    assert "HTTP 429" in fails("info", MODEL) and len(hub.requests) == 5
    hub.retry_seconds, hub.refusals = 0, {"storage": [403]}
    message = fails("info", MODEL)
    assert "storage answered HTTP 403" in message and "HF_TOKEN" not in message
    hub.refusals = {"hub": [429, 503], "storage": [500, 502, 504]}
    assert logits_hash(cli, MODEL) == expected


def test_the_rate_limit_is_waited_out_unless_that_takes_too_long(cli, fails, hub, expected):
    hub.limited_until = time.monotonic() + 1000
    message = fails("info", MODEL)
    assert "a wait of" in message and "HF_TOKEN" in message and len(hub.requests) == 1
    hub.limited_until = time.monotonic() + 2.9
    assert logits_hash(cli, MODEL) == expected
    assert sum(request.path.startswith("/api/") for request in hub.requests) <= 3


def test_endless_redirects(fails, hub):
    hub.moved_to = hub.url
    assert "too many times" in fails("info", MODEL) and len(hub.requests) == 11


@pytest.mark.parametrize("redirected", [False, True])
def test_small_files_come_uncompressed_and_whole(cli, fails, hub, tmp_path, cache, redirected):
    hub.publish(small().write_folder(tmp_path / "folder"))
    hub.redirects_small_files, hub.compresses = redirected, True
    hub.damage_small = lambda data: data[:-1]
    assert "config.json has the wrong size" in fails("info", MODEL) and not blobs(cache)
    hub.damage_small = lambda data: data
    assert logits_hash(cli, MODEL) == logits_hash(cli, tmp_path / "folder")


def test_a_partial_file_that_is_too_long_is_started_again(cli, hub, expected, cache):
    partial_file(hub, cache, hub.files["model.gguf"] + b"more")
    assert logits_hash(cli, MODEL) == expected


@pytest.mark.parametrize("fault", ["full disk", "broken connection"])
def test_a_failed_update_leaves_the_older_model(cli, fails, hub, expected, tmp_path, fault):
    def fill_disk():
        if fault == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    cli("download", "-m", MODEL)
    newer = small(seed=1).write_gguf(tmp_path / "newer.gguf")
    hub.files["model.gguf"] = newer.read_bytes()
    hub.cut = 2000 if fault == "broken connection" else None
    message = fails("download", "-m", MODEL, preexec_fn=fill_disk)
    assert ("resume" if hub.cut else "make room") in message
    assert logits_hash(cli, MODEL) == expected
    hub.cut = None
    cli("download", "-m", MODEL)
    assert logits_hash(cli, MODEL) == logits_hash(cli, newer)
    assert hub.requests[-1].range == "bytes=10000-"


def test_offline_makes_no_request(cli, fails, hub, expected):
    assert "HF_HUB_OFFLINE" in fails("info", "-m", MODEL, env={"HF_HUB_OFFLINE": 1})
    assert not hub.requests
    cli("info", "-m", MODEL, env={"HF_HUB_OFFLINE": 0})
    hub.requests.clear()
    assert logits_hash(cli, MODEL, env={"HF_HUB_OFFLINE": 1}) == expected and not hub.requests


def test_the_cache_serves_when_the_hub_does_not(cli, fails, hub, expected):
    cli("info", "-m", MODEL)
    for hub.outage, words in ((503, "HTTP 503"), (200, "no list of files")):
        assert logits_hash(cli, MODEL) == expected
        assert words in fails("info", "-m", f"{MODEL}/other.gguf")
        assert "was not updated" in fails("download", "-m", MODEL)
    hub.stop()
    assert logits_hash(cli, MODEL) == expected
    assert "check the network" in fails("info", "-m", f"{MODEL}/other.gguf")


@pytest.mark.parametrize("name", ["../up.gguf", "a/../../up.gguf", "/root.gguf", "a\\b.gguf", "a\nb.gguf"])
def test_an_unsafe_name_from_the_server_is_refused(fails, hub, cache, name):
    hub.files[name] = b"x"
    assert "unsafe file name" in fails("info", "-m", MODEL)
    assert not hub.downloads() and not cache.exists()


def test_an_unsafe_tag_from_the_server_is_refused(fails, hub, expected, cache):
    hub.etag = lambda *_: "../up"
    assert "ETag" in fails("info", "-m", MODEL)
    assert not cache.exists()


@pytest.mark.parametrize(
    "model",
    [
        "hf:",
        "hf:name",
        "hf:owner/",
        "hf:/name",
        "hf:../name",
        "hf:a/b:",
        "hf:a/b@:q4",
        "hf:a/b/../c",
        "hf:a/b@",
        "hf:a/b@/c",
        "hf:a/b@..",
        "hf:a/b@..%2Fc",
        "hf:a/b@" + "c" * 300,
    ],
)
def test_a_malformed_name(fails, hub, model):
    assert "hf:OWNER/NAME" in fails("info", "-m", model)
    assert not hub.requests


def test_other_failures_name_their_cure(fails, hub, expected, cache):
    assert "404" in fails("info", "-m", "hf:owner/absent")
    assert "HF_ENDPOINT" in fails("info", "-m", MODEL, env={"HF_ENDPOINT": hub.url.removeprefix("http://")})
    cache.parent.write_text("a file in the way")
    assert "set HF_HOME" in fails("info", "-m", MODEL)
