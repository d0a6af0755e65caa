"""Decides whether a typed reply was written after the owner could read a menu.

A typed "yes" names no question, so its order is all that binds it to one. Timestamps from the platform are
compared only with each other: the local clock may have any offset from the platform's.
"""

import time

from tieline.addresses import Place
from tieline.channels.folder import TERMINAL
from tieline.conversations.menu import Menu, plainly, token_of
from tieline.store.inbox import Inbox, Item
from tieline.store.outbox import Parcels

_MIN_READING_SECONDS = 1
"""Also the resolution of the coarsest platform timestamps."""
_REPEAT_SECONDS = 2
_OFFSET_SAMPLE_COUNT = 5


class ReplyOrder:
    def __init__(self, inbox: Inbox, parcels: Parcels) -> None:
        self._inbox, self._parcels = inbox, parcels
        self._last_answers: dict[Place, Item] = {}

    def is_after(self, menu: Menu, item: Item) -> bool:
        """Whether `item` may answer `menu`. A click always may, since it carries the menu's token."""
        request = item.request
        if token_of(request.text):
            return True
        if menu.shown_at is None:
            return False
        if request.reply_to and menu.msg_id:
            return request.reply_to == menu.msg_id or self._parcels.is_sent_since(
                menu.place, request.reply_to, menu.post
            )
        is_stamped = request.sent_at is not None and menu.sent_at is not None
        if is_stamped and (request.sent_at or 0) - (menu.sent_at or 0) < _MIN_READING_SECONDS:
            return False
        if time.time() < menu.shown_at:  # The local clock was set back, so its times cannot be compared.
            return True
        elapsed = item.received_at - menu.shown_at
        if request.sent_at is None:
            return elapsed >= (_MIN_READING_SECONDS if self._get_recent_answer(menu.place, item) else 0)
        return elapsed >= _MIN_READING_SECONDS and (
            is_stamped or request.sent_at + self._estimate_offset(menu.place, item) > menu.shown_at
        )

    def record_answer(self, address: Place, item: Item) -> None:
        """Record a typed answer from a person. A program answers each question once, however quickly."""
        request = item.request
        # In the terminal, only piped input sets `reply_to`.
        is_program = request.tracked and (address.channel != TERMINAL or request.reply_to)
        if is_program or token_of(request.text):
            return
        recent = {key: answer for key in self._last_answers if (answer := self._get_recent_answer(key, item))}
        self._last_answers = recent | {address: item}

    def is_repeat(self, address: Place, item: Item) -> bool:
        """Whether `item` repeats the typed answer that was just taken at `address`."""
        answer, request = self._get_recent_answer(address, item), item.request
        return bool(answer and not request.files and plainly(answer.request.text) == plainly(request.text))

    def _get_recent_answer(self, address: Place, item: Item) -> Item | None:
        """The typed answer at `address` that arrived less than `_REPEAT_SECONDS` before `item`."""
        answer = self._last_answers.get(address)
        return answer if answer and 0 <= item.received_at - answer.received_at < _REPEAT_SECONDS else None

    def _estimate_offset(self, address: Place, item: Item) -> float:
        """Local time minus platform time, for a bridge that returns no `sent_at` for its own posts.

        Each earlier message gives the offset plus its transit time, so the minimum is the closest.
        """
        samples = self._inbox.list_timestamps(address, before_id=item.id, count=_OFFSET_SAMPLE_COUNT)
        return min((received_at - sent_at for received_at, sent_at in samples), default=0)
