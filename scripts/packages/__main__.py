"""The command line of both scripts, whose own first lines say how to use them."""

import sys

from .libraries import install_dependencies
from .targets import TARGETS
from .workshop import say

command, name = sys.argv[1:]
install_dependencies(TARGETS[name], with_tests=True)
say(f"now configure with: cmake -B FOLDER --toolchain {TARGETS[name].toolchain}")
