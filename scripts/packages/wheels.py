"""Makes wheels from the Python package and the binaries of the archives."""

import re
import shutil
import tempfile
from pathlib import Path

from .archive import DIST, VERSION, stage
from .targets import PACKAGED, Target, install_from_pypi
from .workshop import ROOT, run

WHEEL_TOOLS = ("scikit-build-core==1.2.1", "wheel==0.48.0")


def binaries_of(target: Target) -> tuple[str, str]:
    if target.system == "win32":
        return "bin/plait.exe", "bin/libplait.dll"
    return "bin/plait", "lib/libplait.so"


def make_wheel(target: Target) -> Path:
    tree = stage(target)
    python = install_from_pypi("wheel", WHEEL_TOOLS) / "bin/python"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # pyproject.toml gives the metadata and the Python files, as when pip compiles plait.
        options = ["--no-deps", "--no-build-isolation", "--config-settings=wheel.cmake=false"]
        run(python, "-m", "pip", "wheel", *options, "--wheel-dir", scratch, ROOT)
        run(python, "-m", "wheel", "unpack", *scratch.glob("*.whl"), "--dest", scratch)
        content = scratch / f"plait-{VERSION}"
        info = content / f"plait-{VERSION}.dist-info"

        shutil.copy(ROOT / "python/plait_command.py", content)
        for binary in binaries_of(target):
            (content / "plait" / binary).parent.mkdir(exist_ok=True)
            shutil.copy(tree / binary, content / "plait" / binary)
        shutil.copytree(tree / "licenses", info / "licenses", dirs_exist_ok=True)
        text = re.sub("Tag: .*", f"Tag: py3-none-{target.wheel_tag}", (info / "WHEEL").read_text())
        (info / "WHEEL").write_text(text.replace("Purelib: true", "Purelib: false"))

        run(python, "-m", "wheel", "pack", content, "--dest-dir", scratch)
        [wheel] = scratch.glob(f"*-{target.wheel_tag}.whl")
        DIST.mkdir(exist_ok=True)
        return Path(shutil.move(wheel, DIST / wheel.name))


def make_wheels() -> list[Path]:
    return [make_wheel(target) for target in PACKAGED.values() if target.wheel_tag]
