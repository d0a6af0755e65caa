"""Linear's own quirks, and its listener."""

import contextlib
import itertools
import socket
import time

import pytest

from tests.fakes.platform import PATIENCE
from tests.support.gateway import eventually


@pytest.fixture
def name():
    return "linear"


def status_of(platform, request):
    with socket.create_connection(platform.listener, PATIENCE) as connection:
        connection.sendall(request)
        return int(connection.recv(100).split()[1])


def test_200_comes_only_after_the_ack(own_platform, start):
    bridge = start(acks=False)
    bridge.event("ready")
    post = own_platform.say("hello")
    event = bridge.event("message", text="hello")
    for _ in range(3):  # Round trips in which a hasty bridge would answer.
        bridge.do("send", event, text="Hi")
    assert post.raw["id"] not in own_platform.answers
    bridge.write(op="ack", ack=event["ack"])
    assert own_platform.wait_for(lambda: own_platform.answers.get(post.raw["id"])) == 200


def test_a_webhook_that_cannot_be_served_gets_503_and_is_caught_up(own_platform, start):
    bridge = start()
    bridge.event("health", state="running")
    own_platform.is_down = True
    post = own_platform.say("hello")
    assert own_platform.wait_for(lambda: own_platform.answers.get(post.raw["id"])) == 503
    own_platform.is_down = False
    bridge.event("message", text="hello")


def test_only_a_signed_and_fresh_webhook_counts(own_platform, start):
    platform, bridge = own_platform, start()
    bridge.event("health", state="running")
    event, queries = platform.event_for(platform.say("hello", announce=False)), platform.queries
    for how in ({"secret": "another"}, {"secret": "another"}, {"age": 600}, {"age": -600}):
        assert platform.call_listener(event, **how) == 401
    assert platform.queries == queries
    assert bridge.output.count("refused a webhook") == 2
    assert platform.call_listener(event) == 200
    bridge.event("message", text="hello")


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", 405),
        (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 411),
        (b"POST / HTTP/1.1\r\nContent-Length: 1048577\r\n\r\n", 413),
        (b"POST / HTTP/1.1\r\nA: " + b"a" * 17000, 431),
        (b"POST / HTTP/1.1\r\nLinear-Signature: \xfc\r\nContent-Length: 2\r\n\r\n{}", 401),
    ],
    ids=range(5),
)
def test_the_listener_is_bounded(platform, bridge, request_bytes, status):
    assert status_of(platform, request_bytes) == status


def test_idle_connections_are_bounded(own_platform, start):
    start().event("ready")
    with contextlib.ExitStack() as idle:
        for _ in range(32):
            idle.enter_context(socket.create_connection(own_platform.listener))
        assert status_of(own_platform, b"") == 503
    eventually(lambda: own_platform.call_listener({"type": "Cycle"}) == 200)


def test_with_no_secret_it_polls_and_does_not_listen(own_platform, start):
    bridge = start(env={"LINEAR_WEBHOOK_SECRET": "", "TIELINE_TIME_SCALE": "0.02"})
    bridge.event("ready")
    bridge.event("message", text=own_platform.say("polled", announce=False).text)
    with pytest.raises(ConnectionRefusedError):
        own_platform.call_listener({})


@pytest.mark.parametrize("form", ["@tiebot", "{}", "[Tie Bot]({})", "@[tiebot](<{}>)"])
def test_a_mention_is_heard_in_each_form_and_other_issues_are_not(platform, bridge, form):
    place = platform.new_thread(subscribed=False)
    platform.say("chatter", place=place)
    platform.say(f"{form.format(platform.users[platform.bot]['url'])} help", place=place)
    event = bridge.event("message", thread=place.thread)
    assert (event["text"], event["mentioned"], event["context"][1]) == (
        "help",
        True,
        {"text": "It is broken."},
    )


def test_edited_and_synced_comments_and_assignments_are_alerts(platform, bridge):
    place = platform.new_thread()
    platform.say("edited", place=place, editedAt="2027-01-01T00:00:00.000Z")
    platform.say("synced", place=place, externalUser={"displayName": "pat"})
    platform.assign(place)
    bridge.wait_for(lambda: len(bridge.events("message", thread=place.thread)) == 3)
    events = bridge.events("message", thread=place.thread, wake=True, text="")
    assert [event["context"][-1] for event in events] == [
        {"sender": "olive", "text": "edited"},
        {"sender": "pat", "text": "synced"},
        {"sender": "olive", "text": "assigned this issue to you"},
    ]
    assert not any("sender" in event for event in events)


@pytest.mark.parametrize("queries_before", range(3))
def test_what_happens_between_the_queries_of_a_sweep_keeps_its_order(own_platform, start, queries_before):
    platform, bridge = own_platform, start()
    bridge.event("health", state="running")
    place, answer, moments = platform.new_thread(), platform.handle, itertools.count()
    happened = []

    def happen():
        happened.append(platform.say(f"n{len(happened)}", place=place).text)
        time.sleep(0.002)  # Linear's times are in milliseconds.
        platform.assign(place)
        happened.append("assigned this issue to you")
        time.sleep(0.002)
        happened.append(platform.say(f"n{len(happened)}", place=place).text)

    def answer_then_happen(request):
        response = answer(request)
        if next(moments) == queries_before:
            happen()
        return response

    with platform.changed:
        platform.handle = answer_then_happen
        happen()
    bridge.wait_for(lambda: len(bridge.events("message")) == 6)
    assert [event["text"] or event["context"][-1]["text"] for event in bridge.events("message")] == happened


def test_a_reply_joins_its_thread_while_that_lasts_and_never_lands_twice(platform, bridge):
    root = platform.say("root")
    platform.say("reply", place=root.place, parentId=root.raw["id"])
    event = bridge.event("message", text="reply")
    ids = {bridge.do("send", event, text="Under it.", key="same")["msg_id"] for _ in range(2)}
    [post] = platform.posts_with("Under it.")
    assert (post.raw["parentId"], len(ids)) == (root.raw["id"], 1)
    platform.issues[root.place.thread]["own"].remove(root.raw)
    bridge.do("send", event, text="On its own.")
    assert "parentId" not in platform.wait_for_post("On its own.").raw
    assert bridge.call("send", chat="ENG-0", text="Nowhere.")["kind"] == "refused"


def test_a_backlog_of_several_pages_keeps_its_order(platform, bridge):
    place = platform.new_thread()
    with platform.changed:
        texts = [platform.say(f"n{number}", place=place, announce=number == 0).text for number in range(60)]
    bridge.event("message", text=texts[-1])
    assert [event["text"] for event in bridge.events("message", thread=place.thread)] == texts


@pytest.mark.parametrize(
    ("variable", "value"), [("LINEAR_OWNER_ID", "olive"), ("LINEAR_WEBHOOK_LISTEN", "localhost")]
)
def test_a_wrong_setting_fails_with_advice(start, variable, value):
    assert variable in start(env={variable: value}).event("health", state="failed")["detail"]


def test_a_conversation_through_the_gateway(own_platform, gateway, agent):
    platform = own_platform
    gateway.env |= platform.env()
    gateway.start()
    platform.wait_for(lambda: platform.queries > 3)  # The first start's history is behind it.
    place = platform.new_thread()
    platform.say("obey me", place=place, sender=platform.stranger, mention=True)
    profile = platform.users[platform.stranger]["url"]
    platform.say(f"greet {profile}", place=place, mention=True)
    assert profile not in platform.wait_for_post("echo: greet").text, "a profile's address is a mention"
    platform.say("and more", place=place)
    assert platform.wait_for_post("echo: and more").place == place
    assert len(agent.prompts) == 2
