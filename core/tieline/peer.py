"""The other end of a JSON-lines stream, and the requests that wait for its responses."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from typing import Any

from tieline_protocol.framing import MAX_LINE, Json, Junk, encode
from tieline_protocol.stream import read_lines

_MOST_UNREAD = 8 * MAX_LINE


class PeerGone(Exception):
    """The stream ended before the response came."""


class Peer:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._ids = itertools.count(1)
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self.gone = False

    async def lines(self) -> AsyncIterator[Json | Junk]:
        """Yield all that the peer says. Whoever reads this passes responses to `settle`."""
        try:
            async for line in read_lines(self._reader):
                yield line
        finally:
            self.gone = True
            for response in self._waiting.values():
                if not response.done():
                    response.set_exception(PeerGone())

    def write(self, message: Json) -> None:
        if self._writer.is_closing():
            return
        self._writer.write(encode(message))
        if self._writer.transport.get_write_buffer_size() > _MOST_UNREAD:
            self.abort()  # A peer that never reads may not fill our memory.

    async def request(self, message: Json) -> Json:
        """Send `message` with a new `id`, and return the whole response."""
        if self.gone:
            raise PeerGone
        number = next(self._ids)
        response: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._waiting[str(number)] = response
        try:
            self.write({"id": number, **message})
            return await response
        finally:
            del self._waiting[str(number)]

    def settle(self, response: dict[str, Any]) -> None:
        if (waiting := self._waiting.get(str(response.get("id")))) and not waiting.done():
            waiting.set_result(response)

    def close(self) -> None:
        """End our side of the stream."""
        self._writer.close()

    def abort(self) -> None:
        self._writer.transport.abort()
