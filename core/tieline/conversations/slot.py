"""A turn's share of the cap on concurrent turns."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slot:
    """Handed out first come, first served. A conversation runs one turn at a time, so that is fair."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots = slots
        self._closed = False
        self.held = False
        self.waits = 0

    async def take(self) -> None:
        if self._is_needed():
            await self._slots.acquire()
            if self._is_needed():
                self.held = True
            else:
                self._slots.release()

    def close(self) -> None:
        self._closed = True
        self._give_back()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Let another turn run while this one waits for a person or an agent."""
        self.waits += 1
        self._give_back()
        try:
            yield
        finally:
            self.waits -= 1
            if not ((task := asyncio.current_task()) and task.cancelling()):
                await self.take()

    def _is_needed(self) -> bool:
        return not (self.held or self.waits or self._closed)

    def _give_back(self) -> None:
        if self.held:
            self.held = False
            self._slots.release()
