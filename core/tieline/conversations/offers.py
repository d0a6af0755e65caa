"""Choices that nobody is waiting on, such as "Continue" after a crash.

They block nothing and survive restarts. A button works until it is used. A typed reply counts only
for the latest offer in a place, and only until the owner says, or is asked, something else there.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from urllib.parse import unquote

from msgspec import Struct, json

from tieline.addresses import Place
from tieline.conversations.menu import Menu, Menus, token_of
from tieline.delivery.owner import Owner
from tieline.render import code, escape
from tieline.store.database import Database
from tieline.store.inbox import Request


class Option(Struct, frozen=True, omit_defaults=True):
    label: str
    requests: Sequence[Request] = ()
    """Go to the offer's conversation."""
    post: str = ""
    """Is said in the offer's conversation, with `file`."""
    file: str | None = None
    action: Sequence[str] = ()
    """A name from `Offers.actions`, and its arguments."""


class Offer(Struct):
    conversation: int
    menu: Menu
    options: Sequence[Option]
    lasting: bool
    """Holds work or words that `/pending` should bring back."""
    is_redirected: bool = False
    """Its first address refused it. It is not redirected again."""


class Offers:
    def __init__(self, db: Database, menus: Menus, owner: Owner) -> None:
        self._db, self._menus, self._owner = db, menus, owner
        self.actions: dict[str, Callable[..., None]] = {}
        for offer in self._select("latest"):
            if offer.menu.shown_at is None:
                menus.watch(offer.menu, partial(self._save, offer))

    def make(
        self,
        place: Place,
        conversation: int,
        text: str,
        options: Sequence[Option],
        *,
        reply_to: str | None = None,
        lasting: bool = False,
    ) -> Offer:
        offer = Offer(conversation, Menu(place, text, [option.label for option in options]), options, lasting)
        self.show(offer, reply_to)
        return offer

    def show(self, offer: Offer, reply_to: str | None) -> None:
        menu = offer.menu
        self.lapse(menu.place)
        self._menus.show(menu, reply_to, partial(self._save, offer))
        self._db.write(
            "REPLACE INTO offers VALUES (?,?,1,?,?,?,?)",
            *(menu.token, str(menu.place), json.encode(offer), time.time()),
            *(offer.conversation, offer.lasting),
        )

    def match(self, place: Place, request: Request) -> tuple[Offer, Option] | None:
        token = token_of(request.text)
        for offer in (
            self._select("token=?", token) if token else self._select("place=? AND latest", str(place))
        ):
            if (index := offer.menu.pick(place, request)) is not None:
                return offer, offer.options[index]
        return None

    def get_latest_menu(self, address: Place) -> Menu | None:
        """The menu of the offer that takes typed replies at `address`."""
        return next((offer.menu for offer in self._select("place=? AND latest", str(address))), None)

    def is_latest_pending(self, address: Place) -> bool:
        """Whether the offer that takes typed replies at `address` is one that `/pending` shows again."""
        return bool(self._db.read("SELECT 1 FROM offers WHERE place=? AND latest AND lasting", str(address)))

    def close(self, offer: Offer, chosen: Option | None, verdict: str = "No longer needed.") -> bool:
        """Return whether the owner can see that it is closed. `verdict` is shown if `chosen` is None."""
        if not self._db.write("DELETE FROM offers WHERE token=?", offer.menu.token).rowcount:
            return False
        return self._menus.close(offer.menu, f"→ {escape(chosen.label)}" if chosen else verdict)

    def lapse(self, place: Place) -> None:
        if self._db.read("SELECT 1 FROM offers WHERE place=? AND latest", str(place)):
            self._db.write("UPDATE offers SET latest=0 WHERE place=?", str(place))

    def pending(self, place: Place) -> list[Offer]:
        return self._select("place=? AND lasting ORDER BY rowid", str(place))

    def options(self) -> Iterator[tuple[int, Option]]:
        """Of every open offer, each with its conversation."""
        return ((offer.conversation, option) for offer in self._select("1") for option in offer.options)

    def _save(self, offer: Offer) -> None:
        """Record the result of its delivery. One that failed moves to a private chat, or takes no reply."""
        menu = offer.menu
        is_open = self._db.write(
            "UPDATE offers SET offer=?, latest=latest AND ? WHERE token=?",
            *(json.encode(offer), menu.shown_at is not None, menu.token),
        ).rowcount
        is_redirectable = is_open and menu.shown_at is None and not offer.is_redirected
        if is_redirectable and (other_chat := self._owner.find_other_chat(menu.place)):
            menu.text = f"For {code(unquote(str(menu.place)))}:\n\n{menu.text}"
            menu.place, offer.is_redirected = other_chat, True
            self.show(offer, None)

    def _select(self, condition: str, *values: str) -> list[Offer]:
        rows = self._db.read(f"SELECT offer FROM offers WHERE {condition}", *values)
        return [self._db.decode(blob, Offer) for (blob,) in rows]
