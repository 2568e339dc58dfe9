"""Throughput against latency for 1 to 64 clients, on both engines: a table and a plot."""

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare_table import CLIENTS
from peer import Peer
from peer_runs import best_settings
from plot import Axis, Point, plot
from random_gguf import random_gguf
from random_model import SHAPES
from servers import peer_server, plait_server
from workspace import CORES, WORK, markdown_table, write_json

KIND = "Q4_0"
WORKLOAD = replace(CLIENTS, new_tokens=48)
MIN_REQUESTS = 4


def measure(shape: str, client_counts: list[int], threads: int) -> dict[str, list[Any]]:
    peer = Peer.build(WORK)
    file = random_gguf(peer, shape, SHAPES[shape], KIND)
    flags = best_settings([peer], file, "clients", threads)[0].flags
    results: dict[str, list[Any]] = {"plait": [], "llama.cpp": []}
    options = ("--threads", threads, "--speculative-mode", "disable")
    with plait_server(file, *options, "--max-num-sequence", max(client_counts)) as ours:
        ours.warm_up(WORKLOAD)
        for clients in client_counts:
            print(f"{clients} clients", file=sys.stderr)
            each = math.ceil(MIN_REQUESTS / clients)
            work = replace(WORKLOAD, clients=clients, requests_per_client=each)
            results["plait"].append(ours.measure(work, seed=clients))
            # Started for each point, because spare slots slow it down.
            with peer_server(peer, file, work, flags) as theirs:
                results["llama.cpp"].append(theirs.measure(work, seed=clients))
    return results


def cells(engine: str, result: Any) -> list[object]:
    keys = ("first_token_seconds", "seconds_per_token", "request_seconds")
    times = [f"{1000 * result[key]['p50']:,.0f} / {1000 * result[key]['p99']:,.0f}" for key in keys]
    return [engine, result["clients"], f"{result['tokens_per_second']:.1f}", *times]


def point(result: Any) -> Point:
    seconds = result["request_seconds"]["p50"]
    return Point(str(result["clients"]), seconds, result["tokens_per_second"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="qwen2.5-0.5b", choices=SHAPES)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32, 64])
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument(
        "--plot", type=Path, default=WORK / "results" / "load.svg", help="default: %(default)s"
    )
    options = parser.parse_args()
    if min(*options.clients, options.threads) < 1:
        parser.error("--clients and --threads must be at least 1")

    results = measure(options.shape, sorted(set(options.clients)), options.threads)
    write_json(WORK / "results" / "load.json", results)
    times = ("First token", "Each token", "Whole answer")
    header = ["Engine", "Clients", "Tokens/s", *(f"{time}, ms: p50 / p99" for time in times)]
    print(markdown_table(header, (cells(name, run) for name in results for run in results[name])))
    title = f"{options.shape} shape, {KIND}, {options.threads} threads: "
    title += f"{WORKLOAD.prompt_tokens} tokens in, {WORKLOAD.new_tokens} out"
    curves = {engine: list(map(point, runs)) for engine, runs in results.items()}
    latency = Axis("Median seconds for a whole answer", is_log=True)
    speed = Axis("Tokens/s. Each point is a number of clients.", from_zero=True)
    options.plot.write_text(plot(title, latency, speed, curves))
    print(f"Written to {options.plot}", file=sys.stderr)


if __name__ == "__main__":
    main()
