"""The server on lavapipe, with validation on. tests/full/test_vulkan_suites.py goes further."""

import json
import shutil

import pytest

import lavapipe
from harness import MODELS, Server, run, wait_until

LLAMA = [MODELS / "llama", "--quantization", "f32", "--threads", 1]
PROMPT = list(range(5, 45))
REQUESTS = [
    {"temperature": 0},
    {"temperature": 1, "seed": 1, "n": 2},
    {"temperature": 0.3, "top_k": 20, "top_p": 0.8, "seed": 2},
]


def choices(server, **more):
    replies = (
        server.complete(PROMPT, max_tokens=8, ignore_eos=True, **fields, **more)
        for fields in REQUESTS
    )
    return [choice for reply in replies for choice in reply["choices"]]


def texts(answers):
    return [choice["text"] for choice in answers]


def logprobs(answers):
    return [value for choice in answers for value in choice["logprobs"]["token_logprobs"]]


@pytest.fixture(scope="module")
def on_cpu():
    with Server(*LLAMA, "--device", "cpu") as server:
        return choices(server, logprobs=0)


def test_half_of_the_layers_in_small_buffers_answer_as_the_cpu_does(on_cpu):
    options = [*LLAMA, "--device", lavapipe.device(), "--gpu-layers", 1]
    with Server(*options, env=lavapipe.environment(4, PLAIT_GPU_MAX_BUFFER="256KiB")) as server:
        assert f"{lavapipe.device()}: 1 layer" in server.log
        scored = choices(server, logprobs=0)
        assert logprobs(scored) == pytest.approx(logprobs(on_cpu), abs=1e-3)
        assert texts(choices(server)) == texts(scored) == texts(on_cpu)


def test_a_mixture_with_its_experts_on_the_cpu_answers_as_the_cpu_does():
    mixture = [MODELS / "qwen2_moe", *LLAMA[1:]]
    with Server(*mixture, "--device", "cpu") as server:
        expected = choices(server, logprobs=0)
    options = [*mixture, "--device", lavapipe.device(), "--cpu-experts", 99]
    with Server(*options, env=lavapipe.environment()) as server:
        assert "with experts on the CPU" in server.log
        scored = choices(server, logprobs=0)
    assert texts(scored) == texts(expected)
    assert logprobs(scored) == pytest.approx(logprobs(expected), abs=1e-3)


@pytest.mark.parametrize("drafter", ["models/llama-draft", "heads/eagle"])
def test_four_drafts_for_one_sequence_keep_the_text(drafter, on_cpu):
    options = [*LLAMA, "--device", lavapipe.device(), "--max-num-sequence", 1]
    options += ["--additional-models", MODELS.parent / drafter, "--spec-draft-length", 4]
    with Server(*options, env=lavapipe.environment()) as server:
        assert texts(choices(server)) == texts(on_cpu)
        assert server.metrics()["draft_tokens_total"] > 0


def test_auto_never_takes_it_and_says_what_it_takes():
    software = lavapipe.device()
    done = run("plan", *LLAMA, "--json")
    assert software not in [place["device"] for place in json.loads(done.stdout)["places"]]
    assert "Using " in done.stderr


def test_two_models_share_the_device_while_they_run_unload_and_load(on_cpu, tmp_path):
    twin = str(shutil.copytree(LLAMA[0], tmp_path / "twin"))
    options = [twin, *LLAMA, "--device", lavapipe.device()]
    with Server(*options, env=lavapipe.environment()) as server:
        with server.begin({"model": twin, "prompt": PROMPT, "max_tokens": -1, "ignore_eos": True}):
            wait_until(lambda: server.metrics(twin)["generated_tokens_total"])
            server.post("/api/generate", {"model": str(LLAMA[0]), "keep_alive": 0})
            assert texts(choices(server, model=str(LLAMA[0]))) == texts(on_cpu)
            assert server.metrics(twin)["requests_running"] == 1
        assert server.metrics(LLAMA[0])["model_loads_total"] == 2
