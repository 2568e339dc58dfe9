"""Mesa's software Vulkan driver, for the Python tests."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, ROOT, run

RECENT = ROOT / ".venv/mesa"  # scripts/setup fills it, if it finds micromamba.


@functools.cache
def _listed() -> str:
    return run("devices").stdout


def device() -> str:
    """Gives lavapipe's --device name. Skips the test if it is not installed."""
    found = re.search(r"^(vulkan:\d+) +llvmpipe", _listed(), re.MULTILINE)
    if not found:
        pytest.skip("needs lavapipe, from mesa-vulkan-drivers")
    return found[1]


def environment(subgroup_size: int = 8, **more: str) -> dict[str, str]:
    """With it, any message from the validation layer stops the process."""
    width = str(32 * subgroup_size)
    return {**os.environ, "PLAIT_VULKAN_VALIDATE": "1", "LP_NATIVE_VECTOR_WIDTH": width, **more}


def checked_environment(subgroup_size: int = 8, **more: str) -> dict[str, str]:
    """Adds GPU-assisted validation, without which lavapipe hides a stray read or write.

    Debian 12's layer sees only those past a whole buffer, and the recent one those past a binding.
    The driver stays the system's, since Mesa 26.2 crashes under that layer's instrumentation.
    """
    if RECENT.exists():
        more["VK_LAYER_PATH"] = str(RECENT / "share/vulkan/explicit_layer.d")
        more["LD_LIBRARY_PATH"] = str(RECENT / "lib")
    return environment(subgroup_size, PLAIT_VULKAN_VALIDATE="2", **more)


def _lists_any(program: Path, pattern: str) -> bool:
    command = [str(program), "--gtest_list_tests", f"--gtest_filter={pattern}"]
    return (
        re.search(r"^  \w", subprocess.check_output(command, text=True), re.MULTILINE) is not None
    )


def run_suite(layer: str, tests: str, variables: dict[str, str]) -> None:
    """Runs the GoogleTest tests of a layer that a filter selects, on lavapipe.

    Every pattern of the filter must match some test, so that a renamed test cannot drop out unseen.
    """
    program = BINARY.parent / "tests" / f"{layer}_test"
    stale = [each for each in re.split("[:-]", tests) if each and not _lists_any(program, each)]
    assert not stale, f"{program.name} has no test that matches {stale}"
    done = subprocess.run(
        [program, "--gtest_brief=1", f"--gtest_filter={tests}"],
        env={**variables, "PLAIT_TEST_DEVICE": device()},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert re.search(r"PASSED  \] [1-9]", done.stdout)
