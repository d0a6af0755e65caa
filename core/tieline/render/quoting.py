"""Outside text as Markdown that shows as typed."""

import re

# Some platforms show a backslash, so each sign is escaped only where it could be markup.
_INLINE = re.compile(
    r"""
      \\(?=[!-/:-@\[-`{-~\n]|\Z)
    | `
    | (?<![ ])[*~] | [*~](?![ ])
    | (?<![^\W_])_ | _(?![^\W_])
    | \](?=[(\[:]) | \A\[(?=[ xX]\])
    | <(?=[^\s=]) | &(?=\#?\w+;)
    """,
    re.VERBOSE,
)
_LINE_START = re.compile(
    r"^([ \t]*+)(?:(\d{1,9})(?=[.)](?:\s|$))|(?=>|[-+*](?:\s|$)|#{1,6}(?:\s|$)|[-=|:][-=|: \t]*$))",
    re.MULTILINE,
)
_TICKS = re.compile("`+")


def escape(text: str) -> str:
    """As part of a paragraph."""
    return _LINE_START.sub(r"\1\2\\", _INLINE.sub(r"\\\g<0>", text))


def code(text: str) -> str:
    """As a code span, on one line."""
    text = " ".join(text.splitlines())
    if not text.strip():
        return text
    ticks = "`" * (_longest_ticks(text) + 1)
    padded = text[0] == "`" or text[-1] == "`" or text[0] == text[-1] == " "
    return f"{ticks} {text} {ticks}" if padded else ticks + text + ticks


def fence(text: str, language: str = "") -> str:
    """As a code block."""
    ticks = "`" * (_longest_ticks(text) + 1 if "```" in text else 3)
    info = " ".join(language.replace("`", "").split())
    body = text.removesuffix("\n")
    return f"{ticks}{info}\n{body}\n{ticks}"


def _longest_ticks(text: str) -> int:
    return max(map(len, _TICKS.findall(text)), default=0)
