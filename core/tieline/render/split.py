"""Packs blocks into parts, ending each at the largest boundary that fits."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, filterfalse
from operator import attrgetter

from tieline.render.blocks import Block, Container
from tieline.render.cut import Cutter, RowCutter, largest
from tieline.render.formats import Format
from tieline.render.profile import Part

_GROUP_KEYS = (attrgetter("series"), attrgetter("serial"))  # The same list, then the same item or quote.


def split(blocks: list[Block], writer: Format) -> list[Part]:
    return _Splitter(blocks, writer).split()


class _Splitter:
    def __init__(self, blocks: list[Block], writer: Format) -> None:
        self._blocks = list(blocks)
        self._writer = writer
        self._parts: list[Part] = []
        self._filled: tuple[int, list[str]] = (-1, [])
        self._capacity = writer.limit * 1.25  # The length of a draft that is likely to fill a part.

    def split(self) -> list[Part]:
        blocks, start = self._blocks, 0
        while start < len(blocks):
            chunks = self._fitting(start)
            overflow = start + len(chunks)
            end = self._boundary(start, overflow) if overflow < len(blocks) else overflow
            if end is None:
                start = self._cut(start, overflow)
            else:
                self._emit(blocks[start:end], "".join(chunks[: end - start]))
                start = end
        return self._parts

    def _fitting(self, start: int) -> list[str]:
        """As many blocks from `start` on as fit in one part, written. Trying a boundary fills the next."""
        if self._filled[0] != start:
            self._filled = (start, self._fill(start))
        return self._filled[1]

    def _fill(self, start: int) -> list[str]:
        writer, blocks = self._writer, self._blocks
        chunks: list[str] = []

        def load(count: int) -> float:
            return writer.load("".join(chunks[:count]) + writer.close(blocks[start + count - 1]))

        # Measuring costs more than writing, so write on until the part is likely to be full.
        length, enough = 0, self._capacity
        for chunk in writer.write(map(blocks.__getitem__, range(start, len(blocks)))):
            chunks.append(chunk)
            length += len(chunk)
            if length > enough:
                if (used := load(len(chunks))) > 1:
                    break
                enough = length / max(used, 0.25) * 1.01
        else:
            if (used := load(len(chunks))) <= 1:
                return chunks
        self._capacity = min(length / used, 4 * writer.limit)
        guess = bisect_right(list(accumulate(map(len, chunks))), self._capacity)
        return chunks[: largest(lambda count: load(count) <= 1, guess, len(chunks) - 1)]

    def _boundary(self, start: int, overflow: int) -> int | None:
        """Where to end the part so that the largest thing stays whole. None: cut the overflowing block."""
        for first, last in self._groups(start, overflow):
            # A heading goes with what follows, if there is room for both.
            stranded = first - 1 > start and self._writer.is_heading(self._blocks[first - 1])
            for end in (first - 1, first) if stranded else (first,):
                if end > start and end + len(self._fitting(end)) >= last:
                    return end
        return None

    def _groups(self, start: int, index: int) -> Iterator[tuple[int, int]]:
        """The ranges of the lists, items and quotes around a block, outermost first, and last its own."""
        blocks = self._blocks
        horizon = min(len(blocks), index + self._writer.limit)
        for depth in range(len(blocks[index].path)):
            for key in _GROUP_KEYS:
                inside = partial(self._shares, index, depth, key)
                if not inside(start):
                    first = next(filterfalse(inside, range(index, start - 1, -1))) + 1
                    yield first, next(filterfalse(inside, range(index, horizon)), horizon)
        yield index, index + 1

    def _shares(self, index: int, depth: int, key: Callable[[Container], int], other: int) -> bool:
        path = self._blocks[other].path
        return len(path) > depth and key(path[depth]) == key(self._blocks[index].path[depth])

    def _cut(self, start: int, index: int) -> int:
        """Sends a long block in pieces. Returns where to go on: its last piece may share a part."""
        writer = self._writer
        runs = list(self._runs(self._blocks[start:index], self._blocks[index]))
        resume, self._filled = index + 1, (-1, [])
        if runs and len(runs[-1]) == 1 and (len(runs) > 1 or start == index):
            [self._blocks[index]], resume = writer.adapt(runs.pop()), index
        for run in runs:
            if (safe := writer.adapt(run)) == run:
                self._emit(run, "".join(writer.write(run)))
            else:  # The cut has made a ping of `x@all`, and defusing that takes room.
                self._parts += split(safe, writer)
        return resume

    def _runs(self, before: list[Block], block: Block) -> Iterator[list[Block]]:
        """A part's blocks at a time: `before` with what fits after it, then a piece of the block each."""
        writer = self._writer

        def load(before: list[Block], piece: Block) -> float:
            return writer.load(writer.whole([*before, piece]))

        cutter = RowCutter(block) if block.kind == "table" else Cutter(block)
        if before:
            piece = (
                None if cutter.done else cutter.take(partial(load, before), writer.limit, within_words=False)
            )
            yield [*before, piece] if piece else before
            if piece and cutter.done:
                return
        while not cutter.done and (piece := cutter.take(partial(load, []), writer.limit, within_words=True)):
            yield [piece]
            if cutter.done:
                return
        # What is left does not fit with its markup around it.
        cutter = Cutter(writer.bare(cutter.rest()))
        while not cutter.done:
            if not (piece := cutter.take(partial(load, []), writer.limit, within_words=True)):
                raise ValueError(f"a limit of {writer.limit} leaves no room for text")
            yield [piece]

    def _emit(self, blocks: list[Block], written: str) -> None:
        if any(map(self._writer.shows, blocks)):
            self._parts += self._writer.parts(written + self._writer.close(blocks[-1]), blocks)
