"""Every tower, and the text model that reads its rows, on lavapipe with GPU-assisted validation."""

import json

import pytest

import lavapipe
from harness import Server
from pictures import SEER_FLAGS, VISION, conversation, data_url, logprobs_for, part

FAMILIES = sorted(
    path.parent.name for path in VISION.glob("*/expected.json") if "-mlc" not in path.parent.name
)
MESSAGES = conversation(lambda image: part(data_url(image)))


def logprobs_on_the_gpu(family, *flags):
    options = ("--device", lavapipe.device(), *flags)
    with Server(VISION / family, *options, env=lavapipe.checked_environment()) as server:
        return [each["logprob"] for each in logprobs_for(server, MESSAGES)["content"]]


def transformers_logprobs(family):
    answer = json.loads((VISION / family / "expected.json").read_text())["answer"]
    return [step["logprobs"][0] for step in answer[:2]]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_matches_transformers(family):
    actual = logprobs_on_the_gpu(family, *SEER_FLAGS)
    assert actual == pytest.approx(transformers_logprobs(family), abs=2e-3)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name in ("gemma3", "qwen3_vl")])
def test_images_reach_both_halves_of_a_split_model(family):
    actual = logprobs_on_the_gpu(family, *SEER_FLAGS, "--gpu-layers", 1)
    assert actual == pytest.approx(transformers_logprobs(family), abs=2e-3)
