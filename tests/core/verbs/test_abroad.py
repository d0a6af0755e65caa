"""The terminal and `send`, where another home is listed."""

from tests.support.gateway import Gateway
from tests.support.projects import Correspondent, neighbours


def test_the_terminal_opens_on_a_persona_in_another_home(gateway, tmp_path):
    with Gateway(tmp_path / "far") as far:
        neighbours(
            gateway, far, 'channels.terminal.persona = "@gpu/main"\n', personas="main", authority="owner"
        )
        assert "echo: One" in gateway.run("chat", stdin="One\n").stdout
        assert "echo: Two" in gateway.run("chat", "--persona", "@gpu/main", "-p", "Two").stdout
        assert far.agent.prompts == ["One", "Two"]
    assert "Did you mean `gpu`" in gateway.run("chat", "--persona", "@gpus/main", check=False).stderr


def test_the_chat_that_carries_a_projects_letters_takes_no_message(gateway):
    Correspondent(gateway)
    gateway.start()
    assert "@PROJECT/PERSONA" in gateway.call("send", address="wire:gpu", text="hello")().text
