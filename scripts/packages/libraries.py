"""Builds the pinned libraries, static and with few features, where a toolchain file finds them."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from . import pins
from .sources import Source, unpack
from .targets import EMSCRIPTEN, WEB, Target, install_compiler
from .workshop import CACHE, ROOT, once, run, say

HEADERS = CACHE / "libraries/any"  # Those that need no compiler serve every target.
RECIPES = ROOT / "cmake/pinned"

CURL_OPTIONS = """
    BUILD_CURL_EXE=OFF BUILD_EXAMPLES=OFF BUILD_LIBCURL_DOCS=OFF BUILD_MISC_DOCS=OFF
    ENABLE_CURL_MANUAL=OFF PICKY_COMPILER=OFF CMAKE_UNITY_BUILD=ON HTTP_ONLY=ON
    CURL_USE_PKGCONFIG=OFF CURL_USE_OPENSSL=OFF CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF
    USE_LIBIDN2=OFF USE_NGHTTP2=OFF CURL_ZLIB=OFF CURL_BROTLI=OFF CURL_ZSTD=OFF
    CURL_DISABLE_ALTSVC=ON CURL_DISABLE_AWS=ON CURL_DISABLE_COOKIES=ON CURL_DISABLE_DOH=ON
    CURL_DISABLE_HSTS=ON CURL_DISABLE_MIME=ON CURL_DISABLE_NETRC=ON CURL_DISABLE_NTLM=ON
    CURL_DISABLE_WEBSOCKETS=ON CURL_CA_BUNDLE=none CURL_CA_PATH=none
"""
WEBP_OPTIONS = """
    WEBP_USE_THREAD=OFF WEBP_BUILD_ANIM_UTILS=OFF WEBP_BUILD_CWEBP=OFF WEBP_BUILD_DWEBP=OFF
    WEBP_BUILD_GIF2WEBP=OFF WEBP_BUILD_IMG2WEBP=OFF WEBP_BUILD_VWEBP=OFF WEBP_BUILD_WEBPINFO=OFF
    WEBP_BUILD_LIBWEBPMUX=OFF WEBP_BUILD_WEBPMUX=OFF WEBP_BUILD_EXTRAS=OFF
"""
# These change Mbed TLS's structs, so curl is compiled with them too.
MBEDTLS_THREADS = "-DMBEDTLS_THREADING_C -DMBEDTLS_THREADING_PTHREAD"


@dataclass(frozen=True)
class Copy:
    """Headers, as pairs of a pattern in the source and the folder that its matches go in."""

    pairs: tuple[tuple[str, str], ...]

    def __call__(self, source: Path, target: Target, prefix: Path) -> None:
        for pattern, folder in self.pairs:
            for path in source.glob(pattern):
                (prefix / folder).mkdir(parents=True, exist_ok=True)
                if path.is_dir():
                    shutil.copytree(path, prefix / folder / path.name, dirs_exist_ok=True)
                else:
                    shutil.copy(path, prefix / folder)


@dataclass(frozen=True)
class CMake:
    options: str = ""
    c_flags: str = ""
    optimization: str = "-O2"
    project: str = ""  # A folder of cmake/pinned, for a source that has no CMake build.

    def __call__(self, source: Path, target: Target, prefix: Path) -> None:
        settings = [
            *("CMAKE_BUILD_TYPE=Release", "BUILD_SHARED_LIBS=OFF", "BUILD_TESTING=OFF"),
            *(f"CMAKE_INSTALL_PREFIX={prefix}", "CMAKE_INSTALL_LIBDIR:PATH=lib"),
            *(f"CMAKE_{name}_FLAGS_RELEASE={self.optimization} -DNDEBUG" for name in ("C", "CXX")),
            *("CMAKE_POSITION_INDEPENDENT_CODE=ON", "CMAKE_CXX_STANDARD=17"),
            *("CMAKE_POLICY_VERSION_MINIMUM=3.5", f"PINNED_SOURCE={source}"),
            *self.options.split(),
        ]
        # No binary names the cache.
        flags = f"-ffile-prefix-map={source.parent}/="
        with tempfile.TemporaryDirectory() as build:
            environment = {
                "CFLAGS": f"{os.environ.get('CFLAGS', '')} {flags} {self.c_flags}",
                "CXXFLAGS": f"{os.environ.get('CXXFLAGS', '')} {flags}",
            }
            run(
                *("cmake", "-S", RECIPES / self.project if self.project else source, "-B", build),
                *("-G", "Ninja", "--toolchain", target.toolchain),
                *(f"-D{setting}" for setting in settings),
                env=environment,
            )
            run("cmake", "--build", build, "--target", "install")


@dataclass(frozen=True)
class Boost:
    def __call__(self, source: Path, target: Target, prefix: Path) -> None:
        folders = ("boost", "libs/*/include/boost", "libs/numeric/*/include/boost")
        Copy(tuple((folder, "include") for folder in folders))(source, target, prefix)
        Copy((("Boost*.cmake", "share/cmake/Boost"),))(RECIPES, target, prefix)


@dataclass(frozen=True)
class MacOsCurl:
    """macOS has a libcurl that trusts the keychain. A list of its symbols is enough to link."""

    def __call__(self, source: Path, target: Target, prefix: Path) -> None:
        Copy((("include/curl/*.h", "include/curl"),))(source, target, prefix)
        names = re.findall(r"^curl_\w+", (source / "lib/libcurl.def").read_text(), re.M)
        (prefix / "lib/libcurl.tbd").write_text(
            "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n"
            "install-name: /usr/lib/libcurl.4.dylib\ncurrent-version: 9\ncompatibility-version: 7\n"
            "exports:\n  - targets: [ arm64-macos ]\n"
            f"    symbols: [ {', '.join(f'_{name}' for name in names)} ]\n...\n"
        )


Recipe = Callable[[Path, Target, Path], None]


def header_recipes(target: Target) -> dict[Source, Recipe]:
    recipes: dict[Source, Recipe] = {
        pins.ICU: Copy((("source/common/unicode", "include"),)),
        pins.NLOHMANN_JSON: CMake("JSON_BuildTests=OFF"),
        pins.RAPIDJSON: Copy((("include/rapidjson", "include"),)),
        pins.VULKAN_HEADERS: Copy((("**/include/*", "include"),)),
        pins.XXHASH: Copy((("xxhash.h", "include"),)),
    }
    if not target.is_core_only:
        recipes[pins.BOOST] = Boost()
        recipes[pins.CLI11] = CMake(
            "CLI11_BUILD_TESTS=OFF CLI11_BUILD_EXAMPLES=OFF CLI11_BUILD_DOCS=OFF"
        )
    return recipes


def for_web(source: Source, recipe: Recipe) -> Recipe:
    """WebAssembly has no use for PIC or PCRE2's JIT, and every visitor downloads the code."""
    assert isinstance(recipe, CMake)
    options = recipe.options.replace("JIT=ON", "JIT=OFF") + " CMAKE_POSITION_INDEPENDENT_CODE=OFF"
    is_hot = source in (pins.PCRE2, pins.SIMDJSON)
    return replace(recipe, options=options, optimization="-O2" if is_hot else "-Oz")


def library_recipes(target: Target) -> dict[Source, Recipe]:
    """Each comes after those that it uses."""
    recipes: dict[Source, Recipe] = {
        pins.FMT: CMake("FMT_DOC=OFF FMT_TEST=OFF"),
        pins.SPDLOG: CMake("SPDLOG_FMT_EXTERNAL=ON SPDLOG_BUILD_EXAMPLE=OFF", optimization="-O1"),
        pins.SIMDJSON: CMake(),
        pins.PCRE2: CMake("PCRE2_SUPPORT_JIT=ON PCRE2_BUILD_PCRE2GREP=OFF PCRE2_BUILD_TESTS=OFF"),
        pins.UTF8PROC: CMake(),
    }
    if target == WEB:
        return {source: for_web(source, recipe) for source, recipe in recipes.items()}
    recipes |= {
        pins.ZLIB: CMake(project="zlib"),
        # With awk it would configure itself for the system's zlib.
        pins.LIBPNG: CMake("AWK=OFF PNG_SHARED=OFF PNG_FRAMEWORK=OFF PNG_TESTS=OFF PNG_TOOLS=OFF"),
        pins.LIBJPEG_TURBO: CMake("ENABLE_SHARED=OFF WITH_TURBOJPEG=OFF"),
        pins.LIBWEBP: CMake(WEBP_OPTIONS),
        pins.GIFLIB: CMake(project="giflib"),
    }
    if target.is_core_only:
        return recipes
    threads = MBEDTLS_THREADS if target.system == "linux" else ""
    recipes[pins.MBEDTLS] = CMake(
        "ENABLE_PROGRAMS=OFF ENABLE_TESTING=OFF MBEDTLS_FATAL_WARNINGS=OFF",
        f"{threads} -DMBEDTLS_SHA256_USE_ARMV8_A_CRYPTO_IF_PRESENT",
    )
    if target.system == "darwin":
        if target.zig_triple:  # Apple's SDK has these files.
            recipes[pins.CURL] = MacOsCurl()
    elif target.system == "win32":
        recipes[pins.CURL] = CMake(f"{CURL_OPTIONS} CURL_USE_SCHANNEL=ON ENABLE_UNICODE=ON")
    else:
        recipes[pins.CURL] = CMake(f"{CURL_OPTIONS} CURL_USE_MBEDTLS=ON _CURL_PREFILL=ON", threads)
    if target.system != "win32":
        recipes[pins.LIBEDIT] = CMake(project="libedit")
    return recipes


def install(source: Source, recipe: Recipe, target: Target, prefix: Path) -> None:
    def step() -> None:
        folder = unpack(source)
        say(f"building {source.name}" + ("" if prefix == HEADERS else f" for {target.name}"))
        recipe(folder, target, prefix)

    inputs: list[object] = [source, recipe]
    if prefix != HEADERS:
        inputs += [EMSCRIPTEN if target == WEB else target.conda, target.zig_triple]
    if isinstance(recipe, CMake) and recipe.project:
        inputs += [path.read_bytes() for path in sorted((RECIPES / recipe.project).iterdir())]
    once(f"{prefix.name}/{source.name}", inputs, step)


def install_dependencies(target: Target, with_tests: bool = False) -> list[Source]:
    """Installs all that the target's toolchain file names. Gives what goes into the product."""
    install_compiler(target)
    headers, libraries = header_recipes(target), library_recipes(target)
    for recipes, prefix in ((headers, HEADERS), (libraries, target.prefix)):
        for source, recipe in recipes.items():
            install(source, recipe, target, prefix)
    if with_tests:
        install(pins.GOOGLETEST, CMake(optimization="-O0"), target, target.prefix)
    return [*headers, *libraries]
