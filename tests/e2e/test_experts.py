"""Mixtures of experts whose weights are MXFP4, and faulty files of experts."""

import json
import shutil

import pytest

from harness import MODELS, Server, run

MXFP4 = MODELS / "gpt_oss-mxfp4"
PROMPT = [at * 37 % 380 for at in range(60)]


def scores(model, *options):
    with Server(model, "--threads", 1, *options) as server:
        reply = server.complete(PROMPT, echo=True, logprobs=0, max_tokens=0)
        assert "warning" not in server.log.lower()
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


@pytest.mark.parametrize("model", ["mixtral", "qwen2_moe", "qwen3_moe", "gpt_oss", MXFP4.name])
def test_the_integer_kernels_stay_close_to_f32(model):
    pairs = zip(
        scores(MODELS / model), scores(MODELS / model, "--quantization", "f32"), strict=True
    )
    errors = sorted(abs(ours - exact) for ours, exact in pairs)
    # The median, because rounding may send a token whose scores nearly tie to another expert.
    assert 0 < errors[len(errors) // 2] < 0.1


def test_the_config_alone_tells_that_experts_stay_in_mxfp4(tmp_path):
    shutil.copy(MXFP4 / "config.json", tmp_path)
    result = run("plan", tmp_path, "--json")
    assert json.loads(result.stdout)["models"][0]["quantization"] == "MXFP4+q8"
    assert "rounds it again" in run("plan", tmp_path, "--quantization", "q4").stderr


@pytest.mark.parametrize(
    ("model", "old", "new", "complaint"),
    [
        (MXFP4.name, b"down_proj_scales", b"down_proj_scalez", "with one scale for every 16 bytes"),
        (MXFP4.name, b'"U8"', b'"I8"', 'has type "I8"'),
        (MXFP4.name, b"[3,32,2,16]", b"[3,32,4, 8]", "with one scale for every 16 bytes"),
        ("qwen3_moe", b"[5,20,24]", b"[100, 24]", "does not have the shape of a stack"),
        ("qwen3_moe", b"[5,20,24]", b"[5,24,20]", "the config implies [10, 24]"),
        ("mixtral", b"experts.3.w2", b"experts.4.w2", "lacks the tensor"),
    ],
)
def test_faulty_experts_are_named(tmp_path, model, old, new, complaint):
    file = shutil.copytree(MODELS / model, tmp_path / model) / "model.safetensors"
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    result = run("generate", file.parent, "--prompt", "Hello")
    assert result.returncode == 1 and complaint in result.stderr


def test_float_experts_under_a_config_that_says_mxfp4_are_refused(tmp_path):
    file = shutil.copytree(MODELS / "gpt_oss", tmp_path / "model") / "config.json"
    claim = {"quantization_config": {"quant_method": "mxfp4"}}
    file.write_text(json.dumps(json.loads(file.read_text()) | claim))
    result = run("generate", file.parent, "--prompt", "Hello")
    assert result.returncode == 1 and "is not quantized as" in result.stderr
