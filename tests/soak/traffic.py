"""What the soak sends: seeded requests, each a pure function of its number, and garbage."""

import json
import random
from typing import Any

from soak.connection import post
from workloads import SETTINGS, WORDS

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
EMBEDDINGS = "/v1/embeddings"
WRONG_VALUES: list[Any] = [-1, 1e99, 2**63, "", "\ud800", True, [], [[]], [-5], {}, {"type": 1}]


def text(rng: random.Random) -> str:
    """Most texts begin with one of a few prefixes, and a few are long."""
    prefix = random.Random(rng.randrange(8)).choices(WORDS, k=12) * (rng.random() < 0.7)
    return " ".join(prefix + rng.choices(WORDS, k=rng.randint(1, 40 if rng.random() < 0.1 else 6)))


def schema(rng: random.Random) -> dict[str, Any]:
    kinds = [
        {"type": "boolean"},
        {"enum": rng.sample(WORDS, 3)},
        {"type": "integer", "minimum": 0, "maximum": rng.randrange(1000)},
        {"type": "string", "maxLength": rng.randint(1, 8)},
        {"type": "array", "items": {"type": "null"}, "maxItems": 2},
    ]
    properties = {key: rng.choice(kinds) for key in rng.sample(WORDS, 2)}
    return {"type": "object", "properties": properties, "required": list(properties)}


def constraint(rng: random.Random) -> dict[str, Any]:
    return rng.choice(
        [
            {"type": "json_object"},
            {"type": "json_schema", "json_schema": {"schema": schema(rng)}},
            {"type": "json_schema", "json_schema": {"schema": schema(rng)}},
            {"type": "regex", "regex": f"({'|'.join(rng.sample(WORDS, 3))}) [0-9]{{1,9}}"},
            {"type": "grammar", "grammar": f'root ::= "{rng.choice(WORDS)}" | "(" root root ")"'},
        ]
    )


def seeded_request(number: int) -> tuple[str, dict[str, Any]]:
    rng = random.Random(number)
    if rng.random() < 0.03:
        return EMBEDDINGS, {"input": [" ".join(rng.sample(WORDS, 3)) for _ in range(3)]}
    body = {"seed": number, "max_tokens": rng.randint(1, 48), **rng.choice(SETTINGS)}
    if rng.random() < 0.2:
        body["response_format"] = constraint(rng)
    has_logprobs = rng.random() < 0.3
    if "echo" in body or rng.random() < 0.5:
        prompt = [text(rng), text(rng)] if rng.random() < 0.1 else text(rng)
        return COMPLETIONS, {**body, "prompt": prompt, "logprobs": 2 if has_logprobs else None}
    if "response_format" not in body and rng.random() < 0.1:
        tools = [{"type": "function", "function": {"name": "f", "parameters": schema(rng)}}]
        body |= {"tools": tools, "tool_choice": "required"}
    messages = [{"role": "user", "content": text(rng)}]
    return CHAT, {**body, "messages": messages, "logprobs": has_logprobs}


def varied(number: int, rng: random.Random) -> tuple[str, dict[str, Any]]:
    """Gives the request, with settings that must not change its answer."""
    path, body = seeded_request(number)
    if path != EMBEDDINGS:
        body["stream"] = "best_of" not in body and rng.random() < 0.5
        body["cache_salt"] = str(rng.getrandbits(64)) if rng.random() < 0.1 else None
    return path, body


def answer_in(objects: list[Any]) -> int:
    """Gives a hash of all that a reply says, which is the same whether or not it was streamed."""
    if "data" in objects[0]:
        return hash(json.dumps(objects[0]["data"]))
    parts: dict[tuple[int, str], Any] = {}
    for choice in (choice for chunk in objects for choice in chunk["choices"]):
        message = choice.get("message") or choice.get("delta") or {}
        fields = [("text", choice.get("text") or message.get("content"))]
        fields += [("finish_reason", choice["finish_reason"]), *(choice["logprobs"] or {}).items()]
        for call in message.get("tool_calls", ()):
            fields += call["function"].items()
        for name, value in fields:
            if value:
                key = (choice["index"], name)
                parts[key] = parts[key] + value if key in parts else value
    return hash(json.dumps(sorted(parts.items())))


def damaged_request(rng: random.Random) -> bytes:
    """Gives good HTTP around a body that is most likely wrong."""
    path, body = varied(rng.getrandbits(60), rng)
    if rng.random() < 0.5:
        body[rng.choice([*body, "n", "stop", "logit_bias", "tools"])] = rng.choice(WRONG_VALUES)
        return post(path, json.dumps(body).encode())
    data = bytearray(json.dumps(body).encode())
    at = rng.randrange(len(data))
    data[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
    return post(path, bytes(data))


def refused_request(rng: random.Random) -> tuple[bytes, int]:
    """Gives a request that the server must refuse, and the status that it must get."""
    if rng.random() < 0.3:
        return b"\x16" + rng.randbytes(rng.randrange(200)) + b"\r\n\r\n", 400
    return rng.choice(_REFUSED)


_REFUSED = [
    (post(COMPLETIONS, b"[" * 1000), 400),
    (post(COMPLETIONS, b'{"prompt": "%s"}' % (b"rain" * 2000)), 400),
    (post(COMPLETIONS, b'{"prompt": "a", "n": 1025}'), 400),
    (post(COMPLETIONS, b'{"prompt": "a", "regex": "(a"}'), 400),
    (post(COMPLETIONS, b'{"prompt": ["a", [-1]], "stream": true}'), 400),
    (post("/nowhere", b"{}"), 404),
    (b"DELETE /v1/completions HTTP/1.1\r\n\r\n", 405),
    (b"POST /v1/completions HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n{", 413),
    (b"GET / HTTP/1.1\r\nCookie: %s\r\n\r\n" % (b"a" * 70_000), 431),
]
