"""Heads that were trained for stories260K guess it well, and leave its text alone."""

import itertools
import subprocess
import sys
from collections import Counter

import pytest

from harness import ROOT, SHARED_DATA, Server

SOURCE = SHARED_DATA / "models" / "stories260K"
HEADS = ROOT / "tests" / "fixtures" / "trained_heads"
KINDS = ["eagle", "eagle3", "medusa"]
PROMPTS = [
    "Once upon a time",
    "Tom and his dog went to the",
    "One day, a little bird found",
    "Anna was sad because",
    "The big red truck",
    "Ben said to his mom,",
    "There was a cat who liked",
    "It was raining, so Lily",
]


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    if not SOURCE.exists():
        pytest.skip(f"needs the public test files in {SOURCE}")
    folder = tmp_path_factory.mktemp("stories260K")
    subprocess.run(
        [sys.executable, ROOT / "scripts/fixtures/stories.py", SOURCE, folder], check=True
    )
    return folder


def serve(model, head, length, *options):
    drafting = ["--additional-models", HEADS / head, "--spec-draft-length", length] if head else []
    return Server(model, "--threads", 1, *drafting, *options)


def test_the_model_writes_its_published_story(stories):
    with serve(stories, "eagle3", 3, "--quantization", "f32") as server:
        text = server.complete([1], max_tokens=256, temperature=0)["choices"][0]["text"]
    assert text.strip() == (SOURCE / "expected-greedy.txt").read_text().strip()


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("head", KINDS)
def test_acceptance_is_far_above_chance(stories, head, temperature):
    rates = []
    for length in (1, 3):
        with serve(stories, head, length) as server:
            reply = server.complete(
                PROMPTS, max_tokens=100, temperature=temperature, seed=1, logprobs=0
            )
            metrics = server.metrics()
        rates.append(metrics["draft_tokens_accepted_total"] / metrics["draft_tokens_total"])
    # The best that a blind guess can do is always to name the commonest token.
    tokens = Counter(token for choice in reply["choices"] for token in choice["logprobs"]["tokens"])
    chance = max(tokens.values()) / tokens.total()
    print(f"{head} at {temperature}: {rates[0]:.0%} of 1, {rates[1]:.0%} of 3; chance {chance:.0%}")
    assert rates[0] > 4 * chance
    assert 3 * rates[1] > 1.1 * rates[0]  # Later drafts are kept too.


def answers(server):
    fields = {"max_tokens": 24, "logprobs": 2}
    greedy = server.complete(PROMPTS[:4], temperature=0, **fields)
    seeded = server.complete(PROMPTS[4:7], temperature=1, seed=3, n=3, **fields)
    return greedy["choices"] + seeded["choices"]


@pytest.mark.parametrize("head", KINDS)
def test_tokens_and_logprobs_hold_at_every_batch_limit_and_draft_length(stories, head):
    with serve(stories, None, 0) as server:
        expected = answers(server)
    for sequences, length in itertools.product(range(1, 9), repeat=2):
        with serve(stories, head, length, "--max-num-sequence", sequences) as server:
            assert answers(server) == expected, (sequences, length)
            assert server.metrics()["draft_tokens_accepted_total"] > 0
