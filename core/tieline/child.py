"""A child process that speaks JSON lines: a bridge or an agent.

Each runs in a process group of its own, which ends with it. A small shell outlives the gateway
just long enough to end those groups, so that even `kill -9` leaves no orphans.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, ClassVar, Self

from tieline.peer import Peer
from tieline.tasks import spawn
from tieline_protocol.stream import read_modestly

_UNDERTAKER = """
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit 0
kill -s TERM -- $groups; sleep 1; kill -s KILL -- $groups
"""
_LONGEST_LOG_LINE = 2000


class _Undertaker:
    """The shell that ends the living process groups when its input ends."""

    living: ClassVar[set[int]] = set()
    _shell: ClassVar[subprocess.Popen[bytes] | None] = None

    @classmethod
    def tell(cls) -> None:
        if cls._shell is None or cls._shell.poll() is not None:
            cls._shell = subprocess.Popen(
                ["/bin/sh", "-c", _UNDERTAKER],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                start_new_session=True,
            )
        assert cls._shell.stdin
        with contextlib.suppress(BrokenPipeError):
            cls._shell.stdin.write(" ".join(f"-{group}" for group in cls.living).encode() + b"\n")


class _Group:
    """A process and whatever it starts. asyncio's own class would tell us the pid too late."""

    def __init__(self, command: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        _Undertaker.tell()
        pipe = subprocess.PIPE
        self.leader = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=cwd, env=env, start_new_session=True
        )
        _Undertaker.living.add(self.leader.pid)
        _Undertaker.tell()
        self.ended = asyncio.Event()
        threading.Thread(target=self._watch, args=[asyncio.get_running_loop()], daemon=True).start()

    def signal(self, number: int) -> None:
        if not self.ended.is_set():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.leader.pid, number)

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        self.leader.wait()
        with contextlib.suppress(RuntimeError):  # The loop has closed, and the undertaker takes over.
            loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self.signal(signal.SIGKILL)
        _Undertaker.living.discard(self.leader.pid)
        _Undertaker.tell()
        self.ended.set()


async def _reading(pipe: IO[bytes] | None) -> tuple[asyncio.StreamReader, asyncio.BaseTransport]:
    reader = asyncio.StreamReader()
    connect = asyncio.get_running_loop().connect_read_pipe
    transport, _ = await connect(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    read_modestly(transport)
    return reader, transport


async def _writing(pipe: IO[bytes] | None) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), pipe
    )
    return asyncio.StreamWriter(transport, protocol, None, loop)


class Child(Peer):
    def __init__(self, group: _Group, stdout: asyncio.StreamReader, stdin: asyncio.StreamWriter) -> None:
        super().__init__(stdout, stdin)
        self.stdin, self.stdout = stdin, stdout
        self.pid = group.leader.pid
        self.last_words: deque[str] = deque(maxlen=8)
        self._group = group
        self._burial: asyncio.Task[None]

    @classmethod
    async def start(
        cls,
        command: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_log: Callable[[str], None] = lambda line: None,
    ) -> Self:
        """Launches the program before it first waits. Raises OSError if it cannot be run."""
        group = _Group(command, cwd, env)
        try:
            return await asyncio.shield(spawn(cls._connect(group, on_log)))
        except BaseException:
            group.signal(signal.SIGKILL)
            raise

    @classmethod
    async def _connect(cls, group: _Group, on_log: Callable[[str], None]) -> Self:
        stdin, (stdout, out), (stderr, err) = await asyncio.gather(
            _writing(group.leader.stdin), _reading(group.leader.stdout), _reading(group.leader.stderr)
        )
        child = cls(group, stdout, stdin)
        child._burial = spawn(child._bury(spawn(child._drain(stderr, on_log)), [out, err]))
        return child

    @property
    def status(self) -> int | None:
        return self._group.leader.returncode

    async def wait(self) -> None:
        await asyncio.shield(self._burial)

    async def stop(self, grace: float = 2) -> None:
        """Close stdin; then terminate; then kill."""
        self.close()
        for patience, number in ((grace, signal.SIGTERM), (1, signal.SIGKILL)):
            await asyncio.wait([self._burial], timeout=patience)
            self._group.signal(number)
        await self.wait()

    def abort(self) -> None:
        self._group.signal(signal.SIGKILL)

    @property
    def ending(self) -> str:
        """How it ended. Ask after `stop` or `wait`."""
        status = self.status or 0
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"

    def obituary(self) -> str:
        """How it ended, with its last lines on stderr."""
        return "\n".join([self.ending + ":" * bool(self.last_words), *self.last_words])

    async def _bury(self, logging: asyncio.Task[None], outputs: list[asyncio.BaseTransport]) -> None:
        await self._group.ended.wait()
        self.close()
        await asyncio.wait([logging], timeout=0.5)
        for output in outputs:
            if not output.is_closing():  # A grandchild that left the group may hold it open for ever.
                asyncio.get_running_loop().call_later(1, output.close)

    async def _drain(self, stderr: asyncio.StreamReader, on_log: Callable[[str], None]) -> None:
        while True:
            try:
                raw = await stderr.readline()
            except ValueError:
                continue  # Past the stream's limit, and already dropped.
            if not raw:
                return
            if line := raw.decode(errors="replace").rstrip()[:_LONGEST_LOG_LINE]:
                self.last_words.append(line)
                on_log(line)
            await asyncio.sleep(0)
