"""One turn: a request goes to the agent, and what it does comes back as status, questions and an answer."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from tieline.agents.api import Choice, Ending, Notice, Question, Session, Text, Tool, TurnEvent
from tieline.conversations import approvals, prompt
from tieline.conversations.checkouts import checkout_of
from tieline.conversations.offers import Offer, Option
from tieline.conversations.setup import (
    Setup,
    find_untrusted_files,
    is_trust_required,
    open_session,
    remember_session,
)
from tieline.conversations.slot import Slot
from tieline.conversations.transcript import Transcript
from tieline.delivery.status import LiveStatus
from tieline.errors import Problem
from tieline.render import code
from tieline.store.inbox import Item, Outcome, Request
from tieline.tasks import spawn

if TYPE_CHECKING:
    from tieline.conversations.conversation import Conversation

_ENDINGS: dict[Ending, str] = {
    "done": "",
    "cancelled": "⏹ Stopped.",
    "limit": "⚠️ The agent reached its limit before it had finished. Say “continue” to go on.",
    "refusal": "⚠️ The model declined to go on.",
}
_NO_TEXT = (
    "The agent ended its turn without a word. Its model provider may have refused the request: "
    "try again, or check the login with `tieline doctor`."
)
_MOST_CHARACTERS = 16_000_000
_MOST_QUESTIONS = 100
_MOST_NOTICES = 20


class Turn:
    def __init__(self, conversation: Conversation, item: Item, setup: Setup, *, compact: str | None = None):
        self.conversation, self.item, self.setup = conversation, item, setup
        self.transcript = Transcript()
        self.session: Session | None = None
        self.refusal: str | None = None
        """Why the last approval was not given. Empty once the agent has spoken since."""
        self._services, self._compact = conversation.services, compact
        self._slot = Slot(self._services.slots)
        self._status: LiveStatus | None = None
        self._preparing: asyncio.Timeout | None = None
        self._stopped = _ENDINGS["cancelled"] if item.stop_wanted else None
        self._last_heard = time.monotonic()
        self._stop_offer: Offer | None = None
        self._notices = 0
        self._asking = asyncio.Lock()

    async def run(self) -> None:
        """Finish the item, or raise Problem."""
        conversation, services = self.conversation, self._services
        if conversation.shows_progress:
            self._status = LiveStatus(
                services.channels, services.outbox, conversation.place, self.item.request.msg_id, self._view
            )
        self._watch_silence()
        timeout = self.item.request.timeout
        overdue = timeout and asyncio.get_running_loop().call_later(timeout, self.stop, "⌛ Out of time.")
        conversation.turn = self
        services.turns.add(self)
        try:
            conversation.finish(self.item, *self._conclude(await self._converse()))
        finally:
            conversation.turn = None
            services.turns.discard(self)
            self._slot.close()
            self._silence.cancel()
            if overdue:
                overdue.cancel()
            self._tidy_up()

    def stop(self, notice: str = _ENDINGS["cancelled"]) -> None:
        if self._stopped is None:
            self._stopped, self.item.stop_wanted = notice, True
            self._services.inbox.save(self.item)
            if self._preparing:
                self._preparing.reschedule(0)
        if self.session:
            spawn(self.session.cancel())

    def hear(self, event: TurnEvent) -> None:
        self._last_heard = time.monotonic()
        if self.session and self.session.id != self.item.session:
            remember_session(self.conversation, self.setup, self.session, self.item)
        if isinstance(event, Tool):
            self.mark_acted()
        elif isinstance(event, Notice):
            self._pass_on(event)
        elif self.refusal and isinstance(event, Text) and event.delta.strip():
            self.refusal = ""
        if self.transcript.size <= _MOST_CHARACTERS:
            self.transcript.add(event)
            self._refresh()
        elif self._stopped is None:
            self.stop(f"⚠️ Stopped: the agent wrote more than {_MOST_CHARACTERS:,} characters in one turn.")

    async def ask(self, question: Question) -> str | None:
        async with self._asking:  # Or a later question, with nothing left to commit, would overtake this one.
            if question.approves:
                self.mark_acted()
                await self._services.db.flush()
        if self._slot.waits >= _MOST_QUESTIONS:
            self.stop(f"⚠️ Stopped: the agent had more than {_MOST_QUESTIONS} questions open at once.")
            return None
        return await approvals.decide(self, question)

    async def request_trust(self) -> None:
        """Ask only the trust question, in place of `run`, for a command that opens a session."""
        self._slot.close()  # Otherwise it is acquired after the question, and never released.
        await self._check_trust()

    async def _check_trust(self) -> None:
        """Ask the owner to trust `setup.cwd` if the agent requires that. Raises Problem if they do not."""
        services, cwd = self._services, self.setup.cwd
        if not is_trust_required(services, self.setup):
            return
        text = f"This agent obeys the settings and extensions in its folder. Trust {code(str(cwd))}?"
        if paths := find_untrusted_files(services, self.setup):
            names = ", ".join(code(os.path.relpath(path, cwd.resolve())) for path in paths)
            text += f"\n\nIt would load {names}, which can run commands without asking you."
        choices = [Choice("yes", "Trust it", "allow_once"), Choice("no", "Not now", "reject_once")]
        withdrawal = asyncio.timeout(None)

        def withdraw_if_trusted() -> None:
            if not (withdrawal.expired() or is_trust_required(services, self.setup)):
                withdrawal.reschedule(0)

        services.trust_watchers.add(withdraw_if_trusted)
        try:
            async with withdrawal:
                answer = await approvals.decide(self, Question(text, choices))
        except TimeoutError:  # Trust was granted by another conversation or by `tieline trust`.
            return
        finally:
            services.trust_watchers.remove(withdraw_if_trusted)
        if answer != "yes":
            raise Problem("The folder is not trusted, so the agent did not start. /cwd chooses another.")
        services.grant_trust(cwd)

    def mark_acted(self) -> None:
        if not self.item.acted:
            self.item.acted = True
            self._services.inbox.save(self.item)

    @asynccontextmanager
    async def waiting(self) -> AsyncIterator[None]:
        """While it waits for a person or another agent, a turn counts against no cap."""
        try:
            with self._services.pool.waiting(self.conversation.key):
                async with self._slot.lent():
                    self._refresh()
                    yield
        finally:
            self._last_heard = time.monotonic()
            self._refresh()

    def _pass_on(self, notice: Notice) -> None:
        """An agent's notices are diagnostics, so they stay out of groups."""
        self._notices += 1
        if self._notices > _MOST_NOTICES:
            return
        if self.conversation.is_private:
            self.conversation.notify(notice.text, self.item)
        else:
            self.conversation.confide(notice.text)

    async def _converse(self) -> Ending:
        conversation, item = self.conversation, self.item
        if self._stopped is not None:
            return "cancelled"
        try:
            # Until the agent has the prompt, stopping means cancelling this block.
            async with asyncio.timeout(None) as self._preparing:
                await self._check_trust()
                await self._slot.take()
                conversation.begin(item)
                async with open_session(conversation, self.setup, item) as session:
                    given, read_to = await prompt.build(conversation, item, session, self.setup)
                    await self._services.db.flush()
                    if self._stopped is not None:
                        return "cancelled"
                    self._preparing, self.session = None, session
                    if self._compact is not None:
                        return await session.compact(self._compact, self)
                    ending = await session.prompt(given, self)
                    conversation.memory.last_read = read_to  # Only now: a turn run again reads again.
                    return ending
        except TimeoutError:
            if self._stopped is None:
                raise
            return "cancelled"

    def _conclude(self, ending: Ending) -> tuple[Outcome, str]:
        answer, remark = self.transcript.answer(), _ENDINGS[ending]
        if ending == "cancelled" and self._stopped is not None:
            return "stopped", "\n\n".join(filter(None, [answer, self._stopped]))
        if self.refusal is not None and ending in ("done", "cancelled"):
            refusal = "" if self.conversation.is_guest else self.refusal  # It is addressed to the owner.
            return "done", "\n\n".join(filter(None, [answer, refusal]))
        if answer or remark:
            return "stopped" if ending == "cancelled" else "done", "\n\n".join(filter(None, [answer, remark]))
        if self._compact is not None:
            return "done", "Compacted."
        if self.transcript.tools:
            return "done", "The agent used its tools and ended without a word. Ask it what it did."
        raise Problem(_NO_TEXT)

    def _tidy_up(self) -> None:
        succeeded = self.item.state == "done"
        self.conversation.spend(self.transcript.usage)
        self.conversation.save()
        if self._stop_offer:
            self._services.offers.close(self._stop_offer, None)
        if self._status:
            summary = self.transcript.summary()
            self._status.close(summary and f"{'✓' if succeeded else '⏹'} {summary}", succeeded=succeeded)

    def _refresh(self) -> None:
        if self._status:
            self._status.typing = not self._slot.waits
            self._status.refresh()

    def _view(self) -> str:
        if self._slot.waits:
            return "⏸ Waiting for an answer…"
        if not self.item.tries:
            return "⏳ Waiting for other conversations' turns to end…"
        text = self._services.config.redact(self.transcript.progress())
        mine = checkout_of(self.setup.cwd)
        others = {turn.setup.cwd for turn in self._services.turns if turn is not self and turn.session}
        if mine and any(checkout_of(folder) == mine for folder in others):
            return f"⚠️ Another conversation is working in this checkout: see `/cwd --worktree`.\n\n{text}"
        return text

    def _watch_silence(self) -> None:
        patience = self._services.config.settings.limits.silence_minutes * 60
        quiet = 0 if self._slot.waits or not self.session else time.monotonic() - self._last_heard
        if quiet < patience:
            self._silence = asyncio.get_running_loop().call_later(patience - quiet, self._watch_silence)
            return
        self._stop_offer = self.conversation.offer(
            f"The agent has been silent for {quiet / 60:.0f} min.",
            [Option("Stop", [Request(text="/stop")]), Option("Keep waiting")],
            self.item,
        )
