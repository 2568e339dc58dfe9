"""The archives of scripts/package: what they hold, what they need, and that they give the native
build's bits. Arm runs under qemu and Windows under Wine. Nothing here can run macOS."""

import functools
import os
import platform
import re
import shutil
import ssl
import sys

import pytest

import harness
from every_fixture import CASES, answers
from example_checks import LLAMA, check_programs
from harness import BINARY, ROOT, Server
from packaged import bare_system, package, run_package, succeed, unpacked

sys.path.append(str(ROOT / "tests/e2e"))
from mock_hub import MODEL, MockHub  # noqa: E402

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds on x86-64")
LINUX = ["linux-x86_64", "linux-aarch64"]
RUNNABLE = [*LINUX, "windows-x86_64"]
BINARIES = {
    **dict.fromkeys(LINUX, ("bin/plait", "lib/libplait.so")),
    "windows-x86_64": ("bin/plait.exe", "bin/libplait.dll"),
    "macos-arm64": ("bin/plait", "lib/libplait.dylib"),
}
GENERATE = ["--prompt", "Once", "--max-tokens", "20", "--seed", "1", "--threads", "2"]
NATIVE_ANSWERS = {}


def headers_of(target):
    """What llvm-objdump, which reads every format, says of each binary."""
    return [succeed("llvm-objdump", "-p", unpacked(target) / name) for name in BINARIES[target]]


@pytest.mark.parametrize("target", BINARIES)
def test_an_archive_has_the_program_the_library_the_headers_and_the_licences(target):
    version, top = harness.run("--version").stdout.split()[1], unpacked(target)
    suffix = ".zip" if target.startswith("windows") else ".tar.gz"
    assert [path.name for path in package(target)] == [f"plait-{version}-{target}{suffix}"]
    headers = [path.relative_to(ROOT) for path in (ROOT / "include").rglob("*.h")]
    libraries = (
        "curl",
        "fmt",
        "pcre2",
        "libjpeg-turbo",
        "libpng",
        "markdown-it",
        "katex",
        "highlight.js",
    )
    licences = [f"licenses/{name}.txt" for name in libraries]
    wanted = [*BINARIES[target], *headers, "LICENSE", *licences, "lib/cmake/plait"]
    assert [name for name in wanted if not (top / name).exists()] == []
    for name in BINARIES[target]:
        content = (top / name).read_bytes()
        assert str(ROOT).encode() not in content and b"plait-build" not in content
        assert b"\x03\x02\x23\x07" in content  # The magic number of SPIR-V.
        assert (b"\x50\xed\x55\xba" in content) == (target != "macos-arm64")  # That of a fatbin.


@pytest.mark.parametrize("target", LINUX)
def test_linux_needs_only_glibc_2_28(target):
    glibc = r"libc|libdl|libm|libpthread|librt|ld-linux-[\w-]+"
    # The library must share its caller's unwinder.
    for text, allowed in zip(headers_of(target), (glibc, f"{glibc}|libgcc_s"), strict=True):
        for name in re.findall(r"NEEDED +(\S+)", text):
            assert re.match(rf"({allowed})\.so", name)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 28
        assert not re.search("RPATH|RUNPATH", text)


def test_windows_needs_only_its_own_dlls():
    own = "advapi32 bcrypt crypt32 iphlpapi kernel32 msvcrt mswsock ntdll ole32 psapi secur32"
    own += " shell32 user32 ws2_32"
    for text in headers_of("windows-x86_64"):
        needed = {name.lower() for name in re.findall(r"DLL Name: (?!api-ms-win)(\S+)\.dll", text)}
        assert "kernel32" in needed and needed <= set(own.split())


def test_macos_needs_only_its_own_libraries_and_is_signed():
    for text in headers_of("macos-arm64"):
        needed = set(re.findall(r"LC_LOAD_DYLIB\n.*\n +name (\S+)", text))
        assert needed == {"/usr/lib/libSystem.B.dylib", "/usr/lib/libcurl.4.dylib"}
        assert "ARM64" in text and "LC_CODE_SIGNATURE" in text
        assert re.findall(r"LC_ID_DYLIB\n.*\n +name ([^@]\S+)", text) == []


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("target", RUNNABLE)
def test_tokens_and_logprobs_are_the_native_builds(target, case, tmp_path):
    if case not in NATIVE_ANSWERS:
        NATIVE_ANSWERS[case] = answers(
            functools.partial(succeed, BINARY), case, tmp_path / "native"
        )
    packaged = answers(functools.partial(run_package, target), case, tmp_path / "packaged")
    assert packaged == NATIVE_ANSWERS[case]


def test_linux_runs_on_vulkan():
    text = run_package("linux-x86_64", "generate", LLAMA, *GENERATE, "--device", "vulkan")
    assert text == succeed(BINARY, "generate", LLAMA, *GENERATE, "--device", "vulkan")


def test_a_users_compiler_builds_the_examples_against_the_archive(tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={unpacked('linux-x86_64')}"
    succeed("cmake", "-S", ROOT / "examples", "-B", tmp_path, prefix)
    succeed("cmake", "--build", tmp_path)
    with Server(LLAMA, "--threads", 1) as server:
        check_programs(tmp_path / "batch", tmp_path / "stream", server)


@pytest.fixture(scope="module")
def https_hub(tmp_path_factory):
    """The hub's address, and its certificate, which nothing trusts."""
    folder = tmp_path_factory.mktemp("tls")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    succeed("openssl", *request.split(), "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub = MockHub({path.name: path.read_bytes() for path in LLAMA.iterdir()})
    hub.redirects = False
    server = hub.servers[0]
    plain = server.get_request
    server.get_request = lambda: (lambda s, peer: (context.wrap_socket(s, True), peer))(*plain())
    hub.url = hub.url.replace("http:", "https:")
    yield hub.url, certificate
    hub.close()


def generate_on_bare_system(root, url, certificate, place, **variables):
    start = bare_system(root)
    (root / place).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(certificate, root / place)
    environment = {"PATH": os.environ["PATH"], "HOME": "/tmp", "HF_ENDPOINT": url, **variables}
    return succeed(*start, "/opt/plait/bin/plait", "generate", MODEL, *GENERATE, env=environment)


@pytest.mark.parametrize(
    ("place", "variables"),
    [
        ("etc/ssl/certs/ca-certificates.crt", {}),
        ("etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", {}),
        ("etc/ssl/ca-bundle.pem", {"SSL_CERT_DIR": "/missing"}),
        ("own.pem", {"SSL_CERT_FILE": "/own.pem"}),
        ("own/hub.pem", {"SSL_CERT_DIR": "/missing:/own"}),
    ],
)
def test_with_glibc_2_28_alone_it_downloads_over_https(https_hub, tmp_path, place, variables):
    text = generate_on_bare_system(tmp_path, *https_hub, place, **variables)
    assert text == succeed(BINARY, "generate", LLAMA, *GENERATE)


def test_a_certificate_that_is_not_trusted_is_refused(https_hub, tmp_path):
    with pytest.raises(AssertionError, match="(?i)error: .*certificate"):
        generate_on_bare_system(tmp_path, *https_hub, "elsewhere.pem")
