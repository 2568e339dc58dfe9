"""What holds for every protocol: a call's round trip, the errors, and the prompt that results."""

import json
import re

import anthropic
import ollama
import openai
import pytest

from clients import FUNCTION, ROUND_TRIPS, SCHEMA, anthropic_client, ollama_client
from harness import MODELS, Server, wait_until
from protocols import TEMPLATE, call_of
from scripted import ScriptedServer
from specification import validate

HELLO = [{"role": "user", "content": "Hello"}]
CALL = call_of("weather", city="Oslo")
ANSWER = "It rains."
TOOLS = [{"type": "function", "function": FUNCTION}]


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
def test_a_streamed_call_and_its_result_make_the_round_trip(round_trip, two_turn_model):
    trip = round_trip(two_turn_model, "Weather?", lambda city: f"Rain in {city}")
    assert (trip.arguments, trip.answer) == ({"city": "Oslo"}, ANSWER)
    assert trip.prompt_tokens[0] < trip.prompt_tokens[1]


@pytest.fixture(scope="module")
def two_turn_model():
    """Its template pads a prompt so that it calls, and answers once it has the call's result."""
    room = 1000
    plain = TEMPLATE.replace("<|im_", "<|IM_").replace("think>", "THINK>")
    template = (
        "{% set text %}" + plain + "{% endset %}{% if 'Weather?' in text %}"
        "{% set answered = 'Rain in Oslo' in text and '\"city\": \"Oslo\"' in text %}"
        f"{{{{ ' ' * ({room + 1} + ({len(CALL) + 1} if answered else 0) - text | length) }}}}"
        "{% endif %}{{ text }}"
    )
    with ScriptedServer(template, [CALL, ANSWER], room) as server:
        yield server


def test_the_same_conversation_gives_the_same_tokens_in_every_protocol(server):
    history = [
        {"role": "system", "content": "Be brief."},
        *HELLO,
        {
            "role": "assistant",
            "content": "Looking.",
            "reasoning_content": "Hm.",
            "tool_calls": [
                {"id": "call_1", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}
            ],
        },
        {"role": "tool", "tool_call_id": "call_1", "content": "Rain"},
        {"role": "user", "content": "And?"},
    ]
    sampling = {"temperature": 0.9, "top_k": 20, "top_p": 0.9, "seed": 3}
    chat = server.post(
        "/v1/chat/completions", {"messages": history, "tools": TOOLS, "max_tokens": 12, **sampling}
    )
    text, tokens = chat["choices"][0]["message"]["content"], chat["usage"]["prompt_tokens"]

    items = [
        *HELLO,
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Hm."}],
        },
        {"role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {
            "type": "function_call",
            "call_id": "call_1",
            "name": "weather",
            "arguments": '{"city":"Oslo"}',
        },
        {"type": "function_call_output", "call_id": "call_1", "output": "Rain"},
        history[-1],
    ]
    body = {"instructions": "Be brief.", "input": items, "max_output_tokens": 12, **sampling}
    response = server.post("/v1/responses", body | {"tools": [{"type": "function", **FUNCTION}]})
    assert response["output"][0]["content"][0]["text"] == text
    assert response["usage"]["input_tokens"] == tokens
    cached = response["usage"]["input_tokens_details"]["cached_tokens"]
    assert tokens - 32 < cached < tokens

    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "any"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Oslo"}},
    ]
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": "Rain"}
    turns = [
        *HELLO,
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": [result, {"type": "text", "text": "And?"}]},
    ]
    tool = {"name": "weather", "description": FUNCTION["description"], "input_schema": SCHEMA}
    body = {"system": "Be brief.", "messages": turns, "tools": [tool], "max_tokens": 12}
    message = server.post("/v1/messages", body | sampling)
    assert message["content"] == [{"type": "text", "text": text}]
    usage = message["usage"]
    assert (usage["input_tokens"], usage["cache_read_input_tokens"]) == (tokens - cached, cached)
    assert server.post("/v1/messages/count_tokens", body) == {"input_tokens": tokens}

    history[2]["thinking"] = history[2].pop("reasoning_content")
    options = {"num_predict": 12, **sampling}
    body = {"messages": history, "tools": TOOLS, "options": options, "stream": False}
    reply = server.post("/api/chat", body)
    assert (reply["message"]["content"], reply["prompt_eval_count"]) == (text, tokens)


BODIES = {
    "/v1/chat/completions": lambda text: {"messages": [{"role": "user", "content": text}]},
    "/v1/responses": lambda text: {"input": text},
    "/v1/messages": lambda text: {"messages": [{"role": "user", "content": text}]},
    "/api/chat": lambda text: {"messages": [{"role": "user", "content": text}]},
    "/api/generate": lambda text: {"prompt": text},
}
ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    405: "invalid_request_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def message_of(path, reply, status):
    """Checks that the reply is an error in the shape of the path's protocol."""
    assert reply[0] == status, reply[2]
    body = json.loads(reply[2])
    if path.startswith("/api/"):
        [(key, message)] = body.items()
        assert key == "error" and isinstance(message, str)
        return message
    if path.startswith("/v1/messages"):
        assert (body["type"], body["error"]["type"]) == ("error", ANTHROPIC_TYPES[status])
    else:
        validate("ErrorResponse", body)
    return body["error"]["message"]


@pytest.fixture(scope="module")
def guarded():
    flags = ["--api-key", "secret", "--max-queue-length", 2, "--threads", 1]
    with Server(MODELS / "llama", *flags) as running:
        yield running


@pytest.mark.parametrize("path", BODIES)
def test_every_refusal_has_its_protocols_shape(guarded, path):
    key = {"x-api-key": "secret"}
    body = BODIES[path]("Hello")
    assert "missing" in message_of(path, guarded.request("POST", path, body), 401)
    message_of(path, guarded.request("POST", path, body, {"x-api-key": "other"}), 401)
    message_of(path, guarded.request("POST", path, b"{", key), 400)
    message_of(path, guarded.request("GET", f"{path}/a/b", None, key), 404)
    message_of(path, guarded.request("PUT", path, None, key), 405)
    message_of(path, guarded.request("POST", path, b"", key | {"Content-Length": 1 << 30}), 413)

    endless = {"prompt": "a", "n": 2, "ignore_eos": True, "stream": True}
    with guarded.client.with_options(api_key="secret").completions.create(
        model="any", prompt="a", stream=True, extra_body=endless
    ):
        reply = guarded.request("POST", path, body, key)
    assert "queue" in message_of(path, reply, 429)
    assert reply[1]["Retry-After"]
    wait_until(lambda: guarded.request("POST", path, b"{", key)[0] == 400)


def test_each_client_raises_an_error_that_comes_in_the_middle_of_a_stream(server):
    schema = {"type": "array", "items": {"enum": [1, 2]}, "minItems": 3, "uniqueItems": True}
    named = {"name": "a", "schema": schema}
    asked = {"model": "any", "stream": True}
    with anthropic_client(server) as claude, ollama_client(server) as llama:
        streams = [
            server.client.chat.completions.create(
                messages=HELLO,
                response_format={"type": "json_schema", "json_schema": named},
                **asked,
            ),
            server.client.responses.create(
                input="Hello", text={"format": {"type": "json_schema", **named}}, **asked
            ),
            claude.messages.create(
                messages=HELLO,
                max_tokens=500,
                output_config={"format": {"type": "json_schema", "schema": schema}},
                **asked,
            ),
            llama.chat(messages=HELLO, format=schema, **asked),
        ]
        errors = (openai.APIError, anthropic.APIStatusError, ollama.ResponseError)
        for stream in streams:
            next(stream)
            with pytest.raises(errors, match="all are used"):
                list(stream)


def test_anthropics_client_sends_its_key_and_lists_the_models(guarded):
    with anthropic_client(guarded, "secret") as client:
        [model] = client.models.list()
        assert (model.type, model.max_input_tokens) == ("model", 16384)
        assert client.models.retrieve(model.id).created_at.year > 2000


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize("words", [300, 300_000])
def test_an_overflow_is_told_in_the_words_that_clients_look_for(small_server, path, words):
    body = BODIES[path]("word " * words)
    reply = small_server.request("POST", path, body | {"stream": True})
    message = message_of(path, reply, 400)
    if path == "/v1/messages":
        tokens, limit = map(
            int, re.fullmatch(r"prompt is too long: (\d+) tokens > (\d+) maximum", message).groups()
        )
        assert tokens > limit == 255
        assert (
            words > 300 or small_server.post(f"{path}/count_tokens", body)["input_tokens"] == tokens
        )
    elif path.startswith("/api/"):
        assert "the input length exceeds the context length" in message
    else:
        assert json.loads(reply[2])["error"]["code"] == "context_length_exceeded"
        assert "This model's maximum context length is 256 tokens" in message


def test_a_ceiling_above_the_context_ends_there(small_server):
    more = {"ignore_eos": True}
    response = small_server.post(
        "/v1/responses", {"input": "a", "max_output_tokens": 32_000} | more
    )
    assert (response["status"], response["usage"]["total_tokens"]) == ("incomplete", 256)
    body = {"messages": HELLO, "max_tokens": 32_000} | more
    assert small_server.post("/v1/messages", body)["stop_reason"] == "model_context_window_exceeded"
    assert (
        small_server.post("/v1/messages", body | {"max_tokens": 2})["stop_reason"] == "max_tokens"
    )
