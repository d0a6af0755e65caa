"""Posts letters through the outbox, and remembers what is needed to place their answers."""

import asyncio
import contextlib
import time
from collections.abc import Iterator

from msgspec import Struct

from tieline.addresses import Place
from tieline.channels.folder import PROJECT
from tieline.conversations.services import Services
from tieline.crew.follow_ups import Asker
from tieline.projects import letters
from tieline.projects.letters import Answer, Call, Letter
from tieline.projects.routes import Routes
from tieline.store.facts import Facts
from tieline_protocol.errors import BridgeError

_DAY = 24 * 3600
_LEAST_DAYS = 8  # Longer than a letter is held for a home that is away.


class Sent(Struct, kw_only=True, omit_defaults=True):
    address: str
    about: str = ""
    conversation: int | None = None
    hops: int = 0
    report_to: str | None = None
    """Where the caller's own answer was to go."""
    in_chat: bool = False
    """It was typed in a bound chat."""
    msg_id: str | None = None
    tracked: bool = False


class Exchange:
    def __init__(self, services: Services, routes: Routes) -> None:
        self._services, self._routes = services, routes
        self._sent = Facts(services.db, "projects: sent", Sent)
        self._received = Facts(services.db, "projects: received", bool)
        self._waiting: dict[tuple[str, str], tuple[asyncio.Future[Answer], Asker | None]] = {}
        self._pruned_at = 0.0

    def call(self, project: str, letter: Call, sent: Sent) -> None:
        """Post what may get an answer. Raises Problem if it could not go."""
        self._routes.check(project)
        self.post(project, letter)
        self._sent.put(f"{project}/{letter.id}", sent)

    def post(self, project: str, letter: Letter) -> None:
        text = letters.encode(letter)
        self._services.outbox.perform(Place(PROJECT, project), "send", letter=text, letter_id=letter.id)

    def sent(self, project: str, letter_id: str | None) -> Sent | None:
        return self._sent.get(f"{project}/{letter_id}")

    def is_new(self, project: str, letter: Letter) -> bool:
        """True only once for a letter. The mark is committed together with what the letter causes."""
        if self._received.get(name := f"{project}/{letter.id}"):
            return False
        self._received.put(name, True)
        self._prune()
        return True

    @contextlib.contextmanager
    def expecting(
        self, project: str, letter: Call, asker: Asker | None = None
    ) -> Iterator[asyncio.Future[Answer]]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting[project, letter.id] = (answer, asker)
        try:
            yield answer
        finally:
            del self._waiting[project, letter.id]

    def hand_over(self, project: str, answer: Answer) -> Asker | None:
        """Wake whatever still waits for it, and return the asker if that was an `ask`."""
        waiting, asker = self._waiting.get((project, answer.reply_to), (None, None))
        if waiting is None or waiting.done():
            return None
        waiting.set_result(answer)
        return asker

    async def query(self, project: str, letter: Call, seconds: float) -> Answer | None:
        """Ask what changes nothing there, and so is not stored. None if the project is away."""
        with self.expecting(project, letter) as answer, contextlib.suppress(TimeoutError):
            try:
                async with asyncio.timeout(seconds):
                    await self._routes.carry(project, letters.encode(letter), None)
                    return await answer
            except BridgeError as error:
                if error.kind == "refused":
                    return Answer(reply_to=letter.id, state="refused", text=f"{error}.")
        return None

    def _prune(self) -> None:
        if (now := time.time()) - self._pruned_at > _DAY:
            self._pruned_at = now
            days = max(self._services.config.settings.limits.keep_days, _LEAST_DAYS)
            self._services.db.write(
                "DELETE FROM facts WHERE topic GLOB 'projects: *' AND created_at<?", now - days * _DAY
            )
