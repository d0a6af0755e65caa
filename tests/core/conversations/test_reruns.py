"""Which interrupted turns must not run again by themselves."""

import time

from tests.support.gateway import eventually


def test_an_approval_request_counts_as_a_tool(gateway, chat, agent):
    chat.say("hold on")
    get_outcome = agent.held().request_permission("make deploy")
    chat.click(chat.expect("make deploy"), "Allow")
    assert get_outcome() == "allow"
    gateway.restart()
    chat.expect("not run again")
    assert agent.prompts == ["hold on"]


def test_a_stopped_turn_whose_agent_exits_ends_as_stopped(gateway, chat, agent):
    chat.say("hold on")
    agent.held().ended = True  # The agent ignores session/cancel.
    chat.say("/stop")
    agent.wait_for(lambda: agent.calls("session/cancel"))
    agent.die()
    eventually(lambda: not gateway.query("SELECT 1 FROM inbox WHERE state IN ('waiting', 'running')"))
    chat.sync()
    assert (chat.texts(), agent.prompts) == (["⏹ Stopped."], ["hold on"])


def test_a_turn_interrupted_more_than_a_day_ago_is_offered_not_run(gateway, chat, agent):
    chat.say("hold on", sent_at=time.time())
    agent.held()
    gateway.kill()
    gateway.set_clock(25 * 3600)
    gateway.start()
    offer = chat.expect("more than a day")
    assert agent.prompts == ["hold on"]
    chat.click(offer, "Continue")
    assert agent.held().text == "hold on"
