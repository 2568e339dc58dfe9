"""OpenAI's API for asyncio."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from typing import Any, Literal, overload

from typing_extensions import Self, Unpack

from ._answer import CHAT, COMPLETIONS, EMBEDDINGS, RERANK, Answer, Client, Reply, Route, whole
from ._params import ChatParams, CompletionParams, EmbeddingParams, RerankParams
from ._session import BaseEngine
from ._waker import Waker
from .types import (
    ChatCompletion,
    ChatCompletionChunk,
    Completion,
    CreateEmbeddingResponse,
    RerankResponse,
)


class AsyncStream(AsyncIterator[Reply]):
    """A reply's chunks. Closing it, dropping it or cancelling its reader cancels the request."""

    def __init__(self, answer: Answer[Reply], waker: Waker) -> None:
        self._answer = answer
        self._waker = waker

    async def __anext__(self) -> Reply:
        try:
            while True:
                with self._waker.watching(id(self._answer)) as news:
                    if (reply := self._answer.poll(0)) is not None:
                        return reply
                    if self._answer.has_ended:
                        break
                    await news
        except BaseException:
            self._answer.cancel()
            raise
        raise StopAsyncIteration

    async def close(self) -> None:
        self._answer.cancel()

    aclose = close

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Resource:
    def __init__(self, client: Client, waker: Waker) -> None:
        self._client = client
        self._waker = waker

    async def _start(
        self, route: Route, kind: type[Reply], params: Mapping[str, Any], stream: bool
    ) -> AsyncStream[Reply]:
        answer = Answer(self._client, route, kind, params, stream)
        try:
            await answer.start_async(tag=id(answer))
        except BaseException:
            answer.cancel()
            raise
        return AsyncStream(answer, self._waker)

    async def _finish(self, route: Route, kind: type[Reply], params: Mapping[str, Any]) -> Reply:
        return whole(await anext(await self._start(route, kind, params, stream=False), None))


class AsyncChatCompletions(_Resource):
    @overload
    async def create(
        self, *, stream: Literal[False] = False, **params: Unpack[ChatParams]
    ) -> ChatCompletion: ...
    @overload
    async def create(
        self, *, stream: Literal[True], **params: Unpack[ChatParams]
    ) -> AsyncStream[ChatCompletionChunk]: ...
    @overload
    async def create(
        self, *, stream: bool, **params: Unpack[ChatParams]
    ) -> ChatCompletion | AsyncStream[ChatCompletionChunk]: ...
    async def create(
        self, *, stream: bool = False, **params: Unpack[ChatParams]
    ) -> ChatCompletion | AsyncStream[ChatCompletionChunk]:
        """Answers `messages`."""
        if stream:
            return await self._start(CHAT, ChatCompletionChunk, params, stream)
        return await self._finish(CHAT, ChatCompletion, params)


class AsyncChat:
    def __init__(self, client: Client, waker: Waker) -> None:
        self.completions = AsyncChatCompletions(client, waker)


class AsyncCompletions(_Resource):
    @overload
    async def create(
        self, *, stream: Literal[False] = False, **params: Unpack[CompletionParams]
    ) -> Completion: ...
    @overload
    async def create(
        self, *, stream: Literal[True], **params: Unpack[CompletionParams]
    ) -> AsyncStream[Completion]: ...
    @overload
    async def create(
        self, *, stream: bool, **params: Unpack[CompletionParams]
    ) -> Completion | AsyncStream[Completion]: ...
    async def create(
        self, *, stream: bool = False, **params: Unpack[CompletionParams]
    ) -> Completion | AsyncStream[Completion]:
        """Continues `prompt`."""
        if stream:
            return await self._start(COMPLETIONS, Completion, params, stream)
        return await self._finish(COMPLETIONS, Completion, params)


class AsyncEmbeddings(_Resource):
    async def create(self, **params: Unpack[EmbeddingParams]) -> CreateEmbeddingResponse:
        """Gives a vector for each `input`."""
        return await self._finish(EMBEDDINGS, CreateEmbeddingResponse, params)


class AsyncEngine(BaseEngine):
    """An `Engine` for any number of event loops. Only its construction and `close` block."""

    def _set_up(self) -> None:
        self._client = Client(self._session)
        waker = Waker(self._session.handle)
        self.chat = AsyncChat(self._client, waker)
        self.completions = AsyncCompletions(self._client, waker)
        self.embeddings = AsyncEmbeddings(self._client, waker)

    async def rerank(self, **params: Unpack[RerankParams]) -> RerankResponse:
        """Scores each of `documents` for `query`, and gives the best first."""
        return await self.embeddings._finish(RERANK, RerankResponse, params)

    async def abort(self, request_id: str) -> None:
        """Takes a `request_id`, or a chunk's `id`. A stream then ends; other calls raise Error."""
        self._client.abort(request_id)

    async def metrics(self) -> dict[str, int]:
        """Requests, pages and tokens, as in the server's /metrics."""
        return self._session.metrics()

    def reset(self) -> None:
        """Aborts all requests, forgets cached prefixes, and starts the totals again."""
        self._client.reset()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)
