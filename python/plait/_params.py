"""The keywords of each `create`. docs/server.md says what they mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel
from typing_extensions import Required, TypedDict

Object: TypeAlias = Mapping[str, Any] | BaseModel
Prompts: TypeAlias = str | Sequence[str] | Sequence[int] | Sequence[Sequence[int]]


class _CommonParams(TypedDict, total=False):
    model: str | None
    user: str | None
    request_id: str | None
    extra_body: Mapping[str, Any] | None


class _GenerationParams(_CommonParams, total=False):
    n: int | None
    best_of: int | None
    max_tokens: int | None
    min_tokens: int | None
    thinking_token_budget: int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    min_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    repetition_penalty: float | None
    logit_bias: Mapping[int, float] | Mapping[str, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    stop_token_ids: Sequence[int] | None
    ignore_eos: bool | None
    response_format: Object | None
    stream_options: Object | None
    cache_salt: str | None


class ChatParams(_GenerationParams, total=False):
    messages: Required[Iterable[Object]]
    max_completion_tokens: int | None
    logprobs: bool | None
    top_logprobs: int | None
    tools: Iterable[Object] | None
    tool_choice: str | Object | None
    parallel_tool_calls: bool | None
    reasoning_effort: str | None
    chat_template_kwargs: Mapping[str, Any] | None
    add_generation_prompt: bool | None
    continue_final_message: bool | None


class CompletionParams(_GenerationParams, total=False):
    prompt: Required[Prompts]
    logprobs: int | None
    echo: bool | None
    suffix: str | None
    add_special_tokens: bool | None


class EmbeddingParams(_CommonParams, total=False):
    input: Required[Prompts]
    dimensions: int | None
    prompt_name: str | None
    encoding_format: Literal["float"] | None
    truncate: bool | None
    truncate_prompt_tokens: int | None
    truncation_side: Literal["left", "right"] | None


class RerankParams(_CommonParams, total=False):
    query: Required[str]
    documents: Required[Sequence[str | Object]]
    top_n: int | None
    instruction: str | None
    max_tokens_per_doc: int | None
    truncate: bool | None
    raw_scores: bool | None
    return_documents: bool | None
