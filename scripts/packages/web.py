"""Compiles the engine to WebAssembly, and makes the npm package and the chat page on it."""

import base64
import gzip
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from .archive import DIST, PAGE_LIBRARIES, VERSION, build_folder, debian_licences, without_owner
from .libraries import header_recipes, install_dependencies, library_recipes
from .sources import unpack
from .targets import TOOLS, WEB
from .workshop import ROOT, die, run, say

MODULES = ("engine", "engine_relaxed")
RUNTIME_LICENCES = {
    "emscripten": "LICENSE",
    "musl": "system/lib/libc/musl/COPYRIGHT",
    "libcxx": "system/lib/libcxx/LICENSE.TXT",
}
# As the server's, but the page also compiles the engine, and fetches models from any host.
PAGE_POLICY = (
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; worker-src 'self' blob:; "
    "style-src 'self'; img-src 'self' data:; font-src 'self'; connect-src *; base-uri 'none'; "
    "form-action 'none'"
)


def compile_core() -> Path:
    """Gives the folder with both modules, and with js/core, which loads them."""
    install_dependencies(WEB)
    if given := os.environ.get("PLAIT_WEB_CORE"):
        return Path(given).resolve()
    folder = build_folder(WEB)
    say(f"compiling for the web in {folder}")
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "--toolchain", WEB.toolchain)
    command = ["cmake", "--build", str(folder), "--target", "plait_web"]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode != 0:
        die("the build failed")
    return folder / "core"


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def bundle_scripts(core: Path, package: Path) -> None:
    tree = emptied(build_folder(WEB) / "scripts")
    shutil.copytree(ROOT / "js", tree, dirs_exist_ok=True)
    shutil.copy(core / "engine.js", tree / "core")
    (tree / "tsconfig.json").unlink()  # Its target has no await at the top of a module.
    esbuild = ("esbuild", "--bundle", "--format=esm", "--log-level=error", "--minify-syntax")

    # The worker has no address. Emscripten only needs one that Node takes for a file's, anywhere.
    address = '--define:import.meta.url="file:///C:/plait.js"'
    source = run(*esbuild, "src/worker/main.ts", "--minify", address, cwd=tree)
    source += "//# sourceURL=plait-worker.js\n"
    for file in (tree / "src/worker.txt", package / "worker.js"):
        file.write_text(source)
    for name, is_inline in (("index", "false"), ("inline", "true")):
        options = (f"--define:IS_INLINE={is_inline}", "--external:*.base64.js", "--target=es2021")
        run(*esbuild, "src/index.ts", *options, f"--outfile={package / name}.js", cwd=tree)


def add_licences(folder: Path) -> None:
    sources = [*header_recipes(WEB), *library_recipes(WEB)]
    files = {source.name: next(unpack(source).rglob(source.licence)) for source in sources}
    [emscripten] = TOOLS.glob("emscripten/lib/emscripten-*")
    files |= {name: emscripten / path for name, path in RUNTIME_LICENCES.items()}
    (folder / "licenses").mkdir()
    for name, file in files.items():
        shutil.copyfile(file, folder / "licenses" / f"{name}.txt")
    shutil.copy(ROOT / "LICENSE", folder)


def stage_package(core: Path) -> Path:
    package = emptied(build_folder(WEB) / "package")
    bundle_scripts(core, package)
    for name in MODULES:
        code = (core / f"{name}.wasm").read_bytes()
        (package / f"{name}.wasm").write_bytes(code)
        text = base64.b64encode(gzip.compress(code, mtime=0)).decode()
        (package / f"{name}.base64.js").write_text(f'export default "{text}";\n')

    run("tsc", "--project", ROOT / "js", "--emitDeclarationOnly", "--outDir", package / "types")
    (package / "types/core").mkdir()
    for file in (ROOT / "js/core").glob("*.d.ts"):
        shutil.copy(file, package / "types/core")
    fields = json.loads((ROOT / "js/package.json").read_text()) | {"version": VERSION}
    (package / "package.json").write_text(json.dumps(fields, indent=2) + "\n")
    # The other pages of the manual are not in the package.
    manual = (ROOT / "docs/browser.md").read_text()
    (package / "README.md").write_text(re.sub(r"\[([^]]+)]\([\w./-]+\.md[^)]*\)", r"\1", manual))
    add_licences(package)
    return package


def make_page(package: Path) -> Path:
    """The served page, with the files of web/standalone laid over it."""
    page = emptied(DIST / f"plait-{VERSION}-page")
    for file in [*ROOT.glob("web/[!.]*.*"), *ROOT.glob("web/standalone/[!.]*.*")]:
        shutil.copy(file, page)
    run("cmake", f"-DOUT={page}", "-P", ROOT / "cmake/PageLibraries.cmake")
    (page / "plait").mkdir()
    for name in ("index.js", *(f"{module}.wasm" for module in MODULES)):
        shutil.copy(package / name, page / "plait")

    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{PAGE_POLICY}">\n'
        '  <meta http-equiv="x-dns-prefetch-control" content="off">\n  <title>'
    )
    html = (page / "index.html").read_text().replace("<title>", head)
    html = html.replace("</head>", '  <link rel="stylesheet" href="chooser.css">\n</head>')
    html = html.replace("</body>", f"\n{(page / 'chooser.html').read_text()}</body>")
    (page / "chooser.html").unlink()
    (page / "index.html").write_text(html)

    worker = page / "service-worker.js"
    files = sorted(path for path in page.rglob("*") if path.is_file())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    names = [path.relative_to(page).as_posix() for path in files if path != worker]
    release = json.dumps({"version": version, "files": names})
    worker.write_text(f"const RELEASE = {release};\n{worker.read_text()}")

    add_licences(page)
    for name, file in debian_licences(PAGE_LIBRARIES).items():
        shutil.copyfile(file, page / "licenses" / f"{name}.txt")
    return page


def make_web() -> list[Path]:
    package = stage_package(compile_core())
    page, archive = make_page(package), DIST / f"plait-{VERSION}.tgz"
    draft = package.with_suffix(".tgz")
    with tarfile.open(draft, "w:gz", compresslevel=6) as tar:
        tar.add(package, "package", filter=without_owner)
    return [Path(shutil.move(draft, archive)), page]
