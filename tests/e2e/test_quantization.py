"""The budgets from q2 to q8, calibration, and taking fewer bits when a model would not fit."""

import json
import math
import os
import shutil
import struct

import pytest

from harness import MODELS, run

LLAMA = MODELS / "llama"
TEXT = (
    "The mill stood by the river, and its wheel turned all night.\nNobody minded the noise.\n" * 40
)
GENERATE = ["--prompt", "Hello", "--max-tokens", 8, "--temperature", 0, "--threads", 1]


def succeed(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result


def weights_of(folder, *flags):
    succeed("convert", LLAMA, "--quantization", "q3", "-o", folder, *flags)
    return (folder / "plait.safetensors").read_bytes()


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    return tmp_path / "text.txt"


def divergence(model, quantization, text):
    scoring = ("--file", text, "--chunks", 1, "--against", model, "--threads", 1, "--json")
    result = succeed("perplexity", model, "--quantization", quantization, *scoring)
    return json.loads(result.stdout)["against"]["kl_divergence"]["value"]


def test_each_budget_is_larger_and_more_accurate_than_the_one_below(text):
    names = ["q2", "q3", "q4", "q5", "q6", "q8"]
    plans = [succeed("plan", LLAMA, "--quantization", name, "--json") for name in names]
    sizes = [json.loads(plan.stdout)["weights_bytes"] for plan in plans]
    losses = [divergence(LLAMA, name, text) for name in names]
    assert sizes == sorted(set(sizes))
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("name", ["qwen2_moe", "qwen3_5", "gemma3", "gpt2"])
def test_every_kind_of_layer_is_calibrated(name, text):
    """Plain rounding to two bits fewer would make the error up to 16 times as large."""
    assert divergence(MODELS / name, "q6", text) < 8 * divergence(MODELS / name, "q8", text)


def test_the_result_depends_on_the_text_but_not_on_how_it_was_saved(text, tmp_path):
    own = weights_of(tmp_path / "own", "--calibrate", text, "--threads", 1)
    assert own != weights_of(tmp_path / "default")
    text.write_bytes(TEXT.replace("\n", "\r\n").encode("utf-16"))
    assert own == weights_of(tmp_path / "windows", "--calibrate", text, "--threads", 3)


@pytest.mark.parametrize(
    ("content", "quantization", "message"),
    [("Too short.", "q4", "calibration needs at least"), (TEXT, "q8", "would be written as q8")],
    ids=["short", "q8"],
)
def test_a_text_that_cannot_be_used_is_refused(text, tmp_path, content, quantization, message):
    text.write_text(content)
    flags = ("--quantization", quantization, "--calibrate", text, "-o", tmp_path / "out")
    result = run("convert", LLAMA, *flags)
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_folders_result_is_kept_until_its_weights_change(tmp_path):
    model = shutil.copytree(LLAMA, tmp_path / "model")

    def start(cache):
        environment = os.environ | {"PLAIT_CACHE": str(cache), "TMPDIR": str(tmp_path)}
        result = succeed("generate", model, "--quantization", "q4", *GENERATE, env=environment)
        return result.stdout, "calibrated weights are kept" in result.stderr

    answer, _ = start("off")
    assert list(tmp_path.iterdir()) == [model]
    assert start(tmp_path / "cache") == (answer, True)
    assert start(tmp_path / "cache") == (answer, False)
    file = next(model.glob("*.safetensors"))
    content = bytearray(file.read_bytes())
    content[-4] ^= 1
    file.write_bytes(content)
    assert start(tmp_path / "cache")[1]
    assert len(list((tmp_path / "cache" / "converted").iterdir())) == 1


def test_a_model_takes_the_best_budget_that_fits(tmp_path):
    config = json.loads((LLAMA / "config.json").read_text())
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 32}
    (shutil.copytree(LLAMA, tmp_path / "model") / "config.json").write_text(
        json.dumps(config | sizes)
    )
    for file in (tmp_path / "model").glob("*.safetensors*"):
        file.unlink()
    plan = ("plan", tmp_path / "model", "--device", "cpu", "--json")

    def weights_at(name):
        return json.loads(succeed(*plan, "--quantization", name).stdout)["weights_bytes"]

    for name, above in [("q6", "q8"), ("q5", "q6"), ("q4", "q5"), ("q3", "q4")]:
        limit = ("--memory-limit", weights_at(above))
        result = succeed(*plan, *limit)
        assert json.loads(result.stdout)["weights_bytes"] == weights_at(name)
        assert f"does not fit at q8, so it runs at {name}" in result.stderr
        assert run(*plan, *limit, "--quantization", above).returncode == 1
    result = run(*plan, "--memory-limit", weights_at("q3"))
    assert result.returncode == 1 and "--quantization q2" in result.stderr


def test_llama_cpps_saved_logits_serve_as_a_baseline(tmp_path):
    """Each row gives 3/4 to token 5 and 1/4 to token 9, and the text is all token 5."""
    vocabulary = json.loads((LLAMA / "config.json").read_text())["vocab_size"]
    steps = [0] * (vocabulary + vocabulary % 2)
    steps[5], steps[9] = (round((17 + math.log(share)) * 2048) for share in (0.75, 0.25))
    row = struct.pack(f"<2f{len(steps)}H", 1 / 2048, -17, *steps)
    content = b"_logits_" + struct.pack("<515i", 512, vocabulary, 1, *[5] * 512) + row * 255
    file = tmp_path / "base.logits"
    file.write_bytes(content)
    result = json.loads(succeed("perplexity", LLAMA, "--against-logits", file, "--json").stdout)
    assert result["against"]["perplexity"]["value"] == pytest.approx(4 / 3, rel=1e-3)
    assert result["scored_tokens"] == 255

    for damaged, message in [(content[:-1], "is truncated"), (b"text", "is not a file that")]:
        file.write_bytes(damaged)
        result = run("perplexity", LLAMA, "--against-logits", file)
        assert result.returncode == 1 and message in result.stderr
