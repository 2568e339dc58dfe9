"""`plait chat`, through pipes and on a terminal. The server tells what each answer must be."""

import fcntl
import json
import os
import re
import select
import shutil
import struct
import subprocess
import termios

import pytest

from harness import BINARY, MODELS, run

LLAMA = MODELS / "llama"
FIELDS = {"max_tokens": 8, "seed": 1, "ignore_eos": True}
FLAGS = ["--max-tokens", 8, "--seed", 1, "--ignore-eos", "--threads", 1]
CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"


def answers(server, *questions, system=None, **fields):
    messages = [{"role": "system", "content": system}] if system else []
    for question in questions:
        messages.append({"role": "user", "content": question})
        reply = server.post("/v1/chat/completions", {"messages": messages, **FIELDS, **fields})
        messages.append(reply["choices"][0]["message"])
    return [message["content"] + "\n" for message in messages if message["role"] == "assistant"]


def piped(*lines, flags=(), encoding="utf-8"):
    return run("chat", LLAMA, *FLAGS, *flags, stdin="\r\n".join(lines).encode(encoding))


class Terminal:
    """`plait chat` on a pseudo-terminal, in the C locale."""

    def __init__(self, *flags, columns=0):
        self.device, child = os.openpty()
        fcntl.ioctl(child, termios.TIOCSWINSZ, struct.pack("4H", 0, columns, 0, 0))
        self.process = subprocess.Popen(
            [BINARY, "chat", LLAMA, *map(str, flags)],
            stdin=child,
            stdout=child,
            stderr=child,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(child)
        self.unread = b""

    def __enter__(self):
        self.read_until(">>> ")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.device)

    def type(self, keys):
        os.write(self.device, keys.encode())

    def read_until(self, pattern):
        while not (found := re.search(pattern.encode(), self.unread, re.DOTALL)):
            assert select.select([self.device], [], [], 60)[0], self.unread
            self.unread += os.read(self.device, 65536)
        text, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return text.decode(errors="replace").replace("\r\n", "\n")

    def enter(self, keys):
        """What is shown between the end of the editing and the next prompt."""
        self.type(keys + "\r")
        self.read_until(r"\x1b\[\?2004l")
        return self.read_until(r"\x1b\[\?2004h>>> ")


def shown(answer):
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", answer)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_lines_make_one_conversation(server, encoding):
    result = piped("Héllo", "", "/usr/bin is what?", encoding=encoding)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "".join(answers(server, "Héllo", "/usr/bin is what?"))


@pytest.mark.parametrize(
    ("prompt", "text", "message"),
    [
        ("/help me", b"", "/help me"),
        ("Sum up", "  é\r\n\r\n/exit\r\n".encode("utf-16"), "  é\n\n/exit\n\nSum up"),
        ("-", b"a\nb\n", "a\nb"),
    ],
)
def test_a_prompt_and_piped_text_make_one_message(server, prompt, text, message):
    result = run("chat", LLAMA, prompt, *FLAGS, stdin=text)
    assert (result.returncode, result.stdout) == (0, answers(server, message)[0])


def test_a_prompt_needs_no_standard_input(server):
    result = run("chat", LLAMA, *FLAGS, "Hello", preexec_fn=lambda: os.close(0))
    assert result.stdout == answers(server, "Hello")[0]


@pytest.mark.parametrize(
    ("text", "named"),
    [(b" \n", "no message"), (b"caf\xe9", "not UTF-8"), (b"a" * (17 << 20), "at most 16")],
    ids=["blank", "latin-1", "huge"],
)
def test_bad_piped_text_is_refused_before_the_model_is_read(text, named):
    result = run("chat", "./absent", "-", stdin=text)
    assert (result.returncode != 0, result.stdout, named in result.stderr) == (True, "", True)


def test_only_a_terminal_gets_wrapped_lines():
    flags = ["Hello", *FLAGS[2:], "--max-tokens", 300]
    whole = shown(run("chat", LLAMA, *flags).stdout)
    terminal = Terminal(*flags, "--log-level", "off", columns=40)
    try:
        wrapped = terminal.read_until("The answer was cut off")
        assert terminal.process.wait(30) == 0
    finally:
        terminal.__exit__()
    assert "".join(wrapped.split()) == "".join(whole.split())
    assert wrapped.count("\n") > whole.count("\n")


def test_commands_change_what_is_asked(server):
    lines = ["a", "/reset", "/set temperature=.5; top_k=3", "/system Be kind.", "b"]
    lines += ["/reset", "/set temperature=;top_k=", "/system", "c", "/exit", "never asked"]
    expected = answers(server, "a", system="Be brief.")
    expected += answers(server, "b", system="Be kind.", temperature=0.5, top_k=3)
    expected += answers(server, "c")
    assert piped(*lines, flags=["--system", "Be brief."]).stdout == "".join(expected)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("/set seed=2;temperature=9", "from 0 to 2"),
        ("/set seed=2;top_k=many", "top_k"),
        ("/set temprature=1", "temprature"),
        ("/reste", "/help"),
    ],
)
def test_a_bad_command_changes_nothing(server, line, named):
    result = piped(line, "a")
    assert (result.returncode, result.stdout) == (1, answers(server, "a")[0])
    assert named in result.stderr


def test_stats_show_that_the_conversation_is_not_computed_again():
    text = piped("Tell me a long story about a cat.", "More", "/stats", "/set", "/help").stdout
    prompt, cached = map(int, re.search(r"prefill: (\d+) tokens \((\d+) cached", text).groups())
    assert 16 <= cached < prompt
    assert re.search(rf"decode:  8 tokens, [\d.]+ tokens/s\ncontext: {prompt + 8} of 16,384", text)
    assert re.search(r"\nseed +1\n", text)
    assert "/reset" in text


def test_a_message_that_does_not_fit_loses_nothing(server):
    result = piped("a", "word " * 200, "b", flags=["--context-window-size", 128])
    assert result.stdout == "".join(answers(server, "a", "b"))
    assert re.search(r"128 tokens.*\n.*not sent.*/drop", result.stderr)


def test_drop_forgets_the_oldest_turn(server):
    first, second = answers(server, "a", "b")
    roles = ["user", "assistant", "user"]
    messages = [
        {"role": r, "content": c} for r, c in zip(roles, ["b", second[:-1], "c"], strict=True)
    ]
    reply = server.post("/v1/chat/completions", {"messages": messages, **FIELDS})
    third = reply["choices"][0]["message"]["content"] + "\n"
    assert piped("a", "b", "/drop", "c").stdout == first + second + third


def test_an_answer_that_fills_the_context_says_so():
    result = piped("/set max_tokens=", "a", flags=["--context-window-size", 64])
    assert "context of 64 tokens is full" in result.stderr


def test_a_model_without_a_template_is_refused_at_the_start(tmp_path):
    shutil.copytree(LLAMA, tmp_path, dirs_exist_ok=True)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({}))
    result = run("chat", tmp_path)
    assert (result.returncode, "--chat-template" in result.stderr) == (1, True)


def test_a_terminal_has_editing_history_and_several_lines(server):
    typed = {
        f"日本x語{LEFT}\x7f": "日本語",
        f"{UP}!": "日本語!",
        f"dropped{CTRL_C}one\x1b\rtwo": "one\ntwo",
        "\x1b[200~pasted\r\tlines\x1b[201~": "pasted\n\tlines",
    }
    with Terminal(*FLAGS) as terminal:
        for keys, expected in zip(typed, answers(server, *typed.values()), strict=True):
            assert terminal.enter(keys).startswith(shown(expected))
        terminal.type(CTRL_D)
        assert terminal.process.wait(30) == 0
        assert termios.tcgetattr(terminal.device)[3] & termios.ECHO


def test_ctrl_c_stops_an_answer_and_keeps_it_and_then_leaves():
    with Terminal("--ignore-eos", "--seed", 1, "--threads", 1) as terminal:
        terminal.type("a\r")
        terminal.read_until(r"\x1b\[\?2004l.{200}")
        terminal.type(CTRL_C)
        assert "cut off" not in terminal.read_until(">>> ")
        terminal.enter("/set max_tokens=1")
        terminal.enter("b")
        assert (
            int(re.search(r"prefill: ([\d,]+)", terminal.enter("/stats"))[1].replace(",", "")) > 80
        )
        terminal.type(CTRL_C)
        assert terminal.process.wait(30) == 0
