"""`send` and `broadcast`."""

from hashlib import sha256
from typing import NamedTuple

from msgspec import json

from tieline import userfiles
from tieline.addresses import OWNER_NAMES, is_abroad
from tieline.errors import Problem
from tieline.store.facts import Facts
from tieline.verbs import attachments, publishing
from tieline.verbs.dispatch import Caller
from tieline.verbs.file_approval import deliver_if_approved
from tieline.verbs.verb import Result, WrongCall, only_for

_LONGEST_ID = 128


class _Receipt(NamedTuple):
    """What was sent under an id."""

    digest: str
    result: Result | None = None
    """None where the outbox has it."""


async def send(
    caller: Caller,
    address: str,
    text: str = "",
    id: str | None = None,
    file: str | None = None,
    mode: str = "follow-up",
    thread: int | None = None,
    tags: str = "",
    timeout: float = 0,
) -> Result:
    if not (text.strip() or file):
        raise WrongCall("There is nothing to send: give an address, then a text or a file.")
    if id is not None and not 0 < len(id) <= _LONGEST_ID:
        raise WrongCall(f"An id has 1 to {_LONGEST_ID} characters.")
    agent, is_room = caller.agent, address.startswith("#")
    is_persona = address.startswith("@") and address not in OWNER_NAMES
    if file and (is_room or is_persona):
        raise WrongCall("A file can go only to a chat. Give a persona or a room its path.")
    only_for("a persona", is_persona, mode=mode != "follow-up")
    only_for("a room. A chat's thread is CHANNEL:CHAT/THREAD", is_room, thread=thread)
    only_for("a room", is_room, tags=tags)
    attachment = await attachments.read(caller, file) if file else None

    if id and agent and (agent.is_guest or address == "here"):
        id = f"{id}{agent.handle}"  # Another conversation may choose the same id, and mean its own chat.
    receipts = Facts(caller.services.db, "sent", _Receipt)
    content = attachment.content if attachment else b""
    digest = sha256(json.encode([address, text, thread]) + content).hexdigest()

    def find_earlier_result() -> Result | None:
        if not (id and (receipt := receipts.get(id))):
            return None
        if receipt.digest != digest:
            raise Problem(f"The id {id} was already used for another message.")
        return receipt.result or publishing.outcome(caller.services.outbox.parcels.published(id), id)

    def save_result(result: Result) -> Result:
        if id:
            receipts.put(id, _Receipt(digest, result))
        return result

    if result := find_earlier_result():
        return result
    if agent and agent.is_guest:
        publishing.check_guest_address(agent, address)
        place = agent.place
    elif is_room or is_persona:
        tag_list = userfiles.split_ids(caller.services.config.redact(tags))
        return save_result(_to_crew(caller, address, text, mode, thread or None, tag_list))
    else:
        place = publishing.place_of(caller, address)

    async def deliver() -> Result:
        if result := find_earlier_result():  # Another call with this `id` may have been approved meanwhile.
            return result
        path = attachments.keep(caller, attachment) if attachment else None
        if agent and agent.is_guest:
            return save_result(publishing.to_guests(agent, text, path))
        if id:
            receipts.put(id, _Receipt(digest))
        return await publishing.publish(caller, place, text, path, id, timeout)

    if attachment and attachment.approval_reason:
        return await deliver_if_approved(caller, attachment, place, deliver)
    return await deliver()


async def broadcast(caller: Caller, text: str, id: str | None) -> Result:
    results = {}
    for name in (f"@{name}" for name in caller.services.personas.teammates() if f"@{name}" != caller.name):
        try:
            results[name] = await send(caller, name, text, id and f"{id}{name}")
        except WrongCall:
            raise
        except Problem as problem:
            results[name] = Result(str(problem), {"state": "failed", "error": str(problem)}, ok=False)
    return Result(
        "\n".join(f"{name}: {result.text}" for name, result in results.items())
        or "There is no other persona.",
        [{"to": name, **result.data} for name, result in results.items()],
        all(result.ok for result in results.values()),
    )


def _to_crew(
    caller: Caller, address: str, text: str, mode: str, thread: int | None, tags: list[str]
) -> Result:
    crew = caller.gateway.crew
    if is_abroad(address):
        from tieline.projects import verbs

        return verbs.send(caller, address, text, mode, thread, tags)
    if address.startswith("#"):
        post = crew.rooms.post(address, caller.name, text, thread, tags, caller.hops)
        return Result(f"Message {post.id} in thread {post.thread}.", {"id": post.id, "thread": post.thread})
    target = crew.mailbox.resolve(caller.agent, address)
    item = crew.mailbox.send(caller.agent, target, text, hops=caller.hops, mode=mode)
    news = f"Queued for {address} as message {item.id}."
    if not caller.gateway.serving:
        news += " It waits its turn until the gateway starts."
    elif not caller.agent:
        news += f" `tieline read {address}` will show the answer."
    return Result(news, {"state": "queued", "id": item.id})
