"""Budgets on what real compilers make of the hot GPU kernels. No GPU is needed, and none is timed.

A budget is about a tenth above what the kernel takes. If a change needs more, raise it knowingly.
"""

import statistics

import pytest

import radv
import sass
from harness import BINARY

# The kernel, its variant, its multiplying instruction, the most instructions in the hot loop for
# each of those, and the fewest loads in flight.
CUDA = [
    ("cuda/kernels/gemv_mma.cu", "4, 1, 0, 8", "IMMA", 48, 24),
    ("cuda/kernels/gemv_mma.cu", "4, 1, 0, 32", "IMMA", 24, 16),
    ("cuda/kernels/gemv_mma.cu", "4, 1, 1, 32", "IMMA", 34, 10),
    ("cuda/kernels/gemv_mma.cu", "4, 1, 4, 8", "IMMA", 92, 24),
    ("cuda/kernels/gemv_mma.cu", "6, 1, 0, 8", "IMMA", 80, 20),
    ("cuda/kernels/gemv_mma.cu", "16, 1, 0, 8", "HMMA", 19, 16),
    ("cuda/kernels/gemm_mma.cu", "4, 1, 0", "IMMA", 15, 24),
    ("cuda/kernels/gemm_mma.cu", "4, 1, 1", "IMMA", 22, 16),
    ("cuda/kernels/gemm_mma.cu", "16, 1, 0", "HMMA", 5.7, 16),
    ("cuda/kernels/flash_attention_native.cu", "16, 0", "HMMA", 14, 16),
    ("cuda/kernels/flash_attention_native.cu", "16, 2", "HMMA", 8.5, 16),
    ("cuda/kernels/flash_attention_native.cu", "8, 0", "HMMA", 25, 8),
    ("gpu/kernels/gemv.comp", "4, 1, 0, 1", "IDP", 8.5, 12),
]


@pytest.mark.parametrize("architecture", [87, 90])  # A Jetson Orin and an H100.
@pytest.mark.parametrize("budget", CUDA, ids=lambda budget: f"{budget[0]}({budget[1]})")
def test_nvidias_code_keeps_to_its_budget(budget, architecture, tmp_path):
    if not sass.TOOLS.exists():
        pytest.skip("needs NVIDIA's compiler, which scripts/setup test installs")
    path, variant, multiply, instructions, loads = budget
    kernel = sass.compile_variant(path, variant, architecture, tmp_path)
    loop = kernel.hot_loop(multiply)
    assert kernel.local_bytes == 0
    assert len(loop) / sass.count(loop, multiply) <= instructions
    in_flight = sass.loads_in_flight(loop)
    if path.endswith(".cu"):
        # These are pipelined, so their loads must stay in flight while they multiply.
        pairs = zip(in_flight, loop, strict=True)
        assert statistics.median_low(n for n, each in pairs if each.name == multiply) >= loads
    else:
        assert max(in_flight) >= loads


# The chip, its subgroup size, and the level of gpu::Features that it has.
RX_580 = ("polaris10", 64, 1)
RX_6800 = ("navi21", 32, 2)
IQ4_LEVELS = [0xBFAD9881, 0xF6EADDCF, 0x26190D01, 0x71594535]

# These also have the most vector registers. Drivers differ, so the budgets are a quarter above.
AMD = [
    (RX_6800, "gemv", [4, 1, 0, 1], "v_dot4", 12, 12, 80),
    (RX_6800, "gemv", [4, 1, 0, 4], "v_dot4", 5.5, 12, 104),
    (RX_6800, "gemv", [4, 1, 4, 1, *IQ4_LEVELS], "v_dot4", 20, 12, 80),
    (RX_6800, "gemv", [16, 1, 0, 1], "v_fma_mix", 4, 4, 64),
    (RX_6800, "gemm", [4, 1, 0, 32], "v_dot4", 3.5, 4, 96),
    (RX_6800, "gemm", [4, 1, 0, 64], "v_dot4", 3.1, 4, 184),
    (RX_6800, "flash_attention", [16], "v_fma_mix", 6.7, 4, 104),
    # It has no dot product, so this counts the instruction that extracts a byte.
    (RX_580, "gemm", [4, 1, 0, 32], "v_bfe_i32", 5.5, 4, 128),
]


@pytest.mark.parametrize("budget", AMD, ids=lambda budget: f"{budget[1]}{budget[2]}-{budget[0][0]}")
def test_amds_code_keeps_to_its_budget(budget):
    (chip, subgroup_size, level), name, constants, multiply, instructions, loads, registers = budget
    # A kernel is built only for the levels that change it.
    built = sorted((BINARY.parent / "src/backend/spirv").glob(f"{name}_[0-{level}].spv"))
    if not radv.DRIVERS or not built:
        pytest.skip("needs RADV, from mesa-vulkan-drivers, and a build with Vulkan")
    shader = radv.compile_for(chip, built[-1], constants, subgroup_size)
    loop = shader.hot_loop(multiply)
    assert shader.statistics["Spilled VGPRs"] == shader.statistics["Scratch size"] == 0
    assert shader.statistics["VGPRs"] <= registers
    assert len(loop) / radv.count(loop, multiply) <= instructions
    assert radv.loads_in_flight(loop) >= loads
