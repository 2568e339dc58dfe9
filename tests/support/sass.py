"""Compiles a kernel with NVIDIA's compiler, and reads its machine code (SASS). It needs no GPU."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

TOOLS = ROOT / ".venv/cuda/nvidia/cu13/bin"
BACKEND = ROOT / "src/backend"
NO_SCOREBOARD = 7


@dataclass
class Instruction:
    name: str  # "LDG" for LDG.E.128.
    operands: str
    signals: int  # The scoreboard that counts this instruction until it is done.
    awaits: int  # A mask of the scoreboards that must first drain.


@dataclass
class Kernel:
    instructions: list[Instruction]
    labels: dict[str, int]
    local_bytes: int  # Spills, and arrays that did not fit registers.

    def hot_loop(self, name: str) -> list[Instruction]:
        """Gives the shortest loop that loads, of those with the most instructions of this name."""
        loops = []
        for end, each in enumerate(self.instructions):
            target = re.search(r"\.L_x_\d+", each.operands) if each.name == "BRA" else None
            if target and self.labels[target[0]] <= end:
                loop = self.instructions[self.labels[target[0]] : end + 1]
                # Code for divergent warps lies after the kernel's end, and jumps back.
                if count(loop, "EXIT") == 0 and count(loop, "LDG") + count(loop, "LDGSTS") > 0:
                    loops.append(loop)
        return max(loops, key=lambda loop: (count(loop, name), -len(loop)))


def count(loop: list[Instruction], name: str) -> int:
    return sum(each.name == name for each in loop)


def loads_in_flight(loop: list[Instruction]) -> list[int]:
    """Gives, after each instruction, the loads from global memory that no wait has yet met.

    A wait for one load to registers is a wait for all on its scoreboard.
    """
    loads: list[int] = []
    copy_groups = [0]
    seen = []
    for each in 3 * loop:
        loads = [board for board in loads if not each.awaits >> board & 1]
        # A load without a scoreboard is awaited through a later one, and is left out.
        if each.name == "LDG" and each.signals != NO_SCOREBOARD:
            loads.append(each.signals)
        elif each.name == "LDGSTS":
            copy_groups[-1] += 1
        elif each.name == "LDGDEPBAR":
            copy_groups.append(0)
        elif each.name == "DEPBAR" and each.operands.split()[1] == "SB0,":
            copy_groups = copy_groups[-1 - int(each.operands.split(",")[1], 16) :]
        seen.append(len(loads) + sum(copy_groups))
    return seen[-len(loop) :]


def parse(listing: str, local_bytes: int) -> Kernel:
    kernel = Kernel([], {}, local_bytes)
    line = r"^(\.L_x_\d+):|\*/\s+(?:@\S+ )?([A-Z0-9_]+)([^;\n]*);.*\n\s*/\* (0x\w+) \*/"
    for label, name, operands, high_word in re.findall(line, listing, re.MULTILINE):
        if label:
            kernel.labels[label] = len(kernel.instructions)
        else:
            control = int(high_word, 16)
            kernel.instructions.append(
                Instruction(name, operands, control >> 46 & 7, control >> 52 & 63)
            )
    return kernel


def compile_variant(path: str, constants: str, architecture: int, folder: Path) -> Kernel:
    """Compiles one VARIANT of a kernel, as cmake/Gpu.cmake compiles them all."""
    assert f"// VARIANT({constants})\n" in (BACKEND / path).read_text()
    entry = "NATIVE_ENTRY" if path.endswith(".cu") else "KERNEL_ENTRY"
    source, binary = folder / "kernel.cu", folder / "kernel.cubin"
    source.write_text(
        '#include "backend/cuda/prelude.cuh"\nnamespace plait::backend::cuda {\n'
        "template <uint... kVariant>\nstruct Kernel : Thread {\nusing Thread::Thread;\n"
        f'#include "backend/{path}"\n}};\n{entry}(entry, {constants.replace("ANY", "kAny")})\n}}\n'
    )
    command = [TOOLS / "nvcc", "-std=c++17", "--fmad=false", "-w", "-cubin", "-Xptxas=-v"]
    command += [f"-arch=sm_{architecture}", "-I", BACKEND, "-I", BACKEND.parent]
    done = subprocess.run(
        [*command, source, "-o", binary], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    listing = subprocess.check_output([TOOLS / "nvdisasm", "-c", "-hex", binary], text=True)
    return parse(listing, int(re.findall(r"(\d+) bytes stack frame", done.stderr)[0]))
