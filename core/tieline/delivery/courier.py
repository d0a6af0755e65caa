"""Gets one parcel to its platform, or finds out that it cannot be done.

The rule behind it all: `sending` is on disk before a bridge sees a message. So after a crash a
parcel that is `pending` was never sent, and one that is `sending` is in doubt.
"""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from tieline import render
from tieline.channels.channel import Channel
from tieline.channels.registry import Channels
from tieline.store.database import Database
from tieline.store.outbox import Content, Parcel, Parcels, State, new_key
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

REPEAT_MARK = "↻ Possible repeat"
_MOST_DOUBTS = 10  # A message that kills its bridge each time must not block the chat for ever.
_MOST_RETRIES = 1500  # About a day, at the longest pause.
_MOST_MINOR_RETRIES = 5
_LONGEST_PAUSE = 60
_KEY_MARGIN = 0.8  # The retry has to arrive within the window too.


class Courier:
    def __init__(
        self, db: Database, parcels: Parcels, channels: Channels, redact: Callable[[str], str]
    ) -> None:
        self._db, self._parcels, self._channels, self._redact = db, parcels, channels, redact

    async def deliver(self, parcel: Parcel) -> Sequence[Content]:
        """Leave the parcel delivered, failed or parked; or return what has to go in its place."""
        failures = 0
        refused: set[str] = set()  # The ways of settling a doubt that have proved of no use.
        while parcel.state in ("pending", "sending"):
            channel = await self._channels.connected(parcel.place)
            link = channel.link(parcel.place.chat)
            if (way := self._way(parcel, channel, refused)) == "repeat":
                return self._repeat(parcel, channel)
            try:
                await (self._find if way == "find" else self._send)(parcel, channel)
            except BridgeError as error:
                parcel.error = self._redact(str(error))
                parcel.doubts += error.kind == "unknown"
                self._mark(parcel, "pending" if parcel.doubt_since is None else "sending")
                if error.kind == "rate_limited":
                    await asyncio.sleep(max(error.retry_after or 1, 0.01))
                elif error.kind == "auth":
                    channel.become("failed", str(error))
                    await asyncio.sleep(1)
                elif error.kind not in ("retry", "unknown"):
                    if parcel.doubt_since is None:
                        return self._reword(parcel, channel, error)
                    refused.add(way)  # The earlier attempt may still have landed.
                elif parcel.doubts >= _MOST_DOUBTS:
                    self._mark(parcel, "unknown")
                elif failures >= (_MOST_RETRIES if parcel.is_message else _MOST_MINOR_RETRIES):
                    self._mark(parcel, "failed" if parcel.doubt_since is None else "unknown")
                else:
                    await self._back_off(failures, channel, parcel.place.chat, link)
                    failures += 1
        return ()

    def _way(self, parcel: Parcel, channel: Channel, refused: set[str]) -> str:
        if parcel.doubt_since is None:
            return "send"
        key_holds = 0 <= time.time() - parcel.doubt_since < channel.ready.key_window * _KEY_MARGIN
        if key_holds and "key" not in refused:
            return "key"
        return "find" if channel.can("find") and "find" not in refused else "repeat"

    async def _back_off(self, failures: int, channel: Channel, chat: str, link: object) -> None:
        """A new connection is worth trying at once."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(0.25 * 2 ** min(failures, 10), _LONGEST_PAUSE)):
                await self._channels.until(lambda: channel.link(chat) is not link)

    async def _send(self, parcel: Parcel, channel: Channel) -> None:
        earlier_doubt = parcel.doubt_since
        if earlier_doubt is None:
            if parcel.is_message:
                parcel.doubt_since = time.time()
                self._mark(parcel, "sending")
            await self._db.flush()
        try:
            response = await _perform(parcel, channel)
        except BridgeError as error:
            if error.kind != "unknown":
                parcel.doubt_since = earlier_doubt
            raise
        self._delivered(parcel, response)

    async def _find(self, parcel: Parcel, channel: Channel) -> None:
        # A request whose sender has died may still be on its way into the platform.
        await asyncio.sleep(min(1, max(0, (parcel.doubt_since or 0) + 1 - time.time())))
        response = await channel.call("find", parcel.place, key=parcel.content.key)
        if response.get("msg_id"):
            self._delivered(parcel, response)
        else:
            parcel.doubt_since = None

    def _repeat(self, parcel: Parcel, channel: Channel) -> Sequence[Content]:
        """With no way to know, an answer goes once more. Anything else waits for the owner."""
        content = parcel.content
        if content.repeat or parcel.publish_id:
            parcel.error = "it may or may not have arrived"
            self._mark(parcel, "unknown")
            return ()
        content = replace(content, repeat=True, key=new_key())
        if content.part is None:
            caption = render.caption(f"{REPEAT_MARK}\n{content.fields['caption']}", channel.profile)
            return [replace(content, fields=content.fields | {"caption": caption})]
        return in_pieces(content, render.prefixed(content.part, REPEAT_MARK, channel.profile))

    def _reword(self, parcel: Parcel, channel: Channel, error: BridgeError) -> Sequence[Content]:
        """The platform will not take it as it is."""
        content, part = parcel.content, parcel.content.part
        parts: Sequence[render.Part] = ()
        if content.instead:
            reply_to = {name: value for name, value in content.fields.items() if name == "reply_to"}
            content, parts = Content(op="send", fields=reply_to), content.instead
        elif part and error.kind == "too_long" and parcel.is_message:
            parts = render.smaller(part, channel.profile)
        elif part and error.kind in ("markup", None) and not content.reworded:
            content, parts = replace(content, reworded=True), render.as_plain(part, channel.profile)
        if parcel.content.repeat and len(parts) != 1:  # Only the first piece would bear the mark.
            self._mark(parcel, "unknown")
            return ()
        if not parts:
            self._mark(parcel, "failed")
        return in_pieces(content, parts)

    def _delivered(self, parcel: Parcel, response: Json) -> None:
        msg_id = response.get("msg_id")
        parcel.sent_at = _parse_timestamp(response.get("sent_at"))
        parcel.msg_id, parcel.error = msg_id if isinstance(msg_id, str) else None, None
        self._mark(parcel, "delivered")

    def _mark(self, parcel: Parcel, state: State) -> None:
        parcel.state = state
        self._parcels.save(parcel)


async def _perform(parcel: Parcel, channel: Channel) -> Json:
    """A `delete` with no `msg_id` is of the message that was sent with its key, if that landed."""
    content, fields = parcel.content, op_fields(parcel)
    if content.op == "delete" and "msg_id" not in fields:
        found = await channel.call("find", parcel.place, key=content.key)
        if not found.get("msg_id"):
            return found
        fields["msg_id"] = found["msg_id"]
    return await channel.call(content.op, parcel.place, **fields)


def _parse_timestamp(value: Any) -> float | None:
    """Return `value` if it is a finite number, else None."""
    return float(value) if type(value) in (int, float) and abs(value) <= sys.float_info.max else None


def in_pieces(content: Content, parts: Sequence[render.Part]) -> list[Content]:
    """One op for each part. Buttons stay under the last, and an edit has room for only one."""
    pieces = [replace(content, part=part, key=new_key()) for part in parts]
    if content.op == "ask":
        for piece in pieces[:-1]:
            piece.op, piece.fields = "send", {k: v for k, v in content.fields.items() if k != "options"}
    return pieces[-1:] if content.op == "edit" else pieces


def op_fields(parcel: Parcel) -> dict[str, Any]:
    content = parcel.content
    key = {"key": content.key} if parcel.is_message else {}
    return (part_fields(content.part) if content.part else {}) | content.fields | key


def part_fields(part: render.Part) -> dict[str, Any]:
    return {"text": part.text, "plain": part.plain, "status": False, **part.extra}
