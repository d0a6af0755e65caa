"""What a channel takes, and what it is given."""

from typing import Any, Literal

from msgspec import Struct

from tieline.render.blocks import Block

# Each is the class `Writer` in the module of that name under formats/.
FORMATS = ("markdown", "markdown_autolinks", "markdown_no_tables", "plain", "html", "telegram_html", "styled")

Unit = Literal["utf16", "codepoints", "bytes"]


class Profile(Struct, frozen=True):
    """A channel's markup, its limit on length, and the pattern of text that notifies people there."""

    format: str = "markdown"
    limit: int = 4000
    unit: Unit = "utf16"
    pings: str | None = None


class Part(Struct, omit_defaults=True):
    """One message. `extra` holds further fields for the op, and `blocks` what it was written from."""

    text: str
    plain: bool = False
    extra: dict[str, Any] = {}
    blocks: list[Block] = []


def length(text: str, unit: Unit) -> int:
    if unit == "codepoints" or text.isascii():
        return len(text)
    return len(text.encode()) if unit == "bytes" else len(text.encode("utf-16")) // 2 - 1
