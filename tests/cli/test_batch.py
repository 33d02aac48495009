"""`batch`: its format, its errors, and resuming."""

import fcntl
import os
import pty
import re
import resource
import subprocess

import embedding
import openai.types
import openai.types.chat
import openai.types.responses
import pytest
import serving
from batching import CHAT, COMPLETION, RESPONSE, VECTORS, lines_of, mixed, request, values_of
from peak_memory import peak_of
from project import BINARY, ROOT
from real_models import download
from serving import HELLO, Server, wait_until

FEW = lines_of(mixed(12))
GOOD = request("good", COMPLETION, prompt="a", max_tokens=2)
TYPES = {
    CHAT: openai.types.chat.ChatCompletion,
    COMPLETION: openai.types.Completion,
    RESPONSE: openai.types.responses.Response,
    VECTORS: openai.types.CreateEmbeddingResponse,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return serving.write_random(tmp_path_factory.mktemp("batch") / "model.gguf")


@pytest.fixture
def files(tmp_path):
    (tmp_path / "in.jsonl").write_text(FEW)
    return tmp_path / "in.jsonl", tmp_path / "out.jsonl"


@pytest.fixture
def command(model, files):
    return ["batch", "-m", str(model), "-t", "1", "-f", str(files[0]), "-o", str(files[1])]


@pytest.fixture(scope="module")
def answers(cli, model):
    return lambda text, *flags, **options: (
        cli("batch", "-m", model, "-t", 1, "-f", "-", *flags, input=text, **options).stdout
    )


@pytest.fixture(scope="module")
def whole(answers):
    return answers(FEW).encode()


def without_ids(value):
    if isinstance(value, list):
        return [without_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    varying = {"id", "created", "created_at", "cached_tokens"}
    return {name: without_ids(item) for name, item in value.items() if name not in varying}


def test_answers_are_the_servers_and_have_the_sdks_types(answers, model, tmp_path):
    more = ["-m", embedding.write_tiny_bert(tmp_path / "bert")]
    asked = [
        *mixed(6),
        request("vectors", VECTORS, model="text-embedding-3-small", input=["a b", "c"]),
        request("scores", CHAT, model="gpt-4o", messages=HELLO, max_tokens=3, logprobs=True, top_logprobs=2),
        request("json", CHAT, messages=HELLO, max_tokens=9, seed=5, response_format={"type": "json_object"}),
    ]
    lines = values_of(answers(lines_of(asked), *more))
    assert len({line["id"] for line in lines}) == len(asked) and lines[-1]["response"]["body"]["seed"] == 5
    with Server("-m", model, *more, "--store-size", 0) as server:
        for sent, line in zip(asked, lines, strict=True):
            body = line["response"].pop("body")
            assert line.pop("id").startswith("batch_req_") and line["response"].pop("request_id")
            assert line == {"custom_id": sent["custom_id"], "response": {"status_code": 200}, "error": None}
            TYPES[sent["url"]].model_validate(body, strict=True)
            seed = {"seed": body["seed"]} if "seed" in body else {}
            assert without_ids(body) == without_ids(server.call(sent["url"], sent["body"] | seed))


def test_a_seed_comes_from_the_custom_id(answers):
    def texts(names, *flags):
        lines = values_of(answers(lines_of(request(name, COMPLETION, prompt="a") for name in names), *flags))
        return {line["custom_id"]: line["response"]["body"]["choices"][0]["text"] for line in lines}

    first = texts("abc")
    assert len(set(first.values())) == 3 and texts("dcba").items() > first.items()
    assert not set(texts("abc", "--seed", 1).values()) & set(first.values())


def test_a_bad_line_gets_its_own_error(fails, cli, command, files, answers):
    def changed(**members):
        return lines_of([GOOD | members]).encode()

    bad = [
        (b'{"custom_id": "cut", "bo\n', None, "invalid_json_line", "not a JSON object"),
        (b"[]\n", None, "invalid_json_line", "not a JSON object"),
        (b'{"custom_id": "\xe9"}\n', None, "invalid_json_line", "UTF-8"),
        (b"\0\0\n", None, "invalid_json_line", "UTF-8"),
        (b"[" * 5000 + b"\n", None, "request_too_large", "nests"),
        (changed(custom_id="a" * 2**20), None, "request_too_large", "1 MiB"),
        (changed(custom_id=7), None, "invalid_custom_id", "string"),
        (changed(method="GET"), None, "invalid_method", "POST"),
        (changed(url="/v1/models"), None, "invalid_url", CHAT),
        (changed(body="a"), None, "invalid_body", "object"),
        (changed(body={"prompt": "a", "stream": True}), 400, "invalid_request", "stream"),
        (changed(body={"prompt": "a", "top_p": 2}), 400, "invalid_request", "top_p"),
        (changed(body={"prompt": "a", "seed": "a"}), 400, "invalid_request", "seed"),
        (changed(body={"prompt": "a" * 9000}), 400, "context_length_exceeded", "9000"),
        (changed(url=RESPONSE, body={"previous_response_id": "a"}), 400, "previous_response_not_found", "a"),
        (changed(url=VECTORS, body={"input": "a"}), 404, "model_not_found", "embedding"),
    ]
    given = [each for line, *_ in bad for each in (changed(), line)]
    files[0].write_bytes(
        b"\n" + b"".join(line.replace(b'"good"', b'"%d"' % i) for i, line in enumerate(given))
    )
    summary = f"{len(bad)} of {2 * len(bad)} requests failed, the first on line 3 "
    assert summary in cli(*command, "--max-body", 1, status=1).stderr
    written = files[1].read_text()
    lines = values_of(written)
    good = values_of(answers(b"".join(files[0].read_bytes().splitlines(True)[1::2])))
    assert [line["response"] for line in lines[::2]] == [line["response"] for line in good]
    for line, (_, status, code, words) in zip(lines[1::2], bad, strict=True):
        assert line["error"]["code"] == code and words in line["error"]["message"]
        assert (line["response"] or {}).get("status_code") == status
        assert not status or line["response"]["body"]["error"]["message"] == line["error"]["message"]
    assert summary in cli(*command, "--max-body", 1, status=1).stderr and files[1].read_text() == written


def test_however_the_input_was_saved(cli, command, files, whole, answers):
    windows = "\ufeff" + FEW.replace("\n", "\r\n")
    saved = [windows.encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-be")]
    saved += [FEW.replace("\n", ending).rstrip().encode() for ending in ("\n", "\r", "\n \n", "\n\ufeff")]
    for data in saved[:-1] + [saved[-1] + b"\x1a"]:
        files[0].write_bytes(data)
        files[1].unlink(missing_ok=True)
        cli(*command)
        assert files[1].read_bytes() == whole
    long = lines_of(request(i, COMPLETION, prompt="a", user="🎉" * 9000 + "a" * i) for i in range(3))
    assert answers(long.encode("utf-16")) == answers(long)


def test_what_cannot_be_a_batch_leaves_no_output(fails, command, files):
    for data, words in [
        (b"\n", "is empty"),
        (b"\x1f\x8b\x08\0", "compressed"),
        (b"\xff\xfe\0\xd8", "UTF-16"),
    ]:
        files[0].write_bytes(data)
        assert words in fails(*command)
    assert "also an input" in fails(*command, "-o", files[0])
    assert "absent" in fails(*command, "-f", files[0].with_name("absent"))
    assert "-f" in fails(*command[:3], status=2)
    assert not files[1].exists()


def test_ten_thousand_lines_killed_twice(cli, command, files, tmp_path):
    files[0].write_text(lines_of(mixed(10000)))
    cli(*command, "--receipts", "-o", tmp_path / "unbroken.jsonl")
    unbroken = (tmp_path / "unbroken.jsonl").read_bytes()
    files[1].touch()
    for share, flags in [(0.1, ["-np", "3"]), (0.3, ["-b", "17"])]:
        with subprocess.Popen([BINARY, *command, "--receipts", *flags]) as process:
            wait_until(lambda share=share: files[1].stat().st_size > share * len(unbroken))
            process.kill()
        assert files[1].stat().st_size < len(unbroken)
    assert "resuming" in cli(*command, "--receipts").stderr
    assert files[1].read_bytes() == unbroken
    assert [line["custom_id"] for line in values_of(unbroken.decode())] == list(map(str, range(10000)))
    assert "11667 receipts" in cli("verify", *command[1:5], files[1]).stdout


def test_a_torn_line_is_made_again(cli, command, files, whole):
    first = whole.index(b"\n") + 1
    cuts = [whole[:cut] for cut in (1, 20, 45, 63, first - 1, first, first + 5, first + 200, -1)]
    for start in [*cuts, whole[:first] + bytes(99), whole[: first + 9] + bytes(99), whole]:
        files[1].write_bytes(start)
        cli(*command)
        assert files[1].read_bytes() == whole


def test_a_full_disk(cli, command, files, whole):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) // 2,) * 2)

    assert f"cannot write {files[1]}: " in cli(*command, status=1, preexec_fn=limit).stderr
    assert files[1].read_bytes() == whole[: len(whole) // 2]
    cli(*command)
    assert files[1].read_bytes() == whole
    assert "No space" in cli(*command, "-o", "/dev/full", status=1).stderr


def test_a_resume_that_would_mix_two_batches_is_refused(cli, command, files, whole, tmp_path):
    def refusal(start, *arguments):
        files[1].write_bytes(start)
        message = cli(*(arguments or command), status=1).stderr
        assert files[1].read_bytes() == start
        return message

    torn = whole[: len(whole) // 2]
    (tmp_path / "template").write_text("{{ messages }}")
    template = ["--chat-template-file", tmp_path / "template"]
    for flags in [
        ["--receipts"],
        ["-s", 1],
        ["-c", 999],
        ["--time", 5],
        ["-a", "b"],
        ["--temp", 2],
        template,
    ]:
        assert "settings" in refusal(torn, *command, *flags)
    other = serving.write_random(tmp_path / "model.gguf", seed=1)
    assert "another model" in refusal(torn, "batch", "-m", other, *command[3:])

    for foreign in [
        b"notes",
        b"\n",
        b"\0",
        FEW.encode(),
        b'{"id":"batch_req_' + b"1" * 32 + b'","custom_id":',
    ]:
        assert "is not as `samebits batch` writes it" in refusal(foreign)
    lines = whole.splitlines(keepends=True)
    edited = lines[1].replace(b'"index":0', b'"index":1')
    for rest in [edited + lines[2], lines[2], lines[0], b"\n", b"notes", b'{"a": 1}']:
        assert "line 2 is not as" in refusal(lines[0] + rest)
    assert "line 13 is not as" in refusal(whole + lines[0])

    with files[1].open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another process" in refusal(torn)
    for text in [FEW.replace('"11"', '"12"'), FEW + lines_of([GOOD]), lines_of(mixed(11))]:
        files[0].write_text(text)
        assert "input has changed" in refusal(torn)


def test_a_resume_keeps_the_date_that_the_template_printed(cli, command, files, tmp_path):
    (tmp_path / "template").write_text("{{ strftime_now('%Y-%m-%d') }}")
    command += ["--chat-template-file", tmp_path / "template", "--receipts"]
    cli(*command, "--time", 86400)
    dated = files[1].read_bytes()
    files[1].write_bytes(dated[: len(dated) // 2])
    cli(*command)
    assert files[1].read_bytes() == dated
    assert bytes(values_of(dated.decode())[9]["response"]["body"]["receipt"]["prompt"]) == b"1970-01-02"
    files[1].unlink()
    cli(*command)
    created = values_of(files[1].read_text())[0]["response"]["body"]["created"]
    assert created % 86400 == 0 and abs(created - files[1].stat().st_mtime) < 2 * 86400


def test_a_terminal_gets_a_progress_bar(command, files):
    files[0].write_text(lines_of(mixed(100000)))
    master, slave = pty.openpty()
    with subprocess.Popen([BINARY, *command], stderr=slave) as process:
        os.close(slave)
        shown = b""
        while not re.search(rb"answering \[[#-]+\] +\d+%", shown):
            shown += os.read(master, 4096)
        process.kill()
    os.close(master)


def test_memory_does_not_grow_behind_a_slow_request(command, files):
    slow = request("slow", COMPLETION, prompt="a", max_tokens=8000, ignore_eos=True, n=2)
    files[0].write_text(
        lines_of([slow]) + lines_of(GOOD | {"custom_id": f"{i:a<65536}"} for i in range(2048))
    )
    assert peak_of(*command[:-2]) < 128 * 2**20 < files[0].stat().st_size


def test_the_guide_catches_one_changed_answer(tmp_path):
    guide = (ROOT / "docs/guide/batch.md").read_text().split("## In CI")[1]
    (script,), (session,) = (
        re.findall(rf"^```{kind}\n(.*?)^```", guide, re.M | re.S) for kind in ("sh", "console")
    )
    (tmp_path / "answers.sh").write_text(re.sub(r"hf:(\S+)", lambda name: str(download(name[1])), script))
    lines = session.splitlines()
    done = subprocess.run(
        ["bash", "-e", "-c", "\n".join(line[2:] for line in lines if line.startswith("$ "))],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stdout.splitlines()) == (1, [line for line in lines if line[:2] != "$ "])


def test_an_id_that_comes_again_is_an_error(cli, model):
    nested = request("other", COMPLETION, prompt='"custom_id": "good"', max_tokens=1, user="custom_id")
    text = (
        lines_of([GOOD, nested]) + "\n" + lines_of([GOOD]).replace("good", "g\\u006fod") + lines_of([nested])
    )
    found = values_of(cli("batch", "-m", model, "-f", "-", input=text, status=1).stdout)
    assert [line["error"] and line["error"]["message"][:6] for line in found] == [
        None,
        None,
        "line 1",
        "line 2",
    ]
    assert (found[2]["custom_id"], found[2]["error"]["code"]) == ("good", "duplicate_custom_id")
