"""What config.json says is what runs, however it is spelled."""

import json
import os
import shutil

import pytest

from harness import MODELS, SHARED_DATA, Server, run
from mock_hub import MODEL, MockHub

PUBLISHED = sorted(
    path for path in SHARED_DATA.glob("configs/*") if not path.name.startswith("eagle")
)
LONG_PROMPT = [at * 37 % 380 for at in range(1500)]


def plan(model, *options):
    result = run("plan", model, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def scores(model):
    with Server(model, "--quantization", "f32", "--threads", 1) as server:
        reply = server.complete(LONG_PROMPT, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"]


@pytest.fixture
def edited(tmp_path):
    """Copies a tiny model, with changes to its config. A key set to ... is removed."""

    def copy(family, **changes):
        folder = shutil.copytree(MODELS / family, tmp_path / str(len(list(tmp_path.iterdir()))))
        config = json.loads((folder / "config.json").read_text()) | changes
        kept = {key: value for key, value in config.items() if value is not ...}
        (folder / "config.json").write_text(json.dumps(kept))
        return folder

    return copy


@pytest.mark.parametrize("folder", PUBLISHED, ids=lambda path: path.name)
def test_every_published_config_gives_a_plan(folder):
    planned = plan(folder, "--memory-limit", "48GiB")
    terms = [planned[f"{term}_bytes"] for term in ("weights", "kv_cache", "buffers", "runtime")]
    assert min(terms) > 0
    assert sum(terms) == planned["total_bytes"] <= planned["budget_bytes"]
    assert planned["context_window_size"] >= 1024


@pytest.mark.parametrize(
    ("head", "model"),
    [
        ("eagle-llama-2-chat-7b", "llama-2-7b"),
        ("eagle-llama-2-chat-13b", "llama-2-13b"),
        ("eagle-mixtral-8x7b", "mixtral-8x7b"),
        ("eagle3-llama-3.1-8b", "llama-3.1-8b"),
        ("eagle3-qwen3-30b-a3b", "qwen3-30b-a3b"),
    ],
)
def test_every_published_draft_head_gives_a_plan_with_its_model(head, model):
    alone = [SHARED_DATA / "configs" / model, "--memory-limit", "48GiB"]
    both = plan(*alone, "--additional-models", SHARED_DATA / "configs" / head)
    assert both["weights_bytes"] > plan(*alone)["weights_bytes"]


@pytest.mark.parametrize(
    ("file", "changes", "words"),
    [
        ("config.json", {"model_type": "deepseek_v4"}, "compressed attention"),
        ("config.json", {"hidden_act": "mish"}, 'hidden_act is "mish"'),
        ("config.json", {"novel": 1}, "novel is 1"),
        ("config.json", {"quantization_config": {"quant_method": "hqq"}}, '"hqq"'),
        ("generation_config.json", {"num_beams": 4}, "num_beams is 4"),
        ("tokenizer.json", {"normalizer": {"type": "Odd"}}, "Odd"),
        ("tokenizer_config.json", {"split_special_tokens": True}, "split_special_tokens"),
        ("config.json", {}, "--chat-template"),
    ],
)
def test_plan_refuses_a_hub_model_as_serve_does_and_neither_fetches_weights(
    file, changes, words, tmp_path
):
    files = {path.name: path.read_bytes() for path in (MODELS / "llama").iterdir()}
    files[file] = json.dumps(json.loads(files[file]) | changes).encode()
    hub = MockHub(files)
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    # The model's own template, if it is broken, fails only chats.
    options = [] if changes else ["--chat-template", "{% spin %}"]
    try:
        planned = run("plan", MODEL, *options, env=env)
        served = run("serve", MODEL, *options, "--port", 0, env=env, timeout=20)
    finally:
        hub.close()
    assert planned.returncode == served.returncode == 1
    assert words in planned.stderr
    assert planned.stderr.splitlines()[-1] == served.stderr.splitlines()[-1]
    assert not [name for name in hub.downloads() if name.endswith(".safetensors")]


def test_a_context_that_ends_at_the_indexers_budget_is_logged_and_cannot_be_raised(edited):
    folder = edited("deepseek_v32", index_topk=128)
    assert plan(folder)["context_window_size"] == 128
    result = run("plan", folder, "--context-window-size", 256)
    assert result.returncode == 1 and "limited to 128 tokens" in result.stderr


def test_each_way_of_switching_a_window_off_gives_full_attention(edited):
    full = scores(edited("qwen2", sliding_window=len(LONG_PROMPT)))
    assert scores(MODELS / "qwen2") != full
    assert scores(edited("qwen2", sliding_window=None)) == full
    assert scores(edited("qwen2", use_sliding_window=False)) == full
    assert scores(edited("qwen2", layer_types=["full_attention"] * 3)) == full


def test_the_cache_has_heads_of_the_stated_size(edited):
    def cache_bytes(head_dim):
        folder = edited("llama", head_dim=head_dim)
        return plan(folder, "--max-total-sequence-length", 4096)["kv_cache_bytes"]

    layers, kv_heads, half_float = 2, 2, 2
    assert cache_bytes(64) == 4096 * layers * 2 * kv_heads * 64 * half_float
    assert cache_bytes(128) == 2 * cache_bytes(64)


def test_latent_attention_caches_only_its_latent_and_rotary_key(edited):
    sizes = {"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128}
    folder = edited("deepseek_v3", model_type="kimi_k2", **sizes)
    layers, half_float = 2, 2
    planned = plan(folder, "--max-total-sequence-length", 4096, "--speculative-mode", "ngram")
    assert planned["kv_cache_bytes"] == 4096 * layers * (512 + 64) * half_float


@pytest.mark.parametrize(
    ("family", "changes", "complaint"),
    [
        ("deepseek_v3", {"n_shared_experts": 1024, "moe_intermediate_size": 2**18}, "wider than"),
        ("lfm2", {"block_ff_dim": 2**18, "block_ffn_dim_multiplier": 64}, "with a size of"),
    ],
)
def test_settings_that_give_no_sound_mlp_are_refused(edited, family, changes, complaint):
    result = run("plan", edited(family, **changes))
    assert result.returncode == 1 and complaint in result.stderr


def test_lfm3_takes_either_name_of_its_epsilon(edited):
    assert scores(edited("lfm3", norm_eps=..., rms_norm_eps=1e-2)) == scores(MODELS / "lfm3")


def test_kimi_k25_loads_as_transformers_saves_it(edited):
    inner = json.loads((MODELS / "deepseek_v2/config.json").read_text())
    outer = dict.fromkeys(inner, ...) | {"model_type": "kimi_k25", "tie_word_embeddings": False}
    folder = edited("deepseek_v2", **outer, text_config=inner)
    weights = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(weights[:8], "little")
    header = weights[8:start].replace(b'"model.layers.', b'"model.blocks.')
    header = header.replace(b'"model.', b'"language_model.model.')
    (folder / "model.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + weights[start:]
    )
    assert scores(folder) == scores(MODELS / "deepseek_v2")


def test_only_a_tied_model_may_lack_an_output_tensor(edited):
    generate = ["--prompt", "Hello", "--max-tokens", 4]
    assert run("generate", edited("qwen2"), *generate).returncode == 0
    result = run("generate", edited("qwen2", tie_word_embeddings=False), *generate)
    assert result.returncode == 1 and "lacks the tensor lm_head.weight" in result.stderr


def test_an_lm_head_of_its_own_is_used_and_planned_whatever_the_config_says(edited, tmp_path):
    # For these weights and this config, transformers warns and gives the untied model's logits.
    variant = MODELS / "variants/llama/own-lm-head"
    folder = edited("llama")
    shutil.copy(variant / "config.json", folder)
    assert scores(folder) == scores(MODELS / "llama")
    untied_bytes = plan(MODELS / "llama")["weights_bytes"]
    (tmp_path / "alone").mkdir()
    shutil.copy(variant / "config.json", tmp_path / "alone")
    assert plan(folder)["weights_bytes"] == untied_bytes > plan(tmp_path / "alone")["weights_bytes"]

    hub = MockHub({path.name: path.read_bytes() for path in folder.iterdir()})
    env = {"HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url}
    generate = ["--prompt", "Hello", "--max-tokens", 12, "--temperature", 0, "--threads", 1]
    try:
        assert run("plan", MODEL, env=env).returncode == 0
        assert not list(tmp_path.glob("home/**/model.safetensors"))
        texts = [run("generate", MODEL, *generate, env=env).stdout for _ in range(2)]
        planned = json.loads(run("plan", MODEL, "--json", env=env).stdout)
        # The kept copy has both tables, and must not pass for a tied model's.
        shutil.rmtree(tmp_path / "home/.cache/huggingface")
        texts.append(run("generate", MODEL, *generate, env=env).stdout)
    finally:
        hub.close()
    assert texts == [run("generate", MODELS / "llama", *generate).stdout] * 3
    assert planned["weights_bytes"] == untied_bytes


def test_damage_to_a_cached_lm_head_does_not_untie_it(edited, tmp_path):
    folder = edited("llama", tie_word_embeddings=True)
    weights = bytearray((folder / "model.safetensors").read_bytes())
    start = 8 + int.from_bytes(weights[:8], "little")
    header = json.loads(weights[8:start])
    lm_head, embedding = (
        slice(*(start + at for at in header[name]["data_offsets"]))
        for name in ("lm_head.weight", "model.embed_tokens.weight")
    )
    weights[lm_head] = weights[embedding]
    (folder / "model.safetensors").write_bytes(weights)

    hub = MockHub({path.name: path.read_bytes() for path in folder.iterdir()})
    env = {"HOME": str(tmp_path / "home"), "HF_ENDPOINT": hub.url, "PLAIT_CACHE": "off"}
    generate = ["generate", MODEL, "--prompt", "Hello", "--max-tokens", 8, "--temperature", 0]
    try:
        sound = run(*generate, env=env)
        (cached,) = tmp_path.glob("home/**/snapshots/*/model.safetensors")
        weights[lm_head.start] ^= 1
        cached.write_bytes(weights)
        damaged = run(*generate, env=env)
    finally:
        hub.close()
    assert "downloaded again" in damaged.stderr and "of its own" not in damaged.stderr
    assert (damaged.returncode, damaged.stdout) == (0, sound.stdout)


@pytest.mark.parametrize("family", ["llama", "granite", "gemma", "olmo2", "gpt2", "gpt_neox"])
def test_a_window_that_only_transformers_cache_applies_is_refused(edited, family):
    # With this key, generate() gives other tokens for each of these, and forward() the same logits.
    folder = edited(family, sliding_window=4)
    result = run("plan", folder)
    assert result.returncode == 1 and "config.json: sliding_window is 4" in result.stderr
    assert run("plan", folder, env=os.environ | {"PLAIT_IGNORE": "sliding_window"}).returncode == 0
    assert run("plan", edited(family, sliding_window=262144)).returncode == 0


def test_an_unknown_setting_is_refused_until_the_user_waives_it(edited):
    folder = edited("llama", attention_chunk_size=8, novel=True)
    result = run("plan", folder)
    assert result.returncode == 1 and "config.json: attention_chunk_size is 8" in result.stderr
    assert 'set PLAIT_IGNORE to "attention_chunk_size,novel"' in result.stderr
    env = os.environ | {"PLAIT_IGNORE": "attention_chunk_size, novel"}
    assert run("plan", folder, env=env).returncode == 0


def test_tensors_that_the_config_leaves_out_are_refused_until_the_user_waives_them(edited):
    command = ["generate", edited("llama", mlp_bias=False), "--prompt", "Hi", "--max-tokens", 1]
    result = run(*command)
    assert result.returncode == 1 and "model.layers.0.mlp.down_proj.bias" in result.stderr
    assert run(*command, env=os.environ | {"PLAIT_IGNORE": "*.mlp.*.bias"}).returncode == 0


def test_fields_in_text_config_come_first(edited):
    inner = json.loads((MODELS / "qwen2/config.json").read_text())
    outer = dict.fromkeys(inner, ...) | {"model_type": "llava", "tie_word_embeddings": False}
    assert scores(edited("qwen2", **outer, text_config=inner)) == scores(MODELS / "qwen2")


def test_both_spellings_of_rope_give_the_same_scores_at_long_positions(edited):
    config = json.loads((MODELS / "llama/config.json").read_text())
    parameters = config["rope_scaling"] | {"rope_theta": config["rope_theta"]}

    def respelled(value):
        return scores(edited("llama", rope_theta=..., rope_scaling=..., rope_parameters=value))

    expected = scores(MODELS / "llama")
    assert respelled(parameters) == expected
    assert respelled({"full_attention": parameters}) == expected
    assert respelled({"rope_theta": config["rope_theta"]})[-100:] != expected[-100:]


def test_an_unknown_rope_type_is_refused(edited):
    result = run("plan", edited("llama", rope_scaling={"rope_type": "spiral"}))
    assert result.returncode == 1
    assert '"spiral", which plait does not support. It supports default' in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_were_saved_on_windows_give_the_same_chat(edited, encoding):
    def chat(folder):
        options = ["--temperature", 0, "--max-tokens", 8, "--threads", 1]
        result = run("chat", folder, *options, stdin=b"Hello\n")
        assert result.returncode == 0, result.stderr
        return result.stdout

    folder = edited("qwen2")
    template = "{% for m in messages %}\n<{{ m.role }}>\n{{ m.content }}\n{% endfor %}\n"
    (folder / "chat_template.jinja").write_text(template)
    clean = chat(folder)
    for path in [*folder.glob("*.json"), *folder.glob("*.jinja")]:
        text = path.read_text()
        if path.suffix == ".json":
            text = json.dumps(json.loads(text), indent="\t", ensure_ascii=False) + "\n\n"
        path.write_text(text, encoding=encoding, newline="\r\n")
    assert chat(folder) == clean != ""
