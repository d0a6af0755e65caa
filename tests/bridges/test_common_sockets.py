import ssl
import threading

import pytest
import trustme

from tests.fakes.http import HttpServer, Response
from tests.fakes.websocket import WebSockets
from tieline_common import sockets
from tieline_protocol.errors import BridgeError


def greet(peer):
    if peer.request.path == "/locked":
        return Response({}, 401)
    peer.send(b"not JSON")
    return peer.send({"token": peer.request.headers["Authorization"]})


def serve(tls=None):
    http = HttpServer(lambda request: Response({}), tls)
    http.sockets = WebSockets(http, threading.Condition(), greet, lambda peer, frame: peer.send(frame))
    http.ws = http.url.replace("http", "ws", 1)
    return http


@pytest.fixture
def server():
    http = serve()
    yield http
    http.close()


async def test_frames_go_both_ways_until_the_server_closes(server):
    async with sockets.connect(server.ws, {"Authorization": "me"}) as socket:
        assert await socket.receive() == {"token": "me"}
        await socket.send(large := {"text": "x" * (2 << 20)})
        assert await socket.receive() == large
        server.sockets.close_all(4004)
        with pytest.raises(sockets.Ended) as ended:
            await socket.receive()
    assert (ended.value.kind, ended.value.code) == ("retry", 4004)


async def test_silence_ends_the_connection(server, monkeypatch):
    monkeypatch.setattr(sockets, "_PING_SECONDS", 0.05)
    monkeypatch.setattr(sockets, "_PONG_SECONDS", 0.05)
    async with sockets.connect(server.ws) as socket:
        server.go_silent()
        with pytest.raises(sockets.Ended, match="ping timeout"):
            _ = [frame async for frame in socket]


async def test_a_refused_upgrade_is_named(server):
    with pytest.raises(BridgeError, match="HTTP 401"):
        await sockets.connect(f"{server.ws}/locked").__aenter__()


async def test_an_unknown_certificate_is_refused():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    server = serve(tls)
    with pytest.raises(BridgeError, match="certificate"):
        await sockets.connect(server.ws).__aenter__()
    server.close()
