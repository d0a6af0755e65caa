"""One HTTP/1.1 connection on asyncio, with httptools to parse replies. What breaks is an `OSError`."""

import asyncio
import re
import select
import ssl
from collections.abc import AsyncIterator, Mapping

import httptools

from tieline_protocol.errors import BridgeError

_PIECE_BYTES = 1 << 16
_MOST_HEAD_BYTES = _MOST_LINE_BYTES = 1 << 20
_TARGET = re.compile(r"[!-~]+")
_LINE_BREAK = re.compile(r"[\r\n\0]")


def request_head(method: str, target: str, headers: Mapping[str, str]) -> bytes:
    """Raises ValueError for text that would break out of its place. It names none: it may be a token."""
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    if not _TARGET.fullmatch(target) or _LINE_BREAK.search("".join(lines)):
        raise ValueError("an address or a header holds a character that HTTP does not allow")
    return "\r\n".join([*lines, "", ""]).encode()


class Reply:
    """Gathers what the parser finds. `status` is 0 until the head is whole."""

    def __init__(self) -> None:
        self.status, self.body = 0, bytearray()
        self.headers: dict[str, str] = {}
        self.is_whole = self.keeps_alive = False
        self._parser = httptools.HttpResponseParser(self)
        self._bytes_fed = 0

    def feed(self, data: bytes) -> None:
        """No data means that the server has hung up."""
        if not data:
            has_length = "content-length" in self.headers or "transfer-encoding" in self.headers
            if has_length or not self.status:
                raise ConnectionError("the server closed the connection")
            self.is_whole = True
            return
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            if not self.is_whole:
                raise ConnectionError("the reply is not HTTP") from None
            self.keeps_alive = False
        self._bytes_fed += len(data)
        if not self.status and self._bytes_fed > _MOST_HEAD_BYTES:
            raise ConnectionError("the reply's headers do not end")

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ValueError("a reply that nobody asked for")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.setdefault(name.decode("latin-1").lower(), value.decode("latin-1").strip())

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Any lower one precedes the real reply.
            self.status = status

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.is_whole, self.keeps_alive = bool(self.status), self._parser.should_keep_alive()


class Connection:
    """`patience` bounds each silence, in seconds."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._socket = writer.get_extra_info("socket")
        self.patience: float | None = None

    async def tunnel(self, address: str, headers: Mapping[str, str]) -> None:
        """Have the proxy at the other end connect us to `address`."""
        await self.send(request_head("CONNECT", address, {"Host": address, **headers}))
        if (status := (await self.reply()).status) != 200:
            raise ConnectionError(f"the proxy answered HTTP {status}")

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        await self._writer.start_tls(context, server_hostname=host)

    async def send(self, request: bytes) -> None:
        """Fails only before its last piece is written, so the server cannot have the whole request."""
        for start in range(0, len(request), _PIECE_BYTES):
            if start:
                async with asyncio.timeout(self.patience):
                    await self._writer.drain()
            self._writer.write(request[start : start + _PIECE_BYTES])

    async def reply(self) -> Reply:
        """Read up to the end of its head."""
        reply = Reply()
        while not reply.status:
            await self.read_on(reply)
        return reply

    async def read_on(self, reply: Reply) -> None:
        async with asyncio.timeout(self.patience):
            reply.feed(await self._reader.read(_PIECE_BYTES))

    async def read_all(self, reply: Reply, most_bytes: int) -> None:
        announced = int(reply.headers.get("content-length", 0))
        while max(announced, len(reply.body)) <= most_bytes:
            if reply.is_whole:
                return
            await self.read_on(reply)
        raise BridgeError("refused", f"it is over {most_bytes >> 20} MB")

    async def lines(self, reply: Reply) -> AsyncIterator[bytes]:
        """The body's lines as they arrive, a huge one with a gap in it. Closes the connection."""
        try:
            while True:
                *lines, reply.body = reply.body.split(b"\n")
                for line in lines:
                    yield bytes(line)
                if reply.is_whole:
                    return
                del reply.body[_MOST_LINE_BYTES:]
                await self.read_on(reply)
        finally:
            self.close()

    @property
    def is_quiet(self) -> bool:
        """An idle socket is readable only once the server has hung up, which the loop may not have seen."""
        return self._socket.fileno() >= 0 and not select.select([self._socket], [], [], 0)[0]

    def close(self) -> None:
        self._writer.transport.abort()
