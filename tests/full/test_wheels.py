"""The wheels of scripts/package, installed where there is no compiler."""

import platform
import sys
import zipfile

import pytest

import harness
from example_checks import LLAMA, PYTHON_CHECKS
from harness import Server
from packaged import package, succeed

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds on x86-64")
TAGS = ["manylinux_2_28_aarch64", "manylinux_2_28_x86_64", "win_amd64"]


def wheel(tag):
    [path] = [path for path in package("wheels") if path.name.endswith(f"-py3-none-{tag}.whl")]
    return path


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The bin folder of a new environment, with plait installed."""
    folder = tmp_path_factory.mktemp("venv")
    succeed(sys.executable, "-m", "venv", folder)
    succeed(folder / "bin/pip", "install", "--only-binary=:all:", wheel("manylinux_2_28_x86_64"))
    return folder / "bin"


@pytest.fixture(scope="module")
def alone(programs):
    """What makes a program see nothing of the checkout, and no compiler."""
    return {"cwd": programs, "env": {"PATH": str(programs), "HF_HUB_OFFLINE": "1"}}


@pytest.fixture(scope="module")
def server():
    with Server(LLAMA, "--threads", 1) as running:
        yield running


@pytest.mark.parametrize("tag", TAGS)
def test_a_wheel_has_its_binaries_types_and_licences(tag):
    with zipfile.ZipFile(wheel(tag)) as archive:
        names = set(archive.namelist())
    binaries = {"plait/bin/plait", "plait/lib/libplait.so"}
    if tag == "win_amd64":
        binaries = {"plait/bin/plait.exe", "plait/bin/libplait.dll"}
    assert binaries | {"plait/py.typed", "plait_command.py"} <= names
    assert {"LICENSE", "curl.txt"} <= {name.partition("/licenses/")[2] for name in names}


@pytest.mark.parametrize("tag", TAGS[:2])
def test_auditwheel_agrees_with_the_tag(tag):
    shown = " ".join(succeed(sys.executable, "-m", "auditwheel", "show", wheel(tag)).split())
    allowed = [tag.replace("2_28", f"2_{minor}") for minor in range(17, 29)]
    assert any(f'the following platform tag: "{name}"' in shown for name in allowed), shown


def test_the_command_serves(programs, alone, server):
    assert succeed(programs / "plait", "--version", **alone) == harness.run("--version").stdout
    fields = {"prompt": "Once upon a time", "max_tokens": 16, "seed": 1, "logprobs": 2}
    with Server(LLAMA, program=(programs / "plait",), **alone) as installed:
        assert installed.complete(**fields)["choices"] == server.complete(**fields)["choices"]
        assert "<html" in installed.request("GET", "/")[2]


@pytest.mark.parametrize("check", PYTHON_CHECKS)
def test_the_python_examples_run(check, programs, alone, server):
    check(lambda *arguments: succeed(programs / "python", *arguments, **alone), server)
