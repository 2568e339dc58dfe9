"""Writes src/program/lattice_tables.h: the points of GGUF's lattices, from the gguf package.

Usage: .venv/bin/python scripts/lattice_tables.py
"""

import textwrap
from pathlib import Path
from typing import Any

from gguf import quants

HEADER = """\
// Made by scripts/lattice_tables.py. These points are part of the GGUF format, as the gguf package
// lists them. A number's digits, lowest first, rank the weights of one point: in base 8 for IQ3,
// and in base 3 for the others.
#pragma once
#include <cstdint>

// clang-format off
namespace plait::program {
"""
LATTICES: dict[str, Any] = {
    "Iq2Xxs": quants.IQ2_XXS,
    "Iq2Xs": quants.IQ2_XS,
    "Iq2S": quants.IQ2_S,
    "Iq3Xxs": quants.IQ3_XXS,
    "Iq3S": quants.IQ3_S,
    "Iq1": quants.IQ1_S,
}


def table(name: str, lattice: Any) -> str:
    lattice.init_grid()
    levels = list(lattice.grid_map)
    numbers = [
        sum(levels.index(weight) * len(levels) ** place for place, weight in enumerate(point))
        for point in lattice.grid.reshape(lattice.grid_shape)
    ]
    lines = textwrap.indent(textwrap.fill(", ".join(map(str, numbers)), 96), "    ")
    return f"\ninline constexpr std::uint16_t k{name}Points[] = {{\n{lines}}};\n"


if __name__ == "__main__":
    tables = "".join(table(name, lattice) for name, lattice in LATTICES.items())
    path = Path(__file__).resolve().parents[1] / "src/program/lattice_tables.h"
    path.write_text(HEADER + tables + "\n}  // namespace plait::program\n")
