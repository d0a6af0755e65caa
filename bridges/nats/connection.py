"""Connects to one of a fleet's servers, and says what the client library's failures mean."""

import logging
import os
import random
import ssl
from collections.abc import Callable
from urllib.parse import urlsplit

from tieline_common.http import LOOPBACK, tls
from tieline_common.imports import leave_out
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import log, scaled

leave_out("aiohttp")  # For websockets.

from nats import errors  # noqa: E402
from nats.aio.client import Client  # noqa: E402
from nats.js.errors import APIError, NoStreamResponseError  # noqa: E402
from subjects import STREAM, inbox_of  # noqa: E402

_PING_SECONDS = 20
_NO_STREAM, _NO_CLUSTER = 10059, 10074

logging.getLogger("asyncio").setLevel(logging.ERROR)  # The library's way of starting TLS makes it warn.


async def connect(user: str, password: str, on_end: Callable[[Exception], object]) -> Client:
    """The library's own reconnecting stays off: it would buffer messages, and follow the server elsewhere."""
    urls = [_checked(address) for address in os.environ.get("NATS_URL", "").replace(",", " ").split()]
    context = _trusting() if any(url.startswith("tls:") for url in urls) else None
    client = Client()

    async def closed() -> None:
        on_end(client.last_error or errors.ConnectionClosedError())

    async def complain(error: Exception) -> None:
        if "permissions violation" in str(error):
            on_end(error)

    failure: Exception = BridgeError("refused", "NATS_URL names no server.")
    for url in random.sample(urls, len(urls)):
        client = Client()
        try:
            await client.connect(
                url,
                user=user,
                password=password,
                tls=context if url.startswith("tls:") else None,
                inbox_prefix=inbox_of(user),
                allow_reconnect=False,
                max_reconnect_attempts=1,  # Even so, it would try one dead node for two minutes.
                reconnect_time_wait=0,
                connect_timeout=10,
                ping_interval=max(int(scaled(_PING_SECONDS)), 1),
                closed_cb=closed,
                error_cb=complain,
            )
        except (OSError, errors.Error) as error:
            log.info("%s: %s", url, failure := error)
        else:
            if not client._server_info.get("auth_required"):
                await client.close()
                raise BridgeError(
                    "refused", f"{url} asks for no password, so anyone could pass for any home."
                )
            return client
    raise failure


def meaning_of(error: Exception) -> BridgeError | None:
    words = str(error).lower()
    if "authorization violation" in words:
        return BridgeError("auth", "The server refused NATS_HOME and NATS_PASSWORD. Check both.")
    if "permissions violation" in words:
        return BridgeError("auth", f"The server's permissions are not those of `admin.py add` ({error}).")
    if isinstance(error, errors.NoServersError):
        return BridgeError("retry", "no server in NATS_URL can be reached")
    if isinstance(error, errors.SecureConnWantedError):
        return BridgeError("retry", "the server offers no TLS, so no password was sent")
    if isinstance(error, ssl.SSLCertVerificationError):
        return BridgeError("retry", f"{error.verify_message}: set NATS_CA_FILE if the fleet has its own CA")
    if isinstance(error, errors.MaxPayloadError):
        return BridgeError("refused", "it is larger than the server's `max_payload`")
    if isinstance(error, APIError) and error.err_code == _NO_STREAM:
        return BridgeError("retry", f"the server has no stream {STREAM} yet: run `admin.py stream`")
    if isinstance(error, APIError) and error.err_code == _NO_CLUSTER:
        return BridgeError("refused", "This is a single server. Add `--replicas 1`.")
    if isinstance(error, APIError | NoStreamResponseError | errors.NoRespondersError):
        return BridgeError("retry", f"JetStream is not ready, or is full ({error})")
    return BridgeError("unknown", str(error)) if isinstance(error, errors.Error) else None


def _checked(address: str) -> str:
    try:
        parts = urlsplit(address if "://" in address else f"tls://{address}")
        host, port = parts.hostname, parts.port or 4222
    except ValueError:
        host = None
    if not host or parts.scheme not in ("tls", "nats") or parts.username:
        raise BridgeError("refused", "NATS_URL must be addresses such as tls://nats.example.org:4222.")
    if not LOOPBACK.fullmatch(host) and parts.scheme != "tls":
        raise BridgeError("refused", "NATS_URL must use tls://, unless the server is on this machine.")
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def _trusting() -> ssl.SSLContext:
    ca_file = os.path.expanduser(os.environ.get("NATS_CA_FILE", ""))
    try:
        return ssl.create_default_context(cafile=ca_file) if ca_file else tls()
    except OSError as error:
        raise BridgeError("refused", f"NATS_CA_FILE cannot be read: {error}. Give its full path.") from None
