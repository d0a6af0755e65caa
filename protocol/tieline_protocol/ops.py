"""What the core asks of a bridge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

TurnState = Literal["working", "asking", "merged", "done", "failed", "stopped"]


class Option(TypedDict):
    value: str
    label: str


class Style(TypedDict):
    """A range of UTF-16 units, for formats that keep styles apart from text."""

    start: int
    length: int
    style: Literal["BOLD", "ITALIC", "STRIKETHROUGH", "MONOSPACE"]


@dataclass(kw_only=True)
class Op:
    """The place that an op concerns; all that `typing` needs."""

    chat: str
    thread: str | None = None
    reply_to: str | None = None


@dataclass(kw_only=True)
class Send(Op):
    """`send`, and with `options`, `ask`."""

    text: str
    plain: bool = False
    status: bool = False
    key: str | None = None
    options: Sequence[Option] = ()
    styles: Sequence[Style] = ()
    alt: str | None = None


@dataclass(kw_only=True)
class SendResult:
    """The result of `send` and `ask`. `sent_at` has the clock and resolution of `Message.sent_at`."""

    msg_id: str
    sent_at: float | None = None


@dataclass(kw_only=True)
class Edit(Send):
    msg_id: str


@dataclass(kw_only=True)
class Delete(Op):
    msg_id: str


@dataclass(kw_only=True)
class SendFile(Op):
    path: str
    caption: str = ""
    key: str | None = None


@dataclass(kw_only=True)
class Find(Op):
    key: str


@dataclass(kw_only=True)
class Read(Op):
    before: str
    after: str | None = None


@dataclass(kw_only=True)
class React(Op):
    msg_id: str
    reaction: Literal["seen", "done", "failed"]


@dataclass(kw_only=True)
class Fetch(Op):
    ref: str


@dataclass(kw_only=True)
class Turn(Op):
    state: TurnState


class Command(TypedDict):
    name: str
    description: str


@dataclass(kw_only=True)
class Menu:
    """The commands that the platform should offer to people. It concerns no one chat."""

    commands: Sequence[Command]


REQUESTS: dict[str, type[Op | Menu]] = {
    "send": Send,
    "ask": Send,
    "edit": Edit,
    "delete": Delete,
    "typing": Op,
    "send_file": SendFile,
    "find": Find,
    "read": Read,
    "react": React,
    "fetch": Fetch,
    "turn": Turn,
    "menu": Menu,
}
OPTIONAL = ("find", "read", "react", "fetch", "turn", "menu")
