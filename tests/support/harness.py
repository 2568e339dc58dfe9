"""Runs the plait binary, and talks to its server, for the Python tests."""

import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import openai
from prometheus_client.parser import text_string_to_metric_families

from fetch_test_data import data_folder

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("PLAIT_BINARY", ROOT / "build" / "plait"))
LIBRARY = Path(os.environ.setdefault("PLAIT_LIBRARY", str(BINARY.parent / "libplait.so")))
MODELS = ROOT / "tests" / "fixtures" / "models"
EMBEDDING_MODELS = MODELS.parent / "embeddings"
SHARED_DATA = data_folder()


def run(*args: object, stdin: bytes = b"", **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end. Output is decoded strictly, with its line ends untouched."""
    command = [str(BINARY), *map(str, args)]
    options.setdefault("timeout", 600)
    done = subprocess.run(command, input=stdin, capture_output=True, check=False, **options)
    return subprocess.CompletedProcess(
        command, done.returncode, done.stdout.decode(), done.stderr.decode()
    )


def wait_until(condition: Callable[[], Any], seconds: float = 60) -> Any:
    """Gives the condition's first true value. The time limit is there only to end a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return value


def read_reply(connection: socket.socket) -> tuple[int, str]:
    """The status and text of the reply to `Server.begin`."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read().decode()


class Server:
    """`plait serve` on a free port, ready once constructed. Use it in a `with` block."""

    def __init__(
        self, *args: object, program: tuple[str, ...] = (str(BINARY),), **options: Any
    ) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            command = [*program, "serve", *map(str, args), "--port", "0"]
            self.process = subprocess.Popen(command, stderr=log, **options)
        try:
            self.port = int(wait_until(self._announced_port, seconds=1200)[1])
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key="unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def _announced_port(self) -> re.Match[str] | None:
        assert self.process.poll() is None, self.log
        return re.search(r"at http://127\.0\.0\.1:(\d+)/v1", self.log)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        self.process.terminate()
        try:
            assert self.process.wait(30) == 0, self.log[-4000:]
        finally:
            self.process.kill()
            self._folder.cleanup()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def memory_bytes(self, kind: str) -> int:
        """`kind` is VmRSS for what is resident now, or VmHWM for the peak of that."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(rf"{kind}:\s*(\d+) kB", status)[0])

    def request(
        self, method: str, path: str, body: Any = None, headers: Any = None
    ) -> tuple[int, Any, str]:
        """Gives the status, headers and text. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.headers, response.read().decode()
        finally:
            connection.close()

    def post(self, path: str, body: Any, status: int = 200) -> Any:
        actual, _, text = self.request("POST", path, body)
        assert actual == status, text
        return json.loads(text)

    def complete(self, prompt: Any, **fields: Any) -> Any:
        return self.post("/v1/completions", {"prompt": prompt, **fields})

    def embed(self, inputs: Any, **fields: Any) -> list[list[float]]:
        reply = self.post("/v1/embeddings", {"input": inputs, **fields})
        return [item["embedding"] for item in reply["data"]]

    def events(self, path: str, body: dict[str, Any]) -> list[Any]:
        """The chunks of a streamed reply, whose framing is checked."""
        status, headers, text = self.request("POST", path, {**body, "stream": True})
        assert status == 200, text
        assert headers["Content-Type"].startswith("text/event-stream")
        *events, done, rest = text.split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        assert all(event.startswith("data: ") for event in events)
        return [json.loads(event.removeprefix("data: ")) for event in events]

    def begin(self, body: dict[str, Any], path: str = "/v1/completions") -> socket.socket:
        """Sends a request, and leaves its reply unread."""
        data = json.dumps(body).encode()
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=600)
        header = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall(header.encode() + data)
        return connection

    def metrics(self, model: object = None) -> dict[str, float]:
        """Every sample by its name less `plait_`: one model's, or those without labels."""
        labels = {} if model is None else {"model": str(model)}
        families = text_string_to_metric_families(self.request("GET", "/metrics")[2])
        samples = (sample for family in families for sample in family.samples)
        return {s.name.removeprefix("plait_"): s.value for s in samples if s.labels == labels}

    def loaded_models(self) -> list[str]:
        return [model["name"] for model in json.loads(self.request("GET", "/api/ps")[2])["models"]]

    def wait_until_idle(self) -> None:
        gauges = ("requests_running", "requests_waiting", "kv_pages_in_use")
        wait_until(lambda: not any(map(self.metrics().__getitem__, gauges)))
