"""What a command's function is given, and what it may return: Markdown to reply with, or `Then`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tieline.conversations.offers import Option
from tieline.errors import Problem
from tieline.store.inbox import Item, Request

if TYPE_CHECKING:
    from tieline.conversations.conversation import Conversation
    from tieline.conversations.directory import Directory


class Mistake(Problem):
    """The command was called wrongly. Unlike a diagnostic, this is said in place."""


class Then(NamedTuple):
    """The command goes on as this prompt, ahead of the queue."""

    prompt: str


class Call:
    def __init__(self, directory: Directory, conversation: Conversation, item: Item, argument: str) -> None:
        self.directory, self.conversation, self.item, self.argument = directory, conversation, item, argument
        self.services, self.memory = conversation.services, conversation.memory

    def reply_then(self, reply: str, prompt: str) -> str | Then:
        if not prompt:
            return reply
        self.conversation.notify(reply, self.item)
        return Then(prompt)

    def privately(self, markdown: str, file: Path | None = None) -> str:
        """Keep a reply out of a group, and return what to say in place."""
        outbox = self.services.outbox
        if self.conversation.is_private:
            outbox.say(self.conversation.place, markdown, reply_to=self.item.request.msg_id, file=file)
            return ""
        if place := self.services.owner.place:
            outbox.say(place, f"From {self.conversation.introduction}:\n\n{markdown}", file=file)
            return "That is private, so it went to your private chat."
        raise Mistake("That is private. Write to me in a private chat first, and it will go there.")

    def pick(self, text: str, choices: Iterable[tuple[str, str]]) -> str:
        """Offer (label, command) pairs, which leaves nothing more to say."""
        options = [Option(label, [Request(text=command)]) for label, command in choices]
        if not self.conversation.offer(text, options, self.item):
            raise Mistake("The choices go to your private chat. Write to me in one first.")
        return ""
