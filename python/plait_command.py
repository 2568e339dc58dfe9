"""The `plait` command. It stands outside the package so that it need not import it."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path


def become(program: Path) -> None:
    command = [str(program), *sys.argv[1:]]
    if sys.platform == "win32":
        # There exec returns to the shell at once. Ctrl-C reaches both processes, and is plait's.
        import subprocess

        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        sys.exit(subprocess.call(command))
    else:
        # Python ignores these, and a program that it becomes would too.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execv(program, command)


def main() -> None:
    spec = find_spec("plait")
    folders = spec.submodule_search_locations or [] if spec else []
    name = "plait.exe" if sys.platform == "win32" else "plait"
    for program in (Path(folder, "bin", name) for folder in folders):
        if program.exists():
            become(program)
    sys.exit(f"error: The plait package has no bin/{name}. Install it again with pip.")
