"""Runs the peers on a test of the comparison, and finds their best settings for it."""

import itertools
import subprocess
import sys
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.error import HTTPError

from compare_table import CLIENTS, DEPTH, NEW_TOKENS, PROMPT_TOKENS, TESTS, Speeds
from peer import IK_LLAMA_CPP, LLAMA_CPP, Peer
from servers import Server, Workload, peer_server
from workspace import WORK, read_json, write_json

# Each is tried on top of the best so far. The KV cache stays at f16, as plait's does.
OPTIONS = {
    IK_LLAMA_CPP: {
        "prefill": ("-rtr 1", "-mqkv 1 -muge 1"),
        "decode": ("-rtr 1", "-fa 0"),
        "clients": ("-rtr",),
        "depth": ("-rtr",),
    },
    LLAMA_CPP: {
        "prefill": ("-fa off",),
        "decode": ("-fa off",),
        "clients": ("-fa off", "--kv-unified"),
        "depth": ("-fa off",),
    },
}
# Its flash attention aborts when a batch has several sequences.
NEEDED = {(IK_LLAMA_CPP, "clients"): "-fa off"}
HOPELESS = 0.65  # No option is tried on an engine whose defaults give this share of the best.
CLOSE = 0.9  # An engine that a trial puts this close to the best is measured too.
TRIAL_DEPTH = DEPTH // 4


@dataclass(frozen=True)
class Setting:
    peer: Peer
    flags: str

    def __str__(self) -> str:
        return f"{self.peer.source.engine} {self.flags}"


def served_speeds(server: Server, test: str, depth: int = DEPTH) -> Generator[Speeds, None, None]:
    """The figures of one run after another. No two have the same prompts, but for their context."""
    if test == "clients":
        for seed in itertools.count(1):
            yield {"clients": server.measure(CLIENTS, seed)["tokens_per_second"]}
    context = [32 + index * index % 223 for index in range(depth)]
    # ik_llama.cpp fails a request now and then, since random tokens can be ill-formed UTF-8.
    with suppress(HTTPError):
        server.seconds_for([*context, 32], 1)
    for first in range(33, 255, 2):
        with suppress(HTTPError):
            decode = server.seconds_for([*context, first], NEW_TOKENS)
            prefill = server.seconds_for([*context, first + 1, *context[1:PROMPT_TOKENS]], 1)
            yield {"deep_prefill": PROMPT_TOKENS / prefill, "deep_decode": NEW_TOKENS / decode}


def peer_speeds(
    setting: Setting, model: Path, test: str, *, is_trial: bool = False
) -> Generator[Speeds, None, None]:
    peer, flags = setting.peer, setting.flags
    while test == "prefill":
        yield {test: peer.speed(model, f"-p {PROMPT_TOKENS} -n 0 -r {2 - is_trial} {flags}")}
    while test == "decode":
        yield {test: peer.speed(model, f"-p 0 -n {NEW_TOKENS} -r 2 {flags}")}
    while test == "clients":  # A server's slots keep their tokens, which would slow a second run.
        with peer_server(peer, model, CLIENTS, flags) as server:
            speeds = next(served_speeds(server, test))
        yield speeds
    depth = TRIAL_DEPTH if is_trial else DEPTH
    with peer_server(peer, model, Workload(depth + PROMPT_TOKENS, NEW_TOKENS), flags) as server:
        yield from served_speeds(server, test, depth)


def _trial(setting: Setting, model: Path, test: str) -> Speeds:
    """Its result is kept in the work folder, so it runs once."""
    path = WORK / "results" / f"trials-{setting.peer.source.version}.json"
    trials, key = read_json(path), f"{model.stem} {test} {setting}"
    if key not in trials:
        try:
            with closing(peer_speeds(setting, model, test, is_trial=True)) as runs:
                trials[key] = next(runs)
        except subprocess.CalledProcessError:  # The load test has said how the server failed.
            trials[key] = dict.fromkeys(TESTS[test], 0)
        print(f"trial of {key}: {[round(each) for each in trials[key].values()]}", file=sys.stderr)
        write_json(path, trials)
    speeds: Speeds = trials[key]
    return speeds


def best_settings(peers: Sequence[Peer], model: Path, test: str, threads: int) -> list[Setting]:
    """The settings that may be the fastest on some row of the test."""
    found: list[Setting] = []
    for row in TESTS[test]:
        speeds: dict[Setting, float] = {}
        for peer in peers:
            best = Setting(peer, f"-t {threads} {NEEDED.get((peer.source, test), '')}".strip())
            speed = _trial(best, model, test)[row]
            if speed < HOPELESS * max(speeds.values(), default=0):
                continue
            for option in OPTIONS[peer.source][test]:
                other = replace(best, flags=f"{best.flags} {option}")
                if (tried := _trial(other, model, test)[row]) > speed:
                    best, speed = other, tried
            speeds[best] = speed
        found += [each for each, speed in speeds.items() if speed >= CLOSE * max(speeds.values())]
    # Repacking gains less in decode than a trial's noise, so it is measured whatever that says.
    repacking = [
        Setting(each, f"-t {threads} -rtr 1") for each in peers if each.source != LLAMA_CPP
    ]
    return list(dict.fromkeys(found + repacking if test == "decode" else found))
