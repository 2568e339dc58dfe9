"""WebAssembly's kernels against the reference back end, in Node, under both of V8's compilers."""

import json
import platform
from pathlib import Path

import pytest

from packaged import build_tests, succeed
from packages.targets import TOOLS

NODE = TOOLS / "emscripten/bin/node"
ON_X86 = platform.machine() == "x86_64"
HAS_FMA = not ON_X86 or "fma" in Path("/proc/cpuinfo").read_text().split()
RELAXED = "wasm_relaxed_fma" if HAS_FMA else "wasm_relaxed"
ALL = "--gtest_filter=-*BringsAWarning*"  # The log is not on a descriptor that it could capture.
SHORT = "--gtest_filter=SelfCheck.TheBest*:*TheLargestQuants*:HalfFloats.*"


def kernels_that_pass(name, folder, node_flags, *arguments):
    """Gives the name of the set that the self-check chose."""
    program = f"{name}_kernels_test"
    script, report = build_tests("web", program) / "tests" / f"{program}.js", folder / "report.json"
    succeed(
        NODE, *node_flags, script, "--gtest_brief=1", f"--gtest_output=json:{report}", *arguments
    )
    suites = json.loads(report.read_text())["testsuites"]
    [chosen] = [
        test["kernels"] for suite in suites for test in suite["testsuite"] if "kernels" in test
    ]
    return chosen


@pytest.mark.parametrize(("name", "expected"), [("relaxed", RELAXED), ("simd128", "wasm_simd128")])
@pytest.mark.parametrize("compiler", ["optimizing", "baseline"])
def test_they_give_the_reference_bits(name, expected, compiler, tmp_path):
    run = (["--no-liftoff"], ALL) if compiler == "optimizing" else (["--liftoff-only"], SHORT)
    assert kernels_that_pass(name, tmp_path, *run) == expected


@pytest.mark.skipif(not ON_X86, reason="these flags are x86's")
@pytest.mark.parametrize(("missing", "expected"), [("avx-vnni", RELAXED), ("fma3", "wasm_relaxed")])
def test_relaxed_simd_passes_on_older_cpus(missing, expected, tmp_path):
    flags = ["--no-liftoff", f"--no-enable-{missing}"]
    assert kernels_that_pass("relaxed", tmp_path, flags, f"{SHORT}:*WeightFormat") == expected
