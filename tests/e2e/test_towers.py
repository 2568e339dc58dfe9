"""Vision towers against transformers, and the files that they are found in."""

import json
import shutil

import pytest
from test_hub import cache_as_another_tool, files_of
from test_model_store import Owner

from harness import MODELS, Server, run
from mock_hub import MODEL, MockHub
from vision_fixtures import (
    EXACT,
    FOLDERS,
    GGUF_FILES,
    VISION,
    check_matches_transformers,
    logprobs_of,
    question,
)

SMOLVLM = VISION / "smolvlm"
TEXT = SMOLVLM / "gguf/tiny-BF16.gguf"
MMPROJ = SMOLVLM / "gguf/mmproj-tiny-BF16.gguf"
OTHER_MMPROJ = VISION / "llava/gguf/mmproj-model-f16.gguf"  # It is as wide, and has another name.
GEMMA_MMPROJ = VISION / "gemma3/gguf/mmproj-tiny-BF16.gguf"
QWEN3_VL, QWEN3_5 = VISION / "qwen3_vl/gguf", VISION / "qwen3_5/gguf"  # They are as wide.
CHAT = "/v1/chat/completions"


def refusal_of_images(server):
    """Also checks that the model still serves text."""
    server.post(CHAT, {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1})
    return server.post(CHAT, question(SMOLVLM), status=400)["error"]["message"]


def folder_of(tmp_path, files):
    for name, source in files.items():
        shutil.copy(source, tmp_path / name)
    return tmp_path / next(iter(files))


def edit_json(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    path.write_text(json.dumps(settings))


@pytest.fixture
def hub():
    mock = MockHub({name: data for name, data in files_of(SMOLVLM).items() if "/" not in name})
    yield mock
    mock.close()


@pytest.fixture
def user(tmp_path, hub):
    return Owner(tmp_path, hub)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)
def test_a_folder_matches_transformers(folder):
    with Server(folder, *EXACT) as server:
        check_matches_transformers(server, folder)


@pytest.mark.parametrize("file", GGUF_FILES, ids=lambda path: path.parents[1].name)
def test_a_gguf_pair_matches_transformers(file):
    with Server(file, *EXACT) as server:
        check_matches_transformers(server, file.parents[1])


@pytest.mark.parametrize(
    "model",
    ["smolvlm", "phi3_v-mlc", "gemma4_unified/gguf/tiny-BF16.gguf", "qwen2_5_vl", "qwen3_vl_moe"],
)
def test_a_converted_model_keeps_its_tower(tmp_path, model):
    result = run("convert", VISION / model, "-o", tmp_path / "out", *EXACT)
    assert result.returncode == 0, result.stderr
    with Server(tmp_path / "out", "--threads", 1) as server:
        check_matches_transformers(server, VISION / model.split("/")[0])


@pytest.mark.parametrize("model", ["qwen3_5", "qwen3_5_moe/gguf/tiny-BF16.gguf"])
def test_an_mtp_head_drafts_after_images_and_changes_nothing(model):
    body = question(VISION / "qwen3_5") | {"max_tokens": 24, "logit_bias": {"70": 100}}
    with Server(VISION / model, *EXACT, "--speculative-mode", "disable") as server:
        alone = logprobs_of(server.post(CHAT, body))
    drafting = ("--speculative-mode", "mtp", "--spec-draft-length", 2, "--prefill-chunk-size", 50)
    with Server(VISION / model, *EXACT, *drafting) as server:
        assert logprobs_of(server.post(CHAT, body)) == alone
        assert server.metrics()["draft_tokens_total"] > 0


def test_a_tower_has_at_least_eight_bits_and_can_be_left_out(tmp_path):
    def bits_of_tower(name, *options):
        result = run("convert", TEXT, "-o", tmp_path / name, "--threads", 1, *options)
        assert result.returncode == 0, result.stderr
        weights = json.loads((tmp_path / name / "plait.json").read_text())["weights"]
        return {each["format"]["bits"] for each in weights if "_tower.encoder" in each["name"]}

    (tmp_path / "text").write_text("A plait of three strands. " * 40)
    assert bits_of_tower("q4", "--quantization", "q4", "--calibrate", tmp_path / "text") == {8, 32}
    assert bits_of_tower("f16", "--quantization", "f16") == {16, 32}
    assert bits_of_tower("blind", "--text-only") == set()
    with Server(tmp_path / "blind", "--threads", 1) as server:
        assert "convert that again" in refusal_of_images(server)


def test_an_adapter_is_merged_into_the_tower_or_else_takes_no_images():
    model, adapter = VISION / "llava", VISION / "llava/lora"
    with Server(model, "--lora", adapter, *EXACT) as server:
        check_matches_transformers(server, adapter)
    with Server(model, "--lora-modules", f"tuned={adapter}", *EXACT) as server:
        check_matches_transformers(server, model)
        reply = server.post(CHAT, question(model) | {"model": "tuned"}, status=400)
        assert "--lora" in reply["error"]["message"]


@pytest.mark.parametrize(
    "files",
    [
        {"model-Q4_K_M.gguf": TEXT, "mmproj-F16.gguf": MMPROJ, "model-Q8_0.gguf": TEXT},
        {"a-1.Q8_0.gguf": TEXT, "A_1.mmproj-bf16.gguf": MMPROJ, "mmproj-F16.gguf": OTHER_MMPROJ},
        {"a.gguf": TEXT, "mmproj-F32.gguf": MMPROJ, "mmproj-Q8_0.gguf": OTHER_MMPROJ},
        {"a.gguf": TEXT, "mmproj-F16.gguf": MMPROJ, "mmproj-F32.gguf": GEMMA_MMPROJ},
        # These are as llama.cpp's converter and Google name them.
        {"A-2B-Instruct-F16.gguf": TEXT, "mmproj-A-Instruct-F16.gguf": MMPROJ, "b.gguf": TEXT},
        {"a-3-4b-it-q4_0.gguf": TEXT, "mmproj-model-f16-4B.gguf": MMPROJ},
        # Only general.name tells which of the two models it belongs to.
        {"a.gguf": TEXT, "b.gguf": TEXT, "mmproj.gguf": MMPROJ, "mmproj-F32.gguf": OTHER_MMPROJ},
    ],
)
def test_the_models_own_mmproj_is_found(tmp_path, files):
    with Server(folder_of(tmp_path, files), *EXACT) as server:
        check_matches_transformers(server, SMOLVLM)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"a.gguf": TEXT, "mmproj-b-F16.gguf": MMPROJ}, "--mmproj"),
        ({"a.gguf": TEXT, "a-2.gguf": TEXT, "mmproj-a-2.gguf": MMPROJ}, "--mmproj"),
        ({"a.gguf": TEXT, "b.gguf": TEXT, "mmproj-F16.gguf": OTHER_MMPROJ}, "--mmproj"),
        ({"a.gguf": TEXT, "mmproj-a.gguf": GEMMA_MMPROJ}, "tower of a gemma3 model"),
    ],
)
def test_another_models_mmproj_is_left_alone(tmp_path, files, reason):
    with Server(folder_of(tmp_path, files), *EXACT) as server:
        assert reason in refusal_of_images(server)


def test_mmproj_names_any_file_and_refuses_a_wrong_one(tmp_path):
    model = folder_of(tmp_path, {"a.gguf": TEXT, "eyes": MMPROJ})
    for name in ("eyes", MMPROJ):
        with Server(model, "--mmproj", name, *EXACT) as server:
            check_matches_transformers(server, SMOLVLM)
    for wrong, mmproj, reason in [
        (MODELS.parent / "gguf/llama.gguf", MMPROJ, "is another model's"),
        (QWEN3_VL / TEXT.name, QWEN3_5 / MMPROJ.name, "another family"),
        (QWEN3_5 / TEXT.name, QWEN3_VL / MMPROJ.name, "another family"),
        (TEXT, VISION / "pixtral/gguf" / MMPROJ.name, "another family"),
        (VISION / "pixtral/gguf" / TEXT.name, MMPROJ, "another family"),
        (model, TEXT, "no mmproj file"),
        (model, "absent.gguf", "absent.gguf"),
        (SMOLVLM, MMPROJ, "is for a GGUF model"),
        (MMPROJ, MMPROJ, "a vision tower alone"),
    ]:
        result = run("plan", wrong, "--mmproj", mmproj)
        assert result.returncode == 1 and reason in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("file", "change", "reason"),
    [
        ("processor_config.json", dict.clear, "no image processor"),
        ("processor_config.json", lambda all: all.update(image_seq_len=5), "from one model"),
        ("config.json", lambda all: all["vision_config"].update(hidden_act="mish"), "hidden_act"),
        ("config.json", lambda all: all["vision_config"].update(num_hidden_layers=3), "layers.2."),
        ("config.json", lambda all: all.update(model_type="aria"), "no vision tower for aria"),
    ],
)
def test_a_tower_that_cannot_run_leaves_the_text_model(tmp_path, file, change, reason):
    edit_json(shutil.copytree(SMOLVLM, tmp_path / "copy") / file, change)
    with Server(tmp_path / "copy", *EXACT) as server:
        assert reason in refusal_of_images(server)


def test_a_tower_whose_weights_differ_from_its_config_is_refused(tmp_path):
    config = shutil.copytree(SMOLVLM, tmp_path / "copy") / "config.json"
    edit_json(config, lambda all: all["vision_config"].update(intermediate_size=21))
    result = run("generate", config.parent, "--prompt", "Hi", *EXACT)
    assert result.returncode == 1 and "fc1" in result.stderr and "--text-only" in result.stderr


# As published, less some notes. The sizes that they leave out are their classes' defaults.
PUBLISHED = {
    "llava-1.5-7b": (
        {
            "model_type": "llava",
            "ignore_index": -100,
            "image_token_index": 32000,
            "text_config": {"max_position_embeddings": 4096, "vocab_size": 32064},
            "vision_config": {"hidden_size": 1024, "intermediate_size": 4096, "image_size": 336}
            | {"num_attention_heads": 16, "num_hidden_layers": 24, "patch_size": 14},
        },
        {"image_processor_type": "CLIPImageProcessor", "crop_size": 336, "size": 336},
        576,
    ),
    "phi-3.5-vision": (
        {
            "model_type": "phi3_v",
            "embd_layer": {"embedding_cls": "image", "hd_transform_order": "sub_glb"},
            "img_processor": {"image_dim_out": 1024, "name": "clip_vision_model"},
            "hidden_size": 3072,
            "intermediate_size": 8192,
            "num_attention_heads": 32,
            "num_hidden_layers": 32,
            "vocab_size": 32064,
            "max_position_embeddings": 131072,
            "rope_scaling": {"type": "su", "long_factor": [2] * 48, "short_factor": [1] * 48},
            "sliding_window": 262144,
        },
        {"image_processor_type": "Phi3VImageProcessor", "num_crops": 4},
        (4 + 1) * 144 + 1 + (4 + 1) * 12,
    ),
    "gemma-3-4b": (
        {
            "model_type": "gemma3",
            "text_config": {"hidden_size": 2560, "intermediate_size": 10240}
            | {"model_type": "gemma3_text", "num_hidden_layers": 34, "sliding_window": 1024},
            "vision_config": {"hidden_size": 1152, "intermediate_size": 4304, "image_size": 896}
            | {"num_attention_heads": 16, "num_hidden_layers": 27, "patch_size": 14},
        },
        {"image_processor_type": "Gemma3ImageProcessor", "size": {"height": 896, "width": 896}},
        256,
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_config_is_planned_with_its_tower(tmp_path, name):
    config, processor, tokens = PUBLISHED[name]
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    result = run("plan", tmp_path, "--json", "--device", "cpu", "--memory-limit", "12GiB")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["max_image_tokens"] == tokens


def test_a_tower_changes_no_bit_of_a_texts_answer():
    body = question(SMOLVLM) | {"messages": [{"role": "user", "content": "What is a plait?"}]}
    answers = []
    for options in ([], ["--text-only"]):
        with Server(VISION / "gemma3", "--threads", 1, *options) as server:
            answers.append(logprobs_of(server.post(CHAT, body)))
    assert answers[0] == answers[1]


def test_a_benchmark_loads_no_tower():
    result = run("bench", SMOLVLM, "--prompt-tokens", 4, "--new-tokens", 2, "--threads", 1)
    assert result.returncode == 0 and "vision tower" not in result.stderr, result.stderr


def test_a_batch_job_knows_its_tower(tmp_path):
    lines, records = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    lines.write_text(json.dumps({"custom_id": "a", "prompt": "Hi", "max_tokens": 1}) + "\n")
    model = shutil.copy(TEXT, tmp_path)
    job = ("generate", model, "--input", lines, "--output", records, "--threads", 1)
    for options in ([], ["--mmproj", MMPROJ]):  # A job that began without one goes on.
        assert run(*job, *options).returncode == 0
    records.unlink()
    assert run(*job, "--mmproj", MMPROJ).returncode == 0
    assert "vision tower" in run(*job, "--mmproj", OTHER_MMPROJ).stderr


def test_a_copy_that_was_kept_without_the_tower_gains_one(user, hub):
    user.plait("pull", MODEL, "--text-only", "--quantization", "f32")
    assert "processor_config.json" not in hub.downloads()
    with user.serve(MODEL, "--quantization", "f32") as server:
        check_matches_transformers(server, SMOLVLM)
    assert hub.downloads() == ["processor_config.json"]
    assert user.models()[MODEL]["quantizations"] == ["f32", "tower-f32"]

    [kept] = user.home.glob(".cache/plait/converted/*tower*/plait.safetensors")
    kept.write_bytes(kept.read_bytes()[:-64] + bytes(range(64)))
    with user.serve(MODEL, "--quantization", "f32") as server:
        check_matches_transformers(server, SMOLVLM)
        assert "made again" in server.log
    assert hub.seen == []
    user.plait("rm", MODEL)
    assert user.bytes_on_disk() == 0


@pytest.mark.parametrize("lists", [True, False])
def test_the_hubs_mmproj_is_pulled_and_goes_with_the_last_type(user, hub, lists):
    text, tower = TEXT.read_bytes(), MMPROJ.read_bytes()
    types = {"tiny-Q4_K_M.gguf": text, "tiny-Q8_0.gguf": text + bytes(32)}
    hub.publish(types | {"mmproj-F16.gguf": tower, "mmproj-Q8_0.gguf": OTHER_MMPROJ.read_bytes()})
    hub.lists = lists
    for kind in ("Q4_K_M", "Q8_0"):
        user.plait("pull", f"{MODEL}:{kind}")
    sizes = [model["downloaded_bytes"] for model in user.models().values()]
    assert sum(sizes) == 2 * len(text) + 32 + len(tower)
    user.plait("rm", f"{MODEL}:Q4_K_M")
    hub.seen.clear()
    with user.serve(f"{MODEL}:Q8_0", "--quantization", "f32") as server:
        check_matches_transformers(server, SMOLVLM)
    assert hub.seen == []
    user.plait("rm", f"{MODEL}:Q8_0")
    assert user.bytes_on_disk() == 0


def test_a_repository_with_a_folder_for_each_model_gives_each_its_own_mmproj(user, hub):
    files = {"a/model.gguf": TEXT, "a/mmproj.gguf": OTHER_MMPROJ}
    files |= {"b/model.gguf": TEXT, "b/mmproj-Q8_0.gguf": MMPROJ}
    hub.publish({name: path.read_bytes() for name, path in files.items()})
    with user.serve(f"{MODEL}:b/model.gguf", "--quantization", "f32") as server:
        check_matches_transformers(server, SMOLVLM)
        assert "b/mmproj-Q8_0.gguf" in server.log


def test_a_gguf_file_that_another_tool_cached_runs_with_the_hub_down_and_no_warning(user, hub):
    hub.publish({"tiny-Q4_K_M.gguf": (MODELS.parent / "gguf/llama.gguf").read_bytes()})
    cache_as_another_tool(user, hub, hub.files)
    hub.down = True
    assert "did not load" not in user.plait("plan", f"{MODEL}:Q4_K_M")
