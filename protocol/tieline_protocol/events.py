"""What a bridge tells the core. Each event is named on the wire as its class, in lower case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(kw_only=True)
class Ready:
    protocol: int = 1
    owner_chat: str | None = None
    key_window: float = 0
    max_message_len: int | None = None
    ops: Sequence[str] = ()


@dataclass(kw_only=True)
class Quote:
    """Text that the sender did not type: data for the agent, never a command."""

    sender: str = ""
    text: str


@dataclass(kw_only=True)
class File:
    """An attachment: at `path` in the inbox folder, or to be fetched by `ref`."""

    name: str = ""
    mime: str = ""
    path: str | None = None
    ref: str | None = None
    error: str | None = None


@dataclass(kw_only=True)
class Message:
    chat: str
    sender: str = ""
    text: str = ""
    msg_id: str | None = None
    thread: str | None = None
    reply_to: str | None = None
    group: bool = False
    mentioned: bool = False
    click: bool = False
    context: Sequence[Quote] = ()
    files: Sequence[File] = ()
    sent_at: float | None = None
    album: str | None = None
    sender_aliases: Sequence[str] = ()
    to: str | None = None
    hops: int = 0
    wake: bool = False
    unsupported_content: str | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.files or self.context)


@dataclass(kw_only=True)
class Reaction:
    chat: str
    sender: str
    emoji: str
    thread: str | None = None
    sender_aliases: Sequence[str] = ()


@dataclass(kw_only=True)
class Closed:
    """A thread was archived, or with no `thread` the whole chat."""

    chat: str
    thread: str | None = None


@dataclass(kw_only=True)
class Gap:
    """The bridge was away for longer than the platform keeps messages."""

    detail: str


@dataclass(kw_only=True)
class Health:
    state: Literal["running", "reconnecting", "failed"]
    detail: str = ""


Event = Ready | Message | Reaction | Closed | Gap | Health
