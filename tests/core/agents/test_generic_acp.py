"""An `acp:` agent without a preset, through the gateway: its mode, `fs/*`, `terminal/*` and guests."""

import json
import shlex

import pytest

from tests.support.gateway import TIELINE, eventually, is_alive
from tests.support.guest_persona import start_and_send_guest_message
from tieline.agents import presets
from tieline.agents.acp.modes import find_asking_mode

LIMITS = "cannot guarantee that this agent asks"


def send_request(turn, method, **params):
    """Send a request as the agent. Return a function that waits for its `result`, or its `error`."""
    agent, request_id = turn._agent, f"request-{next(turn._agent._ids)}"
    turn._write(id=request_id, method=method, params={"sessionId": turn.session, **params})

    def wait_for_response():
        [line] = agent.wait_for(lambda: [line for line in agent.heard if line.get("id") == request_id])
        return line.get("result", line.get("error"))

    return wait_for_response


def wait_for_output(turn, terminal):
    send_request(turn, "terminal/wait_for_exit", **terminal)()
    return send_request(turn, "terminal/output", **terminal)()


@pytest.fixture
def auto_turn(agent, chat):
    chat.ask("/mode auto", "nothing needs approval")
    chat.say("hold")
    return agent.held()


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ({"accept-edits": "Auto-approves file edits only", "ask": "Requires approval for tools"}, "ask"),
        ({"auto": "", "smart_approve": "", "approve": "", "chat": ""}, "approve"),
        ({"yolo": "", "default": ""}, "default"),
        ({"fast": "Runs tools without approval", "careful": "Asks before each tool call"}, "careful"),
        ({"agent": "Full access", "ask": "Ask questions, with no edits"}, None),
        ({"bypass": "Skips permission checks", "dontAsk": "Denies what is not pre-approved"}, None),
    ],
)
def test_the_asking_mode_is_found_by_id_and_description(modes, expected):
    assert find_asking_mode([{"id": key, "description": text} for key, text in modes.items()]) == expected


def test_the_asking_mode_and_option_are_set_on_open_and_after_a_resume(gateway, agent, chat):
    policy = {"id": "approval_policy", "options": [{"value": "never"}, {"value": "untrusted"}]}
    modes = {"currentModeId": "auto", "availableModes": [{"id": "auto"}, {"id": "ask"}]}
    agent.session_fields = {"modes": modes, "configOptions": [policy]}
    chat.ask("first", "echo: first")
    gateway.wait_until_delivered()
    gateway.restart()
    chat.ask("second", "echo: second")
    assert len(agent.calls("session/load")) == 1
    assert [call["modeId"] for call in agent.calls("session/set_mode")] == ["ask", "ask"]
    assert [call["value"] for call in agent.calls("session/set_config_option")] == ["untrusted", "untrusted"]


def test_an_agent_that_rejects_its_asking_mode_is_not_used(agent, chat):
    agent.session_fields = {"modes": {"availableModes": [{"id": "ask"}]}}
    error = {"error": {"code": -32603, "message": "Unknown mode"}}
    agent.respond = lambda line: error if line["method"] == "session/set_mode" else None
    chat.ask("first", "would not go into its `ask` mode")
    assert not agent.turns


@pytest.mark.parametrize(
    ("command", "preset"),
    [
        ("/opt/bin/opencode acp", "opencode"),
        ("qwen --acp --model x", "qwen"),
        ("npx -y @agentclientprotocol/codex-acp@latest", "codex"),
    ],
)
def test_a_presets_program_keeps_its_preset_under_the_acp_prefix(command, preset):
    agent, expected = presets.resolve(f"acp:{command}"), presets.PRESETS[preset]
    assert agent.command == tuple(command.split()) and not agent.is_generic
    for field in ("always", "asking_mode", "for_guests", "project_files"):
        assert getattr(agent, field) == getattr(expected, field)


def test_mode_status_and_doctor_state_the_limits(gateway, chat):
    assert "asks before it changes" not in chat.ask("/mode", LIMITS)["text"]
    chat.ask("/mode edits", LIMITS)
    chat.ask("/status", LIMITS)
    [finding] = (
        each for each in json.loads(gateway.run("doctor", "--json").stdout) if each["subject"] == "agent"
    )
    assert LIMITS in finding["text"] and "lists no asking mode" in finding["text"]
    chat.ask("/agent cmd:cat", "It acts without asking.")
    chat.ask("/status", "**Approvals:** none. It acts without asking.")
    chat.ask("/agent shell", "A new session")
    assert LIMITS not in chat.ask("/status", "**Approvals:** edits")["text"]


def test_doctor_notes_that_it_cannot_be_restricted_for_guests(gateway, agent):
    start_and_send_guest_message(gateway)
    agent.wait_for(lambda: agent.turns)
    output = gateway.run("doctor", "--json", check=False).stdout
    assert "It serves guests. Unless you know that it always asks" in output


def test_a_write_needs_approval(gateway, chat, turn):
    path = gateway.work / "new" / "notes.txt"
    response = send_request(turn, "fs/write_text_file", path=str(path), content="plums\r\n")
    chat.click(chat.expect("+plums"), "Reject")
    assert "did not allow" in response()["message"] and not path.parent.exists()
    response = send_request(turn, "fs/write_text_file", path=str(path), content="pears\r\n")
    chat.click(chat.expect("+pears"), "Allow")
    assert response() == {} and path.read_bytes() == b"pears\r\n"


def test_a_read_needs_approval_only_outside_the_directory(gateway, chat, turn):
    (gateway.work / "notes.txt").write_text("one\ntwo\fthree\nfour\n")
    (gateway.work.parent / "private.txt").write_text("secret")
    (gateway.work / "link").symlink_to("../private.txt")
    response = send_request(turn, "fs/read_text_file", path="notes.txt", line=2, limit=1)
    assert response() == {"content": "two\fthree\n"}
    assert send_request(turn, "fs/read_text_file", path="missing.txt")()["code"] == -32002
    for path in ("../private.txt", "link"):
        response = send_request(turn, "fs/read_text_file", path=path)
        chat.click(chat.expect(f"Read `{path}`?"), "Reject")
        assert "content" not in response()


def test_a_command_needs_approval_which_shows_its_environment(gateway, chat, turn):
    request = {"command": "sh", "args": ["-c", "touch ran; echo $FRUIT >&2; exit 3"]}
    request["env"] = [{"name": "FRUIT", "value": "plums"}]
    response = send_request(turn, "terminal/create", **request)
    question = chat.expect("touch ran; echo $FRUIT")
    assert "plums" in question["text"]
    chat.click(question, "Reject")
    assert "terminalId" not in response() and not (gateway.work / "ran").exists()
    response = send_request(turn, "terminal/create", **request)
    chat.click(chat.expect("touch ran"), "Allow")
    output = wait_for_output(turn, response())
    assert output == {"output": "plums\n", "truncated": False, "exitStatus": {"exitCode": 3, "signal": None}}


def test_the_agents_own_approval_covers_only_the_same_command_once(chat, turn):
    outcome = turn.request_permission("touch approved")
    chat.click(chat.expect("touch approved"), "Allow")
    assert outcome() == "allow"
    request = {"command": "touch", "args": ["approved"]}
    for change in ({"args": ["other"]}, {"cwd": ".."}, {"env": [{"name": "PATH", "value": "."}]}):
        response = send_request(turn, "terminal/create", **request | change)
        chat.click(chat.expect("Run this command?"), "Reject")
        assert "terminalId" not in response()
    assert "terminalId" in send_request(turn, "terminal/create", **request)()
    send_request(turn, "terminal/create", **request)
    chat.expect("touch approved")


def test_the_agents_own_approval_covers_only_the_same_content(gateway, chat, turn):
    diff = {"type": "diff", "path": "notes.txt", "newText": "plums"}
    outcome = turn.request_permission(kind="edit", rawInput={}, content=[diff])
    chat.click(chat.expect("+plums"), "Allow")
    assert outcome() == "allow"
    response = send_request(turn, "fs/write_text_file", path="notes.txt", content="pears")
    chat.click(chat.expect("+pears"), "Reject")
    assert response() and send_request(turn, "fs/write_text_file", path="notes.txt", content="plums")() == {}
    assert (gateway.work / "notes.txt").read_text() == "plums"


def test_nothing_runs_after_the_turn_even_in_auto_mode(gateway, chat, auto_turn):
    auto_turn.end("Finished.")
    chat.expect("Finished.")
    assert "did not allow" in send_request(auto_turn, "terminal/create", command="touch late")()["message"]
    assert not (gateway.work / "late").exists()


def test_output_is_truncated_at_its_start_on_a_character_boundary(auto_turn):
    terminal = send_request(auto_turn, "terminal/create", command="printf ééé", outputByteLimit=5)()
    output = wait_for_output(auto_turn, terminal)
    assert (output["output"], output["truncated"]) == ("éé", True)


@pytest.mark.parametrize("cause", ["terminal/kill", "terminal/release", "/stop", "agent exit"])
def test_a_command_is_killed(agent, chat, auto_turn, cause):
    terminal = send_request(auto_turn, "terminal/create", command="echo $$; exec sleep 600")()
    pid = int(eventually(lambda: send_request(auto_turn, "terminal/output", **terminal)()["output"]))
    assert is_alive(pid)
    if cause == "/stop":
        chat.say(cause)
    elif cause == "agent exit":
        agent.die()
        chat.expect("was not run again")
    else:
        send_request(auto_turn, cause, **terminal)
    eventually(lambda: not is_alive(pid))


def test_a_command_has_the_agents_authority_even_with_an_empty_environment(gateway, auto_turn):
    command = shlex.join(["env", "-i", f"TIELINE_HOME={gateway.home}", TIELINE, "trust"])
    output = wait_for_output(auto_turn, send_request(auto_turn, "terminal/create", command=command)())
    assert "is not for agents" in output["output"]
