"""The tiny multimodal models that scripts/fixtures/vision_models.py writes and describes."""

import base64
import json

import pytest

from harness import MODELS

VISION = MODELS.parent / "vision"
FOLDERS = sorted(path.parent for path in VISION.glob("*/expected.json"))
GGUF_FILES = sorted(VISION.glob("*/gguf/tiny*.gguf"))
EXACT = ("--quantization", "f32", "--threads", 1)


def as_openai_part(part):
    if part["type"] != "image":
        return part
    data = base64.b64encode((VISION / part["path"]).read_bytes()).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def question(folder):
    """A chat request for the fixture's conversation, which has two images."""
    expected = json.loads((folder / "expected.json").read_text())
    messages = [
        message | {"content": list(map(as_openai_part, message["content"]))}
        for message in expected["messages"]
    ]
    return {
        "messages": messages,
        "max_tokens": len(expected["answer"]),
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": len(expected["answer"][0]["logprobs"]),
    }


def logprobs_of(reply):
    steps = reply["choices"][0]["logprobs"]["content"]
    return [[each["logprob"] for each in step["top_logprobs"]] for step in steps]


def check_matches_transformers(server, folder):
    expected = json.loads((folder / "expected.json").read_text())
    reply = server.post("/v1/chat/completions", question(folder))
    assert reply["usage"]["prompt_tokens"] == len(expected["prompt"])
    wanted = [pytest.approx(step["logprobs"], abs=2e-4) for step in expected["answer"]]
    assert logprobs_of(reply) == wanted
