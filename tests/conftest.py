"""What every Python test needs first."""

import os

import pytest

pytest.register_assert_rewrite("every_fixture", "example_checks", "harness", "jobs", "packaged")
pytest.register_assert_rewrite("vision_fixtures")

# No test may fill the user's cache with converted models. Those that need one name their own.
os.environ["PLAIT_CACHE"] = "off"

import harness  # noqa: E402, F401 (It tells the `plait` package where the library is.)
