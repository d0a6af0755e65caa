import pytest

from tieline.agents import adapters, presets
from tieline.agents.traits import Setting
from tieline.errors import Problem
from tieline.home import Home


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a program on an otherwise empty PATH."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, script=""):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        ("cluade", "Did you mean `claude`"),
        ("claude-code", "Did you mean `claude`"),
        ("python3 agent.py", "DRIVER:COMMAND"),
        ("http://localhost", "DRIVER:COMMAND"),
        ("acp:", "needs a command"),
        ("cmd:echo 'a", "no closing quotation"),
    ],
)
def test_a_wrong_name_is_explained(agent, complaint):
    with pytest.raises(Problem, match=complaint):
        presets.resolve(agent)


def test_commands_are_read_as_typed():
    assert presets.resolve(" Claude ").name == "claude"
    assert presets.resolve("acp: python3 'my agent.py'").command == ("python3", "my agent.py")
    assert presets.resolve("pi:/opt/pi").command == presets.resolve("pi:/opt/pi --mode rpc").command
    assert not presets.resolve("cmd:cat").rerunnable


def test_a_resume_hint_is_safe_to_paste():
    assert presets.resolve("pi").resume_hint("/a b") == "pi --session '/a b'"
    assert presets.resolve("shell").resume_hint("a") is None


def test_the_default_is_the_best_installed_agent_that_asks(home, install):
    install("e")
    assert (presets.installed(home), presets.default(home)) == (["e"], None)
    install("pi")
    install("gemini")
    assert (presets.installed(home), presets.default(home)) == (["gemini", "pi", "e"], "gemini")


def test_an_adapter_is_installed_under_the_home(home, install):
    install("claude")
    assert (adapters.missing(home), presets.installed(home)) == (["claude"], [])
    with pytest.raises(Problem, match="npm, which is missing"):
        adapters.install(home, "claude")
    install("npm", "echo No network >&2; exit 1")
    with pytest.raises(Problem, match="No network"):
        adapters.install(home, "claude")
    install("npm", "mkdir -p node_modules/.bin; cp $0 node_modules/.bin/claude-agent-acp")
    adapters.install(home, "claude")
    assert (adapters.missing(home), presets.installed(home)) == ([], ["claude"])


def test_a_setting_adds_to_the_users_own_json():
    setting = Setting(json_env={"CONFIG": {"plugin": ["ours"], "edit": "ask"}})
    env = {"CONFIG": '{"plugin": ["theirs"], "model": "m"}'}
    setting.apply_to(env)
    assert env == {"CONFIG": '{"plugin": ["theirs", "ours"], "model": "m", "edit": "ask"}'}
    with pytest.raises(Problem, match="CONFIG must be a JSON object"):
        setting.apply_to({"CONFIG": "// mine"})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sh", True),
        ("/bin/bash -euo pipefail", True),
        ("docker exec -i app python3.15 -", True),
        ("sh -c cat", False),
        ("python3 agent.py", False),
        ("llm -m small", False),
    ],
)
def test_a_cmd_interpreter_without_a_script_executes_its_prompt(command, expected):
    assert presets.resolve(f"cmd:{command}").executes_prompt == expected
