"""How clients choose adapters. tests/engine/lora_modules_test.cpp checks them against PEFT."""

import json
import random
import shutil
import struct

import pytest

import lavapipe
import plait
from harness import MODELS, Server, run

LLAMA = MODELS / "llama"
ADAPTERS = {name: MODELS.parent / "lora" / f"llama-{name}" for name in ("linear", "attention")}
MODULES = ["--lora-modules", *(f"{name}={path}" for name, path in ADAPTERS.items())]
OPTIONS = ["--quantization", "f32", "--threads", 1, "--device", "cpu"]
MESSAGES = [{"role": "user", "content": "Tell me a story."}]
GREEDY = {"max_tokens": 10, "temperature": 0}


def chat(server, model):
    reply = server.post("/v1/chat/completions", {"model": model, "messages": MESSAGES, **GREEDY})
    return reply["choices"][0]["message"]["content"]


@pytest.fixture(scope="module")
def merged():
    """The answers of a server that has one adapter merged in, or none."""
    answers = {}
    for name, flags in [("linear", ["--lora", ADAPTERS["linear"]]), (str(LLAMA), [])]:
        with Server(LLAMA, *OPTIONS, *flags) as server:
            answers[name] = chat(server, name)
    assert len(set(answers.values())) == 2
    return answers


def test_every_protocol_chooses_by_model_and_lists_the_adapters(merged):
    with Server(LLAMA, *MODULES, *OPTIONS) as server:
        for model, text in merged.items():
            asked = {"model": model, "temperature": 0}
            assert chat(server, model) == text
            reply = server.post("/v1/messages", {**asked, "messages": MESSAGES, "max_tokens": 10})
            assert (reply["model"], reply["content"][0]["text"]) == (model, text)
            reply = server.post(
                "/v1/responses", {**asked, "input": MESSAGES, "max_output_tokens": 10}
            )
            assert reply["output"][0]["content"][0]["text"] == text
            options = {"num_predict": 10, "temperature": 0}
            body = {"model": model, "messages": MESSAGES, "stream": False, "options": options}
            assert server.post("/api/chat", body)["message"]["content"] == text
        assert chat(server, "") == merged[str(LLAMA)]

        listed = json.loads(server.request("GET", "/v1/models")[2])["data"]
        parents = {model["id"]: model.get("parent") for model in listed}
        assert parents == {str(LLAMA): None, "linear": str(LLAMA), "attention": str(LLAMA)}
        tags = json.loads(server.request("GET", "/api/tags")[2])["models"]
        assert [model["name"] for model in tags] == list(parents)
        assert server.client.models.retrieve("linear").id == "linear"
        refusal = server.post("/v1/completions", {"model": "lineer", "prompt": "a"}, status=404)
        assert "linear, attention" in refusal["error"]["message"]


def test_among_several_models_an_adapter_loads_its_own(merged):
    own = ["--model-overrides", LLAMA, f"lora_modules=linear={ADAPTERS['linear']}"]
    with Server(MODELS / "gpt2", LLAMA, *own, *OPTIONS) as server:
        assert {model: chat(server, model) for model in merged} == merged
        assert "linear" in [model.id for model in server.client.models.list()]


def test_another_spelling_of_an_adapters_name_never_gets_the_base_model():
    module = ["--lora-modules", f"org/poems={ADAPTERS['linear']}"]
    with Server(LLAMA, MODELS / "gpt2", *module, *OPTIONS) as server:
        assert server.complete("a", model="org/poems", max_tokens=1)["model"] == "org/poems"
        server.post("/v1/completions", {"model": "hf.co/org/poems", "prompt": "a"}, status=404)


def test_a_batch_file_and_the_library_choose_by_model(merged, tmp_path):
    bodies = {model: {"model": model, "messages": MESSAGES, **GREEDY} for model in merged}
    lines = (
        json.dumps({"custom_id": model, "url": "/v1/chat/completions", "body": body})
        for model, body in bodies.items()
    )
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    files = ["--input", tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl"]
    done = run("generate", LLAMA, *MODULES, *OPTIONS, *files)
    assert done.returncode == 0, done.stderr
    records = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    choices = {each["custom_id"]: each["response"]["body"]["choices"][0] for each in records}
    assert {model: choice["message"]["content"] for model, choice in choices.items()} == merged

    config = plait.EngineConfig(lora_modules=ADAPTERS, quantization="f32", threads=1)
    with plait.Engine(LLAMA, device="cpu", engine_config=config) as engine:
        for model, body in bodies.items():
            assert (
                engine.chat.completions.create(**body).choices[0].message.content == merged[model]
            )


def write_adapter(folder, shapes):
    """A random one of rank 2, as PEFT saves it. `shapes` has each module's outputs and inputs."""
    draw, header, data = random.Random(1), {}, b""
    for module, (outputs, inputs) in shapes.items():
        for factor, (rows, columns) in {"A": (2, inputs), "B": (outputs, 2)}.items():
            values = b"".join(struct.pack("<f", draw.gauss(0, 0.3)) for _ in range(rows * columns))
            header[f"base_model.model.model.layers.0.{module}.lora_{factor}.weight"] = {
                "dtype": "F32",
                "shape": [rows, columns],
                "data_offsets": [len(data), len(data := data + values)],
            }
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "adapter_model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "target_modules": list(shapes)}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def with_tokenizer(gguf, folder, copy):
    """The fixture has none. A padded key keeps the tensors aligned."""

    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def entry(key, value):
        if isinstance(value, str):
            return text(key) + struct.pack("<I", 8) + text(value)
        return text(key) + struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))

    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "merges": []}
    added = b"".join(entry(f"tokenizer.ggml.{key}", value) for key, value in keys.items())
    added += entry("general.author", " " * (-len(added + entry("general.author", "")) % 32))
    whole = gguf.read_bytes()
    count = struct.unpack_from("<Q", whole, 16)[0] + len(keys) + 1
    copy.write_bytes(whole[:16] + struct.pack("<Q", count) + added + whole[24:])
    return copy


def check_matches_merged(model, flags, original, adapter, tolerance):
    def logprobs(server, name):
        reply = server.complete(list(range(3, 30)), model=name, max_tokens=0, echo=True, logprobs=0)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    with Server(original, "--lora", adapter, *OPTIONS) as server:
        expected = logprobs(server, "")
    with Server(model, "--lora-modules", f"a={adapter}", *flags) as server:
        assert logprobs(server, "a") == pytest.approx(expected, abs=tolerance)
        assert logprobs(server, "") != pytest.approx(expected, abs=5 * tolerance)


def test_an_adapter_follows_a_gguf_files_order_of_value_heads(tmp_path):
    shapes = {"in_proj_qkv": (84, 24), "in_proj_z": (60, 24), "out_proj": (24, 60)}
    shapes |= {"in_proj_a": (6, 24), "in_proj_b": (6, 24)}
    adapter = write_adapter(tmp_path / "a", {f"linear_attn.{m}": s for m, s in shapes.items()})
    gguf = MODELS.parent / "gguf_architectures" / "qwen3_5-mtp.gguf"
    folder = MODELS / "qwen3_5-mtp"
    model = with_tokenizer(gguf, folder, tmp_path / "model.gguf")
    check_matches_merged(model, OPTIONS, folder, adapter, 0.01)


def test_an_adapter_follows_gptqs_act_order(tmp_path):
    model = shutil.copytree(MODELS.parent / "packed" / "gptq-act-order", tmp_path / "model")
    bpe = {"type": "BPE", "vocab": {chr(65 + at): at for at in range(40)}, "merges": []}
    (model / "tokenizer.json").write_text(json.dumps({"model": bpe}))
    shapes = {"self_attn.q_proj": (48, 48), "self_attn.v_proj": (24, 48)}
    shapes |= {"self_attn.o_proj": (48, 48), "mlp.up_proj": (104, 48), "mlp.down_proj": (48, 104)}
    check_matches_merged(model, OPTIONS[2:], model, write_adapter(tmp_path / "a", shapes), 0.2)


def test_options_that_cannot_work_are_usage_errors():
    for arguments, complaint in [
        (["serve", LLAMA, "--lora-modules", "linear"], "NAME=DIR"),
        (["serve", LLAMA, *MODULES, "--served-model-name", "linear"], "Two models are named"),
        (["generate", LLAMA, "--prompt", "a", *MODULES], "use --lora DIR"),
    ]:
        done = run(*arguments)
        assert (done.returncode, complaint in done.stderr) == (2, True), done.stderr


def test_vulkan_gives_the_same_answers_and_restores_them_from_disk(merged, tmp_path):
    options = [*OPTIONS[:-1], lavapipe.device(), "--prefix-cache-dir", tmp_path]
    body = {"model": "linear", "prompt": list(range(5, 45)), "logprobs": 0, **GREEDY}
    replies = []
    for _ in range(2):
        with Server(LLAMA, *MODULES, *options, env=lavapipe.environment()) as server:
            replies.append(server.post("/v1/completions", body))
            if len(replies) == 1:
                assert {model: chat(server, model) for model in merged} == merged
    assert replies[0]["choices"] == replies[1]["choices"]
    assert replies[1]["usage"]["prompt_tokens_details"]["cached_tokens"] == 32
