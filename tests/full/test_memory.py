"""The memory plan against the peak resident memory of a server under pressure."""

import base64
import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from skimage import data

from harness import MODELS, Server, run

MIB = 1 << 20
CLIENTS = 32
VISION = MODELS.parent / "vision"


@pytest.mark.parametrize(
    "options",
    [
        "HuggingFaceTB/SmolLM2-1.7B-Instruct --quantization q4 --max-total-sequence-length 2048",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "HuggingFaceTB/SmolLM2-135M-Instruct --memory-limit 256MiB",
    ],
)
def test_the_peak_is_within_the_plan_and_the_plan_is_close_to_the_peak(options):
    plan = json.loads(run("plan", *options.split(), "--json").stdout)
    # Together the prompts are a little more than the cache holds, and they share nothing.
    prompt_tokens = plan["kv_cache_tokens"] // CLIENTS + 1

    with Server(*options.split()) as server:

        def ask(seed):
            prompt = random.Random(seed).choices(range(100, 40_000), k=prompt_tokens)
            server.complete(prompt, max_tokens=4, ignore_eos=True, top_p=0.9, logprobs=5, echo=True)

        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(ask, range(CLIENTS)))
        peak = server.memory_bytes("VmHWM")

    print(f"peak {peak / MIB:.1f} MiB, planned {plan['total_bytes'] / MIB:.1f} MiB")
    assert peak <= plan["total_bytes"] <= 1.1 * peak + 64 * MIB


def photograph(progressive):
    """A JPEG file of 12 megapixels, with enough grain to be as large as a phone's."""
    scene = np.asarray(Image.fromarray(data.astronaut()).resize((4000, 3000)), np.int16)
    grain = np.random.default_rng(0).integers(-7, 8, (3000, 4000, 1), np.int16)
    file = io.BytesIO()
    pixels = Image.fromarray((scene + grain).clip(0, 255).astype(np.uint8))
    pixels.save(file, "JPEG", quality=95, progressive=progressive)
    return file.getvalue()


@pytest.fixture(scope="module")
def photographs():
    """Sixteen files that differ in a comment, so that no cache serves one for another."""
    kinds = [photograph(progressive) for progressive in (False, True)]
    files = [kinds[number % 4 == 3] for number in range(16)]
    return [
        file[:2] + b"\xff\xfe\x00\x03" + bytes([65 + number]) + file[2:]
        for number, file in enumerate(files)
    ]


@pytest.mark.parametrize(
    "options",
    [
        f"{VISION / 'smolvlm'}",
        f"{VISION / 'gemma3'} --memory-limit 160MiB",
        "HuggingFaceTB/SmolVLM-256M-Instruct --max-image-tokens 64 --memory-limit 640MiB",
    ],
    ids=["tiny", "tiny-and-tight", "real"],
)
def test_sixteen_clients_with_photographs_are_all_served_within_the_plan(options, photographs):
    plan = json.loads(run("plan", *options.split(), "--json").stdout)

    with Server(*options.split()) as server:

        def ask(file):
            url = "data:image/jpeg;base64," + base64.b64encode(file).decode()
            parts = [
                {"type": "image_url", "image_url": {"url": url}},
                {"type": "text", "text": "What is this?"},
            ]
            body = {"messages": [{"role": "user", "content": parts}], "max_tokens": 4}
            server.post("/v1/chat/completions", body)

        with ThreadPoolExecutor(len(photographs)) as clients:
            list(clients.map(ask, photographs))
        peak = server.memory_bytes("VmHWM")
        assert server.metrics()["encoded_images_total"] == len(photographs)

    print(f"{len(photographs[0]) / MIB:.1f} MiB a file, ", end="")
    print(f"peak {peak / MIB:.1f} MiB, planned {plan['total_bytes'] / MIB:.1f} MiB")
    assert peak <= plan["total_bytes"] <= plan["budget_bytes"]


def test_the_samples_of_best_of_cannot_pile_up_without_end():
    body = {"prompt": "Hello", "best_of": 1024, "max_tokens": 400, "ignore_eos": True}
    with Server(MODELS / "llama", "--threads", 1) as server:
        error = server.post("/v1/completions", {**body, "logprobs": 20}, status=400)["error"]
        assert (error["param"], "64.0 MiB" in error["message"]) == ("best_of", True)
        server.wait_until_idle()
