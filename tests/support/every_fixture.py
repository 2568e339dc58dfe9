"""Greedy and seeded requests on every tiny model, for comparing two builds bit for bit."""

import json
import shutil

import gguf
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

from harness import MODELS

FIXTURES = MODELS.parent
TOKENS = [5, 17, 39, 3, 22, 30, 7] * 6  # Longer than windows and pages, within every vocabulary.
COMMON = {"max_tokens": 12, "logprobs": 5, "ignore_eos": True}
TEXT_REQUESTS = [
    {"prompt": TOKENS, "temperature": 0, "echo": True, **COMMON},
    {"prompt": TOKENS[:9], "seed": 1, "temperature": 0.9, "n": 2, **COMMON},
    {"prompt": "!#%", "seed": 2, "top_p": 0.9, "min_p": 0.01, "presence_penalty": 0.5, **COMMON},
]
EMBEDDING_REQUESTS = [{"input": [TOKENS[:5], TOKENS[:20]]}]


def names(pattern):
    paths = sorted(path for path in FIXTURES.glob(pattern) if path.suffix in ("", ".gguf"))
    assert paths, pattern
    return [str(path.relative_to(FIXTURES)) for path in paths]


NOT_MODELS = {"models/variants", "gguf/types.gguf", "gguf/qwen2-00002-of-00002.gguf"}
NOT_MODELS |= {"gguf/llama-linear.gguf", "gguf/llama-yarn.gguf"}  # They are headers alone.
NOT_MODELS |= {"heads/eagle3"}  # It names no layers, and its default ones need a deeper model.
KINDS = "models/* models/variants/*/* gguf/* gguf_architectures/* mlc/* packed/* converted-v*/*"
KINDS += " fp8/* nvfp4/* longrope lora/* heads/* embeddings/*"
# A case is a fixture, and any options after it.
CASES = [name for kind in KINDS.split() for name in names(kind) if name not in NOT_MODELS]
CASES += [f"models/llama --quantization {name}" for name in ("q4", "q8", "f16", "f32")]
CASES += ["models/qwen3 --kv-cache-dtype q8"]


def with_tokenizer(file, copy):
    """Adds the tokenizer of another GGUF file."""
    reader, added = gguf.GGUFReader(file), {}
    for key, field in gguf.GGUFReader(FIXTURES / "gguf/llama.gguf").fields.items():
        if key.startswith("tokenizer."):
            element = field.types[-1] if len(field.types) > 1 else None
            added[key] = MetadataDetails(field.types[0], field.contents(), sub_type=element)
    writer = gguf.GGUFWriter(copy, reader.fields["general.architecture"].contents())
    copy_with_new_metadata(reader, writer, added, [])
    return copy


def arguments_of(case, scratch):
    """Makes a whole model of a fixture that is only a part of one."""
    name, *options = case.split()
    fixture, kind = FIXTURES / name, name.partition("/")[0]
    if kind == "gguf_architectures":
        return [with_tokenizer(fixture, scratch / fixture.name)]
    if kind == "lora":
        return [MODELS / fixture.name.partition("-")[0], "--lora", fixture]
    if kind == "heads":
        target = "mistral" if fixture.name == "eagle-windowed" else "llama"
        return [MODELS / target, "--additional-models", fixture]
    if name.startswith("models/variants/"):
        shutil.copytree(MODELS / fixture.parent.name, scratch / "model")
    elif fixture.is_file() or any(fixture.glob("tokenizer.*")):
        return [fixture, *options]
    model = shutil.copytree(fixture, scratch / "model", dirs_exist_ok=True)
    if not any(model.glob("tokenizer.*")):
        shutil.copy(MODELS / "llama/tokenizer.json", model)
    return [model]


def answers(run, case, scratch):
    """`run(*arguments)` runs a plait. Numbers stay text, which has all their bits."""
    scratch.mkdir()
    requests = EMBEDDING_REQUESTS if case.startswith("embeddings/") else TEXT_REQUESTS
    given, written = scratch / "in.jsonl", scratch / "out.jsonl"
    given.write_text("".join(json.dumps(request) + "\n" for request in requests))
    options = ["--input", given, "--output", written, "--device", "cpu", "--threads", 1]
    run("generate", *arguments_of(case, scratch), *options)
    records = [json.loads(line, parse_float=str) for line in written.read_bytes().splitlines()]
    assert [record["error"] for record in records] == [None] * len(requests)
    bodies = [record["response"]["body"] for record in records]
    return [body.get("choices") or body["data"] for body in bodies]
