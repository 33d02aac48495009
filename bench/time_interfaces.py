"""Times each job through each interface, on a small and a large input, beside `bench` and llama-bench.

Every cell is from a fresh process. A command's or a C example's time includes its start. The others' is that
of the first call, and includes the start only in the first row. On the CPU it counts CPU time, so that a busy
Linux machine serves too. It needs `make`, and for Node `make web`. C and Node choose their own device.
"""

import argparse
import base64
import json
import os
import re
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from quiet import output_of, positive
from time_batch import children_seconds
from time_server import PERSON, Request, serving

BUILD = Path(__file__).resolve().parents[1] / "build"
START = "start to the first token"
WAYS = ["`bench`", "command", "C", "server", "Python", "Node", "llama-bench"]
TOKENS = 32
GREEDY = {"max_tokens": TOKENS, "temperature": 0}

# Each prints the CPU and wall seconds at its start, with the model loaded, and after the call.
PYTHON = """
import json, sys, time
marks = [[0, time.time()]]
import samebits
path, settings, method, arguments, options = json.load(open(sys.argv[1]))
model = samebits.load(path, **settings)
marks.append([time.process_time(), time.time()])
getattr(model, method)(*arguments, **options)
print(json.dumps([*marks, [time.process_time(), time.time()]]))
"""
NODE = """
const { load } = await import(process.argv[2]);
const camel = (key) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const now = () => [(process.cpuUsage().user + process.cpuUsage().system) / 1e6, process.uptime()];
const [path, { threads }, method, given, options] = JSON.parse(fs.readFileSync(process.argv[1]));
const model = await load(path, { threads });
const loaded = now();
await model[method](...given, Object.fromEntries(Object.entries(options).map(([k, v]) => [camel(k), v])));
console.log(JSON.stringify([[0, 0], loaded, now()]));
model.close();
"""


@dataclass
class Job:
    name: str
    model: object
    command: list[object]
    route: str  # empty if the server has none
    body: Request
    call: tuple[str, list[object], Request]  # the method, its arguments and its options
    loading: dict[str, object] = field(default_factory=dict)  # Python's options, which are flags too
    in_node: bool = True
    example: list[object] | None = None
    texts: int = 1


def generating(name: str, model: object, prompt: str, tokens: int = TOKENS, **loading: object) -> Job:
    options = GREEDY | {"max_tokens": tokens}
    return Job(
        name,
        model,
        ["run", "-p", prompt, "-n", tokens, "--temp", 0],
        "/v1/completions",
        {"prompt": prompt} | options,
        ("generate", [prompt], options),
        loading,
        in_node=not loading,
        example=["generate", model, prompt] if tokens == TOKENS and not loading else None,
    )


def chatting(name: str, model: object, content: object, flags: list[object], options: Request) -> Job:
    messages = [{"role": "user", "content": content}]
    options = GREEDY | {"max_tokens": 8 * TOKENS} | options
    body = {"json_schema" if key == "schema" else key: value for key, value in options.items()}
    command = ["chat", "-n", options["max_tokens"], "--temp", 0, *flags]
    call: Any = ("chat", [messages], options)
    return Job(name, model, command, "/v1/chat/completions", {"messages": messages} | body, call)


def jobs(options: argparse.Namespace, folder: Path, large: bool) -> Iterator[Job]:
    def saved(name: str, text: str) -> Path:
        (folder / name).write_text(text)
        return folder / name

    whole, model = options.text.read_text(), options.model
    texts = [" ".join(part.split())[:1000] for part in whole.split("\n\n") if len(part) > 200]
    texts = (texts * 4)[: 256 if large else 1]
    prompt = " ".join(texts)[: 8000 if large else 100].rpartition(" ")[0]
    if not large:
        yield generating(START, model, "Hello", 1)
    yield generating("generate", model, prompt)
    if options.lora:
        yield generating("with a LoRA", model, prompt, lora=options.lora)
    if options.drafted:
        yield generating("with a draft model", options.drafted, prompt[:1000], draft_model=model)
    if large:
        prompts, route = [text[:200] for text in texts[:32]], "/v1/completions"
        bodies = (
            {"custom_id": str(i), "url": route, "body": {"prompt": p} | GREEDY} for i, p in enumerate(prompts)
        )
        source = saved("in.jsonl", "\n".join(map(json.dumps, bodies)))
        command: list[object] = ["batch", "-f", source, "-o", folder / "out.jsonl"]
        call: Any = ("generate", [prompts], GREEDY)
        yield Job(
            "32 at once", model, command, route, {"prompt": prompts} | GREEDY, call, in_node=False, texts=32
        )
    receipt, maker = folder / "receipt.json", generating("", model, prompt)
    output_of(
        options.samebits,
        *maker.command,
        "-m",
        model,
        "--device",
        options.device,
        "-t",
        options.threads,
        "--receipt",
        receipt,
    )
    yield Job("verify", model, ["verify", receipt], "", {}, ("verify", [receipt.read_text()], {}))
    asked = f"{prompt[:2000]}\n\nName the author of this."
    schema = {"type": "array", "items": PERSON, "minItems": 1 + 3 * large, "maxItems": 1 + 3 * large}
    yield chatting("a schema", model, asked, ["-p", asked, "-j", json.dumps(schema)], {"schema": schema})
    function = {"description": "Notes a person.", "parameters": PERSON, "strict": True}
    tools = [{"type": "function", "function": {"name": f"note{i}"} | function} for i in range(1 + 15 * large)]
    flags = ["-p", asked, "--tools", saved("tools.json", json.dumps(tools))]
    yield chatting("tools", model, asked, flags, {"tools": tools} | GREEDY)
    if options.pictures:
        picture = options.pictures[large]
        url = f"data:image/{picture.suffix[1:]};base64,{base64.b64encode(picture.read_bytes()).decode()}"
        parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Describe it."}]
        job = chatting("a picture", options.vision, parts, ["-p", "Describe it.", "--image", picture], GREEDY)
        job.in_node = False
        yield job
    lines = saved("texts.txt", "\n".join(texts))
    yield Job(
        "embed",
        options.embedder,
        ["embed", "-f", lines, "-o", folder / "vectors.npy"],
        "/v1/embeddings",
        {"input": texts},
        ("embed", [texts], {}),
        example=None if large else ["embed", options.embedder, texts[0]],
        texts=len(texts),
    )
    query = "May I sell copies?"
    yield Job(
        "rerank",
        options.reranker,
        ["rerank", "-p", query, "-f", lines],
        "/v1/rerank",
        {"query": query, "documents": texts},
        ("rerank", [query, texts], {}),
        in_node=False,
        texts=len(texts),
    )
    if options.audio:
        audio = options.audio[large]
        yield Job(
            "subtitles",
            options.speech,
            ["transcribe", audio, "--format", "srt"],
            "/v1/audio/transcriptions",
            {"file": audio, "response_format": "srt"},
            ("transcribe", [audio], {"format": "srt"}),
            example=["transcribe", options.speech, audio],
        )
    if large:
        long = whole * (3_000_000 // len(whole))
        command = ["tokenize", "-f", saved("long.txt", long)]
        yield Job("tokenize", model, command, "/tokenize", {"content": long}, ("tokenize", [long], {}))


def request_for(job: Job, port: int) -> urllib.request.Request:
    url = f"http://127.0.0.1:{port}{job.route}"
    if "file" not in job.body:
        return urllib.request.Request(
            url, json.dumps(job.body).encode(), {"Content-Type": "application/json"}
        )
    boundary, form = os.urandom(16).hex(), b""
    for name, value in job.body.items():
        form += f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n'.encode()
        form += (value.read_bytes() if name == "file" else value.encode()) + b"\r\n"
    kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return urllib.request.Request(url, form + f"--{boundary}--\r\n".encode(), kind)


def time_server(job: Job, options: argparse.Namespace, flags: list[object]) -> tuple[float, dict[str, int]]:
    """Also gives the reply's counts of tokens."""
    on_cpu = options.device == "cpu"
    start = 0 if on_cpu else time.monotonic()
    with serving(argparse.Namespace(**vars(options) | {"model": job.model}), *flags) as server:
        clock = server.cpu_seconds if on_cpu else time.monotonic
        request = request_for(job, server.port)
        start = start if job.name == START else clock()
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).read().decode()
        return clock() - start, {kind: int(n) for kind, n in re.findall(r'"(\w+)_tokens": ?(\d+)', reply)}


def time_job(job: Job, options: argparse.Namespace, folder: Path) -> tuple[str, dict[str, float]]:
    on_cpu, from_start = options.device == "cpu", job.name == START

    def seconds_of(*command: object, cpu: Callable[[], float] = children_seconds) -> float:
        clock = cpu if on_cpu else time.monotonic
        start = clock()
        output_of(*command)
        return clock() - start

    def seconds_of_call(*command: object) -> float:
        marks = [mark[not on_cpu] for mark in json.loads(output_of(*command))]
        return float(marks[2] - marks[not from_start])

    def seconds_of_bench(runs: int, command: list[object], *work: object) -> float:
        idle = ["-p", 1, "-n", 0, "-r", 1]
        if from_start:
            return seconds_of(*command, *idle)
        # The system's time is left out, since that of loading varies by more than a small job takes.
        start, whole = (seconds_of(*command, *part, cpu=lambda: os.times()[2]) for part in (idle, work))
        return max(whole - start, 0) / runs

    flags = [word for key, value in job.loading.items() for word in (f"--{key.replace('_', '-')}", value)]
    placed = ["-m", job.model, "--device", options.device, "-t", options.threads, *flags]
    (folder / "out.jsonl").unlink(missing_ok=True)  # or `batch` would resume
    times = {
        "command": seconds_of(
            options.samebits, *job.command, *placed[: 2 if job.name == "tokenize" else None]
        )
    }
    counts: dict[str, int] = {}
    if job.route:
        times["server"], counts = time_server(job, options, flags)
    settings = {"device": options.device, "threads": options.threads} | job.loading
    (call := folder / "call.json").write_text(json.dumps([job.model, settings, *job.call], default=str))
    times["Python"] = seconds_of_call(sys.executable, "-c", PYTHON, call)
    if job.in_node and options.module.exists():
        times["Node"] = seconds_of_call(options.node, "--input-type=module", "-e", NODE, call, options.module)
    if job.example:
        program = BUILD / "examples" / f"example_{job.example[0]}"
        times["C"] = seconds_of("taskset", "-c", f"0-{options.threads - 1}", program, *job.example[1:])
    prompt, generated = counts.get("prompt", counts.get("total", 0)), counts.get("completion", 0)
    if prompt and job.name != "a picture":
        work, runs = ["-p", prompt // job.texts, "-n", generated // job.texts], options.repetitions
        ours = [options.samebits, "bench", *placed[: 6 if "draft_model" in job.loading else None]]
        times["`bench`"] = seconds_of_bench(
            runs + 1, ours, *work, "-np", job.texts, "-r", runs
        )  # It warms up.
        if options.peer and not flags and job.name not in ("rerank", "32 at once"):
            peer = [
                options.peer,
                "-m",
                job.model,
                "-t",
                options.threads,
                "--no-warmup",
                "-embd",
                int(not generated),
            ]
            times["llama-bench"] = seconds_of_bench(runs, peer, *work, "-r", runs * job.texts)
    return " + ".join(f"{count:,}" for count in (prompt, generated) if count), times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-m", "--model", required=True, help="the path of a chat model; so are the other models"
    )
    parser.add_argument("--embedder", required=True)
    parser.add_argument("--reranker", required=True)
    parser.add_argument("--drafted", help="a larger model, for which -m drafts")
    parser.add_argument("--lora", help="an adapter for -m")
    parser.add_argument("--vision", default="hf:HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--pictures", type=Path, nargs=2, metavar=("SMALL", "LARGE"))
    parser.add_argument("--speech", help="a speech model, for --audio")
    parser.add_argument("--audio", type=Path, nargs=2, metavar=("SHORT", "LONG"), help="WAV files")
    parser.add_argument("--text", type=Path, default="/usr/share/common-licenses/GPL-3")
    parser.add_argument("--only", default="", help="a regular expression for jobs, such as 'small embed'")
    parser.add_argument("--rounds", type=positive, default=1, help="a cell is the least of so many")
    parser.add_argument("--samebits", default=BUILD / "samebits")
    parser.add_argument("--module", type=Path, default=BUILD / "web/samebits/samebits.js")
    parser.add_argument("--node", default="node")
    parser.add_argument("--peer", help="llama-bench, built for the device")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("-t", "--threads", type=positive, default=1)
    parser.add_argument(
        "-r", "--repetitions", type=positive, default=1, help="of the benches; a GPU needs 100"
    )
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(BUILD / "python")
    print("| seconds | tokens |", " | ".join(WAYS), "|\n" + "|---" * (2 + len(WAYS)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        for size in "small", "large":
            for job in jobs(options, Path(folder), size == "large"):
                if re.search(options.only, f"{size} {job.name}"):
                    rounds = [time_job(job, options, Path(folder)) for _ in range(options.rounds)]
                    found = ([times[way] for _, times in rounds if way in times] for way in WAYS)
                    cells = (f"{min(seconds):.2f}" if seconds else "" for seconds in found)
                    print("|", " | ".join([job.name, rounds[0][0], *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
