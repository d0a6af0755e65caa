"""A conversation: who it is, what it remembers, and how it speaks."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tieline.addresses import Place
from tieline.agents.api import Question, Usage
from tieline.channels.folder import CREW
from tieline.conversations.offers import Offer, Option
from tieline.conversations.prompt import is_silence
from tieline.conversations.services import Services
from tieline.conversations.transcript import total
from tieline.personas import MAIN, tidy_name
from tieline.render import code, fence
from tieline.store.conversations import Record, SessionRef
from tieline.store.inbox import Item, Outcome
from tieline.tasks import call_each
from tieline_protocol.ops import TurnState

if TYPE_CHECKING:
    from tieline.conversations.turn import Turn

GUESTS = "guests"
"""The scope of a conversation that serves people other than the owner."""
_NUMBERED_LIST = re.compile(r"^\W{0,4}1[.)]", re.MULTILINE)


class Conversation:
    def __init__(self, services: Services, record: Record) -> None:
        self.services, self._record = services, record
        self.id, self.place, self.memory = record.id, record.place, record.memory
        self.key = str(record.id)
        self.is_guest = record.scope == GUESTS
        self.is_internal = record.place.channel == CREW
        """Between agents: no chat shows it."""
        self.queue: deque[Item] = deque()
        self.current: Item | None = None
        self.turn: Turn | None = None
        self.agent_commands: Mapping[str, str] = {}

    @property
    def persona_name(self) -> str:
        if self.is_internal:
            return self.place.chat
        settings = self.services.config.channel(self.place.channel)
        if self.is_guest:
            return tidy_name(settings.guest_persona or "")
        return tidy_name(
            self.memory.persona or settings.chats.get(self.place.chat) or settings.persona or MAIN
        )

    @property
    def handle(self) -> str:
        """The address at which other agents reach this very conversation."""
        return f"@{self.persona_name}~{self.id}"

    @property
    def workflow_name(self) -> str:
        """Empty for a conversation that is not a workflow's run."""
        return self.place.thread.partition(".")[0] if self.is_internal else ""

    @property
    def introduction(self) -> str:
        name = code(f"@{self.persona_name}")
        if self.workflow_name:
            return f"{name} in the workflow {code(self.workflow_name)}"
        return name if self.is_internal else f"{name} in {code(str(self.place))}"

    @property
    def shows_progress(self) -> bool:
        """Whether the owner is the audience here, as opposed to agents, guests or a tracker's public."""
        channel = self.services.channels.get(self.place.channel)
        return not (self.is_internal or self.is_guest or (channel and channel.manifest.public))

    @property
    def is_private(self) -> bool:
        return self.shows_progress and not self.memory.group

    @property
    def question_place(self) -> Place | None:
        return self.place if self.shows_progress else self.services.owner.place

    def save(self) -> None:
        self.services.records.save(self._record)

    def spend(self, usage: Usage) -> None:
        if usage != Usage():
            self.memory.usage = total(self.memory.usage, usage)
            if self.memory.session:
                self.services.sessions.save_usage(self.memory.session, self.memory.usage)

    async def take_session(self, ref: SessionRef, title: str) -> None:
        """Go on with a session, in its own folder and with its own agent."""
        await self.forget_session()
        memory, sessions = self.memory, self.services.sessions
        memory.session, memory.agent, memory.cwd, memory.persona = ref, ref.agent, ref.cwd, ref.persona
        memory.model, memory.usage = None, sessions.usage(ref)
        self.save()
        sessions.record(ref, self.id, title)

    async def forget_session(self) -> None:
        self.memory.session, self.memory.usage, self.memory.last_read = None, Usage(), None
        self.save()
        await self.services.pool.forget(self.key)

    def stop(self) -> bool:
        """Stop the running turn, or the one about to run. Return whether there was one."""
        if self.turn:
            self.turn.stop()
        elif self.current and self.current.state in ("waiting", "running"):
            self.current.stop_wanted = True
            self.services.inbox.save(self.current)
        else:
            return False
        return True

    async def redirect(self, text: str) -> bool:
        """Pass text to the running turn. If its agent cannot take that, stop it and return False."""
        turn = self.turn
        if turn and turn.session and await turn.session.steer(text):
            request = turn.item.request
            self.services.inbox.reword(turn.item, replace(request, text=f"{request.text}\n\n{text}"))
            return True
        if turn:
            turn.stop("↪ Changing course.")
        return False

    def begin(self, item: Item) -> None:
        item.state, item.tries = "running", item.tries + 1
        self.services.inbox.save(item)
        self.signal(item, "working")
        for hook in self.services.on_start:
            hook(self, item)

    def finish(self, item: Item, outcome: Outcome, answer: str = "") -> None:
        """Close an item and post its answer, in one commit."""
        item.state, item.answer = outcome, answer
        self.services.inbox.save(item)
        if answer and not item.request.report_to and not (self.is_guest and is_silence(answer)):
            self.say(answer, item.request.msg_id)
            if _NUMBERED_LIST.search(answer):
                self.services.offers.lapse(self.place)  # A typed number now means one of these.
        self.signal(item, outcome)
        call_each(self.services.on_finish, self, item)

    def fail(self, item: Item, cause: str) -> None:
        """Diagnostics are private, so a group hears only that something went wrong."""
        if self.is_private:
            return self.finish(item, "failed", f"⚠️ {cause}")
        pointer = self.confide(cause)
        if self.is_internal:
            return self.finish(item, "failed", cause)
        return self.finish(item, "failed", "" if self.is_guest else f"⚠️ That failed. {pointer}")

    def confide(self, cause: str) -> str:
        """Tell the owner alone, and return what may be said here in its place."""
        is_told = self.services.owner.tell(f"⚠️ {self.introduction}: {cause}")
        where = "the owner's private chat" if is_told else "the gateway's log"
        return f"The cause is in {where}."

    def say(self, markdown: str, reply_to: str | None = None, file: Path | None = None) -> None:
        """Speak to whoever is in this conversation. A reply to guests may need the owner's approval."""
        if self.is_guest and self.services.config.channel(self.place.channel).approve_replies:
            attached = f"\n\nWith the file {code(file.name)}." if file else ""
            send = Option("Send", post=markdown, file=str(file) if file else None)
            text = f"{self.introduction} would reply:\n\n{fence(markdown)}{attached}"
            self.offer(text, [send, Option("Discard")], lasting=True)
        elif not self.is_internal:
            self.services.outbox.say(self.place, markdown, reply_to=reply_to, file=file)

    def notify(self, markdown: str, item: Item) -> None:
        """Tell the owner something about this conversation."""
        if self.shows_progress:
            self.say(markdown, item.request.msg_id)
        else:
            self.services.owner.tell(f"{self.introduction}: {markdown}")

    def offer(
        self, text: str, options: Sequence[Option], item: Item | None = None, *, lasting: bool = False
    ) -> Offer | None:
        if (place := self.question_place) is None:
            self.services.owner.tell(f"{self.introduction}: {text}")
            return None
        reply_to = item.request.msg_id if item and place == self.place else None
        if item and place != self.place:
            text = f"{self.introduction}: {text}"
        return self.services.offers.make(place, self.id, text, options, reply_to=reply_to, lasting=lasting)

    async def ask_owner(self, address: Place, question: Question, timeout: float, item: Item | None) -> str:
        """Ask at `address`. If that is this conversation's own, reply to `item` and mark it as asking."""
        if item is None or address != self.place:
            return await self.services.questions.ask(address, question, timeout)
        return await self.services.questions.ask(
            address,
            question,
            timeout,
            reply_to=item.request.msg_id,
            on_shown=lambda: self.signal(item, "asking"),
        )

    def signal(self, item: Item, state: TurnState) -> None:
        if item.request.tracked:
            self.services.outbox.perform(self.place, "turn", reply_to=item.request.msg_id, state=state)
