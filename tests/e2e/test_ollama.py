"""Ollama's API, through its client."""

import json

import ollama
import pytest

from clients import FUNCTION, ollama_client
from harness import EMBEDDING_MODELS, MODELS, Server
from protocols import TEMPLATE, call_of, chat_prompt_tokens, cued
from scripted import ScriptedServer

BERT = EMBEDDING_MODELS / "bert"
HELLO = [{"role": "user", "content": "Hello"}]
GREEDY = {"temperature": 0, "num_predict": 8}
TOOLS = [{"type": "function", "function": FUNCTION}]
EVERYTHING = "<think>\nHm.\n</think>\n\nLook.\n" + call_of("weather", city="Oslo")
LIST = " one, two; three"


@pytest.fixture(scope="module")
def client(server):
    with ollama_client(server) as opened:
        yield opened


@pytest.fixture(scope="module")
def model():
    with ScriptedServer(TEMPLATE, [EVERYTHING, LIST], room=600) as server:
        yield server


def cue(model, script, extra_tokens=0, **fields):
    def count(text):
        messages = [{"role": "user", "content": text}]
        return chat_prompt_tokens(model, messages=messages, **fields) + extra_tokens

    return [{"role": "user", "content": cued(model, script, count)}]


def test_it_streams_lines_by_default_and_a_call_comes_whole(model):
    body = {"messages": cue(model, EVERYTHING, tools=TOOLS), "tools": TOOLS, "think": True}
    _, headers, text = model.request("POST", "/api/chat", body)
    assert headers["Content-Type"] == "application/x-ndjson"
    lines = [ollama.ChatResponse.model_validate_json(line) for line in text.splitlines()]
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    whole = ollama.ChatResponse(**model.post("/api/chat", body | {"stream": False}))
    for parts in lines, [whole]:
        messages = [part.message for part in parts]
        assert "".join(message.thinking or "" for message in messages) == "Hm."
        assert "".join(message.content for message in messages) == "Look."
        [call] = [call.function for message in messages for call in message.tool_calls or []]
        assert (call.name, call.arguments) == ("weather", {"city": "Oslo"})
        last = parts[-1]
        assert (last.done_reason, last.prompt_eval_count) == (
            "stop",
            model.prompt_length(EVERYTHING),
        )
        assert min(last.eval_count, last.eval_duration, last.total_duration) > 0

    cut = model.post("/api/chat", body | {"stream": False, "options": {"num_predict": 58}})
    assert cut["done_reason"] == "length"
    assert "tool_calls" not in cut["message"]


def test_a_prefilled_turn_goes_on_up_to_a_stop(model):
    messages = [*cue(model, LIST, len("Count:")), {"role": "assistant", "content": "Count:"}]
    with ollama_client(model) as client:
        assert client.chat("any", messages, options={"stop": [";"]}).message.content == " one, two"


def test_generate_uses_the_template_unless_it_is_raw(client, server):
    system = {"role": "system", "content": "Be brief."}
    chat = client.chat("any", [system, *HELLO], options=GREEDY)
    parts = list(client.generate("any", "Hello", system="Be brief.", options=GREEDY, stream=True))
    assert "".join(part.response for part in parts) == chat.message.content

    context = parts[-1].context
    assert len(context) == chat.prompt_eval_count + chat.eval_count
    next_turn = client.generate("any", "Hello", context=context, options=GREEDY)
    assert next_turn.prompt_eval_count == len(context) + chat_prompt_tokens(server, messages=HELLO)

    raw = client.generate("any", "Hello", raw=True, options=GREEDY, logprobs=True, top_logprobs=2)
    [expected] = server.complete("Hello", temperature=0, max_tokens=8, logprobs=0)["choices"]
    assert raw.response == expected["text"]
    assert [entry.logprob for entry in raw.logprobs] == expected["logprobs"]["token_logprobs"]


def test_a_format_binds_a_model_that_says_anything(client):
    schema = {"properties": {"a": {"const": 1}}, "required": ["a"], "additionalProperties": False}
    assert json.loads(client.chat("any", HELLO, format=schema).message.content) == {"a": 1}
    assert client.generate("any", "Hello", format="json", options=GREEDY).response.startswith("{")


def test_options_for_loading_do_nothing_and_an_empty_request_only_loads(client):
    loading = {"num_ctx": 8096, "num_gpu": 1, "mirostat": 0, "use_mmap": True, "seed": -1}
    plain = client.chat("any", HELLO, options=GREEDY).message
    assert client.chat("any", HELLO, options=GREEDY | loading, keep_alive="5m").message == plain
    assert client.chat("any", []).done_reason == client.generate("any").done_reason == "load"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"images": ["aGk="]}, "images[0]"),
        ({"template": "{{ .Prompt }}"}, "template"),
        ({"options": {"typical_p": 0.5}}, "options.typical_p"),
        ({"options": {"temperature": "hot"}}, "options.temperature"),
        ({"suffix": "end"}, "fill"),
    ],
)
def test_what_cannot_be_honoured_is_a_400_that_names_it(client, fields, named):
    with pytest.raises(ollama.ResponseError) as raised:
        client.generate("any", "Hello", **fields)
    assert raised.value.status_code == 400
    assert named in raised.value.error


def test_the_models_are_described_and_one_embeds():
    flags = ["--served-model-name", "tiny", "--embedding-model", BERT, "--threads", 1]
    with Server(MODELS / "llama", *flags) as both, ollama_client(both) as client:
        assert [model.model for model in client.list().models] == ["tiny", str(BERT)]
        assert [model.context_length for model in client.ps().models] == [16384, 300]
        shown = client.show("tiny:latest")
        assert shown.modelinfo[f"{shown.modelinfo['general.architecture']}.context_length"] == 16384
        assert {"completion", "tools"} <= set(shown.capabilities)
        assert client.show(str(BERT)).capabilities == ["embedding"]
        assert json.loads(both.request("GET", "/api/version")[2])["version"].count(".") == 2

        assert client.embed("any", ["a", "b"]).embeddings == both.embed(["a", "b"])
        assert client.embeddings("any", "a").embedding == both.embed("a")[0]
        assert client.embed("any", []).embeddings == []
        assert client.embed("any", "a " * 1000).prompt_eval_count == 300
        with pytest.raises(ollama.ResponseError, match="exceeds the context length"):
            client.embed("any", "a " * 1000, truncate=False)
