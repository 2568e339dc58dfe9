"""The engine in WebAssembly, in Node, against the native build."""

import gzip
import json
import os
import shutil
import struct

import pytest

from every_fixture import CASES, EMBEDDING_REQUESTS, FIXTURES, TEXT_REQUESTS, answers, arguments_of
from harness import MODELS, Server, run
from wasm import core_folder, in_node

LLAMA = MODELS / "llama"
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "seed": 1, "max_tokens": 40}
# Only the native build calibrates.
WEB_CASES = [case for case in CASES if not case.endswith("q4")]


def as_numbers(value):
    if isinstance(value, dict) and value.get("top_logprobs"):
        # The JSON.parse() of Node 26.10 can misread a key that has an escape, so these are dropped.
        tops = [sorted(map(float, (top or {}).values())) for top in value["top_logprobs"]]
        value = value | {"top_logprobs": tops}
    if isinstance(value, dict):
        return {key: as_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [as_numbers(each) for each in value]
    try:
        return (
            float(value)
            if isinstance(value, str) and value.strip("-+.e0123456789") == ""
            else value
        )
    except ValueError:
        return value


def job_of(case, scratch):
    """The folders to mount, and the options and requests, for a case of every_fixture.py."""
    scratch.mkdir()
    model, *rest = arguments_of(case, scratch)
    folders, options = {}, {"device": "cpu"}
    for flag, value in zip(["--model", *rest[::2]], [model, *rest[1::2]], strict=True):
        name = flag[2:].replace("-", "_")
        if not isinstance(value, str):
            folders[name] = value.parent if value.is_file() else value
            value = f"{name}/{value.name}" if value.is_file() else name
        options[name] = value
    embeds = case.startswith("embeddings/")
    path, requests = (
        ("/v1/embeddings", EMBEDDING_REQUESTS) if embeds else (COMPLETIONS, TEXT_REQUESTS)
    )
    return {
        "case": case,
        "folders": folders,
        "options": options,
        "path": path,
        "requests": requests,
    }


# Each model is planned from afar, and then only the files that the plan names can be read.
RUN_JOBS = """
const core = await plait.createCore({ threads: given.threads, logLevel: "error" });
const results = {};
for (const { case: name, folders, options, path, requests } of given.jobs) {
  const local = {};
  for (const [key, folder] of Object.entries(folders)) {
    local[key] = await plait.folderSources(folder);
    await core.mount(key, remote(local[key]));
  }
  const run = async () => {
    const { files } = await core.plan(options);
    for (const [key, sources] of Object.entries(local)) {
      const needed = Object.entries(sources).filter(([file]) => files.includes(`${key}/${file}`));
      await core.mount(key, { ...remote(sources), ...Object.fromEntries(needed) });
    }
    await core.load(options);
    const one = (body) => ask(core, path, body).then((reply) => reply.choices ?? reply.data);
    const replies = [];
    for (const body of requests) replies.push(given.batched ? one(body) : await one(body));
    return Promise.all(replies);
  };
  results[name] = await run().catch((error) => error.message);
  await core.unload();
}
return results;
"""


@pytest.fixture(scope="module")
def jobs_and_answers(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("cases")
    jobs = [job_of(case, scratch / f"web{at}") for at, case in enumerate(WEB_CASES)]
    expected = {case: answers(run, case, scratch / str(at)) for at, case in enumerate(WEB_CASES)}
    return jobs, as_numbers(expected)


# Relaxed SIMD fuses multiply-adds where the CPU can, and then gives the native bits.
@pytest.mark.parametrize(("threads", "batched"), [(1, False), (2, True)])
def test_every_fixture_gives_the_native_tokens_and_logprobs(jobs_and_answers, threads, batched):
    jobs, expected = jobs_and_answers
    actual = as_numbers(in_node(RUN_JOBS, jobs=jobs, threads=threads, batched=batched))
    different = {
        case: str(actual[case])[:200] for case in WEB_CASES if actual[case] != expected[case]
    }
    assert different == {}


@pytest.mark.skipif(not shutil.which("node"), reason="needs the system's Node")
def test_without_relaxed_simd_batches_and_threads_change_nothing():
    script = """
    const replies = [];
    for (const threads of [1, 2]) {
      const core = await start(given.model, {}, { threads, relaxedSimd: false });
      const one = (body) => ask(core, given.path, body).then((reply) => reply.choices);
      const batch = [];
      for (const body of given.requests) batch.push(threads > 1 ? one(body) : await one(body));
      replies.push(await Promise.all(batch));
      await core.close();
    }
    return replies;"""
    given = {"model": LLAMA, "path": COMPLETIONS, "requests": TEXT_REQUESTS}
    alone, batched = in_node(script, node="node", **given)
    assert alone == batched
    with Server(LLAMA, "--threads", 1) as server:
        native = server.post(COMPLETIONS, TEXT_REQUESTS[0])["choices"][0]["logprobs"]
    echoed = slice(1, len(TEXT_REQUESTS[0]["prompt"]))
    actual = alone[0][0]["logprobs"]["token_logprobs"][echoed]
    assert actual == pytest.approx(native["token_logprobs"][echoed], abs=0.1)


def test_chats_with_streams_schemas_and_tools_are_the_servers():
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2.5]}}, "required": ["a"]}
    schema["additionalProperties"] = False
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    constrained = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    bodies = [HELLO, HELLO | {"response_format": constrained}]
    bodies.append(HELLO | {"tools": [tool], "tool_choice": "required", "max_tokens": 150})
    script = """
    const core = await start(given.model);
    const replies = await Promise.all(given.bodies.map((body) => ask(core, given.path, body)));
    return [replies, await all(core.request(given.path, { ...given.bodies[0], stream: true }))];"""
    replies, chunks = in_node(script, model=LLAMA, path=CHAT, bodies=bodies)

    def content(reply):
        message = reply["choices"][0]["message"]
        return message["content"], [call["function"] for call in message.get("tool_calls") or []]

    with Server(LLAMA, "--threads", 1) as server:
        assert [content(r) for r in replies] == [content(server.post(CHAT, b)) for b in bodies]
    assert content(replies[2])[1]
    streamed = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    assert len(chunks) > 2
    assert streamed == content(replies[0])[0]


def test_an_answer_that_is_aborted_left_or_unloaded_ends_and_frees_its_pages():
    script = """
    const core = await start(given.model);
    const endless = { prompt: "Once", ignore_eos: true, stream: true, n: 2 };
    const controller = new AbortController();
    const aborted = await core.request(given.path, endless, { signal: controller.signal });
    for await (const chunk of await core.request(given.path, endless)) if (chunk) break;
    controller.abort(new Error("Enough."));
    const reason = await failure(all(aborted));
    await ask(core, given.path, { prompt: "Once", max_tokens: 1 });
    const stats = await core.query("/stats");
    const unloaded = await core.request(given.path, endless);
    await core.close();
    return [reason, stats, await failure(all(unloaded)), await failure(core.query("/stats"))];"""
    reason, stats, unloaded, closed = in_node(script, model=LLAMA, path=COMPLETIONS)
    assert reason["message"] == "Enough."
    assert (stats["requests_running"], stats["kv_pages_in_use"]) == (0, 0)
    assert stats["generated_tokens"] < 40
    assert (unloaded["kind"], closed["kind"]) == ("engine", "engine")


def test_errors_keep_their_kind_and_field_and_fail_nothing_else():
    script = """
    const core = await plait.createCore({ threads: 2 });
    const sources = await plait.folderSources(given.model);
    await core.mount("tiny", sources);
    const broken = { size: 9999, read() { throw new Error("The disk is gone."); } };
    await core.mount("broken", { ...sources, "model.safetensors": broken });
    await core.mount("far", remote(sources));
    const load = (options, onProgress) =>
      failure(core.load({ model: "tiny", device: "cpu", ...options }, onProgress));
    const complete = (body) =>
      failure(ask(core, given.path, { prompt: "Once", max_tokens: 1, ...body }));
    return {
      early: await complete({}),
      option: await load({ quantisation: "q8" }),
      folder: await load({ prefix_cache_dir: "cache" }),
      small: await load({ memory_limit: "1.5MiB" }),
      broken: await load({ model: "broken" }),
      far: await load({ model: "far" }),
      escape: await failure(core.mount("a", { "../b": broken })),
      stopped: await load({}, () => { throw new Error("Enough."); }),
      loaded: await load({}),
      field: await complete({ top_p: 7 }),
      long: await complete({ prompt: Array(100000).fill(5) }),
      // The estimate of its memory is 4 GiB and a little.
      wide: await complete({ prompt: Array(32).fill([5]), best_of: 512, max_tokens: 16000 }),
      served: await complete({}),
    };"""
    errors = in_node(script, model=LLAMA, path=COMPLETIONS)
    assert errors.pop("stopped") == {"message": "Enough."}
    assert {name: error and error["kind"] for name, error in errors.items()} == {
        **dict.fromkeys(["early", "option", "folder", "escape"], "usage"),
        **dict.fromkeys(["field", "long", "wide"], "request"),
        **dict.fromkeys(["broken", "far"], "file"),
        **dict.fromkeys(["loaded", "served"]),
        "small": "does_not_fit",
    }
    assert errors["broken"]["message"] == "Cannot read broken/model.safetensors: The disk is gone."
    assert "of memory" in errors["wide"]["message"]
    assert errors["field"]["field"] == "top_p"
    assert errors["long"]["code"] == "context_length_exceeded"


def with_gap(folder, gap):
    """A copy of the model whose tensors start after a hole in their file."""
    file = shutil.copytree(LLAMA, folder) / "model.safetensors"
    content = file.read_bytes()
    data_start = 8 + struct.unpack("<Q", content[:8])[0]
    header = json.loads(content[8:data_start])
    for entry in header.values():
        if "data_offsets" in entry:
            entry["data_offsets"] = [offset + gap for offset in entry["data_offsets"]]
    text = json.dumps(header).encode()
    with file.open("wb") as out:
        out.write(struct.pack("<Q", len(text)) + text)
        out.seek(gap, os.SEEK_CUR)
        out.write(content[data_start:])
    return folder


def test_a_file_over_4_gib_is_planned_from_its_header_and_read_at_the_right_offsets(tmp_path):
    script = """
    const [plain, gapped] = [await start(given.plain), await start(given.gapped)];
    const asked = [];
    await plain.mount("far", remote(await plait.folderSources(given.gapped), asked));
    const { files } = await plain.plan({ model: "far", device: "cpu" });
    const text = async (core) => (await ask(core, given.path, given.body)).choices;
    return [await text(plain), await text(gapped), files, asked];"""
    given = {"plain": LLAMA, "gapped": with_gap(tmp_path / "gapped", 5 << 30)}
    plain, gapped, files, asked = in_node(script, path=CHAT, body=HELLO, **given)
    assert plain == gapped
    assert {"far/config.json", "far/model.safetensors", "far/tokenizer.json"} <= set(files)
    assert [each for each in asked if each[0] == "model.safetensors"] == [
        ["model.safetensors", 0, 1 << 20]
    ]


@pytest.mark.parametrize(
    "options",
    [{}, {"max_total_sequence_length": 1 << 22, "prefill_chunk_size": 1 << 18}],
)
def test_a_model_too_large_for_32_bits_is_refused_with_the_native_figures(tmp_path, options):
    config = json.loads((LLAMA / "config.json").read_text())
    config |= {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
    config |= {"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 128}
    (tmp_path / "config.json").write_text(json.dumps(config | {"vocab_size": 262144}))
    options = options | {"quantization": "f32", "device": "cpu", "threads": 1}
    script = """
    const core = await plait.createCore({ threads: 1 });
    await mount(core, "large", given.folder);
    return failure(core.plan({ model: "large", ...given.options }));"""
    error = in_node(script, folder=tmp_path, options=options)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    native = run("plan", tmp_path, *flags, "--memory-limit=4GiB").stderr

    def terms(message):
        lines = [line.split() for line in message.splitlines()]
        return [line[:4] for line in lines if line[:1] in (["KV"], ["buffers"])] + [
            line[:3] for line in lines if line[:1] == ["weights"]
        ]

    assert error["kind"] == "does_not_fit"
    assert len(terms(native)) == 3
    assert terms(error["message"]) == terms(native)


def test_a_plan_that_fills_the_memory_loads_again_and_again_in_the_same_space():
    script = """
    const core = await plait.createCore({ threads: 2, memoryBytes: 256 * 2 ** 20 });
    await mount(core, "tiny", given.model);
    const options = { model: "tiny", device: "cpu" };
    let tokens = 0;
    for (let step = 2 ** 20; step >= 256; step /= 2) {
      const larger = { ...options, max_total_sequence_length: tokens + step };
      if (!(await failure(core.plan(larger)))) tokens += step;
    }
    const sizes = [];
    for (let round = 0; round < 12; round++) {
      await core.load({ ...options, max_total_sequence_length: round % 2 ? tokens - 4096 : null });
      await ask(core, given.path, given.body);
      await core.unload();
      sizes.push([core.heapBytes, (await core.plan(options)).budget_bytes]);
    }
    return sizes;"""
    sizes = in_node(script, model=LLAMA, path=CHAT, body=HELLO)
    assert sizes[1][0] > 100 << 20
    assert sizes[-1][0] == sizes[1][0]
    assert sizes[1][1] - sizes[-1][1] < 16 << 10


def test_nesting_at_and_past_the_parsers_limits_overflows_no_stack():
    def nested(depth, wrap, value):
        for _ in range(depth):
            value = wrap(value)
        return value

    macro = "{% macro f(n) %}{% if n %}{% for x in [1] %}{{ f(n - 1) }}{% endfor %}{% endif %}"
    templates = [macro + "{% endmacro %}{{ f(" + str(depth) + ") }}" for depth in (50, 100000)]
    templates += ["{{ " + "(" * depth + "1" + ")" * depth + " }}" for depth in (30, 95, 5000)]
    templates += ["{{ 1" + " + 1" * depth + " }}" for depth in (390, 5000)]
    templates = [each + "{{ messages[0].content }}" for each in templates]
    schemas = [nested(n, lambda s: {"type": "array", "items": s}, {}) for n in (30, 120, 400)]
    schemas += [{"type": "string", "pattern": "(" * n + "a" + ")" * n} for n in (60, 5000)]
    chain = {f"d{at}": {"anyOf": [{"$ref": f"#/$defs/d{at + 1}"}]} for at in range(3000)}
    schemas.append({"$ref": "#/$defs/d0", "$defs": chain | {"d3000": {"type": "null"}}})
    script = """
    const core = await start(given.model);
    const errors = [];
    for (const schema of given.schemas) {
      const response_format = { type: "json_schema", json_schema: { name: "s", schema } };
      errors.push(await failure(ask(core, given.path, { ...given.body, response_format })));
    }
    for (const chat_template of given.templates) {
      await core.unload();
      const loading = core.load({ model: "tiny", device: "cpu", chat_template });
      errors.push(await failure(loading.then(() => ask(core, given.path, given.body))));
    }
    return errors;"""
    given = {"model": LLAMA, "path": CHAT, "body": HELLO | {"max_tokens": 2}}
    errors = in_node(script, schemas=schemas, templates=templates, **given)
    assert [error for error in errors if error and error["kind"] == "engine"] == []
    assert (errors[0], errors[len(schemas)]) == (None, None)
    assert errors[2]
    assert errors[len(schemas) + 1]


def test_rounding_without_calibration_is_announced_and_reports_progress():
    script = """
    const [logs, steps] = [[], []];
    const core = await plait.createCore({ threads: 1, onLog: (...entry) => logs.push(entry) });
    await mount(core, "tiny", given.model);
    const options = { model: "tiny", device: "cpu", quantization: "q4" };
    const plan = await core.load(options, (...step) => steps.push(step));
    return [logs, steps, plan, await ask(core, given.path, given.body)];"""
    logs, steps, plan, reply = in_node(script, model=LLAMA, path=CHAT, body=HELLO)
    assert [level for level, text in logs if "without calibration" in text] == ["warning"]
    assert steps == sorted(steps)
    assert steps[-1][0] == steps[-1][1] <= plan["weights_bytes"]
    assert (plan["quantization"], reply["usage"]["completion_tokens"] > 0) == ("q4", True)


def test_names_and_gguf_files_are_chosen_by_the_hubs_rules():
    script = """
    const core = await plait.createCore({ threads: 1 });
    const files = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "mmproj-Q8_0.gguf"];
    return [
      await core.parseName("https://huggingface.co/org/m/tree/v2"),
      await core.parseName("https://example.com/m.gguf"),
      await core.chooseGguf("org/m", files),
      await core.chooseGguf("hf.co/org/m:q8_0", files),
      await core.chooseGguf("org/m", [...files, "model.safetensors"]),
      (await failure(core.chooseGguf("org/m:Q2_K", files))).message,
    ];"""
    *chosen, refusal = in_node(script)
    name = {"name": "org/m@v2", "repository": "org/m", "revision": "v2"}
    assert chosen == [name, None, "m-Q4_K_M.gguf", "m-Q8_0.gguf", None]
    assert "Q8_0" in refusal


def test_a_reranker_scores_as_the_servers_does():
    model, body = FIXTURES / "rerankers/bert", {"query": "a b", "documents": ["c", "a b d"]}
    script = "return ask(await start(given.model), '/v1/rerank', given.body);"
    with Server(model, "--threads", 1) as server:
        expected = server.post("/v1/rerank", body)["results"]
    assert in_node(script, model=model, body=body)["results"] == expected


@pytest.mark.parametrize("module", ["engine.wasm", "engine_relaxed.wasm"])
def test_the_download_is_under_2_mb(module):
    files = [core_folder() / module, *core_folder().glob("*.js")]
    assert sum(len(gzip.compress(file.read_bytes())) for file in files) < 2_000_000
