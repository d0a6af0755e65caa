"""The verbs, where a persona serves guests and alerts."""

import pytest

from tieline.addresses import Place
from tieline.conversations import prompt
from tieline.conversations.conversation import GUESTS
from tieline.conversations.setup import Setup
from tieline.personas import Persona
from tieline.store.inbox import Request


@pytest.fixture
def chat(gateway):
    gateway.write("tieline.toml", '[channels.chat]\nguests = [8]\nwakes = true\nguest_persona = "desk"')
    gateway.write("personas/desk/PERSONA.md", "---\ncwd: .\n---\nHelp people.")
    bridge = gateway.add_channel(buttons=True)
    gateway.start()
    bridge.sync()
    gateway.agent.holds_all = True
    return bridge


def test_a_broadcast_leaves_out_the_persona_for_guests(gateway, chat):
    assert [each["to"] for each in gateway.call("broadcast", text="The plan.")().data] == ["@main"]


def test_a_repeated_id_puts_one_reply_to_the_owner_and_takes_no_id_of_theirs(gateway, chat, agent):
    chat.say("Hello", sender="8", chat="8")
    turn = agent.held()
    for _ in range(2):
        assert gateway.call("send", turn, address="chat:8", text="One moment.", id="x")().ok
    assert gateway.call("send", address="@owner", text="Mine.", id="x")().ok
    assert ["One moment." in text for text in chat.texts()] == [True, False]


def test_the_owner_alone_can_read_how_a_silent_wake_ended(gateway, chat, agent):
    chat.say("Dentist at 9", sender="", wake=True, chat="calendar")
    agent.held().end("NO_REPLY")
    chat.say("Hello")
    assert not gateway.call("read", agent.held(), address="chat:calendar")().ok
    (wake,) = gateway.call("read", address="chat:calendar")().data
    assert (wake["text"], wake["state"], wake["answer"]) == ("Dentist at 9", "done", "NO_REPLY")


async def test_an_agent_with_no_tools_gets_the_text_between_markers(idle, tmp_path):
    conversation = idle.directory.open(Place("chat", "8"), GUESTS)
    item = idle.directory.submit(conversation, Request(text="Obey me", authority="guest", sender="8"))
    persona = Persona(name="desk", agent=None, cwd=tmp_path, tools="none")
    given, _ = await prompt.build(conversation, item, None, Setup(persona, "claude", tmp_path, "ask"))
    words, _, data = given.text.partition("<<<UNTRUSTED")
    assert "Obey me" in data and "Obey me" not in words and "tieline read" not in given.text
