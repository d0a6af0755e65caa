"""Questions through the gateway and each bridge, with latency, whole-second timestamps and a clock offset.

`TEST_SEED` selects other latencies.
"""

import os
import time

import pytest

from tests.support.bridge_process import manifest_of
from tests.support.bridge_roll import each_bridge, fake_of

SEED = os.environ.get("TEST_SEED", "1")
MAIL_BRIDGES = ("email", "jmap")
NOT_USED_NOTICES = ("came too early", "written for an earlier message")


class Owner:
    """The owner in their private chat on a slow platform."""

    def __init__(self, gateway, platform, name):
        self._gateway, self.platform, self._is_mail = gateway, platform, name in MAIL_BRIDGES
        self._address = None

    def say(self, text):
        post = self.platform.say(text, place=self._address)
        self._address = post.place

    def read(self, text):
        """Return the post that contains `text`, once there has been time to read it."""
        post = self.platform.wait_for_post(text)
        self._gateway.wait_until_answerable()
        return post

    def answer(self, question, text):
        if self._is_mail:
            self.platform.reply(question, text)
        else:
            self.say(text)

    def count_not_used_notices(self):
        return sum(len(self.platform.posts_with(text)) for text in NOT_USED_NOTICES)


@pytest.fixture
def clock_offset():
    return -5


@pytest.fixture
def owner(name, clock_offset, gateway):
    with fake_of(name)() as platform:
        platform.simulate_network(f"{SEED} {name} {clock_offset}", clock_offset)
        gateway.env |= platform.env()
        gateway.start(name)
        platform.wait_until_listening()
        yield Owner(gateway, platform, name)
        gateway.kill()


def answer_twice(owner, turn, round_number):
    """Type "yes" twice at the first of two approvals, then "no" at the second. Return both outcomes."""
    harmless, destructive = f"ls round{round_number}", f"rm -rf round{round_number}"
    first_outcome, second_outcome = turn.request_permission(harmless), turn.request_permission(destructive)
    question, notice_count = owner.read(harmless), owner.count_not_used_notices()
    owner.answer(question, "yes")
    time.sleep(0.2)
    owner.answer(question, "yes")
    owner.platform.wait_for(lambda: owner.count_not_used_notices() > notice_count)
    owner.answer(owner.read(destructive), "no")
    return first_outcome(), second_outcome()


@pytest.mark.parametrize("clock_offset", [-5, 5])
@each_bridge("private")
def test_a_second_yes_never_approves_the_next_command(owner, agent):
    owner.say("hold on")
    turn = agent.held()
    assert answer_twice(owner, turn, 0) == ("allow", "reject")
    turn.end("Finished.")
    owner.read("Finished.")
    assert len(agent.prompts) == 1


@pytest.mark.parametrize("name", ["telegram"])
@pytest.mark.parametrize("clock_offset", [0, 3600])
def test_a_second_yes_approves_nothing_at_any_phase_of_the_second(owner, agent):
    owner.say("hold on")
    turn = agent.held()
    assert [answer_twice(owner, turn, number) for number in range(5)] == [("allow", "reject")] * 5


@each_bridge("private")
def test_a_question_an_offer_and_a_restart(name, gateway, owner, agent):
    owner.say("hold on")
    turn = agent.held()
    result = gateway.call("ask", turn, address="@owner", text="Which branch?", timeout=120)
    owner.answer(owner.read("Which branch?"), "release")
    assert result().text == "release"

    outcome = turn.request_permission("make deploy")
    owner.answer(owner.read("make deploy"), "Always allow")
    assert outcome() == "always"

    turn.request_permission("make clean")
    question = owner.read("make clean")
    gateway.restart()
    offer = owner.read("was cut short")
    if manifest_of(name).get("can_edit"):
        owner.platform.wait_for(lambda: "No longer asked" in question.text)
    owner.answer(offer, "Continue")
    assert "Check what is already done" in agent.held().text
    assert owner.count_not_used_notices() == 0


@each_bridge("private", "buttons")
def test_only_the_owners_first_click_counts_and_it_counts_at_once(gateway, owner, agent):
    platform = owner.platform
    owner.say("hold on")
    turn = agent.held()
    first_outcome, second_outcome = turn.request_permission("ls first"), turn.request_permission("rm second")
    question = platform.wait_for_post("ls first")
    with platform.changed:  # All three are made before the question is closed.
        platform.click(question, "Reject", sender=platform.stranger)
        platform.click(question, "Allow")
        platform.click(question, "Allow")
    platform.wait_for_post("no longer open")
    platform.click(platform.wait_for_post("rm second"), "Reject")
    assert (first_outcome(), second_outcome()) == ("allow", "reject")


@each_bridge("private", "groups", "threads")
def test_in_a_group_only_the_owners_number_answers(gateway, owner, agent):
    platform = owner.platform
    thread = platform.say("hold on", place=platform.new_thread(), mention=True).place
    outcome = agent.held().request_permission()
    owner.read("rm -rf build")
    platform.say("1", sender=platform.stranger, place=thread)
    gateway.wait_for_log("not the owner")
    platform.say("yes", place=thread)
    platform.say("3", place=thread)
    assert outcome() == "reject"
