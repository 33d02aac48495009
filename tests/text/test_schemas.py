"""A model with random weights writes under many schemas, and the jsonschema package judges the result."""

import json

import grammar_models
import jsonschema
import pytest
import random_schemas
import samebits
from grammar_models import FREELY
from schema_samples import INTEGER, NULL, SCHEMAS, STRING, many, record


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return grammar_models.write(tmp_path_factory.mktemp("schemas") / "model.gguf")


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: json.dumps(schema)[:200])
def test_output_meets_the_schema(cli, model, schema):
    for seed, ending in enumerate([[], ["--ignore-eos"]]):
        done = cli("run", "-m", model, "-p", ">", "-j", json.dumps(schema), "-s", seed, *FREELY, *ending)
        assert done.stderr == ""
        assert not grammar_models.find_fault(schema, done.stdout, format_checker=jsonschema.FormatChecker())


def test_no_mix_of_keywords_lets_an_invalid_output_through(model):
    judged = 0
    with samebits.load(model, device="cpu", threads=1) as loaded:
        for schema in map(random_schemas.draw_schema, range(1000)):
            try:
                texts = grammar_models.complete_outputs(loaded, schema, 3, max_tokens=60)
            except samebits.Error as error:
                assert "no finite" in str(error) or "unevaluated" in str(error), schema
                continue
            for text in texts:
                assert not grammar_models.find_fault(schema, text), (schema, text)
            judged += len(texts)
    assert judged > 1000


def test_guesses_and_receipts_follow_the_grammar(cli, fails, model, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps(many(record(name={"const": "samebits"}, size=INTEGER))))
    receipt = tmp_path / "receipt.json"
    command = ["run", "-m", model, "-p", ">", "-jf", tmp_path / "schema.json", "-s", 1, *FREELY]
    guessing = cli(*command, "--draft", 7, "--receipt", receipt)
    assert guessing.stdout == cli(*command).stdout
    assert not guessing.stderr.startswith("draft: 0 ")
    cli("verify", "-m", model, receipt)
    receipt.write_text(json.dumps(json.loads(receipt.read_text()) | {"grammar": None}))
    assert "sampling gives" in fails("verify", "-m", model, receipt)


def test_unfinished_json_is_an_error(fails, model):
    assert "cut short" in fails(
        "run", "-m", model, "-p", ">", "-j", json.dumps(many(NULL)), "-n", 3, "--temp", 0
    )


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"$ref": "other.json"}, '"$ref" other.json'),
        ({"$ref": "#/absent"}, "points at nothing"),
        ({"$ref": "#"}, "loop"),
        ({"anyOf": [{"$ref": "#"}]}, "loop"),
        ({"type": "text"}, '"type"'),
        ({"required": "a"}, '"required"'),
        ({"minItems": -1}, '"minItems"'),
        ({"items": 1}, '"items"'),
        ({"multipleOf": 0}, '"multipleOf"'),
        ({"pattern": r"(a)\1"}, "escape"),
        ({"pattern": "(?<=a)b"}, "lookbehind"),
        ({"pattern": "(a"}, "unclosed"),
        ({"pattern": "(a{999}){999}"}, "over 8,192 steps"),
        ({"pattern": "^[ab]*a[ab]{30}$"}, "too complex"),
        ({"anyOf": [{"minLength": n} for n in range(2000)]}, "alternatives"),
        (False, "no finite"),
        ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no finite"),
        (record(again={"$ref": "#"}), "no finite"),
        ({"oneOf": [STRING, STRING]}, "no finite"),
        ({"items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3}, "no finite"),
        ({"const": {}, "not": {"unevaluatedProperties": False}}, '"unevaluatedProperties"'),
        ({"allOf": [{"not": {"required": [f"a{n}"]}} for n in range(600)]}, "negations"),
        (7, "must be an object"),
    ],
)
def test_bad_schemas_are_refused_by_name(fails, model, schema, words):
    assert words in fails("run", "-m", model, "-p", ">", "-j", json.dumps(schema))


def test_bad_schema_flags(fails, model, tmp_path):
    command = ["run", "-m", model, "-p", ">"]
    assert "not valid JSON" in fails(*command, "-j", "{")
    assert "not valid JSON" in fails(*command, "-j", "[" * 10000)
    assert "absent.json" in fails(*command, "-jf", tmp_path / "absent.json")
    assert "only one" in fails(*command, "-j", "{}", "-jf", "schema.json", status=2)
