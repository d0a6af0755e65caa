"""Requests that cannot simply run: those cut by a crash, and those that are too old."""

import time

from msgspec.structs import replace

from tieline.agents import presets
from tieline.conversations.conversation import Conversation
from tieline.conversations.offers import Offer, Option
from tieline.conversations.setup import Setup
from tieline.conversations.transcript import count, listed, one_line
from tieline.render import escape
from tieline.store.inbox import Item

MOST_TRIES = 3
_STALE_SECONDS = 24 * 3600
_MOST_LISTED = 10


def after_crash(conversation: Conversation, item: Item, setup: Setup, cause: str) -> bool:
    """Return whether the turn runs again by itself. If not, the owner decides."""
    request = item.request
    what = "a guest's request" if conversation.is_guest else f"“{escape(one_line(request.text, 60))}”"
    if not conversation.is_private and "\n" in cause:
        conversation.confide(cause)
        cause = "The agent ended unexpectedly."
    if item.acted or not presets.resolve(setup.agent).rerunnable:
        reason = "It may have done part of the work, so it was not run again."
    elif (session := conversation.memory.session) and not setup.owns(session):
        reason = "The agent or its folder has changed since."
    elif is_stale(item, time.time()):
        reason = "It is more than a day old."
    elif item.tries >= MOST_TRIES:
        reason = f"That has happened {MOST_TRIES} times."
    else:
        conversation.notify(f"↻ {cause}\n\nRunning {what} again.", item)
        return True
    again = replace(request, is_continued=request.is_continued or item.acted, sent_at=None)
    options = [Option("Continue", [again]), Option("Drop it")]
    news = f"The work on {what} was cut short."
    offer = conversation.offer(f"⚠️ {cause}\n\n{news} {reason}", options, item, lasting=True)
    conversation.finish(
        item, "failed", _in_place(conversation, cause if conversation.is_internal else news, offer)
    )
    return False


def is_stale(item: Item, now: float) -> bool:
    """Only what a person typed in a chat goes stale: agents and schedules have their own deadlines."""
    sent_at = item.request.sent_at
    return item.request.authority == "owner" and sent_at is not None and now - sent_at > _STALE_SECONDS


def offer_stale(conversation: Conversation, items: list[Item]) -> None:
    names = [listed(item.request.text) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        names.append(f"and {len(items) - _MOST_LISTED:,} more")
    listing = "\n".join(f"- {name}" for name in names)
    run = Option("Run", [replace(item.request, sent_at=None) for item in items])
    text = f"{count(len(items), 'message')} waited for more than a day:\n\n{listing}\n\nRun now?"
    offer = conversation.offer(text, [run, Option("Discard")], items[0], lasting=True)
    for item in items:
        conversation.finish(item, "stopped", _in_place(conversation, "This is more than a day old.", offer))


def _in_place(conversation: Conversation, news: str, offer: Offer | None) -> str:
    """What a tracker or another agent hears, as neither sees the offer."""
    if conversation.shows_progress or conversation.is_guest:
        return ""
    return f"⚠️ {news} {'The owner was asked whether to continue.' if offer else 'Write again to go on.'}"
