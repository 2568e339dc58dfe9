"""Prefill and decode against llama.cpp, in alternating runs on the same 4-bit 1B shape."""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from peer import Peer
from random_model import hugging_face_folder, write_gguf
from workspace import WORK, plait_json

SHAPE = "llama-3.2-1b"
PROMPT_TOKENS = 512
NEW_TOKENS = 64
WORKLOADS = {
    "prefill": ("-p", str(PROMPT_TOKENS), "-n", "0"),
    # From an empty context, which is a little easier than plait's, after the prompt.
    "decode": ("-p", "0", "-n", str(NEW_TOKENS)),
}


def quantized_gguf(peer: Peer) -> Path:
    path = WORK / f"{SHAPE}-Q4_0.gguf"
    if not path.exists():
        source, partial = path.with_suffix(".f16"), path.with_suffix(".partial")
        write_gguf(SHAPE, source)
        peer.quantize(source, partial, "Q4_0")
        source.unlink()
        partial.rename(path)
    return path


def summary(speeds: list[float]) -> str:
    return f"{statistics.median(speeds):.1f} ({min(speeds):.1f} to {max(speeds):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    folder = hugging_face_folder(SHAPE, WORK)
    peer = Peer.build(WORK)
    gguf = quantized_gguf(peer)
    ours: dict[str, list[float]] = defaultdict(list)
    theirs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for index in range(options.rounds):
        print(f"round {index + 1} of {options.rounds}", file=sys.stderr)
        sizes = ("--prompt-tokens", PROMPT_TOKENS, "--new-tokens", NEW_TOKENS, "--repeats", 1)
        engine = ("--quantization", "q4")
        result = plait_json("bench", folder, *sizes, *engine, "--threads", options.threads)
        for work, arguments in WORKLOADS.items():
            ours[work].append(result[f"{work}_tokens_per_second"])
            for flash_attention in ("0", "1"):
                settings = ("-t", str(options.threads), "-fa", flash_attention)
                theirs[work][flash_attention].append(peer.speed(gguf, *arguments, *settings))

    print(f"{result['device']}. Tokens/s: median (least to most) of {options.rounds} runs.\n")
    print("| Work | plait | llama.cpp at its best | Ratio |\n|---|---|---|---|")
    for work in WORKLOADS:
        best = max(theirs[work].values(), key=statistics.median)
        ratio = statistics.median(ours[work]) / statistics.median(best)
        print(f"| {work} | {summary(ours[work])} | {summary(best)} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
