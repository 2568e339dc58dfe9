"""A tiny model that sees, its two images, and what transformers answers about them."""

import base64
import json
import struct
import zlib
from typing import Any

from harness import MODELS, Server

VISION = MODELS.parent / "vision"
SEER = VISION / "smolvlm"
SEER_FLAGS = ("--quantization", "f32", "--threads", 1)
WIDE, TALL = ((VISION / name).read_bytes() for name in ("wide.png", "tall.png"))
# The conversation is: WIDE "What?", "A plait.", TALL "And?".
EXPECTED = json.loads((SEER / "expected.json").read_text())
CHAT = "/v1/chat/completions"


def encoded(image: bytes) -> str:
    return base64.b64encode(image).decode()


def data_url(image: bytes) -> str:
    return "data:image/png;base64," + encoded(image)


def part(url: Any, **more: Any) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": url, **more}}


def text(words: str) -> dict[str, Any]:
    return {"type": "text", "text": words}


def question(url: Any) -> list[dict[str, Any]]:
    return [{"role": "user", "content": [part(url), text("What?")]}]


def conversation(image: Any, words: Any = text) -> list[dict[str, Any]]:
    """That of EXPECTED, with `image(bytes)` and `words(str)` for its parts."""
    return [
        {"role": "user", "content": [image(WIDE), words("What?")]},
        {"role": "assistant", "content": "A plait."},
        {"role": "user", "content": [image(TALL), words("And?")]},
    ]


def logprobs_for(server: Server, messages: Any) -> Any:
    """They tell one image from another, where the greedy text may not."""
    body = {"messages": messages, "max_tokens": 2, "temperature": 0, "logprobs": True}
    return server.post(CHAT, body)["choices"][0]["logprobs"]


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def padded(png: bytes, size: int) -> bytes:
    """The same pixels, in a file that is larger by about `size` bytes."""
    return png[:-12] + chunk(b"paDd", bytes(range(256)) * (size // 256)) + png[-12:]


def resized_header(png: bytes, width: int, height: int) -> bytes:
    return png[:8] + chunk(b"IHDR", struct.pack(">II", width, height) + png[24:29]) + png[33:]
