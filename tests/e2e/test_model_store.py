"""pull, list and rm, and models that a server loads on demand, against a mock hub."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from test_hub import FOLDER, GGUF, SHARD, User, cache_as_another_tool, files_of

from harness import BINARY, MODELS, Server, run, wait_until
from mock_hub import MODEL, MockHub

HELLO = {"prompt": "Hello", "max_tokens": 4, "temperature": 0}
ADAPTER = MODELS.parent / "lora" / "llama-linear"


class Owner(User):
    def __init__(self, home, hub):
        super().__init__(home, hub)
        del self.environment["PLAIT_CACHE"]
        self.home = home

    def plait(self, *words, status=0):
        result = run(*words, env=self.environment)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    def models(self):
        listed = json.loads(run("list", "--json", env=self.environment).stdout)
        return {model["name"]: model for model in listed}

    def serve(self, *words):
        return Server(*words, "--threads", 1, env=self.environment, cwd=self.home)

    def bytes_on_disk(self):
        files = (path for path in self.home.rglob("*") if path.is_file() and not path.is_symlink())
        return sum(path.stat().st_size for path in files)


@pytest.fixture
def hub():
    mock = MockHub(files_of(FOLDER))
    yield mock
    mock.close()


@pytest.fixture
def user(tmp_path, hub):
    return Owner(tmp_path, hub)


def test_pull_resumes_and_converts_and_rm_frees_it_all(user, hub):
    assert user.models() == {}
    hub.faults[SHARD] = ["drop"]
    assert MODEL in user.plait("pull", MODEL)
    assert any(seen.range for seen in hub.seen if seen.file == SHARD)
    model = user.models()[MODEL]
    fetched = sum(len(hub.files[file]) for file in set(hub.downloads()))
    assert (model["downloaded_bytes"], model["quantizations"]) == (fetched, ["q8"])
    assert (model["is_whole"], model["is_shared"], model["is_in_use"]) == (True, False, False)

    before = user.bytes_on_disk()
    user.run()
    assert (hub.seen, user.bytes_on_disk()) == ([], before)

    user.plait("rm", MODEL, "--converted")
    assert user.bytes_on_disk() == before - model["converted_bytes"]
    assert f"frees {user.bytes_on_disk() / 1024:.1f}"[:8] in user.plait("rm", MODEL)
    assert (user.models(), user.bytes_on_disk()) == ({}, 0)
    assert "no model" in user.plait("rm", MODEL, status=1)


def test_rm_takes_one_gguf_type_and_leaves_the_others(user, hub):
    content = (GGUF / "llama.gguf").read_bytes()
    hub.publish({"tiny-Q4_K_M.gguf": content, "tiny-Q8_0.gguf": content + bytes(32)})
    for kind in ("Q4_K_M", "Q8_0"):
        user.plait("pull", f"{MODEL}:{kind}")
    assert list(user.models()) == [f"{MODEL}:Q4_K_M", f"{MODEL}:Q8_0"]
    user.plait("rm", f"{MODEL}:q4_k_m")
    assert list(user.models()) == [f"{MODEL}:Q8_0"]
    assert len(list((user.cache / "blobs").iterdir())) == 1
    hub.seen.clear()
    with user.serve("--on-demand") as server:
        assert server.post("/v1/completions", HELLO | {"model": MODEL})["model"] == f"{MODEL}:Q8_0"
    assert hub.seen == []


@pytest.mark.parametrize("other", ["blobs/begun.incomplete", "snapshots/{}/mmproj-F16.gguf"])
def test_rm_of_the_last_gguf_type_leaves_other_weights(user, hub, other):
    hub.publish({"tiny-Q4_K_M.gguf": (GGUF / "llama.gguf").read_bytes()})
    user.plait("pull", MODEL)
    kept = user.cache / other.format(hub.main)
    kept.write_bytes(b"weights")
    user.plait("rm", f"{MODEL}:Q4_K_M", "--yes")
    assert user.bytes_on_disk() < 2000 and kept.exists()
    user.plait("rm", MODEL, "--yes")
    assert user.bytes_on_disk() == 0


@pytest.mark.parametrize("flags", [["--lora", MODEL], ["--lora-modules", f"a={MODEL}"]])
def test_an_adapter_from_the_hub_is_listed_and_is_known_to_be_in_use(user, hub, flags):
    hub.publish(files_of(ADAPTER))
    llama = MODELS / "llama"
    with user.serve(llama, *flags):
        assert "in use" in user.plait("rm", MODEL, status=1)
    with user.serve(llama, FOLDER, *flags) as server:
        server.post("/api/generate", {"model": str(llama), "keep_alive": 0})
        wait_until(lambda: "Unloaded" in server.log)
        listed = user.models()[MODEL]
        assert (listed["is_whole"], listed["is_in_use"]) == (True, True)
    with user.serve("--on-demand") as server:
        assert list(server.client.models.list()) == []
        assert "--lora" in str(server.post("/v1/completions", HELLO | {"model": MODEL}, status=404))


@pytest.mark.parametrize(("typed", "status"), [(b"\n", 1), (b"y\n", 0)])
def test_rm_asks_before_it_removes_another_tools_files(user, hub, typed, status):
    cache_as_another_tool(user, hub, ["config.json"])
    user.plait("pull", MODEL)
    assert user.models()[MODEL]["is_shared"]
    before = user.bytes_on_disk()
    assert "--yes" in user.plait("rm", MODEL, status=1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    command = [BINARY, "rm", MODEL]
    asked = subprocess.run(command, stdin=terminal, env=user.environment, timeout=60, check=False)
    for end in (keyboard, terminal):
        os.close(end)
    assert (asked.returncode, user.bytes_on_disk()) == (status, before * status)


def test_rm_knows_what_a_server_uses_and_touches_no_folder(user):
    with user.serve(MODEL) as server:
        assert user.models()[MODEL]["is_in_use"]
        assert f"process {server.process.pid}" in user.plait("rm", MODEL, status=1)
        server.process.kill()
        server.process.wait()
        server.process.returncode = 0
    user.plait("rm", MODEL)

    folder = shutil.copytree(FOLDER, user.home / "own")
    user.plait("rm", folder, "--yes", status=1)
    assert files_of(folder) == files_of(FOLDER)


def test_on_demand_serves_what_is_here_and_reaches_neither_hub_nor_path(user, hub):
    (user.home / MODEL).mkdir(parents=True)  # It is in the server's own folder.
    with user.serve("--on-demand", "--keep-alive", "50ms", "--prefix-cache-dir", "kv") as server:
        assert list(server.client.models.list()) == []
        for name in (MODEL, f"./{MODEL}", str(FOLDER), f"{MODEL}:../../x.gguf", f"{MODEL}@..", ""):
            server.post("/v1/completions", HELLO | {"model": name}, status=404)
        assert hub.seen == []

        cache_as_another_tool(user, hub, hub.files)
        assert [model.id for model in server.client.models.list()] == [MODEL]
        assert server.post("/api/show", {"model": MODEL})["details"]["family"] == "qwen2"
        assert server.metrics(MODEL)["model_loads_total"] == 0
        reply = server.post("/v1/completions", HELLO | {"model": f"hf.co/{MODEL}:latest"})
        assert (reply["model"], hub.seen) == (MODEL, [])
        expected = run(
            "generate", FOLDER, "--prompt", "Hello", "--max-tokens", 4, "--temperature", 0
        )
        assert reply["choices"][0]["text"] == expected.stdout

        wait_until(lambda: not user.models()[MODEL]["is_in_use"])
        assert server.loaded_models() == []
        user.plait("rm", MODEL, "--yes")
        server.post("/v1/completions", HELLO | {"model": MODEL}, status=404)


def test_a_renamed_model_with_an_adapter_merged_in_does_not_stand_for_its_base(user, hub):
    hub.publish(files_of(MODELS / "llama"))
    with user.serve(
        MODEL, "--lora", ADAPTER, "--served-model-name", "sql", "--on-demand"
    ) as server:
        assert [model.id for model in server.client.models.list()] == ["sql", MODEL]
        assert server.post("/v1/completions", HELLO | {"model": MODEL})["model"] == MODEL


def test_allow_pull_downloads_for_a_request_that_runs_the_model(user, hub):
    with user.serve("--allow-pull") as server:
        server.post("/api/show", {"model": MODEL}, status=404)
        assert hub.seen == []
        server.post("/v1/completions", HELLO | {"model": "acme/absent"}, status=404)
        server.post("/v1/completions", HELLO | {"model": MODEL})
        assert server.loaded_models() == list(user.models()) == [MODEL]


def test_ctrl_c_interrupts_a_download_that_a_request_began(user, hub):
    hub.refusals[SHARD] = [(503, {"Retry-After": 600})]
    with user.serve("--allow-pull") as server, server.begin(HELLO | {"model": MODEL}):
        wait_until(lambda: "Trying again" in server.log)
        assert server.request("GET", "/v1/models")[0] == 200
        server.process.send_signal(2)
        assert server.process.wait(30) == 0
