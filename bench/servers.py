"""Starts either engine's server, and loads it with `plait bench --url`."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from peer import LLAMA_CPP, Peer
from workspace import PLAIT, plait_json

# llama.cpp's defaults, spelled out so that both engines sample alike.
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}


@dataclass(frozen=True)
class Workload:
    prompt_tokens: int
    new_tokens: int
    clients: int = 1
    n: int = 1
    requests_per_client: int = 1

    @property
    def sequences(self) -> int:
        return self.clients * self.n


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def measure(self, work: Workload, seed: int) -> Any:
        """Equal seeds give equal prompts. Stops the benchmark unless every token came."""
        options = {
            "url": self.url,
            "clients": work.clients,
            "requests": work.clients * work.requests_per_client,
            "prompt-tokens": work.prompt_tokens,
            "new-tokens": work.new_tokens,
            "n": work.n,
            "seed": seed,
            "extra-body": json.dumps(SAMPLING),
        }
        result = plait_json("bench", *(f"--{name}={value}" for name, value in options.items()))
        if result["short_answers"] or result["prompt_tokens"] != work.prompt_tokens:
            sys.exit(f"The server did other work than {work}: {result}")
        return result

    def complete(self, prompt: list[int], tokens: int, model: str = "") -> str:
        """Gives the greedy text."""
        body = {"model": model, "prompt": prompt, "max_tokens": tokens}
        data = json.dumps(body | {"temperature": 0, "ignore_eos": True}).encode()
        with urllib.request.urlopen(f"{self.url}/v1/completions", data) as reply:
            return str(json.load(reply)["choices"][0]["text"])

    def seconds_for(self, prompt: list[int], new_tokens: int) -> float:
        body = {"prompt": prompt, "max_tokens": new_tokens, "ignore_eos": True, **SAMPLING}
        headers = {"Content-Type": "application/json"}
        url = f"{self.url}/v1/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        start = time.monotonic()
        with urllib.request.urlopen(request) as reply:
            usage = json.load(reply)["usage"]
        if usage["completion_tokens"] != new_tokens:
            sys.exit(f"The server was asked for {new_tokens} tokens, and reported {usage}.")
        return time.monotonic() - start

    def warm_up(self, work: Workload) -> None:
        self.measure(replace(work, prompt_tokens=1, new_tokens=2, requests_per_client=1), seed=0)


def _is_ready(url: str) -> bool:
    try:
        urllib.request.urlopen(f"{url}/health").close()
    except OSError:
        return False
    return True


@contextmanager
def _running(*arguments: object) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*map(str, arguments), "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            server = Server(f"http://127.0.0.1:{port}", process.pid)
            while not _is_ready(server.url):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{log.read()[-2000:]}\nThis failed: {' '.join(command)}")
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


def plait_server(*options: object) -> AbstractContextManager[Server]:
    return _running(PLAIT, "serve", *options)


def llama_server(peer: Peer, model: Path, flags: str) -> AbstractContextManager[Server]:
    options = f"{flags} --cache-ram 0"
    if peer.source == LLAMA_CPP:
        options += " --fit off --no-ui --spec-type none"
    return _running(peer.tools / "llama-server", "-m", model, *options.split())


@contextmanager
def peer_server(peer: Peer, model: Path, work: Workload, flags: str) -> Iterator[Server]:
    """llama-server, warmed up, with a slot for each sequence and a cache that just holds them."""
    slot_tokens = work.prompt_tokens + work.new_tokens + 2
    options = f"-np {work.sequences} -c {work.sequences * slot_tokens} {flags}"
    with llama_server(peer, model, options) as server:
        server.warm_up(work)
        yield server
