"""KL divergence against bits for plait, llama.cpp and ik_llama.cpp: a table and a plot.

Each engine runs its own files against one baseline, which llama.cpp saves from the model at f16.
The peers' importance matrix comes from the first file of plait's calibration text. Finished rows
are kept, so an interrupted run resumes; delete the results file to measure again.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf

from fetch_test_data import data_folder
from peer import IK_LLAMA_CPP, LLAMA_CPP, Peer, fetch_source
from plot import Axis, Point, plot
from real_gguf import real_gguf
from workspace import CORES, PLAIT, ROOT, WORK, markdown_table, plait_json, read_json, write_json

CONTENDERS = {
    "load": ["q3", "q4"],
    "llama.cpp": ["Q2_K", "Q3_K_M", "IQ4_XS", "Q4_K_S", "Q4_K_M", "Q5_K_M"],
    "convert": ["q2", "q3", "q4", "q5"],
    "ik_llama.cpp": ["IQ3_K", "IQ4_K"],
}
TITLES = {"convert": "plait convert", "load": "plait"}
SCORING = ("-c", 512, "-b", 512, "-t", CORES)
Row = dict[str, Any]


class Measurer:
    def __init__(self, model: str, texts: dict[str, Path], chunks: int, scratch: Path) -> None:
        self.model, self.scratch = model, scratch
        tools = ("llama-imatrix", "llama-perplexity", "llama-quantize")
        self.llama = Peer.build(WORK, LLAMA_CPP, tools)
        self.f16 = real_gguf(self.llama, model, "F16")
        tensors = gguf.GGUFReader(self.f16).tensors
        self.parameters = sum(int(tensor.n_elements) for tensor in tensors)
        self.header_bytes = self.f16.stat().st_size - sum(int(each.n_bytes) for each in tensors)
        self.baselines = {
            name: self._made(
                f"{text.name}-{chunks}.logits",
                *("llama-perplexity", "-f", text, "--chunks", chunks, "--kl-divergence-base"),
            )
            for name, text in texts.items()
        }

    def _made(self, name: str, tool: str, *arguments: object) -> Path:
        """The file that the tool writes, whose name follows its arguments. It is made once."""
        path = self.f16.with_name(f"{self.f16.stem}-{name}")
        if not path.exists():
            self.llama.run(tool, "-m", self.f16, *SCORING, *arguments, self.scratch / name)
            shutil.move(self.scratch / name, path)
        return path

    def plait(self, kind: str, converts: bool) -> Row:
        os.environ["PLAIT_CACHE"] = str(self.scratch / "cache")
        model: tuple[object, ...] = (self.model, "--quantization", kind)
        command: tuple[object, ...] = ("generate", *model, "--prompt", "A", "--max-tokens", 1)
        if converts:
            command, model = ("convert", *model, "-o", self.scratch / kind), (self.scratch / kind,)
        before = os.times()
        subprocess.run([PLAIT, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
        row: Row = {"seconds": sum(os.times()[2:4]) - sum(before[2:4])}
        row["bits"] = 8 * plait_json("plan", *model)["weights_bytes"] / self.parameters
        for name, baseline in self.baselines.items():
            result = plait_json("perplexity", *model, "--against-logits", baseline)
            divergence = result["against"]["kl_divergence"]
            row[name] = [divergence["value"], divergence["standard_error"]]
        shutil.rmtree(self.scratch / (kind if converts else "cache"))
        return row

    def peer(self, peer: Peer, kind: str) -> Row:
        text = ROOT / "src/calibration/text.txt"
        options = ("-f", text, "--no-ppl", "--output-format", "dat", "-o")
        importance = self._made("imatrix.dat", "llama-imatrix", *options)
        file = self.scratch / "quantized.gguf"
        peer.quantize(self.f16, file, kind, "--imatrix", str(importance))
        row: Row = {"bits": 8 * (file.stat().st_size - self.header_bytes) / self.parameters}
        for name, baseline in self.baselines.items():
            scoring = (*SCORING, "--kl-divergence-base", baseline, "--kl-divergence")
            log = peer.run("llama-perplexity", "-m", file, *scoring)
            (found,) = re.findall(r"Mean +KLD: +([\d.]+) ± +([\d.]+)", log)
            row[name] = [float(number) for number in found]
        return row

    def measure(self, engine: str, kind: str) -> Row:
        if engine in TITLES:
            return self.plait(kind, converts=engine == "convert")
        if engine == "llama.cpp":
            return self.peer(self.llama, kind)
        tools = ("llama-perplexity", "llama-quantize")
        return self.peer(Peer.build(WORK, IK_LLAMA_CPP, tools), kind)


def report(model: str, results: dict[str, Row], plot_file: Path) -> None:
    table = []
    curves: dict[str, list[Point]] = {TITLES.get(engine, engine): [] for engine in CONTENDERS}
    for key, row in sorted(results.items(), key=lambda item: item[1]["bits"]):
        engine, kind = key.split(":")
        engine = TITLES.get(engine, engine)
        losses = [f"{row[text][0]:.4f} ± {row[text][1]:.4f}" for text in ("prose", "code")]
        seconds = f"{row['seconds']:.0f}" if "seconds" in row else ""
        table.append([f"{engine} {kind}", f"{row['bits']:.2f}", *losses, seconds])
        curves[engine].append(Point(kind, row["bits"], row["prose"][0]))
    print(markdown_table(["Format", "Bits", "KL, prose", "KL, code", "Core-seconds"], table))
    curves = {engine: curve for engine, curve in curves.items() if curve}
    axes = Axis("Bits per weight"), Axis("KL divergence on prose", is_log=True)
    plot_file.write_text(plot(model.split("/")[-1], *axes, curves))
    print(f"Written to {plot_file}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--file", type=Path, default=data_folder() / "text/wiki.test.raw")
    parser.add_argument("--chunks", type=int, default=16, help="of prose, and of code")
    parser.add_argument("--plot", type=Path, default=WORK / "results" / "quality.svg")
    every = [f"{engine}:{kind}" for engine, kinds in CONTENDERS.items() for kind in kinds]
    parser.add_argument("--formats", nargs="+", default=every, help="default: %(default)s")
    options = parser.parse_args()
    if not options.file.exists():
        sys.exit(f"There is no {options.file}. Give a text, such as WikiText-2's, with --file.")

    texts = {"prose": options.file, "code": fetch_source(WORK) / "gguf-py/gguf/metadata.py"}
    name = f"quality-{options.model.split('/')[-1]}-{options.file.name}-{options.chunks}.json"
    results = WORK / "results" / name
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        measurer = Measurer(options.model, texts, options.chunks, Path(scratch))
        for key in options.formats:
            if key not in read_json(results):
                row = measurer.measure(*key.split(":"))
                write_json(results, read_json(results) | {key: row})
    print(f"{options.model}, on {options.chunks} windows of each text.\n")
    report(options.model, read_json(results), options.plot)


if __name__ == "__main__":
    main()
