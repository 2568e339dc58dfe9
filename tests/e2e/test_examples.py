"""The examples, in examples/ and in the docs, against the library of the ordinary build."""

import os
import re
import shlex
import sys

import pytest

from example_checks import PYTHON_CHECKS, QUESTIONS, answer_of, check_programs, code_in, output_of
from harness import BINARY, LIBRARY, MODELS, ROOT, wait_until


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return output_of(sys.executable, *arguments, env=environment)


@pytest.mark.parametrize("check", PYTHON_CHECKS)
def test_python(check, server):
    check(python, server)


def test_c_and_cpp(server):
    folder = BINARY.parent / "tests"
    check_programs(folder / "example_batch", folder / "example_stream", server)


def test_cpp_calls_a_function_as_the_server_does(server):
    cities = {"properties": {"city": {"enum": ["Oslo", "Bern"]}}, "required": ["city"]}
    function = {"name": "weather", "description": "Gives the weather in a city."}
    body = {"messages": [{"role": "user", "content": "Is it raining in Oslo?"}], "temperature": 0}
    body["tools"] = [{"type": "function", "function": function | {"parameters": cities}}]
    reply = server.post(
        "/v1/chat/completions", body | {"tool_choice": "required", "parallel_tool_calls": False}
    )
    [call] = reply["choices"][0]["message"]["tool_calls"]
    printed = output_of(BINARY.parent / "tests" / "example_tools", MODELS / "llama")
    assert printed.startswith(f"weather {call['function']['arguments']}\n")


def test_the_library_exports_only_its_public_api():
    lines = output_of("nm", "--dynamic", "--defined-only", "--demangle", LIBRARY).splitlines()
    names = {line.split(maxsplit=2)[2] for line in lines}
    headers = "".join(path.read_text() for path in (ROOT / "include/plait").iterdir())
    in_c = {name for name in names if name.startswith("plait_")}
    assert in_c == set(re.findall(r"PLAIT_API [^(]*\b(plait_\w+)\(", headers))
    in_cpp = {re.match(r"([a-z ]+ for )?plait::(\w+)", name)[2] for name in names - in_c}
    marked = re.findall(r"class PLAIT_API (\w+)|PLAIT_API [^(\n]* (\w+)\(", headers)
    assert in_cpp == set(map("".join, marked)) - in_c


def aimed_at(server, code):
    code = re.sub(r"(http://)?(127\.0\.0\.1|localhost):8000", server.url, code)
    assert set(re.findall(r"https?://[^/\s\"']+", code)) == {server.url}, code
    return code


def test_the_server_references_python(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    before = server.metrics()["generated_tokens_total"]
    exec(aimed_at(server, "\n".join(code_in("server.md", "python"))), {})
    wait_until(lambda: server.metrics()["generated_tokens_total"] > before)


def test_the_server_references_curl_commands(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for block in code_in("server.md", "sh"):
        if block.startswith("curl "):
            strict = 'curl() { command curl --fail-with-body "$@"; }\n' + aimed_at(server, block)
            assert output_of("bash", "-eo", "pipefail", "-c", strict)


def test_the_readmes_client(server, monkeypatch, capsys):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    [code] = [block for block in code_in("../README.md", "python") if "OpenAI" in block]
    greedy = code.replace("stream=True", "stream=True, max_tokens=32, temperature=0")
    exec(aimed_at(server, greedy), {})
    assert capsys.readouterr().out == answer_of(server, QUESTIONS[0])


def test_the_readmes_commands(tmp_path):
    [block] = [block for block in code_in("../README.md", "sh") if block.startswith("build/plait")]
    quick = block.replace("plait bench", "plait bench --repeats 1 --memory-limit 200MiB")
    script = quick.replace("build/plait", shlex.quote(str(BINARY)))
    printed = output_of("bash", "-ec", script, cwd=tmp_path, input=b"/set max_tokens=4\nHello\n")
    assert "of a budget of 4.00 GiB" in printed
    assert "decode of 1 x 128 tokens" in printed
    assert (tmp_path / "smol-q4" / "plait.json").exists()
