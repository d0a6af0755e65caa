"""The contract that every bundled bridge keeps. tests/fakes/platform.py says how to enrol one.

To show that something does not arrive, a test sends a later message by the same way and waits for that.
"""

import re
import time
import uuid
from pathlib import Path

import msgspec
import pytest

from tests.fakes.platform import EXTRAS, FEATURES, Fault
from tests.support.bridge_process import BRIDGES, manifest_of
from tests.support.bridge_roll import NAMES, OWN_TESTS, each_bridge, fake_of, features_of
from tieline.channels.manifest import Manifest
from tieline_protocol import ops

TEAM_CHATS = ["discord", "mattermost", "slack", "zulip"]
HURRIED = {"TIELINE_TIME_SCALE": "0.02"}
OPTIONS = [{"value": "q1-yes", "label": "Allow"}, {"value": "q1-no", "label": "Deny"}]
BINARY = bytes(range(256)) * 40 + b"\r\n"


def unique(text="word"):
    return f"{text} {uuid.uuid4().hex[:12]}"


def hear(platform, bridge, text=None, **how):
    """Have someone say something. Return the post, and the event that it became."""
    post = platform.say(text or unique(), **how)
    return post, bridge.event("message", text=post.text)


def sending(text):
    return {"text": text, "plain": True, "status": False, "key": uuid.uuid4().hex[:25]}


def heard(bridge, text):
    return [event for event in bridge.events("message") if text in event["text"]]


def allowlist_of(name):
    [variable] = [each for each in manifest_of(name)["optional_env"] if each.endswith("_CHANNEL_IDS")]
    return variable


def where(event):
    return event["chat"], event.get("thread")


@pytest.mark.parametrize("name", NAMES)
def test_has_a_fake_a_guide_and_a_full_manifest(name):
    if name in OWN_TESTS:
        assert "def test_" in (BRIDGES.parent / OWN_TESTS[name]).read_text()
    else:
        assert fake_of(name), f"{name} needs a fake: see tests/fakes/platform.py"
        assert fake_of(name).lacks <= FEATURES.keys()
    assert manifest_of(name).keys() <= set(Manifest.__struct_fields__)
    manifest = msgspec.convert(manifest_of(name), Manifest)
    assert manifest.description
    re.compile(manifest.pings or "")
    guide = (BRIDGES / name / "SKILL.md").read_text()
    for variable in filter(None, [*manifest.requires_env, manifest.owner_env]):
        assert variable in manifest.env_help
        assert variable in guide


@pytest.mark.parametrize("name", TEAM_CHATS)
def test_a_team_chat_leaves_no_case_out(name):
    features = features_of(name)
    assert features >= {*FEATURES, *EXTRAS, "can_edit"} - {"key", "find", "menu", "redelivery"}
    assert features & {"key", "find"}


@each_bridge()
def test_offers_what_its_platform_can_do(name, bridge):
    ready, features = bridge.event("ready"), features_of(name)
    assert set(ready.get("ops", [])) & FEATURES.keys() == features & {*ops.OPTIONAL, "menu"}
    assert bool(ready.get("key_window")) == ("key" in features)


@each_bridge()
def test_round_trip(platform, bridge):
    asked, event = hear(platform, bridge, unique("Grüße 🚀 a<b & c"))
    assert event["sender"] == platform.owner
    assert event["msg_id"]
    assert event["sent_at"] == pytest.approx(time.time(), abs=600)
    assert bridge.call("typing", event).get("kind") in (None, "unsupported")
    answer = unique("答え 🚀")
    assert bridge.do("send", event, **sending(answer))["msg_id"]
    [post] = platform.posts_with(answer)
    assert post.place == asked.place


@each_bridge()
def test_sent_at_of_messages_and_sends_uses_the_platform_clock_on_a_slow_network(name, own_platform, start):
    platform = own_platform
    platform.simulate_network(seed=1, clock_offset=-45)
    bridge = start()
    bridge.event("ready")
    before_say = platform.now()
    post = platform.say(unique())
    after_say = platform.now()
    event = bridge.event("message", text=post.text)
    assert int(before_say) <= event["sent_at"] <= after_say
    before_send = platform.now()
    response = bridge.do("send", event, **sending(unique()))
    if name in ("email", "signal"):  # SMTP and signal-cli do not report the server's time of a send.
        assert "sent_at" not in response
    else:
        assert int(before_send) <= response["sent_at"] <= platform.now()


@each_bridge("replies")
def test_reply_to_is_the_msg_id_that_send_returned(platform, bridge):
    _, event = hear(platform, bridge)
    msg_id = bridge.do("send", event, **sending(question := unique()))["msg_id"]
    bridge.do("send", event, **sending(unique()))
    reply = platform.reply(platform.wait_for_post(question), unique())
    assert bridge.event("message", text=reply.text)["reply_to"] == msg_id


@each_bridge("groups", "threads")
def test_a_message_in_a_thread_has_no_implicit_reply_to(platform, bridge):
    root, first = hear(platform, bridge, place=platform.new_thread(), mention=True)
    bridge.do("send", first, **sending(unique()))
    _, second = hear(platform, bridge, place=root.place)
    assert "reply_to" not in first | second


@each_bridge("private")
def test_a_private_chat_is_no_group(platform, bridge):
    assert not hear(platform, bridge)[1].get("group")


@each_bridge()
def test_messages_keep_their_order(platform, bridge):
    first, _ = hear(platform, bridge)
    texts = [platform.say(unique(), place=first.place).text for _ in range(12)]
    events = [bridge.event("message", text=text) for text in texts]
    assert [event["text"] for event in bridge.events("message") if event["text"] in texts] == texts
    assert len({event["msg_id"] for event in events}) == len(texts)


@each_bridge()
def test_a_stranger_is_passed_on_as_a_stranger(platform, bridge):
    _, event = hear(platform, bridge, sender=platform.stranger)
    assert event["sender"] == platform.stranger
    assert platform.owner not in event.get("sender_aliases", [])


@each_bridge("bots")
def test_own_and_other_bots_posts_are_ignored(platform, bridge):
    asked, event = hear(platform, bridge)
    bridge.do("send", event, **sending(text := unique()))
    platform.say(text, sender=platform.bot, place=asked.place)
    platform.say(text, sender=platform.other_bot, place=asked.place, mention=True)
    hear(platform, bridge, place=asked.place)
    assert not heard(bridge, text)


@each_bridge("redelivery")
def test_a_redelivery_keeps_its_id(platform, bridge):
    post, event = hear(platform, bridge)
    platform.redeliver(post)
    hear(platform, bridge, place=post.place)
    assert {(each["chat"], each["msg_id"]) for each in heard(bridge, post.text)} == {
        (event["chat"], event["msg_id"])
    }


@each_bridge("groups")
def test_a_mention_is_marked_and_removed(platform, bridge):
    place = platform.new_thread()
    _, mention = hear(platform, bridge, place=place, mention=True)
    _, aside = hear(platform, bridge, place=place, sender=platform.stranger)
    assert (mention["group"], mention["mentioned"]) == (True, True)
    assert (aside["group"], aside.get("mentioned", False)) == (True, False)


@each_bridge("groups", "threads")
def test_each_thread_gets_its_own_answers(platform, bridge):
    one, first = hear(platform, bridge, place=platform.new_thread(), mention=True)
    other, elsewhere = hear(platform, bridge, place=platform.new_thread(), mention=True)
    _, second = hear(platform, bridge, place=one.place)
    assert (first["chat"], first["thread"]) == (second["chat"], second["thread"])
    assert (first["chat"], first["thread"]) != (elsewhere["chat"], elsewhere["thread"])
    for event, place in ((second, one.place), (elsewhere, other.place)):
        bridge.do("send", event, **sending(answer := unique()))
        assert platform.wait_for_post(answer).place == place


@each_bridge("groups", "read")
def test_read_gives_what_people_said_in_between(platform, bridge):
    place = platform.new_thread()
    opening, first = hear(platform, bridge, place=place, mention=True)
    bridge.do("send", first, **sending(unique()))
    between = [platform.say(unique(), place=place, sender=platform.stranger).text for _ in range(2)]
    _, last = hear(platform, bridge, place=place, mention=True)
    platform.say(unique(), place=place)
    since = bridge.do("read", last, after=first["msg_id"], before=last["msg_id"])["messages"]
    assert [message["text"] for message in since] == between
    assert all(message["sender"] for message in since)
    whole = bridge.do("read", last, after=None, before=last["msg_id"])["messages"]
    assert opening.text in whole[0]["text"]
    assert whole[1:] == since


@each_bridge("can_edit")
def test_the_status_is_edited_and_deleted(platform, bridge):
    _, event = hear(platform, bridge)
    msg_id = bridge.do("send", event, **sending(first := unique()) | {"status": True})["msg_id"]
    [post] = platform.posts_with(first)
    edit = {"msg_id": msg_id, "text": unique(), "plain": True, "status": True}
    for _ in range(2):  # The core repeats an edit whose reply was lost.
        bridge.do("edit", event, **edit)
    assert platform.posts_with(edit["text"]) == [post]
    bridge.do("delete", event, msg_id=msg_id)
    assert post.deleted


@each_bridge("can_edit", "find")
def test_a_status_is_found_by_its_key_and_never_taken_for_the_answer(platform, bridge):
    _, event = hear(platform, bridge)
    text = unique()
    lost_status, lost_answer, status = (sending(text) | {"status": each} for each in (True, False, True))
    platform.fail_sends(Fault.DROP_BEFORE)
    assert not bridge.call("send", event, **lost_status)["ok"]
    bridge.do("send", event, **sending(text))
    assert not bridge.do("find", event, key=lost_status["key"])["msg_id"]
    platform.fail_sends(Fault.DROP_BEFORE)
    assert not bridge.call("send", event, **lost_answer)["ok"]
    msg_id = bridge.do("send", event, **status)["msg_id"]
    assert bridge.do("find", event, key=status["key"])["msg_id"] == msg_id
    assert not bridge.do("find", event, key=lost_answer["key"])["msg_id"]


@each_bridge("buttons")
def test_a_click_carries_the_id_of_whoever_clicked(name, platform, bridge):
    in_group = {"place": platform.new_thread(), "mention": True} if "groups" in features_of(name) else {}
    _, event = hear(platform, bridge, **in_group)
    msg_id = bridge.do("ask", event, **sending(question := unique()), options=OPTIONS)["msg_id"]
    [post] = platform.posts_with(question)
    assert list(post.options) == ["Allow", "Deny"]
    platform.click(post, "Allow", sender=platform.stranger)
    platform.click(post, "Deny")
    clicks = [bridge.event("message", text=option["value"], click=True) for option in OPTIONS]
    assert [click["sender"] for click in clicks] == [platform.stranger, platform.owner]
    assert {(click["chat"], click.get("thread")) for click in clicks} == {
        (event["chat"], event.get("thread"))
    }
    assert len({msg_id, event["msg_id"], *(click["msg_id"] for click in clicks)}) == 4
    if "can_edit" in features_of(name):
        bridge.do("edit", event, msg_id=msg_id, text="Denied", plain=True, status=False)
        assert not post.options


@each_bridge("react")
def test_done_takes_the_place_of_seen(platform, bridge):
    marks = set()
    for ending in ("done", "failed"):
        post, event = hear(platform, bridge)
        for reaction in ("seen", ending):
            bridge.do("react", event, msg_id=event["msg_id"], reaction=reaction)
            [mark] = post.reactions
            marks.add(mark)
    assert len(marks) == 3


@each_bridge("stop_sign")
def test_a_stop_sign_names_its_conversation_and_its_sender(name, platform, bridge):
    places = [platform.private_chat(platform.owner)] if "private" in features_of(name) else []
    places += [platform.new_thread()] if "groups" in features_of(name) else []
    for place in places:
        asked, event = hear(platform, bridge, place=place, mention=place.group)
        bridge.do("send", event, **sending(status := unique()) | {"status": True})
        for post, sender in ((asked, platform.owner), (*platform.posts_with(status), platform.stranger)):
            earlier = len(bridge.events("reaction"))
            platform.stop_sign(post, sender=sender)
            [reaction] = bridge.wait_for(lambda earlier=earlier: bridge.events("reaction")[earlier:])
            assert (reaction["emoji"], reaction["sender"]) == ("🛑", sender)
            assert where(reaction) == where(event)


@each_bridge("closed")
def test_archiving_closes_the_conversation(own_platform, start):
    bridge = start()
    bridge.event("ready")
    post, event = hear(own_platform, bridge, place=own_platform.new_thread(), mention=True)
    bridge.do("send", event, **sending(unique()))
    own_platform.archive(post.place)
    assert where(bridge.event("closed")) in (where(event), (event["chat"], None))


@each_bridge("allowlist")
def test_the_allowlist_keeps_out_other_channels_and_no_private_chat(name, own_platform, start):
    platform = own_platform
    env = {allowlist_of(name): f" {platform.new_thread().chat}, "}
    first = start(env=env)
    first.event("ready")
    platform.say(barred := unique(), place=platform.thread_elsewhere(), mention=True)
    hear(platform, first, place=platform.new_thread(), mention=True)
    hear(platform, first)
    first.kill()
    platform.say(barred, place=platform.thread_elsewhere(), mention=True)
    missed = platform.say(unique(), place=platform.new_thread(), mention=True)

    second = start(env=env)
    second.event("message", text=missed.text)
    hear(platform, second)
    assert not heard(first, barred) + heard(second, barred)


@pytest.mark.parametrize("name", TEAM_CHATS)
def test_a_name_in_the_allowlist_gets_advice(name, start):
    variable = allowlist_of(name)
    assert variable in start(env={variable: "#general"}).event("health", state="failed")["detail"]


@each_bridge("allowlist")
def test_without_an_allowlist_every_channel_is_heard(platform, bridge):
    hear(platform, bridge, place=platform.thread_elsewhere(), mention=True)


@each_bridge("menu")
def test_the_menu_is_published(platform, bridge):
    bridge.do("menu", commands=[{"name": "stop", "description": "Stop the turn"}])
    assert platform.commands == {"stop": "Stop the turn"}


@each_bridge("files")
def test_an_attachment_lands_in_the_inbox_whatever_its_name(name, platform, bridge):
    downloads = platform.downloads
    _, event = hear(platform, bridge, files={"../../Bericht ü.bin": BINARY})
    [file] = event["files"]
    assert file["name"].endswith("Bericht ü.bin")
    if "fetch" in features_of(name):
        assert platform.downloads == downloads, "nothing is downloaded before the owner check"
        file = bridge.do("fetch", event, ref=file["ref"])
    assert Path(file["path"]).resolve().is_relative_to(bridge.inbox.resolve())
    assert Path(file["path"]).read_bytes() == BINARY


@each_bridge("files")
def test_a_file_goes_out_whole(platform, bridge, tmp_path):
    asked, event = hear(platform, bridge)
    (path := tmp_path / "Bericht ü.bin").write_bytes(BINARY)
    caption = unique()
    assert bridge.do("send_file", event, path=str(path), caption=caption, key="file1")["msg_id"]
    post = platform.wait_for_post(caption)
    assert (post.place, post.files) == (asked.place, {path.name: BINARY})


@each_bridge("files")
def test_a_missing_file_is_refused(platform, bridge, tmp_path):
    _, event = hear(platform, bridge)
    assert bridge.call("send_file", event, path=str(tmp_path / "gone"), caption="")["kind"] == "refused"


@each_bridge()
def test_an_unknown_op_is_unsupported(bridge):
    assert bridge.call("teleport", chat="1")["kind"] == "unsupported"


@each_bridge("rate_limits")
def test_a_rate_limit_is_left_to_the_core(platform, bridge):
    _, event = hear(platform, bridge)
    attempts, send = platform.send_attempts, sending(unique())
    platform.fail_sends(Fault.RATE_LIMIT)
    response = bridge.call("send", event, **send)
    assert (response["kind"], response["retry_after"]) == ("rate_limited", platform.retry_after)
    assert platform.send_attempts == attempts + 1
    bridge.do("send", event, **send)
    assert len(platform.posts_with(send["text"])) == 1


@each_bridge()
@pytest.mark.parametrize("fault", [Fault.DROP_AFTER, Fault.DROP_BEFORE, Fault.SERVER_ERROR], ids=str)
def test_a_lost_reply_is_never_repeated_and_can_be_settled(name, platform, bridge, fault):
    _, event = hear(platform, bridge)
    attempts, send, landed = platform.send_attempts, sending(unique()), fault is Fault.DROP_AFTER
    platform.fail_sends(fault)
    assert bridge.call("send", event, **send)["kind"] in (["unknown"] if landed else ["unknown", "retry"])
    assert platform.send_attempts == attempts + 1
    assert len(platform.posts_with(send["text"])) == landed
    if "find" in features_of(name):
        assert bool(bridge.do("find", event, key=send["key"])["msg_id"]) == landed
    if "key" in features_of(name) or not landed:
        assert bridge.do("send", event, **send)["msg_id"]
        assert len(platform.posts_with(send["text"])) == 1


@each_bridge("backlog")
def test_a_crash_and_downtime_lose_nothing(name, own_platform, start):
    platform, features = own_platform, features_of(name)
    old = platform.say(unique("before the first start"))
    first = start()
    first.event("ready")
    hear(platform, first, place=old.place)
    first.acks = False
    unsafe, event = hear(platform, first, place=old.place)
    for _ in range(3):  # Round trips in which a hasty bridge would confirm it.
        first.do("send", event, **sending(unique()))
    first.kill()
    missed = [platform.say(unique(), place=old.place).text for _ in range(2)]

    second = start()
    for text in missed:
        second.event("message", text=text)
    assert [event["text"] for event in second.events("message") if event["text"] in missed] == missed
    if "ack" in features:
        assert second.event("message", text=unsafe.text)["msg_id"] == event["msg_id"]
    if "history" in features:
        assert not heard(first, old.text) + heard(second, old.text)


@each_bridge("backlog", "groups", "threads")
def test_old_and_new_threads_are_caught_up(own_platform, start):
    platform, first = own_platform, start()
    first.event("ready")
    opening, event = hear(platform, first, place=platform.new_thread(), mention=True)
    first.do("send", event, **sending(unique()))
    first.kill()
    aside = platform.say(unique(), place=opening.place, sender=platform.stranger)
    reply = platform.say(unique(), place=opening.place)
    fresh = platform.say(unique(), place=platform.new_thread(), mention=True)

    second = start()
    events = [second.event("message", text=post.text) for post in (aside, reply, fresh)]
    assert second.lines.index(events[0]) < second.lines.index(events[1]), "who spoke first decides the turn"
    assert [where(each) == where(event) for each in events] == [True, True, False]
    assert [each.get("mentioned", False) for each in events] == [False, False, True]
    second.event("ready")
    second.do("send", events[2], **sending(answer := unique()))
    assert platform.wait_for_post(answer).place == fresh.place


@each_bridge("backlog")
def test_a_crash_before_the_first_message_loses_nothing(own_platform, start):
    first = start()
    first.event("ready")
    first.kill()
    missed = own_platform.say(unique())
    start().event("message", text=missed.text)


@each_bridge("backlog")
def test_a_half_open_connection_is_replaced(own_platform, start):
    bridge = start(env=HURRIED)
    bridge.event("ready")
    post, _ = hear(own_platform, bridge)
    own_platform.wait_until_listening()
    own_platform.go_silent()
    hear(own_platform, bridge, place=post.place)


@each_bridge()
def test_revoked_credentials_fail_the_channel_and_closed_input_ends_it(name, own_platform, start):
    bridge = start(env=HURRIED)
    bridge.event("ready")
    _, event = hear(own_platform, bridge)
    own_platform.revoke()
    detail = bridge.event("health", state="failed")["detail"]
    assert any(variable in detail for variable in manifest_of(name)["requires_env"]), "say what to mend"
    # On a busy machine, a hurried deadline may pass before the refusal arrives.
    kinds = (bridge.call("send", event, **sending(unique()))["kind"] for _ in range(20))
    assert next(kind for kind in kinds if kind not in ("retry", "unknown")) == "auth"
    assert bridge.close_input() == 0


@each_bridge()
def test_closed_input_ends_a_listening_bridge(own_platform, start):
    bridge = start()
    bridge.event("ready")
    own_platform.wait_until_listening()
    assert bridge.close_input() == 0
