"""Running what other tools made: MLC folders, AWQ, GPTQ, FP8, NVFP4 and LoRA adapters."""

import json
import shutil
import struct

import pytest

from harness import MODELS, Server, run
from mock_hub import MODEL, MockHub

FIXTURES = MODELS.parent
GENERATE = ["--prompt", "!#%", "--max-tokens", "8", "--temperature", "0", "--threads", "1"]
HELLO = [{"role": "user", "content": "Hello"}]


def with_tokenizer(fixture, tmp_path):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / "model")
    shutil.copy(MODELS / "llama/tokenizer.json", folder)
    return folder


@pytest.fixture
def mlc(tmp_path):
    return with_tokenizer("mlc/llama-q4f16_1", tmp_path)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def succeed(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def chat(server, **fields):
    return server.post("/v1/chat/completions", {"messages": HELLO, "max_tokens": 16, **fields})


def test_an_mlc_folder_chats_by_its_conv_template_and_needs_no_library(mlc):
    prompt = "<|endoftext|><|im_start|>system\nYou weave.<|im_end|>\n"
    prompt += "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    with Server(mlc, "--threads", 1, "--model-lib", "model-cuda.so") as server:
        reply, expected = chat(server), server.complete(prompt, max_tokens=16, temperature=0)
        assert '"model-cuda.so" is not used' in server.log and "at q4f16_1" in server.log
        assert server.log.lower().count("warning") == 1
    assert reply["choices"][0]["message"]["content"] == expected["choices"][0]["text"]
    assert reply["usage"]["prompt_tokens"] == expected["usage"]["prompt_tokens"]


def test_mlcs_stop_strings_end_a_reply_and_its_ordinary_stop_ids_do_not(mlc):
    with Server(mlc, "--threads", 1) as server:
        text = chat(server)["choices"][0]["message"]["content"]
    file = mlc / "mlc-chat-config.json"
    config = json.loads(file.read_text())
    config["conv_template"] |= {"stop_str": [text[5:8]], "stop_token_ids": list(range(3, 380))}
    file.write_text(json.dumps(config))
    with Server(mlc, "--threads", 1) as server:
        stopped = chat(server)["choices"][0]
        assert chat(server, ignore_eos=True)["choices"][0]["message"]["content"] == text
    assert stopped["message"]["content"] == text[: text.index(text[5:8])] != ""
    assert stopped["finish_reason"] == "stop"


def test_an_mlc_model_on_the_hub_is_planned_without_its_shards(mlc, tmp_path):
    hub = MockHub(files_of(mlc))
    environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    try:
        assert "at q4f16_1" in succeed("plan", f"HF://{MODEL}", env=environment)
        assert not any("shard" in file for file in hub.downloads())
        text = succeed("generate", f"HF://{MODEL}", *GENERATE, env=environment)
        assert text == succeed("generate", mlc, *GENERATE)
        next(tmp_path.glob("**/snapshots/*/params_shard_0.bin")).write_bytes(b"cut")
        assert succeed("generate", f"HF://{MODEL}", *GENERATE, env=environment) == text
    finally:
        hub.close()


@pytest.mark.parametrize(
    "fixture, name",
    [("packed/awq-32", "AWQ"), ("packed/gptq-act-order", "GPTQ"), ("mlc/llama-q3f16_1", "q3f16_1")],
)
def test_packed_weights_run_as_they_are_unless_told_otherwise(fixture, name, tmp_path):
    folder = with_tokenizer(fixture, tmp_path)

    def logprobs(*options):
        with Server(folder, "--threads", 1, *options) as server:
            reply = server.complete(list(range(3, 30)), echo=True, logprobs=0, max_tokens=0)
            return reply["choices"][0]["logprobs"]["token_logprobs"][1:], server.log

    (own, log), (decoded, _) = logprobs(), logprobs("--quantization", "f32")
    assert f"at {name}" in log and "warning" not in log.lower()
    assert own == pytest.approx(decoded, abs=0.4) and own != decoded
    assert "rounds it again" in run("plan", folder, "--quantization", "q4").stderr


def test_an_adapter_may_come_from_the_hub(tmp_path):
    adapter = FIXTURES / "lora/llama-patterns"
    text = succeed("generate", MODELS / "llama", *GENERATE, "--lora", adapter)
    assert text != succeed("generate", MODELS / "llama", *GENERATE)
    hub = MockHub(files_of(adapter))
    environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    try:
        command = ["generate", MODELS / "llama", *GENERATE, "--lora", MODEL]
        assert succeed(*command, env=environment) == text
    finally:
        hub.close()


def test_an_adapter_merges_into_fp8_and_into_nvfp4_only_once_it_is_decoded(tmp_path):
    adapter, stem = tmp_path / "adapter", "base_model.model.model.layers.0.mlp.up_proj.lora_"
    adapter.mkdir()
    settings = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["up_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    factors = {
        stem + "A.weight": {"dtype": "F32", "shape": [1, 64], "data_offsets": [0, 256]},
        stem + "B.weight": {"dtype": "F32", "shape": [64, 1], "data_offsets": [256, 512]},
    }
    header = json.dumps(factors).encode()
    data = struct.pack("<Q", len(header)) + header + struct.pack("<128f", *[0.3, -0.2] * 64)
    (adapter / "adapter_model.safetensors").write_bytes(data)

    def logprobs(folder, *options):
        with Server(folder, "--threads", 1, *options) as server:
            reply = server.complete(list(range(3, 30)), echo=True, logprobs=0, max_tokens=0)
            return reply["choices"][0]["logprobs"]["token_logprobs"][1:], server.log

    fp8 = with_tokenizer("fp8/modelopt", tmp_path / "fp8")
    (plain, log), (merged, _) = logprobs(fp8), logprobs(fp8, "--lora", adapter)
    assert "at q8" in log and "warning" not in log.lower()
    assert merged != pytest.approx(plain, abs=0.1)

    nvfp4 = with_tokenizer("nvfp4/mixed", tmp_path / "nvfp4")
    assert "is already quantized (NVFP4+q8)" in run("plan", nvfp4, "--lora", adapter).stderr
    assert logprobs(nvfp4, "--lora", adapter, "--quantization", "q8")[0] != logprobs(nvfp4)[0]
