"""A question as the owner sees it: buttons where the channel has them, else a numbered list."""

import os
import re
import time
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from tieline.addresses import Place
from tieline.channels.registry import Channels
from tieline.delivery.outbox import Outbox
from tieline.render import escape
from tieline.store.inbox import Request
from tieline.store.outbox import Parcel

_VALUE = re.compile(r"tl:([0-9a-f]{16})\.([0-9]{1,2})")
_MOST_BUTTONS = 24
_LONGEST_LABEL = 60


def token_of(text: str) -> str | None:
    """The menu whose button sends this text."""
    return match[1] if (match := _VALUE.fullmatch(text.strip())) else None


class Menu(Struct, eq=False):
    place: Place
    text: str
    labels: Sequence[str]
    """With none, any text answers."""
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    post: str = ""
    shown_at: float | None = None
    """When the bridge confirmed the post, by the local clock."""
    msg_id: str | None = None
    sent_at: float | None = None
    """The post's timestamp by the platform's clock, if the bridge returned one."""

    @property
    def is_numbered(self) -> bool:
        """Among labels that are numbers themselves, "2" would mean two things."""
        return not any(plainly(label).isdecimal() for label in self.labels)

    def pick(self, place: Place, request: Request) -> int | None:
        """The option that a click, a number or a label names. `ReplyOrder` decides whether that counts."""
        if click := _VALUE.fullmatch(request.text.strip()):
            is_ours = click[1] == self.token and place[:2] == self.place[:2]
            return int(click[2]) if is_ours and int(click[2]) < len(self.labels) else None
        if request.files or len(request.text) > 500:
            return None
        typed = plainly(request.text)
        numbers = [str(number + 1) for number in range(len(self.labels))] if self.is_numbered else []
        for names in (self.labels, numbers):
            matches = [index for index, name in enumerate(names) if typed and plainly(name) == typed]
            if len(matches) == 1:
                return matches[0]
        return None


def plainly(text: str) -> str:
    return " ".join(text.casefold().split()).strip("*_`.)!\"' ")


def is_yes_or_no(text: str) -> bool:
    """Such a reply could be meant for anyone, even if an option has it as its label."""
    return len(text) < 20 and plainly(text) in ("y", "yes", "n", "no")


class Menus:
    def __init__(self, channels: Channels, outbox: Outbox) -> None:
        self._channels, self._outbox = channels, outbox
        self._closings: dict[str, Parcel] = {}
        self._under_way: dict[str, str | None] = {}
        """Each with its verdict, if that came before the platform had named the message to edit."""

    def show(self, menu: Menu, reply_to: str | None, settled: Callable[[], None]) -> None:
        """Call `settled` once the menu is delivered, which sets `shown_at`, or cannot be."""
        channel = self._channels.get(menu.place.channel)
        labels = [" ".join(label.split()) or "(empty)" for label in menu.labels]
        text, options = menu.text, []
        if channel and channel.manifest.buttons and len(labels) <= _MOST_BUTTONS:
            options = [
                {"value": f"tl:{menu.token}.{index}", "label": label[:_LONGEST_LABEL]}
                for index, label in enumerate(labels)
            ]
        elif labels and menu.is_numbered:
            lines = (f"{number}. {escape(label)}" for number, label in enumerate(labels, 1))
            text = "\n".join([text, "", *lines, "", "Reply with a number."])
        elif labels:
            lines = (f"- {escape(label)}" for label in labels)
            text = "\n".join([text, "", *lines, "", "Reply with one of these."])
        menu.shown_at = None
        menu.post = self._outbox.say(menu.place, text, reply_to=reply_to, options=options, is_menu=True)
        self.watch(menu, settled)

    def watch(self, menu: Menu, settled: Callable[[], None]) -> None:
        def done(parcel: Parcel) -> None:
            if parcel.state != "failed":
                menu.shown_at, menu.msg_id, menu.sent_at = time.time(), parcel.msg_id, parcel.sent_at
            if verdict := self._under_way.pop(menu.token, None):
                self.close(menu, verdict)
            settled()

        self._under_way[menu.token] = None
        self._outbox.watch(menu.post, done)

    def close(self, menu: Menu, verdict: str) -> bool:
        """Make the menu read as answered, if the channel can edit."""
        if menu.token in self._under_way:
            self._under_way[menu.token] = verdict
        if held := self._closings.pop(menu.token, None):
            self._outbox.parcels.remove(held)
        if can_edit := self._can_edit(menu):
            self._outbox.perform(menu.place, "edit", f"{menu.text}\n\n{verdict}", msg_id=menu.msg_id)
        return can_edit

    def close_in_case_of_crash(self, menu: Menu, verdict: str) -> None:
        if self._can_edit(menu):
            self._closings[menu.token] = self._outbox.in_case_of_crash(
                menu.place, "edit", f"{menu.text}\n\n{verdict}", msg_id=menu.msg_id
            )

    def _can_edit(self, menu: Menu) -> bool:
        channel = self._channels.get(menu.place.channel)
        return bool(channel and channel.manifest.can_edit and menu.msg_id)
