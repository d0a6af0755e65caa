"""The verb `projects`, and `send`, `ask` and `read` for an address in another project."""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, to_builtins

from tieline.errors import Problem
from tieline.projects.grants import card_of
from tieline.projects.letters import Read
from tieline.projects.outgoing import split
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import moment, table
from tieline.verbs.verb import Result
from tieline_protocol.events import Quote

_READ_SECONDS = 20


class _Entry(Struct):
    """A room's post, or a persona's turn."""

    id: int
    sender: str
    text: str
    created_at: Annotated[float, Meta(ge=0, le=1e11)]
    thread: int | None = None
    state: str | None = None
    answer: str | None = None


async def projects(caller: Caller, timeout: float) -> Result:
    if not (listed := caller.services.config.settings.projects):
        return Result("No projects. List other homes under [projects] in tieline.toml.", [])
    fleet, states = caller.gateway.projects, ["unknown"] * len(listed)
    if caller.gateway.serving:
        states = await asyncio.gather(*(fleet.greet(name, timeout) for name in listed))
    rows, data, faults = [], [], []
    for (name, grant), state in zip(listed.items(), states, strict=True):
        seen_at, card = fleet.last_heard(name)
        reach = [
            *(f"@{name}/{each}" for each in card.personas),
            *(f"#{name}/{each[1:]}" for each in card.rooms),
        ]
        read = [f"{each[:1]}{name}/{each[1:]}" for each in card.read]
        rows.append([name, grant.at, state, moment(seen_at), card.authority, " ".join(reach), " ".join(read)])
        data.append(
            {"name": name, "at": grant.at, "state": state, "seen_at": seen_at}
            | {"authority": card.authority or None, "reach": reach, "read": read}
            | {"granted_here": to_builtins(card_of(grant, caller.services.personas))}
        )
        try:
            fleet.routes.check(name)
        except Problem as problem:
            faults.append(f"{name}: {problem}")
            data[-1]["error"] = str(problem)
    listing = table(["PROJECT", "AT", "STATE", "LAST SEEN", "AS", "SEND TO", "READ"], rows)
    return Result("\n\n".join([listing, *faults]), data)


def send(caller: Caller, address: str, text: str, mode: str, thread: int | None, tags: list[str]) -> Result:
    if mode != "follow-up":
        raise Problem(f"The mode `{mode}` does not cross to another project.")
    outgoing = caller.gateway.projects.outgoing
    if address.startswith("#"):
        letter = outgoing.post(caller.agent, address, text, hops=caller.hops, thread=thread, tags=tags)
    else:
        letter = outgoing.send(caller.agent, address, text, hops=caller.hops)
    return Result(
        f"Queued for {address}. If it is refused there, you will be told.", {"state": "queued", "id": letter}
    )


async def read(
    caller: Caller, address: str, seconds: float | None, thread: int | None, limit: int
) -> tuple[list[Quote], object]:
    project, there = split(caller.services.config, address)
    if not caller.gateway.serving:
        raise Problem("Reading another project needs a running gateway. Start one with `tieline run`.")
    letter = Read(address=there, seconds=seconds, thread=thread, limit=limit)
    if (answer := await caller.gateway.projects.exchange.query(project, letter, _READ_SECONDS)) is None:
        raise Problem(f"The project {project} is offline, or does not list this home.")
    if answer.state != "done":
        raise Problem(f"{address} refused that. {answer.text}")
    try:
        entries = msgspec.convert(answer.data, list[_Entry])
    except msgspec.ValidationError as error:
        raise Problem(f"The answer of {project} cannot be read: {error}.") from None
    quotes = []
    for entry in entries:
        place = "" if entry.thread is None else f"{entry.id}, thread {entry.thread}, "
        quotes.append(Quote(sender=f"{place}{moment(entry.created_at)}, {entry.sender}", text=entry.text))
        if entry.state:
            quotes.append(Quote(sender=f"{address}, {entry.state}", text=entry.answer or ""))
    return quotes, answer.data
