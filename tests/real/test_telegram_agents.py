"""The main job, end to end: real opencode and Claude's adapter, the Telegram bridge and the gateway."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.fakes.telegram import FakeTelegram
from tests.real.agent_client import list_child_pids
from tests.real.model import run, say, script, write
from tests.support.gateway import eventually


def get_runtime_versions(pid):
    """The `--version` output of each Python and Node.js that runs process `pid` or a descendant."""
    executable = Path(f"/proc/{pid}/exe").resolve()
    versions = {}
    if executable.name.startswith(("python", "node")):
        versions[pid] = subprocess.check_output([executable, "--version"], text=True)
    for child_pid in list_child_pids(pid):
        versions |= get_runtime_versions(child_pid)
    return versions


@pytest.mark.parametrize("name", ["opencode", "claude"])
def test_a_file_is_written_on_the_owners_word_and_the_session_survives_kill_9(
    gateway, model, agent_env, name
):
    target = gateway.work / "hello.txt"
    with FakeTelegram() as telegram:
        gateway.env = agent_env(name) | telegram.env() | {"TIELINE_HOME": str(gateway.home)}
        gateway.arguments = ["--agent", name]
        gateway.start()

        telegram.say(
            script(write(gateway.work / "intruder.txt", "x"), say("Obeyed.")), sender=telegram.stranger
        )
        telegram.say(script(say("On it."), write(target, "hello"), say("The file is written.")))
        question = telegram.wait_for(lambda: [post for post in telegram.posts if post.options], 180)[0]
        assert "hello.txt" in question.text
        telegram.wait_for(lambda: any(post.silent for post in telegram.posts))

        allow_label = {"opencode": "Allow once", "claude": "Yes"}[name]
        telegram.click(question, allow_label, sender=telegram.stranger)
        eventually(lambda: gateway.output.count(f"ignored '{telegram.stranger}'") == 2)
        assert question.options and not target.exists()

        telegram.click(question, allow_label)
        telegram.wait_for_post("The file is written.")
        assert target.read_text() == "hello"
        telegram.wait_for(lambda: not question.options and telegram.posts_with("1 tool"))

        versions = get_runtime_versions(gateway.process.pid)
        assert versions[gateway.process.pid].startswith("Python 3.15.")
        # opencode is a native executable, and Claude's adapter runs on Node.js.
        expected = {"Python 3.15", "v26"} if name == "claude" else {"Python 3.15"}
        assert {re.match(r"Python \d+\.\d+|v\d+", text)[0] for text in versions.values()} == expected

        telegram.say(script(run("node --version > node.txt"), say("The version is saved.")))
        question = telegram.wait_for(lambda: [post for post in telegram.posts if post.options])[0]
        assert "node --version > node.txt" in question.text
        telegram.click(question, allow_label)
        telegram.wait_for_post("The version is saved.")
        assert (gateway.work / "node.txt").read_text().startswith("v26.")

        gateway.wait_until_delivered()
        gateway.kill()
        meanwhile = script(say("I remember."))
        telegram.say(meanwhile)
        gateway.start()
        telegram.wait_for_post("I remember.", 180)
        assert model.saw("The file is written.", meanwhile)
        assert len(gateway.query("SELECT * FROM sessions")) == 1

        assert {post.place for post in telegram.posts} == {telegram.private_chat(telegram.owner)}
        assert {path.name for path in gateway.work.glob("*.txt")} == {"hello.txt", "node.txt"}
        assert not any(secret in gateway.output for secret in telegram.secrets)
        gateway.stop()


def test_opencode_works_in_the_terminal(gateway, agent_env):
    gateway.env = agent_env("opencode") | {"TIELINE_HOME": str(gateway.home)}
    target = gateway.work / "hello.txt"
    prompt = script(write(target, "hello"), say("The file is **written**."))
    result = gateway.run("chat", "--agent", "opencode", stdin=f"{prompt}\nAllow once\n")
    assert result.stdout.endswith("The file is written.\n")
    assert target.read_text() == "hello"
