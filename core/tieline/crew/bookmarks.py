"""Bookmarks: the exact sessions that a crew was in, to return to later."""

import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.setup import setup_of, spec_of
from tieline.errors import Problem
from tieline.store.conversations import Memory
from tieline.store.facts import Facts


class Mark(Struct, frozen=True):
    persona: str
    role: str
    conversation: int = 0
    memory: Memory | None = None
    """None where the persona had no session."""


class Bookmark(Struct, frozen=True):
    captured_at: float
    marks: Sequence[Mark]


class Bookmarks:
    def __init__(self, directory: Directory) -> None:
        self._directory, self._services = directory, directory.services
        self.saved = Facts(self._services.db, "bookmarks", Bookmark)

    def capture(self, roles: dict[str, str]) -> Bookmark:
        """For each persona: its standing conversation, and the chat in which it last spoke."""
        latest: dict[tuple[str, bool], Conversation] = {}
        for conversation in self._by_last_turn():
            session = conversation.memory.session
            if session and not (conversation.is_guest or conversation.workflow_name):
                latest[session.persona, conversation.is_internal] = conversation
        marks = []
        for name, role in roles.items():
            own = [each for (persona, _), each in latest.items() if persona == name]
            marks += [Mark(name, role, each.id, each.memory) for each in own] or [Mark(name, role)]
        return Bookmark(time.time(), marks)

    async def restore(self, mark: Mark) -> None:
        """Raises Problem, and leaves the conversation as it was, unless the agent opens that very session."""
        conversation = self._directory.get(mark.conversation)
        if not (conversation and mark.memory and (ref := mark.memory.session)):
            raise Problem("Its conversation is gone.")
        row = self._services.sessions.named(ref.id)
        holder = row and self._directory.get(row.conversation)
        involved = {conversation, holder} if holder and holder.memory.session == ref else {conversation}
        self._check_idle(involved)
        await self._probe(conversation, mark.memory)
        self._check_idle(involved)
        for each in involved:
            each.memory.session = None
        for field in ("persona", "agent", "cwd", "model", "session"):
            setattr(conversation.memory, field, getattr(mark.memory, field))
        conversation.memory.usage = self._services.sessions.usage(ref)  # It may have been used since.
        for each in involved:
            each.save()
        self._services.sessions.record(ref, conversation.id, row.title if row else "")

    async def _probe(self, conversation: Conversation, memory: Memory) -> None:
        """Open the session on the side, so that a miss costs the conversation nothing."""
        assert memory.session
        record = self._services.records.get(conversation.id)
        assert record
        then = Conversation(self._services, structs.replace(record, memory=memory))
        if not (setup := setup_of(then)).owns(memory.session):
            raise Problem("The persona's agent or folder has changed since.")
        pool, spec = self._services.pool, structs.replace(spec_of(then, setup), key=f"probe {then.key}")
        try:
            async with pool.session(spec) as session:
                if session.id != memory.session.id:
                    raise Problem("The agent no longer has that session.")
        finally:
            await pool.forget(spec.key)

    def _check_idle(self, conversations: set[Conversation]) -> None:
        if conversations & self._directory.busy.keys():
            raise Problem("It is busy. Try again after `tieline wait`.")

    def _by_last_turn(self) -> Iterator[Conversation]:
        rows = self._services.db.read(
            "SELECT conversation FROM inbox WHERE session IS NOT NULL GROUP BY conversation ORDER BY max(id)"
        )
        return filter(None, (self._directory.get(number) for (number,) in rows.fetchall()))
