"""Outside text, made safe to print, and fitted to the window."""

import re
import shutil
import sys

WIDEST = 110  # Longer lines of prose are hard to follow.
_PIECE = re.compile(r"\s*(?:`[^`]*`|\S)+")  # A command or an address stays whole, to be copied.
_COLOUR_OR_ERASE = re.compile(r"\x1b\[(?:\d+(?:[;:]\d+)*)?[mK]")
_RETURN = re.compile(r"\r+\n?")
_CONTROL_PICTURES = 0x2400
_DIRECTION_OVERRIDES = (0x202D, 0x202E)
_VISIBLE = {
    **{code: _CONTROL_PICTURES + code for code in range(0x20) if chr(code) not in "\n\t"},
    **dict.fromkeys((*range(0x7F, 0xA0), *_DIRECTION_OVERRIDES), ord("\N{REPLACEMENT CHARACTER}")),
}


def printable(text: str) -> str:
    """Drop colour codes, and show every other control as a symbol.

    Other sequences stay readable, since one could hide part of a command that awaits approval.
    """
    return _RETURN.sub("\n", _COLOUR_OR_ERASE.sub("", text)).translate(_VISIBLE)


def wrapped(text: str, indent: int = 0) -> str:
    """Break lines between words, for text that begins at column `indent`. A pipe gets them unbroken."""
    width = min(shutil.get_terminal_size().columns, WIDEST) if sys.stdout.isatty() else sys.maxsize
    lines: list[str] = []
    for paragraph in text.split("\n"):
        lines.append("")
        for piece in _PIECE.findall(paragraph):
            if lines[-1] and indent + len(lines[-1] + piece) >= width:
                lines.append(piece.lstrip())
            else:
                lines[-1] += piece
    return f"\n{'':{indent}}".join(lines)
