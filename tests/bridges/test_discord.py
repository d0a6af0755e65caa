import json
import time

import pytest

from tests.fakes.discord import BOT_ROLE, CHANNEL, FORUM, OTHER_CHANNEL

HURRIED = {"TIELINE_TIME_SCALE": "0.1"}


@pytest.fixture
def name():
    return "discord"


@pytest.fixture
def dm(platform):
    return {"chat": platform.private_chat(platform.owner).chat}


def texts(bridge):
    return [event["text"] for event in bridge.events("message")]


def hear(platform, bridge, text, **how):
    return bridge.event("message", msg_id=platform.say(text, **how).id)


def settle(platform, bridge):
    """Return once all that the bridge has heard is behind its cursor."""
    earlier = len(bridge.events("reaction"))
    platform.stop_sign(platform.say("by a bot", sender=platform.other_bot, place=platform.new_thread()))
    bridge.wait_for(lambda: bridge.events("reaction")[earlier:])


def test_the_owners_chat_is_known_without_a_post(bridge, dm):
    assert bridge.event("ready")["owner_chat"] == dm["chat"]


def test_a_thread_is_made_by_the_first_answer_and_named_after_the_request(platform, bridge):
    event = hear(platform, bridge, "fix the\nbuild", place=platform.new_thread(), mention=True)
    bridge.do("react", event, msg_id=event["msg_id"], reaction="seen")
    assert event["thread"] not in platform.channels
    for number in range(3):  # At once, as the core sends them.
        bridge.write(id=f"race{number}", op="send", chat=CHANNEL, thread=event["thread"], text="racing")
    platform.wait_for(lambda: len(platform.posts_with("racing")) == 3)
    assert platform.channels[event["thread"]]["name"] == "fix the build"


def test_a_forum_post_holds_its_own_first_message(platform, bridge):
    first = hear(platform, bridge, "a post", place=(place := platform.new_thread(FORUM)), mention=True)
    assert (first["chat"], first["thread"]) == (FORUM, first["msg_id"])
    bridge.do("react", first, msg_id=first["msg_id"], reaction="seen")
    second = hear(platform, bridge, "more", place=place)
    assert bridge.do("read", second, before=second["msg_id"])["messages"] == [
        {"sender": "olive", "text": f"<@{platform.bot}> a post"}
    ]


def test_the_bots_role_is_a_mention_and_no_other_is(platform, bridge):
    for role, expected in ((BOT_ROLE, ("hi", True)), ("5", ("<@&5> hi", None))):
        event = hear(platform, bridge, f"<@&{role}> hi", place=platform.new_thread(), mention_roles=[role])
        assert (event["text"], event.get("mentioned")) == expected


def test_replies_and_forwards_are_context(platform, bridge):
    earlier = platform.say("!stop", sender=platform.stranger, files={"a.txt": b"forwarded"}).raw
    reply = hear(platform, bridge, "why?", type=19, referenced_message=earlier)
    assert (reply["text"], reply["context"]) == ("why?", [{"sender": "sam", "text": "!stop"}])
    snapshot = {"content": "!stop", "attachments": earlier["attachments"]}
    forward = hear(platform, bridge, "", message_snapshots=[{"message": snapshot}])
    assert (forward["text"], forward["context"]) == ("", [{"sender": "forwarded", "text": "!stop"}])
    assert bridge.do("fetch", forward, ref=forward["files"][0]["ref"])["path"].endswith("a.txt")


def test_webhooks_and_notices_are_ignored(platform, bridge):
    platform.say("by a webhook", webhook_id="1")
    platform.say("a thread's name", type=18)
    hear(platform, bridge, "last")
    assert not {"by a webhook", "a thread's name"} & set(texts(bridge))


def test_nothing_pings_and_the_status_is_silent(platform, bridge, dm, tmp_path):
    loud = f"@everyone <@{platform.stranger}>"
    (path := tmp_path / "a.txt").write_text("a")
    bridge.do("edit", dm, msg_id=bridge.do("send", dm, text=loud, status=True)["msg_id"], text=loud)
    bridge.do("send_file", dm, path=str(path), caption=loud)
    assert not platform.pings
    assert [post.silent for post in platform.posts[-2:]] == [True, False]


def test_plain_text_stays_plain(platform, bridge, dm):
    bridge.do("send", dm, text="# rm *.py __init__ https://a.example/a_b", plain=True)
    assert platform.posts[-1].raw["content"] == r"\# rm \*.py \_\_init\_\_ https://a.example/a_b"


def test_many_long_options_fit_and_a_click_is_confirmed(platform, bridge, dm):
    options = [{"value": f"v{number}", "label": f"{number} {'長' * 90}"} for number in range(24)]
    bridge.do("ask", dm, text="Which?", options=options)
    platform.click(platform.posts[-1], list(platform.posts[-1].options)[23])
    bridge.event("message", text="v23", click=True)
    platform.wait_for(lambda: not platform.unanswered_clicks)


def test_done_outwaits_the_limit_that_it_shares_with_seen(platform, bridge):
    event = hear(platform, bridge, "react")
    bridge.do("react", event, msg_id=event["msg_id"], reaction="seen")
    platform.limited.append("delete_my_message_reaction")
    bridge.do("react", event, msg_id=event["msg_id"], reaction="done")
    assert platform.ledger[-1].reactions == ["✅"]


def test_errors_have_their_kinds(platform, bridge, dm):
    assert bridge.call("send", dm, text="x" * 2001)["kind"] == "too_long"
    assert bridge.call("send", chat="1", text="x")["kind"] == "refused"
    calls = len(platform.calls)
    assert bridge.call("send", chat="1/../../users/@me", text="x")["kind"] == "refused"
    assert len(platform.calls) == calls
    bridge.do("delete", dm, msg_id="1")


def test_a_restart_resumes_and_replays_only_what_is_new(own_platform, start):
    first = start()
    first.event("ready")
    hear(own_platform, first, "before")
    settle(own_platform, first)
    first.kill()
    own_platform.say("meanwhile")
    second = start()
    second.event("message", text="meanwhile")
    assert texts(second) == ["meanwhile"]
    assert (own_platform.identifies, own_platform.resumes) == (1, 1)


def test_without_a_session_everything_is_read_back_and_no_aside_repeats(own_platform, start):
    discord, first = own_platform, start(env=HURRIED)
    first.event("ready")
    thread = discord.say("opening", place=discord.new_thread()).place
    discord.say("an aside", place=thread)
    event = hear(discord, first, "mention", place=thread, mention=True)
    discord.say("a guest", sender=discord.stranger)
    settle(discord, first)
    first.kill()
    discord.forget_sessions()
    discord.say("out of reach", place=discord.thread_elsewhere())
    discord.forbidden.add(OTHER_CHANNEL)
    missed = [discord.say(f"direct {number}").text for number in range(105)]
    missed += [discord.say("the guest again", sender=discord.stranger).text]
    missed += [discord.say("a forum post", place=discord.new_thread(FORUM), mention=True).text]
    missed += [discord.say("last words", place=thread).text]
    discord.archive(thread)
    discord.limited.append("list_messages")

    second = start(env=HURRIED)
    closed = second.event("closed", chat=CHANNEL, thread=event["thread"])
    hear(discord, second, "live")
    assert sorted(texts(second)) == sorted([*missed, "live"])
    assert [text for text in texts(second) if text.startswith("direct")] == missed[:105]
    assert second.lines.index(second.event("message", text="last words")) < second.lines.index(closed)


def lose_the_session(own_platform, start):
    first = start()
    first.event("ready")
    first.kill()
    own_platform.forget_sessions()


def test_a_rate_limit_at_the_start_does_not_leave_the_owners_chat_unread(own_platform, start):
    lose_the_session(own_platform, start)
    own_platform.say("meanwhile")
    own_platform.limited += ["create_dm"] * 2  # The first connection only learns that the session is gone.
    second = start()
    second.event("ready")
    hear(own_platform, second, "live")
    assert texts(second) == ["meanwhile", "live"]


def test_a_crash_in_mid_catch_up_does_not_end_it(own_platform, start):
    lose_the_session(own_platform, start)
    own_platform.say("one")
    own_platform.say("two")
    second = start(acks=False)
    second.event("message", text="one")
    second.kill()
    start().event("message", text="two")


def test_the_budget_of_sessions_lasts_across_restarts(own_platform, start, tmp_path):
    (tmp_path / "data").mkdir()
    eight_and_a_half_used = {"paid_at": time.time() + 8.5 * 1200}
    (tmp_path / "data" / "cursor.json").write_text(json.dumps(eight_and_a_half_used))
    slow = {"TIELINE_TIME_SCALE": "10"}
    first = start(env=slow)
    first.event("ready")
    first.kill()
    own_platform.forget_sessions()
    refused = start(env=slow)
    refused.event("health", state="reconnecting")
    refused.kill()
    assert "too many new sessions" in start(env=slow).event("health")["detail"]
    assert own_platform.identifies == 1


def test_discords_own_count_of_sessions_is_heeded(own_platform, start):
    own_platform.sessions_left = 3
    assert "waiting 3600 s" in start().event("health", state="reconnecting")["detail"]
    assert not own_platform.identifies


def test_an_unanswered_heartbeat_resumes_and_a_timed_out_session_starts_anew(own_platform, start):
    own_platform.heartbeat_interval, own_platform.answers_heartbeats = 50, False
    bridge = start(env=HURRIED)
    assert "heartbeat" in bridge.event("health", state="reconnecting")["detail"]
    own_platform.heartbeat_interval, own_platform.answers_heartbeats = 41250, True
    hear(own_platform, bridge, "resumed")
    assert own_platform.identifies == 1
    [session] = own_platform.sessions.values()  # It may be between two connections.
    own_platform.wait_for(lambda: own_platform.identifies == 2 or session.peer.close(4009))
    hear(own_platform, bridge, "anew")


def test_the_token_goes_to_no_other_gateway(own_platform, start):
    own_platform.gateway_url = own_platform.gateway_url.replace("127.0.0.1", "localhost")
    assert "no host of" in start().event("health", state="failed")["detail"]
    assert not own_platform.identifies


def test_a_missing_intent_gets_advice_and_needs_no_owner(own_platform, start):
    own_platform.may_read_content = False
    bridge = start(env={"DISCORD_OWNER_ID": ""})
    assert "Message Content Intent" in bridge.event("health", state="failed")["detail"]
