"""For platforms on which every message is Markdown."""

import re

from tieline_protocol.ops import Send

_MARKUP = re.compile(r"[*`~|$\\]|\]\(|<\S|&#?\w+;|\b_|^\s*(?:[-+=#>]|\d+[.)]\s)", re.MULTILINE)
_CODE = r"```.*?```|`[^`\n]+`"
_ESCAPE = re.compile(
    r"""
      \\(?P<sign>[!-/:-@\[-`{-~])
    | ^[ >]*+(?P<fence>`{3,}+(?![^\n]*`)|~{3,}+) .*? (?:^[ >]*+(?P=fence)|\Z)  # The rest is left alone.
    | (?P<ticks>`++)[^\n]*?(?<!`)(?P=ticks)(?!`) | `++ | \$\$[^\n$]*+\$\$
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def of(op: Send) -> str:
    return as_typed(op.text) if op.plain else op.text


def as_typed(text: str) -> str:
    """Plain text that shows as it is. A fence does that everywhere, and backslashes do not."""
    if not _MARKUP.search(text):
        return text
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"


def without_backslashes(text: str) -> str:
    """Escapes as character references, for a platform that would show the backslash."""
    return _ESCAPE.sub(lambda found: f"&#{ord(found['sign'])};" if found["sign"] else found[0], text)


def at_name(name: str) -> str:
    """The pattern of a mention that is typed as plain text, and is no part of a longer name or an address."""
    return rf"(?<![\w@/])@{re.escape(name)}(?![\w-]|\.\w)"


def without_mention(text: str, mention: str) -> tuple[str, bool]:
    """The text less each match of the pattern outside code, and whether there was one.

    A mention that stands alone stays, since the core would ignore an empty message.
    """
    pattern = re.compile(f"({_CODE})|(?:{mention})[:,]? ?", re.DOTALL | re.IGNORECASE)
    rest = pattern.sub(lambda found: found[1] or "", text)
    return (text, False) if rest == text else (rest.strip() or text, True)
