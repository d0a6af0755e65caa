"""Signs that a turn is running: typing, a reaction, and one message edited in place.

Only its tidying up is stored, since only the newest state matters. A turn that ends at once costs nothing.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from tieline import render
from tieline.addresses import Place
from tieline.channels.registry import Channels
from tieline.delivery.courier import part_fields
from tieline.delivery.outbox import Outbox
from tieline.tasks import spawn
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

_TYPING_AFTER = 0.25
_MESSAGE_AFTER = 1.0

_edit_turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()
"""Platforms limit edits by chat, so the threads of a chat take turns."""


class LiveStatus:
    def __init__(
        self, channels: Channels, outbox: Outbox, place: Place, reply_to: str | None, view: Callable[[], str]
    ) -> None:
        self._channels, self._outbox, self._place, self._view = channels, outbox, place, view
        self._about = {"reply_to": reply_to} if reply_to else {}
        self._timer = asyncio.get_running_loop().call_later(_TYPING_AFTER, self._begin)
        self._stale = asyncio.Event()
        self._ended = asyncio.Event()
        self._summary, self._succeeded = "", True
        self.typing = True

    def refresh(self) -> None:
        self._stale.set()

    def close(self, summary: str, *, succeeded: bool) -> None:
        """Shrink the message to `summary`, or with none remove it."""
        self._summary, self._succeeded = summary, succeeded
        self._timer.cancel()
        self._ended.set()
        self._stale.set()

    def _begin(self) -> None:
        if channel := self._channels.get(self._place.channel):
            spawn(self._type(channel.manifest.typing_interval))
            if channel.can("react") and self._about:
                spawn(self._react(self._about["reply_to"]))
            if channel.manifest.can_edit:
                spawn(self._show(channel.manifest.edit_interval))

    async def _type(self, interval: float) -> None:
        while not self._ended.is_set():
            if self.typing:
                await self._try("typing")
            await self._pause(interval)

    async def _react(self, msg_id: str) -> None:
        await self._try("react", msg_id=msg_id, reaction="seen")
        await self._ended.wait()
        self._outbox.perform(
            self._place, "react", msg_id=msg_id, reaction="done" if self._succeeded else "failed"
        )

    async def _show(self, interval: float) -> None:
        await self._pause(_MESSAGE_AFTER - _TYPING_AFTER)
        turns = _edit_turns.setdefault((self._place.channel, self._place.chat), asyncio.Lock())
        msg_id, shown = await self._post()
        if msg_id is None:
            return
        leftover = self._outbox.in_case_of_crash(self._place, "delete", msg_id=msg_id)
        while not self._ended.is_set():
            await self._stale.wait()
            async with turns:
                await self._pause(interval)
                self._stale.clear()
                if self._ended.is_set() or (fields := self._fields()) == shown:
                    continue
                if _is_passing(await self._try("edit", msg_id=msg_id, **fields)):
                    self._stale.set()
                else:
                    shown = fields
        self._outbox.parcels.remove(leftover)
        if self._summary:
            self._outbox.perform(self._place, "edit", self._summary, msg_id=msg_id, status=True)
        else:
            self._outbox.perform(self._place, "delete", msg_id=msg_id)

    async def _post(self) -> tuple[str | None, Json]:
        channel = self._channels.get(self._place.channel)
        if self._ended.is_set() or not (channel and channel.can("find")):
            return await self._send()
        unclaimed = self._outbox.in_case_of_crash(self._place, "delete")
        await self._outbox.flush()
        msg_id, fields = await self._send(key=unclaimed.content.key)
        if msg_id is None and fields:
            await self._ended.wait()
            self._outbox.retry(unclaimed)
        else:
            self._outbox.parcels.remove(unclaimed)
        return msg_id, fields

    async def _send(self, **key: str) -> tuple[str | None, Json]:
        """The message's id if that is known, and what it shows if it may have landed."""
        while not self._ended.is_set():
            fields = self._fields()
            result = await self._try("send", **fields, **key)
            if not isinstance(result, BridgeError):
                return result.get("msg_id"), fields
            if not _is_passing(result):
                return None, fields
        return None, {}

    def _fields(self) -> Json:
        markdown, profile = self._view().rstrip(), self._channels.profile(self._place.channel)
        start = max(0, len(markdown) - 4 * profile.limit)  # `render.live` shows nothing before this index.
        part = render.live(markdown[:start] + self._outbox.redact_stream(markdown[start:]), profile)
        return part_fields(part) | self._about | {"status": True}

    async def _try(self, op: str, **fields: Any) -> Json | BridgeError:
        try:
            if channel := self._channels.get(self._place.channel):
                return await channel.call(op, self._place, **fields)
            return BridgeError("refused", "the channel is gone")
        except BridgeError as error:
            if _is_passing(error):
                await self._pause(error.retry_after or 1)
            return error

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ended.wait()


def _is_passing(result: Json | BridgeError) -> bool:
    return isinstance(result, BridgeError) and result.kind in ("retry", "rate_limited")
