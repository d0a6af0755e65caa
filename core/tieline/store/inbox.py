"""The inbox table: everything that has asked for a turn or a command."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, json

from tieline.addresses import Place
from tieline.store.database import Database
from tieline_protocol.events import File, Quote

NOBODY = "-"
"""As `report_to`: the answer is only recorded."""

Authority = Literal["owner", "agent", "guest", "wake"]
Outcome = Literal["done", "failed", "stopped", "merged"]


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
    authority: Authority = "owner"
    sender: str = ""
    msg_id: str | None = None
    reply_to: str | None = None
    """The `msg_id` of the message that the sender explicitly replied to."""
    literal: bool = False
    """A prompt, even if it looks like a command."""
    is_continued: bool = False
    """An earlier turn on it was cut after it had used a tool."""
    is_retried: bool = False
    """An earlier turn on it was refused an approval because the owner did not answer."""
    tracked: bool = False
    """Its bridge wants `turn` ops."""
    context: Sequence[Quote] = ()
    files: Sequence[File] = ()
    sent_at: float | None = None
    album: str | None = None
    hops: int = 0
    caller: int | None = None
    """The conversation of the agent that sent this."""
    asked: bool = False
    """The caller wants the answer."""
    report_to: str | None = None
    """An address that gets the answer, in place of the conversation's own."""
    timeout: float | None = None
    first: bool = False
    """It goes ahead of all that was waiting when it came."""


class Item(Struct, eq=False):
    id: int
    conversation: int
    request: Request
    received_at: float
    state: Literal["waiting", "running"] | Outcome = "waiting"
    tries: int = 0
    acted: bool = False
    """A tool was reported, so the turn may not run again unasked."""
    session: str | None = None
    answer: str | None = None
    stop_wanted: bool = False
    """It was told to stop, so it neither begins nor runs again."""


_COLUMNS = "id, conversation, request, received_at, state, tries, acted, session, answer, stop_wanted"


class Inbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, conversation: int, request: Request, source: str | None = None) -> Item:
        """`source` names the message at its origin, so that a redelivery can be told."""
        now = time.time()
        number = self._db.insert(
            "INSERT INTO inbox (conversation, source, request, received_at, state)"
            " VALUES (?,?,?,?,'waiting')",
            *(conversation, source, json.encode(request), now),
        )
        return Item(number, conversation, request, now)

    def save(self, item: Item) -> None:
        self._db.write(
            "UPDATE inbox SET state=?, tries=?, acted=?, session=?, answer=?, stop_wanted=? WHERE id=?",
            *(item.state, item.tries, item.acted, item.session, item.answer, item.stop_wanted, item.id),
        )

    def reword(self, item: Item, request: Request) -> None:
        item.request = request
        self._db.write("UPDATE inbox SET request=? WHERE id=?", json.encode(request), item.id)

    def get(self, number: int) -> Item | None:
        return next(iter(self._select("id=?", number)), None)

    def by_source(self, source: str) -> Item | None:
        return next(iter(self._select("source=?", source)), None)

    def unfinished(self) -> list[Item]:
        """Those that were running, then the rest as they stood in their queues."""
        items = self._select("state IN ('waiting', 'running') ORDER BY id")
        return sorted(items, key=lambda item: (item.state == "waiting", -item.id * item.request.first))

    def of_session(self, session: str) -> list[Item]:
        return self._select("session=? ORDER BY id", session)

    def latest(self, conversation: int, count: int) -> list[Item]:
        return self._select("conversation=? ORDER BY id DESC LIMIT ?", conversation, count)[::-1]

    def list_timestamps(self, address: Place, *, before_id: int, count: int) -> list[tuple[float, float]]:
        """`(received_at, sent_at)` of the owner's last `count` timestamped messages in the chat."""
        return self._db.read(
            "SELECT received_at, json_extract(CAST(request AS TEXT), '$.sent_at') AS sent_at FROM inbox"
            " WHERE id<? AND conversation IN (SELECT id FROM conversations WHERE channel=? AND chat=?)"
            " AND sent_at NOTNULL AND json_extract(CAST(request AS TEXT), '$.authority') ISNULL"
            " ORDER BY id DESC LIMIT ?",
            *(before_id, address.channel, address.chat, count),
        )

    def _select(self, condition: str, *values: object) -> list[Item]:
        rows = self._db.read(f"SELECT {_COLUMNS} FROM inbox WHERE {condition}", *values)
        items = [Item(row[0], row[1], self._db.decode(row[2], Request), *row[3:]) for row in rows]
        for item in items:  # SQLite gives 0 and 1, which JSON would not take for booleans.
            item.acted, item.stop_wanted = bool(item.acted), bool(item.stop_wanted)
        return items
