"""What a team chat's bridge needs in order to fetch what it missed.

A position is a whole number that grows with time in all chats alike: a message's id, or its timestamp.
On each connect that does not resume, and with the live stream already open but not yet read:

    positions.begin(now)                     before `ready`
    for each chat, and each of its `threads` where the platform keeps those apart:
        deliver what came `after` it, then `advance`
    positions.caught_up(now)

`now` is the platform's newest position from before the walk began. After that, `advance` past each live post.
"""

import contextlib
from collections.abc import Iterator

from tieline_common.recent import remember
from tieline_protocol.cursor import Cursor
from tieline_protocol.events import Message
from tieline_protocol.kit import Bridge

_MOST_THREADS = 100  # Each costs a request in every catch-up.
_MOST_RECENT = 4096
_LISTED_SECONDS = 5  # A post may take this long to show in the history.
_SETTLED_SECONDS = 600  # No live event comes later than this. Slack repeats one for five minutes.


class Positions:
    """How far each chat and each followed thread has been delivered. Every change is saved at once."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._chats: dict[str, int] = cursor.setdefault("chats", {})
        self._threads: dict[str, int] = cursor.setdefault("threads", {})  # The least recently used first.

    def begin(self, now: int) -> None:
        """On the first start ever, make all that is older than `now` history, which is never delivered."""
        if "floor" not in self._cursor:
            self._cursor.save(floor=now)

    def caught_up(self, now: int) -> None:
        """Nothing up to `now` is missing. A chat that turns up later is read from there."""
        if now > self._cursor["floor"]:
            for chat in [chat for chat, position in self._chats.items() if position <= now]:
                del self._chats[chat]
            self._cursor.save(floor=now)

    def after(self, chat: str, thread: str | None = None) -> int:
        """The position of the last post that needs no delivery."""
        own = self._threads.get(f"{chat}/{thread}", 0) if thread else self._chats.get(chat, 0)
        return max(own, int(self._cursor["floor"]))

    def advance(self, position: int, chat: str, thread: str | None = None) -> None:
        """Call it once `deliver` has returned. A thread that is not followed has no position to move."""
        if position <= self.after(chat, thread):
            return
        if not thread:
            self._chats[chat] = position
        elif self._threads.pop(key := f"{chat}/{thread}", None) is not None:
            self._threads[key] = position
        else:
            return
        self._cursor.save()

    def follow(self, chat: str, thread: str, position: int) -> None:
        """Catch up on this thread too, from `position` on."""
        if not self.follows(chat, thread):
            remember(self._threads, f"{chat}/{thread}", position, _MOST_THREADS)
            self._cursor.save()

    def follows(self, chat: str, thread: str) -> bool:
        return f"{chat}/{thread}" in self._threads

    def threads(self, chat: str) -> list[str]:
        return [key.removeprefix(f"{chat}/") for key in self._threads if key.startswith(f"{chat}/")]

    def unfollow(self, chat: str, thread: str) -> None:
        if self._threads.pop(f"{chat}/{thread}", None) is not None:
            self._cursor.save()


class Intake(Positions):
    """Delivers each post once, whether it comes live, from the backlog, or both ways.

    The core knows only the messages that it took. One that it passed over must not come again after a
    mention, when it would count as a follow-up. `second` is how much a position grows in one.
    """

    def __init__(self, bridge: Bridge, second: int) -> None:
        super().__init__(bridge.cursor)
        self._bridge, self._second = bridge, second
        self._recent: dict[str, None] = {}
        self._is_live = True

    @contextlib.contextmanager
    def catching_up(self, now: int) -> Iterator[None]:
        self._is_live = False
        yield
        self.caught_up(now - _LISTED_SECONDS * self._second)
        self._is_live = True

    async def take(self, message: Message, position: int, thread: str | None) -> None:
        """`thread` is where the platform lists the post: None for one that only starts a thread."""
        if (key := f"{message.chat}/{position}") in self._recent:
            return
        if message.thread and (message.mentioned or not message.group):
            self.follow(message.chat, message.thread, position - 1)
        await self._bridge.deliver(message)
        remember(self._recent, key, None, _MOST_RECENT)
        self.advance(position, message.chat, thread)
        margin = _SETTLED_SECONDS * self._second
        if self._is_live and position > self.after("") + 2 * margin:
            self.caught_up(position - margin)  # Or the next catch-up would read days of threads again.
