"""What q4 loses on a real model, beside llama.cpp's Q4_0 and Q4_K_M. plait runs all three."""

import argparse
import sys
from pathlib import Path

import gguf

from fetch_test_data import data_folder
from peer import Peer
from real_gguf import real_gguf
from workspace import WORK, plait_json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--file", type=Path, default=data_folder() / "text/wiki.test.raw")
    parser.add_argument("--chunks", type=int, default=32)
    options = parser.parse_args()
    if not options.file.exists():
        sys.exit(f"There is no {options.file}. Give a text, such as WikiText-2's, with --file.")

    peer = Peer.build(WORK)
    q4 = (options.model, "--quantization", "q4")
    contenders: dict[str, tuple[tuple[object, ...], int]] = {
        "plait q4": (q4, plait_json("plan", *q4)["weights_bytes"])
    }
    for kind in ("Q4_0", "Q4_K_M"):
        path = real_gguf(peer, options.model, kind)
        tensors = gguf.GGUFReader(path).tensors
        contenders[kind] = ((str(path),), sum(tensor.n_bytes for tensor in tensors))
    parameters = sum(tensor.n_elements for tensor in tensors)

    print(f"{options.model} against f32, on {options.chunks} chunks of {options.file.name}.\n")
    print("| Format | Bits per weight | KL divergence | Same top token | Perplexity |")
    print("|---|---|---|---|---|")
    scoring = ("--file", options.file, "--chunks", options.chunks, "--against", options.model)
    losses = {}
    for name, (model, size) in contenders.items():
        result = plait_json("perplexity", *model, *scoring)
        exact, divergence = result["against"], result["against"]["kl_divergence"]
        losses[name] = divergence["value"]
        print(
            f"| {name} | {8 * size / parameters:.2f} "
            f"| {divergence['value']:.4f} ± {divergence['standard_error']:.4f} "
            f"| {exact['same_top_token']:.1%} | {result['perplexity']['value']:.2f} |",
            flush=True,
        )
    print(f"| f32 | 32 | | | {exact['perplexity']['value']:.2f} |")
    if losses["plait q4"] >= losses["Q4_0"] or contenders["plait q4"][1] > contenders["Q4_0"][1]:
        sys.exit("q4 is not better than Q4_0 at no more bits.")


if __name__ == "__main__":
    main()
