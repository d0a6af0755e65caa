"""An answer as a flat list of blocks.

Each block knows the quotes and list items around it, so any run of blocks can be written by itself, and
splitting is a matter of choosing runs.
"""

from typing import Literal

from msgspec import Struct

Kind = Literal["text", "heading", "code", "table", "rule", "source"]
"""`source` is Markdown that a platform will parse: whole top-level elements, ready to be sent."""

QUOTE = ">"
BULLET = "•"
TASKS = ("☐ ", "☑ ")
MAX_DEPTH = 8  # Deeper containers stand beside their parent: a phone has no room to indent them.


class Container(Struct, frozen=True, array_like=True, gc=False):
    """A quote or a list item. Items of one list share their `series`."""

    marker: str
    serial: int
    series: int


class Block(Struct, frozen=True, omit_defaults=True, gc=False):
    kind: Kind
    text: str  # With inline marks. A table has a row on each line.
    info: str = ""  # Code's language, a heading's hashes, or a letter (L, C, R, N) per column's alignment.
    head: str = ""  # A table's header.
    path: tuple[Container, ...] = ()  # Outermost first.
    begun: int = 0  # How many of the path's containers began in an earlier block.
    gap: str = "\n\n"  # What parts it from the block before.


class Outline:
    """Collects blocks while a parser walks in and out of containers."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.path: tuple[Container, ...] = ()
        self.gap = "\n\n"
        self._begun = 0
        self._serial = 0
        self._outer: list[tuple[Container, ...]] = []
        self._lists: list[tuple[int | None, int]] = []  # The next number, and the series.

    def add(self, kind: Kind, text: str, info: str = "", head: str = "") -> None:
        self.blocks.append(Block(kind, text, info, head, self.path, self._begun, self.gap))
        self._begun = len(self.path)
        self.gap = "\n" if self._lists else "\n\n"

    def enter_list(self, start: int | None) -> None:
        self._serial += 1
        self._lists.append((start, self._serial))

    def leave_list(self) -> None:
        self._lists.pop()
        if not self._lists:
            self.gap = "\n\n"

    def enter(self, sign: str = "") -> None:
        """Starts a quote or an item. An item's `sign` is its bullet, or what follows its number."""
        self._serial = series = self._serial + 1
        if sign != QUOTE:
            number, series = self._lists[-1]
            if number is not None:
                self._lists[-1] = (number + 1, series)
                sign = f"{number}{sign or '.'}"
        outer = self.path
        self._outer.append(outer)
        if len(outer) == MAX_DEPTH:
            outer = outer[:-1]
            self._begun = min(self._begun, len(outer))
        self.path = (*outer, Container(sign or BULLET, self._serial, series))

    def leave(self) -> None:
        if self._begun < len(self.path) and self.path[-1].marker != QUOTE:
            self.add("text", "")  # An empty item still shows its marker.
        self.path = self._outer.pop()
        if self._begun > len(self.path):
            self._begun = len(self.path)
