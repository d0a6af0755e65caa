"""Any order of messages, answers, faults, delays and crashes keeps the promises of docs/guarantees.md."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.simulation import World
from tieline.delivery.courier import REPEAT_MARK
from tieline_protocol.events import Ready

PLATFORMS = [Ready(), Ready(key_window=100), Ready(ops=["find"]), Ready(key_window=100, ops=["find"])]
FAULTS = [(True, "unknown"), (False, "unknown"), (False, "retry"), (False, "rate_limited")]
chats, picks = st.sampled_from("ab"), st.integers(0, 3)
steps = st.sampled_from([12, 12, 12, 0, 1, 2, 3, 4, 6])
"""How far the gateway gets before the next thing happens to it."""


class Promises(RuleBasedStateMachine):
    world = None

    @initialize(ready=st.sampled_from(PLATFORMS))
    def start(self, ready):
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name), ready)
        self.request("a", 12)

    @rule(chat=chats, steps=steps)
    def request(self, chat, steps):
        self.world.say(chat, f"r{len(self.world.said)}")
        self.world.step(steps)

    @rule(chat=chats, steps=steps)
    def type_1(self, chat, steps):
        """It may allow a tool, continue a turn that was cut short, or be a prompt."""
        self.world.say(chat, "1")
        self.world.step(steps)

    @rule(pick=picks, steps=steps)
    def redeliver(self, pick, steps):
        self.world.offer(self.world.said[pick % len(self.world.said)])
        self.world.step(steps)

    @rule(pick=picks, order=st.sampled_from(["answer", "ask", "answer", "ask", "die"]), steps=steps)
    def agent_acts(self, pick, order, steps):
        if running := self.world.running:
            running[pick % len(running)].orders.put_nowait(order)
        self.world.step(steps)

    @rule(fault=st.sampled_from([(True, None)] * 3 + FAULTS), steps=steps)
    def platform_responds(self, fault, steps):
        for entry in self.world.open_ops:
            self.world.respond(entry, lands=fault[0], kind=fault[1])
        self.world.step(steps)

    @rule(seconds=st.sampled_from([1, 90, 2000, 100_000]))
    def time_passes(self, seconds):
        for entry in self.world.open_ops:  # A request arrives promptly or never.
            self.world.respond(entry, kind="unknown")
        self.world.now += seconds
        self.world.step(12)

    @rule(lands=st.booleans(), steps=steps)
    def crash(self, lands, steps):
        for entry in self.world.open_ops:
            self.world.respond(entry, lands=lands)
        self.world.crash()
        self.world.step(steps)

    @rule(chat=chats, steps=st.integers(1, 6))
    def crash_just_after_a_request(self, chat, steps):
        self.request(chat, steps)
        self.crash(False, 12)

    @rule(chat=chats)
    def crash_just_after_an_approval(self, chat):
        """The other rules rarely reach an allowed tool, which takes four of them in order."""
        self.request(chat, 12)
        for run in self.world.running:
            run.orders.put_nowait("ask")
        for _ in range(3):
            self.platform_responds((True, None), 12)
        self.type_1(chat, 12)
        self.crash(False, 12)

    @rule(chat=chats, fault=st.sampled_from(FAULTS))
    def answer_meets_a_fault(self, chat, fault):
        """The other rules rarely reach the retry of an answer."""
        self.request(chat, 12)
        self.agent_acts(0, "answer", 12)
        self.platform_responds(fault, 12)
        self.time_passes(1)
        self.platform_responds((True, None), 12)

    @invariant()
    def nothing_is_repeated_unmarked_or_where_it_can_be_found(self):
        answers = [post.text for post in self.world.posts if re.search(r"^answer \d", post.text, re.M)]
        assert len(set(answers)) == len(answers)
        assert not ("find" in self.world.ready.ops and any(REPEAT_MARK in text for text in answers))

    @invariant()
    def answers_keep_their_order(self):
        for chat in "ab":
            text = "\n".join(post.text for post in self.world.posts if post.chat == chat)
            runs = [int(number) for number in re.findall(r"^answer (\d+)", text, re.M)]
            assert runs == sorted(runs)

    @invariant()
    def a_tool_is_allowed_only_by_a_reply_of_its_own_that_came_after_the_question(self):
        replies = [message for message in self.world.said if message.text == "1"]
        for _, name in self.world.allowed:
            shown = next(post for post in self.world.posts if post.text.count(name))
            replies.remove(next(m for m in replies if m.chat == shown.chat and m.sent_at > shown.at))

    @invariant()
    def a_turn_that_acted_runs_again_only_when_asked_to(self):
        for run, _ in self.world.allowed:
            if re.fullmatch(r"r\d+", run.prompt):
                assert run.prompt not in [later.prompt for later in self.world.runs[run.number + 1 :]]

    def teardown(self):
        if self.world:
            with self.folder:
                try:
                    self.every_request_ends_in_one_answer_or_a_notice()
                finally:
                    self.world.close()

    def every_request_ends_in_one_answer_or_a_notice(self):
        world = self.world
        unfinished = (
            "SELECT 1 FROM inbox WHERE state IN ('waiting', 'running')"
            " UNION SELECT 1 FROM outbox WHERE state IN ('pending', 'sending')"
        )
        for _ in range(300):
            world.step(8)
            if not (world.unacked or world.db.read(unfinished)):
                break
            for run in world.running:
                run.orders.put_nowait("answer")
            world.now += 0 if world.open_ops else 600
            for entry in world.open_ops:
                world.respond(entry)
        else:
            raise AssertionError("A conversation is stuck.")
        parked = [
            row[0].decode() for row in world.db.read("SELECT content FROM outbox WHERE state='unknown'")
        ]
        told = "\n".join([*(post.text for post in world.posts), *parked])
        offers = [row[0].decode() for row in world.db.read("SELECT offer FROM offers")]
        unlisted = "\n".join(offer for offer in offers if re.search(r"- and \d+ more", offer))
        for request in (message.text for message in world.said if message.text != "1"):
            is_named = re.search(rf"\d to {request}\b|“{request}” was cut short|- {request}\b", told)
            assert is_named or (f'"{request}"' in unlisted and re.search(r"- and \d+ more", told))
        unmarked = "\n".join(post.text for post in world.posts if REPEAT_MARK not in post.text)
        assert max(Counter(re.findall(r"^answer \d+ to (r\d+)", unmarked, re.M)).values(), default=1) == 1


def test_more_day_old_requests_than_an_offer_lists_are_counted_and_held():
    promises = Promises()
    promises.start(Ready())
    for _ in range(12):
        promises.request("a", 12)
    promises.time_passes(100_000)
    promises.teardown()
    assert any("- r10\n- and 2 more" in post.text for post in promises.world.posts)


TestPromises = Promises.TestCase
TestPromises.settings = settings(
    max_examples=40,
    stateful_step_count=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
