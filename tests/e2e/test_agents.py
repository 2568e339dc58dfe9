"""What agents and editors count on: the cache, thinking budgets, infill and defaults."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from agent_session import replay
from harness import EMBEDDING_MODELS, MODELS, SHARED_DATA, Server, run

CHAT = "/v1/chat/completions"
LLAMA = MODELS / "llama"
ONE_THREAD = ("--threads", 1)
HI = [{"role": "user", "content": "Hi"}]
THINKER = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {{ mood }}"
    "{{ '<think></think>' if enable_thinking is false else '<think>' }}{% endif %}"
)


def edit_json(path, edit):
    document = json.loads(path.read_text())
    edit(document)
    path.write_text(json.dumps(document))


def prompt_of(server, **body):
    return server.post("/detokenize", {"tokens": server.post("/tokenize", body)["tokens"]})[
        "prompt"
    ]


@pytest.mark.parametrize(
    ("model", "template"),
    [
        ("qwen3_5", "Qwen3.5-4B"),
        ("qwen3_5", "mistralai-Mistral-Nemo-Instruct-2407"),
        ("qwen3_5", "google-gemma-3-it"),
        ("llama", "openai-gpt-oss-120b"),
    ],
)
def test_each_turn_of_a_session_computes_only_its_new_tokens(model, template, tmp_path):
    path = SHARED_DATA / "chat-templates" / f"{template}.jinja"
    replay(model, path, tmp_path, toggles_thinking=template.startswith("Qwen"))


def test_any_history_is_served(server):
    def call(arguments):
        return {"id": "a", "type": "function", "function": {"name": "f", "arguments": arguments}}

    messages = [
        {"role": "assistant", "tool_calls": [call('{"cut": "w1'), call(None), call(["w2"])]},
        {"role": "system", "content": "w3"},
        {"role": "tool", "tool_call_id": "a", "content": None},
        {"role": "tool", "tool_call_id": "b", "content": "w4"},
    ]
    server.post(CHAT, {"messages": messages, "max_tokens": 1})
    prompt = prompt_of(server, messages=messages)
    assert [word for word in ("w1", "w2", "w3", "w4") if word not in prompt] == []


def test_a_final_message_is_continued(server):
    body = {
        "messages": [*HI, {"role": "assistant", "content": "It is"}],
        "continue_final_message": True,
    }
    assert prompt_of(server, **body).endswith("It is")
    greedy = {"temperature": 0, "max_tokens": 12}
    raw = server.complete(server.post("/tokenize", body)["tokens"], **greedy)["choices"][0]["text"]
    assert server.post(CHAT, body | greedy)["choices"][0]["message"]["content"] == raw


def test_nothing_ends_an_answer_before_min_tokens(server):
    def length(**fields):
        return server.complete("Hi", temperature=0, max_tokens=30, **fields)["usage"][
            "completion_tokens"
        ]

    end = json.loads((LLAMA / "config.json").read_text())["eos_token_id"]
    [letter] = server.post("/tokenize", {"prompt": "x", "add_special_tokens": False})["tokens"]
    for ending in (
        {"logit_bias": {end: 100}},
        {"logit_bias": {letter: 100}, "stop_token_ids": [letter]},
        {"logit_bias": {letter: 100}, "stop": "x"},
    ):
        assert (length(**ending), length(min_tokens=7, **ending)) == (1, 8)
    error = server.post("/v1/completions", {"prompt": "a", "min_tokens": 3, "max_tokens": 2}, 400)
    assert error["error"]["param"] == "min_tokens"


@pytest.fixture(scope="module")
def thinker():
    """It drafts for itself, so drafts run across the end of a budget."""
    drafts = ("--additional-models", LLAMA, "--spec-draft-length", 4)
    with Server(LLAMA, "--chat-template", THINKER, *drafts, *ONE_THREAD) as running:
        yield running


def test_thinking_is_closed_at_its_budget_whatever_the_batch_and_drafts(thinker):
    letters = thinker.post("/tokenize", {"prompt": "x", "add_special_tokens": False})["tokens"]
    letters += thinker.post("/tokenize", {"prompt": "z", "add_special_tokens": False})["tokens"]
    body = {
        "messages": HI,
        "n": 3,
        "seed": 2,
        "max_tokens": 30,
        "logit_bias": dict.fromkeys(letters, 100),
    }
    bodies = [body | {"thinking_token_budget": budget} for budget in (0, 1, 6, 11)]

    def messages(server, asked):
        return [choice["message"] for choice in server.post(CHAT, asked)["choices"]]

    with ThreadPoolExecutor(len(bodies)) as pool:
        together = list(pool.map(lambda asked: messages(thinker, asked), bodies))
    flags = ("--speculative-mode", "disable", "--max-num-sequence", 1)
    with Server(LLAMA, "--chat-template", THINKER, *flags, *ONE_THREAD) as plain:
        assert [messages(plain, asked) for asked in bodies] == together
        end = json.loads((LLAMA / "config.json").read_text())["eos_token_id"]
        eager = body | {"logit_bias": {end: 100}, "min_tokens": 9, "thinking_token_budget": 2}
        assert messages(plain, eager) == messages(thinker, eager)
        for budget in range(1, 7):
            asked = {"input": HI, "max_output_tokens": 20, "thinking_token_budget": budget}
            asked |= {"seed": 1, "logit_bias": body["logit_bias"]}
            drafted, undrafted = (s.post("/v1/responses", asked)["usage"] for s in (thinker, plain))
            assert drafted["output_tokens_details"] == undrafted["output_tokens_details"]
    for asked, answers in zip(bodies, together, strict=True):
        for answer in answers:
            assert len(answer.get("reasoning_content", "")) == asked["thinking_token_budget"]
            assert answer["content"]
            assert set(answer["content"]) <= {"x", "z"}
    assert not messages(thinker, body)[0]["content"]


@pytest.mark.parametrize("tags", [("[THINK]", "[/THINK]"), ("<|muse|>", "<|say|>")])
def test_a_budget_closes_thinking_with_the_templates_own_tag(tags):
    template = (
        "{% for m in messages %}{{ m.role }}: "
        "{% if m.reasoning_content %}OPEN{{ m.reasoning_content }}CLOSE{% endif %}"
        "{{ m.content }}\n{% endfor %}{% if add_generation_prompt %}assistant: OPEN{% endif %}"
    )
    template = template.replace("OPEN", tags[0]).replace("CLOSE", tags[1])
    with Server(LLAMA, "--chat-template", template, *ONE_THREAD) as muser:
        [letter] = muser.post("/tokenize", {"prompt": "x", "add_special_tokens": False})["tokens"]
        body = {"messages": HI, "max_tokens": 30, "logit_bias": {letter: 100}}
        [choice] = muser.post(CHAT, body | {"thinking_token_budget": 5})["choices"]
    assert choice["message"]["reasoning_content"] == "xxxxx"
    assert set(choice["message"]["content"]) == {"x"}


def test_python_and_batch_files_take_a_budget_and_min_tokens(thinker, tmp_path):
    end = json.loads((LLAMA / "config.json").read_text())["eos_token_id"]
    body = {"messages": HI, "seed": 1, "logit_bias": {end: 100}}
    body |= {"min_tokens": 20, "thinking_token_budget": 3}
    wanted = thinker.post(CHAT, body)["choices"][0]["message"]
    assert wanted["reasoning_content"] and wanted["content"]

    with plait.Engine(LLAMA, chat_template=THINKER, threads=1) as engine:
        reply = engine.chat.completions.create(**body)
    assert (reply.choices[0].message.content, reply.usage.completion_tokens) == (
        wanted["content"],
        21,
    )

    lines, records = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    lines.write_text(json.dumps(body))
    files = ("--input", lines, "--output", records)
    run("generate", LLAMA, *files, "--chat-template", THINKER, *ONE_THREAD)
    assert json.loads(records.read_text())["response"]["body"]["choices"][0]["message"] == wanted


def test_a_constraint_takes_over_once_the_budget_is_spent(thinker):
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": [[1, 2]]}}}
    body = {"messages": HI, "n": 4, "seed": 1, "max_tokens": 80, "response_format": form}
    for choice in thinker.post(CHAT, body | {"thinking_token_budget": 9})["choices"]:
        assert json.loads(choice["message"]["content"]) == [1, 2]


def test_flags_set_defaults_that_a_request_overrides(thinker):
    flags = (
        "--temperature",
        0,
        "--max-tokens",
        9,
        "--presence-penalty",
        1.5,
        "--enable-thinking",
        "false",
    )
    flags += ("--chat-template-kwargs", '{"mood": "calm"}')
    kwargs = {"mood": "calm", "enable_thinking": False}
    same = {
        "temperature": 0,
        "max_tokens": 9,
        "presence_penalty": 1.5,
        "chat_template_kwargs": kwargs,
    }
    other = {"temperature": 1, "max_tokens": 5, "presence_penalty": 0, "seed": 3}
    other["chat_template_kwargs"] = {"mood": "", "enable_thinking": True}
    with Server(LLAMA, "--chat-template", THINKER, *flags, *ONE_THREAD) as server:
        assert prompt_of(server, messages=HI).endswith("calm<think></think>")
        for sent, meant in (({}, same), (other, other)):
            got = server.post(CHAT, {"messages": HI, **sent})["choices"]
            assert got == thinker.post(CHAT, {"messages": HI, **meant})["choices"]


@pytest.mark.parametrize(
    "flag", [("--top-p", 2), ("--enable-thinking", "maybe"), ("--chat-template-kwargs", "[]")]
)
def test_a_bad_default_is_wrong_usage(flag):
    done = run("serve", LLAMA, *flag)
    assert done.returncode == 2
    assert flag[0] in done.stderr


def test_the_middle_is_filled_in(server, tmp_path):
    error = server.post("/v1/completions", {"prompt": "a", "suffix": "b"}, 400)["error"]
    assert error["param"] == "suffix"

    model = shutil.copytree(LLAMA, tmp_path / "coder")
    names = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>"]

    def add_markers(tokenizer):
        """They take the ids of the last merges."""
        vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
        for name in names:
            left, right = merge.split(" ") if isinstance(merge := merges.pop(), str) else merge
            vocabulary[name] = vocabulary.pop(left + right)
            added = {"id": vocabulary[name], "content": name, "special": False}
            tokenizer["added_tokens"].append(tokenizer["added_tokens"][0] | added)

    edit_json(model / "tokenizer.json", add_markers)
    greedy = {"temperature": 0, "max_tokens": 8}
    with Server(model, *ONE_THREAD) as coder:

        def tokens(text):
            return coder.post("/tokenize", {"prompt": text, "add_special_tokens": False})["tokens"]

        def raw(prompt):
            reply = coder.complete(prompt, stop_token_ids=tokens("".join(names)), **greedy)
            return reply["choices"][0]["text"], reply["usage"]["prompt_tokens"]

        prompt = "<|fim_prefix|>def f(<|fim_suffix|>):<|fim_middle|>"
        reply = coder.complete("def f(", suffix="):", **greedy)
        assert (reply["choices"][0]["text"], reply["usage"]["prompt_tokens"]) == raw(prompt)

        body = {"model": "any", "prompt": "def f(", "suffix": "):", "stream": False}
        reply = coder.post(
            "/api/generate", body | {"options": {"temperature": 0, "num_predict": 8}}
        )
        assert (reply["response"], reply["prompt_eval_count"]) == raw(prompt)

        body = {
            "input_prefix": "def f(",
            "input_suffix": "):",
            "prompt": "x",
            "temperature": 0,
            "n_predict": 8,
        }
        body["input_extra"] = [{"filename": "a.py", "text": "y = 1\n"}]
        reply = coder.post("/infill", body)
        wanted = raw(f"<|file_sep|>a.py\ny = 1\n<|file_sep|>file\n{prompt}x")
        assert (reply["content"], reply["tokens_evaluated"]) == wanted
        lines = coder.request("POST", "/infill", body | {"stream": True})[2].split("\n\n")[:-1]
        chunks = [json.loads(line.removeprefix("data: ")) for line in lines]
        assert "".join(chunk["content"] for chunk in chunks) == wanted[0]
        assert [chunk["stop"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]

        ended = coder.post("/infill", body | {"logit_bias": {tokens(names[3])[0]: 100}})
        assert (ended["content"], ended["stop_type"]) == ("", "eos")
        spelled = coder.complete("", suffix=names[0], **greedy)["usage"]["prompt_tokens"]
        assert spelled > raw("".join(names))[1], "a marker in the code must stay text"


def test_an_embeddings_input_is_cut_when_that_is_asked_for():
    """This model takes 300 tokens, of which two are special, and each of these words is one."""
    long = "a " * 298 + "b " * 20_000
    with Server(EMBEDDING_MODELS / "bert", "--auto-truncate", *ONE_THREAD) as bert:
        assert bert.embed(long) == bert.embed("a " * 298)
        assert bert.embed(long, truncation_side="left") == bert.embed("b " * 298)
        assert bert.embed(long, truncate=False, truncate_prompt_tokens=5) == bert.embed("a a a")
        ids = bert.post("/tokenize", {"prompt": "a " * 400})["tokens"]
        assert bert.embed(ids, truncate=True) == bert.embed("a " * 298)
        bert.post("/v1/embeddings", {"input": long, "truncate": False}, status=400)


def test_mlcs_command_lines_run_with_a_note():
    overrides = "spec_tree_width=2;max_history_size=8;prefix_cache_max_num_recycling_seqs=4;opt=O2"
    flags = ("--prefill-mode", "chunked", "--enable-debug", "--enable-tracing", "--opt", "O3")
    done = run("plan", *flags, LLAMA, "--overrides", overrides)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("has no effect") == 7


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ((LLAMA, "--ctx-size", 512), "Use --context-window-size"),
        ((LLAMA, "--max-model-len=512"), "Use --context-window-size"),
        ((LLAMA, "-ngl", 9), "Use --gpu-layers"),
        ((LLAMA, "--max_num_sequence", 2), "Use --max-num-sequence"),
        (("-m", LLAMA), "plait serve MODEL"),
        (("-hf", LLAMA), "plait serve MODEL"),
    ],
)
def test_another_engines_flag_gets_a_hint(words, hint):
    done = run("serve", *words)
    assert done.returncode == 2
    assert hint in done.stderr


def nest_the_text_model(model):
    """Under a name that no family has. The shard that its index names is never needed."""
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(
        json.dumps({"model_type": "idefics3", "text_config": config})
    )
    (model / "model.safetensors").unlink()
    index = {"weight_map": {"model.unheard_of.norm.weight": "absent.safetensors"}}
    (model / "model.safetensors.index.json").write_text(json.dumps(index))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            lambda model: edit_json(
                model / "tokenizer.json", lambda t: t["model"].update(type="Odd")
            ),
            "Odd",
        ),
        (
            lambda model: (model / "generation_config.json").write_text('{"num_beams": 4}'),
            "num_beams",
        ),
        (lambda model: [file.unlink() for file in model.glob("tokenizer*")], "tokenizer.json"),
        (nest_the_text_model, "whose text model plait cannot find"),
    ],
)
def test_plan_refuses_what_serve_would(spoil, words, tmp_path):
    model = shutil.copytree(LLAMA, tmp_path / "model")
    spoil(model)
    for done in (run("plan", model), run("serve", model, "--port", 0, timeout=60)):
        assert done.returncode == 1
        assert words in done.stderr
