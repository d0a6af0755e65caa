import time

import pytest


@pytest.fixture
def start(gateway, agent):
    """Start a gateway with these settings, and a turn in it."""

    def start(settings="", **manifest):
        gateway.write("tieline.toml", settings)
        chat = gateway.add_channel(**manifest)
        gateway.start()
        chat.say("hold on")
        return chat, agent.held()

    return start


def test_only_the_owners_click_on_that_question_in_that_chat_counts(start):
    chat, turn = start(buttons=True, can_edit=True)
    outcome = turn.request_permission("rm -rf build")
    question = chat.expect("rm -rf build")
    assert [option["label"] for option in question["options"]] == ["Allow", "Always allow", "Reject"]
    assert all(len(option["value"]) <= 24 for option in question["options"])
    chat.click(question, "Allow", sender="8")
    chat.click(question, "Allow", chat="elsewhere")
    chat.say("allow", click=True)
    chat.click(question, "Reject")
    assert outcome() == "reject"
    assert chat.expect_op("edit", "🚫 Reject")["msg_id"] == question["msg_id"]
    chat.click(question, "Allow")
    chat.expect("no longer open", "42")
    turn.end()
    chat.expect("Rejected")


@pytest.mark.parametrize(
    ("afterwards", "answer"),
    [("", "Building.\n\n🚫 Rejected. The agent stopped there"), ("I will not.", "I will not.")],
)
def test_what_was_said_before_a_refusal_does_not_pass_for_its_outcome(start, afterwards, answer):
    chat, turn = start(buttons=True)
    turn.say("Building.")
    turn.tool("make")
    outcome = turn.request_permission("make")
    chat.click(chat.expect("make"), "Reject")
    assert outcome() == "reject"
    turn.end(afterwards)
    assert ("Rejected" in chat.expect(answer)["text"]) == (not afterwards)


def test_a_click_that_overtakes_the_send_still_closes_the_question(start):
    chat, turn = start(buttons=True, can_edit=True)
    chat.respond = lambda op: False if op["op"] == "ask" else None
    outcome = turn.request_permission()
    question = chat.expect_op("ask")
    chat.click(question, "Allow")
    assert outcome() == "allow"
    chat.write({"id": question["id"], "ok": True, "msg_id": "late"})
    assert chat.expect_op("edit", "✅ Allow")["msg_id"] == "late"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1", "allow"),
        (" 2. ", "always"),
        ("REJECT", "reject"),
        ("always  allow!", "always"),
        ("no", "reject"),
    ],
)
def test_a_numbered_list_is_answered_by_number_or_label(start, typed, expected):
    chat, turn = start()
    outcome = turn.request_permission()
    assert chat.expect("1. Allow\n2. Always allow\n3. Reject")["op"] == "send"
    chat.say(typed)
    assert outcome() == expected


def test_what_was_typed_before_the_question_or_quoted_does_not_answer_it(gateway, start, agent):
    chat, turn = start()
    outcome = turn.request_permission()
    chat.expect("1. Allow")
    gateway.wait_until_answerable()
    chat.ask("1", "came too early", sent_at=time.time() - 60)
    chat.say("", context=[{"text": "1"}])
    chat.say("4")
    chat.expect("still waiting for your answer")
    chat.say("3")
    assert outcome() == "reject"
    turn.end("Fine.")
    chat.expect("echo: 4")
    assert "1" not in agent.prompts


def test_a_reply_does_not_count_until_the_question_is_delivered(start):
    chat, turn = start()
    chat.respond = lambda op: False if "Allow" in op.get("text", "") else None
    outcome = turn.request_permission()
    question = chat.expect_op("send", "Allow")
    chat.say("1")
    chat.write({"id": question["id"], "ok": True})
    chat.expect("came too early")
    chat.say("3")
    assert outcome() == "reject"


def test_questions_show_one_at_a_time(start):
    chat, turn = start(buttons=True)
    first, second = turn.request_permission("first"), turn.request_permission("second")
    question = chat.expect("first")
    chat.sync()
    assert len(chat.ops("ask")) == 1
    chat.click(question, "Allow")
    chat.click(chat.expect("second"), "Reject")
    assert (first(), second()) == ("allow", "reject")


def test_an_unanswered_approval_expires_as_a_refusal_with_retry(start, agent):
    chat, turn = start("[limits]\nquestion_minutes = 0.01", buttons=True, can_edit=True)
    assert turn.request_permission()() == "reject"
    turn.end("I could not.")
    chat.click(chat.expect("counts as a refusal"), "Retry")
    retried = agent.held().text
    assert "try that step again" in retried
    assert retried.endswith("hold on")


def test_a_question_that_cannot_be_delivered_is_refused_at_once(start):
    chat, turn = start(buttons=True)
    chat.respond = lambda op: {"ok": False, "kind": "refused", "error": "no"} if op["op"] == "ask" else None
    assert turn.request_permission()() == "reject"


def test_stop_closes_an_open_question(start):
    chat, turn = start(buttons=True, can_edit=True)
    outcome = turn.request_permission()
    chat.expect("rm -rf")
    chat.ask("/stop", "Stopped")
    assert outcome() == "cancelled"
    chat.expect_op("edit", "No longer asked")


def test_one_left_open_by_a_restart_says_so_when_pressed(gateway, start):
    chat, turn = start(buttons=True, can_edit=True)
    turn.request_permission()
    question = chat.expect("rm -rf")
    gateway.wait_until_delivered()
    gateway.restart()
    assert chat.expect_op("edit", "No longer asked")["msg_id"] == question["msg_id"]
    chat.click(question, "Allow")
    chat.expect("restarted since")


def test_modes_relax_approvals(gateway, start):
    chat, turn = start('approvals = "edits"', buttons=True)

    def edit(path):
        return turn.request_permission("Edit", kind="edit", rawInput={}, locations=[{"path": str(path)}])

    assert edit(gateway.work / "a.py")() == "allow"
    assert chat.ops("ask") == []
    for outcome in (edit(gateway.home / "tieline.toml"), turn.request_permission()):
        chat.click(chat.expect(""), "Reject")
        assert outcome() == "reject"
    chat.ask("/mode auto", "nothing needs approval")
    assert turn.request_permission()() == "allow"


def test_a_trackers_approval_goes_to_the_private_chat_or_is_refused(gateway, agent):
    tracker, chat = gateway.add_channel("tracker", public=True), gateway.add_channel(buttons=True)
    gateway.start()
    tracker.say("hold on", group=True, mentioned=True)
    turn = agent.held()
    assert turn.request_permission()() == "reject"
    chat.sync()
    outcome = turn.request_permission("make deploy")
    chat.click(chat.expect("make deploy"), "Allow")
    assert outcome() == "allow"
    turn.end("Deployed.")
    tracker.expect("Deployed.")
    assert tracker.texts() == ["Deployed."]


def test_a_number_answers_what_was_asked_last(gateway, start):
    chat, turn = start()
    outcome = turn.request_permission()
    chat.expect("1. Allow")
    chat.ask("/mode", "1. ask")
    chat.ask("1", "the agent asks before")
    gateway.wait_until_answerable()
    chat.say("3")
    assert outcome() == "reject"

    chat.ask("/mode", "3. auto")
    outcome = turn.request_permission()
    chat.expect("1. Allow")
    gateway.wait_until_answerable()
    chat.say("3")
    assert outcome() == "reject"
    chat.ask("2", "Queued")


def test_a_number_after_the_agents_own_list_is_for_the_agent(start):
    chat, turn = start()
    chat.ask("/mode", "3. auto")
    turn.end("Which one?\n\n1. red\n2. green\n3. blue")
    chat.expect("blue")
    chat.ask("3", "echo: 3")


def test_an_offer_takes_no_reply_before_its_delivery_even_across_a_restart(gateway, start, agent):
    chat, turn = start()
    chat.respond = lambda op: {"ok": False, "kind": "rate_limited", "retry_after": 999, "error": "wait"}
    turn.tool("make")
    agent.die()
    chat.expect_op("send", "1. Continue")
    chat.say("1")
    chat.say("/pending")
    gateway.stop()
    chat.respond = lambda op: None
    gateway.start()
    chat.expect("came too early")
    chat.sync()
    assert len(agent.turns) == 1
    chat.say("1")
    assert "Check what is already done" in agent.held().text


def test_choices_that_are_numbers_are_not_numbered(gateway, plain_chat):
    plain_chat.sync()
    result = gateway.call("ask", address="@owner", text="Workers?", choice=["2", "4"], timeout=60)
    assert "- 2\n- 4" in plain_chat.expect("Workers?")["text"]
    plain_chat.say("2")
    assert result().text == "2"


def test_in_a_group_a_yes_to_a_colleague_approves_nothing(gateway, plain_chat, agent):
    chat, thread = plain_chat, {"group": True, "thread": "t"}
    chat.say("hold on", mentioned=True, **thread)
    turn = agent.held()
    outcome = turn.request_permission()
    chat.expect("1. Allow")
    chat.say("Lunch?", sender="8", **thread)
    chat.say("yes", **thread)
    chat.say("3", **thread)
    assert outcome() == "reject"
    agent.die()
    chat.expect("1. Continue")
    gateway.wait_until_answerable()
    chat.ask("2", "OK.", **thread)
