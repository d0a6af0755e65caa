"""What all issue trackers share: which remarks are new, and what each becomes.

Other people can edit a comment while its author stays the same. So only a remark that is known to be
`intact` has a sender and text. Any other reaches the core as an alert that quotes it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tieline_common import settings
from tieline_common.forge.text import Mention
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Event, Gap, Message, Quote
from tieline_protocol.kit import Bridge

_FLOOR_STEP = 600  # Seconds. Each step costs a write to the disk.


class Subject(NamedTuple):
    """An issue or a pull request."""

    chat: str
    thread: str | None
    heading: str
    body: Quote | None = None


@dataclass(kw_only=True)
class Remark:
    """A comment, or with `alert` an event that `body` describes."""

    id: str
    at: float
    sender: str
    name: str
    body: str
    by_bot: bool = False
    intact: bool = False
    alert: str | None = None
    about: str = ""
    """The passage or the lines of code that it is attached to."""
    global_id: str = ""
    """Where `id` may recur in another chat."""

    @property
    def key(self) -> str:
        """It holds no chat, or renaming a repository would make all its recent remarks new again."""
        return self.global_id or self.id

    def quote(self) -> Quote:
        return Quote(sender=self.name, text=self.body)


class Tracker(Bridge):
    """Reads a window of the recent past again and again, since a tracker may show a remark late.

    The cursor holds the window's `floor`, by the server's clock, and the remarks `seen` above it.
    """

    owner_variable: str
    lateness: float
    """Seconds by which a remark may show late."""
    mention: Mention

    @property
    def owners(self) -> list[str]:
        return settings.listed(self.owner_variable)

    def insist_on_own_account(self, account: str, credential: str) -> None:
        if account in self.owners:
            advice = (
                "whose comments are then the bot's and go unanswered. Give the bot an account of its own."
            )
            raise BridgeError("refused", f"{credential} belongs to the owner's account, {advice}")

    async def sweep(self) -> None:
        """Pass all that is above the floor to `hand_over`."""
        raise NotImplementedError

    async def begin(self, now: float) -> None:
        """On the first start ever, make history of all that is there. Call it before `ready`."""
        if not self.cursor.get("begun"):
            self.cursor.update(floor=now, seen={})
            await self.sweep()  # The floor alone cannot tell what came earlier in this same second.
            self.cursor.save(begun=True)

    def caught_up(self, now: float) -> None:
        """Nothing that showed before `now` is missing."""
        if (floor := now - self.lateness) > self.cursor["floor"] + _FLOOR_STEP:
            self.cursor.save(
                floor=floor, seen={key: at for key, at in self.cursor["seen"].items() if at >= floor}
            )

    def unseen(self, remarks: Iterable[Remark]) -> list[Remark]:
        floor, seen = self.cursor["floor"], self.cursor["seen"]
        return [each for each in remarks if each.at >= floor and each.key not in seen]

    async def hand_over(self, subject: Subject, remarks: Sequence[Remark]) -> None:
        """Deliver unseen remarks, and return once the core and then the cursor have them."""
        if self.cursor.get("begun"):
            await self.deliver(*self._events(subject, remarks))
        if remarks:
            self.cursor["seen"] |= {remark.key: remark.at for remark in remarks}
            self.cursor.save()

    def _events(self, subject: Subject, remarks: Sequence[Remark]) -> Iterable[Event]:
        messages = [(remark, self._message(subject, remark)) for remark in remarks]
        asking = {message.sender for _, message in messages if message.mentioned}
        for remark, message in messages:
            if remark.alert and remark.sender in asking:
                continue  # Who assigns the bot and writes to it at once has made one request.
            yield message
            is_spoilt = not (remark.alert or remark.intact) and self.mention.split(remark.body).mentioned
            if is_spoilt and remark.sender in self.owners:
                place = f"{subject.chat} #{subject.thread}"
                yield Gap(
                    detail=f"Your request in {place} may have been edited, so it was not run. Post it anew."
                )

    def _message(self, subject: Subject, remark: Remark) -> Message:
        message = Message(
            chat=subject.chat, thread=subject.thread, msg_id=remark.id, sent_at=remark.at, group=True
        )
        context = [Quote(text=subject.heading)]
        typed, quoted, mentioned = self.mention.split(remark.body)
        is_opening = remark.id == subject.thread
        if subject.body and not is_opening and (mentioned or not remark.intact):
            context.append(subject.body)
        if remark.about:
            context.append(Quote(text=remark.about))
        if remark.intact:
            message.sender, message.text, message.mentioned = remark.sender, typed, mentioned
            context += [Quote(text=quoted)] if quoted else []
        else:
            message.wake = True
            context.append(remark.quote())
        message.context = context
        return message


def between(remarks: Sequence[Remark], op: ops.Read) -> list[Quote]:
    """People's comments for `read`. A bound that has been deleted since is no bound."""
    position = {remark.id: index for index, remark in enumerate(remarks)}
    chosen = remarks[position.get(op.after or "", -1) + 1 : position.get(op.before)]
    return [each.quote() for each in chosen if not (each.by_bot or each.alert) and each.body]
