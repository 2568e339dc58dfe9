"""The scheduler's random simulation at full size. The quick tests run a slice of it."""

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
