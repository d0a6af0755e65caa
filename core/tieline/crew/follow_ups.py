"""The answer to an `ask` stays on disk until its asker has it. Failing that, it arrives as a follow-up."""

import asyncio
import os
from typing import NamedTuple

from msgspec.structs import replace

from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.store.facts import Facts
from tieline.store.inbox import Request

_IN_DOUBT = "↻ The asker was cut off, and may have had this already.\n\n"


class Asker:
    def __init__(self, conversation: Conversation | None, taken: asyncio.Future[None]) -> None:
        """`taken` is set once the command or tool has passed its result on, and cancelled if it cannot."""
        self.conversation, self.taken = conversation, taken
        self._turn = conversation.turn if conversation else None

    @property
    def has_gone(self) -> bool:
        """A command can outlive the turn that ran it, and then nobody reads what it prints."""
        return self.taken.cancelled() or bool(self._turn and self._turn.item.state != "running")


class FollowUp(NamedTuple):
    conversation: int | None
    """None stands for a script, in whose place the owner is told."""
    request: Request


class FollowUps:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._kept = Facts(directory.services.db, "answers not yet taken", FollowUp)

    def start(self) -> None:
        """Deliver what the last run was handing over. The owner's chat may be known only once it is ready."""
        services, left = self._directory.services, self._kept.all()

        def catch_up(*_: object) -> None:
            for key in [key for key, each in left.items() if each.conversation or services.owner.place]:
                self._settle(key, left.pop(key), was_taken=False)

        services.channels.watchers.append(catch_up)
        catch_up()

    def unless_taken(self, asker: Asker | None, follow_up: FollowUp) -> None:
        """Call this in the step that records the answer, so that both share a commit."""
        if asker is None or asker.has_gone:
            self._deliver(*follow_up)
            return
        self._kept.put(key := os.urandom(8).hex(), follow_up)
        asker.taken.add_done_callback(lambda taken: self._settle(key, follow_up, not taken.cancelled()))

    def _settle(self, key: str, follow_up: FollowUp, was_taken: bool) -> None:
        self._kept.remove(key)
        if not was_taken:
            number, request = follow_up
            self._deliver(number, replace(request, text=_IN_DOUBT + request.text))

    def _deliver(self, number: int | None, request: Request) -> None:
        if number and (conversation := self._directory.get(number)):
            self._directory.submit(conversation, request)
        else:
            self._directory.services.owner.tell(request.text)
