"""Real models that see, served by name, against transformers."""

import base64
import io

import pytest
import skimage.data
import torch
import transformers
from PIL import Image

from harness import Server

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
DOCLING = "ibm-granite/granite-docling-258M"
QUESTION = "Describe this image in one sentence."
NEW_TOKENS = 16
# Parts of scikit-image's photographs. They are cut into 4x3, 4x1, 1x4, 4x2 and 2x4 tiles.
CUTS = {
    "chelsea": (0, 0, 451, 300),
    "coffee": (0, 60, 600, 197),
    "rocket": (270, 0, 371, 427),
    "hubble_deep_field": (0, 100, 1000, 487),
    "astronaut": (120, 0, 331, 512),
}


def photograph(name):
    return Image.fromarray(getattr(skimage.data, name)()).crop(CUTS[name])


def ask(server, image, text, kind="PNG", max_tokens=NEW_TOKENS):
    file = io.BytesIO()
    image.save(file, kind)
    url = f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return server.client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": content}],
        max_tokens=max_tokens,
        temperature=0,
        logprobs=True,
    )


def answer_of_transformers(image):
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM)
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    content = [{"type": "image"}, {"type": "text", "text": QUESTION}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    inputs = processor(text=text, images=[image], return_tensors="pt")
    options = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    result = model.generate(**inputs, max_new_tokens=NEW_TOKENS, **options)
    prompt_tokens = inputs["input_ids"].shape[1]
    return {
        "prompt_tokens": prompt_tokens,
        "text": processor.decode(result.sequences[0, prompt_tokens:], skip_special_tokens=True),
        "logprobs": [row.log_softmax(-1).max().item() for row in result.logits],
    }


@pytest.fixture(params=CUTS)
def case(request):
    """An image and its answer, which takes transformers long, and so is kept in pytest's cache."""
    name, cache = request.param, request.config.cache
    key = f"plait/smolvlm-{transformers.__version__}-{name}-{hash((*CUTS[name], NEW_TOKENS))}"
    if cache.get(key, None) is None:
        cache.set(key, answer_of_transformers(photograph(name)))
    return photograph(name), cache.get(key, None)


@pytest.fixture(scope="module")
def exact_server():
    with Server(SMOLVLM, "--quantization", "f32") as server:
        yield server


def test_smolvlm_at_f32_gives_transformers_greedy_text(case, exact_server):
    image, expected = case
    reply = ask(exact_server, image, QUESTION)
    assert reply.usage.prompt_tokens == expected["prompt_tokens"]
    assert reply.choices[0].message.content == expected["text"]
    logprobs = [token.logprob for token in reply.choices[0].logprobs.content]
    assert logprobs == pytest.approx(expected["logprobs"][: len(logprobs)], abs=0.01)


def test_smolvlm_describes_a_photograph():
    with Server(SMOLVLM) as server:
        reply = ask(server, photograph("chelsea"), QUESTION, "JPEG", max_tokens=32)
    assert "cat" in reply.choices[0].message.content.lower()


def test_granite_docling_reads_a_page():
    page = Image.fromarray(skimage.data.page())
    with Server(DOCLING) as server:
        reply = ask(server, page, "Convert this page to docling.", max_tokens=64)
    text = reply.choices[0].message.content
    assert "Region-based segmentation" in text
    assert "markers of the coins" in text
