"""An agent's restrictions for guests, on each path by which the gateway starts a non-owner's turn."""

import pytest

from tests.fakes.agents.presets import install_as_preset
from tests.support.projects import Correspondent

GUEST_SETTINGS_VARIABLE = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
CHANNEL_SETTINGS = '[channels.desk]\nguests = "anyone"\nwakes = true\nguest_persona = "support"\n'


def configure_guest_persona(gateway, preset):
    """Define the persona `support`, and install the fake agent as the program of `preset`."""
    install_as_preset(gateway, preset)
    (cwd := gateway.work.parent / "support").mkdir()
    gateway.write("personas/support/PERSONA.md", f"---\nagent: {preset}\ncwd: {cwd}\n---\nHelp people.")


def start_non_owner_turn(gateway, source):
    """Start the gateway, send one request from `source`, and return the owner's private chat."""
    if source == "project":
        project = Correspondent(gateway, personas="support")
    else:
        gateway.write("tieline.toml", CHANNEL_SETTINGS)
        desk = gateway.add_channel("desk")
    chat = gateway.add_channel(buttons=True)
    gateway.start()
    chat.sync()
    if source == "project":
        project.write("task", to="support", text="hello", asked=True)
    else:
        desk.say("hello", **({"sender": "8"} if source == "guest" else {"sender": "", "wake": True}))
    return chat


@pytest.mark.parametrize("source", ["guest", "alert", "project"])
def test_codex_is_not_started_for_a_non_owner(gateway, agent, source):
    configure_guest_persona(gateway, "codex")
    chat = start_non_owner_turn(gateway, source)
    chat.expect("cannot serve guests")
    assert not agent.launches


@pytest.mark.parametrize("source", ["guest", "alert", "project"])
def test_qwen_gets_its_guest_settings_only_for_a_non_owner(gateway, agent, source):
    configure_guest_persona(gateway, "qwen")
    chat = start_non_owner_turn(gateway, source)
    agent.wait_for(lambda: agent.turns)
    chat.ask("/agent support", "A new session")
    chat.ask("from the owner", "from the owner")
    assert [GUEST_SETTINGS_VARIABLE in launch["env"] for launch in agent.launches] == [True, False]


@pytest.mark.parametrize(
    "settings", [CHANNEL_SETTINGS, '[projects.gpu]\nat = "/nowhere"\npersonas = "support"\n']
)
def test_doctor_fails_for_a_persona_that_cannot_serve_guests(gateway, settings):
    configure_guest_persona(gateway, "codex")
    gateway.write("tieline.toml", f'agent = "shell"\n{settings}')
    result = gateway.run("doctor", check=False)
    assert result.returncode and "cannot serve guests" in " ".join(result.stdout.split())
