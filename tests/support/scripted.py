"""A tiny model that says what a test wants, through the whole engine and with no constraint.

It is a GPT-2 whose layer does nothing and whose position embeddings spell out its scripts, so the
length of a prompt decides what it says. Anywhere else, all of its tokens are equally likely.
"""

import json
import re
import struct
import tempfile
from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness import Server

END = "</s>"
SPECIAL = [END, "<s>", "<|im_start|>", "<|im_end|>", "<think>", "</think>", "<|python_tag|>"]
SPECIAL += ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"]
SPECIAL += ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"]
ADDED = [*SPECIAL, "\n</parameter>"]
IDS = {text: 256 + index for index, text in enumerate(ADDED)}  # A byte's id is its value.
WIDTH = 32
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)


def _encode(text: str) -> list[int]:
    parts = re.split(f"({'|'.join(map(re.escape, ADDED))})", text)
    return [i for part in parts for i in ([IDS[part]] if part in IDS else part.encode())]


def _code(token: int, size: float) -> list[float]:
    """Its bits, each beside its negation, so that a layer norm only scales it."""
    bits = [size if token >> bit & 1 else -size for bit in range(9)]
    return [*bits, *(-bit for bit in bits)] + [0.0] * (WIDTH - 18)


def _tokenizer() -> dict[str, Any]:
    hidden = [b for b in range(256) if b <= 32 or 127 <= b <= 160 or b == 173]
    vocabulary = {chr(256 + hidden.index(b) if b in hidden else b): b for b in range(256)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    step = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    return {
        "added_tokens": [
            {"id": i, "content": text, "special": text in SPECIAL, **flags}
            for text, i in IDS.items()
        ],
        "pre_tokenizer": step,
        "decoder": step,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def _safetensors(next_tokens: list[int | None]) -> bytes:
    aimless = [0.0] * (WIDTH - 2) + [1e4, -1e4]
    rows = {token: aimless if token is None else _code(token, 1e4) for token in set(next_tokens)}
    tensors: dict[str, tuple[list[int], Iterable[float]]] = {
        "wte.weight": (
            [256 + len(ADDED), WIDTH],
            (value for token in range(256 + len(ADDED)) for value in _code(token, 1)),
        ),
        "wpe.weight": ([len(next_tokens), WIDTH], (v for t in next_tokens for v in rows[t])),
    }
    for name in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        tensors[f"{name}.weight"] = [WIDTH], [5.0] * WIDTH
        tensors[f"{name}.bias"] = [WIDTH], [0.0] * WIDTH
    for name, times in {"attn.c_attn": 3, "attn.c_proj": 1, "mlp.c_fc": 1, "mlp.c_proj": 1}.items():
        tensors[f"h.0.{name}.weight"] = [WIDTH, times * WIDTH], [0.0] * (times * WIDTH * WIDTH)
        tensors[f"h.0.{name}.bias"] = [times * WIDTH], [0.0] * (times * WIDTH)

    header, data = {}, b""
    for name, (shape, values) in tensors.items():
        start, data = len(data), data + array("f", values).tobytes()
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


class ScriptedServer(Server):
    """Says any of `scripts` after a prompt of up to `room` tokens."""

    def __init__(self, template: str, scripts: Iterable[str], room: int = 3000) -> None:
        next_tokens: list[int | None] = [None] * room
        self._prompt_lengths = {}
        for script in scripts:
            self._prompt_lengths[script] = len(next_tokens) + 1
            next_tokens += _encode(script + END)
        next_tokens += [IDS[END]] * 64

        self._model = tempfile.TemporaryDirectory()
        folder = Path(self._model.name)
        config = {"model_type": "gpt2", "vocab_size": 256 + len(ADDED), "eos_token_id": IDS[END]}
        config |= {"n_embd": WIDTH, "n_inner": WIDTH, "n_layer": 1, "n_head": 1}
        settings = {"bos_token": "<s>", "eos_token": END, "chat_template": template}
        (folder / "config.json").write_text(json.dumps(config | {"n_positions": len(next_tokens)}))
        (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        (folder / "model.safetensors").write_bytes(_safetensors(next_tokens))
        super().__init__(folder, "--quantization", "f32", "--threads", 1)

    def __exit__(self, *arguments: object) -> None:
        with self._model:
            super().__exit__(*arguments)

    def prompt_length(self, script: str) -> int:
        return self._prompt_lengths[script]

    def prompt(self, **body: Any) -> str:
        tokens = self.post("/tokenize", body)["tokens"]
        return self.post("/detokenize", {"tokens": tokens})["prompt"]

    def cue(self, script: str, **fields: Any) -> dict[str, Any]:
        """The body of a chat request whose prompt is as long as `script` needs."""
        messages = [{"role": "system", "content": "Hi"}, {"role": "user", "content": "x"}]
        body = {"model": "any", "messages": messages, "temperature": 0, **fields}
        missing = self._prompt_lengths[script] - self.post("/tokenize", body)["count"]
        assert missing >= 0, "the prompt needs more room"
        messages[1]["content"] += "x" * missing
        return body
