"""An ack, a prompt, an approval and a send each wait for the commit that records them.

Commits are blocked here, since a test that races a working disk passes in either order.
"""

import pytest

from tests.support.disk import block_commits

COMMIT_FAILURE_NOTICE = "cannot write its state"


@pytest.fixture
def chat(gateway, plain_chat):
    """A private chat whose agent process and session are already open."""
    plain_chat.ask("first", "echo: first")
    gateway.wait_until_delivered()
    return plain_chat


def wait_for_agent_input(agent, turn):
    """Wait until `agent` has read all that the gateway wrote to it, by a request that writes no state."""
    agent.write({"jsonrpc": "2.0", "id": f"sync-{turn.session}", "method": "_unknown", "params": {}})
    agent.wait_for(lambda: any(line.get("id") == f"sync-{turn.session}" for line in agent.heard))


def test_a_message_is_neither_acknowledged_nor_prompted_before_its_commit(gateway, chat, agent):
    ack = {"op": "ack", "ack": "second"}
    with block_commits(gateway):
        chat.write({"event": "message", "chat": "42", "sender": chat.OWNER, "text": "next", "ack": "second"})
        chat.expect(COMMIT_FAILURE_NOTICE)
        wait_for_agent_input(agent, agent.turns[0])
        assert ack not in chat.heard
        assert agent.prompts == ["first"]
    chat.expect("echo: next")
    assert ack in chat.heard


def test_a_tool_is_not_approved_before_the_commit_that_records_it(gateway, chat, agent):
    chat.ask("/mode auto", "nothing needs approval")
    gateway.wait_until_delivered()
    chat.say("hold on")
    turn = agent.held()
    with block_commits(gateway):
        get_outcome = turn.request_permission()
        chat.expect(COMMIT_FAILURE_NOTICE)
        wait_for_agent_input(agent, turn)
        assert [line for line in agent.heard if "result" in line] == []
    assert get_outcome() == "allow"


def test_an_answer_is_not_sent_before_its_commit(gateway, chat, agent):
    chat.say("hold on")
    turn = agent.held()
    with block_commits(gateway):
        turn.end("The answer.")
        chat.expect(COMMIT_FAILURE_NOTICE)
        assert "The answer." not in chat.texts()
    chat.expect("The answer.")
