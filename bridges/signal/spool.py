"""The file that is signal-cli's stdout.

signal-cli forgets a message once it has printed it, so what it prints must outlive any process: a pipe
would not. Lines are blanked once the core has them, and whatever is not blank at a start is still owed.
"""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Decoder, Json

_CHUNK = 1 << 16


class Spool:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._decoder = Decoder()
        self._position = self._blanked = 0
        self.complete = 0
        """Where the last whole line that was read ends."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        with self.path.open("ab") as self.writer, self.path.open("r+b") as self._file:
            self.path.chmod(0o600)
            try:
                # The child inherits this lock, and so holds it even if the bridge dies first.
                fcntl.flock(self.writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BridgeError("retry", "waiting for the previous signal-cli to end") from None
            yield

    def read(self) -> Iterator[list[Json]]:
        """The lines that are new, a batch at a time."""
        while data := os.pread(self._file.fileno(), _CHUNK, self._position):
            if b"\n" in data:
                self.complete = self._position + data.rindex(b"\n") + 1
            self._position += len(data)
            yield [line for line in self._decoder.feed(data) if isinstance(line, dict)]

    async def sync(self) -> None:
        await asyncio.to_thread(os.fsync, self._file.fileno())

    def blank(self, end: int) -> None:
        """Cutting the file instead could cut a line that signal-cli has just added."""
        while self._blanked < end:
            spaces = b" " * min(end - self._blanked - 1, _CHUNK) + b"\n"
            self._blanked += os.pwrite(self._file.fileno(), spaces, self._blanked)

    def empty(self) -> None:
        """Only while no signal-cli runs."""
        self._file.truncate(0)
        self._decoder = Decoder()
        self._position = self._blanked = self.complete = 0
