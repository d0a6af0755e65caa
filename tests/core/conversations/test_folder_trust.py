import json

import pytest

from tests.fakes.agents.presets import install_as_preset
from tests.fakes.agents.rig import fake


def test_an_agents_trust_in_a_folder_is_asked_once_listed_and_withdrawn(gateway, tmp_path):
    gateway.arguments, gateway.env["STAGE"] = ["--agent", fake("pi")], str(tmp_path)
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.click(chat.ask("First", "Trust"), "Trust it")
    chat.expect("First")
    chat.ask("Second", "Second")
    assert json.loads(gateway.run("trust", "--json").stdout) == [str(gateway.work)]
    assert "(an agent's settings and extensions)" in gateway.run("trust").stdout

    gateway.run("trust", ".", "--remove")
    assert "No folder is trusted" in gateway.run("trust").stdout
    assert "is not trusted" in gateway.run("trust", ".", "--remove", check=False).stderr
    chat.click(chat.ask("Third", "Trust"), "Not now")
    chat.expect("the agent did not start")
    assert "Third" not in (tmp_path / "heard.jsonl").read_text()


def start_gateway(gateway, preset):
    """Start a gateway on which the fake agent is the program of `preset`."""
    install_as_preset(gateway, preset)
    gateway.arguments = ["--agent", preset]
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    return chat


def create_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.mark.parametrize(
    ("preset", "path", "listed_name"),
    [
        ("claude", ".claude/settings.json", ".claude"),
        ("claude", "../.mcp.json", "../.mcp.json"),
        ("codex", ".codex/config.toml", ".codex"),
        ("opencode", "opencode.jsonc", "opencode.jsonc"),
        ("opencode", "../.opencode/plugins/x.js", "../.opencode"),
        ("qwen", ".qwen/settings.json", ".qwen"),
        ("qwen", ".env", ".env"),
    ],
)
def test_project_files_need_trust_before_the_agent_starts(gateway, agent, preset, path, listed_name):
    create_file(gateway.work / path)
    chat = start_gateway(gateway, preset)
    chat.click(chat.ask("First", f"It would load `{listed_name}`"), "Not now")
    chat.expect("the agent did not start")
    assert not agent.launches
    chat.click(chat.ask("Second", "Trust"), "Trust it")
    chat.expect("echo: Second")
    chat.ask("Third", "echo: Third")
    gateway.run("trust", ".", "--remove")
    chat.ask("Fourth", "Trust")


def test_the_users_own_configuration_and_other_agents_files_need_no_trust(gateway):
    gateway.env["HOME"] = str(gateway.work.parent)
    create_file(gateway.work.parent / ".claude/settings.json")
    create_file(gateway.work / "opencode.json")
    start_gateway(gateway, "claude").ask("First", "echo: First")


def test_files_that_appear_later_need_trust_before_the_next_turn(gateway, agent):
    chat = start_gateway(gateway, "qwen")
    chat.ask("First", "echo: First")
    create_file(gateway.work / ".qwen/settings.json")
    question = chat.ask("Second", "Trust")
    assert agent.prompts == ["First"]
    chat.click(question, "Trust it")
    chat.expect("echo: Second")
    assert agent.turns[0].session == agent.turns[1].session


def test_a_symlinked_directory_has_the_ancestors_of_its_target(gateway, tmp_path):
    create_file(tmp_path / "clone/.mcp.json")
    (tmp_path / "clone/app").mkdir()
    (tmp_path / "link").symlink_to("clone/app")
    gateway.write("tieline.toml", f'cwd = "{tmp_path}/link"')
    start_gateway(gateway, "claude").ask("First", "Trust")


def test_commands_and_doctor_start_no_agent_in_an_untrusted_directory(gateway, agent):
    create_file(gateway.work / ".claude/settings.json")
    gateway.write("tieline.toml", "limits.turns = 1")
    chat = start_gateway(gateway, "claude")
    chat.ask("/sessions", "no sessions")
    chat.ask("/resume abc", "no session")
    chat.click(chat.ask("/model", "Trust"), "Not now")
    chat.expect("the agent did not start")
    assert not agent.launches
    assert "is not trusted" in gateway.run("doctor", "--json").stdout
    [session] = agent.sessions.values()
    assert not session["cwd"].startswith(str(gateway.work))
    chat.click(chat.ask("/model", "Trust"), "Trust it")
    chat.expect("no choice of model")
    chat.ask("First", "echo: First")


def test_a_bookmark_starts_no_agent_in_an_untrusted_directory(gateway, agent):
    chat = start_gateway(gateway, "claude")
    chat.ask("First", "echo: First")
    gateway.run("sessions", "capture", "before")
    chat.ask("/new", "A new session")
    gateway.restart()
    create_file(gateway.work / ".claude/settings.json")
    result = gateway.run("sessions", "resume", "before", check=False)
    assert "is not trusted" in result.stdout + result.stderr
    assert len(agent.launches) == 1


def test_a_process_that_loads_project_files_serves_one_directory(gateway, agent, tmp_path):
    (tmp_path / "other").mkdir()
    chat = start_gateway(gateway, "qwen")
    chat.ask("First", "echo: First")
    chat.ask("Second", "echo: Second", chat="43")
    assert len(agent.launches) == 1
    chat.ask(f"/cwd {tmp_path / 'other'} Third", "echo: Third", chat="43")
    assert len(agent.launches) == 2


def test_a_script_trusts_a_directory_in_advance_without_trusting_a_later_crew(gateway, agent):
    gateway.run("trust", ".")
    create_file(gateway.work / ".claude/settings.json")
    create_file(gateway.work / ".tieline/personas/intruder/PERSONA.md")
    start_gateway(gateway, "claude").ask("First", "echo: First")
    assert "intruder" not in gateway.run("personas", "list").stdout


def test_files_of_a_trusted_ancestor_need_no_second_question(gateway):
    create_file(gateway.work / ".claude/settings.json")
    create_file(gateway.work / "package/README")
    create_file(gateway.work / "vendored/.mcp.json")
    chat = start_gateway(gateway, "claude")
    chat.click(chat.ask("First", "Trust"), "Trust it")
    chat.ask("/cwd package Second", "echo: Second")
    chat.ask("/cwd ../vendored Third", "It would load `.mcp.json`,")


def test_trust_that_is_granted_elsewhere_closes_the_open_questions(gateway):
    create_file(gateway.work / ".claude/settings.json")
    chat = start_gateway(gateway, "claude")
    chat.ask("First", "Trust")
    gateway.run("trust", ".")
    chat.expect("echo: First")
    gateway.run("trust", ".", "--remove")
    chat.ask("Second", "Trust", chat="43")
    chat.click(chat.ask("Third", "Trust"), "Trust it")
    chat.expect("echo: Second")
    chat.expect("echo: Third")
