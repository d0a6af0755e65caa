"""GitHub's own quirks. What it shares with Forgejo is in test_forges.py."""

import time

import pytest

from tests.fakes.http import Response
from tests.fakes.platform import Fault


@pytest.fixture
def name():
    return "github"


@pytest.mark.parametrize(
    ("token", "scopes", "fault"),
    [
        ("github_pat_11AAAA", "repo", "fine-grained"),
        ("ghs_aaaaaaaa", "repo", "workflow's token"),
        (None, None, "not a classic token"),
        (None, "gist, notifications", "it has gist, notifications"),
    ],
)
def test_the_wrong_kind_of_token_fails_with_advice(own_platform, start, token, scopes, fault):
    own_platform.scopes = scopes
    detail = start(env={"GITHUB_NOTIFY_TOKEN": token or own_platform.token}).event("health", state="failed")[
        "detail"
    ]
    assert fault in detail
    assert "make a classic token" in detail


def test_the_servers_poll_interval_wins(own_platform, start):
    own_platform.scopes, own_platform.poll_interval = "notifications, public_repo", 3600
    bridge = start()
    bridge.event("health", state="running")
    polls, place = own_platform.polls, own_platform.say("too soon").place
    for _ in range(30):  # Round trips in which a hasty bridge would poll.
        bridge.do("send", chat=place.chat, thread=place.thread, text="Hello")
    assert own_platform.polls == polls


def test_a_quiet_poll_is_conditional(platform, bridge):
    bridge.event("message", text=platform.say("one").text)
    platform.clock_offset += 5
    platform.wait_for_polls(3)
    request, response = platform.calls[-1]
    assert (request.path, response.status) == ("/notifications", 304)
    bridge.event("message", text=platform.say("two").text)


def test_limits_are_named(platform, bridge, monkeypatch):
    place = platform.new_thread()
    to = {"chat": place.chat, "thread": place.thread}
    assert bridge.call("send", to, text="x" * 65536)["kind"] == "too_long"
    headers = {
        "X-RateLimit-Remaining": 0,
        "X-RateLimit-Reset": int(time.time() + platform.clock_offset) + 1800,
    }
    monkeypatch.setattr(
        platform, "refusal", lambda _: Response({"message": "API rate limit exceeded"}, 403, headers)
    )
    platform.fail_sends(Fault.RATE_LIMIT)
    assert bridge.call("send", to, text="Hello")["retry_after"] == pytest.approx(1800, abs=120)


def test_no_comment_is_passed_on_until_its_edits_are_known(platform, bridge, monkeypatch):
    limited = {"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]}
    with monkeypatch.context() as patch:
        patch.setattr(platform, "graphql", lambda _: Response(limited))
        post = platform.say("in doubt")
        platform.wait_for_polls()
        assert not bridge.events("message", thread=post.place.thread)
    bridge.event("message", text="in doubt", sender=platform.owner)
