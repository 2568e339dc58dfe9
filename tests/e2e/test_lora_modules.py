"""How clients choose adapters. tests/engine/lora_modules_test.cpp checks them against PEFT."""

import json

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
