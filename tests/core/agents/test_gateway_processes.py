"""The table "Processes and sessions" of docs/agents.md, through the gateway, with the default timeouts."""

import os
import signal

import pytest

from tests.support.gateway import eventually, is_alive
from tests.support.turn_client import TurnClient

_SITECUSTOMIZE = """
import pathlib, time
real, offset = time.monotonic, pathlib.Path(__file__).with_name("offset")
time.monotonic = lambda: real() + float(offset.read_text())
"""
_INTERNAL_ERROR = {"error": {"code": -32603, "message": "The database is locked"}}


@pytest.fixture
def client(gateway):
    return TurnClient(gateway)


@pytest.fixture
def advance_clock(gateway, client, tmp_path):
    """A function that moves the gateway's monotonic clock forward, and returns once due timers have run."""
    (directory := tmp_path / "monotonic").mkdir()
    (directory / "sitecustomize.py").write_text(_SITECUSTOMIZE)
    (directory / "offset").write_text("0")
    gateway.env["PYTHONPATH"] = str(directory)

    def advance_clock(seconds):
        client.chat.sync("clock")
        gateway.wait_until_delivered()
        (directory / "next").write_text(str(float((directory / "offset").read_text()) + seconds))
        (directory / "next").replace(directory / "offset")
        client.chat.sync("clock")

    return advance_clock


def ignore_method(agent, method):
    """Make the puppet ignore every request for `method`, until `del agent.hear`."""
    hear = agent.hear
    agent.hear = lambda line, connection: line.get("method") == method or hear(line, connection)


def get_pid(agent, index):
    return agent.launches[index]["pid"]


def start_with_personas(gateway, names, process_limit):
    """Each chat in `names` gets a persona of that name, and so a process of its own."""
    for name in names:
        gateway.write(f"personas/{name}/PERSONA.md", "Be brief.")
    chats = ", ".join(f'{name} = "{name}"' for name in names)
    limits = f"[limits]\nprocesses = {process_limit}"
    gateway.write("tieline.toml", f"[channels.chat]\nchats = {{ {chats} }}\n{limits}")
    gateway.start()


def test_an_idle_process_is_closed_and_its_session_resumes_with_no_replay(
    gateway, client, agent, advance_clock
):
    gateway.start()
    client.run_turn("first")
    advance_clock(13 * 60)
    assert client.run_turn("second").text == "echo: second"
    assert len(agent.launches) == 1 and not agent.calls("session/load")

    advance_clock(15 * 60)
    eventually(lambda: not is_alive(get_pid(agent, 0)))

    def replay_history(line):
        if line["method"] == "session/load":
            update = {
                "sessionUpdate": "agent_message_chunk",
                "content": {"type": "text", "text": "Replayed."},
            }
            params = {"sessionId": line["params"]["sessionId"], "update": update}
            agent.write({"jsonrpc": "2.0", "method": "session/update", "params": params})

    agent.respond = replay_history
    assert client.run_turn("third").text == "echo: third"
    assert len(agent.calls("session/load")) == 1 and len({turn.session for turn in agent.turns}) == 1
    assert "Replayed." not in str(client.chat.heard)


def test_an_idle_session_is_closed_while_its_process_serves_another(gateway, client, agent, advance_clock):
    agent.capabilities["sessionCapabilities"] = {"close": {}}
    gateway.start()
    client.run_turn("first")
    client.start_turn("hold on", chat="43")
    agent.held()
    advance_clock(15 * 60)
    assert agent.wait_for(lambda: agent.calls("session/close")) == [{"sessionId": agent.turns[0].session}]
    client.chat.ask("second", "echo: second")
    assert agent.turns[-1].session == agent.turns[0].session and len(agent.launches) == 1


def test_at_the_process_limit_the_longest_idle_process_stops(gateway, client, agent):
    start_with_personas(gateway, ["a", "b", "c"], process_limit=2)
    for name in ("a", "b", "a", "c"):
        assert client.run_turn("hello", chat=name).state == "done"
    assert [is_alive(launch["pid"]) for launch in agent.launches] == [True, False, True]


def test_at_the_process_limit_with_none_idle_turns_wait_in_order(gateway, client, agent):
    start_with_personas(gateway, ["a", "b", "c", "d"], process_limit=1)
    client.start_turn("hold a", chat="a")
    turn = agent.held()
    for name in ("b", "c", "d"):
        client.start_turn(f"hold {name}", chat=name)
        client.chat.sync(name)
    for name in ("b", "c", "d"):
        turn.end("Done.")
        turn = agent.held()
        assert turn.text.endswith(f"hold {name}")
        assert sum(is_alive(launch["pid"]) for launch in agent.launches) == 1


@pytest.mark.parametrize("awaited", ["person", "agent"])
def test_a_process_whose_turns_all_wait_does_not_count(gateway, client, agent, awaited):
    start_with_personas(gateway, ["a", "b"], process_limit=1)
    client.start_turn("hold on", chat="a")
    turn = agent.held()
    if awaited == "person":
        turn.request_permission()
        client.chat.expect("rm -rf build")
        client.chat.ask("hello", "hello", chat="b")
    else:
        assert "hello" in gateway.call("ask", turn, address="@b", text="hello")().text
    assert is_alive(get_pid(agent, 0)) and not turn.ended


def test_a_failing_resume_is_retried_then_reported_and_the_history_is_kept(gateway, client, agent):
    gateway.start()
    client.run_turn("first")
    gateway.restart()
    agent.respond = lambda line: _INTERNAL_ERROR if line["method"] == "session/load" else None
    result = client.run_turn("second")
    assert result.state == "failed" and "The database is locked" in result.text

    responses = iter([_INTERNAL_ERROR, None])
    agent.respond = lambda line: next(responses) if line["method"] == "session/load" else None
    assert client.run_turn("third").text == "echo: third"
    assert len(agent.calls("session/new")) == 1 and agent.turns[1].session == agent.turns[0].session


def test_an_agent_that_ignores_stop_is_killed_and_its_other_turns_recover(gateway, client, agent):
    ignore_method(agent, "session/cancel")
    gateway.start()
    stopped = client.start_turn("hold first")
    agent.held()
    client.start_turn("hold second", chat="43")
    agent.held()
    client.start_turn("hold third", chat="44")
    agent.held().tool("make deploy")
    eventually(lambda: gateway.query("SELECT 1 FROM inbox WHERE acted"))

    client.chat.say("/stop")
    agent.wait_for(lambda: agent.calls("session/cancel"))
    assert client.finish_turn(stopped).state == "stopped"
    assert not is_alive(get_pid(agent, 0))
    assert "ignored a request to stop" in client.chat.expect("again", "43")["text"]
    assert agent.held().text == "hold second"
    assert client.chat.expect("not run again", "44")["options"]
    assert len(agent.turns) == 4


@pytest.mark.parametrize("method", ["initialize", "session/new", "session/prompt"])
def test_a_turn_whose_agent_is_killed_from_outside_runs_again(gateway, client, agent, method):
    ignore_method(agent, method)
    gateway.start()
    message = client.start_turn("hello")
    agent.wait_for(lambda: agent.calls(method))
    with agent.changed:
        del agent.hear
    os.kill(get_pid(agent, 0), signal.SIGKILL)
    result = client.finish_turn(message)
    assert result.state == "done" and "again" in result.text and result.text.endswith("echo: hello")


@pytest.mark.parametrize("method", ["initialize", "session/new"])
def test_an_agent_that_takes_90_seconds_to_start_is_stopped_and_its_output_shown(
    gateway, client, agent, advance_clock, method
):
    ignore_method(agent, method)
    gateway.start()
    message = client.start_turn("hello")
    agent.wait_for(lambda: agent.calls(method))
    agent.write(b"Waiting for the keyring\n")
    # The response to this request shows that the gateway has read the line before it.
    agent.write({"jsonrpc": "2.0", "id": "probe", "method": "unknown"})
    agent.wait_for(lambda: any(line.get("id") == "probe" for line in agent.heard))
    advance_clock(30)
    assert client.get_final_state(message) is None

    advance_clock(60)
    result = client.finish_turn(message)
    assert result.state == "failed"
    assert "90 seconds" in result.text and "Waiting for the keyring" in result.text
    eventually(lambda: not is_alive(get_pid(agent, 0)))
