"""The time to a converted 1B model's first token, against the time to read its file."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from random_model import hugging_face_folder
from workspace import PLAIT, WORK, markdown_table

SHAPE = "llama-3.2-1b"
QUIET = ("--log-level", "warning")


def read_through(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def first_token(model: Path, *flags: str) -> None:
    """The whole process, its exit included."""
    command = [str(PLAIT), "generate", str(model), "--prompt", "Hello", "--max-tokens", "1"]
    subprocess.run([*command, *flags, *QUIET], check=True, stdout=subprocess.DEVNULL)


def seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quantization", default="q4")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    original, flags = hugging_face_folder(SHAPE, WORK), ("--quantization", options.quantization)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        model = Path(folder) / "model"
        command = [str(PLAIT), "convert", str(original), "-o", str(model), *flags, *QUIET]
        converting = seconds(lambda: subprocess.run(command, check=True, stdout=sys.stderr), 1)
        reading = seconds(lambda: read_through(model / "plait.safetensors"), options.rounds)
        starting = seconds(lambda: first_token(model), options.rounds)

    rows = {
        "Converting, once": converting,
        "Reading the file from the page cache": reading,
        "From the command to the first token": starting,
    }
    header = (f"{SHAPE} at {options.quantization}", "Seconds")
    print(markdown_table(header, ((name, f"{value:.2f}") for name, value in rows.items())))


if __name__ == "__main__":
    main()
