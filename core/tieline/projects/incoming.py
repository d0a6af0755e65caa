"""Serves other projects: their tasks, posts and reads, and the chats that they have bound to a persona."""

import time
from collections import Counter

from msgspec import to_builtins
from msgspec.structs import replace

from tieline.addresses import Place
from tieline.channels.folder import CREW, PROJECT
from tieline.conversations import commands
from tieline.conversations.conversation import GUESTS, Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.offers import Option
from tieline.conversations.prompt import is_silence
from tieline.crew.rooms import Rooms
from tieline.errors import Problem
from tieline.projects.exchange import Exchange
from tieline.projects.grants import Refusal, authority_of, card_of, insist
from tieline.projects.letters import LARGEST, Answer, Card, Hello, Post, Read, Task, Typed
from tieline.projects.outgoing import Outgoing
from tieline.render import code, fence
from tieline.settings import ProjectSettings
from tieline.store.inbox import NOBODY, Authority, Item, Request

_LONGEST_ANSWER = LARGEST // 8  # JSON takes up to six bytes for a character.
_MOST_READ = 200
_NOT_DONE = {
    "failed": "That failed, or was cut short. The owner of that home has been told why.",
    "stopped": "⏹ Stopped.",
}


class Incoming:
    def __init__(self, directory: Directory, rooms: Rooms, exchange: Exchange, outgoing: Outgoing) -> None:
        self._directory, self._services, self._rooms = directory, directory.services, rooms
        self._exchange, self._outgoing = exchange, outgoing
        self._guest_hour, self._guest_turns = 0, Counter[str]()
        self._services.holds.append(self._check_again)
        self._services.on_finish.append(self._finished)
        self._services.offers.actions["answer project"] = self._release

    def take(self, project: str, letter: Task | Post | Typed) -> None:
        try:
            if letter.hops > (limit := self._services.config.settings.limits.hops):
                raise Refusal(f"A chain of messages between agents passed {limit} (`limits.hops`).")
            if isinstance(letter, Post):
                self._post(project, letter)
            elif isinstance(letter, Typed):
                self._typed(project, letter)
            else:
                self._task(project, letter)
        except Refusal as refusal:
            self._exchange.post(project, Answer(reply_to=letter.id, state="refused", text=str(refusal)))
        except Problem as problem:
            self._services.owner.tell(f"⚠️ A message from the project {code(project)} failed. {problem}")
            self._exchange.post(project, Answer(reply_to=letter.id, state="failed", text=_NOT_DONE["failed"]))

    def look_up(self, project: str, letter: Read | Hello) -> Answer:
        try:
            card = self._card(project)
            data = self._read(project, card, letter) if isinstance(letter, Read) else card
        except (Refusal, Problem) as refusal:
            return Answer(reply_to=letter.id, state="refused", text=str(refusal))
        return Answer(reply_to=letter.id, data=to_builtins(data))

    def _task(self, project: str, task: Task) -> None:
        sender = f"@{project}/{task.writer}"
        if task.is_reply:
            return self._reply(project, sender, task)
        insist(task.to, self._card(project).personas, "personas")
        authority = authority_of(self._grant(project), task)
        target = self._conversation(project, task.to, authority)
        if self._outgoing.mark_of(target) in task.waiting:
            raise Refusal("Agents were about to wait for each other in a circle. End your turn.")
        request = Request(
            text=task.text,
            authority=authority,
            sender=sender,
            msg_id=task.id,
            literal=True,
            hops=task.hops,
            asked=task.asked or authority == "guest",  # A guest's turn has no other way to answer.
            report_to=sender if task.asked and authority != "guest" else NOBODY,
        )
        item = self._submit(project, target, request)
        if task.waiting:
            self._outgoing.held_up.setdefault(target, {})[item.id] = task.waiting
        return None

    def _reply(self, project: str, sender: str, task: Task) -> None:
        if (sent := self._outgoing.awaits_reply(project, task.to)) is None:
            raise Refusal(f"`{task.to}` has not written to your home lately, so it cannot be written to.")
        if task.asked:
            raise Refusal(f"`{task.to}` can only be written back to. Use `send`.")
        self._outgoing.bring_back(sent, sender, "", task.text, max(task.hops, 1))

    def _typed(self, project: str, typed: Typed) -> None:
        insist(typed.to, self._card(project).personas, "personas")
        request = Request(
            text=typed.text,
            authority=authority_of(self._grant(project), typed),
            sender=f"@{project}/{typed.writer}",
            msg_id=typed.id,
            literal=typed.literal,
            context=typed.context,
            hops=typed.hops,
        )
        if request.authority == "owner":
            return self._typed_by_owner(project, typed, request)
        target = self._conversation(project, typed.to, request.authority, typed.chat)
        if (call := commands.parse(replace(request, authority="owner"))) is None:
            self._submit(project, target, replace(request, asked=True, report_to=NOBODY))
        elif call[0].name != "stop":
            raise Refusal(f"/{call[0].name} needs the owner's authority, which that home has not granted.")
        else:
            text = "" if target.stop() else "Nothing is running."
            self._exchange.post(project, Answer(reply_to=typed.id, text=text))
        return None

    def _typed_by_owner(self, project: str, typed: Typed, request: Request) -> None:
        """An ordinary conversation, whose channel happens to be another home."""
        conversation = self._directory.open(Place(PROJECT, project, str(typed.chat)))
        memory = conversation.memory
        if (memory.persona, memory.group) != (typed.to, typed.group):
            memory.persona, memory.group = typed.to, typed.group
            conversation.save()
        # The home with the chat has ordered it. With no `seen`, `reply_to` must name no post of ours.
        request = replace(
            request, tracked=typed.tracked, sent_at=typed.sent_at, reply_to=typed.seen or typed.id
        )
        self._directory.receive(conversation, request, None)

    def _post(self, project: str, post: Post) -> None:
        insist(post.room, self._card(project).rooms, "rooms")
        sender = f"@{project}/{post.writer.partition('~')[0]}"
        try:
            # With no hops, a workflow that the post sets off would take it for this home's owner's.
            self._rooms.post(post.room, sender, post.text, post.thread, post.tags, max(post.hops, 1))
        except Problem as problem:
            raise Refusal(str(problem)) from None

    def _read(self, project: str, card: Card, read: Read) -> object:
        insist(read.address, card.read, "read")
        after, limit = time.time() - read.seconds if read.seconds else 0, min(read.limit, _MOST_READ)
        if read.address.startswith("#"):
            return self._rooms.read(read.address, after=after, thread=read.thread, limit=limit)
        persona, inbox, redact = read.address[1:], self._services.inbox, self._services.config.redact
        places = (Place(CREW, persona), _place(project, persona))
        found = filter(None, map(self._directory.find, places))
        items = [item for each in found for item in inbox.latest(each.id, limit) if item.received_at > after]
        return [
            {"id": item.id, "sender": item.request.sender, "text": redact(item.request.text)}
            | {"created_at": item.received_at, "state": item.state, "answer": redact(_outcome_of(item))}
            for item in sorted(items, key=lambda item: item.id)[-limit:]
        ]

    def _conversation(
        self, project: str, persona: str, authority: Authority, chat: int | None = None
    ) -> Conversation:
        return self._directory.open(_place(project, persona, chat), GUESTS if authority == "guest" else "")

    def _submit(self, project: str, target: Conversation, request: Request) -> Item:
        limits = self._services.config.settings.limits
        if len(target.queue) >= limits.queue:
            raise Refusal(f"{limits.queue:,} messages are waiting there already (`limits.queue`).")
        if target.is_guest:
            if (hour := int(time.monotonic() // 3600)) != self._guest_hour:
                self._guest_hour, self._guest_turns = hour, Counter()
            self._guest_turns[project] += 1
            if self._guest_turns[project] > limits.guest_turns_per_hour:
                raise Refusal("Your home has had its turns for this hour (`limits.guest_turns_per_hour`).")
        return self._directory.submit(target, request)

    async def _check_again(self, conversation: Conversation, item: Item) -> None:
        """A grant that is taken back also stops what was waiting in the queue."""
        if not (project := project_of(conversation)):
            return
        request, grant = item.request, self._grant(project)
        ranks = ("guest", "agent", "owner")
        is_theirs = conversation.place.channel == PROJECT or bool(request.msg_id)
        if is_theirs and (
            conversation.persona_name not in self._card(project).personas
            or ranks.index(request.authority) > ranks.index(grant.authority)
        ):
            raise Problem(f"The settings no longer grant this to the project {code(project)}.")
        if conversation.place.channel == PROJECT and not request.msg_id:
            # `Link` tells a live status by the request that it belongs to.
            self._services.inbox.reword(item, replace(request, msg_id=f"item-{item.id}"))

    def _finished(self, conversation: Conversation, item: Item) -> None:
        request, project = item.request, project_of(conversation)
        if not (project and conversation.is_internal and request.msg_id):
            return
        self._outgoing.held_up.get(conversation, {}).pop(item.id, None)
        assert item.state not in ("waiting", "running")
        text = self._services.config.redact(_outcome_of(item))
        if conversation.is_guest and is_silence(text):
            text = ""
        if conversation.is_guest and item.state == "done" and text and self._grant(project).approve_replies:
            action = ["answer project", project, request.msg_id]
            conversation.offer(
                f"{conversation.introduction} would reply to {code(request.sender)}:\n\n{fence(text)}",
                [Option("Send", action=[*action, text]), Option("Discard", action=[*action, ""])],
                lasting=True,
            )
            if conversation.question_place is None:
                self._release(project, request.msg_id, "")
        elif request.asked or item.state != "done":
            self._exchange.post(project, Answer(reply_to=request.msg_id, state=item.state, text=text))

    def _release(self, project: str, reply_to: str, text: str) -> None:
        answer = Answer(reply_to=reply_to, text=text)
        if not text:
            answer.state, answer.text = "refused", "The owner of that home did not approve the reply."
        self._exchange.post(project, answer)

    def _grant(self, project: str) -> ProjectSettings:
        return self._services.config.settings.projects.get(project) or ProjectSettings()

    def _card(self, project: str) -> Card:
        return card_of(self._grant(project), self._services.personas)


def project_of(conversation: Conversation) -> str:
    """The project that a conversation serves, if any."""
    channel, chat, thread = conversation.place
    if channel == PROJECT:
        return chat
    return thread[1:].partition("/")[0] if channel == CREW and thread.startswith(".") else ""


def _place(project: str, persona: str, chat: int | None = None) -> Place:
    """No project shares a session with another, or with the crew. The dot sets it apart from a run."""
    return Place(CREW, persona, f".{project}" if chat is None else f".{project}/{chat}")


def _outcome_of(item: Item) -> str:
    """The cause of a failure is private, and so is half an answer to a guest."""
    text = item.answer or ""
    if item.state != "done" and item.request.authority != "owner":
        return _NOT_DONE.get(item.state, "")
    if len(text) > _LONGEST_ANSWER:
        return f"{text[:_LONGEST_ANSWER]}\n\n(Too long to send whole. The rest is in that session.)"
    return text
