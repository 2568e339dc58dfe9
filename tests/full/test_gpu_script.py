"""scripts/test-gpu, and through its program, Vulkan's tensor cores on a recent lavapipe."""

import os
import re
import shutil
import subprocess

import pytest

import lavapipe
from harness import ROOT

RECENT = ROOT / ".venv/mesa"  # scripts/setup fills it, if it finds micromamba.


def script(*arguments, **variables):
    command = [ROOT / "scripts/test-gpu", *arguments]
    environment = lavapipe.environment(**variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def assert_passed(done):
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert re.search(r"([1-9]\d*) of \1 checks passed", done.stdout)
    assert re.search(r"decode of 1 .*% of the bandwidth", done.stdout)


def test_it_builds_a_program_that_needs_no_library_and_can_be_moved(tmp_path):
    assert_passed(script(lavapipe.device()))
    moved = shutil.copy(ROOT / "build-gpu/gpu_check", tmp_path)
    needed = re.findall(r"(\w+)\.so\S* =>", subprocess.check_output(["ldd", moved], text=True))
    assert set(needed) <= {"libc", "libm", "libdl", "libpthread"}

    nothing = script("--binary", moved, VK_ICD_FILENAMES=os.devnull, CUDA_VISIBLE_DEVICES="")
    assert nothing.returncode == 1
    assert "There is no GPU to test" in nothing.stderr
    assert script("--binary", moved, "vulkan:99").returncode == 2


@pytest.mark.skipif(not RECENT.exists(), reason="needs conda-forge's lavapipe: scripts/setup full")
def test_tensor_cores_pass_every_check(tmp_path):
    # The folder's other headers are not meant for the system's compiler.
    for name in ("vulkan", "vk_video"):
        shutil.copytree(RECENT / "include" / name, tmp_path / name)
    folder = ROOT / "build-gpu-recent"
    tools = [f"-DPLAIT_GLSLANG={RECENT}/bin/glslang", f"-DPLAIT_VULKAN_HEADERS={tmp_path}"]
    subprocess.run(
        ["cmake", "-S", ROOT / "tests/backend/gpu/standalone", "-B", folder, "-GNinja", *tools],
        check=True,
    )
    subprocess.run(
        ["cmake", "--build", folder, "-j", str(len(os.sched_getaffinity(0)))], check=True
    )
    done = script(
        *("--binary", folder / "gpu_check", "--all"),
        VK_ICD_FILENAMES=str(next(RECENT.glob("share/vulkan/icd.d/lvp*.json"))),
        VK_LAYER_PATH=str(RECENT / "share/vulkan/explicit_layer.d"),
        LD_LIBRARY_PATH=str(RECENT / "lib"),
    )
    assert_passed(done)
    assert "with matrix_units" in done.stdout
