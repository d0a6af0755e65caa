"""A chat that is bound to a persona in another home. The turn runs there; this side only shows it.

Each request becomes a letter in the commit that closes it, and each letter that comes back becomes
posts in the commit that marks it as received. So no crash here can repeat a turn or lose its answer.
"""

import asyncio
import time
from pathlib import Path

from tieline.addresses import is_abroad
from tieline.agents.presets import PRESETS
from tieline.conversations import commands
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.gather import is_cut
from tieline.conversations.menu import Menu, token_of
from tieline.conversations.offers import Offer, Option
from tieline.delivery.status import LiveStatus
from tieline.errors import Problem
from tieline.projects.exchange import Exchange, Sent
from tieline.projects.letters import Answer, Hello, Shown, Typed
from tieline.projects.outgoing import split
from tieline.render import code
from tieline.store.facts import Facts
from tieline.store.inbox import Item, Request
from tieline.store.outbox import Parcel
from tieline.tasks import spawn
from tieline_protocol.ops import TurnState

_AWAY_SECONDS = 5
_TYPING_SECONDS = 12


class _Status:
    def __init__(self, conversation: Conversation, reply_to: str | None) -> None:
        services, self.text = conversation.services, "⏳ Working…"
        self.live = LiveStatus(
            services.channels, services.outbox, conversation.place, reply_to, lambda: self.text
        )
        self._quiet: asyncio.TimerHandle | None = None

    def show(self, text: str) -> None:
        """Typing lasts only while the other home is heard from."""
        self.text, self.live.typing = text, True
        self.live.refresh()
        if self._quiet:
            self._quiet.cancel()
        self._quiet = asyncio.get_running_loop().call_later(
            _TYPING_SECONDS, setattr, self.live, "typing", False
        )


class Binding:
    def __init__(self, directory: Directory, exchange: Exchange) -> None:
        self._directory, self._services, self._exchange = directory, directory.services, exchange
        self._bound = Facts(self._services.db, "projects: bound", str)
        """By chat: the address that it last wrote to."""
        self._seen = Facts(self._services.db, "projects: seen", tuple[str, float])
        self._statuses: dict[str, tuple[str, _Status | None]] = {}
        """By chat: the id of its latest status, and that status until it ends."""
        self._questions: dict[str, dict[str, Offer]] = {}
        """By chat and id: those that the other home has not closed."""
        self._unheard: set[str] = set()
        directory.divert = self._divert

    def show(self, project: str, shown: Shown) -> None:
        name = f"{project}/{shown.chat}"
        if not (address := self._bound.get(name)) or not (conversation := self._directory.get(shown.chat)):
            return
        self._unheard.discard(name)
        sent = self._exchange.sent(project, shown.reply_to) or Sent(address="")
        if shown.op == "turn":
            self._signal(conversation, sent, shown.state)
        elif shown.status or shown.op == "delete":
            self._status(name, conversation, sent, shown)
        elif shown.op == "edit":
            self._withdraw(name, shown)
        elif shown.op == "send_file":
            self._file(conversation, sent, shown)
        elif shown.options:
            self._ask(name, address, conversation, sent, shown)
        else:
            self._say(name, conversation, sent, shown)

    def answered(self, sent: Sent, answer: Answer) -> None:
        """From a home that granted less than the owner's authority, or nothing."""
        if (conversation := self._directory.get(sent.conversation or 0)) is None:
            return
        if answer.state == "refused":
            conversation.say(f"⚠️ {code(sent.address)} refused that. {answer.text}", sent.msg_id)
        elif answer.text:
            conversation.say(answer.text, sent.msg_id)
        self._signal(conversation, sent, "failed" if answer.state == "refused" else answer.state)

    def _divert(self, conversation: Conversation, item: Item) -> bool:
        request = item.request
        is_choice = bool(token_of(request.text)) and is_abroad(request.sender)
        address = request.sender if is_choice else f"@{conversation.persona_name}"
        if not is_abroad(address) or conversation.is_guest or request.authority != "owner":
            return False
        call = commands.parse(request)
        if item.state != "waiting" or (call and _is_about_the_chat(call[0].name, call[1])):
            return False
        may_go = is_choice or (call and not call[0].queues) or item is conversation.current
        if not may_go and (conversation in self._directory.busy or is_cut(conversation, request)):
            return False  # Until its turn: an `/agent` may be ahead of it, or the rest of a paste behind.
        try:
            self._forward(conversation, item, address)
        except Problem as problem:
            conversation.fail(item, str(problem))
        return True

    def _forward(self, conversation: Conversation, item: Item, address: str) -> None:
        request = item.request
        if request.files:
            raise Problem("Files do not cross to another project, so none of that went. Send the text alone.")
        project, persona = split(self._services.config, address)
        name, sent_at = f"{project}/{conversation.id}", request.sent_at or time.time()
        typed = Typed(
            chat=conversation.id,
            to=persona[1:],
            text=request.text,
            context=request.context,
            hops=request.hops,
            group=not conversation.is_private,
            literal=request.literal,
            tracked=request.tracked,
            sent_at=sent_at,
            seen=self._find_seen_post(name, conversation, item),
        )
        sent = Sent(
            address=address,
            conversation=conversation.id,
            in_chat=True,
            msg_id=request.msg_id,
            tracked=request.tracked,
        )
        self._exchange.call(project, typed, sent)
        self._bound.put(name, address)
        item.state = "merged"  # Not `finish`, which would tell a waiting program that the turn is over.
        self._services.inbox.save(item)
        if name not in self._unheard:
            self._unheard.add(name)
            spawn(self._say_if_away(project, name, conversation, item))

    async def _say_if_away(self, project: str, name: str, conversation: Conversation, item: Item) -> None:
        """Or the chat would be silent for as long as the other home is."""
        if await self._exchange.query(project, Hello(), _AWAY_SECONDS) is None and name in self._unheard:
            conversation.notify(
                f"⏳ {code(project)} does not answer: it is offline, or does not list this home. "
                "Your message waits for it.",
                item,
            )
        self._unheard.discard(name)

    def _find_seen_post(self, name: str, conversation: Conversation, item: Item) -> str | None:
        """The id of the other home's latest post in the chat, if `item` was written after it."""
        menus = {post: offer.menu for post, offer in self._questions.get(name, {}).items()}
        if latest_text := self._seen.get(name):
            post, shown_at = latest_text
            menus[post] = Menu(conversation.place, "", (), shown_at=shown_at)
        if not menus:
            return None
        post = max(menus, key=lambda post: menus[post].shown_at or 0)
        order = self._services.reply_order
        if not order.is_after(menus[post], item):
            return None
        if menus[post].labels:
            order.record_answer(conversation.place, item)
        return post

    def _say(self, name: str, conversation: Conversation, sent: Sent, shown: Shown) -> None:
        def note_when(parcel: Parcel) -> None:
            self._seen.put(name, (shown.id, time.time()))

        self._services.outbox.say(conversation.place, shown.text, reply_to=sent.msg_id, done=note_when)

    def _file(self, conversation: Conversation, sent: Sent, shown: Shown) -> None:
        name = "".join(filter(str.isprintable, Path(shown.text).name)).lstrip(".")[-60:]
        try:
            path = self._services.outbox.upload_path(name or "file")
            path.write_bytes(shown.content)
        except OSError as error:
            conversation.say(f"⚠️ {code(name)} could not be stored: {error.strerror}.", sent.msg_id)
        else:
            conversation.say("", sent.msg_id, path)

    def _ask(self, name: str, address: str, conversation: Conversation, sent: Sent, shown: Shown) -> None:
        """As an offer, it outlasts a restart here. The deadline is the other home's."""
        if (place := conversation.question_place) is None:
            return
        options = [
            Option(each["label"], [Request(text=each["value"], sender=address)])
            for each in shown.options
            if token_of(each["value"])  # Any other text would be a command or a prompt of the owner's.
        ]
        is_here = place == conversation.place
        text = shown.text if is_here else f"{conversation.introduction} asks:\n\n{shown.text}"
        self._questions.setdefault(name, {})[shown.id] = self._services.offers.make(
            place, conversation.id, text, options, reply_to=sent.msg_id if is_here else None
        )

    def _withdraw(self, name: str, shown: Shown) -> None:
        """The edit that closes a question ends in its verdict."""
        if offer := self._questions.get(name, {}).pop(shown.msg_id or "", None):
            self._services.offers.close(offer, Option(shown.text.rpartition("\n\n")[2]))

    def _status(self, name: str, conversation: Conversation, sent: Sent, shown: Shown) -> None:
        known_id, status = self._statuses.get(name, (None, None))
        status_id = shown.msg_id or shown.id
        if not shown.reply_to:
            if status and status_id == known_id:
                status.live.close(shown.text, succeeded=not shown.text.startswith("⏹"))
            if not status or status_id == known_id:
                self._statuses[name] = (status_id, None)
        elif conversation.shows_progress:
            if status_id != known_id:
                if status:
                    status.live.close("", succeeded=True)
                status = _Status(conversation, sent.msg_id)
                self._statuses[name] = (status_id, status)
            if status:
                status.show(shown.text)

    def _signal(self, conversation: Conversation, sent: Sent, state: TurnState) -> None:
        if sent.tracked and sent.conversation == conversation.id:
            self._services.outbox.perform(conversation.place, "turn", reply_to=sent.msg_id, state=state)


def _is_about_the_chat(command: str, argument: str) -> bool:
    """`/agent` chooses where the chat goes, unless it names a program for the persona there."""
    if command == "agent":
        return argument.lower() not in PRESETS and ":" not in argument
    return command in ("whoami", "pending")
