"""The HTTP client that bridges share."""

import asyncio
import contextlib
import os
import select
import socket
import socketserver
import ssl
import threading

import pytest
import trustme

from tests.fakes.http import Drop, HttpServer, Response
from tieline_common import http
from tieline_protocol.errors import BridgeError


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    http.tls.cache_clear()


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda handle=echo, tls=None: stack.enter_context(contextlib.closing(HttpServer(handle, tls)))


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def secure(serve, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    return serve(tls=context)


@pytest.fixture
def trusted(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


def echo(request):
    return Response(f"{request.target} {request.headers['Proxy-Authorization']}".encode())


async def failure(client, url="/", **options):
    with pytest.raises(BridgeError) as raised:
        await client.request("POST", url, b"x", **options)
    return raised.value


async def test_a_body_past_the_limit_is_refused(serve, monkeypatch):
    monkeypatch.setattr(http, "MOST_BODY_BYTES", 3)
    assert (await failure(http.Client(serve().url))).kind == "refused"


async def test_a_download_follows_a_redirect_but_not_into_the_clear(serve):
    store = serve()
    front = serve(lambda request: Response(b"", 302, {"Location": request.target.partition("?")[2]}))
    assert await http.download(front.url, f"/file?{store.url}/signed") == b"/signed None"
    with pytest.raises(BridgeError, match="TLS"):
        await http.download(front.url, "/file?http://store.invalid/signed")


async def test_a_connection_is_kept_until_the_server_hangs_up(serve):
    client = http.Client((server := serve()).url)
    await client.request("GET", "/")
    [first] = server.connections
    await client.request("GET", "/")
    assert server.connections == {first}
    server.hang_up()
    assert (await client.request("POST", "/again?a=1", b"x")).body == b"/again?a=1 None"


async def test_no_connection_is_retry():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert (await failure(http.Client(f"http://127.0.0.1:{closed.getsockname()[1]}"))).kind == "retry"


async def test_no_reply_is_unknown_and_not_repeated(serve):
    requests = []

    def drop(request):
        requests.append(request)
        raise Drop

    assert (await failure(http.Client(serve(drop).url))).kind == "unknown"
    assert len(requests) == 1


async def test_silence_is_unknown(serve):
    client = http.Client((server := serve()).url)
    await client.request("GET", "/")
    server.go_silent()
    assert (await failure(client, timeout=0.05)).kind == "unknown"


async def test_an_untrusted_certificate_is_refused(secure):
    error = await failure(http.Client(secure.url))
    assert (error.kind, "certificate" in str(error)) == ("retry", True)


async def test_a_request_stays_with_its_server(serve):
    assert (await failure(http.Client(serve().url), serve().url)).kind == "refused"


async def test_an_address_without_a_scheme_is_named_as_the_cause():
    assert "https://" in str(await failure(http.Client("127.0.0.1"), "127.0.0.1/x"))


async def test_a_proxy_is_used_unless_excluded(serve, monkeypatch):
    server, proxy = serve(), serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:p%40ss@"))
    assert (
        await http.Client(server.url).request("GET", "/a")
    ).body == f"{server.url}/a Basic bWU6cEBzcw==".encode()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert (await http.Client(server.url).request("GET", "/a")).body == b"/a None"


async def test_tls_passes_through_a_tunnel(secure, trusted, monkeypatch):
    asked = []

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            asked.extend(iter(self.rfile.readline, b"\r\n"))
            with socket.create_connection(secure.server_address) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.server_address[1]}")
        client = http.Client(secure.url)
        assert [(await client.request("GET", "/secret")).body for _ in range(2)] == [b"/secret None"] * 2
    assert asked[0].startswith(f"CONNECT 127.0.0.1:{secure.server_port} ".encode())


async def test_a_files_name_cannot_break_out_of_its_form(serve):
    forms = []
    server = serve(lambda request: Response(forms.append(request.params())))
    body, kind = http.multipart({"a": "ü"}, {"f": http.Upload('x"\r\nname="a', b"\0\r\n", "text/plain")})
    await http.Client(server.url).request("POST", "/", body, {"Content-Type": kind})
    [form] = forms
    assert (form["a"], form["f"].name, form["f"].content) == ("ü", "x%22%0D%0Aname=%22a", b"\0\r\n")


async def test_a_streamed_body_is_left_to_the_caller():
    server = HttpServer(lambda request: Response(b"one\ntwo\n"))
    response = await http.Client(server.url).request("GET", "/", stream=True)
    assert (response.body, [line async for line in response.stream]) == (b"", [b"one", b"two"])
    server.close()


@contextlib.asynccontextmanager
async def replying(raw):
    """A client of a server that answers with these bytes, and hangs up."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\nx")
        writer.write(raw)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as server:
        yield http.Client(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.0 200 OK\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n3\r\nody\r\n0\r\n\r\n",
        b"HTTP/1.1 103 Early Hints\r\nLink: a\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbodyHTTP/1.1 408 Late\r\nContent-Length: 1\r\n\r\nx",
    ],
)
async def test_each_way_that_a_reply_may_end(raw):
    async with replying(raw) as client:
        response = await client.request("POST", "/", b"x")
    assert (response.status, response.body, "link" in response.headers) == (200, b"body", False)


@pytest.mark.parametrize(
    "raw",
    [
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Le",
        b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nbody",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n",
    ],
)
async def test_a_broken_reply_is_unknown(raw):
    async with replying(raw) as client:
        assert (await failure(client)).kind == "unknown"


@pytest.mark.parametrize(("url", "headers"), [("/a b", {}), ("/", {"A": "b\r\nC: d"})])
async def test_text_cannot_break_out_of_a_request(serve, url, headers):
    with pytest.raises(ValueError, match="does not allow"):
        await http.Client(serve().url).request("GET", url, None, headers)


async def test_a_large_body_passes_both_ways_over_tls_after_a_hang_up(secure, trusted):
    secure.handle = lambda request: Response(request.body)
    client, body = http.Client(secure.url), os.urandom(3_000_000)
    assert (await client.request("POST", "/", body)).body == body
    secure.hang_up()
    await asyncio.sleep(0)
    assert (await client.request("POST", "/", b"x")).body == b"x"
