"""Joins the crew's parts to the gateway. Those that read files are loaded only once there are such files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.crew.journal import Journal
from tieline.crew.mailbox import Mailbox
from tieline.crew.pacing import Pacing
from tieline.crew.reports import report
from tieline.crew.rooms import SESSIONS, Post, Rooms
from tieline.crew.runs import Runs
from tieline.personas import MAIN
from tieline.store.facts import Facts
from tieline.store.inbox import Item

if TYPE_CHECKING:
    from tieline.crew.library import Library


class Crew:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        services = self._services = directory.services
        self.mailbox, self.rooms, self.runs = Mailbox(directory), Rooms(services), Runs(directory)
        self._journal = Journal(services, self.rooms)
        self._projects = Facts(services.db, "trusted projects", bool)
        self.report_abroad: Callable[[Conversation, Item, str, str], None] | None = None
        """Takes an answer to an address in another project, once there are projects."""
        self._library: Library | None = None
        self._serving = False
        services.personas.has_review_state = self._has_stored_reviews()
        services.personas.projects = list(map(Path, self._projects.all()))
        services.personas.vet = lambda name, powers: self.library.vetting.powers(name, powers)
        services.holds.append(Pacing(services).hold)
        services.on_start.append(self._began)
        services.on_finish += [partial(report, self), self._ended]
        self.rooms.on_post.append(self._posted)

    @property
    def exists(self) -> bool:
        """Whether any of its files has been seen. `review` looks."""
        return self._library is not None

    @property
    def library(self) -> Library:
        return self._library or self._load_library()

    def start(self) -> None:
        """Called once the gateway serves."""
        self.mailbox.follow_ups.start()
        self._serve(True)

    def stop(self) -> None:
        self._serve(False)

    def review(self) -> None:
        """Take up whatever has changed in the files."""
        if self._has_files():
            self.library.review()

    def trust(self, project: Path, *, trusted: bool) -> None:
        if trusted:
            self._projects.put(str(project), True)
        else:
            self._projects.remove(str(project))
        self._services.personas.projects = list(map(Path, self._projects.all()))
        self.library.review()

    def _serve(self, serving: bool) -> None:
        self._serving = serving
        if self._library:
            self._library.ticking = serving
        self.review()

    def _has_files(self) -> bool:
        home, personas = self._services.config.home, self._services.personas
        if personas.has_review_state or personas.projects:
            return True
        return home.workflows.is_dir() or home.personas.is_dir()

    def _has_stored_reviews(self) -> bool:
        """Whether an approval or a held change is stored. Its file may have been removed since."""
        approved, held = (Facts(self._services.db, topic, object).all() for topic in ("vetted", "held"))
        return bool(held) or approved not in ({}, {f"personas {MAIN}": "{}"})

    def _load_library(self, *, beginning: Item | None = None, has_ended: bool = False) -> Library:
        from tieline.crew.library import Library

        library = self._library = Library(self._directory, self.runs)
        library.ticking, self._services.personas.has_review_state = self._serving, True
        library.review(beginning=beginning, has_ended=has_ended)
        return library

    def _began(self, conversation: Conversation, item: Item) -> None:
        self._review_changes(beginning=item if item.tries == 1 else None)

    def _ended(self, conversation: Conversation, item: Item) -> None:
        if item.tries:
            self._review_changes(has_ended=True)

    def _review_changes(self, *, beginning: Item | None = None, has_ended: bool = False) -> None:
        if self._library is None:
            if self._has_files():
                self._load_library(beginning=beginning, has_ended=has_ended)
        elif not self._library.is_reviewed:
            self._library.review(beginning=beginning, has_ended=has_ended)

    def _posted(self, post: Post, hops: int) -> None:
        if post.room != SESSIONS and post.thread == post.id and self._has_files():
            self.library.posted(post, hops)
