"""One request to OpenAI's API, from its keywords to its typed replies."""

import asyncio
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from ctypes import c_void_p
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from ._errors import Error, RequestError
from ._handle import POLL_SECONDS
from ._images import with_data_urls
from ._library import END, OK, library, take_string, to_json
from ._params import ChatParams, CompletionParams, EmbeddingParams, RerankParams
from ._session import Session

Reply = TypeVar("Reply", bound=BaseModel)


class Route(NamedTuple):
    path: bytes
    keywords: frozenset[str]


CHAT = Route(b"/v1/chat/completions", frozenset(ChatParams.__annotations__))
COMPLETIONS = Route(b"/v1/completions", frozenset(CompletionParams.__annotations__))
EMBEDDINGS = Route(b"/v1/embeddings", frozenset(EmbeddingParams.__annotations__))
RERANK = Route(b"/v1/rerank", frozenset(RerankParams.__annotations__))


class Client:
    """A session's unfinished answers. It does not keep them alive."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.answers: weakref.WeakValueDictionary[int, Answer[Any]] = weakref.WeakValueDictionary()

    def unfinished(self) -> "list[Answer[Any]]":
        # Unlike iteration, valuerefs() is safe while other threads add answers.
        return [answer for ref in self.answers.valuerefs() if (answer := ref()) is not None]

    def abort(self, request_id: str) -> None:
        for answer in self.unfinished():
            if answer.id == request_id:
                answer.cancel()

    def reset(self) -> None:
        for answer in self.unfinished():
            answer.cancel()
        self.session.reset()


class Answer(Generic[Reply]):
    """Dropping it cancels its request."""

    def __init__(
        self,
        client: Client,
        route: Route,
        kind: type[Reply],
        params: Mapping[str, Any],
        stream: bool,
    ) -> None:
        self._pointer = c_void_p()
        self._client = client
        self._handle = client.session.handle
        self._route = route
        self._kind = kind
        self._is_cancelled = False
        self.has_ended = False

        if unknown := params.keys() - route.keywords:
            raise TypeError(f"create() got an unexpected keyword argument {min(unknown)!r}")
        body = dict(params)
        body.update(body.pop("extra_body", None) or {})
        if body.get("encoding_format") == "base64":
            raise RequestError("Vectors are given only as floats here.", "encoding_format")
        if isinstance(body.get("messages"), list | tuple | Iterator):
            body["messages"] = map(with_data_urls, body["messages"])
        self.id: str | None = body.pop("request_id", None)
        if route not in (EMBEDDINGS, RERANK):
            body = client.session.salted(body) | {"stream": bool(stream)}
        self._body = to_json(body)
        client.answers[id(self)] = self

    def __del__(self) -> None:
        if not self._handle.is_exiting and self._handle.is_ours():
            library.plait_answer_free(self._pointer)

    def start(self) -> None:
        """Ctrl-C can end the wait for the model's turn."""
        starter = self._client.session.starter
        if starter is None:
            self._send(0)
            return
        started = starter.submit(lambda: self._send(0))
        while not started.done():
            wait([started], POLL_SECONDS)
        started.result()

    async def start_async(self, tag: int) -> None:
        """Waits for the model's turn take none of the event loop's few threads."""
        starter = self._client.session.starter
        if starter is None:
            await asyncio.to_thread(self._send, tag)
        else:
            await asyncio.wrap_future(starter.submit(lambda: self._send(tag)))

    def _send(self, tag: int) -> None:
        """Takes time in proportion to the prompt."""
        body, self._body = self._body, b""
        engine = self._handle.pointer
        status = library.plait_engine_request(engine, self._route.path, body, tag, self._pointer)
        self._handle.check(status)
        if self._is_cancelled:
            self.cancel()

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._handle.is_ours():
            library.plait_answer_cancel(self._pointer)

    def poll(self, seconds: float) -> Reply | None:
        """The next reply. None if the time runs out, or if there are no more."""
        self._handle.pointer  # noqa: B018 (It raises after a fork.)
        text = c_void_p()
        status = library.plait_answer_next(self._pointer, round(seconds * 1000), text)
        if self._handle.check(status) != OK:
            self.has_ended = status == END
            return None
        reply = self._kind.model_validate_json(take_string(text))
        if hasattr(reply, "id"):
            self.id = reply.id = self.id or reply.id
        return reply


def whole(reply: Reply | None) -> Reply:
    if reply is None:
        raise Error("The request was aborted.")
    return reply
