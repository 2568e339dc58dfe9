"""CPUs that this machine is not, under qemu: Arm with and without a dot product, and old x86-64."""

import json
import os
import platform
import subprocess

import pytest

from harness import BINARY, MODELS, ROOT, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="emulates from x86-64")


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def recorded_by(command, folder):
    """Runs a GoogleTest program. Gives what each test recorded: hashes of results, and names."""
    report = folder / "report.json"
    output_of(*command, "--gtest_brief=1", f"--gtest_output=json:{report}")
    return {
        (test["name"], key): value
        for suite in json.loads(report.read_text())["testsuites"]
        for test in suite["testsuite"]
        for key, value in test.items()
        if key.startswith(("bits_", "kernels"))
    }


CHOSEN = ("TheBestKernelsOfThisCpuPass", "kernels")


@pytest.fixture(scope="module")
def arm_tests():
    folder = ROOT / "build-arm"
    output_of("cmake", "-S", ROOT / "tests/arm", "-B", folder, "-G", "Ninja")
    output_of("cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))))
    return folder / "backend_test"


def test_every_arm_path_gives_the_reference_bits_and_those_are_x86s(arm_tests, tmp_path):
    arm = recorded_by(["qemu-aarch64", "-cpu", "max,sve=off", arm_tests], tmp_path)
    assert arm.pop(CHOSEN) == "neon_dot"
    x86 = recorded_by([BINARY.parent / "tests/backend_test", "--gtest_filter=Conf*"], tmp_path)
    assert len(x86) > 100
    assert arm == x86


def test_the_same_arm_binary_runs_on_a_raspberry_pi_4s_cpu(arm_tests, tmp_path):
    command = ["qemu-aarch64", "-cpu", "cortex-a72", arm_tests, "--gtest_filter=SelfCheck.*"]
    assert recorded_by(command, tmp_path)[CHOSEN] == "neon"


def test_the_binary_gives_the_same_text_on_an_x86_cpu_without_avx():
    emulated = ["qemu-x86_64", "-cpu", "Nehalem", BINARY]
    assert "portable kernels" in output_of(*emulated, "devices")
    command = ["generate", MODELS / "llama", "--prompt", "Once", "--max-tokens", "30"]
    command += ["--seed", "1", "--temperature", "1", "--ignore-eos"]
    assert output_of(*emulated, *command) == run(*command).stdout
