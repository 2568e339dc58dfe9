"""Runs examples/ and the code in docs/ on tiny models, with any Python that has plait."""

import ast
import json
import os
import re
import subprocess

from harness import MODELS, ROOT

EXAMPLES = ROOT / "examples"
LLAMA = MODELS / "llama"
QUESTIONS = ["Why is the sky blue?", "What is a prime number?", "Who wrote Hamlet?"]
STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": LLAMA,
    "HuggingFaceTB/SmolLM2-360M-Instruct": LLAMA,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": LLAMA,
    "openai-community/gpt2": MODELS / "gpt2",
    "HF://mlc-ai/Llama-3-8B-Instruct-q4f16_1-MLC": LLAMA,
}
PYTHON_CHECKS = []


def output_of(*command, **options):
    options["env"] = options.get("env", os.environ) | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, timeout=3600, check=False, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-8000:]
    return done.stdout.decode()


def code_in(page, language):
    """The page's blocks in that language, with tiny models for those that they name."""
    text = (ROOT / "docs" / page).read_text()
    for name, folder in STAND_INS.items():
        text = text.replace(name, str(folder))
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks


def answer_of(server, question):
    """What the examples should print, since they ask for 32 greedy tokens."""
    messages = [{"role": "user", "content": question}]
    reply = server.client.chat.completions.create(
        model="any", messages=messages, max_tokens=32, temperature=0
    )
    return reply.choices[0].message.content


def python_check(check):
    """`python(*arguments)` gives the output of a run. `server` serves LLAMA."""
    PYTHON_CHECKS.append(check)
    return check


@python_check
def chat(python, server):
    assert python(EXAMPLES / "chat.py", LLAMA) == answer_of(server, QUESTIONS[0]) + "\n"


@python_check
def async_chat(python, server):
    expected = "".join(answer_of(server, question) + "\n" for question in QUESTIONS)
    assert python(EXAMPLES / "async_chat.py", LLAMA) == expected


@python_check
def mlc_eagle(python, server):
    printed = python(EXAMPLES / "mlc_eagle.py", LLAMA, MODELS.parent / "heads" / "eagle")
    stepped, generated, metrics = map(ast.literal_eval, printed.splitlines())
    reply = server.complete(
        ["Once upon a time", "The capital of France is"], max_tokens=24, temperature=0
    )
    assert generated == [choice["text"] for choice in reply["choices"]]
    assert [re.sub(r"<\|\w+\|>", "", text) for text in stepped] == generated
    assert metrics["draft_tokens"] > 0


@python_check
def library_guide(python, _server):
    printed = python("-c", "\n".join(code_in("library.md", "python")))
    assert re.search(r"mood='(happy|sad)' is_question=(True|False)", printed)
    assert printed.endswith("story ['', '']\n")  # The output that holds the usage.


@python_check
def mlc_guide(python, server):
    [code] = code_in("from-mlc.md", "python")
    greedy = code.replace("stream=True", "stream=True, temperature=0")
    assert python("-c", greedy) == answer_of(server, "What is a llama?")


@python_check
def readme(python, server):
    [code] = [block for block in code_in("../README.md", "python") if "import plait" in block]
    greedy = code.replace("max_tokens=64", "max_tokens=32, temperature=0")
    assert python("-c", greedy) == answer_of(server, QUESTIONS[0]) + "\n"


def check_programs(batch, stream, server):
    """Takes what batch.cpp and stream.c compile to."""
    expected = [answer_of(server, question) for question in QUESTIONS]
    assert output_of(batch, LLAMA, *QUESTIONS) == "".join(text + "\n" for text in expected)

    lines = output_of(stream, json.dumps({"model": str(LLAMA)})).rstrip("\n").split("\n")
    deltas = [json.loads(line)["choices"][0]["delta"] for line in lines]
    assert "".join(delta.get("content") or "" for delta in deltas) == expected[0]

    for program in (batch, stream):  # In the first, an exception crosses the library's edge.
        failed = subprocess.run([program], capture_output=True, text=True, check=False)
        assert (failed.returncode, failed.stderr) == (1, "No model was named.\n")
