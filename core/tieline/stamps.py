"""Telling by `stat` whether files have changed since they were read."""

import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

Stamp = dict[str, tuple[int, int, int] | None]
"""For each path: when it last changed, its size and its inode. None if it is missing."""

_SECOND_NS = 1_000_000_000


def stamp_of(paths: Iterable[str]) -> Stamp:
    stamp: Stamp = {}
    for path in paths:
        try:
            info = os.stat(path)
            stamp[path] = (info.st_ctime_ns, info.st_size, info.st_ino)
        except OSError:
            stamp[path] = None
    return stamp


def is_fresh(stamp: Stamp, since_ns: int) -> bool:
    """A file written within the clock's grain could be written again with the same stamp."""
    now = time.time_ns()
    changes = (each[0] for each in stamp.values() if each)
    return any(since_ns - (grain := _grain_of(change)) < change < now + grain for change in changes)


def _grain_of(change: int) -> int:
    """Some file systems keep whole seconds, or only even ones."""
    return _SECOND_NS // 10 if change % _SECOND_NS else 2 * _SECOND_NS


class Reading[T]:
    """What was made of some files and folders, for as long as they stay as they were."""

    def __init__(self) -> None:
        self._last: tuple[object, Stamp, T] | None = None

    def get(self, terms: object, read: Callable[[list[Path]], T]) -> T:
        """`read` notes each path that it looks at. `terms` is whatever else its result depends on."""
        if self._last and self._last[0] == terms and self._last[1] == stamp_of(self._last[1]):
            return self._last[2]
        began, sources = time.time_ns(), list[Path]()
        result = read(sources)
        stamp = stamp_of(map(str, sources))
        self._last = None if is_fresh(stamp, began) else (terms, stamp, result)
        return result
