"""Two ranks of one thread against one process with two threads: speed and memory, on a 1B shape."""

import argparse
import re
import statistics
from pathlib import Path

from peer import Peer
from random_gguf import random_gguf
from random_model import SHAPES
from servers import Server, Workload, plait_server
from workspace import WORK, markdown_table

SHAPE = "llama-3.2-1b"
WORKLOAD = Workload(prompt_tokens=128, new_tokens=24)


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return [pid, *(each for child in children for each in family(child))]


def peak_mib(server: Server) -> float:
    """Measures the largest of the job's processes."""
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in family(server.pid))
    return max(map(int, re.findall(r"VmHWM:\s*(\d+) kB", statuses))) / 1024


def speeds(server: Server, seed: int) -> tuple[float, float]:
    result = server.measure(WORKLOAD, seed)
    prefill = WORKLOAD.prompt_tokens / result["first_token_seconds"]["p50"]
    return prefill, 1 / result["seconds_per_token"]["p50"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help=f"default: {SHAPE} with random Q4_0 weights")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    model = options.model or random_gguf(Peer.build(WORK), SHAPE, SHAPES[SHAPE], "Q4_0")
    common = (model, "--device", "cpu", "--speculative-mode", "disable")
    with (
        plait_server(*common, "--threads", 2) as threads,
        plait_server(*common, "--threads", 1, "--tensor-parallel-shards", 2) as ranks,
    ):
        servers = (threads, ranks)
        for server in servers:
            server.warm_up(WORKLOAD)
        # They take turns, so that a slow spell of the machine hits them alike.
        rounds = [[speeds(each, seed + 1) for each in servers] for seed in range(options.rounds)]
        peaks = [peak_mib(server) for server in servers]

    prefill, decode = (
        [statistics.median(each[side][phase] for each in rounds) for side in (0, 1)]
        for phase in (0, 1)
    )
    figures = {
        "Prompt, tokens/s": prefill,
        "Decode, tokens/s": decode,
        "Peak MiB of a process": peaks,
    }
    rows = [
        (name, f"{one:.1f}", f"{two:.1f}", f"{two / one:.0%}")
        for name, (one, two) in figures.items()
    ]
    print(markdown_table(("", "1 process, 2 threads", "2 ranks, 1 thread each", "Ratio"), rows))


if __name__ == "__main__":
    main()
