"""The tests of whole models and of the engine on lavapipe, with GPU-assisted validation.

lavapipe takes about 20 ms for each token that a tiny model decodes, and a second to compile each
variant of a kernel, for each subgroup size. So only brief tests of the engine run here, and only a
family of each kind runs in a second setup. test_gpu_kernels.py has every op in every setup.
"""

import json

import pytest

import lavapipe
from harness import SHARED_DATA, Server, run

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WIKITEXT = SHARED_DATA / "text/wiki.test.raw"

CHECKED = lavapipe.checked_environment()
# The least in which one head's keys and values for 500 tokens fit, in every family.
CRAMPED = lavapipe.checked_environment(4, PLAIT_GPU_MAX_BUFFER="512KiB")

KINDS = ("llama", "gemma3", "gpt_oss", "qwen3_5")  # Dense, windowed, a mixture and recurrent.
MIXTURES = ("mixtral", "qwen2_moe", "qwen3_moe", "gpt_oss")


def invariance_of(*families):
    return ":".join(f"*EachFamily.AFewRequests*/{name}" for name in families)


def test_every_family_and_file_format_matches_transformers():
    lavapipe.run_suite("models", "-*Reference*:*AtLongPositions*", CHECKED)


def test_windows_and_full_attention_match_transformers_at_long_positions():
    lavapipe.run_suite("models", "Fixtures/Logits.*AtLongPositions*/gemma3", CHECKED)


def test_every_family_is_invariant():
    lavapipe.run_suite("engine", invariance_of("*"), CHECKED)


def test_drafters_recurrent_states_q8_queued_steps_and_embeddings_are_invariant():
    tests = "Brief.*:Batching.TokensAreTheSameWhoeverDraws*:Embedding.*:*Proposals.ArePyTorchs*"
    lavapipe.run_suite("engine", tests, CHECKED)


def test_adapters_match_peft_and_prefixes_return_from_disk():
    lavapipe.run_suite("engine", "LoraModules.*:DiskCache.*Restart*", CHECKED)


def test_each_kind_of_family_with_subgroups_of_4_in_small_buffers():
    names = ("llama", "gemma3", "qwen3_5*")
    logits = ":".join(f"*Logits.MatchTransformersOnTheDevice/{name}" for name in names)
    lavapipe.run_suite("models", logits, CRAMPED)
    lavapipe.run_suite("engine", invariance_of(*KINDS[1:]), CRAMPED)


def test_every_mixture_is_invariant_with_experts_on_the_cpu():
    variables = {**CHECKED, "PLAIT_TEST_OVERRIDES": "cpu_experts=1"}
    lavapipe.run_suite("engine", invariance_of(*MIXTURES[:2]), variables)
    variables["PLAIT_TEST_OVERRIDES"] = (
        "cpu_experts=99"  # The last layer's are in the output stage.
    )
    lavapipe.run_suite("engine", invariance_of(*MIXTURES[2:]), variables)


def test_the_engine_with_one_layer_on_the_gpu():
    variables = {**CHECKED, "PLAIT_TEST_OVERRIDES": "gpu_layers=1"}
    lavapipe.run_suite("engine", invariance_of(*KINDS) + ":Brief.EachDrafter*", variables)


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
