import pytest


@pytest.fixture
def crew_chat(gateway, persona):
    persona("lead", body="You plan.")
    chat = gateway.add_channel()
    gateway.start()
    return chat


def test_a_name_reaches_that_persona_and_the_chat_stays_with_its_own(crew_chat, agent):
    for text in ("@lead fix it", "hello", "@Lead: and this", "@main you too", "@property is wrong"):
        crew_chat.ask(text, "echo")
    lead, main = agent.turns[0].session, agent.turns[1].session
    assert lead != main and [turn.session for turn in agent.turns] == [lead, main, lead, main, main]
    assert "You plan." in agent.prompts[0] and agent.prompts[0].endswith("\nfix it")
    assert agent.prompts[2:] == ["and this", "you too", "@property is wrong"]


def test_its_turn_is_approved_and_stopped_from_the_chat(crew_chat, agent):
    crew_chat.say("@lead hold on")
    outcome = agent.held().request_permission()
    crew_chat.expect("1. Allow")
    crew_chat.say("1")
    assert outcome() == "allow"
    crew_chat.ask("/stop", "Stopped")


def test_words_for_one_persona_do_not_answer_another(crew_chat, agent):
    crew_chat.say("hold on")
    outcome = agent.held().request_permission()
    crew_chat.expect("1. Allow")
    crew_chat.ask("@lead yes", "echo")
    crew_chat.say("no")
    assert outcome() == "reject"


def test_in_a_group_it_needs_a_mention_and_keeps_private_things_out(crew_chat, agent):
    group = {"chat": "room", "group": True}
    crew_chat.sync()
    crew_chat.say("@lead lunch?", **group)
    crew_chat.ask("@lead /usage", "That is private", mentioned=True, **group)
    assert agent.turns == []


def test_with_no_crew_a_name_is_just_text(chat, agent):
    chat.ask("@main is the branch", "echo")
    assert agent.prompts == ["@main is the branch"]
