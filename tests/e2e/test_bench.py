"""plait bench: a model against the machine's roofline, and the load test of a server."""

import json
import socket
import threading
import time

import pytest
from mock_openai import DONE, HANG_UP, MockServer, chunk, event, usage

from harness import MODELS, run

LLAMA = MODELS / "llama"
WHOLE = [chunk("a")] * 7 + [chunk("a", "length"), usage(8), DONE]


def bench(*args, status=0):
    result = run("bench", *args, "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


def load(server, *args, requests=1, status=0):
    sizes = ("--prompt-tokens", 5, "--new-tokens", 8, "--requests", requests)
    return bench("--url", server.url, *sizes, *args, status=status)


def pause(seconds):
    return lambda: time.sleep(seconds)


def test_each_result_is_a_fraction_of_the_roofline():
    sizes = ("--prompt-tokens", "040", "--new-tokens", 4, "--n", 2, "--repeats", 3)
    extras = ("--depths", "300,100", "--step-tokens", "4,1", "--memory-limit", "260MiB")
    result = bench(LLAMA, *sizes, *extras, "--threads", 1)
    assert (result["prompt_tokens"], result["new_tokens"], result["n"]) == (40, 4, 2)
    assert len(result["runs"]) == 3
    assert [entry["depth"] for entry in result["depths"]] == [100, 300]
    assert [entry["tokens"] for entry in result["steps"]] == [1, 4]

    def per_token(entry, prefix, fraction, peak):
        return entry[prefix + fraction] * result[peak] / entry[f"{prefix}tokens_per_second"]

    # From config.json: 2 layers with q, o, k, v and the MLP's three matrices, and the lm_head.
    weights = 2 * 48 * (2 * 96 + 2 * 48 + 3 * 172) + 48 * 384
    operations = per_token(result, "decode_", "share_of_integer_peak", "integer_ops_per_second")
    assert operations == pytest.approx(2 * weights)
    reading = ("share_of_read_bandwidth", "read_bytes_per_second")
    one, four = (per_token(entry, "", *reading) for entry in result["steps"])
    assert weights < one < 2 * weights  # A byte each, with scales and padding.
    assert four < one / 3
    shallow, deep = (per_token(entry, "decode_", *reading) for entry in result["depths"])
    assert deep > shallow


def test_a_small_budget_leaves_the_bandwidth_unknown():
    sizes = ("--prompt-tokens", 8, "--new-tokens", 4, "--n", 2, "--step-tokens", "1,2")
    result = run("bench", LLAMA, *sizes, "--memory-limit", "200MiB", "--threads", 1)
    assert "read bandwidth unknown" in result.stdout, result.stderr
    assert "decode of 2 x 4 tokens" in result.stdout
    assert "step of 2" in result.stdout


URL = ("--url", "http://127.0.0.1:0")


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "MODEL"),
        ([LLAMA, "--clients", 2], "--url"),
        ([LLAMA, "--depths", "1,,2"], "--depths"),
        ([LLAMA, "--depths", "0"], "depth"),
        ([LLAMA, "--step-tokens", 4, "--max-num-sequence", 2], "step of 4"),
        ([LLAMA, "--step-tokens", 4, "--speculative-mode", "ngram"], "--step-tokens"),
        (["--url", "localhost"], "http://"),
        ([*URL, "--threads", 1], "Engine options"),
        ([*URL, "--repeats", 1], "--repeats"),
        ([*URL, "--clients", 4, "--requests", 2], "--requests"),
        ([*URL, "--new-tokens", 0], "--new-tokens"),
        ([*URL, "--extra-body", "{"], "--extra-body"),
        ([*URL, "--extra-body", '{"max_tokens": 1}'], "max_tokens"),
    ],
)
def test_wrong_usage_is_named(args, named):
    result = run("bench", *args)
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr


@pytest.mark.parametrize("route", ["", "/v1/", "/v1/chat/completions"])
def test_it_counts_what_our_server_generates(server, route):
    before = server.metrics()
    sizes = ("--prompt-tokens", 40, "--new-tokens", 12, "--n", 2, "--clients", 3)
    result = bench("--url", server.url + route, *sizes)
    gained = {name: value - before[name] for name, value in server.metrics().items()}
    assert (result["completed"], result["short_answers"], result["failures"]) == (12, 0, {})
    assert result["tokens"] == gained["generated_tokens_total"] == 12 * 2 * 12
    assert 12 * result["prompt_tokens"] == pytest.approx(gained["prompt_tokens_total"])
    assert result["tokens_per_second"] == pytest.approx(result["tokens"] / result["seconds"])
    assert 0 < result["first_token_seconds"]["p50"] <= result["request_seconds"]["p99"]
    if "chat" not in route:
        assert (result["prompt_tokens"], gained["cached_prompt_tokens_total"]) == (40, 0)


def test_requests_carry_the_settings_and_distinct_prompts():
    extra = ("--extra-body", '{"ignore_eos": null, "top_k": 3}', "--api-key", "secret")
    with MockServer(WHOLE) as server:
        for seed in (1, 1, 2):
            load(server, "some/model", *extra, "--seed", seed, requests=20)
    path, headers, body = server.requests[0]
    assert (path, headers["Authorization"]) == ("/v1/completions", "Bearer secret")
    assert (body["model"], body["max_tokens"], body["top_k"]) == ("some/model", 8, 3)
    assert "ignore_eos" not in body
    prompts = [body["prompt"] for _, _, body in server.requests]
    assert len({prompt[0] for prompt in prompts[:20]}) == 20
    assert prompts[:20] == prompts[20:40] != prompts[40:]


def test_the_clients_are_under_way_at_once():
    all_here = threading.Barrier(4, timeout=60)
    with MockServer([all_here.wait, *WHOLE]) as server:
        assert load(server, "--clients", 4, requests=8)["tokens"] == 8 * 8


def per_sample_usage(index):
    return chunk("", "length", index, usage={"completion_tokens": 8})


@pytest.mark.parametrize(
    ("reply", "n", "tokens"),
    [
        ([chunk("aaaa"), chunk("aaaa", "length"), usage(8), DONE], 1, 8),
        ([chunk("aaaa"), chunk("aaaa", "length")], 1, 8),
        ([chunk("")] * 20 + WHOLE, 1, 8),
        ([": hello\r\n\r\n", *"".join(WHOLE).replace("\n", "\r\n").replace("a: ", "a:")], 1, 8),
        ([chunk("aaa", "stop"), usage(3), DONE], 1, 3),
        ([chunk("aaaaa", "length"), usage(5), DONE], 1, 5),
        ([chunk("a"), chunk("a"), chunk("", "stop"), DONE], 1, 2),
        ([chunk("a", "length", 0), chunk("a", "length", 1), usage(16)], 2, 16),
        ([chunk("a", "length", 0), usage(8), chunk("a", "length", 1), usage(8)], 2, 16),
        ([chunk("a", index=0), chunk("a", index=1), *map(per_sample_usage, (0, 1))], 2, 16),
    ],
)
def test_tokens_are_counted_however_they_are_framed(reply, n, tokens):
    with MockServer(reply) as server:
        result = load(server, "--n", n)
    assert (result["tokens"], result["short_answers"]) == (tokens, int(tokens < 8 * n))


def test_times_follow_the_text_and_allow_for_large_chunks():
    reply = [chunk(""), pause(0.1), chunk("aaaa"), pause(0.2), chunk("aaaa", "length"), usage(8)]
    with MockServer(reply, [chunk("a" * 8, "length"), usage(8)]) as server:
        result, at_once = load(server), load(server)
    first, last = result["first_token_seconds"]["p50"], result["request_seconds"]["p50"]
    assert first >= 0.1
    if last > first:  # On a busy machine both chunks may be read together.
        assert result["seconds_per_token"]["p50"] == pytest.approx((last - first) / 4)
    assert at_once["seconds_per_token"] is None


def test_p99_is_the_slow_request():
    with MockServer([pause(0.2), *WHOLE], WHOLE) as server:
        times = load(server, requests=5)["first_token_seconds"]
    assert times["p50"] < times["p99"] >= 0.2


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ((401, '{"error": {"message": "No entry."}}'), "status 401: No entry. (see --api-key)"),
        ((502, "<html>\nBad gateway"), "status 502: <html> Bad gateway"),
        ((200, '{"choices": [{"text": "a", "finish_reason": "length"}]}'), "not a stream"),
        ([chunk("a"), DONE], "0 of 1 samples finished"),
        ([chunk("a"), HANG_UP], "partial"),
        ([chunk("a"), event({"error": {"message": "Out of memory."}}), DONE], "Out of memory."),
        ([chunk("a"), chunk("", "abort"), usage(1)], "abort"),
        (["data: {oops\n\n"], "an event"),
        ([event([1]), event({"choices": 3, "usage": "many"})], "0 of 1 samples finished"),
        ([chunk("a", "length", index=1)], "index 1"),
        ([chunk("a", "length"), usage(800)], "counts 800 tokens"),
        ([chunk("", "stop"), usage(0)], "no tokens"),
    ],
)
def test_a_failed_request_is_named_and_counts_for_nothing(reply, reason):
    with MockServer(reply, WHOLE) as server:
        result = load(server, requests=3, status=1)
    assert (result["completed"], result["tokens"]) == (2, 16)
    [(named, count)] = result["failures"].items()
    assert (reason in named, count) == (True, 1), named


def test_a_stalled_server_is_given_up_on():
    done = threading.Event()
    with MockServer([chunk("a"), done.wait]) as server:
        result = run("bench", "--url", server.url, "--requests", 1, "--timeout", 1)
        done.set()
    assert (result.returncode, result.stdout) == (1, "")
    assert "1 x not done after 1 s" in result.stderr


def test_an_absent_server_is_one_message():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        result = run("bench", "--url", url)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"4 of 4 requests to {url}/v1/completions failed" in result.stderr
    assert "connect" in result.stderr


def test_the_text_report_gives_the_figures():
    with MockServer(WHOLE) as server:
        text = run("bench", "--url", server.url, "--new-tokens", 8).stdout
    assert "4 of 4 requests completed, 0 of them short" in text
    assert "32 tokens in" in text
    assert "time to first token" in text
