"""Commands that an agent runs act as that agent, with or without its token."""

import pytest

from tests.support.gateway import eventually


@pytest.fixture
def shell(gateway):
    """A chat whose agent runs each message as a shell script."""
    gateway.arguments = ["--agent", "cmd:sh"]
    chat = gateway.add_channel()
    gateway.start()
    return chat


@pytest.mark.parametrize("prefix", ["", "env -u TIELINE_TOKEN -u TIELINE_AGENT"])
def test_a_descendant_has_the_agents_authority_only(shell, prefix):
    shell.ask(f"{prefix} tieline send chat:other hi 2>&1; true", "only if the owner lists it")
    shell.ask(f"echo /help | {prefix} tieline chat 2>&1; true", "cannot open the terminal channel")
    shell.ask(f"{prefix} tieline send here progress", "progress")


def test_a_process_that_has_left_its_agent_is_still_not_the_owner(gateway, shell):
    script = "until [ -e go ]; do sleep 0.05; done; tieline send chat:other hi 2>error; touch done"
    shell.ask(
        f"env -u TIELINE_TOKEN setsid -f sh -c '{script}' >/dev/null 2>&1; sleep 0.3; echo left", "left"
    )
    (gateway.work / "go").touch()
    eventually((gateway.work / "done").exists)
    assert "started by an agent" in (gateway.work / "error").read_text()
    assert shell.texts("other") == []


def test_a_wrong_token_is_refused_and_none_works_without_a_gateway(gateway, shell):
    forged = {"TIELINE_TOKEN": "1." + "0" * 32}
    shell.sync()
    assert "TIELINE_TOKEN" in gateway.run("send", "here", "hi", env=forged, check=False).stderr
    gateway.stop()
    assert "No gateway" in gateway.run("send", "chat:1", "hi", env=forged, check=False).stderr
