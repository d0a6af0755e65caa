"""Finds where the copy of a sent mail ends in a reply, without storing that mail's text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tieline_common.recent import digest

# Clients rewrap a copy, and change its list markers and quote marks.
_IGNORED = re.compile(r"^[>\s]*+\d++[.)](?=\s|$)|[\W_]")


class Fingerprint(NamedTuple):
    """The length and digest of a text's letters and digits."""

    length: int
    digest: str


def compute_fingerprint(text: str) -> Fingerprint:
    normalized = "".join(map(_normalize_line, text.splitlines()))
    return Fingerprint(len(normalized), digest(normalized))


def count_copied_lines(lines: Sequence[str], expected: Fingerprint) -> int | None:
    """Return how many leading `lines` are a copy of the text with the `expected` fingerprint, else None."""
    pieces: list[str] = []
    length = 0
    for line in lines:
        piece = _normalize_line(line)
        # Adjacent lines with only punctuation, such as a closing brace, belong to the copy.
        if length >= expected.length and (piece or not line.strip()):
            break
        pieces.append(piece)
        length += len(piece)
    return len(pieces) if length and digest("".join(pieces)) == expected.digest else None


def _normalize_line(line: str) -> str:
    return _IGNORED.sub("", line)
