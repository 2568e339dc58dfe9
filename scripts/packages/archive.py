"""Compiles plait for a target, and makes the archive that users unpack."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from .libraries import install_dependencies
from .sources import Source
from .targets import CUDA, TOOLS, Target, install_from_conda
from .workshop import ROOT, die, run, say

DIST = ROOT / "dist"
VERSION = re.findall(r"project\(plait VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[0]
# From Pascal to Hopper, and Orin. Newer cards compile the PTX of the last when they first start.
CUDA_ARCHITECTURES = "61;75;80;87;90"
# What the chat page bundles, by the names of Debian's packages.
PAGE_LIBRARIES = ("node-markdown-it", "node-punycode", "node-highlight.js", "libjs-katex")


def build_folder(target: Target) -> Path:
    return ROOT / "build-packages" / target.name


def cuda_settings(target: Target) -> dict[str, object]:
    if not target.has_cuda:
        return {"PLAIT_CUDA": "OFF"}
    toolkit = install_from_conda("cuda", CUDA)
    os.environ["NVCC_CCBIN"] = str(toolkit / "bin/x86_64-conda-linux-gnu-g++")
    os.environ["NVCC_APPEND_FLAGS"] = "-Wno-deprecated-gpu-targets"
    return {
        "PLAIT_CUDA": "ON",
        "PLAIT_CUDA_ARCHITECTURES": CUDA_ARCHITECTURES,
        "PLAIT_NVCC": toolkit / "bin/nvcc",
        "PLAIT_CUDA_HEADERS": toolkit / "targets/x86_64-linux/include",
        "CMAKE_CUDA_COMPILER_LAUNCHER": f"{sys.executable};{ROOT}/scripts/packages/cached_nvcc.py",
    }


def compile_plait(target: Target) -> None:
    settings = cuda_settings(target) | {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_LIBDIR": "lib",
        "CMAKE_INSTALL_DOCDIR": ".",
        "CMAKE_CXX_COMPILER_LAUNCHER": "" if target.zig_triple else "ccache",  # zig has its own.
        "PLAIT_VULKAN": "ON",
    }
    folder = build_folder(target)
    say(f"compiling for {target.name} in {folder}")
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--toolchain", target.toolchain, *options)
    command = ["cmake", "--build", str(folder), "--target", "plait", "plait_library"]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        die("the build failed")


def debian_licences(packages: tuple[str, ...]) -> dict[str, Path]:
    names = (package.removeprefix("node-").removeprefix("libjs-") for package in packages)
    files = (Path("/usr/share/doc", package, "copyright") for package in packages)
    return dict(zip(names, files, strict=True))


def licences_of(target: Target, sources: list[Source]) -> dict[str, Path]:
    """GCC's runtime and the headers of CUDA ask for no notice."""
    files = {source.name: next(source.folder.rglob(source.licence)) for source in sources}
    packages = PAGE_LIBRARIES + (("mingw-w64-common",) if target.system == "win32" else ())
    files |= debian_licences(packages)
    if target.zig_triple:
        for name in ("libcxx", "libcxxabi", "libunwind"):
            files[name] = next(TOOLS.glob(f"zig/lib/*/*/ziglang/lib/{name}/LICENSE.TXT"))
    return files


def stage(target: Target) -> Path:
    """Gives a folder with all that the target's archive holds."""
    sources = install_dependencies(target)
    compile_plait(target)
    tree = build_folder(target) / f"plait-{VERSION}-{target.name}"
    shutil.rmtree(tree, ignore_errors=True)
    strip = [] if target.system == "darwin" else ["--strip"]  # That would break the signature.
    run("cmake", "--install", build_folder(target), "--prefix", tree, *strip)
    (tree / "licenses").mkdir()
    for name, file in licences_of(target, sources).items():
        shutil.copyfile(file, tree / "licenses" / f"{name}.txt")
    shutil.copyfile(ROOT / "docs/install.md", tree / "README.md")
    return tree


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def make_archive(target: Target) -> Path:
    tree = stage(target)
    draft = tree.with_name(tree.name + (".zip" if target.system == "win32" else ".tar.gz"))
    if target.system == "win32":
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path in sorted(tree.rglob("*")):
                zipped.write(path, path.relative_to(tree.parent))
    else:
        with tarfile.open(draft, "w:gz", compresslevel=6) as tar:
            tar.add(tree, tree.name, filter=without_owner)
    DIST.mkdir(exist_ok=True)
    return Path(shutil.move(draft, DIST / draft.name))
