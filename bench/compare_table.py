"""The rows of the comparison with llama.cpp, their targets, and the table of results."""

import statistics
from dataclasses import dataclass
from typing import Any

from peer import BenchTest
from servers import Workload
from workspace import markdown_table

NEW_TOKENS = 48
DEPTH = 4096
BANDWIDTH_TARGET = 0.85  # A decode that reaches this share needs no ratio.
STEP_TARGET = 1.7


@dataclass(frozen=True)
class Row:
    title: str
    target_4_bits: float
    target_8_bits: float
    work: Workload
    peer_test: BenchTest | None = None  # Without one, llama-server does `work`.
    shape: str | None = None  # The only one that the row is for.


# The first token of an answer belongs to the prefill, so decoding takes one more.
ROWS = {
    "prefill": Row("Prefill of 512 tokens", 1.7, 1.3, Workload(512, 1), BenchTest(512, True)),
    "decode": Row("Decode, one stream", 1.2, 1.05, Workload(1, NEW_TOKENS), BenchTest(NEW_TOKENS)),
    "clients": Row("16 clients, 16 in, 48 out", 2.2, 1.5, Workload(16, NEW_TOKENS, clients=16)),
    "samples": Row("`n=16`, 512 in, 48 out", 2.6, 1.8, Workload(512, NEW_TOKENS, n=16)),
    "depth": Row(
        "Decode at a depth of 4,096",
        1.8,
        1.4,
        Workload(DEPTH, NEW_TOKENS + 1),
        BenchTest(NEW_TOKENS, depth=DEPTH),
        shape="qwen2.5-0.5b",
    ),
}


def _spread(rounds: list[Any], key: str) -> dict[str, float]:
    values = [figures[key] for figures in rounds]
    return {"median": statistics.median(values), "least": min(values), "most": max(values)}


def judge(model: str, name: str, rounds: list[Any]) -> list[dict[str, Any]]:
    """The table's lines for a row. The rounds of decode also give the cost of a step."""
    row = ROWS[name]
    ours, theirs = _spread(rounds, "plait"), _spread(rounds, "peer")
    ratio = ours["median"] / theirs["median"]
    target = row.target_8_bits if model.endswith("Q8_0") else row.target_4_bits
    line: dict[str, Any] = {"model": model, "work": row.title, "plait": ours, "peer": theirs}
    line |= {"ratio": ratio, "target": target, "met": ratio >= target, "rounds": rounds}
    if name != "decode":
        return [line]
    share = _spread(rounds, "share_of_read_bandwidth")["median"]
    line |= {"share_of_read_bandwidth": share, "met": line["met"] or share >= BANDWIDTH_TARGET}
    cost = _spread(rounds, "step_of_4")
    step = {"model": model, "work": "A step of 4 tokens, in steps of one", "plait": cost}
    return [line, step | {"target": STEP_TARGET, "met": cost["median"] <= STEP_TARGET}]


def _cells(line: dict[str, Any]) -> list[str]:
    def spread(figures: dict[str, float], digits: int) -> str:
        median, least, most = (f"{figures[key]:.{digits}f}" for key in ("median", "least", "most"))
        return f"{median} ({least} to {most})"

    if "peer" in line:
        ratio, target = f"{line['ratio']:.2f}x", f"{line['target']}x"
        if "share_of_read_bandwidth" in line:
            ratio += f", {line['share_of_read_bandwidth']:.0%} of bandwidth"
            target += f" or {BANDWIDTH_TARGET:.0%}"
        figures = [spread(line["plait"], 1), spread(line["peer"], 1), ratio, target]
    else:
        figures = [spread(line["plait"], 2), "", "", f"{line['target']} at most"]
    return [line["model"], line["work"], *figures, "met" if line["met"] else "**missed**"]


def table(lines: list[dict[str, Any]]) -> str:
    header = ("Model", "Work", "plait", "llama.cpp", "Ratio", "Target", "Verdict")
    return markdown_table(header, map(_cells, lines))
