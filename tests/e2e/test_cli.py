"""The commands: what they print, where, and their exit status."""

import json
import math
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BINARY, MODELS, run

LLAMA = MODELS / "llama"
DRAFT = MODELS / "llama-draft"
TEXT = "Once upon a time there was a little café on the corner of the street.\n"


def output(*args, **options):
    result = run(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def copy_of_llama(folder, *names):
    for name in names or [path.name for path in LLAMA.iterdir()]:
        shutil.copy(LLAMA / name, folder)
    return folder


def test_version_help_and_devices():
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", output("--version"))
    assert "perplexity" in output("--help")
    assert "--max-total-sequence-length" in output("serve", "--help")
    assert "cpu" in output("devices").lower()


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "serve"),
        (["serv"], 'no command "serv"'),
        (["-v"], "no flag -v"),
        (["generate", LLAMA, "--max_tokens", 3], "generate has no flag --max_tokens."),
        (["generate", LLAMA, "--prompt", "two", "words", "more"], '"words" is neither'),
        (["tokenize", LLAMA, "--file", ""], "--file"),
        (["perplexity", LLAMA, "--file", "a", "--against", ""], "--against"),
        (["convert", LLAMA, "-o", ""], "--output"),
        (["serve", "--api-key=", LLAMA], "--api-key"),
        (["chat", "./absent", "--temperature", 3], "temperature"),
        (["bench", LLAMA, "--depths", "1,x"], "--depths takes a whole number"),
        (["plan"], "MODEL"),
        (["plan", LLAMA, "--bogus"], "--bogus"),
        (["plan", LLAMA, "--mode", "fast"], "--mode"),
        (["plan", LLAMA, "--threads", "0"], "--threads"),
        (["plan", LLAMA, "--memory-limit", "lots"], "--memory-limit"),
        (["plan", LLAMA, "--overrides", "bogus=1"], "bogus"),
        (["serve", LLAMA, "--port", "70000"], "--port"),
        (["serve", LLAMA, "--api-key", ""], "--api-key"),
        (["serve", LLAMA, "--api-key", "key\n"], "--api-key"),
        (["serve", LLAMA, "--allow-origins", "example.test"], "--allow-origins"),
        (["serve", LLAMA, "--allow-credentials"], "--allow-origins"),
        (["chat", LLAMA, "--top-p", "2"], "top_p"),
        (["generate", LLAMA], "--prompt"),
        (["generate", LLAMA, "--input", "a"], "--output"),
        (["generate", LLAMA, "--input", "a", "--output", "b", "--prompt", "c"], "--prompt"),
        (["generate", LLAMA, "--prompt", "a", "--temperature", "-1"], "temperature"),
        (["generate", LLAMA, "--prompt", "a", "--max-tokens", "many"], "--max-tokens"),
        (["generate", LLAMA, "--prompt", "a", "--seed", 2**64], "--seed"),
        (["perplexity", LLAMA, "--file", "a", "--chunks", "0"], "--chunks"),
        (["bench", LLAMA, "--repeats", "0"], "repeats"),
    ],
)
def test_wrong_usage_is_status_2_and_names_the_argument(args, named):
    result = run(*args)
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr


@pytest.mark.parametrize("command", [["generate", "--prompt", "a"], ["serve", "--port", "0"]])
@pytest.mark.parametrize("fault", ["missing", "truncated", "unsupported"])
def test_a_bad_model_is_one_message_and_status_1(tmp_path, command, fault):
    model, named = copy_of_llama(tmp_path), "model.safetensors"
    if fault == "missing":
        model, named = tmp_path / "absent", "absent"
    elif fault == "truncated":
        (model / named).write_bytes((LLAMA / named).read_bytes()[:-1000])
    else:
        named = "mamba"
        (model / "config.json").write_text(json.dumps({"model_type": named}))
    result = run(*command, model)
    assert (result.returncode, result.stdout) == (1, "")
    [message] = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert named in message


def test_generate_prints_exactly_what_the_server_answers(server):
    expected = server.complete(TEXT, max_tokens=20, temperature=0.9, seed=-3, top_k=50)
    flags = ["--max-tokens", 20, "--temperature", 0.9, "--seed", -3, "--top-k", 50]
    assert output("generate", LLAMA, "--prompt", TEXT, *flags) == expected["choices"][0]["text"]


@pytest.mark.parametrize("prompt", ["--stop=", "--stop", "[a,b]"])
def test_a_value_may_be_empty_or_look_like_a_flag(server, prompt):
    expected = server.complete(prompt, max_tokens=5, seed=1)["choices"][0]["text"]
    flags = ["--stop=", "--prompt", prompt, "--max-tokens=5", "--seed", 1]
    assert output("generate", LLAMA, *flags) == expected


@pytest.mark.parametrize(
    "args",
    [["--version"], ["plan", "--help"], ["plan", LLAMA], ["chat", LLAMA, "--max-tokens", "2"]],
)
def test_a_full_disk_is_one_message_and_status_1(args):
    with open("/dev/full", "wb") as full:
        result = subprocess.run(
            [BINARY, *args], input=b"a\nb\n", stdout=full, stderr=subprocess.PIPE, check=False
        )
    errors = re.findall(r"(?m)^error: (.*)", result.stderr.decode())
    assert errors == ["Cannot write to the standard output: No space left on device."]
    assert result.returncode == 1


@pytest.mark.parametrize("ending", [signal.SIGPIPE, signal.SIGINT])
def test_a_closed_pipe_or_ctrl_c_ends_an_answer_without_a_word(ending):
    command = [BINARY, "generate", LLAMA, "--prompt", "a", "--ignore-eos", "--log-level", "error"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pipesize=4096,  # The answer cannot end while nobody reads it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.read(process.stdout.fileno(), 1)
        process.stdout.close() if ending == signal.SIGPIPE else process.send_signal(ending)
        assert (process.stderr.read(), process.wait()) == (b"", -ending)


def test_generate_refuses_a_prompt_over_the_context():
    result = run("generate", LLAMA, "--prompt", TEXT * 20, "--context-window-size", 32)
    assert (result.returncode, result.stdout) == (1, "")
    assert "32" in result.stderr


def test_the_draft_may_come_before_the_model_and_wins_over_overrides():
    flags = ["--overrides", "additional_models=absent", "--additional-models", f"{DRAFT},draft.so"]
    result = run("plan", *flags, LLAMA, "--json")
    names = [model["name"] for model in json.loads(result.stdout)["models"]]
    assert names == [str(LLAMA), str(DRAFT)]
    assert '"draft.so" is not used' in result.stderr


def test_a_step_too_small_for_the_sequences_is_reported():
    flags = ["--max-tokens", 1, "--max-num-sequence", 32, "--prefill-chunk-size", 4]
    log = run("generate", LLAMA, "--prompt", "a", *flags).stderr
    assert "4 sequences at once" in log
    assert "--prefill-chunk-size lets only 4" in log


def test_plan_needs_only_the_config_and_adds_up(tmp_path):
    model = copy_of_llama(tmp_path, "config.json")
    overrides = "max_num_sequence=3;max_total_seq_length=1024;context_window_size=100"
    flags = ["--overrides", overrides, "--context-window-size", 200, "--memory-limit", "2GiB"]
    plan = json.loads(output("plan", model, "--json", *flags))
    terms = ("weights", "kv_cache", "buffers", "runtime")
    assert sum(plan[f"{term}_bytes"] for term in terms) == plan["total_bytes"]
    assert plan["total_bytes"] < plan["budget_bytes"] == 2 << 30
    assert (plan["max_num_sequence"], plan["context_window_size"]) == (3, 200)
    assert plan["kv_cache_tokens"] == 1024
    assert "1,024" in output("plan", model, *flags)
    assert run("plan", model, "--memory-limit", "1MiB").returncode == 1


@pytest.mark.parametrize(
    "flags",
    [
        ["--memory-limit", "30MiB"],
        ["--memory-limit", "100MiB", "--max-total-sequence-length", 400_000],
    ],
)
def test_the_terms_of_a_refusal_really_pass_the_budget(flags):
    def mebibytes(amount, unit):
        return float(amount) * 1024 ** ("BKMG".index(unit[0]) - 2)

    result = run("plan", LLAMA, *flags)
    assert (result.returncode, result.stdout) == (1, "")
    rows = re.findall(r"(?m)^  ([\w ]+?) +([\d.]+) (\w*B)  ", result.stderr)
    terms = {name: mebibytes(amount, unit) for name, amount, unit in rows}
    total = terms.pop("total")
    assert list(terms) == ["weights", "KV cache", "buffers", "runtime"]
    assert sum(terms.values()) == pytest.approx(total, abs=0.25)  # Each is rounded to 0.1.
    assert total > int(flags[1].removesuffix("MiB"))


def test_the_default_threads_follow_the_affinity_mask():
    def keep_one_cpu():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    flags = ["--prompt", "a", "--max-tokens", 1, "--device", "cpu"]
    assert re.search(
        r"CPU, .*, 1 thread\b", run("generate", LLAMA, *flags, preexec_fn=keep_one_cpu).stderr
    )


def test_tokenize_needs_only_the_tokenizer(server, tmp_path):
    model = copy_of_llama(tmp_path, "tokenizer.json")
    text = "naïve\r\n\0 日本"
    expected = server.post("/tokenize", {"prompt": text})["tokens"]
    assert json.loads(output("tokenize", model, stdin=text.encode())) == expected
    assert output("tokenize", model) == "[]\n"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "text").write_bytes(text.encode(encoding))
        assert json.loads(output("tokenize", model, "--file", tmp_path / "text")) == expected
    for encoding in ("latin-1", "utf-16-le"):
        (tmp_path / "text").write_bytes("naïve".encode(encoding))
        refused = run("tokenize", model, "--file", tmp_path / "text")
        assert refused.returncode == 1 and "Save it as UTF-8" in refused.stderr


def test_perplexity_is_that_of_each_windows_second_half(server, tmp_path):
    text = TEXT * 60
    tokens = server.post("/tokenize", {"prompt": text})["tokens"]
    reply = server.complete([tokens[:512], tokens[512:1024]], echo=True, logprobs=0, max_tokens=0)
    scores = [x for choice in reply["choices"] for x in choice["logprobs"]["token_logprobs"][257:]]
    expected = math.exp(-sum(scores) / len(scores))

    (tmp_path / "text").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    command = ["perplexity", LLAMA, "--file", tmp_path / "text", "--chunks", 2]
    result = json.loads(output(*command, "--json", "--against", LLAMA))
    assert result["perplexity"]["value"] == pytest.approx(expected, rel=1e-5)
    assert result["scored_tokens"] == 510
    assert 0 < result["against"]["kl_divergence"]["value"] < 0.05
    assert f"{result['perplexity']['value']:.4f}" in output(*command)
    assert "no effect" in run(*command, "--additional-models", DRAFT).stderr
