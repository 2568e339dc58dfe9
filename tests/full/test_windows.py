"""Windows as its users expect it, under Wine: the C++ suites, and the package's plait.exe."""

import json
import os
import platform
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time

import pytest

from harness import BINARY, MODELS, ROOT, Server, run, wait_until
from packaged import build_tests, start_wine, succeed, unpacked, wine_environment

sys.path.append(str(ROOT / "tests/e2e"))
from mock_hub import MODEL, MockHub  # noqa: E402

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86-64 programs")
TARGET = "windows-x86_64"
LAYERS = sorted(
    path.name for path in (ROOT / "src").iterdir() if (ROOT / "tests" / path.name).exists()
)
LLAMA = MODELS / "llama"
FOREIGN = "Zoë 模型 🙂"
PROMPT = 'Say "привет"? \\" * 你好 \\'
GREEDY = ["--max-tokens", 12, "--temperature", 0, "--threads", 1]
ON_CPU = ["--device", "cpu"]
CHAT = {"model": "any", "messages": [{"role": "user", "content": PROMPT}], "max_tokens": 12}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def environment():
    """Wine's Vulkan needs an X display. One wineserver serves all the tests."""
    reader, writer = os.pipe()
    command = ["Xvfb", "-displayfd", str(writer), "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[writer], stderr=subprocess.DEVNULL) as display:
        os.close(writer)
        with os.fdopen(reader) as number:
            variables = wine_environment() | {"DISPLAY": f":{int(number.readline())}"}
        start_wine(variables)
        yield {name: value for name, value in variables.items() if not name.startswith("HF_")}
        display.terminate()


@pytest.fixture(scope="module")
def program():
    return ("wine", str(unpacked(TARGET) / "bin/plait.exe"))


@pytest.fixture
def plait(program, environment):
    return lambda *arguments: succeed(*program, *arguments, env=environment, timeout=600)


@pytest.fixture
def hub():
    mock = MockHub({path.name: path.read_bytes() for path in LLAMA.iterdir()})
    yield mock
    mock.close()


class WineServer(Server):
    """Wine turns SIGINT into Ctrl-C, and has nothing like SIGTERM."""

    def __exit__(self, *details):
        self.process.send_signal(signal.SIGINT)
        wait_until(lambda: self.process.poll() is not None)
        super().__exit__(*details)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_suite_passes(layer, environment, tmp_path):
    tests = build_tests(TARGET, f"{layer}_test") / "tests" / f"{layer}_test.exe"
    variables = environment | {"PLAIT_VULKAN_VALIDATE": "0"}  # Wine has no validation layer.
    output = succeed("wine", tests, "--gtest_brief=1", env=variables, cwd=tmp_path)
    assert "needs a GPU" not in output
    assert re.search(r"PASSED  \] [1-9]", output)


def test_it_downloads_into_a_foreign_folder_and_serves_the_openai_client(
    program, environment, hub, tmp_path
):
    home = tmp_path / FOREIGN
    variables = environment | {"HF_ENDPOINT": hub.url, "HF_HOME": windows_path(home / "hf")}
    variables["PLAIT_CACHE"] = windows_path(home / "plait")
    options = ["--threads", 1, "--quantization", "q8", *ON_CPU]
    with Server(LLAMA, *options) as native:
        expected = native.client.chat.completions.create(**CHAT, seed=1).choices[0].message.content

    for is_cached in (False, True):
        with WineServer(MODEL, *options, program=program, env=variables) as server:
            chunks = server.client.chat.completions.create(**CHAT, seed=1, stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected
            again = [*program, "serve", LLAMA, *ON_CPU, "--port", server.port]
            with pytest.raises(AssertionError, match="Cannot listen"):
                succeed(*again, env=environment, timeout=600)
        assert ("model.safetensors" in hub.downloads()) != is_cached

    assert list(home.glob("plait/converted/*/*.safetensors"))
    assert [path for path in home.rglob("*") if "incomplete" in path.name] == []
    # The layout is huggingface_hub's own for a disk without symlinks.
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(MODEL, "model.safetensors", cache_dir=home / "hf/hub")
    with open(found, "rb") as weights:
        assert weights.read() == hub.files["model.safetensors"]


def test_a_draft_model_of_length_4_serves_one_sequence_on_vulkan(program, environment, plait):
    device = re.search(r"^(vulkan:\d+) +llvmpipe", plait("devices"), re.MULTILINE)[1]
    model = [LLAMA, "--quantization", "f32", "--threads", 1]
    request = {"prompt": "Once upon a time", "max_tokens": 24, "temperature": 0, "model": "any"}
    with Server(*model, *ON_CPU) as native:
        expected = native.client.completions.create(**request).choices[0].text
    options = ["--device", device, "--max-num-sequence", 1, "--spec-draft-length", 4]
    options += ["--additional-models", MODELS / "llama-draft"]
    with WineServer(*model, *options, program=program, env=environment) as server:
        assert server.client.completions.create(**request).choices[0].text == expected
        assert server.metrics()["draft_tokens_total"] > 0
        assert device in server.log


def test_a_converted_model_takes_any_prompt_and_prints_the_native_bytes(plait, tmp_path):
    folder = tmp_path / FOREIGN
    folder.mkdir()
    plait("convert", windows_path(LLAMA) + "\\", "--output", windows_path(folder))
    assert list(tmp_path.iterdir()) == [folder]
    arguments = ["--prompt", PROMPT, *GREEDY, *ON_CPU]
    expected = succeed(BINARY, "generate", folder, *arguments)
    assert plait("generate", windows_path(folder), *arguments) == expected


def test_a_batch_job_replaces_its_open_output_to_retry_a_line(plait, tmp_path):
    requests, output = tmp_path / "in.jsonl", tmp_path / f"{FOREIGN}.jsonl"
    lines = [json.dumps({"prompt": text, "max_tokens": 4, "temperature": 0}) for text in "abc"]
    job = ["generate", LLAMA, "--input", requests, "--output", output, *ON_CPU]
    requests.write_text("\r\n".join([lines[0], "{", lines[2]]))
    run(*job)
    requests.write_text("\r\n".join(lines))
    plait(*job)
    assert [json.loads(line)["error"] for line in output.read_bytes().splitlines()] == [None] * 3
    assert b"\r" not in output.read_bytes() and len(list(tmp_path.iterdir())) == 2


def test_the_console_edits_lines_in_any_script_and_survives_ctrl_c(program, environment):
    arguments = ["chat", str(LLAMA), *map(str, GREEDY), *ON_CPU]
    child, terminal = pty.fork()
    if child == 0:
        os.execvpe("wine", [*program, *arguments], environment)
    screen = b""

    def type_and_await(keys, text):
        nonlocal screen
        screen = b""
        os.write(terminal, keys.encode())
        while text.encode() not in re.sub(rb"\x1b\[[?\d;]*\w", b"", screen):
            assert select.select([terminal], [], [], 60)[0], screen
            screen += os.read(terminal, 4096)

    try:
        type_and_await("", ">>>")
        wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON)  # Wine is reading.
        type_and_await("/жx\x7fя\r", "/жя.")  # It says that there is no such command.
        type_and_await("/ag", "/ag")
        type_and_await("\x03", "")  # Unlike Windows, Wine goes on with the same read.
        time.sleep(1)  # Nothing shows that the signal has come.
        type_and_await("ain\r", "/again.")
        type_and_await("\x04", "")
        status = wait_until(lambda: (ended := os.waitpid(child, os.WNOHANG))[0] and ended)[1]
        assert os.waitstatus_to_exitcode(status) == 0
    finally:
        os.close(terminal)
