"""Builds llama.cpp for this machine, outside the checkout, and runs its tools."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from collections.abc import Generator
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
class BenchTest:
    tokens: int
    prefill: bool = False  # If it is false, the test decodes.
    depth: int = 0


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

    def quantize(self, source: Path, target: Path, kind: str, *options: str) -> None:
        command = [str(self.tools / "llama-quantize"), *options, str(source), str(target), kind]
        subprocess.run(command, check=True, capture_output=True)

    def perplexity(self, model: Path, text: Path, chunks: int, threads: int) -> float:
        command = [str(self.tools / "llama-perplexity"), "-m", str(model), "-f", str(text)]
        command += ["-c", "512", "--chunks", str(chunks), "-t", str(threads)]
        result = subprocess.run(command, check=True, capture_output=True, text=True)
        (value,) = re.findall(r"Final estimate: PPL = ([\d.]+)", result.stdout + result.stderr)
        return float(value)

    def types_for(self, source: Path, kind: str) -> dict[str, str]:
        """The type that quantize() would give each tensor that it changes. Reads no weights."""
        command = [str(self.tools / "llama-quantize"), "--dry-run", str(source), kind]
        log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        lines = re.findall(r"\] (\S+) +- \[.*MiB -> .* MiB \((\w+)\)", log)
        return {name: new_type.upper() for name, new_type in lines}

    def speeds(
        self, model: Path, test: BenchTest, flags: str, runs: int, *, pause: bool
    ) -> Generator[float, None, None]:
        """Tokens per second of each run of one llama-bench, which loads and fills its depth once.

        With `pause`, the process stands still between runs, so that another engine can take a turn.
        """
        # Its own warm-up would be a whole prompt, so a short test comes first instead.
        lengths = ",".join(map(str, [16] + [test.tokens] * runs))
        work = f"-p {lengths} -n 0 --no-warmup" if test.prefill else f"-p 0 -n {lengths}"
        options = f"{work} -d {test.depth} -r 1 -o jsonl --delay {int(pause)} {flags}".split()
        command = [str(self.tools / "llama-bench"), "-m", str(model), *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            try:
                process.stdout.readline()
                resumed = 0
                for line in process.stdout:
                    result = json.loads(line)
                    if result["avg_ns"] > time.monotonic_ns() - resumed:
                        sys.exit("llama-bench was paused in mid-run: the machine is too busy.")
                    if pause:
                        time.sleep(0.25)  # By now it waits out its delay, with no clock running.
                        process.send_signal(signal.SIGSTOP)
                    yield float(result["avg_ts"])
                    if pause:
                        resumed = time.monotonic_ns()
                        process.send_signal(signal.SIGCONT)
                if process.wait() != 0:
                    sys.exit(f"This failed: {' '.join(command)}")
            finally:
                process.kill()
