"""How an engine is set up, and how a step-by-step request generates."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from ._errors import UsageError
from ._mlc import MlcOptions

Location: TypeAlias = str | os.PathLike[str]
Mode: TypeAlias = Literal["local", "interactive", "server"]


@dataclasses.dataclass(kw_only=True, slots=True)
class EngineConfig(MlcOptions):
    """The options of docs/options.md, which the library reads and checks. None is the default."""

    model: Location | Sequence[Location] | None = None
    model_overrides: Mapping[str, str] | None = None
    on_demand: bool | None = None
    allow_pull: bool | None = None
    allowed_media_domains: Sequence[str] | None = None
    allowed_local_media_path: Location | None = None
    keep_alive: float | str | None = None
    mode: Mode | None = None
    device: str | None = None
    quantization: str | None = None
    kv_cache_dtype: Literal["f32", "f16", "q8"] | None = None
    lora: Location | None = None
    lora_modules: dict[str, Location] | None = None
    max_num_sequence: int | None = None
    max_total_sequence_length: int | None = None
    context_window_size: int | None = None
    prefill_chunk_size: int | None = None
    sliding_window_size: int | None = None
    attention_sink_size: int | None = None
    text_only: bool | None = None
    max_image_tokens: int | None = None
    max_images: int | None = None
    mmproj: Location | None = None
    gpu_layers: int | None = None
    cpu_experts: int | None = None
    gpu_memory_utilization: float | None = None
    memory_limit: int | str | None = None
    threads: int | None = None
    prefix_cache_mode: Literal["radix", "disable"] | None = None
    prefix_cache_dir: Location | None = None
    prefix_cache_size: int | str | None = None
    speculative_mode: (
        Literal["disable", "small_draft", "eagle", "medusa", "ngram", "mtp"] | None
    ) = None
    additional_models: Sequence[Location | tuple[Location, Location | None]] = dataclasses.field(
        default_factory=list
    )
    spec_draft_length: int = 0
    spec_tree_width: int = 0
    tensor_parallel_shards: int | None = None
    embedding_model: Location | None = None
    chat_template: Location | None = None
    generation_config: Location | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    max_tokens: int | None = None
    thinking_token_budget: int | None = None
    enable_thinking: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    auto_truncate: bool | None = None


def merge_options(config: EngineConfig | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that are set in either place, which must agree."""
    blank = EngineConfig()
    options = {
        field.name: value
        for field in dataclasses.fields(blank)
        if (value := getattr(config or blank, field.name)) != getattr(blank, field.name)
    }
    for name, value in arguments.items():
        if value is not None and str(options.setdefault(name, value)) != str(value):
            raise UsageError(
                f"{name} is {value!r}, but {options[name]!r} in engine_config. Give only one."
            )
    return options


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class DebugConfig(_Settings):
    """MLC's debug settings, of which only `ignore_eos` has an effect."""

    ignore_eos: bool = False
    pinned_system_prompt: bool = False
    grammar_execution_mode: Literal["constraint", "jump_forward"] = "jump_forward"


class ResponseFormat(_Settings):
    """MLC's form of `response_format`, with the schema as a string."""

    type: Literal["text", "json_object"] = "text"
    json_schema: str | None = Field(default=None, alias="schema")  # BaseModel has a `schema`.


class GenerationConfig(_Settings):
    """The fields of docs/server.md, under MLC's names. None is the model's default."""

    n: int = 1
    best_of: int | None = None
    max_tokens: int | None = -1
    """-1 means as many as fit."""
    min_tokens: int | None = None
    thinking_token_budget: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: dict[int, float] | None = None
    seed: int | None = None
    logprobs: bool = False
    top_logprobs: int = 0
    stop_strs: list[str] | None = None
    stop_token_ids: list[int] | None = None
    ignore_eos: bool = False
    response_format: dict[str, Any] | ResponseFormat | None = None
    cache_salt: str | None = None
    adapter: str | None = None
    """The name of one of `lora_modules`."""
    debug_config: dict[str, Any] | DebugConfig | None = None
