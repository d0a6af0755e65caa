"""Holds a ledger to tieline's promises. It sees nothing of the gateway's own records."""

import itertools
import re
from collections import Counter, defaultdict
from typing import NamedTuple

MARK = "↻ Possible repeat"
ANSWER = re.compile(r"done (j\w+) part (\d)")
CUT = re.compile(r"The work on “[^”]*?job (j\w+)")
_FAILED_ASK = re.compile(r"failed on `?job (j\w+)")
_IN_DOUBT = "may have had this already"
_PARKED = "was not confirmed"
_STATUS = re.compile("⏳ Working|⏳ Waiting|⏸ Waiting|🔧")
_SUMMARY = re.compile(r"[✓⏹] \d+ tool")
_ASIDES = re.compile(
    r"Running “.*” again|was cut short|⏳ Queued|Noted\.|no longer open|counts as a refusal|OK\."
    r"|came too early|then answer again"
    r"|\bwork\b"  # The last is the command in a question.
)

BREACHES = {
    "lost": "Lost",
    "unmarked": "Unmarked repeats",
    "avoidable": "Repeats despite `key` or `find`",
    "disorder": "Out of order",
    "reruns": "Run again unasked",
    "orphans": "Orphans",
    "errors": "Errors",
}
COSTS = {
    "notices": "Notice instead of answer",
    "marked": "Marked as a repeat",
    "doubled": "of which seen twice",
    "parked": "Parked",
    "unheard": "Tool not yet heard",
    "statuses": "Status left behind",
}


class Sighting(NamedTuple):
    position: int
    place: str
    is_marked: bool


class Verdict:
    """`found` has the cases of each of `BREACHES`, which fail a run, and of `COSTS`, which do not."""

    def __init__(self, ledger):
        self.found = {name: [] for name in BREACHES | COSTS}
        self.found["orphans"] += ledger.orphans
        self.found["errors"] += ledger.errors
        self.found["parked"] += ledger.resolved
        self._ledger = ledger
        self._answers = defaultdict(list)  # By job and part.
        self._cuts = defaultdict(list)
        self._parked, self._in_doubt = set(), set()
        self._runs = defaultdict(list)
        self._continued = defaultdict(int)
        for run in sorted(ledger.runs, key=lambda run: run.at):
            self._runs[run.job].append(run)
        for position, post in enumerate(ledger.posts):
            self._read(position, post)
        lanes = defaultdict(list)
        for job in ledger.jobs:
            self._check_runs(job)
            self._check_ending(job)
            self._check_repeats(job)
            lanes[job.lane or job.id].append(job)
        for jobs in lanes.values():
            self._check_order(jobs)

    @property
    def breaches(self):
        return {name: self.found[name] for name in BREACHES if self.found[name]}

    def _read(self, position, post):
        text = post.first
        if _SUMMARY.match(post.text):  # A status, though it may have begun by showing the answer.
            return
        if post.silent or _STATUS.match(text):
            if not post.deleted:
                self.found["statuses"].append(post.text[:80])
            return
        sighting = Sighting(position, post.place, text.startswith(MARK))
        if sighting.is_marked:
            self.found["avoidable" if post.provable else "marked"].append(text[:80])
        if post.deleted:
            return
        if _PARKED in text:
            self._read_parked(position, post)
        elif answers := ANSWER.findall(text):
            for job, part in answers:
                self._answers[job, int(part)].append(sighting)
                if _IN_DOUBT in text:
                    self._in_doubt.add(job)
        elif cut := CUT.search(text):
            self._cuts[cut[1]].append(sighting)
        elif failure := _FAILED_ASK.search(text):
            self._cuts[failure[1]].append(sighting._replace(place="a follow-up"))
        elif not _ASIDES.search(text):
            self.found["errors"].append(f"an unexpected post: {text[:300]}")

    def _read_parked(self, position, post):
        """It stands for an answer or a notice only if it quotes it."""
        if answer := ANSWER.search(post.first):
            self._parked.add((answer[1], int(answer[2])))
        elif cut := CUT.search(post.first) or _FAILED_ASK.search(post.first):
            self._cuts[cut[1]].append(Sighting(position, _PARKED, is_marked=True))
        if "It begins" in post.first:  # A `send --id` is not quoted, and counts when it is resolved.
            self.found["parked"].append(post.first[:400])

    def _check_runs(self, job):
        presses = [at for name, at in self._ledger.continues if name == job.id]
        for earlier, later in itertools.pairwise(self._runs[job.id]):
            if any(earlier.at < at < later.at for at in presses):
                self._continued[job.id] += 1
            elif earlier.agent == later.agent:
                self.found["reruns"].append(f"{job.id} ran twice with no crash between")
            elif earlier.tool == "written" and earlier.core != later.core:
                self.found["unheard"].append(job.id)
            elif earlier.tool != "none":
                self.found["reruns"].append(f"{job.id} ran again after its tool")

    def _check_ending(self, job):
        runs = self._runs[job.id]
        if not (job.accepted or runs):
            return
        missing = {(job.id, part) for part in range(1, job.parts + 1) if not self._in_place(job, part)}
        if not missing or self._ended_off_the_platform(job):
            return
        is_parked = missing <= self._parked
        if is_parked or self._times_cut(job) > self._continued[job.id]:  # Continue calls for a new ending.
            self.found["notices"].append(job.id)
        elif job.by_agent and job.asker_left and runs and runs[-1].ended and runs[-1].at < job.asker_left:
            pass  # It may have had the answer, and been killed before it could log that.
        else:
            self.found["lost"].append(f"{job.id} ({job.verb}, {len(runs)} runs)")

    def _times_cut(self, job):
        """One cut may be told in two places, such as an issue and the owner's private chat."""
        told = Counter(each.place for each in self._cuts[job.id])
        return told.pop(_PARKED, 0) + max(told.values(), default=0)

    def _in_place(self, job, part):
        return [each for each in self._answers[job.id, part] if job.place in ("", each.place)]

    def _ended_off_the_platform(self, job):
        if job.verb == "ask":
            return job.returned == f"done {job.id} part 1" or job.id in self._ledger.follow_ups
        return job.verb == "delegate" and job.by_agent and any(run.ended for run in self._runs[job.id])

    def _check_repeats(self, job):
        for part in range(1, job.parts + 1):
            sightings = self._answers[job.id, part]
            marked = sum(each.is_marked for each in sightings)
            unmarked = len(sightings) - marked + bool(job.returned and job.id not in self._in_doubt)
            if unmarked > 1 or marked > 1:
                self.found["unmarked"].append(f"{job.id} part {part}: {unmarked} plain, {marked} marked")
            elif unmarked and marked:
                self.found["doubled"].append(job.id)
        presses = sum(name == job.id for name, _ in self._ledger.continues)
        told = Counter(each.place for each in self._cuts[job.id] if not each.is_marked)
        if max(told.values(), default=0) > 1 + presses:
            self.found["unmarked"].append(f"{job.id}: its notice")

    def _check_order(self, jobs):
        """Work that the owner continued, or a parcel that they released, has left the order."""
        begun = [(self._runs[job.id][0].at, job.id) for job in jobs if self._runs[job.id]]
        shown = [
            (sightings[0].position, job.id)
            for job in jobs
            if not self._continued[job.id] and job.id not in self._ledger.resolved
            for part in range(1, job.parts + 1)
            if (sightings := self._in_place(job, part))
        ]
        for what, sequence in (("began", begun), ("was posted", shown)):
            for (then, earlier), (now, later) in itertools.pairwise(sequence):
                if now < then:
                    self.found["disorder"].append(f"{later} {what} before {earlier}")
