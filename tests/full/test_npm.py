"""The npm package in Node: its API and WebLLM's against the native server, and its downloads."""

import functools
import gzip
import json
import os
import shutil

import pytest

from harness import EMBEDDING_MODELS, MODELS, ROOT, Server
from mock_hub import MockHub
from npm_package import SMOLLM, bundle, example, in_node, project, run_file
from packaged import succeed
from static_host import StaticHost
from wasm import NODE

FIXTURES = MODELS.parent
LLAMA, GGUF = MODELS / "llama", FIXTURES / "gguf/llama.gguf"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "seed": 1, "max_tokens": 20}
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
SCHEMA["additionalProperties"] = False
PADDED_BYTES = 12 << 20


@functools.cache
def native_text(model):
    with Server(model, "--threads", 1) as server:
        return server.post("/v1/chat/completions", HELLO)["choices"][0]["message"]["content"]


@pytest.fixture
def node(tmp_path):
    return functools.partial(in_node, cache=tmp_path / "cache", llama=LLAMA)


@pytest.fixture
def hub():
    hub = MockHub({file.name: file.read_bytes() for file in LLAMA.iterdir()})
    yield hub
    hub.close()


@pytest.fixture
def host(tmp_path):
    """Its model has bytes after the last tensor, so the plan reads only part of the file."""
    (tmp_path / "a.gguf").write_bytes(GGUF.read_bytes().ljust(PADDED_BYTES, b"\0"))
    with StaticHost(tmp_path) as running:
        yield running


def test_the_package_is_small_and_whole():
    folder = project() / "node_modules/plait"
    sizes = [len(gzip.compress(file.read_bytes())) for file in folder.glob("*.wasm")]
    assert len(sizes) == 2 and max(sizes) < 2_000_000, sizes
    assert "dependencies" not in json.loads((folder / "package.json").read_text())
    assert {"LICENSE", "README.md", "musl.txt"} <= {file.name for file in folder.rglob("*")}


@pytest.mark.parametrize(("page", "bundled"), [("README.md", False), ("docs/browser.md", True)])
def test_the_examples_run_and_then_need_no_hub(hub, tmp_path, page, bundled):
    hub.name, file = SMOLLM, project() / "example.js"
    file.write_text(source := example(page).replace("max_tokens: 64", "max_tokens: 20, seed: 1"))
    if bundled:
        bundle(source, tmp_path, "--platform=node")
        file = (tmp_path / "app.js").rename(tmp_path / "app.mjs")
    with Server(LLAMA, "--threads", 1) as server:
        body = HELLO | {"messages": [{"role": "user", "content": "Why is the sky blue?"}]}
        text = server.post("/v1/chat/completions", body)["choices"][0]["message"]["content"]
    for is_first in (True, False):
        hub.seen.clear()
        assert run_file(file, tmp_path, NODE, HF_ENDPOINT=hub.url).endswith(f"{text}\n")
        assert bool(hub.seen) == is_first


def test_a_strict_program_compiles_against_the_types():
    (project() / "typed.ts").write_text(
        example("docs/browser.md")
        + """import * as webllm from "plait";
        const mlc: webllm.MLCEngineInterface = await webllm.CreateMLCEngine("a/b", {
          initProgressCallback: (report: webllm.InitProgressReport) => console.log(report.text) });
        const request: webllm.ChatCompletionRequest = { stream: true, messages: [] };
        for await (const chunk of await mlc.chat.completions.create(request)) chunk.usage?.extra;
        const reply = await mlc.chatCompletion({ messages: [{ role: "user", content: "" }] });
        reply.usage.extra.decode_tokens_per_s.toFixed();
        const usage: webllm.CompletionUsage = reply.usage;
        usage.extra.prefill_tokens_per_s.toFixed();
        const turn: webllm.ChatCompletionUserMessageParam = { role: "user", content: "" };
        await mlc.chatCompletion({ messages: [turn] });
        const text = await mlc.completions.create({ prompt: "", logprobs: true, top_logprobs: 2 });
        text.choices[0].logprobs?.content?.[0].top_logprobs;
        // @ts-expect-error
        await engine.chat.completions.create({ prompt: "" });"""
    )
    options = ("--strict", "--noEmit", "--target", "es2022", "--module", "node16")
    succeed("tsc", *options, "--skipDefaultLibCheck", "typed.ts", cwd=project())


def test_requests_overlap_abort_and_fail_alone(node):
    script = """
    const engine = await start(given.llama, { threads: 2 });
    const create = engine.chat.completions.create;
    const long = { ...hello, max_tokens: null, ignore_eos: true, stream: true };
    const texts = await Promise.all([1, 2, 3].map(() => textOf(engine)));
    const bad = await failure(create({ ...hello, top_p: 7, stream: true }));
    const format = { type: "json_schema", json_schema: { name: "a", schema: given.schema } };
    const json = await textOf(engine, { ...hello, max_tokens: 200, response_format: format });

    const controller = new AbortController();
    const streams = await Promise.all([create(long), create(long, { signal: controller.signal })]);
    const during = await engine.stats();
    for await (const _ of streams[0]) break;
    controller.abort();
    const aborted = await failure(streams[1].next());
    const last = (await engine.completions.create({ prompt: "a", max_tokens: 3 })).model;
    const after = await engine.stats();
    const pending = failure(create({ ...long, stream: false }));
    await engine.close();
    const closed = [await pending, await failure(create(hello))];
    return { texts, bad, json, during, aborted, last, after, closed, info: engine.info };"""
    result = node(script, schema=SCHEMA, node=NODE)
    assert result["texts"] == [native_text(LLAMA)] * 3
    assert (result["bad"]["kind"], result["bad"]["field"]) == ("request", "top_p")
    assert isinstance(json.loads(result["json"])["ok"], bool)
    assert result["during"]["requests_running"] + result["during"]["requests_waiting"] == 2
    assert (result["aborted"]["name"], result["last"]) == ("AbortError", "llama")
    assert result["after"]["requests_running"] == 0
    assert [error["kind"] for error in result["closed"]] == ["engine"] * 2
    assert result["info"]["threads"] == 2
    assert result["info"]["whyDevice"].startswith("Using the CPU")


def test_a_webllm_program_runs(node):
    script = """
    const reports = [];
    const model_list = [
      { model: given.llama, model_id: "chat", model_lib: "x.wasm",
        overrides: { context_window_size: 200, sliding_window_size: -1 } },
      { model: given.bert, model_id: "embed" }];
    const config = { appConfig: { model_list }, logLevel: "ERROR", engineOptions: { threads: 1 },
      initProgressCallback: (report) => reports.push(report) };
    const engine = await plait.CreateWebWorkerMLCEngine({}, ["chat", "embed"], config);
    const ask = (fields) => engine.chat.completions.create({ ...hello, model: "chat", ...fields });
    const fields = { n: 2, logprobs: true, extra_body: { enable_thinking: false } };
    const reply = await ask(fields);
    const plain = await (await start(given.llama)).chat.completions.create({ ...hello, ...fields });
    const message = await engine.getMessage("chat");
    const stats = await engine.runtimeStatsText("chat");
    const grammar = await ask({ response_format: { type: "grammar", grammar: 'root ::= "yes"' } });
    const schema = await ask({ max_tokens: 150,
      response_format: { type: "json_object", schema: JSON.stringify(given.schema) } });
    const chunks = [];
    const long = { max_tokens: null, ignore_eos: true, stream_options: { include_usage: true } };
    for await (const chunk of await ask({ ...long, stream: true })) {
      if (chunks.push(chunk) === 1) engine.interruptGenerate();
    }
    const whole = ask({ max_tokens: null, ignore_eos: true });
    engine.interruptGenerate();
    const embedded = await engine.embeddings.create({ model: "embed", input: ["a", "b"] });
    const errors = [
      await failure(ask({ model: null })),
      await failure(ask({ extra_body: { enable_latency_breakdown: true } })),
      await failure(engine.reload("chat", { conv_template: "x" })),
      await failure(ask({}))];
    const stopped = engine.reload("chat");
    await engine.unload();
    await stopped;
    return { reports, reply, plain, message, stats, grammar, schema, chunks, whole: await whole,
      embedded, errors: errors.map((error) => error.message) };"""
    result = node(script, bert=EMBEDDING_MODELS / "bert", schema=SCHEMA)
    reply, plain = result["reply"], result["plain"]
    assert (reply["object"], reply["model"]) == ("chat.completion", "chat")
    for ours, expected in zip(reply["choices"], plain["choices"], strict=True):
        assert ours["message"]["content"] == expected["message"]["content"]
        assert ours["logprobs"]["content"] == expected["logprobs"]["content"]
        assert ours["finish_reason"] == expected["finish_reason"]
    assert reply["usage"]["total_tokens"] == plain["usage"]["total_tokens"]
    assert reply["usage"]["extra"]["e2e_latency_s"] > 0
    assert result["message"] == reply["choices"][0]["message"]["content"]
    assert result["stats"].startswith("prefill: ")
    assert [report["progress"] for report in result["reports"]].count(1) == 2
    assert result["grammar"]["choices"][0]["message"]["content"] == "yes"
    assert "ok" in json.loads(result["schema"]["choices"][0]["message"]["content"])
    *_, ending, usage = result["chunks"]
    assert ending["choices"][0]["finish_reason"] == "abort"
    assert usage["usage"]["prompt_tokens"] > 0
    assert result["whole"]["choices"][0]["finish_reason"] == "abort"
    assert len(result["embedded"]["data"]) == 2
    causes = ["chat, embed", "enable_latency_breakdown", "conv_template", "No model is loaded"]
    assert all(cause in text for cause, text in zip(causes, result["errors"], strict=True))


def test_a_slow_reader_can_stop_an_answer_that_the_engine_has_finished(node):
    script = """
    const body = { ...hello, ignore_eos: true, stream: true };
    const [engine, controller] = [await start(given.llama), new AbortController()];
    const stream = await engine.chat.completions.create(body, { signal: controller.signal });
    await textOf(engine, { ...hello, ignore_eos: true, max_tokens: 40 });
    controller.abort();

    const mlc = await plait.CreateMLCEngine(given.llama, { engineOptions: { threads: 1 } });
    const chunks = await mlc.chat.completions.create(body);
    await textOf(mlc, { ...hello, ignore_eos: true, max_tokens: 40 });
    await mlc.interruptGenerate();
    const endings = [];
    for await (const { choices } of chunks) endings.push(choices[0].finish_reason);
    return [(await failure(stream.next()))?.name, endings];"""
    assert node(script) == ["AbortError", ["abort"]]


def test_webllms_text_completions_have_logprobs_as_chats_do(node):
    script = """
    const body = { prompt: "Caf\u00e9 \U0001f600", seed: 1, n: 2, max_tokens: 9, ignore_eos: true };
    const plain = await (await start(given.llama)).completions.create({ ...body, logprobs: 2 });
    const mlc = await plait.CreateMLCEngine(given.llama, { engineOptions: { threads: 1 } });
    const reply = await mlc.completion({ ...body, echo: true, logprobs: true, top_logprobs: 2 });
    const without = await mlc.completion({ ...body, logprobs: false });
    return [plain, reply, without].map(({ choices }) => choices);"""
    for plain, ours, without in zip(*node(script), strict=True):
        entries, lists = ours["logprobs"]["content"], plain["logprobs"]
        assert (ours["text"], without["logprobs"]) == ("Caf\u00e9 \U0001f600" + plain["text"], None)
        assert [entry["logprob"] for entry in entries] == lists["token_logprobs"]
        for entry, top in zip(entries, lists["top_logprobs"], strict=True):
            likeliest = sorted(top.values(), reverse=True)[:2]
            assert [each["logprob"] for each in entry["top_logprobs"]] == likeliest
        written = bytes(byte for entry in entries for byte in entry["bytes"])
        assert written.decode(errors="replace") == plain["text"]


def test_a_webllm_id_names_mlcs_repository_and_a_failed_reload_keeps_no_model(node, hub):
    files = [*(FIXTURES / "mlc/llama-q4f16_1").iterdir(), LLAMA / "tokenizer.json"]
    hub.name = "mlc-ai/Tiny-q4f16_1-MLC"
    hub.publish({file.name: file.read_bytes() for file in files})
    script = """
    const engine = new plait.MLCEngine({ engineOptions: { threads: 1, endpoint: given.hub } });
    const ask = () => engine.completion({ prompt: [5, 6], max_tokens: 3, ignore_eos: true });
    const id = "Tiny-q4f16_1-MLC";
    await engine.reload(id);
    const [{ model, usage }, isStored] = [await ask(), await plait.hasModelInCache(id)];
    const { kind } = await failure(engine.reload([id, "./nothing"]));
    return [model, usage.completion_tokens, isStored, kind, (await failure(ask()))?.message];"""
    *results, message = node(script, hub=hub.url, node=NODE)
    assert results == ["Tiny-q4f16_1-MLC", 3, True, "file"]
    assert message.startswith("No model is loaded")


def test_what_cannot_be_read_beside_a_model_is_left_alone(node, tmp_path):
    folder = shutil.copytree(LLAMA, tmp_path / "model")
    (folder / "loop").symlink_to("loop")
    (folder / "lost+found").mkdir(mode=0)
    assert node("return (await start(given.folder)).info.model;", folder=folder) == "model"


def test_a_mac_with_a_full_file_cache_still_has_memory(node):
    script = """
    Object.defineProperty(process, "platform", { value: "darwin" });
    process.availableMemory = () => 50 << 20;
    return (await (await import(given.host)).makeMemory()).memoryBytes;"""
    assert node(script, host=(ROOT / "js/core/host.js").as_uri()) > 500 << 20


def test_a_tool_call_is_the_same_whole_and_from_a_stream(node):
    script = """
    const tools = [{ type: "function", function: { name: "check", parameters: given.schema } }];
    const body = { ...hello, max_tokens: 200, tools, tool_choice: "required",
      parallel_tool_calls: false };
    const engineOptions = { threads: 1, logLevel: "error" };
    const choiceOf = async ({ chat }) => (await chat.completions.create(body)).choices[0];
    const mlc = await plait.CreateMLCEngine(given.llama, { engineOptions });
    return [await choiceOf(await start(given.llama)), await choiceOf(mlc)];"""
    plain, merged = (each["message"]["tool_calls"] for each in node(script, schema=SCHEMA))
    assert [call["function"] for call in merged] == [call["function"] for call in plain]
    assert "ok" in json.loads(merged[0]["function"]["arguments"])


def test_each_format_on_a_static_host_is_the_same_as_on_disk(node, tmp_path):
    for name in ("gguf", "converted-v3", "embeddings"):
        (tmp_path / name).symlink_to(FIXTURES / name)
    shutil.copytree(FIXTURES / "mlc/llama-q4f16_1", tmp_path / "an mlc")
    shutil.copy(LLAMA / "tokenizer.json", tmp_path / "an mlc")
    paths = ["an mlc", "gguf/qwen2-00001-of-00002.gguf", "converted-v3/phi3"]
    paths += ["embeddings/bert", "embeddings/embedding-gemma"]
    script = """
    async function resultOf(model) {
      const engine = await start(model);
      const reply = await (engine.info.generates
        ? engine.completions.create({ prompt: [5, 6, 7], seed: 1, max_tokens: 8 })
        : engine.embeddings.create({ input: "a cat" }));
      await engine.close();
      return reply.choices ?? reply.data;
    }
    const pairs = [];
    for (const path of given.paths) {
      pairs.push([await resultOf(`${given.root}/${path}`), await resultOf(`${given.url}/${path}`)]);
    }
    return pairs;"""
    with StaticHost(tmp_path) as host:
        host.has_ranges, host.is_single_page = False, True
        for local, remote in node(script, paths=paths, root=tmp_path, url=host.url):
            assert local and remote == local


def test_the_token_goes_only_to_the_hub_and_models_can_be_deleted(node, hub, host):
    hub.authorization = "Bearer secret"
    hub.publish({"a-Q8_0.gguf": GGUF.read_bytes(), "a-Q4_0.gguf": b"junk"}, ref="gguf")
    hub.faults["a-Q8_0.gguf"] = ["busy", "drop"]
    script = """
    const [options, name] = [{ endpoint: given.hub, token: "secret" }, "acme/tiny@gguf:Q8_0"];
    const gated = await failure(start("acme/tiny", { endpoint: given.hub }));
    const texts = [await answerOf(`hf://${name}`, options), await answerOf(given.url, options)];
    const listed = await plait.listModels();
    const had = [await plait.hasModel(`hf://${name}`), await plait.deleteModel(name)];
    return { gated, texts, listed, had, has: await plait.hasModel(name) };"""
    result = node(script, hub=hub.url, url=f"{host.url}/a.gguf", node=NODE)
    assert "gated" in result["gated"]["message"]
    assert result["texts"] == [native_text(GGUF)] * 2
    assert [(model["name"], model["isComplete"]) for model in result["listed"]] == [
        ("acme/tiny@gguf:Q8_0", True),
        (f"{host.url}/a.gguf", True),
    ]
    assert (result["had"], result["has"]) == ([True, True], False)
    assert {seen.authorization for seen in hub.seen if seen.server == "storage"} == {None}
    assert {token for *_, token in host.seen} == {None}
    assert "a-Q4_0.gguf" not in hub.downloads()


def test_a_mirror_with_no_listing_serves_a_folder(node, hub):
    hub.lists = False
    text = node("return answerOf('acme/tiny', { endpoint: given.hub });", hub=hub.url, node=NODE)
    assert text == native_text(LLAMA)


@pytest.mark.parametrize("server", ["ranges", "no ranges", "replaced"])
def test_a_download_that_was_cut_goes_on_at_the_next_start(node, host, server):
    url, file = f"{host.url}/a.gguf", host.folder / "a.gguf"
    host.has_ranges, host.may_send = server != "no ranges", lambda _, at: at < PADDED_BYTES // 2
    if server == "replaced":
        shutil.copy(file, host.folder / "b.gguf")
        file.write_bytes(file.read_bytes()[:200_000].ljust(PADDED_BYTES, b"\0"))
        os.utime(file, (0, 0))
    error, [model] = node(
        "return [await failure(start(given.url)), await plait.listModels()];", url=url
    )
    assert (error["kind"], model["isComplete"]) == ("download", False)
    if server == "replaced":
        (host.folder / "b.gguf").replace(file)
    host.seen, host.may_send = [], lambda *_: True
    assert node("return answerOf(given.url);", url=url, node=NODE) == native_text(GGUF)
    assert (int(host.seen[-1][1][6:-1]) >= PADDED_BYTES // 2) == (server != "replaced")


def test_two_engines_download_together_from_a_host_that_tells_no_size(node, host):
    host.has_ranges = host.tells_length = False
    script = "return Promise.all([answerOf(given.url), answerOf(given.url)]);"
    assert node(script, url=f"{host.url}/a.gguf", node=NODE) == [native_text(GGUF)] * 2


def test_what_cannot_load_is_refused_before_the_download_and_leaves_nothing(node, host):
    host.may_send = lambda _, at: at < PADDED_BYTES // 2
    script = """
    const errors = [];
    for (const [model, options] of given.cases) errors.push(await failure(start(model, options)));
    return [errors, await plait.listModels()];"""
    url = f"{host.url}/a.gguf"
    cases = {
        "does_not_fit": (url, {"memory_limit": "1MiB"}),
        "usage": (url, {"no_such_option": 1}),
        "download": (f"{host.url}/nothing/", {}),
        "file": ("./nothing.gguf", {}),
    }
    errors, stored = node(script, cases=list(cases.values()))
    assert ([error["kind"] for error in errors], stored) == (list(cases), [])
