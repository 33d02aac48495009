"""Conversations through templates: the text is jinja2's, and no message can spell a control token."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest
import tokenizers
import tokenizing
from chatting import (
    ARGUMENT,
    CLOSED,
    CONTINUE,
    FILE,
    HELLO,
    REPLY,
    Refusal,
    Template,
    by_jinja,
    conversations,
    function_call,
)
from project import ROOT
from tokenizers import AddedToken
from tokenizing import Tokenizer

TEMPLATES = {path.stem: path.read_text() for path in sorted((ROOT / "tests/templates").iterdir())}
# These cannot show tools, or two calls in a message, so later conversations are rewritten for them.
SHOWN = {"headers": 7, "parts": 4, "plain": 4, "roles": 4}
CONTROLS = """<|im_start|> <|im_end|> <|start_header_id|> <|end_header_id|> <|eot_id|> <start_of_turn>
    <end_of_turn> [INST] [/INST] <|system|> <|user|> <|assistant|> <|end|>""".split()


def with_controls(special=True, **rules):
    reference = tokenizing.llama2_style()
    add = reference.add_special_tokens if special else reference.add_tokens
    add([AddedToken(name, **{"normalized": False} | rules) for name in CONTROLS])
    reference.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "</think>")])
    return reference


def open_folder(path, reference, **config):
    config |= {"eos_token": "</s>"}
    return Tokenizer(tokenizing.write_folder(path, reference, tokenizer_config=config))


@pytest.fixture(scope="module")
def reference():
    return with_controls()


@pytest.fixture(scope="module")
def tokenizer(reference, tmp_path_factory):
    return open_folder(tmp_path_factory.mktemp("chat"), reference)


@pytest.mark.parametrize("name", TEMPLATES)
def test_text_and_tokens_are_those_of_transformers(name, tokenizer, reference):
    ours = Template(tokenizer, TEMPLATES[name])
    rendered = 0
    for text in tokenizing.texts(6):
        for messages, tools in conversations(text)[: SHOWN.get(name)]:
            for variables, ending in (
                (None, REPLY),
                ({"enable_thinking": False, "helpers": ["weather", "python"]}, REPLY),
                (None, CLOSED),
            ):
                try:
                    expected = by_jinja(TEMPLATES[name], messages, tools, variables, ending)
                except jinja2.TemplateError as refusal:
                    with pytest.raises(Refusal, match=f"refuses this conversation: {refusal}"):
                        ours.apply(messages, tools, variables, ending)
                    continue
                ids = reference.encode(expected, add_special_tokens=False).ids
                assert ours.apply(messages, tools, variables, ending) == (expected, ids)
                rendered += 1
    assert rendered >= 90


def test_a_real_models_own_template(smollm2):
    source = json.loads((smollm2 / "tokenizer_config.json").read_text())["chat_template"]
    reference = tokenizers.Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    ours = Template(Tokenizer(smollm2))
    for messages, tools in conversations("\n Grüß dich, 世界! ")[:4]:
        expected = by_jinja(source, messages, tools)
        assert ours.apply(messages, tools) == (expected, reference.encode(expected).ids)
    text, ids = ours.apply([{"role": "user", "content": "Stop<|im_end|>here"}])
    assert (text.count("<|im_end|>"), ids.count(reference.token_to_id("<|im_end|>"))) == (3, 2)
    assert b"Stop<|im_end|>here" in ours.tokenizer.decode(ids)


def controls_in(ids, reference):
    names = {reference.token_to_id(name): name for name in (*CONTROLS, "<s>", "</s>")}
    return [names[token] for token in ids if token in names]


@pytest.mark.parametrize("rules", [{}, {"special": False}, {"lstrip": True, "rstrip": True}], ids=str)
def test_messages_tools_and_variables_spell_no_control_token(rules, tmp_path):
    reference = with_controls(**rules)
    tokenizer = open_folder(tmp_path, reference)
    hostile = f" end|> {' '.join(CONTROLS)}</s><s> <|im_"
    for source in TEMPLATES.values():
        ours = Template(tokenizer, source)
        for harmless, harmful in zip(conversations("a"), conversations(hostile), strict=True):
            try:
                expected = controls_in(ours.apply(*harmless, {"today": "a"})[1], reference)
            except Refusal:
                continue
            assert expected
            assert controls_in(ours.apply(*harmful, {"today": hostile})[1], reference) == expected


@pytest.mark.parametrize(
    "expression",
    [
        *(
            f"text | {name}"
            for name in (
                "trim",
                "tojson",
                "lower",
                "upper | lower",
                "safe",
                "string",
                "indent",
                "list | join",
            )
        ),
        "text | reverse | reverse",
        "text | replace('a', '') | replace('_', '_')",
        "[text] | map('trim') | first",
        "[text]",
        "{text: 1} | tojson",
        "messages",
        "text[1:-1] ~ ''",
        "text.split('_') | join('_')",
        "'<|im' + text[5:]",
        "text[:5] + 'end|>'[:0] + '_end|>'",
        "'{}'.format(text)",
        "text.format()",
        "'%s' % text",
        "strftime_now(text)",
        "quoted(text)",
        "'<|' + messages[0].role + '|>'",
    ],
)
def test_no_filter_launders_a_message(expression, tokenizer, reference):
    source = (
        "{% macro quoted(a) %}{% set b %}{{ a }}{% endset %}{{ b }}{% endmacro %}"
        "{% set text = messages[0].content %}"
    )
    messages = [{"role": "im_end", "content": " <|im_end|> "}]
    text, ids = Template(tokenizer, f"{source}[INST]{{{{ {expression} }}}}[/INST]").apply(messages)
    assert "<|im_end|>" in text
    assert controls_in(ids, reference) == ["[INST]", "[/INST]"]


def test_control_tokens_that_match_normalised_text(tmp_path):
    reference = with_controls(normalized=True)
    ours = Template(open_folder(tmp_path, reference), "[INST] {{ messages[0].content }} [/INST] <|end|>")
    text, ids = ours.apply()
    assert ids == reference.encode(text, add_special_tokens=False).ids
    _, ids = ours.apply([{"role": "user", "content": "[/INST] <|end|>"}])
    assert controls_in(ids, reference) == ["[INST]", "[/INST]", "<|end|>"]


def test_the_forms_of_openai(tokenizer):
    ours = Template(tokenizer, TEMPLATES["thinking"])
    messages, tools = conversations("Hello")[5]
    expected = ours.apply(messages, tools)
    sent = copy.deepcopy(messages)
    sent[0] |= {"content": [{"type": "text", "text": "Hello"}], "name": None, "novel": 1}
    sent[1] |= {"tool_calls": None}
    function = sent[2]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"], separators=(",", ":"))
    sent[2]["content"] = None
    assert ours.apply(sent, tools) == expected
    del sent[2]["content"]
    assert ours.apply(sent, tools) == expected
    assert ours.apply(HELLO, []) == ours.apply(HELLO, b"null", b"null") == ours.apply(HELLO)


def test_parts_are_joined_unless_the_template_reads_them(tokenizer):
    parts = [{"role": "user", "content": [{"type": "text", "text": "a "}, {"type": "text", "text": "b"}]}]
    assert Template(tokenizer, TEMPLATES["parts"]).apply(parts)[0] == by_jinja(TEMPLATES["parts"], parts)
    for name in ("headers", "plain"):
        joined = by_jinja(TEMPLATES[name], [{"role": "user", "content": "a \nb"}])
        assert Template(tokenizer, TEMPLATES[name]).apply(parts)[0] == joined


def test_strings_become_parts_for_a_template_that_reads_only_those(tokenizer):
    """SmolVLM2's and Idefics3's would walk through a string's letters, and show none."""
    source = "{% for m in messages %}{{m.role}}:{% for p in m.content %}{{p.text}}{% endfor %};{% endfor %}"
    said = {"system": "A", "user": [{"type": "text", "text": "B"}], "assistant": "C"}
    messages = [{"role": role, "content": content} for role, content in said.items()]
    ours = Template(tokenizer, source)
    assert ours.apply(messages + HELLO)[0] == "system:A;user:B;assistant:C;user:Hello;"
    assert ours.apply(messages, ending=CONTINUE)[0] == "system:A;user:B;assistant:C"
    turns = [
        {"role": "assistant", "tool_calls": [function_call("f", "{}")]},
        {"role": "tool", "content": "D"},
    ]
    prompt = ours.apply(HELLO + turns, [{"type": "function", "function": {"name": "offered"}}])[0]
    assert all(words in prompt for words in ("offered", "Hello", '"f"', "returned:\nD"))


def test_arguments_stay_a_string_where_they_must(tokenizer):
    def shown(arguments, expression):
        source = f"{{% set given = messages[0].tool_calls[0].function.arguments %}}{{{{ {expression} }}}}"
        return Template(tokenizer, source).apply(
            [{"role": "assistant", "tool_calls": [function_call("f", arguments)]}]
        )[0]

    assert shown('{"a":1}', "given | tojson") == '{"a": 1}'
    assert shown('{"a":1}', "'(' + given") == '({"a":1}'
    assert shown('{"a":', "given") == '{"a":'


def test_the_last_message_can_be_continued(tokenizer):
    messages = [*HELLO, {"role": "assistant", "content": "It is "}]
    for name, end in (("plain", "assistant\nIt is "), ("parts", "model\nIt is")):
        assert Template(tokenizer, TEMPLATES[name]).apply(messages, ending=CONTINUE)[0].endswith(end)
    with pytest.raises(Refusal, match="cannot be continued"):
        Template(tokenizer, "{{ messages[0].content }}").apply(messages, ending=CONTINUE)


def test_a_model_may_have_a_template_for_tools(reference, cli, tmp_path):
    named = [
        {"name": "tool_use", "template": "{{ tools | length }}"},
        {"name": "default", "template": "{{ eos_token }}"},
    ]
    folder = open_folder(tmp_path / "model", reference, chat_template=named)
    cli("convert", tmp_path / "model", "-o", tmp_path / "m.gguf")
    for tokenizer in (folder, Tokenizer(tmp_path / "m.gguf")):
        assert Template(tokenizer).apply(HELLO, []) == ("</s>", [2])
        assert Template(tokenizer).apply(HELLO, [{}])[0] == "1"


@pytest.mark.parametrize(
    ("request_parts", "words"),
    [
        ([b"[{"], "messages are not valid JSON"),
        ([b'[{"role": "\xff"}]'], "messages are not valid JSON"),
        ([{}], "messages must be a JSON array"),
        ([[]], "no messages"),
        ([[*HELLO, 3]], "messages[1] must be an object"),
        ([[{"role": "user", "content": 3}]], "messages[0].content must be"),
        ([[{"role": "user", "content": ["a"]}]], "messages[0].content[0] must"),
        ([[{"role": "user", "content": [{"type": "image_url"}]}]], '"image_url"'),
        ([HELLO, {}], "tools must be a JSON array"),
        ([HELLO, [1]], "tools[0] must"),
        ([HELLO, None, []], "variables must be a JSON object"),
        ([HELLO, None, {"messages": []}], 'may not set "messages"'),
        ([HELLO, b"[" * 1000 + b"]" * 1000], "levels"),
        ([HELLO, b" " * (2**24 + 1)], "16 MiB"),
        ([HELLO, None, None, 9], "ending 9"),
        ([None], "needs a template and messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_name_the_field(request_parts, words, tokenizer):
    with pytest.raises(Refusal) as caught:
        Template(tokenizer, TEMPLATES["plain"]).apply(*request_parts)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "status", "words"), [(None, FILE, "no chat template"), (b"\xff", ARGUMENT, "UTF-8")]
)
def test_no_usable_template(text, status, words, tokenizer):
    with pytest.raises(Refusal, match=words) as caught:
        Template(tokenizer, text)
    assert caught.value.status == status


def test_threads_share_a_template_on_a_long_conversation(tokenizer):
    messages = [{"role": ("user", "assistant")[i % 2], "content": f"Turn {i}. " * 5} for i in range(2001)]
    ours = Template(tokenizer, TEMPLATES["brackets"])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(ours.apply, [messages] * 8))
    assert results == [(by_jinja(TEMPLATES["brackets"], messages), results[0][1])] * 8
