"""Command lines of llama.cpp, whisper.cpp and stable-diffusion.cpp, with only the program's name changed.

The lines have the forms of those programs' READMEs. Small models stand under the names that they use.
"""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from embedding import write_tiny_bert
from hub_fixtures import cache, hub  # noqa: F401
from media_fixtures import clips, pipeline  # noqa: F401
from project import BINARY
from serving import HELLO, Server, write_random

GRAMMAR = 'root ::= "yes" | "no"\n'
SHOWS_VARIABLES = "{{ messages[0].content }}|{{ enable_thinking }}|{{ reasoning_effort }}|{{ other }}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("switching")
    write_random(root / "model.gguf")
    write_random(root / "other.gguf", seed=1)
    write_tiny_bert(root / "bert")
    (root / "answer.gbnf").write_text(GRAMMAR)
    (root / "system.txt").write_text("Be brief.\n")
    (root / "escaped.txt").write_text(r"a\tb")
    return root


@pytest.fixture
def line(cli, home, monkeypatch):
    monkeypatch.chdir(home)
    return lambda text, **options: cli(*shlex.split(text), **options)


def serving(text):
    return Server(*shlex.split(text))


def complete(server, **fields):
    return server.call("/completion", {"prompt": "Once"} | fields)["content"]


# ---- Every flag ----


def verdict(command, name, takes_value):
    """With --help, the flags are read and nothing is run."""
    arguments = [BINARY, command, name, *["1"] * takes_value, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=False)
    is_explained = re.search(r"is not supported: .{12}|takes .*, not '1'", done.stderr)
    return "" if done.returncode == 0 or (done.returncode == 2 and is_explained) else done.stderr


@pytest.mark.parametrize(
    ("program", "command"),
    [("llama-cli", "chat"), ("llama-completion", "run"), ("llama-server", "serve")],
)
def test_every_flag_of_llama_cpp_is_read_or_refused_with_advice(program, command):
    text = subprocess.check_output(
        [Path(sys.prefix) / "llama-programs/bin" / program, "--help"], text=True, stderr=subprocess.DEVNULL
    )
    rows = re.findall(r"^(--?\w[\w.-]*(?:, +-[\w.-]+)*)( [^ \n])?", text, re.M)
    assert len(rows) > 150
    found = [verdict(command, name, bool(value)) for names, value in rows for name in re.split(", +", names)]
    assert [each for each in found if each] == []


WHISPER_VALUES = """-t -p -ot -on -d -mc -ml -bo -bs -ac -wt -et -lpt -nth -tp -tpi -fp -of -l --prompt -m
    -f -oved -dtw -dev --suppress-regex --grammar --grammar-rule --grammar-penalty -vm -vt -vspd -vsd -vmsd
    -vp -vo"""
WHISPER_SWITCHES = """-debug -tr -di -tdrz -sow -nf -otxt -ovtt -osrt -owts -olrc -ocsv -oj -ojf -np -ps -pc
    -pp -nt -dl -ls -ng -fa -nfa -sns --print-confidence --carry-initial-prompt --vad"""
SD_VALUES = """-o -M -m --clip_l --clip_g --t5xxl --llm --qwen2vl --diffusion-model --vae --taesd
    --control-net --embd-dir --lora-model-dir --upscale-model --backend --max-vram -t --type --rng
    --prediction -p -n -i --mask -H -W --steps --clip-skip -b --video-frames --cfg-scale --guidance
    --slg-scale --eta --flow-shift --strength -s -r --preview --sampling-method --scheduler --sigmas
    --cache-mode --vae-tile-size --prompt-file --negative-prompt-file"""
SD_SWITCHES = """-v --color --canny --offload-to-cpu --mmap --clip-on-cpu --vae-on-cpu --fa --diffusion-fa
    --hires --diffusion-conv-direct --vae-conv-direct --vae-tiling --circular --disable-image-metadata"""


@pytest.mark.parametrize(
    ("command", "values", "switches"),
    [("transcribe", WHISPER_VALUES, WHISPER_SWITCHES), ("image", SD_VALUES, SD_SWITCHES)],
    ids=["whisper-cli", "sd-cli"],
)
def test_the_other_programs_flags_are_read_or_refused_with_advice(command, values, switches):
    found = [verdict(command, name, name in values.split()) for name in f"{values} {switches}".split()]
    assert [each for each in found if each] == []


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("chat --control-vector a.gguf", "--control-vector is not supported"),
        ("serve --mmproj-url p.gguf", "--mmproj-url is not supported"),
        ("run --image cat.png", "give pictures to `chat`"),
        ("serve -ctk q4_0", "-ctk q4_0 is not supported: the KV cache is f16, or"),
        ("run -ctk q8_0 -ctv f16", "keys and values have one cache type"),
        ("serve -ot exps=CPU", "--n-cpu-moe"),
        ("serve -sm row", "--device"),
        ("run --mirostat 2", "--mirostat 2 is not supported: the samplers are"),
        ("run --typical=0.9", "--typical 0.9 is not supported"),
        ("run --dry-multiplier 0.8", "--top-k"),
        ("run --samplers 'temperature;top_k'", "in that order"),
        ("run --rope-freq-scale 0.5", "--rope-scale"),
        ("run -r User: --in-prefix ' '", "--in-prefix is not supported"),
        ("run -sys Hi", "use `samebits chat`"),
        ("run -m model.gguf --ignore-eos -n -1", "-p TEXT"),
        ("chat -no-cnv", "use `samebits run`"),
        ("chat -st", "with -p or -f"),
        ("chat -m model.gguf --chat-template gemma", "--chat-template-file"),
        ("serve -m model.gguf --chat-template chatml", "--chat-template-file"),
        ("serve --reasoning-budget 100", "--reasoning off"),
        ("serve --reasoning=of", "on, off or auto"),
        ("serve --pooling none", "mean, cls or last"),
        ("serve --models-dir models", "repeat -m"),
        ("serve --ssl-key-file k.pem", "reverse proxy"),
        ("serve -m model.gguf -hff a.gguf", "needs -hf"),
        ("serve -ngl most", "all or auto"),
        ("serve --mlock=yes", "takes no value"),
        ("serve --numa", "--numa needs a value"),
        ("transcribe -owts", "-ml 1"),
        ("transcribe -tdrz", "speakers"),
        ("transcribe --vad -vt 0.3", "-nth"),
        ("transcribe --prompt Hi -mc 0", "--prompt"),
        ("image --sampling-method euler_a", "euler_a is not supported"),
        ("image --clip_l l.safetensors", "Z-Image"),
        ("image -i in.png --strength 0.4", "no picture can be an input"),
        ("image -m x -p 'a cat<lora:marble:1>'", "LoRA"),
        ("image --type q8_0", "samebits convert"),
        # These are mistakes.
        ("run --tmep 0", "did you mean --temp?"),
        ("serve -ctx 8192", "did you mean --ctx-size?"),
        ("serve --flash-atn", "did you mean --flash-attn?"),
        ("run -temp 0", "did you mean --temp?"),
        ("run --port 1", "`samebits serve` has it"),
        ("serve --api-kye=secret", "unknown flag '--api-kye' (did you mean --api-key?)"),
        ("run --zebra", "unknown flag '--zebra';"),
        ("chta", "did you mean chat?"),
        ("server", "did you mean serve?"),
        ("pull llama3", "did you mean download?"),
        ("rm llama3", "did you mean remove?"),
        ("-m model.gguf", "name a command before the flags"),
        ("run llama3", "needs -m"),
        ("chat -m model.gguf Hello", "needs -p"),
    ],
)
def test_a_refusal_says_what_to_use(fails, text, advice):
    assert advice in fails(*shlex.split(text), status=2)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("owner/model", "write hf:owner/model"),
        ("owner/model:Q4_K_M", "write hf:owner/model:Q4_K_M"),
        ("hf.co/owner/model:Q8_0", "write hf:owner/model:Q8_0"),
        ("hf://owner/model", "write hf:owner/model"),
        ("https://huggingface.co/owner/model/resolve/main/a/b.gguf?download=true", "hf:owner/model/a/b.gguf"),
        ("https://huggingface.co/owner/model/tree/v2", "write hf:owner/model@v2"),
        ("llama3.2:3b", "`ollama show --modelfile llama3.2:3b`"),
        ("models/missing.gguf", "No such file or directory"),
        ("bert/missing", "No such file or directory"),
    ],
)
def test_a_name_without_hf_gets_a_suggestion(fails, home, name, advice):
    assert fails("run", "-m", name, "-p", "Hi", cwd=home).endswith(advice)


def test_help_leaves_out_the_other_programs_flags(cli):
    for arguments in (["serve", "--help"], ["manual"], ["completion", "bash"]):
        assert not re.search(r"jinja\b|mlock|no.{1,2}escape", cli(*arguments).stdout)


def test_flags_that_are_commands_here(cli):
    assert cli("serve", "--version").stdout == cli("--version").stdout
    assert cli("chat", "--list-devices").stdout == cli("devices").stdout


# ---- llama-cli ----

RUN = "run -m model.gguf -p Once -n 24 -s 1"
CHAT = "chat -m model.gguf -n 24 -s 1"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ('run -m model.gguf -no-cnv --prompt "Once" --n_predict 24 --seed 1', RUN),
        (f"{RUN} -ngl 99 -fa --no-mmap --mlock -tb 4 --no-display-prompt --keep -1 -np 1 --log-disable", RUN),
        (f"{RUN} -ngl 0 -fa on -ctk f16 -ctv f16 --color -sm none -mg 0 --no-warmup -dev none", RUN),
        (
            f"{RUN} -ngl 1 --mirostat 0 --typical 1.00 --dry-multiplier 0.0 --dry-base 1.75 --spec-default",
            RUN,
        ),
        (f"{RUN} -ctk q8_0 --cache-type-v q8_0", f"{RUN} --cache-type q8"),
        (f"{RUN} --spec-type ngram-simple --spec-draft-n-max 64", RUN),
        (f"{RUN} --top_k -1 --repeat_penalty 1.5", f"{RUN} --top-k 0 --repeat-penalty 1.5"),
        (f"{RUN} -ngl 100 -c 40 -t 2 -n -2", f"{RUN} -c 40 -n -1"),
        (rf"{RUN} -e -p 'a\n\t\x41\\n\q\x00\'", f"{RUN} -p 'a\n\tA\\n\\q\\x00\\'"),
        ("run -m model.gguf -n 9 -s 1 -e -f escaped.txt", "run -m model.gguf -n 9 -s 1 -p 'a\tb'"),
        (f"{CHAT} --jinja --single-turn -sys 'Be brief.' -p Hello", f"{CHAT} --system 'Be brief.' -p Hello"),
        (f"{CHAT} -cnv -st -sysf system.txt -p Hello", f"{CHAT} --system 'Be brief.' -p Hello"),
        (
            f"{CHAT} --grammar-file answer.gbnf -p 'Some prompt'",
            f"{CHAT} --grammar '{GRAMMAR}' -p 'Some prompt'",
        ),
        (
            "embed -m bert --pooling cls --log-disable -p 'Hello World!' --embd-normalize -1 -ngl 99",
            "embed -m bert --pooling cls -p 'Hello World!' --normalize none",
        ),
    ],
)
def test_a_line_of_llama_cpp_gives_what_ours_does(line, theirs, ours):
    assert line(theirs).stdout == line(ours).stdout != ""


def test_escapes_reach_a_reverse_prompt_and_are_missed_aloud(line):
    lines = f"""{RUN} -l 97+100 -l 10+100 --temp 1 --top-p 1 --min-p 0"""
    whole = line(lines).stdout
    assert line(rf"{lines} -e -r 'a\n'").stdout == whole[: whole.index("a\n")]
    assert "-e makes it a line break" in line(rf"{RUN} -p 'a\nb'").stderr
    assert line(rf"{RUN} -p 'a\nb' --no-escape").stderr == ""


def test_a_conversation_goes_on_after_its_prompt(line):
    both = line(CHAT, input="Hello\nMore\n").stdout
    assert line(f"{CHAT} -cnv -p Hello", input="More\n").stdout == both != line(CHAT, input="Hello\n").stdout


def test_reasoning_flags_reach_the_template(line):
    def prompt(flags):
        text = f"{CHAT} -p Hi --verbose-prompt --chat-template '{SHOWS_VARIABLES}' {flags}"
        return line(text).stderr.splitlines()[0]

    assert prompt("--reasoning auto --reasoning-budget -1") == "Hi|||"
    assert prompt("--reasoning-budget 0") == "Hi|False||"
    assert (
        prompt("""-rea on --reasoning-effort low --chat-template-kwargs '{"other": 1}'""") == "Hi|True|low|1"
    )


def test_ggml_names_a_device(fails, home):
    def refusal(name):
        return fails("run", "-m", home / "model.gguf", "-p", "Hi", "-dev", name)

    assert refusal("CUDA77") == refusal("cuda:77") == refusal("cpu,CUDA77,CUDA78")


def test_hf_names_a_model_on_the_hub(line, hub, home):  # noqa: F811
    first, second = (home / "model.gguf").read_bytes(), (home / "other.gguf").read_bytes()
    hub.files |= {"m-F16.gguf": b"unused", "m-Q8_0.gguf": second, "m-Q4_K_M.gguf": first}
    hub.token = "secret"
    rest = "-p Once -n 24 -s 1 -hft secret"
    assert "HF_HUB_OFFLINE" in line(f"run -hf owner/model --offline {rest}", status=1).stderr
    assert hub.requests == []
    usual, other = line(RUN).stdout, line(f"{RUN} -m other.gguf").stdout
    assert line(f"run -hf owner/model {rest}").stdout == usual != other
    assert line(f"run -hf owner/model:q8_0 {rest}").stdout == other
    assert line(f"run -hff m-Q8_0.gguf --hf-repo owner/model:F16 {rest}").stdout == other
    assert hub.downloads() == ["m-Q4_K_M.gguf", "m-Q8_0.gguf"]
    with serving("--jinja -fa -hf owner/model:Q4_K_M") as server:
        assert server.call("/v1/models")["data"][0]["id"] == "owner/model:Q4_K_M"


# ---- llama-server ----

SAMPLING = (
    "--temp 0.7 --top-k 20 --top-p 0.9 --min-p 0.01 --repeat-penalty 1.3 --presence-penalty 0.5 -s 7 -n 24"
)


def test_the_servers_flags_are_its_requests_defaults(line):
    fields = {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "repeat_penalty": 1.3}
    fields |= {"presence_penalty": 0.5, "seed": 7, "max_tokens": 24, "ignore_eos": True}
    others = dict.fromkeys(fields, 1) | {"min_p": 0, "top_k": 0, "max_tokens": 30, "ignore_eos": False}
    with (
        serving("-m model.gguf -c 2048 -np -1 --host 127.0.0.1 -ngl 99 --metrics -cb --embeddings") as plain,
        serving(f"-m model.gguf -c 2048 {SAMPLING} --ignore-eos") as server,
    ):
        expected = line(f"run -m model.gguf -p Once {SAMPLING} --ignore-eos").stdout
        assert complete(server) == complete(server, n_predict=-1) == complete(plain, **fields) == expected
        assert complete(server, **others) == complete(plain, **others) != expected
        assert server.call("/v1/completions", {"prompt": "Once"})["choices"][0]["text"] == expected
        chats = [
            each.call("/v1/chat/completions", {"messages": HELLO} | more)
            for each, more in ((server, {}), (plain, fields))
        ]
        assert chats[0]["choices"] == chats[1]["choices"]
        assert chats[0]["system_fingerprint"] != chats[1]["system_fingerprint"]
        assert server.call("/v1/responses", {"input": "Hi"})["usage"]["output_tokens"] == 24
        ollama = server.request("/api/generate", {"prompt": "Hi", "stream": False})
        assert json.loads(ollama.data)["eval_count"] == 24
        stated = server.call("/props")["default_generation_settings"]["params"]
        assert (stated["seed"], stated["n_predict"], stated["top_k"]) == (7, 24, 20)


def test_the_servers_grammar_and_stops_yield_to_a_requests(line):
    with serving("-m model.gguf --grammar-file answer.gbnf -e -r '\\x65' --stop o") as server:
        assert complete(server) in ("y", "n")
        assert complete(server, stop=["?"]) in ("yes", "no")
        assert complete(server, grammar='root ::= "abcde"') == "abcd"
    with serving("""-m model.gguf -j '{"const": 42}'""") as server:
        assert json.loads(complete(server)) == 42
    assert "root" in line("serve -m model.gguf --port 0 --grammar 'a ::= \"b\"'", status=1).stderr


@pytest.mark.parametrize(("model", "pooling"), [("bert", "cls"), ("model.gguf", "last")])
def test_the_server_pools_as_it_is_told(line, model, pooling):
    expected = json.loads(line(f"embed -m {model} --pooling {pooling} -p Hello").stdout)[0]
    with serving(f"-m {model} --embedding --pooling {pooling} -ub 8192") as server:
        vector = server.call("/v1/embeddings", {"input": "Hello"})["data"][0]["embedding"]
    assert np.array_equal(np.float32(vector), np.float32(expected))


def test_cors_origins_are_allowed_and_the_page_is_left_out(line):
    with serving("-m model.gguf --cors-origins http://a.test,http://b.test --no-webui") as server:
        assert "without its page" in server.refusal(404, "/")["message"]
        statuses = [server.request("/props", headers={"Origin": f"http://{x}.test"}).status for x in "abc"]
    assert statuses == [200, 200, 403]


# ---- whisper-cli and sd-cli ----


def test_a_line_of_whisper_cli_writes_its_files(cli, whisper, clips, tmp_path):  # noqa: F811
    (tmp_path / "models").mkdir()
    (tmp_path / "models/ggml-base.en.bin").symlink_to(whisper)
    flags = "-t 2 -p 1 -l en -bs 1 -bo 1 -mc 0 -ng -fa -pp --print-colors -sns -otxt -oj -ocsv -olrc -of out"
    printed = cli("transcribe", "-f", clips[0], *flags.split(), cwd=tmp_path).stdout
    segments = json.loads((tmp_path / "out.json").read_text())["segments"]
    assert printed == (tmp_path / "out.txt").read_text() and len(printed.split()) > 3
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == [
            {"start": str(round(s["start"] * 1000)), "end": str(round(s["end"] * 1000)), "text": s["text"]}
            for s in segments
        ]
    assert (tmp_path / "out.lrc").read_text() == "".join(
        f"[00:{s['start']:05.2f}]{s['text']}\n" for s in segments
    )


def test_a_line_of_sd_cli_paints_what_ours_does(cli, pipeline, tmp_path):  # noqa: F811
    def paint(flags):
        parts = ["--diffusion-model", pipeline / "transformer", "--vae", pipeline / "vae"]
        rest = shlex.split(f"--cfg-scale 1.0 -H 32 -W 48 --steps 2 -s 1 {flags}")
        names = cli("image", "-m", pipeline, *parts, *rest, cwd=tmp_path).stdout.split()
        return {name: (tmp_path / name).read_bytes() for name in names}

    (tmp_path / "prompt.txt").write_bytes(b"a lovely cat\r\n")
    ours = paint("-p 'a lovely cat' --batch-count 2 -b 1")
    theirs = paint(
        "--prompt-file prompt.txt -v --offload-to-cpu --diffusion-fa --sampling-method euler -M img_gen "
        "--backend cpu -b 2 -o cat_%03d.png"
    )
    assert list(theirs) == ["cat_000.png", "cat_001.png"]
    assert list(theirs.values()) == list(ours.values())
