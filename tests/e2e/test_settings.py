"""Settings outside config.json are followed as their reference follows them, or refused by name."""

import json
import os
import shutil
import struct

import pytest

from harness import MODELS, Server, run

FIXTURES = MODELS.parent
EXACT = ("--quantization", "f32", "--threads", 1)
CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 6, "temperature": 0}


def cases(name):
    return json.loads((FIXTURES / "settings" / f"{name}.json").read_text())


def edited(folder, fixture, edits):
    """Copies a fixture. An object is merged into its file, text replaces it, None deletes it."""
    shutil.copytree(FIXTURES / fixture, folder)
    for name, edit in edits.items():
        path = folder / name
        if edit is None:
            path.unlink()
        elif isinstance(edit, str):
            path.write_text(edit)
        else:
            path.write_text(
                json.dumps((json.loads(path.read_text()) if path.exists() else {}) | edit)
            )
    return folder


def converted(folder, *args):
    done = run("convert", *args, "-o", folder, *EXACT)
    assert done.returncode == 0, done.stderr
    return folder


def refusal(*args):
    done = run("generate", *args, "--prompt", "a", "--max-tokens", 1, "--threads", 1)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize("name", cases("tokenizers"))
def test_tokenizer_config_overrides_tokenizer_json_as_in_transformers(name, tmp_path):
    case = cases("tokenizers")[name]

    def ids(folder):
        return json.loads(run("tokenize", folder, stdin=case["text"].encode()).stdout)

    assert ids(edited(tmp_path / "model", case["fixture"], case["edits"])) == case["tokens"]
    assert (ids(FIXTURES / case["fixture"]) == case["tokens"]) == ("unused" in name)


def test_a_converted_folder_of_format_1_keeps_the_steps_of_its_tokenizer_json(tmp_path):
    case = cases("tokenizers")["llama_class"]
    tokenizer = (FIXTURES / case["fixture"] / "tokenizer.json").read_text()
    settings = json.dumps(case["edits"]["tokenizer_config.json"])
    edits = {"tokenizer.json": tokenizer, "tokenizer_config.json": settings}
    done = run(
        "tokenize",
        edited(tmp_path / "old", "converted-v1/llama", edits),
        stdin=case["text"].encode(),
    )
    assert json.loads(done.stdout) == cases("tokenizers")["llama_class_unused_by_phi3"]["tokens"]


@pytest.mark.parametrize("name", cases("lengths"))
def test_do_sample_and_lengths_are_defaults_as_in_transformers(name, tmp_path):
    case = cases("lengths")[name]
    with Server(edited(tmp_path / "model", "models/llama", case["edits"]), *EXACT) as server:
        reply = server.complete(case["prompt"])
        assert reply["choices"][0]["text"] == case["text"]
        assert reply["choices"][0]["finish_reason"] == "length"
        assert reply["usage"]["completion_tokens"] == len(case["tokens"])
        own = server.complete(case["prompt"], temperature=2, seed=1, max_tokens=30, ignore_eos=True)
        assert own["usage"]["completion_tokens"] == 30
        assert not own["choices"][0]["text"].startswith(case["text"])


@pytest.mark.parametrize(
    "edits",
    [
        {"generation_config.json": None, "config.json": {"do_sample": False, "max_length": 20}},
        {"generation_config.json": {"max_new_tokens": 2048}},
        {"generation_config.json": {"max_length": 2}},
    ],
    ids=["dumped defaults", "past the context", "within the prompt"],
)
def test_a_length_that_cannot_be_meant_leaves_a_sampled_reply_to_fill_the_context(edits, tmp_path):
    model = edited(tmp_path / "model", "models/llama", edits)
    with Server(model, "--context-window-size", 40, *EXACT) as server:
        reply = server.complete([5, 9], n=2, seed=1, ignore_eos=True)
    assert reply["usage"]["completion_tokens"] == 2 * 38
    assert reply["choices"][0]["text"] != reply["choices"][1]["text"]


@pytest.mark.parametrize("name", cases("embeddings"))
def test_vectors_follow_the_settings_as_in_sentence_transformers(name, tmp_path):
    case = cases("embeddings")[name]
    with Server(edited(tmp_path / "model", case["fixture"], case["edits"]), *EXACT) as server:
        assert server.embed(case["text"]) == [pytest.approx(case["vector"], abs=3e-5)]
        assert "warning" not in server.log.lower()


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("tokenizer_config.json", {"next_years_setting": True}),
        ("tokenizer.json", {"next_years_setting": 1}),
        ("tokenizer.json", {"normalizer": {"type": "NFC", "next_years_setting": 1}}),
        ("generation_config.json", {"next_years_setting": 1}),
    ],
)
def test_an_unknown_key_is_refused_by_name(file, edit, tmp_path):
    model = edited(tmp_path / "model", "models/llama", {file: edit})
    error = refusal(model)
    assert file in error and 'PLAIT_IGNORE to "next_years_setting"' in error
    cured = os.environ | {"PLAIT_IGNORE": "next_years_setting"}
    assert run("generate", model, "--prompt", "a", "--max-tokens", 1, env=cured).returncode == 0


def greedy_text(*args):
    done = run("generate", *args, "--prompt", "Hello", "--max-tokens", 8, "--temperature", 0)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_keys_that_transformers_ignores_in_published_models_change_nothing(tmp_path):
    edits = {
        "tokenizer_config.json": {"pretokenize_regex": r"\p{N}", "model_type": "llama"},
        "generation_config.json": {"sep_token_id": 3, "unsloth_fixed": True, "pad_token": "a"},
    }
    model = edited(tmp_path / "model", "models/llama", edits)
    assert greedy_text(model, *EXACT) == greedy_text(MODELS / "llama", *EXACT)


def test_a_draft_head_may_have_unknown_keys_since_it_cannot_change_an_answer(tmp_path):
    head = edited(tmp_path / "head", "heads/eagle", {"config.json": {"next_years_setting": 1}})
    drafted = greedy_text(MODELS / "llama", "--additional-models", head, *EXACT)
    assert drafted == greedy_text(MODELS / "llama", *EXACT)


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_folder_in_format_1_opens_whatever_keys_were_copied_into_it(file, tmp_path):
    model = edited(tmp_path / "model", "converted-v1/llama", {file: {"next_years_setting": 1}})
    original = FIXTURES / "converted-v1/llama"
    assert greedy_text(model, "--threads", 1) == greedy_text(original, "--threads", 1)


def test_a_folder_in_format_1_opens_whatever_keys_its_gguf_file_had(tmp_path):
    model = edited(tmp_path / "model", "converted-v1/gguf", {})
    expected = greedy_text(model, "--threads", 1)
    data = bytearray((model / "tokenizer.gguf").read_bytes())
    for key in (b"general.sampling.mirostat", b"tokenizer.ggml.next_years_setting"):
        data[24:24] = struct.pack("<Q", len(key)) + key + struct.pack("<II", 4, 2)
        data[16] += 1  # This is the count of keys.
    (model / "tokenizer.gguf").write_bytes(data)
    assert greedy_text(model, "--threads", 1) == expected


def test_a_converted_folder_keeps_every_sampling_setting(tmp_path):
    case = cases("generation")["bad_words_ids"]
    model = edited(tmp_path / "model", "models/llama", case["edits"])
    texts = []
    for folder in (MODELS / "llama", model, converted(tmp_path / "out", model)):
        with Server(folder, *EXACT) as server:
            reply = server.complete(case["prompt"], temperature=0, max_tokens=8)
            texts.append(reply["choices"][0]["text"])
    assert texts[0] != texts[1] == texts[2]


def test_an_mlc_folders_penalties_are_defaults_that_a_request_can_undo(tmp_path):
    penalties = {"presence_penalty": -2, "frequency_penalty": -2}
    model = edited(tmp_path / "model", "mlc/llama-q4f16_1", {"mlc-chat-config.json": penalties})
    shutil.copy(MODELS / "llama/tokenizer.json", model)
    with Server(model, "--threads", 1) as server:

        def text(**fields):
            return server.complete([5, 9], temperature=0, max_tokens=12, **fields)["choices"][0][
                "text"
            ]

        assert text() == text(**penalties) != text(presence_penalty=0, frequency_penalty=0)
        assert "warning" not in server.log.lower()


@pytest.mark.parametrize("section", [None, "model_config", "conv_template"])
def test_an_unknown_key_of_an_mlc_folder_is_refused_by_name(section, tmp_path):
    config = json.loads((FIXTURES / "mlc/llama-q4f16_1/mlc-chat-config.json").read_text())
    (config[section] if section else config)["next_years_setting"] = 1
    model = edited(tmp_path / "model", "mlc/llama-q4f16_1", {"mlc-chat-config.json": config})
    shutil.copy(MODELS / "llama/tokenizer.json", model)
    assert "next_years_setting" in refusal(model)


@pytest.mark.parametrize("token_type", [1, 4], ids=["normal", "user-defined"])
def test_a_mistyped_gguf_end_token_ends_a_chat_also_after_conversion(token_type, server, tmp_path):
    """llama-server stops at once on such a file, and encodes the token whole."""
    data = bytearray((FIXTURES / "gguf/llama.gguf").read_bytes())

    def set_value(key, skipped_bytes, value):
        struct.pack_into("<i", data, data.index(key) + len(key) + skipped_bytes, value)

    set_value(b"tokenizer.ggml.eos_token_id", 4, 0)
    set_value(b"tokenizer.ggml.token_type", 16 + 4 * 2, token_type)  # Token 2 is <|im_end|>.
    (tmp_path / "model.gguf").write_bytes(data)
    usage = server.post(CHAT, HELLO)["usage"]
    for model in (tmp_path / "model.gguf", converted(tmp_path / "out", tmp_path / "model.gguf")):
        with Server(model, *EXACT) as other:
            reply = other.post(CHAT, HELLO | {"logit_bias": {"2": 100}})
        assert reply["choices"][0]["finish_reason"] == "stop"
        assert reply["usage"]["completion_tokens"] == 1
        assert reply["usage"]["prompt_tokens"] == usage["prompt_tokens"]


def test_an_unknown_gguf_tokenizer_key_is_refused_by_name(tmp_path):
    data = (FIXTURES / "gguf/llama.gguf").read_bytes()
    (tmp_path / "model.gguf").write_bytes(data.replace(b"bos_token_id", b"next_setting"))
    assert "tokenizer.ggml.next_setting" in refusal(tmp_path / "model.gguf")


def test_tensors_outside_target_modules_are_skipped_as_in_peft(tmp_path):
    case = cases("lora")["fewer_targets"]
    adapter = edited(tmp_path / "adapter", case["fixture"], case["edits"])
    with Server(MODELS / "llama", "--lora", adapter, *EXACT) as server:
        reply = server.complete(case["prompt"], echo=True, logprobs=0, max_tokens=0)
    logprobs = reply["choices"][0]["logprobs"]["token_logprobs"]
    assert logprobs[1:] == pytest.approx(case["logprobs"], abs=1e-4)


@pytest.mark.parametrize("base", ["models/llama", "gguf/llama.gguf"])
@pytest.mark.parametrize("saved", ["template", "tokenizer", "both"])
def test_an_adapters_template_and_tokenizer_replace_the_models(base, saved, tmp_path):
    edits = {}
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    if saved != "tokenizer":
        edits["chat_template.jinja"], prompt = "Q: {{ messages[0].content }} A:", "Q: Hello A:"
    if saved != "template":
        tokenizer = json.loads((MODELS / "llama/tokenizer.json").read_text())
        tokenizer["model"]["merges"] = []
        edits["tokenizer.json"] = tokenizer
    adapter = edited(tmp_path / "adapter", "lora/llama-patterns", edits)
    source = FIXTURES / base if saved == "template" else adapter
    expected = len(json.loads(run("tokenize", source, stdin=prompt.encode()).stdout))
    merged = converted(tmp_path / "out", FIXTURES / base, "--lora", adapter)
    for args in ((FIXTURES / base, "--lora", adapter), (merged,)):
        with Server(*args, *EXACT) as server:
            assert server.post(CHAT, HELLO)["usage"]["prompt_tokens"] == expected


def test_an_adapter_inside_a_models_folder_must_be_named(tmp_path):
    model = edited(tmp_path / "model", "models/llama", {})
    shutil.copytree(FIXTURES / "lora/llama-patterns", model, dirs_exist_ok=True)
    assert f"give --lora {model}" in refusal(model)
    assert (
        run("generate", model, "--lora", model, "--prompt", "a", "--max-tokens", 1).returncode == 0
    )
