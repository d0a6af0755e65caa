"""The API client that bridges share."""

import contextlib

import pytest

from tests.fakes.http import Drop, HttpServer, Response
from tieline_common import http, rest
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled


class Api(rest.Api):
    bad_token = "make a new token"
    redirects = (303, 307)


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda handle: stack.enter_context(contextlib.closing(HttpServer(handle))).url


async def failure(url, method):
    with pytest.raises(BridgeError) as raised:
        await Api(url, "THE_URL", "Bearer t").call(method, "/")
    return raised.value


def drop(request):
    raise Drop


@pytest.mark.parametrize("handle", [drop, lambda request: Response({}, 502)], ids=["no reply", "502"])
async def test_a_failed_get_leaves_no_send_in_doubt(serve, handle):
    assert [(await failure(serve(handle), method)).kind for method in ("GET", "POST")] == ["retry", "unknown"]


async def test_a_redirect_is_followed_only_among_its_own_hosts(serve):
    asked = []
    other = serve(lambda request: Response(asked.append(request.headers["Authorization"])))
    url = serve(lambda request: Response({}, 307, {"Location": other}))
    assert ((await failure(url, "GET")).kind, asked) == ("refused", [])
    await Api(url, "THE_URL", "Bearer t", "127.0.0.1").call("GET", "/")
    assert asked == ["Bearer t"]


async def test_a_post_that_was_taken_is_not_repeated_at_its_redirect(serve):
    asked = []
    await failure(serve(lambda request: Response(asked.append(request), 303, {"Location": "/a"})), "POST")
    assert len(asked) == 1


async def test_another_site_is_named_as_the_cause(serve):
    assert "THE_URL" in str(await failure(serve(lambda request: Response(b"<html>")), "GET"))


async def test_an_upload_gets_the_time_of_a_file_in_either_form(serve, monkeypatch):
    waits, request = [], http.Client.request

    def noting(client, method, url, body, headers, timeout, **options):
        waits.append(timeout)
        return request(client, method, url, body, headers, timeout, **options)

    monkeypatch.setattr(http.Client, "request", noting)
    api = Api(serve(lambda request: Response({})), "THE_URL", "Bearer t")
    await api.call("POST", "/", files={"file": http.Upload("a.txt", b"a", "text/plain")})
    await api.call("POST", "/", content=b"a")
    assert waits == [scaled(rest.FILE_SECONDS)] * 2
