"""The one-time code with which the owner shows which id is theirs."""

import hmac
import re
import secrets
import time
from typing import Literal

from tieline_protocol.events import Message

LIFETIME_SECONDS = 600
MOST_WRONG = 5
MOST_STALE = 1000  # A sender can make a message look old, so those tries are bounded as well.

# As RFC 8628 advises: with no vowels a code spells no word, and no word is taken for a try.
_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
_MENTION = r"(?:@_?\*\*[^*]+\*\*|<@[^>]+>|@[\w.-]+)[:,]?"
_HALVES = rf"([{_LETTERS}]{{4}})(?:\\?[-‑–— ])?([{_LETTERS}]{{4}})"
_LINE = re.compile(rf"(?:{_MENTION}\s+)?[`*_]*{_HALVES}[`*_]*\.?(?:\s+{_MENTION})?", re.IGNORECASE)
_LONGEST_LINE = 200
_MOST_LINES = 4  # A mail has its subject above the code, and a signature below.


class Code:
    def __init__(self) -> None:
        self._letters = "".join(secrets.choice(_LETTERS) for _ in range(8))
        self._made_at = time.time()
        self._stale = 0
        self.tries_left = MOST_WRONG

    def __str__(self) -> str:
        return f"{self._letters[:4]}-{self._letters[4:]}"

    @property
    def seconds_left(self) -> float:
        """By the wall clock, which runs on while the machine sleeps."""
        return self._made_at + LIFETIME_SECONDS - time.time()

    @property
    def is_alive(self) -> bool:
        return self.tries_left > 0 and self._stale < MOST_STALE and self.seconds_left > 0

    def judge(self, message: Message) -> Literal["right", "wrong", "stale", "other"]:
        """`stale` was sent before the code was made. `other` is newer, and no try."""
        is_stale = message.sent_at is not None and message.sent_at < int(self._made_at)
        if not (guess := guess_in(message)) or not self.is_alive:
            return "stale" if is_stale else "other"
        if hmac.compare_digest(guess.encode(), self._letters.encode()):
            self.tries_left = 0
            return "right"
        if is_stale:
            self._stale += 1
            return "stale"
        self.tries_left -= 1
        return "wrong"


def guess_in(message: Message) -> str | None:
    """The first code that the sender typed on a line of its own. Quotes and forwards are not theirs."""
    if message.click or message.wake or not message.sender:
        return None
    for line in message.text.strip().split("\n", _MOST_LINES)[:_MOST_LINES]:
        if len(line) <= _LONGEST_LINE and (match := _LINE.fullmatch(line.strip())):
            return (match[1] + match[2]).upper()
    return None


def is_only_a_code(message: Message) -> bool:
    return guess_in(message) is not None and "\n" not in message.text.strip()
