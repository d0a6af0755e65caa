"""What homes say to each other. A letter never says who sent it: only the way that it came does.

Nothing in one grants authority. `agent` and `group` can only lower what the receiver's settings grant.
"""

import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, json

from tieline.errors import Problem
from tieline.store.outbox import new_key
from tieline_protocol.events import Quote
from tieline_protocol.ops import Option, TurnState

LARGEST = 4_000_000
SCRIPT = "owner"
"""The writer of a letter that no agent wrote."""

# These reach prompts and notices outside any markers, so they hold no free text.
Id = Annotated[str, Meta(pattern=r"\A[\w.-]{1,64}\Z")]
Handle = Annotated[str, Meta(pattern=r"\A[\w-]{1,64}(~[0-9]{1,18})?\Z")]
Name = Annotated[str, Meta(pattern=r"\A[@#]?[\w.-]{1,64}\Z")]
Number = Annotated[int, Meta(ge=0, lt=10**15)]


class Letter(Struct, tag_field="kind", tag=str.lower, kw_only=True, omit_defaults=True):
    id: Id = field(default_factory=new_key)
    """The same on every attempt."""


class Call(Letter, kw_only=True):
    """A letter that may get an `Answer`."""

    writer: Handle = SCRIPT
    hops: Number = 0


class Task(Call, kw_only=True):
    to: Handle
    text: str
    asked: bool = False
    waiting: Sequence[Id] = ()
    """The conversations that are held up until this is answered."""

    @property
    def is_reply(self) -> bool:
        """It is for a writer, not for a persona."""
        return self.to == SCRIPT or "~" in self.to


class Post(Call, kw_only=True):
    room: str
    text: str
    thread: Number | None = None
    tags: Sequence[str] = ()


class Read(Call, kw_only=True):
    address: str
    seconds: float | None = None
    thread: Number | None = None
    limit: Number = 20


class Hello(Call, kw_only=True):
    """Asks for the receiver's `Card`."""


class Typed(Call, kw_only=True):
    """What the owner typed or clicked in a bound chat."""

    chat: Number
    to: Handle
    text: str
    context: Sequence[Quote] = ()
    group: bool = False
    literal: bool = False
    tracked: bool = False
    sent_at: float = field(default_factory=time.time)
    seen: Id | None = None
    """The last `Shown` post that was in the chat when this was typed."""


class Shown(Letter, kw_only=True):
    """An op of the bridge protocol, for a bound chat."""

    chat: Number
    op: Literal["send", "ask", "send_file", "edit", "delete", "turn"]
    text: str = ""
    status: bool = False
    msg_id: Id | None = None
    reply_to: Id | None = None
    options: Sequence[Option] = ()
    state: TurnState = "done"
    content: bytes = b""


class Answer(Letter, kw_only=True):
    reply_to: Id
    state: Literal["done", "failed", "stopped", "merged", "refused"] = "done"
    text: str = ""
    data: Any = None


class Card(Struct):
    """What a home lets the asker do there."""

    authority: Literal["", "guest", "agent", "owner"] = ""
    personas: list[Name] = []
    rooms: list[Name] = []
    read: list[Name] = []


decode = json.Decoder(Task | Post | Read | Hello | Typed | Shown | Answer).decode


def encode(letter: Letter) -> str:
    if len(data := json.encode(letter)) > LARGEST:
        raise Problem(f"That is larger than the {LARGEST // 10**6} MB that can go to another project.")
    return data.decode()
