"""Joins the projects' parts to the gateway, and gives each letter that arrives to the right one."""

import contextlib
import logging
import time

import msgspec

from tieline import logs
from tieline.addresses import Place
from tieline.channels.channel import Channel
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.crew.crew import Crew
from tieline.errors import Problem
from tieline.projects import letters
from tieline.projects.binding import Binding
from tieline.projects.exchange import Exchange
from tieline.projects.incoming import Incoming, project_of
from tieline.projects.letters import Answer, Card, Hello, Read, Shown
from tieline.projects.link import Link
from tieline.projects.outgoing import Outgoing
from tieline.projects.routes import Routes
from tieline.store.facts import Facts
from tieline.store.inbox import Item
from tieline.tasks import spawn
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Event, Message

log = logging.getLogger(__name__)


class Projects:
    def __init__(self, directory: Directory, crew: Crew) -> None:
        services = directory.services
        self.routes = Routes(services.config, services.channels)
        self.exchange = Exchange(services, self.routes)
        self.outgoing = Outgoing(directory, crew.mailbox, self.exchange)
        self._incoming = Incoming(directory, crew.rooms, self.exchange, self.outgoing)
        self._binding = Binding(directory, self.exchange)
        self._cards = Facts(services.db, "projects: cards", tuple[float, Card])
        self._complain = logs.Throttled(log, per_minute=20)
        self._gate, services.channels.receive = services.channels.receive, self._sort
        services.channels.adopt(Link(services.channels, self.routes, self._bounce))
        crew.report_abroad = self._report

    def receive(self, project: str, text: str) -> None:
        """Act on a letter before returning, since its acknowledgement follows the next commit."""
        try:
            letter = letters.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            return self._complain("project %s: skipped what is not a letter: %.200s", project, error)
        if isinstance(letter, Read | Hello):
            spawn(self._respond(project, self._incoming.look_up(project, letter)))
        elif isinstance(letter, Shown):
            if letter.status or self.exchange.is_new(project, letter):
                self._binding.show(project, letter)
        elif self.exchange.is_new(project, letter):
            if isinstance(letter, Answer):
                self._answered(project, letter)
            else:
                self._incoming.take(project, letter)
        return None

    async def greet(self, project: str, seconds: float) -> str:
        """Whether it is there now. `last_heard` then has what it said."""
        if (answer := await self.exchange.query(project, Hello(), seconds)) is None:
            return "offline"
        try:
            self._cards.put(project, (time.time(), msgspec.convert(answer.data, Card)))
        except msgspec.ValidationError:
            return "refused"
        return "online"

    def last_heard(self, project: str) -> tuple[float | None, Card]:
        return self._cards.get(project) or (None, Card())

    def _report(self, conversation: Conversation, item: Item, address: str, answer: str) -> None:
        hops = item.request.hops + 1
        if address.startswith("#"):
            self.outgoing.post(conversation, address, answer, hops=hops)
        elif not (project_of(conversation) and item.request.asked):  # That is answered by its letter's id.
            self.outgoing.send(conversation, address, answer, hops=hops)

    def _sort(self, channel: Channel, event: Event) -> None:
        """A letter is known by the sender that its channel vouches for. All else is for the gate."""
        if isinstance(event, Message) and (
            project := self.routes.project_at(Place(channel.name, event.sender))
        ):
            self.receive(project, event.text)
        else:
            self._gate(channel, event)

    def _answered(self, project: str, answer: Answer) -> bool:
        asker = self.exchange.hand_over(project, answer)
        if (sent := self.exchange.sent(project, answer.reply_to)) is None:
            return False
        if sent.in_chat:
            self._binding.answered(sent, answer)
        else:
            self.outgoing.follow_up(sent, answer, asker)
        return True

    def _bounce(self, project: str, letter_id: str, reason: str) -> bool:
        return self._answered(project, Answer(reply_to=letter_id, state="refused", text=f"{reason}."))

    async def _respond(self, project: str, answer: Answer) -> None:
        try:
            text = letters.encode(answer)
        except Problem as problem:
            text = letters.encode(Answer(reply_to=answer.reply_to, state="refused", text=str(problem)))
        with contextlib.suppress(BridgeError):  # The asker has a deadline.
            await self.routes.carry(project, text, None)
