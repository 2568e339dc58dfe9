"""What the comparison with the peers measures, and the table of its results."""

import statistics
from dataclasses import dataclass
from typing import Any

from random_model import GGUF_SHAPES, Shape
from servers import Workload
from workspace import markdown_table

PROMPT_TOKENS = 512
NEW_TOKENS = 32
DEPTH = 8192
CLIENTS = Workload(16, NEW_TOKENS, clients=16)

# One run of a test gives a figure for each of its rows.
TESTS = {
    "prefill": ("prefill",),
    "decode": ("decode",),
    "clients": ("clients",),
    "depth": ("deep_prefill", "deep_decode"),
}
Speeds = dict[str, float]  # Tokens per second, by row.


@dataclass(frozen=True)
class Row:
    title: str
    dense_target: float  # This ratio is the aim for dense models at Q4_0 or Q4_K_M.
    target: float
    is_decode: bool = False


ROWS = {
    "prefill": Row("Prefill", 1.8, 1.5),
    "decode": Row("Decode", 1.5, 1.2, is_decode=True),
    "clients": Row("16 streams", 2.2, 1.7),
    "deep_prefill": Row(f"Prefill at {DEPTH:,}", 1.5, 1.5),
    "deep_decode": Row(f"Decode at {DEPTH:,}", 1.2, 1.2, is_decode=True),
}
ENOUGH_BANDWIDTH = 0.9  # Decode that uses this share of it meets any target.


@dataclass(frozen=True)
class Model:
    family: str
    kind: str
    layers: int

    @staticmethod
    def parse(text: str) -> "Model":
        family, kind, *layers = text.split(":")
        if family not in GGUF_SHAPES:
            raise ValueError(text)
        return Model(family, kind, int(layers[0]) if layers else GGUF_SHAPES[family].layers)

    def __str__(self) -> str:
        return f"{self.family}:{self.kind}:{self.layers}"

    @property
    def shape(self) -> Shape:
        return GGUF_SHAPES[self.family].cut_to(self.layers)

    def target(self, row: str) -> float:
        is_dense = not (self.shape.experts or self.shape.recurrent_heads)
        leads_most = is_dense and self.kind in ("Q4_0", "Q4_K_M")
        return ROWS[row].dense_target if leads_most else ROWS[row].target


IN_PROCESS = ("prefill", "decode")  # The other tests go through servers.
SHALLOW = (*IN_PROCESS, "clients")
TABLE: dict[Model, tuple[str, ...]] = {
    Model("llama-3.2-1b", "Q4_0", 6): SHALLOW,
    Model("llama-3.2-1b", "Q4_K_M", 6): SHALLOW,
    Model("llama-3.1-8b", "Q4_K_M", 3): SHALLOW,
    Model("llama-3.2-1b", "Q8_0", 6): SHALLOW,
    Model("llama-3.2-1b", "IQ4_XS", 6): SHALLOW,
    Model("llama-3.2-1b", "Q2_K", 6): SHALLOW,
    Model("qwen3-30b-a3b", "Q4_K_M", 3): SHALLOW,
    Model("qwen3.5-0.8b", "Q4_K_M", 12): SHALLOW,
    Model("llama-3.2-1b", "Q4_K_M", 3): ("depth",),
}


def _bytes_in_steps_of_one(shape: Shape, tokens: int) -> float:
    """More tokens choose more experts. This takes them to choose evenly."""
    if not shape.experts:
        return 1
    chosen = shape.experts * (1 - (1 - shape.chosen_experts / shape.experts) ** tokens)
    expert = 3 * shape.feed_forward
    rest = 2 * (shape.heads + shape.kv_heads) * shape.head_size + shape.vocabulary / shape.layers
    return float((rest + chosen * expert) / (rest + shape.chosen_experts * expert))


def limits(shape: Shape, bench: Any) -> Speeds:
    """Each row's speed at the read bandwidth or the peak that a run of `plait bench` measured."""

    def limit(phase: str, resource: str) -> float:
        return float(bench[f"{phase}_tokens_per_second"] / bench[f"{phase}_share_of_{resource}"])

    prefill, decode = limit("prefill", "integer_peak"), limit("decode", "read_bandwidth")
    prompts = CLIENTS.prompt_tokens / CLIENTS.new_tokens / prefill
    read_together = CLIENTS.clients * decode / _bytes_in_steps_of_one(shape, CLIENTS.clients)
    answers = 1 / min(read_together, limit("decode", "integer_peak"))
    head_size = shape.head_size or shape.width // shape.heads
    keys_and_values = 2 * DEPTH * head_size * shape.attention_layers
    # Attention multiplies floats, at a quarter of the rate of bytes.
    attending = 4 * 2 * keys_and_values * shape.heads / bench["integer_ops_per_second"]
    reading = 2 * keys_and_values * shape.kv_heads / bench["read_bytes_per_second"]
    return {
        "prefill": prefill,
        "decode": decode,
        "clients": 1 / (prompts + answers),
        "deep_prefill": 1 / (1 / prefill + attending),
        "deep_decode": 1 / (1 / decode + reading),
    }


def _spread(values: list[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def summarize(model: Model, row: str, rounds: list[Any]) -> dict[str, Any]:
    """One line of the table. Its peer is the setting with the highest median."""
    ours = _spread([each["plait"][row] for each in rounds])
    names = [name for name, speeds in rounds[0]["peers"].items() if row in speeds]
    peers = {name: _spread([each["peers"][name][row] for each in rounds]) for name in names}
    best = max(peers, key=lambda name: peers[name]["median"])
    ratio, target = ours["median"] / peers[best]["median"], model.target(row)
    share = statistics.median(each["plait"][row] / each["limits"][row] for each in rounds)
    line: dict[str, Any] = {"model": str(model), "row": row, "plait": ours, "peer": peers[best]}
    line |= {"setting": best, "ratio": ratio, "target": target, "share_of_limit": share}
    line["met"] = ratio >= target or (ROWS[row].is_decode and share >= ENOUGH_BANDWIDTH)
    if row == "decode":
        line["step_of_4"] = statistics.median(each["step_of_4"] for each in rounds)
    return line


def table(lines: list[dict[str, Any]]) -> str:
    def spread(figures: dict[str, float]) -> str:
        digits = 0 if figures["median"] >= 100 else 1
        return "{median:.{0}f} ({min:.{0}f}–{max:.{0}f})".format(digits, **figures)

    def cells(line: dict[str, Any], before: str | None) -> list[str]:
        family, kind, layers = line["model"].split(":")
        return [
            "" if line["model"] == before else f"{family}, {kind}, {layers} layers",
            ROWS[line["row"]].title,
            spread(line["plait"]),
            f"{spread(line['peer'])}, {line['setting'].split()[0].removesuffix('_llama.cpp')}",
            f"{line['ratio']:.2f}x",
            f"{line['target']}x, {'met' if line['met'] else 'missed'}",
            f"{line['share_of_limit']:.0%}",
            f"{line['step_of_4']:.2f}" if "step_of_4" in line else "",
        ]

    header = ("Shape", "Work", "plait", "Best peer", "Ratio", "Target", "Of limit", "Step of 4")
    return markdown_table(header, map(cells, lines, [None, *(line["model"] for line in lines)]))
