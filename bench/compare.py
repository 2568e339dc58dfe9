"""plait against the better of ik_llama.cpp and llama.cpp, in alternating runs on the same files.

Each round is saved as it ends. The same binary, kernels and threads go on from where they stopped.
"""

import argparse
import hashlib
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from compare_table import (
    CLIENTS,
    DEPTH,
    IN_PROCESS,
    NEW_TOKENS,
    PROMPT_TOKENS,
    SHALLOW,
    TABLE,
    TESTS,
    Model,
    limits,
    summarize,
    table,
)
from peer import IK_LLAMA_CPP, LLAMA_CPP, Peer
from peer_runs import best_settings, peer_speeds, served_speeds
from random_gguf import random_gguf
from random_model import GGUF_SHAPES
from servers import plait_server
from workspace import CORES, PLAIT, WORK, plait_json, read_json, write_json


def run_in_process(model: Model, file: Path, threads: int) -> dict[str, Any]:
    """Every round has such a run, because it measures the bandwidth and the peak too."""
    sizes = ("--prompt-tokens", PROMPT_TOKENS, "--new-tokens", NEW_TOKENS, "--repeats", 2)
    result = plait_json("bench", file, *sizes, "--step-tokens", "1,4", "--threads", threads)
    one, four = result["steps"]
    return {
        "plait": {  # The peers get the better of two runs too.
            row: max(run[f"{row}_tokens_per_second"] for run in result["runs"])
            for row in IN_PROCESS
        },
        "limits": limits(model.shape, result),
        "step_of_4": four["seconds"] / one["seconds"],
        **{key: result[key] for key in ("read_bytes_per_second", "integer_ops_per_second")},
    }


class Comparison:
    def __init__(self, threads: int, *, afresh: bool) -> None:
        self.llama = Peer.build(WORK)
        self.peers = (Peer.build(WORK, IK_LLAMA_CPP), self.llama)
        self.threads = threads
        devices = subprocess.run([PLAIT, "devices"], check=True, capture_output=True, text=True)
        self.device = devices.stdout.strip()
        kernels = os.environ.get("PLAIT_CPU_KERNELS", "")
        build = hashlib.sha256(PLAIT.read_bytes() + kernels.encode()).hexdigest()[:12]
        self.path = WORK / "results" / f"compare-{build}-{threads}.json"
        self.saved = {} if afresh else read_json(self.path)

    def file(self, model: Model) -> Path:
        name = f"{model.family}-{model.layers}-layers"
        return random_gguf(self.llama, name, model.shape, model.kind)

    def measure(self, model: Model, tests: tuple[str, ...], rounds: int) -> list[Any]:
        done: list[Any] = self.saved.setdefault(f"{model} {' '.join(tests)}", [])
        if len(done) >= rounds:
            return done
        file = self.file(model)
        with ExitStack() as stack:
            theirs = [
                (str(setting), stack.enter_context(closing(peer_speeds(setting, file, test))))
                for test in tests
                for setting in best_settings(self.peers, file, test, self.threads)
            ]
            ours = []
            if served := [test for test in tests if test not in IN_PROCESS]:
                options = ("--threads", self.threads, "--speculative-mode", "disable")
                room = ("--max-total-sequence-length", 2 * DEPTH)
                server = stack.enter_context(plait_server(file, *options, *room))
                server.warm_up(CLIENTS)
                ours = [served_speeds(server, test) for test in served]
            while len(done) < rounds:
                figures = run_in_process(model, file, self.threads)
                figures["peers"] = {}
                for runs in ours:
                    figures["plait"] |= next(runs)
                for name, runs in theirs:
                    figures["peers"].setdefault(name, {}).update(next(runs))
                done.append(figures)
                write_json(self.path, self.saved)
                print(f"{model}: round {len(done)} of {rounds}", file=sys.stderr)
        return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        type=Model.parse,
        default=list(TABLE),
        metavar="SHAPE:TYPE[:LAYERS]",
        help=f"shapes: {' '.join(GGUF_SHAPES)}; default: {' '.join(map(str, TABLE))}",
    )
    parser.add_argument("--tests", nargs="+", choices=TESTS, help="default: those of the table")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--prepare", action="store_true", help="only make files and run trials")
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

    if os.getloadavg()[0] > 1:
        print("The machine is busy, which slows the peers more than plait.", file=sys.stderr)
    comparison = Comparison(options.threads, afresh=options.afresh)
    lines = []
    for model in options.models:
        tests = tuple(options.tests or TABLE.get(model, SHALLOW))
        for test in tests:
            best_settings(comparison.peers, comparison.file(model), test, options.threads)
        if not options.prepare:
            rounds = comparison.measure(model, tests, options.rounds)
            lines += [summarize(model, row, rounds) for test in tests for row in TESTS[test]]
    if options.prepare:
        return
    peers = {source.engine: source.version for source in (IK_LLAMA_CPP, LLAMA_CPP)}
    setup = {"devices": comparison.device, "threads": options.threads, "peers": peers}
    output = options.output
    write_json(output.with_name(f"{output.name}.json"), {**setup, "lines": lines})
    output.with_name(f"{output.name}.md").write_text(f"{table(lines)}\n")
    print(f"Tokens/s with --threads {options.threads}: the median and the range.\n\n{table(lines)}")
    print(f"Written to {output}.md and .json", file=sys.stderr)


if __name__ == "__main__":
    main()
