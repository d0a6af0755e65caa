import json
import os
from pathlib import Path

import pytest

from tests.support.gateway import eventually

UNKNOWN = {"ok": False, "kind": "unknown", "error": "timed out"}


def test_a_repeat_gives_the_first_result_and_other_text_fails(gateway, chat):
    arguments = ("send", "chat:a%2Fb/t", "Deployed", "--id", "x", "--json")
    first = gateway.run(*arguments).stdout
    assert json.loads(first) == {"state": "delivered", "to": "chat:a%2Fb/t", "msg_id": "bot-0", "error": None}
    gateway.stop()
    assert gateway.run(*arguments).stdout == first
    other = gateway.run("send", "chat:a%2Fb/t", "Rolled back", "--id", "x", check=False)
    assert other.returncode == 1 and "already used" in other.stderr
    assert [(post["chat"], post["thread"], post["text"]) for post in chat.posts] == [("a/b", "t", "Deployed")]


def test_with_the_gateway_down_it_is_stored_and_not_called_delivered(gateway):
    chat = gateway.add_channel()
    assert "not delivered yet" in gateway.run("send", "chat:42", "-", stdin="\ufeffline\r\ntwo").stdout
    assert json.loads(gateway.run("outbox", "--json").stdout)[0]["state"] == "pending"
    gateway.start()
    chat.expect("line\ntwo")


@pytest.mark.parametrize(("verdict", "sends"), [("delivered", 1), ("retry", 2), ("drop", 1)])
def test_an_unknown_outcome_waits_for_the_owner(gateway, chat, verdict, sends):
    chat.respond = lambda op: UNKNOWN
    result = gateway.call("send", address="chat:9", text="Paid", id="pay-1")()
    assert (result.ok, result.data["state"]) == (False, "unknown")
    assert "pay-1  unknown  chat:9" in gateway.call("outbox_list")().text
    chat.respond = lambda op: None
    gateway.run("outbox", "resolve", "pay-1", verdict)
    gateway.wait_until_delivered()
    assert [op["text"] for op in chat.ops("send")] == ["Paid"] * sends
    assert gateway.call("outbox_list")().data == []
    assert gateway.call("send", address="chat:9", text="Paid", id="pay-1")().ok is (verdict != "drop")


def test_a_pending_message_can_be_dropped_so_that_the_next_goes(gateway, chat):
    chat.respond = lambda op: (
        {"ok": False, "kind": "rate_limited", "retry_after": 999} if op["text"] == "a" else None
    )
    for text in "ab":
        gateway.call("send", address="chat:9", text=text, id=text, timeout=0)()
    eventually(lambda: gateway.call("outbox_list")().data[0]["error"])
    assert gateway.call("outbox_resolve", id="a", verdict="drop")().ok
    chat.expect("b")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"address": "nonsense"}, "not an address"),
        ({"address": "chta:1"}, "Did you mean `chat`"),
        ({"address": "telegram:1"}, "TELEGRAM_BOT_TOKEN"),
        ({"address": "@owner"}, "no private chat"),
        ({"address": "@nobody"}, "no persona"),
        ({"text": " "}, "nothing to send"),
        ({"file": "/dev/null"}, "not a regular file"),
        ({"timeout": "soon"}, "`timeout` must be"),
        ({"txt": "x"}, "takes no `txt`"),
    ],
)
def test_a_wrong_call_names_its_cause(gateway, chat, arguments, cause):
    result = gateway.call("send", **{"address": "chat:1", "text": "hi"} | arguments)()
    assert not result.ok and cause in result.text
    assert chat.posts == []


def test_an_agent_publishes_only_where_it_may(gateway, agent):
    gateway.write("tieline.toml", 'publish = ["chat:news"]')
    chat = gateway.add_channel()
    gateway.start()
    chat.sync()
    chat.say("hold on", chat="room", group=True, mentioned=True)
    turn = agent.held()
    addresses = ("here", "chat:room", "@owner", "chat:news/t", "chat:newsroom", "chat:room/other")
    allowed = [gateway.call("send", turn, address=address, text="hi")().ok for address in addresses]
    assert allowed == [True, True, True, True, False, False]
    assert chat.texts("42") == ["From `@main`:\n\nhi"]
    assert "not for agents" in gateway.call("outbox_resolve", turn, id="x", verdict="retry")().text


def test_an_agents_files_come_from_its_folder_only(gateway, agent):
    gateway.write(".env", "CHAT_TOKEN=xoxb-planted")
    chat, work = gateway.add_channel(), gateway.work
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    (work / "report.txt").write_text("first")
    (work / ".env").write_text("A=1")
    (work / "copy.txt").write_text("token: xoxb-planted")
    (work.parent / "outside.txt").write_text("x")
    (work / "link.txt").symlink_to(work.parent / "outside.txt")
    os.link(gateway.home / "state.db", work / "hard.db")
    os.mkfifo(work / "pipe")
    for name in (".env", "copy.txt", "../outside.txt", "link.txt", "hard.db", "pipe", "absent", "a\0b", "."):
        assert not gateway.call("send", turn, address="here", file=name)().ok, name
    assert gateway.call("send", turn, address="here", file="report.txt")().ok
    (work / "report.txt").write_text("changed")
    assert [Path(op["path"]).read_text() for op in chat.ops("send_file")] == ["first"]


def test_an_address_may_have_capitals_and_stray_spaces(gateway, chat):
    chat.sync()
    for address in ("@Owner", " chat:42\r\n"):
        assert gateway.call("send", address=address, text="hi")().data["to"] == "chat:42"


def test_two_conversations_may_use_one_id_for_their_own_chats(gateway, chat, agent, turn):
    chat.say("hold on", chat="43")
    other = agent.held()
    for each in (turn, other, turn, other):
        assert gateway.call("send", each, address="here", text="Done", id="done")().ok
    assert chat.texts("42") == chat.texts("43") == ["Done"]


def test_a_wrong_entry_in_publish_spoils_no_other(gateway, agent):
    gateway.write("tieline.toml", 'publish = ["@owner", "chat:news"]')
    chat = gateway.add_channel()
    gateway.start()
    chat.say("hold on")
    assert gateway.call("send", agent.held(), address="chat:news", text="hi")().ok
    assert gateway.call("send", address="chat:9", text="hi")().ok
