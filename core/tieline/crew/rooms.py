"""Rooms: named logs that agents, scripts and workflows post in."""

import re
import time
from collections.abc import Callable, Sequence

from msgspec import Struct, json

from tieline.addresses import Place
from tieline.conversations.services import Services
from tieline.errors import Problem
from tieline.render import code

SESSIONS = "#sessions"
_NAME = re.compile(r"#\w[\w.-]{0,63}")


class Post(Struct, frozen=True):
    id: int
    room: str
    thread: int
    """The id of the post that began it."""
    sender: str
    text: str
    tags: Sequence[str]
    created_at: float


class Rooms:
    def __init__(self, services: Services) -> None:
        self._services, self._db = services, services.db
        self.on_post: list[Callable[[Post, int], None]] = []
        """Called with the post and its hops. What a hook writes is committed with the post."""
        self._complaints: set[str] = set()

    def post(
        self,
        room: str,
        sender: str,
        text: str,
        thread: int | None = None,
        tags: Sequence[str] = (),
        hops: int = 0,
    ) -> Post:
        room, now, text = room_name(room), time.time(), self._services.config.redact(text)
        thread = None if thread is None else self._thread_of(room, thread)
        number = self._db.insert(
            "INSERT INTO posts VALUES (NULL,?,?,?,?,?,?)", room, thread, sender, text, json.encode(tags), now
        )
        post = Post(number, room, thread or number, sender, text, tags, now)
        for name, address in self._services.config.settings.rooms.items():
            if name.removeprefix("#").lower() == room[1:]:
                self._mirror(post, address)
        for hook in self.on_post:
            hook(post, hops)
        return post

    def read(self, room: str, *, after: float = 0, thread: int | None = None, limit: int = 20) -> list[Post]:
        room = room_name(room)
        if not self._db.read("SELECT 1 FROM posts WHERE room=? LIMIT 1", room).fetchone():
            raise Problem(f"There is no room {room}. `tieline rooms` lists them.")
        rows = self._db.read(
            "SELECT id, coalesce(thread, id) AS root, sender, text, tags, created_at FROM posts"
            " WHERE room=? AND created_at>? AND root=coalesce(?, root) ORDER BY id DESC LIMIT ?",
            *(room, after, None if thread is None else self._thread_of(room, thread), limit),
        )
        return [
            Post(number, room, root, sender, text, json.decode(tags), created_at)
            for number, root, sender, text, tags, created_at in reversed(rows)
        ]

    def summary(self) -> list[tuple[str, int, float]]:
        """Each room, its number of posts and the time of the last."""
        return self._db.read("SELECT room, count(*), max(created_at) FROM posts GROUP BY room").fetchall()

    def _mirror(self, post: Post, address: str) -> None:
        """A wrong setting costs no post."""
        try:
            publish(self._services, address, f"{code(post.sender)} in {code(post.room)}:\n\n{post.text}")
        except Problem as problem:
            news = f"⚠️ {code(post.room)} is not being mirrored (`rooms` in tieline.toml). {problem}"
            if news not in self._complaints:
                self._complaints.add(news)
                self._services.owner.tell(news)

    def _thread_of(self, room: str, number: int) -> int:
        row = self._db.read(
            "SELECT coalesce(thread, id) FROM posts WHERE id=? AND room=?", number, room
        ).fetchone()
        if row is None:
            raise Problem(f"There is no thread {number} in {room}.")
        return int(row[0])


def publish(services: Services, address: str, markdown: str, publish_id: str | None = None) -> None:
    """Post in a chat that a file names. Raises Problem if it cannot go out, though it may be kept."""
    try:
        place = Place.parse(address)
    except Problem:
        raise Problem(f"{code(address)} is not a chat. Write CHANNEL:CHAT.") from None
    services.outbox.say(place, markdown, publish_id=publish_id)
    if services.channels.is_open:  # A command's environment is not the gateway's.
        services.channels.check_reachable(place.channel)


def room_name(address: str) -> str:
    if not _NAME.fullmatch(address):
        raise Problem(
            f"{address[:80]!r} is not a room. Write # and up to 64 letters, digits, dots or hyphens."
        )
    return address.lower()
