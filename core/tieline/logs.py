"""The gateway's log and one for each bridge: bounded in size, with no secrets."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Callable
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from tieline.home import Home

GATEWAY_LOG = "gateway.log"
HEADER = "[tieline] log started"
_LARGEST = 2 << 20
_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_FIRST_LINE = re.compile(rb"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (?:\[tieline\] |tieline is running in )")


class _Formatter(logging.Formatter):
    redact: Callable[[str], str] = staticmethod(str)

    def format(self, record: logging.LogRecord) -> str:
        return self.redact(super().format(record))


class _File(RotatingFileHandler):
    def __init__(self, path: Path) -> None:
        super().__init__(
            path, maxBytes=_LARGEST, backupCount=1, encoding="utf-8", errors="replace", delay=True
        )
        self.setFormatter(_formatter)

    def _open(self) -> TextIOWrapper:
        stream = open(self.baseFilename, "a", encoding="utf-8", errors="replace", opener=_open_private)  # noqa: SIM115
        if not stream.tell():
            stream.write(format_header())
        return stream

    def doRollover(self) -> None:
        """A backup that tieline did not start is renamed, since rotation would delete it."""
        backup = Path(f"{self.baseFilename}.1")
        if os.path.lexists(backup) and not is_own_log(backup):
            backup.rename(f"{self.baseFilename}.kept-{time.time_ns()}")
        super().doRollover()

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the store, and not for every line."""

    def close(self) -> None:
        with contextlib.suppress(OSError):
            super().close()


_formatter = _Formatter("%(asctime)s %(message)s", _TIME_FORMAT)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def format_header() -> str:
    """The first line of a new log, by which `is_own_log` identifies it."""
    return f"{time.strftime(_TIME_FORMAT)} {HEADER}\n"


def is_own_log(path: Path) -> bool:
    """Whether `path` is a regular file whose first line tieline wrote, and so holds nothing of the user's."""
    with contextlib.suppress(OSError):
        if path.is_file(follow_symlinks=False):
            with path.open("rb") as file:
                return bool(_FIRST_LINE.match(file.read(64)))
    return False


def configure(home: Home, *, console: bool) -> None:
    home.create()
    handlers: list[logging.Handler] = [_File(home.logs / GATEWAY_LOG)]
    if console:
        handlers.append(logging.StreamHandler())
        handlers[-1].setFormatter(_formatter)
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    logging.getLogger("tieline").setLevel(logging.INFO)


def redact_with(redact: Callable[[str], str]) -> None:
    _formatter.redact = redact


def channel_log_path(home: Home, name: str) -> Path:
    return home.logs / f"channel-{name}.log"


def channel_log(home: Home, name: str) -> logging.Logger:
    logger = logging.Logger(name)
    logger.addHandler(_File(channel_log_path(home, name)))
    return logger


class Throttled:
    """A log for lines that someone else decides the number of."""

    def __init__(self, logger: logging.Logger, per_minute: int) -> None:
        self._logger, self._per_minute = logger, per_minute
        self._minute, self._count = 0, 0

    def __call__(self, text: str, *values: object) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._count = minute, 0
        self._count += 1
        if self._count <= self._per_minute:
            self._logger.warning(text, *values)
        elif self._count == self._per_minute + 1:
            self._logger.warning("too many lines like the last; leaving out the rest of this minute's")
