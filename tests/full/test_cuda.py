"""CUDA without a GPU: nvcc compiles it, and tests/backend/cuda/stand_in runs it on the CPU."""

import os
import re
import shutil
import subprocess

import pytest

from harness import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")

FOLDER = ROOT / "build-cuda"
ARCHITECTURES = ["75", "87", "90"]  # Turing, Ampere as in a Jetson Orin, Hopper.


def output_of(*command, **variables):
    environment = {**os.environ, **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def build(*targets):
    jobs = str(len(os.sched_getaffinity(0)))
    output_of("cmake", "--build", FOLDER, "--parallel", jobs, "--target", *targets)


@pytest.fixture(scope="module", autouse=True)
def configured():
    settings = ["CUDA=ON", "VULKAN=OFF", "BUILD_TESTS=ON", "WERROR=ON"]
    settings.append("CUDA_ARCHITECTURES=" + ";".join(ARCHITECTURES))
    output_of("cmake", "-S", ROOT, "-B", FOLDER, "-G", "Ninja", *(f"-DPLAIT_{s}" for s in settings))


def test_every_kernel_compiles_for_each_architecture_and_none_spills():
    build("plait_backend")
    commands = output_of("ninja", "-C", FOLDER, "-t", "commands", "plait_backend").splitlines()
    for kernel in (ROOT / "src/backend/gpu/kernels").glob("*.comp"):
        (command,) = (line for line in commands if f"/{kernel.stem}.cu " in line)
        assert "--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error" in command
        assert re.findall(r"code=sm_(\d+)", command) == ARCHITECTURES


def test_the_stand_in_lays_out_fragments_as_cute_does(tmp_path):
    cute = ROOT / ".venv/cutlass/cutlass_library/source/include"
    source = ROOT / "tests/backend/cuda/cute_layouts.cpp"
    output_of(
        "nvcc", "-std=c++17", "-w", "-I", cute, "-I", ROOT / "tests", source, "-o", tmp_path / "a"
    )
    assert output_of(tmp_path / "a") == "0 of 2240 elements differ\n"


def test_the_driver_copes_with_odd_machines_and_failures():
    build("cuda_test")
    assert "SKIPPED" not in output_of(FOLDER / "tests/backend/cuda/cuda_test")


@pytest.mark.parametrize(
    ("features", "warp_size", "checks"),
    [
        ("native", 32, "all"),
        ("matrix_units", 32, "quick"),
        ("integer_dot", 16, "quick"),
        ("integer_dot", 64, "quick"),
    ],
)
def test_the_kernels_pass_their_checks_on_the_stand_in(features, warp_size, checks):
    build("backend_test", "cuda_stand_in")
    report = output_of(
        FOLDER / "tests/backend_test",
        "--gtest_filter=Driver.*:GpuKernels.*",
        LD_LIBRARY_PATH=str(FOLDER / "stand_in"),
        PLAIT_TEST_DEVICE="cuda:0",
        PLAIT_TEST_GPU_CHECKS=checks,
        PLAIT_GPU_FEATURES=features,
        CUDA_STAND_IN_WARP_SIZE=str(warp_size),
    )
    assert "OK ] GpuKernels." in report
    assert "SKIPPED" not in report
