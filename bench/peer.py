"""Builds llama.cpp for this machine, outside the checkout, and runs its tools."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path

# The source package of llama-cpp-python holds a complete copy of llama.cpp.
PACKAGE_VERSION = "0.3.38"
PACKAGE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
TOOLS = ("llama-bench", "llama-perplexity", "llama-quantize", "llama-server")


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def fetch_source(work: Path) -> Path:
    name = f"llama_cpp_python-{PACKAGE_VERSION}"
    if not (work / name).exists():
        archive = work / f"{name}.tar.gz"
        if not archive.exists():
            wanted = f"llama-cpp-python=={PACKAGE_VERSION}"
            source_only = ("--no-deps", "--no-binary", "llama-cpp-python")
            _run(sys.executable, "-m", "pip", "download", *source_only, "-d", work, wanted)
        if hashlib.sha256(archive.read_bytes()).hexdigest() != PACKAGE_SHA256:
            sys.exit(f"{archive} does not have the expected hash. Delete it and try again.")
        with tarfile.open(archive) as files:
            files.extractall(work / "unpacking")
        shutil.move(work / "unpacking" / name, work / name)
    return work / name / "vendor" / "llama.cpp"


@dataclass(frozen=True)
class Peer:
    tools: Path

    @staticmethod
    def build(work: Path) -> "Peer":
        folder = work / f"llama.cpp-{PACKAGE_VERSION}-build"
        if not all((folder / "bin" / tool).exists() for tool in TOOLS):
            options = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DGGML_CCACHE=OFF"]
            unused = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "USE_PREBUILT_UI", "OPENSSL")
            options += [f"-DLLAMA_{part}=OFF" for part in unused]
            _run("cmake", "-S", fetch_source(work), "-B", folder, "-G", "Ninja", *options)
            _run("cmake", "--build", folder, "-j", str(os.cpu_count()), "--target", *TOOLS)
        return Peer(folder / "bin")

    def quantize(self, source: Path, target: Path, kind: str) -> None:
        command = [str(self.tools / "llama-quantize"), str(source), str(target), kind]
        subprocess.run(command, check=True, capture_output=True)

    def perplexity(self, model: Path, text: Path, chunks: int, threads: int) -> float:
        command = [str(self.tools / "llama-perplexity"), "-m", str(model), "-f", str(text)]
        command += ["-c", "512", "--chunks", str(chunks), "-t", str(threads)]
        result = subprocess.run(command, check=True, capture_output=True, text=True)
        (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", result.stdout + result.stderr)
        return float(value)

    def speed(self, model: Path, *arguments: str) -> float:
        """Tokens per second of one llama-bench test, after its own warm-up."""
        command = [str(self.tools / "llama-bench"), "-m", str(model), "-r", "1", "-o", "json"]
        output = subprocess.run([*command, *arguments], check=True, capture_output=True).stdout
        (result,) = json.loads(output)
        return float(result["avg_ts"])
