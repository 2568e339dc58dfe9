"""Where the benchmarks find the build, and keep their large files."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PLAIT = BUILD / "plait"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
WORK = Path(os.environ.get("PLAIT_BENCH_FOLDER", _CACHE / "plait-bench"))


def plait_json(*arguments: object) -> Any:
    command = [str(PLAIT), *map(str, arguments), "--json", "--log-level", "warning"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
