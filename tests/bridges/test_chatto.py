"""What is particular to Chatto. test_contract.py holds the rest."""

import json
import time

import pytest

from tests.fakes.chatto import CHANNEL, DIRECT
from tests.fakes.platform import Place

HURRIED = {"TIELINE_TIME_SCALE": "0.1"}


@pytest.fixture
def name():
    return "chatto"


def event_of(bridge, post):
    return bridge.event("message", msg_id=post.raw["id"])


def test_a_conversation_and_a_publication_through_the_gateway(own_platform, gateway):
    platform = own_platform
    gateway.env |= platform.env() | {"CHATTO_CHANNEL_IDS": platform.general}
    gateway.start()
    platform.wait_until_listening()
    platform.say("let me in", sender=platform.stranger, place=platform.new_thread(), mention=True)
    asked = platform.say("tell @all", place=platform.new_thread(), mention=True)
    assert platform.wait_for_post("tell @\u200ball").place == asked.place
    platform.say("no mention needed", place=asked.place)
    assert platform.wait_for_post("no mention needed").place == asked.place
    for _ in range(2):
        gateway.run("send", f"chatto:{platform.general}", "Released.", "--id", "v1")
    assert [post.place.thread for post in platform.posts_with("Released.")] == [None]
    barred = gateway.run("send", f"chatto:{platform.random}", "Barred.", check=False)
    assert barred.returncode == 1
    assert "CHATTO_CHANNEL_IDS" in barred.stderr
    assert not platform.posts_with("Barred.") + platform.posts_with("let me in")


def test_the_allowlist_bars_no_answer_to_a_direct_message(own_platform, start):
    bridge = start(env={"CHATTO_CHANNEL_IDS": own_platform.general})
    bridge.event("ready")
    assert bridge.do("send", event_of(bridge, own_platform.say("hi")), text="hello")["msg_id"]


def test_the_socket_wakes_the_bridge_where_no_poll_would(own_platform, start):
    bridge = start(env={"TIELINE_TIME_SCALE": "40"})  # A poll would come after the test's patience.
    own_platform.wait_until_listening()
    event_of(bridge, own_platform.say("ring"))


def test_another_realtime_protocol_loses_nothing(own_platform, start):
    own_platform.realtime_protocol = 5
    bridge = start(env=HURRIED)
    bridge.event("ready")
    for text in ("one", "two", "three"):
        event_of(bridge, own_platform.say(text))
    assert not own_platform.is_listening()


def test_a_backlog_of_several_pages_keeps_its_order(platform, bridge):
    with platform.changed:
        posts = [platform.say(f"number {n}") for n in range(130)]
    events = [event_of(bridge, post) for post in posts]
    assert bridge.events("message")[-130:] == events
    platform.wait_for(lambda: not platform.occurrences)


def test_a_mention_in_a_followed_thread_is_one_message(platform, bridge):
    opening = platform.say("start", place=platform.new_thread(), mention=True)
    post = platform.say("ask @tieline_bot2", place=opening.place, mention=True)
    event_of(bridge, platform.say("later", place=opening.place))
    [event] = bridge.events("message", msg_id=post.raw["id"])
    assert len(post.causes) == 2
    assert (event["text"], event["mentioned"]) == ("ask @tieline_bot2", True)


def test_a_direct_message_with_a_third_person_is_a_group(platform, bridge):
    place = Place(platform.add_room(DIRECT, [platform.owner, platform.stranger]), group=True)
    aside = event_of(bridge, platform.say("between us", place=place))
    asked = event_of(bridge, platform.say("help", place=place, mention=True))
    assert (aside["group"], aside.get("mentioned"), asked["mentioned"]) == (True, None, True)


def test_where_threads_are_disabled_the_room_is_the_conversation(platform, bridge):
    place = Place(platform.add_room(CHANNEL, threadingMode="ROOM_THREADING_MODE_DISABLED"), group=True)
    bridge.do("send", event_of(bridge, platform.say("here", place=place, mention=True)), text="unthreaded")
    answer = platform.wait_for_post("unthreaded")
    reply = event_of(bridge, platform.say("why?", place=place, inReplyTo=answer.raw["id"]))
    assert (answer.place, reply["mentioned"]) == (place, True)
    assert reply["context"] == [{"sender": platform.bot, "text": "unthreaded"}]


def test_an_edited_message_is_data_and_a_deleted_one_nothing(platform, bridge):
    with platform.changed:
        (gone := platform.say("never mind")).deleted = True
    event = event_of(bridge, platform.say("/cwd /", updatedAt="2027-01-02T09:14:00Z"))
    assert (event["text"], event["context"][0]["text"]) == ("", "/cwd /")
    assert not bridge.events("message", msg_id=gone.raw["id"])


def test_a_stop_sign_on_the_bots_message_names_its_thread(platform, bridge):
    event = event_of(bridge, platform.say("work", place=platform.new_thread(), mention=True))
    bridge.do("send", event, text="Working", status=True)
    for emoji in ("heart", "stop_sign"):
        platform.notify("reactionReceived", platform.wait_for_post("Working"), platform.owner, emoji=emoji)
    reaction = bridge.event("reaction", sender=platform.owner, emoji="🛑", thread=event["thread"])
    assert bridge.events("reaction") == [reaction]


def test_plain_text_is_not_read_as_markdown(platform, bridge):
    bridge.do("send", chat=platform.general, text="rm *.py *.md", plain=True)
    assert platform.wait_for_post("rm *.py").text == "```text\nrm *.py *.md\n```"


def test_slow_mode_and_length_have_their_kinds(platform, bridge):
    room = platform.add_room(CHANNEL, slowModeSeconds=45)
    assert bridge.call("send", chat=room, text="ü" * 5001)["kind"] == "too_long"
    platform.slowed = True
    response = bridge.call("send", chat=room, text="again")
    platform.slowed = False
    assert (response["kind"], response["retry_after"]) == ("rate_limited", 45)


def test_an_unreadable_message_is_reported_and_blocks_nothing(platform, bridge):
    with platform.changed:
        platform.unreadable.add(hidden := platform.say("hidden").raw["id"])
    assert "permission_denied" in bridge.event("gap")["detail"]
    assert event_of(bridge, platform.say("visible", inReplyTo=hidden))["text"] == "visible"


def test_a_persons_token_is_refused_and_their_notifications_are_kept(own_platform, start):
    del own_platform.users[own_platform.bot]["bot"]
    own_platform.say("unread")
    assert "bot's API key" in start().event("health", state="failed")["detail"]
    assert own_platform.occurrences


def test_a_rooms_name_in_the_allowlist_is_named_as_the_cause(start):
    bridge = start(env={"CHATTO_CHANNEL_IDS": "#general"})
    assert "CHATTO_CHANNEL_IDS" in bridge.event("health", state="failed")["detail"]


def test_a_wrong_address_is_named(own_platform, start):
    bridge = start(env={"CHATTO_BASE_URL": f"{own_platform.http.url}/chat"})
    assert "CHATTO_BASE_URL, and that it runs Chatto 0.5" in bridge.event("health")["detail"]


def test_an_absence_longer_than_notifications_last_is_reported(own_platform, start, tmp_path):
    (tmp_path / "data").mkdir()
    cursor = {"account": own_platform.bot, "polled_at": time.time() - 100 * 86400}
    (tmp_path / "data" / "cursor.json").write_text(json.dumps(cursor))
    assert "keeps messages for 90" in start().event("gap")["detail"]
