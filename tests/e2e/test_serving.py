"""The server as a process: connections, the queue, metrics, the log and signals."""

import http.client
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import BINARY, MODELS, Server, read_reply, run, wait_until
from jobs import MpiJob, needs_mpi

COMPLETIONS = "/v1/completions"
# This is far more work than any test waits for.
ENDLESS = {"prompt": "Hello", "n": 128, "max_tokens": 8000, "ignore_eos": True}


def test_health_is_200(server):
    assert server.request("GET", "/health?probe=1")[0] == 200
    assert server.request("HEAD", "/health")[::2] == (200, "")


def test_a_wrong_path_or_method_gets_openais_error_shape(server):
    status, _, text = server.request("POST", "/chat/completions", {})
    assert (status, "/v1" in json.loads(text)["error"]["message"]) == (404, True)
    status, headers, text = server.request("GET", COMPLETIONS)
    assert (status, headers["Allow"]) == (405, "POST")
    assert json.loads(text)["error"]["type"] == "invalid_request_error"


def test_a_body_over_the_limit_is_a_413(server):
    error = server.post(COMPLETIONS, b" " * (65 << 20), status=413)["error"]
    assert "64" in error["message"]


def test_a_model_is_found_only_by_its_name(server):
    assert server.client.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError, match="/v1/models"):
        server.client.models.retrieve("anything")


def test_a_target_may_be_a_whole_url(server):
    assert server.request("GET", f"{server.url}/v1/models?a=b")[0] == 200


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_half_closes_gets_its_answer(server, stream):
    body = {"prompt": "Hello", "max_tokens": 200, "ignore_eos": True, "stream": stream}
    with server.begin(body) as client:
        client.shutdown(socket.SHUT_WR)
        status, text = read_reply(client)
    assert (status, text.count('"length"')) == (200, 1)


@pytest.mark.parametrize(
    ("item", "count"), [(b"5", 1 << 20), (b"[]", 400_000), (b'{"":0}', 120_000)]
)
def test_a_body_that_would_swell_when_parsed_is_a_400(server, item, count):
    def body(items):
        return b'{"prompt": "Hello", "max_tokens": 1, "metadata": [%s]}' % b",".join([item] * items)

    assert (
        "too many values" in server.post(COMPLETIONS, body(count), status=400)["error"]["message"]
    )
    server.post(COMPLETIONS, body(count * 3 // 4))


def test_an_echo_that_would_swell_is_a_400(server):
    body = {"prompt": [77] * 50, "n": 1024, "echo": True, "logprobs": 20, "max_tokens": 0}
    assert server.post(COMPLETIONS, body, status=400)["error"]["param"] == "echo"


def test_the_plan_and_the_device_are_logged_at_the_start(small_server):
    longest = small_server.post("/tokenize", {"prompt": ""})["max_model_len"]
    for part in ("Memory plan for CPU", "weights", "KV cache", f"Context of {longest:,} tokens"):
        assert part in small_server.log


def test_an_idle_server_uses_no_cpu(server):
    def ticks():
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def is_still():
        before = ticks()
        time.sleep(0.3)
        return ticks() == before

    server.complete("Hello", n=8, max_tokens=8)
    wait_until(is_still)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "prompt", ["Hello", [[n] * 8000 for n in range(10, 40)]], ids=["decode", "prefill"]
)
def test_a_closed_connection_frees_its_work(server, stream, prompt):
    before = server.metrics()
    with server.begin({**ENDLESS, "prompt": prompt, "stream": stream}):
        wait_until(lambda: server.metrics()["kv_pages_in_use"])
    server.wait_until_idle()
    after = server.metrics()
    assert after["requests_aborted_total"] > before["requests_aborted_total"]
    assert after["requests_finished_total"] == before["requests_finished_total"]


def test_a_closed_connection_leaves_the_queue():
    with Server(MODELS / "llama", "--mode", "interactive") as one, one.begin(ENDLESS):
        wait_until(lambda: one.metrics()["requests_running"])
        with one.begin({**ENDLESS, "prompt": "Other"}):
            wait_until(lambda: one.metrics()["requests_waiting"])
        wait_until(lambda: not one.metrics()["requests_waiting"])
        assert one.metrics()["requests_running"] == 1


def test_a_slow_reader_loses_nothing(server):
    body = {"prompt": "Hello", "n": 100, "max_tokens": 500, "ignore_eos": True, "seed": 1}
    finished = server.metrics()["requests_finished_total"]
    with server.begin({**body, "stream": True}) as slow:
        wait_until(lambda: server.metrics()["requests_finished_total"] > finished)
        events = read_reply(slow)[1].split("\n\n")[:-2]
    texts = [""] * 100
    for event in events:
        [choice] = json.loads(event.removeprefix("data: "))["choices"]
        texts[choice["index"]] += choice["text"]
    assert texts == [choice["text"] for choice in server.post(COMPLETIONS, body)["choices"]]


def test_a_bad_prompt_in_a_list_takes_the_others_with_it(server):
    server.post(COMPLETIONS, {**ENDLESS, "prompt": [[5], [6], [9999]]}, status=400)
    server.wait_until_idle()


def test_a_full_queue_is_a_429_until_it_has_room(server):
    with ExitStack() as clients:
        for _ in range(2):
            body = {**ENDLESS, "prompt": [[5]] * 128, "stream": True}
            assert clients.enter_context(server.begin(body)).recv(12) == b"HTTP/1.1 200"
        status, headers, text = server.request("POST", COMPLETIONS, ENDLESS)
        assert (status, headers["Retry-After"]) == (429, "1")
        assert json.loads(text)["error"]["type"] == "rate_limit_error"
    server.wait_until_idle()
    assert server.complete("Hello", max_tokens=1)["usage"]["completion_tokens"] == 1


def test_the_queue_length_is_an_option_that_never_shuts_out_a_lone_request():
    with Server(MODELS / "llama", "--max-queue-length", 3) as short:
        assert len(short.complete("Hello", n=8, max_tokens=1)["choices"]) == 8
        with short.begin({**ENDLESS, "n": 2, "stream": True}) as busy:
            busy.recv(1)
            short.post(COMPLETIONS, {"prompt": "Hello", "n": 2}, status=429)
            short.complete("Hello", max_tokens=1)


def test_5000_short_requests_finish_in_a_small_pool_and_leak_nothing(small_server):
    def ask(batch):
        prompts = [[7] * 20 + [10 + index] for index in range(100)]
        reply = small_server.complete(prompts, max_tokens=2, ignore_eos=True, seed=batch)
        return reply["usage"]["completion_tokens"]

    with ThreadPoolExecutor(50) as clients:
        assert sum(clients.map(ask, range(50))) == 10_000
    small_server.wait_until_idle()


@pytest.mark.parametrize("route", ["completions", "chat/completions"])
def test_tokenizing_stops_once_a_prompt_is_surely_too_long(small_server, route):
    text = "the strand " * 50_000
    body = (
        {"messages": [{"role": "user", "content": text}]} if "chat" in route else {"prompt": text}
    )
    error = small_server.post(f"/v1/{route}", body, status=400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert re.search("256 tokens, but the first 16.0 KiB", error["message"])
    assert small_server.post("/tokenize", {"prompt": text[:50_000]})["count"] > 256


def test_others_are_served_while_a_long_list_is_tokenized(server):
    with server.begin({"prompt": ["thestrands" * 500] * 2000 + ["x " * 20_000]}) as huge:
        server.complete("Hello", max_tokens=1)
        huge.setblocking(False)
        with pytest.raises(BlockingIOError):
            huge.recv(1)
        huge.settimeout(120)
        assert read_reply(huge)[0] == 400


def test_running_out_of_descriptors_only_delays_clients():
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    with Server(MODELS / "llama", preexec_fn=limit_descriptors) as tight:
        connections = [tight.begin({"prompt": "Hello", "max_tokens": 1}) for _ in range(60)]
        wait_until(lambda: "must wait" in tight.log)
        for connection in connections:
            with connection:
                assert read_reply(connection)[0] == 200


def test_idle_connections_make_way_when_descriptors_run_out():
    def limit_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    with Server(MODELS / "llama", preexec_fn=limit_descriptors) as tight, ExitStack() as clients:
        for _ in range(30):
            clients.enter_context(socket.create_connection(("127.0.0.1", tight.port)))
        with tight.begin({"prompt": "Hello", "max_tokens": 1}) as ordinary:
            ordinary.settimeout(60)  # Idle connections would time out only after twice this.
            assert read_reply(ordinary)[0] == 200


def test_metrics_count_each_token_once(server):
    server.wait_until_idle()
    before = server.metrics()
    server.complete([5] * 20, n=2, max_tokens=6, ignore_eos=True)
    change = {name: value - before[name] for name, value in server.metrics().items()}
    assert (change["prompt_tokens_total"], change["generated_tokens_total"]) == (20, 12)
    assert change["preemptions_total"] == 0
    assert change["draft_tokens_total"] >= change["draft_tokens_accepted_total"] >= 0

    families = text_string_to_metric_families(server.request("GET", "/metrics")[2])
    histograms = {family.name: family for family in families if family.type == "histogram"}
    for name in ("time_to_first_token_seconds", "time_per_token_seconds", "queue_time_seconds"):
        assert (change[f"{name}_count"], change[f"{name}_sum"] > 0) == (1, True)
        buckets = [s.value for s in histograms[f"plait_{name}"].samples if "le" in s.labels]
        assert buckets == sorted(buckets)
        assert buckets[-1] == before[f"{name}_count"] + 1


def test_no_metrics_turns_the_route_off():
    with Server(MODELS / "llama", "--no-metrics") as quiet:
        assert quiet.request("GET", "/metrics")[0] == 404


def test_the_log_has_a_line_per_request_and_none_of_its_content(server):
    server.post(COMPLETIONS, {"prompt": "Hello", "n": "swordfish"}, status=400)
    reply = server.complete("swordfish", max_tokens=3, ignore_eos=True, temprature=0)
    wait_until(lambda: reply["id"] in server.log)
    [line] = [line for line in server.log.splitlines() if reply["id"] in line]
    assert "200" in line
    assert "3 generated" in line
    assert "temprature" in server.log
    assert "swordfish" not in server.log


def test_a_request_cannot_write_control_characters_or_lines_into_the_log(server):
    server.request("GET", "/x%0A12:00:00%20info%20forged%1B%5B2J%C2%9B")
    wait_until(lambda: "forged" in server.log)
    assert not any(text in server.log for text in ("\n12:00:00 info forged", "\x1b", "\x9b"))


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_a_blocked_or_closed_log_stops_neither_requests_nor_sigterm(reader):
    command = [BINARY, "serve", MODELS / "llama", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            [port] = next(filter(None, (re.findall(r":(\d+)/v1", line) for line in process.stderr)))
            if reader == "gone":
                process.stderr.close()
            with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=60)) as client:
                # These lines are twice what a pipe holds.
                for path, status in [("/" + "x" * 60, 404)] * 1200 + [("/health", 200)]:
                    client.request("GET", path)
                    response = client.getresponse()
                    assert (response.status, bool(response.read())) == (status, True)
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()


def test_a_busy_port_is_reported_before_the_model_is_read(server, tmp_path):
    result = run("serve", tmp_path / "absent", "--port", server.port)
    assert result.returncode == 1
    assert f"port {server.port}" in result.stderr
    assert "--port" in result.stderr


@needs_mpi
def test_a_failed_engine_fails_health_and_then_ends_the_server():
    with MpiJob(MODELS / "llama", "--tensor-parallel-shards", 2, "--threads", 1) as job:
        with job.begin_endless_answer() as client:
            os.kill(job.ranks[1], signal.SIGKILL)
            assert read_reply(client)[0] == 500
        with suppress(ConnectionError):  # On a busy machine, it may have ended already.
            assert job.request("GET", "/health")[0] == 503
        assert job.wait_for_end() == 1


def test_sigterm_finishes_running_answers():
    body = {"prompt": "Hello", "n": 4, "max_tokens": 2000, "ignore_eos": True}
    with Server(MODELS / "llama") as ending, ending.begin({**body, "stream": True}) as client:
        client.recv(1, socket.MSG_PEEK)
        ending.process.terminate()
        wait_until(lambda: "Finishing" in ending.log)
        status, text = read_reply(client)
        assert (status, text.count('"length"'), text[-14:]) == (200, 4, "data: [DONE]\n\n")
        assert ending.process.wait(30) == 0


def test_sigterm_admits_nothing_more_and_a_second_one_stops_at_once():
    with Server(MODELS / "llama") as ending, ending.begin(ENDLESS):
        wait_until(lambda: ending.metrics()["requests_running"])
        ending.process.terminate()
        wait_until(lambda: "Finishing" in ending.log)
        with pytest.raises(ConnectionError):
            ending.request("GET", "/health")
        assert ending.process.poll() is None
        ending.process.terminate()
        assert ending.process.wait(30) == 0


def test_sigint_stops_in_the_middle_of_an_answer():
    with Server(MODELS / "llama") as ending, ending.begin(ENDLESS):
        wait_until(lambda: ending.metrics()["requests_running"])
        ending.process.send_signal(signal.SIGINT)
        assert ending.process.wait(30) == 0
