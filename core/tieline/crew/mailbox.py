"""Messages between agents. Each is an item in the receiver's inbox, so it is as durable as the owner's."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from tieline.addresses import OWNER_NAMES, Place
from tieline.channels.folder import CREW
from tieline.conversations import prompt
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.transcript import one_line
from tieline.conversations.turn import Turn
from tieline.crew.follow_ups import Asker, FollowUp, FollowUps
from tieline.errors import Problem
from tieline.render import code
from tieline.store.facts import Facts
from tieline.store.inbox import Item, Request
from tieline.tasks import spawn


class Mailbox:
    """A sender of None is the owner, through a script."""

    def __init__(self, directory: Directory) -> None:
        self._directory, self._services = directory, directory.services
        self._has_written = Facts(self._services.db, "has written to", bool)
        self._owed = Facts(self._services.db, "owes a report", tuple[str, int])
        self.follow_ups = FollowUps(directory)
        self._askers: dict[int, tuple[Asker, asyncio.Future[Item]]] = {}
        self._waits: list[tuple[Turn, Conversation]] = []
        self._services.on_finish.append(self._finished)

    def resolve(self, sender: Conversation | None, address: str) -> Conversation:
        """`@name` is a persona's standing conversation, and `@name~12` one particular conversation of it."""
        name, _, number = address.removeprefix("@").partition("~")
        if address in OWNER_NAMES:
            raise Problem(f"{address} is not a persona. Only `send` and `ask` reach the owner.")
        if not number:
            return self._directory.open(Place(CREW, self._services.personas.get(name).name))
        target = self._directory.get(int(number)) if number.isdecimal() and len(number) < 19 else None
        # The answer may be posted in that conversation's chat, so an agent only writes back.
        if target and not target.is_guest:
            is_open = target.persona_name == name and (sender is None or target.is_internal)
            if is_open or (
                sender and (sender is target or self._has_written.get(f"{target.id}>{sender.id}"))
            ):
                return target
        absent = f"No conversation {address} has written to you" if sender else f"There is no {address}"
        raise Problem(f"{absent}. `@{name}` reaches the persona itself.")

    def send(
        self,
        sender: Conversation | None,
        target: Conversation,
        text: str,
        *,
        hops: int,
        mode: str = "follow-up",
        asked: bool = False,
    ) -> Item:
        limits = self._services.config.settings.limits
        self.check_hops(sender, hops)
        if len(target.queue) >= limits.queue:
            raise Problem(f"{limits.queue:,} messages are waiting there already (`limits.queue`).")
        request = Request(
            text=text,
            authority="agent" if sender else "owner",
            sender=sender.handle if sender else "@owner",
            literal=True,
            hops=hops,
            caller=sender.id if sender else None,
            asked=asked,
            report_to=None if asked else self._audience(sender, target, hops),
            first=mode != "follow-up",
        )
        if sender:
            self._has_written.put(f"{sender.id}>{target.id}", True)
            if sender.is_internal and sender.current and (address := sender.current.request.report_to):
                self._owed.put(f"{sender.id}>{target.id}", (address, hops))
        item = self._directory.submit(target, request)
        if target.turn and mode == "interrupt":
            target.turn.stop(f"⏹ Interrupted by {code(request.sender)}.")
        elif target.turn and mode == "redirect":
            spawn(self._redirect(target, item))
        return item

    def check_hops(self, sender: Conversation | None, hops: int) -> None:
        if sender and hops > (limit := self._services.config.settings.limits.hops):
            raise self._runaway(sender, f"A chain of messages between agents passed {limit} (`limits.hops`).")

    async def ask(self, asker: Asker, target: Conversation, text: str, *, hops: int, seconds: float) -> Item:
        """Raises TimeoutError. An answer that the asker does not take becomes a follow-up."""
        answered: asyncio.Future[Item] = asyncio.get_running_loop().create_future()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self.waiting(asker.conversation, [target]):
                item = self.send(asker.conversation, target, text, hops=hops, asked=True)
                self._askers[item.id] = (asker, answered)
                try:
                    await answered
                finally:
                    del self._askers[item.id]
        if answered.cancelled():
            raise TimeoutError
        return answered.result()  # Even if the time ran out while the asker waited to have its slot back.

    async def until_idle(self, sender: Conversation | None, address: str, seconds: float) -> None:
        """Raises TimeoutError."""
        target = self.resolve(sender, address)

        def is_meant(each: Conversation) -> bool:
            return each is target or (
                "~" not in address and each is not sender and each.persona_name == target.persona_name
            )

        async with asyncio.timeout(seconds):
            while busy := list(filter(is_meant, self._directory.busy)):
                async with self.waiting(sender, busy):
                    await asyncio.wait([self._directory.busy[each] for each in busy])

    @contextlib.asynccontextmanager
    async def waiting(
        self, sender: Conversation | None, targets: Sequence[Conversation]
    ) -> AsyncIterator[None]:
        """Let the sender's turn wait without a slot, unless that closes a circle."""
        if sender is None or sender.turn is None:
            yield
            return
        if self._leads_to(sender, targets):
            raise self._runaway(sender, "Agents were about to wait for each other in a circle.")
        edges = [(sender.turn, target) for target in targets]
        self._waits += edges
        try:
            async with sender.turn.waiting():
                yield
        finally:
            for edge in edges:
                self._waits.remove(edge)

    def _audience(self, sender: Conversation | None, target: Conversation, hops: int) -> str | None:
        """No chat shows a crew's own conversations. So the answer to a delegate's report goes where the
        answer to the work that was delegated would have gone."""
        if sender is None:
            return "@owner" if target.is_internal else None
        address, hops_then = self._owed.get(f"{target.id}>{sender.id}") or (None, 0)
        return address if hops > hops_then else None

    def _leads_to(self, goal: Conversation, starts: Sequence[Conversation]) -> bool:
        reached = set(starts)
        waits = [(turn.conversation, target) for turn, target in self._waits if turn in self._services.turns]
        while more := {target for waiter, target in waits if waiter in reached} - reached:
            reached |= more
        return goal in reached

    def _runaway(self, sender: Conversation, what: str) -> Problem:
        self._services.owner.tell(f"⚠️ {what} A message from {sender.introduction} was refused.")
        return Problem(f"{what} This message was refused, and the owner has been told. End your turn.")

    async def _redirect(self, target: Conversation, item: Item) -> None:
        text = prompt.from_agent(item) if item.request.authority == "agent" else item.request.text
        if await target.redirect(text) and item in target.queue:
            if (current := target.current) and current.request.hops < item.request.hops:
                # Or two turns could steer each other for ever, below the hop limit.
                self._services.inbox.reword(current, replace(current.request, hops=item.request.hops))
            target.queue.remove(item)
            target.finish(item, "merged")

    def _finished(self, conversation: Conversation, item: Item) -> None:
        request = item.request
        if not request.asked or request.report_to:  # With one, another project asked.
            return
        asker, answered = self._askers.get(item.id, (None, None))
        if answered and not answered.done():
            answered.set_result(item)
        else:
            asker = None
        verb = "answered" if item.state == "done" else f"{item.state} on"
        question = code(one_line(request.text, 80))
        caller = self._directory.get(request.caller) if request.caller else None
        late = Request(
            text=f"{code(conversation.handle)} {verb} {question}:\n\n{item.answer or ''}",
            authority="agent",
            sender=conversation.handle,
            hops=request.hops,
            report_to=self._audience(conversation, caller, request.hops + 1) if caller else None,
        )
        self.follow_ups.unless_taken(asker, FollowUp(request.caller, late))
