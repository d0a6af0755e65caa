"""The outbox table: one row for each op that has to reach a bridge."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, field, json

from tieline.addresses import Place
from tieline.render import Part
from tieline.store.database import Database

State = Literal["held", "pending", "sending", "delivered", "failed", "unknown"]
"""`held` goes out only once released, or after a restart. `unknown` is parked."""


def new_key() -> str:
    return os.urandom(10).hex()


class Content(Struct, kw_only=True, omit_defaults=True):
    op: str
    key: str = field(default_factory=new_key)
    part: Part | None = None
    fields: dict[str, Any] = {}
    instead: Sequence[Part] = ()
    """What to send if this file cannot be."""
    repeat: bool = False
    """Already marked as a possible repeat."""
    reworded: bool = False
    """Already tried again as plain text."""
    notice: bool = False
    """Tells of a failure, so its own failure is only logged."""
    is_menu: bool = False
    """Part of a question or an offer, which is shown again by its asker and never copied."""


class Parcel(Struct, eq=False, kw_only=True):
    id: int = 0
    post: str
    """Shared by the parts of one message."""
    position: str = ""
    """Sorts a chat's parcels. The pieces of a parcel extend its position."""
    place: Place
    content: Content
    created_at: float = field(default_factory=time.time)
    state: State = "pending"
    doubt_since: float | None = None
    """When the first attempt began that may have landed."""
    doubts: int = 0
    msg_id: str | None = None
    error: str | None = None
    publish_id: str | None = None
    sent_at: float | None = None
    """The platform's timestamp of the post in Unix seconds, if the bridge returned one. Not persisted."""

    @property
    def is_message(self) -> bool:
        """Other ops can be repeated safely, and lost without harm."""
        return self.content.op in ("send", "ask", "send_file")


class Parcels:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, parcel: Parcel) -> None:
        parcel.id = self._db.insert(
            "INSERT INTO outbox (post, position, channel, chat, thread, content, created_at, state,"
            " publish_id) VALUES (?,?,?,?,?,?,?,?,?)",
            *(parcel.post, parcel.position, *parcel.place, json.encode(parcel.content)),
            *(parcel.created_at, parcel.state, parcel.publish_id),
        )
        parcel.position = parcel.position or _position(parcel.id)

    def save(self, parcel: Parcel) -> None:
        self._db.write(
            "UPDATE outbox SET state=?, doubt_since=?, doubts=?, msg_id=?, error=? WHERE id=?",
            *(parcel.state, parcel.doubt_since, parcel.doubts, parcel.msg_id, parcel.error, parcel.id),
        )

    def remove(self, parcel: Parcel) -> None:
        self._db.write("DELETE FROM outbox WHERE id=?", parcel.id)

    def undelivered(self) -> list[Parcel]:
        return self._select("state != 'delivered'")

    def published(self, publish_id: str) -> list[Parcel]:
        return self._select("publish_id=?", publish_id)

    def is_sent_since(self, address: Place, msg_id: str, post: str) -> bool:
        """Whether `msg_id` is a part of `post`, or of a later post in the same chat."""
        return bool(
            self._db.read(
                "SELECT 1 FROM outbox WHERE id >= (SELECT min(id) FROM outbox WHERE post=?)"
                " AND channel=? AND chat=? AND msg_id=?",
                *(post, address.channel, address.chat, msg_id),
            )
        )

    def _select(self, condition: str, *values: object) -> list[Parcel]:
        rows = self._db.read(
            "SELECT id, post, position, channel, chat, thread, content, created_at, state, doubt_since,"
            f" doubts, msg_id, error, publish_id FROM outbox WHERE {condition}",
            *values,
        )
        parcels = (_parcel(row, self._db) for row in rows)
        return sorted(parcels, key=lambda parcel: parcel.position)


def _position(number: int) -> str:
    return f"{number:016}"


def _parcel(row: Sequence[Any], db: Database) -> Parcel:
    number, post, position, channel, chat, thread, content, created_at, state, *rest = row
    doubt_since, doubts, msg_id, error, publish_id = rest
    return Parcel(
        id=number,
        post=post,
        position=position or _position(number),
        place=Place(channel, chat, thread),
        content=db.decode(content, Content),
        created_at=created_at,
        state=state,
        doubt_since=doubt_since,
        doubts=doubts,
        msg_id=msg_id,
        error=error,
        publish_id=publish_id,
    )
