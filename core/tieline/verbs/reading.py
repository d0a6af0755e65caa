"""`read` and `rooms`. An agent gets other people's text between untrusted-content markers."""

import time

from msgspec import to_builtins

from tieline.addresses import Place, is_abroad
from tieline.conversations import untrusted
from tieline.conversations.conversation import Conversation
from tieline.durations import seconds_in
from tieline.errors import Problem
from tieline.verbs.dispatch import Caller
from tieline.verbs.tables import moment, table
from tieline.verbs.verb import Result, only_for, parsed
from tieline_protocol.events import Quote


async def read(caller: Caller, address: str, since: str | None, thread: int | None, limit: int) -> Result:
    if address.startswith("message:"):
        return _message(caller, address.removeprefix("message:"))
    if caller.agent and caller.agent.is_guest:
        raise Problem("A turn that serves guests can read only its own `message:ID`.")
    only_for("a room", address.startswith("#"), thread=thread)
    if is_abroad(address):
        from tieline.projects import verbs

        seconds = parsed(seconds_in, since) if since else None
        return _listing(caller, *await verbs.read(caller, address, seconds, thread, limit))
    after = time.time() - parsed(seconds_in, since) if since else 0
    if address.startswith("#"):
        posts = caller.gateway.crew.rooms.read(address, after=after, thread=thread or None, limit=limit)
        quotes = [
            Quote(
                sender=f"{post.id}, thread {post.thread}, {moment(post.created_at)}, {post.sender}",
                text=" ".join([post.text, *(f"#{tag}" for tag in post.tags)]),
            )
            for post in posts
        ]
        return _listing(caller, quotes, to_builtins(posts))
    return _turns(caller, address, after, limit)


async def rooms(caller: Caller) -> Result:
    rows = caller.gateway.crew.rooms.summary()
    lines = [[room, str(posts), moment(last)] for room, posts, last in rows]
    data = [{"name": room, "messages": posts, "last_at": last} for room, posts, last in rows]
    return Result(
        table(["ROOM", "MESSAGES", "LAST"], lines) or "No rooms yet. `send '#NAME'` makes one.", data
    )


def _message(caller: Caller, number: str) -> Result:
    is_number = number.isascii() and number.isdigit() and len(number) < 19
    item = caller.services.inbox.get(int(number)) if is_number else None
    if item is None or (caller.agent and item.conversation != caller.agent.id):
        raise Problem(f"There is no message {number}{' in this conversation' * bool(caller.agent)}.")
    text = untrusted.enclose_request(item.request)
    return Result(text, {"id": item.id, "text": text})


def _conversations(caller: Caller, address: str) -> list[Conversation]:
    """A chat has one for the owner, one for each persona spoken to by name, and one for guests and alerts."""
    agent = caller.agent
    found: list[Conversation | None]
    if address.startswith("@"):
        found = [caller.gateway.crew.mailbox.resolve(agent, address)]
    elif address == "here":
        found = [agent]
    else:
        records = caller.services.records.in_chat(*parsed(Place.parse, address))
        found = [caller.directory.get(record.id) for record in records]
    if readable := [each for each in found if each and (agent in (None, each) or each.is_internal)]:
        return readable
    raise Problem(f"There is no conversation at {address}{' that an agent may read' * bool(agent)}.")


def _turns(caller: Caller, address: str, after: float, limit: int) -> Result:
    personas = {each.id: each.persona_name for each in _conversations(caller, address)}
    items = [item for number in personas for item in caller.services.inbox.latest(number, limit)]
    quotes, data = [], []
    for item in sorted((item for item in items if item.received_at > after), key=lambda item: item.id)[
        -limit:
    ]:
        request, persona = item.request, personas[item.conversation]
        sender = request.sender or request.authority
        quotes.append(Quote(sender=f"{moment(item.received_at)}, {sender}", text=request.text))
        quotes.append(Quote(sender=f"@{persona}, {item.state}", text=item.answer or ""))
        data.append(
            {"id": item.id, "sender": request.sender, "text": request.text, "created_at": item.received_at}
            | {"state": item.state, "answer": item.answer}
        )
    return _listing(caller, quotes, data)


def _listing(caller: Caller, quotes: list[Quote], data: object) -> Result:
    if not quotes:
        return Result("Nothing.", data)
    return Result(untrusted.enclose(quotes) if caller.agent else untrusted.as_lines(quotes), data)
