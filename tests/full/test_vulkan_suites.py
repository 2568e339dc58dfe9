"""The tests of whole models and of the engine, and a real model, on lavapipe."""

import json

import pytest

import lavapipe
from harness import SHARED_DATA, Server, run

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIKITEXT = SHARED_DATA / "text/wiki.test.raw"

SETUPS = {
    "subgroups-of-8": lavapipe.environment(8),
    # The least in which one head's keys and values for 500 tokens fit, in every family.
    "subgroups-of-4-in-small-buffers": lavapipe.environment(4, PLAIT_GPU_MAX_BUFFER="512KiB"),
}
on_each_setup = pytest.mark.parametrize("variables", SETUPS.values(), ids=SETUPS.keys())

INVARIANCE = "*EachFamily.AFewRequests*:Recurrent.*:KvCacheDtype.Q8Keeps*:Embedding.*"
DRAFTERS = "*Proposals.ArePyTorchs*:Speculation.EachDrafterKeepsThem*"


@on_each_setup
def test_every_family_and_file_format_matches_transformers(variables):
    lavapipe.run_suite("models", "-*Reference*:*AtLongPositions*", variables)


def test_windows_and_full_attention_match_transformers_at_long_positions():
    gemma3 = "Fixtures/Logits.*AtLongPositions*/gemma3"
    lavapipe.run_suite("models", gemma3, lavapipe.environment())


@on_each_setup
@pytest.mark.parametrize("tests", [INVARIANCE, DRAFTERS], ids=["invariance", "drafters"])
def test_the_engine(tests, variables):
    lavapipe.run_suite("engine", tests, variables)


def test_the_engine_with_one_layer_on_the_gpu():
    variables = lavapipe.environment(PLAIT_TEST_OVERRIDES="gpu_layers=1")
    families = (f"*.AFewRequests*/{name}" for name in ("llama", "gemma3", "gpt_oss", "qwen3_5"))
    lavapipe.run_suite("engine", ":".join([*families, DRAFTERS]), variables)


def perplexity(*options):
    command = ["perplexity", REAL_MODEL, "--file", WIKITEXT, "--chunks", 2, "--json", *options]
    done = run(*command, timeout=3600, env=lavapipe.environment())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["perplexity"]["value"]


@pytest.mark.skipif(not WIKITEXT.exists(), reason=f"needs the public file {WIKITEXT}")
@pytest.mark.parametrize("gpu_layers", [30, 15])
def test_a_real_model_answers_with_the_cpus_perplexity(gpu_layers):
    options = ["--device", lavapipe.device(), "--gpu-layers", gpu_layers]
    with Server(REAL_MODEL, *options, env=lavapipe.environment()) as server:
        reply = server.complete("The capital of France is", max_tokens=3, temperature=0)
        assert "Paris" in reply["choices"][0]["text"]
    assert perplexity(*options) == pytest.approx(perplexity("--device", "cpu"), rel=0.005)
