"""Installs plait outside the checkout in each way that users do, and runs the examples on that."""

import os
import re
import shutil
import sys
import zipfile

import pytest

import harness
from example_checks import LLAMA, PYTHON_CHECKS, check_programs, output_of
from harness import BINARY, ROOT, Server

BUILD = BINARY.parent


def cached(name):
    return re.search(rf"^{name}:\w+=(.*)|\Z", (BUILD / "CMakeCache.txt").read_text(), re.M)[1] or ""


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("install")


@pytest.fixture(scope="module")
def outside(scratch):
    """Runs a command with nothing of the checkout in reach. Builds share a compiler cache."""
    hidden = ("PLAIT_LIBRARY", "PLAIT_BINARY", "PYTHONPATH")
    launcher = cached("CMAKE_CXX_COMPILER_LAUNCHER") or shutil.which("ccache") or ""
    environment = {name: value for name, value in os.environ.items() if name not in hidden} | {
        "TMPDIR": str(scratch),
        "CCACHE_BASEDIR": str(scratch),
        "CCACHE_NOHASHDIR": "1",
        "CXX": cached("CMAKE_CXX_COMPILER"),
        "CMAKE_CXX_COMPILER_LAUNCHER": launcher,
        "SKBUILD_BUILD_DIR": "build",
        "SKBUILD_CMAKE_DEFINE": f"PLAIT_WERROR={cached('PLAIT_WERROR')}",
    }
    environment.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    return lambda *command, **more: output_of(*command, cwd=scratch, env=environment | more)


@pytest.fixture(scope="module")
def repository(scratch):
    """The working tree, as a git repository of its own."""
    folder = scratch / "source"
    listing = output_of("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listing.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        output_of("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(outside, repository, scratch):
    outside(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", scratch / "dist", repository)
    shutil.rmtree(repository / "build")
    [path] = (scratch / "dist").iterdir()
    return path


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, outside, repository, scratch):
    """The bin folder of a new environment, with plait installed."""
    folder = scratch / request.param
    source = request.getfixturevalue("wheel") if request.param == "wheel" else None
    outside(sys.executable, "-m", "venv", folder)
    outside(folder / "bin/pip", "install", source or f"git+{repository.as_uri()}")
    return folder / "bin"


@pytest.fixture(scope="module")
def server():
    with Server(LLAMA, "--threads", 1) as running:
        yield running


def test_the_wheel_is_typed_and_holds_the_engine_once(wheel):
    assert "-py3-none-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    assert "plait/py.typed" in sizes
    assert any(name.endswith("licenses/LICENSE") for name in sizes)
    assert [name for name, size in sizes.items() if size > 200_000] == ["plait/lib/libplait.so"]


def test_the_command_the_module_and_the_package_have_one_version(programs, outside):
    expected = harness.run("--version").stdout
    assert outside(programs / "plait", "--version") == expected
    assert outside(programs / "python", "-m", "plait", "--version") == expected
    code = "import plait, importlib.metadata as m; print(plait.__version__, m.version('plait'))"
    assert outside(programs / "python", "-c", code).split() == [expected.split()[1]] * 2


def test_the_command_serves(programs, server, scratch, monkeypatch):
    monkeypatch.setattr(harness, "BINARY", programs / "plait")
    fields = {"prompt": "Once upon a time", "max_tokens": 16, "seed": 1}
    with Server(LLAMA, cwd=scratch) as installed:
        assert installed.complete(**fields)["choices"] == server.complete(**fields)["choices"]
        assert "<html" in installed.request("GET", "/")[2]


@pytest.mark.parametrize("check", PYTHON_CHECKS)
def test_the_python_examples_run(check, programs, outside, server):
    check(lambda *arguments: outside(programs / "python", *arguments), server)


def test_a_missing_library_is_named_with_its_cure(outside, repository, scratch):
    with pytest.raises(AssertionError, match=r"(?s)simdjson.*apt-get install.*libsimdjson-dev"):
        outside(
            *(sys.executable, "-m", "pip", "wheel", "--no-deps", repository),
            SKBUILD_BUILD_DIR=str(scratch / "failed"),
            SKBUILD_CMAKE_DEFINE="CMAKE_DISABLE_FIND_PACKAGE_simdjson=ON",
        )


def test_a_separate_project_builds_against_the_installed_library(outside, server, scratch):
    outside("cmake", "--install", BUILD, "--prefix", scratch / "staged")
    prefix = (scratch / "staged").rename(scratch / "prefix")  # An installation can be moved.
    project = shutil.copytree(ROOT / "examples", scratch / "project")
    outside("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    outside("cmake", "--build", project / "build")
    check_programs(project / "build/batch", project / "build/stream", server)
    assert outside(prefix / "bin/plait", "--version") == harness.run("--version").stdout
