"""The listener for Linear's webhooks. Anyone may reach it, so all that it reads is bounded."""

import asyncio
import contextlib
import hmac
import io
import json
import re
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from http.client import HTTPException, parse_headers

from tieline_common import settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import log, scaled

DEFAULT_ADDRESS = "127.0.0.1:8790"
MOST_HEAD_BYTES = 16 * 1024
MOST_BODY_BYTES = 1024 * 1024
MOST_CONNECTIONS = 32
READ_SECONDS = 10
FRESH_SECONDS = 60
RESPONSE = "HTTP/1.1 {} {}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Listener:
    """Answers 200 once `handle` has returned, and 503 if it raises, so that Linear tries again."""

    def __init__(self, secret: str, handle: Callable[[Json], Awaitable[None]]) -> None:
        self._secret, self._handle = secret.encode(), handle
        self._connections = 0
        self._warned: set[str] = set()

    async def start(self) -> asyncio.Server:
        address = settings.text("LINEAR_WEBHOOK_LISTEN") or DEFAULT_ADDRESS
        parts = re.fullmatch(r"(?:\[?([\w.:-]*?)\]?:)?([0-9]{1,5})", address)
        if not parts or not 0 < int(parts[2]) < 65536:
            raise BridgeError("refused", "LINEAR_WEBHOOK_LISTEN must be a port, or HOST:PORT")
        try:
            return await asyncio.start_server(
                self._serve, parts[1] or "127.0.0.1", int(parts[2]), limit=MOST_HEAD_BYTES
            )
        except OSError as error:
            raise BridgeError(
                "retry", f"cannot listen on {address} (LINEAR_WEBHOOK_LISTEN): {error.strerror}"
            ) from None

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._connections += 1
        try:
            with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
                is_full = self._connections > MOST_CONNECTIONS
                status = HTTPStatus.SERVICE_UNAVAILABLE if is_full else await self._answer(reader)
                writer.write(RESPONSE.format(status, status.phrase).encode())
        finally:
            self._connections -= 1

    async def _answer(self, reader: asyncio.StreamReader) -> HTTPStatus:
        try:
            async with asyncio.timeout(scaled(READ_SECONDS)):
                first_line, _, head = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
                headers = parse_headers(io.BytesIO(head))
                if not first_line.startswith(b"POST "):
                    return HTTPStatus.METHOD_NOT_ALLOWED
                if not re.fullmatch("[0-9]{1,18}", length := headers.get("Content-Length", "")):
                    return HTTPStatus.LENGTH_REQUIRED
                if int(length) > MOST_BODY_BYTES:
                    return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                body = await reader.readexactly(int(length))
        except TimeoutError:
            return HTTPStatus.REQUEST_TIMEOUT
        except asyncio.LimitOverrunError, HTTPException:
            return HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        return await self._accept(body, headers.get("Linear-Signature", ""))

    async def _accept(self, body: bytes, signature: str) -> HTTPStatus:
        expected = hmac.digest(self._secret, body, "sha256").hex()
        if not hmac.compare_digest(expected.encode(), signature.encode()):
            return self._refuse("its signature does not match LINEAR_WEBHOOK_SECRET")
        try:
            event = json.loads(body)
            age = time.time() - event["webhookTimestamp"] / 1000
        except ValueError, KeyError, TypeError:
            return HTTPStatus.BAD_REQUEST
        if not abs(age) <= FRESH_SECONDS:
            return self._refuse("its time is over a minute from this machine's clock")
        try:
            await self._handle(event)
        except BridgeError:
            return HTTPStatus.SERVICE_UNAVAILABLE
        return HTTPStatus.OK

    def _refuse(self, reason: str) -> HTTPStatus:
        if reason not in self._warned:  # A flood must not fill the log.
            self._warned.add(reason)
            log.warning("refused a webhook, since %s", reason)
        return HTTPStatus.UNAUTHORIZED
