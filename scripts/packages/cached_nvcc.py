"""Runs nvcc unless its output is in the cache. Every target embeds the same fatbins, which ccache
cannot keep.

Usage: cached_nvcc.py NVCC OPTION... -fatbin SOURCE -o OUTPUT
"""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
from packages.targets import CUDA  # noqa: E402
from packages.workshop import CACHE, once  # noqa: E402


def read_with_includes(file: Path, folders: list[Path], texts: dict[Path, str]) -> None:
    if file not in texts:
        texts[file] = file.read_text()
        for name in re.findall(r'^\s*#\s*include "(.+)"', texts[file], re.M):
            for folder in (file.parent, *folders):
                if (folder / name).exists():
                    read_with_includes((folder / name).resolve(), folders, texts)
                    break


def main() -> None:
    *options, source, _, output = sys.argv[1:]
    texts: dict[Path, str] = {}
    folders = [Path(option[2:]) for option in options if option.startswith("-I")]
    read_with_includes(Path(source), folders, texts)
    inputs = [CUDA, [option for option in options if not option.startswith("-I")], *texts.values()]
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    kept = CACHE / "fatbins" / key
    kept.parent.mkdir(parents=True, exist_ok=True)

    def step() -> None:
        if status := subprocess.call([*options, source, "-o", kept]):
            sys.exit(status)

    once(f"fatbins/{key}", key, step)
    shutil.copyfile(kept, output)


main()
