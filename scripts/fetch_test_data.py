#!/usr/bin/env python3
"""Downloads the public files that some tests and benchmarks read, about 30 MB.

tests/public_data.tsv gives each file's repository, commit, licence and SHA-256. The files are other
people's work, so they are not in this repository. Those that are already in place are kept.
"""

import argparse
import csv
import hashlib
import json
import os
import sys
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def data_folder() -> Path:
    """Where the tests look. tests/support/files.cpp has the same rule."""
    if named := os.environ.get("PLAIT_SHARED_DATA"):
        return Path(named)
    beside = ROOT.parent / "shared" / "data"
    return beside if beside.is_dir() else ROOT / ".cache" / "test-data"


def extract(part: str, content: bytes) -> bytes:
    if part == "chat_template":
        return str(json.loads(content)["chat_template"]).encode()
    if part == "greedy_sample":  # The lines after that command, to the end of its code block.
        return content.split(b" -t 0.0\n")[1].split(b"\n```")[0]
    return content


def fetch(row: dict[str, str], folder: Path, mirror: str) -> str | None:
    """Returns what went wrong, if anything."""
    target = folder / row["file"]
    if target.is_file() and hashlib.sha256(target.read_bytes()).hexdigest() == row["sha256"]:
        return None
    url = f"{mirror}/{row['repository']}/{row['commit']}/{urllib.parse.quote(row['path'])}"
    try:
        with urllib.request.urlopen(url, timeout=60) as reply:
            content = extract(row["part"], reply.read())
        if hashlib.sha256(content).hexdigest() != row["sha256"]:
            return f"{url} does not have the expected SHA-256"
        target.parent.mkdir(parents=True, exist_ok=True)
        temp = target.with_name(target.name + ".partial")
        temp.write_bytes(content)
        temp.replace(target)
    except (OSError, ValueError, LookupError) as error:
        return f"{url}: {error}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mirror", default="https://raw.githubusercontent.com")
    parser.add_argument("--list", type=Path, default=ROOT / "tests" / "public_data.tsv")
    options = parser.parse_args()
    with options.list.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    folder = data_folder()
    with ThreadPoolExecutor(8) as pool:
        errors = list(filter(None, pool.map(lambda row: fetch(row, folder, options.mirror), rows)))
    print(f"{len(rows) - len(errors)} of {len(rows)} files are in {folder}")
    if errors:
        sys.exit("\n".join([*errors, "Run this again to retry those files."]))


if __name__ == "__main__":
    main()
