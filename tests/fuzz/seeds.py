"""Writes a fuzz target's first inputs and its dictionary: seeds.py TARGET FOLDER DICTIONARY.

The inputs are made from tests/fixtures, and the dictionary from the strings in the parser's source.
"""

import base64
import json
import re
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
SHARD_BYTES = 512 * 1024  # As in weight_targets.cpp.


def load(path):
    return json.loads((FIXTURES / path).read_bytes())


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def bundle(files):
    return b"".join(
        b"\n=== %s\n%s" % (name.encode(), content if type(content) is bytes else compact(content))
        for name, content in files.items()
    )


def safetensors():
    for group in ["models", "packed", "fp8", "nvfp4", "lora", "converted-v1", "converted-v2"]:
        for folder in sorted((FIXTURES / group).iterdir()):
            settings = "config adapter_config generation_config plait model.safetensors.index"
            settings += " hf_quant_config"
            paths = [folder / f"{name}.json" for name in settings.split()]
            files = {path.name: load(path) for path in paths if path.exists()}
            for path in folder.glob("*model*.safetensors"):
                content = path.read_bytes()
                end = 8 + int.from_bytes(content[:8], "little")
                # Only the readers of GPTQ and NVFP4 look at the data.
                is_read = folder.name.startswith("gptq") or group == "nvfp4"
                data = content[end:] if is_read else b""
                files[path.name] = content[8:end] + b"\n" + data
            yield bundle(files)
    for case in load(FIXTURES / "settings/generation.json").values():
        edits = {
            name: edit for name, edit in case["edits"].items() if name != "config.json" and edit
        }
        yield bundle({"config.json": {"model_type": "llama"}} | edits)
    for case in load(FIXTURES / "settings/embeddings.json").values():
        folder = FIXTURES / case["fixture"]
        files = {name: load(folder / name) for name in ["config.json", "modules.json"]}
        files["pooling.json"] = load(folder / "1_Pooling/config.json")
        edits = {name: edit for name, edit in case["edits"].items() if isinstance(edit, dict)}
        yield bundle(files | edits)
    yield bundle({"model.safetensors": b"\2\0\0\0\0\0\0\0{}"})


def gguf_header(path):
    content = path.read_bytes()
    last_name = max(content.rfind(b".weight"), content.rfind(b".bias"))
    return content[: last_name + 64] if last_name > 0 else content


def gguf():
    yield from map(gguf_header, sorted(FIXTURES.rglob("*.gguf")))


def tower():
    for path in sorted(FIXTURES.glob("vision/*/expected.json")):
        yield bundle({each.name: load(each) for each in path.parent.glob("*config.json")})
    for folder in sorted(FIXTURES.glob("vision/*/gguf")):
        yield bundle({each.name: gguf_header(each) for each in folder.iterdir()})


def logits():
    yield b"_logits_" + b"".join(count.to_bytes(4, "little") for count in (8, 5, 2))


def mlc():
    for path in sorted(FIXTURES.glob("mlc/*/*-cache.json")):
        index = load(path)
        for shard in index["records"]:
            shard.update(dataPath="params_shard_0.bin", nbytes=SHARD_BYTES)
        config = "mlc-chat-config.json"
        yield bundle({config: load(path.parent / config), path.name: index})


def pickle():
    for path in sorted(FIXTURES.glob("torch/*.bin")):
        yield path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from (archive.read(n) for n in archive.namelist() if n.endswith(".pkl"))


def shrunk(document):
    """With few enough tokens that most mutations land on the other parts."""
    model = document["model"]
    if model["type"] == "BPE":
        model["merges"] = model["merges"][:12]
        kept = {part for pair in model["merges"] for part in [*pair, "".join(pair)]}
        kept |= {*"Ġ▁aeiou.", "<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>"}
        tokens = [token for token in model["vocab"] if token in kept]
        model["vocab"] = {token: at for at, token in enumerate(tokens)}
    return document


def tokenizer():
    prompt = {"prompt": " ".join(load("tokenizers/texts.json")).encode()}
    for case in load("tokenizers/pipelines.json"):
        document = load(f"tokenizers/{case['base']}/tokenizer.json")
        change = dict(case["change"])
        document["model"] |= change.pop("model", {})
        document["added_tokens"] += change.pop("added_tokens", [])
        if all(type(merge) is list for merge in document["model"].get("merges", [])):
            document = shrunk(document)
        yield bundle({"tokenizer.json": document | change} | prompt)

    base = shrunk(load("tokenizers/byte-level/tokenizer.json"))
    merges = "\n".join(" ".join(pair) for pair in base["model"]["merges"]).encode()
    halves = {"vocab.json": base["model"]["vocab"], "merges.txt": merges}
    for case in load("tokenizers/settings.json"):
        yield bundle(
            case["files"] | (halves if case["halves"] else {"tokenizer.json": base}) | prompt
        )

    templates = {"chat_template": [{"name": "default", "template": "{{ messages }}"}]}
    for path in sorted(FIXTURES.glob("tokenizers/spm/*.model")):
        yield bundle(
            {"tokenizer.model": path.read_bytes(), "chat_template.json": templates} | prompt
        )
    unigram = FIXTURES / "rerankers/xlm-roberta"
    for name in ["tokenizer.json", "sentencepiece.bpe.model"]:
        yield bundle(
            {each: (unigram / each).read_bytes() for each in [name, "config.json"]} | prompt
        )
    kimi = FIXTURES / "tokenizers/tiktoken"
    yield bundle({path.name: path.read_bytes() for path in kimi.glob("t*")} | prompt)
    ranks = (kimi / "tiktoken.model").read_bytes()
    qwen = {"tokenizer_config.json": {"tokenizer_class": "QWenTokenizer"}, "qwen.tiktoken": ranks}
    yield bundle(qwen | prompt)
    pieces = "\n".join(load("tokenizers/word-piece/tokenizer.json")["model"]["vocab"]).encode()
    bert = {"tokenizer_config.json": {"tokenizer_class": "BertTokenizer"}, "vocab.txt": pieces}
    yield bundle(bert | prompt)
    lines = b"1 'a' 1\n2 b' \\xc2' 2\n3 \"'\\u200b\\n\" 5\n"
    yield bundle({"rwkv_vocab_v20230424.txt": lines} | prompt)
    yield bundle({"tokenizer_model": b"\xde\x00\x02\x01\xc4\x01a\xcd\x01\x00\xc4\x02ab"} | prompt)


def jinja():
    return (source.encode() for source in load("chat_templates/snippets.json"))


def agent():
    lark = 'start: a+ ["x"i] | start /b./s\n?a.1: "0".."9"~2 -> c\n  | "(" start ")" WS{1,}\n'
    lark += "%import common (WS, LF)\n%ignore LF"
    yield lark.encode()

    schema = {"type": "object", "properties": {"x": {"type": "string"}}}
    custom = {"type": "custom", "name": "g"}
    custom["format"] = {"type": "grammar", "syntax": "lark", "definition": lark}
    tools = [{"type": "function", "name": "f", "parameters": schema}]
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "custom_tool_call", "call_id": "1", "name": "g", "input": "a"},
        {"type": "function_call_output", "call_id": "1", "output": "b"},
    ]
    space = {"type": "namespace", "name": "n", "tools": tools}
    yield compact({"input": items, "tools": [custom, space], "tool_choice": custom})

    use = {"type": "tool_use", "id": "1", "name": "f", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "a"}]}
    turns = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    tools = [{"name": "f", "input_schema": schema}]
    yield compact({"system": "a", "messages": turns, "tools": tools, "thinking": {"type": "a"}})

    turns = [{"role": "assistant", "thinking": "a", "tool_calls": [{"function": {"name": "f"}}]}]
    yield compact({"messages": turns, "prompt": "a", "options": {"seed": 1}, "format": "json"})


def request():
    question = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    sampling = {"n": 2, "best_of": 2, "max_tokens": 5, "temperature": 0.5, "top_k": 3, "seed": -1}
    sampling |= {"logit_bias": {"7": -1.5}, "stop": ["\n"], "stop_token_ids": [2], "stream": True}
    for prompt in ["Hi", [1, 2], ["a", [3]]]:
        yield compact({"prompt": prompt, "echo": True, "logprobs": 2} | sampling)
    for history in [question, *load("chat_templates/histories.json").values()]:
        kwargs = {"chat_template_kwargs": {"enable_thinking": True}, "reasoning_effort": "none"}
        yield compact({"messages": history, "logprobs": True, "top_logprobs": 1} | kwargs)

    for case in load("schemas.json"):
        format = {"type": "json_schema", "json_schema": {"schema": case["schema"]}}
        yield compact({"prompt": "Hi", "response_format": format})
    for field, source in [
        ("regex", r"^(?:a|[^b-d\s]\d{1,3})+\.?$"),
        ("grammar", 'root ::= "a" item* | [^x-z]{2,}\nitem ::= ("b" root)? # note'),
        ("guided_choice", ["a", "b"]),
    ]:
        yield compact({"prompt": "Hi", field: source})

    parameters = {"properties": {"x": {"type": "string"}, "y": {"enum": [1]}}, "required": ["x"]}
    tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [tool]}}
    call = '{"name": "f", "arguments": {"x": "1"}}'
    for answer, choice in [
        (f"<think>a</think>\n<tool_call>\n{call}\n</tool_call>", "auto"),
        ("<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n</function>", "required"),
        ('<|python_tag|>{"name": "f", "parameters": {"x": "1"}}', tool),
        (f"[TOOL_CALLS][{call}, {call}]", allowed),
        ('[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{"x": "1"}', "auto"),
        ("<|channel|>analysis<|message|>a<|end|><|start|> to=functions.f<|message|>{}", "auto"),
    ]:
        messages = [{"role": "assistant", "content": answer}]
        body = compact({"messages": messages, "tools": [tool], "tool_choice": choice})
        yield from (body + b" " * spaces for spaces in range(16))  # Its size picks the syntax.


def media():
    yield from (b"data:image/png;base64,QUJD%0A-_==", b"https://a.example.com:80/x?y", b"///a/../b")
    yield rb'{"@": ["data:;base64,@\/\n\u002B", "a\"@"]}'


def http():
    yield b"GET http://b.a.test:80/a%20b?c HTTP/1.1\r\nHost: [::1]:80\r\n\r\n" * 2
    yield b"POST / HTTP/1.0\r\nHost: localhost\r\nContent-Length: 3\r\n\r\nabc\r\n"
    yield b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\n"


def hub():
    paths = ["X-UD-Q4_K_M.gguf", "Q8_0/X-Q8_0-00001-of-00002.gguf", "mmproj-F16.gguf"]
    page = [{"type": "file", "path": path, "lfs": {"oid": "a" * 64}} for path in paths]
    cached = {"format_version": 1, "files": {path: {"blob_id": "a" * 40} for path in paths}}
    for line in [
        b"a/X@v1:Q8_0",
        b"hf://models/a/X@refs/pr/1/config.json",
        b"https://huggingface.co/a/X/blob/v%2F1/x.gguf?show_file_info=y.gguf#top",
        b'"api";r=0;t=55',
        b"Wed, 21 Oct 2015 07:28:00 GMT",
    ]:
        yield from (line + b"\n" + compact(listing) for listing in [page, cached])


def prefixes():
    for size in [0, 16, 32, 96]:
        yield from (bytes([mode]) + b"plaitkv\x01".ljust(size, b"a")[:size] for mode in range(4))


def grammar():
    for case in load("schemas.json"):
        yield b"0" + compact(case["schema"])
    yield rb"1^(?:a|[^b-d\s]\d{1,3})+\.?$|(.{2,40}e)*"
    yield b'2root ::= "a" item* | [^x-z]{2,}\nitem ::= ("b" root)? # note'
    yield b'2root ::= root "+" root | (sum | "e"?){2,5}\nsum ::= term "t"\nterm ::= sum | "("'


def answer():
    for index, case in enumerate(load("call_syntaxes.json").values()):
        for choices in range(4):
            yield bytes([index, choices]) + f"<think>Hm.</think>Oh. {case['answer']}".encode()


def image():
    for line in (FIXTURES / "images/files.jsonl").read_text().splitlines():
        yield base64.b64decode(json.loads(line)["base64"])
    for line in (FIXTURES / "images/processors.jsonl").read_text().splitlines():
        for files in json.loads(line)["spellings"]:
            settings = {"image_processor": files.get("preprocessor_config.json")}
            yield compact(settings | files["processor_config.json"])


TARGETS = {
    "safetensors": (
        safetensors,
        "formats/*.cpp formats/packed/* formats/lora/* formats/converted/*",
    ),
    "gguf": (gguf, "formats/gguf/* text/gguf_vocabulary.cpp engine/load/text_files.cpp"),
    "tower": (tower, "formats/vision/* formats/gguf/mmproj/* models/vision/*"),
    "logits": (logits, "formats/saved_logits.cpp"),
    "mlc": (mlc, "formats/mlc/* formats/packed/scheme.cpp"),
    "hub": (hub, "formats/hub/* formats/gguf/file_choice.cpp"),
    "prefixes": (prefixes, "kv/disk/*"),
    "pickle": (pickle, "formats/pickle.cpp formats/torch_file.cpp"),
    "tokenizer": (tokenizer, "text/hf/* text/regex_dialect.cpp text/rwkv_vocabulary.cpp"),
    "image": (image, "image/*.cpp image/settings.h image/codecs/*.cpp"),
    "jinja": (jinja, "text/jinja/*"),
    "grammar": (grammar, "grammar/*.cpp"),
    "request": (request, "api/*.cpp api/*/*.cpp chat/*.cpp grammar/*.cpp"),
    "agent": (agent, "api/*.cpp api/*/*.cpp"),
    "media": (media, "api/media/* base/json_blobs.cpp"),
    "answer": (answer, "chat/*.cpp text/syntax/known_syntaxes.cpp"),
    "http": (http, "server/host_names.cpp server/http/request_reader.cpp"),
}


def dictionary(patterns):
    paths = [path for pattern in patterns.split() for path in (ROOT / "src").glob(pattern)]
    source = re.sub(r"#include.*", "", "".join(path.read_text() for path in paths))
    words = set(re.findall(r'"([!#-\[\]-~]{2,40})"', source))
    words |= {str(2**bits - less) for bits in [16, 24, 31, 32, 56, 63, 64] for less in [0, 1]}
    return "".join(f'"{word}"\n' for word in sorted(words | {"null", "-1", "1e308", "[]", "{}"}))


if __name__ == "__main__":
    target, folder, words_file = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    make_seeds, sources = TARGETS[target]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(make_seeds()):
        (folder / f"seed-{number}").write_bytes(seed)
    words_file.write_text(dictionary(sources))
