"""A command that the gateway runs for an ACP agent, after `terminal/create`."""

import asyncio
import codecs
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from tieline.child import Child
from tieline.tasks import spawn
from tieline_protocol.framing import Json

_MAX_OUTPUT_BYTES = 1 << 20
_MERGE_STDERR = ("/bin/sh", "-c", 'exec "$@" 2>&1 </dev/null', "sh")
_UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Terminal:
    def __init__(self, child: Child, max_output_bytes: int) -> None:
        self.child, self._max_output_bytes = child, max_output_bytes
        self._output = bytearray()
        self._is_truncated = False
        self._reader = spawn(self._read_output())

    @classmethod
    async def start(
        cls, argv: Sequence[str], cwd: Path, env: Mapping[str, str], max_output_bytes: int | None
    ) -> Self:
        limit = _MAX_OUTPUT_BYTES if max_output_bytes is None else min(max_output_bytes, _MAX_OUTPUT_BYTES)
        return cls(await Child.start([*_MERGE_STDERR, *argv], cwd=cwd, env=env), limit)

    def get_output(self) -> Json:
        """Return the result of `terminal/output`. Truncation drops the start, at a character boundary."""
        data = self._output.lstrip(_UTF8_CONTINUATION_BYTES) if self._is_truncated else self._output
        has_exited = self._reader.done()
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(data, final=has_exited)
        exit_status = {"exitStatus": self._get_exit_status()} if has_exited else {}
        return {"output": text, "truncated": self._is_truncated, **exit_status}

    async def wait_for_exit(self) -> Json:
        await asyncio.wait([self._reader])
        return self._get_exit_status()

    def _get_exit_status(self) -> Json:
        if (status := self.child.status or 0) >= 0:
            return {"exitCode": status, "signal": None}
        name = signal.Signals(-status).name if -status in signal.Signals else str(-status)
        return {"exitCode": None, "signal": name}

    async def _read_output(self) -> None:
        while data := await self.child.stdout.read(1 << 16):
            self._output += data
            if (excess := len(self._output) - self._max_output_bytes) > 0:
                del self._output[:excess]
                self._is_truncated = True
        await self.child.wait()
