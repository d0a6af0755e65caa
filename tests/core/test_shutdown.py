"""SIGTERM and SIGKILL, with child processes that do not exit when their input ends."""

import json
import os
import shlex

from tests.support.gateway import eventually, is_alive
from tests.support.puppets import PATIENCE


def wrap_in_shell(command):
    """Run `command` in a shell that ignores SIGTERM, and stays alive after `command` has exited."""
    return ["sh", "-c", 'trap "" TERM; "$@"; sleep 120', "sh", *command]


def start_turn_with_wrapped_children(gateway):
    """Return the pids of the shells around the bridge and the agent."""
    chat, agent = gateway.add_channel(), gateway.agent
    manifest = {"command": wrap_in_shell(chat.command), "owner": chat.OWNER}
    gateway.write("channels/chat/channel.json", json.dumps(manifest))
    gateway.arguments = ["--agent", f"acp:{shlex.join(wrap_in_shell(agent.command))}"]
    gateway.start()
    chat.say("hold on")
    agent.held()
    return [os.getpgid(child.launches[0]["pid"]) for child in (chat, agent)]


def test_sigterm_ends_agents_and_bridges_before_the_gateway_exits(gateway):
    pids = start_turn_with_wrapped_children(gateway)
    assert gateway.stop() == 0
    assert [pid for pid in pids if is_alive(pid)] == []


def test_sigkill_leaves_no_agent_or_bridge(gateway):
    pids = start_turn_with_wrapped_children(gateway)
    assert all(map(is_alive, pids))
    gateway.kill()
    eventually(lambda: not any(map(is_alive, pids)))


def test_a_send_confirmed_after_sigterm_is_not_repeated(gateway, plain_chat, agent):
    chat = plain_chat
    chat.say("hold on", chat="busy")
    agent.held()
    chat.respond = lambda op: False if op["op"] == "send" else None
    chat.say("hi")
    send = chat.expect_op("send", "echo: hi")
    gateway.process.terminate()
    agent.wait_for(lambda: agent.calls("session/cancel"))  # The shutdown has begun.
    chat.write({"id": send["id"], "ok": True, "msg_id": "1"})
    assert gateway.process.wait(PATIENCE) == 0
    chat.respond = lambda op: None
    gateway.start()
    chat.sync()
    assert chat.texts("42") == []
