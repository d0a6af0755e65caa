"""`@owner`: the owner's latest private chat, and the notices that go there."""

import logging
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from tieline.addresses import Place
from tieline.channels.channel import Channel
from tieline.channels.registry import Channels
from tieline.conversations.transcript import one_line
from tieline.delivery.courier import REPEAT_MARK
from tieline.delivery.outbox import Outbox
from tieline.render import Part, as_plain, code, escape, fence
from tieline.store.database import Database
from tieline.store.facts import Facts
from tieline.store.outbox import Parcel
from tieline.tasks import spawn
from tieline_protocol.errors import BridgeError

log = logging.getLogger(__name__)

_MOST_EARLY = 100
_TO_BE_MENDED = ("failed", "invalid", "unapproved", "missing_env", "missing_package")
_ON_ITS_WAY = ("starting", "reconnecting", "crashed")

_Visit = tuple[Place, list[str]]
"""A private chat, and the ids of whoever wrote there."""


class Owner:
    def __init__(self, db: Database, channels: Channels, outbox: Outbox) -> None:
        self._channels, self._outbox = channels, outbox
        self._saved = Facts(db, "owner", list[_Visit])
        self._visits = self._saved.get("visits") or []
        self._early = Facts(db, "early notices", list[str])
        self._last_copied_post = ""
        self._shared_chats = Facts(db, "shared owner chats", bool)
        """Each address that a bridge named as `owner_chat`, and that has since had a group message."""
        outbox.on_failure = self._not_delivered
        db.on_fault = self._disk_changed
        channels.watchers.append(self._channel_changed)

    def seen_at(self, place: Place, ids: list[str]) -> None:
        if not self._visits or self._visits[0] != (place, ids):
            others = [visit for visit in self._visits if visit[0].channel != place.channel]
            self._visits = [(place, ids), *others]
            self._saved.put("visits", self._visits)

    def seen_in_company(self, place: Place) -> None:
        """Others have joined what was a private chat, and so can read each of its threads."""
        chat, channel = place.whole_chat, self._channels.get(place.channel)
        if any(visit[0].whole_chat == chat for visit in self._visits):
            self._visits = [visit for visit in self._visits if visit[0].whole_chat != chat]
            self._saved.put("visits", self._visits)
        if channel and channel.ready.owner_chat == place.chat and not self._shared_chats.get(str(chat)):
            self._shared_chats.put(str(chat), True)

    @property
    def place(self) -> Place | None:
        return next(self._iter_private_chats(), None)

    def find_other_chat(self, address: Place) -> Place | None:
        """A private chat for what `address` refuses."""
        return next((each for each in self._iter_private_chats() if each != address), None)

    def _iter_private_chats(self) -> Iterator[Place]:
        """The owner's reachable private chats, the most recently used first."""
        for place, ids in self._visits:
            channel = self._channels.get(place.channel)
            if channel and channel.is_owner(*ids) and self._will_reach(channel, place.chat):
                yield place
        for channel in self._channels:
            if (chat := channel.ready.owner_chat) and self._will_reach(channel, chat):
                address = Place(channel.name, chat)
                if not self._shared_chats.get(str(address)):
                    yield address

    def tell(self, markdown: str, *, about_delivery: bool = False) -> bool:
        """Send a notice, or with nowhere to send it, log it."""
        if place := self.place:
            self._outbox.say(place, markdown, notice=about_delivery)
        else:
            log.warning("for the owner, who has no private chat yet: %s", markdown)
            if self._is_worth_keeping:
                self._early.put("texts", [*(self._early.get("texts") or ()), markdown][-_MOST_EARLY:])
        return place is not None

    @property
    def _may_learn_of_a_chat(self) -> bool:
        """A bridge names the owner's chat only once it is ready."""
        return any(channel.state in _ON_ITS_WAY for channel in self._channels.bridges.values())

    @property
    def _is_worth_keeping(self) -> bool:
        """Also while a bridge waits to be mended: one that the owner has used, or a failed chat bridge."""
        visited_channels = {place.channel for place, _ in self._visits}
        return self._may_learn_of_a_chat or any(
            channel.state in _TO_BE_MENDED
            if channel.name in visited_channels
            else channel.state == "failed" and not channel.manifest.public
            for channel in self._channels.bridges.values()
        )

    def _will_reach(self, channel: Channel, chat: str) -> bool:
        # A bridge that has just died, or is being stopped, has lost its link but is still `running`.
        is_up = channel.state == "running" and channel.name in self._channels.bridges
        return not channel.manifest.public and (
            is_up or channel.state in _ON_ITS_WAY or bool(channel.link(chat))
        )

    def _channel_changed(self, channel: Channel) -> None:
        self._tell_early_notices()
        if channel.state == "failed" and (self.place or self._may_learn_of_a_chat):
            self.tell(f"⚠️ The channel {channel.name} has stopped.\n\n{fence(channel.detail)}")

    def _tell_early_notices(self) -> None:
        place = self.place
        if (place or not self._is_worth_keeping) and (early := self._early.get("texts")):
            self._early.remove("texts")
            if place:
                self._outbox.say(place, "\n\n".join(early))

    def _not_delivered(self, parcel: Parcel) -> None:
        if parcel.content.notice:
            return
        part, path = parcel.content.part, parcel.content.fields.get("path")
        what = f"The file {code(Path(path).name)}" if path else "A message"
        destination = code(unquote(str(parcel.place)))
        text = (
            f"⚠️ {what} for {destination} was not confirmed: {escape(parcel.error or '')}. "
            "It is kept: see `tieline outbox`."
        )
        if parcel.state == "failed" and (other_chat := self.find_other_chat(parcel.place)):
            self._send_copy(parcel, text, other_chat)
            return
        # Words that were refused would take the notice down with them.
        if part and parcel.state == "unknown" and not parcel.publish_id:
            words = self._to_plain_text(part, parcel.place).removeprefix(REPEAT_MARK)
            text += f"\n\nIt begins “{escape(one_line(words, 200))}”"
        self.tell(text, about_delivery=True)

    def _send_copy(self, parcel: Parcel, notice: str, address: Place) -> None:
        """Send `notice` once per post, then the refused content separately, since it may be refused again."""
        if parcel.content.is_menu or parcel.content.op == "ask":
            # Its asker shows it again at `address`. A reply to a copy could answer another question there.
            if parcel.place in self._iter_private_chats():
                self._outbox.say(address, notice, notice=True)
            return
        if parcel.post != self._last_copied_post:
            self._last_copied_post = parcel.post
            self._outbox.say(address, f"{notice} A copy follows.", notice=True)
        part, path = parcel.content.part, parcel.content.fields.get("path")
        plain_text = self._to_plain_text(part, parcel.place) if part else ""
        is_markdown = self._channels.profile(parcel.place.channel).format.startswith("markdown")
        markdown = part.text if part and is_markdown and not part.plain else escape(plain_text)
        self._outbox.say(address, markdown, file=Path(path) if path else None, notice=True)

    def _to_plain_text(self, part: Part, address: Place) -> str:
        return "".join(each.text for each in as_plain(part, self._channels.profile(address.channel)))

    def _disk_changed(self, fault: str | None) -> None:
        if fault is None:
            self.tell("✅ tieline can write to its disk again, and is catching up.")
        elif place := self.place:
            text = (
                f"⚠️ tieline cannot write its state ({fault}). Messages wait until there is room on the disk."
            )
            spawn(self._tell_unsaved(place, text))

    async def _tell_unsaved(self, place: Place, text: str) -> None:
        """The one message that cannot go through the outbox."""
        channel = await self._channels.connected(place)
        try:
            await channel.call("send", place, text=text, plain=True, status=False)
        except BridgeError as error:
            log.warning("could not tell the owner: %s", error)
