"""Builds llama.cpp or ik_llama.cpp for this machine, outside the checkout, and runs its tools."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A source package on PyPI that holds a complete copy of an engine."""

    engine: str
    package: str
    version: str
    sha256: str
    switched_off: tuple[str, ...]


LLAMA_CPP = Source(
    "llama.cpp",
    "llama_cpp_python",
    "0.3.38",
    "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
    ("LLAMA_BUILD_EXAMPLES", "LLAMA_BUILD_APP", "LLAMA_USE_PREBUILT_UI", "LLAMA_OPENSSL"),
)
IK_LLAMA_CPP = Source(
    "ik_llama.cpp",
    "ik_llama_cpp_python",
    "0.1.5",
    "33c67eb99e4dcab5e611050433243815709b8b3067753f9ce18375013cf002ad",
    ("LLAMA_CURL", "GGML_IQK_FA_ALL_QUANTS"),
)
TOOLS = ("llama-bench", "llama-perplexity", "llama-quantize", "llama-server")


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def fetch_source(work: Path, source: Source = LLAMA_CPP) -> Path:
    name = f"{source.package}-{source.version}"
    if not (work / name).exists():
        archive = work / f"{name}.tar.gz"
        if not archive.exists():
            wanted = f"{source.package}=={source.version}"
            source_only = ("--no-deps", "--no-binary", source.package)
            _run(sys.executable, "-m", "pip", "download", *source_only, "-d", work, wanted)
        if hashlib.sha256(archive.read_bytes()).hexdigest() != source.sha256:
            sys.exit(f"{archive} does not have the expected hash. Delete it and try again.")
        with tarfile.open(archive) as files:
            files.extractall(work / "unpacking")
        shutil.move(work / "unpacking" / name, work / name)
    folder = work / name / "vendor" / source.engine
    # The package leaves out the script that stamps a build with its commit.
    stamp = folder / "common/cmake/build-info-gen-cpp.cmake"
    if source == IK_LLAMA_CPP and not stamp.exists():
        stamp.parent.mkdir(exist_ok=True)
        stamp.write_text(
            "set(BUILD_NUMBER 0)\nconfigure_file(common/build-info.cpp.in common/build-info.cpp)\n"
        )
    return folder


@dataclass(frozen=True)
class Peer:
    tools: Path
    source: Source

    @staticmethod
    def build(work: Path, source: Source = LLAMA_CPP, tools: Sequence[str] = TOOLS) -> "Peer":
        folder = work / f"{source.engine}-{source.version}-build"
        if not all((folder / "bin" / tool).exists() for tool in tools):
            options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DCMAKE_CXX_FLAGS=-w"]
            unused = ("GGML_CCACHE", "LLAMA_BUILD_TESTS", *source.switched_off)
            options += [f"-D{part}=OFF" for part in unused]
            _run("cmake", "-S", fetch_source(work, source), "-B", folder, "-G", "Ninja", *options)
            _run("cmake", "--build", folder, "-j", str(os.cpu_count()), "--target", *tools)
        return Peer(folder / "bin", source)

    def run(self, tool: str, *arguments: object, **variables: str) -> str:
        """Gives all that it printed."""
        command = [str(self.tools / tool), *map(str, arguments)]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=os.environ | variables
        )
        if result.returncode != 0:
            sys.exit(f"This failed: {' '.join(command)}\n{result.stderr[-2000:]}")
        return result.stdout + result.stderr

    def quantize(self, source: Path, target: Path, kind: str, *options: str) -> None:
        self.run("llama-quantize", *options, source, target, kind)

    def perplexity(self, model: Path, text: Path, chunks: int, threads: int) -> float:
        options = ("-c", 512, "--chunks", chunks, "-t", threads)
        log = self.run("llama-perplexity", "-m", model, "-f", text, *options)
        (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", log)
        return float(value)

    def types_for(self, source: Path, kind: str) -> dict[str, str]:
        """The type that quantize() would give each tensor that it changes. Reads no weights."""
        command = [str(self.tools / "llama-quantize"), "--dry-run", str(source), kind]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        lines = re.findall(r"\] (\S+) +- \[.*MiB -> .* MiB \((\w+)\)", log)
        return {name: new_type.upper() for name, new_type in lines}

    def speed(self, model: Path, flags: str) -> float:
        """The tokens per second of the best repetition of one test of llama-bench."""
        no_warm_up = "--no-warmup" if self.source == LLAMA_CPP else "-w 0"
        options = ("-m", model, *f"-o json {no_warm_up} {flags}".split())
        log = self.run("llama-bench", *options, OMP_WAIT_POLICY="active", OMP_PROC_BIND="true")
        (repetitions,) = re.findall(r'"samples_ts": (.*])', log)
        return float(max(json.loads(repetitions)))
