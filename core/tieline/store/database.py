"""Writes that are visible at once and committed in groups.

All the writes of one step of the event loop share a transaction, so whatever is written without
an `await` in between is atomic. Nothing may be acknowledged or sent before `flush` returns.
If the disk refuses a commit, the writes are kept and tried again, and `flush` waits.
If the file proves damaged, nothing more is committed, and so nothing more is acknowledged or sent.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, cast

import msgspec

from tieline.errors import Problem
from tieline.store import schema
from tieline.tasks import call_each

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


class Rows(list[Any]):
    """Read in full, so that damage shows inside `Database` and not while a caller iterates."""

    def fetchone(self) -> Any:
        return self[0] if self else None

    def fetchall(self) -> list[Any]:
        return self


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._uncommitted: list[tuple[str, Sequence[Any]]] = []
        self._waiting: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self.fault: str | None = None
        self.on_fault: Callable[[str | None], None] = lambda fault: None
        self.damage: Exception | None = None
        self.on_damage: Callable[[], object] = lambda: None

    def read(self, sql: str, *values: Any) -> Rows:
        try:
            return Rows(self._connection.execute(sql, values))
        except sqlite3.DatabaseError as error:
            raise self._judge(error) from None

    def decode[T](self, blob: bytes, kind: type[T]) -> T:
        try:
            return cast(T, _decoder(kind).decode(blob))
        except ValueError as error:
            raise self._give_up(error) from None

    def write(self, sql: str, *values: Any) -> sqlite3.Cursor:
        try:
            if not self._connection.in_transaction:
                self._connection.execute("BEGIN")
                # A timer, unlike call_soon, lets all that is ready now join this commit.
                self._timer = asyncio.get_running_loop().call_later(0, self._commit)
            cursor = self._connection.execute(sql, values)
        except sqlite3.DatabaseError as error:
            raise self._judge(error) from None
        self._uncommitted.append((sql, values))
        return cursor

    def insert(self, sql: str, *values: Any) -> int:
        return self.write(sql, *values).lastrowid or 0

    def when_durable(self, action: Callable[[], None]) -> None:
        if self._uncommitted or self.damage:
            self._waiting.append(action)
        else:
            action()

    async def flush(self) -> None:
        durable = asyncio.Event()
        self.when_durable(durable.set)
        await durable.wait()

    def close(self) -> None:
        self.on_fault = lambda fault: None
        if self._connection.in_transaction:
            self._commit()
        if self._timer:
            self._timer.cancel()
        self._connection.close()

    def _commit(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self.damage:
            return
        try:
            self._connection.commit()
        except sqlite3.DatabaseError as error:
            if schema.is_damage(error):
                self._give_up(error)
            else:
                self._start_over()
                self._report(str(error))
            return
        self._uncommitted.clear()
        waiting, self._waiting = self._waiting, []
        call_each(waiting)
        self._report(None)

    def _start_over(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._commit)
        try:
            self._connection.rollback()
            self._connection.execute("BEGIN")
            for sql, values in self._uncommitted:
                self._connection.execute(sql, values)
        except sqlite3.DatabaseError as error:
            self._give_up(error)

    def _report(self, fault: str | None) -> None:
        was, self.fault = self.fault, fault
        if bool(was) != bool(fault):
            log.warning("state.db %s", f"cannot be written: {fault}" if fault else "can be written again")
            self.on_fault(fault)

    def _judge(self, error: sqlite3.DatabaseError) -> Exception:
        """A failure of the file may have undone the transaction. A wrong statement undoes only itself."""
        return self._give_up(error) if schema.is_damage(error) or schema.is_obstacle(error) else error

    def _give_up(self, error: Exception) -> Problem:
        if not self.damage:
            self.damage = error
            self.on_damage()
        return Problem(f"state.db cannot be used: {error}.")


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """Damage cancels the task that entered the block, which then ends in a Problem."""
    db, task = Database(schema.open_to_write(path)), asyncio.current_task()
    assert task
    db.on_damage = task.cancel
    try:
        yield db
    finally:
        db.on_damage = lambda: None
        db.close()
        if db.damage:
            task.uncancel()
            raise Problem(f"tieline has stopped. {schema.explain(path, db.damage)}") from None
