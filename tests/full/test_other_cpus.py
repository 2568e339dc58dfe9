"""CPUs that this machine is not, under qemu: 64-bit Arm, with glibc or musl, and old x86-64."""

import json
import platform
import re

import pytest

from harness import BINARY, MODELS, ROOT, run
from packaged import build_tests, on_arm, succeed

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from x86-64")
LAYERS = re.findall(r"set\(PLAIT_LAYERS ([^)]*)", (ROOT / "cmake/Layers.cmake").read_text())[0]
SUITES = [f"{layer}_test" for layer in LAYERS.split() if any(ROOT.glob(f"tests/{layer}/**/*.cpp"))]
CHOSEN = ("TheBestKernelsOfThisCpuPass", "kernels")
GENERATE = ["generate", MODELS / "llama", "--prompt", "Once", "--max-tokens", "30", "--seed", "1"]


def recorded_by(command, folder):
    """Runs a GoogleTest program. Gives what each test recorded: hashes of results, and names."""
    report = folder / "report.json"
    succeed(*command, "--gtest_brief=1", f"--gtest_output=json:{report}")
    return {
        (test["name"], key): value
        for suite in json.loads(report.read_text())["testsuites"]
        for test in suite["testsuite"]
        for key, value in test.items()
        if key.startswith(("bits_", "kernels"))
    }


def arm_suite(name, target="linux-aarch64"):
    return build_tests(target, name) / "tests" / name


@pytest.mark.parametrize("suite", [name for name in SUITES if name != "backend_test"])
def test_the_suites_pass_on_arm(suite):
    assert "[  PASSED  ]" in succeed(*on_arm(), arm_suite(suite), "--gtest_brief=1")


def test_every_arm_path_gives_the_reference_bits_and_those_are_x86s(tmp_path):
    arm = recorded_by([*on_arm(), arm_suite("backend_test")], tmp_path)
    assert arm.pop(CHOSEN) == "neon_i8mm"
    x86 = recorded_by([BINARY.parent / "tests/backend_test", "--gtest_filter=Conf*"], tmp_path)
    assert len(x86) > 100
    assert arm == x86


def test_the_same_arm_binary_runs_on_a_raspberry_pi_4s_cpu(tmp_path):
    command = [*on_arm("cortex-a72"), arm_suite("backend_test"), "--gtest_filter=SelfCheck.*"]
    assert recorded_by(command, tmp_path)[CHOSEN] == "neon"


@pytest.mark.parametrize("suite", ["base_test", "capi_test"])
def test_the_core_library_passes_with_musl_and_libcxx(suite):
    program = arm_suite(suite, "linux-aarch64-musl")
    # These programs are static, and so can load no library.
    assert "[  PASSED  ]" in succeed(*on_arm(), program, "--gtest_filter=-SharedLibrary.*")


def test_the_binary_gives_the_same_text_on_an_x86_cpu_without_avx():
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", BINARY]
    assert "portable kernels" in succeed(*emulated, "devices")
    command = [*GENERATE, "--temperature", "1", "--ignore-eos"]
    assert succeed(*emulated, *command) == run(*command).stdout
