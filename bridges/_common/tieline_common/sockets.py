"""A websocket client for JSON frames, which notices a connection that has gone silent."""

import contextlib
import json
import logging
from collections.abc import AsyncIterator, Mapping
from typing import Any

from websockets.asyncio import client
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from tieline_common import http
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import log, scaled

_PING_SECONDS = 25
_PONG_SECONDS = 20
_OPEN_SECONDS = 20
_MOST_BYTES = 16 << 20
_MOST_WAITING = 1024  # Frames that may arrive during a catch-up. Past that, reading pauses.

logging.getLogger("websockets").setLevel(logging.CRITICAL)  # Its complaints are raised as well.


class Ended(BridgeError):
    """The connection is over. `code` is the server's close code, or None if it gave none."""

    def __init__(self, closed: ConnectionClosed) -> None:
        super().__init__("retry", f"the connection ended: {closed.rcvd or closed.sent or 'no reason given'}")
        self.code = closed.rcvd.code if closed.rcvd else None


class Socket:
    """Iterate for its frames. The loop never runs out: it raises `Ended`."""

    def __init__(self, connection: client.ClientConnection) -> None:
        self._connection = connection

    def __aiter__(self) -> Socket:
        return self

    async def __anext__(self) -> Json:
        return await self.receive()

    async def receive(self) -> Json:
        while True:
            try:
                frame = json.loads(await self.receive_raw())
            except ValueError:
                frame = None
            if isinstance(frame, dict):
                return frame
            log.warning("skipped a frame that is no JSON object")

    async def send(self, frame: Mapping[str, Any]) -> None:
        await self.send_raw(json.dumps(frame))

    async def receive_raw(self) -> str | bytes:
        try:
            return await self._connection.recv()
        except ConnectionClosed as closed:
            raise Ended(closed) from None

    async def send_raw(self, data: str | bytes) -> None:
        """Bytes go as a binary frame."""
        try:
            await self._connection.send(data)
        except ConnectionClosed as closed:
            raise Ended(closed) from None


class _Connect(client.connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # Credentials go to the named server alone.


@contextlib.asynccontextmanager
async def connect(url: str, headers: Mapping[str, str] | None = None) -> AsyncIterator[Socket]:
    """Verifies TLS and honours the proxy variables. Any failure to connect has kind `retry`.

    Leaving sends no close frame, which a server may take for the end of a session that could be resumed.
    """
    http.require_tls(url, "the websocket's address")
    try:
        connection = await _Connect(
            url,
            additional_headers=headers,
            ssl=http.tls() if url.startswith("wss:") else None,
            compression=None,
            open_timeout=scaled(_OPEN_SECONDS),
            ping_interval=scaled(_PING_SECONDS),
            ping_timeout=scaled(_PONG_SECONDS),
            close_timeout=scaled(1),
            max_size=_MOST_BYTES,
            max_queue=_MOST_WAITING,
        )
    except InvalidStatus as error:
        raise BridgeError("retry", f"the websocket was refused: HTTP {error.response.status_code}") from None
    except (OSError, EOFError, WebSocketException) as error:
        raise BridgeError("retry", f"cannot open the websocket: {error}") from None
    try:
        yield Socket(connection)
    finally:
        connection.transport.abort()
