"""Starts workflows when their time has come, or when someone posts in their room."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

from tieline.conversations.services import Services
from tieline.crew.rooms import Post
from tieline.crew.runs import Runs
from tieline.errors import Problem
from tieline.render import code, escape
from tieline.store.facts import Facts
from tieline_protocol.events import Quote

if TYPE_CHECKING:
    from tieline.crew.workflow import Workflow

_CLOCK_WAS_WRONG = 24 * 3600


class _Cursor(NamedTuple):
    schedule: str
    since: float
    """Every tick up to here has been dealt with."""
    next_tick: float | None = None
    """The first tick after `since`, for use once the file no longer has this schedule."""


class Triggers:
    def __init__(self, services: Services, runs: Runs, is_approved: Callable[[str], bool]) -> None:
        """`is_approved` is true for the name of a missing workflow that a running turn may still restore."""
        self._services, self._runs, self._is_approved = services, runs, is_approved
        self._cursors = Facts(services.db, "ticked", _Cursor)
        self._held_cursors = Facts(services.db, "ticked while held", _Cursor)
        """For each workflow that awaits approval: its new schedule, and when that was first seen."""
        self._complaints: dict[str, str] = {}
        self.owes_a_tick = False

    def tick(
        self, workflows: Mapping[str, Workflow | Problem], now: float, held: Collection[str] = ()
    ) -> float:
        """Start what is due. Returns the time of the next tick. A cursor and its run share a commit.

        A workflow in `held` awaits approval. Its cursor does not advance, so its ticks are made up later.
        """
        cursors, held_cursors, soonest = self._cursors.all(), self._held_cursors.all(), math.inf
        self.owes_a_tick = False
        for name in (cursors.keys() | held_cursors.keys()) - workflows.keys():
            if not self._is_approved(name):
                self._cursors.remove(name)
                self._held_cursors.remove(name)
        for name, workflow in workflows.items():
            cursor, held_cursor = cursors.get(name), held_cursors.get(name)
            if isinstance(workflow, Problem):
                self._complain(name, workflow)
            elif name in held:
                if held_cursor is None or held_cursor.schedule != str(workflow.schedule):
                    self._held_cursors.put(name, _Cursor(str(workflow.schedule), now))
            else:
                self._complaints.pop(name, None)
                if held_cursor:
                    cursor = self._resume_schedule(workflow, cursor, held_cursor, now)
                if workflow.schedule:
                    soonest = min(soonest, self._tick(workflow, cursor, now))
                elif cursor:
                    self._cursors.remove(name)
        return soonest

    def next_run(self, workflow: Workflow, now: float) -> float | None:
        """In the past if a tick is still owed."""
        if not workflow.schedule:
            return None
        return workflow.schedule.after(_since(workflow, self._cursors.get(workflow.name), now))

    def posted(
        self, workflows: Mapping[str, Workflow | Problem], post: Post, hops: int, held: Collection[str]
    ) -> None:
        for workflow in workflows.values():
            if not isinstance(workflow, Problem) and post.room in workflow.rooms:
                if self._is_own(workflow, post, hops):
                    continue
                if workflow.name in held:
                    reason = f"It awaits your approval, so posts in {post.room} start no run until then."
                    self._complain(workflow.name, Problem(reason))
                    continue
                cause = f"message {post.id} in {post.room}"
                data = [Quote(sender=post.sender, text=post.text)]
                try:
                    self._runs.start(workflow, cause, workflow.values({}), data=data, hops=hops)
                except Problem as problem:
                    self._complain(workflow.name, problem)

    def _resume_schedule(
        self, workflow: Workflow, cursor: _Cursor | None, held_cursor: _Cursor, now: float
    ) -> _Cursor | None:
        """Return the cursor of a workflow that is no longer held. Report a tick that no run will make up."""
        name, schedule = workflow.name, workflow.schedule
        self._held_cursors.remove(name)
        if cursor and cursor.schedule == str(schedule):
            return cursor
        is_due = schedule and schedule.due(_since(workflow, held_cursor, now), now) is not None
        if cursor and cursor.next_tick and cursor.next_tick <= now and not is_due:
            missed_at = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(cursor.next_tick))
            self._services.owner.tell(
                f"⚠️ The workflow {code(name)} missed its run for {missed_at} while it awaited approval. "
                f"Its schedule has changed, so that run is not made up. "
                f"To run it now: {code(f'tieline workflows run {name}')}."
            )
        self._cursors.put(name, held_cursor)
        return held_cursor

    def _tick(self, workflow: Workflow, cursor: _Cursor | None, now: float) -> float:
        name, schedule, since = workflow.name, workflow.schedule, _since(workflow, cursor, now)
        assert schedule
        if (tick := schedule.due(since, now)) is not None:
            if (last := self._runs.last(name)) and last.state in ("queued", "running"):
                self.owes_a_tick = True  # Until that run ends.
                return math.inf
            source, since = f"workflow {name} at {tick:.0f}", now
            if not self._services.inbox.by_source(source):
                cause = f"its schedule, for {schedule.local(tick):%a %Y-%m-%d %H:%M %Z}"
                try:
                    self._runs.start(workflow, cause, workflow.values({}), source=source)
                except Problem as problem:
                    self._complain(name, problem)
        next_tick = schedule.after(since)
        if cursor != (advanced := _Cursor(str(schedule), since, next_tick)):
            self._cursors.put(name, advanced)
        return next_tick

    def _is_own(self, workflow: Workflow, post: Post, hops: int) -> bool:
        """A run's own post would start the next run."""
        return post.sender == f"@{workflow.persona}" and any(
            turn.conversation.workflow_name == workflow.name and turn.item.request.hops + 1 == hops
            for turn in self._services.turns
        )

    def _complain(self, name: str, problem: Problem) -> None:
        if self._complaints.get(name) != str(problem):
            self._complaints[name] = str(problem)
            self._services.owner.tell(f"⚠️ The workflow {code(name)} cannot run. {escape(str(problem))}")


def _since(workflow: Workflow, cursor: _Cursor | None, now: float) -> float:
    """A new schedule owes nothing. Nor does a clock that was far ahead stall one: `source` stops repeats."""
    if cursor is None or cursor.schedule != str(workflow.schedule) or cursor.since > now + _CLOCK_WAS_WRONG:
        return now
    return cursor.since
