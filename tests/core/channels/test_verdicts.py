"""The approval prompt of a change that is resolved elsewhere says what happened, and where."""

import json
import shutil

import pytest

from tests.support.turns import TurnRunner


class Change:
    """One kind of reviewed file. Version 0 is approved, and each higher version needs approval."""

    def __init__(self, gateway, kind):
        self._gateway, self.kind = gateway, kind
        self.path, self.subject, self.command = {
            "settings": ("tieline.toml", "`tieline.toml`", ("channels", "approve", "tieline.toml")),
            "channel": (
                "channels/pager/channel.json",
                "the channel `pager`",
                ("channels", "approve", "pager"),
            ),
            "persona": ("personas/dev/PERSONA.md", "the persona `dev`", ("personas", "approve", "dev")),
            "workflow": ("workflows/w/WORKFLOW.md", "the workflow `w`", ("workflows", "approve", "w")),
        }[kind]

    def write_version(self, version):
        approvals = ("ask", "edits", "auto")[version]
        text = {
            "settings": f'approvals = "{approvals}"',
            "channel": json.dumps({"command": ["sleep", "600"], "owner": 7 + version}),
            "persona": f"---\napprovals: {approvals}\n---",
            "workflow": f"---\ntimeout: {version + 1}s\n---\nDo it.",
        }[self.kind]
        self._gateway.write(self.path, text)

    def reload_files(self):
        """End a turn, at which every kind is reviewed and its prompts are updated."""
        self.run_turn.finish(self.run_turn.start())


@pytest.fixture(params=[True, False], ids=["with edits", "without edits"])
def can_edit(request):
    return request.param


@pytest.fixture
def chat(gateway, can_edit):
    bridge = gateway.add_channel(buttons=True, can_edit=can_edit)
    gateway.start()
    return bridge


@pytest.fixture(params=["settings", "channel", "persona", "workflow"])
def change(request, gateway, chat, agent):
    change = Change(gateway, request.param)
    change.run_turn = TurnRunner(chat, agent)
    change.write_version(0)
    with change.run_turn():
        change.write_version(1)
    change.prompt = chat.expect("while an agent was at work")
    gateway.wait_until_delivered()
    return change


@pytest.fixture
def get_verdict(gateway, chat, change, can_edit):
    """The text that replaced the prompt or, on a channel without edits, the one notice about it."""

    def get_verdict():
        chat.sync()
        gateway.wait_until_delivered()
        edits = [op["text"] for op in chat.ops("edit") if op["msg_id"] == change.prompt["msg_id"]]
        notices = [text for text in chat.texts() if f"The change to {change.subject}" in text]
        assert (len(edits), len(notices)) == ((1, 0) if can_edit else (0, 1))
        return (edits or notices)[0]

    return get_verdict


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
def test_an_approval_from_the_command_line_is_shown(gateway, change, get_verdict, is_running):
    if not is_running:
        gateway.stop()
    gateway.run(*change.command)
    if not is_running:
        gateway.start()
    verdict = get_verdict()
    assert f"The change to {change.subject} was approved from the command line." in verdict
    assert {"channel": "Owner: 8", "workflow": "timeout: 2s"}.get(change.kind, '"edits"') in verdict


def test_a_reverted_change_is_shown(change, get_verdict):
    change.write_version(0)
    change.reload_files()
    assert f"The change to {change.subject} was reverted on disk. Nothing was approved." in get_verdict()


def test_a_superseded_change_is_shown_and_the_new_one_is_asked(chat, change, get_verdict):
    change.write_version(2)
    change.reload_files()
    assert f"The change to {change.subject} was superseded by a newer one on disk." in get_verdict()
    assert chat.expect("while an agent was at work")["options"]


@pytest.mark.parametrize("change", ["channel", "persona", "workflow"], indirect=True)
def test_a_change_that_was_removed_while_stopped_is_shown(gateway, change, get_verdict):
    gateway.stop()
    path = gateway.home / change.path
    shutil.rmtree(path.parent if change.kind == "channel" else path.parents[1])
    gateway.start()
    assert "its files were removed on disk" in get_verdict()


@pytest.mark.parametrize("can_edit", [True], indirect=True)
@pytest.mark.parametrize("change", ["channel", "persona", "workflow"], indirect=True)
def test_a_change_that_became_invalid_is_shown(gateway, change, get_verdict):
    gateway.write(change.path, "---\n{")
    change.reload_files()
    assert "by a version that cannot run" in get_verdict()


@pytest.mark.parametrize("can_edit", [True], indirect=True)
@pytest.mark.parametrize("change", ["settings"], indirect=True)
def test_a_prompt_that_follows_the_owner_to_another_channel_says_so(gateway, chat, change, listing):
    other = gateway.add_channel("other", buttons=True)
    listing.wait_for("other", "running")
    other.ask("hi", "echo: hi")
    other.expect("while an agent was at work")
    assert chat.expect_op("edit", "Asked again on `other`.")["msg_id"] == change.prompt["msg_id"]
