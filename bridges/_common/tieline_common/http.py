"""A small HTTP client for bridges.

It never repeats a request and follows no redirect. A failure is a `BridgeError` of kind `retry` while
the server cannot have the whole request, and `unknown` from then on.
"""

import asyncio
import contextlib
import functools
import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from tieline_common.connection import Connection, request_head
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.kit import scaled

_MOST_AT_ONCE = 16
_CONNECT_SECONDS = 10
_IDLE_SECONDS = 30  # Servers and routers forget an idle connection, some after a minute and in silence.
MOST_BODY_BYTES = 128 << 20  # A body passes through memory.
_MOST_REDIRECTS = 3
LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_QUOTED = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})  # As browsers write a file's name.


class Response(NamedTuple):
    url: str
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    body: bytes
    stream: AsyncIterator[bytes] | None = None
    """With `stream`, the lines of a 200's body. Reading them may raise `OSError`."""


class Upload(NamedTuple):
    name: str
    content: bytes
    mime: str


class Client:
    """Talks to the server of `base_url`. Verifies TLS, and honours the proxy variables."""

    def __init__(self, base_url: str) -> None:
        self._server = urlsplit(base_url)
        self._idle: list[tuple[Connection, float]] = []
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)

    async def request(
        self,
        method: str,
        url: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        *,
        stream: bool = False,
    ) -> Response:
        """`url` is a path, or a full address on this server. `timeout` bounds each silence."""
        parts = urlsplit(url)
        if parts.netloc not in ("", self._server.netloc):
            raise BridgeError("refused", f"{parts.hostname} is not this channel's server")
        if self._server.scheme not in ("http", "https") or not self._server.hostname:
            raise BridgeError("refused", "the server's address must start with https:// or http://")
        target = (parts.path or "/") + (parts.query and f"?{parts.query}")
        request = self._head(method, target, body, headers or {}) + (body or b"")
        async with self._slots:
            return await self._exchange(url, request, timeout or scaled(30), stream)

    def _head(self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]) -> bytes:
        fields = {"Host": self._host, "Accept-Encoding": "identity", **headers}
        if body is not None or method in ("POST", "PUT", "PATCH"):
            fields["Content-Length"] = str(len(body or b""))
        if self._proxy and self._server.scheme == "http":
            target = f"http://{self._host}{target}"
            fields |= _credentials(self._proxy)
        return request_head(method, target, fields)

    async def _exchange(self, url: str, request: bytes, patience: float, stream: bool) -> Response:
        written = False
        try:
            with contextlib.ExitStack() as unless_kept:
                connection = self._reuse() or await self._connect()
                unless_kept.callback(connection.close)
                connection.patience = patience
                await connection.send(request)
                written = True
                reply = await connection.reply()
                if stream and reply.status == 200:
                    unless_kept.pop_all()
                    return Response(url, reply.status, reply.headers, b"", connection.lines(reply))
                await connection.read_all(reply, MOST_BODY_BYTES)
                if reply.keeps_alive:
                    unless_kept.pop_all()
                    self._idle.append((connection, time.time()))  # This clock counts a laptop's sleep too.
                return Response(url, reply.status, reply.headers, bytes(reply.body))
        except OSError as error:
            while other := self._reuse():  # What broke this one has likely broken them all.
                other.close()
            cause = f"{self._server.hostname}: {str(error) or 'timed out'}"
            if written:
                raise BridgeError("unknown", f"no answer from {cause}") from None
            raise BridgeError("retry", f"cannot reach {cause}") from None

    def _reuse(self) -> Connection | None:
        while self._idle:
            connection, since = self._idle.pop()
            if time.time() - since < scaled(_IDLE_SECONDS) and connection.is_quiet:
                return connection
            connection.close()
        return None

    async def _connect(self) -> Connection:
        server, proxy = self._server, self._proxy
        async with asyncio.timeout(scaled(_CONNECT_SECONDS)):
            # Without the delay, an IPv6 route that leads nowhere would use up all the time.
            streams = await asyncio.open_connection(*_address(proxy or server), happy_eyeballs_delay=0.25)
            connection = Connection(*streams)
            if server.scheme == "https":
                host, port = _address(server)
                try:
                    if proxy:
                        address = self._host if server.port else f"{self._host}:{port}"
                        await connection.tunnel(address, _credentials(proxy))
                    await connection.start_tls(tls(), host)
                except BaseException:
                    connection.close()
                    raise
        return connection

    @functools.cached_property
    def _host(self) -> str:
        host, colon, port = self._server.netloc.rpartition("@")[2].partition(":")
        return (host if host.isascii() else host.encode("idna").decode()) + colon + port

    @functools.cached_property
    def _proxy(self) -> SplitResult | None:
        if not any(name.lower().endswith("_proxy") for name in os.environ):
            return None
        from urllib.request import getproxies, proxy_bypass  # Slow to import, and rarely needed.

        proxies = getproxies()
        url = proxies.get(self._server.scheme) or proxies.get("all")
        if not url or proxy_bypass(self._server.netloc):
            return None
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme != "http":
            raise BridgeError("refused", f"a {proxy.scheme}:// proxy is not supported: name an http:// one")
        return proxy


async def download(base_url: str, signed_url: str) -> bytes:
    """A file whose address is its own credential, and may lead to a storage service. No other is sent."""
    for _ in range(_MOST_REDIRECTS + 1):
        require_tls(base_url := urljoin(base_url, signed_url), "a file's address")
        response = await Client(base_url).request("GET", base_url, None, {"Connection": "close"}, scaled(120))
        if not (signed_url := response.headers.get("location", "")):
            break
    if response.status != 200:
        kind: Kind = "retry" if response.status >= 500 else "refused"
        raise BridgeError(kind, f"HTTP {response.status} from the file's address")
    return response.body


def basic(user: str, password: str) -> str:
    """The value of an Authorization header."""
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def require_tls(url: str, what: str) -> None:
    """Refuse an address at which credentials would cross a network in the clear."""
    parts = urlsplit(url)
    if parts.scheme not in ("https", "wss") and not LOOPBACK.fullmatch(parts.hostname or ""):
        raise BridgeError("refused", f"{what} must use TLS (https://), unless the server is on this machine")


def multipart(fields: Mapping[str, str], files: Mapping[str, Upload]) -> tuple[bytes, str]:
    """The body and the content type of a form with files."""
    boundary = os.urandom(16).hex()
    parts = [(f'name="{field}"', value.encode()) for field, value in fields.items()]
    for field, (name, content, mime) in files.items():
        head = f'name="{field}"; filename="{name.translate(_QUOTED)}"\r\nContent-Type: {mime}'
        parts.append((head, content))
    body = []
    for head, content in parts:
        body += [f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode(), content, b"\r\n"]
    return b"".join([*body, f"--{boundary}--\r\n".encode()]), f"multipart/form-data; boundary={boundary}"


@functools.cache
def tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    if not any(ssl.get_default_verify_paths()[:2]):  # Python from python.org on macOS has no certificates.
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _credentials(proxy: SplitResult) -> dict[str, str]:
    if not proxy.username:
        return {}
    return {"Proxy-Authorization": basic(unquote(proxy.username), unquote(proxy.password or ""))}
