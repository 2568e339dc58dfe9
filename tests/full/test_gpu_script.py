"""scripts/test-gpu, and through its program, Vulkan's tensor cores on a recent lavapipe."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import lavapipe
from harness import BINARY, ROOT
from lavapipe import RECENT


@pytest.fixture(autouse=True)
def reports_go_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def script(*arguments, folder=ROOT, **variables):
    command = [folder / "scripts/test-gpu", *arguments]
    environment = lavapipe.environment(**variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def assert_passed(done):
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    assert re.search(r"([1-9]\d*) of \1 checks passed", done.stdout)
    assert re.search(r"32 streams at depth .*% of the bandwidth", done.stdout)
    assert "the bits are equal" in done.stdout


def test_a_failed_or_killed_stage_stops_no_other(tmp_path):
    fake = tmp_path / "gpu_check"
    fake.write_text(
        "#!/bin/sh\n"
        'case $1 in list) echo "a card"; echo chosen vulkan:0 baseline;; speed) kill -KILL $$;;\n'
        'bits) exit 1;; *) echo "ran $1";; esac\n'
    )
    fake.chmod(0o755)
    done = script("--binary", fake)
    assert done.returncode == 1
    report = (tmp_path / "gpu-report.txt").read_text()
    assert re.findall(r"ran (\w+)", report) == ["checks", "kernels"]
    assert re.findall(r"FAILED: (\w+)", report) == ["speed", "bits"]


def test_a_kit_runs_its_three_commands_somewhere_else(tmp_path):
    assert script("pack", "--plait", BINARY).returncode == 0
    kit = Path(shutil.move(ROOT / "build-gpu-kit", tmp_path))
    for command in ("check", "confirm"):
        done = script(command, lavapipe.device(), folder=kit)
        assert_passed(done)
        assert "the text that the CPU gives" in done.stdout
    tuned = script("tune", lavapipe.device(), folder=kit)
    assert tuned.returncode == 0, tuned.stdout
    assert re.search(r"with baseline\n(.*\n)+.* us +gemv", tuned.stdout)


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
def test_tensor_cores_pass_every_check_in_the_default_build():
    done = script(
        "--all",
        VK_ICD_FILENAMES=str(next(RECENT.glob("share/vulkan/icd.d/lvp*.json"))),
        VK_LAYER_PATH=str(RECENT / "share/vulkan/explicit_layer.d"),
        LD_LIBRARY_PATH=str(RECENT / "lib"),
    )
    assert_passed(done)
    assert "with matrix_units" in done.stdout
