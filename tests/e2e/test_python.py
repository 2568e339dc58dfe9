"""The Python package. Its answers are checked against the server's, and OpenAI's types."""

import asyncio
import dataclasses
import gc
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import plait
from harness import EMBEDDING_MODELS, MODELS, ROOT, Server, run, wait_until
from mock_hub import MODEL, MockHub

LLAMA = MODELS / "llama"
STORY = "Once upon a time"
MESSAGES = [{"role": "user", "content": STORY}]
SAMPLED = {"max_tokens": 12, "seed": 3, "n": 2, "ignore_eos": True}
ENDLESS = {"prompt": STORY, "ignore_eos": True, "n": 8}  # This is minutes of work.


@pytest.fixture(scope="module")
def engine():
    with plait.Engine(LLAMA, threads=1, embedding_model=EMBEDDING_MODELS / "bert") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def async_engine():
    with plait.AsyncEngine(LLAMA, threads=1) as loaded:
        yield loaded


@pytest.fixture
def stepped():
    with plait.StepEngine(LLAMA, threads=1) as loaded:
        yield loaded


def texts(reply):
    return [choice.text for choice in reply.choices]


def served(server, prompt=STORY, **fields):
    return [choice["text"] for choice in server.complete(prompt, **fields)["choices"]]


def is_idle(metrics):
    return not any(metrics[n] for n in ("requests_running", "requests_waiting", "kv_pages_in_use"))


def test_replies_are_the_servers_and_have_openais_types(engine, server):
    fields = {"messages": MESSAGES, "logprobs": True, "top_logprobs": 2, **SAMPLED}
    dumped = engine.chat.completions.create(**fields).model_dump(exclude_unset=True)
    assert dumped["choices"] == server.post("/v1/chat/completions", fields)["choices"]
    assert openai.types.chat.ChatCompletion.model_validate(dumped).usage.completion_tokens == 24

    fields = {"prompt": [STORY, "a"], "logprobs": 1, "echo": True, "logit_bias": {5: 3}, **SAMPLED}
    dumped = engine.completions.create(**fields).model_dump()
    assert dumped["choices"] == server.complete(**fields)["choices"]


def test_every_front_end_gives_one_bos_though_the_template_and_the_tokenizer_both_add_it(tmp_path):
    shutil.copytree(LLAMA, tmp_path, dirs_exist_ok=True)
    bos, text = {"id": "<|endoftext|>", "type_id": 0}, {"id": "A", "type_id": 0}
    tokenizer = json.loads((LLAMA / "tokenizer.json").read_text())
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": bos}, {"Sequence": text}],
        "pair": [],
        "special_tokens": {bos["id"]: {"id": bos["id"], "ids": [0], "tokens": [bos["id"]]}},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"bos_token": bos["id"]}))
    (tmp_path / "chat_template.jinja").write_text("{{ bos_token }}{{ messages[0].content }}")
    # transformers tokenizes a rendered template with add_special_tokens=False.
    ids = [0, *(tokenizer["model"]["vocab"][letter] for letter in "XQZ")]

    settings = {"max_tokens": 12, "seed": 3, "ignore_eos": True}
    messages = [{"role": "user", "content": "XQZ"}]
    with Server(tmp_path, "--threads", 1) as server:
        assert server.post("/tokenize", {"prompt": "XQZ"})["tokens"] == ids
        assert server.post("/tokenize", {"messages": messages})["tokens"] == ids
        [expected] = served(server, ids, **settings)
        assert [expected] != served(server, [0, *ids], **settings)
        reply = server.post("/v1/chat/completions", {"messages": messages, **settings})
    assert reply["choices"][0]["message"]["content"] == expected

    with plait.Engine(tmp_path, threads=1) as engine:
        reply = engine.chat.completions.create(messages=messages, **settings)
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == (expected, len(ids))

    flags = ["--max-tokens", 12, "--seed", 3, "--ignore-eos", "--threads", 1]
    assert run("chat", tmp_path, *flags, stdin=b"XQZ").stdout == expected + "\n"
    assert run("generate", tmp_path, "--prompt", "XQZ", *flags).stdout == expected


def test_a_stream_adds_up_to_the_whole_reply(engine):
    whole = engine.chat.completions.create(messages=MESSAGES, **SAMPLED)
    *chunks, last = engine.chat.completions.create(
        messages=MESSAGES, stream=True, stream_options={"include_usage": True}, **SAMPLED
    )
    joined = ["", ""]
    for chunk in chunks:
        openai.types.chat.ChatCompletionChunk.model_validate(chunk.model_dump())
        joined[chunk.choices[0].index] += chunk.choices[0].delta.content
    assert joined == [choice.message.content for choice in whole.choices]
    assert (last.choices, last.usage.total_tokens) == ([], whole.usage.total_tokens)


def test_a_forced_call_can_be_read_and_sent_back(engine):
    parameters = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    parameters["additionalProperties"] = False
    tools = [{"type": "function", "function": {"name": "switch", "parameters": parameters}}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": 1}
    message = engine.chat.completions.create(messages=MESSAGES, **fields).choices[0].message
    [call] = message.tool_calls
    assert call.function.parsed_arguments in ({"on": True}, {"on": False})

    chunks = engine.chat.completions.create(messages=MESSAGES, stream=True, **fields)
    parts = [part.function for c in chunks for part in c.choices[0].delta.tool_calls or []]
    assert "".join(part.arguments or "" for part in parts) == call.function.arguments

    history = [*MESSAGES, message, {"role": "tool", "tool_call_id": call.id, "content": "done"}]
    assert engine.chat.completions.create(messages=history, max_tokens=1).choices


def test_embeddings_are_those_of_the_model_alone(engine):
    reply = engine.embeddings.create(input=["a", STORY])
    openai.types.CreateEmbeddingResponse.model_validate(reply.model_dump())
    with plait.Engine(EMBEDDING_MODELS / "bert", threads=1) as alone:
        assert alone.embeddings.create(input=STORY).data[0].embedding == reply.data[1].embedding


def test_a_bad_request_names_its_field_and_spares_the_others(engine, server):
    stream = engine.completions.create(prompt=STORY, stream=True, **SAMPLED | {"n": 1})
    with pytest.raises(plait.RequestError, match="temperature") as caught:
        engine.completions.create(prompt=STORY, temperature=-1, stream=True)
    assert caught.value.field == "temperature"
    with pytest.raises(TypeError, match="max_token"):
        engine.completions.create(prompt=STORY, max_token=1)
    assert ["".join(texts(c)[0] for c in stream)] == served(server, **SAMPLED | {"n": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_num_sequence": 0}, "max-num-sequence"),
        ({"thread": 1}, "no engine option"),
        ({"quantization": "q7"}, "q7"),
        ({"mode": "server", "engine_config": plait.EngineConfig(mode="local")}, "only one"),
    ],
)
def test_bad_options_are_usage_errors(options, message):
    with pytest.raises(plait.UsageError, match=message):
        plait.Engine(LLAMA, **options)


def test_engine_config_has_every_option_of_the_table():
    message = run("plan", LLAMA, "--overrides", "unknown=1").stderr
    names = re.search(r"The options are (.*)\.", message)[1].split(", ")
    assert set(names) <= {field.name for field in dataclasses.fields(plait.EngineConfig)}


def test_threads_share_an_engine_and_two_engines_do_not_disturb_each_other(engine, server):
    def ask(which, seed):
        return texts(which.completions.create(prompt=STORY, **SAMPLED | {"seed": seed}))

    expected = [served(server, **SAMPLED | {"seed": seed}) for seed in range(6)]
    other = plait.Engine(MODELS / "qwen2", threads=1)
    busy = other.completions.create(stream=True, **ENDLESS)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, [engine] * 6, range(6))) == expected
    other.close()
    with pytest.raises(plait.Error, match="closed"):
        list(busy)
    with pytest.raises(plait.EngineFailure, match="closed"):
        ask(other, 0)
    assert ask(engine, 0) == expected[0]


@pytest.mark.parametrize("how", ["drop", "close", "abort", "reset"])
def test_a_stream_that_is_given_up_stops_its_work(engine, how):
    stream = engine.completions.create(stream=True, **ENDLESS)
    chunk = next(stream)
    assert not is_idle(engine.metrics())
    if how == "drop":
        del stream
    else:
        {"close": stream.close, "abort": lambda: engine.abort(chunk.id), "reset": engine.reset}[
            how
        ]()
        assert list(stream) == []
    wait_until(lambda: is_idle(engine.metrics()), seconds=20)


def test_a_waiting_call_releases_the_gil_and_can_be_aborted(engine):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(engine.completions.create, request_id="mine", **ENDLESS)
        wait_until(lambda: engine.metrics()["requests_running"])
        engine.abort("mine")
        assert "aborted" in str(waiting.exception())
    wait_until(lambda: is_idle(engine.metrics()), seconds=20)


def test_a_slow_reader_gets_fewer_chunks_and_all_the_text(engine):
    fields = {"prompt": STORY, **SAMPLED, "n": 8, "max_tokens": 100, "logprobs": 5}
    before = engine.metrics()["generated_tokens"]
    stream = engine.completions.create(stream=True, **fields)
    wait_until(lambda: engine.metrics()["generated_tokens"] == before + 800)
    choices = [chunk.choices[0] for chunk in stream]
    assert len(choices) < 400
    joined = ["".join(c.text for c in choices if c.index == index) for index in range(8)]
    assert joined == texts(engine.completions.create(**fields))


def test_reset_forgets_prefixes_and_totals(engine):
    def cached_tokens():
        reply = engine.completions.create(prompt=[7] * 40, max_tokens=1)
        return reply.usage.prompt_tokens_details.cached_tokens

    cached_tokens()
    assert cached_tokens() > 0
    engine.reset()
    assert cached_tokens() == 0
    assert engine.metrics()["prompt_tokens"] == 40


@pytest.mark.parametrize("kind", [plait.Engine, plait.AsyncEngine, plait.StepEngine])
def test_dropping_an_engine_ends_its_threads_without_the_collector(kind):
    before = set(os.listdir("/proc/self/task"))
    gc.disable()
    try:
        dropped = kind(LLAMA, threads=2)
        assert set(os.listdir("/proc/self/task")) - before
        del dropped
        wait_until(lambda: set(os.listdir("/proc/self/task")) <= before, seconds=20)
    finally:
        gc.enable()


def test_a_stream_keeps_its_engine_alive(server):
    fields = SAMPLED | {"n": 1}
    stream = plait.Engine(LLAMA, threads=1).completions.create(prompt=STORY, stream=True, **fields)
    assert ["".join(texts(chunk)[0] for chunk in stream)] == served(server, **fields)


def test_many_tasks_get_their_own_answers(async_engine, server):
    async def ask(seed):
        fields = {"prompt": STORY, "max_tokens": 6, "seed": seed}
        if seed % 2:
            return texts(await async_engine.completions.create(**fields))
        stream = await async_engine.completions.create(stream=True, **fields)
        return ["".join([texts(chunk)[0] async for chunk in stream])]

    async def ask_all():
        return await asyncio.gather(*map(ask, range(40)))

    assert asyncio.run(ask_all()) == [served(server, max_tokens=6, seed=s) for s in range(40)]


@pytest.mark.parametrize("how", ["cancel at once", "cancel", "abort", "drop"])
def test_a_task_that_is_given_up_stops_its_work(async_engine, how):
    async def until(is_wanted):
        while is_idle(await async_engine.metrics()) != is_wanted:
            await asyncio.sleep(0.01)

    async def give_up():
        create = async_engine.completions.create
        if how == "drop":
            async for _ in await create(stream=True, **ENDLESS):
                break
        else:
            task = asyncio.create_task(create(request_id="mine", **ENDLESS))
            await (asyncio.sleep(0) if how == "cancel at once" else until(False))
            await async_engine.abort("mine") if how == "abort" else task.cancel()
            with pytest.raises(plait.Error if how == "abort" else asyncio.CancelledError):
                await task
        await asyncio.get_running_loop().shutdown_default_executor()
        await until(True)

    asyncio.run(asyncio.wait_for(give_up(), 20))


def test_generate_takes_every_form_of_prompt(stepped, server):
    config = plait.GenerationConfig(**SAMPLED)
    expected = served(server, **SAMPLED)
    tokens = stepped.tokenizer.encode(STORY, add_special_tokens=True)
    assert stepped.generate(STORY, config) == ([expected], [None])
    assert stepped.generate(tokens, config)[0] == [expected]
    parts = [plait.TokenData(tokens[:2]), plait.TokenData(tokens[2:])]
    prompts = [STORY, tokens, [plait.TextData(STORY)], parts]
    assert stepped.generate(prompts, [config] * 4)[0] == [expected] * 4
    assert stepped.generate([], config) == ([], [])

    with pytest.raises(plait.RequestError, match="top_p"):
        stepped.generate([STORY, STORY], [config, plait.GenerationConfig(top_p=7)])
    assert not stepped.has_work()


def test_mlcs_options_are_never_ignored_in_silence():
    config = plait.EngineConfig(
        max_history_size=2,
        kv_cache_page_size=16,
        pipeline_parallel_stages=2,
        attention_sink_size=-1,
    )
    with pytest.warns(UserWarning) as heard:
        plait.StepEngine(MODELS / "llama", engine_config=config, threads=1).close()
    assert [str(each.message) for each in heard] == [
        "max_history_size=2 has no effect in plait.",
        "pipeline_parallel_stages=2 has no effect in plait.",
    ]


def test_generate_takes_mlcs_fields(stepped, server):
    config = plait.GenerationConfig(
        max_tokens=8, seed=1, logprobs=True, top_logprobs=2, debug_config={"ignore_eos": True}
    )
    [[text]], [[entries]] = stepped.generate(STORY, config)
    [choice] = server.complete(STORY, max_tokens=8, seed=1, logprobs=2, ignore_eos=True)["choices"]
    assert [json.loads(e)["logprob"] for e in entries] == choice["logprobs"]["token_logprobs"]
    config.stop_strs = [text[-1]]
    assert stepped.generate(STORY, config)[0] == [[text.split(text[-1])[0]]]

    shape = plait.ResponseFormat(type="json_object", schema='{"enum": [[1], [2]]}')
    [[text]], _ = stepped.generate(STORY, plait.GenerationConfig(response_format=shape))
    assert json.loads(text) in ([1], [2])


def test_steps_give_each_request_its_own_end(stepped, server):
    heard = []
    stepped.set_request_stream_callback(heard.extend)
    stepped.add_request(plait.Request("kept", STORY, plait.GenerationConfig(**SAMPLED)))
    stepped.add_request(plait.Request("aborted", STORY, plait.GenerationConfig(ignore_eos=True)))
    with pytest.raises(plait.RequestError, match="in use"):
        stepped.add_request(plait.Request("kept", STORY))
    assert stepped.step() == heard != []
    stepped.abort_request("aborted")
    stepped.abort_request("unknown")
    stepped.generate("a", plait.GenerationConfig(max_tokens=2))
    while stepped.has_work():
        stepped.step()

    def gained(request_id, index, field):
        return [getattr(o.samples[index], field) for o in heard if o.request_id == request_id]

    assert {output.request_id for output in heard} == {"kept", "aborted"}
    assert ["".join(gained("kept", i, "delta_text")) for i in (0, 1)] == served(server, **SAMPLED)
    assert list(filter(None, gained("kept", 1, "finish_reason"))) == ["length"]
    assert gained("aborted", 0, "finish_reason")[-1] == "abort"
    usage = json.loads(gained("kept", 0, "request_final_usage_json_str")[-1])
    assert usage["completion_tokens"] == 24
    assert is_idle(stepped.metrics())


def start_script(code, **environment):
    prelude = (
        f"import plait\nplait.set_log_level('error')\nM, ENDLESS = {str(LLAMA)!r}, {ENDLESS}\n"
    )
    return subprocess.Popen(
        [sys.executable, "-Wignore", "-c", prelude + code],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def end_of(script):
    try:
        return (*script.communicate(timeout=30), script.returncode)
    finally:
        script.kill()


def test_a_script_and_its_fork_may_end_with_everything_running():
    script = start_script("""
import asyncio, os, sys, threading, time
kinds = plait.Engine, plait.AsyncEngine, plait.StepEngine
engine, waiting, stepped = (kind(M, threads=2) for kind in kinds)
stream = engine.completions.create(stream=True, **ENDLESS)
next(stream)
if os.fork() == 0:
    try:
        next(stream)
    except plait.Error as error:
        print(error)
    del engine, stream
    sys.exit()
assert os.wait()[1] == 0
for work in (
    lambda: list(stream),
    lambda: asyncio.run(waiting.completions.create(**ENDLESS)),
    lambda: stepped.generate("a", plait.GenerationConfig(ignore_eos=True, n=8)),
):
    threading.Thread(target=work, daemon=True).start()
while not all(m["requests_running"] for m in (asyncio.run(waiting.metrics()), stepped.metrics())):
    time.sleep(0.01)
""")
    printed, errors, status = end_of(script)
    assert (errors, status) == ("", 0)
    assert "after a fork" in printed


def test_ctrl_c_cancels_a_request_and_leaves_the_engine_usable():
    script = start_script("""
import os, signal, threading, time
def interrupt(engine):
    while not engine.metrics()["requests_running"]:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
engine, stepped = plait.Engine(M, threads=1), plait.StepEngine(M, threads=1)
for which, work in (
    (engine, lambda: engine.completions.create(**ENDLESS)),
    (stepped, lambda: stepped.generate("a", plait.GenerationConfig(ignore_eos=True, n=8))),
):
    try:
        threading.Thread(target=interrupt, args=[which]).start()
        work()
    except KeyboardInterrupt as error:
        kept = error
engine.completions.create(prompt="a", max_tokens=1)
stepped.generate("a", plait.GenerationConfig(max_tokens=1))
print(engine.metrics()["requests_running"], stepped.metrics()["requests_running"])
""")
    assert end_of(script) == ("0 0\n", "", 0)


def test_ctrl_c_ends_a_download(tmp_path):
    asked, released = threading.Event(), threading.Event()

    class Stalling(dict):
        def get(self, file):
            if file == "model.safetensors":
                asked.set()
                released.wait(60)

    hub = MockHub({path.name: path.read_bytes() for path in LLAMA.iterdir()})
    hub.faults = Stalling()
    code = f"""
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    plait.Engine({MODEL!r})
except KeyboardInterrupt:
    print("interrupted", flush=True)
for thread in set(threading.enumerate()) - {{threading.main_thread()}}:
    thread.join()
"""
    settings = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    script = start_script(code, **settings, HF_HOME=str(tmp_path), HF_TOKEN="", no_proxy="*")
    try:
        assert asked.wait(30)
        script.send_signal(signal.SIGINT)
        assert script.stdout.readline() == "interrupted\n"  # While the hub is still silent.
        released.set()
        assert end_of(script) == ("", "", 0)
        assert list(tmp_path.rglob("config.json"))
        assert not list(tmp_path.rglob("model.safetensors"))
    finally:
        released.set()
        script.kill()
        hub.close()


def test_calls_that_fit_in_memory_only_one_at_a_time_all_end():
    def complete(tag):
        costly = {"guided_regex": f"(a|b)*a(a|b){{12}}($|b)c?{tag}"}
        return tight.completions.create(prompt="a", max_tokens=1, extra_body=costly)

    with (
        plait.Engine(LLAMA, threads=1, memory_limit=100 << 20) as tight,
        ThreadPoolExecutor(24) as callers,
    ):
        replies = list(callers.map(complete, range(24)))
    assert [reply.usage.completion_tokens for reply in replies] == [1] * 24
