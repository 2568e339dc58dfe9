"""Real models, served by name, against transformers and against themselves."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import Server
from workloads import check_same_answers_under_pressure, mixed_requests

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
NEW_TOKENS = 24


def reference(name, ids):
    """The greedy text, and the logprob of each of its tokens."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    result = model.generate(
        torch.tensor([ids]),
        attention_mask=torch.ones(1, len(ids)),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    text = AutoTokenizer.from_pretrained(name).decode(
        result.sequences[0, len(ids) :],
        skip_special_tokens=True,
        clean_up_tokenization_spaces=False,
    )
    return text, [row.log_softmax(-1).max().item() for row in result.logits]


def test_gpt2_streams_transformers_greedy_text():
    prompt = "The Eiffel Tower is in the city of"
    text, logprobs = reference(GPT2, AutoTokenizer.from_pretrained(GPT2)(prompt).input_ids)
    with Server(GPT2, "--quantization", "f32") as server:
        stream = server.client.completions.create(
            model=GPT2, prompt=prompt, max_tokens=NEW_TOKENS, temperature=0, logprobs=0, stream=True
        )
        parts = [chunk.choices[0] for chunk in stream]
    assert "".join(part.text for part in parts) == text
    actual = [value for part in parts for value in part.logprobs.token_logprobs]
    assert actual == pytest.approx(logprobs, abs=1e-3)


def test_a_chat_model_gives_transformers_greedy_answer():
    ids = AutoTokenizer.from_pretrained(SMOLLM).apply_chat_template(
        QUESTION, add_generation_prompt=True, return_dict=True
    )["input_ids"]
    text, logprobs = reference(SMOLLM, ids)
    with Server(SMOLLM, "--quantization", "f32") as server:
        assert server.post("/tokenize", {"messages": QUESTION})["tokens"] == ids
        [choice] = server.client.chat.completions.create(
            model=SMOLLM, messages=QUESTION, max_tokens=NEW_TOKENS, temperature=0, logprobs=True
        ).choices
    assert choice.message.content == text
    assert [entry.logprob for entry in choice.logprobs.content] == pytest.approx(logprobs, abs=1e-3)


def test_with_no_options_a_chat_model_streams_a_sensible_answer():
    with Server(SMOLLM) as server:
        stream = server.client.chat.completions.create(
            model=SMOLLM, messages=QUESTION, max_tokens=200, temperature=0, stream=True
        )
        parts = [chunk.choices[0] for chunk in stream]
    assert "Paris" in "".join(part.delta.content or "" for part in parts)
    assert parts[-1].finish_reason == "stop"


def test_answers_are_the_same_alone_and_among_31_others_with_preemption():
    check_same_answers_under_pressure(SMOLLM, mixed_requests(32, new_tokens=56), pool_tokens=160)
