"""Compiles the engine to WebAssembly."""

import subprocess
import sys
from pathlib import Path

from .archive import build_folder
from .libraries import install_dependencies
from .targets import WEB
from .workshop import ROOT, die, run, say


def compile_core() -> Path:
    """Gives the folder with both modules, and with js/core, which loads them."""
    install_dependencies(WEB)
    folder = build_folder(WEB)
    say(f"compiling for the web in {folder}")
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--toolchain", WEB.toolchain)
    command = ["cmake", "--build", str(folder), "--target", "plait_web"]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        die("the build failed")
    return folder / "core"
