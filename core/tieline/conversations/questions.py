"""Questions that someone is waiting on. They show one at a time in a place, and end with the process."""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from msgspec import Struct

from tieline.addresses import Place
from tieline.agents.api import Choice, Question
from tieline.conversations.menu import Menu, Menus, is_yes_or_no, plainly, token_of
from tieline.conversations.offers import Offers
from tieline.errors import Problem
from tieline.render import escape
from tieline.store.inbox import Request

_ORDER = ("allow_once", "allow_always", "other", "reject_once", "reject_always")
_WITHDRAWN = "⏹ No longer asked."
_SHORT_ANSWERS = {
    **dict.fromkeys(("y", "yes", "allow"), "allow_once"),
    **dict.fromkeys(("n", "no", "reject", "deny"), "reject_once"),
}


class Unanswered(Problem):
    pass


class UndeliveredQuestionError(Unanswered):
    pass


class _Open(Struct):
    menu: Menu
    choices: list[Choice]
    answer: asyncio.Future[str]


class QuestionMatch(Struct):
    menu: Menu
    future: asyncio.Future[str]
    answer: str


class Questions:
    def __init__(self, menus: Menus, offers: Offers) -> None:
        self._menus, self._offers = menus, offers
        self._open: dict[Place, _Open] = {}
        self._turns: WeakValueDictionary[Place, asyncio.Lock] = WeakValueDictionary()

    def is_open(self, place: Place) -> bool:
        return place in self._open

    def get_menu(self, address: Place) -> Menu | None:
        return self._open[address].menu if address in self._open else None

    async def ask(
        self,
        place: Place,
        question: Question,
        seconds: float,
        *,
        reply_to: str | None = None,
        on_shown: Callable[[], None] = lambda: None,
    ) -> str:
        """Return the choice's id or the text. The deadline counts only time that the machine is awake."""
        choices = sorted(question.choices, key=lambda choice: _ORDER.index(choice.kind))
        menu = Menu(place, question.text, [choice.label for choice in choices])
        answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def settled() -> None:
            if answer.done():
                return
            if menu.shown_at is None:
                answer.set_exception(UndeliveredQuestionError("The question could not be delivered."))
            else:
                self._menus.close_in_case_of_crash(menu, _WITHDRAWN)
                on_shown()

        async with self._turns.setdefault(place, asyncio.Lock()):
            self._open[place] = _Open(menu, choices, answer)
            self._offers.lapse(place)
            self._menus.show(menu, reply_to, settled)
            verdict = _WITHDRAWN
            try:
                async with asyncio.timeout(seconds):
                    result = await answer
                verdict = _verdict(next((choice for choice in choices if choice.id == result), None))
                return result
            except TimeoutError:
                verdict = "⌛ Expired."
                raise Unanswered("Nobody answered in time.") from None
            finally:
                del self._open[place]
                self._menus.close(menu, verdict)

    def is_picked(self, place: Place, request: Request) -> bool:
        """Whether the request is certainly for the question: an explicit reply to it, or a choice's name."""
        if (menu := self.get_menu(place)) is None:
            return False
        if request.reply_to and request.reply_to == menu.msg_id:
            return True
        return menu.pick(place, request) is not None and not is_yes_or_no(request.text)

    def match(self, place: Place, request: Request) -> QuestionMatch | None:
        """The open question that the text of the owner's request fits, whenever it was written."""
        if token := token_of(request.text):
            waiting = next((each for each in self._open.values() if each.menu.token == token), None)
        else:
            waiting = self._open.get(place)
        if waiting is None or waiting.answer.done():
            return None
        if (index := waiting.menu.pick(place, request)) is not None:
            answer: str | None = waiting.choices[index].id
        elif token or request.files or not request.text:
            answer = None
        elif not waiting.choices:
            answer = request.text
        else:
            kind = _SHORT_ANSWERS.get(plainly(request.text))
            answer = next((choice.id for choice in waiting.choices if choice.kind == kind), None)
        return None if answer is None else QuestionMatch(waiting.menu, waiting.answer, answer)


def _verdict(choice: Choice | None) -> str:
    if choice is None:
        return "✅ Answered."
    return f"{'🚫' if choice.kind.startswith('reject') else '✅'} {escape(choice.label)}"
