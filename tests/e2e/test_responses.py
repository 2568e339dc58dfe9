"""OpenAI's Responses API, against its specification and through its client."""

import re

import openai
import pydantic
import pytest

from clients import FUNCTION
from protocols import TEMPLATE, call_of, chat_prompt_tokens, cued, named_events
from scripted import ScriptedServer
from specification import validate

RESPONSES = "/v1/responses"
PATCH = '*** Begin Patch\n*** Add File: a.py\n+print("é\\n")\n*** End Patch'
PATCH_GRAMMAR = """
start: "*** Begin Patch" LF hunk+ "*** End Patch" LF?
hunk: "*** Add File: " filename LF line+
    | "*** Delete File: " filename LF
filename: /(.+)/
line: "+" /(.*)/ LF -> added

%import common.LF
"""


def custom(syntax, definition):
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": "patch", "format": grammar}


TOOLS = [
    {"type": "function", **FUNCTION},
    custom("lark", PATCH_GRAMMAR),
    {
        "type": "namespace",
        "name": "crm",
        "description": "",
        "tools": [{"type": "function", "name": "list"}],
    },
    {"type": "web_search"},
]
CALLS = [
    call_of("weather", city="Oslo"),
    call_of("patch", input=PATCH).replace("\\u00e9", "é"),
    call_of("crm.list"),
]
EVERYTHING = "<think>\nHm.\n</think>\n\nLook.\n" + "\n".join(CALLS)


@pytest.fixture(scope="module")
def model():
    with ScriptedServer(TEMPLATE, [EVERYTHING], room=1200) as server:
        yield server


def count(server, body):
    return server.post(f"{RESPONSES}/input_tokens", body)["input_tokens"]


@pytest.fixture(scope="module")
def request_for_everything(model):
    body = {"model": "any", "tools": TOOLS, "temperature": 0}
    return body | {
        "input": cued(model, EVERYTHING, lambda text: count(model, body | {"input": text}))
    }


def without_ids(items):
    return [{key: value for key, value in item.items() if not key.endswith("id")} for item in items]


def test_a_stream_follows_the_specification_and_ends_as_a_whole_reply(
    model, request_for_everything
):
    events = named_events(model, RESPONSES, request_for_everything)
    for event in {(e["type"], e.get("output_index")): e for e in events}.values():
        validate("ResponseStreamEvent", event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [events[0]["type"], events[-1]["type"]] == ["response.created", "response.completed"]

    output = events[-1]["response"]["output"]
    assert [e["item"] for e in events if e["type"] == "response.output_item.done"] == output
    reasoning, message, function, patch, listing = output
    texts = [
        "".join(e.get("delta", "") for e in events if e.get("item_id") == i["id"]) for i in output
    ]
    assert texts == ["Hm.", "Look.", '{"city": "Oslo"}', PATCH, "{}"]
    assert [item["content"][0]["text"] for item in (reasoning, message)] == texts[:2]
    assert (function["name"], function["arguments"]) == ("weather", texts[2])
    assert (patch["type"], patch["input"]) == ("custom_tool_call", PATCH)
    assert (listing["namespace"], listing["name"]) == ("crm", "list")

    whole = model.post(RESPONSES, request_for_everything)
    validate("Response", whole)
    assert without_ids(whole["output"]) == without_ids(output)
    assert 0 < whole["usage"]["output_tokens_details"]["reasoning_tokens"] < 10


def test_a_history_is_the_same_by_id_by_reference_or_in_full(model, request_for_everything):
    first = model.post(RESPONSES, request_for_everything | {"instructions": ""})
    calls = first["output"][2:]
    results = [
        {"type": f"{c['type']}_output", "call_id": c["call_id"], "output": "Done"} for c in calls
    ]
    question = {"role": "user", "content": request_for_everything["input"]}
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]

    arguments = [("weather", {"city": "Oslo"}), ("patch", {"input": PATCH}), ("crm.list", {})]
    turn = {"role": "assistant", "content": "Look.", "reasoning_content": "Hm."}
    turn["tool_calls"] = [{"function": {"name": n, "arguments": a}} for n, a in arguments]
    messages = [question, turn, *[{"role": "tool", "content": "Done"}] * 3]
    assert {
        count(model, {"previous_response_id": first["id"], "input": results}),
        count(model, {"input": [question, *first["output"], *results]}),
        count(model, {"input": [question, *references, *results]}),
    } == {chat_prompt_tokens(model, messages=messages)}


def test_a_call_that_is_cut_short_is_incomplete(model, request_for_everything):
    events = named_events(model, RESPONSES, request_for_everything | {"max_output_tokens": 58})
    validate("ResponseStreamEvent", events[-1])
    response = events[-1]["response"]
    assert events[-1]["type"] == "response.incomplete"
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert [item["status"] for item in response["output"]] == ["completed"] * 2 + ["incomplete"]


def test_a_response_is_stored_until_it_is_deleted(server):
    create = server.client.responses.create
    first = create(model="any", input="Hello", instructions="Be brief.", max_output_tokens=4)
    assert server.client.responses.retrieve(first.id) == first
    second = create(model="any", input="More", previous_response_id=first.id, max_output_tokens=4)
    server.client.responses.delete(first.id)

    turns = ["Hello", first.output_text, "More", second.output_text, "Last"]
    messages = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(turns)]
    body = {"input": "Last", "previous_response_id": second.id}
    assert count(server, body) == chat_prompt_tokens(server, messages=messages)

    for gone in first, create(model="any", input="Hello", max_output_tokens=1, store=False):
        for action in server.client.responses.retrieve, server.client.responses.delete:
            with pytest.raises(openai.NotFoundError):
                action(gone.id)
        with pytest.raises(openai.BadRequestError) as raised:
            create(model="any", input="More", previous_response_id=gone.id)
        assert raised.value.code == "previous_response_not_found"


def test_structured_output_and_logprobs(server):
    class Verdict(pydantic.BaseModel):
        is_true: bool

    fields = {"model": "any", "input": "Hello", "temperature": 0, "top_logprobs": 2}
    response = server.client.responses.parse(text_format=Verdict, **fields)
    assert isinstance(response.output_parsed, Verdict)
    logprobs = response.output[0].content[0].logprobs
    assert "".join(entry.token for entry in logprobs) == response.output_text
    assert {len(entry.top_logprobs) for entry in logprobs} == {2}
    for event in named_events(server, RESPONSES, fields | {"max_output_tokens": 2}):
        validate("ResponseStreamEvent", event)


def is_sum(text):
    while text != (text := re.sub(r"\(0\)|0[-+]0|[1-3]", "0", text)):
        pass
    return text == "0"


@pytest.mark.parametrize(
    ("syntax", "definition", "accepts"),
    [
        ("regex", r"[a-c]{2}-\d|none", re.compile(r"[a-c]{2}-\d|none").fullmatch),
        (
            "lark",
            'start: start OP term | term\nterm: "1".."3" | "(" start ")"\nOP: "+" | "-"',
            is_sum,
        ),
    ],
)
def test_a_custom_tools_grammar_binds_a_model_that_says_anything(
    server, syntax, definition, accepts
):
    choice = {"type": "custom", "name": "patch"}
    body = {"input": "Hello", "tools": [custom(syntax, definition)], "tool_choice": choice}
    for seed in range(3):
        [call] = server.post(RESPONSES, body | {"seed": seed, "temperature": 1})["output"]
        assert accepts(call["input"]), call


def test_what_codex_sends_is_served(server):
    parts = [{"type": "input_text", "text": "Hi"}]
    search = {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "a"}}
    body = {
        "input": [
            {"type": "message", "id": "msg_1", "role": "developer", "content": parts},
            {"type": "message", "role": "user", "content": parts},
            {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "abc"},
            search,
            {"type": "message", "role": "user", "content": parts},
        ],
        "tools": [*TOOLS, {"type": "tool_search", "execution": "client", "parameters": {}}],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "reasoning": {"effort": "medium", "summary": "auto"},
        "text": {"verbosity": "low"},
        "include": ["reasoning.encrypted_content"],
        "store": False,
        "prompt_cache_key": "a",
        "client_metadata": {"a": "b"},
        "max_output_tokens": 1,
    }
    assert named_events(server, RESPONSES, body)[-1]["type"] == "response.incomplete"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": [{"role": "usr", "content": ""}]}, "input[0].role"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input[0].content[0]",
        ),
        ({"input": [{"type": "compaction", "encrypted_content": "a"}]}, "input[0]"),
        ({"input": [{"id": "msg_a_0"}]}, "input[0].id"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"n": 2}, "n"),
        ({"top_logprobs": 21}, "top_logprobs"),
        ({"tool_choice": {"type": "web_search_preview"}}, "tool_choice.type"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"tools": [custom("lark", "start: missing")]}, "tools[0].format.definition"),
        ({"tools": [custom("regex", r"(a)\1")]}, "tools[0].format.definition"),
    ],
)
def test_what_cannot_be_honoured_is_a_400_that_names_it(server, fields, param):
    body = {"input": "Hello", "max_output_tokens": 1} | fields
    assert server.post(RESPONSES, body, status=400)["error"]["param"] == param
