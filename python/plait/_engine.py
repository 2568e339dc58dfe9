"""OpenAI's API for synchronous code."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, overload

from typing_extensions import Self, Unpack

from ._answer import CHAT, COMPLETIONS, EMBEDDINGS, RERANK, Answer, Client, Reply, Route, whole
from ._handle import POLL_SECONDS
from ._params import ChatParams, CompletionParams, EmbeddingParams, RerankParams
from ._session import BaseEngine
from .types import (
    ChatCompletion,
    ChatCompletionChunk,
    Completion,
    CreateEmbeddingResponse,
    RerankResponse,
)


class Stream(Iterator[Reply]):
    """A reply's chunks. Closing it, dropping it or interrupting it cancels the request."""

    def __init__(self, answer: Answer[Reply]) -> None:
        self._answer = answer

    def __next__(self) -> Reply:
        try:
            while not self._answer.has_ended:
                if (reply := self._answer.poll(POLL_SECONDS)) is not None:
                    return reply
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def close(self) -> None:
        self._answer.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Resource:
    def __init__(self, client: Client) -> None:
        self._client = client

    def _start(
        self, route: Route, kind: type[Reply], params: Mapping[str, Any], stream: bool
    ) -> Stream[Reply]:
        answer = Answer(self._client, route, kind, params, stream)
        try:
            answer.start()
        except BaseException:
            answer.cancel()  # A traceback that is kept would keep it running.
            raise
        return Stream(answer)

    def _finish(self, route: Route, kind: type[Reply], params: Mapping[str, Any]) -> Reply:
        return whole(next(self._start(route, kind, params, stream=False), None))


class ChatCompletions(_Resource):
    @overload
    def create(
        self, *, stream: Literal[False] = False, **params: Unpack[ChatParams]
    ) -> ChatCompletion: ...
    @overload
    def create(
        self, *, stream: Literal[True], **params: Unpack[ChatParams]
    ) -> Stream[ChatCompletionChunk]: ...
    @overload
    def create(
        self, *, stream: bool, **params: Unpack[ChatParams]
    ) -> ChatCompletion | Stream[ChatCompletionChunk]: ...
    def create(
        self, *, stream: bool = False, **params: Unpack[ChatParams]
    ) -> ChatCompletion | Stream[ChatCompletionChunk]:
        """Answers `messages`."""
        if stream:
            return self._start(CHAT, ChatCompletionChunk, params, stream)
        return self._finish(CHAT, ChatCompletion, params)


class Chat:
    def __init__(self, client: Client) -> None:
        self.completions = ChatCompletions(client)


class Completions(_Resource):
    @overload
    def create(
        self, *, stream: Literal[False] = False, **params: Unpack[CompletionParams]
    ) -> Completion: ...
    @overload
    def create(
        self, *, stream: Literal[True], **params: Unpack[CompletionParams]
    ) -> Stream[Completion]: ...
    @overload
    def create(
        self, *, stream: bool, **params: Unpack[CompletionParams]
    ) -> Completion | Stream[Completion]: ...
    def create(
        self, *, stream: bool = False, **params: Unpack[CompletionParams]
    ) -> Completion | Stream[Completion]:
        """Continues `prompt`."""
        if stream:
            return self._start(COMPLETIONS, Completion, params, stream)
        return self._finish(COMPLETIONS, Completion, params)


class Embeddings(_Resource):
    def create(self, **params: Unpack[EmbeddingParams]) -> CreateEmbeddingResponse:
        """Gives a vector for each `input`."""
        return self._finish(EMBEDDINGS, CreateEmbeddingResponse, params)


class Engine(BaseEngine):
    """A model that is used like OpenAI's client. Requests from all threads run in one batch."""

    def _set_up(self) -> None:
        self._client = Client(self._session)
        self.chat = Chat(self._client)
        self.completions = Completions(self._client)
        self.embeddings = Embeddings(self._client)

    def rerank(self, **params: Unpack[RerankParams]) -> RerankResponse:
        """Scores each of `documents` for `query`, and gives the best first."""
        return self.embeddings._finish(RERANK, RerankResponse, params)

    def abort(self, request_id: str) -> None:
        """Takes a `request_id`, or a chunk's `id`. A stream then ends; other calls raise Error."""
        self._client.abort(request_id)

    def metrics(self) -> dict[str, int]:
        """Requests, pages and tokens, as in the server's /metrics."""
        return self._session.metrics()

    def reset(self) -> None:
        """Aborts all requests, forgets cached prefixes, and starts the totals again."""
        self._client.reset()
