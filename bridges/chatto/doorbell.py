"""Says when to look for notifications.

Chatto's realtime socket speaks protobuf, in a protocol that has changed with each release. Nothing is read
from it here: any frame is a reason to look, heartbeats included. Without it, looking goes by the clock.
"""

import asyncio
import contextlib
from typing import NoReturn

from tieline_common import sockets
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import log, scaled

_PROTOCOL, _LIVE_ONLY = 4, 1
_POLL_SECONDS = 2
_REST_SECONDS = 0.05  # Everyone's typing and presence ring too.
_REOPEN_SECONDS = 30


class Doorbell:
    def __init__(self) -> None:
        self._rung = asyncio.Event()
        self._live = False

    async def wait(self) -> None:
        await asyncio.sleep(scaled(_REST_SECONDS))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._rung.wait(), None if self._live else scaled(_POLL_SECONDS))
        self._rung.clear()

    async def stay_connected(self, server: str, token: str) -> NoReturn:
        complaint = ""
        while True:
            try:
                async with sockets.connect(f"ws{server.removeprefix('http')}/api/realtime") as socket:
                    await socket.send_raw(_subscription(token.encode()))
                    while True:
                        await socket.receive_raw()
                        self._live = True
                        self._rung.set()
            except BridgeError as error:
                if complaint != (complaint := str(error)):
                    log.info("polling until the realtime socket is back: %s", complaint)
            self._live = False
            self._rung.set()
            await asyncio.sleep(scaled(_REOPEN_SECONDS))


def _subscription(token: bytes) -> bytes:
    """`RealtimeSubscribe`, whose fields 1, 2 and 4 are the version, the token and the initial state."""
    return b"\x08%b\x12%b%b\x20%b" % (_varint(_PROTOCOL), _varint(len(token)), token, _varint(_LIVE_ONLY))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
