"""Its presence puts this folder, and so `harness`, on the import path of e2e/ and full/."""

import pytest

pytest.register_assert_rewrite("harness")
