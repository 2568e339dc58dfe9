"""Runs the clients against a server, and judges what it is like afterwards. See scripts/soak."""

import argparse
import asyncio
import os
import statistics
import sys
import time
from pathlib import Path

from harness import BINARY, EMBEDDING_MODELS, MODELS, Server, wait_until
from soak import traffic
from soak.clients import Clients

CONNECTIONS = 256
DISTINCT_REQUESTS_A_MINUTE = 200
MIB = 1 << 20
# The caches must fill in the first third, so a run with fewer answers says nothing of memory.
MIN_ANSWERS_FOR_MEMORY = 30_000
MAX_GROWTH_BYTES = 2 * MIB

SERVED = [MODELS / "llama", "--embedding-model", EMBEDDING_MODELS / "bert"]
ALONE = ["--threads", 1, "--prefix-cache-mode", "disable", "--speculative-mode", "disable"]
CROWDED = [
    *("--threads", 2, "--max-num-sequence", 48, "--prefill-chunk-size", 192),
    *("--max-total-sequence-length", 896, "--max-queue-length", 400),
    *("--additional-models", MODELS / "llama-draft", "--spec-draft-length", 2),
]
# A run in which one of these stays 0 has not tested what it should.
EXERCISED = [
    "preemptions_total",
    "cached_prompt_tokens_total",
    "draft_tokens_accepted_total",
    "requests_aborted_total",
]


async def watch_memory(server: Server, clients: Clients, samples: list[int]) -> None:
    while True:
        await asyncio.sleep(1)
        samples.append(server.memory_bytes("VmRSS"))
        if len(samples) % 60 == 0:
            print(f"{samples[-1] / MIB:.1f} MiB, {dict(clients.tally)}", file=sys.stderr)


async def crowd(server: Server, clients: Clients, minutes: float) -> list[int]:
    """Gives the server's resident memory at each second."""
    samples: list[int] = []
    watcher = asyncio.create_task(watch_memory(server, clients, samples))
    end = time.monotonic() + 60 * minutes
    await asyncio.gather(*(clients.run(seed, end) for seed in range(CONNECTIONS)))
    watcher.cancel()
    return samples


def check_memory_is_flat(samples: list[int]) -> None:
    third = len(samples) // 3
    middle, last = statistics.median(samples[third:-third]), statistics.median(samples[-third:])
    print(
        f"resident memory: {middle / MIB:.1f} MiB in the middle third, {last / MIB:.1f} in the last"
    )
    assert last - middle <= MAX_GROWTH_BYTES, "memory grows"


def open_files(server: Server) -> int:
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def soak(binary: Path, minutes: float, flags: list[str]) -> None:
    os.environ.setdefault("TSAN_OPTIONS", "halt_on_error=1")  # The report then ends the log.
    with Server(*SERVED, *(flags or CROWDED), program=(str(binary),)) as server:
        files_before = open_files(server)
        clients = Clients(server.port, int(DISTINCT_REQUESTS_A_MINUTE * minutes) + 1)
        samples = asyncio.run(crowd(server, clients, minutes))
        server.wait_until_idle()
        wait_until(lambda: open_files(server) == files_before)
        metrics = server.metrics()

    totals = {name: int(value) for name, value in metrics.items() if name.endswith("_total")}
    for name, count in [*sorted(clients.tally.items()), *totals.items()]:
        print(f"{name}: {count:,}")
    print("no 5xx and no hang, and no request, page or connection is left")
    assert flags or all(totals[name] for name in EXERCISED), "the run was too short"

    with Server(*SERVED, *ALONE, program=(str(binary),)) as quiet:
        for number, answer in clients.answers.items():
            path, body = traffic.seeded_request(number)
            assert traffic.answer_in([quiet.post(path, body)]) == answer, f"differs alone: {body}"
    print(f"all answers to {len(clients.answers):,} distinct requests equal their runs alone")

    if clients.tally["status 200"] >= MIN_ANSWERS_FOR_MEMORY:
        check_memory_is_flat(samples)
    else:
        print(f"memory is not judged on under {MIN_ANSWERS_FOR_MEMORY:,} answers")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--binary", type=Path, default=BINARY)
    parser.add_argument("flags", nargs="*", help="after --, the server's sizes and drafter")
    arguments = parser.parse_args()
    soak(arguments.binary.resolve(), arguments.minutes, arguments.flags)
