"""The speed of the portable linux-x86_64 package, against the native build's."""

import argparse
import statistics
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from random_model import SHAPES, hugging_face_folder
from workspace import PLAIT, ROOT, WORK, markdown_table, plait_json

SIZES = ("--prompt-tokens", 512, "--new-tokens", 64, "--repeats", 1)
SPEEDS = {"Prefill": "prefill_tokens_per_second", "Decode": "decode_tokens_per_second"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archive", help="by default, scripts/package makes one")
    parser.add_argument("--shape", choices=SHAPES, default="smollm2-360m")
    parser.add_argument("--quantizations", nargs="+", default=["q4", "q8"])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    make = [str(ROOT / "scripts/package"), "linux-x86_64"]
    archive = options.archive or subprocess.check_output(make, text=True).strip()
    original, rows = hugging_face_folder(options.shape, WORK), []
    with tempfile.TemporaryDirectory(dir=WORK) as folder, tarfile.open(archive) as tar:
        tar.extractall(folder)
        programs = [PLAIT, *Path(folder).glob("*/bin/plait")]
        for quantization in options.quantizations:
            model = Path(folder, quantization)
            convert = [PLAIT, "convert", original, "-o", model, "--quantization", quantization]
            subprocess.run([*map(str, convert), "--log-level", "warning"], check=True)
            results: dict[Path, list[Any]] = {program: [] for program in programs}
            for turn in range(options.rounds):  # In turns, so that drift hits both alike.
                for program in programs[:: -1 if turn % 2 else 1]:
                    results[program].append(plait_json("bench", model, *SIZES, program=program))
            for name, key in SPEEDS.items():
                native, packaged = (
                    statistics.median(result[key] for result in results[program])
                    for program in programs
                )
                speeds = (f"{native:.1f}", f"{packaged:.1f}", f"{packaged / native:.3f}")
                rows.append((f"{name}, {quantization}", *speeds))
    print(markdown_table(("Tokens a second", "Native", "Package", "Ratio"), rows))


if __name__ == "__main__":
    main()
