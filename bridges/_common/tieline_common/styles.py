"""For platforms that give a message's styles as ranges of UTF-16 units."""

import heapq
import re
from collections.abc import Iterable
from typing import NamedTuple

_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~"}
_INNERMOST = {"code": 1, "pre": 1, "replacement": 2}  # Marks inside code would be text.


class Span(NamedTuple):
    """Beyond the marks, `kind` is `code`, `pre`, `link`, `quote` or `replacement`. Others have no effect."""

    start: int
    length: int
    kind: str
    value: str = ""
    """The language, the link's target, or the new text."""


class StyledText:
    def __init__(self, text: str) -> None:
        self._units = text.encode("utf-16-le", "replace")

    def cut(self, start: int, end: int) -> str:
        return self._units[2 * start : 2 * end].decode("utf-16-le", "replace")

    def as_markdown(self, spans: Iterable[Span]) -> str:
        pending = sorted(map(_ranked, spans))

        def render(start: int, end: int) -> str:
            parts = []
            while pending and pending[0][0] < end:
                span = heapq.heappop(pending)[-1]
                begin, stop = span.start, min(span.start + span.length, end)
                if beyond := span.start + span.length - stop:  # Marks cannot cross, so it goes on as another.
                    heapq.heappush(pending, _ranked(span._replace(start=stop, length=beyond)))
                around = self.cut(begin - 1, begin), self.cut(stop, stop + 1)
                parts += [self.cut(start, begin), _marked(span, render(begin, stop), *around)]
                start = stop
            return "".join([*parts, self.cut(start, end)])

        return render(0, len(self._units) // 2).strip()


def _ranked(span: Span) -> tuple[int, int, int, Span]:
    return span.start, -span.length, _INNERMOST.get(span.kind, 0), span


def _marked(span: Span, text: str, before: str, after: str) -> str:
    if span.kind == "replacement":
        return span.value
    if not (core := text.strip()):
        return text
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    if mark := _MARKS.get(span.kind):  # Markdown takes no space just inside a mark.
        return text.replace(core, f"{mark}{core}{mark}", 1)
    if span.kind == "link":
        return f"[{text}]({span.value})"
    if span.kind == "code" and "\n" not in core:
        return text.replace(core, f"{ticks} {core} {ticks}" if "`" in core else f"`{core}`", 1)
    if span.kind in ("code", "pre"):
        fence = ticks.ljust(3, "`")
        block = f"{fence}{span.value}\n{text}\n{fence}"
    elif span.kind == "quote":
        block = "> " + text.replace("\n", "\n> ")
    else:
        return text
    return "\n" * (before not in "\n") + block + "\n" * (after not in "\n")
