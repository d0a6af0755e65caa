"""The current gateway takes each side of an exchange that two released gateways had. See recorder/wire.py."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.released import remotes
from tests.released.remotes import wait_for_message
from tests.released.snapshot import (
    DATA_DIRECTORY,
    START_TIME,
    call_verb,
    read_json,
    send_mention,
    wait_for_turn,
)
from tests.support.gateway import Gateway

RECORDING = read_json(DATA_DIRECTORY / "wire.json")
MESSAGES = RECORDING["messages"]
VARYING_FIELDS = {
    *("id", "reply_to", "msg_id", "seen", "waiting", "value", "chat"),
    *("sent_at", "created_at", "answer"),
}


def assert_matches(actual, expected, varying_fields=VARYING_FIELDS):
    """`actual` may have more fields, which a released gateway ignores. Varying fields match by type."""
    if isinstance(expected, dict):
        assert actual.keys() >= expected.keys(), actual
        for name, value in expected.items():
            if name in varying_fields:
                assert isinstance(actual[name], int | float if isinstance(value, float) else type(value))
            else:
                assert_matches(actual[name], value, varying_fields)
    elif isinstance(expected, list):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_matches(actual_element, expected_element, varying_fields)
    else:
        assert actual == expected


def check_sent(gateway, name, *, ignore_text=False, **fields):
    """Wait for the message with these fields, and compare it with the recorded one of this name."""
    message = wait_for_message(gateway, **fields)
    assert_matches(message, MESSAGES[name], VARYING_FIELDS | ({"text"} if ignore_text else set()))
    return message


def replay_message(gateway, sender, name, **changes):
    gateway.bridges["wire"].say(json.dumps(MESSAGES[name] | changes), chat=sender, sender=sender)


@pytest.fixture
def client(gateway):
    return remotes.start_client(gateway)


@pytest.fixture
def server(gateway):
    return remotes.start_server(gateway)


def test_the_recording_has_every_tag_and_every_op():
    kinds = {"task", "post", "read", "hello", "typed", "shown", "answer"}
    assert {message["kind"] for message in MESSAGES.values()} == kinds
    ops = {"send", "ask", "send_file", "edit", "delete", "turn"}
    assert {message["op"] for message in MESSAGES.values() if "op" in message} == ops


def test_a_released_gateways_calls_get_the_recorded_answers(server):
    def check_exchange(name, **options):
        replay_message(server, "laptop", name)
        check_sent(server, f"{name}_answer", reply_to=MESSAGES[name]["id"], **options)

    check_exchange("hello")
    check_exchange("script_task")
    check_exchange("refused_task", ignore_text=True)
    check_exchange("agent_task", ignore_text=True)
    assert "A message from @laptop/main~1" in wait_for_turn(server.agent, "An agent's task").text
    replay_message(server, "laptop", "post")
    check_exchange("read_room")
    check_exchange("read_persona")


def test_calls_to_a_released_gateway_are_as_recorded_and_its_answers_are_understood(client):
    def run_exchange(name, verb, turn=None, **arguments):
        get_result = client.call(verb, turn, **arguments)
        identity = {key: MESSAGES[name][key] for key in ("kind", "text", "address") if key in MESSAGES[name]}
        replay_message(client, "gpu", f"{name}_answer", reply_to=check_sent(client, name, **identity)["id"])
        return get_result().data

    [project] = run_exchange("hello", "projects", timeout=60)
    assert (project["state"], project["authority"]) == ("online", "owner")
    assert (project["reach"], project["read"]) == (["@gpu/main", "#gpu/jobs"], ["#gpu/jobs", "@gpu/main"])
    result = run_exchange("script_task", "ask", address="@gpu/main", text="A script's task")
    assert result["answer"] == "echo: A script's task"
    assert (
        run_exchange("refused_task", "ask", address="@gpu/absent", text="A refused task")["state"]
        == "refused"
    )
    client.bridges["chat"].say("Delegate: hold on")
    turn = wait_for_turn(client.agent, "Delegate")
    result = run_exchange("agent_task", "ask", turn, address="@gpu/main", text="An agent's task")
    assert result["answer"] == MESSAGES["agent_task_answer"]["text"]
    call_verb(client, "send", turn, address="#gpu/jobs", text="A reply", thread=1, tags="urgent")
    check_sent(client, "post", kind="post")
    [post] = run_exchange("read_room", "read", address="#gpu/jobs", since="1h", thread=1, limit=1)
    assert post["text"] == "A reply"
    assert run_exchange("read_persona", "read", address="@gpu/main")[0]["answer"] == "echo: A script's task"


def test_a_chat_bound_from_a_released_gateway_gets_the_recorded_ops(server):
    typed = MESSAGES["typed"]
    replay_message(server, "laptop", "typed")
    turn = wait_for_turn(server.agent, "Build it")
    assert "[Sam] A quoted line" in turn.text
    check_sent(server, "turn", op="turn", chat=typed["chat"], reply_to=typed["id"])
    status = check_sent(server, "status", op="send", status=True, ignore_text=True)
    turn.end("Built.")
    answer = check_sent(server, "send", text="Built.")
    check_sent(server, "delete", op="delete", msg_id=status["id"])

    replay_message(server, "laptop", "typed", id="second", text="Install it: hold on", seen=answer["id"])
    turn = wait_for_turn(server.agent, "Install it")
    get_outcome = turn.request_permission("make install")
    question = check_sent(server, "ask", op="ask", ignore_text=True)
    replay_message(server, "laptop", "click", text=question["options"][0]["value"], seen=question["id"])
    assert get_outcome() == "allow"
    check_sent(server, "edit", op="edit", msg_id=question["id"], ignore_text=True)
    call_verb(server, "send", turn, address="here", file=str(server.work / "result.txt"))
    check_sent(server, "send_file", op="send_file")


def test_a_literal_message_from_a_bound_chat_is_a_prompt(server):
    """Only a follow-up in a chat that was bound meanwhile sets `literal`, so the recording lacks it."""
    replay_message(server, "laptop", "typed", text="/whoami", literal=True, context=[])
    assert wait_for_message(server, op="send")["text"] == "echo: /whoami"


def test_a_chat_bound_to_a_released_gateway_shows_its_ops(client):
    chat = client.bridges["chat"]
    context = [{"sender": "Sam", "text": "A quoted line"}]
    request = send_mention(chat, "bound", "Build it: hold on", context=context, hops=2, sent_at=START_TIME)
    typed = check_sent(client, "typed", kind="typed")
    assert typed["sent_at"] == START_TIME

    def replay_op(name):
        reply_to = {"reply_to": typed["id"]} if "reply_to" in MESSAGES[name] else {}
        replay_message(client, "gpu", name, chat=typed["chat"], **reply_to)

    replay_op("turn")
    assert chat.expect_op("turn").items() >= {"state": "working", "reply_to": request["msg_id"]}.items()
    replay_op("status")
    [status] = chat.wait_for(lambda: [post for post in chat.posts if post.get("status")])
    replay_op("send")
    assert chat.expect("Built.", "bound")["reply_to"] == request["msg_id"]
    replay_op("delete")
    assert chat.expect_op("delete")["msg_id"] == status["msg_id"]
    replay_op("send_file")
    assert Path(chat.expect("result.txt")["path"]).read_text() == "A result.\n"

    replay_op("ask")
    question = chat.expect("make install")
    client.wait_until_delivered()
    chat.click(question, "Allow", group=True)
    assert check_sent(client, "click", text=MESSAGES["click"]["text"])["seen"] == MESSAGES["ask"]["id"]
    replay_message(client, "gpu", "ask", id="withdrawn", chat=typed["chat"])
    question = chat.expect("make install")
    replay_message(client, "gpu", "edit", chat=typed["chat"], msg_id="withdrawn")
    chat.wait_for(lambda: [op for op in chat.ops("edit") if op["msg_id"] == question["msg_id"]])


def test_the_frames_on_the_local_socket_are_as_recorded():
    """The gateway is sent its own frames, so if these match the recording it also understands that."""
    # pytest's directories can be too long for the path of a socket.
    with tempfile.TemporaryDirectory(dir="/tmp") as name, Gateway(Path(name).resolve()) as gateway:
        (peer_home := gateway.home.with_name("peer")).mkdir()
        frames = remotes.mirror_socket_frames(gateway, peer_home)
    for name, expected in RECORDING["socket_frames"].items():
        assert_matches(frames[name], expected, {"letter"})
        if "letter" in expected:
            assert_matches(json.loads(frames[name]["letter"]), json.loads(expected["letter"]))
