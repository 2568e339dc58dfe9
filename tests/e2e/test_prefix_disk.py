"""The prefix cache on disk, under kills and full disks. tests/engine tests the rest."""

import contextlib
import os
import stat
from concurrent.futures import ThreadPoolExecutor

from full_disk import limit_file_size

from harness import MODELS, Server, read_reply, wait_until

GREEDY = {"max_tokens": 6, "temperature": 0, "logprobs": 0, "ignore_eos": True}
BLOCKS = 12


def prompt(number):
    return [3 + (number + 7 * at) % 370 for at in range(16 * BLOCKS + 1)]


def serve(folder, *more, **options):
    flags = ["--prefix-cache-dir", folder, "--threads", 1, "--device", "cpu"]
    return Server(MODELS / "llama", *more, *flags, **options)


@contextlib.contextmanager
def killed(server):
    try:
        yield server
    finally:
        server.process.kill()
        with contextlib.suppress(AssertionError):  # It checks for a clean exit.
            server.__exit__()


def answer(server, number, **more):
    reply = server.complete(prompt(number), **GREEDY, **more)
    return reply["choices"], reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def entries(folder):
    return list(folder.rglob("*.kv"))


def test_a_prompt_survives_a_kill_and_is_private(tmp_path):
    folder = tmp_path / "new" / "cache"
    with killed(serve(folder, preexec_fn=lambda: os.umask(0))) as server:
        cold, _ = answer(server, 0)
        wait_until(lambda: len(entries(folder)) == BLOCKS)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}
    with serve(folder) as server:
        assert answer(server, 0) == (cold, 16 * BLOCKS)


def test_a_kill_while_it_writes_harms_nothing(tmp_path):
    numbers = range(12)
    with serve(tmp_path / "reference") as server:
        expected = [answer(server, number)[0] for number in numbers]
    folder = tmp_path / "cache"
    for wanted in (1, 30, 70):
        with killed(serve(folder)) as server, contextlib.ExitStack() as connections:
            for number in numbers:
                connections.enter_context(server.begin({"prompt": prompt(number), **GREEDY}))
            while len(entries(folder)) < wanted:  # A pause would miss the writes.
                assert server.process.poll() is None
    with serve(folder) as server:
        results = [answer(server, number) for number in numbers]
    assert [choices for choices, _ in results] == expected
    assert sum(cached for _, cached in results) >= 16 * 70
    assert len(entries(folder)) == BLOCKS * len(numbers)
    assert not list(folder.rglob("incomplete"))


def test_a_prompt_survives_an_unload(tmp_path):
    model = str(MODELS / "llama")
    with serve(tmp_path, MODELS / "gpt2") as server:
        cold, _ = answer(server, 0, model=model)
        server.post("/api/generate", {"model": model, "keep_alive": 0})
        wait_until(lambda: model not in server.request("GET", "/api/ps")[2])
        assert answer(server, 0, model=model) == (cold, 16 * BLOCKS)


def test_two_servers_share_a_folder_and_its_limit(tmp_path):
    flags = ("--prefix-cache-size", "512KiB")
    with (
        serve(tmp_path, *flags) as one,
        serve(tmp_path, *flags) as other,
        ThreadPoolExecutor(2) as pool,
    ):
        list(pool.map(lambda n: answer((one, other)[n % 2], n), range(1, 9)))
        cold, _ = answer(one, 0)
        one.process.terminate()
        one.process.wait(60)
        assert answer(other, 0) == (cold, 16 * BLOCKS)
        assert "warning" not in (one.log + other.log).lower()
    assert 256 << 10 < sum(entry.stat().st_size for entry in entries(tmp_path)) <= 512 << 10


def test_an_mtp_head_drafts_as_well_after_a_restore(tmp_path):
    flags = ("--prefix-cache-dir=~/kv", "--spec-draft-length", 2, "--threads", 1, "--device", "cpu")
    runs = []
    for _ in range(2):
        home = {"env": os.environ | {"HOME": str(tmp_path)}, "cwd": tmp_path}
        with Server(MODELS / "qwen3_5-right-mtp", *flags, **home) as server:
            result = answer(server, 0)
            server.wait_until_idle()
            runs.append((*result, server.metrics()["draft_tokens_accepted_total"]))
    (cold, _, accepted), again = runs
    assert accepted > 0 and again == (cold, 16 * BLOCKS, accepted)
    assert os.listdir(tmp_path) == ["kv"]  # No shell expands a ~ after "=".


def test_a_full_disk_fails_no_request(tmp_path):
    # The limit's signal is not ignored here, as it is not under `ulimit -f`.
    limited = {"preexec_fn": lambda: limit_file_size(3000)}
    with serve(tmp_path, "--kv-cache-dtype", "f32", **limited) as server:
        cold, _ = answer(server, 0)
        wait_until(lambda: "Some prefixes are not kept" in server.log)
        assert answer(server, 0)[0] == cold
        with server.begin({"prompt": prompt(1), **GREEDY}) as connection:
            assert read_reply(connection)[0] == 200
        assert server.log.count("Some prefixes are not kept") == 1
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["lock", "usage"]
