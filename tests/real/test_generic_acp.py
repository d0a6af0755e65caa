"""Real ACP agents that have no preset, through the gateway."""

import pytest

from tests.real.agents import PYTHON_PACKAGES
from tests.real.model import call, run, say, script, write
from tests.support import puppets

VIBE, FAST_AGENT = PYTHON_PACKAGES


@pytest.fixture(params=PYTHON_PACKAGES, ids=["vibe", "fast-agent"])
def name(request, gateway, agent_env, monkeypatch):
    monkeypatch.setattr(puppets, "PATIENCE", 180)
    gateway.env = agent_env(request.param) | {"TIELINE_HOME": str(gateway.home)}
    gateway.arguments = ["--agent", request.param]
    return request.param


def build_step(name, action, path):
    """Return a model step that creates `path`, with a `write` or a `command`."""
    if action == "write":
        return write(path, "plums") if name == VIBE else call("write_text_file", path=path, content="plums")
    command = f"touch {path} && true"
    return run(command) if name == VIBE else call("execute", command=command)


def answer_once(chat, path, label_prefixes):
    """Answer the question about `path`. The next post must be the turn's answer."""
    post_count = len(chat.texts())
    chat.wait_for(lambda: len(chat.texts()) > post_count)
    question = chat.expect(chat.texts()[post_count])
    assert path.name in question["text"] and not path.exists()
    labels = (option["label"] for option in question["options"])
    chat.click(question, next(label for label in labels if label.startswith(label_prefixes)))
    chat.wait_for(lambda: len(chat.texts()) > post_count + 1)
    assert "options" not in chat.expect(chat.texts()[post_count + 1])


def test_each_write_and_command_is_asked_once_also_after_a_resume(gateway, name):
    chat = gateway.add_channel(buttons=True, can_edit=True)
    for run_index in range(2):
        gateway.start()
        for action in ("write", "command"):
            for is_allowed in (False, True):
                path = gateway.work / f"{action}-{is_allowed}-{run_index}.txt"
                chat.say(script(build_step(name, action, path), say("Finished.")))
                answer_once(chat, path, "Allow" if is_allowed else ("Reject", "Deny"))
                assert path.exists() == is_allowed
        gateway.wait_until_delivered()
        gateway.stop()
    assert len(gateway.query("SELECT * FROM sessions")) == 1
