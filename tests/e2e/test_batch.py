"""Batch jobs. The server tells what each answer must be."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from full_disk import disk_with_room

from harness import BINARY, EMBEDDING_MODELS, MODELS, ROOT, Server, run, wait_until

LLAMA = MODELS / "llama"
FIXTURES = MODELS.parent
TEMPLATE = "{{ messages[0].content }}"
CHAT = {"messages": [{"role": "user", "content": "Héllo 😀"}], "max_tokens": 5, "seed": 1}


def numbered(count, tokens=3):
    body = {"max_tokens": tokens, "ignore_eos": True}
    return [{"custom_id": i, "prompt": f"Item {i}", "seed": i, **body} for i in range(count)]


class BatchJob:
    def __init__(self, folder):
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"

    def write(self, lines, end="\n", encoding="utf-8"):
        texts = (x if isinstance(x, str) else json.dumps(x, ensure_ascii=False) for x in lines)
        self.input.write_bytes(end.join(texts).encode(encoding))

    def arguments(self, model=LLAMA):
        return ["generate", model, "--input", self.input, "--output", self.output, "--threads", "1"]

    def run(self, *flags, model=LLAMA, status=0, **options):
        result = run(*self.arguments(model), *flags, **options)
        assert (result.returncode, result.stdout) == (status, ""), result.stderr
        return result.stderr

    def records(self):
        return [json.loads(line) for line in self.output.read_bytes().splitlines()]

    def results(self):
        """Gives the parts of the records that are the same in every run."""
        return [(r["id"], r["custom_id"], r["response"]["body"]["choices"]) for r in self.records()]


@pytest.fixture
def job(tmp_path):
    return BatchJob(tmp_path)


def test_bodies_and_batch_lines_get_the_servers_answers_in_order(server, job):
    slow = {"prompt": "Hello", "n": 2, "max_tokens": 100, "seed": 2, "ignore_eos": True}
    line = {"custom_id": "c", "method": "POST", "url": "/v1/chat/completions"}
    job.write(
        [slow, CHAT, {**line, "body": {**CHAT, "stream": True}}, {"prompt": "a", "seed": None}]
    )
    job.run("--max-tokens", 2, "--seed", 7)
    chat = server.post(line["url"], CHAT)["choices"]
    assert [result[1:] for result in job.results()] == [
        (None, server.post("/v1/completions", slow)["choices"]),
        (None, chat),
        ("c", chat),
        (None, server.complete("a", max_tokens=2, seed=7)["choices"]),
    ]
    assert {(r["response"]["status_code"], r["error"]) for r in job.records()} == {(200, None)}


def test_embeddings(job):
    bert = EMBEDDING_MODELS / "bert"
    job.write([{"input": ["a", "b"]}, {"url": "/v1/embeddings", "body": {"input": "b"}}, CHAT])
    job.run(model=bert)
    first, second, third = job.records()
    with Server(bert) as server:
        expected = server.embed(["a", "b", "b"])
    data = first["response"]["body"]["data"] + second["response"]["body"]["data"]
    assert [item["embedding"] for item in data] == expected
    assert third["error"]["line"] == 3


def test_the_example_in_the_docs_runs(job):
    job.write([re.search(r"```jsonl\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.S)[1]])
    job.run("--max-tokens", 3)
    assert [len(choices) for _, _, choices in job.results()] == [1, 1, 2]


def test_a_bad_line_gets_an_error_with_its_number_and_the_rest_run(job):
    bad = [
        ('{"prompt": "a"', "not valid JSON"),
        ("[1]", "JSON object"),
        ({"text": "a"}, "messages, prompt, input or documents"),
        ({"custom_id": "x", "prompt": "a", "n": 0}, "n must be"),
        ({"url": "/v1/images", "body": {}}, "/v1/embeddings"),
        ({"url": "/v1/completions"}, "body is missing"),
        ({"method": "GET", "body": CHAT}, "POST"),
        ({"prompt": [5] * 16384}, "16384"),
        ("x" * (65 << 20), "64.0 MiB"),
    ]
    job.write(["", *(line for line, _ in bad), CHAT], end="\r\n")
    assert "Answers: 1. Errors: 9." in job.run()
    *errors, good = job.records()
    for number, (record, (_, named)) in enumerate(zip(errors, bad, strict=True), start=2):
        assert (record["response"], record["error"]["line"]) == (None, number)
        assert named in record["error"]["message"]
    assert (errors[3]["custom_id"], errors[3]["error"]["param"]) == ("x", "n")
    assert good["error"] is None


def test_a_bad_flag_is_wrong_usage_and_not_an_error_in_every_record(job):
    job.write([CHAT])
    assert "top_p" in job.run("--top-p", 2, status=2)
    assert not job.output.exists()


def test_encodings_line_ends_and_pipes_make_no_difference(job):
    lines = [CHAT, *numbered(2)]
    job.write(lines)
    job.run()
    expected = job.results()
    for end, encoding in [("\r\n", "utf-8-sig"), ("\r\n \r\n", "utf-16"), ("\r", "utf-8")]:
        job.output.unlink()
        job.write(lines, end, encoding)
        job.run()
        assert job.results() == expected
    job.output.unlink()
    text, job.input = job.input.read_bytes(), "/dev/stdin"
    job.run(stdin=text)
    assert job.results() == expected


def test_a_torn_record_is_written_again_and_whole_ones_are_kept(job):
    job.write(numbered(3))
    job.run()
    expected, whole = job.results(), job.output.read_bytes()
    first = whole.index(b"\n") + 1
    for left in (whole[:5], whole[: first - 1], whole[: first + 70], whole[:first] + b"\0" * 99):
        job.output.write_bytes(left)
        job.run()
        assert job.results() == expected
        assert job.output.read_bytes().startswith(left[: left.rfind(b"\n") + 1])


def test_a_killed_job_resumes_and_a_second_one_is_refused_meanwhile(job):
    job.write(numbered(300, tokens=8))
    job.run()
    expected = job.results()
    job.output.write_bytes(b"")
    with subprocess.Popen([BINARY, *job.arguments(), "--max-num-sequence", "1"]) as first:
        try:
            wait_until(lambda: job.output.stat().st_size)
            first.send_signal(signal.SIGSTOP)
            assert "Another job" in job.run(status=1)
        finally:
            first.kill()
    before = job.output.read_bytes()
    job.run()
    assert job.results() == expected
    assert job.output.read_bytes().startswith(before)


def test_a_full_disk_stops_the_job_and_loses_nothing(job):
    job.write(numbered(10))
    assert "same command will go on" in job.run(status=1, **disk_with_room(2000))
    assert job.output.stat().st_size == 2000
    job.run()
    assert [record["custom_id"] for record in job.records()] == list(range(10))


def test_a_finished_job_loads_no_model_and_takes_added_lines(job):
    job.write(numbered(2))
    job.run()
    before = job.output.read_bytes()
    assert "Memory plan" not in job.run()
    job.write(numbered(3))
    job.run()
    assert (job.output.read_bytes().startswith(before), len(job.records())) == (True, 3)


def test_an_output_that_is_not_this_jobs_is_left_alone(job):
    def check_refused(reason, *flags, **options):
        before = job.output.read_bytes()
        assert reason in job.run(*flags, status=1, **options)
        assert job.output.read_bytes() == before

    job.write(numbered(3))
    job.run()
    job.output.write_bytes(job.output.read_bytes() + b'{"id":"ba')
    check_refused("other sampling flags", "--top-k", 5)
    check_refused("other sampling flags", "--generation-config", "none")
    check_refused("other sampling flags", "--generation-config", MODELS / "llama")
    check_refused("another model", model=MODELS / "qwen2")
    check_refused("Cannot find the model", model=MODELS / "absent/llama")
    check_refused("another --lora", "--lora", FIXTURES / "lora/llama-patterns")
    check_refused("another --quantization", "--quantization", "q4")
    check_refused("--kv-cache-dtype", "--kv-cache-dtype", "q8")
    check_refused("another chat template", "--chat-template", TEMPLATE)
    check_refused("another --context-window-size", "--context-window-size", 64)
    job.write(numbered(2))
    check_refused("more records")
    job.write([*numbered(1), "", CHAT])
    check_refused("line 2 does not answer line 3")
    job.output.write_text("Notes with no line end")
    check_refused("not a whole record")
    job.output.write_bytes(job.input.read_bytes())
    check_refused("not a whole record")


def flip_last_byte(content):
    return content[:-1] + bytes([content[-1] ^ 1])


@pytest.mark.parametrize(
    ("file", "edit", "difference"),
    [
        ("model.safetensors", flip_last_byte, "another model"),
        ("generation_config.json", lambda _: b'{"top_k": 2}', "another model"),
        ("chat_template.jinja", lambda _: TEMPLATE.encode(), "another chat template"),
    ],
)
def test_a_model_is_known_by_its_content_and_not_its_name(job, tmp_path, file, edit, difference):
    job.write([CHAT])
    job.run()
    moved = shutil.copytree(LLAMA, tmp_path / "moved")
    (moved / "optimizer.pt").write_text("This decides nothing.")
    job.write([CHAT, CHAT])
    job.run("--quantization", "q8", "--max-num-sequence", 1, "--memory-limit", "1GiB", model=moved)

    (moved / file).touch()
    (moved / file).write_bytes(edit((moved / file).read_bytes()))
    assert difference in job.run(model=moved, status=1)


@pytest.fixture
def base_model(tmp_path):
    """It has no chat template."""
    folder = shutil.copytree(LLAMA, tmp_path / "base")
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings.pop("chat_template", None)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def test_lines_that_failed_run_again_once_they_are_cured(job, base_model):
    first, second, third = numbered(3)
    long = {"prompt": [5] * 40, "max_tokens": 4, "seed": 1}
    job.write([CHAT, first, long, "not JSON", {"prompt": "a", "n": 0}, second, CHAT])
    assert "Answers: 2. Errors: 5." in job.run("--context-window-size", 32, model=base_model)
    before = job.output.read_bytes().splitlines()
    job.output.chmod(0o600)

    job.write([CHAT, first, long, "not JSON", third, second, CHAT, first])
    text, job.input = job.input.read_bytes(), "/dev/stdin"
    cured = {"model": base_model, "stdin": text}
    assert "Answers: 7. Errors: 1." in job.run("--chat-template", TEMPLATE, **cured)
    assert "Memory plan" not in job.run("--chat-template", TEMPLATE, **cured)
    assert "another chat template" in job.run(status=1, **cured)
    after, records = job.output.read_bytes().splitlines(), job.records()
    assert [after[at] for at in (1, 3, 5)] == [before[at] for at in (1, 3, 5)]
    assert job.output.stat().st_mode & 0o777 == 0o600
    assert list(job.output.parent.glob("out.*")) == [job.output]

    job.output.unlink()
    job.run("--chat-template", TEMPLATE, **cured)
    for old, new in zip(records, job.records(), strict=True):
        assert (
            old["error"] or old["response"]["body"]["choices"] == new["response"]["body"]["choices"]
        )


def test_auto_truncate_may_cure_a_job_but_not_be_taken_back(job):
    job.write([{"input": "a"}, {"input": "a " * 400}])
    bert = {"model": EMBEDDING_MODELS / "bert"}
    assert "Errors: 1." in job.run(**bert)
    assert "Answers: 2. Errors: 0." in job.run("--auto-truncate", **bert)
    assert "--auto-truncate" in job.run(status=1, **bert)


@pytest.mark.parametrize("limit", [None, -1, 40])
def test_a_cure_is_refused_if_it_would_have_changed_an_earlier_answer(job, limit):
    job.write([{"prompt": "a", "ignore_eos": True, "max_tokens": limit}, {"prompt": [5] * 40}])
    job.run("--context-window-size", 32)
    assert "another --context-window-size" in job.run("--context-window-size", 64, status=1)


def test_a_job_that_stops_while_it_replaces_errors_loses_no_answer(job, base_model):
    job.write([CHAT] * 10 + numbered(1))
    job.run(model=base_model)
    before = job.output.read_bytes()
    stopped = job.run(
        "--chat-template", TEMPLATE, model=base_model, status=1, **disk_with_room(2000)
    )
    assert "same command will go on" in stopped and job.output.read_bytes() == before
    saved = job.output.with_suffix(".jsonl.plait-incomplete").read_bytes().splitlines()[:-1]
    assert "Answers: 11. Errors: 0." in job.run("--chat-template", TEMPLATE, model=base_model)
    after = job.output.read_bytes().splitlines()
    assert saved and after[: len(saved)] == saved and after[-1] == before.splitlines()[-1]


def test_an_output_of_the_first_release_resumes_with_nothing_lost(job, tmp_path):
    old = FIXTURES / "batch-v1"
    before = (old / "out.jsonl").read_bytes()
    job.output.write_bytes(before)
    job.write([*(old / "in.jsonl").read_text().splitlines(), CHAT])
    options = {"cwd": FIXTURES, "model": "models/llama"}
    assert "other sampling flags" in job.run("--max-tokens", 4, status=1, **options)
    namesake = shutil.copytree(MODELS / "qwen2", tmp_path / "llama")
    assert "another model" in job.run("--max-tokens", 3, status=1, cwd=FIXTURES, model=namesake)
    for _ in range(2):
        assert "Answers: 3. Errors: 1." in job.run("--max-tokens", 3, **options)
        assert job.output.read_bytes().startswith(before)


def test_a_missing_input_makes_no_output(job):
    assert "in.jsonl" in job.run(status=1)
    assert not job.output.exists()


def test_the_input_is_refused_as_the_output(job):
    job.write(numbered(1))
    job.output.symlink_to(job.input)
    assert "same file" in job.run(status=2)


def test_with_the_standard_streams_closed_the_log_stays_out_of_the_output(job):
    job.write(numbered(2))
    job.run(preexec_fn=lambda: os.closerange(1, 3))
    assert [record["custom_id"] for record in job.records()] == [0, 1]
