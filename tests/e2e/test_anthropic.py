"""Anthropic's Messages API, through its client."""

import anthropic
import pydantic
import pytest

from clients import SCHEMA, anthropic_client
from protocols import TEMPLATE, call_of, chat_prompt_tokens, cued, named_events
from scripted import ScriptedServer

MESSAGES = "/v1/messages"
HELLO = [{"role": "user", "content": "Hello"}]
TOOL = {"name": "weather", "input_schema": SCHEMA}
EVERYTHING = "<think>\nHm.\n</think>\n\nLook.\n" + "\n".join(
    call_of("weather", city=city) for city in ("Oslo", "Bern")
)
LIST = " one, two; three"
LONG_THOUGHT = "<think>\n" + "Hm. " * 20 + "\n</think>\n\nYes."


@pytest.fixture(scope="module")
def model():
    with ScriptedServer(TEMPLATE, [EVERYTHING, LIST, LONG_THOUGHT], room=600) as server:
        yield server


@pytest.fixture(scope="module")
def client(model):
    with anthropic_client(model) as opened:
        yield opened


def cue(client, model, script, after=(), **fields):
    def body(text):
        return {"model": "any", "messages": [{"role": "user", "content": text}, *after], **fields}

    text = cued(model, script, lambda text: client.messages.count_tokens(**body(text)).input_tokens)
    return body(text) | {"max_tokens": 1000}


def test_thinking_text_and_calls_are_blocks_streamed_or_not(client, model):
    body = cue(client, model, EVERYTHING, tools=[TOOL], thinking={"type": "adaptive"})
    with client.messages.stream(**body) as stream:
        streamed = stream.get_final_message()
    whole = model.post(MESSAGES, body)
    for message in streamed, anthropic.types.Message.model_validate(whole):
        thought, text, *calls = message.content
        assert (thought.thinking, text.text, message.stop_reason) == ("Hm.", "Look.", "tool_use")
        assert thought.signature
        assert [call.input for call in calls] == [{"city": "Oslo"}, {"city": "Bern"}]
        assert calls[0].id != calls[1].id
    assert streamed.usage.output_tokens == whole["usage"]["output_tokens"]

    types = [event["type"] for event in named_events(model, MESSAGES, body)]
    blocks = ["content_block_start", "content_block_stop"] * 4
    outline = ["message_start", *blocks, "message_delta", "message_stop"]
    assert [name for name in types if name not in ("content_block_delta", "ping")] == outline

    one = client.messages.create(
        **body, tool_choice={"type": "auto", "disable_parallel_tool_use": True}
    )
    assert [block.type for block in one.content].count("tool_use") == 1
    cut = client.messages.create(**body | {"max_tokens": 58})
    assert (cut.stop_reason, cut.content[-1].input) == ("max_tokens", {})


def test_a_prefilled_turn_goes_on_up_to_a_stop_sequence(client, model):
    body = cue(client, model, LIST, [{"role": "assistant", "content": "Count:"}])
    message = client.messages.create(**body, stop_sequences=["three", "o;", "x"])
    assert [block.text for block in message.content] == [" one, tw"]
    assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "o;")
    open_turn = chat_prompt_tokens(model, messages=body["messages"][:1]) + len("Count:")
    assert open_turn == model.prompt_length(LIST)


def test_thinking_is_off_unless_asked_for_and_keeps_to_its_budget(client, model):
    off = chat_prompt_tokens(model, messages=HELLO, chat_template_kwargs={"enable_thinking": False})
    assert client.messages.count_tokens(model="any", messages=HELLO).input_tokens == off

    body = cue(client, model, LONG_THOUGHT, thinking={"type": "enabled", "budget_tokens": 9})
    assert 0 < len(client.messages.create(**body).content[0].thinking) <= 9


def test_a_schema_or_a_chosen_tool_binds_a_model_that_says_anything(server):
    class Verdict(pydantic.BaseModel):
        is_true: bool

    fields = {"model": "any", "messages": HELLO, "max_tokens": 200, "extra_body": {"seed": 1}}
    with anthropic_client(server) as client:
        assert isinstance(
            client.messages.parse(**fields, output_format=Verdict).parsed_output, Verdict
        )
        tools = [TOOL, {"name": "judge", "input_schema": Verdict.model_json_schema()}]
        choice = {"type": "tool", "name": "judge", "disable_parallel_tool_use": True}
        [call] = client.messages.create(**fields, tools=tools, tool_choice=choice).content
    assert call.name == "judge"
    Verdict.model_validate(call.input, strict=True)


def test_what_claude_code_sends_is_served_and_its_billing_line_is_no_part_of_the_prompt(server):
    def text(words):
        return {"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}

    body = {
        "system": [text("x-anthropic-billing-header: cc_version=2; cch=1a2b3;"), text("Be brief.")],
        "messages": [
            {"role": "user", "content": [text("<system-reminder>"), text("Hi")]},
            {
                "role": "system",
                "content": [text("# Environment")],
                "output_config": {"effort": "low"},
            },
        ],
        "tools": [
            TOOL | {"defer_loading": True},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        "metadata": {"user_id": "a"},
        "thinking": {"type": "adaptive", "display": "omitted"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "output_config": {"effort": "max"},
        "max_tokens": 1,
    }
    start = named_events(server, f"{MESSAGES}?beta=true", body)[0]["message"]
    plain = server.post(f"{MESSAGES}/count_tokens", body | {"system": "Be brief."})
    assert start["usage"]["input_tokens"] == plain["input_tokens"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image"}]}]},
            "messages[0].content[0]",
        ),
        ({"tool_choice": {"type": "tool", "name": "other"}}, "tool_choice.name"),
        ({"tools": [{"name": "a b", "input_schema": {}}]}, "tools[0].name"),
        ({"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
    ],
)
def test_what_cannot_be_honoured_is_a_400_that_names_it(server, fields, named):
    body = {"messages": HELLO, "max_tokens": 1} | fields
    assert named in server.post(MESSAGES, body, status=400)["error"]["message"]
