"""Where things are in Markdown's source, for changes that leave the rest as typed."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any

import pyromark

from tieline.render.parse import OPTIONS

Edit = tuple[int, int, str]  # A range of UTF-8 bytes, which is what pyromark counts, and its new text.

CELL_BORDER = re.compile(r"\|(?<!\\\|)")
_DEFINITION = re.compile("]:")
_MARGIN = re.compile(r"[^>\t]")


def events(markdown: str) -> Iterator[tuple[Any, Any]]:
    return pyromark.events_with_range(markdown, options=OPTIONS, merge_text=True)


def definitions(markdown: str) -> Mapping[str, Any]:
    """Those of links, by label."""
    return pyromark.reference_definitions(markdown, options=OPTIONS) if _DEFINITION.search(markdown) else {}


def opened(event: Any) -> tuple[str, Any]:
    """The name and details of the element that an event starts, or of the event itself."""
    if "Start" in event:
        event = event["Start"]
    return (event, None) if type(event) is str else next(iter(event.items()))


def apply(markdown: str, edits: Iterable[Edit]) -> str:
    data = markdown.encode()
    pieces = []
    done = 0
    for start, end, text in edits:
        pieces += [data[done:start], text.encode()]
        done = end
    return (b"".join(pieces) + data[done:]).decode()


def margin(data: bytes, offset: int) -> str:
    """What a further line needs before it, to stay in the quotes and items of the block at `offset`."""
    return _MARGIN.sub(" ", data[data.rfind(b"\n", 0, offset) + 1 : offset].decode())


def tables(markdown: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each table's range and its lines, the delimiter row among them."""
    data = markdown.encode()
    for event, at in events(markdown):
        if "Start" in event and type(event["Start"]) is dict and "Table" in event["Start"]:
            yield at["start"], *table_lines(data, at)


def table_lines(data: bytes, at: dict[str, int]) -> tuple[int, list[str]]:
    """Where the last line ends, and the lines without their margins."""
    text = data[at["start"] : at["end"]].rstrip()
    return at["start"] + len(text), [line.lstrip(" \t>") for line in text.decode().split("\n")]


def cells(row: str) -> list[str]:
    found = CELL_BORDER.split(row.strip().removeprefix("|"))
    return found if found[-1] else found[:-1]


class Ranges:
    """Tells whether an index into the text lies in one of some ordered ranges of its bytes."""

    def __init__(self, markdown: str, ranges: Iterable[dict[str, int]]) -> None:
        data = markdown.encode()
        edges = [0]
        for at in ranges:
            if at["start"] >= edges[-1]:
                edges += [at["start"], at["end"]]
        self._edges = list(accumulate(len(data[start:end].decode()) for start, end in pairwise(edges)))

    def __contains__(self, index: Any) -> bool:
        return bisect_right(self._edges, index) % 2 == 1
