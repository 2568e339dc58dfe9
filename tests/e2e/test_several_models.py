"""Several models in one server, and API keys from a file."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import EMBEDDING_MODELS, MODELS, Server, read_reply, run, wait_until

LLAMA, QWEN, BERT = str(MODELS / "llama"), str(MODELS / "qwen3"), str(EMBEDDING_MODELS / "bert")
ONE_THREAD = ("--threads", 1)
# With its size set, a KV cache cannot shrink to let another model in.
LARGE_CACHE = ("--max-total-sequence-length", 100_000, *ONE_THREAD)
ENDLESS = {"prompt": "a", "max_tokens": 8000, "ignore_eos": True, "n": 8}


def answer(server, model, seed=1):
    reply = server.complete("Hello", model=model, max_tokens=6, seed=seed, logprobs=1)
    return reply["choices"][0]


def planned_bytes(model, *flags):
    return json.loads(run("plan", model, *flags, "--json").stdout)["total_bytes"]


def listed(server):
    return {m.id: m.max_model_len for m in server.client.models.list()}


@pytest.fixture(scope="module")
def alone(server):
    with Server(QWEN, *ONE_THREAD) as qwen:
        servers = {LLAMA: server, QWEN: qwen}
        return {(m, s): answer(servers[m], "any", s) for m in servers for s in range(6)}


@pytest.fixture(scope="module")
def roomy():
    renamed = ("--model-overrides", QWEN, "served_model_name=coder;context_window_size=100")
    with Server(BERT, LLAMA, QWEN, *renamed, "--context-window-size", 2000, "--threads", 2) as up:
        yield up


@pytest.fixture(scope="module")
def tight():
    limit = max(planned_bytes(model, *LARGE_CACHE) for model in (LLAMA, QWEN))
    with Server(LLAMA, QWEN, *LARGE_CACHE, "--memory-limit", limit) as running:
        yield running


def test_models_that_fit_run_side_by_side_with_their_own_options(roomy, alone):
    assert listed(roomy) == {BERT: 300, LLAMA: 2000, "coder": 100}
    with roomy.begin({"model": LLAMA, **ENDLESS}):
        wait_until(lambda: roomy.metrics(LLAMA)["requests_running"])
        assert answer(roomy, "coder:latest") == alone[QWEN, 1]
        assert len(roomy.embed("a", model=BERT)) == 1
        assert roomy.metrics(LLAMA)["requests_running"] == 1
    assert roomy.loaded_models() == [BERT, LLAMA, "coder"]
    coder = roomy.metrics("coder")
    assert (coder["generated_tokens_total"], coder["queue_time_seconds_count"]) == (6, 1)


def test_a_request_with_no_model_gets_the_first_of_its_kind(roomy):
    assert roomy.complete("a", max_tokens=1)["model"] == LLAMA
    assert roomy.post("/v1/embeddings", {"input": "a"})["model"] == BERT
    roomy.post("/v1/completions", {"model": BERT, "prompt": "a"}, status=400)


@pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions",
        "/v1/messages",
        "/v1/responses",
        "/v1/embeddings",
        "/api/chat",
        "/api/show",
        "/tokenize",
    ],
)
def test_an_unknown_name_is_a_404_even_if_it_is_a_path(roomy, path):
    body = {"messages": [{"role": "user", "content": "a"}], "input": "a", "max_tokens": 1}
    assert "not found" in str(roomy.post(path, body | {"model": str(MODELS / "gpt2")}, status=404))


def test_ollama_unloads_and_loads_and_show_does_neither(roomy):
    roomy.post("/api/generate", {"model": "coder", "keep_alive": "soon"}, status=400)
    for _ in range(2):
        reply = roomy.post("/api/generate", {"model": "coder", "keep_alive": 0})
        assert (reply["done_reason"], roomy.loaded_models()) == ("unload", [BERT, LLAMA])
    assert "tools" in roomy.post("/api/show", {"model": "coder"})["capabilities"]
    assert len(json.loads(roomy.request("GET", "/api/tags")[2])["models"]) == 3
    assert roomy.metrics("coder")["model_loads_total"] == 1

    assert (
        roomy.post("/api/chat", {"model": "coder", "keep_alive": "20ms"})["done_reason"] == "load"
    )
    wait_until(lambda: "coder" not in roomy.loaded_models())
    roomy.post("/api/chat", {"model": "coder", "keep_alive": "1h30m"})
    ends = [
        model["expires_at"] for model in json.loads(roomy.request("GET", "/api/ps")[2])["models"]
    ]
    assert ends[2] < ends[1] == "2200-01-01T00:00:00Z"


def test_models_that_do_not_fit_together_take_turns_and_answer_as_alone(tight, alone):
    def ask(request):
        assert len(tight.loaded_models()) <= 1
        return answer(tight, *request)

    requests = sorted(alone, key=lambda request: request[1])
    with ThreadPoolExecutor(4) as clients:
        assert dict(zip(requests, clients.map(ask, requests), strict=True)) == alone
    assert tight.metrics(QWEN)["generated_tokens_total"] == 36  # Totals outlast an unload.


def test_a_waiting_request_goes_before_later_ones_and_may_leave(tight, alone):
    short = {"prompt": "a", "max_tokens": 1}
    running = tight.begin({"model": LLAMA, **ENDLESS})
    wait_until(lambda: tight.metrics(LLAMA)["requests_running"])
    with tight.begin({"model": QWEN, **short}):
        wait_until(lambda: tight.metrics(QWEN)["requests_waiting"])
        later = tight.begin({"model": LLAMA, **short})
        wait_until(lambda: tight.metrics(LLAMA)["requests_waiting"])
    with later:
        assert read_reply(later)[0] == 200  # Nothing waits for its memory any more.
    with running, tight.begin({"model": QWEN, **short}) as waiting:
        wait_until(lambda: tight.metrics(QWEN)["requests_waiting"])
        assert tight.metrics(LLAMA)["requests_running"] == 1
        running.close()
        assert read_reply(waiting)[0] == 200
    assert tight.loaded_models() == [QWEN]


def test_long_contexts_shrink_so_that_models_stay_side_by_side(tmp_path):
    twin = shutil.copytree(LLAMA, tmp_path / "twin")
    plan = json.loads(run("plan", LLAMA, *ONE_THREAD, "--json").stdout)
    shared = 40 << 20  # The code and the reserve for requests.
    limit = 2 * plan["total_bytes"] - shared - plan["kv_cache_bytes"] // 2
    with Server(LLAMA, twin, *ONE_THREAD, "--memory-limit", limit) as both:
        assert both.loaded_models() == [LLAMA, str(twin)]
        assert all(8192 <= tokens < 16384 for tokens in listed(both).values())


def test_a_default_mtp_head_gives_way_to_another_model(tmp_path):
    model = MODELS / "qwen3_5-mtp"
    twin = shutil.copytree(model, tmp_path / "twin")
    plain = planned_bytes(model, *LARGE_CACHE, "--speculative-mode", "ngram")
    limit = planned_bytes(model, *LARGE_CACHE) + plain - (40 << 20)
    with Server(model, twin, *LARGE_CACHE, "--memory-limit", limit) as both:
        assert both.loaded_models() == [str(model), str(twin)]


def test_nothing_gives_way_to_a_model_whose_weights_are_broken(tmp_path):
    broken = shutil.copytree(QWEN, tmp_path / "broken")
    next(broken.glob("*.safetensors")).write_bytes(b"")
    limit = max(planned_bytes(model, *LARGE_CACHE) for model in (LLAMA, QWEN))
    with Server(LLAMA, broken, *LARGE_CACHE, "--memory-limit", limit) as both:
        for _ in range(2):
            both.post("/v1/completions", {"model": str(broken), "prompt": "a"}, status=500)
            assert both.loaded_models() == [LLAMA]


def test_a_model_that_fails_to_load_fails_only_its_own_requests(tmp_path, alone):
    broken = shutil.copytree(QWEN, tmp_path / "broken")
    weights = next(broken.glob("*.safetensors"))
    whole = weights.read_bytes()
    weights.write_bytes(whole[: len(whole) // 2])
    with Server(broken, LLAMA, *ONE_THREAD) as both:
        error = both.post("/v1/completions", {"model": str(broken), "prompt": "a"}, status=500)
        assert weights.name in error["error"]["message"]
        assert answer(both, LLAMA) == alone[LLAMA, 1]
        weights.write_bytes(whole)
        assert answer(both, str(broken)) == alone[QWEN, 1]


def test_ctrl_c_ends_a_server_whose_requests_wait():
    limit = max(planned_bytes(model, *LARGE_CACHE) for model in (LLAMA, QWEN))
    with (
        Server(LLAMA, QWEN, *LARGE_CACHE, "--memory-limit", limit) as ending,
        ending.begin({"model": LLAMA, **ENDLESS}),
    ):
        wait_until(lambda: ending.metrics(LLAMA)["requests_running"])
        with ending.begin({"model": QWEN, **ENDLESS}):
            wait_until(lambda: ending.metrics(QWEN)["requests_waiting"])
            ending.process.send_signal(2)
            assert ending.process.wait(30) == 0


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([LLAMA, LLAMA], "Two models"),
        ([LLAMA, "true"], '"true" is no model'),
        ([LLAMA, QWEN, "--model-overrides", QWEN, "threads=2"], "--threads"),
        ([LLAMA, QWEN, "--model-overrides", "other", "top_k=2"], "other"),
        ([BERT, LLAMA, "--chat-template", "{{ messages }}"], "--model-overrides"),
        ([BERT, LLAMA, "--lora-modules", "a=b"], "--lora-modules"),
        (["--on-demand", "--keep-alive", "5 minutes"], "--keep-alive"),
        (["--on-demand", "--lora", "adapter"], "adapter"),
    ],
)
def test_wrong_usage_is_refused_before_anything_loads(words, named):
    result = run("serve", *words, "--port", 0, timeout=60)
    assert (result.returncode, named in result.stderr) == (2, True)


def test_each_api_key_has_its_own_prefix_cache_and_stored_responses(tmp_path):
    keys = tmp_path / "keys.txt"
    keys.write_bytes("# The team\r\n\r\n ann-1  # Ann\r\nbob#2\r\n/8+QQ==".encode("utf-16"))
    with Server(LLAMA, "--api-key-file", keys, "--api-key", "cy", *ONE_THREAD) as locked:

        def call(key, method, path, body=None):
            status, _, text = locked.request(method, path, body, {"x-api-key": key})
            return json.loads(text) if status == 200 else status

        def cached(key, **more):
            body = {"prompt": [5] * 40, "max_tokens": 1, **more}
            usage = call(key, "POST", "/v1/completions", body)["usage"]
            return usage["prompt_tokens_details"]["cached_tokens"] > 0

        assert [cached(key) for key in ("ann-1", "bob#2", "cy", "ann-1")] == [0, 0, 0, 1]
        assert [cached("cy", cache_salt="s" * 1023 + last) for last in "aba"] == [0, 0, 1]
        assert [call(key, "GET", "/v1/models") for key in ("Ann", "bob", "")] == [401] * 3

        stored = call("ann-1", "POST", "/v1/responses", {"input": "a", "max_output_tokens": 2})[
            "id"
        ]
        path = f"/v1/responses/{stored}"
        assert call("bob#2", "GET", path) == call("bob#2", "DELETE", path) == 404
        assert (
            call("cy", "POST", "/v1/responses", {"input": "a", "previous_response_id": stored})
            == 400
        )
        assert call("ann-1", "GET", path)["id"] == stored
        assert "ann-1" not in locked.log


@pytest.mark.parametrize(
    "text",
    [
        *("", "# none\n", "ok\nsecret one\n", "secret,two", '"secret"', "PLAIT_API_KEY=secret"),
        *(f"{title}\nsecret\n" for title in ("API_Key", "token", "[team]", "team:", "---")),
    ],
)
def test_a_key_file_that_is_empty_or_ambiguous_is_refused_without_quoting_it(tmp_path, text):
    (tmp_path / "keys").write_text(text)
    result = run("serve", LLAMA, "--api-key-file", tmp_path / "keys", "--port", 0, timeout=60)
    assert (result.returncode, "secret" in result.stderr) == (2, False)
