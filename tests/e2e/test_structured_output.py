"""Constrained answers from a model with random weights, which only the grammar keeps in line."""

import enum
import json
import re
from pathlib import Path
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest

from harness import MODELS, ROOT, SHARED_DATA, Server

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
CASES = json.loads((MODELS.parent / "schemas.json").read_text())
SCHEMA = {"type": "array", "items": {"enum": ["yes", 7]}, "minItems": 2, "maxItems": 2}
OF_SCHEMA = r'\[\s*("yes"|7),\s*("yes"|7)\s*\]'
GRAMMAR = 'root ::= "(" root ")" | [a-c]'


@pytest.fixture(scope="module")
def closing(server):
    """Sampling settings under which this model soon ends what it begins."""
    biases = {'"': 5, "}": 3, "]": 3, ",": 2, "\t": -5}
    ids = {text: server.post("/tokenize", {"prompt": text})["tokens"][-1] for text in biases}
    logit_bias = {ids[text]: bias for text, bias in biases.items()}
    return {"temperature": 1, "seed": 1, "max_tokens": 400, "logit_bias": logit_bias}


def json_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def finished_answers(server, schema, settings, n):
    reply = server.complete("x", response_format=json_schema(schema), n=n, **settings)
    texts = [choice["text"] for choice in reply["choices"] if choice["finish_reason"] == "stop"]
    for text in texts:
        jsonschema.validate(json.loads(text), schema)
    return len(texts)


def test_the_verdicts_of_the_fixture_are_those_of_jsonschema():
    for case in CASES:
        validator = jsonschema.validators.validator_for(case["schema"])(case["schema"])
        assert all(map(validator.is_valid, case["valid"])), case
        assert not any(map(validator.is_valid, case["invalid"])), case


def test_answers_under_each_keyword_are_valid(server, closing):
    finished = sum(finished_answers(server, case["schema"], closing, n=8) for case in CASES)
    assert finished >= 0.8 * 8 * len(CASES)


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_answers_under_real_schemas_are_valid(server, closing):
    files = sorted((SHARED_DATA / "json-schemas").glob("Github_easy*.json"))
    if not files:
        pytest.skip("needs the public JSON schemas")
    schemas = [json.loads(file.read_text())["schema"] for file in files]
    finished = sum(finished_answers(server, schema, closing, n=2) for schema in schemas)
    assert finished >= 0.8 * 2 * len(schemas)


def test_json_mode_ends_at_the_closing_brace(server, closing):
    reply = server.client.chat.completions.create(
        model="any", messages=HELLO, response_format={"type": "json_object"}, n=16, **closing
    )
    for choice in reply.choices:
        assert choice.finish_reason == "stop"
        assert re.fullmatch(r"\{.*\}", choice.message.content, re.DOTALL)
        assert isinstance(json.loads(choice.message.content), dict)


def test_json_mode_never_samples_an_id_that_only_pads_the_embedding(server, closing):
    padding = dict.fromkeys(range(380, 384), 100)  # The tokenizer has 380 ids, and the model 384.
    fields = closing | {"response_format": {"type": "json_object"}, "n": 8, "logprobs": 0}
    favoured = server.complete("x", **fields | {"logit_bias": closing["logit_bias"] | padding})
    assert favoured["choices"] == server.complete("x", **fields)["choices"]
    assert all(all(choice["logprobs"]["tokens"]) for choice in favoured["choices"])


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Step(pydantic.BaseModel):
    note: str = pydantic.Field(max_length=6)
    count: int = pydantic.Field(ge=1, le=20)
    size: Size | None


class Solution(pydantic.BaseModel):
    reasoning: list[Step] = pydantic.Field(min_length=1, max_length=2)
    answer: Literal["yes", "no"]


def test_the_official_client_parses_a_pydantic_model(server, closing):
    fields = {"model": "any", "messages": HELLO, "response_format": Solution, **closing}
    message = server.client.chat.completions.parse(**fields).choices[0].message
    assert isinstance(message.parsed, Solution)
    assert list(json.loads(message.content)) == ["reasoning", "answer"]
    with server.client.chat.completions.stream(**fields) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == message.parsed
    with pytest.raises(openai.LengthFinishReasonError):
        server.client.chat.completions.parse(**fields | {"max_tokens": 3})


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"response_format": json_schema(SCHEMA)}, OF_SCHEMA),
        ({"response_format": {"type": "json_object", "schema": json.dumps(SCHEMA)}}, OF_SCHEMA),
        ({"response_format": {"type": "regex", "regex": r"\d{3}-[A-Z]"}}, r"\d{3}-[A-Z]"),
        ({"response_format": {"type": "grammar", "grammar": GRAMMAR}}, r"\(*[a-c]\)*"),
        ({"response_format": {"type": "text"}, "json_schema": SCHEMA}, OF_SCHEMA),
        ({"grammar": GRAMMAR, "regex": None}, r"\(*[a-c]\)*"),
        ({"guided_json": SCHEMA}, OF_SCHEMA),
        ({"guided_choice": ["a.b", "(c"]}, r"a\.b|\(c"),
        ({"structured_outputs": {"regex": " [ab]é"}}, " [ab]é"),
    ],
)
def test_each_form_works_on_both_routes(server, fields, expected):
    [choice] = server.complete("x", max_tokens=200, seed=1, **fields)["choices"]
    assert re.fullmatch(expected, choice["text"])
    chunks = server.events(CHAT, {"messages": HELLO, "max_tokens": 200, "seed": 1, **fields})
    parts = [chunk["choices"][0] for chunk in chunks]
    assert re.fullmatch(expected, "".join(part["delta"].get("content") or "" for part in parts))
    assert choice["finish_reason"] == parts[-1]["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("fields", "param", "word"),
    [
        (json_schema({"contains": {}}), "json_schema.schema", "contains"),
        (json_schema({"type": "strin"}), "json_schema.schema", "type"),
        (json_schema([1]), "json_schema.schema", "must be an object"),
        ({"type": "json_object", "schema": "{"}, "schema", "JSON"),
        ({"type": "text", "schema": "{}"}, "schema", "json_object"),
        ({"type": "regex", "regex": "(?<=a$)"}, "regex", "lookbehind"),
        ({"type": "grammar", "grammar": "root ::= x"}, "grammar", "not defined"),
        ({"type": "grammar", "grammar": f'root ::= "{"x" * 600_000}"'}, "grammar", "Simplify it"),
        ({"type": "yaml"}, "type", "yaml"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_enforced_is_a_400(server, fields, param, word):
    for path, body in [(CHAT, {"messages": HELLO, "stream": True}), (COMPLETIONS, {"prompt": "x"})]:
        error = server.post(path, body | {"response_format": fields}, status=400)["error"]
        assert error["param"] == f"response_format.{param}"
        assert word in error["message"]


def test_grammars_with_many_rules_take_memory_in_proportion():
    chain = "".join(f"r{n} ::= r{n + 1}\n" for n in range(8000)) + 'r8000 ::= "a"\nroot ::= r0'
    optional_keys = {"properties": {f"k{n}": {"type": "null"} for n in range(400)}}
    with Server(MODELS / "llama", "--threads", 1) as own:
        own.complete("x", max_tokens=4, n=32, json_schema=optional_keys)
        own.complete("x", max_tokens=4, n=4, grammar=chain)
        own.complete("x", max_tokens=4, grammar="root ::=" + ' ("a" | "b")' * 8000)
        status = Path(f"/proc/{own.process.pid}/status").read_text()
    # By the square of its rules, each of the three would take over 150 MiB.
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 100 << 10


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= ([a-zA-Z]+ " "?)+',
        'root ::= sentence+\nsentence ::= word+ "."\nword ::= [a-zA-Z]+ " "?',
    ],
    ids=["words", "sentences"],
)
def test_an_ambiguous_grammar_of_words_runs_at_length(server, grammar):
    reply = server.complete("x", max_tokens=200, n=16, seed=1, ignore_eos=True, grammar=grammar)
    for choice in reply["choices"]:
        assert choice["finish_reason"] == "length"
        assert re.fullmatch(r"[a-zA-Z. ]+", choice["text"])
        assert not re.search(r"(^|[ .])[ ]|(^|\.)\.", choice["text"])


def test_two_constraints_are_a_400(server):
    body = {"prompt": "x", "response_format": {"type": "json_object"}, "guided_regex": "a"}
    assert "Keep one" in server.post(COMPLETIONS, body, status=400)["error"]["message"]


def test_the_examples_of_the_manual_run(server):
    manual = (ROOT / "docs" / "structured-output.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = {"__name__": "example"}
    exec(example.replace("http://127.0.0.1:8000", server.url), names)
    assert isinstance(names["reply"].choices[0].message.parsed, names["Review"])
    [grammar] = re.findall(r"```ebnf\n(.*?)```", manual, re.DOTALL)
    [choice] = server.complete("x", max_tokens=100, grammar=grammar)["choices"]
    assert re.fullmatch(r"[-+\d()]+", choice["text"])
