"""Seeds for the fuzzers of the commands' files, of ffmpeg's output and of the hub's replies."""

import hashlib
import json
import math
import struct
import subprocess

import gguf
from project import BINARY

COMMIT = "c" * 40


def encodings(text):
    return [text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), text.encode("utf-16")]


def tables():
    return encodings('id,text\n1,"a ""é""\nb"\n\n2,c') + [b"text\ra\r\rb\x1a"]


def json_lines():
    return encodings('{"id": 1, "text": "a\\u00e9"}\n \n{"text": ""}')


def batches():
    hello = [{"role": "user", "content": "a"}]
    bodies = {
        "completions": {"prompt": "a", "max_tokens": 1, "seed": -1},
        "chat/completions": {"messages": hello, "max_tokens": 1},
        "responses": {"input": "a", "max_output_tokens": 1},
    }
    lines = [
        json.dumps({"custom_id": path[:4], "method": "POST", "url": f"/v1/{path}", "body": body})
        for path, body in bodies.items()
    ]
    return [line.encode() for line in lines] + encodings(f"{lines[0]}\n\n{lines[0]}\n")


def output_of(*arguments, **options):
    done = subprocess.run([BINARY, *map(str, arguments)], capture_output=True, check=True, **options)
    return done.stdout


def tracks():
    """ffmpeg's container with a late start, and lines of its log."""
    sound = "sine=duration=0.004:sample_rate=8000,asetpts=PTS+1600"
    command = ["ffmpeg", "-nostdin", "-f", "lavfi", "-i", sound, "-c:a", "pcm_f32le", "-bitexact"]
    track = subprocess.run([*command, "-f", "matroska", "-"], capture_output=True, check=True).stdout
    log = b"[info] Input #0, mov\n[info]   Stream #0:1: Audio: aac (default)\n[info] Stream mapping:\n"
    return [track, track + b"\0", log + b"[aac @ 0x1] [error] Cannot allocate memory\n[info] video:0kB\n"]


def hub_replies():
    def listing(*names):
        return "HTTP/2 200\n\n" + json.dumps({"sha": COMMIT, "siblings": [{"rfilename": n} for n in names]})

    def file(body):
        head = f'HTTP/2 200\netag: "{hashlib.sha256(body.encode()).hexdigest()}"\ncontent-length: {len(body)}'
        return [f"{head}\n\n", f"{head}\n\n{body}"]

    moved = 'HTTP/2 302\nlocation: http://127.0.0.2/a\nx-linked-etag: "e"\nx-linked-size: 4\n\n'
    broken = [moved, moved, "HTTP/2 200\n\nab~", "HTTP/2 206\ncontent-range: bytes 2-3/4\n\ncd"]
    busy = 'HTTP/2 429\nretry-after: 9\nratelimit: "api";r=0;t=5\n'
    busy += "x-error-message: a\nx-error-code: GatedRepo\n\n"
    shards = [f"q/m-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]
    folder = ["config.json", "modules.json", "model.safetensors.index.json", "d/config.json", "vocab.txt"]
    parts = ['{"model_type": "bert"}', '[{"path": "d"}]', "a", "{}", '{"weight_map": {"a": "b"}}', "b"]
    talks = [
        (0, "a/b", [listing("m.gguf", "mmproj-m-F16.gguf"), *broken, *file("b")]),
        (16, "a/b@v/m.gguf", [listing("m.gguf"), *file("a"), listing("m.gguf")]),
        (0, "a/b", [busy]),
        (32, "a/b:q8_0", [listing(*shards, "m-Q4_K_M.gguf"), *file("a"), *file("b")]),
        (0, "a/b", [listing(*folder), *(reply for part in parts for reply in file(part))]),
        (
            0,
            "a/b",
            [
                listing("model_index.json", "tokenizer/vocab.json"),
                *file('{"_class_name": "ZImagePipeline"}') * 8,
            ],
        ),
        (64, f"a/b@{COMMIT}", [listing("adapter_model.safetensors"), *file("{}"), *file("a")]),
    ]
    return [bytes([flags]) + "\0".join([name, *replies]).encode() for flags, name, replies in talks]


# ---- Each number of a file in turn, at the values where checks usually fail. ----


def extremes(value):
    if isinstance(value, float):
        return [0.0, -1.0, 1e-45, 3e38]
    return sorted({0, 1, value - 1, value + 1, 2 * value, 1 << 16, 1 << 31, (1 << 32) - 1} - {value})


def json_extremes(value):
    if isinstance(value, dict):
        return [value | {key: other} for key, item in value.items() for other in json_extremes(item)]
    if isinstance(value, list) and value:
        return [[], value[1:], value * 2, *([other, *value[1:]] for other in json_extremes(value[0]))]
    if isinstance(value, bool):
        return [not value]
    return extremes(value) if isinstance(value, int | float) else []


def gguf_extremes(path):
    """Gives the keys of a file, and these with the first value of each replaced."""
    reader = gguf.GGUFReader(path)
    keys, changed = path.read_bytes()[: reader.tensors[0].field.offset], []
    for name, field in reader.fields.items():
        if name.startswith(("GGUF.", "general.", "tokenizer.")) or gguf.GGUFValueType.STRING in field.types:
            continue
        at = field.offset + sum(part.nbytes for part in field.parts[: field.data[0]])
        size, value = field.parts[field.data[0]].nbytes, field.parts[field.data[0]].item()
        if isinstance(value, float):
            values = [struct.pack("<f", other) for other in [*extremes(value), math.inf, math.nan]]
        else:
            values = {(other % 256**size).to_bytes(size, "little") for other in [*extremes(value), -1]}
        changed += [keys[:at] + other + keys[at + len(other) :] for other in sorted(values)]
    return keys, changed
