"""The agents' processes and their sessions: started on demand, shared, capped, stopped when idle.

A `_Host` is one process and a `_Seat` one conversation's session in it. All the bookkeeping is
synchronous. Whatever takes time (waiting for room, starting, opening, closing) is a task that
any number of callers may wait for, and leave.
"""

import asyncio
import contextlib
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Coroutine, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tieline.agents import presets
from tieline.agents.api import Session, SessionSpec
from tieline.errors import Problem
from tieline.home import Home
from tieline.tasks import spawn

if TYPE_CHECKING:
    from tieline.agents.driver import AgentProcess
    from tieline.agents.turns import DrivenSession

MOST_IDLE_SESSIONS = 500


class _Host:
    def __init__(self, process: AgentProcess) -> None:
        self.process = process
        self.seats: dict[str, _Seat] = {}
        self.busy: set[_Seat] = set()
        self.idle_since = time.monotonic()
        self.admitted = asyncio.Event()
        self.starting = _quiet_task(self._start())
        self.leaving: asyncio.Task[None] | None = None

    async def _start(self) -> None:
        await self.admitted.wait()
        await self.process.start()

    def can_take(self, spec: SessionSpec) -> bool:
        process = self.process
        usable = process.agent.shared and process.alive and not (process.stale or self.leaving)
        return usable and _kind(spec) == _kind(process.spec) and spec.env == process.spec.env


class _Seat:
    opening: asyncio.Task[DrivenSession]

    def __init__(self, spec: SessionSpec, host: _Host) -> None:
        self.spec, self.host = spec, host
        self.session: DrivenSession | None = None
        self.asked: asyncio.Task[DrivenSession] | None = None
        """The request for the session, which the agent serves even if nobody waits any more."""
        self.users = 0

    async def close(self) -> None:
        assert self.asked
        await asyncio.wait([self.asked])
        if not (self.asked.cancelled() or self.asked.exception()):
            await self.asked.result().close()

    @property
    def id(self) -> str | None:
        return self.session.id if self.session else self.spec.resume

    def fits(self, spec: SessionSpec) -> bool:
        same = _kind(spec) == _kind(self.spec) and spec.cwd == self.spec.cwd
        return same and spec.resume in (None, self.id, self._lost) and self.host.process.alive

    @property
    def _lost(self) -> str | None:
        """The id that this session stands in for, until it has one of its own to report."""
        return self.spec.resume if self.id is None else None


def _kind(spec: SessionSpec) -> tuple[object, ...]:
    # What a process has loaded from one directory must not apply to a session in another.
    cwd = spec.cwd if presets.resolve(spec.agent).loads_project_files else None
    return spec.agent, spec.share, spec.tools, spec.save, spec.trusted, spec.guest, cwd


def _quiet_task(work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
    """A task whose failure is for those who wait for it, if anyone still does."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


class Pool:
    def __init__(self, home: Home, *, max_processes: int, idle_seconds: float) -> None:
        self._home, self._max_processes, self._idle_seconds = home, max_processes, idle_seconds
        self._hosts: list[_Host] = []
        self._queue: deque[_Host] = deque()
        self._seats: dict[str, _Seat] = {}
        self._idle: dict[_Seat, float] = {}  # Since when; the longest idle first.
        self._closing: dict[asyncio.Task[None], set[str | None]] = {}  # With the ids that each frees.
        self._waiting: Counter[str] = Counter()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    @contextlib.asynccontextmanager
    async def session(self, spec: SessionSpec) -> AsyncIterator[Session]:
        """The live session for `spec.key`, which is not idle while the block runs."""
        seat = self._seats.get(spec.key)
        if not (seat and seat.fits(spec)):
            seat = self._new_seat(spec)
        seat.users += 1
        seat.host.busy.add(seat)
        self._idle.pop(seat, None)
        try:
            yield seat.session or await self._opened(seat)
        finally:
            self._leave(seat)

    @contextlib.contextmanager
    def waiting(self, key: str) -> Iterator[None]:
        """Mark the turn of `key` as waiting for a person or another agent."""
        self._waiting[key] += 1
        self._make_room()
        try:
            yield
        finally:
            self._waiting[key] -= 1
            if not self._waiting[key]:
                del self._waiting[key]

    def processes(self) -> dict[int, list[str]]:
        """The pid of each living agent, and of each command run for one, with the keys of its sessions."""
        terminals = {pid: [key] for host in self._hosts for pid, key in host.process.list_terminals().items()}
        return terminals | {
            child.pid: list(host.seats)
            for host in self._hosts
            if (child := host.process.child) and child.status is None
        }

    async def forget(self, key: str) -> None:
        if (seat := self._seats.get(key)) and (closing := self._drop(seat)):
            await asyncio.wait([closing])

    async def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        for host in list(self._hosts):
            self._retire(host)
        if self._closing:
            await asyncio.wait(list(self._closing))

    def _new_seat(self, spec: SessionSpec) -> _Seat:
        if self._closed:
            raise Problem("tieline is shutting down.")
        if not spec.cwd.is_dir():
            from tieline.render import code

            raise Problem(f"The folder {code(str(spec.cwd))} does not exist. {spec.advice.other_folder}")
        # One history is never open twice: it moves to the conversation that resumes it.
        holder = self._holder(spec)
        if holder and holder.users:
            raise Problem("That session is at work in another conversation. Wait for it, or /stop it there.")
        for replaced in (self._seats.get(spec.key), holder):
            if replaced:
                self._drop(replaced)
        host = next((host for host in self._hosts if host.can_take(spec)), None) or self._new_host(spec)
        seat = self._seats[spec.key] = host.seats[spec.key] = _Seat(spec, host)
        host.busy.add(seat)
        seat.opening = _quiet_task(self._open(seat))
        self._make_room()
        return seat

    def _holder(self, spec: SessionSpec) -> _Seat | None:
        if spec.resume:
            for key, seat in self._seats.items():
                if seat.id == spec.resume and key != spec.key and seat.spec.agent == spec.agent:
                    return seat
        return None

    def _new_host(self, spec: SessionSpec) -> _Host:
        driver = import_module(f"tieline.agents.{presets.resolve(spec.agent).driver}")
        host = _Host(driver.Process(self._home, spec))
        self._hosts.append(host)
        self._queue.append(host)
        spawn(self._watch(host))
        return host

    async def _watch(self, host: _Host) -> None:
        await host.process.ended.wait()
        self._retire(host)

    async def _open(self, seat: _Seat) -> DrivenSession:
        resume = seat.spec.resume
        if resume and (holders := [task for task, ids in self._closing.items() if resume in ids]):
            await asyncio.wait(holders)  # An agent may lock a history for as long as it has it open.
        await asyncio.shield(seat.host.starting)
        seat.asked = _quiet_task(seat.host.process.open(seat.spec))
        seat.session = await asyncio.shield(seat.asked)
        return seat.session

    async def _opened(self, seat: _Seat) -> Session:
        await asyncio.wait([seat.opening])
        if seat.opening.cancelled():
            raise Problem("The agent was stopped while it was starting. Send your message again.")
        return seat.opening.result()

    def _leave(self, seat: _Seat) -> None:
        seat.users -= 1
        if seat.users:
            return
        host = seat.host
        host.busy.discard(seat)
        host.idle_since = time.monotonic()
        if not seat.session:
            self._drop(seat)
        elif self._seats.get(seat.spec.key) is seat:
            self._idle[seat] = host.idle_since
        if not host.busy and (host.process.stale or not (seat.session or host.seats)):
            self._retire(host)
        if len(self._idle) > MOST_IDLE_SESSIONS:
            self._drop(next(iter(self._idle)))
        self._make_room()
        if not (self._timer or self._closed):
            self._timer = asyncio.get_running_loop().call_later(self._idle_seconds, self._sweep)

    def _make_room(self) -> None:
        if not self._queue:
            return
        counted = [host for host in self._hosts if host.admitted.is_set() and not self._is_parked(host)]
        while self._queue and len(counted) < self._max_processes:
            counted.append(self._queue.popleft())
            counted[-1].admitted.set()
        staying = [host for host in counted if not host.leaving]
        excess = len(staying) + len(self._queue) - self._max_processes if self._queue else 0
        idle = sorted((host for host in staying if not host.busy), key=lambda host: host.idle_since)
        for host in idle[: max(excess, 0)]:
            self._retire(host)

    def _is_parked(self, host: _Host) -> bool:
        return bool(host.busy) and all(seat.spec.key in self._waiting for seat in host.busy)

    def _sweep(self) -> None:
        limit = time.monotonic() - self._idle_seconds
        for host in list(self._hosts):
            if not host.busy and host.idle_since <= limit:
                self._retire(host)
        for seat in [seat for seat, since in self._idle.items() if since <= limit]:
            self._drop(seat)
        idle_hosts = [host.idle_since for host in self._hosts if not (host.busy or host.leaving)]
        oldest = min([*idle_hosts, *self._idle.values()], default=None)
        loop = asyncio.get_running_loop()
        self._timer = None if oldest is None else loop.call_later(oldest - limit, self._sweep)

    def _drop(self, seat: _Seat) -> asyncio.Task[None] | None:
        """Forget a seat at once, and return the task that frees what it held."""
        if self._seats.get(seat.spec.key) is not seat:
            return None
        if not seat.host.process.agent.shared:
            return self._retire(seat.host)
        self._unseat(seat)
        seat.opening.cancel()
        if seat.asked and seat.host.process.alive:
            return self._track(seat.close(), [seat])
        return None

    def _unseat(self, seat: _Seat) -> None:
        del self._seats[seat.spec.key], seat.host.seats[seat.spec.key]
        self._idle.pop(seat, None)

    def _retire(self, host: _Host) -> asyncio.Task[None]:
        if not host.leaving:
            if host in self._queue:
                self._queue.remove(host)
            seats = list(host.seats.values())
            for seat in seats:
                self._unseat(seat)
            host.leaving = self._track(self._stop(host), seats)
        return host.leaving

    async def _stop(self, host: _Host) -> None:
        if host.process.alive:  # A start that met its process's death is about to say why.
            host.starting.cancel()
        await asyncio.wait([host.starting])
        await host.process.stop()
        self._hosts.remove(host)
        self._make_room()

    def _track(self, work: Coroutine[Any, Any, None], seats: list[_Seat]) -> asyncio.Task[None]:
        task = spawn(work)
        self._closing[task] = {seat.id for seat in seats}
        task.add_done_callback(self._closing.pop)
        return task
