"""A channel whose bridge is a program that the gateway keeps running."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Any, Protocol

from tieline import logs
from tieline.addresses import Place
from tieline.channels.channel import Channel, Host
from tieline.channels.folder import Folder, State
from tieline.child import Child
from tieline.peer import Peer
from tieline.settings import Config
from tieline.tasks import spawn
from tieline_protocol.framing import Json

_READY_SECONDS = 120
_STABLE_SECONDS = 10  # A bridge that lasted this long starts the backoff afresh.
_LONGEST_BACKOFF = 60
_WOKEN = "The machine has woken from sleep."


class Keeper(Host, Protocol):
    async def cleared(self, name: str) -> None:
        """Wait until a bridge of this name may be launched. Its channel may be stopped instead."""

    def record_download(self, channel: str, path: object) -> None: ...


class BridgeChannel(Channel):
    def __init__(self, folder: Folder, host: Keeper, config: Config) -> None:
        super().__init__(folder, host)
        self._keeper, self._config = host, config
        self._env = config.env  # A later `.env` may not be approved.
        self._log = logs.channel_log(config.home, self.name)
        self._record = logs.Throttled(self._log, per_minute=2000)
        self._child: Child | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._is_reconnecting = False

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def is_supervised(self) -> bool:
        return self._supervisor is not None

    def link(self, chat: str) -> Peer | None:
        return self._child if self.state == "running" else None

    async def call(self, op: str, place: Place, **fields: Any) -> Json:
        response = await super().call(op, place, **fields)
        if op == "fetch":
            self._keeper.record_download(self.name, response.get("path"))
        return response

    def become(self, state: State, detail: str = "") -> None:
        if self.state == "failed" and state != "starting":
            return  # Only a restart tries bad credentials again.
        before = (self.state, self.detail)
        super().become(state, self._config.redact(detail))
        if self._child and (self.state, self.detail) != before:
            self._record("[tieline] %s", f"{state}: {self.detail}" if self.detail else state)
        if state == "failed" and self._child:
            spawn(self._child.stop())

    def start(self) -> None:
        self.become("starting")
        self._supervisor = spawn(self._supervise())

    def reconnect(self) -> None:
        """Start the bridge afresh: its connections may be dead without its knowing."""
        if self._child and self.state in ("running", "reconnecting"):
            self._is_reconnecting = True
            spawn(self._child.stop())
            self.become("reconnecting", _WOKEN)

    def stop(self) -> Awaitable[None]:
        """Let the ops under way finish, and end the bridge. Nothing is launched after this call."""
        supervisor, self._supervisor = self._supervisor, None
        child, self._child = self._child, None
        if supervisor and not child:
            supervisor.cancel()
        return _ended(child, supervisor)

    async def _supervise(self) -> None:
        failures = 0
        try:
            while True:
                await self._keeper.cleared(self.name)
                if not self.is_supervised:
                    return
                began = time.monotonic()
                ending = await self._run_once()
                self._record("[tieline] %s", ending.partition("\n")[0])
                if self._supervisor is not asyncio.current_task() or self.state == "failed":
                    return
                if self._is_reconnecting:
                    self._is_reconnecting = False
                    self.become("reconnecting", _WOKEN)
                    continue
                self.become("crashed", ending)
                failures = 0 if time.monotonic() - began > _STABLE_SECONDS else min(failures + 1, 20)
                await asyncio.sleep(min(0.1 * 2**failures, _LONGEST_BACKOFF))
        finally:
            self._log.handlers[0].close()

    async def _run_once(self) -> str:
        """Run the bridge until it ends, and say how it did."""
        try:
            env = self.folder.environment(self._config.home, self._env)
            child = self._child = await Child.start(
                self.folder.command,
                cwd=self.folder.cwd,
                env=env,
                on_log=lambda line: self._record("%s", line),
            )
        except (OSError, ValueError) as error:
            return self.folder.cannot_run(error)
        self.last_contact, self.warning = None, ""
        overdue = asyncio.get_running_loop().call_later(_READY_SECONDS, self._end_if_mute, child)
        try:
            await self.serve(child)
        finally:
            overdue.cancel()
            self._child = None
            await child.stop()
        return f"The bridge {child.obituary()}"

    def _skip(self, what: str) -> None:
        super()._skip(what)
        self._record("[tieline] skipped %s", what)

    def _hung(self, peer: Peer) -> None:
        if peer is self._child:
            self._child.last_words.append("It had stopped responding.")
            self._child.abort()

    def _end_if_mute(self, child: Child) -> None:
        if self.state in ("starting", "crashed") or self.detail == _WOKEN:
            child.last_words.append('It never said {"event": "ready"}. Does it flush stdout after each line?')
            child.abort()


async def _ended(child: Child | None, supervisor: asyncio.Task[None] | None) -> None:
    if child:
        await child.stop(grace=3)
    if supervisor:
        await asyncio.wait([supervisor])
