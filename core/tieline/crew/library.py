"""Keeps up with a crew's files, and runs its workflows. Loaded only where there is a crew."""

import asyncio
import contextlib
import os
import time
from functools import partial
from typing import TYPE_CHECKING

from tieline import userfiles
from tieline.conversations.directory import Directory
from tieline.crew.rooms import Post
from tieline.crew.runs import Runs
from tieline.crew.triggers import Triggers
from tieline.crew.vetting import Vetting
from tieline.errors import Problem
from tieline.personas import MAIN, Powers
from tieline.stamps import Reading
from tieline.store.inbox import Item
lazy from tieline.crew import workflow as workflow_files

if TYPE_CHECKING:
    from tieline.crew.roster import Roster
    from tieline.crew.workflow import Workflow

_LONGEST_SLEEP = 30
"""A timer stands still during a suspend and ignores a clock that is set, so look at the clock this often."""


class Library:
    def __init__(self, directory: Directory, runs: Runs) -> None:
        self._services = directory.services
        self.vetting = Vetting(directory, self._is_suspect, self.review)
        self.triggers = Triggers(
            self._services, runs, lambda name: self.vetting.is_approved(f"workflows {name}")
        )
        self.ticking = False
        self._reading: Reading[dict[str, Workflow | Problem]] = Reading()
        self._timer: asyncio.TimerHandle | None = None
        self._reviewed: object = None
        self._beginning = 0
        self._has_ended = False

    def workflows(self) -> dict[str, Workflow | Problem]:
        """As the files are now, held ones included."""
        shelves = self._services.personas.shelves()
        if not any(os.path.isdir(shelf.root / "workflows") for shelf in shelves):
            return {}
        return self._reading.get(shelves, partial(workflow_files.read_all, shelves))

    def runnable(self, name: str) -> Workflow:
        workflows, name = self.workflows(), name.lower()
        if (workflow := workflows.get(name)) is None:
            hint = userfiles.did_you_mean(name, workflows) or " `tieline workflows` lists them."
            raise Problem(f"There is no workflow `{name}`.{hint}")
        if isinstance(workflow, Problem):
            raise workflow
        if not self.vetting.allows(workflow):
            raise Problem(f"{name} awaits the owner's approval: `tieline workflows approve {name}`.")
        self._services.personas.get(workflow.persona)
        return workflow

    @property
    def is_reviewed(self) -> bool:
        """Whether a review would find nothing to do, but for ticks that the timer will see to."""
        is_waiting = self.triggers.owes_a_tick or self.vetting.has_news
        return not is_waiting and self._reviewed == self._read_definitions()

    def review(self, *, beginning: Item | None = None, has_ended: bool = False) -> None:
        """Vet every file, start what is due, and set the one timer."""
        # `_has_ended` stays set if the review raises, so that the next one still suspects the turn.
        self._beginning, self._has_ended = beginning.id if beginning else 0, self._has_ended or has_ended
        self.vetting.has_news = False
        try:
            roster, powers, workflows = definitions = self._read_definitions()
            self._review_personas(roster, powers)
            held = self._review_workflows(workflows)
            keys = [*map("personas {}".format, powers), *map("workflows {}".format, workflows)]
            self.vetting.keep_only(keys, is_turn_running=self._is_turn_running())
        finally:
            self._beginning = 0
        self._reviewed, self._has_ended = definitions, False
        if self._timer:
            self._timer.cancel()
        if self.ticking:
            soonest = self.triggers.tick(workflows, time.time(), held)
            if workflows or self._services.personas.projects or self._services.config.home.workflows.is_dir():
                wait = min(soonest - time.time(), _LONGEST_SLEEP)
                self._timer = asyncio.get_running_loop().call_later(wait, self.review)

    def posted(self, post: Post, hops: int) -> None:
        workflows = self.workflows()
        self.triggers.posted(workflows, post, hops, self._review_workflows(workflows))

    def _review_personas(self, roster: Roster | None, powers: dict[str, Powers | None]) -> None:
        self.vetting.inherited.record_grants(roster.read_grants() if roster else {})
        for name, requested in powers.items():
            if requested:
                self.vetting.powers(name, requested)
            elif roster:
                self.vetting.record_invalid(f"personas {name}", roster.get_files(name))

    def _review_workflows(self, workflows: dict[str, Workflow | Problem]) -> set[str]:
        """Return the names of those that await approval."""
        held = set()
        for name, workflow in workflows.items():
            if isinstance(workflow, Problem):
                paths = workflow_files.find_files(self._services.personas.shelves()).get(name, ())
                self.vetting.record_invalid(f"workflows {name}", paths)
            elif not self.vetting.allows(workflow):
                held.add(name)
        return held

    def _read_definitions(
        self,
    ) -> tuple[Roster | None, dict[str, Powers | None], dict[str, Workflow | Problem]]:
        """The powers are None for a broken persona, which is told to whoever uses it."""
        if (roster := self._services.personas.roster()) is None:
            return None, {MAIN: Powers()}, self.workflows()
        powers = dict.fromkeys(roster.names())
        for name in powers:
            with contextlib.suppress(Problem):
                powers[name] = roster.powers(name)
        return roster, powers, self.workflows()

    def _is_suspect(self) -> bool:
        return self._has_ended or self._is_turn_running()

    def _is_turn_running(self) -> bool:
        """Asked of the inbox, so that it holds for a turn that a crash cut short."""
        # The first condition is that of the inbox's partial index.
        running = "SELECT 1 FROM inbox WHERE state IN ('waiting', 'running') AND state='running' AND id!=?"
        return bool(self._services.db.read(running, self._beginning).fetchone())
