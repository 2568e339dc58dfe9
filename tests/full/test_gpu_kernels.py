"""Every check of tests/backend/gpu/checks.cpp on lavapipe. The quick tests run only a few."""

import pytest

import lavapipe

SETUPS = {
    "subgroups-of-8": lavapipe.checked_environment(8),
    "subgroups-of-4-in-small-buffers": lavapipe.environment(4, PLAIT_GPU_MAX_BUFFER="64KiB"),
    "baseline": lavapipe.environment(8, PLAIT_GPU_FEATURES="baseline"),
}


@pytest.mark.parametrize("variables", SETUPS.values(), ids=SETUPS.keys())
def test_every_op_and_format_conforms_and_is_invariant(variables):
    lavapipe.run_suite("backend", "GpuKernels.*", {**variables, "PLAIT_TEST_GPU_CHECKS": "all"})
