"""Where a message goes: `slack:C12/1700.1`."""

import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from tieline.errors import Problem

CHANNEL_NAME = r"[a-z0-9][a-z0-9-]*"
OWNER_NAMES = ("@owner", "@human")
_ADDRESS = re.compile(rf"({CHANNEL_NAME}):([^/]+)(?:/([^/]*))?")


class Place(NamedTuple):
    channel: str
    chat: str
    thread: str = ""

    def __str__(self) -> str:
        chat, thread = (quote(part, safe="@+=,") for part in (self.chat, self.thread))
        return f"{self.channel}:{chat}/{thread}".removesuffix("/")

    @property
    def whole_chat(self) -> Place:
        return Place(self.channel, self.chat)

    @classmethod
    def parse(cls, address: str) -> Self:
        if not (match := _ADDRESS.fullmatch(address)):
            raise Problem(
                f"{address[:80]!r} is not an address. Write CHANNEL:CHAT or CHANNEL:CHAT/THREAD "
                "(with any other / as %2F), @owner, @PERSONA or #ROOM."
            )
        return cls(match[1], unquote(match[2]), unquote(match[3] or ""))


def is_abroad(address: str) -> bool:
    """`@gpu/trainer` and `#gpu/status` lie in another project."""
    return address.startswith(("@", "#")) and "/" in address
