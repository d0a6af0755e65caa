"""A typed reply answers a question only if it was written after the owner could read that question."""

import itertools
import time

import pytest

from tests.support.projects import neighbours

CLOCK_OFFSETS = [-3600, -5, 0, 5, 3600]
TOO_EARLY = "came too early"


class StampingChat:
    """A channel whose platform stamps whole seconds, by a clock that is `clock_offset` seconds off."""

    def __init__(self, gateway, clock_offset, *, stamps_posts):
        self.bridge, self._clock_offset = gateway.add_channel(), clock_offset
        self._post_ids = itertools.count()
        if stamps_posts:
            self.bridge.respond = self._respond

    def get_timestamp(self):
        return int(time.time() + self._clock_offset)

    def say(self, text, **fields):
        return self.bridge.say(text, **{"sent_at": self.get_timestamp()} | fields)

    def _respond(self, op):
        if op["op"] != "send":
            return None
        response = {"ok": True, "msg_id": f"post-{next(self._post_ids)}", "sent_at": self.get_timestamp()}
        self.bridge.posts.append(op | response)
        return response


@pytest.mark.parametrize("stamps_posts", [True, False])
@pytest.mark.parametrize("clock_offset", CLOCK_OFFSETS)
def test_no_clock_offset_approves_an_early_reply_or_loses_a_timely_one(
    gateway, agent, clock_offset, stamps_posts
):
    chat = StampingChat(gateway, clock_offset, stamps_posts=stamps_posts)
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    first_outcome = turn.request_permission("ls")
    chat.bridge.expect("ls")
    gateway.wait_until_answerable()
    typed_at = chat.get_timestamp()
    chat.say("yes")
    assert first_outcome() == "allow"

    time.sleep(2)  # The second reply is delayed by more than the first message was, plus the rounding.
    second_outcome = turn.request_permission("rm -rf data")
    chat.bridge.expect("rm -rf data")
    gateway.wait_until_answerable()
    chat.say("yes", sent_at=typed_at)
    chat.bridge.expect(TOO_EARLY)
    chat.say("no")
    assert second_outcome() == "reject"
    turn.end("Done.")
    chat.bridge.sync()
    assert agent.prompts == ["hold on"]


def test_a_reply_stamped_in_the_second_of_the_question_is_too_early(gateway, agent):
    chat = StampingChat(gateway, 0, stamps_posts=True)
    gateway.start()
    chat.say("hold on")
    outcome = agent.held().request_permission()
    question = chat.bridge.expect("rm -rf build")
    gateway.wait_until_answerable()
    chat.say("yes", sent_at=question["sent_at"])
    chat.bridge.expect(TOO_EARLY)
    chat.say("no")
    assert outcome() == "reject"


@pytest.mark.parametrize("is_stamped", [True, False])
def test_a_reply_that_arrives_with_no_time_to_read_the_next_question_is_too_early(gateway, agent, is_stamped):
    """The platform's next second may begin a millisecond after the post, and some platforms stamp nothing."""
    chat, now = StampingChat(gateway, 0, stamps_posts=True), time.time()
    gateway.freeze_clock(now)
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    first_outcome, second_outcome = turn.request_permission("ls"), turn.request_permission("rm -rf data")
    chat.bridge.expect("ls")
    gateway.wait_until_delivered()
    chat.bridge.say("1")
    question = chat.bridge.expect("rm -rf data")
    sent_at = question["sent_at"] + 1 if is_stamped else None
    gateway.wait_until_delivered()
    gateway.freeze_clock(now + 0.9)
    chat.say("yes", sent_at=sent_at)
    chat.bridge.expect(TOO_EARLY)
    gateway.freeze_clock(now + 1.1)
    chat.say("no", sent_at=sent_at)
    assert (first_outcome(), second_outcome()) == ("allow", "reject")


def test_a_repeated_yes_with_no_question_open_is_not_a_prompt(gateway, agent):
    chat, now = gateway.add_channel(), time.time()
    gateway.freeze_clock(now)
    gateway.start()
    chat.say("hold on")
    turn = agent.held()
    outcome = turn.request_permission()
    chat.expect("rm -rf build")
    gateway.wait_until_delivered()
    chat.say("yes")
    gateway.freeze_clock(now + 1.9)
    chat.ask("Yes", "counted once")
    assert outcome() == "allow"
    turn.end("Shall I push?")
    chat.expect("Shall I push?")
    gateway.freeze_clock(now + 2.1)
    chat.ask("yes", "echo: yes")
    assert agent.prompts == ["hold on", "yes"]


def test_an_explicit_reply_answers_only_the_question_that_it_follows(gateway, plain_chat, agent):
    chat = plain_chat
    chat.say("hold on")
    turn = agent.held()
    first_outcome, second_outcome = turn.request_permission("ls"), turn.request_permission("rm -rf data")
    first_question = chat.expect("ls")
    gateway.wait_until_delivered()
    chat.say("yes", reply_to=first_question["msg_id"], sent_at=time.time() - 600)
    assert first_outcome() == "allow"
    chat.expect("rm -rf data")
    gateway.wait_until_answerable()
    chat.say("yes", reply_to=first_question["msg_id"], sent_at=time.time())
    notice = chat.expect("written for an earlier message")
    gateway.wait_until_delivered()
    chat.say("no", reply_to=notice["msg_id"])
    assert second_outcome() == "reject"


def test_an_early_reply_takes_up_no_offer_and_leaves_it_open(gateway, agent):
    chat = StampingChat(gateway, 5, stamps_posts=True)
    gateway.start()
    typed_at = chat.get_timestamp()
    chat.say("/mode")
    chat.bridge.expect("3. auto")
    gateway.wait_until_answerable()
    chat.say("3", sent_at=typed_at)
    chat.bridge.expect(TOO_EARLY)
    chat.say("1")
    chat.bridge.expect("the agent asks before")
    assert agent.prompts == []


def test_an_offer_that_could_not_be_delivered_takes_no_reply(gateway, plain_chat):
    refusal = {"ok": False, "kind": "refused", "error": "no"}
    plain_chat.respond = lambda op: refusal if "3. auto" in op.get("text", "") else None
    plain_chat.say("/mode")
    plain_chat.expect_op("send", "3. auto")
    gateway.wait_until_delivered()
    plain_chat.ask("3", "echo: 3")


def test_a_message_typed_before_a_free_text_question_is_a_prompt(gateway, agent):
    chat = StampingChat(gateway, 5, stamps_posts=True)
    gateway.start()
    chat.bridge.sync()
    typed_at = chat.get_timestamp()
    result = gateway.call("ask", address="@owner", text="Which branch?", timeout=60)
    chat.bridge.expect("Which branch?")
    gateway.wait_until_answerable()
    chat.say("run the tests", sent_at=typed_at)
    chat.bridge.expect("echo: run the tests")
    chat.say("main")
    assert result().text == "main"


@pytest.mark.parametrize("clock_offset", [-5, 5])
def test_the_order_holds_in_a_chat_that_is_bound_to_another_home(gateway, far, clock_offset):
    chat = StampingChat(gateway, clock_offset, stamps_posts=True)
    binding = '[channels.chat]\nchats = {"42" = "@gpu/main"}\n'
    neighbours(gateway, far, binding, personas="main", authority="owner")
    typed_at = chat.get_timestamp()
    chat.say("hold on")
    outcome = far.agent.held().request_permission()
    chat.bridge.expect("rm -rf build")
    gateway.wait_until_answerable()
    chat.say("yes", sent_at=typed_at)
    chat.bridge.expect("so it was not used")
    gateway.wait_until_answerable()
    time.sleep(1)  # A relayed notice is ordered by the estimated offset, which is up to 1 s short.
    chat.say("no")
    assert outcome() == "reject"
    assert far.agent.prompts == ["hold on"]


def test_in_a_group_the_label_yes_needs_a_mention_or_an_explicit_reply(gateway, plain_chat, agent):
    chat, thread = plain_chat, {"group": True, "thread": "t"}
    chat.say("hold on", mentioned=True, **thread)
    options = [
        {"optionId": "allow", "name": "Yes", "kind": "allow_once"},
        {"optionId": "reject", "name": "No", "kind": "reject_once"},
    ]
    outcome = agent.held().request_permission(options=options)
    question = chat.expect("1. Yes")
    gateway.wait_until_answerable()
    chat.say("Lunch?", sender="8", **thread)
    chat.say("yes", **thread)
    chat.say("no", reply_to=question["msg_id"], **thread)
    assert outcome() == "reject"


def test_a_reply_in_the_thread_below_a_question_or_an_offer_answers_it(gateway, plain_chat, agent):
    chat = plain_chat
    chat.say("hold on")
    outcome = agent.held().request_permission()
    question = chat.expect("rm -rf build")
    gateway.wait_until_delivered()
    chat.say("no", thread=question["msg_id"])
    assert outcome() == "reject"
    agent.die()
    offer = chat.expect("1. Continue")
    gateway.wait_until_delivered()
    chat.say("1", thread=offer["msg_id"])
    assert "Check what is already done" in agent.held().text
    assert len(agent.prompts) == 2


def test_a_yes_that_passes_an_offer_by_says_how_to_get_it_back(gateway, plain_chat, agent):
    plain_chat.say("hold on")
    agent.held().request_permission()
    plain_chat.expect("rm -rf build")
    agent.die()
    plain_chat.expect("1. Continue")
    plain_chat.ask("yes", "use /pending")
    plain_chat.expect("echo: yes")
