"""Pretrained models: logits against transformers, and what quantization costs."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import BINARY, SHARED_DATA

WIKITEXT = SHARED_DATA / "text/wiki.test.raw"
MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
LARGE_MODELS = ["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"]

pytestmark = pytest.mark.skipif(not WIKITEXT.exists(), reason=f"needs the public file {WIKITEXT}")


def logits_from_plait(model, tokens, positions, scratch):
    files = [scratch / "tokens", scratch / "positions"]
    for file, values in zip(files, [tokens, positions], strict=True):
        torch.tensor(values, dtype=torch.int32).numpy().tofile(file)
    command = [BINARY.parent / "tests/dump_logits", model, *files]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return torch.frombuffer(bytearray(output), dtype=torch.float32).view(len(positions), -1)


def check_logits(model, max_tokens, scratch):
    reference = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    count = min(max_tokens, reference.config.max_position_embeddings)
    text = WIKITEXT.read_text(encoding="utf-8")[:20_000]
    tokens = AutoTokenizer.from_pretrained(model)(text).input_ids[:count]
    positions = [*range(64), *range(127, count, 64)]
    with torch.no_grad():
        expected = reference(torch.tensor([tokens]), logits_to_keep=torch.tensor(positions)).logits[
            0
        ]

    logits = logits_from_plait(model, tokens, positions, scratch)
    errors = (logits - expected).abs().amax(dim=1) / expected.abs().amax(dim=1)
    print(f"{model}: the worst error is {errors.max():.1e} of its row's largest logit")
    assert errors.max() < 1e-4, f"at position {positions[errors.argmax()]}"


@pytest.mark.parametrize("model", [*MODELS, "EleutherAI/pythia-70m"])
def test_f32_logits_match_transformers(model, tmp_path):
    check_logits(model, 2048, tmp_path)


@pytest.mark.skipif(
    not os.environ.get("PLAIT_LARGE_DOWNLOADS"), reason="set PLAIT_LARGE_DOWNLOADS=1 to fetch 11 GB"
)
@pytest.mark.parametrize("model", LARGE_MODELS)
def test_the_first_layers_of_larger_models_match_transformers(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_IGNORE", "model.layers.*")  # The later layers stay in the files.
    layers = 4
    whole = Path(snapshot_download(model, allow_patterns=["*.json", "model*.safetensors"]))
    config = json.loads((whole / "config.json").read_text()) | {"num_hidden_layers": layers}
    config |= {
        key: config[key][:layers] for key in config.keys() & {"layer_types", "no_rope_layers"}
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    for file in whole.iterdir():
        if file.name != "config.json":
            (tmp_path / file.name).symlink_to(file)
    check_logits(tmp_path, 512, tmp_path)


@pytest.mark.parametrize(
    ("question", "word"), [("What is the capital of France?", "Paris"), ("What is 12 + 7?", "19")]
)
def test_granites_mixture_answers_sensibly(question, word):
    command = [BINARY, "chat", "ibm-granite/granite-3.1-1b-a400m-instruct", "--seed", "1"]
    answer = subprocess.run(command, input=question, check=True, stdout=subprocess.PIPE, text=True)
    assert word in answer.stdout


@pytest.mark.parametrize("model", MODELS)
def test_q8_perplexity_is_within_one_percent_of_f32(model):
    def perplexity(quantization):
        command = [BINARY, "perplexity", model, "--file", WIKITEXT, "--chunks", "32", "--json"]
        command += ["--quantization", quantization]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        return json.loads(output)["perplexity"]["value"]

    exact, quantized = perplexity("f32"), perplexity("q8")
    print(f"{model}: {exact:.3f} at f32, {quantized:.3f} at q8")
    assert quantized == pytest.approx(exact, rel=0.01)


def test_a_q8_cache_stays_close_to_an_f32_one():
    model = MODELS[1]
    command = [BINARY, "perplexity", model, "--file", WIKITEXT, "--chunks", "4", "--json"]
    command += ["--quantization", "f32", "--kv-cache-dtype", "q8", "--against", model]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    divergence = json.loads(output)["against"]["kl_divergence"]["value"]
    print(f"{model}: a q8 cache has a KL divergence of {divergence:.5f}")
    assert 0 < divergence < 0.001
