"""The time to switch between two converted models that do not fit together, and idle costs."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

from random_model import SHAPES, hugging_face_folder
from scaling import cpu_seconds
from servers import Server, plait_server
from start import QUIET, read_through
from workspace import PLAIT, WORK, markdown_table, plait_json

IDLE_SECONDS = 5
SIZES = ("--max-total-sequence-length", "4096")


def post(server: Server, path: str, **body: Any) -> float:
    """Gives the seconds until the reply."""
    start = time.perf_counter()
    urllib.request.urlopen(server.url + path, json.dumps(body).encode()).close()
    return time.perf_counter() - start


def resident_mib(server: Server) -> float:
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+) kB", status)[0]) / 1024


def measure(models: list[Path], rounds: int) -> dict[str, str]:
    gigabytes = (models[0] / "plait.safetensors").stat().st_size / 1e9
    limit = plait_json("plan", models[0], *SIZES)["total_bytes"]
    with plait_server(*models, *SIZES, "--memory-limit", limit) as server:
        # Each request unloads one model, loads the other and runs one step.
        turns = [str(model) for model in reversed(models)] * rounds
        times = [post(server, "/v1/completions", model=m, prompt=[1], max_tokens=1) for m in turns]
        loaded = resident_mib(server)
        time.sleep(0.1)  # The threads spin for a moment before they sleep.
        before = cpu_seconds(server.pid)
        time.sleep(IDLE_SECONDS)
        idle = cpu_seconds(server.pid) - before
        post(server, "/api/generate", model=turns[-1], keep_alive=0)
        time.sleep(1)
        unloaded = resident_mib(server)
    seconds = statistics.median(times)
    return {
        f"A switch to {gigabytes:.2f} GB, up to the first token": f"{seconds:.2f} s",
        "The same for each GB": f"{seconds / gigabytes:.2f} s",
        f"CPU time in {IDLE_SECONDS} idle seconds": f"{1000 * idle:.0f} ms",
        "Resident, loaded and then unloaded": f"{loaded:.0f} MiB, {unloaded:.0f} MiB",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", default="llama-3.2-1b", choices=SHAPES)
    parser.add_argument("--quantization", default="q8")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    original = hugging_face_folder(options.shape, WORK)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        first, second = Path(folder) / "first", Path(folder) / "second"
        flags = ("-o", str(first), "--quantization", options.quantization, *QUIET)
        subprocess.run([PLAIT, "convert", original, *flags], check=True, stdout=sys.stderr)
        second.symlink_to(first)  # The server shares nothing between the two.
        read_through(first / "plait.safetensors")
        rows = measure([first, second], options.rounds)
    print(markdown_table((f"{options.shape} at {options.quantization}", "Result"), rows.items()))


if __name__ == "__main__":
    main()
