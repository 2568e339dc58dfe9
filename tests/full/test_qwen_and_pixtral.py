"""What the tiny fixtures of Qwen's towers and Pixtral's leave out: the published sizes of heads,
MLPs, patches and windows, the published chat templates, and the plans of whole models."""

import base64
import io
import json

import pytest
import skimage.data
import torch
import transformers
from PIL import Image

from harness import SHARED_DATA, Server, run
from vision_fixtures import EXACT, VISION, logprobs_of

QWEN_TEMPLATE = SHARED_DATA / "chat-templates/Qwen3.5-4B.jinja"
SMALL_TEMPLATE = SHARED_DATA / "chat-templates/Mistral-Small-3.2-24B-Instruct-2506.jinja"
MINISTRAL_TEMPLATE = (
    SHARED_DATA / "more-chat-templates/mistralai-Ministral-3-14B-Reasoning-2512.jinja"
)
QWEN2_5 = {"hidden_size": 160, "intermediate_size": 3420, "patch_size": 14, "window_size": 112}
QWEN3 = {"hidden_size": 144, "intermediate_size": 4304, "patch_size": 16}
QWEN3["num_position_embeddings"] = 2304
PIXTRAL = {"hidden_size": 128, "patch_size": 14, "image_size": 1540}


def write_model(folder, name, sizes, template):
    """The fixture's model with these sizes in its tower, saved as transformers saves it."""
    settings = json.loads((VISION / name / "config.json").read_text())
    settings["vision_config"] |= {"num_heads": 2} | sizes
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**settings)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    for parameter in model.parameters():
        if parameter.dim() > 1:
            inputs = parameter.shape[-1] if parameter.dim() < 4 else parameter[0].numel()
            parameter.data.normal_(0, 1.5 / inputs**0.5)
    model.save_pretrained(folder)
    processor = transformers.AutoProcessor.from_pretrained(VISION / name)
    processor.chat_template = template.read_text()
    processor.tokenizer.bos_token = "<|endoftext|>"
    images = processor.image_processor
    images.patch_size = sizes["patch_size"]
    if name == "mistral3":
        processor.patch_size, images.size = images.patch_size, {"longest_edge": 1540}
    else:
        images.size = {"shortest_edge": 3136, "longest_edge": 12845056}
    processor.save_pretrained(folder)
    return model, transformers.AutoProcessor.from_pretrained(folder)


def image_part(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


@pytest.mark.parametrize(
    ("name", "sizes", "template"),
    [
        ("qwen2_5_vl", QWEN2_5, QWEN_TEMPLATE),
        ("qwen3_vl_moe", QWEN3, QWEN_TEMPLATE),
        ("qwen3_5", QWEN3, QWEN_TEMPLATE),
        ("mistral3", PIXTRAL, SMALL_TEMPLATE),
        ("mistral3", PIXTRAL, MINISTRAL_TEMPLATE),
    ],
    ids=["qwen2_5_vl", "qwen3_vl_moe", "qwen3_5", "mistral_small", "ministral"],
)
def test_published_sizes_and_templates_match_transformers(tmp_path, name, sizes, template):
    model, processor = write_model(tmp_path, name, sizes, template)
    photograph = Image.fromarray(skimage.data.chelsea())
    images = [photograph.crop((100, 50, 390, 211)), photograph.crop((0, 0, 95, 260))]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image_part(images[0]), {"type": "text", "text": "What?"}]},
        {"role": "assistant", "content": "A cat."},
        {"role": "user", "content": [{"type": "text", "text": "And?"}, image_part(images[1])]},
    ]
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=text, images=images, return_tensors="pt")
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    steps = model.generate(**inputs, max_new_tokens=4, **options).logits
    expected = torch.cat(steps).log_softmax(-1).topk(5).values.tolist()

    body = {"messages": messages, "max_tokens": 4, "temperature": 0}
    with Server(tmp_path, *EXACT) as server:
        assert server.post("/tokenize", body)["tokens"] == inputs["input_ids"][0].tolist()
        reply = server.post("/v1/chat/completions", body | {"logprobs": True, "top_logprobs": 5})
    assert logprobs_of(reply) == [pytest.approx(step, abs=2e-4) for step in expected]


def text_sizes(hidden, inner, layers, heads, kv_heads, **more):
    keys = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
    return dict(zip(keys.split(), (hidden, inner, layers, heads, kv_heads), strict=True)) | more


# What the towers leave out here is transformers' default.
PUBLISHED = {
    "Qwen2-VL-2B": text_sizes(1536, 8960, 28, 12, 2, vocab_size=151936, model_type="qwen2_vl")
    | {"vision_config": {"hidden_size": 1536}, "tie_word_embeddings": True},
    "Qwen2.5-VL-7B": text_sizes(3584, 18944, 28, 28, 4, model_type="qwen2_5_vl")
    | {"rope_scaling": {"type": "mrope", "mrope_section": [16, 24, 24]}}
    | {"vision_config": {"hidden_size": 1280, "in_chans": 3, "spatial_patch_size": 14}},
    "Qwen3-VL-8B": {"model_type": "qwen3_vl", "text_config": text_sizes(4096, 12288, 36, 32, 8)}
    | {"vision_config": {"out_hidden_size": 4096}},
    "Qwen3.5-9B": {"model_type": "qwen3_5", "text_config": text_sizes(4096, 12288, 32, 16, 4)}
    | {"vision_config": {"out_hidden_size": 4096}},
    "Mistral-Small-3.1": {
        "model_type": "mistral3",
        "text_config": text_sizes(5120, 32768, 40, 32, 8, model_type="mistral", head_dim=128)
        | {"vocab_size": 131072, "sliding_window": None},
        "vision_config": {"model_type": "pixtral", "patch_size": 14, "hidden_act": "silu"},
    },
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_models_tower_adds_under_two_gibibytes_to_its_plan(tmp_path, name):
    edge = 16777216 if name.startswith("Qwen") else 1540
    (tmp_path / "config.json").write_text(json.dumps(PUBLISHED[name]))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"size": {"longest_edge": edge}}))
    options = ("--json", "--memory-limit", "24GiB", "--max-total-sequence-length", 8192)
    results = [run("plan", tmp_path, *options, *more) for more in ([], ["--text-only"])]
    assert [result.returncode for result in results] == [0, 0], results[0].stderr
    seeing, blind = (json.loads(result.stdout) for result in results)
    assert seeing["max_image_tokens"] > 3000
    assert seeing["total_bytes"] - blind["total_bytes"] < 2 * 2**30
