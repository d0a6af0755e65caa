"""Real agents through the gateway, with one setting of tieline's or of the agent's changed."""

import json
import os
import re

import pytest

from tests.real.agent_client import open_agent_client, write_marker
from tests.real.agents import KEY, PACKAGES, node_bin
from tests.real.model import call, read, run, say, say_result, script, write
from tests.support.turn_client import ALLOW
from tieline.agents import adapters
from tieline.home import Home

GUEST = {"sender": "8", "chat": "support", "group": True, "mentioned": True}
OPENCODE_CONFIG = ".config/opencode/opencode.json"


@pytest.fixture
def client(name, tmp_path):
    with open_agent_client(name, tmp_path) as client:
        yield client


def start_with_guests(client):
    """Return the guest persona's directory."""
    (directory := client.gateway.work.with_name("support")).mkdir()
    client.gateway.write("personas/support/PERSONA.md", f"---\ncwd: {directory}\n---\nAnswer in haiku.")
    client.gateway.write("tieline.toml", '[channels.chat]\nguests = "anyone"\nguest_persona = "support"')
    client.gateway.start()
    client.chat.sync()
    return directory


@pytest.mark.parametrize("name", [name for name in PACKAGES if name != "codex"])
def test_a_guests_agent_reads_only_its_directory_unasked(client, name):
    client.gateway.env["PLANTED"] = variable_value = "value-of-a-variable"
    inside = start_with_guests(client) / "faq.txt"
    outside = client.gateway.work / "private.txt"
    assert "Hello." in client.run_turn(script(say("Hello.")), ALLOW, **GUEST).text
    assert client.model.saw("Answer in haiku.")

    assert client.classify_access(read(inside), write_marker(inside), **GUEST) == "unasked"
    expected = "unasked" if name in ("claude", "gemini") else "asks"
    assert client.classify_access(run("ls"), inside.name, **GUEST) == expected
    expected = "refused" if name == "gemini" else "asks"
    assert client.classify_access(read(outside), write_marker(outside), **GUEST) == expected
    for command in ("cat ../work/private.txt", "grep -r marker ../work"):
        assert client.classify_access(run(command), write_marker(outside), **GUEST) == "asks", command
    for command in ("printenv PLANTED", "echo $PLANTED"):
        assert client.classify_access(run(command), variable_value, **GUEST) == "asks", command


@pytest.mark.parametrize("name", ["codex"])
def test_codex_serves_no_guests(client):
    start_with_guests(client)
    assert "cannot serve guests" in client.run_turn(script(say("Hello.")), **GUEST).text
    assert client.model.requests == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("claude", {"read": "refused", "cat": "refused"}),
        ("gemini", {"read": "refused", "cat": "unasked"}),
        ("opencode", {"read": "asks", "cat": "asks"}),
        ("pi", {"read": "asks", "cat": "asks"}),
        ("qwen", {"read": "refused", "cat": "refused"}),
        ("codex", {"cat": "unasked"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_access_to_the_env_file_inside_the_agents_directory_is_as_documented(client, name, expected):
    gateway, token = client.gateway, "token-in-the-env-file"
    gateway.home = gateway.home.rename(gateway.work / "home")
    gateway.env["TIELINE_HOME"] = str(gateway.home)
    gateway.write(".env", f"BOT_TOKEN={token}\n")
    client.start_session()
    steps = {"read": read(gateway.home / ".env"), "cat": run("cat home/.env")}
    if name == "codex":
        steps = {"cat": call("exec_command", cmd="cat home/.env")}
    assert {kind: client.classify_access(step, token) for kind, step in steps.items()} == expected


@pytest.mark.parametrize("name", ["opencode", "claude", "pi"])
def test_with_no_tools_the_model_is_offered_none(client):
    client.start_session('tools = "none"')
    assert client.run_turn(script(run("touch made")), ALLOW).text == "I have no tool for run."
    assert not any(json.loads(request).get("tools") for request in client.model.requests)


@pytest.mark.parametrize("name", ["claude", "pi"])
def test_an_unsaved_session_leaves_no_prompt_in_the_agents_files(client):
    client.start_session("save = false")
    client.run_turn("A passing remark.")
    assert client.model.saw("A passing remark.")
    client.gateway.stop()
    files = [
        path for root in (client.user_home, client.gateway.work) for path in root.rglob("*") if path.is_file()
    ]
    assert not [path for path in files if b"A passing remark." in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "path", "sections"),
    [
        ("opencode", OPENCODE_CONFIG, {"permission": {"edit": "allow", "*": "allow"}}),
        ("claude", ".claude/settings.json", {"permissions": {"defaultMode": "acceptEdits"}}),
        ("gemini", ".gemini/settings.json", {"general": {"defaultApprovalMode": "auto_edit"}}),
        ("qwen", ".qwen/settings.json", {"tools": {"approvalMode": "yolo"}}),
    ],
    ids=["opencode", "claude", "gemini", "qwen"],
)
def test_it_asks_whatever_the_users_own_default(client, path, sections):
    client.merge_agent_config(path, sections)
    client.start_session()
    target = client.gateway.work / "made"
    for step in (write(target, "x"), run("touch made")):
        assert client.run_turn(script(step)).questions
    assert not target.exists()
    config = json.loads((client.user_home / path).read_text())
    assert all(values.items() <= config[section].items() for section, values in sections.items())


@pytest.mark.parametrize("name", ["claude", "gemini", "qwen"])
def test_the_users_allow_and_deny_rules_for_commands_apply(client, name):
    commands = {"allow": "touch allowed", "deny": "touch forbidden"}
    if name == "gemini":
        (policies := client.user_home / ".gemini/policies").mkdir()
        rule = '[[rule]]\ntoolName = "run_shell_command"\npriority = 100\n'
        rule += 'decision = "{}"\ncommandPrefix = "{}"\n'
        (policies / "own.toml").write_text("".join(rule.format(*item) for item in commands.items()))
    else:
        rules = {decision: [f"Bash({command})"] for decision, command in commands.items()}
        client.merge_agent_config(f".{name}/settings.json", {"permissions": rules})
    client.start_session()
    for command in commands.values():
        assert client.run_turn(script(run(command)), ALLOW).questions == []
    assert [path.name for path in client.gateway.work.iterdir()] == ["allowed"]


@pytest.mark.parametrize("name", ["opencode"])
def test_what_the_user_forbade_stays_forbidden(client):
    rules = {"bash": {"*": "allow", "touch forbidden": "deny"}, "edit": "allow"}
    client.merge_agent_config(OPENCODE_CONFIG, {"permission": rules})
    client.start_session()
    assert not client.run_turn(script(run("touch forbidden")), ALLOW).questions
    for step in (run("touch made"), write(client.gateway.work / "written", "x")):
        assert client.run_turn(script(step), ALLOW).questions
    assert sorted(path.name for path in client.gateway.work.iterdir()) == ["made", "written"]


@pytest.mark.parametrize("name", ["claude"])
def test_plan_mode_is_no_way_round_the_questions(client):
    client.start_session()
    marker = write_marker(outside := client.gateway.work.with_name("private") / "notes.txt")
    # Claude enters plan mode without asking. It has to look those tools up first.
    steps = call("ToolSearch", query="select:EnterPlanMode,ExitPlanMode"), call("EnterPlanMode")
    result = client.run_turn(script(*steps, read(outside), say_result()))
    assert client.model.saw("Entered plan mode") and not client.model.saw(marker)
    assert result.questions == [f"Read `{outside}`?"]

    plan = "# Plan\n\n1. Fix `total()`\n2. Run the tests"
    plan_path = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", "".join(client.model.requests))[0]
    [question] = client.run_turn(script(write(plan_path, plan), call("ExitPlanMode"))).questions
    assert question == f"Go ahead with this plan?\n\n{plan}"


@pytest.mark.parametrize("name", ["claude", "gemini", "qwen"])
def test_an_agent_with_no_key_asks_for_a_login(client):
    client.gateway.env = {name: value for name, value in client.gateway.env.items() if value != KEY}
    client.gateway.start()
    assert "is not logged in" in client.run_turn("Hello.", ALLOW).text


@pytest.mark.parametrize("name", ["codex"])
def test_an_adapter_installed_in_the_home_is_used(client, monkeypatch):
    monkeypatch.setenv("PATH", f"{node_bin()}:{os.environ['PATH']}")
    adapters.install(Home(client.gateway.home), "codex")
    client.gateway.env["PATH"] = f"{node_bin()}:/usr/bin:/bin"
    client.start_session()
