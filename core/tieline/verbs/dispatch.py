"""Runs a verb inside the gateway."""

import asyncio
import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from tieline.conversations.conversation import Conversation
from tieline.conversations.setup import briefing
from tieline.errors import Problem
from tieline.verbs.catalog import VERBS, crew
from tieline.verbs.verb import Result, WrongCall
from tieline_protocol.framing import Json

if TYPE_CHECKING:
    from tieline.gateway import Gateway


class Caller:
    """A handler's first argument."""

    def __init__(self, gateway: Gateway, agent: Conversation | None, taken: asyncio.Future[None]) -> None:
        self.gateway, self.services, self.directory = gateway, gateway.services, gateway.directory
        self.agent = agent
        """The conversation of the agent that calls, or None for the owner."""
        self.taken = taken
        """Set once the caller has passed the result on, and cancelled if it went without."""
        self.name = f"@{agent.persona_name}" if agent else "@owner"
        self.hops = agent.current.request.hops + 1 if agent and agent.current else int(bool(agent))

    def may_call(self, verb: str) -> bool:
        callers = VERBS[verb].callers
        return not self.agent or callers == "guests" or (callers == "agents" and not self.agent.is_guest)


async def perform(
    gateway: Gateway,
    agent: Conversation | None,
    name: str,
    arguments: Json,
    taken: asyncio.Future[None] | None = None,
) -> Result:
    caller = Caller(gateway, agent, taken or asyncio.Future())
    if name == "hello":  # From an MCP server that is starting.
        unused = [] if gateway.crew.exists or not agent else crew.VERBS
        if agent and not gateway.services.config.settings.projects:
            unused = [*unused, VERBS["projects"]]
        tools = [name for name, verb in VERBS.items() if caller.may_call(name) and verb not in unused]
        return Result(briefing(agent) if agent else "", tools)
    if name not in VERBS:
        raise Problem(f"The running gateway has no verb `{name}`. Restart it if tieline was upgraded.")
    if not caller.may_call(name):
        raise Problem(
            f"`{name}` is not for {'a turn that serves guests' if agent and agent.is_guest else 'agents'}."
        )
    verb, config = VERBS[name], gateway.services.config
    config.refresh_secrets()
    handler = getattr(importlib.import_module(f"tieline.{verb.module}"), name)
    try:
        result: Result = await handler(caller, **verb.check(arguments))
    except WrongCall as mistake:
        result = Result(str(mistake), ok=False, is_wrong_call=True)
    if not verb.read_only:
        await gateway.services.db.flush()
    data = _redact_json(msgspec.to_builtins(result.data), config.redact) if agent else result.data
    return result._replace(text=config.redact(result.text), data=data)


def _redact_json(value: object, redact: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {key: _redact_json(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redact_json(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value
