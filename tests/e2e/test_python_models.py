"""Several models in the Python package, and MLC's classes that serve them."""

import asyncio
import json
import math
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import plait
from harness import EMBEDDING_MODELS, MODELS, run, wait_until
from plait.serve import PopenServer
from plait.serve.embedding_engine import AsyncEmbeddingEngine

LLAMA, QWEN, BERT = str(MODELS / "llama"), str(MODELS / "qwen3"), EMBEDDING_MODELS / "bert"
SHORT = {"prompt": "Hello", "max_tokens": 6, "seed": 1}
ENDLESS = {"model": LLAMA, "prompt": "a", "n": 8, "ignore_eos": True, "stream": True}


def text_of(client, **fields):
    return client.completions.create(**SHORT, **fields).choices[0].text


def test_engines_share_one_pool_of_threads():
    def count_threads():
        return len(os.listdir("/proc/self/task"))

    with plait.Engine(LLAMA, threads=13):
        before = count_threads()
        with plait.Engine(QWEN, threads=13):
            wait_until(lambda: count_threads() < before + 6, seconds=10)


@pytest.fixture(scope="module")
def tight():
    flags = ("--max-total-sequence-length", 100_000, "--threads", 1, "--json")
    limit = max(json.loads(run("plan", m, *flags).stdout)["total_bytes"] for m in (LLAMA, QWEN))
    return {"max_total_sequence_length": 100_000, "threads": 1, "memory_limit": limit}


def test_one_engines_models_take_turns_and_closing_it_ends_the_wait(server, tight):
    with plait.Engine([QWEN, LLAMA], **tight) as engine, ThreadPoolExecutor(1) as pool:
        assert text_of(engine, model=LLAMA) == text_of(server.client, model="any")
        assert [model["is_loaded"] for model in engine.models()] == [False, True]
        with pytest.raises(plait.RequestError, match="not found"):
            text_of(engine, model="other")

        with engine.completions.create(**ENDLESS):
            wait_until(lambda: engine.metrics()["requests_running"])
            waiting = pool.submit(text_of, engine, model=QWEN)
            wait_until(lambda: engine.metrics()["requests_waiting"])
            engine.close()
            assert isinstance(waiting.exception(60), plait.EngineFailure)


def test_ctrl_c_ends_the_wait_for_a_model(tight):
    def interrupt():
        wait_until(lambda: engine.metrics()["requests_waiting"])
        os.kill(os.getpid(), signal.SIGINT)

    with plait.Engine([LLAMA, QWEN], **tight) as engine, engine.completions.create(**ENDLESS):
        wait_until(lambda: engine.metrics()["requests_running"])
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            text_of(engine, model=QWEN)
        signal.signal(signal.SIGINT, usual)
        assert engine.metrics()["requests_running"] == 1


def test_requests_that_wait_for_a_model_take_none_of_asyncios_threads(tight):
    async def count_reaches(engine, gauge, count):
        while (await engine.metrics())[gauge] < count:
            await asyncio.sleep(0.01)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with plait.AsyncEngine([LLAMA, QWEN], **tight) as engine:
            async with await engine.completions.create(**ENDLESS):
                await count_reaches(engine, "requests_running", 1)
                asked = [engine.completions.create(model=QWEN, **SHORT) for _ in range(3)]
                replies = asyncio.gather(*asked)
                await asyncio.wait_for(count_reaches(engine, "requests_waiting", 3), 60)
            assert len({reply.choices[0].text for reply in await replies}) == 1

    asyncio.run(main())


def test_popen_server_serves_with_its_config_and_reports_a_failed_start(server):
    config = plait.EngineConfig(threads=1, context_window_size=128, enable_thinking=False)
    with PopenServer(LLAMA, model_lib="unused.so", engine_config=config, port=0) as started:
        http = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(base_url=started.openai_v1_base_url, api_key="-", http_client=http)
        assert [model.max_model_len for model in client.models.list()] == [128]
        assert text_of(client, model=LLAMA) == text_of(server.client, model="any")
        with pytest.raises(plait.Error, match="Cannot listen"):
            PopenServer(LLAMA, port=started.port).start()
    with client, pytest.raises(openai.APIConnectionError):
        client.with_options(max_retries=0).models.list()


def test_async_embedding_engine_gives_unit_vectors_and_cuts_long_inputs():
    with AsyncEmbeddingEngine(BERT, "unused.so", threads=1) as engine, plait.Engine(BERT) as plain:
        vectors, tokens = engine.embed(["a b", "a " * 1000])
        reply = plain.embeddings.create(input="a b")
        raw = reply.data[0].embedding
        assert vectors[0] == pytest.approx([value / math.hypot(*raw) for value in raw])
        assert (tokens, engine.model_type) == (reply.usage.prompt_tokens + 300, "encoder")
        assert asyncio.run(engine.async_embed(["a b"]))[0] == vectors[:1]
    with pytest.raises(plait.UsageError, match="pools by"):
        AsyncEmbeddingEngine(BERT, pooling_strategy="last")
