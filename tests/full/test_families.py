"""For every family, what the quick tests do only for one of each kind."""

import os
import subprocess

import pytest

from every_fixture import answers, arguments_of, names
from harness import BINARY, run

FAMILIES = [name for name in names("models/*") if name != "models/variants"]
# MLC's q3 keeps its columns in another order, so `convert` refuses to copy it.
FROM_MLC = [name for name in names("mlc/*") if "-q3" not in name]


def succeed(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr


def test_batches_ranks_and_splits_change_no_bit():
    command = [BINARY.parent / "tests/engine_test", "--gtest_brief=1", "--gtest_filter=*EachKind*"]
    subprocess.run(command, env=os.environ | {"PLAIT_TEST_EVERY_FAMILY": "1"}, check=True)


@pytest.mark.parametrize("case", FAMILIES + names("gguf_architectures/*") + FROM_MLC)
def test_a_converted_model_answers_as_its_source(case, tmp_path):
    succeed("convert", *arguments_of(case, tmp_path), "-o", tmp_path / "converted")
    converted = answers(succeed, str(tmp_path / "converted"), tmp_path / "after")
    assert converted == answers(succeed, case, tmp_path / "before")


@pytest.mark.parametrize("case", FAMILIES)
def test_a_calibrated_model_answers(case, tmp_path):
    output = tmp_path / "converted"
    succeed("convert", *arguments_of(case, tmp_path), "-o", output, "--quantization", "q4")
    assert all(answers(succeed, str(output), tmp_path / "run"))
