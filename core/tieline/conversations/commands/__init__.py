"""Slash commands. `!` works as well as `/`, which some platforms keep for themselves."""

import importlib
import re
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tieline.conversations.commands.call import Call, Mistake, Then
from tieline.store.inbox import Item, Request

if TYPE_CHECKING:
    from tieline.conversations.conversation import Conversation
    from tieline.conversations.directory import Directory


class Command(NamedTuple):
    name: str
    module: str
    """Holds a function of the command's name. It is imported on first use."""
    arguments: str
    summary: str
    queues: bool = False
    """It changes the conversation, so it keeps its place in the queue."""


COMMANDS = {
    command.name: command
    for command in (
        Command("help", "about", "", "List these commands"),
        Command("new", "session", "[TEXT]", "Start a new session", queues=True),
        Command("stop", "steering", "", "Stop the running turn"),
        Command("steer", "steering", "TEXT", "Redirect the running turn"),
        Command("queue", "steering", "[drop N | clear]", "List or drop waiting messages"),
        Command("pending", "steering", "", "Show the oldest open offer again"),
        Command("status", "about", "", "Show the agent, folder, branch and what is running"),
        Command("model", "choices", "[NAME]", "Choose the model", queues=True),
        Command("mode", "choices", "[ask | edits | auto]", "Choose what needs your approval"),
        Command("agent", "choices", "[NAME]", "Choose the agent or persona", queues=True),
        Command("cwd", "folder", "[--worktree] [--chat] [FOLDER [TEXT]]", "Choose the folder", queues=True),
        Command("sessions", "session", "", "List recent sessions"),
        Command("resume", "session", "[N]", "Go on with a session here", queues=True),
        Command("compact", "session", "[FOCUS]", "Shorten the session's history", queues=True),
        Command("usage", "about", "", "Show tokens and cost"),
        Command("export", "transcript", "", "Send the transcript as a web page"),
        Command("whoami", "about", "", "Show your id and this chat's address"),
    )
}
SUMMARIES = {command.name: command.summary for command in COMMANDS.values()}
_ALIASES = {"start": "help"}  # What a chat app sends when a bot is first opened.
_CALL = re.compile(r"\s*[/!]([A-Za-z]+)(?:\s+|\Z)")


def parse(request: Request) -> tuple[Command, str] | None:
    """Only the owner gives commands. Other text with a slash, such as the agent's own, is a prompt."""
    if request.authority != "owner" or request.literal or not (match := _CALL.match(request.text)):
        return None
    name = match[1].lower()
    command = COMMANDS.get(_ALIASES.get(name, name))
    return (command, request.text[match.end() :].strip()) if command else None


async def run(
    directory: Directory, conversation: Conversation, item: Item, command: Command, argument: str
) -> None:
    handler = getattr(importlib.import_module(f"{__name__}.{command.module}"), command.name)
    try:
        result = await handler(Call(directory, conversation, item, argument))
    except Mistake as mistake:
        return conversation.finish(item, "failed", str(mistake))
    if isinstance(result, Then):
        request = replace(item.request, text=result.prompt, literal=True, first=True)
        directory.services.inbox.reword(item, request)
        conversation.queue.appendleft(item)
        directory.wake(conversation)
    elif item.state == "waiting":
        conversation.finish(item, "done", result or "")
    return None
