"""The first token of a 4,000-token prompt: cold, and from --prefix-cache-dir after a restart.

Usage: bench/run restart [MODEL [OPTION...]]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from servers import plait_server
from workspace import WORK

PROMPT = [300 + 7 * at % 20000 for at in range(4000)]
SECONDS_BEFORE_KILL = 2


def drop_from_page_cache(folder: Path) -> None:
    for entry in folder.rglob("*.kv"):
        with entry.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(*arguments: object) -> tuple[float, str]:
    """The server is killed at the end."""
    with plait_server(*arguments) as server:
        start = time.perf_counter()
        first = server.complete(PROMPT, 1)
        seconds = time.perf_counter() - start
        text = first + server.complete(PROMPT, 16)
        time.sleep(SECONDS_BEFORE_KILL)
        return seconds, text


def main(model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", *options: str) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        arguments = (model, *options, "--prefix-cache-dir", folder)
        cold, text = measure(*arguments)
        size = sum(entry.stat().st_size for entry in Path(folder).rglob("*.kv"))
        print(f"cold: {cold:.2f} s, leaving {size / 2**20:.0f} MiB on disk")
        for source in ("the page cache", "the disk"):
            seconds, again = measure(*arguments)
            if again != text:
                sys.exit(f"The text changed from {text!r} to {again!r}.")
            print(f"from {source}: {seconds:.3f} s, {cold / seconds:.0f}x sooner")
            drop_from_page_cache(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
