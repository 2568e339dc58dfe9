"""How cost grows with the queue and the context, and how the threads bear a crowded machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from peer import Peer
from random_gguf import random_gguf
from random_model import SHAPES
from servers import Workload, plait_server
from workspace import BUILD, CORES, ROOT, WORK, markdown_table, plait_json

SHAPE = "qwen2.5-0.5b"
TINY_MODEL = ROOT / "tests" / "fixtures" / "models" / "llama"
NOISE = 1.2  # Figures within this factor of each other count as equal.
MAX_SLOWDOWN = 2.5


def verdict(claim: str, holds: bool) -> str:
    return f"\n\n{claim}: {'yes' if holds else '**no**'}."


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def served_costs(running: int, queues: list[int]) -> list[float]:
    """Of a whole server, HTTP included, whose model is tiny so that it hides little."""
    costs: dict[int, list[float]] = {waiting: [] for waiting in queues}
    options = ("--threads", 1, "--speculative-mode", "disable", "--max-num-sequence", running)
    with plait_server(TINY_MODEL, *options) as server:
        for seed, waiting in enumerate(3 * queues):
            clients = running + waiting
            work = Workload(8, 16, clients, requests_per_client=max(1, 2100 // clients))
            before = cpu_seconds(server.pid)
            tokens = server.measure(work, seed)["tokens"]
            costs[waiting].append(1e6 * (cpu_seconds(server.pid) - before) / tokens)
    return [statistics.median(costs[waiting]) for waiting in queues]


def queue() -> str:
    output = subprocess.run([BUILD / "bench" / "queue_bench"], check=True, stdout=subprocess.PIPE)
    results = list(map(json.loads, output.stdout.splitlines()))
    queues = sorted({result["waiting"] for result in results})
    costs: dict[str, list[float]] = {}
    for result in results:
        name = f"The engine without a model, {result['running']} running"
        costs.setdefault(name, []).append(result["microseconds_per_token"])
    costs["The server with a tiny model, 32 running"] = served_costs(32, queues)
    header = ["CPU microseconds per token", *(f"{waiting:,} waiting" for waiting in queues)]
    rows = [[name, *(f"{cost:.2f}" for cost in row)] for name, row in costs.items()]
    is_flat = all(max(row) <= NOISE * row[0] for row in costs.values())
    return markdown_table(header, rows) + verdict("Flat", is_flat)


def context() -> str:
    """Four layers of the shape, since all of them would prefill for minutes."""
    shape = replace(SHAPES[SHAPE], layers=4)
    file = random_gguf(Peer.build(WORK), f"{SHAPE}-4-layers", shape, "Q4_0")
    depths = [1000, 2000, 4000, 8000, 12000, 16000]
    sizes = ("--prompt-tokens", 16, "--new-tokens", 32, "--depths", ",".join(map(str, depths)))
    results = plait_json("bench", file, *sizes, "--repeats", 5)["depths"]
    rows, is_linear = [], True
    for phase in ("prefill", "decode"):
        costs = [1000 / result[f"{phase}_tokens_per_second"] for result in results]
        rows.append([phase, *(f"{cost:.2f}" for cost in costs)])
        # A prefill runs from the depth before, so its mean context is halfway between the two.
        starts = [0, *depths[:-1]] if phase == "prefill" else depths
        contexts = [(start + end) / 2 for start, end in zip(starts, depths, strict=True)]
        slope, intercept = statistics.linear_regression(contexts[:-2], costs[:-2])
        is_linear &= costs[-1] <= NOISE * (intercept + slope * contexts[-1])
    header = [f"ms per token, {shape.layers} layers of {SHAPE}", *(f"{d:,}" for d in depths)]
    claim = "At 16,000 tokens, no dearer than the line through the costs up to 8,000"
    return markdown_table(header, rows) + verdict(claim, is_linear)


def threads() -> str:
    file = random_gguf(Peer.build(WORK), SHAPE, SHAPES[SHAPE], "Q4_0")

    def speeds(count: int) -> list[float]:
        sizes = ("--prompt-tokens", 256, "--new-tokens", 48)
        result = plait_json("bench", file, *sizes, "--threads", count)
        return [result[f"{phase}_tokens_per_second"] for phase in ("prefill", "decode")]

    alone = speeds(CORES)
    results = {f"{CORES} threads": alone, f"{2 * CORES} threads": speeds(2 * CORES)}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            results[f"{CORES} threads and a busy neighbour"] = speeds(CORES)
        finally:
            neighbour.kill()
    pairs = {name: list(zip(row, alone, strict=True)) for name, row in results.items()}
    rows = [
        [name, *(f"{now:.1f} ({now / best:.0%})" for now, best in pairs[name])] for name in pairs
    ]
    holds = all(best <= MAX_SLOWDOWN * now for row in pairs.values() for now, best in row)
    header = (f"Tokens/s of {SHAPE} on {CORES} cores", "Prefill", "Decode")
    return markdown_table(header, rows) + verdict(f"At most {MAX_SLOWDOWN}x slower", holds)


def idle() -> str:
    seconds = 5
    with plait_server(TINY_MODEL, "--threads", CORES) as server:
        server.measure(Workload(64, 16, clients=4), seed=0)
        time.sleep(0.1)  # The threads spin for a moment before they sleep.
        before = cpu_seconds(server.pid)
        time.sleep(seconds)
        used = cpu_seconds(server.pid) - before
    return f"An idle server used {1000 * used:.0f} ms of CPU in {seconds} s."


PARTS = {part.__name__: part for part in (queue, context, threads, idle)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    for name in parser.parse_args().parts:
        print(PARTS[name](), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
