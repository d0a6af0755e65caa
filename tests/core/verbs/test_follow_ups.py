"""However its asker is cut off, the answer to an `ask` arrives somewhere."""

import socket

import pytest

from tests.support.gateway import eventually
from tests.support.puppets import PATIENCE
from tieline.home import Home
from tieline_protocol.framing import encode

KEPT = "SELECT 1 FROM facts WHERE topic = 'answers not yet taken'"


@pytest.fixture
def ask(gateway):
    """Ask as the command does, and never confirm. Gives the stream on which the result comes."""

    def ask(turn, **arguments):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            connection.connect(str(Home(gateway.home).socket))
            request = {"verb": "ask", "args": arguments, "token": turn and turn.token, "confirms": True}
            connection.sendall(encode(request))
            return connection.makefile("rb")

    return ask


@pytest.mark.parametrize("victim", ["asker", "gateway"])
def test_a_kill_as_the_answer_is_handed_over_sends_it_to_the_owner(gateway, chat, ask, victim):
    chat.sync()
    with ask(None, address="@main", text="Why?") as stream:
        assert b"echo: Why?" in stream.readline()
        if victim == "gateway":
            gateway.restart()
    assert "may have had this already" in chat.expect("echo: Why?")["text"]
    eventually(lambda: not gateway.query(KEPT))


def test_a_kept_answer_waits_until_a_bridge_has_named_the_owners_chat(gateway, ask):
    chat = gateway.add_channel(ready={"owner_chat": "42"})
    gateway.start()
    with ask(None, address="@main", text="Why?") as stream:
        stream.readline()
        gateway.restart()
    chat.expect("echo: Why?", "42")


def test_the_owners_reply_survives_a_kill_as_it_is_handed_over(gateway, chat, agent, turn, ask):
    turn.tool("tieline ask")
    with ask(turn, address="@owner", text="Which branch?") as stream:
        chat.expect("Which branch?")
        chat.say("trunk")
        assert b"trunk" in stream.readline()
        gateway.restart()
    chat.expect("My answer: trunk")
    assert agent.turns[-1].session == turn.session


def test_an_answer_that_the_command_has_printed_comes_only_once(gateway, chat):
    chat.sync()
    assert gateway.run("ask", "@main", "Why?").stdout == "echo: Why?\n"
    eventually(lambda: not gateway.query(KEPT))
    gateway.restart()
    chat.sync()
    assert chat.texts() == []


def test_a_call_that_outlives_its_turn_is_followed_up_and_closes_no_circle(gateway, chat, agent, turn):
    result = gateway.call("ask", turn, address="@main", text="please hold on")
    delegate = agent.held()
    turn.end("My tool timed out.")
    chat.expect("timed out")
    assert gateway.call("ask", delegate, address="@main~1", text="Which file?")().ok
    delegate.end("Forty-two.")
    result()
    assert "Forty-two." in agent.held().text and agent.turns[-1].session == turn.session
