"""The perplexity of llama.cpp's own GGUF files, in plait and in llama.cpp.

Fails if they differ by more than 0.5%.
"""

import argparse
import os
import sys
from pathlib import Path

from peer import Peer
from real_gguf import real_gguf
from workspace import WORK, plait_json

TOLERANCE = 0.005


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, required=True, help="a text, such as wiki.test.raw")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--types", nargs="+", default=["Q8_0", "Q4_K_M", "Q4_0"])
    parser.add_argument("--chunks", type=int, default=32)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    peer = Peer.build(WORK)
    print(f"{options.model}, {options.chunks} windows of 512 tokens.\n")
    print("| File | plait | llama.cpp | Difference |\n|---|---|---|---|")
    worst = 0.0
    for kind in options.types:
        gguf = real_gguf(peer, options.model, kind)
        settings = (
            "--file",
            options.file,
            "--chunks",
            options.chunks,
            "--threads",
            options.threads,
        )
        ours = plait_json("perplexity", gguf, *settings)["perplexity"]["value"]
        theirs = peer.perplexity(gguf, options.file, options.chunks, options.threads)
        print(f"| {kind} | {ours:.4f} | {theirs:.4f} | {ours / theirs - 1:+.2%} |", flush=True)
        worst = max(worst, abs(ours / theirs - 1))
    if worst > TOLERANCE:
        sys.exit(f"The perplexities differ by up to {worst:.2%}, which is over {TOLERANCE:.1%}.")


if __name__ == "__main__":
    main()
