"""Replays an agent's session of 20 turns, and checks that each finds its history in the cache."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import MODELS, Server

Json = dict[str, Any]
PAGE = 16
PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "A file"}},
    "required": ["path"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "read", "description": "Reads", "parameters": PARAMETERS},
    }
]
OPTIONS: list[Json] = [
    {},
    {"tool_choice": "required"},
    {"tool_choice": "none"},
    {"response_format": {"type": "json_object"}},
    {"tool_choice": {"type": "function", "function": {"name": "read"}}},
]
CALLS_IN_EACH_TASK = [0, 2, 8, 1, 0, 3]


def _histories() -> Iterator[list[Json]]:
    """The texts have many lengths, so that turns end all over a page."""
    messages: list[Json] = [{"role": "system", "content": "You fix programs."}]
    for task, calls in enumerate(CALLS_IN_EACH_TASK):
        messages.append({"role": "user", "content": f"Task {task}" + "!" * (3 * task)})
        yield messages
        for step in range(calls):
            call_id = f"toolu_{task}_{step}"
            function = {"name": "read", "arguments": json.dumps({"path": f"{step}.c"})}
            turn: Json = {"role": "assistant", "reasoning_content": "Hm."}
            turn["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
            result = {
                "role": "tool",
                "tool_call_id": call_id,
                "content": "x" * (len(messages) % 13 + 1),
            }
            messages += [turn | {"content": "I look." if step == 1 else None}, result]
            yield messages
        messages.append({"role": "assistant", "content": f"Done {task}."})


def replay(model: str, template: Path, folder: Path, toggles_thinking: bool = False) -> None:
    """A turn's new tokens are those past what it shares with an earlier prompt. Templates may
    rewrite the task before the present one, but no earlier one."""
    copy = shutil.copytree(MODELS / model, folder / model)
    config = json.loads((copy / "config.json").read_text()) | {"max_position_embeddings": 16384}
    (copy / "config.json").write_text(json.dumps(config))
    tokens = json.loads((copy / "tokenizer_config.json").read_text())
    tokens["bos_token"] = tokens["eos_token"]  # Llama's templates need one.
    (copy / "tokenizer_config.json").write_text(json.dumps(tokens))
    prompts: list[list[int]] = []
    with Server(
        copy, "--chat-template", template, "--mode", "interactive", "--threads", 1
    ) as server:
        for turn, messages in enumerate(_histories()):
            body = {"messages": messages, "tools": TOOLS, **OPTIONS[turn % len(OPTIONS)]}
            if toggles_thinking:
                body["chat_template_kwargs"] = {"enable_thinking": turn % 3 == 0}
            prompt = server.post("/tokenize", body)["tokens"]
            usage = server.post("/v1/chat/completions", body | {"max_tokens": 20, "seed": 1})[
                "usage"
            ]
            assert usage["prompt_tokens"] == len(prompt)
            shared = max((len(os.path.commonprefix([prompt, old])) for old in prompts), default=0)
            assert usage["prompt_tokens_details"]["cached_tokens"] >= shared - 2 * PAGE, turn
            task = sum(message["role"] == "user" for message in messages) - 1
            if task >= 2:
                kept = server.post("/detokenize", {"tokens": prompt[:shared]})["prompt"]
                assert f"Done {task - 2}." in kept, turn
            prompts.append(prompt)
    assert len(prompts) == 20
