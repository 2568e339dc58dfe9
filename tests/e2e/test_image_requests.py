"""Images in every protocol, library and command. transformers says what the answer must be."""

import base64
import json
import shutil
import urllib.parse

import ollama
import pytest

import plait
from clients import anthropic_client, ollama_client
from example_checks import code_in
from harness import MODELS, Server, run
from pictures import (
    CHAT,
    EXPECTED,
    SEER,
    SEER_FLAGS,
    TALL,
    VISION,
    WIDE,
    conversation,
    data_url,
    encoded,
    logprobs_for,
    padded,
    part,
    question,
    resized_header,
    text,
)
from plait.serve.data import ImageData, TextData

GREEDY = {"max_tokens": 4, "temperature": 0}
GREEDY_FLAGS = ("--max-tokens", 4, "--temperature", 0, *SEER_FLAGS)
PROMPT_TOKENS = len(EXPECTED["prompt"])
LOGPROBS = pytest.approx([step["logprobs"][0] for step in EXPECTED["answer"]], abs=1e-3)
TURNS = ["user\n{}What?", "assistant\nA plait.", "user\n{}And?"]
RAW = "".join(f"<|im_start|>{turn}<|im_end|>\n" for turn in TURNS) + "<|im_start|>assistant\n"
NAMES = {WIDE: "wide.png", TALL: "tall.png"}
MESSAGES = conversation(lambda image: part(data_url(image), detail="low"))


@pytest.fixture(scope="module")
def seer():
    with Server(SEER, *SEER_FLAGS, "--max-images", 3) as running:
        yield running


@pytest.fixture(scope="module")
def answer(seer):
    tokens = [step["ids"][0] for step in EXPECTED["answer"]]
    return seer.post("/detokenize", {"tokens": tokens})["prompt"]


def input_image(image):
    return {"type": "input_image", "image_url": data_url(image), "detail": "auto"}


def input_text(words):
    return {"type": "input_text", "text": words}


def block(image):
    source = {"type": "base64", "media_type": "image/jpeg", "data": encoded(image)}
    return {"type": "image", "source": source}


def said(server, messages):
    return server.post(CHAT, {"messages": messages, **GREEDY})["choices"][0]["message"]["content"]


def test_chat_completions_and_tokenize(seer):
    reply = seer.client.chat.completions.create(
        model="any", messages=MESSAGES, logprobs=True, **GREEDY
    )
    assert [each.logprob for each in reply.choices[0].logprobs.content] == LOGPROBS
    assert reply.usage.prompt_tokens == PROMPT_TOKENS
    assert seer.post("/tokenize", {"messages": MESSAGES})["tokens"] == EXPECTED["prompt"]


def test_a_stored_response_keeps_its_images(seer):
    turns = conversation(input_image, input_text)
    fields = {"model": "any", "temperature": 0, "include": ["message.output_text.logprobs"]}
    whole = seer.client.responses.create(input=turns, max_output_tokens=4, **fields)
    assert [each.logprob for each in whole.output[0].content[0].logprobs] == LOGPROBS
    assert seer.client.responses.input_tokens.count(input=turns).input_tokens == PROMPT_TOKENS

    later = seer.client.responses.create(
        input="So?", previous_response_id=whole.id, max_output_tokens=2, **fields
    )
    more = [{"role": "assistant", "content": whole.output_text}, {"role": "user", "content": "So?"}]
    expected = [each["logprob"] for each in logprobs_for(seer, MESSAGES + more)["content"]]
    assert [each.logprob for each in later.output[0].content[0].logprobs] == expected


def test_anthropics_messages(seer, answer):
    fields = {"model": "any", "messages": conversation(block)}
    with anthropic_client(seer) as client:
        assert client.messages.count_tokens(**fields).input_tokens == PROMPT_TOKENS
        reply = client.messages.create(max_tokens=4, extra_body={"temperature": 0}, **fields)
    assert reply.content[0].text == answer


def test_ollamas_chat_and_generate(seer):
    options = {"temperature": 0, "num_predict": 4}
    messages = [
        {"role": "user", "content": "What?", "images": [WIDE]},
        {"role": "assistant", "content": "A plait."},
        {"role": "user", "content": "And?", "images": [VISION / "tall.png"]},
    ]
    with ollama_client(seer) as client:
        assert "vision" in client.show("any").capabilities
        reply = client.chat("any", messages, options=options, logprobs=True)
        assert [each.logprob for each in reply.logprobs] == LOGPROBS
        first = client.generate("any", "What?", images=[WIDE], options=options)
        assert first.response == said(seer, question(data_url(WIDE)))
        tagged = RAW.format("[img-1]", "[img-0]")
        reply = client.generate(
            "any", tagged, images=[TALL, WIDE], options=options, raw=True, logprobs=True
        )
        assert [each.logprob for each in reply.logprobs] == LOGPROBS
        with pytest.raises(ollama.ResponseError, match="/api/chat"):
            client.generate("any", "And?", context=first.context)


def test_an_image_in_a_result_is_seen_in_each_protocol(seer):
    call = {"id": "1", "function": {"name": "look", "arguments": "{}"}}
    asked = {"role": "user", "content": "Look."}

    def in_chat(image):
        result = {"role": "tool", "tool_call_id": "1", "content": [part(data_url(image))]}
        return [asked, {"role": "assistant", "tool_calls": [call]}, result]

    assert logprobs_for(seer, in_chat(WIDE)) != logprobs_for(seer, in_chat(TALL))
    count = seer.post("/tokenize", {"messages": in_chat(WIDE)})["count"]
    output = {"type": "function_call_output", "call_id": "1", "output": [input_image(WIDE)]}
    items = [asked, {"type": "function_call", "call_id": "1", **call["function"]}, output]
    assert seer.post("/v1/responses/input_tokens", {"input": items})["input_tokens"] == count
    use = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [block(WIDE)]}
    turns = [asked, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    assert seer.post("/v1/messages/count_tokens", {"messages": turns})["input_tokens"] == count


def test_only_a_screenshot_is_an_image_among_objects_that_tools_give(seer):
    def count(kind, output, status=200):
        call = {"type": kind, "call_id": "1", "name": "look", "arguments": "{}"}
        items = [call, {"type": f"{kind}_output", "call_id": "1", "output": output}]
        return seer.post("/v1/responses/input_tokens", {"input": items}, status=status)

    data = {"title": "A plait", "image_url": "https://images.invalid/a.png"}
    compact = json.dumps(data, separators=(",", ":"))
    assert count("function_call", data) == count("function_call", compact)
    shot = {"type": "computer_screenshot", "image_url": data_url(WIDE)}
    assert count("function_call", shot) == count("function_call", [input_image(WIDE)])
    uploaded = {"type": "computer_screenshot", "file_id": "1"}
    assert count("computer_call", uploaded, 400)["error"]["param"] == "input[1].output.file_id"


def test_data_urls_as_people_write_them(seer):
    image = padded(WIDE, 5000)
    plain = encoded(image)
    assert {"+", "/"} < set(plain)
    expected = logprobs_for(seer, question(data_url(WIDE)))
    for url in [
        f"data:image/jpeg;base64,{plain}",
        f" DATA:;BASE64,{plain.rstrip('=')}\n",
        f"data:image/png,{plain}",
        "data:application/octet-stream;name=a.png;base64," + base64.encodebytes(image).decode(),
        "data:image/png;base64," + base64.urlsafe_b64encode(image).decode(),
        "data:image/png;base64," + urllib.parse.quote(plain),
        "data:image/png," + urllib.parse.quote(image),
        plain,
    ]:
        assert logprobs_for(seer, question(url)) == expected, url[:50]
    mlcs = [{"type": "image_url", "image_url": data_url(image)}, text("What?")]
    assert logprobs_for(seer, [{"role": "user", "content": mlcs}]) == expected


def test_a_body_takes_several_photographs(seer):
    content = [part(data_url(padded(WIDE, 5 << 20)))] * 3
    small = [part(data_url(WIDE))] * 3
    large, expected = ([{"role": "user", "content": each}] for each in (content, small))
    assert logprobs_for(seer, large) == logprobs_for(seer, expected)


def test_among_several_models_a_photograph_has_its_memory_too():
    with Server(SEER, *SEER_FLAGS, "--on-demand", "--memory-limit", "300MiB") as running:
        body = {"model": str(SEER), "messages": question(data_url(padded(WIDE, 4 << 20)))}
        assert running.post(CHAT, body | GREEDY)["usage"]["completion_tokens"] > 0


def test_a_prompt_that_is_too_long_says_what_its_images_take():
    flags = ("--context-window-size", 32, "--image", VISION / "wide.png")
    done = run("chat", VISION / "llava", "What?", *SEER_FLAGS, *flags)
    settings = json.loads((VISION / "llava" / "config.json").read_text())["vision_config"]
    patches = (settings["image_size"] // settings["patch_size"]) ** 2
    assert f"Its images take {patches} tokens" in done.stderr


def test_a_user_who_types_the_markers_gets_text(seer):
    typed = "<image><fake_token_around_image><global-img><row_1_col_1>"

    def tokens(words):
        content = [part(data_url(WIDE)), text(words)]
        body = {"messages": [{"role": "user", "content": content}], "return_token_strs": True}
        return seer.post("/tokenize", body)["token_strs"]

    tags = [token for token in tokens(typed) if len(token) > 2]
    assert tags == [token for token in tokens("a") if len(token) > 2]
    assert typed in "".join(tokens(typed))


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        (data_url(WIDE[:1500]), "cut"),
        (data_url(resized_header(WIDE, 20_000, 20_000)), "pixels"),
        (data_url(b"\0\0\0\x18ftypheic" + bytes(300)), "HEIC"),
        (f"data:image/png;base64,{base64.b64encode(WIDE)}", "not base64"),
        ("/tmp/photo.png", "--allowed-local-media-path"),
        (5, "must be a string"),
    ],
    ids=lambda value: value if len(str(value)) < 30 else "",
)
def test_a_bad_image_is_a_400_that_names_it_before_any_stream(seer, url, reason):
    content = [part(data_url(TALL)), part(url)]
    body = {"messages": [{"role": "user", "content": content}], "stream": True}
    error = seer.post(CHAT, body, status=400)["error"]
    assert error["param"].startswith("messages[0].content[1]")
    assert reason in error["message"]
    assert "iVBOR" not in error["message"] + seer.log


@pytest.mark.parametrize("flags", [(), ("--text-only",)])
def test_a_chat_gets_the_bos_that_a_processor_adds(tmp_path, flags):
    folder = shutil.copytree(VISION / "llava", tmp_path / "model")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    bos, first = "<|endoftext|>", {"Sequence": {"id": "A", "type_id": 0}}
    tokenizer["post_processor"] = {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": bos, "type_id": 0}}, first],
        "pair": [first, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {bos: {"id": bos, "ids": [0], "tokens": [bos]}},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    with Server(folder, *SEER_FLAGS, *flags) as running:
        body = {"messages": [{"role": "user", "content": "Hi"}], "return_token_strs": True}
        assert running.post("/tokenize", body)["token_strs"][:2] == [bos, "<|im_start|>"]


def test_the_first_image_past_the_limit_is_named(seer):
    error = seer.post(CHAT, {"messages": MESSAGES * 2}, status=400)["error"]
    assert error["param"] == "messages[5].content[0]"
    assert "--max-images" in error["message"]


def test_a_text_model_says_that_it_takes_none(server, seer):
    error = server.post(CHAT, {"messages": MESSAGES}, status=400)["error"]
    assert error["message"] == "messages[0].content[0] is an image. This model takes only text."
    assert [each.client.models.list().data[0].takes_images for each in (server, seer)] == [
        False,
        True,
    ]
    done = run("chat", MODELS / "llama", "Hi", "--image", VISION / "wide.png")
    assert "wide.png is an image. This model takes only text." in done.stderr


def test_the_terminal(seer, tmp_path):
    (tmp_path / "a b.png").write_bytes(TALL)
    first = said(seer, question(data_url(WIDE)))
    second = said(seer, [MESSAGES[0], {"role": "assistant", "content": first}, MESSAGES[2]])
    wide = ("--image", VISION / "wide.png")
    lines = f"What?\n/image {tmp_path}/missing.png\n/image {tmp_path}/a\\ b.png\nAnd?\n"
    done = run("chat", SEER, *GREEDY_FLAGS, *wide, stdin=lines.encode())
    assert done.stdout == f"{first}\n{second}\n"
    assert "Cannot read" in done.stderr
    assert run("chat", SEER, *wide, "What?", *GREEDY_FLAGS).stdout == first + "\n"


def test_generate_puts_images_at_their_tokens(answer):
    prompt = RAW.format("<image>", "<image>")
    flags = ("generate", SEER, *GREEDY_FLAGS, "--prompt", prompt, "--image", VISION / "wide.png")
    assert run(*flags, "--image", VISION / "tall.png").stdout == answer
    assert "<image> 2 times" in run(*flags).stderr


def test_a_batch_file(tmp_path):
    by_file = conversation(lambda image: part((VISION / NAMES[image]).as_uri()))
    lines = [{"messages": each, "logprobs": True} for each in (MESSAGES, by_file, question("a:b"))]
    (tmp_path / "in").write_text("\n".join(map(json.dumps, lines)))
    files = ("--input", tmp_path / "in", "--output", tmp_path / "out")
    run("generate", SEER, *GREEDY_FLAGS, *files, "--allowed-local-media-path", VISION)
    *answers, failed = map(json.loads, (tmp_path / "out").read_text().splitlines())
    for record in answers:
        entries = record["response"]["body"]["choices"][0]["logprobs"]["content"]
        assert [each["logprob"] for each in entries] == LOGPROBS
    assert failed["error"]["param"] == "messages[0].content[0]"


def test_python_takes_paths_bytes_and_allowed_urls():
    options = {"threads": 1, "quantization": "f32", "allowed_local_media_path": VISION}
    with plait.Engine(SEER, **options) as engine:
        assert engine.models()[0]["takes_images"]
        for form in (
            lambda image: VISION / NAMES[image],
            lambda image: part((VISION / NAMES[image]).as_uri()),
            plait.ImageData,
            part,
        ):
            reply = engine.chat.completions.create(
                messages=conversation(form), logprobs=True, **GREEDY
            )
            assert [each.logprob for each in reply.choices[0].logprobs.content] == LOGPROBS
        with pytest.raises(plait.RequestError, match="allowed-media-domains"):
            engine.chat.completions.create(messages=question("http://images.invalid/a.png"))


def test_a_step_engine_takes_mlcs_image_data(answer):
    inputs = [
        TextData("<|im_start|>user\n"),
        ImageData.from_url(data_url(WIDE), {}),
        TextData("What?<|im_end|>\n<|im_start|>assistant\nA plait.<|im_end|>\n<|im_start|>user\n"),
        ImageData(TALL),
        TextData("And?<|im_end|>\n<|im_start|>assistant\n"),
    ]
    with plait.StepEngine(SEER, threads=1, quantization="f32") as engine:
        config = plait.GenerationConfig(logprobs=True, **GREEDY)
        texts, logprobs = engine.generate([inputs, [ImageData(WIDE)]], config)
    assert texts[0] == [answer]
    assert [json.loads(each)["logprob"] for each in logprobs[0][0]] == LOGPROBS


def test_the_manuals_examples(seer, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "photo.jpg").write_bytes(WIDE)
    shorter = seer.post("/tokenize", {"messages": question(data_url(WIDE))})["count"]
    [readmes] = [code for code in code_in("../README.md", "python") if "photo.jpg" in code]
    for code in [readmes, *code_in("images.md", "python")]:
        code = code.replace("http://127.0.0.1:8000", seer.url)
        code = code.replace("HuggingFaceTB/SmolVLM-256M-Instruct", str(SEER))
        names = {"client": seer.client}
        exec(code.replace("max_tokens=64", "max_tokens=4, temperature=0"), names)
        assert names["reply"].usage.prompt_tokens > shorter
        assert capsys.readouterr().out.strip()
