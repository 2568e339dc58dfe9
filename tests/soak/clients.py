"""The soak's clients, each of which does one thing after another and checks what it gets."""

import asyncio
import json
import random
import time
from collections import Counter
from typing import Any

from soak import traffic
from soak.connection import Connection, Reply, post

HANG_SECONDS = 300


class Clients:
    """Finished requests come from a fixed list, so that each can be run alone afterwards. Those
    that are abandoned or damaged never repeat, so that a cache without a bound would show."""

    def __init__(self, port: int, distinct_requests: int) -> None:
        self.answers: dict[int, int] = {}  # The key is the request's number.
        self.tally: Counter[str] = Counter()
        self._port = port
        self._distinct_requests = distinct_requests

    async def run(self, seed: int, end: float) -> None:
        rng = random.Random(seed)
        connection = Connection(self._port)
        actions = [self._ask, self._abandon, self._send_damaged, self._send_refused, self._poll]
        try:
            while time.monotonic() < end:
                [action] = rng.choices(actions, weights=[70, 12, 8, 8, 2])
                await asyncio.wait_for(action(connection, rng), HANG_SECONDS)
        finally:
            connection.close()

    async def _receive(self, connection: Connection, sent: bytes) -> tuple[Reply, list[Any]]:
        reply = await connection.receive()
        objects = reply.objects()
        self.tally[f"status {reply.status}"] += 1
        error = objects[-1].get("error", {})
        assert reply.status < 500 and error.get("type") != "server_error", (sent[:2000], error)
        assert reply.status == 200 or error["message"], (sent[:2000], reply)
        if reply.status == 429:
            assert b"Retry-After: " in reply.header, reply
            await asyncio.sleep(0.5)
        return reply, objects

    async def _ask(self, connection: Connection, rng: random.Random) -> None:
        number = rng.randrange(self._distinct_requests)
        path, body = traffic.varied(number, rng)
        request = post(path, json.dumps(body).encode())
        cut = rng.randrange(len(request)) if rng.random() < 0.05 else 0
        if cut:
            await connection.send(request[:cut])
            await asyncio.sleep(rng.random() / 10)
        await connection.send(request[cut:])
        if rng.random() < 0.03:
            await connection.stall(3 * rng.random())
        reply, objects = await self._receive(connection, request)
        if reply.status == 429:
            return
        assert reply.status == 200 and "error" not in objects[-1], (body, objects[-1])
        answer = traffic.answer_in(objects)
        assert self.answers.setdefault(number, answer) == answer, f"two answers to {body}"
        self.tally["streamed answers" if body.get("stream") else "whole answers"] += 1

    async def _abandon(self, connection: Connection, rng: random.Random) -> None:
        path, body = traffic.varied(rng.getrandbits(60), rng)
        request = post(path, json.dumps(body).encode())
        is_whole = rng.random() < 0.85
        await connection.send(request if is_whole else request[: rng.randrange(len(request))])
        if is_whole and body.get("stream"):
            await connection.await_first_event()
        else:
            await asyncio.sleep(rng.random() ** 4)
        connection.close()
        self.tally["disconnects"] += 1

    async def _send_damaged(self, connection: Connection, rng: random.Random) -> None:
        request = traffic.damaged_request(rng)
        await connection.send(request)
        await self._receive(connection, request)

    async def _send_refused(self, connection: Connection, rng: random.Random) -> None:
        request, status = traffic.refused_request(rng)
        await connection.send(request)
        reply, _ = await self._receive(connection, request)
        assert reply.status in (status, 429), (request[:2000], reply)

    async def _poll(self, connection: Connection, rng: random.Random) -> None:
        path = rng.choice([b"/health", b"/metrics", b"/v1/models", b"/"])
        await connection.send(b"GET %s HTTP/1.1\r\n\r\n" % path)
        assert (await connection.receive()).status == 200, path
