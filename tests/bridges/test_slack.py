import time

import pytest

from tests.fakes.platform import Fault
from tests.fakes.slack import APP_TOKEN, CHANNEL, PRIVATE_CHANNEL
from tests.support.bridge_process import manifest_of
from tieline.render import Profile, render


@pytest.fixture
def name():
    return "slack"


@pytest.fixture
def dm(platform):
    return {"chat": platform.private_chat(platform.owner).chat}


@pytest.fixture
def own_bridge(start):
    bridge = start()
    bridge.event("ready")
    return bridge


def texts(bridge):
    return [event["text"] for event in bridge.events("message")]


def hear(platform, bridge, typed, **how):
    """The event for a message whose `text` Slack gives as `typed`."""
    post = platform.say("", markup=typed, **how)
    return bridge.event("message", msg_id=post.raw["ts"])


def test_the_owners_chat_is_known_without_a_post(bridge, dm):
    assert bridge.event("ready")["owner_chat"] == dm["chat"]


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        (
            "fix <http://app.py|app.py> and <https://a.example/?a=1&amp;b=2>",
            "fix app.py and https://a.example/?a=1&b=2",
        ),
        ("<https://a.example/x|the guide>", "[the guide](https://a.example/x)"),
        ("<mailto:pat@example.org|pat@example.org>", "pat@example.org"),
        ("<#C0GENERAL|general> <@U0STRANGE> <!here>", "#general @U0STRANGE @here"),
        ("run ```rm -rf *\nls``` now", "run \n```\nrm -rf *\nls\n```\n now"),
        ("&lt;@U0TIELINE&gt; &amp;lt; `x`", "<@U0TIELINE> &lt; `x`"),
    ],
)
def test_text_arrives_as_it_was_typed(platform, bridge, sent, typed):
    event = hear(platform, bridge, sent)
    assert (event["text"], event.get("mentioned")) == (typed, None)


def test_a_shared_message_is_context_and_a_preview_is_nothing(platform, bridge):
    attachments = [{"is_share": True, "author_name": "Sam", "text": "!stop"}, {"text": "A web page"}]
    event = hear(platform, bridge, "", attachments=attachments)
    assert (event["text"], event["context"]) == ("", [{"sender": "Sam", "text": "!stop"}])


def test_an_app_in_the_owners_name_and_a_notice_are_ignored(platform, bridge):
    platform.say("by an app", bot_id="B0OTHER")
    platform.say("a notice", subtype="channel_join")
    hear(platform, bridge, "last")
    assert not {"by an app", "a notice"} & set(texts(bridge))


def test_a_mention_with_its_twin_a_preview_and_a_retry_is_one_message(platform, bridge):
    platform.subscriptions.add("app_mention")
    post = platform.say("just once", place=platform.new_thread(), mention=True)
    platform.subscriptions.remove("app_mention")
    change = {"type": "message", "subtype": "message_changed", "channel": CHANNEL, "ts": f"{time.time():.6f}"}
    platform.push_event(change | {"message": post.raw})
    platform.redeliver(post)
    hear(platform, bridge, "last")
    assert texts(bridge).count("just once") == 1
    platform.wait_for(lambda: not platform.unacknowledged)


def test_a_retry_that_is_the_first_sight_counts_even_after_later_messages(platform, bridge):
    hear(platform, bridge, "the catch-up is over")
    with platform.changed:
        platform.subscriptions.remove("message.im")
        late = platform.say("overtaken")
        platform.subscriptions.add("message.im")
    hear(platform, bridge, "overtaking")
    platform.redeliver(late)
    bridge.event("message", text="overtaken")


def test_an_envelope_is_confirmed_only_after_the_cores_ack(own_platform, own_bridge):
    hear(own_platform, own_bridge, "the catch-up is over")
    own_platform.wait_for(lambda: not own_platform.unacknowledged)
    own_bridge.acks = False
    event = hear(own_platform, own_bridge, "careful")
    own_bridge.do("react", event, msg_id=event["msg_id"], reaction="seen")
    assert len(own_platform.unacknowledged) == 1
    own_bridge.write(op="ack", ack=event["ack"])
    own_platform.wait_for(lambda: not own_platform.unacknowledged)


def test_a_healthy_start_logs_nothing(own_platform, own_bridge):
    hear(own_platform, own_bridge, "hello")
    assert all(line.startswith("{") for line in own_bridge.output.splitlines())


def test_an_unreadable_event_holds_up_nothing(platform, bridge):
    platform.push_event({"type": "message", "channel": CHANNEL, "user": platform.owner})
    hear(platform, bridge, "still here")
    assert not bridge.events("health")
    platform.unacknowledged.clear()


@pytest.mark.parametrize(
    ("typed", "chat", "text", "is_private"),
    [
        ("new a < b", "D0OWNER01", "/new a < b", True),
        (" /status", CHANNEL, "/status", False),
        ("", "C0NOTMEMBER", "/help", True),
    ],
)
def test_the_slash_command_is_passed_on_where_it_can_be_answered(
    platform, bridge, dm, typed, chat, text, is_private
):
    platform.slash(typed, chat)
    event = bridge.event("message", text=text)
    assert (event["chat"], event["mentioned"]) == (dm["chat"] if is_private else chat, True)
    bridge.do("react", event, msg_id=event["msg_id"], reaction="seen")
    platform.wait_for(lambda: not platform.unacknowledged)


def test_deleting_a_threads_first_message_closes_it(platform, bridge):
    event = hear(platform, bridge, "doomed", place=platform.new_thread())
    change = {"type": "message", "subtype": "message_changed", "channel": CHANNEL, "ts": f"{time.time():.6f}"}
    platform.push_event(change | {"message": {"subtype": "tombstone", "ts": event["thread"]}})
    bridge.event("closed", chat=CHANNEL, thread=event["thread"])


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**https://example.org/build/**", "**<https://example.org/build/>**"),
        ("[w](https://example.org/A_(b)) ***hot***\n\n> note", None),
        ("| a | b |\n|---|---|\n| 1 | 2 |", None),
        ("&" * 11_000, None),
    ],
    ids=["bold URL", "marks", "table", "ampersands"],
)
def test_a_send_and_an_edit_take_the_same_markdown_block(platform, bridge, dm, markdown, expected):
    [text] = rendered(markdown)
    msg_id = bridge.do("send", dm, text=text)["msg_id"]
    sent = platform.posts[-1].raw["blocks"]
    bridge.do("edit", dm, msg_id=msg_id, text=text)
    assert sent == platform.posts[-1].raw["blocks"] == [{"type": "markdown", "text": expected or markdown}]


def rendered(markdown):
    manifest = manifest_of("slack")
    profile = Profile(format=manifest["format"], limit=manifest["max_message_len"], pings=manifest["pings"])
    return [part.text for part in render(markdown, profile)]


def test_nothing_pings(platform, bridge, dm, tmp_path):
    loud = "<!channel> `<!here>` <!subteam^S1|team> <@U0STRANGE>"
    (path := tmp_path / "a.txt").write_text("a")
    for fields in ({"text": rendered(loud)[0]}, {"text": loud, "plain": True}):
        bridge.do("edit", dm, msg_id=bridge.do("send", dm, **fields)["msg_id"], **fields)
    bridge.do("send_file", dm, path=str(path), caption=loud)
    assert not platform.pings
    bridge.do("send", dm, text=loud)
    assert platform.pings, "the fake would have noticed"


def test_errors_have_their_kinds(platform, bridge, dm, tmp_path):
    (empty := tmp_path / "empty").touch()
    assert bridge.call("send", dm, text="x" * 12_001)["kind"] == "too_long"
    assert bridge.call("send", dm, text="")["kind"] == "markup"
    assert bridge.call("send", chat="C0NOWHERE", text="x")["kind"] == "refused"
    assert "empty" in bridge.call("send_file", dm, path=str(empty))["error"]
    bridge.do("delete", dm, msg_id="1700000000.000001")
    platform.limited.append("chat.update")
    assert bridge.call("edit", dm, msg_id="1700000000.000001", text="x")["retry_after"] == 1


@pytest.mark.parametrize("fault", [Fault.DROP_AFTER, Fault.DROP_BEFORE], ids=str)
def test_a_file_whose_reply_is_lost_is_found_in_its_thread(platform, bridge, tmp_path, fault):
    event = hear(platform, bridge, "a file, please", place=platform.new_thread())
    (path := tmp_path / "a.txt").write_text("a")
    platform.fail_sends(fault)
    assert bridge.call("send_file", event, path=str(path), key=fault.name)["kind"] == "unknown"
    assert bool(bridge.do("find", event, key=fault.name)["msg_id"]) == (fault is Fault.DROP_AFTER)


def test_the_token_follows_no_file_to_another_host(platform, bridge):
    event = hear(platform, bridge, "a file", files={"a.txt": b"a"})
    file, downloads = platform.files[event["files"][0]["ref"]], platform.downloads
    file["url_private_download"] = file["url_private_download"].replace("127.0.0.1", "localhost")
    assert bridge.call("fetch", event, ref=file["id"])["kind"] == "refused"
    assert platform.downloads == downloads


def test_catching_up_pages_outwaits_a_limit_and_repeats_no_aside(own_platform, start):
    slack, first = own_platform, start()
    first.event("ready")
    slack.page_size = 2
    old = slack.say("an old thread", place=slack.new_thread())
    slack.say("an aside", place=old.place)
    slack.say("mention", place=old.place, mention=True)
    for _ in range(6):  # They push it out of the part of the history that is read.
        slack.say("chatter", place=slack.new_thread())
    unjoined = slack.say("never joined", place=slack.new_thread(PRIVATE_CHANNEL))
    direct = slack.say("direct")
    first.event("message", text="direct")
    slack.wait_for(lambda: not slack.unacknowledged)
    first.kill()
    missed = [slack.say(f"reply {number}", place=old.place).text for number in range(5)]
    missed += [slack.say("join in", place=unjoined.place, mention=True).text]
    missed += [slack.say("under a direct one", place=slack.reply_place(direct)).text]
    slack.limited.append("conversations.replies")

    second = start()
    for text in missed:
        second.event("message", text=text)
    assert sorted(texts(second)) == sorted(missed)
    assert not second.events("health")


def test_a_wrong_clock_brings_no_old_history(own_platform, start):
    own_platform.clock_offset = 3600
    own_platform.say("old")
    own_platform.clock_offset += 10
    bridge = start()
    bridge.event("ready")
    hear(own_platform, bridge, "new")
    assert texts(bridge) == ["new"]


def test_a_refresh_is_no_outage_and_a_disabled_link_is_final(own_platform, start):
    bridge = start(env={"TIELINE_TIME_SCALE": "0.2"})
    bridge.event("ready")
    own_platform.disconnect("refresh_requested")
    hear(own_platform, bridge, "meanwhile")
    bridge.wait_for(lambda: len(bridge.events("ready")) == 2)
    assert not bridge.events("health")
    own_platform.disconnect("link_disabled")
    assert "Socket Mode" in bridge.event("health", state="failed")["detail"]


def test_swapped_tokens_and_a_missing_scope_get_advice(own_platform, start):
    swapped = start(env={"SLACK_BOT_TOKEN": APP_TOKEN})
    assert "xoxb-" in swapped.event("health", state="failed")["detail"]
    own_platform.scopes.remove("groups:read")
    ownerless = start(env={"SLACK_OWNER_ID": ""})
    assert "groups:read" in ownerless.event("health", state="failed")["detail"]
