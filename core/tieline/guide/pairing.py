"""Runs a channel on variables that are not saved yet, finds its owner, and saves them.

Many platforms show a new message only once the older ones are confirmed, so the bridge cannot just peek.
It runs in the channel's place, and all but the code goes through the gate and into the inbox as ever.
"""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from tieline import userfiles
from tieline.addresses import Place
from tieline.channels import folder as folders
from tieline.channels import verdicts
from tieline.channels.channel import Channel
from tieline.channels.folder import Folder
from tieline.channels.trial import Trial
from tieline.channels.trust import Version, version_of
from tieline.conversations.gate import source_of
from tieline.errors import Problem
from tieline.guide import codes
from tieline.guide.saving import save_variables
from tieline.settings import read_env_file
from tieline.store.inbox import Request
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Event, Message, Ready

if TYPE_CHECKING:
    from tieline.gateway import Gateway

_CONNECT_SECONDS = 45
_BACKLOG_SECONDS = 0.3  # What was waiting follows `ready` at once, and may bear no time.
_GREETING_SECONDS = 10
_MOST_EARLY = 1000
_MOST_NOTES = 20
_GREETING = "Paired. You are the owner of this tieline."


class News(NamedTuple):
    kind: Literal["code", "note", "saved", "lapsed", "failed"]
    text: str = ""

    @property
    def is_last(self) -> bool:
        return self.kind not in ("code", "note")


class Pairing(Trial):
    def __init__(self, gateway: Gateway, folder: Folder, values: Mapping[str, str]) -> None:
        """An owner's variable that `values` leaves empty is found by a code."""
        self._gateway, self._services, self._values = gateway, gateway.services, dict(values)
        self._earlier = self._services.channels.named(folder.name)
        env = {**self._services.config.env, **values}
        super().__init__(folders.load(folder.path, env), gateway.home, env, for_real=True)
        self.news: asyncio.Queue[News] = asyncio.Queue()
        self._needs_owner = bool(self.manifest.owner_env and not values.get(self.manifest.owner_env))
        self._version = self._version_on_disk()
        self._code: codes.Code | None = None
        self._proof: Message | None = None
        self._early: deque[Message] = deque(maxlen=_MOST_EARLY)
        """Sent before the code was made, perhaps by whoever turns out to be the owner."""
        self._notes: set[str] = set()

    async def run(self) -> None:
        outcome = News("failed", "Set-up was interrupted.")
        try:
            async with self._services.channels.paused(self.name), self:
                outcome = await self._pair()
        except Problem as problem:
            outcome = News("failed", str(problem))
        finally:
            self.news.put_nowait(outcome)

    async def _pair(self) -> News:
        if not await self.until_settled(_CONNECT_SECONDS):
            return self._failure()
        await self.until(lambda: self.state == "failed", _BACKLOG_SECONDS)
        if self._needs_owner and self.state != "failed":
            code = self._code = codes.Code()
            self.news.put_nowait(News("code", str(code)))
            await self.until(lambda: not code.is_alive or self.state == "failed", code.seconds_left)
        if not self._proof and self.state in ("failed", "crashed"):
            return self._failure()
        if self._code and not self._proof:
            is_expired = self._code.tries_left > 0
            return News("lapsed", "The code has expired." if is_expired else "Too many wrong codes.")
        self._save()
        return News("saved", await self._greet(self._proof) if self._proof else "")

    def _failure(self) -> News:
        return News("failed", self.detail or f"The bridge did not connect in {_CONNECT_SECONDS} seconds.")

    def _version_on_disk(self) -> Version:
        return version_of(folders.load(self.folder.path, {}), read_env_file(self._gateway.home))

    def _save(self) -> None:
        """This is the owner's own change, though a turn be running, unless it hides another."""
        reloader, is_as_shown = self._gateway.reloader, self._version_on_disk() == self._version
        save_variables(self._gateway.home, self._values)
        reloader.reread()
        if is_as_shown and reloader.trust.standing(self.name).is_held:
            self._gateway.oversight.approve(self.name, verdicts.SETUP)
        if self._gateway.serving:
            self._note_what_outranks_the_file()

    def _note_what_outranks_the_file(self) -> None:
        folder = self._services.channels.named(self.name).folder
        if folder.state != "starting":
            self._note(f"The running gateway leaves it {folder.state}. {folder.detail}", matters=True)
        for name, value in self._values.items():
            if os.environ.get(name, "").strip() not in ("", value):
                self._note(f"The gateway was started with another {name}. Restart it without.", matters=True)

    async def _greet(self, proof: Message) -> str:
        """Answer in the chat, and say for the terminal who it was."""
        place = self._place(proof)
        with contextlib.suppress(BridgeError, TimeoutError):
            async with asyncio.timeout(_GREETING_SECONDS):
                await self.call("send", place, text=_GREETING, plain=True, status=False)
        aliases = f" ({', '.join(proof.sender_aliases)})" if proof.sender_aliases else ""
        where = f"the group {place}" if proof.group else str(place)
        return f"The code came from {proof.sender}{aliases}, in {where}. That id is now the owner."

    # The host's part.

    def is_owner(self, *ids: str) -> bool:
        if self._proof and self.is_among([self._proof.sender], *ids):
            return True
        return super().is_owner(*ids) or (not self._proof and self._earlier.is_owner(*ids))

    def when_durable(self, action: Callable[[], None]) -> None:
        self._services.db.when_durable(action)

    def receive(self, channel: Channel, event: Event) -> None:
        if not isinstance(event, Ready) and not (isinstance(event, Message) and self._takes(event)):
            self._services.channels.receive(self, event)
        if self.warning:
            self._note(self.warning)
        self.changed(self)

    def _takes(self, message: Message) -> bool:
        """Whether the message is for set-up alone."""
        if not self._needs_owner or self._proof:
            return False
        code, is_listed = self._code, userfiles.split_ids(message.sender) == [message.sender]
        verdict = code.judge(message) if code and is_listed else "stale"
        if verdict == "right":
            self._accept_proof(message)
        elif code and verdict == "wrong":
            left = f"Tries left: {code.tries_left}."
            self._note(f"A wrong code came from {message.sender[:80]}. {left}", matters=True)
        elif verdict == "other":
            self._note(f"A message came from {message.sender[:80]}, but not the code on a line of its own.")
        elif not codes.is_only_a_code(message) and not self.is_owner(message.sender, *message.sender_aliases):
            self._early.append(message)
        return verdict == "right" or codes.is_only_a_code(message)

    def _accept_proof(self, proof: Message) -> None:
        services, place = self._services, self._place(proof)
        self._proof, self._values[self.manifest.owner_env or ""] = proof, proof.sender
        # The platform may offer the code again, and it must not become a prompt.
        source = source_of(self.name, proof)
        if not (source and services.inbox.by_source(source)):
            item = services.inbox.add(self._gateway.directory.open(place).id, Request(text=""), source)
            item.state = "done"
            services.inbox.save(item)
        if not (proof.group or self.manifest.public):
            services.owner.seen_at(place, [proof.sender, *proof.sender_aliases])
        for message in self._early:
            if self.is_owner(message.sender, *message.sender_aliases):
                services.channels.receive(self, message)

    def _place(self, message: Message) -> Place:
        return Place(self.name, message.chat, message.thread or "")

    def _note(self, text: str, *, matters: bool = False) -> None:
        if matters or (text not in self._notes and len(self._notes) < _MOST_NOTES):
            self._notes.add(text)
            self.news.put_nowait(News("note", self._redact(text)))
