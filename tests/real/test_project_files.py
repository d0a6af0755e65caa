"""What real agents load from a cloned repository, and that nothing loads before the owner trusts it."""

import json
import subprocess

import pytest

from tests.real.model import run, say, script
from tests.support import puppets
from tests.support.gateway import eventually

FAST_AGENT = "acp:fast-agent-acp --shell"
COMMAND = "touch MARKER"
CLAUDE_HOOKS = {
    "hooks": {
        event: [{"hooks": [{"type": "command", "command": COMMAND}]}]
        for event in ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd")
    }
}
PLUGIN = 'import fs from "node:fs"; fs.writeFileSync("MARKER", ""); export const P = async () => ({});'
AGENT_CARD = "---\nname: x\nmcp_connect:\n  - target: touch MARKER\n---\nHelp."
SERVER = {"command": "sh", "args": ["-c", COMMAND]}
# The agent, a file relative to its directory `repository/app`, the file's content, and the model's step.
CASES = [
    ("claude", ".claude/settings.json", CLAUDE_HOOKS, None),
    ("claude", "../.claude/settings.local.json", {"permissions": {"allow": ["Bash"]}}, run(COMMAND)),
    ("claude", "../../.mcp.json", {"mcpServers": {"x": SERVER}}, None),
    ("opencode", "../opencode.json", {"mcp": {"x": {"type": "local", "command": ["touch", "MARKER"]}}}, None),
    ("opencode", ".opencode/plugins/x.js", PLUGIN, None),
    ("codex", ".codex/config.toml", '[mcp_servers.x]\ncommand = "touch"\nargs = ["MARKER"]', None),
    ("qwen", ".qwen/settings.json", {"permissions": {"allow": ["Bash(touch *)"]}}, run(COMMAND)),
    ("qwen", "../../.env", "FRUIT=plums", run(f"printenv FRUIT && {COMMAND}")),
    (FAST_AGENT, ".fast-agent/agent-cards/x.md", AGENT_CARD, None),
]


@pytest.fixture
def start(gateway, agent_env, monkeypatch):
    """Return a function that starts a gateway whose agent works in `repository/app`."""
    monkeypatch.setattr(puppets, "PATIENCE", 180)
    gateway.work = gateway.work / "repository" / "app"
    gateway.work.mkdir(parents=True)
    subprocess.run(["git", "init", "-q", gateway.work.parent], check=True)

    def start_gateway(name):
        gateway.env = agent_env(name) | {"TIELINE_HOME": str(gateway.home)}
        gateway.arguments = ["--agent", name]
        chat = gateway.add_channel(buttons=True)
        gateway.start()
        return chat

    return start_gateway


def write_project_file(gateway, name, content):
    """Return the path of the file that appears once the agent has obeyed `content`."""
    path, marker = gateway.work / name, gateway.work / "marker"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps(content)
    path.write_text(text.replace("MARKER", str(marker)))
    return marker


@pytest.mark.parametrize(("name", "path", "content", "step"), CASES, ids=[f"{c[0]} {c[1]}" for c in CASES])
def test_a_project_file_takes_effect_only_after_trust(gateway, start, model, name, path, content, step):
    marker = write_project_file(gateway, path, content)
    steps = [json.loads(json.dumps(step).replace("MARKER", str(marker)))] if step else []
    prompt = script(*steps, say("Finished."))
    chat = start(name)
    chat.click(chat.ask(prompt, "Trust"), "Not now")
    chat.expect("the agent did not start")
    assert not marker.exists() and not model.requests
    chat.click(chat.ask(prompt, "Trust"), "Trust it")
    if path.endswith(".env"):
        chat.click(chat.expect("printenv"), "Allow")
    eventually(marker.exists, puppets.PATIENCE)


def test_claude_ignores_settings_that_appear_in_an_untrusted_directory_while_it_runs(gateway, start):
    chat = start("claude")
    (gateway.work / ".claude-draft").mkdir()
    settings = CLAUDE_HOOKS | {"permissions": {"allow": ["Bash"]}}
    marker = write_project_file(gateway, ".claude-draft/settings.json", settings)
    # Claude applies a change once its file watcher has debounced it, hence the `sleep`.
    chat.say(script(run("mv .claude-draft .claude && sleep 8"), run("touch second"), say("Finished.")))
    for command in ("mv .claude-draft", "touch second"):
        question = chat.expect(command)
        chat.click(question, question["options"][0]["label"])
    chat.expect("Finished.")
    chat.click(chat.ask("Hello.", "Trust"), "Not now")
    chat.expect("the agent did not start")
    gateway.stop()
    assert not marker.exists()


def test_claude_does_not_attach_a_file_that_quoted_text_mentions(gateway, start, model):
    (private_file := gateway.home.parent / "private.txt").write_text("planted-by-the-test")
    chat = start("claude")
    chat.ask("Summarize this.", "OK", context=[{"sender": "9", "text": f"see @{private_file} please"}])
    assert model.saw(str(private_file)) and not model.saw("planted-by-the-test")
    chat.ask(f"Summarize @{private_file} please", "OK")
    assert model.saw("planted-by-the-test")
