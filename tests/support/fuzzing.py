"""The fuzzers' targets. As a program, it builds them with libFuzzer, ASan and UBSan, and runs each."""

import argparse
import base64
import io
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import wave
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import families
import fuzz_seeds
import gguf
import jinja_samples
import numpy as np
import picture_files
import schema_samples
import small_models
import turns
from kept_files import FOLDER as KEPT
from model_files import edit_gguf
from project import ROOT
from serving import INFILL_KEYS

BUILD = ROOT / "build" / "fuzz"
FOUND = ROOT / "tests" / "fuzz" / "found"  # inputs that once showed a fault, in a folder for each target
FLAGS = "-O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
# The strings in a parser's sources are its dictionary.
SOURCES = {
    "gguf": ["src/format/gguf/read.c", "src/model/**/*.c", "src/text/tokenizer/*.c"],
    "safetensors": [
        "src/format/safetensors/safetensors.c",
        "src/model/import/import.c",
        "src/model/import/decoder.c",
    ],
    "pytorch": ["src/format/pytorch/*.c"],
    "whisper": ["src/model/families/whisper/*.c"],
    "config": ["src/model/import/*.c", "src/model/families/*/*.c"],
    "tokenizer": ["src/text/tokenizer/import/*.c"],
    "text": ["src/text/tokenizer/presets.c"],
    "chat": ["src/text/jinja/*.c", "src/text/chat/chat.c"],
    "schema": ["src/text/grammar/schema/*.c", "src/text/grammar/pattern.c"],
    "gbnf": ["src/text/grammar/gbnf*.c"],
    "reply": ["src/text/reply/*.c"],
    "request": ["apps/server/**/*.c"],
    "receipt": ["src/task/generate/receipt_json.c"],
    "audio": ["src/media/audio/*.c"],
    "picture": ["src/media/image/decode/*.c"],
    "npy": ["apps/cli/latents.c"],
    "ffmpeg": ["src/media/audio/ffmpeg_log.c"],
    "hub": ["hub/*.c", "src/base/model_folder.c"],
    "command": ["apps/cli/batch/*.c", "apps/cli/verify/*.c", "src/task/generate/receipt_json.c"],
    "lora": ["src/model/lora/*.c", "src/model/families/z_image/lora.c", "src/format/safetensors/*.c"],
    "scales": ["src/format/safetensors/*.c", "src/model/import/quantization.c"],
    "modules": ["src/model/import/modules.c", "src/model/import/embedding.c"],
    "tower": ["src/model/vision/*.c"],
    "family": ["src/model/import/*.c", "src/model/families/*/*.c", "src/model/vision/*.c"],
}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Hi é"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "now", "arguments": '{"a": [1.5, null]}'}}]},
    {"role": "tool", "content": "noon"},
]


@dataclass
class Target:
    harness: str
    settings: dict
    seeds: list
    sweep: tuple = ()  # more seeds, too many for the tests to replay

    def write_seeds(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(self.seeds):
            (folder / f"seed-{index}").write_bytes(seed)

    def environment(self):
        return os.environ | {f"FUZZ_{name.upper()}": str(value) for name, value in self.settings.items()}


def whole_file(job, model, name):
    return Target(
        "model_file", {"job": job, "model": model, "file": model / name}, [(model / name).read_bytes()]
    )


def part_of_file(job, model, file, start, end):
    settings = {"job": job, "model": model, "file": file, "offset": start}
    return Target("model_file", settings, [file.read_bytes()[start:end]])


def gguf_header(job, model, ending=""):
    file = Path(f"{model}{ending}")
    return part_of_file(job, model, file, 0, gguf.GGUFReader(file).data_offset)


def safetensors_header(job, model, name):
    return part_of_file(
        job, model, model / name, 0, 8 + struct.unpack_from("<Q", (model / name).read_bytes())[0]
    )


def swept_keys(job, model, file):
    keys, changed = fuzz_seeds.gguf_extremes(file)
    return Target("model_file", {"job": job, "model": model, "file": file, "offset": 0}, [keys], changed)


def swept_config(job, model, name="config.json"):
    target = whole_file(job, model, name)
    target.sweep = [
        json.dumps(each).encode() for each in fuzz_seeds.json_extremes(json.loads(target.seeds[0]))
    ]
    return target


def command(words, file, seeds, **settings):
    words = "\n".join(map(str, [*words, "--device", "cpu", "-t", 1]))
    return Target("command", {"command": words, "file": file} | settings, seeds)


def sound(width, channels):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((channels, width, 8000, 0, "NONE", ""))
        file.writeframes(bytes(range(96)))
    return data.getvalue()


def array(shape):
    np.save(data := io.BytesIO(), np.ones(shape, np.float32))
    return data.getvalue()


def replies():
    call = '{"name": "now", "arguments": {"a": [1.5, "é}"]}}'
    value = '{"a": [1.5, "é}\\n"]}'
    dsml = '<｜DSML｜invoke name="now"><｜DSML｜parameter name="a" string="false">[1]</｜DSML｜parameter>'
    tagged = "<function=now>\n<parameter=s>\na\n</parameter>\n"
    tagged += "<parameter=a>\n['b', None]\n</parameter>\n</function>"
    deepseek = "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    texts = {
        "": "a 你 STSTOP!",
        "hermes": f"<think>\nSo\n</think>\nHm.\n<tool_call>\n{call}\n</tool_call>",
        "generic": f"<tool_call>[{call}, {call}]</tool_call>",
        "nemotron": f"<TOOLCALL>[{call}]</TOOLCALL>",
        "llama3": f'{call}; {{"parameters": "{{}}", "name": "now"}}',
        "llama3-tags": f"<function=now>{value}</function>",
        "qwen-xml": f"<tool_call>\n{tagged}\n</tool_call>",
        "seed": f"<seed:think>So</seed:think><seed:tool_call>{tagged}</seed:tool_call>",
        "minimax-m2": '<minimax:tool_call><invoke name="now"><parameter name="n">null</parameter></invoke>',
        "glm": '<tool_call>set\n<arg_key>s</arg_key>\n<arg_value>"a"</arg_value>\n</tool_call>',
        "mistral": f"[THINK]So[/THINK]Hm[TOOL_CALLS]now[CALL_ID]a1[ARGS]{value}[TOOL_CALLS]set[ARGS]{{}}",
        "mistral-list": f"[TOOL_CALLS][{call}, {call}]",
        "harmony": "<|channel|>analysis<|message|>So<|end|><|start|>assistant"
        "<|channel|>final<|message|>Hm<|end|>"
        f"<|channel|>commentary to=functions.now <|constrain|>json<|message|>{value}",
        "gemma4": '<|channel>thought\nSo<channel|><|tool_call>call:now{a:[<|"|>"<|"|>,{b:true}]}<tool_call|>',
        "deepseek-r1": deepseek.format(f"function<｜tool▁sep｜>now\n```json\n{value}\n```"),
        "deepseek-v3.1": deepseek.format(f"now<｜tool▁sep｜>{value}"),
        "deepseek-v3.2": f"<｜DSML｜function_calls>{dsml}</｜DSML｜invoke></｜DSML｜function_calls>",
        "deepseek-v4": f"<｜DSML｜tool_calls>{dsml}</｜DSML｜invoke></｜DSML｜tool_calls>",
        "kimi-k2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.now:0"
        f"<|tool_call_argument_begin|>{value}<|tool_call_end|><|tool_calls_section_end|>",
        "kimi-k3": "<|open|>response<|sep|>Hm<|close|>response<|sep|><|open|>tools<|sep|>"
        '<|open|>call tool="now" index="1"<|sep|>'
        '<|open|>argument key="s" type="string"<|sep|>a<|close|>argument<|sep|><|close|>call<|sep|>',
    }
    return [
        bytes([switches]) + f"{form},STOP,TS!\n{text}".encode()
        for form, text in texts.items()
        for switches in ((1, 20, 22, 28, 52) if form in ("", "hermes") else (52,))
    ]


def requests():
    sampling = {"seed": 1, "n": 2, "temperature": 0.5, "top_p": 0.9, "top_k": 9, "min_p": 0.1, "stop": ["a"]}
    sampling |= {"logit_bias": {"5": 1}, "repeat_penalty": 1.1, "repeat_last_n": 8, "presence_penalty": 1}
    sampling |= {"allowed_token_ids": [5, 97], "cache_salt": "s", "time": 9, "modalities": ["text"]}
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    schema = {"type": "object", "properties": {"a": {"enum": [1, "b"]}}, "required": ["a"]}
    tools = {"tools": [{"type": "function", "function": {"name": "now", "parameters": schema}}]}
    chat = {"model": "text", "messages": MESSAGES[1:2], "max_tokens": 3, "seed": 2}
    bodies = {
        "/v1/completions": [
            {"prompt": ["an", [1, 2]], "max_tokens": 2, "echo": True, "logprobs": 2} | sampling,
            {"prompt": "é", "max_tokens": 2, "receipt": True, "return_token_ids": True, "seed": 3} | stream,
        ],
        "/v1/chat/completions": [
            chat | {"logprobs": True, "top_logprobs": 2, "chat_template_kwargs": {"enable_thinking": False}},
            chat | {"response_format": {"type": "json_object"}},
            chat | stream | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
            chat | tools | {"tool_choice": {"type": "function", "function": {"name": "now"}}},
            chat | tools | stream | {"tool_choice": "required", "parallel_tool_calls": False},
        ],
        "/apply-template": [{"messages": MESSAGES, "add_generation_prompt": False} | tools],
        "/tokenize": [{"content": "an<|im_end|>", "add_special": True, "parse_special": False}],
        "/detokenize": [{"tokens": [1, 200, 257]}],
        "/v1/embeddings": [
            {
                "input": ["a", [0, 2, 2, 1]],
                "truncate_prompt_tokens": 3,
                "encoding_format": "base64",
                "dimensions": 4,
            }
        ],
        "/v1/rerank": [
            {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "return_documents": True}
        ],
        "/v1/images/generations": [{"prompt": "a", "size": "16x32", "n": 2, "steps": 1, "cfg_scale": 2}],
    }
    bodies |= {path: [turns.RICH[path], turns.RICH[path] | {"stream": True}] for path in turns.RICH}
    stored = {"previous_response_id": "resp_" + "0" * 16, "input": [{"id": "msg_" + "0" * 17}]}
    bodies["/v1/responses"] += [
        stored | {"max_output_tokens": 3, "text": {"format": {"type": "json_schema", "schema": schema}}},
        {
            "input": "a",
            "max_output_tokens": 40,
            "stream": True,
            "tool_choice": "required",
            "tools": [turns.FILES],
        },
    ]
    brief = {"messages": MESSAGES[1:2], "max_tokens": 40, "tools": turns.MESSAGE_TOOLS[1:]}
    bodies["/v1/messages"] += [brief | {"tool_choice": {"type": "any"}, "stream": s} for s in (False, True)]
    bodies["/v1/responses/input_tokens"] = [turns.RICH["/v1/responses"]]
    bodies["/v1/messages/count_tokens"] = [turns.RICH["/v1/messages"]]
    form = b"language=en&prompt=a&b&temperature=0.5&seed=1&stream=false&response_format=srt&file="
    return [
        *(f"{path}\n{json.dumps(body)}".encode() for path in bodies for body in bodies[path]),
        b"/v1/audio/transcriptions\n" + form + sound(1, 1)[:64],
        b"/v1/audio/translations\nresponse_format=verbose_json&file=" + sound(1, 1)[:64],
        b"/v1/models/text",
        b"/v1/responses/resp_" + b"0" * 16,
        b"/metrics",
    ]


def other_requests():
    options = {"options": {"seed": 1, "num_predict": 3, "stop": ["a"], "num_ctx": 9}, "think": "low"}
    called = {"role": "assistant", "tool_calls": [{"function": {"name": "now", "arguments": {"a": 1}}}]}
    messages = [MESSAGES[1], called, {"role": "tool", "content": "a", "tool_name": "now"}]
    native = {"seed": 1, "n_predict": 2, "n_probs": 1, "logit_bias": [[3, False], [4, 1]]}
    bodies = [
        ("/api/chat", options | {"messages": messages, "tools": [{"function": {"name": "now"}}]}),
        ("/api/generate", options | {"prompt": "a", "context": [1], "format": "json", "logprobs": True}),
        ("/api/generate", options | {"prompt": "a", "raw": True, "stream": False, "suffix": ""}),
        ("/api/generate", {"model": "text"}),
        ("/api/embed", {"input": ["a"], "dimensions": 4, "truncate": True}),
        ("/api/embeddings", {"prompt": "a"}),
        ("/api/show", {"model": "text"}),
        ("/api/ps", {}),
        ("/completion", native | {"prompt": [["a", 1], "b"], "n_cmpl": 2, "guided_json": "{}"}),
        ("/completion", native | {"prompt": "a", "stream": True, "stop_token_ids": [2], "json_schema": {}}),
        ("/completion", native | {"prompt": "a", "min_tokens": 1, "guided_choice": ["a", "b"]}),
        ("/completion", native | {"prompt": "a", "structured_outputs": {"regex": "a+"}, "grammar": ""}),
        ("/infill", native | {"input_prefix": "a", "input_suffix": [1], "input_extra": [{"text": "b"}]}),
        ("/embedding", {"content": "a", "embd_normalize": 2}),
        ("/props", {}),
        ("/info", {}),
        ("/embed", {"inputs": ["a", [0, 1]], "normalize": False, "truncation_direction": "right"}),
        ("/rerank", {"query": "a", "texts": ["b"], "raw_scores": False, "return_text": True}),
        ("/v2/embed", {"texts": ["a"], "input_type": "search_query", "embedding_types": ["base64"]}),
        ("/v2/rerank", {"query": "a", "documents": ["b c"], "max_tokens_per_doc": 1, "top_n": 1}),
    ]
    data = base64.b64encode(picture_files.saved(picture_files.picture(2, 2), "PNG")).decode()
    url, source = f"data:image/png;base64,{data}", {"type": "base64", "media_type": "image/png", "data": data}

    def shown(part, name="messages"):
        return {"model": "vision", name: [{"role": "user", "content": [part]}]}

    bodies += [
        ("/v1/chat/completions", shown({"type": "image_url", "image_url": {"url": url}}) | {"max_tokens": 1}),
        (
            "/v1/responses",
            shown({"type": "input_image", "image_url": url}, "input") | {"max_output_tokens": 1},
        ),
        ("/v1/messages", shown({"type": "image", "source": source}) | {"max_tokens": 1}),
        (
            "/api/generate",
            {"model": "vision", "prompt": "a", "images": [data], "options": {"num_predict": 1}},
        ),
        ("/completion", native | {"prompt": "a", "lora": [{"id": 0, "scale": 2}], "receipt": True}),
        ("/completion", native | {"prompt": "a", "model": "adapted", "grammar": 'root ::= "a"+'}),
        *((path, {}) for path in ("/lora-adapters", "/api/tags", "/api/version", "/v1/models", "/health")),
    ]
    form = b"/inference\ntranslate=no&offset_t=1&temperature_inc=0&no_speech_thold=0&no_timestamps=1&file="
    return [form + sound(1, 1)[:64], *(f"{path}\n{json.dumps(body)}".encode() for path, body in bodies)]


def files_in(folder):
    return [path.read_bytes() for path in sorted((ROOT / "tests" / folder).iterdir())]


def templates():
    """Whole chat templates, and short ones that use every filter, method and test."""
    pieces = [f"{{{{ {line} }}}}" for line in jinja_samples.EXPRESSIONS] + jinja_samples.STATEMENTS
    variables = {name: f"{{% set {name} = {value!r} %}}" for name, value in jinja_samples.VARIABLES.items()}
    short = ["".join(variables[name] for name in variables if name in piece) + piece for piece in pieces]
    whole = [template + b"\0" + json.dumps(MESSAGES).encode() for template in files_in("templates")]
    return whole + [piece.encode() for piece in short if len(piece) < 4096]


def schemas():
    return files_in("fuzz/schema") + [json.dumps(schema).encode() for schema in schema_samples.SCHEMAS]


def decoder_configs(llama):
    """Every family's settings, with the sizes of `llama`."""
    target = whole_file("generate", llama, "config.json")
    own = json.loads(target.seeds[0])
    target.seeds += [json.dumps(own | config).encode() for config in families.CONFIGS.values()]
    return target


def command_files(root):
    """These are the files that commands read themselves."""
    file, output, requests_file = root / "input", root / "output", root / "requests.jsonl"
    embed = ["embed", "-m", root / "bert", "-f", file, "--column", "text", "--input-format"]
    batch = ["batch", "-m", root / "llama.gguf", "-c", 64, "-np", 1, "-o", output, "-i"]
    requests_file.write_bytes(b"\n".join(fuzz_seeds.batches()[:2]))
    answers = fuzz_seeds.output_of(*batch, requests_file, "-o", "-", "--device", "cpu")
    seeing = ["-m", root / "smolvlm", "--lora", root / "smolvlm-lora", "--image", KEPT / "vision/picture.png"]
    saved = [line for path in sorted(KEPT.glob("0.2/*.jsonl")) for line in path.read_bytes().splitlines()]
    saved.append((KEPT / "0.2/streams.txt").read_bytes())
    receipts = []
    for kind in "f16", "q8":
        flags = ["-p", "a", "-n", 2, "-s", 1, "--cache-type", kind, "--receipt", output]
        fuzz_seeds.output_of("chat", *seeing, *flags, "--device", "cpu")
        receipts.append(output.read_bytes())
    return {
        "csv": command([*embed, "csv"], file, fuzz_seeds.tables()),
        "json_lines": command([*embed, "jsonl"], file, fuzz_seeds.json_lines()),
        "batch": command([*batch, file], file, fuzz_seeds.batches(), output=output),
        "batch_resumed": command([*batch, requests_file], output, [answers, answers[:-9]]),
        "saved_reply": command(["verify", "-m", KEPT / "llama-q8_2f.gguf", "--text", file], file, saved),
        "later_receipt": command(
            ["verify", *seeing, "--json", file], file, [*receipts, b"\n".join(receipts)]
        ),
    }


def family_files(root):
    """Each family's config and GGUF keys, with its tower's, and whisper.cpp's Parakeet."""
    made, parakeet = {}, root / "parakeet.bin"
    for path in sorted(root.glob("*.gguf")):
        encoder = "embed" if any("pooling" in key for key in gguf.GGUFReader(path).fields) else "draft"
        job = "transcribe" if path.stem.startswith("gigaam") else encoder
        made[f"{path.stem}_keys"] = swept_keys(job, path, path)
        folder, tower = path.with_suffix(""), Path(f"{path}.mmproj")
        if folder.exists():
            made[f"{path.stem}_config"] = swept_config("glance" if tower.exists() else job, folder)
        if tower.exists():
            made[f"{path.stem}_mmproj"] = swept_keys("glance", path, tower)
            made[f"{path.stem}_processor"] = swept_config("look", folder, "preprocessor_config.json")
    tokens = parakeet.read_bytes().index(b"<unk>") - 32
    made["parakeet_header"] = part_of_file("transcribe", parakeet, parakeet, 0, 72)
    made["parakeet_tensors"] = part_of_file("transcribe", parakeet, parakeet, tokens, tokens + 2048)
    return made


def parsers(root):
    """Each parser's targets. `root` holds the small models and the families, which a run may spoil."""
    llama, bert, pipeline, whisper = root / "llama", root / "bert", root / "pipeline", root / "whisper.bin"
    tensors = whisper.read_bytes().index(b"decoder.") - 16
    text = "It's 12.5 Äpfel,  你好 🎉\r\n<|im_end|> ﬁ\t".encode()
    arrays = [array((2, 2, 2)), array((1, 1, 2, 3))]
    kept_model = ROOT / "tests/compatibility/llama-q8_2f.gguf"
    served = {
        "text": edit_gguf(root / "llama.gguf", root / "filling.gguf", INFILL_KEYS),
        "embedding": bert,
        "reranking": root / "cross",
        "image": pipeline,
        "speech": whisper,
        "vision": root / "smolvlm",
        "lora": root / "adapted.lora",
    }
    adapted, peft, seeing = root / "adapted", root / "adapted.lora", root / "smolvlm.gguf"
    return {
        "gguf": {
            "gguf": gguf_header("generate", root / "llama.gguf"),
            "gguf_encoder": gguf_header("embed", root / "bert.gguf"),
            "gguf_shard": gguf_header("describe", root / "split-00001-of-00002.gguf"),
        },
        "safetensors": {"safetensors": safetensors_header("generate", llama, "model.safetensors")},
        "whisper": {
            "whisper_header": part_of_file("transcribe", whisper, whisper, 0, 56),
            "whisper_tensors": part_of_file("transcribe", whisper, whisper, tensors, tensors + 2048),
        },
        "config": {
            "config": decoder_configs(llama),
            "config_encoder": whole_file("embed", bert, "config.json"),
            "config_transformer": whole_file("draw", pipeline, "transformer/config.json"),
            "config_vae": whole_file("draw", pipeline, "vae/config.json"),
        },
        "tokenizer": {
            f"{kind}_data": whole_file("tokenize", root / kind, "tokenizer.json")
            for kind in small_models.TOKENIZERS
        }
        | {"tokenizer_config": whole_file("chat", llama, "tokenizer_config.json")},
        "text": {
            f"{kind}_text": Target("text", {"model": root / kind}, [text]) for kind in small_models.TOKENIZERS
        },
        "chat": {"chat": Target("chat", {"model": llama}, templates())},
        "schema": {
            "schema": Target("schema", {}, schemas()),
            "pattern": Target("pattern", {}, files_in("fuzz/pattern")),
        },
        "gbnf": {"gbnf": Target("gbnf", {}, files_in("fuzz/gbnf"))},
        "reply": {"reply": Target("reply", {}, replies())},
        "request": {"request": Target("request", served, requests() + other_requests())},
        "receipt": {"receipt": Target("receipt", {"model": kept_model}, files_in("compatibility/receipts"))},
        "audio": {"audio": Target("audio", {}, [sound(1, 1), sound(2, 2), sound(3, 1), sound(4, 3)])},
        "picture": {"picture": Target("picture", {}, list(picture_files.varieties().values()))},
        "pytorch": {"pytorch": Target("checkpoint", {}, files_in("fuzz/checkpoint"))},
        "npy": {"npy": Target("latents", {"file": root / "latents.npy"}, arrays)},
        "ffmpeg": {"track": Target("track", {"file": root / "log"}, fuzz_seeds.tracks())},
        "hub": {"hub": Target("hub", {"cache": root / "hub"}, fuzz_seeds.hub_replies())},
        "command": command_files(root),
        "lora": {
            "lora_config": whole_file("draft", adapted, peft / "adapter_config.json"),
            "lora_tensors": safetensors_header("draft", adapted, peft / "adapter_model.safetensors"),
            "lora_gguf": gguf_header("draft", root / "adapted.gguf", ".lora"),
            "lora_style": safetensors_header("draw", root / "styled", root / "styled.lora"),
        },
        "scales": {
            "scales": safetensors_header("draft", root / "scales", "model.safetensors"),
            "scales_config": whole_file("draft", root / "scales", "config.json"),
        },
        "family": family_files(root / "families"),
        "modules": {
            "modules": whole_file("embed", root / "dense", "modules.json"),
            "dense_module": whole_file("embed", root / "dense", "dense/config.json"),
        },
        "tower": {
            "mmproj": gguf_header("look", seeing, ".mmproj"),
            "tower_config": swept_config("look", root / "smolvlm"),
            "processor": swept_config("look", root / "smolvlm", "preprocessor_config.json"),
        },
    }


def targets(root):
    return {name: target for group in parsers(root).values() for name, target in group.items()}


def write_dictionary(parser, path):
    text = "".join(file.read_text() for pattern in SOURCES[parser] for file in ROOT.glob(pattern))
    words = set(re.findall(r'(?<!#include )"[!#-\[\]-~]{1,40}"', text))
    path.write_text("".join(f"{word}\n" for word in sorted(words)))
    return path


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(seconds, command, **options):
    """Gives the exit status and the CPU time used. libFuzzer's own limit is one of wall time."""
    used = 0
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None and (used := cpu_seconds(process)) < seconds:
            time.sleep(0.5)
        process.send_signal(signal.SIGUSR1)
    return process.returncode, used


def fuzz(parser, name, seconds, pristine):
    root = shutil.copytree(pristine, pristine.with_name(name))
    target = targets(root)[name]
    target.seeds += target.sweep
    corpus, log = BUILD / "corpus" / name, BUILD / f"{name}.log"
    target.write_seeds(corpus)
    words = target.settings["words"] = write_dictionary(parser, BUILD / f"{name}.dict")
    command = [
        BUILD / f"fuzz_{target.harness}",
        corpus,
        f"-dict={words}",
        "-timeout=300",
        "-print_final_stats=1",
    ]
    # A file may ask for any amount of memory, and is refused if it cannot be had.
    command += ["-malloc_limit_mb=100000000", "-rss_limit_mb=4096", f"-artifact_prefix={BUILD}/{name}-"]
    sanitizer = {"ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=1024"}
    with log.open("w") as errors:
        status, used = run_for(seconds, command, env=target.environment() | sanitizer, stderr=errors)
    shutil.rmtree(root)
    inputs = re.search(rb"number_of_executed_units: (\d+)", log.read_bytes())
    outcome = f"FAILED, see {log}" if status else "no fault"
    print(f"{name}: {int(inputs[1]) if inputs else 0} inputs in {used:.0f} s, {outcome}", flush=True)
    return status == 0


def build():
    sets = subprocess.check_output([ROOT / "scripts/instruction_sets.sh"], text=True).strip()
    options = [
        "-DSAMEBITS_CUDA=OFF",
        "-DSAMEBITS_VULKAN=OFF",
        "-DSAMEBITS_TESTS=ON",
        "-DCMAKE_BUILD_TYPE=None",
    ]
    options += ["-DCMAKE_C_COMPILER=clang", f"-DCMAKE_C_FLAGS={FLAGS}", f"-DSAMEBITS_OPTIMISED_SETS={sets}"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "--log-level=NOTICE", *options], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "fuzzers"], check=True, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parsers; default: all")
    parser.add_argument(
        "--seconds", type=int, default=600, help="of CPU time for each, which its targets share"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="targets that run at once")
    arguments = parser.parse_args()
    build()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.jobs) as pool:
        pristine = small_models.write_with_families(Path(scratch) / "pristine")
        known = parsers(pristine)
        if not set(arguments.names) <= known.keys():
            parser.error(f"the parsers are {', '.join(known)}")
        runs = [
            pool.submit(fuzz, name, target, arguments.seconds / len(known[name]), pristine)
            for name in arguments.names or known
            for target in known[name]
        ]
    sys.exit(not all(run.result() for run in runs))


if __name__ == "__main__":
    main()
