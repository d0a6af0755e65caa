"""The one check on who gets in. Whatever is not let in here gets silence, and a line in the log."""

import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from weakref import WeakSet

from msgspec import json
from msgspec.structs import replace

from tieline import logs, userfiles
from tieline.addresses import Place, is_abroad
from tieline.channels.channel import Channel
from tieline.conversations import commands
from tieline.conversations.addressee import addressee
from tieline.conversations.conversation import GUESTS, Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.menu import is_yes_or_no, token_of
from tieline.conversations.transcript import one_line
from tieline.personas import MAIN
from tieline.render import escape
from tieline.store.inbox import NOBODY, Request
from tieline.tasks import log_fault, spawn
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Closed, Event, File, Gap, Message, Reaction, Ready

log = logging.getLogger(__name__)

_STOP_SIGN = "🛑"
_WARN_EVERY = 60


class Gate:
    def __init__(self, directory: Directory) -> None:
        self._directory, self._services = directory, directory.services
        self._log_refusal = logs.Throttled(log, per_minute=30)
        self._has_menu: WeakSet[Channel] = WeakSet()
        self._guest_turns: dict[str, tuple[int, int]] = {}
        self._warned_at: dict[str, float] = {}

    def receive(self, channel: Channel, event: Event) -> None:
        """Store or refuse the event before returning, since its `ack` follows."""
        try:
            self._receive(channel, event)
        except Exception as error:  # Or the event would come again and again, ahead of all others.
            log_fault(f"a fault while taking an event from {channel.name}", error)
            self._warn(f"{channel.name} sent something that met a fault in tieline.", "See the log.")

    def _warn(self, news: str, detail: str) -> None:
        """A bridge decides how often, so the owner hears the same news once a minute at most."""
        if time.monotonic() - self._warned_at.get(news, -_WARN_EVERY) < _WARN_EVERY:
            self._log_refusal("%s %r", news, detail[:200])
        elif not self._services.db.damage:
            self._warned_at[news] = time.monotonic()
            self._services.owner.tell(f"⚠️ {news} {escape(detail[:1000])}")

    def _receive(self, channel: Channel, event: Event) -> None:
        match event:
            case Message() if not event.is_empty or event.unsupported_content:
                self._message(channel, event)
            case Reaction() if event.emoji.startswith(_STOP_SIGN):
                self._stop_sign(channel, event)
            case Ready() if channel.can("menu") and channel not in self._has_menu:
                self._has_menu.add(channel)
                menu = [{"name": name, "description": text} for name, text in commands.SUMMARIES.items()]
                self._services.outbox.perform(Place(channel.name, ""), "menu", commands=menu)
            case Closed():
                self._closed(channel, event)
            case Gap():
                self._warn(f"{channel.name} may have missed messages.", event.detail)

    def _message(self, channel: Channel, message: Message) -> None:
        place = Place(channel.name, message.chat, message.thread or "")
        source = source_of(channel.name, message)
        if source and (stored := self._services.inbox.by_source(source)):
            self._discard_files(channel, message, keep=stored.request.files)
            return
        if message.group:
            self._services.owner.seen_in_company(place)
        if channel.is_owner(message.sender, *message.sender_aliases) and not message.wake:
            self._from_owner(channel, place, message, source)
            return
        if message.group and not message.click and not token_of(message.text):
            self._another_person_spoke(place)
        if refusal := self._why_no_guest(channel, message):
            self._log_refusal(
                "%s: ignored %r in %r: %s", channel.name, message.sender[:80], place.chat[:80], refusal
            )
            self._discard_files(channel, message)
            if channel.can("turn") and message.msg_id:
                spawn(_turn_away(channel, place, message.msg_id))
        else:
            self._from_guest(channel, place, message, source)

    def _from_owner(self, channel: Channel, place: Place, message: Message, source: str | None) -> None:
        request, is_click = _request(channel, message), bool(token_of(message.text))
        scope = f"@{message.to.removeprefix('@')}" if message.to else ""
        if (message.click and not is_click) or not self._is_addressed(place, scope, message, request):
            self._discard_files(channel, message)
            if not message.click:
                self._services.offers.lapse(place)
            return
        conversation = self._directory.open(place, scope)
        if is_click and message.group and not conversation.memory.group:
            conversation.memory.group = True
            conversation.save()
        elif not is_click:
            self._note_audience(conversation, message)
            if conversation.is_private:
                self._services.owner.seen_at(place, [message.sender, *message.sender_aliases])
        if message.is_empty:
            self._report_empty_message(conversation, request, source, message.unsupported_content or "")
            return
        if not message.to:
            target, request = addressee(self._directory, conversation, request)
            if target is not conversation and not target.turn:  # So it answers no other persona's question.
                self._directory.submit(target, request, source)
                return
            conversation = target
        self._directory.receive(conversation, request, source)

    def _report_empty_message(
        self, conversation: Conversation, request: Request, source: str | None, content_type: str
    ) -> None:
        """Store the request as finished, so that a redelivery of `source` gets no second notice."""
        item = self._services.inbox.add(conversation.id, request, source)
        noun = escape(one_line(content_type, 40))
        conversation.finish(item, "done", f"⚠️ I found no text in that {noun}, so the agent did not get it.")

    def _is_addressed(self, place: Place, scope: str, message: Message, request: Request) -> bool:
        if not message.group or message.mentioned or token_of(message.text):
            return True
        if (conversation := self._directory.find(place, scope)) is None:
            return False
        questions, offers, memory = self._services.questions, self._services.offers, conversation.memory
        return (
            (memory.engaged and (message.sent_at is None or message.sent_at >= memory.engaged_at))
            or questions.is_picked(place, request)
            or (bool(offers.match(place, request)) and not is_yes_or_no(request.text))
        )

    def _note_audience(self, conversation: Conversation, message: Message) -> None:
        memory = conversation.memory
        before = (memory.group, memory.engaged, memory.persona)
        memory.group = message.group
        if message.group and message.mentioned and message.thread and not memory.engaged:
            memory.engaged, memory.engaged_at = True, message.sent_at or 0
        memory.persona = message.to.removeprefix("@") if message.to else memory.persona
        if (memory.group, memory.engaged, memory.persona) != before:
            conversation.save()

    def _another_person_spoke(self, place: Place) -> None:
        for conversation in self._conversations(place.channel, place.chat, place.thread):
            memory = conversation.memory
            if memory.engaged or not memory.group:
                memory.engaged, memory.group = False, True
                conversation.save()

    def _conversations(self, channel: str, chat: str, thread: str | None) -> Iterator[Conversation]:
        """Of one thread or, with None, of the whole chat. Each persona spoken to there has its own."""
        records = self._services.records.in_chat(channel, chat, thread)
        return filter(None, (self._directory.get(record.id) for record in records))

    def _why_no_guest(self, channel: Channel, message: Message) -> str | None:
        settings = self._services.config.channel(channel.name)
        guests = userfiles.split_ids(settings.guests)
        if message.is_empty:
            return "an empty message that is not the owner's"
        if message.wake:
            if not settings.wakes:
                return f"alerts are off; see `wakes` under [channels.{channel.name}]"
        elif not message.sender:
            return "no sender that the platform vouches for"
        elif not (guests == ["anyone"] or channel.is_among(guests, message.sender, *message.sender_aliases)):
            return "not the owner"
        elif message.click or token_of(message.text):
            return "a guest answers no question"
        elif message.group and not (message.mentioned or channel.manifest.public):
            return "not addressed to the agent"
        if (settings.guest_persona or MAIN).strip(" @").lower() == MAIN:
            return f"[channels.{channel.name}] needs a `guest_persona` other than {MAIN}"
        return None if self._has_room_for_guest(channel.name) else "over `limits.guest_turns_per_hour`"

    def _has_room_for_guest(self, channel: str) -> bool:
        limit, hour = (
            self._services.config.settings.limits.guest_turns_per_hour,
            int(time.monotonic() // 3600),
        )
        last_hour, turns = self._guest_turns.get(channel, (hour, 0))
        turns = turns + 1 if last_hour == hour else 1
        self._guest_turns[channel] = (hour, turns)
        if turns - 1 <= limit < turns:
            self._services.owner.tell(
                f"⚠️ Guests and alerts on {channel} have had {limit:g} turns this hour "
                "(`limits.guest_turns_per_hour`). More are dropped for now."
            )
        return turns <= limit

    def _from_guest(self, channel: Channel, place: Place, message: Message, source: str | None) -> None:
        is_answered_in_place = not message.wake and (message.mentioned or not message.group)
        request = replace(
            _request(channel, message),
            authority="wake" if message.wake else "guest",
            report_to=None if is_answered_in_place else "@owner",
        )
        self._directory.submit(self._directory.open(place, GUESTS), request, source)

    def _discard_files(self, channel: Channel, message: Message, keep: Sequence[File] = ()) -> None:
        """A bridge with no `fetch` has already downloaded them."""
        inbox = self._services.config.home.downloads / channel.name
        for name in {file.path for file in message.files} - {file.path for file in keep}:
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                if name and (path := (inbox / name).resolve()).is_relative_to(inbox):
                    os.unlink(path)
                    if path.parent != inbox:
                        path.parent.rmdir()

    def _stop_sign(self, channel: Channel, reaction: Reaction) -> None:
        if not channel.is_owner(reaction.sender, *reaction.sender_aliases):
            self._log_refusal("%s: ignored a reaction by %r", channel.name, reaction.sender[:80])
            return
        for conversation in self._conversations(channel.name, reaction.chat, reaction.thread or ""):
            if is_abroad(f"@{conversation.persona_name}") and not conversation.is_guest:
                self._directory.submit(conversation, Request(text="/stop"))  # Its turn runs in another home.
            else:
                conversation.stop()

    def _closed(self, channel: Channel, closed: Closed) -> None:
        for conversation in self._conversations(channel.name, closed.chat, closed.thread):
            if (
                conversation.memory.session
                or conversation.memory.engaged
                or conversation in self._directory.busy
            ):
                conversation.memory.engaged = False
                self._directory.submit(conversation, Request(text="/new", report_to=NOBODY))


async def _turn_away(channel: Channel, place: Place, msg_id: str) -> None:
    """A caller that is a program would wait for ever. This skips the outbox, so that it costs no disk."""
    with contextlib.suppress(BridgeError):
        await channel.call("turn", place, reply_to=msg_id, state="failed")


def source_of(channel: str, message: Message) -> str | None:
    """What the inbox knows a message by, to tell a redelivery."""
    return json.encode([channel, message.chat, message.msg_id]).decode() if message.msg_id else None


def _request(channel: Channel, message: Message) -> Request:
    return Request(
        text=message.text.rstrip().lstrip("\r\n"),
        sender=message.sender,
        msg_id=message.msg_id,
        reply_to=message.reply_to,
        tracked=channel.can("turn") and bool(message.msg_id),
        context=message.context,
        files=message.files,
        sent_at=message.sent_at,
        album=message.album,
        hops=max(message.hops, 0),
    )
