"""Tool calls and reasoning through the real templates in llama.cpp's source distribution."""

import ctypes
import functools
import json
import random
import re
import subprocess

import chatting
import jsonschema
import pytest
import serving
import tokenizing
from project import BINARY, ROOT
from samebits import _structs as structs
from schema_samples import record

TEMPLATES = ROOT / ".venv/llama.cpp/models/templates"
FORMS = {
    "hermes": """Bielik-11B-v3.0-Instruct MiMo-VL NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use
        NousResearch-Hermes-3-Llama-3.1-8B-tool_use Qwen-QwQ-32B Qwen-Qwen2.5-7B-Instruct Qwen-Qwen3-0.6B
        Reka-Edge ibm-granite-granite-4.0 ibm-granite-granite-4.1""",
    "qwen-xml": "LFM3 NVIDIA-Nemotron-3-Nano-30B-A3B-BF16 Qwen3-Coder Qwen3.5-4B StepFun3.5-Flash",
    "llama3": """meta-llama-Llama-3.1-8B-Instruct meta-llama-Llama-3.2-3B-Instruct
        meta-llama-Llama-3.3-70B-Instruct""",
    "llama3-tags": "meetkai-functionary-medium-v3.1",
    "mistral": """Mistral-Small-3.2-24B-Instruct-2506 mistralai-Ministral-3-14B-Reasoning-2512
        unsloth-mistral-Devstral-Small-2507""",
    "mistral-list": "mistralai-Mistral-Nemo-Instruct-2407",
    "harmony": "openai-gpt-oss-120b llm-jp-llm-jp-4.1-8b-thinking",
    "gemma4": "google-gemma-4-31B-it",
    "glm": """GLM-4.6 GLM-4.7-Flash Spark2.5 inclusionai-ling-3.0-flash poolside-Laguna-S-2.1
        poolside-Laguna-XS-2.1 poolside-Laguna-XS.2""",
    "deepseek-r1": "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B llama-cpp-deepseek-r1",
    "deepseek-v3.1": "deepseek-ai-DeepSeek-V3.1",
    "deepseek-v3.2": "deepseek-ai-DeepSeek-V3.2",
    "deepseek-v4": "deepseek-ai-DeepSeek-V4 deepseek-ai-DeepSeek-V4-Flash-0731",
    "kimi-k2": "Kimi-K2-Instruct Kimi-K2-Thinking moonshotai-Kimi-K2",
    "kimi-k3": "Kimi-K3",
    "seed": "ByteDance-Seed-OSS",
    "minimax-m2": "MiniMax-M2",
    "nemotron": "NVIDIA-Nemotron-Nano-v2",
    "generic": """HuggingFaceTB-SmolLM3-3B deepseek-ai-DeepSeek-R1-Distill-Llama-8B google-gemma-2-2b-it
        microsoft-Phi-3.5-mini-instruct""",
}
FORM_OF = {name: form for form, names in FORMS.items() for name in names.split()}
ONE_OF_EACH = [names.split()[0] for names in FORMS.values()]

CONTROL = r'<\|[\w"]+\|?>|<\w+\|>|<｜[\w▁]+｜>|｜DSML｜|\[/?[A-Z_]{4,}\]|<SPECIAL_\d+>'
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "</parameter>", "</arg_value>", "</"]
ENDS = r"""<\|(im_end|eot_id|eom_id|call|return|end_of_text|end_of_msg|role_end|tool_response)\|?>|<turn\|>
    |<｜end▁of▁sentence｜>|</assistant>|<sep>|<seed:eos>|\[e~\[|<SPECIAL_12>|<end_of_turn>|\Z"""


def tool(name, **more):
    return {"type": "function", "function": {"name": name, **more}}


STRING = {"type": "string"}
PLAN = record(
    code=STRING,
    count={"type": "integer"},
    days={"type": "array", "items": record(day=STRING, heat={"type": "number"})},
    digits=STRING,
    note={"anyOf": [STRING, {"type": "null"}]},
    unit={"$ref": "#/$defs/Unit"},
) | {"$defs": {"Unit": {"type": "string", "enum": ["1", "é"]}}}
PLAN["properties"] |= {"urgent": {"type": "boolean"}, "zip": {"type": "string", "pattern": "^[0-9]{2}$"}}
ARGUMENTS = {
    "code": "  if (a < b) {\n\tsay(\"Zü\\n 你\", '}');\n}\n",
    "count": -3,
    "days": [{"day": "a]", "heat": 1.5}],
    "digits": "12",
    "note": None,
    "unit": "1",
}
EITHER = {"type": "object", "anyOf": [record(a={"const": 1}), record(b={"enum": ["x", None]})]}
TOOLS = [tool("plan.to_json", description="Plans", parameters=PLAN), tool("now")]
ASKED = [{"role": "user", "content": "Go"}]


def strictly(tools):
    return [tool(**each["function"], strict=True) for each in tools]


def calling(*calls, **more):
    made = [chatting.function_call(name, json.dumps(arguments)) for name, arguments in calls]
    return {
        "role": "assistant",
        "tool_calls": [each | {"id": f"call_{i}"} for i, each in enumerate(made)],
        **more,
    }


class Model:
    """A template, and a vocabulary of bytes that has its tags as control tokens."""

    def __init__(self, name, folder):
        source = (TEMPLATES / f"{name}.jinja").read_text()
        self.controls = sorted(set(re.findall(CONTROL, source)) - {"<|im_start|>", "<|im_end|>"})
        added = [*self.controls, *TAGS, *set(re.findall(r"</?(?:seed|minimax):\w+>", source))]
        keys = serving.vocabulary_keys(source, added)
        keys["tokenizer.ggml.token_type"][259 : 259 + len(self.controls)] = [3] * len(self.controls)
        keys["tokenizer.ggml.bos_token_id"] = 257
        self.path = tokenizing.write_bare_gguf(folder / f"{name}.gguf", "llama", keys)
        self.tokenizer = tokenizing.Tokenizer(self.path, alone=True)
        self.template = chatting.Template(self.tokenizer)
        self.variables = {"enable_thinking": True, "thinking": True}
        self.prompt = self.render(ASKED)
        self.form = self.template.form

    def render(self, messages, ending=chatting.REPLY):
        return self.template.apply(messages, TOOLS, self.variables, ending)[0]

    def said(self, message):
        """What the model writes after the prompt, if the template renders this message."""
        whole = self.render([*ASKED, message], chatting.CLOSED)
        opening = self.prompt[self.prompt.rindex("Go") :]
        turn = whole[whole.rindex("Go") :]
        # Some templates open the reasoning only in the prompt.
        header = re.sub(r"\s*<think>\s*(</think>)?\s*$", "", opening)
        assert turn.startswith(header)
        text = turn.removeprefix(opening) if turn.startswith(opening) else turn.removeprefix(header)
        if opening.rstrip().endswith("<think>"):
            text = text.split("<think>")[-1] if "</think>" in text else "</think>" + text
        end = r"<\|end\|>|" * (self.form == "generic") + ENDS
        return text[: re.search(end, text, re.VERBOSE).start()]

    def encode(self, text):
        return self.tokenizer.encode(text, tokenizing.NO_SPECIAL)

    def decode(self, tokens, tools=TOOLS, batch=1, mode="auto"):
        """The reasoning, the text and the calls."""
        options = structs.ReplyOptions(
            prompt=self.prompt,
            form=self.form,
            tools=tools and json.dumps(tools),
            must_call=mode == "required",
            schema="{}" if mode == "json" else None,
        )
        decoder, reply, texts, calls = ctypes.c_void_p(), structs.Reply(), ["", ""], []
        tokenizing.call(
            "samebits_reply_decoder_create",
            self.tokenizer.handle,
            ctypes.byref(options),
            ctypes.byref(decoder),
        )
        tokens = [*tokens, serving.END]
        for start in range(0, len(tokens), batch):
            part, output = tokens[start : start + batch], structs.Output()
            output.tokens, output.token_count = (ctypes.c_int32 * len(part))(*part), len(part)
            output.finish = 2 * (start + batch >= len(tokens))
            tokenizing.call("samebits_reply_decode", decoder, ctypes.byref(output), ctypes.byref(reply))
            for event in reply.events[: reply.event_count]:
                text = event.text[: event.length].decode()
                if event.kind == 2:
                    calls.append([text, ""])
                elif event.kind == 3:
                    calls[-1][1] += text
                else:
                    texts[event.kind] += text
        tokenizing.library().samebits_reply_decoder_free(decoder)
        return texts[1], texts[0].strip(), [(name, json.loads(arguments)) for name, arguments in calls]

    def follow(self, tools, mode, tokens=(), walks=0):
        """Fails unless the grammar takes the tokens, and gives the random walks that came to an end."""
        command = [
            BINARY.with_name("follow_reply"),
            self.path,
            self.form,
            self.prompt,
            json.dumps(tools),
            mode,
        ]
        done = subprocess.run(
            [*command, *map(str, [walks, *tokens])], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return [[*map(int, line.split()[:-1])] for line in done.stdout.splitlines() if line.endswith("end")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return functools.cache(functools.partial(Model, folder=tmp_path_factory.mktemp("forms")))


def test_no_template_of_these_families_is_left_out():
    families = (
        "Qwen.*(Instruct|Coder|B)$|Hermes|meta-llama|[Mm]istral|gpt-oss|-gemma-4|GLM|[Dd]eep[Ss]eek|Kimi"
    )
    assert {path.stem for path in TEMPLATES.glob("*.jinja") if re.search(families, path.stem)} <= set(FORM_OF)


@pytest.mark.parametrize("name", FORM_OF)
def test_a_rendered_call_is_parsed_back_however_it_is_cut(name, models):
    model = models(name)
    assert model.form == FORM_OF[name]
    calls = [("plan.to_json", ARGUMENTS | {"urgent": True, "zip": "07"}), ("now", {})]
    calls = calls[: 1 if model.form in ("llama3", "harmony") else 2]
    said = model.said(calling(*calls, reasoning_content="I see"))
    expected = ("I see" if "I see" in said else "", "", calls)
    tokens = model.encode(said)
    assert model.decode(tokens) == model.decode(tokens, batch=len(tokens) + 1) == expected
    assert model.decode([*said.encode()]) == expected
    draw = random.Random(0)
    mixed = [
        part for token in tokens for part in draw.choice([[token], model.tokenizer.piece(token) or [token]])
    ]
    assert model.decode(mixed, batch=7) == expected


@pytest.mark.parametrize("name", FORM_OF)
def test_an_answer_loses_its_tags(name, models):
    model = models(name)
    said = model.said({"role": "assistant", "content": "It is <b> [1].", "reasoning_content": "I see"})
    for tools in (TOOLS, None):
        assert model.decode(model.encode(said), tools) == ("I see" * ("I see" in said), "It is <b> [1].", [])
    model.follow(strictly(TOOLS), "auto", model.encode(said))


@pytest.mark.parametrize("name", FORM_OF)
def test_whatever_was_returned_can_be_sent_back(name, models):
    message = calling(("plan.to_json", {"code": "first"}), ("now", {"a": "second"}), ("now", {}))
    message["tool_calls"][2]["function"]["arguments"] = '{"cut": "sho'
    results = [{"role": "tool", "tool_call_id": f"call_{i}", "content": f"result{i}"} for i in (1, 0, 2)]
    turns = [*ASKED, message | {"content": "Well", "reasoning_content": "I see"}, *results]
    answer = {"role": "assistant", "content": "Done", "tool_calls": []}
    for messages in (turns, [*turns, answer, *ASKED]):
        prompt = models(name).render(messages)
        assert "plan.to_json" in models(name).prompt
        assert re.search("first.*second", prompt, re.DOTALL)
        assert re.search("result0.*result1.*result2", prompt, re.DOTALL)


@pytest.mark.parametrize("name", FORM_OF)
def test_the_grammar_takes_the_templates_own_call(name, models):
    model = models(name)
    # Some templates print Python's None, or a list as Python does, which a grammar does not offer.
    arguments = ARGUMENTS | {"note": "a"} | ({"days": []} if model.form == "seed" else {})
    calls = [("plan.to_json", arguments), ("now", {})][: 1 if model.form in ("llama3", "harmony") else 2]
    said = re.sub(r', "id": "\w+"', "", model.said(calling(*calls, reasoning_content="I see")))
    for tools, mode in [(TOOLS, "required"), (TOOLS, "json"), (strictly(TOOLS), "auto")]:
        model.follow(tools, mode, model.encode(said))
    model.follow([TOOLS[0], *strictly(TOOLS[1:])], "auto", model.encode(said))
    with pytest.raises(AssertionError, match="is refused"):
        model.follow(strictly(TOOLS), "auto", model.encode(said.replace("-3", "-x")))


@pytest.mark.parametrize("mode", ["auto", "required", "json"])
@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_every_call_that_the_grammar_allows_meets_its_schema(name, mode, models):
    model, count = models(name), 0
    tools = strictly([*TOOLS, tool("either", parameters=EITHER)])
    schemas = {"plan.to_json": PLAN, "now": record(), "either": EITHER}
    said = model.said(calling(("now", {})))
    opening = model.encode(said[: said.index("now")]) if mode == "auto" else []
    for walk in model.follow(tools, mode, opening, walks=20):
        _, text, calls = model.decode([*opening, *walk], tools, batch=50, mode=mode)
        assert (text, bool(calls)) in [("", True), ("[1]", mode != "json")]
        for called, arguments in calls:
            jsonschema.validate(arguments, schemas[called])
        count += len(calls)
    assert count


def test_the_generic_form_shows_an_objects_type_before_its_properties(models):
    def schema(order, inner):
        keywords = {"properties": {"a": inner, "type": STRING}, "required": ["a"], "type": "object"}
        return {keyword: keywords[keyword] for keyword in order}

    given, shown = ["properties", "required", "type"], ["type", "properties", "required"]
    tools = [tool("f", parameters=schema(given, {"anyOf": [schema(given, STRING)]}))]
    prompt = models("google-gemma-2-2b-it").template.apply(ASKED, tools, {}, chatting.REPLY)[0]
    assert json.dumps(schema(shown, {"anyOf": [schema(shown, STRING)]})) in prompt
