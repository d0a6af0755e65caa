"""The presets and the other programs of docs/agents.md, through the gateway, with fakes on the PATH."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

import tests.fakes.agents.rig as fake_agents
from tests.support.turn_client import ALLOW, TurnClient

COMMANDS = {
    "claude": "claude-agent-acp",
    "codex": "codex-acp",
    "gemini": "gemini --acp",
    "opencode": "opencode acp",
    "qwen": "qwen --acp",
    "pi": "pi --mode rpc",
    "e": "e rpc",
}
ASKING_MODES = {"claude": "default", "codex": "read-only", "gemini": "default", "qwen": "default"}


class FakeAgentClient(TurnClient):
    def __init__(self, gateway, root):
        super().__init__(gateway)
        self.bin_directory, self.state_directory = root / "bin", root / "stage"
        self.bin_directory.mkdir()
        self.state_directory.mkdir()
        gateway.env |= {"PATH": str(self.bin_directory), "STAGE": str(self.state_directory)}

    def install_fake(self, program, driver):
        """Put the fake of `driver` on the PATH as `program`. It appends its command line to `launches`."""
        script = Path(fake_agents.__file__).with_name(f"{driver}_agent.py")
        path = self.bin_directory / program
        fake_command = shlex.join([sys.executable, "-S", str(script)])
        path.write_text(f'#!/bin/sh\necho {program} "$@" >> "$STAGE/launches"\nexec {fake_command} "$@"\n')
        path.chmod(0o755)

    def install_preset(self, name):
        self.install_fake(COMMANDS[name].split()[0], name if name in ("pi", "e") else "acp")

    def start_gateway(self, agent, settings=""):
        if agent in COMMANDS:
            self.install_preset(agent)
        self.gateway.arguments = ["--agent", agent] if agent else []
        self.gateway.write("tieline.toml", settings)
        self.gateway.start()

    def set_quirks(self, **quirks):
        (self.state_directory / "quirks.json").write_text(json.dumps(quirks))

    def list_launches(self):
        path = self.state_directory / "launches"
        return path.read_text().splitlines() if path.exists() else []

    def list_requests(self, method):
        path = self.state_directory / "heard.jsonl"
        requests = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [
            each.get("params", each) for each in requests if each.get("method", each.get("type")) == method
        ]


@pytest.fixture
def client(gateway, tmp_path):
    return FakeAgentClient(gateway, tmp_path)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "e"])
def test_the_default_agent_is_the_first_installed_preset_and_runs_its_documented_command(client, name):
    names = list(COMMANDS)
    for installed in names[names.index(name) :]:
        client.install_preset(installed)
    client.start_gateway(None)
    assert client.run_turn("Hello.", ALLOW).text.endswith("Hello.")
    [launch] = client.list_launches()
    assert f"{launch} ".startswith(f"{COMMANDS[name]} ")


def test_an_agent_that_never_asks_is_not_the_default(client):
    client.install_preset("e")
    client.start_gateway(None)
    assert "No coding agent is installed" in client.run_turn("Hello.", ALLOW).text
    assert client.list_launches() == []


@pytest.mark.parametrize(("name", "mode"), ASKING_MODES.items())
def test_the_asking_mode_is_set_on_open_and_on_resume_or_the_agent_is_not_used(gateway, client, name, mode):
    client.start_gateway(name)
    client.run_turn("First.", ALLOW)
    gateway.restart()
    client.run_turn("Second.")
    assert len(client.list_requests("session/load")) == 1
    assert [request["modeId"] for request in client.list_requests("session/set_mode")] == [mode, mode]

    client.set_quirks(refuses={"session/set_mode": {"code": -32602, "message": "Unknown mode"}})
    assert "so it was not used" in client.run_turn("Third.", chat="43").text
    assert len(client.list_requests("session/prompt")) == 2


def test_pi_is_not_used_without_the_extension(client):
    client.set_quirks(commands=[])
    client.start_gateway("pi")
    assert "did not load the extension" in client.run_turn("Hello.", ALLOW).text
    assert client.list_requests("prompt") == []


@pytest.mark.parametrize(
    ("setting", "names"),
    [
        ('tools = "none"', ["codex", "gemini", "qwen", "shell"]),
        ("save = false", ["codex", "gemini", "opencode", "qwen"]),
    ],
    ids=["tools", "save"],
)
def test_an_agent_is_refused_under_a_setting_that_it_cannot_honour(client, setting, names):
    for name in COMMANDS:
        client.install_preset(name)
    client.start_gateway("claude", setting)
    for name in names:
        client.run_turn(f"/agent {name}")
        assert f"cannot honour `{setting}`" in client.run_turn("true", ALLOW).text, name
    assert client.list_launches() == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [("", ("all", True)), ('tools = "none"', ("none", True)), ("save = false", ("all", False))],
    ids=["default", "tools", "save"],
)
def test_e_receives_the_tools_and_save_settings(client, settings, expected):
    client.start_gateway("e", settings)
    assert client.run_turn("Hello.", ALLOW).text.endswith("Hello.")
    [request] = client.list_requests("session.create")
    assert (request["tool_mode"], request["save"]) == expected


def test_e_never_asks_steers_natively_and_compacts(client):
    client.start_gateway("e")
    client.run_turn("Hello.", ALLOW)
    assert client.list_launches() == ["e rpc"]
    result = client.run_turn(json.dumps([["tool", "rm -r build"], ["say", "Removed."]]))
    assert (result.text, result.questions) == ("Removed.", [])
    assert "without asking" in client.run_turn("/mode").text

    message = client.start_turn(json.dumps([["say", "Waiting. "], ["await_steering"]]))
    client.chat.wait_for(lambda: any(op.get("text", "").startswith("Waiting.") for op in client.chat.heard))
    assert client.run_turn("/steer Turn left.").state == "merged"
    assert "Waiting. Turn left." in client.finish_turn(message).text

    assert client.run_turn("/compact the tests").state == "done"
    assert [request["focus"] for request in client.list_requests("session.compact")] == ["the tests"]


@pytest.mark.parametrize("settings", ["", "save = false"], ids=["default", "save"])
def test_the_shell_asks_before_every_command(gateway, client, settings):
    client.start_gateway("shell", settings)
    marker = gateway.work / "marker"
    assert "> marker" in client.run_turn("echo x > marker").questions[0]
    assert not marker.exists()
    for _ in range(2):
        assert len(client.run_turn("echo x >> marker", ALLOW).questions) == 1
    assert marker.read_text() == "x\nx\n"


def test_the_shell_shows_both_ends_of_long_output_and_the_exit_status(gateway, client):
    gateway.env["PATH"] = os.defpath
    client.start_gateway("shell")
    client.run_turn("seq 100000; exit 3", ALLOW)
    [(answer,)] = gateway.query("SELECT answer FROM inbox WHERE state = 'done'")
    assert answer.startswith("```\n1\n2\n") and answer.endswith("\n100000\n```\n\nExit status 3.")
    assert "576,895 bytes left out" in answer


def test_the_shell_is_steered_by_a_new_turn_and_cannot_compact(client):
    client.start_gateway("shell")
    message = client.start_turn("echo first")
    client.chat.expect("echo first")
    assert "second" in client.run_turn("/steer echo second", ALLOW).text
    assert client.get_final_state(message) == "stopped"
    assert "cannot compact" in client.run_turn("/compact").text


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("acp:other --flag 'two words'", "other --flag two words"),
        ("pi:other --offline", "other --offline --mode rpc --extension"),
        ("e:other", "other rpc"),
    ],
    ids=["acp", "pi", "e"],
)
def test_a_driver_runs_a_program_under_another_name(client, agent, expected):
    client.install_fake("other", agent.partition(":")[0])
    client.start_gateway(agent)
    assert client.run_turn("Hello.", ALLOW).text.endswith("Hello.")
    [launch] = client.list_launches()
    assert launch.startswith(expected)


@pytest.mark.parametrize(
    ("agent", "process_count"),
    [
        *((name, 1) for name in ("gemini", "qwen", "acp:other")),
        *((name, 2) for name in ("claude", "codex", "opencode", "pi", "e")),
    ],
)
def test_two_conversations_share_a_process_only_where_documented(client, agent, process_count):
    client.install_fake("other", "acp")
    client.start_gateway(agent)
    for chat_id in ("42", "43", "42"):
        assert client.run_turn("Hello.", ALLOW, chat=chat_id).text.endswith("Hello.")
    assert len(client.list_launches()) == process_count


def test_two_conversations_share_the_shell_agents_process(client):
    client.start_gateway("shell")
    first, second = (client.run_turn("echo pid $PPID", ALLOW, chat=chat_id).text for chat_id in ("42", "43"))
    assert re.search(r"pid \d+", first) and first == second


def test_an_acp_program_must_speak_version_1(client):
    client.install_fake("other", "acp")
    client.set_quirks(version=2)
    client.start_gateway("acp:other")
    assert "needs version 1" in client.run_turn("Hello.").text
    assert client.list_requests("session/prompt") == []


def test_a_cmd_program_runs_once_per_turn_with_no_shell_in_the_agents_directory(gateway, client, tmp_path):
    (project := tmp_path / "project").mkdir()
    (gateway.work / "report.py").write_text(
        "import json, os, sys\n"
        "with open('runs.jsonl', 'a') as runs:\n"
        "    print(json.dumps([sys.argv[1:], sys.stdin.read()]), file=runs)\n"
        "print('Answered.')\n"
    )
    client.start_gateway(f"cmd:{sys.executable} report.py 'two words' $HOME ;", f'cwd = "{project}"')
    prompts = ["First $(echo prompt)", "Second"]
    for prompt in prompts:
        result = client.run_turn(prompt)
        assert (result.text.strip(), result.questions) == ("Answered.", [])
    runs = [json.loads(line) for line in (project / "runs.jsonl").read_text().splitlines()]
    assert runs == [[["two words", "$HOME", ";"], f"{prompt}\n"] for prompt in prompts]


def test_a_cmd_programs_output_is_cut_at_4_mib(gateway, client):
    gateway.env["PATH"] = os.defpath
    client.start_gateway(f"cmd:yes {'y' * 1000}")
    client.run_turn("Hello.")
    [(answer,)] = gateway.query("SELECT answer FROM inbox")
    assert "reached its limit" in answer and round(len(answer) / 2**20) == 4


def test_a_failing_cmd_program_is_reported_with_the_end_of_stderr(client):
    client.install_fake("other", "cmd")
    client.start_gateway("cmd:other")
    result = client.run_turn(json.dumps([["die", "No space left"]]))
    assert result.state == "failed"
    assert "status 3" in result.text and "No space left" in result.text
