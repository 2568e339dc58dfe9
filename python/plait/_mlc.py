"""What only programs written for MLC-LLM use. docs/from-mlc.md says what becomes of each option."""

import dataclasses
import os
import warnings
from typing import Any, Literal

# These only tune MLC's speed and memory, so ignoring them changes no answer.
_WITHOUT_EFFECT = (
    "opt",
    "kv_cache_page_size",
    "kv_state_kind",
    "max_history_size",
    "prefill_mode",
    "prefix_cache_max_num_recycling_seqs",
)
# plait lacks these features, so only the values that turn them off get no warning.
_OFF_VALUES = {"pipeline_parallel_stages": (1,)}


@dataclasses.dataclass(kw_only=True, slots=True)
class MlcOptions:
    """The fields that `EngineConfig` has because MLC's does."""

    max_single_sequence_length: int | None = None
    model_lib: str | os.PathLike[str] | None = None
    embedding_model_lib: str | os.PathLike[str] | None = None
    verbose: bool = True
    opt: str | None = None
    kv_cache_page_size: int = 16
    kv_state_kind: str | None = None
    max_history_size: int | None = None
    prefill_mode: Literal["hybrid", "chunked"] = "hybrid"
    prefix_cache_max_num_recycling_seqs: int | None = None
    pipeline_parallel_stages: int | None = None


def without_mlc_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the library takes. Of the others, it warns."""
    options, defaults = dict(options), MlcOptions()
    silent = {name: (getattr(defaults, name),) for name in _WITHOUT_EFFECT} | _OFF_VALUES
    for name, values in silent.items():
        if (value := options.pop(name, None)) not in (None, *values):
            warnings.warn(f"{name}={value!r} has no effect in plait.", stacklevel=3)
    # MLC pairs each additional model with its compiled library.
    if isinstance(models := options.get("additional_models"), list | tuple):
        options["additional_models"] = [m[0] if isinstance(m, list | tuple) else m for m in models]
    return options
