"""What this home's agents and scripts send to other projects, and what comes back to them."""

import asyncio
import contextlib
import os
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import msgspec

from tieline import userfiles
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.transcript import one_line
from tieline.crew.follow_ups import Asker, FollowUp
from tieline.crew.mailbox import Mailbox
from tieline.crew.rooms import room_name
from tieline.errors import Problem
from tieline.projects.exchange import Exchange, Sent
from tieline.projects.letters import SCRIPT, Answer, Handle, Post, Task
from tieline.render import code, fence
from tieline.settings import Config
from tieline.store.facts import Facts
from tieline.store.inbox import Request

_REPLY_SECONDS = 8 * 24 * 3600


def split(config: Config, address: str) -> tuple[str, str]:
    """`@gpu/trainer` gives `gpu` and `@trainer`."""
    project, _, name = address[1:].lower().partition("/")
    if project not in (known := config.settings.projects):
        hint = userfiles.did_you_mean(project, known) or " `tieline projects` lists them."
        raise Problem(f"There is no project `{project[:80]}` under [projects] in tieline.toml.{hint}")
    if address.startswith("#"):
        return project, room_name(f"#{name}")
    try:
        return project, f"@{msgspec.convert(name, Handle)}"
    except msgspec.ValidationError:
        raise Problem(f"{address[:80]!r} is not an address. Write @PROJECT/PERSONA.") from None


class Outgoing:
    """A sender of None is the owner, through a script."""

    def __init__(self, directory: Directory, mailbox: Mailbox, exchange: Exchange) -> None:
        self._directory, self._services = directory, directory.services
        self._mailbox, self._exchange = mailbox, exchange
        self._last_written = Facts(self._services.db, "projects: written to", tuple[float, Sent])
        self._run = os.urandom(6).hex()
        self.held_up: WeakKeyDictionary[Conversation, dict[int, Sequence[str]]] = WeakKeyDictionary()
        """By item: the conversations, in any home, that wait for it."""

    def mark_of(self, conversation: Conversation) -> str:
        """Names a conversation among those of all homes, for as long as it can be waiting."""
        return f"{self._run}.{conversation.id}"

    def send(self, sender: Conversation | None, address: str, text: str, *, hops: int) -> str:
        project, task, sent = self._task(sender, address, text, hops)
        task.asked = sender is None and not task.is_reply  # As at home, a script's answer goes to the owner.
        self._exchange.call(project, task, sent)
        return task.id

    async def ask(self, asker: Asker, address: str, text: str, *, hops: int, seconds: float) -> Answer:
        """Raises TimeoutError. An answer that the asker does not take becomes a follow-up."""
        sender = asker.conversation
        project, task, sent = self._task(sender, address, text, hops)
        task.asked = True
        if sender and sender.current:
            task.waiting = [*self.held_up.get(sender, {}).get(sender.current.id, ()), self.mark_of(sender)]
        with self._exchange.expecting(project, task, asker) as answer, contextlib.suppress(TimeoutError):
            self._exchange.call(project, task, sent)
            async with asyncio.timeout(seconds), self._mailbox.waiting(sender, []):
                await answer
        if answer.cancelled():
            raise TimeoutError
        return answer.result()  # Even if the time ran out while the asker waited to have its slot back.

    def post(
        self,
        sender: Conversation | None,
        address: str,
        text: str,
        *,
        hops: int,
        thread: int | None = None,
        tags: Sequence[str] = (),
    ) -> str:
        project, room = split(self._services.config, address)
        text = self._services.config.redact(text)
        post = Post(writer=_writer(sender), hops=hops, room=room, text=text, thread=thread, tags=tags)
        self._exchange.call(project, post, self._record(sender, address, text, hops))
        return post.id

    def awaits_reply(self, project: str, writer: str) -> Sent | None:
        """Whoever has written to a project may be written back to, for as long as that can take."""
        when, sent = self._last_written.get(f"{project}/{writer}") or (0, None)
        return sent if time.time() - when < _REPLY_SECONDS else None

    def follow_up(self, sent: Sent, answer: Answer, asker: Asker | None) -> None:
        verb = {"done": "answered", "refused": "refused"}.get(answer.state, f"{answer.state} on")
        self.bring_back(sent, sent.address, f"{verb} {code(sent.about)}", answer.text, sent.hops, asker)

    def bring_back(
        self, sent: Sent, sender: str, what: str, text: str, hops: int, asker: Asker | None = None
    ) -> None:
        if not (sent.conversation and self._directory.get(sent.conversation)):
            # For the owner: fenced, so that it cannot pass for a notice of this home's own.
            what, text = what or "writes", fence(text)
        request = Request(
            text=f"{code(sender)} {what}:\n\n{text}" if what else text,
            authority="agent",
            sender=sender,
            hops=hops,
            report_to=sent.report_to,
        )
        self._mailbox.follow_ups.unless_taken(asker, FollowUp(sent.conversation, request))

    def _task(
        self, sender: Conversation | None, address: str, text: str, hops: int
    ) -> tuple[str, Task, Sent]:
        project, persona = split(self._services.config, address)
        text = self._services.config.redact(text)
        task = Task(writer=_writer(sender), hops=hops, to=persona[1:], text=text)
        sent = self._record(sender, f"@{project}/{task.to}", text, hops)
        self._last_written.put(f"{project}/{task.writer}", (time.time(), sent))
        return project, task, sent

    def _record(self, sender: Conversation | None, address: str, text: str, hops: int) -> Sent:
        self._mailbox.check_hops(sender, hops)
        sent = Sent(address=address, about=one_line(text, 80), hops=hops)
        sent.conversation = sender.id if sender else None
        if sender and sender.is_internal and sender.current:
            sent.report_to = sender.current.request.report_to
        return sent


def _writer(sender: Conversation | None) -> str:
    return sender.handle.removeprefix("@") if sender else SCRIPT
