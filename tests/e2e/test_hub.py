"""Downloading models, against a mock hub."""

import base64
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from full_disk import disk_with_room

from harness import EMBEDDING_MODELS, MODELS, run
from mock_hub import LISTING, MODEL, MockHub, checksum

FOLDER = MODELS / "qwen2"
SHARDS = sorted(path.name for path in FOLDER.glob("*.safetensors"))
SHARD = SHARDS[1]
GGUF = MODELS.parent / "gguf"
INDEX = "model.safetensors.index.json"
GENERATE = ["--prompt", "Hello", "--max-tokens", "8", "--temperature", "0", "--threads", "1"]


class User:
    """Runs plait with a home of its own, and none of the caller's settings."""

    def __init__(self, home, hub):
        self.environment = {"HOME": str(home), "HF_ENDPOINT": hub.url, "PLAIT_CACHE": "off"}
        self.cache = home / ".cache/huggingface/hub/models--acme--tiny"
        self.printed = ""

    def run(self, command="generate", model=MODEL, status=0, room=None, **environment):
        options = [*(GENERATE if command == "generate" else []), "--log-level", "debug"]
        env = self.environment | {name: str(value) for name, value in environment.items()}
        disk = {} if room is None else disk_with_room(room)
        result = run(command, model, *options, stdin=b"Hello", env=env, **disk)
        self.printed += result.stdout + result.stderr
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout


def files_of(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def cache_as_another_tool(user, hub, files):
    """Leaves the files of the hub's main commit in the cache, with no notes on what it lacks."""
    for file in files:
        blob = user.cache / "blobs" / checksum(file, hub.files[file])
        link = user.cache / "snapshots" / hub.main / file
        for path in [blob, link, user.cache / "refs/main"]:
            path.parent.mkdir(parents=True, exist_ok=True)
        blob.write_bytes(hub.files[file])
        link.unlink(missing_ok=True)
        link.symlink_to(blob)
    (user.cache / "refs/main").write_text(hub.main)


@pytest.fixture
def hub():
    hub = MockHub(files_of(FOLDER))
    yield hub
    hub.close()


@pytest.fixture
def user(tmp_path, hub):
    return User(tmp_path, hub)


@pytest.fixture
def text(user):
    return user.run(model=FOLDER)


@pytest.mark.parametrize("redirects", [True, False])
def test_a_download_fills_the_standard_cache(hub, user, text, redirects):
    hub.redirects = redirects
    assert user.run(model=f"HF://{MODEL}") == text
    assert (user.cache / "refs/main").read_text() == hub.main
    assert (user.cache / ".no_exist" / hub.main / "model.safetensors").exists()
    for file in ["config.json", "tokenizer.json", INDEX, *SHARDS]:
        link = user.cache / "snapshots" / hub.main / file
        assert os.readlink(link) == f"../../blobs/{checksum(file, hub.files[file])}"
        assert link.read_bytes() == hub.files[file]


def test_each_command_fetches_only_what_it_needs(hub, user):
    user.run("tokenize")
    assert hub.downloads() == ["tokenizer.json", "tokenizer_config.json", "config.json"]
    user.run("plan")
    assert not set(hub.downloads()) & {INDEX, *SHARDS}


def test_chat_templates_in_files_of_their_own_are_fetched(hub, user):
    templates = ["chat_template.jinja", "additional_chat_templates/tool_use.jinja"]
    hub.files.update({name: name.encode() for name in templates})
    user.run("tokenize")
    for name in templates:
        assert (user.cache / "snapshots" / hub.main / name).read_text() == name


def test_an_unsupported_family_is_refused_before_its_weights_are_fetched(hub, user):
    hub.files["config.json"] = b'{"model_type": "mamba"}'
    assert '"mamba", which plait does not support' in user.run(status=1)
    assert not set(hub.downloads()) & {INDEX, *SHARDS}


@pytest.mark.parametrize(("lists", "explains_404"), [(True, True), (True, False), (False, False)])
def test_a_model_that_ran_once_starts_with_no_request(hub, user, text, lists, explains_404):
    hub.lists, hub.explains_404 = lists, explains_404
    user.run()
    hub.seen.clear()
    assert user.run() == text
    assert hub.seen == []


def test_a_whole_repository_that_another_tool_cached_works_with_the_hub_down(hub, user, text):
    cache_as_another_tool(user, hub, hub.files)
    hub.down = True
    assert user.run(HF_HUB_OFFLINE=1) == text
    assert hub.seen == []

    # huggingface_hub notes the listing, and its older releases leave .gitattributes as a sign.
    tree = user.cache / "trees" / f"{hub.main}.json"
    tree.parent.mkdir()
    files = {name: {"size": 1, "blob_id": checksum(name, data)} for name, data in hub.files.items()}
    tree.write_text(json.dumps({"format_version": 1, "files": files}))
    assert user.run() == text
    assert hub.seen == []
    tree.unlink()
    shutil.rmtree(user.cache / ".no_exist")
    (user.cache / "snapshots" / hub.main / ".gitattributes").write_text("")
    assert user.run() == text


def embed(user, tmp_path, model, status=0, **environment):
    (tmp_path / "in").write_text('{"input": "Hello there"}')
    (tmp_path / "out").write_text("")
    files = ["--input", tmp_path / "in", "--output", tmp_path / "out", "--threads", 1]
    result = run("generate", model, *files, env=user.environment | environment)
    assert result.returncode == status, result.stderr
    if status:
        return result.stderr
    return json.loads((tmp_path / "out").read_text())["response"]["body"]["data"]


@pytest.mark.parametrize("lists", [True, False])
def test_a_failed_probe_never_changes_the_result(hub, user, tmp_path, lists):
    folder = shutil.copytree(EMBEDDING_MODELS / "bert", tmp_path / "bert")
    pooling = folder / "1_Pooling/config.json"
    pooling.write_text(pooling.read_text().replace('"mean"', '"cls"'))
    hub.publish(files_of(folder))
    hub.lists = lists
    as_automodel_leaves_it = [
        file for file in hub.files if file.startswith(("config.", "model.", "tokenizer"))
    ]
    cache_as_another_tool(user, hub, as_automodel_leaves_it)

    assert "modules.json" in embed(user, tmp_path, MODEL, status=1, HF_HUB_OFFLINE="1")
    hub.refusals["modules.json"] = [(403, {})]
    assert "status 403" in embed(user, tmp_path, MODEL, status=1)
    hub.refusals["modules.json"] = [(429, {"Retry-After": 0})]
    assert embed(user, tmp_path, MODEL) == embed(user, tmp_path, folder)


def test_a_file_is_not_taken_for_absent_when_the_hub_cannot_tell(hub, user):
    cache_as_another_tool(user, hub, set(hub.files) - {"generation_config.json"})
    hub.down = True
    assert "set HF_HUB_OFFLINE=1" in user.run(status=1)

    hub.down, hub.explains_404 = False, False
    del hub.commits[hub.main]
    assert f"does not have commit {hub.main}" in user.run(status=1)


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (429, {"Retry-After": 1}),
        (429, {"RateLimit": '"api";r=7;t=900, "resolvers";r=0;t=1'}),
        (503, {}),
    ],
)
def test_a_busy_hub_is_given_the_time_that_it_asks_for(hub, user, status, headers):
    hub.refusals["tokenizer.json"] = [(status, headers)]
    user.run("tokenize")
    first, second = [seen.time for seen in hub.seen if seen.file == "tokenizer.json"][:2]
    assert second - first >= 1


def test_a_hub_that_stays_busy_is_tried_six_times_or_not_waited_for(hub, user):
    hub.refusals["config.json"] = [(429, {"Retry-After": 0})] * 99
    assert "set HF_TOKEN for a higher rate limit" in user.run(status=1)
    assert len(hub.seen) == 6
    hub.refusals["config.json"] = [(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})] * 99
    assert "asked for a wait of" in user.run(status=1)


def test_a_listing_that_fails_halfway_is_not_used(hub, user, text):
    hub.refusals[LISTING] = [(200, {"Link": '<?cursor=4>; rel="next"'}, b"[]"), (403, {})]
    assert user.run() == text


def test_a_model_that_is_not_cached_needs_the_hub(hub, user):
    assert "HF_HUB_OFFLINE" in user.run(status=1, HF_HUB_OFFLINE="true")
    assert hub.seen == []
    hub.down = True
    assert f"Cannot get config.json of {MODEL} from {hub.url}" in user.run(status=1)


def test_every_file_comes_from_one_commit(hub, user, text):
    user.run("plan")
    hub.publish(dict.fromkeys(hub.files, b"changed"))
    assert user.run() == text


def other_weights(hub):
    return hub.files | {shard: zero_the_end(hub.files[shard]) for shard in SHARDS}


def test_a_model_moves_to_a_new_commit_only_once_that_is_cached_whole(hub, user, text):
    user.run()
    hub.publish(other_weights(hub))
    cache_as_another_tool(user, hub, ["config.json"])
    hub.seen.clear()
    assert user.run() == user.run(HF_HUB_OFFLINE=1) == text
    assert hub.seen == []
    cache_as_another_tool(user, hub, hub.files)  # As `hf download` does.
    assert user.run() == user.run(model=user.cache / "snapshots" / hub.main) != text


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/7", "the commit"])
def test_a_revision_can_be_named_and_then_runs_offline(hub, user, text, revision):
    commit = hub.publish(hub.files, revision)
    hub.publish(other_weights(hub))
    model = f"{MODEL}@{commit if revision == 'the commit' else revision}"
    assert user.run(model=model) == user.run(model=model, HF_HUB_OFFLINE=1) == text
    assert f"name {MODEL}@{commit}" in user.run(status=1, HF_HUB_OFFLINE=1)
    assert "has no revision v9" in user.run(model=f"{MODEL}@v9", status=1)


def test_a_pasted_link_leads_to_the_hub_that_is_set(hub, user):
    hub.publish({"Q8_0/any name.gguf": (GGUF / "llama.gguf").read_bytes()}, "v2")
    ids = user.run("tokenize", GGUF / "llama.gguf")
    for link in [
        f"https://huggingface.co/{MODEL}/blob/v2/Q8_0/any%20name.gguf?download=true",
        f"{hub.url}/{MODEL}/tree/v2/Q8_0",
        f"hf.co/{MODEL}@v2:q8_0",
    ]:
        assert user.run("tokenize", link) == ids
    assert "no GGUF file in the folder" in user.run("tokenize", f"hf://{MODEL}/onnx", status=1)


@pytest.mark.parametrize("explains_404", [True, False])
def test_a_gguf_repository_is_listed_and_gives_q4_k_m_by_default(hub, user, explains_404):
    others = {
        f"unsloth.{kind}.gguf": b"other" for kind in ["BF16", "Q2_K", "Q3_K_M", "Q4_0", "Q8_0"]
    }
    chosen = {"unsloth.Q4_K_M.gguf": (GGUF / "llama.gguf").read_bytes()}
    hub.publish(others | chosen | ({"config.json": b"{}"} if explains_404 else {}))
    hub.explains_404 = explains_404
    text = user.run(model=GGUF / "llama.gguf")
    assert user.run() == text
    assert set(hub.downloads()) == set(chosen)
    assert user.run() == user.run(model=f"{MODEL}:q4_k_m") == text
    assert '"BF16", "Q2_K", "Q3_K_M"' in user.run(model=f"{MODEL}:F16", status=1)
    assert hub.seen == []


def test_a_gguf_header_that_was_read_ahead_must_agree_with_the_download(hub, user):
    hub.publish({"tiny.gguf": (GGUF / "llama.gguf").read_bytes()})
    hub.faults["tiny.gguf"] = ["corrupt header"]
    assert "arrived damaged" in user.run(status=1)
    assert user.run() == user.run(model=GGUF / "llama.gguf")


def test_a_mirror_that_lists_nothing_is_asked_for_the_usual_gguf_names(hub, user):
    hub.publish({"tiny-Q8_0.gguf": (GGUF / "llama.gguf").read_bytes()})
    hub.lists = False
    assert user.run(model=f"{MODEL}:Q8_0") == user.run(model=GGUF / "llama.gguf")


def test_a_dropped_connection_is_resumed_by_the_next_run(hub, user, text):
    hub.faults[SHARD] = ["drop"] + ["busy"] * 99
    assert "Run the command again to resume" in user.run(status=1)
    content = hub.files[SHARD]
    partial = user.cache / "blobs" / f"{checksum(SHARD, content)}.incomplete"
    assert partial.read_bytes() == content[: len(content) // 2]
    assert not (user.cache / "snapshots" / hub.main / SHARD).exists()

    hub.faults.clear()
    hub.seen.clear()
    assert user.run() == text
    ranges = [seen.range for seen in hub.seen if seen.server == "storage" and seen.file == SHARD]
    assert ranges == [f"bytes={len(content) // 2}-"]
    assert not partial.exists()


def test_a_full_disk_at_any_stage_leaves_a_cache_that_the_next_run_completes(hub, user, text):
    for room in [0, 100, 20_000]:  # It stops at the commit's note, the config and a shard.
        assert "Cannot write" in user.run(status=1, room=room)
        for link in user.cache.glob("snapshots/*/*"):
            assert link.read_bytes() == hub.files[link.name]
    hub.seen.clear()
    assert user.run() == text
    ranges = [seen.range for seen in hub.seen if seen.server == "storage"]
    assert ranges == ["bytes=20000-", None, None]
    assert not [*user.cache.rglob("*.incomplete"), *user.cache.rglob("*.tmp")]


def test_a_file_that_the_disk_cannot_hold_is_not_begun(hub, user):
    hub.redirects = False
    hub.header_overrides = {"X-Linked-Size": 2**60}
    assert "Make room" in user.run(status=1)
    assert hub.downloads() == []


@pytest.mark.parametrize(
    ("file", "faults", "tries"),
    [
        (SHARD, ["drop"] * 6, 7),
        (SHARD, ["drop", "ignore range"], 2),
        (SHARD, ["busy"], 2),
        (SHARD, ["too long"], 2),
        (SHARD, ["corrupt"], 2),
        ("tokenizer.json", ["corrupt"], 2),
    ],
)
def test_after_a_fault_only_that_file_is_fetched_again(hub, user, text, file, faults, tries):
    hub.faults[file] = list(faults)
    assert user.run() == text
    downloads = hub.downloads()
    assert downloads.count(file) == tries
    assert len(downloads) == len(set(downloads)) + tries - 1


def test_a_file_that_keeps_failing_its_checksum_leaves_nothing_to_clean(hub, user, text):
    hub.faults[SHARDS[-1]] = ["corrupt"] * 99
    assert "failed its checksum" in user.run(status=1)
    hub.faults.clear()
    hub.seen.clear()
    assert user.run() == text
    assert hub.downloads() == [SHARDS[-1]]


def zero_the_end(content):
    return content[:-2000] + bytes(2000)


@pytest.mark.parametrize("symlinks", ["", "1"])
@pytest.mark.parametrize(
    ("file", "damage"),
    [
        (SHARD, lambda content: content[:5000]),
        (SHARD, zero_the_end),
        ("config.json", lambda content: content.replace(b'"rope_theta": ', b'"rope_theta": 1')),
    ],
)
def test_a_damaged_file_in_the_cache_is_fetched_again_alone(
    hub, user, text, file, damage, symlinks
):
    user.run(HF_HUB_DISABLE_SYMLINKS=symlinks)
    hub.seen.clear()
    path = user.cache / "snapshots" / hub.main / file
    assert path.is_symlink() != bool(symlinks)
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    assert "does not match the hub's checksum" in user.run(status=1, HF_HUB_OFFLINE=1)
    assert user.run() == text
    assert hub.downloads() == [file]
    assert (user.cache / ".plait/replaced" / file).read_bytes() == damaged


def test_processes_that_start_together_download_each_file_once(hub, user, text):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(user.run, ["generate"] * 4)) == [text] * 4
    downloads = hub.downloads()
    assert len(downloads) == len(set(downloads))


def test_the_token_opens_a_gated_model_and_reaches_only_the_hub(hub, user, text, tmp_path):
    hub.authorization = "Bearer made-up"
    hub.small_files_url = hub.storage_url  # So that HEAD requests are redirected there too.
    hub.faults[SHARD] = ["drop", "busy"]
    assert f"{MODEL} is gated" in user.run(status=1)
    assert "check that the token" in user.run(status=1, HF_TOKEN="made-up-wrongly")
    assert user.run(HF_TOKEN="made-up") == text
    elsewhere = {(seen.method, seen.authorization) for seen in hub.seen if seen.server == "storage"}
    assert elsewhere == {("HEAD", None), ("GET", None)}
    assert "made-up" not in user.printed
    assert not any(b"made-up" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())


def test_a_password_in_the_endpoint_reaches_only_the_hub(hub, user, text):
    hub.authorization = "Basic " + base64.b64encode(b"me:made-up").decode()
    endpoint = hub.url.replace("://", "://me:made-up@")
    hub.down = True
    assert f"from {hub.url}:" in user.run(status=1, HF_ENDPOINT=endpoint)
    assert "must start with" in user.run(status=1, HF_ENDPOINT=endpoint.removeprefix("http://"))
    hub.down = False
    assert user.run(HF_ENDPOINT=endpoint, HF_TOKEN="made-up") == text
    assert {seen.authorization for seen in hub.seen if seen.server == "storage"} == {None}
    assert "made-up" not in user.printed


def test_an_expired_token_is_named_and_does_not_stop_a_public_model(hub, user, text, tmp_path):
    hub.expired_token = "Bearer old"
    assert user.run(HF_TOKEN="old") == text
    hub.authorization = "Bearer new"
    message = user.run(status=1, HF_TOKEN="old", HF_HOME=tmp_path / "other")
    assert "The token has expired" in message and "hf auth login" in message


def test_the_implicit_token_can_be_disabled(hub, user):
    user.run("tokenize", HF_TOKEN="made-up", HF_HUB_DISABLE_IMPLICIT_TOKEN=1)
    assert {seen.authorization for seen in hub.seen} == {None}


def test_the_token_may_come_from_its_file(hub, user, tmp_path):
    hub.authorization = "Bearer made-up"
    (tmp_path / "token").write_text("\ufeffmade-up\r\n")
    user.run("tokenize", HF_HOME=tmp_path)
    assert hub.downloads()


@pytest.mark.parametrize("redirects", [True, False])
def test_an_unknown_model_is_explained_and_leaves_no_trace(hub, user, tmp_path, redirects):
    hub.redirects = redirects
    assert "Cannot find the model acme/typo" in user.run(model="acme/typo", status=1)
    assert list(tmp_path.iterdir()) == []


def test_a_renamed_model_is_followed(user, text):
    assert user.run(model="acme/old-name") == text


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")],
)
def test_the_cache_can_be_moved(user, tmp_path, variable, below):
    user.run("tokenize", **{variable: tmp_path / "other"})
    assert (tmp_path / "other" / below / user.cache.name / "refs/main").exists()
    assert not user.cache.exists()


@pytest.mark.parametrize("value", ["~/x", "$HOME/x", "${HOME}/$PART", "~/$UNSET/${PART}y"])
def test_variables_in_a_path_are_expanded_as_in_python(user, tmp_path, monkeypatch, value):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PART", "x")
    user.run("tokenize", HF_HOME=value, PART="x")
    assert os.path.isdir(f"{os.path.expandvars(os.path.expanduser(value))}/hub/{user.cache.name}")


def test_a_proxy_is_used(hub, user):
    hub.redirects = False
    user.run("tokenize", http_proxy=hub.storage_url)
    assert {(seen.server, seen.target.startswith(hub.url)) for seen in hub.seen} == {
        ("storage", True)
    }


def test_no_name_from_the_server_leads_out_of_the_cache(hub, user, text, tmp_path):
    hub.redirects = False
    hub.header_overrides = {"X-Repo-Commit": "../../../escaped"}
    assert "names no commit" in user.run(status=1)
    hub.header_overrides = {"ETag": '"../../../escaped"'}
    assert user.run() == text

    hub.header_overrides = {}
    hub.files["../escaped-Q4_K_M.gguf"] = b"GGUF"
    message = user.run(model=f"{MODEL}:Q4_K_M", status=1, HF_HOME=tmp_path / "third")
    assert "not the name of a file within its folder" in message
    hub.files[INDEX] = json.dumps({"weight_map": {"t": "../../../escaped"}}).encode()
    message = user.run(status=1, HF_HOME=tmp_path / "second")
    assert "not the name of a file within its folder" in message
    assert list(tmp_path.rglob("escaped*")) == []
