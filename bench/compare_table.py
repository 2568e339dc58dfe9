"""The rows of the comparison with llama.cpp, and the table of results."""

import statistics
from dataclasses import dataclass
from typing import Any

from peer import BenchTest
from servers import Workload
from workspace import markdown_table

NEW_TOKENS = 48
DEPTH = 4096


@dataclass(frozen=True)
class Row:
    title: str
    work: Workload
    peer_test: BenchTest | None = None  # Without one, llama-server does `work`.
    shape: str | None = None  # If it is set, the row is measured only on this shape.


# The first token of an answer belongs to the prefill, so decoding takes one more.
ROWS = {
    "prefill": Row("Prefill of 512 tokens", Workload(512, 1), BenchTest(512, True)),
    "decode": Row("Decode, one stream", Workload(1, NEW_TOKENS), BenchTest(NEW_TOKENS)),
    "clients": Row("16 clients, 16 in, 48 out", Workload(16, NEW_TOKENS, clients=16)),
    "samples": Row("`n=16`, 512 in, 48 out", Workload(512, NEW_TOKENS, n=16)),
    "depth": Row(
        "Decode at a depth of 4,096",
        Workload(DEPTH, NEW_TOKENS + 1),
        BenchTest(NEW_TOKENS, depth=DEPTH),
        shape="qwen2.5-0.5b",
    ),
}


def _spread(rounds: list[Any], key: str) -> dict[str, float]:
    values = [figures[key] for figures in rounds]
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def summarize(model: str, name: str, rounds: list[Any]) -> dict[str, Any]:
    """One line of the table. Decode also gives its bandwidth use and the cost of a wider step."""
    ours, theirs = _spread(rounds, "plait"), _spread(rounds, "peer")
    line: dict[str, Any] = {"model": model, "row": name, "plait": ours, "peer": theirs}
    line |= {"ratio": ours["median"] / theirs["median"], "rounds": rounds}
    if name == "decode":
        line |= {key: _spread(rounds, key) for key in ("share_of_read_bandwidth", "step_of_4")}
    return line


def _cells(line: dict[str, Any]) -> list[str]:
    def spread(figures: dict[str, float]) -> str:
        digits = 0 if figures["median"] >= 100 else 1
        return "{median:.{0}f} ({min:.{0}f}–{max:.{0}f})".format(digits, **figures)

    figures = [spread(line["plait"]), spread(line["peer"]), f"{line['ratio']:.2f}x"]
    return [line["model"], ROWS[line["row"]].title, *figures]


def tables(lines: list[dict[str, Any]]) -> str:
    speeds = markdown_table(("Model", "Work", "plait", "llama.cpp", "Ratio"), map(_cells, lines))
    decodes = [
        (
            line["model"],
            f"{line['share_of_read_bandwidth']['median']:.0%}",
            f"{line['step_of_4']['median']:.2f}",
        )
        for line in lines
        if line["row"] == "decode"
    ]
    header = ("Model", "Read bandwidth that decode uses", "A step of 4 tokens, in steps of one")
    return f"{speeds}\n\n{markdown_table(header, decodes)}"
