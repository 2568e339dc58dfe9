"""plait against llama.cpp in headless Chromium, as WebAssembly on the CPU, in alternating runs.

One Emscripten builds both, with and without relaxed SIMD. plait is timed through its API, with
sampling. The peer's bare steps are timed, with the settings that a trial finds best.
"""

import argparse
import itertools
import shutil
import statistics
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from packages.archive import build_folder
from packages.targets import TOOLS, WEB
from peer import LLAMA_CPP, Peer, fetch_source
from real_gguf import real_gguf
from workspace import CORES, ROOT, WORK, markdown_table

PAGES = ROOT / "bench/browser"
INSTRUCTIONS = {"relaxed": "Relaxed SIMD", "simd128": "SIMD128"}
PEER_SETTINGS = [
    {"flash_attention": flash, "f32_cache": f32}
    for flash, f32 in itertools.product((True, False), repeat=2)
]


def build(source: Path, folder: Path, target: str, *options: str) -> Path:
    for command in (
        ["cmake", "-S", source, "-B", folder, "-G", "Ninja", *options],
        ["cmake", "--build", folder, "--target", target],
    ):
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    return folder


def build_plait() -> Path:
    return build(ROOT, build_folder(WEB), "plait_web", f"--toolchain={WEB.toolchain}") / "core"


def build_peer() -> Path:
    [platform] = TOOLS.glob("emscripten/lib/*/cmake/Modules/Platform/Emscripten.cmake")
    options = [f"--toolchain={platform}", "-DCMAKE_BUILD_TYPE=Release"]
    # Without this one, ggml takes the CPU for an x86 and leaves out its kernels.
    options += ["-DEMSCRIPTEN_SYSTEM_PROCESSOR=wasm", f"-DLLAMA_SOURCE={fetch_source(WORK)}"]
    folder = WORK / f"{LLAMA_CPP.engine}-{LLAMA_CPP.version}-wasm"
    # CMake ties a build folder to its source's path, and checkouts share this one.
    project = shutil.copytree(PAGES, folder / "project", dirs_exist_ok=True)
    return build(project, folder, "all", *options)


@contextmanager
def serving(folders: dict[str, Path]) -> Iterator[str]:
    """Serves each folder under its name, with the headers that threads need."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            folder, _, name = path.lstrip("/").rpartition("/")
            return str(folders.get(folder, PAGES) / name)

        def end_headers(self) -> None:
            self.send_header("Cross-Origin-Opener-Policy", "same-origin")
            self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
            super().end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@dataclass(frozen=True)
class Work:
    name: str
    prompt_tokens: int
    new_tokens: int


@dataclass
class Engine:
    page: Page
    name: str
    instructions: str
    settings: dict[Work, object] = field(default_factory=dict)
    speeds: dict[Work, list[float]] = field(default_factory=dict)

    def call(self, *message: object) -> Any:
        worker = f"{self.name} {self.instructions}"
        return self.page.evaluate("(message) => call(...message)", [worker, *message])

    def speed(self, work: Work, setting: object) -> float:
        seconds: float = self.call("time", work.prompt_tokens, work.new_tokens, setting)
        return max(work.prompt_tokens, work.new_tokens) / seconds

    def start(self, model: Path, threads: int, works: list[Work]) -> None:
        url, is_relaxed = f"/models/{model.name}", self.instructions == "relaxed"
        description = self.call("start", self.name, url, threads, is_relaxed)
        settings: list[object] = [None] if self.name == "plait" else list(PEER_SETTINGS)
        for setting in settings:  # The browser optimizes code only once it has run.
            self.speed(Work("Warm-up", 64, 8), setting)
        for work in works:
            trials = [self.speed(work, setting) for setting in settings]
            self.settings[work] = settings[trials.index(max(trials))]
        print(description, self.instructions, *self.settings.values(), file=sys.stderr)

    def measure(self, work: Work) -> None:
        self.speeds.setdefault(work, []).append(self.speed(work, self.settings[work]))


def compare(page: Page, model: Path, options: argparse.Namespace) -> Iterator[list[str]]:
    works = [Work("Prefill", options.prompt_tokens, 1), Work("Decode", 1, options.new_tokens)]
    pairs = [
        (Engine(page, "plait", name), Engine(page, "peer", name)) for name in options.instructions
    ]
    engines = [engine for pair in pairs for engine in pair]
    for engine in engines:
        engine.start(model, options.threads, works)
    for _, work, engine in itertools.product(range(options.rounds), works, engines):
        engine.measure(work)
    for pair, work in itertools.product(pairs, works):
        ours, theirs = (engine.speeds[work] for engine in pair)
        cells = [
            f"{statistics.median(runs):.0f} ({min(runs):.0f}\N{EN DASH}{max(runs):.0f})"
            for runs in (ours, theirs)
        ]
        ratio = statistics.median(ours) / statistics.median(theirs)
        yield [INSTRUCTIONS[pair[0].instructions], work.name, *cells, f"{ratio:.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--types", nargs="+", default=["Q4_0", "Q4_K_M"])
    parser.add_argument("--instructions", nargs="+", choices=INSTRUCTIONS, default=[*INSTRUCTIONS])
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--core", type=Path, help="a built core/ folder; by default one is built")
    options = parser.parse_args()
    if min(options.rounds, options.threads, options.prompt_tokens, options.new_tokens) < 1:
        parser.error("the counts must be at least 1")

    subprocess.run([ROOT / "scripts/dependencies", "web"], check=True, stdout=sys.stderr)
    folders = {"plait": options.core or build_plait(), "peer": build_peer(), "models": WORK}
    quantizer = Peer.build(WORK, tools=["llama-quantize"])
    models = {kind: real_gguf(quantizer, options.model, kind) for kind in options.types}
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    rows = []
    with serving(folders) as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        for kind, model in models.items():
            with browser.new_page() as page:
                page.goto(url)
                rows += [[kind, *row] for row in compare(page, model, options)]
        print(f"Tokens/s in Chromium {browser.version}, with --threads {options.threads}.\n")
    print(markdown_table(("Type", "Instructions", "Work", "plait", "llama.cpp", "Ratio"), rows))


if __name__ == "__main__":
    main()
