"""Function calls and reasoning in each model family's syntax, through OpenAI's client."""

import json
import re
from dataclasses import dataclass

import jsonschema
import openai
import pydantic
import pytest

from example_checks import code_in
from harness import SHARED_DATA
from scripted import CHATML, IDS, ScriptedServer
from specification import validate

CHAT = "/v1/chat/completions"
QUESTION = [{"role": "system", "content": "Hi"}, {"role": "user", "content": "Weather?"}]


def tool(name, properties, required, **more):
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {"name": name, "description": "Does it", "parameters": parameters, **more}
    return {"type": "function", "function": function}


WEATHER = tool(
    "weather",
    {
        "city": {"type": "string"},
        "unit": {"type": "string", "enum": ["C", "F"]},
        "days": {"type": "integer", "minimum": 1, "maximum": 9},
    },
    ["city", "days"],
)
CLOCK = tool("clock", {"zone": {"type": "string", "pattern": "^[0-9]{2}$"}}, ["zone"])
TOOLS = [WEATHER, CLOCK]
IN_ZURICH = ("weather", {"city": 'Zürich "<1>"', "days": 2})
IN_OSLO = ("weather", {"city": "7", "unit": "C", "days": 1})
RUN = ("run", {"input": 'echo "é"\n'})


def hermes(*calls):
    blocks = (json.dumps({"name": n, "arguments": a}, ensure_ascii=False) for n, a in calls)
    return "\n".join(f"<tool_call>\n{block}\n</tool_call>" for block in blocks)


def qwen_xml(*calls):
    return "\n".join(
        f"<tool_call>\n<function={name}>\n"
        + "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
        + "</function>\n</tool_call>"
        for name, arguments in calls
    )


def llama(*calls):
    return "<|python_tag|>" + "; ".join(json.dumps({"name": n, "parameters": a}) for n, a in calls)


def mistral_list(*calls):
    return "[TOOL_CALLS]" + json.dumps([{"name": n, "arguments": a} for n, a in calls])


def mistral(*calls):
    return "".join(f"[TOOL_CALLS]{n}[CALL_ID]abcdefghi[ARGS]{json.dumps(a)}" for n, a in calls)


def harmony(call):
    header = f"<|channel|>commentary to=functions.{call[0]} <|constrain|>json"
    return f"{header}<|message|>{json.dumps(call[1])}"


@dataclass
class Family:
    template: str
    spell: object
    thinking: str = ""  # How its answers begin, with the thought "Hm."
    content_start: str = ""
    calls: tuple = (IN_ZURICH, IN_OSLO)

    def answer(self, content):
        return self.thinking + self.content_start + content

    def call(self, *calls):
        return self.thinking + self.spell(*calls or self.calls)


FAMILIES = {
    "no tools": Family("", hermes),
    "qwen3": Family("Qwen-Qwen3-0.6B", hermes, "<think>\nHm.\n</think>\n\n"),
    "qwen3.5": Family("Qwen3.5-4B", qwen_xml, "Hm.\n</think>\n\n"),
    "llama": Family("meta-llama-Llama-3.1-8B-Instruct", llama),
    "nemo": Family("mistralai-Mistral-Nemo-Instruct-2407", mistral_list),
    "mistral": Family("Mistral-Small-3.2-24B-Instruct-2506", mistral),
    "gpt-oss": Family(
        "openai-gpt-oss-120b",
        harmony,
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "<|channel|>final<|message|>",
        (IN_ZURICH,),
    ),
}
LOOKALIKE = '{"name": "Bob"} is no <tool_call >, nor is [TOOL]. '
MENTION = "Write <tool_call> first."
BAD_DAYS = ("weather", {"city": "Bern", "days": 0})
REPORT = '{"sky": "<tool_call></think>"}'
MADE_UP = hermes(IN_ZURICH, IN_OSLO) + "\n<tool_response>\nSunny"


def template_of(name):
    path = SHARED_DATA / "chat-templates" / f"{name}.jinja"
    if name and not path.exists():
        pytest.skip(f"needs the public test file {path}")
    return path.read_text() if name else CHATML


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return FAMILIES[request.param]


@pytest.fixture(scope="module")
def model(family):
    scripts = [family.call(), family.call(BAD_DAYS), *map(family.answer, (LOOKALIKE, REPORT))]
    with ScriptedServer(template_of(family.template), scripts) as server:
        yield server


@pytest.fixture(scope="module")
def plain():
    """A model whose template knows nothing of tools."""
    scripts = [
        hermes(IN_ZURICH),
        "Sure. " + hermes(IN_OSLO),
        MENTION,
        hermes(RUN, IN_OSLO),
        MADE_UP,
    ]
    with ScriptedServer(CHATML, scripts, room=1200) as server:
        yield server


def create(server, body):
    return server.client.chat.completions.create(**body)


def calls_in(choice):
    calls = choice.message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def reasoning_in(choice):
    return getattr(choice.message, "reasoning_content", None)


def at_random(server, **fields):
    """Eight answers of a model that knows nothing, but leans towards ending what it has begun."""
    ends = [ord('"'), *(IDS[end] for end in ("</s>", "</think>", "<|end|>", "\n</parameter>"))]
    body = {"model": "any", "messages": QUESTION, "n": 8, "seed": 1, "temperature": 1}
    body |= {"tools": TOOLS, "max_tokens": 500, "logit_bias": dict.fromkeys(ends, 4)}
    return create(server, body | fields).choices


def check_fit(calls):
    schemas = {t["function"]["name"]: t["function"]["parameters"] for t in TOOLS}
    for name, arguments in calls:
        jsonschema.validate(arguments, schemas[name])


def test_the_models_own_syntax_comes_back_as_tool_calls(family, model):
    [choice] = create(model, model.cue(family.call(), tools=TOOLS)).choices
    assert calls_in(choice) == list(family.calls)
    assert (choice.message.content, choice.finish_reason) == (None, "tool_calls")
    assert reasoning_in(choice) == ("Hm." if family.thinking else None)


def test_streamed_calls_have_indices_and_distinct_ids_and_join_to_the_whole(family, model):
    body = model.cue(family.call(), tools=TOOLS, n=2)
    whole = create(model, body).choices
    with model.client.chat.completions.stream(
        **body | {"tools": openai.omit}, extra_body=body
    ) as s:
        chunks = [event.chunk for event in s if event.type == "chunk"]
        joined = s.get_final_completion().choices

    def essence(choice):
        calls = [(c.function.name, c.function.arguments) for c in choice.message.tool_calls]
        return calls, choice.message.content or None, reasoning_in(choice), choice.finish_reason

    assert list(map(essence, joined)) == list(map(essence, whole))
    deltas = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or []]
    assert {call.index for call in deltas} == set(range(len(family.calls)))
    ids = [call.id for call in deltas if call.id]
    assert len(set(ids)) == len(ids) == 2 * len(family.calls)
    # Accepted drafts come several tokens at a time.
    assert len(deltas) > len(ids), "the arguments came whole"


def test_the_servers_own_reply_goes_back_as_history(family, model):
    message = create(model, model.cue(family.call(), tools=TOOLS)).choices[0].message
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": f"result {index}"}
        for index, call in enumerate(message.tool_calls)
    ]
    history = [*QUESTION, message.model_dump(), *results]
    body = {"model": "any", "messages": history, "tools": TOOLS, "max_tokens": 1}
    assert create(model, body).usage.completion_tokens == 1
    wanted = ["Does it", "rich", *(result["content"] for result in results)]
    assert re.search(".*".join(wanted), model.prompt(**body), re.DOTALL)


def test_text_that_only_looks_like_a_call_is_content(family, model):
    [choice] = create(model, model.cue(family.answer(LOOKALIKE), tools=TOOLS)).choices
    assert (choice.message.content, choice.message.tool_calls) == (LOOKALIKE, None)
    assert choice.finish_reason == "stop"


def test_a_call_that_is_cut_off_keeps_what_it_had(family, model):
    body = model.cue(family.call(), tools=TOOLS, logprobs=True)
    [whole] = create(model, body).choices
    tokens = [entry.token for entry in whole.logprobs.content]
    [cut] = create(model, body | {"max_tokens": tokens.index("Z") + 1}).choices
    assert cut.message.tool_calls[0].function.arguments == '{"city": "Z'
    assert cut.finish_reason == "length"


def test_a_call_that_the_model_chose_is_held_to_its_schema(family, model):
    [choice] = create(model, model.cue(family.call(BAD_DAYS), tools=TOOLS)).choices
    [(name, arguments)] = calls_in(choice)
    assert (name, arguments["city"]) == ("weather", "Bern")
    check_fit(calls_in(choice))


def test_without_parallel_calls_the_answer_ends_after_one(family, model):
    body = model.cue(family.call(), tools=TOOLS, parallel_tool_calls=False)
    [choice] = create(model, body).choices
    assert (calls_in(choice), choice.finish_reason) == ([IN_ZURICH], "tool_calls")


def test_a_required_call_is_made_and_fits_its_schema(family, model):
    choices = at_random(model, tool_choice="required")
    assert {name for choice in choices for name, _ in calls_in(choice)} == {"weather", "clock"}
    for choice in choices:
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
        check_fit(calls_in(choice))
    [choice] = create(model, model.cue(family.call(), tools=TOOLS, tool_choice="required")).choices
    assert calls_in(choice) == list(family.calls)


def test_a_named_function_is_called_once(model):
    for choice in at_random(model, tool_choice={"type": "function", "function": {"name": "clock"}}):
        assert [name for name, _ in calls_in(choice)] == ["clock"]
        check_fit(calls_in(choice))


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["alone", "with tools"])
def test_a_response_format_holds_after_the_thinking(family, model, tools):
    schema = {"type": "object", "properties": {"sky": {"type": "string"}}, "required": ["sky"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "report", "schema": schema}}
    body = model.cue(family.answer(REPORT), tools=tools, response_format=wanted)
    [choice] = create(model, body).choices
    assert list(json.loads(choice.message.content)) == ["sky"]
    assert reasoning_in(choice) == ("Hm." if family.thinking else None)
    if tools:
        body = model.cue(family.call(), tools=tools, response_format=wanted)
        assert calls_in(create(model, body).choices[0]) == list(family.calls)


def test_calls_follow_openais_specification(plain):
    body = plain.cue("Sure. " + hermes(IN_OSLO), tools=TOOLS, logprobs=True)
    for fields in ({}, plain.cue(hermes(IN_ZURICH), tools=TOOLS)):
        validate("CreateChatCompletionResponse", plain.post(CHAT, body | fields))
    for chunk in plain.events(CHAT, body):
        validate("CreateChatCompletionStreamResponse", chunk)


def test_text_before_a_call_is_content_and_every_token_has_its_logprob(plain):
    body = plain.cue("Sure. " + hermes(IN_OSLO), tools=TOOLS, logprobs=True)
    reply = create(plain, body)
    [choice] = reply.choices
    assert (choice.message.content, calls_in(choice)) == ("Sure.", [IN_OSLO])
    parts = [chunk.choices[0].logprobs for chunk in create(plain, body | {"stream": True})]
    assert [entry for part in parts if part for entry in part.content] == choice.logprobs.content
    assert len(choice.logprobs.content) == reply.usage.completion_tokens


def test_a_model_that_was_only_taught_to_call_cannot_make_up_the_result(plain):
    [choice] = create(plain, plain.cue(MADE_UP, tools=TOOLS)).choices
    assert (choice.message.content, choice.finish_reason) == (None, "tool_calls")
    assert calls_in(choice) == [IN_ZURICH, IN_OSLO]


def test_the_opening_tag_begins_a_call_for_sure_only_if_a_tool_is_strict(plain):
    assert create(plain, plain.cue(MENTION, tools=[CLOCK])).choices[0].message.content == MENTION
    strict = {"type": "function", "function": CLOCK["function"] | {"strict": True}}
    [choice] = create(plain, plain.cue(MENTION, tools=[strict])).choices
    assert {name for name, _ in calls_in(choice)} == {"clock"}  # The toy model may call twice.
    check_fit(calls_in(choice))


def test_with_tool_choice_none_the_prompt_stays_and_nothing_is_a_call(plain):
    body = plain.cue(hermes(IN_ZURICH), tools=TOOLS, tool_choice="none")
    [choice] = create(plain, body | {"max_tokens": 40}).choices
    assert choice.message.tool_calls is None
    assert "<tool_call>" not in (choice.message.content or "")
    shown = {"messages": QUESTION, "tools": TOOLS}
    assert plain.prompt(**shown, tool_choice="none") == plain.prompt(**shown)


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_only_allowed_tools_are_called(plain, mode):
    allowed = {"mode": mode, "tools": [{"type": "function", "function": {"name": "clock"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    body = plain.cue(hermes(IN_ZURICH), tools=TOOLS, tool_choice=choice)
    calls = create(plain, body | {"max_tokens": 40}).choices[0].message.tool_calls
    assert [call.function.name for call in calls] == ["clock"]


def test_the_client_parses_a_strict_call_into_its_pydantic_model(plain):
    class Point(pydantic.BaseModel):
        x: bool
        y: bool | None

    class Move(pydantic.BaseModel):
        to: Point

    reply = plain.client.chat.completions.parse(
        model="any",
        messages=QUESTION,
        tools=[openai.pydantic_function_tool(Move)],
        tool_choice="required",
        parallel_tool_calls=False,
        seed=1,
    )
    assert isinstance(reply.choices[0].message.tool_calls[0].function.parsed_arguments, Move)


def test_a_custom_tool_takes_free_text_streamed_or_not_and_its_grammar_is_enforced(plain):
    tools = [WEATHER, {"type": "custom", "custom": {"name": "run", "description": "Runs it"}}]
    body = plain.cue(hermes(RUN, IN_OSLO), tools=tools)
    reply = plain.post(CHAT, body)
    validate("CreateChatCompletionResponse", reply)
    message = reply["choices"][0]["message"]
    custom, function = message["tool_calls"]
    assert (custom["type"], custom["custom"]) == ("custom", {"name": "run", **RUN[1]})
    assert json.loads(function["function"]["arguments"]) == IN_OSLO[1]
    deltas = (chunk["choices"][0]["delta"] for chunk in plain.events(CHAT, body))
    first, *rest = (call for delta in deltas for call in delta.get("tool_calls", []))
    assert (first["custom"], {call["index"] for call in rest}) == (custom["custom"], {1})
    assert re.search(
        "Runs it.*echo", plain.prompt(messages=[*QUESTION, message], tools=tools), re.S
    )

    grammar = {"syntax": "lark", "definition": 'start: "ls " "a".."c"~3'}
    tools[1]["custom"]["format"] = {"type": "grammar", "grammar": grammar}
    chosen = {"type": "custom", "custom": {"name": "run"}}
    for choice in at_random(plain, tools=tools, tool_choice=chosen):
        assert re.fullmatch("ls [a-c]{3}", choice.message.tool_calls[0].custom.input)


def test_a_history_in_the_older_form_of_calls_gives_the_same_prompt(plain):
    function = {"name": "f", "arguments": '{"a": 1}'}
    older = [
        {"role": "assistant", "content": None, "function_call": function},
        {"role": "function", "name": "f", "content": "Done"},
    ]
    newer = [
        {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "Done"},
    ]
    assert plain.prompt(messages=QUESTION + older) == plain.prompt(messages=QUESTION + newer)


def test_a_schema_that_cannot_be_enforced_is_refused_only_where_that_was_asked_for(plain):
    odd = tool("weather", {"tags": {"type": "array", "contains": {}}}, [])
    [choice] = create(plain, plain.cue(hermes(IN_ZURICH), tools=[odd])).choices
    assert calls_in(choice) == [IN_ZURICH]
    strict = {"type": "function", "function": odd["function"] | {"strict": True}}
    for fields in ({"tools": [strict]}, {"tools": [odd], "tool_choice": "required"}):
        error = plain.post(CHAT, {"messages": QUESTION, **fields}, status=400)["error"]
        assert error["param"] == "tools[0].function.parameters"
        assert "contains" in error["message"]


def test_reasoning_effort_and_keywords_reach_the_template():
    template = "{{ messages[0].content }} {{ reasoning_effort }} {{ enable_thinking }} {{ more }}"
    with ScriptedServer(template, [], 64) as server:
        messages = [{"role": "user", "content": "Hi"}]
        assert server.prompt(messages=messages, reasoning_effort="none") == "Hi none False "
        fields = {"reasoning_effort": "low", "chat_template_kwargs": {"more": 1}}
        assert server.prompt(messages=messages, **fields) == "Hi low  1"


def test_with_thinking_turned_off_a_forced_call_comes_at_once():
    with ScriptedServer(template_of("Qwen3.5-4B"), []) as server:
        choices = at_random(server, tool_choice="required", reasoning_effort="none")
    assert all(calls_in(choice) and reasoning_in(choice) is None for choice in choices)


def test_a_syntax_that_only_the_template_knows_is_read_and_enforced():
    def glm(days):
        pairs = {"days": days, "city": "Two\nlines"}.items()
        tags = "".join(f"<arg_key>{k}</arg_key>\n<arg_value>{v}</arg_value>\n" for k, v in pairs)
        return f"<tool_call>weather\n{tags}</tool_call>"

    with ScriptedServer(template_of("GLM-4.6"), [glm(2)]) as server:
        for choice in ("auto", "required"):
            [answer] = create(server, server.cue(glm(2), tools=TOOLS, tool_choice=choice)).choices
            assert calls_in(answer) == [("weather", {"days": 2, "city": "Two\nlines"})]


def function(**fields):
    return {"tools": [{"type": "function", "function": fields}]}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": {}}, "tools"),
        ({"tools": [None]}, "tools[0]"),
        ({"tools": [{"type": "plugin", "plugin": {"name": "f"}}]}, "tools[0].type"),
        ({"tools": [CLOCK, CLOCK]}, "tools[1].function.name"),
        (function(), "tools[0].function.name"),
        (function(name='a"b'), "tools[0].function.name"),
        (function(name="f", parameters="{}"), "tools[0].function.parameters"),
        (function(name="f", parameters={"type": "array"}), "tools[0].function.parameters.type"),
        ({"tools": TOOLS, "tool_choice": "any"}, "tool_choice"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "f"}}}, "tool_choice.function.name"),
        ({"tools": TOOLS, "parallel_tool_calls": "no"}, "parallel_tool_calls"),
        ({"function_call": {"name": "f"}}, "function_call"),
    ],
)
def test_a_bad_tool_is_a_400_that_names_it(server, fields, param):
    error = server.post(CHAT, {"messages": QUESTION, **fields}, status=400)["error"]
    assert error["param"] == param
    assert param in error["message"]


@pytest.mark.parametrize("kind", ["video_url", "input_audio", "file"])
def test_a_part_that_is_neither_text_nor_an_image_is_a_400_that_says_so(server, kind):
    messages = [{"role": "user", "content": [{"type": kind, kind: {}}]}]
    with pytest.raises(openai.BadRequestError, match=f"{kind}.* only text and images are supp"):
        create(server, {"model": "any", "messages": messages})


def test_the_example_in_the_manual_runs(plain, monkeypatch, capsys):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    [example] = code_in("function-calling.md", "python")
    assert re.findall(r"http://[^/]+", example) == ["http://127.0.0.1:8000"]
    names = {}
    exec(example.replace("http://127.0.0.1:8000", plain.url), names)
    assert names["city"] in ("Paris", "Oslo")
    assert capsys.readouterr().out
