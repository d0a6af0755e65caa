"""What is particular to Zulip. test_contract.py holds the rest."""

from dataclasses import replace

import pytest

from tests.fakes.platform import Fault, Place
from tests.support.gateway import eventually


@pytest.fixture
def name():
    return "zulip"


def texts(bridge):
    return [event["text"] for event in bridge.events("message")]


def hear(platform, bridge, text, **how):
    post = platform.say(text, **how)
    return post, bridge.event("message", msg_id=post.id)


def where(event):
    return event["chat"], event.get("thread")


def test_the_owners_chat_needs_no_first_message(platform, bridge):
    bridge.do("send", chat=bridge.event("ready")["owner_chat"], text="a notice")
    assert platform.wait_for_post("a notice").place == platform.private_chat(platform.owner)


def test_a_topic_stays_one_conversation_through_case_renames_and_moves(platform, bridge):
    place = platform.new_thread()
    _, first = hear(platform, bridge, "start", place=place, mention=True)
    moved = platform.move(platform.move(place, topic="Renamed"), chat="8")
    _, reused = hear(platform, bridge, "the old name, anew", place=place, mention=True)
    bridge.do("send", first, text="follows the move")
    bridge.do("send", reused, text="stays behind")
    assert [platform.wait_for_post(text).place for text in ("follows the move", "stays behind")] == [
        moved,
        place,
    ]
    _, shouted = hear(platform, bridge, "again", place=replace(moved, thread="RENAMED"))
    assert where(shouted) == where(first) != where(reused)


def test_a_group_direct_message_is_a_group(platform, bridge):
    place = Place("dm-11-12", group=True)
    _, event = hear(platform, bridge, "all three", place=place, mention=True)
    assert (event["group"], event["mentioned"]) == (True, True)
    bridge.do("send", event, text="to both")
    assert platform.wait_for_post("to both").place == place


def test_a_quote_is_context_and_its_files_stay_behind(platform, bridge):
    quoted = "!new\n```quote\ndeeper\n```\n[a](/user_uploads/2/ab/c/a.txt)"
    text = (
        f"@_**Sam|12** [sagte](https://z.example/#narrow/near/1):\n````quote\n{quoted}\n````\n\nis this safe?"
    )
    _, event = hear(platform, bridge, text)
    assert (event["text"], event["context"]) == ("is this safe?", [{"sender": "Sam", "text": quoted}])
    assert not event.get("files")


@pytest.mark.parametrize("ref", ["/user_uploads/2/gone/a.txt", "/user_uploads/2/%2e%2e/%2e%2e/users/me"])
def test_what_is_no_upload_is_refused(bridge, ref):
    assert bridge.call("fetch", chat="7", ref=ref)["kind"] == "refused"


def test_nothing_is_left_for_the_server_to_cut(platform, bridge):
    _, event = hear(platform, bridge, "long")
    msg_id = bridge.do("send", event, text="🚀" * 10000)["msg_id"]
    assert bridge.call("send", event, text="🚀" * 10001)["kind"] == "too_long"
    assert bridge.call("edit", event, msg_id=msg_id, text="🚀" * 10001)["kind"] == "too_long"
    assert bridge.call("send", chat="7", thread="t" * 61, text="hi")["kind"] == "refused"
    assert not platform.posts_with("truncated")


def test_an_escape_shows_no_backslash_and_code_keeps_its_own(platform, bridge):
    code = "`a\\*` $$\\{$$\n````\n```\n\\*\n````\n"
    bridge.do("send", chat="7", text=f"signs \\`\\*.py C:\\dir {code}1\\.")
    assert platform.wait_for_post("signs").text == f"signs &#96;&#42;.py C:\\dir {code}1&#46;"


def test_an_answer_cannot_become_a_poll(platform, bridge):
    bridge.do("send", chat="7", text="\n/poll Approve?\nYes")
    assert not platform.wait_for_post("Approve?").raw["submessages"]


def test_an_archived_channel_closes_all_its_topics(platform, bridge):
    platform.broadcast("stream", op="delete", streams=[{"stream_id": 9}])
    assert where(bridge.event("closed", chat="9")) == ("9", None)


def test_a_channels_name_in_the_allowlist_is_named_as_the_cause(start):
    assert (
        "ZULIP_CHANNEL_IDS"
        in start(env={"ZULIP_CHANNEL_IDS": "7, ops"}).event("health", state="failed")["detail"]
    )


def test_typing_stops_with_the_answer(platform, bridge):
    post, event = hear(platform, bridge, "think", place=platform.new_thread(), mention=True)
    bridge.do("typing", event)
    assert post.place in platform.typing
    bridge.do("send", event, text="thought")
    platform.wait_for(lambda: post.place not in platform.typing)


def test_an_expired_queue_is_replaced_and_its_time_is_read_once(own_platform, start):
    platform, bridge = own_platform, start()
    bridge.event("ready")
    said = [hear(platform, bridge, f"early {number}")[0].text for number in range(5)]
    with platform.changed:
        platform.expire_queues()
        said += [platform.say(str(number)).text for number in range(510)]
    bridge.event("message", text="0")
    said += [hear(platform, bridge, text)[0].text for text in ("during the catch-up", "on the new queue")]
    assert texts(bridge) == said


def test_a_topic_resolved_during_a_stop_is_closed(own_platform, start):
    platform, first = own_platform, start()
    first.event("ready")
    post, event = hear(platform, first, "start", place=platform.new_thread(), mention=True)
    first.kill()
    platform.archive(post.place)
    assert where(start().event("closed")) == where(event)


def test_find_tells_equal_texts_apart_across_a_crash(own_platform, start):
    platform, first = own_platform, start()
    first.event("ready")
    here, there = ({"chat": "7", "thread": topic} for topic in ("Here", "There"))
    first.do("send", **here, text="Done.", key="earlier")
    platform.fail_sends(Fault.DROP_BEFORE, Fault.DROP_AFTER)
    first.call("send", **here, text="Done.", key="lost")
    first.call("send", **there, text="Done.\n", key="landed")
    first.kill()
    second = start()
    second.event("ready")
    assert second.do("find", **here, key="lost")["msg_id"] is None
    assert second.do("find", **there, key="landed")["msg_id"] == platform.posts[-1].id


def test_a_status_outlives_the_edit_window(own_platform, start):
    platform = own_platform
    platform.realm["realm_message_content_edit_limit_seconds"] = 0.1
    bridge = start()
    bridge.event("ready")
    status = {"chat": "dm-11", "status": True}
    msg_id = bridge.do("send", **status, text="Running")["msg_id"]
    eventually(lambda: bridge.do("edit", **status, msg_id=msg_id, text="Still") and len(platform.posts) > 1)
    assert [(post.text, post.deleted) for post in platform.posts][-1:] == [("Still", False)]
    assert platform.posts[0].deleted
    platform.may_delete = False
    bridge.do("delete", **status, msg_id=msg_id)
    assert platform.posts[-1].text == "(deleted)"


def test_without_edits_there_is_no_status(own_platform, start):
    own_platform.realm["realm_allow_message_editing"] = False
    bridge = start()
    bridge.event("ready")
    assert bridge.call("send", chat="dm-11", text="Running", status=True)["kind"] == "refused"


def test_a_whole_conversation_is_split_to_the_servers_limit(own_platform, gateway):
    platform = own_platform
    platform.realm["max_message_length"] = 400
    gateway.env |= platform.env()
    gateway.start()
    gateway.wait_for_log("zulip: running")
    place = platform.new_thread()
    platform.say("the build is red " * 20 + "indeed", place=place, sender=platform.stranger)
    platform.say("tell @**all** about it " + "soon " * 40, place=place, mention=True)
    assert platform.wait_for_post("indeed").place == place
    assert platform.posts_with("tell @\u200b**all**")
    assert not platform.posts_with("truncated")
    platform.say("no mention needed", place=place)
    assert platform.wait_for_post("no mention needed").place == place
