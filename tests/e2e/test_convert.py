"""`convert`, the format that it writes, and the copies that are kept of models from a mock hub."""

import json
import os
import re
import resource
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash
from full_disk import FULL_DISK, limit_file_size

from harness import MODELS, Server, read_reply, run, wait_until
from mock_hub import MODEL, MockHub

FIXTURES = MODELS.parent
LLAMA = MODELS / "llama"
WEIGHTS = "plait.safetensors"
GENERATE = ["--prompt", "Hello", "--max-tokens", "8", "--temperature", "0", "--threads", "1"]


def succeed(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result


def refusal(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 1, result.stderr
    return result.stderr


def generate(model, *flags, **options):
    return succeed("generate", model, *GENERATE, *flags, **options)


def prompt_logprobs(server, prompt):
    reply = server.complete(prompt, echo=True, logprobs=0, max_tokens=0)
    return reply["choices"][0]["logprobs"]["token_logprobs"][1:]


def behavior(model, *flags):
    """Depends on the weights, the tokenizer, the chat template and the sampling defaults."""
    with Server(model, "--threads", 1, *flags) as server:
        chat = {"messages": [{"role": "user", "content": "Hello, café"}], "max_tokens": 8}
        status, _, text = server.request("POST", "/v1/chat/completions", chat | {"seed": 1})
        reply = json.loads(text)["choices"] if status == 200 else status
        return prompt_logprobs(server, [5, 9, 30, 7, 21, 3]), reply


@pytest.fixture
def converted(tmp_path):
    succeed("convert", LLAMA, "-o", tmp_path / "model", "--quantization", "q4")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("models/llama", []),
        ("models/gpt2", ["--quantization", "q4"]),
        ("models/gemma3-multimodal", ["--quantization", "f32"]),
        ("models/gpt_neox", ["--quantization", "f16"]),
        ("models/qwen2_moe", ["--quantization", "q4"]),
        ("models/gpt_oss-mxfp4", []),
        ("models/gemma", ["--lora", FIXTURES / "lora/gemma-embedding"]),
        ("mlc/llama-q4f16_1", []),
        ("mlc/qwen3_moe-fp8_e4m3fn_bf16_block_scale", []),
        ("fp8/modelopt", []),
        ("nvfp4/modelopt", []),
        ("packed/awq-32", []),
        ("packed/gptq-act-order", ["--quantization", "q8"]),
        ("gguf/quantized.gguf", []),
        ("gguf/llama.gguf", ["--quantization", "q4f16_1"]),
        ("gguf/qwen2-00001-of-00002.gguf", []),
    ],
)
def test_a_converted_model_has_the_bits_and_the_plan_of_its_source(source, flags, tmp_path):
    def plan(*args):
        sizes = json.loads(succeed("plan", *args, "--json", "--memory-limit", "1GiB").stdout)
        return sizes["models"][0] | {"name": None}

    source, output = FIXTURES / source, tmp_path / "new" / "model"
    if source.is_dir() and not (source / "tokenizer.json").exists():
        source = shutil.copytree(source, tmp_path / "source")
        shutil.copy(LLAMA / "tokenizer.json", source)
    succeed("convert", source, "-o", f"{output}/", "--threads", 3, *flags)
    assert list(output.parent.iterdir()) == [output]
    # A first start calibrates on less of the text than convert does.
    is_calibrated = any(str(flag).startswith("q4") for flag in flags)
    assert (behavior(output) == behavior(source, *flags)) != is_calibrated
    assert plan(output) == plan(source, *flags)


@pytest.mark.parametrize("name", ["bert-older", "qwen3"])
def test_a_converted_embedding_model_gives_the_same_vectors(name, tmp_path):
    def vectors(model):
        with Server(model, "--threads", 1) as server:
            return server.post("/v1/embeddings", {"input": "Hello there"})["data"]

    succeed("convert", FIXTURES / "embeddings" / name, "-o", tmp_path)
    assert vectors(tmp_path) == vectors(FIXTURES / "embeddings" / name)


@pytest.mark.parametrize(
    ("version", "name"), [(1, "phi3"), (1, "gguf"), (2, "phi3"), (2, "gguf"), (3, "phi3")]
)
def test_every_format_version_still_opens(version, name):
    folder = FIXTURES / f"converted-v{version}" / name
    expected = json.loads((folder / "expected.json").read_text())
    for flags, tolerance in [([], 0.15), (["--quantization", "f32"], 1e-3)]:
        with Server(folder, "--threads", 1, *flags) as server:
            actual = prompt_logprobs(server, expected["prompt"])
        assert actual == pytest.approx(expected["logprobs"], abs=tolerance)


@pytest.mark.parametrize("name", ["phi3", "gguf", "llama"])
def test_a_folder_from_the_first_release_gives_that_releases_tokens_and_logprobs(name):
    recorded = json.loads((FIXTURES / "converted-v1" / name / "answers.json").read_text())
    with Server(FIXTURES / "converted-v1" / name, "--threads", 1, "--device", "cpu") as server:
        for case in recorded:
            choice = server.post(case["path"], case["request"])["choices"][0]
            assert {key: choice[key] for key in case["choice"]} == case["choice"]


def test_the_weights_are_mapped(converted):
    with Server(converted, "--threads", 1) as server, open(f"/proc/{server.process.pid}/maps") as f:
        assert str(converted / WEIGHTS) in f.read()


def test_the_safetensors_header_agrees_with_the_manifest(converted):
    content = (converted / WEIGHTS).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    weights = json.loads((converted / "plait.json").read_text())["weights"]
    assert len(header) == len(weights) + 1
    for weight in weights:
        first, end = (start + at for at in header[weight["name"]]["data_offsets"])
        assert (first, end - first) == (weight["offset"], weight["bytes"])
        assert xxhash.xxh3_64_hexdigest(content[first:end]) == weight["xxh3"]


def seal(manifest):
    """Gives the manifest its own checksum, by the rule in docs/converting.md."""
    covered = {key: value for key, value in manifest.items() if key not in ("files", "xxh3")}
    text = json.dumps(covered, separators=(",", ":"))
    return manifest | {"xxh3": xxhash.xxh3_64_hexdigest(text.encode())}


def test_the_manifest_has_a_checksum_of_itself_and_of_every_other_file(converted):
    manifest = json.loads((converted / "plait.json").read_text())
    assert manifest == seal(manifest)
    others = {name: data for name, data in files_of(converted).items() if "plait." not in name}
    assert manifest["files"] == {n: xxhash.xxh3_64_hexdigest(data) for n, data in others.items()}


def test_another_quantization_is_followed_with_a_warning(converted, tmp_path):
    assert "rounds it again" in succeed("plan", converted, "--quantization", "q8").stderr
    assert "warning" not in succeed("plan", converted, "--quantization", "q4").stderr
    succeed("convert", LLAMA, "-o", tmp_path / "wide", "--quantization", "f32")
    succeed("convert", tmp_path / "wide", "-o", tmp_path / "narrow", "--quantization", "q4")
    assert (tmp_path / "narrow" / WEIGHTS).read_bytes() == (converted / WEIGHTS).read_bytes()


@pytest.mark.parametrize(("model", "head"), [("llama", "eagle"), ("qwen2", "eagle3")])
def test_a_draft_head_works_on_a_converted_model(model, head, tmp_path):
    succeed("convert", MODELS / model, "-o", tmp_path)
    drafted = generate(tmp_path, "--additional-models", FIXTURES / "heads" / head)
    assert drafted.stdout == generate(MODELS / model).stdout
    assert "warning" not in drafted.stderr.lower()


def test_nothing_is_overwritten(converted, tmp_path):
    before = {path: path.read_bytes() for path in converted.iterdir()}
    for output in [converted, converted / "config.json"]:
        assert "already exists" in refusal("convert", MODELS / "gpt2", "-o", output)
    assert {path: path.read_bytes() for path in converted.iterdir()} == before
    assert list(tmp_path.iterdir()) == [converted]


def test_an_interrupted_run_leaves_no_model_and_can_be_repeated(tmp_path):
    output = tmp_path / "model"
    killed = run("convert", LLAMA, "-o", output, preexec_fn=limit_file_size)
    assert killed.returncode == -signal.SIGXFSZ
    (left,) = tmp_path.iterdir()
    assert left != output and "has no config.json" in refusal("plan", left)

    assert "Cannot write" in refusal("convert", LLAMA, "-o", output, **FULL_DISK)
    assert not list(tmp_path.iterdir())
    succeed("convert", LLAMA, "-o", output)
    assert generate(output).stdout == generate(LLAMA).stdout


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def replace(old, new):
    return lambda content: content.replace(old, new, 1)


def resealed(old, new):
    """A manifest that was written wrong, and not damaged later."""
    return lambda text: json.dumps(seal(json.loads(text.replace(old, new, 1)))).encode()


def swap_blocks(content):
    at = len(content) // 2 // 4096 * 4096
    return content[:at] + content[at + 64 : at + 128] + content[at : at + 64] + content[at + 128 :]


@pytest.mark.parametrize(
    ("file", "damage", "complaint"),
    [
        (WEIGHTS, lambda content: content[:-1], f"{WEIGHTS} is damaged: it has"),
        (WEIGHTS, lambda _: b"", f"{WEIGHTS} is damaged: it has 0 bytes"),
        (WEIGHTS, lambda content: flip(content, 30), "its header has the wrong checksum"),
        (WEIGHTS, lambda content: flip(content, 30_000), "has the wrong checksum"),
        (WEIGHTS, swap_blocks, "has the wrong checksum"),
        ("plait.json", lambda content: content[:-9], "plait.json"),
        ("plait.json", replace(b't_version": ', b't_version": 9'), "json has format version 9"),
        ("plait.json", replace(b'"q4"', b'"f32"'), "plait.json is damaged: it has the wrong"),
        ("plait.json", replace(b'"config.json"', b'"config.jsoo"'), 'lacks "config.jsoo"'),
        ("plait.json", resealed(b'"bits": 4', b'"bits": 7'), "format is not a layout"),
        ("plait.json", resealed(b'"bits": 4', b'"bits": 8'), "does not fit its format"),
        ("plait.json", resealed(b"model.norm", b"other"), "lacks the weight model.norm.weight"),
        (
            "config.json",
            replace(b'"rope_theta": ', b'"rope_theta": 1'),
            "config.json has the wrong",
        ),
        ("generation_config.json", replace(b"{", b'{"top_k": 1,'), "config.json has the wrong"),
        ("tokenizer.json", replace(b'"H"', b'"I"'), "tokenizer.json has the wrong checksum"),
    ],
)
def test_a_damaged_file_is_named(converted, file, damage, complaint):
    (converted / file).write_bytes(damage((converted / file).read_bytes()))
    for flags in [[], ["--quantization", "f32"]]:
        assert complaint in refusal("generate", converted, *GENERATE, *flags)


def test_other_line_ends_and_byte_order_marks_are_no_damage(converted):
    text = generate(converted).stdout
    for path in converted.glob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate(converted).stdout == text


def test_a_deliberate_edit_is_kept_by_doing_what_the_refusal_says(converted):
    manifest, template = converted / "plait.json", converted / "chat_template.json"
    template.write_text("{}")
    entry = re.search(r'add (".*") to "files"', refusal("tokenize", converted))[1]
    manifest.write_text(manifest.read_text().replace('"files": {', f'"files": {{{entry},'))
    succeed("plan", converted)

    template.write_text('{"chat_template": "Hi"}')
    old, new = re.search(r'replace (".*") with (".*") in', refusal("plan", converted)).groups()
    manifest.write_text(manifest.read_text().replace(old, new))
    succeed("plan", converted)


def overwrite_in_place(path, keep_time=False):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(bytes(4096))
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("in_mid_request", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(overwrite_in_place, id="overwritten"),
        pytest.param(lambda path: overwrite_in_place(path, keep_time=True), id="time-kept"),
        pytest.param(lambda path: os.truncate(path, 0), id="truncated"),
    ],
)
def test_weights_that_change_end_the_server_and_give_no_text(converted, change, in_mid_request):
    server = Server(converted, "--threads", 1, "--device", "cpu")
    try:
        body = {"prompt": "Hello", "max_tokens": 16_000, "ignore_eos": True}
        if in_mid_request:
            connection = server.begin(body)
            wait_until(lambda: server.metrics()["requests_running"])
            change(converted / WEIGHTS)
        else:
            change(converted / WEIGHTS)
            connection = server.begin(body)
        with connection:
            status, reply = read_reply(connection)
        assert status >= 500 and "while its weights were in use" in reply
        assert server.process.wait(30) == 1
    finally:
        server.process.kill()


def test_renaming_deleting_or_touching_served_weights_is_harmless(converted):
    weights, other = converted / WEIGHTS, converted / "other"
    other.write_bytes(bytes(weights.stat().st_size))
    changes = [weights.touch, lambda: other.replace(weights), lambda: shutil.rmtree(converted)]
    with Server(converted, "--threads", 1, "--device", "cpu") as server:
        expected = prompt_logprobs(server, [5, 9, 30, 7])
        for change in changes:
            change()
            assert prompt_logprobs(server, [5, 9, 30, 7]) == expected


def test_what_cannot_be_followed_is_refused(converted, tmp_path):
    adapter = ("--lora", FIXTURES / "lora/llama-patterns")
    assert "is a converted model" in refusal("plan", converted, *adapter)
    assert "--quantization" in refusal("convert", FIXTURES / "mlc/llama-q3f16_1", "-o", tmp_path)
    assert run("convert", LLAMA, "-o", tmp_path, "--mode", "server").returncode == 2
    assert run("convert", LLAMA).returncode == 2


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def hub(tmp_path):
    hub = MockHub(files_of(LLAMA))
    hub.environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    hub.kept = tmp_path / ".cache/plait/converted"
    hub.copies = lambda: sorted(path.name for path in hub.kept.glob("*"))
    yield hub
    hub.close()


def test_a_second_start_has_the_mtp_head_from_a_kept_copy(hub):
    hub.files.update(files_of(MODELS / "qwen3_5-right-mtp"))
    text = generate(MODEL, "--speculative-mode", "disable", env=hub.environment).stdout
    for _ in range(2):
        hub.seen.clear()
        done = generate(MODEL, "--spec-draft-length", 2, env=hub.environment)
        assert done.stdout == text and "at q8-mtp" in done.stderr and "warning" not in done.stderr
        assert not hub.seen and len(hub.copies()) == 2


def test_a_second_start_needs_only_the_kept_copy(hub, tmp_path):
    text = generate(LLAMA, env=hub.environment).stdout
    assert not hub.copies()
    assert generate(MODEL, env=hub.environment).stdout == text
    next(tmp_path.glob("**/snapshots/*/model.safetensors")).unlink()
    hub.seen.clear()
    assert generate(MODEL, env=hub.environment).stdout == text
    assert not hub.seen


def test_a_copy_is_kept_for_each_format_and_follows_the_commit(hub, tmp_path):
    for quantization in ["q8", "q4"]:
        generate(MODEL, "--quantization", quantization, env=hub.environment)
    assert hub.copies() == ["acme--tiny--q4", "acme--tiny--q8"]

    content = hub.files["model.safetensors"]
    start = 8 + struct.unpack_from("<Q", content)[0]
    hub.publish(hub.files | {"model.safetensors": content[:start] + bytes(len(content) - start)})
    shutil.rmtree(tmp_path / ".cache/huggingface")
    assert generate(MODEL, env=hub.environment).stdout != generate(LLAMA).stdout
    assert len(hub.copies()) == 2


def test_an_adapter_neither_uses_the_copy_nor_fills_it(hub):
    adapter = ("--lora", FIXTURES / "lora/llama-patterns")
    plain, adapted = generate(LLAMA).stdout, generate(LLAMA, *adapter).stdout
    assert plain != adapted
    for flags, text in [(adapter, adapted), ((), plain), (adapter, adapted)]:
        assert generate(MODEL, *flags, env=hub.environment).stdout == text


@pytest.mark.parametrize("file", [WEIGHTS, "plait.json"])
def test_a_damaged_copy_is_made_again(hub, file):
    text = generate(MODEL, env=hub.environment).stdout
    (path,) = hub.kept.glob(f"*/{file}")
    content = path.read_bytes()
    path.write_bytes(flip(content, len(content) - 3))
    again = generate(MODEL, env=hub.environment)
    assert again.stdout == text and "is made again" in again.stderr
    assert path.read_bytes() == content


def test_a_damaged_download_is_not_converted(hub, tmp_path):
    text = generate(MODEL, env=hub.environment | {"PLAIT_CACHE": "off"}).stdout
    for command in [("generate", MODEL, *GENERATE), ("convert", MODEL, "-o", tmp_path / "model")]:
        hub.seen.clear()
        overwrite_in_place(next(tmp_path.glob("**/snapshots/*/model.safetensors")))
        succeed(*command, env=hub.environment)
        assert hub.downloads() == ["model.safetensors"]
    assert (
        generate(MODEL, env=hub.environment).stdout == generate(tmp_path / "model").stdout == text
    )


def test_a_copy_in_format_version_1_is_made_again_from_checked_files(hub):
    text = generate(MODEL, "--quantization", "q4", env=hub.environment).stdout
    (copy,) = hub.kept.iterdir()
    content, source = files_of(copy), json.loads((copy / "plait.json").read_text())["source"]
    old = FIXTURES / "converted-v1/llama"
    manifest = json.loads((old / "plait.json").read_text()) | {"source": source}
    (copy / "plait.json").write_text(json.dumps(manifest))
    shutil.copy(old / WEIGHTS, copy)
    offline = hub.environment | {"HF_HUB_OFFLINE": "1"}
    assert generate(MODEL, "--quantization", "q4", env=offline).stdout == text
    assert files_of(copy) == content


def test_a_damaged_gguf_header_is_noticed_though_the_weights_come_from_the_copy(hub, tmp_path):
    hub.publish({"tiny.gguf": (FIXTURES / "gguf/llama.gguf").read_bytes()})
    text = generate(MODEL, env=hub.environment).stdout
    (cached,) = tmp_path.glob("**/snapshots/*/tiny.gguf")
    content = cached.read_bytes()
    cached.write_bytes(flip(content, content.index(b"rope.freq_base") + 19))
    assert generate(MODEL, env=hub.environment).stdout == text
    assert cached.read_bytes() == content


def test_a_limit_on_address_space_is_planned_for_and_costs_no_copy(hub):
    def under(mebibytes):
        limit = (mebibytes << 20,) * 2
        limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, limit)}
        return run("generate", MODEL, *GENERATE, "--device", "cpu", env=hub.environment, **limited)

    if under(1000).returncode == -signal.SIGABRT:
        pytest.skip("AddressSanitizer needs terabytes of address space")
    text = generate(MODEL, env=hub.environment).stdout
    (weights,) = hub.kept.glob(f"*/{WEIGHTS}")
    made = weights.stat()
    small, large = under(120), under(300)
    assert small.returncode == 1 and "ulimit -v" in small.stderr
    assert (
        large.stdout == text and int(re.search(r"a budget of (\d+)\.\d MiB", large.stderr)[1]) < 300
    )
    assert weights.stat().st_ctime_ns == made.st_ctime_ns


def test_a_cache_that_is_off_unusable_or_full_does_not_stop_a_start(hub):
    text = generate(MODEL, env=hub.environment | {"PLAIT_CACHE": "off"}).stdout
    unusable = hub.environment | {"PLAIT_CACHE": str(LLAMA / "config.json")}
    for options in [{"env": unusable}, {"env": hub.environment, **FULL_DISK}]:
        result = generate(MODEL, **options)
        assert result.stdout == text and "are not kept" in result.stderr
    assert not hub.copies()


def test_starts_at_the_same_time_convert_once(hub):
    text = generate(MODEL, env=hub.environment | {"PLAIT_CACHE": "off"}).stdout
    with ThreadPoolExecutor(4) as users:
        results = list(users.map(lambda _: generate(MODEL, env=hub.environment), range(4)))
    assert {result.stdout for result in results} == {text}
    log = "".join(result.stderr for result in results)
    assert log.count("are kept in") == 1 and "warning" not in log.lower()
    assert hub.copies() == ["acme--tiny--q8"]


def test_a_converted_model_can_be_published(hub, tmp_path):
    source = FIXTURES / "gguf/quantized.gguf"
    succeed("convert", source, "-o", tmp_path / "model")
    hub.publish(files_of(tmp_path / "model"))
    succeed("plan", MODEL, env=hub.environment)
    assert WEIGHTS not in hub.downloads()
    assert generate(MODEL, env=hub.environment).stdout == generate(source).stdout
    assert not hub.copies()
