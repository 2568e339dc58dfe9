"""The memory plan against the peak resident memory of a server whose KV cache has been filled."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Server, run

MIB = 1 << 20
CLIENTS = 32


def peak_resident_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])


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
        peak = peak_resident_bytes(server)

    print(f"peak {peak / MIB:.1f} MiB, planned {plan['total_bytes'] / MIB:.1f} MiB")
    assert peak <= plan["total_bytes"] <= 1.1 * peak + 64 * MIB
