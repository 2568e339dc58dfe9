"""What a request may have fetched: from a mock on loopback, and from a temporary folder."""

import os
import signal
import socket
import struct
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import plait
from harness import Server, read_reply, run, wait_until
from pictures import CHAT, SEER, SEER_FLAGS, WIDE, data_url, logprobs_for, question


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        path, _, query = self.path.partition("?")
        if path == "/slow":
            self.server.released.wait(120)
        link = {"/to": urllib.parse.unquote(query), "/loop": "/loop"}.get(path)
        self.send_response(302 if link else 404 if path == "/missing" else 200)
        self.send_header("Set-Cookie", "session=1")
        if link:
            self.send_header("Location", link)
        if path == "/huge":
            self.send_header("Content-Length", str(1 << 40))
        self.end_headers()
        try:
            self.wfile.write(b"<html>" if path == "/page" else WIDE)
            while path == "/endless":
                self.wfile.write(bytes(1 << 20))
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


class MockHost(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.released = [], threading.Event()
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


@pytest.fixture(scope="module")
def listed():
    with MockHost() as host:
        yield host


@pytest.fixture(scope="module")
def unlisted():
    with MockHost() as host:
        yield host
    assert host.requests == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("media")
    for name in ("open/a b.png", "open/sub/c.png", "opener/secret.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(WIDE)
    (root / "open/inner.png").symlink_to("sub/c.png")
    (root / "open/outer.png").symlink_to("../opener/secret.png")
    (root / "open/door").symlink_to("../opener")
    os.mkfifo(root / "open/pipe")
    return root / "open"


@pytest.fixture(scope="module")
def fetcher(listed, folder):
    flags = ("--allowed-media-domains", "*.allowed.invalid", listed.host)
    # The mock is the hub too, so that its token would be sent if any were.
    variables = os.environ | {"no_proxy": "*", "HF_TOKEN": "hf_secret", "HF_ENDPOINT": listed.url}
    with Server(
        SEER, *SEER_FLAGS, *flags, "--allowed-local-media-path", folder, env=variables
    ) as running:
        yield running


@pytest.fixture(scope="module")
def expected(fetcher):
    return logprobs_for(fetcher, question(data_url(WIDE)))


def refusal(server, url):
    error = server.post(CHAT, {"messages": question(url), "stream": True}, status=400)["error"]
    assert error["param"] == "messages[0].content[0]"
    return error["message"]


def test_by_default_nothing_is_fetched_and_the_refusal_names_the_option(unlisted, folder):
    with Server(SEER, *SEER_FLAGS) as plain:
        assert "--allowed-media-domains" in refusal(plain, unlisted.url)
        assert "--allowed-local-media-path" in refusal(plain, (folder / "sub/c.png").as_uri())


def test_a_listed_host_is_fetched_from_with_no_credential(fetcher, listed, expected):
    listed.requests.clear()
    for path in ("/a b.png#part", "/to?/image", f"/to?{listed.url}/to?/image"):
        assert logprobs_for(fetcher, question(listed.url + path)) == expected
    assert len(listed.requests) == 6
    assert {name for _, sent in listed.requests for name in sent} == {
        "Host",
        "User-Agent",
        "Accept",
    }

    count = fetcher.post("/tokenize", {"messages": question(listed.url)})["count"]
    content = [{"type": "image", "source": {"type": "url", "url": listed.url}}]
    turns = [{"role": "user", "content": [*content, {"type": "text", "text": "What?"}]}]
    assert fetcher.post("/v1/messages/count_tokens", {"messages": turns})["input_tokens"] == count


@pytest.mark.parametrize(
    "form",
    [
        "http://{unlisted}/a",
        "http://{listed}@{unlisted}/a",
        "http://{listed}\\@{unlisted}/a",
        "http://{unlisted}#@{listed}/a",
        "http://{unlisted}?@{listed}/a",
        "http://user:word@{listed}/a",
        "http://allowed.invalid/a",
        "http://notallowed.invalid/a",
        "http://a.allowed.invalid.other.invalid/a",
        "ftp://{listed}/a",
        "http://{listed}/to?http://{unlisted}/a",
        "http://{listed}/to?//{unlisted}/a",
        "http://{listed}/to?gopher://{listed}/a",
        "http://{listed}/to?{file}",
    ],
)
def test_no_url_or_redirect_leads_elsewhere(fetcher, listed, unlisted, folder, form):
    file = (folder / "sub/c.png").as_uri()
    url = form.format(listed=listed.host, unlisted=unlisted.host, file=file)
    assert "--allowed-media-domains" in refusal(fetcher, url)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/missing", "status 404"),
        ("/loop", "more than 5 times"),
        ("/huge", "64.0 MiB"),
        ("/endless", "64.0 MiB"),
        ("/page", "JPEG"),
    ],
)
def test_a_download_that_fails_is_a_400(fetcher, listed, path, reason):
    assert reason in refusal(fetcher, listed.url + path)


def test_slow_downloads_hold_up_no_other_request(fetcher, listed, expected):
    listed.requests.clear()
    body = {"messages": question(listed.url + "/slow"), "max_tokens": 1}
    waiting = [fetcher.begin(body, CHAT) for _ in range(12)]
    wait_until(lambda: len(listed.requests) == len(waiting))
    assert logprobs_for(fetcher, question(listed.url)) == expected
    listed.released.set()
    for connection in waiting:
        with connection:
            assert read_reply(connection)[0] == 200


def test_a_download_ends_when_its_client_leaves_or_the_server_stops():
    variables = os.environ | {"no_proxy": "*"}
    with MockHost() as host:
        flags = ("--allowed-media-domains", "127.0.0.1")
        with Server(SEER, *SEER_FLAGS, *flags, env=variables) as running:
            body = {"messages": question(host.url + "/slow")}
            leaving, staying = (running.begin(body, CHAT) for _ in range(2))
            wait_until(lambda: len(host.requests) == 2)
            leaving.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            leaving.close()
            wait_until(lambda: CHAT in running.log, seconds=20)
            running.process.send_signal(signal.SIGINT)
            assert running.process.wait(20) == 0
            staying.close()


def test_closing_an_engine_ends_its_downloads(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadPoolExecutor(1) as pool, MockHost() as host:
        with plait.Engine(SEER, threads=1, allowed_media_domains=[host.host]) as engine:
            messages = question(host.url + "/slow")
            reply = pool.submit(engine.chat.completions.create, messages=messages)
            wait_until(lambda: host.requests)
        with pytest.raises(plait.Error, match="closed"):
            reply.result()


def test_files_in_the_folder_are_read(fetcher, folder, expected):
    for name in ("a%20b.png", "a b.png", "sub/../sub/c.png", "inner.png"):
        assert logprobs_for(fetcher, question(f"file://{folder}/{name}")) == expected
    assert logprobs_for(fetcher, question(f"FILE://localhost{folder}/inner.png")) == expected


def test_nothing_else_is_read_and_the_refusal_does_not_tell_what_exists(fetcher, folder):
    outside = ["../opener/secret.png", "%2e%2e/opener/secret.png", "../opener/missing.png"]
    [message] = {refusal(fetcher, f"file://{folder}/{name}") for name in outside}
    assert "--allowed-local-media-path" in message
    assert refusal(fetcher, f"file://{folder}er/secret.png") == message
    inside = ["outer.png", "door/secret.png", "door/missing.png", "missing.png", "pipe", "sub", ""]
    [message] = {refusal(fetcher, f"file://{folder}/{name}") for name in inside}
    assert "--allowed-local-media-path" in message
    assert "file:///" in refusal(fetcher, f"file://{folder}/inner.png%00")


@pytest.mark.parametrize(
    "flags",
    [
        ("--allowed-media-domains", "https://images.invalid"),
        ("--allowed-media-domains", "*"),
        ("--allowed-local-media-path", SEER / "config.json"),
    ],
)
def test_an_option_that_allows_nothing_sensible_is_wrong_usage(flags):
    done = run("serve", SEER, "--port", 0, *flags)
    assert (done.returncode, flags[0] in done.stderr) == (2, True)
