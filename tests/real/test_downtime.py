"""Messages sent while no bridge is listening, for each bundled bridge: a whole gateway against the fake."""

import re

import pytest

from tests.support.bridge_roll import each_bridge, fake_of, features_of
from tests.support.gateway import eventually

MISSED_TEXTS = ["missed-one", "missed-two", "missed-three"]


@pytest.fixture
def platform(name, gateway):
    with fake_of(name)() as platform:
        gateway.env |= platform.env() | {"TIELINE_TIME_SCALE": "0.05"}
        yield platform
        gateway.kill()


def send_message(platform, name, text, **details):
    return platform.say(text, mention="private" not in features_of(name), **details)


@each_bridge("backlog")
def test_messages_sent_during_downtime_are_answered_in_order(name, gateway, platform, agent):
    gateway.start(name)
    platform.wait_until_listening()
    place = send_message(platform, name, "hold on").place
    agent.held()
    send_message(platform, name, "queued-before", place=place)
    eventually(lambda: len(gateway.query("SELECT 1 FROM inbox")) == 2)
    gateway.stop()
    for text in MISSED_TEXTS:
        send_message(platform, name, text, place=place)
    gateway.start(name)
    turn = agent.held()
    eventually(lambda: len(gateway.query("SELECT 1 FROM inbox")) == 5)
    turn.end("Done.")
    platform.wait_for_post(f"echo: {MISSED_TEXTS[-1]}")
    answers = [re.search(r"echo: (\S+)", post.text)[1] for post in platform.posts_with("echo: ")]
    assert answers == ["queued-before", *MISSED_TEXTS]


@each_bridge("backlog")
def test_after_a_suspend_a_bridge_replaces_its_dead_connections_and_catches_up(name, gateway, platform):
    gateway.set_clock(0)
    gateway.start(name)
    platform.wait_until_listening()
    place = send_message(platform, name, "before").place
    platform.wait_for_post("echo: before")
    gateway.wait_until_delivered()
    platform.go_silent()
    send_message(platform, name, "during", place=place)
    gateway.set_clock(3600)
    gateway.wait_for_log(f"{name}: reconnecting: The machine has woken")
    platform.wait_for_post("echo: during")
