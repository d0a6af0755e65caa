"""The HTTP side: where it listens, who may call, and the agent card."""

import hmac
import os
import re
import socket
from hashlib import sha256
from importlib.metadata import version
from urllib.parse import urlsplit

import uvicorn
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from handler import Handler
from starlette.applications import Starlette
from starlette.authentication import SimpleUser
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tieline_common.http import LOOPBACK
from tieline_protocol.errors import BridgeError

_ENTRY = re.compile(r"([\w.@-]{1,64})\s*[:=]\s*([!-~]{16,})")
_LARGEST_BODY = 4_000_000


class Guard:
    """Only the card is public. Nothing of a stranger's request is read."""

    def __init__(self, app: ASGIApp, tokens: str) -> None:
        entries = [_ENTRY.fullmatch(entry.strip()) for entry in tokens.split(",") if entry.strip()]
        self._app = app
        self._senders = {sha256(entry[2].encode()).digest(): entry[1] for entry in entries if entry}
        if len(self._senders) != len(entries):
            raise BridgeError(
                "refused",
                "A2A_TOKENS must be NAME:TOKEN pairs with commas between, "
                "each token different and of 16 characters or more.",
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = Headers(scope=scope), self._app
        if sender := self._sender(headers.get("authorization", "")):
            scope["user"] = SimpleUser(sender)
            if "transfer-encoding" in headers:
                answer = PlainTextResponse("Give a Content-Length.", 411)
            elif int(headers.get("content-length", 0)) > _LARGEST_BODY:
                answer = PlainTextResponse("A request has at most 4 MB.", 413)
        elif scope["path"] != AGENT_CARD_WELL_KNOWN_PATH:
            answer = PlainTextResponse("Give a bearer token.", 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)

    def _sender(self, authorization: str) -> str | None:
        """Digests have one length and all are compared, so the time taken tells nothing."""
        scheme, _, token = authorization.partition(" ")
        given = sha256(token.strip().encode()).digest()
        matches = [name for known, name in self._senders.items() if hmac.compare_digest(known, given)]
        return matches[0] if matches and scheme.lower() == "bearer" else None


def open_server(handler: Handler) -> tuple[uvicorn.Server, socket.socket]:
    host, port = _address(listen := os.environ.get("A2A_LISTEN", "127.0.0.1:8788"))
    certificate, key = (
        os.path.expanduser(os.environ.get(f"A2A_{each}_FILE", "")) for each in ("CERT", "KEY")
    )
    if not certificate and not LOOPBACK.fullmatch(host):
        raise BridgeError(
            "refused", "Off loopback, A2A_LISTEN needs TLS: set A2A_CERT_FILE and A2A_KEY_FILE."
        )
    own_url = f"{'https' if certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    url = os.environ.get("A2A_URL", own_url).rstrip("/")
    if not url.startswith("https://") and not LOOPBACK.fullmatch(urlsplit(url).hostname or ""):
        raise BridgeError("refused", "A2A_URL must use https://, or callers would send tokens in the clear.")
    if urlsplit(url).hostname in ("0.0.0.0", "::"):
        raise BridgeError(
            "refused", f"With A2A_LISTEN={listen}, set A2A_URL to the address that callers use."
        )
    routes = [
        *create_agent_card_routes(_card(url)),
        *create_jsonrpc_routes(handler, "/"),
        *create_rest_routes(handler),
    ]
    config = uvicorn.Config(
        Guard(Starlette(routes=routes), os.environ["A2A_TOKENS"]),
        ssl_certfile=certificate or None,
        ssl_keyfile=key or None,
        lifespan="off",
        ws="none",
        log_config=None,
        server_header=False,
        date_header=False,
    )
    try:
        config.load()
    except OSError as error:
        raise BridgeError("refused", f"A2A_CERT_FILE or A2A_KEY_FILE cannot be used: {error}") from None
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise BridgeError("retry", f"cannot listen on {listen} (A2A_LISTEN): {error.strerror}") from None
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    return server, listener


def _address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise BridgeError("refused", "A2A_LISTEN must be HOST:PORT, such as 127.0.0.1:8788.")
    return host.strip("[]") or "127.0.0.1", int(port)


def _card(url: str) -> a2a.AgentCard:
    summary = "A coding agent. Give it a task in plain words."
    bearer = a2a.SecurityScheme(http_auth_security_scheme=a2a.HTTPAuthSecurityScheme(scheme="Bearer"))
    return a2a.AgentCard(
        name=os.environ.get("A2A_NAME", "tieline"),
        description=summary,
        version=version("tieline"),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")
            for binding in ("JSONRPC", "HTTP+JSON")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"bearer": bearer},
        security_requirements=[a2a.SecurityRequirement(schemes={"bearer": a2a.StringList()})],
        default_input_modes=["text/plain", "text/markdown"],
        default_output_modes=["text/markdown"],
        skills=[a2a.AgentSkill(id="work", name="Work on code", description=summary, tags=["code"])],
    )
