"""A mail's headers, and the conversation that they name.

A thread is the Message-ID of its first mail. Each mail of ours holds its thread in its own Message-ID, so a
reply finds its conversation with nothing stored: even one with no thread, and even without `References`.
"""

import email.policy
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from email.errors import MissingHeaderBodySeparatorDefect
from email.parser import HeaderParser
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from tieline_common.recent import digest

ADDRESS = r"[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9.-]{1,253}"

_ID = re.compile(r"<([!-;=?-~]{1,500})>")
_OUR_ID = re.compile(r"tieline\.[0-9a-f]{20}(?:\.((?:[\w-]{4})*(?:[\w-]{2,3})?))?@.+")
_LONGEST_THREAD = 250  # It has to fit in our own ids.
_LONGEST_DECODED = 2000  # The library's parser is slow on long values.


class _Bounded(email.policy.Compat32):
    """Cuts the values whose parameters the library will parse."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        return name, value[:_LONGEST_DECODED] if name.lower().startswith("content-") else value


POLICY = _Bounded()


class Parent(NamedTuple):
    """What a reply repeats of the mail that it answers. That mail's own id ends `references`."""

    subject: str
    references: Sequence[str]


class Headers:
    def __init__(self, raw: str) -> None:
        self.mime = HeaderParser(policy=POLICY).parsestr(raw)

    def all(self, name: str) -> list[str]:
        """Each value of a header, topmost first: on one line, and not decoded."""
        return [" ".join(value.split()) for value in self.mime.get_all(name, [])]

    def first(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    @property
    def is_malformed(self) -> bool:
        """Whether the library gave up at some line, and so hides the headers below it."""
        return any(isinstance(defect, MissingHeaderBodySeparatorDefect) for defect in self.mime.defects)

    @property
    def subject(self) -> str:
        return decoded(self.first("Subject"))

    @property
    def sent_at(self) -> float | None:
        try:
            date = parsedate_tz(self.first("Date"))
            return min(mktime_tz(date), time.time()) if date else None
        except ValueError, OverflowError:
            return None

    @property
    def id(self) -> str:
        if match := _ID.search(self.first("Message-ID")):
            return match[1]
        return _stand_in(repr([self.all(name) for name in ("From", "Date", "Subject", "Received")]))

    @property
    def references(self) -> list[str]:
        """The mails before this one, oldest first."""
        return list(dict.fromkeys(_ID.findall(f"{self.first('References')} {self.first('In-Reply-To')}")))

    @property
    def is_ours(self) -> bool:
        return bool(_OUR_ID.fullmatch(self.id))

    @property
    def answers_us(self) -> bool:
        return any(map(_OUR_ID.fullmatch, self.references[-1:]))

    @property
    def reply_to(self) -> str | None:
        """The id in `In-Reply-To`, if `our_id` generated it. Some servers replace the id of a sent mail."""
        return next(filter(_OUR_ID.fullmatch, _ID.findall(self.first("In-Reply-To"))), None)

    @property
    def thread(self) -> str | None:
        for reference in reversed(self.references):
            if ours := _OUR_ID.fullmatch(reference):
                return urlsafe_b64decode(f"{ours[1] or ''}==").decode(errors="replace") or None
        root = [*self.references, self.id][0]
        return root if len(root) <= _LONGEST_THREAD else _stand_in(root)

    def as_parent(self) -> Parent:
        chain = [*self.references, self.id]
        return Parent(self.subject, [chain[0], *chain[1:][-20:]])


def decoded(value: str) -> str:
    """With its encoded words read, on one line."""
    try:
        value = email.policy.default.header_factory("subject", value[:_LONGEST_DECODED])
    except ValueError:  # UTF-7 can spell half of a character.
        value = value[:_LONGEST_DECODED].encode(errors="replace").decode()
    return " ".join(value.split())


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(f"<{text}>"))


def our_id(key: str, thread: str | None, address: str) -> str:
    """The same on every try, so that a mail in doubt can be found, and a repeat merged."""
    place = urlsafe_b64encode((thread or "").encode()).decode().rstrip("=")
    return f"tieline.{digest(key)}.{place}".removesuffix(".") + f"@{address.rpartition('@')[2]}"


def _stand_in(text: str) -> str:
    return f"{digest(text)}@id.invalid"
