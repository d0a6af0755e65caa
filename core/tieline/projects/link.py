"""The channel `project`, whose chats are the other homes. So each has a lane of the one outbox.

It sends two things: finished letters, and the ops of conversations that serve a chat bound from afar.
"""

import asyncio
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tieline.addresses import Place
from tieline.channels.channel import Channel, Host
from tieline.channels.folder import PROJECT, Folder
from tieline.channels.manifest import Manifest
from tieline.errors import Problem
from tieline.peer import Peer
from tieline.projects import letters
from tieline.projects.routes import Routes
from tieline.store.outbox import new_key
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Ready
from tieline_protocol.framing import Json

# Markdown crosses as written. The home with the chat formats and splits it.
_MANIFEST = Manifest(max_message_len=3_900_000, length_unit="bytes", pings="", can_edit=True, buttons=True)
_RETRY_SECONDS = 1
_LARGEST_FILE = 2_900_000  # What fits a letter in base 64.


class _AlwaysOpen(Peer):
    """Lets the outbox go ahead: `Link.call` does the waiting."""

    def __init__(self) -> None:
        self.gone = False


class Link(Channel):
    def __init__(self, host: Host, routes: Routes, bounce: Callable[[str, str, str], bool]) -> None:
        """`bounce` is told of a letter that cannot go, and returns whether it has told someone."""
        super().__init__(Folder(name=PROJECT, path=Path(), manifest=_MANIFEST, state="running"), host)
        self._accept(Ready(key_window=math.inf, ops=["turn"]))  # The receiver knows a repeat by its id.
        self._routes, self._bounce = routes, bounce
        self._statuses: dict[Place, Json] = {}

    def link(self, chat: str) -> Peer | None:
        return _AlwaysOpen()

    async def call(self, op: str, place: Place, **fields: Any) -> Json:
        if op == "typing":  # Repeats the status, for a home that was away when it last changed.
            return await self.call("edit", place, **self._statuses[place]) if place in self._statuses else {}
        key = fields.get("letter_id") or fields.get("key") or new_key()
        # The edit that ends a status has no `reply_to`, and has to arrive.
        if is_live := bool(fields.get("status") and fields.get("reply_to")):
            self._statuses[place] = {"msg_id": key} | fields
        elif place in self._statuses and fields.get("msg_id") == self._statuses[place]["msg_id"]:
            del self._statuses[place]
        text = fields.get("letter") or await self._as_letter(op, place, key, fields)
        try:
            await self._routes.carry(place.chat, text, None if is_live else key)
        except BridgeError as error:
            if error.kind in ("retry", "unknown", "auth", "rate_limited"):
                # A repeat is harmless and a home may be away for days, so this never counts as a failure.
                raise BridgeError("rate_limited", str(error), error.retry_after or _RETRY_SECONDS) from None
            if not self._bounce(place.chat, key, str(error)):
                raise BridgeError("refused", str(error)) from None
        return {"ok": True, "msg_id": key}

    async def _as_letter(self, op: str, place: Place, key: str, fields: Json) -> str:
        if not place.thread.isdecimal():
            raise BridgeError("refused", "a project is reached as @PROJECT/PERSONA or #PROJECT/ROOM")
        shown = {name: fields[name] for name in letters.Shown.__struct_fields__ if name in fields}
        shown |= {"id": key, "op": op, "chat": int(place.thread)}
        if op == "send_file":
            path = Path(fields["path"])
            if path.stat().st_size > _LARGEST_FILE:
                raise BridgeError("refused", "a file for another project has at most 2.9 MB")
            shown |= {"text": path.name, "content": await asyncio.to_thread(path.read_bytes)}
        try:
            return letters.encode(letters.Shown(**shown))
        except Problem as problem:
            raise BridgeError("too_long", str(problem)) from None
