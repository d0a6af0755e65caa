"""`@lead fix it`: the owner speaks to another persona, and the chat stays with its own."""

import re

from msgspec.structs import replace

from tieline.conversations import commands
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.store.inbox import Request

_NAMED = re.compile(r"\s*@([\w-]+)[:,]?\s+(?=\S)")
_ON_A_TURN = ("stop", "steer", "queue")


def addressee(directory: Directory, own: Conversation, request: Request) -> tuple[Conversation, Request]:
    """Whom the request is for, and the request without the name. Most are for the chat's `own`."""
    named = _NAMED.match(request.text)
    names = directory.services.personas.names() if named else []
    if named and len(names) > 1 and (name := named[1].lower()) in names:
        target = own if name == own.persona_name else _beside(directory, own, name)
        return target, replace(request, text=request.text[named.end() :])
    call = commands.parse(request)
    if call and call[0].name in _ON_A_TURN and own not in directory.busy:
        at_work = (each for each in directory.busy if each.place == own.place and not each.is_guest)
        return next(at_work, own), request
    return own, request


def _beside(directory: Directory, own: Conversation, name: str) -> Conversation:
    conversation = directory.open(own.place, f"@{name}")
    conversation.memory.persona, conversation.memory.group = name, own.memory.group
    conversation.save()
    return conversation
