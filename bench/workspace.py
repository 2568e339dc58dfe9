"""Where the benchmarks find the build, and keep their large files."""

import json
import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PLAIT = Path(os.environ.get("PLAIT_BINARY", BUILD / "plait"))
CORES = len(os.sched_getaffinity(0))
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
WORK = Path(os.environ.get("PLAIT_BENCH_FOLDER", _CACHE / "plait-bench"))


def plait_json(*arguments: object, program: Path = PLAIT) -> Any:
    command = [str(program), *map(str, arguments), "--json", "--log-level", "warning"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def read_json(path: Path) -> Any:
    """An empty object if there is no such file yet."""
    return json.loads(path.read_text()) if path.exists() else {}


def write_json(path: Path, value: object) -> None:
    """Leaves the old file or the new one, whenever the benchmark is interrupted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(value, indent=1) + "\n")
    partial.replace(path)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
