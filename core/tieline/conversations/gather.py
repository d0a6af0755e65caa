"""The only debounce: an album, or a paste that the client cut at its length limit, is one request."""

import asyncio

from msgspec.structs import replace

from tieline.conversations import commands
from tieline.conversations.conversation import Conversation
from tieline.render import length
from tieline.store.inbox import Item, Request

_QUIET_SECONDS = 1.0
_NEARLY_FULL = 0.9  # Clients cut at the last space or line break before the limit.


async def gather(conversation: Conversation, item: Item) -> None:
    """Merge into `item` the queued pieces that belong to it, waiting briefly for more."""
    queue, last = conversation.queue, item.request
    while last.album or is_cut(conversation, last):
        for _ in range(10):
            if not queue:
                await asyncio.sleep(_QUIET_SECONDS / 10)
        if not queue or not _continues(last, queue[0].request):
            return
        piece, whole = queue.popleft(), item.request
        is_cut_in_a_word = not last.album and not any(char.isspace() for char in last.text[-400:])
        last = piece.request
        text = ("" if is_cut_in_a_word else "\n").join(filter(None, [whole.text, last.text]))
        context = [*whole.context, *(quote for quote in last.context if quote not in whole.context)]
        merged = replace(whole, text=text, files=[*whole.files, *last.files], context=context)
        conversation.services.inbox.reword(item, merged)
        conversation.finish(piece, "merged")


def is_cut(conversation: Conversation, request: Request) -> bool:
    channel = conversation.services.channels.get(conversation.place.channel)
    limit = channel.manifest.paste_len if channel else 0
    return limit > 0 and length(request.text, "utf16") >= limit * _NEARLY_FULL


def _continues(last: Request, following: Request) -> bool:
    if (last.sender, last.authority) != (following.sender, following.authority):
        return False
    if last.album:
        return following.album == last.album
    is_close = last.sent_at is None or (following.sent_at or 0) - last.sent_at <= 2
    return is_close and not commands.parse(following)
