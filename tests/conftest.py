"""Its presence puts this folder, and so `harness`, on the import path of e2e/ and full/."""

import os

import pytest

pytest.register_assert_rewrite("harness")

# No test may fill the user's cache with converted models. Those that need one name their own.
os.environ["PLAIT_CACHE"] = "off"
