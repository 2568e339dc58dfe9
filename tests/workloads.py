"""The promise of same request, same tokens, as a check that tiny and real models share."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import Server

WORDS = ["the", "a", "little", "town", "weather", "story", "people", "morning", "rain", "tell"]
SETTINGS: list[dict[str, Any]] = [
    {"temperature": 0},
    {"temperature": 1},
    {"temperature": 0.8, "top_p": 0.9, "n": 3},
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


def check_same_answers_under_pressure(
    model: object, requests: list[dict[str, Any]], pool_tokens: int
) -> None:
    """Compares tokens and logprobs, exactly, with each request's run alone on one thread."""

    def answer(server: Server, request: dict[str, Any]) -> Any:
        return server.post("/v1/completions", request)["choices"]

    with Server(model, "--threads", 1, "--prefix-cache-mode", "disable") as quiet:
        alone = [answer(quiet, request) for request in requests]

    for options in (
        ["--threads", 2],
        ["--threads", 3, "--prefill-chunk-size", 7, "--max-total-sequence-length", pool_tokens],
    ):
        with Server(model, *options) as busy, ThreadPoolExecutor(len(requests)) as clients:
            together = list(clients.map(answer, [busy] * len(requests), requests))
            assert together == alone
            busy.wait_until_idle()
            preemptions = busy.metrics()["preemptions_total"]
    assert preemptions > 0
