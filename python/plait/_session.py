"""What the three engines share: their options, their tokenizer and closing."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from typing_extensions import Self

from ._config import EngineConfig, Location, Mode, merge_options
from ._handle import Handle
from ._library import set_log_level
from ._mlc import without_mlc_options
from ._starter import Starter

_GAUGES = {"requests_running", "requests_waiting", "kv_pages", "kv_pages_in_use"}


class Session:
    """A loaded model. It is unloaded once no engine, stream or tokenizer refers to its session."""

    def __init__(self, options: dict[str, Any]) -> None:
        self.handle = Handle()
        self.handle.load(options)
        has_several = isinstance(options.get("model"), list | tuple) or any(
            map(options.get, ("on_demand", "allow_pull"))
        )
        may_wait = has_several or options.get("allowed_media_domains")
        self.starter = Starter() if may_wait else None
        self._resets = 0
        self._totals_at_reset: dict[str, int] = {}

    def __del__(self) -> None:
        self.handle.close()

    def metrics(self) -> dict[str, int]:
        stats = self.handle.query("/stats")
        return {name: count - self._totals_at_reset.get(name, 0) for name, count in stats.items()}

    def reset(self) -> None:
        stats = self.handle.query("/stats")
        self._totals_at_reset = {name: stats[name] for name in stats.keys() - _GAUGES}
        self._resets += 1

    def salted(self, body: dict[str, Any]) -> dict[str, Any]:
        """The request, kept from the prefixes that were cached before the last reset."""
        if self._resets == 0:
            return body
        return body | {"cache_salt": f"reset {self._resets}: {body.get('cache_salt') or ''}"}


class Tokenizer:
    def __init__(self, session: Session) -> None:
        self._session = session

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """Special tokens are those that the tokenizer puts around a text, such as BOS."""
        body = {"prompt": text, "add_special_tokens": add_special_tokens}
        tokens: list[int] = self._session.handle.query("/tokenize", body)["tokens"]
        return tokens

    def decode(self, token_ids: Iterable[int]) -> str:
        text: str = self._session.handle.query("/detokenize", {"tokens": token_ids})["prompt"]
        return text


class BaseEngine:
    def __init__(
        self,
        model: Location | Sequence[Location] | None = None,
        device: str = "auto",
        *,
        model_lib: Location | None = None,
        mode: Mode | None = None,
        engine_config: EngineConfig | None = None,
        enable_tracing: bool = False,
        **options: Any,
    ) -> None:
        """Downloads the model if need be, plans memory and loads it.

        `model` is a folder, a GGUF file or a Hugging Face name, or a list of them among which each
        request picks. `options` are fields of `EngineConfig`. `model_lib` and `enable_tracing` are
        MLC's, and do nothing.
        """
        if enable_tracing:
            warnings.warn("enable_tracing does nothing. See metrics().", stacklevel=2)
        options |= {"model": model, "model_lib": model_lib, "mode": mode}
        options["device"] = None if device == "auto" else device
        options = merge_options(engine_config, options)
        if not options.pop("verbose", True):
            set_log_level("warning")
        self._session = Session(without_mlc_options(options))
        self.tokenizer = Tokenizer(self._session)
        self._set_up()

    def _set_up(self) -> None:
        """The rest of a subclass's construction."""

    def models(self) -> list[dict[str, Any]]:
        """Those that requests may name, each with `name`, `is_loaded` and `max_model_len`."""
        models: list[dict[str, Any]] = self._session.handle.query("/models")
        return models

    def close(self) -> None:
        """Unloads the model, once the step under way is over. Unfinished requests fail."""
        self._session.handle.close()

    terminate = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
