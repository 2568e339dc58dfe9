"""The promise of same request, same tokens, as a check that tiny and real models share."""

import json
import random
import signal
from contextlib import ExitStack
from typing import Any

from harness import Server, read_reply

WORDS = ["the", "a", "little", "town", "weather", "story", "people", "morning", "rain", "tell"]
SETTINGS: list[dict[str, Any]] = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 0.8, "top_p": 0.9, "n": 6},
    {"temperature": 1.2, "top_k": 20, "repetition_penalty": 1.2},
    {"temperature": 1, "min_p": 0.05, "presence_penalty": 0.5, "frequency_penalty": 0.5},
    {"temperature": 1, "n": 1, "best_of": 2},
    {"temperature": 1, "echo": True},
    {"temperature": 1, "stop": ["e t"]},
]


def mixed_requests(count: int, new_tokens: int) -> list[dict[str, Any]]:
    """Seeded completions of assorted settings and lengths. Half share a prefix."""
    rng = random.Random(0)
    prefix = rng.choices(WORDS, k=18)
    return [
        {
            "prompt": " ".join(
                prefix * rng.randrange(2) + rng.choices(WORDS, k=rng.randint(1, 14))
            ),
            "max_tokens": rng.randint(new_tokens // 2, new_tokens),
            "seed": index,
            "logprobs": 2,
            "ignore_eos": True,
            **SETTINGS[index % len(SETTINGS)],
        }
        for index in range(count)
    ]


def answers_together(server: Server, requests: list[dict[str, Any]]) -> list[Any]:
    """Holds the server while they are sent, or a tiny model would finish each before the next."""
    with ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            connections = [stack.enter_context(server.begin(request)) for request in requests]
        finally:
            server.process.send_signal(signal.SIGCONT)
        return [json.loads(read_reply(connection)[1])["choices"] for connection in connections]


def check_same_answers_under_pressure(
    model: object, requests: list[dict[str, Any]], pool_tokens: int
) -> None:
    """Compares tokens and logprobs, exactly, with each request's run alone on one thread."""
    with Server(model, "--threads", 1, "--prefix-cache-mode", "disable") as quiet:
        alone = [quiet.post("/v1/completions", request)["choices"] for request in requests]

    with Server(model, "--threads", 2) as roomy:
        assert answers_together(roomy, requests) == alone

    sizes = ["--prefill-chunk-size", 7, "--max-total-sequence-length", pool_tokens]
    with Server(model, "--threads", 3, *sizes) as tight:
        assert answers_together(tight, requests) == alone
        tight.wait_until_idle()
        assert tight.metrics()["preemptions_total"] > 0
