"""One slow tick, so that a message costs none of this anything."""

import asyncio
import logging
import time
from typing import Self

from tieline.conversations.services import Services
from tieline.tasks import log_fault, spawn
from tieline.upkeep.awake import Awake
from tieline.upkeep.pruning import Pruner

log = logging.getLogger(__name__)

_TICK_SECONDS = 2
_SUSPEND_SECONDS = 20  # No tick is this late on a machine that is merely busy.


class Upkeep:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._awake, self._pruner = Awake(services.config), Pruner(services)
        self._pruning: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        self._ticking = spawn(self._tick_for_ever(time.time()))
        return self

    def __exit__(self, *_: object) -> None:
        self._ticking.cancel()
        if self._pruning:
            self._pruning.cancel()
        self._awake.hold(False)

    async def _tick_for_ever(self, last: float) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            now = time.time()  # The event loop's own clock stands still during a suspend.
            try:
                self._tick(now, now - last - _TICK_SECONDS)
            except Exception as error:
                log_fault("a fault in the upkeep", error)
            last = now

    def _tick(self, now: float, missed: float) -> None:
        if missed > _SUSPEND_SECONDS:
            log.info("the machine slept, or its clock jumped, for %.0f s: reconnecting", missed)
            for bridge in self._services.channels.bridges.values():
                bridge.reconnect()
        self._awake.hold(bool(self._services.turns))
        if (not self._pruning or self._pruning.done()) and self._pruner.is_due(now):
            self._pruning = spawn(self._pruner.prune(now))
