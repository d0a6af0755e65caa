"""`send` to a chat: where the sender may publish, and what the platform made of it."""

import asyncio
import contextlib
from pathlib import Path

from tieline.addresses import OWNER_NAMES, Place
from tieline.channels.folder import PROJECT
from tieline.conversations.conversation import Conversation
from tieline.errors import Problem
from tieline.render import code
from tieline.store.outbox import Parcel
from tieline.verbs.dispatch import Caller
from tieline.verbs.verb import Result, parsed

NO_PRIVATE_CHAT = "The owner has no private chat yet. It is the one in which they last wrote to the bot."


def check_guest_address(conversation: Conversation, address: str) -> None:
    if address not in ("here", str(conversation.place)):
        raise Problem("A turn that serves guests can send only to `here`.")
    if conversation.is_internal:
        raise Problem("No chat shows this conversation. Your answer is the reply.")
    if not conversation.current or conversation.current.request.report_to:
        raise Problem("Only a mention is answered in place. Your answer goes to the owner.")


def to_guests(conversation: Conversation, text: str, file: Path | None) -> Result:
    conversation.say(text, file=file)
    return Result("Queued. The owner may have to approve it first.", {"state": "pending"})


def place_of(caller: Caller, address: str) -> Place:
    agent, services = caller.agent, caller.services
    if address in OWNER_NAMES:
        if place := services.owner.place:
            return place
        raise Problem(NO_PRIVATE_CHAT)
    if address == "here":
        if agent is None or agent.is_internal:
            raise Problem("No chat shows this conversation, so it has no `here`. Use `@owner`.")
        return agent.place
    place = parsed(Place.parse, address)
    is_route = services.config.settings.projects and caller.gateway.projects.routes.project_at(
        place.whole_chat
    )
    if place.channel == PROJECT or is_route:
        raise Problem("Another project is reached as @PROJECT/PERSONA or #PROJECT/ROOM.")
    services.channels.check_reachable(place.channel)
    if agent and place not in (agent.place, services.owner.place):
        _check_listed(place, services.config.settings.publish)
    return place


def _check_listed(place: Place, addresses: list[str]) -> None:
    for address in addresses:
        with contextlib.suppress(Problem):  # `doctor` names an entry that is no address.
            if Place.parse(address) in (place, place.whole_chat):
                return
    raise Problem(f"An agent may send to {place} only if the owner lists it in `publish` in tieline.toml.")


async def publish(
    caller: Caller, place: Place, text: str, file: Path | None, publish_id: str | None, timeout: float
) -> Result:
    reply_to = None
    if (agent := caller.agent) and agent.place == place:
        reply_to = agent.current.request.msg_id if agent.current else None
    elif agent and place == caller.services.owner.place:
        text = f"From {code(caller.name)}:\n\n{text}"
    settled: asyncio.Queue[Parcel] = asyncio.Queue()
    caller.services.outbox.say(
        place, text, reply_to=reply_to, file=file, publish_id=publish_id, done=settled.put_nowait
    )
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout if caller.gateway.serving else 0):
            return outcome([await settled.get()], publish_id)
    return _waiting(place)


def outcome(parcels: list[Parcel], publish_id: str | None) -> Result:
    if not parcels:
        return Result("It was dropped from the outbox.", {"state": "dropped"}, ok=False)
    parcel = next((each for each in parcels if each.state != "delivered"), parcels[-1])
    data = {"state": parcel.state, "to": str(parcel.place), "msg_id": parcel.msg_id, "error": parcel.error}
    if parcel.state == "delivered":
        return Result(f"Delivered to {parcel.place}{f' as {parcel.msg_id}' * bool(parcel.msg_id)}.", data)
    if parcel.state in ("pending", "sending"):
        return _waiting(parcel.place)
    advice = f"Settle it with `tieline outbox resolve {publish_id or parcel.post} delivered|retry|drop`."
    return Result(f"Not confirmed ({parcel.state}): {parcel.error}. {advice}", data, ok=False)


def _waiting(place: Place) -> Result:
    data = {"state": "pending", "to": str(place), "msg_id": None, "error": None}
    return Result(f"Stored, and not delivered yet. It goes out when {place.channel} can be reached.", data)
