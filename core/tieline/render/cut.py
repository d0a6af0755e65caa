"""Cuts one block that is too long for a message."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

from msgspec.structs import replace

from tieline.render import marks
from tieline.render.blocks import Block
from tieline.render.pings import BREAK

# A part must not begin with what reads as a list, heading, quote or fence only at a line's start.
_NO_MARKER = r"(?![-+*#]+\s|>|\d+[.)]\s|```|~~~)"
_LINE = re.compile(r".*[^\n](?=\n)", re.DOTALL)
_PARAGRAPH = re.compile(r".*[^\n](?=\n\n)", re.DOTALL)
_SENTENCE = re.compile(rf""".*(?:[.!?…]["'”’)]?(?= {_NO_MARKER})|[。！？][」』）]?+(?=.))""", re.DOTALL)
_WORD = re.compile(rf".*\S(?=[ \t]++{_NO_MARKER})", re.DOTALL)
_ANY_WORD = re.compile(r".*\S(?=[ \t])", re.DOTALL)
_BOUNDARIES = {
    "code": (_LINE, _ANY_WORD),
    "text": (_PARAGRAPH, _LINE, _SENTENCE, _WORD, _ANY_WORD),
}
_BLANK_LINES = re.compile(r"(?:[ \t]*+\n)+|[ \t]*+\Z")
_SPACE = re.compile(r"\s*")
_KEPT_WHOLE = (marks.CODE, marks.LINK, marks.TYPED + "`", marks.TYPED + "[")
_LOOKAHEAD = 12
_SAMPLE_ROWS = 8
_MAX_MARKUP = 0.75  # The share of a message above which too little is left for text.

Load = Callable[[Block], float]


def largest(fits: Callable[[int], bool], guess: int, most: int) -> int:
    """The largest count up to `most` that fits, or 0. It takes two tries if the guess is right."""
    low, high = 0, most + 1
    count, step = max(1, min(guess, most)), 1
    while high - low > 1:
        if fits(count):
            low, count = count, count + step
        else:
            high, count = count, count - step
        step *= 4
        if not low < count < high:
            count = (low + high) // 2
    return low


class RowCutter:
    """Hands out a table some rows at a time, each time under its header."""

    def __init__(self, table: Block) -> None:
        self._table = table
        self._rows = [row for row in table.text.split("\n") if row.strip(" \t")]
        self._start = 0
        self._count = 0  # Of the last piece's rows, which is the best guess for the next.

    @property
    def done(self) -> bool:
        return self._start >= len(self._rows)

    def take(self, load: Load, limit: int, within_words: bool) -> Block | None:
        """The most rows whose load is at most 1. None if not even one fits."""
        most = min(limit, len(self._rows) - self._start)
        sample = min(most, _SAMPLE_ROWS)
        guess = self._count or int(sample / max(load(self._piece(sample)), 0.01))
        self._count = largest(lambda count: load(self._piece(count)) <= 1, guess, most)
        if not self._count:
            return None
        piece = self._piece(self._count)
        self._table = replace(self._table, begun=len(self._table.path))
        self._start += self._count
        return piece

    def rest(self) -> Block:
        return self._piece(len(self._rows))

    def _piece(self, count: int) -> Block:
        return replace(self._table, text="\n".join(self._rows[self._start : self._start + count]))


class Cutter:
    """Hands out a block piece by piece. Styles that cross a cut are closed, and opened again."""

    def __init__(self, block: Block) -> None:
        self._block = block
        pieces = marks.TAG.split(block.text)
        self._text = "".join(pieces[::2])
        self._tags = pieces[1::2]
        self._offsets = list(accumulate(map(len, pieces[:-1:2])))
        self._closers = _pair(self._tags)
        self._open: list[int] = []
        self._next_tag = 0
        self._start = 0
        self._advance(0)

    @property
    def done(self) -> bool:
        return self._start >= len(self._text)

    def take(self, load: Load, limit: int, within_words: bool) -> Block | None:
        """The longest piece whose load is at most 1, up to the largest boundary. None if there is none."""
        start = self._start
        if load(self._piece(start + 1)) > _MAX_MARKUP:
            return None
        most = min(limit, len(self._text) - start)
        guess = int(most / max(load(self._piece(start + most)), 1))
        end = start + largest(lambda count: load(self._piece(start + count)) <= 1, guess, most)
        if end < len(self._text):
            end = self._boundary(end, limit, within_words)
            end = self._outside_code_and_links(end, limit)
        if end == start:
            return None
        piece = self._piece(end)
        if not self._text[start:end].strip():
            piece = Block("text", "")
        elif load(piece) > 1:
            return None
        self._block = replace(self._block, begun=len(self._block.path))
        self._advance(end)
        return piece

    def rest(self) -> Block:
        return self._piece(len(self._text))

    def _boundary(self, end: int, limit: int, within_words: bool) -> int:
        start, text, kind = self._start, self._text, self._block.kind
        patterns = _BOUNDARIES.get(kind, _BOUNDARIES["text"])
        if not within_words and kind == "code":
            patterns = (_LINE,)
        for pattern in patterns:
            # Patterns look a little ahead, so a boundary just past the end may be found first.
            stop = end + _LOOKAHEAD
            while (found := pattern.match(text, start, stop)) and found.end() > end:
                stop = found.end()
            if found and (kind == "code" or self._worth(found.end(), end, limit, pattern)):
                return found.end()
        return _grapheme_start(text, start, end) if within_words else start

    def _outside_code_and_links(self, end: int, limit: int) -> int:
        """Steps back before a code span or link that `end` would cut, unless that halves the piece."""
        stack = self._open.copy()
        for index in range(self._next_tag, bisect_right(self._offsets, end)):
            self._track(stack, index)
        for index in stack:
            opened = self._offsets[index]
            if self._tags[index].startswith(_KEPT_WHOLE) and (self._start + end) // 2 < opened < end:
                before = self._boundary(opened, limit, within_words=False)
                return before if before > self._start else end
        return end

    def _worth(self, boundary: int, end: int, limit: int, pattern: re.Pattern[str]) -> bool:
        """An early boundary makes a short part, which pays only if it keeps the next line whole."""
        if pattern in (_WORD, _ANY_WORD) or 2 * (boundary - self._start) >= end - self._start:
            return True
        reach = boundary + limit
        if len(self._text) <= reach or "\n" in self._text[end:reach]:
            return True
        return pattern is _SENTENCE and _SENTENCE.match(self._text, end, reach) is not None

    def _piece(self, end: int) -> Block:
        stack = self._open.copy()
        pieces = [self._tags[index] for index in stack]
        done = self._start
        for index in range(self._next_tag, bisect_left(self._offsets, end)):
            pieces += (self._text[done : self._offsets[index]], self._tags[index])
            done = self._offsets[index]
            self._track(stack, index)
        pieces.append(self._text[done:end])
        pieces += (self._closers[index] for index in reversed(stack))
        return replace(self._block, text="".join(pieces))

    def _advance(self, end: int) -> None:
        """Moves on, past the white space at the cut. Code keeps its indentation."""
        space = (_BLANK_LINES if self._block.kind == "code" else _SPACE).match(self._text, end)
        self._start = space.end() if space else end
        passed = bisect_right(self._offsets, self._start)
        for index in range(self._next_tag, passed):
            self._track(self._open, index)
        self._next_tag = passed

    def _track(self, stack: list[int], index: int) -> None:
        if index in self._closers:
            stack.append(index)
        else:
            stack.pop()


def _pair(tags: list[str]) -> dict[int, str]:
    """The closing tag for each opening tag's index."""
    closers = {}
    stack = []
    for index, tag in enumerate(tags):
        if tag[0] in marks.OPENERS:
            stack.append(index)
        else:
            closers[stack.pop()] = tag
    return closers


def _grapheme_start(text: str, start: int, end: int) -> int:
    """Steps back to where the character at `end` begins, unless that one alone is too long."""
    if text[end] == BREAK and end - 1 > start:
        end -= 1
    if text[max(start, end - 1) : end + 1].isascii():
        return end
    from wcwidth import iter_graphemes

    *_, last = iter_graphemes(text[start : end + 1])
    boundary = end + 1 - len(last)
    return boundary if boundary > start else end
