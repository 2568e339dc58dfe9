"""The folders that builds use, and the steps that are done once and kept."""

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[2]
# Every checkout shares this folder. cmake/Pinned.cmake names it too.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "plait-build")


def say(message: str) -> None:
    print(f"plait: {message}", file=sys.stderr, flush=True)


def die(message: str) -> NoReturn:
    sys.exit(f"plait: {message}")


def attempt(
    *command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    try:
        return subprocess.run(
            words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        die(f"this needs {words[0]}. Install it, then run this again")


def run(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Gives what a command printed, which is shown only if it fails."""
    done = attempt(*command, cwd=cwd, env=env)
    if done.returncode != 0:
        die(f"this failed: {shlex.join(done.args)}\n{done.stdout[-8000:]}")
    return done.stdout


def once(name: str, inputs: object, step: Callable[[], None]) -> None:
    """Takes a step, unless it last finished with the same inputs. Other runs wait for it."""
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    stamp = CACHE / "stamps" / name
    stamp.parent.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if file.read() != digest:
            file.truncate(0)
            step()
            file.write(digest)
