"""Runs llama.cpp on a row of the comparison, and finds its best settings for it."""

import itertools
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from compare_table import ROWS, Row
from peer import LLAMA_CPP, Peer
from random_gguf import random_gguf
from random_model import SHAPES
from servers import peer_server
from workspace import WORK, read_json, write_json

TRIAL_SECONDS = 1.0  # A setting is tried again until it has had this long.
MAX_TRIAL_RUNS = 5


def peer_speeds(
    peer: Peer, model: Path, row: Row, flags: str, seeds: Sequence[int], *, pause: bool = True
) -> Generator[float, None, None]:
    """Tokens per second, once for each seed, from a model that is loaded once."""
    if row.peer_test:
        yield from peer.speeds(model, row.peer_test, flags, len(seeds), pause=pause)
        return
    with peer_server(peer, model, row.work, flags) as server:
        for seed in seeds:
            yield server.measure(row.work, seed)["tokens_per_second"]


def trial_model(peer: Peer, shape: str) -> Path:
    """The settings act on each layer alike, so two layers rank them, at a tenth of the cost."""
    small = replace(SHAPES[shape], layers=2, vocabulary=8192)
    return random_gguf(peer, f"{shape}-trial", small, "Q4_0")


def _candidates(row: Row) -> list[str]:
    """The KV cache stays at f16, as plait's does."""
    choices = [["-fa on", "-fa off"]]
    if row.peer_test is None:
        choices.append(["--kv-unified", "--no-kv-unified"])
    elif row.peer_test.prefill:
        choices.append(["-ub 512", "-ub 128"])
    return [" ".join(flags) for flags in itertools.product(*choices)]


def _try(peer: Peer, model: Path, row: Row, flags: str) -> float:
    seeds = range(1, MAX_TRIAL_RUNS + 1)
    best, deadline = 0.0, time.monotonic() + TRIAL_SECONDS
    with closing(peer_speeds(peer, model, row, flags, seeds, pause=False)) as speeds:
        for speed in speeds:
            best = max(best, speed)
            if time.monotonic() > deadline:
                break
    return best


def best_flags(peer: Peer, shape: str, row: str, threads: int) -> str:
    """The trial's speeds are kept in the work folder, so it runs once."""
    path = WORK / "results" / f"trials-{LLAMA_CPP.version}.json"
    trials = read_json(path)
    speeds: dict[str, float] = trials.setdefault(shape, {}).setdefault(row, {})
    candidates = [f"-t {threads} {flags}" for flags in _candidates(ROWS[row])]
    for flags in candidates:
        if flags not in speeds:
            speeds[flags] = _try(peer, trial_model(peer, shape), ROWS[row], flags)
            print(f"trial of {shape} {row}, {flags}: {speeds[flags]:.0f}", file=sys.stderr)
            write_json(path, trials)
    return max(candidates, key=speeds.__getitem__)
