"""Runs one folder's bridge briefly, outside any gateway, and records what it says.

    async with Trial(folder, home, env) as trial:
        await trial.until_settled(seconds=15)
        print(trial.state, trial.detail, trial.messages)

Nothing is acknowledged unless the caller does so, and the bridge works on a copy of its data folder,
so the platform offers the same messages again to the real run.
"""

import asyncio
import contextlib
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from tieline.channels.channel import Channel
from tieline.channels.folder import Folder, State
from tieline.child import Child
from tieline.errors import Problem
from tieline.home import Home
from tieline.peer import Peer
from tieline.tasks import spawn
from tieline_protocol.events import Event, Message
from tieline_protocol.framing import Json
from tieline_protocol.secrets import Redactor

_MOST_KEPT = 10_000


class Trial(Channel):
    """`state`, `detail`, `ready`, `call` and `is_owner` are as on any channel."""

    def __init__(self, folder: Folder, home: Home, env: Mapping[str, str], *, for_real: bool = False) -> None:
        """With `for_real` the bridge has its own data folder, so what is acknowledged stays so."""
        super().__init__(folder, self)
        self.messages: list[Message] = []
        self.unacknowledgeable: list[Message] = []
        """Those of `messages` that came with no `ack`, which the platform may not offer again."""
        self.skipped: list[str] = []
        """What was wrong with each line that could not be used."""
        self.was_ready = self.has_ended = self.moved_cursor = False
        self.child: Child
        self._home, self._env, self._for_real = home, env, for_real
        self._line: Json = {}
        self._acks: list[Callable[[], None]] = []
        self._news = asyncio.Event()
        self._stack = contextlib.AsyncExitStack()
        self._redact = Redactor()
        self._redact.learn(folder.variables, folder.manifest.rename_env)

    async def __aenter__(self) -> Self:
        """Raises Problem if the bridge cannot be launched."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                env = self.folder.environment(self._home, self._env)
                if not self._for_real:
                    env["TIELINE_CHANNEL_DATA"] = await self._copy_data(env["TIELINE_CHANNEL_DATA"], stack)
                self.child = await Child.start(self.folder.command, cwd=self.folder.cwd, env=env)
            except (OSError, ValueError) as error:
                raise Problem(self.folder.cannot_run(error)) from None
            self.become("starting")
            stack.push_async_callback(self._end, spawn(self._listen()))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait until it holds, the bridge ends or the time is up. Return whether it holds."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not (condition() or self.has_ended):
                    self._news.clear()
                    await self._news.wait()
        return bool(condition())

    async def until_settled(self, seconds: float) -> bool:
        """Wait for the bridge's first word on its platform. Return whether it is running."""
        await self.until(lambda: self.state != "starting", seconds)
        return self.state == "running"

    def acknowledge(self) -> None:
        """Let the bridge confirm all that it has sent so far."""
        while self._acks:
            self._acks.pop(0)()

    def link(self, chat: str) -> Peer | None:
        return self.child

    def become(self, state: State, detail: str = "") -> None:
        if self.state != "failed":
            self.state, self.detail = state, self._redact(detail)
        self.was_ready |= state == "running"
        self._news.set()

    # It is its own host.

    def receive(self, channel: Channel, event: Event) -> None:
        if isinstance(event, Message) and len(self.messages) < _MOST_KEPT:
            self.messages.append(event)
            if self._line.get("ack") is None:
                self.unacknowledgeable.append(event)
        self._news.set()

    def when_durable(self, action: Callable[[], None]) -> None:
        if len(self._acks) < _MOST_KEPT:
            self._acks.append(action)

    def changed(self, channel: Channel) -> None:
        self._news.set()

    def _hear(self, line: Json) -> None:
        self._line = line
        super()._hear(line)

    def _skip(self, what: str) -> None:
        if len(self.skipped) < _MOST_KEPT:
            self.skipped.append(self._redact(what))

    async def _copy_data(self, original: str, stack: contextlib.AsyncExitStack) -> str:
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".trial-", dir=self._home.data)))
        with contextlib.suppress(shutil.Error):  # Sockets and pipes are not state.
            await asyncio.to_thread(shutil.copytree, original, copy, dirs_exist_ok=True)
        before = _sizes_and_times(copy)
        stack.callback(lambda: setattr(self, "moved_cursor", _sizes_and_times(copy) != before))
        return str(copy)

    async def _listen(self) -> None:
        await self.serve(self.child)
        await self.child.stop()
        self.has_ended = True
        self.become("crashed", f"The bridge {self.child.obituary()}")

    async def _end(self, listening: asyncio.Task[None]) -> None:
        """The state stays what it was."""
        state, detail = self.state, self.detail
        await asyncio.shield(spawn(self.child.stop()))
        await listening
        self.state, self.detail = state, detail


def _sizes_and_times(folder: Path) -> dict[Path, tuple[int, int]]:
    return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in folder.rglob("*")}
