"""An HTTP client that is cheap enough to leave the CPU to the server, and can misbehave."""

import asyncio
import json
import re
from dataclasses import dataclass
from typing import Any


def post(path: str, body: bytes) -> bytes:
    return b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (path.encode(), len(body), body)


@dataclass
class Reply:
    status: int
    header: bytes
    body: bytes

    def objects(self) -> list[Any]:
        """Gives a stream's chunks, or the one object of any other reply."""
        if b"text/event-stream" not in self.header:
            return [json.loads(self.body)]
        # No event is split between chunks, so their framing can be passed over.
        *events, last = re.findall(rb"data: (.*)\n\n", self.body)
        assert last == b"[DONE]", f"a stream ended with {last!r}"
        return list(json.loads(b"[%s]" % b",".join(events)))


class Connection:
    """Connects when it has something to send, and stays open for as long as the server lets it."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def send(self, data: bytes) -> None:
        if not self._streams:
            self._streams = await asyncio.open_connection("127.0.0.1", self._port, limit=1 << 26)
        self._streams[1].write(data)

    async def stall(self, seconds: float) -> None:
        """Reads nothing for that long."""
        assert self._streams
        transport = self._streams[1].transport
        assert isinstance(transport, asyncio.Transport)
        transport.pause_reading()
        await asyncio.sleep(seconds)
        transport.resume_reading()

    async def receive(self) -> Reply:
        assert self._streams
        reader = self._streams[0]
        header = await reader.readuntil(b"\r\n\r\n")
        if length := re.search(rb"Content-Length: (\d+)", header):
            body = await reader.readexactly(int(length[1]))
        else:
            body = await reader.readuntil(b"\r\n0\r\n\r\n")
        if b"Connection: close" in header:
            self.close()
        return Reply(int(header[9:12]), header, body)

    async def await_first_event(self) -> None:
        """Waits for the first event of a stream, or for the start of an error."""
        assert self._streams
        await self._streams[0].readuntil(b"{")

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None
