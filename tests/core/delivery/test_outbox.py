import json
import re
from pathlib import Path

import pytest

from tests.support.gateway import eventually


def error(kind, **fields):
    return {"ok": False, "kind": kind, "error": f"it said {kind}", **fields}


def fail_sends(chat, *responses):
    """Each of the next sends gets one of these. None is success, and False no response at all."""
    left = list(responses)
    chat.respond = lambda op: left.pop(0) if op["op"] == "send" and left else None


def states(gateway):
    return [state for (state,) in gateway.query("SELECT state FROM outbox ORDER BY id")]


@pytest.mark.parametrize("response", [error("rate_limited", retry_after=0.2), error("retry")])
def test_a_passing_failure_is_retried_with_the_same_key_and_in_order(plain_chat, response):
    chat = plain_chat
    fail_sends(chat, response, response)
    chat.say("one")
    chat.ask("two", "echo: two")
    assert chat.texts() == ["echo: one", "echo: two"]
    (key,) = {op["key"] for op in chat.ops("send")[:3]}
    assert len(key) <= 25


def test_one_stuck_chat_delays_no_other(plain_chat):
    chat = plain_chat
    fail_sends(chat, error("rate_limited", retry_after=86400))
    chat.say("stuck", chat="slow")
    chat.expect_op("send")
    chat.ask("free", "echo: free")
    assert [op["chat"] for op in chat.ops("send")] == ["slow", "42"]


@pytest.mark.parametrize("response", [error("markup"), {"ok": False, "error": "why"}])
def test_refused_markup_goes_again_as_readable_plain_text(gateway, response):
    chat = gateway.add_channel(format="telegram_html")
    gateway.start()
    fail_sends(chat, response)
    post = chat.ask("**[guide](https://example.org/g)**", "https://example.org/g")
    assert post["plain"] and "guide" in post["text"] and "<" not in post["text"]


def test_too_long_is_split_smaller(plain_chat):
    chat = plain_chat
    chat.respond = lambda op: error("too_long") if len(op.get("text", "")) > 150 else None
    words = [f"word{number}" for number in range(100)]
    chat.say(" ".join(words))
    chat.ask("next", "echo: next")
    assert " ".join(chat.texts()).split() == ["echo:", *words, "echo:", "next"]


@pytest.mark.parametrize(
    ("response", "tries"), [(error("refused"), 1), ({"ok": False, "error": "it said no"}, 2)]
)
def test_a_part_that_fails_is_kept_and_told_and_blocks_nothing(gateway, plain_chat, response, tries):
    chat = plain_chat
    chat.respond = lambda op: response if "doomed" in op.get("text", "") else None
    chat.ask("doomed", "it said")
    chat.ask("next", "echo: next")
    gateway.wait_until_delivered()
    gateway.restart()
    chat.ask("/status", "**Not delivered:** 1 message")
    assert len([op for op in chat.ops("send") if "doomed" in op["text"]]) == tries


def test_with_no_way_to_know_an_answer_is_resent_once_marked_then_parked(gateway, plain_chat):
    chat = plain_chat
    fail_sends(chat, error("unknown"), error("unknown"))
    chat.ask("hi", "may or may not have arrived")
    first, second, notice = (op["text"] for op in chat.ops("send"))
    assert first == "echo: hi"
    assert second.startswith("↻ Possible repeat") and second.endswith("echo: hi")
    assert notice.endswith("It begins “echo: hi”")
    assert "unknown" in states(gateway)


def test_within_the_key_window_the_same_message_goes_again(gateway):
    chat = gateway.add_channel(ready={"key_window": 600, "ops": ["find"]})
    gateway.start()
    fail_sends(chat, error("unknown"), error("retry"), error("unknown"))
    chat.ask("hi", "echo: hi")
    assert len({(op["key"], op["text"]) for op in chat.ops("send")}) == 1
    assert chat.ops("find") == []


@pytest.mark.parametrize(("found", "sends"), [("901", 1), (None, 2)])
def test_past_the_key_window_find_settles_it(gateway, found, sends):
    chat = gateway.add_channel(ready={"key_window": 0.001, "ops": ["find"]})
    responses = {"send": [error("unknown")], "find": [error("retry"), {"ok": True, "msg_id": found}]}
    chat.respond = lambda op: responses[op["op"]].pop(0) if responses.get(op["op"]) else None
    gateway.start()
    chat.say("hi")
    eventually(lambda: states(gateway) == ["delivered"])
    assert [op["text"] for op in chat.ops("send")] == ["echo: hi"] * sends
    assert chat.ops("find")[0]["key"] == chat.ops("send")[0]["key"]


@pytest.mark.parametrize("victim", ["core", "bridge"])
def test_after_a_crash_only_undelivered_parts_go_out(gateway, victim):
    chat = gateway.add_channel(max_message_len=60)
    gateway.start()
    fail_sends(chat, None, False)
    chat.say("\n\n".join(letter * 35 for letter in "abc"))
    chat.expect_op("send", "bbb")
    gateway.restart() if victim == "core" else chat.die()
    chat.expect("ccc")
    first, second, third = chat.texts()
    assert (first, third) == ("echo: " + "a" * 35, "c" * 35)
    assert second.startswith("↻ Possible repeat") and second.endswith("b" * 35)


def test_bad_credentials_stop_the_channel_and_keep_the_message(gateway):
    chat, other = gateway.add_channel(), gateway.add_channel("other")
    gateway.start()
    other.sync()
    fail_sends(chat, error("auth"))
    chat.say("hi")
    assert "it said auth" in other.expect("The channel chat has stopped")["text"]
    gateway.stop()
    gateway.start()
    assert chat.expect("echo: hi")["text"] == "echo: hi"


def test_a_very_long_answer_goes_as_its_opening_and_a_file(gateway):
    chat = gateway.add_channel(max_message_len=50)
    gateway.start()
    text = " ".join(f"word{number}" for number in range(200))
    assert Path(chat.ask(text, "answer.md")["path"]).read_text() == f"echo: {text}"
    assert len(chat.texts()) == 1
    chat.respond = lambda op: error("unsupported") if op["op"] == "send_file" else None
    chat.ask(text, "word199", chat="43")
    assert " ".join(chat.texts("43")).split() == f"echo: {text}".split()


def test_a_channels_secrets_reach_no_chat_agent_or_log(gateway, agent):
    gateway.write(".env", "CHAT_TOKEN=xoxb-planted\nMODEL_API_KEY=sk-planted\n")
    gateway.env["UNRELATED"] = "1"
    chat = gateway.add_channel(requires_env=["CHAT_TOKEN"])
    gateway.start()
    chat.ask("xoxb-planted and sk-planted", "echo: [CHAT_TOKEN] and [MODEL_API_KEY]")
    chat.emit("health", state="reconnecting", detail="GET /xoxb-planted failed")
    gateway.wait_for_log("GET /[CHAT_TOKEN] failed")
    bridge_env, agent_env = chat.launches[0]["env"], agent.launches[0]["env"]
    assert [name in bridge_env for name in ("CHAT_TOKEN", "MODEL_API_KEY", "UNRELATED")] == [
        True,
        False,
        False,
    ]
    assert [name in agent_env for name in ("CHAT_TOKEN", "MODEL_API_KEY", "UNRELATED")] == [False, True, True]


@pytest.mark.parametrize("refusal", [error("markup"), error("too_long"), {"ok": False, "error": "no"}])
def test_a_send_in_doubt_that_is_then_refused_is_never_repeated_unmarked(gateway, refusal):
    chat = gateway.add_channel(ready={"key_window": 600})
    gateway.start()
    fail_sends(chat, error("unknown"), refusal)
    assert chat.ask("some words that may have landed", "landed")["text"].startswith("↻ Possible repeat")


@pytest.mark.parametrize(
    ("found", "start"), [(error("refused"), "↻ Possible repeat"), ({"ok": True, "msg_id": ""}, "echo")]
)
def test_a_find_that_is_refused_or_names_nothing_loses_no_answer(gateway, found, start):
    chat = gateway.add_channel(ready={"ops": ["find"]})
    responses = {"send": [error("unknown")], "find": [found]}
    chat.respond = lambda op: responses[op["op"]].pop(0) if responses.get(op["op"]) else None
    gateway.start()
    assert chat.ask("hi", "echo: hi")["text"].startswith(start)


def test_an_answer_with_nothing_to_show_still_rings(plain_chat, agent):
    plain_chat.say("hold on")
    agent.held().end("\x1b[0m")
    plain_chat.expect("")


def test_no_secret_leaves_escaped_cut_short_or_on_a_button(gateway, agent):
    secret = "planted_-0123456789abcdefghij_"
    gateway.write(".env", f"MODEL_API_KEY={secret}\n")
    chat = gateway.add_channel(buttons=True, can_edit=True, format="plain")
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    turn.tool(f"curl {'x' * 80} {secret}", "cut")
    chat.expect_op("send", "curl")
    asking = gateway.call("ask", address="@owner", text="Which?", choice=[secret], timeout=30)
    chat.expect("Which?")
    fail_sends(chat, error("refused", error=f"bad token {secret}"))
    turn.end("Done.")
    chat.expect("bad token")
    for index, altered_secret in enumerate([secret.replace("_", "\\_"), f"{secret[:20]}…"]):
        chat.ask(f"n{index} {altered_secret}", f"echo: n{index}", chat="43")
    asking.hang_up()
    assert "0123456789" not in str(chat.heard) + gateway.run("outbox", "--json").stdout


def test_a_repeat_that_is_too_long_is_parked_and_not_split_into_unmarked_pieces(plain_chat):
    fail_sends(plain_chat, error("unknown"), error("too_long"))
    plain_chat.ask("word " * 100, "was not confirmed")
    assert len(plain_chat.texts()) == 1


def test_a_notice_from_before_any_bridge_is_ready_reaches_the_owner(gateway):
    slow, broken = gateway.add_channel("slow"), gateway.add_channel("broken")
    slow.greet = lambda: None
    broken.greet = lambda: broken.write({"event": "health", "state": "failed", "detail": "A bad token."})
    gateway.start()
    gateway.wait_for_log("who has no private chat yet")
    slow.write({"event": "ready", "owner_chat": "42"})
    slow.expect("A bad token.", "42")


def test_an_early_notice_waits_for_a_bridge_that_started_with_no_network(gateway):
    offline, broken = gateway.add_channel("offline"), gateway.add_channel("broken")
    offline.greet = lambda: offline.write({"event": "health", "state": "reconnecting", "detail": "No route."})
    broken.greet = lambda: broken.write({"event": "health", "state": "failed", "detail": "A bad token."})
    gateway.start()
    gateway.wait_for_log("No route.")
    gateway.wait_for_log("who has no private chat yet")
    offline.write({"event": "ready", "owner_chat": "42"})
    offline.expect("A bad token.", "42")


@pytest.mark.parametrize("outage", ["dying", "reconnecting", "failed"])
def test_a_result_for_the_owner_waits_out_the_bridge_of_their_only_chat(gateway, agent, outage):
    chat = gateway.add_channel()
    # The shell outlives the bridge's output, so the gateway takes seconds to find it dead.
    mute = gateway.work / "mute"
    lingering = ["sh", "-c", '"$@"; exec >&-; touch "$0"; sleep 30', str(mute), *chat.command]
    gateway.write("channels/chat/channel.json", json.dumps({"command": lingering, "owner": chat.OWNER}))
    gateway.start()
    chat.sync()
    gateway.run("send", "@main", "hold on")
    turn = agent.held()
    if outage == "dying":
        chat.die()
        eventually(mute.exists)
    else:
        chat.write({"event": "health", "state": outage, "detail": "A bad token."})
        gateway.wait_for_log("A bad token.")
    turn.end("The result.")
    if outage == "failed":
        gateway.wait_for_log("The result.")
        gateway.stop()
        gateway.start()
    elif outage == "reconnecting":
        eventually(lambda: not gateway.query("SELECT 1 FROM inbox WHERE state='running'"))
        chat.emit("health", state="running")
    assert "bad token" not in chat.expect("The result.")["text"]


def test_a_repeated_part_keeps_its_position_across_a_second_crash(gateway):
    chat = gateway.add_channel(max_message_len=60)
    gateway.start()
    fail_sends(chat, error("unknown"), error("rate_limited", retry_after=86400))
    chat.say("\n\n".join(letter * 30 for letter in "ab"))
    chat.expect_op("send", "Possible repeat")
    eventually(lambda: states(gateway) == ["pending", "pending"])
    gateway.restart()
    chat.expect("bbb")
    assert [text[-3:] for text in chat.texts()] == ["aaa", "bbb"]


@pytest.mark.parametrize("ready", [{"key_window": 600}, {"ops": ["find"]}])
def test_a_send_in_doubt_keeps_its_key_across_a_crash(gateway, ready):
    chat = gateway.add_channel(ready=ready)
    gateway.start()
    fail_sends(chat, False)
    chat.say("hi")
    first_send = chat.expect_op("send")
    gateway.restart()
    assert chat.expect("echo: hi")["text"] == "echo: hi"
    assert {op["key"] for op in (*chat.ops("send"), *chat.ops("find"))} == {first_send["key"]}


def test_a_file_in_doubt_is_resent_with_a_marked_caption(plain_chat, agent):
    responses = [error("unknown")]
    plain_chat.respond = lambda op: responses.pop() if op["op"] == "send_file" and responses else None
    plain_chat.say("hold on")
    agent.held().end("word " * 20_000)
    assert plain_chat.expect("answer.md")["caption"].startswith("↻ Possible repeat")


def test_the_parts_after_a_failed_part_of_an_answer_are_delivered(gateway):
    chat = gateway.add_channel(max_message_len=60)
    gateway.start()
    fail_sends(chat, None, error("refused"))
    chat.say("\n\n".join(letter * 35 for letter in "abc"))
    chat.expect("ccc")
    assert chat.texts()[:2] == ["echo: " + "a" * 35, "c" * 35]


def test_a_result_waits_for_a_failed_bridge_on_which_the_owner_has_not_written(gateway):
    chat = gateway.add_channel(ready={"owner_chat": "42"})
    gateway.start()
    chat.write({"event": "health", "state": "failed", "detail": "A bad token."})
    gateway.wait_for_log("A bad token.")
    assert gateway.call("send", address="@main", text="The result.")().ok
    gateway.wait_for_log("The result.")
    gateway.stop()
    gateway.start()
    chat.expect("The result.", "42")


def test_the_last_100_results_wait_for_a_failed_bridge(gateway, plain_chat):
    plain_chat.sync()
    plain_chat.write({"event": "health", "state": "failed", "detail": "A bad token."})
    gateway.wait_for_log("A bad token.")
    for index in range(100):
        assert gateway.call("send", address="@main", text=f"result-{index}.")().ok
    gateway.wait_for_log("result-99.")
    gateway.stop()
    gateway.start()
    gateway.wait_until_delivered()
    plain_chat.sync()
    assert re.findall(r"result-(\d+)", " ".join(plain_chat.texts())) == list(map(str, range(100)))


def test_no_secret_appears_in_a_question_its_edit_a_transcript_or_a_log(gateway, agent):
    secret = "xoxb-planted-0123456789abcdefghij"
    gateway.write(".env", f"CHAT_TOKEN={secret}\n")
    chat = gateway.add_channel(buttons=True, can_edit=True, requires_env=["CHAT_TOKEN"])
    gateway.start()
    chat.ask(secret, "echo: [CHAT_TOKEN]")
    transcript = Path(chat.ask("/export", "transcript.html")["path"]).read_text()
    get_answer = gateway.call("ask", address="@owner", text=f"Use {secret}?", choice=["Go"])
    chat.click(chat.expect("Use "), "Go")
    assert get_answer().text == "Go"
    chat.expect_op("edit", "Use ")
    chat.say("hello", sender="8", chat=secret)
    gateway.wait_for_log("not the owner")
    log = (gateway.home / "logs/gateway.log").read_text()
    assert "0123456789" not in str([chat.heard, transcript, log, gateway.output])
