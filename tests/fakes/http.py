"""A threaded HTTP server on loopback, for fakes. It can drop a connection, or go silent on it."""

import contextlib
import email
import email.policy
import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.network import Network


class Drop(Exception):
    """Raised by a handler to close the connection without a reply."""


@dataclass
class Upload:
    name: str
    content: bytes


@dataclass
class Request:
    method: str
    target: str
    headers: email.message.Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    def params(self):
        """The query with the body: JSON, a form, or a multipart form whose files are `Upload`s."""
        query = dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))
        match self.headers.get_content_type():
            case "application/json":
                return query | json.loads(self.body or "{}")
            case "application/x-www-form-urlencoded":
                return query | dict(parse_qsl(self.body.decode(), keep_blank_values=True))
            case "multipart/form-data":
                return query | dict(self._parts())
        return query

    def _parts(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        for part in email.message_from_bytes(head + self.body, policy=email.policy.HTTP).iter_parts():
            name, content = part.get_filename(), part.get_payload(decode=True)
            value = Upload(name, content) if name else content.decode()
            yield part.get_param("name", header="content-disposition"), value


@dataclass
class Response:
    """`body` goes as it is if bytes, and as JSON otherwise."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class HttpServer(ThreadingHTTPServer):
    """Serves `handle(request) -> Response` at `url`, over TLS if given a context, until `close`."""

    request_queue_size = 256

    def __init__(self, handle, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.handle = handle
        self.network = Network()
        self.connections = set()
        self.silenced = set()
        self.errors = []  # Bugs in the handler, raised again by `close`.
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def go_silent(self):
        """Leave each open connection half-open: it is never answered, and never closed."""
        self.silenced |= self.connections

    def hang_up(self):
        """Close each open connection, as a server does with idle ones."""
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.server_close()
        self.hang_up()
        if self.errors:
            raise self.errors[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        except Drop, OSError:  # Tests kill their clients.
            pass
        except Exception as error:
            self.server.errors.append(error)
        finally:
            self.server.connections.discard(self.connection)

    def serve(self):
        request = Request(self.command, self.path, self.headers, self._body())
        self.server.network.delay_caller()
        self._swallow_if_silenced()
        response = self.server.handle(request)
        self.server.network.delay_caller()
        self._swallow_if_silenced()
        raw = isinstance(response.body, bytes)
        body = response.body if raw else json.dumps(response.body).encode()
        kind = "application/octet-stream" if raw else "application/json"
        headers = {"Content-Type": kind, "Content-Length": len(body)} | response.headers
        lines = [f"HTTP/1.1 {response.status} {self.responses[response.status][0]}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.wfile.write("\r\n".join([*lines, "", ""]).encode() + body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            length = int(self.headers.get("Content-Length", 0))
            if len(body := self.rfile.read(length)) < length:
                raise Drop
            return body
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _swallow_if_silenced(self):
        if self.connection in self.server.silenced:
            self.rfile.read()  # Until the client gives up.
            raise Drop
