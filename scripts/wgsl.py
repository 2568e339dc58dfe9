"""Translates the GPU kernels to WGSL with Slang, and writes them as a table for backend/webgpu.

Usage: wgsl.py SLANG_LIBRARY TABLE.cpp KERNEL.comp...
"""

import ctypes
import re
import sys
from collections.abc import Iterator
from pathlib import Path

BACKEND = Path(__file__).resolve().parents[1] / "src/backend"
# These warn of conversions between int and uint, and of an array passed twice only to be read.
IGNORED_WARNINGS = "30081,30051"


class Slang:
    """PyPI's slangpy has the compiler as a library, and no command."""

    def __init__(self, library: str) -> None:
        self.api = ctypes.CDLL(library)
        self.api.spCreateSession.restype = ctypes.c_void_p
        self.api.spCreateCompileRequest.restype = ctypes.c_void_p
        self.api.spGetDiagnosticOutput.restype = ctypes.c_char_p
        self.api.spGetEntryPointSource.restype = ctypes.c_char_p
        self.session = ctypes.c_void_p(self.api.spCreateSession(None))

    def translate(self, kernel: Path, sizes: dict[int, int]) -> str:
        words = [BACKEND / "webgpu/entry.slang", "-I", BACKEND, f'-DKERNEL="{kernel}"']
        words += [f"-DSIZE_{index}={value}" for index, value in sizes.items()]
        words += ["-stage", "compute", "-entry", "entry", "-target", "wgsl"]
        words += ["-warnings-disable", IGNORED_WARNINGS, "-line-directive-mode", "none"]
        arguments = (ctypes.c_char_p * len(words))(*(str(word).encode() for word in words))
        request = ctypes.c_void_p(self.api.spCreateCompileRequest(self.session))
        self.api.spProcessCommandLineArguments(request, arguments, len(words))
        if self.api.spCompile(request) < 0:
            sys.exit(self.api.spGetDiagnosticOutput(request).decode())
        return str(self.api.spGetEntryPointSource(request, 0).decode())


def sizes_of(source: str) -> list[dict[int, int]]:
    """Gives each mix of values that the VARIANT lines have for the kernel's SIZE_CONSTANTs."""
    indices = [int(index) for index in re.findall(r"^SIZE_CONSTANT\((\d+)", source, re.MULTILINE)]
    variants = [line.split(",") for line in re.findall(r"^// VARIANT\((.*)\)", source, re.M)]
    mixes = {tuple(int(variant[index]) for index in indices) for variant in variants} or {()}
    return [dict(zip(indices, mix, strict=True)) for mix in sorted(mixes)]


def shortened(wgsl: str) -> str:
    """Also leaves no angle brackets around the name of a vector's element."""
    wgsl = re.sub(r"\b([iu])32\((\d+)\)", r"\2\1", wgsl)
    wgsl = re.sub(r"\b(vec\d)<([fiu])32>", r"\1\2", wgsl)
    return re.sub(r"^\s+", "", wgsl, flags=re.MULTILINE)


def parameter_offsets(wgsl: str) -> list[int]:
    """Gives the word of the uniform buffer at which each word of the host's struct belongs."""
    structs = dict(re.findall(r"struct (\w+)\s*\{(.*?)\}", wgsl, re.DOTALL))
    offsets: list[int] = []

    def place(kind: str, start: int) -> int:
        if array := re.fullmatch(r"array<vec4\w, (\d+)i>", kind):  # Each vector has one element.
            offsets.extend(range(start, start + 4 * int(array[1]), 4))
            return start + 4 * int(array[1])
        if kind not in structs:
            offsets.append(start)
            return start + 1
        for alignment, member in re.findall(r"@align\((\d+)\) \w+ : (.*),", structs[kind]):
            start = place(member, start + -start % (int(alignment) // 4))
        return start + -start % 4

    if uniform := re.search(r"var<uniform> \w+ : (\w+)", wgsl):
        place(uniform[1], 0)
    return offsets


class FloatPinner:
    """Puts pin() around each float operation. prelude.wgsl says why.

    Slang gives every variable, member and function a name of its own and a declared type, so the
    type of an operand follows from its names.
    """

    TOKEN = re.compile(r"\s*(\d[\d.]*(?:e[-+]?\d+)?\w?|(?:bitcast|array)<.*?>(?=\()|\w+|->|\S)")
    ROUNDING = ("fma", "sqrt", "exp", "exp2", "log")
    PINS = {"f32": "pin", "vec2f": "pin2", "vec4f": "pin4"}  # noqa: RUF012

    def __init__(self, wgsl: str) -> None:
        kind = r"(?:ptr<\w+, )?((?:array<)?\w+)"
        self.types = dict(re.findall(rf"(\w+) : +{kind}", wgsl))
        self.types |= dict(re.findall(rf"fn (\w+)\(.*\) -> {kind}", wgsl))
        self.types |= {name: name for name in ("f32", "i32", "u32")}
        self.types["unpack2x16float"] = "vec2f"
        self.tokens: list[str] = []

    def pin_line(self, line: str) -> str:
        """Takes a statement, or else a line that it leaves alone."""
        if not (parts := re.fullmatch(r"(.*? =(?= )|return(?= )|if|(?=\w+\())(.*?)(;?)", line)):
            return line
        if line.startswith(("for(", "@", "const ")):
            return line
        self.tokens = [")", *reversed(self.TOKEN.findall(parts[2]))]
        return f"{parts[1]} {self.until_closed()[0]}{parts[3]}"

    def until_closed(self) -> tuple[str, str]:
        """Gives the text up to the closing bracket, and the type of its first expression."""
        text, kind = "", None
        while (token := self.tokens[-1]) not in (")", "]"):
            if token in ",<>=|^" or (text and token in "&!" and not text.endswith(",")):
                text += self.tokens.pop()
                continue
            more, its_kind = self.chain(("+", "-"))
            text, kind = text + more, kind or its_kind
        self.tokens.pop()
        return text, kind or "none"

    def chain(self, signs: tuple[str, ...]) -> tuple[str, str]:
        def operand() -> tuple[str, str]:
            return self.chain(("*", "/", "%")) if "+" in signs else self.operand()

        text, kind = operand()
        while self.tokens[-1] in signs:
            sign = self.tokens.pop()
            right, its_kind = operand()
            kind = its_kind if its_kind.startswith("vec") else kind
            text = self.pinned(f"{text} {sign} {right}", kind)
        return text, kind

    def pinned(self, text: str, kind: str) -> str:
        return f"{self.PINS[kind]}({text})" if kind in self.PINS else text

    def operand(self) -> tuple[str, str]:
        text = self.tokens.pop()
        if text in "-!~*&":
            inner, kind = self.operand()
            return f"{text} {inner}", kind
        if text == "(":
            inner, kind = self.until_closed()
            is_enclosed = self.is_one_operand(inner)
            text = inner if is_enclosed else f"({inner})"
        elif self.tokens[-1] == "(":
            self.tokens.pop()
            name, (inner, first_kind) = text, self.until_closed()
            kind = self.result_of(name) or first_kind
            text = f"{name}({inner})"
            text = self.pinned(text, kind) if name in self.ROUNDING else text
        elif text[0].isdigit():
            kind = text[-1] + "32"
        else:
            kind = "bool" if text in ("true", "false") else self.types[text]
        while self.tokens[-1] in (".", "["):
            if self.tokens.pop() == "[":
                text, kind = f"{text}[{self.until_closed()[0]}]", self.part_of(kind, "x")
            else:
                member = self.tokens.pop()
                text, kind = (
                    f"{text}.{member}",
                    self.types.get(member) or self.part_of(kind, member),
                )
        return text, kind

    @staticmethod
    def is_one_operand(text: str) -> bool:
        while (outer := re.sub(r"\([^()]*\)|\[[^][]*\]", "", text)) != text:
            text = outer
        return re.fullmatch(r"(bitcast<\w+>)?[\w.]*", text) is not None

    def result_of(self, function: str) -> str | None:
        """Gives nothing for a built-in function whose result has the type of its argument."""
        if named := re.fullmatch(r"bitcast<(\w+)>|(vec\d\w)|(array<\w+).*", function):
            return named[1] or named[2] or named[3]
        if view := re.fullmatch(r"read_\d_(\w+)", function):
            return {"float": "f32", "vec2": "vec2f", "vec4": "vec4f"}.get(view[1], "integer")
        return self.types.get(function)

    @staticmethod
    def part_of(kind: str, components: str) -> str:
        if kind.startswith("array<"):
            return kind.removeprefix("array<")
        if not kind.startswith("vec"):
            return "integer"
        return kind[-1] + "32" if len(components) == 1 else f"vec{len(components)}{kind[-1]}"


def with_selects(wgsl: str) -> str:
    """Slang makes a branch of every `?:` and `&&`. This undoes those that only compute a value.

    Compilers keep loads in flight only between branches, and SwiftShader's time to compile a loop
    doubles with each one in it.
    """
    branch = re.compile(
        r"^if\((.*)\)\n\{\n(\w+) = (.*);\n\}\nelse\n\{\n\2 = (.*);\n\}", re.MULTILINE
    )
    vectors = set(re.findall(r"var(?:<private>)? (\w+) : (?:[fiu]32|bool|vec)", wgsl))
    costly = (
        r"\b(?:read_\w+|(?!constant_)\w+_\d+)\(|\bexp2?\("  # Slang numbers the kernel's functions.
    )

    def select(match: re.Match[str]) -> str:
        condition, name, if_true, if_false = match.groups()
        if name not in vectors or re.search(costly, if_true + if_false):
            return match[0]
        return f"{name} = select({if_false}, {if_true}, ({condition}));"

    while (fewer := branch.sub(select, wgsl)) != wgsl:
        wgsl = fewer
    return wgsl


def with_group_ids(wgsl: str) -> str:
    """Passes the workgroup's id down as an argument. WGSL takes no global for uniform."""
    takers = ["group_id"]
    pieces = re.split(r"^(?=fn )", wgsl, flags=re.MULTILINE)
    for at, piece in enumerate(pieces):  # A function comes after those that it calls.
        piece = re.sub(rf"\b({'|'.join(takers)})\(", r"\1(group, ", piece)
        if (head := re.match(r"fn (\w+)\(", piece)) and ("(group, " in piece or head[1] == "entry"):
            takers.append(head[1])
            piece = f"{head[0]}group : vec3u, {piece[head.end() :]}"
        pieces[at] = piece
    return "".join(pieces).replace("group_id(group, )", "group")


def finished(wgsl: str) -> str:
    wgsl = re.sub(r"@compute\n@workgroup_size.*\n", "", wgsl)  # prelude.wgsl has the entry point.
    wgsl = with_selects(wgsl)
    pinner = FloatPinner(wgsl)
    wgsl = "\n".join(map(pinner.pin_line, wgsl.splitlines()))
    return with_group_ids(wgsl)


def table_rows(slang: Slang, kernel: Path) -> Iterator[str]:
    for sizes in sizes_of(kernel.read_text()):
        wgsl = shortened(slang.translate(kernel, sizes))
        if not (views := sorted(set(re.findall(r"\b(read|write)_(\d)_(\w+)\(", wgsl)))):
            continue  # It is for tensor cores.
        listed = (f'{{{at}, "{kind}", {str(use == "write").lower()}}}' for use, at, kind in views)
        fields = (
            ", ".join(f"{{{index}, {value}}}" for index, value in sizes.items()),
            ", ".join(listed),
            ", ".join(map(str, parameter_offsets(wgsl))),
        )
        lists = "".join(f"{{{field}}}, " for field in fields)
        yield f'{{"{kernel.stem}", {lists}R"wgsl({finished(wgsl)})wgsl"}},\n'


def main(library: str, table: str, *kernels: str) -> None:
    slang = Slang(library)
    rows = "".join(row for kernel in kernels for row in table_rows(slang, Path(kernel).resolve()))
    prelude = re.sub(r"//.*", "", (BACKEND / "webgpu/prelude.wgsl").read_text())
    Path(table).write_text(
        '#include "backend/webgpu/kernels.h"\n'
        "namespace plait::backend::webgpu {\n"
        f'std::string_view embedded_prelude() {{ return R"wgsl({prelude})wgsl"; }}\n'
        "std::span<const Kernel> embedded_kernels() {\n"
        f"static const Kernel table[] = {{\n{rows}}};\n"
        "return table;\n}\n}\n"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
