"""The random simulations at full size. The quick tests run a slice of each."""

import os
import re
import subprocess
from pathlib import Path

BINARY = Path(os.environ.get("PLAIT_BINARY", Path(__file__).parents[2] / "build" / "plait"))


def test_100_000_scenarios_end_leak_nothing_and_give_solo_outputs():
    result = subprocess.run(
        [BINARY.parent / "tests" / "scheduler_test", "--gtest_filter=Simulation.*"],
        env={**os.environ, "PLAIT_SIMULATION_SCENARIOS": "100000"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    counts = re.findall(r"^(\d+) (?:recurrent )?scenarios:", result.stdout, re.MULTILINE)
    assert sum(map(int, counts)) == 100_000


def test_20_000_histories_of_loads_and_requests_starve_and_leak_nothing():
    result = subprocess.run(
        [BINARY.parent / "tests" / "engine_test", "--gtest_filter=ResidencySimulation.*"],
        env={**os.environ, "PLAIT_RESIDENCY_SEEDS": "20000"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "[  PASSED  ] 1 test." in result.stdout, result.stdout + result.stderr
