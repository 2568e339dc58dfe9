"""Decode throughput of 16 streams over 8 adapters of rank 16, against the same on the base model.

Usage: bench/run lora [SHAPE [GGUF_KIND [ROUNDS]]]
"""

import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from peer import Peer
from random_gguf import random_gguf
from random_model import SHAPES, write_safetensors
from servers import Server, plait_server
from workspace import WORK

STREAMS, ADAPTERS, RANK, PROMPT_TOKENS, NEW_TOKENS = 16, 8, 16, 16, 64


def adapter_folder(name: str) -> Path:
    """It updates every linear layer. Each adapter loaded from it gets memory of its own."""
    folder = WORK / f"{name}-lora"
    if (folder / "adapter_config.json").exists():
        return folder
    sizes: dict[str, tuple[int, ...]] = {}
    for tensor, size in SHAPES[name].tensors().items():
        if tensor.endswith("_proj.weight"):
            module = f"base_model.model.{tensor.removesuffix('.weight')}"
            sizes[f"{module}.lora_A.weight"] = (RANK, size[1])
            sizes[f"{module}.lora_B.weight"] = (size[0], RANK)
    random = np.random.default_rng(0)
    values = (random.normal(0, 0.02, size).astype(np.float16) for size in sizes.values())
    write_safetensors(folder / "adapter_model.safetensors", sizes, values)
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": "all-linear"}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def tokens_per_second(server: Server, models: list[str], round_number: int) -> float:
    def stream(index: int) -> None:
        prompt = [300 + STREAMS * round_number + index] * PROMPT_TOKENS
        server.complete(prompt, NEW_TOKENS, model=models[index % len(models)])

    with ThreadPoolExecutor(STREAMS) as clients:
        start = time.perf_counter()
        list(clients.map(stream, range(STREAMS)))
        return STREAMS * NEW_TOKENS / (time.perf_counter() - start)


def main(name: str = "llama-3.2-1b", kind: str = "Q4_0", rounds: str = "7") -> None:
    model = random_gguf(Peer.build(WORK), name, SHAPES[name], kind)
    adapters = [f"adapter-{index}" for index in range(ADAPTERS)]
    modules = [f"{adapter}={adapter_folder(name)}" for adapter in adapters]
    options = ["--speculative-mode", "disable", "--lora-modules", *modules]
    with plait_server(model, *options) as server:
        tokens_per_second(server, adapters, 0)
        pairs = [
            [tokens_per_second(server, models, 1 + number) for models in ([""], adapters)]
            for number in range(int(rounds))
        ]
    base, adapted = (statistics.median(column) for column in zip(*pairs, strict=True))
    ratios = sorted(pair[1] / pair[0] for pair in pairs)
    print(
        f"{name} at {kind}: {base:.0f} tokens/s, and {adapted:.0f} with adapters: "
        f"{statistics.median(ratios):.0%} ({ratios[0]:.0%} to {ratios[-1]:.0%})"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
