"""One client of the server cannot starve another."""

import select
from contextlib import ExitStack

import pytest

from harness import MODELS, Server, wait_until

SAMPLES, MAX_TOKENS = 320, 8000


@pytest.mark.parametrize("large", [{"prompt": "Hello", "n": SAMPLES}, {"prompt": [[5]] * SAMPLES}])
def test_a_small_request_does_not_wait_for_a_large_one(large):
    body = {**large, "max_tokens": MAX_TOKENS, "ignore_eos": True}
    with Server(MODELS / "llama", "--max-num-sequence", 4) as server, server.begin(body):
        wait_until(lambda: server.metrics()["generated_tokens_total"] > SAMPLES)
        assert server.complete("Hi", max_tokens=1)["usage"]["completion_tokens"] == 1
        assert server.metrics()["generated_tokens_total"] < SAMPLES * MAX_TOKENS / 20


SLOW_TO_READ = {
    "regex": lambda tag: {"prompt": "a", "guided_regex": "(a|b)*a(a|b){12}($|b)c?" + tag},
    "prompt": lambda tag: {"prompt": "the strand " * 22_000 + tag},
}


@pytest.mark.parametrize("kind", SLOW_TO_READ)
def test_a_small_request_does_not_wait_for_others_to_be_read(kind):
    with Server(MODELS / "llama") as server, ExitStack() as clients:
        bodies = [{**SLOW_TO_READ[kind](str(tag)), "max_tokens": 1} for tag in range(60)]
        slow = [clients.enter_context(server.begin(body)) for body in bodies]
        server.complete("Hi", max_tokens=1)
        answered, _, _ = select.select(slow, [], [], 0)
        assert len(answered) < len(slow) / 2
