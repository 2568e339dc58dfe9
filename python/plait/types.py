"""Replies, as Pydantic models with the names and attributes of OpenAI's."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict


class _Model(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class PromptTokensDetails(_Model):
    cached_tokens: int


class CompletionUsage(_Model):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokensDetails


class _Generated(_Model):
    id: str
    created: int
    model: str


class CompletionLogprobs(_Model):
    tokens: list[str]
    token_logprobs: list[float | None]
    top_logprobs: list[dict[str, float] | None]
    text_offset: list[int]


class CompletionChoice(_Model):
    index: int
    text: str
    logprobs: CompletionLogprobs | None
    finish_reason: Literal["stop", "length"] | None


class Completion(_Generated):
    """A whole reply, or a chunk of one."""

    object: Literal["text_completion"]
    choices: list[CompletionChoice]
    usage: CompletionUsage | None = None


class TopLogprob(_Model):
    token: str
    logprob: float
    bytes: list[int]


class ChatCompletionTokenLogprob(TopLogprob):
    top_logprobs: list[TopLogprob]


class ChoiceLogprobs(_Model):
    content: list[ChatCompletionTokenLogprob]


class Function(_Model):
    name: str
    arguments: str

    @property
    def parsed_arguments(self) -> Any:
        return json.loads(self.arguments)


class ChatCompletionMessageToolCall(_Model):
    id: str
    type: Literal["function"]
    function: Function


class ChatCompletionMessage(_Model):
    role: str
    content: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[ChatCompletionMessageToolCall] | None = None


class Choice(_Model):
    index: int
    message: ChatCompletionMessage
    logprobs: ChoiceLogprobs | None
    finish_reason: Literal["stop", "length", "tool_calls"]


class ChatCompletion(_Generated):
    object: Literal["chat.completion"]
    choices: list[Choice]
    usage: CompletionUsage


class ChoiceDeltaToolCallFunction(_Model):
    name: str | None = None
    arguments: str | None = None


class ChoiceDeltaToolCall(_Model):
    index: int
    id: str | None = None
    type: Literal["function"] | None = None
    function: ChoiceDeltaToolCallFunction | None = None


class ChoiceDelta(_Model):
    role: str | None = None
    content: Annotated[str, BeforeValidator(lambda text: text or "")] = ""
    """Never None, so that it can be printed or joined as it is."""
    reasoning_content: str | None = None
    tool_calls: list[ChoiceDeltaToolCall] | None = None


class ChunkChoice(_Model):
    index: int
    delta: ChoiceDelta
    logprobs: ChoiceLogprobs | None
    finish_reason: Literal["stop", "length", "tool_calls"] | None


class ChatCompletionChunk(_Generated):
    object: Literal["chat.completion.chunk"]
    choices: list[ChunkChoice]
    usage: CompletionUsage | None = None


class Embedding(_Model):
    object: Literal["embedding"]
    index: int
    embedding: list[float]


class EmbeddingUsage(_Model):
    prompt_tokens: int
    total_tokens: int


class CreateEmbeddingResponse(_Model):
    object: Literal["list"]
    model: str
    data: list[Embedding]
    usage: EmbeddingUsage


class RerankDocument(_Model):
    text: str


class RerankResult(_Model):
    index: int
    relevance_score: float
    document: RerankDocument | None = None


class RerankResponse(_Model):
    object: Literal["list"]
    model: str
    results: list[RerankResult]
    usage: EmbeddingUsage
