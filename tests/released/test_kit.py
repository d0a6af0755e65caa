"""Bridges and commands written for the release still run. As .txt, the bridges escape refactoring."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.snapshot import DATA_DIRECTORY, call_verb, wait_for_turn
from tests.support.bridge_process import BridgeProcess
from tests.support.gateway import eventually
from tests.support.puppets import PATIENCE

README_EXAMPLE = (DATA_DIRECTORY / "kit/readme_example.txt").read_text()
EVERY_NAME = (DATA_DIRECTORY / "kit/every_name.txt").read_text()
PAGER_PLATFORM = """
import asyncio, os, pathlib, types

DATA = pathlib.Path(os.environ["TIELINE_CHANNEL_DATA"])

async def posts(after):
    index = int(after or 0)
    while True:
        for text in (DATA / "posts.txt").read_text().split("\\n")[index:-1]:
            index += 1
            yield types.SimpleNamespace(room="room", user="7", text=text, id=str(index))
        await asyncio.sleep(0.02)

async def post(chat, text):
    with (DATA / "sent.txt").open("a") as file:
        file.write(f"{chat}: {text}\\n")
    return "sent"
"""
# Each op as the release wrote it, and the result that it got.
RELEASED_OPS = {
    "send": (
        {"text": "Hi", "plain": True, "status": True, "key": "k", "alt": "Hi", "styles": [{}]},
        "msg_id",
    ),
    "ask": (
        {"text": "Go?", "plain": False, "key": "k", "options": [{"value": "v", "label": "Go"}]},
        "msg_id",
    ),
    "edit": ({"msg_id": "1", "text": "Hi", "plain": False, "status": True}, None),
    "delete": ({"msg_id": "1"}, None),
    "typing": ({}, None),
    "send_file": ({"path": "file.txt", "caption": "A file", "key": "k"}, "msg_id"),
    "find": ({"key": "k"}, "msg_id"),
    "read": ({"after": "1", "before": "2"}, "messages"),
    "react": ({"msg_id": "1", "reaction": "seen"}, None),
    "fetch": ({"ref": "r"}, "path"),
    "turn": ({"state": "done"}, None),
    "menu": ({"commands": [{"name": "stop", "description": "Stop"}]}, None),
}
RELEASED_EVENTS = [
    {
        "event": "message",
        "chat": "c",
        "sender": "7",
        "text": "Hi",
        "msg_id": "1",
        "thread": "t",
        "group": True,
    }
    | {"mentioned": True, "click": True, "sent_at": 1.5, "album": "a", "sender_aliases": ["8"], "to": "lead"}
    | {"hops": 1, "wake": True, "context": [{"sender": "Sam", "text": "Quoted"}]}
    | {"files": [{"name": "n", "mime": "text/plain", "path": "p", "ref": "r", "error": "e"}]},
    {"event": "reaction", "chat": "c", "sender": "7", "emoji": "🛑", "thread": "t", "sender_aliases": ["8"]},
    {"event": "closed", "chat": "c", "thread": "t"},
    {"event": "gap", "detail": "Away"},
]


def read_lines(path):
    return path.read_text().split("\n")[:-1] if path.exists() else []


def append_line(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def wait_for_op(data_directory, name, **fields):
    def find_ops():
        ops = map(json.loads, read_lines(data_directory / "ops.jsonl"))
        return [op for op in ops if op.items() >= {"op": name, **fields}.items()]

    return eventually(find_ops)[0]


def write_channel(gateway, name, source, **manifest):
    manifest |= {"command": ["python3", "bridge.py"], "owner": "7"}
    gateway.write(f"channels/{name}/channel.json", json.dumps(manifest))
    gateway.write(f"channels/{name}/bridge.py", source)
    return gateway.home / "data" / name


def test_the_readme_example_runs_and_resumes_from_its_cursor(gateway, agent):
    data = write_channel(gateway, "pager", f"import pager_platform as platform\n{README_EXAMPLE}")
    gateway.write("channels/pager/pager_platform.py", PAGER_PLATFORM)
    gateway.write("data/pager/posts.txt", "Before the cursor\nAfter the cursor\n")
    gateway.write("data/pager/cursor.json", '{"last": "1"}')
    gateway.start("pager")
    eventually(lambda: read_lines(data / "sent.txt") == ["room: echo: After the cursor"])
    eventually(lambda: json.loads((data / "cursor.json").read_text()) == {"last": "2"})
    assert agent.prompts == ["After the cursor"]


def test_a_bridge_that_uses_every_public_name_gets_all_twelve_ops(gateway, agent):
    data = write_channel(gateway, "every", EVERY_NAME, buttons=True, can_edit=True, edit_interval=0.05)
    gateway.start("every")
    address = {"chat": "room", "thread": "t"}

    def emit_event(event, **fields):
        append_line(data / "events.jsonl", json.dumps({"event": event, **fields}))

    def emit_message(text, msg_id, **fields):
        emit_event("message", text=text, msg_id=msg_id, sender="7", group=True, **address, **fields)

    assert "stop" in [command["name"] for command in wait_for_op(data, "menu")["commands"]]
    attachments = {"files": [{"name": "fetched.txt", "ref": "r1"}], "download": "Inline."}
    emit_message("Please hold on", "m1", mentioned=True, context=[{"text": "A quote"}], **attachments)
    turn = agent.held()
    assert "[Sam] Said earlier" in turn.text and "A quote" in turn.text
    paths = re.findall(r"Attached file: (.+)", turn.text)
    assert [Path(path).read_text() for path in paths] == ["Fetched.", "Inline."]
    wait_for_op(data, "read", after=None, before="m1", **address)
    wait_for_op(data, "fetch", ref="r1")
    wait_for_op(data, "typing", **address)
    wait_for_op(data, "react", msg_id="m1", reaction="seen")
    status = wait_for_op(data, "send", status=True, reply_to="m1")
    turn.end("Done.")
    wait_for_op(data, "send", text="Done.", plain=False, status=False, reply_to="m1", **address)
    wait_for_op(data, "turn", reply_to="m1", state="done")
    wait_for_op(data, "delete", msg_id=status["result"])

    emit_message("Ask, and hold on", "m2")
    get_outcome = agent.held().request_permission()
    question = wait_for_op(data, "ask")
    emit_message(question["options"][0]["value"], "m3", click=True)
    assert get_outcome() == "allow"
    wait_for_op(data, "edit", msg_id=question["result"])
    emit_event("reaction", sender="7", emoji="🛑", **address)
    wait_for_op(data, "turn", reply_to="m2", state="stopped")
    emit_event("closed", **address)
    emit_message("In a new session", "m4", mentioned=True)
    assert wait_for_turn(agent, "In a new session").session != turn.session

    (gateway.work / "notes.txt").write_text("Notes.")
    call_verb(gateway, "send", address="@owner", file=str(gateway.work / "notes.txt"))
    assert Path(wait_for_op(data, "send_file", chat="home")["path"]).read_text() == "Notes."
    assert call_verb(gateway, "send", address="every:room", text="unconfirmed")["msg_id"] == "found"
    assert "explained: no such chat" in gateway.call("send", address="every:room", text="refused")().text
    emit_event("gap", detail="Away for a week")
    eventually(lambda: "Away for a week" in (data / "ops.jsonl").read_text())


def test_the_kit_speaks_the_released_protocol(tmp_path):
    """The test above shows that the core agrees with the kit, so this pins the core's names too."""
    (tmp_path / "bridge.py").write_text(EVERY_NAME)
    with BridgeProcess(["python3", "bridge.py"], tmp_path, tmp_path, {}) as bridge:
        ready = bridge.event("ready", protocol=1, owner_chat="home", max_message_len=3000, key_window=0.001)
        assert set(ready["ops"]) == {"find", "read", "react", "fetch", "turn", "menu"}
        bridge.event("health", state="running", detail="a warning for doctor")
        for event in RELEASED_EVENTS:
            append_line(bridge.data / "events.jsonl", json.dumps(event))
            assert bridge.event(**event)["ack"]
        for name, (fields, result_field) in RELEASED_OPS.items():
            fields = fields | ({} if name == "menu" else {"chat": "c", "thread": "t", "reply_to": "1"})
            response = bridge.do(name, **fields)
            assert result_field is None or response[result_field]
            wait_for_op(bridge.data, name, **fields)
        failure = {"ok": False, "kind": "refused", "error": "explained: no such chat"}
        assert bridge.call("send", chat="c", text="refused").items() >= failure.items()
    with BridgeProcess(
        ["python3", "bridge.py"], tmp_path, tmp_path, {"EVERY_NAME_ACCOUNT": "invalid"}
    ) as bridge:
        bridge.event("health", state="failed", detail="EVERY_NAME_ACCOUNT is invalid")


@pytest.mark.parametrize(
    "launcher",
    [["-m", "tieline"], ["-c", "import sys; from tieline.cli import main; sys.exit(main())"]],
    ids=["service unit", "console script"],
)
def test_the_released_entry_points_reach_the_gateway(gateway, plain_chat, launcher):
    command = [sys.executable, *launcher, "send", "chat:42", "From a script"]
    subprocess.run(command, cwd=gateway.work, env=gateway.env, check=True, timeout=PATIENCE)
    assert plain_chat.texts() == ["From a script"]
