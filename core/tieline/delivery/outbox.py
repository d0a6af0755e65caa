"""Everything that the gateway says leaves through here.

Each chat has a lane, which sends its parcels in order and waits for no other chat. Edits, deletions
and reactions have a second lane behind the first, so that they never hold up an answer.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tieline import render
from tieline.addresses import Place
from tieline.channels.registry import Channels
from tieline.delivery.courier import Courier, in_pieces
from tieline.settings import Config
from tieline.store.database import Database
from tieline.store.outbox import Content, Parcel, Parcels, new_key
from tieline.tasks import call_each, log_fault, spawn

log = logging.getLogger(__name__)

_MOST_PARTS = 10
_MOST_RENDERED = 250_000  # Characters. Rendering more would hold up every other chat.
_LEFT_OUT = "\n\n… The rest is too long for a chat. /export has all of it."
_TIDYING = ("edit", "delete", "react")

Done = Callable[[Parcel], None]
"""Called once a post is settled, with its first parcel that was not delivered, or else its last."""
_LaneKey = tuple[str, str, bool]


class Outbox:
    def __init__(self, config: Config, db: Database, channels: Channels) -> None:
        self._config, self._channels = config, channels
        self.flush, self.redact_stream = db.flush, config.redact.redact_stream
        self.parcels = Parcels(db)
        self.courier = Courier(db, self.parcels, channels, config.redact)
        self.on_failure: Done = lambda parcel: None
        self._lanes: dict[_LaneKey, deque[Parcel]] = {}
        self._workers: dict[_LaneKey, asyncio.Task[None]] = {}
        self._callbacks: dict[str, Done] = {}
        self._open = False

    def start(self) -> None:
        """Go on with what the last run left, then send each parcel as it is posted."""
        self._open = True
        for parcel in self.parcels.undelivered():
            if parcel.state == "held":
                parcel.state = "pending"
            if parcel.state in ("pending", "sending"):
                self._enqueue(parcel)

    async def settle(self, seconds: float) -> None:
        """Give the lanes that can be reached a moment to empty."""
        reachable = [
            worker
            for (name, chat, _), worker in self._workers.items()
            if (channel := self._channels.get(name)) and channel.link(chat)
        ]
        if reachable:
            await asyncio.wait(reachable, timeout=seconds)

    async def stop(self) -> None:
        self._open = False
        for worker in self._workers.values():
            worker.cancel()
        await asyncio.gather(*self._workers.values(), return_exceptions=True)

    def say(
        self,
        place: Place,
        markdown: str,
        *,
        reply_to: str | None = None,
        options: Sequence[dict[str, str]] = (),
        file: Path | None = None,
        publish_id: str | None = None,
        notice: bool = False,
        is_menu: bool = False,
        done: Done | None = None,
    ) -> str:
        """Post a message, a file from the uploads folder, or both, and return the post's id.

        `is_menu` marks a question or an offer, of which no text goes as a file.
        """
        self._config.refresh_secrets()
        redact, profile = self._config.redact, self._channels.profile(place.channel)
        markdown = redact(markdown)
        options = [option | {"label": redact(option["label"])} for option in options]
        about: dict[str, Any] = {"reply_to": reply_to} if reply_to else {}
        fields = about | {"options": options} if options else about
        longest = max(_MOST_RENDERED, 2 * _MOST_PARTS * profile.limit)
        is_cut = len(markdown) > longest and not (options or is_menu)
        parts = render.render(markdown[:longest] + _LEFT_OUT if is_cut else markdown, profile)
        if markdown and not (parts or file):  # Nothing in it can be shown, but its post must not vanish.
            parts = render.render("…", profile)
        content = Content(op="ask" if options else "send", fields=fields, notice=notice, is_menu=is_menu)
        contents = in_pieces(content, parts)
        if len(parts) > _MOST_PARTS and not (options or is_menu) and (whole := self._as_file(markdown)):
            attached = about | {"path": str(whole), "caption": "The whole answer"}
            contents[1:] = [Content(op="send_file", fields=attached, instead=parts[1:])]
        if file:
            contents.append(Content(op="send_file", fields=about | {"path": str(file), "caption": ""}))
        post = new_key()
        if done and contents:
            self._callbacks[post] = done
        for content in contents:
            self._add(Parcel(post=post, place=place, content=content, publish_id=publish_id))
        return post

    def watch(self, post: str, done: Done) -> None:
        """Like `done` of `say`. The post may be one that an earlier run left undelivered."""
        self._callbacks[post] = done

    def perform(self, place: Place, op: str, markdown: str = "", **fields: Any) -> None:
        """Post an op that is not a message, such as an edit."""
        self._add(self._parcel_for(place, op, markdown, fields))

    def in_case_of_crash(self, place: Place, op: str, markdown: str = "", **fields: Any) -> Parcel:
        """Store an op that goes out after a restart, unless it is removed from `parcels` before."""
        parcel = self._parcel_for(place, op, markdown, fields)
        parcel.state = "held"
        self.parcels.add(parcel)
        return parcel

    def retry(self, parcel: Parcel) -> None:
        """Send a failed or parked parcel again, or a held one now."""
        parcel.state, parcel.doubt_since, parcel.doubts, parcel.error = "pending", None, 0, None
        self.parcels.save(parcel)
        self._enqueue(parcel)

    def withdraw(self, parcel: Parcel) -> None:
        """Take a parcel that is `pending` out of its lane."""
        key = (parcel.place.channel, parcel.place.chat, False)
        if key not in self._lanes:
            return
        lane = self._lanes[key]
        if queued := next((each for each in lane if each.id == parcel.id), None):
            lane.remove(queued)
        else:  # Its lane's worker is waiting to try it again.
            self._workers[key].cancel()
            self._workers[key] = spawn(self._drain(key))

    def upload_path(self, name: str) -> Path:
        """A new place for a file that is to be sent."""
        folder = self._config.home.uploads / f"f{new_key()[1:]}"  # Pruning keeps a name of digits alone.
        folder.mkdir(mode=0o700, parents=True)
        return folder / self._config.redact(name)

    def _parcel_for(self, place: Place, op: str, markdown: str, fields: dict[str, Any]) -> Parcel:
        profile = self._channels.profile(place.channel)
        part = render.live(self._config.redact(markdown), profile) if markdown else None
        return Parcel(post=new_key(), place=place, content=Content(op=op, part=part, fields=fields))

    def _as_file(self, markdown: str) -> Path | None:
        try:
            path = self.upload_path("answer.md")
            path.write_text(markdown, encoding="utf-8")
        except OSError:
            return None
        return path

    def _add(self, parcel: Parcel) -> None:
        self.parcels.add(parcel)
        self._enqueue(parcel)

    def _enqueue(self, parcel: Parcel) -> None:
        if not self._open:
            return
        key = (parcel.place.channel, parcel.place.chat, parcel.content.op in _TIDYING)
        if key not in self._lanes:
            self._lanes[key] = deque()
            self._workers[key] = spawn(self._drain(key))
        self._lanes[key].append(parcel)

    async def _drain(self, key: _LaneKey) -> None:
        lane, (channel, chat, tidying) = self._lanes[key], key
        try:
            while lane:
                if tidying and (answers := self._workers.get((channel, chat, False))):
                    await asyncio.wait([answers])
                parcel = lane.popleft()
                if replacements := await self._deliver(parcel):
                    lane.extendleft(reversed(self._replace(parcel, replacements)))
                else:
                    self._close(parcel, last=not lane or lane[0].post != parcel.post)
        finally:
            if self._workers[key] is asyncio.current_task():
                del self._lanes[key], self._workers[key]

    async def _deliver(self, parcel: Parcel) -> Sequence[Content]:
        try:
            return await self.courier.deliver(parcel)
        except Exception as error:
            log_fault(f"a fault while sending to {parcel.place}", error)
            parcel.state, parcel.error = "failed", f"a fault in tieline: {error!r}"
            self.parcels.save(parcel)
            return ()

    def _replace(self, old: Parcel, contents: Sequence[Content]) -> list[Parcel]:
        self.parcels.remove(old)
        pieces = [
            Parcel(
                post=old.post,
                position=f"{old.position}.{number:06}",
                place=old.place,
                content=content,
                publish_id=old.publish_id,
            )
            for number, content in enumerate(contents)
        ]
        for piece in pieces:
            self.parcels.add(piece)
        return pieces

    def _close(self, parcel: Parcel, *, last: bool) -> None:
        if not parcel.is_message:
            self.parcels.remove(parcel)
        elif parcel.state != "delivered":
            log.warning("not delivered to %s (%s): %s", parcel.place, parcel.state, parcel.error)
            call_each([self.on_failure], parcel)
        if (last or parcel.state != "delivered") and (done := self._callbacks.pop(parcel.post, None)):
            call_each([done], parcel)
