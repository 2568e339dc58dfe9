"""Whatever clients send, the peak resident memory stays under --memory-limit."""

import json
import os
import resource
import select
import socket
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from harness import BINARY, EMBEDDING_MODELS, MODELS, Server, read_reply, wait_until

MIB = 1 << 20
LIMIT = 100 * MIB
TIGHT = ("--memory-limit", "100MiB", "--threads", 1)
CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"prompt": "Hello", "n": 128, "max_tokens": 8000, "ignore_eos": True}
# Each token takes about 1.5 KB of JSON.
WORDY = {"messages": HELLO, "logprobs": True, "top_logprobs": 20, "ignore_eos": True}


@pytest.fixture(scope="module")
def running():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with Server(MODELS / "llama", "--embedding-model", EMBEDDING_MODELS / "bert", *TIGHT) as server:
        yield server


@pytest.fixture
def tight(running):
    """After each test, an ordinary request is served and the peak has stayed under the limit."""
    yield running
    running.wait_until_idle()
    running.complete("Hello", max_tokens=1)
    print(f"peak {running.memory_bytes('VmHWM') / MIB:.1f} MiB")
    assert running.memory_bytes("VmHWM") < LIMIT


def send(server, clients, data):
    connection = clients.enter_context(socket.create_connection(("127.0.0.1", server.port), 600))
    with suppress(ConnectionError):  # It may have been evicted already.
        connection.sendall(data)
    return connection


@pytest.mark.parametrize(
    "rest",
    [
        b"a:b\r\n" * 12_000,
        b"A: " + b"a" * 60_000,
        b"Content-Length: 100000\r\n\r\n" + b" " * 60_000,
        b"Transfer-Encoding: chunked\r\n\r\nfffff\r\n" + b" " * 60_000,
    ],
    ids=["short fields", "long field", "body", "chunked body"],
)
def test_3000_unfinished_requests_lock_nobody_out_and_their_memory_goes_back(tight, rest):
    before = tight.memory_bytes("VmRSS")
    with ExitStack() as clients:
        for _ in range(3000):
            send(tight, clients, b"POST /v1/completions HTTP/1.1\r\n" + rest)
        assert tight.request("GET", "/health")[0] == 200
        tight.complete("Hello", max_tokens=1)
    wait_until(lambda: tight.memory_bytes("VmRSS") < before + 4 * MIB)


def test_2500_queued_prompts_of_15_kb_wait_or_get_a_429(tight):
    with ExitStack() as clients:
        clients.enter_context(tight.begin(ENDLESS))
        replies = select.poll()
        connections = {}
        for number in range(2500):
            body = {**ENDLESS, "n": 1, "max_tokens": 100, "stream": True}
            connection = tight.begin({**body, "prompt": f"{number} " + "the strand " * 1360})
            connections[connection.fileno()] = clients.enter_context(connection)
            replies.register(connection, select.POLLIN)
            if number % 50 == 0:
                assert tight.request("GET", "/health")[0] == 200
        wait_until(lambda: len(replies.poll(0)) == len(connections))
        statuses = Counter(connection.recv(12)[9:] for connection in connections.values())
    assert set(statuses) == {b"200", b"429"}
    assert statuses[b"200"] > 50


def tools(count):
    schema = {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(100)}}
    return [
        {"type": "function", "function": {"name": f"f{n}", "parameters": schema}}
        for n in range(count)
    ]


def history(arguments):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}
    return [*HELLO, {"role": "assistant", "tool_calls": [call]}]


TOO_LARGE = {
    "message": lambda: (CHAT, {"messages": [{"role": "user", "content": "a b " * (15 << 18)}]}),
    "messages": lambda: (CHAT, {"messages": HELLO * 45_000}),
    "word": lambda: (COMPLETIONS, {"prompt": "e" * 4 * MIB}),
    "tokenize": lambda: ("/tokenize", {"prompt": "e " * 2 * MIB, "return_token_strs": True}),
    "wide": lambda: (COMPLETIONS, {"prompt": "a", "metadata": [[]] * 390_000}),
    "arguments": lambda: (CHAT, {"messages": history("[" + "[]," * MIB + "[]]")}),
    "tools": lambda: (CHAT, {"messages": HELLO, "tools": tools(1024)}),
    "samples": lambda: (COMPLETIONS, {"prompt": [[5]] * 16, "n": 1024}),
    "stops": lambda: (COMPLETIONS, {"prompt": [[5]] * 16, "stop": "x" * 60_000}),
    "best_of": lambda: (COMPLETIONS, {**ENDLESS, "n": 1, "best_of": 1024, "logprobs": 20}),
    "echo": lambda: (COMPLETIONS, {"prompt": [77] * 48, "n": 1024, "echo": True, "logprobs": 20}),
    "inputs": lambda: ("/v1/embeddings", {"input": ["a b c d " * 250] * 2048}),
}


@pytest.mark.parametrize("kind", TOO_LARGE)
def test_a_request_that_could_never_fit_is_refused_for_good(tight, kind):
    status, _, text = tight.request("POST", *TOO_LARGE[kind]())
    assert (status, "--memory-limit" in text) == (413, True) or (
        (status, "maximum context length" in text) == (400, True)
    ), text


def test_many_large_bodies_at_once_are_served_or_get_a_429(tight):
    body = json.dumps({"prompt": "Hello", "max_tokens": 1, "user": "x" * 3 * MIB}).encode()
    with ThreadPoolExecutor(40) as clients:
        replies = list(clients.map(lambda _: tight.request("POST", COMPLETIONS, body), range(40)))
    assert {(status, headers["Retry-After"]) for status, headers, _ in replies} <= {
        (200, None),
        (429, "1"),
    }
    tight.post(COMPLETIONS, body)


def test_an_answer_that_is_too_large_or_unread_ends_alone(tight):
    body = {**WORDY, "n": 128, "max_tokens": 6000}
    assert "Stream it" in tight.post(CHAT, body, status=400)["error"]["message"]
    aborted = tight.metrics()["requests_aborted_total"]
    with tight.begin({**body, "stream": True}, CHAT):
        wait_until(lambda: tight.metrics()["requests_aborted_total"] > aborted)


def test_1000_streams_and_2048_inputs_still_fit(tight):
    with ExitStack() as clients:
        body = {"prompt": "Hello", "max_tokens": 2, "stream": True}
        streams = [clients.enter_context(tight.begin(body)) for _ in range(1000)]
        assert {read_reply(stream)[0] for stream in streams} == {200}
    assert len(tight.embed(["a b"] * 2048)) == 2048


def test_requests_that_fit_only_one_at_a_time_are_all_served(tight):
    regex = "(a|b)*a(a|b){12}($|b)c?"  # Compiling it takes most of the memory for requests.
    with ExitStack() as clients:
        bodies = [{"prompt": "a", "max_tokens": 1, "guided_regex": regex + tag} for tag in "uvwxyz"]
        sent = [clients.enter_context(tight.begin(body)) for body in bodies]
        assert [read_reply(client)[0] for client in sent] == [200] * 6


def run_batch(folder, lines, *flags):
    """Gives the job's records and its peak resident memory."""
    requests, answers = folder / "requests.jsonl", folder / f"answers{len(flags)}.jsonl"
    requests.write_text("".join(json.dumps(line) + "\n" for line in lines))
    command = [BINARY, "generate", MODELS / "llama", "--input", requests, "--output", answers]
    # A child's ru_maxrss starts at its parent's, so the peak is read while it runs.
    peak = 0
    with subprocess.Popen([*command, *map(str, flags)]) as job:
        exited = os.pidfd_open(job.pid)
        while not select.select([exited], [], [], 0.005)[0]:
            with open(f"/proc/{job.pid}/status") as status:
                peak = max([peak, *(int(row.split()[1]) for row in status if "VmHWM" in row)])
        os.close(exited)
    assert job.returncode == 0
    return [json.loads(line) for line in answers.read_text().splitlines()], peak * 1024


def test_a_batch_line_that_could_never_fit_fails_alone(tmp_path):
    ordinary = {"prompt": "Hello", "max_tokens": 2}
    long_message = {"messages": [{"role": "user", "content": "a b " * (15 << 18)}]}
    lines = [ordinary, {**WORDY, "n": 1024, "max_tokens": 64}, long_message, ordinary]
    records, peak = run_batch(tmp_path, lines, *TIGHT)
    assert [record["error"] is None for record in records] == [True, False, False, True]
    assert all("--memory-limit" in record["error"]["message"] for record in records[1:3])
    print(f"peak {peak / MIB:.1f} MiB")
    assert 0 < peak < LIMIT


def test_a_batch_line_too_long_to_parse_is_not_held_whole(tmp_path):
    ordinary = {"prompt": "Hello", "max_tokens": 2}
    _, usual_peak = run_batch(tmp_path, [ordinary] * 200, *TIGHT, "--seed", 1)
    records, peak = run_batch(tmp_path, [ordinary, {"prompt": "a" * (40 * MIB)}, ordinary], *TIGHT)
    assert [record["error"] is None for record in records] == [True, False, True]
    assert "--memory-limit" in records[1]["error"]["message"]
    print(f"peak {peak / MIB:.1f} MiB, usually {usual_peak / MIB:.1f}")
    assert peak < usual_peak + 16 * MIB


def test_batch_lines_that_fit_only_one_at_a_time_get_their_usual_answers(tmp_path):
    lines = [{**WORDY, "n": 8, "max_tokens": 300 - 10 * seed, "seed": seed} for seed in range(4)]
    records, peak = run_batch(tmp_path, lines, *TIGHT)
    roomy, _ = run_batch(tmp_path, lines, "--threads", 1)
    for record, expected in zip(records, roomy, strict=True):
        assert record["response"]["body"]["choices"] == expected["response"]["body"]["choices"]
    assert peak < LIMIT
