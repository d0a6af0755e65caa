"""Which question a click or a typed reply answers, when there are several candidates."""

import pytest


def test_a_click_answers_neither_a_later_question_nor_one_on_another_channel(gateway, agent):
    chat, other_channel = (gateway.add_channel(name, buttons=True) for name in ("chat", "other"))
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    get_first_outcome = turn.request_permission("ls")
    first_question = chat.expect("ls")
    chat.click(first_question, "Allow")
    assert get_first_outcome() == "allow"
    get_second_outcome = turn.request_permission("rm -rf data")
    second_question = chat.expect("rm -rf data")
    chat.click(first_question, "Allow")
    other_channel.click(second_question, "Allow")  # Its chat has the same id.
    chat.click(second_question, "Reject")
    assert get_second_outcome() == "reject"


def test_a_number_answers_the_later_of_two_offers(gateway, plain_chat, agent):
    plain_chat.say("hold on")
    agent.held().tool("make")
    agent.die()
    plain_chat.expect("1. Continue")
    plain_chat.ask("/mode", "1. ask")
    gateway.wait_until_answerable()
    plain_chat.ask("1", "the agent asks before")
    assert agent.prompts == ["hold on"]


@pytest.mark.parametrize("reply", [{"text": "Reject"}, {"text": "no", "mentioned": True}])
def test_in_a_group_a_label_or_a_mention_answers(gateway, plain_chat, agent, reply):
    thread = {"group": True, "thread": "t"}
    plain_chat.say("hold on", mentioned=True, **thread)
    get_outcome = agent.held().request_permission()
    plain_chat.expect("1. Allow")
    gateway.wait_until_answerable()
    plain_chat.say("Lunch?", sender="8", **thread)
    plain_chat.say("yes", **thread)
    plain_chat.say(**reply, **thread)
    assert get_outcome() == "reject"


def test_an_approval_with_no_chat_to_ask_in_is_refused(gateway, agent):
    tracker = gateway.add_channel(public=True)
    gateway.start()
    tracker.say("hold on", group=True, mentioned=True)
    assert agent.held().request_permission()() == "reject"
