"""The tasks, on disk, and the requests that are watching them."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from a2a.types import a2a_pb2 as a2a

_KEEP_SECONDS = 30 * 24 * 3600
ENDED = (a2a.TASK_STATE_COMPLETED, a2a.TASK_STATE_FAILED, a2a.TASK_STATE_CANCELED, a2a.TASK_STATE_REJECTED)
_SCHEMA = """
PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
CREATE TABLE IF NOT EXISTS tasks (
    id TEXT PRIMARY KEY, sender TEXT, context TEXT, is_open INTEGER, changed_at REAL, task BLOB);
CREATE INDEX IF NOT EXISTS tasks_by_context ON tasks (sender, context, is_open);
CREATE INDEX IF NOT EXISTS tasks_by_age ON tasks (changed_at);
CREATE TABLE IF NOT EXISTS messages (
    sender TEXT, id TEXT, task TEXT REFERENCES tasks ON DELETE CASCADE, is_delivered INTEGER,
    PRIMARY KEY (sender, id));
CREATE INDEX IF NOT EXISTS messages_by_task ON messages (task);
PRAGMA foreign_keys=ON;
"""


class Ledger:
    """Every look-up names the sender, so that nobody finds another's task."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        self._watchers: dict[str, list[asyncio.Queue[a2a.Task]]] = {}

    def get(self, sender: str, task_id: str) -> a2a.Task | None:
        return next(self._select("sender=? AND id=?", sender, task_id), None)

    def open_in(self, sender: str, context: str) -> a2a.Task | None:
        return next(self._select("sender=? AND context=? AND is_open", sender, context), None)

    def with_message(self, sender: str, message_id: str) -> a2a.Task | None:
        found = self._select("id=(SELECT task FROM messages WHERE sender=? AND id=?)", sender, message_id)
        return next(found, None)

    def newest_first(self, sender: str) -> Iterator[a2a.Task]:
        return self._select("sender=? ORDER BY changed_at DESC", sender)

    def undelivered(self) -> list[tuple[str, str]]:
        """The sender and id of each message that the core has not confirmed."""
        return self._db.execute(
            "SELECT sender, id FROM messages WHERE NOT is_delivered ORDER BY rowid"
        ).fetchall()

    def save(self, sender: str, task: a2a.Task, new_message: str | None = None) -> None:
        task.status.timestamp.GetCurrentTime()
        is_open, now = task.status.state not in ENDED, time.time()
        with self._db:
            self._db.execute(
                "INSERT INTO tasks VALUES (?,?,?,?,?,?) ON CONFLICT (id) DO UPDATE"
                " SET is_open=excluded.is_open, changed_at=excluded.changed_at, task=excluded.task",
                (task.id, sender, task.context_id, is_open, now, task.SerializeToString()),
            )
            if new_message:
                self._db.execute("INSERT INTO messages VALUES (?,?,?,0)", (sender, new_message, task.id))
                self._db.execute("DELETE FROM tasks WHERE changed_at<?", (now - _KEEP_SECONDS,))
        for watcher in self._watchers.get(task.id, ()):
            watcher.put_nowait(task)

    def mark_delivered(self, sender: str, message_id: str) -> None:
        with self._db:
            self._db.execute(
                "UPDATE messages SET is_delivered=1 WHERE sender=? AND id=?", (sender, message_id)
            )

    @contextlib.contextmanager
    def watching(self, task_id: str) -> Iterator[asyncio.Queue[a2a.Task]]:
        """Gives the task as each `save` leaves it."""
        changes: asyncio.Queue[a2a.Task] = asyncio.Queue()
        watchers = self._watchers.setdefault(task_id, [])
        watchers.append(changes)
        try:
            yield changes
        finally:
            watchers.remove(changes)
            if not watchers:
                del self._watchers[task_id]

    def _select(self, condition: str, *values: str) -> Iterator[a2a.Task]:
        rows = self._db.execute(f"SELECT task FROM tasks WHERE {condition}", values).fetchall()
        return (a2a.Task.FromString(row[0]) for row in rows)
