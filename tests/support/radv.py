"""Compiles a kernel for an AMD chip with RADV's null device, which needs no GPU.

The driver reads the chip's name from the environment, so compile_for() runs this file as a script.
"""

import ctypes
import json
import os
import re
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DRIVERS = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))


@dataclass
class Shader:
    statistics: dict[str, int]
    assembly: str

    def hot_loop(self, name: str) -> list[str]:
        """Gives the shortest loop that loads, of those with the most instructions that start so."""
        instructions: list[str] = []
        labels = {}
        loops = []
        for line in self.assembly.splitlines():
            if label := re.match(r"(BB\d+):", line):
                labels[label[1]] = len(instructions)
            elif line.startswith("\t"):
                instructions.append(line.split(";")[0].strip())
                branch = re.match(r"s_c?branch\S* (BB\d+)", instructions[-1])
                if branch and branch[1] in labels:
                    loops.append(instructions[labels[branch[1]] :])
        loops = [loop for loop in loops if loads_in_flight(loop) > 0]
        return max(loops, key=lambda loop: (count(loop, name), -len(loop)))


def count(loop: list[str], name: str) -> int:
    return sum(each.startswith(name) for each in loop)


def loads_in_flight(loop: list[str]) -> int:
    """Gives the most loads from global memory that are issued with no wait for them between."""
    loads = most = 0
    for each in loop:
        if each.startswith(("buffer_load", "global_load")):
            loads += 1
        elif wait := re.search(r"vmcnt\((\d+)\)", each):
            loads = min(loads, int(wait[1]))
        most = max(most, loads)
    return most


def compile_for(chip: str, spirv: Path, constants: list[int], subgroup_size: int) -> Shader:
    drivers = os.pathsep.join(map(str, DRIVERS))
    done = subprocess.run(
        [sys.executable, __file__, spirv, str(subgroup_size), *map(str, constants)],
        env={**os.environ, "RADV_FORCE_FAMILY": chip, "VK_ICD_FILENAMES": drivers},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return Shader(*json.loads(done.stdout))


_kept = []


def _memory(content: bytes) -> int:
    _kept.append(ctypes.create_string_buffer(content))
    return ctypes.addressof(_kept[-1])


def _info(kind: int, layout: str, *fields: int, after: int = 0) -> int:
    """Makes a Vulkan structure, of its sType, its pNext and these fields."""
    return _memory(struct.pack("IP" + layout + "0P", kind, after, *fields))


def _compile(spirv: bytes, subgroup_size: int, constants: list[int]):
    loader = ctypes.CDLL("libvulkan.so.1")
    loader.vkGetDeviceProcAddr.restype = ctypes.c_void_p

    def call(function, *arguments):
        assert function(*map(ctypes.c_void_p, arguments)) >= 0

    def create(function, *arguments):
        handle = _memory(bytes(8))
        call(function, *arguments, handle)
        return struct.unpack("P", ctypes.string_at(handle, 8))[0]

    application = _info(0, "PIPII", 0, 0, 0, 0, 1 << 22 | 3 << 12)
    settings = _info(1, "IPIPIP", 0, application, 0, 0, 0, 0)
    instance = create(loader.vkCreateInstance, settings, 0)
    card = create(loader.vkEnumeratePhysicalDevices, instance, _memory(struct.pack("I", 1)))
    queue = _info(2, "IIIP", 0, 0, 1, _memory(struct.pack("f", 1)))
    extension = _memory(struct.pack("P", _memory(b"VK_KHR_pipeline_executable_properties")))
    settings = _info(3, "IIPIPIPP", 0, 1, queue, 0, 0, 1, extension, 0)
    device = create(loader.vkCreateDevice, card, settings, 0)

    # This is the layout of src/backend/vulkan/pipelines.cpp.
    bindings = _memory(b"".join(struct.pack("IIIIP", at, 7, 1, 32, 0) for at in range(8)))
    one_set = create(
        loader.vkCreateDescriptorSetLayout, device, _info(32, "IIP", 0, 8, bindings), 0
    )
    sets, parameters = _memory(struct.pack("P", one_set)), _memory(struct.pack("III", 32, 0, 128))
    settings = _info(30, "IIPIP", 0, 1, sets, 1, parameters)
    layout = create(loader.vkCreatePipelineLayout, device, settings, 0)
    settings = _info(16, "INP", 0, len(spirv), _memory(spirv))
    module = create(loader.vkCreateShaderModule, device, settings, 0)
    values = struct.pack("13I", *constants, *[0] * (12 - len(constants)), subgroup_size)
    places = b"".join(struct.pack("IIN", at, 4 * at, 4) for at in range(13))
    specialized = _memory(struct.pack("IPNP", 13, _memory(places), len(values), _memory(values)))
    stage = (
        18,
        _info(1000225001, "I", subgroup_size),
        2,
        32,
        module,
        _memory(b"main"),
        specialized,
    )
    keeps_statistics_and_assembly = 0xC0
    settings = _info(29, "I0PIPIIPPPPPi", keeps_statistics_and_assembly, *stage, layout, 0, 0)
    pipeline = create(loader.vkCreateComputePipelines, device, 0, 1, settings, 0)

    def list_of(what: str, kind: int, layout: str, *room):
        name = f"vkGetPipelineExecutable{what}KHR".encode()
        address = loader.vkGetDeviceProcAddr(ctypes.c_void_p(device), name)
        function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 4)(address)
        layout = "IP256s256s" + layout
        entries = b"".join(struct.pack(layout, kind, 0, b"", b"", *each) for each in room)
        start = _memory(entries)
        executable = _info(1000269003, "PI", pipeline, 0)
        call(function, device, executable, _memory(struct.pack("I", len(room))), start)
        listed = struct.iter_unpack(layout, ctypes.string_at(start, len(entries)))
        return {each[2].split(b"\0")[0].decode(): each[-1] for each in listed}

    statistics = list_of("Statistics", 1000269004, "IQ", *[(0, 0)] * 64)
    size = 4 << 20
    rooms = [(0, size, _memory(bytes(size))) for _ in range(3)]
    texts = list_of("InternalRepresentations", 1000269005, "INP", *rooms)
    return statistics, ctypes.string_at(texts["Assembly"]).decode()


if __name__ == "__main__":
    numbers = [int(each) for each in sys.argv[2:]]
    print(json.dumps(_compile(Path(sys.argv[1]).read_bytes(), numbers[0], numbers[1:])))
