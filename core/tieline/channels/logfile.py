"""Reading a bridge's log, which the gateway rotates."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from tieline.logs import HEADER

_FOLLOW_SECONDS = 0.2


def tail(path: Path, count: int) -> list[str]:
    return _last(_read(Path(f"{path}.1")) + _read(path), count)


def follow(path: Path, count: int) -> Iterator[str]:
    """The last lines, then each new one, for ever."""
    path.touch()
    file = path.open("rb")
    yield from _last(_read(Path(f"{path}.1")) + file.read(), count)
    while True:
        time.sleep(_FOLLOW_SECONDS)
        with contextlib.suppress(FileNotFoundError):
            is_rotated = path.stat().st_ino != os.fstat(file.fileno()).st_ino
            yield from _lines(file.read())
            if is_rotated:
                file, old = path.open("rb"), file
                old.close()


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _lines(data: bytes) -> list[str]:
    return [line for line in data.decode(errors="replace").splitlines() if not line.endswith(HEADER)]


def _last(data: bytes, count: int) -> list[str]:
    return _lines(data)[-count:] if count else []
