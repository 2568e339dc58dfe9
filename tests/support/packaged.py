"""Makes the packages, and runs them as their users' machines would, or in emulation."""

import functools
import os
import shutil
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path

from harness import ROOT
from packages.archive import build_folder
from packages.targets import TARGETS, TOOLS
from packages.workshop import CACHE

IN_NAMESPACES = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
_SCRATCH = tempfile.TemporaryDirectory()


def succeed(*command, timeout=7200, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        timeout=timeout,
        check=False,
        **options,
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-8000:]
    return done.stdout.decode()


@functools.cache
def package(target):
    """The files that scripts/package writes. With PLAIT_DIST, those already in that folder."""
    if folder := os.environ.get("PLAIT_DIST"):
        return sorted(
            Path(folder).resolve().glob("*.whl" if target == "wheels" else f"*-{target}.*")
        )
    return [Path(line) for line in succeed(ROOT / "scripts/package", target).splitlines()]


@functools.cache
def unpacked(target):
    """The archive's one folder, far from the checkout."""
    [archive], folder = package(target), Path(_SCRATCH.name, target)
    with (zipfile.ZipFile if archive.suffix == ".zip" else tarfile.open)(archive) as opened:
        opened.extractall(folder)
    [top] = folder.iterdir()
    return top


def sysroot(target):
    """glibc 2.28, which the package is linked against."""
    [folder] = (TOOLS / target).glob("*-conda-linux-gnu/sysroot")
    return folder


def on_arm(cpu="max,sve=off"):
    """The start of a command that runs Arm programs, and those that they start, under qemu.
    binfmt_misc is mounted in a user namespace, which since Linux 6.7 has one of its own."""
    magic = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
    mask = r"\xff" * 7 + r"\x00" * 9 + r"\xfe\xff\xff\xff"
    rule = f":arm:M::{magic}:{mask}:{shutil.which('qemu-aarch64')}:"
    script = 'mount -t binfmt_misc none "$0"; printf %s "$1" >"$0/register"; shift; exec env "$@"'
    settings = [f"QEMU_CPU={cpu}", f"QEMU_LD_PREFIX={sysroot('linux-aarch64')}"]
    return [*IN_NAMESPACES, script, "/proc/sys/fs/binfmt_misc", rule, *settings]


@functools.cache
def wine_environment():
    environment = os.environ | {
        "WINEPREFIX": str(CACHE / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml=",
        "LC_ALL": "C.UTF-8",
    }
    if not (CACHE / "wine/system.reg").exists():
        succeed("wineboot", "--init", env=environment)
    return environment


def start_wine(environment):
    """Its services would otherwise inherit each program's pipes, and hold them open."""
    subprocess.run(["wineserver", "--persistent=20"], env=environment, check=False)
    subprocess.run(["wine", "cmd", "/c", "exit"], env=environment, check=True)


@functools.cache
def running_wine():
    start_wine(wine_environment())
    return wine_environment()


def run_package(target, *arguments):
    """Gives what the package's plait prints."""
    programs = unpacked(target) / "bin"
    if target == "windows-x86_64":
        return succeed("wine", programs / "plait.exe", *arguments, env=running_wine())
    return succeed(*(on_arm() if target == "linux-aarch64" else []), programs / "plait", *arguments)


def build_tests(target, *programs):
    """Builds test programs for a target, on the objects of its package if it has one."""
    folder, toolchain = build_folder(TARGETS[target]), TARGETS[target].toolchain
    if TARGETS[target].is_core_only:
        options = ["-G", "Ninja", "--toolchain", toolchain, "-DPLAIT_CUDA=OFF"]
        options += [f"-DPLAIT_VULKAN={'OFF' if target == 'web' else 'ON'}"]
    else:
        options = []
        package(target)
    succeed(ROOT / "scripts/dependencies", target)
    succeed("cmake", "-S", ROOT, "-B", folder, *options, "-DPLAIT_BUILD_TESTS=ON")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0)))
    succeed("cmake", "--build", folder, "--parallel", jobs, "--target", *programs)
    return folder


def bare_system(folder):
    """Fills a folder with the x86-64 package and glibc 2.28 alone. Gives the start of a command
    that runs with it as the root, in namespaces of its own."""
    (folder / "lib64").mkdir(parents=True)
    for name in ("ld-linux-x86-64", "libc", "libdl", "libm", "libpthread", "librt"):
        for library in (sysroot("linux-x86_64") / "lib64").glob(f"{name}.so.[0-9]*"):
            shutil.copy(library, folder / "lib64")
    shutil.copytree(unpacked("linux-x86_64"), folder / "opt/plait", symlinks=True)
    for name in ("dev", "proc", "sys", "tmp"):
        (folder / name).mkdir()
    script = (
        'for name in dev proc sys; do mount --rbind /$name "$0/$name"; done; exec chroot "$0" "$@"'
    )
    return [*IN_NAMESPACES, script, folder]
