"""plait against llama.cpp at its best, in alternating runs on the same GGUF files.

Each round is saved as it ends. The same binary and threads go on from where they stopped.
"""

import argparse
import hashlib
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from compare_table import DEPTH, ROWS, summarize, tables
from peer import LLAMA_CPP, Peer
from peer_runs import best_flags, peer_speeds, trial_model
from random_gguf import random_gguf
from random_model import SHAPES
from real_gguf import real_gguf
from servers import Server, plait_server
from workspace import CORES, PLAIT, WORK, plait_json, read_json, write_json

REAL_MODELS = {"smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct"}
KINDS = ("Q4_0", "Q4_K_M", "Q8_0")
MODELS = [*(f"llama-3.2-1b:{kind}" for kind in KINDS), "qwen2.5-0.5b:Q4_0", "smollm2-360m:Q4_K_M"]


def model_file(peer: Peer, model: str) -> Path:
    shape, kind = model.split(":")
    if shape in REAL_MODELS:
        return real_gguf(peer, REAL_MODELS[shape], kind)
    return random_gguf(peer, shape, SHAPES[shape], kind)


def decode_in_process(file: Path, threads: int) -> dict[str, float]:
    """Not through the server, because the bandwidth has to be measured in the same run."""
    work = ROWS["decode"].work
    sizes = ("--prompt-tokens", work.prompt_tokens, "--new-tokens", work.new_tokens)
    options = ("--step-tokens", "1,4", "--repeats", 1, "--threads", threads)
    result = plait_json("bench", file, *sizes, *options)
    one, four = result["steps"]
    return {
        "plait": result["decode_tokens_per_second"],
        "share_of_read_bandwidth": result["decode_share_of_read_bandwidth"] or 0,
        "step_of_4": four["seconds"] / one["seconds"],
        "read_bytes_per_second": result["read_bytes_per_second"],
        "integer_ops_per_second": result["integer_ops_per_second"],
    }


def served_speed(server: Server, name: str, seed: int) -> float:
    work = ROWS[name].work
    if name == "depth":  # The same prompt each time, so that only the first round prefills it.
        return float(1 / server.measure(work, seed=1)["seconds_per_token"]["p50"])
    result = server.measure(work, seed)
    if name == "prefill":
        return float(work.prompt_tokens / result["first_token_seconds"]["p50"])
    return float(result["tokens_per_second"])


class Comparison:
    def __init__(self, peer: Peer, threads: int, *, afresh: bool) -> None:
        self.peer, self.threads = peer, threads
        build = hashlib.sha256(PLAIT.read_bytes()).hexdigest()[:12]
        self.path = WORK / "results" / f"compare-{build}-{LLAMA_CPP.version}-{threads}.json"
        self.saved = {} if afresh else read_json(self.path)

    def rounds(self, model: str, name: str) -> list[Any]:
        rounds: list[Any] = self.saved.setdefault(model, {}).setdefault(name, [])
        return rounds

    def measure(self, model: str, names: list[str], rounds: int) -> None:
        names = [name for name in names if len(self.rounds(model, name)) < rounds]
        with ExitStack() as stack:
            server = None
            for name in names:
                file = model_file(self.peer, model)
                if name != "decode" and server is None:
                    options = ("--threads", self.threads, "--speculative-mode", "disable")
                    room = ("--max-total-sequence-length", 2 * DEPTH)
                    server = stack.enter_context(plait_server(file, *options, *room))
                    server.warm_up(ROWS["clients"].work)
                self.measure_row(model, name, rounds, file, None if name == "decode" else server)

    def measure_row(
        self, model: str, name: str, rounds: int, file: Path, server: Server | None
    ) -> None:
        flags = best_flags(self.peer, model.split(":")[0], name, self.threads)
        done = self.rounds(model, name)
        first_seed = 1000 * (1 + list(ROWS).index(name))  # No two runs have the same prompts.
        seeds = range(first_seed + len(done), first_seed + rounds)
        with closing(peer_speeds(self.peer, file, ROWS[name], flags, seeds)) as theirs:
            for seed in seeds:
                start = time.monotonic()
                if server:
                    ours = {"plait": served_speed(server, name, seed)}
                else:
                    ours = decode_in_process(file, self.threads)
                done.append({**ours, "peer": next(theirs), "peer_flags": flags})
                write_json(self.path, self.saved)
                speeds = f"{ours['plait']:.1f} against {done[-1]['peer']:.1f}"
                taken = time.monotonic() - start
                print(f"{model} {name}: {speeds}, in {taken:.0f} s", file=sys.stderr)


def report(comparison: Comparison, rows: dict[str, list[str]], output: Path) -> None:
    lines = [
        summarize(model, name, comparison.rounds(model, name))
        for model, names in rows.items()
        for name in names
    ]
    devices = subprocess.run([PLAIT, "devices"], check=True, capture_output=True, text=True).stdout
    setup = {"devices": devices.strip(), "threads": comparison.threads, "peer": LLAMA_CPP.version}
    counts = sorted({len(line["rounds"]) for line in lines})
    text = f"Tokens/s on {comparison.threads} threads: the median and the range "
    text += f"of {' or '.join(map(str, counts))} runs.\n\n"
    text += f"{tables(lines)}\n"
    write_json(output.with_name(f"{output.name}.json"), {**setup, "lines": lines})
    output.with_name(f"{output.name}.md").write_text(text)
    print(text, end="")
    print(f"Written to {output}.md and .json", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        default=MODELS,
        metavar="SHAPE:TYPE",
        help=f"default: {' '.join(MODELS)}",
    )
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--prepare", action="store_true", help="only make the model files")
    parser.add_argument("--afresh", action="store_true", help="drop this binary's saved rounds")
    parser.add_argument(
        "--output",
        type=Path,
        default=WORK / "results" / "compare",
        help="gets .md and .json added (default: %(default)s)",
    )
    options = parser.parse_args()
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    rows = {}
    for model in options.models:
        shape, _, kind = model.partition(":")
        if shape not in SHAPES or kind not in KINDS:
            parser.error(f"a model is one of {list(SHAPES)}, a colon, and one of {list(KINDS)}")
        rows[model] = [name for name in options.rows if ROWS[name].shape in (None, shape)]

    peer = Peer.build(WORK)
    for model in rows:
        print(model_file(peer, model), file=sys.stderr)
        trial_model(peer, model.split(":")[0])
    if options.prepare:
        return
    comparison = Comparison(peer, options.threads, afresh=options.afresh)
    for model, names in rows.items():
        comparison.measure(model, names, options.rounds)
    report(comparison, rows, options.output)


if __name__ == "__main__":
    main()
