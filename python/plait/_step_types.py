"""What goes into a step-by-step engine, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ._config import GenerationConfig
from ._errors import Error
from ._images import ImageData


@dataclass(frozen=True)
class TextData:
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class TokenData:
    token_ids: Sequence[int]


Data: TypeAlias = TextData | TokenData | ImageData
Prompt: TypeAlias = str | Sequence[int] | Data | Sequence[Data]


class Request:
    def __init__(
        self, request_id: str, inputs: Prompt, generation_config: GenerationConfig | None = None
    ) -> None:
        """`request_id` must be unique among an engine's unfinished requests."""
        self.request_id = request_id
        self.inputs = _as_data(inputs)
        self.generation_config = generation_config or GenerationConfig()


def _as_data(prompt: Prompt) -> list[Data]:
    if isinstance(prompt, str):
        return [TextData(prompt)]
    if isinstance(prompt, Data):
        return [prompt]
    parts: list[Data] = [part for part in prompt if isinstance(part, Data)]
    return parts if len(parts) == len(prompt) else [TokenData(list(prompt))]  # type: ignore[arg-type]


@dataclass
class SampleOutput:
    """What one sample gained in a step, which may be nothing."""

    delta_text: str = ""
    """It lags the tokens while a character or a stop string may be forming."""
    delta_token_ids: list[int] = field(default_factory=list)
    delta_logprob_json_strs: list[str] | None = None
    """If asked for: for each token, an entry of a chat reply's `logprobs.content`."""
    finish_reason: Literal["stop", "length", "abort", "error"] | None = None
    """Set once for each sample."""
    request_final_usage_json_str: str | None = None
    """Set in a last output that holds nothing else, unless the request was aborted."""
    extra_prefix_string: str = ""
    """Only MLC fills this in, so it is always empty."""


@dataclass
class RequestOutput:
    request_id: str
    samples: list[SampleOutput]
    """It lists all `n` samples."""
    error: Error | None = None
    """Why the request broke off. Other requests are unaffected."""

    def unpack(self) -> tuple[str, list[SampleOutput]]:
        return self.request_id, self.samples
