"""The platforms that plait is built for, and the compilers that they take."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .workshop import CACHE, ROOT, die, once, run, say

TOOLS = CACHE / "tools"
ZIG = ("ziglang==0.17.1",)
# The x86 kernels are tuned with GCC 12. GCC also gives the C++ API the ABI that users' code has.
GCC_X86_64 = ("gxx_impl_linux-64=12.4.0", "sysroot_linux-64=2.28")
GCC_AARCH64 = ("gxx_impl_linux-aarch64=14.3.0", "sysroot_linux-aarch64=2.28")
EMSCRIPTEN = ("emscripten=4.0.9",)
BINARYEN = ("binaryen=121",)  # The one that comes with Emscripten is too old for it.
SLANG = ("slangpy==0.43.1", "--no-deps")  # Only its compiler's library is used.
# What CUDA 13 compiles does not load on JetPack 6, or on any driver before 580.
CUDA = (
    "cuda-nvcc-tools=12.8.93",
    "cuda-nvcc-dev_linux-64=12.8.93",
    "cuda-cudart-dev_linux-64=12.8.90",
    *GCC_X86_64,
)


@dataclass(frozen=True)
class Target:
    name: str
    system: str  # As sys.platform has it.
    conda: tuple[str, ...] = ()  # Its compiler, unless it is zig or scripts/setup installs it.
    zig_triple: str = ""
    has_cuda: bool = False
    wheel_tag: str = ""
    is_core_only: bool = False  # It has no hub, server or CLI.

    @property
    def toolchain(self) -> Path:
        return ROOT / "cmake/toolchains" / f"{self.name}.cmake"

    @property
    def prefix(self) -> Path:
        return CACHE / "libraries" / self.name


_PACKAGED = (
    Target("linux-x86_64", "linux", GCC_X86_64, has_cuda=True, wheel_tag="manylinux_2_28_x86_64"),
    Target(
        "linux-aarch64", "linux", GCC_AARCH64, has_cuda=True, wheel_tag="manylinux_2_28_aarch64"
    ),
    Target("windows-x86_64", "win32", has_cuda=True, wheel_tag="win_amd64"),
    Target("macos-arm64", "darwin", zig_triple="aarch64-macos.13.3"),
)
WEB = Target("web", "emscripten", is_core_only=True)
_OTHERS = (
    WEB,
    Target("linux-aarch64-musl", "linux", zig_triple="aarch64-linux-musl", is_core_only=True),
    Target("native", sys.platform),
)
PACKAGED = {target.name: target for target in _PACKAGED}
TARGETS = PACKAGED | {target.name: target for target in _OTHERS}


def install_from_conda(name: str, packages: tuple[str, ...]) -> Path:
    folder = TOOLS / name

    def step() -> None:
        client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if not client:
            die(f"{packages[0]} comes from conda-forge. Install micromamba, then run this again")
        say(f"installing {packages[0]} into {folder}")
        shutil.rmtree(folder, ignore_errors=True)
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(client, "create", "--yes", "--quiet", "--prefix", folder, *channel, *packages)

    once(f"tools/{name}", packages, step)
    return folder


def install_from_pypi(name: str, packages: tuple[str, ...]) -> Path:
    """Gives a virtual environment."""
    folder = TOOLS / name

    def step() -> None:
        say(f"installing {packages[0]} into {folder}")
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--no-compile", *packages)

    once(f"tools/{name}", " ".join(packages), step)
    return folder


def install_zig(target: Target) -> None:
    folder = install_from_pypi("zig", ZIG)

    def write_commands() -> None:
        [zig] = folder.glob("lib/python*/site-packages/ziglang/zig")
        (TOOLS / target.name).mkdir(exist_ok=True)
        for name, words in commands.items():
            script = TOOLS / target.name / name
            script.write_text(f'#!/bin/sh\nexec "{zig}" {words} "$@"\n')
            script.chmod(0o755)

    # zig compiles libc++ again for each level of optimization that it links with, so all get one.
    flags = f"-target {target.zig_triple} -O2 -g0 -fno-sanitize=undefined"
    commands = {"cc": f"cc {flags}", "c++": f"c++ {flags}", "ar": "ar", "ranlib": "ranlib"}
    once(f"tools/{target.name}", (ZIG, commands), write_commands)


def install_emscripten() -> None:
    folder = install_from_conda("emscripten", EMSCRIPTEN)
    [root] = folder.glob("lib/emscripten-*")
    settings = {
        "LLVM_ROOT": folder / "bin",
        "NODE_JS": folder / "bin/node",
        "BINARYEN_ROOT": install_from_conda("binaryen", BINARYEN),
    }
    text = "".join(f"{name} = {str(path)!r}\n" for name, path in settings.items())
    config = root / ".emscripten"
    if not config.exists() or config.read_text() != text:
        config.write_text(text)


def install_compiler(target: Target) -> None:
    if target == WEB:
        install_emscripten()
        install_from_pypi("slang", SLANG)
    if target.conda:
        folder = install_from_conda(target.name, target.conda)
        # Its GCC would have every binary look for libraries in its own folder.
        rpath = f"%{{!static:-rpath {folder}/lib}}"
        for specs in folder.glob("lib/gcc/*/*/specs"):
            if rpath in (text := specs.read_text()):
                specs.write_text(text.replace(rpath, ""))
    if target.zig_triple:
        install_zig(target)
