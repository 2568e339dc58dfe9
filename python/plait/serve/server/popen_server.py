"""MLC-LLM's `mlc_llm.serve.server.popen_server`."""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from typing_extensions import Self

from ..._config import EngineConfig, Location, Mode, merge_options
from ..._errors import Error, UsageError
from ..._mlc import without_mlc_options

__all__ = ["PopenServer"]

_EXIT_SECONDS = 10
# Only the server's own word shows that it is ready, since another may be answering on its port.
_READY = re.compile(rb" at http://\S+:(\d+)/v1, and a chat page")


def _program() -> list[str]:
    if library := os.environ.get("PLAIT_LIBRARY"):  # A build has the command beside its library.
        return [str(Path(library).with_name("plait"))]
    return [sys.executable, "-m", "plait"]


def _text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | dict) else str(value)


def _words(options: dict[str, Any]) -> Iterator[str]:
    models = options.pop("model")
    yield from map(str, models if isinstance(models, list | tuple) else [models])
    for model, overrides in options.pop("model_overrides", {}).items():
        yield from ("--model-overrides", str(model), overrides)
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if name in ("on_demand", "allow_pull", "auto_truncate", "text_only"):
            yield from [flag] if value else []
        else:
            items = value if isinstance(value, list | tuple) else [value]
            yield from (f"{flag}={_text(item)}" for item in items)


class PopenServer:
    """`plait serve` in a subprocess. With `port=0`, `start` sets `port` to a free one."""

    def __init__(
        self,
        model: Location,
        device: str = "auto",
        *,
        model_lib: Location | None = None,
        mode: Mode | None = None,
        engine_config: EngineConfig | None = None,
        enable_debug: bool = True,
        enable_tracing: bool = False,
        host: str = "127.0.0.1",
        port: int = 8082,
    ) -> None:
        """`model_lib`, `enable_debug` and `enable_tracing` are MLC's, and do nothing."""
        self.model, self.device, self.mode, self.host, self.port = model, device, mode, host, port
        self.model_lib, self.enable_debug = model_lib, enable_debug
        self.enable_tracing = enable_tracing
        self.engine_config = engine_config or EngineConfig()
        self.base_url = self.openai_v1_base_url = ""
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, extra_env: Mapping[str, str] | None = None) -> None:
        """Returns once the server answers. Its log goes to this process's stderr."""
        if self._process is not None:
            raise UsageError("The server has been started already.")
        device = None if self.device == "auto" else self.device
        given = {"model": self.model, "mode": self.mode, "device": device}
        options = without_mlc_options(merge_options(self.engine_config, given))
        is_verbose = options.pop("verbose", True)
        words = _words(options | {"host": self.host, "port": self.port})
        self._process = subprocess.Popen(
            [*_program(), "serve", *words],
            env={**os.environ, **(extra_env or {})},
            stderr=subprocess.PIPE,
        )
        log = self._process.stderr
        assert log is not None
        try:
            self.port = self._wait_for_port(log, is_verbose)
        except BaseException:
            log.close()
            self.terminate()
            raise
        threading.Thread(target=self._pass_on, args=(log, is_verbose), daemon=True).start()
        host = f"[{self.host}]" if ":" in self.host else self.host
        self.base_url = f"http://{host}:{self.port}"
        self.openai_v1_base_url = f"{self.base_url}/v1"

    @staticmethod
    def _show(line: bytes, is_verbose: bool) -> None:
        if is_verbose or b" info " not in line:
            sys.stderr.write(line.decode(errors="replace"))

    def _wait_for_port(self, log: IO[bytes], is_verbose: bool) -> int:
        said = b""
        for line in log:
            self._show(line, is_verbose)
            if ready := _READY.search(line):
                return int(ready[1])
            said = line if line.startswith(b"error: ") else said + line
        reason = said.removeprefix(b"error: ").decode(errors="replace").strip()
        raise Error(f"The server did not start. {reason}")

    def _pass_on(self, log: IO[bytes], is_verbose: bool) -> None:
        with log:
            for line in log:
                self._show(line, is_verbose)

    def terminate(self) -> None:
        """Ends the server at once, with any requests that are under way."""
        process, self._process = self._process, None
        if process is None:
            return
        if sys.platform == "win32":  # There the server is the child of a launcher.
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
        process.kill()
        process.wait(_EXIT_SECONDS)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate()
