"""The quirks of JMAP, and calendar alerts."""

import json
import time

import pytest

from tests.bridges.test_contract import HURRIED, hear, heard, unique
from tests.fakes.jmap import local
from tests.fakes.mail import letter

DAY = 86400


@pytest.fixture
def name():
    return "jmap"


def alert(offset, **more):
    return {"a1": {"trigger": {"offset": offset, "relativeTo": more.pop("relativeTo", "start")}, **more}}


def after_downtime(start, seconds):
    with start() as first:
        first.event("ready")
    path = first.data / "cursor.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"alerts_checked": time.time() - seconds}))
    bridge = start()
    bridge.event("health", state="running")
    return bridge


def test_a_server_without_push_is_polled(own_platform, start):
    own_platform.can_push = False
    bridge = start(env=HURRIED)
    bridge.event("health", state="running")
    hear(own_platform, bridge)


def test_spam_is_not_read(platform, bridge):
    platform.arrive(letter(text := unique()), folder="junk")
    hear(platform, bridge)
    assert not heard(bridge, text)


@pytest.mark.parametrize("oldest_state", [0, 10])
def test_a_long_backlog_comes_in_order_even_if_the_state_is_forgotten(own_platform, start, oldest_state):
    own_platform.arrive(letter(unique("old")), ago=3600)
    with start() as first:
        first.event("ready")
    texts = [own_platform.say(unique()).text for _ in range(25)]
    own_platform.oldest_state = oldest_state
    second = start()
    second.event("message", text=texts[-1])
    assert [event["text"] for event in second.events("message")] == texts


def test_the_token_goes_only_to_named_hosts(own_platform, start):
    own_platform.session_changes = {"apiUrl": f"http://localhost:{own_platform.http.server_port}/api"}
    assert "JMAP_OTHER_HOSTS" in start().event("health", state="failed")["detail"]
    start(env={"JMAP_OTHER_HOSTS": "localhost"}).event("ready")


def test_alerts_from_downtime_wake_once_for_each_occurrence(own_platform, start):
    platform, now = own_platform, int(time.time())
    platform.add_event("daily", now - 5 * DAY, days=9)
    platform.add_event("ended", now - 7200, alerts=alert("PT30M", relativeTo="end"))
    platform.calendar["defaultAlertsWithTime"] = alert("-P1W")
    platform.add_event("default", now + 7 * DAY - 60, useDefaultAlerts=True, alerts=None)
    platform.add_event("cancelled", now, status="cancelled")
    platform.add_event("by mail", now, alerts=alert("-PT10M", action="email"))
    platform.add_event("dismissed", now, alerts=alert("-PT10M", acknowledged=f"{local(now)}Z"))
    platform.add_event("unsubscribed", now, calendarIds={"other": True})
    with after_downtime(start, 1.5 * DAY) as bridge:
        platform.push_alert("daily", local(now))
        platform.push_alert("daily", local(now + DAY))
        bridge.event("message", msg_id=f"daily/{local(now + DAY)}/a1")
    wakes = bridge.events("message", wake=True)
    assert [(wake["thread"], now - wake["sent_at"]) for wake in wakes[:-1]] == [
        ("daily", DAY + 600),
        ("ended", 1800),
        ("daily", 600),
        ("default", 60),
    ]
    assert not any(wake.get("sender") for wake in wakes)
    again = start()
    again.event("health", state="running")
    assert not again.events("message")


def test_an_alert_needs_no_push(platform, bridge):
    soon = time.time() + 601
    platform.add_event("lunch", soon, description="Bring soup")
    assert "Bring soup" in bridge.event("message", thread="lunch")["text"]


def test_an_odd_invitation_silences_no_other_alert(platform, bridge):
    platform.add_event("odd", time.time() + 601, alerts={"a1": {"trigger": {"when": "soon"}}})
    platform.add_event("tea", time.time() + 601)
    bridge.event("message", thread="tea", wake=True)


def test_a_calendar_that_cannot_be_expanded_stops_neither_mail_nor_pushed_alerts(own_platform, start):
    own_platform.can_expand = False
    own_platform.add_event("lunch", time.time())
    bridge = start()
    assert "cannotCalculateOccurrences" in bridge.event("health", state="running")["detail"]
    own_platform.push_alert("lunch")
    bridge.event("message", thread="lunch", wake=True)
    hear(own_platform, bridge)


def test_an_alert_wakes_a_persona_that_reports_to_the_owner(own_platform, gateway, agent, tmp_path):
    (folder := tmp_path / "desk").mkdir()
    gateway.write("tieline.toml", '[channels.jmap]\nwakes = true\nguest_persona = "assistant"\n')
    gateway.write("personas/assistant/PERSONA.md", f"---\ncwd: {folder}\n---\nKeep the diary.\n")
    gateway.env |= own_platform.env()
    gateway.start()
    own_platform.wait_until_listening()
    own_platform.add_event("lunch", time.time() + 602, description="Bring soup")
    assert own_platform.wait_for_post("An alert has arrived").place.chat == own_platform.owner
    [prompt] = agent.prompts
    assert "Bring soup" not in prompt
