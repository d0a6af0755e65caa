"""`ask` and `wait`: the verbs that wait for someone."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from tieline.addresses import OWNER_NAMES, is_abroad
from tieline.agents.api import Choice, Question
from tieline.conversations import untrusted
from tieline.conversations.questions import Unanswered
from tieline.conversations.transcript import one_line
from tieline.crew.follow_ups import Asker, FollowUp
from tieline.errors import Problem
from tieline.render import code
from tieline.store.inbox import Request
from tieline.tasks import spawn
from tieline.verbs.dispatch import Caller
from tieline.verbs.publishing import NO_PRIVATE_CHAT
from tieline.verbs.verb import Result, WrongCall, build_failure, only_for
from tieline_protocol.events import Quote


async def ask(caller: Caller, address: str, text: str, choice: Sequence[str], timeout: float) -> Result:
    if not text.strip():
        raise WrongCall("There is nothing to ask.")
    if address in OWNER_NAMES:
        return await _ask_owner(caller, text, choice, timeout)
    _check_is_persona(address)
    only_for("the owner", False, choice=choice)
    try:
        state, answer = await _ask_persona(caller, address, text, timeout)
    except TimeoutError:
        later = "as a follow-up" if caller.agent else "in the owner's private chat"
        return build_failure(
            "timeout", f"{address} did not answer in {timeout:g} s. Its answer will arrive {later}."
        )
    is_foreign = caller.agent and is_abroad(address)
    words = untrusted.enclose([Quote(sender=address, text=answer)]) if is_foreign else answer
    if state == "done":
        return Result(words, {"state": "answered", "answer": answer})
    what = {"stopped": "was stopped", "refused": "was refused"}.get(state, "failed")
    return build_failure(state, f"The turn of {address} {what}. {words}")


async def wait(caller: Caller, address: str, timeout: float) -> Result:
    _check_is_persona(address)
    if is_abroad(address):
        raise Problem("`wait` does not cross to another project. `ask` waits for an answer.")
    try:
        await caller.gateway.crew.mailbox.until_idle(caller.agent, address, timeout)
    except TimeoutError:
        return build_failure("timeout", f"{address} is still busy after {timeout:g} s.")
    return Result(f"{address} is idle.", {"state": "idle"})


def _check_is_persona(address: str) -> None:
    if not address.startswith("@"):
        raise WrongCall(f"{address[:80]!r} is not a persona. Write it as @NAME.")


async def _ask_persona(caller: Caller, address: str, text: str, seconds: float) -> tuple[str, str]:
    agent, mailbox = caller.agent, caller.gateway.crew.mailbox
    if is_abroad(address):
        outgoing = caller.gateway.projects.outgoing
        answer = await outgoing.ask(
            Asker(agent, caller.taken), address, text, hops=caller.hops, seconds=seconds
        )
        return answer.state, answer.text
    target = mailbox.resolve(agent, address)
    item = await mailbox.ask(Asker(agent, caller.taken), target, text, hops=caller.hops, seconds=seconds)
    return item.state, item.answer or ""


async def _ask_owner(caller: Caller, text: str, labels: Sequence[str], timeout: float) -> Result:
    agent, services = caller.agent, caller.services
    if (place := services.owner.place) is None:
        return build_failure("unreachable", NO_PRIVATE_CHAT)
    item = agent.current if agent else None
    mailbox, asker = caller.gateway.crew.mailbox, Asker(agent, caller.taken)
    who = code(caller.name) if agent else "A script"
    question = Question(f"{who} asks:\n\n{text}", [Choice(label, label) for label in labels])
    # No chat shows an internal conversation, so a late answer's turn inherits the request's destination.
    origin = item.request if agent and agent.is_internal and item else Request(text="")
    continuation = Request(
        text="", literal=True, report_to=origin.report_to, timeout=origin.timeout, hops=origin.hops
    )

    async def put() -> str | Unanswered:
        try:
            if agent:
                answer = await agent.ask_owner(place, question, timeout, item)
            else:
                answer = await services.questions.ask(place, question, timeout)
        except Unanswered as reason:
            return reason
        if agent:
            late = replace(continuation, text=f"You asked “{one_line(text)}”. My answer: {answer}")
            mailbox.follow_ups.unless_taken(asker, FollowUp(agent.id, late))
        return answer

    async with mailbox.waiting(agent, []):
        # An agent's tool call may time out long before a person looks at their phone.
        answer = await (asyncio.shield(spawn(put())) if agent else put())
    if isinstance(answer, Unanswered):
        return build_failure("unanswered", str(answer))
    return Result(answer, {"state": "answered", "answer": answer})
