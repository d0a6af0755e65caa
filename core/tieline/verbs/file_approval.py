"""Asks the owner, in private, before an agent's hidden file or private key is sent."""

import asyncio
from collections.abc import Awaitable, Callable

from tieline.addresses import Place
from tieline.agents.api import Choice, Question
from tieline.channels.folder import PROJECT
from tieline.conversations.questions import Unanswered
from tieline.errors import Problem
from tieline.render import code
from tieline.tasks import spawn
from tieline.verbs.attachments import Attachment
from tieline.verbs.dispatch import Caller
from tieline.verbs.publishing import NO_PRIVATE_CHAT
from tieline.verbs.verb import Result, build_failure

_SEND = Choice("send", "Send", "allow_once")
_REJECT = Choice("reject", "Don't send", "reject_once")


async def deliver_if_approved(
    caller: Caller, attachment: Attachment, destination: Place, deliver: Callable[[], Awaitable[Result]]
) -> Result:
    """Call `deliver` only if the owner approves. `attachment` is in memory, so it cannot change meanwhile."""
    agent, services = caller.agent, caller.services
    assert agent
    subject = f"{attachment.name} {attachment.approval_reason}, so it needs the owner's approval."
    address = agent.place if agent.is_private and agent.place.channel != PROJECT else services.owner.place
    if address is None:
        raise Problem(f"{subject} {NO_PRIVATE_CHAT}")
    item, timeout = agent.current, services.config.settings.limits.question_minutes * 60
    audience = "this chat" if destination == address else code(str(destination))
    text = (
        f"{code(caller.name)} wants to send a file that {attachment.approval_reason} to {audience}:\n\n"
        f"{code(str(attachment.path))} ({len(attachment.content):,} bytes)"
    )

    async def ask_and_deliver() -> Result:
        try:
            answer = await agent.ask_owner(address, Question(text, [_SEND, _REJECT]), timeout, item)
            if answer != _SEND.id:
                return build_failure("rejected", f"{subject} The owner declined. Do not send it another way.")
            return await deliver()
        except Unanswered as reason:
            return build_failure("unanswered", f"{subject} {reason} It was not sent.")
        except Problem as problem:
            return build_failure("failed", str(problem))

    async with caller.gateway.crew.mailbox.waiting(agent, []):
        # The agent's tool call may time out before the owner answers. The approval still counts.
        return await asyncio.shield(spawn(ask_and_deliver()))
