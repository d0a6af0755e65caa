"""Puts the parts together, starts them and stops them."""

import asyncio
import time
from contextlib import AsyncExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from tieline import logs
from tieline.channels.registry import Channels
from tieline.channels.reloader import Reloader
from tieline.home import Home
from tieline.settings import Config, Options
from tieline.store import database, lock

if TYPE_CHECKING:
    from tieline.projects.projects import Projects

_LOCK_SECONDS = 15


class Gateway:
    """With `serving` false nothing runs or is sent: requests and messages are stored for the next start."""

    def __init__(self, home: Home, options: Options | None = None, *, serving: bool = True) -> None:
        self.home, self._options, self.serving = home, options, serving
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @cached_property
    def projects(self) -> Projects:
        """Loaded only once the settings list one, or an address names one."""
        from tieline.projects.projects import Projects

        return Projects(self.directory, self.crew)

    async def _start(self, stack: AsyncExitStack) -> None:
        await self._take_lock(stack)
        config = Config(self.home, self._options)
        logs.redact_with(config.redact)
        db = stack.enter_context(database.opened(self.home.state))
        channels = Channels(config, db)
        self.reloader = Reloader(config, db, channels)
        if self.serving:
            stack.push_async_callback(channels.stop)
            await channels.start()

        # The bridges are loading by now, and they take longer than all of this.
        from tieline.agents import presets
        from tieline.channels.oversight import Oversight
        from tieline.control.server import Server
        from tieline.conversations.directory import Directory
        from tieline.conversations.gate import Gate
        from tieline.conversations.services import Services
        from tieline.crew.crew import Crew
        from tieline.persona_secrets import PersonaSecrets
        from tieline.upkeep.upkeep import Upkeep

        if config.settings.agent:
            presets.resolve(config.settings.agent)
        services = self.services = Services(config, db, channels)
        self.directory = Directory(services)
        self.crew = Crew(self.directory)
        config.refresh_secrets = PersonaSecrets(services.personas, config.redact).refresh
        services.on_start.append(lambda conversation, item: config.refresh_secrets())
        self.oversight = Oversight(self.reloader, self.directory)
        channels.receive = Gate(self.directory).receive
        if not self.serving:
            return
        config.on_change = self._apply_settings
        config.on_change()
        stack.push_async_callback(self._stop)
        services.outbox.start()
        self.oversight.start(self.crew.review)
        self.directory.start()
        self.crew.start()
        stack.enter_context(Upkeep(services))
        await stack.enter_async_context(Server(self))

    def _apply_settings(self) -> None:
        config = self.services.config
        config.create_fallback_cwd()
        if config.settings.projects:
            _ = self.projects

    async def _take_lock(self, stack: AsyncExitStack) -> None:
        """Wait for a command, or a gateway that is stopping, to let go. One that serves is there to stay."""
        deadline = time.monotonic() + (_LOCK_SECONDS if self.serving else 0)
        while True:
            try:
                return stack.enter_context(lock.hold(self.home))
            except lock.Busy:
                from tieline.control.client import connect

                if connection := connect(self.home):
                    connection.close()
                if connection or time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(0.05)

    async def _stop(self) -> None:
        """Stop the work first and the bridges last, so that sends under way are confirmed."""
        services = self.services
        self.oversight.stop()
        self.crew.stop()
        await self.directory.stop()
        await services.outbox.settle(seconds=1.5)
        await services.outbox.stop()
        await services.pool.close()
        services.channels.is_open = False
        self.reloader.after_turns()  # What changes from here on is the owner's doing.
