"""GPT-2 and SmolLM2 in one server, under a limit that holds only one."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness import Server, wait_until

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIB = 1 << 20
LIMIT = 256 * MIB
REQUESTS = [(model, seed) for seed in range(6) for model in (GPT2, SMOLLM)]


def answer(server, model, seed):
    prompt = f"Story {seed}. " + "Once upon a time there was a little robot. " * (1 + 4 * seed)
    return server.complete(prompt, model=model, max_tokens=12, seed=seed, logprobs=2)["choices"]


def test_they_take_turns_within_the_limit_and_each_answers_as_alone(tmp_path):
    # The first start converts both, and that must stay within the limit too.
    options = {"env": os.environ | {"PLAIT_CACHE": str(tmp_path)}}
    with Server(GPT2, SMOLLM, "--memory-limit", LIMIT, **options) as both:

        def client(number):
            mine = REQUESTS[number::3]  # Each client alternates between the models.
            return {request: answer(both, *request) for request in mine}

        with ThreadPoolExecutor(3) as clients:
            answers = {k: v for part in clients.map(client, range(3)) for k, v in part.items()}
        contexts = {model.id: model.max_model_len for model in both.client.models.list()}
        loads = [both.metrics(model)["model_loads_total"] for model in (GPT2, SMOLLM)]
        [last] = both.loaded_models()
        both.post("/api/generate", {"model": last, "keep_alive": 0})
        wait_until(lambda: both.memory_bytes("VmRSS") < 48 * MIB)
        peak, rest = both.memory_bytes("VmHWM"), both.memory_bytes("VmRSS")

    print(f"{loads} loads, peak {peak / MIB:.1f} MiB, {rest / MIB:.1f} MiB once unloaded")
    assert min(loads) >= 2
    assert peak <= LIMIT
    for model in (GPT2, SMOLLM):
        with Server(model, "--memory-limit", LIMIT, **options) as alone:
            assert alone.client.models.list().data[0].max_model_len == contexts[model]
            for request in (each for each in REQUESTS if each[0] == model):
                assert answer(alone, *request) == answers[request]
