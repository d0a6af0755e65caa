"""The owner, who writes and presses buttons, and their scripts."""

import itertools
import json
import re
import threading
import time
from collections import deque

from tests.chaos.judge import ANSWER
from tests.chaos.ledger import Job

_KINDS = {"think": 12, "tool": 5, "long": 1, "approve": 1, "publish": 1, "post": 1, "delegate": 1, "ask": 1}
_SECONDS = [0, 0, 0, 0.02, 0.05, 0.1, 0.3, 1.3]  # A turn of over a second gets a status message.
_WORTH_CONTINUING = re.compile(r"“job (js?\d*[13579]) .*part of the work")
_READING_SECONDS = 1.2  # A typed answer counts only from 1 s after the delivery of its question.
_GATEWAY_IS_DOWN = re.compile("No gateway is running|The gateway stopped before it answered")


def name_of(platform, place):
    return f"{type(platform).__name__} {place.chat} {place.thread or ''}".strip()


def outcome(stdout, stderr, errors):
    """What a command printed, or None if the gateway was not there to say."""
    if stdout:
        return json.loads(stdout)
    if stderr and not _GATEWAY_IS_DOWN.search(stderr):
        errors.append(f"a command failed: {stderr.strip()[-400:]}")
    return None


class Owner:
    def __init__(self, ledger, platforms, places, limit):
        self._ledger, self._platforms, self._places = ledger, platforms, places
        self._paragraph = int(limit * 0.6)  # So that each is a part of its own.
        self._ids = map("j{}".format, itertools.count(1))
        self._seen = set()
        self._typed_answers = deque()  # (due time, platform, place), oldest first.
        self.said = []

    def write(self, dice, kind=None, place=None, platform=None):
        platform = platform or self._platforms[0]
        place = place or dice.choice(self._places)
        kind = kind or dice.choices(list(_KINDS), _KINDS.values())[0]
        number = self._paragraph if kind == "long" else dice.choice(_SECONDS)
        where = name_of(platform, place)
        job = Job(id=next(self._ids), lane=where, place=where, parts=3 if kind == "long" else 1)
        with platform.changed:  # The ledger's order must be the platform's.
            self._ledger.jobs.append(job)
            self.said.append(platform.say(f"job {job.id} {kind} {number}", place=place, mention=place.group))
        return job

    def answer_questions(self):
        """Allow each tool, and continue each job with an odd number that was cut.

        Only by button: a typed Continue picks the latest offer, and nobody outside can tell which that is.
        """
        for platform in self._platforms:
            for post in [post for post in platform.posts if post not in self._seen]:
                self._seen.add(post)
                with platform.changed:
                    self._answer(platform, post)
        while self._typed_answers and self._typed_answers[0][0] <= time.monotonic():
            _, platform, place = self._typed_answers.popleft()
            platform.say("Allow", place=place, mention=place.group)

    def _answer(self, platform, post):
        if "Allow" in post.options:
            platform.click(post, "Allow")
        elif "1. Allow" in post.text or "then answer again" in post.text:
            self._typed_answers.append((time.monotonic() + _READING_SECONDS, platform, post.place))
        elif "Continue" in post.options and (cut := _WORTH_CONTINUING.search(post.text)):
            self._ledger.continues.append((cut[1], time.monotonic()))
            platform.click(post, "Continue")


class Scripts:
    """Each method is one job. The gateway may be down at any time."""

    def __init__(self, ledger, family, address, place):
        self._ledger, self._family, self._address, self._place = ledger, family, address, place
        self._numbers = itertools.count(1)
        self.abandoned = threading.Event()

    def send(self, dice):
        """Repeat it with its id until it is stored, and now and then once more."""
        verb, job = dice.choice(["publish", "post", "delegate"]), f"js{next(self._numbers)}"
        words = {
            "publish": [self._address, f"done {job} part 1", "--timeout", "1"],
            "post": ["#log", f"done {job} part 1"],
            "delegate": ["@helper", self._task(job, dice)],
        }[verb]
        place = "" if verb == "delegate" else self._place
        self._ledger.jobs.append(Job(id=job, verb=verb, lane=verb, place=place))
        for _ in range(dice.choice([1, 1, 2])):
            while self._call("send", *words, "--id", job) is None and not self.abandoned.wait(0.2):
                pass

    def ask(self, dice):
        job = Job(id=f"js{next(self._numbers)}", verb="ask", accepted=False)
        self._ledger.jobs.append(job)
        note_result(job, self._call("ask", "@helper", self._task(job.id, dice)), time.monotonic())

    def resolve_parked(self, posts):
        """Do as `tieline outbox` advises: look at the chat, and say whether it is there."""
        for entry in self._call("outbox") or ():
            if entry["state"] == "unknown" and entry["id"].startswith("j"):
                texts = (post.first for post in posts if "“" not in post.first)
                job = entry["id"].partition("@")[0]  # An agent's id ends in its address.
                is_there = any((job, "1") in ANSWER.findall(text) for text in texts)
                self._ledger.resolved.append(job)
                self._call("outbox", "resolve", entry["id"], "delivered" if is_there else "retry")

    def _task(self, job, dice):
        return f"job {job} {dice.choice(['think', 'tool'])} {dice.choice(_SECONDS)}"

    def _call(self, *words):
        return outcome(*self._family.run(*words, "--json"), self._ledger.errors)


def note_result(job, result, at):
    job.accepted |= result is not None
    if job.verb == "ask":
        job.returned = (result or {}).get("answer") or ""
        job.asker_left = None if job.returned else min(at, job.asker_left or at)
