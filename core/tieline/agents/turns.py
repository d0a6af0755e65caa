"""What the sessions of all drivers share: a turn that can ask the owner, and can be stopped."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from tieline.agents.api import Ending, Listener, Notice, Prompt, Question, Session, SessionSpec, TurnEvent
from tieline.errors import Problem
from tieline.render import code

if TYPE_CHECKING:
    from tieline.agents.driver import AgentProcess

log = logging.getLogger(__name__)

CANCEL_SECONDS = 5.0


class DrivenSession(Session):
    """Runs one turn at a time, and sees to it that a cancelled one ends."""

    def __init__(self, process: AgentProcess, spec: SessionSpec) -> None:
        self.spec = spec
        self.listener: Listener | None = None
        """Set only during a turn, which keeps replays and banners out of the chat."""
        self.cancelled = False
        self._process = process
        self._turn: asyncio.Task[Ending] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        self._questions: set[asyncio.Task[str | None]] = set()
        self._news: list[Notice] = []

    @abstractmethod
    async def run(self, prompt: Prompt) -> Ending: ...

    @abstractmethod
    def interrupt(self) -> None:
        """Ask the agent to end the running turn."""

    async def close(self) -> None:
        """Free what a shared process holds for this session."""

    async def prompt(self, prompt: Prompt, listener: Listener) -> Ending:
        return await self.take_turn(self.run(prompt), listener)

    async def take_turn(self, work: Coroutine[Any, Any, Ending], listener: Listener) -> Ending:
        try:
            await self.settled()
        except asyncio.CancelledError:
            work.close()
            raise
        self.listener, self.cancelled = listener, False
        while self._news:
            listener.hear(self._news.pop(0))
        turn = self._turn = asyncio.create_task(self._see_through(work))
        try:
            return await asyncio.shield(turn)
        except asyncio.CancelledError:
            if self._turn is turn:
                await self.cancel()
            raise

    async def settled(self) -> None:
        """Wait out the running turn: one whose caller has left may still be winding down."""
        while self._turn:
            await asyncio.wait([self._turn])

    async def _see_through(self, work: Coroutine[Any, Any, Ending]) -> Ending:
        try:
            if self.cancelled:
                work.close()
                return "cancelled"
            ending = await work
        except Problem:
            if not self.cancelled:
                raise
        finally:
            self.listener = self._turn = None
            self._withdraw_questions()
            if self._deadline:
                self._deadline.cancel()
        return "cancelled" if self.cancelled else ending

    async def cancel(self) -> None:
        if not self._turn or self.cancelled:
            return
        self.cancelled = True
        self._withdraw_questions()
        self.interrupt()
        because = "was ended because it ignored a request to stop"
        self._deadline = asyncio.get_running_loop().call_later(CANCEL_SECONDS, self._process.kill, because)

    def hear(self, event: TurnEvent) -> None:
        if self.listener:
            self.listener.hear(event)

    async def ask(self, question: Question) -> str | None:
        """The owner's answer; None if there is none, or the turn ends first."""
        if not self.listener or self.cancelled:
            return None
        asking = asyncio.create_task(self.listener.ask(question))
        self._questions.add(asking)
        try:
            await asyncio.wait([asking])
        finally:
            self._questions.discard(asking)
            asking.cancel()
        if asking.cancelled() or self.cancelled:
            return None
        if error := asking.exception():
            log.error("a question could not be asked", exc_info=error)
            return None
        return asking.result()

    def _withdraw_questions(self) -> None:
        for asking in self._questions:
            asking.cancel()

    async def restore_model(self) -> None:
        """A model that is gone must not lock the owner out of the session, and so out of /model."""
        if not self.spec.model:
            return
        try:
            await self.set_model(self.spec.model)
        except Problem:
            if not self._process.alive:
                raise
            gone = f"{self._process.name} did not take the model {code(self.spec.model)}, and uses its own."
            self._news.append(Notice(f"{gone} /model shows the choices."))
