"""Works through a conversation's queue, one item at a time. Every item ends in an answer or a notice."""

import asyncio
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from tieline.agents.api import AgentDied
from tieline.conversations import commands, recovery
from tieline.conversations.conversation import Conversation
from tieline.conversations.gather import gather
from tieline.conversations.setup import setup_of
from tieline.conversations.transcript import count
from tieline.conversations.turn import Turn
from tieline.errors import Problem
from tieline.store.inbox import Item
from tieline.tasks import call_each, log_fault

if TYPE_CHECKING:
    from tieline.conversations.directory import Directory

_ANNOUNCE_AFTER = 1.0  # A wait shorter than this needs no notice.


async def work_through(directory: Directory, conversation: Conversation) -> None:
    while conversation.queue:
        item = conversation.current = conversation.queue.popleft()
        await to_the_end(conversation, item, _handle(directory, conversation, item))
        conversation.current = None


async def to_the_end(conversation: Conversation, item: Item, work: Awaitable[None]) -> None:
    try:
        return await work
    except Problem as problem:
        cause = str(problem)
    except Exception as error:
        log_fault(f"a fault while handling message {item.id}", error)
        cause = f"A fault in tieline ({type(error).__name__}). The details are in its log."
    return call_each([conversation.fail], item, cause)  # Even a fault in that must not strand the queue.


async def _handle(directory: Directory, conversation: Conversation, item: Item) -> None:
    queue, now = conversation.queue, time.time()
    if item.state == "waiting" and recovery.is_stale(item, now):
        stale = [item]
        while queue and recovery.is_stale(queue[0], now):
            stale.append(queue.popleft())
        return recovery.offer_stale(conversation, stale)
    call = commands.parse(item.request)
    if not call and item.state == "waiting":
        await gather(conversation, item)
    if directory.divert(conversation, item):
        return None
    if call:
        return await commands.run(directory, conversation, item, *call)
    for hold in conversation.services.holds:
        await hold(conversation, item)
    setup = setup_of(conversation)
    cause = "tieline was restarted." if item.state == "running" and not item.stop_wanted else None
    while cause is None or recovery.after_crash(conversation, item, setup, cause):
        try:
            return await Turn(conversation, item, setup).run()
        except AgentDied as death:
            cause = str(death)
    return None


async def announce_wait(conversation: Conversation, item: Item) -> None:
    """Show that an item has queued, if it is still waiting in a moment."""
    if not conversation.shows_progress or item.request.authority != "owner" or item.request.album:
        return
    await asyncio.sleep(_ANNOUNCE_AFTER)
    if item.state != "waiting" or item is conversation.current:
        return
    if menu := conversation.services.questions.get_menu(conversation.place):
        hint = " To answer it, send only a choice's number or label." if menu.labels else ""
        conversation.notify(f"⏳ Queued. The question above is still waiting for your answer.{hint}", item)
        conversation.signal(item, "asking")
    elif conversation.queue and item is conversation.queue[-1]:
        waiting = count(len(conversation.queue), "message")
        conversation.notify(f"⏳ Queued ({waiting} waiting). /steer redirects the running turn.", item)
