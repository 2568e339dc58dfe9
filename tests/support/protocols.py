"""A scripted model for the tests of the protocols, and their streams as lists."""

import json
from collections.abc import Callable
from typing import Any

from harness import Server
from scripted import ScriptedServer

# It prints all that a protocol must pass on.
TEMPLATE = (
    "{% if tools %}{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
)


def call_of(name: str, **arguments: Any) -> str:
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def cued(server: ScriptedServer, script: str, count: Callable[[str], int]) -> str:
    """Gives the text that makes the model say `script`. `count` gives a text's prompt tokens."""
    return "x" * (1 + server.prompt_length(script) - count("x"))


def named_events(server: Server, path: str, body: dict[str, Any]) -> list[Any]:
    """The events of a stream whose names must be their types."""
    status, headers, text = server.request("POST", path, body | {"stream": True})
    assert status == 200, text
    assert headers["Content-Type"].startswith("text/event-stream")
    events = []
    for block in text.removesuffix("\n\n").split("\n\n"):
        name, data = block.split("\n")
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def chat_prompt_tokens(server: Server, **fields: Any) -> int:
    """The length of the prompt that a chat completion with these fields has."""
    return server.post("/tokenize", fields)["count"]
