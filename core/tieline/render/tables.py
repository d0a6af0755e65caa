"""Tables for platforms that have none."""

from collections.abc import Callable
from itertools import repeat
from operator import add

from tieline.render import marks
from tieline.render.blocks import Block

PHONE_WIDTH = 42  # Columns of monospace that a phone shows without wrapping.

_SPACING = "  "
_TAB_AS_SPACE = bytes.maketrans(b"\t", b" ")
_PADDERS: dict[str, Callable[[str, int], str]] = {
    "N": str.ljust,
    "L": str.ljust,
    "C": str.center,
    "R": str.rjust,
}


def aligned(table: Block, max_width: int) -> str | None:
    """The table in padded columns, or None if that is too wide."""
    text = f"{table.head}\n{table.text}" if table.text else table.head
    text = marks.spell_links(text).encode().translate(_TAB_AS_SPACE, marks.STYLE_BYTES).decode()
    narrow = text.isascii()
    cells = text.replace("\n", marks.CELL).split(marks.CELL)
    used = list(map(len if narrow else _display_width, cells))
    count, room = len(table.info), max_width + len(_SPACING)
    columns = []
    for index, alignment in enumerate(table.info):
        column, widths = cells[index::count], used[index::count]
        width = max(widths)
        if (room := room - width - len(_SPACING)) < 0:
            return None
        column.insert(1, "-" * width)
        widths.insert(1, width)
        lengths = (
            repeat(width)
            if narrow
            else [width + len(cell) - shown for cell, shown in zip(column, widths, strict=True)]
        )
        columns.append(map(_PADDERS[alignment], column, lengths, strict=False))
    return "\n".join(map(str.rstrip, map(_SPACING.join, zip(*columns, strict=True))))


def records(head: list[str], rows: list[list[str]], bold: Callable[[str], str]) -> str:
    """A paragraph per row, with a line per cell. Each row is as long as the head."""
    if not any(map(any, rows)):
        return ", ".join(map(bold, filter(None, head)))
    labels = [f"{bold(name)}: " if name else "" for name in head]
    return "\n\n".join(["\n".join(map(str.rstrip, map(add, labels, row, strict=False))) for row in rows])


def as_records(table: Block) -> str:
    rows = [line.split(marks.CELL) for line in table.text.split("\n")]
    return records(table.head.split(marks.CELL), rows, marks.bold)


def _display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return wcswidth(text)
