"""The work of scripts/package and scripts/dependencies, which check its arguments."""

import sys

from .archive import make_archive
from .libraries import install_dependencies
from .targets import TARGETS
from .web import make_web
from .wheels import make_wheels
from .workshop import say

script, name = sys.argv[1:]
if script == "dependencies":
    install_dependencies(TARGETS[name], with_tests=True)
    say(f"now configure with: cmake -B FOLDER --toolchain {TARGETS[name].toolchain}")
elif name == "web":
    print(*make_web(), sep="\n")
elif name == "wheels":
    print(*make_wheels(), sep="\n")
else:
    print(make_archive(TARGETS[name]))
