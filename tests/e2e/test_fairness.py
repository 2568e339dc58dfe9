"""One client of the server cannot starve another."""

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
