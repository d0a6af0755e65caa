"""The conversations table, and the agent sessions that they have had."""

import time
from typing import Literal

from msgspec import Struct, field, json

from tieline.addresses import Place
from tieline.agents.api import Usage
from tieline.store.database import Database

Approvals = Literal["ask", "edits", "auto"]


class SessionRef(Struct, frozen=True):
    """A session can be resumed only by the same agent, in the same folder."""

    id: str
    agent: str
    cwd: str
    persona: str


class SessionRow(Struct, frozen=True):
    number: int
    ref: SessionRef
    conversation: int
    title: str
    began_at: float


class Memory(Struct, kw_only=True, omit_defaults=True):
    """What a conversation keeps. A choice that is None follows the persona."""

    group: bool = False
    engaged: bool = False
    """In a group: it answers without a mention."""
    engaged_at: float = 0
    """When the mention was sent. What was passed over before it may be delivered again after it."""
    last_read: str | None = None
    persona: str | None = None
    agent: str | None = None
    cwd: str | None = None
    model: str | None = None
    approvals: Approvals | None = None
    session: SessionRef | None = None
    usage: Usage = field(default_factory=Usage)


class Record(Struct):
    id: int
    place: Place
    scope: str
    """Empty for the owner's own conversation. Others in the same place never share its session."""
    memory: Memory


class Records:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, place: Place, scope: str, memory: Memory) -> Record:
        number = self._db.insert(
            "INSERT INTO conversations VALUES (NULL,?,?,?,?,?)", *place, scope, json.encode(memory)
        )
        return Record(number, place, scope, memory)

    def save(self, record: Record) -> None:
        self._db.write("UPDATE conversations SET memory=? WHERE id=?", json.encode(record.memory), record.id)

    def get(self, number: int) -> Record | None:
        return next(iter(self._select("id=?", number)), None)

    def at(self, place: Place, scope: str) -> Record | None:
        return next(iter(self._select("channel=? AND chat=? AND thread=? AND scope=?", *place, scope)), None)

    def in_chat(self, channel: str, chat: str, thread: str | None = None) -> list[Record]:
        if thread is None:
            return self._select("channel=? AND chat=?", channel, chat)
        return self._select("channel=? AND chat=? AND thread=?", channel, chat, thread)

    def _select(self, condition: str, *values: object) -> list[Record]:
        rows = self._db.read(f"SELECT * FROM conversations WHERE {condition}", *values)
        return [Record(row[0], Place(*row[1:4]), row[4], self._db.decode(row[5], Memory)) for row in rows]


class Sessions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def record(self, ref: SessionRef, conversation: int, title: str) -> None:
        """Note a new session, or that another conversation has taken it over."""
        self._db.write(
            "INSERT INTO sessions VALUES (?,?,?,?,?,?,?,NULL)"
            " ON CONFLICT (id, agent) DO UPDATE SET conversation=excluded.conversation",
            *(ref.id, ref.agent, ref.cwd, ref.persona, conversation, title, time.time()),
        )

    def usage(self, ref: SessionRef) -> Usage:
        row = self._db.read("SELECT usage FROM sessions WHERE id=? AND agent=?", ref.id, ref.agent).fetchone()
        return self._db.decode(row[0], Usage) if row and row[0] else Usage()

    def save_usage(self, ref: SessionRef, usage: Usage) -> None:
        blob = json.encode(usage)
        self._db.write("UPDATE sessions SET usage=? WHERE id=? AND agent=?", blob, ref.id, ref.agent)

    def latest(self, count: int) -> list[SessionRow]:
        return self._select("1 ORDER BY rowid DESC LIMIT ?", count)

    def named(self, name: str) -> SessionRow | None:
        """By the number that listings show, or by the agent's own id."""
        return next(iter(self._select("rowid=? OR id=? ORDER BY rowid DESC", name, name)), None)

    def _select(self, condition: str, *values: object) -> list[SessionRow]:
        rows = self._db.read(f"SELECT rowid, * FROM sessions WHERE {condition}", *values)
        return [SessionRow(row[0], SessionRef(*row[1:5]), *row[5:8]) for row in rows]
