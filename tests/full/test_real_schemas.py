"""A small real model, with no help but the grammar, on the public JSON schemas."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest

from harness import SHARED_DATA, Server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_most_answers_finish_and_each_that_does_is_valid():
    files = sorted((SHARED_DATA / "json-schemas").glob("*.json"))
    if not files:
        pytest.skip("needs the public JSON schemas")

    with Server(MODEL) as server:

        def outcome(file):
            schema = json.loads(file.read_text())["schema"]
            try:
                reply = server.client.chat.completions.create(
                    model=MODEL,
                    messages=[{"role": "user", "content": "Write a short example, as JSON."}],
                    response_format={
                        "type": "json_schema",
                        "json_schema": {"name": "example", "schema": schema},
                    },
                    # Not greedy: so small a model then repeats itself, as far as the schema allows.
                    max_tokens=1024,
                    seed=1,
                )
            except openai.BadRequestError as error:
                assert "The keyword " in error.message
                return None
            [choice] = reply.choices
            if choice.finish_reason == "stop":
                jsonschema.validate(json.loads(choice.message.content), schema)
            return choice.finish_reason, reply.usage.completion_tokens

        with ThreadPoolExecutor(16) as clients:
            accepted = list(filter(None, clients.map(outcome, files)))
    lengths = [length for reason, length in accepted if reason == "stop"]
    print(f"{len(accepted)} of {len(files)} accepted")
    for most in (512, 1024):
        print(f"{sum(length <= most for length in lengths)} finished within {most} tokens")
    assert len(accepted) >= 0.9 * len(files)
    assert len(lengths) >= 0.8 * len(accepted)
