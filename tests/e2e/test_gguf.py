"""Running GGUF files, from the disk and from a mock hub."""

import json
import struct

import pytest

from harness import MODELS, Server, run
from mock_hub import MODEL, MockHub

GGUF = MODELS.parent / "gguf"
QUANTIZED = GGUF / "quantized.gguf"
PARTS = ["qwen2-00001-of-00002.gguf", "qwen2-00002-of-00002.gguf"]
GENERATE = ["--prompt", "Hello", "--max-tokens", "8", "--temperature", "0", "--threads", "1"]


def succeed(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def chat(server):
    messages = [{"role": "user", "content": "Hello there, café"}]
    return server.client.chat.completions.create(
        model="tiny", messages=messages, max_tokens=24, temperature=0
    )


def test_a_served_file_chats_as_its_folder_does(server):
    with Server(GGUF / "llama.gguf", "--served-model-name", "tiny", "--threads", 1) as other:
        reply, expected = chat(other), chat(server)
        assert "warning" not in other.log.lower()
    assert reply.choices[0].message.content == expected.choices[0].message.content
    assert reply.usage.prompt_tokens == expected.usage.prompt_tokens


def test_a_chat_gets_one_bos_if_the_vocabulary_asks_for_it(tmp_path):
    def text(value):
        return struct.pack("<Q", len(value)) + value

    # The second key only pads the two to a multiple of the tensors' alignment.
    keys = text(b"tokenizer.ggml.add_bos_token") + struct.pack("<I?", 7, True)
    keys += text(b"general.url") + struct.pack("<I", 8) + text(b"x" * 24)
    original = (GGUF / "llama.gguf").read_bytes()
    [key_count] = struct.unpack_from("<Q", original, 16)
    file = tmp_path / "bos.gguf"
    file.write_bytes(original[:16] + struct.pack("<Q", key_count + 2) + keys + original[24:])
    succeed("convert", file, "-o", tmp_path / "converted")
    template = "{{ bos_token if messages[1] }}{{ messages | map(attribute='content') | join }}"
    for model in (file, tmp_path / "converted"):
        with Server(model, "--chat-template", template, "--threads", 1) as server:
            raw = server.post("/tokenize", {"prompt": "Hi"})["tokens"]
            assert (
                raw[1:]
                == server.post("/tokenize", {"prompt": "Hi", "add_special_tokens": False})["tokens"]
            )
            for parts in (["Hi"], ["H", "i"]):
                messages = [{"role": "user", "content": part} for part in parts]
                assert server.post("/tokenize", {"messages": messages})["tokens"] == raw


def test_a_quantized_file_runs_as_it_is_unless_told_otherwise():
    def planned(*options):
        result = run("plan", QUANTIZED, "--json", *options)
        return json.loads(result.stdout)["models"][0], result.stderr

    (own, quiet), (wide, _) = planned(), planned("--quantization", "f32")
    assert own["quantization"].startswith("Q8_0+") and "warning" not in quiet
    assert wide["quantization"] == "f32" and wide["weights_bytes"] > 3 * own["weights_bytes"]
    narrow, warning = planned("--quantization", "q4")
    assert narrow["quantization"] == "q4" and "rounds it again" in warning


def test_the_integer_kernels_agree_with_the_decoded_weights():
    def logprobs(*options):
        with Server(QUANTIZED, "--threads", 1, *options) as server:
            reply = server.complete("Once upon a time there", echo=True, logprobs=0, max_tokens=0)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    own = logprobs()
    assert len(own) > 3
    assert own == pytest.approx(logprobs("--quantization", "f32"), abs=0.15)


def test_a_file_can_draft_for_a_folder():
    drafted = succeed("generate", MODELS / "llama", *GENERATE, "--additional-models", QUANTIZED)
    assert drafted == succeed("generate", MODELS / "llama", *GENERATE)


def test_a_header_is_enough_to_plan_but_not_to_run(tmp_path):
    cut = tmp_path / "cut.gguf"
    cut.write_bytes(QUANTIZED.read_bytes()[:-15000])
    assert "Q8_0" in succeed("plan", cut)
    assert succeed("tokenize", cut, stdin=b"Hello") == succeed(
        "tokenize", MODELS / "llama", stdin=b"Hello"
    )
    result = run("generate", cut, *GENERATE)
    assert result.returncode == 1 and f"{cut} is truncated" in result.stderr


@pytest.fixture
def hub(tmp_path):
    hub = MockHub({"tiny-Q4_0.gguf": b"another type", "tiny.Q8_0.gguf": QUANTIZED.read_bytes()})
    hub.environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    hub.cached = lambda: sorted(path.name for path in tmp_path.glob("**/snapshots/**/*.gguf"))
    yield hub
    hub.close()


@pytest.mark.parametrize("choice", ["Q8_0", "q8_0", "tiny.Q8_0.gguf"])
def test_only_the_chosen_file_is_downloaded(hub, choice):
    text = succeed("generate", f"{MODEL}:{choice}", *GENERATE, env=hub.environment)
    assert text == succeed("generate", QUANTIZED, *GENERATE)
    assert set(hub.downloads()) == {"tiny.Q8_0.gguf"}
    assert succeed("generate", f"HF://{MODEL}:{choice}", *GENERATE, env=hub.environment) == text
    assert not hub.seen


def test_every_part_of_a_split_model_is_downloaded(hub):
    names = [part.replace("qwen2", "tiny-BF16") for part in PARTS]
    for name, part in zip(names, PARTS, strict=True):
        hub.files[f"BF16/{name}"] = (GGUF / part).read_bytes()
    text = succeed("generate", f"{MODEL}:BF16", *GENERATE, env=hub.environment)
    assert text == succeed("generate", GGUF / PARTS[0], *GENERATE)
    assert hub.cached() == names


@pytest.mark.parametrize("fault", [None, "ignore range", "busy"])
def test_plan_and_tokenize_keep_nothing(hub, fault):
    hub.files["tiny-BF16.gguf"] = (GGUF / "llama.gguf").read_bytes()
    hub.faults["tiny-BF16.gguf"] = [None, fault, fault]
    model = f"{MODEL}:BF16"
    ids = succeed("tokenize", model, stdin=b"Hello", env=hub.environment)
    assert ids == succeed("tokenize", MODELS / "llama", stdin=b"Hello")
    assert "at q8" in succeed("plan", model, env=hub.environment)
    assert not hub.cached()


def test_what_cannot_run_is_refused_before_it_is_downloaded(hub):
    hub.files["tiny-F16.gguf"] = QUANTIZED.read_bytes().replace(b"llama", b"mamba")
    for model, complaint in [
        (f"{MODEL}:F16", '"mamba", which plait does not support'),
        (f"{MODEL}:Q2_K", 'It has "F16", "Q4_0", "Q8_0"'),
        (f"{MODEL}:other.gguf", 'needs the file "other.gguf"'),
        (f"{MODEL}:../other.gguf", "not the name of a file within its folder"),
    ]:
        result = run("generate", model, *GENERATE, env=hub.environment)
        assert result.returncode == 1 and complaint in result.stderr
    assert not hub.cached()


def test_a_damaged_copy_in_the_cache_is_downloaded_again(hub, tmp_path):
    text = succeed("generate", f"{MODEL}:Q8_0", *GENERATE, env=hub.environment)
    for size in [100, 20000]:
        (cached,) = tmp_path.glob("**/snapshots/**/*.gguf")
        cached.write_bytes(cached.read_bytes()[:size])
        assert succeed("generate", f"{MODEL}:Q8_0", *GENERATE, env=hub.environment) == text
