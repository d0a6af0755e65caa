"""Tells the owner how the home has changed, and asks about what an agent may have changed."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakSet

from tieline.addresses import Place
from tieline.channels import verdicts
from tieline.channels.channel import Channel
from tieline.channels.proposal import Proposal
from tieline.channels.reloader import Reloader
from tieline.channels.trust import SETTINGS
from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.conversations.offers import Offer, Option
from tieline.render import code, fence
from tieline.store.facts import Facts
from tieline.store.inbox import Item
from tieline.tasks import spawn

log = logging.getLogger(__name__)


class _Asked(NamedTuple):
    seal: str
    place: Place


class Oversight:
    def __init__(self, reloader: Reloader, directory: Directory) -> None:
        self._reloader, self._directory = reloader, directory
        services = self._services = directory.services
        self._asked = Facts(services.db, "trust asked", _Asked)
        self._turns: set[int] = set()
        self._told_faults: list[str] = []
        self._told_broken: WeakSet[Channel] = WeakSet()
        self._logged: set[str] = set()
        self._answered = asyncio.Event()
        services.offers.actions |= {"approve": self._approve_clicked, "decline": self._declined}

    def start(self, on_change: Callable[[], None]) -> None:
        """`on_change` is for others who read the home."""
        services = self._services
        services.holds.append(self._before_setup)
        services.on_start.append(self._turn_began)
        services.on_finish.append(self._turn_ended)
        services.channels.watchers.append(self._channel_changed)
        self._watching = spawn(self._reloader.watch(self._home_changed, on_change))
        self.ask()

    def stop(self) -> None:
        self._watching.cancel()
        self._services.channels.watchers.remove(self._channel_changed)

    def ask(self, *, now: bool = False) -> None:
        """Bring the open questions in line with what is held.

        An agent edits in many steps, so a question already asked is renewed only at the turn's end, or `now`.
        """
        proposals, place = self._reloader.proposals, self._services.owner.place
        asked = self._asked.all()
        for name in asked.keys() - proposals.keys():
            self._withdraw(name, self._get_verdict_template(name).format(subject=_format_subject(name)))
        for name, proposal in proposals.items():
            if proposal.seal not in self._logged:
                self._logged.add(proposal.seal)
                log.warning("%s To approve: %s", proposal.summary, proposal.command)
            last, is_open = asked.get(name), self._offer(name) is not None
            is_current = last and last.seal == proposal.seal and not (is_open and last.place != place)
            if place and not is_current and (now or not (is_open and self._turns)):
                if last and last.seal == proposal.seal and (offer := self._offer(name)):
                    self._services.offers.close(offer, None, f"Asked again on {code(place.channel)}.")
                self._withdraw(name, verdicts.SUPERSEDED.format(subject=_format_subject(name)))
                self._put(proposal, place)

    def approve(self, name: str, origin: str) -> None:
        """`origin` completes "approved ..." in the prompt, if that is still open."""
        proposal = self._reloader.proposals.get(name)
        verdict = verdicts.format_approval(_format_subject(name), origin)
        details = "\n".join(proposal.facts) if proposal else ""
        if proposal and (asked := self._asked.get(name)) and asked.seal != proposal.seal:
            verdict = f"{verdict} It is newer than the one in that question:\n\n{fence(details)}"
            details = ""
        self._withdraw(name, verdict, details)
        self._reloader.approve(name)
        self.ask()

    async def until_answered(self, name: str, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._offer(name):
                    await self._answered.wait()

    def was_declined(self, name: str) -> bool:
        return self._asked.get(name) is not None and self._offer(name) is None

    def _put(self, proposal: Proposal, place: Place) -> None:
        facts = fence("\n".join(proposal.facts))
        text = f"🔐 {proposal.headline}\n\n{facts}\n\nApprove it here, or with {code(proposal.command)}."
        options = [
            Option("Approve", action=["approve", proposal.name, proposal.seal]),
            Option("Not now", action=["decline", proposal.name]),
        ]
        self._services.offers.make(place, self._directory.open(place).id, text, options, lasting=True)
        self._asked.put(proposal.name, _Asked(proposal.seal, place))

    def _offer(self, name: str) -> Offer | None:
        asked = self._asked.get(name)
        offers = self._services.offers.pending(asked.place) if asked else []
        return next((each for each in offers if list(each.options[0].action[:2]) == ["approve", name]), None)

    def _get_verdict_template(self, name: str) -> str:
        """Why `name` has no proposal any more, though it was not approved."""
        if name != SETTINGS and name not in self._services.channels.bridges:
            return verdicts.REMOVED
        return verdicts.UNUSABLE if self._reloader.trust.standing(name).is_held else verdicts.REVERTED

    def _withdraw(self, name: str, verdict: str, details: str = "") -> None:
        if offer := self._offer(name):
            verdicts.close_prompt(self._services, offer, verdict, details)
        self._asked.remove(name)
        self._wake_waiters()

    def _approve_clicked(self, name: str, seal: str) -> None:
        self._reloader.refresh(thorough=True)
        proposal = self._reloader.proposals.get(name)
        if proposal and proposal.seal == seal:
            return self.approve(name, verdicts.OTHER_PROMPT)
        if proposal:
            self._services.owner.tell(f"{code(name)} has changed again since that question. Not approved.")
        else:
            self._services.owner.tell(self._get_verdict_template(name).format(subject=_format_subject(name)))
        return self.ask(now=True)

    def _declined(self, name: str) -> None:
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        self._answered.set()
        self._answered = asyncio.Event()

    async def _before_setup(self, conversation: Conversation, item: Item) -> None:
        """A message sent just after a file was saved goes by that file."""
        self._catch_up()

    def _turn_began(self, conversation: Conversation, item: Item) -> None:
        self._reloader.before_turn()
        self._turns.add(item.id)

    def _turn_ended(self, conversation: Conversation, item: Item) -> None:
        if item.id in self._turns:
            self._turns.remove(item.id)
            self._catch_up()
            self.ask()

    def _catch_up(self) -> None:
        if self._turns:
            self._reloader.refresh()
        else:
            self._reloader.after_turns()

    def _home_changed(self) -> None:
        self._catch_up()
        for fault in self._reloader.faults:
            if fault not in self._told_faults:
                log.warning("%s The earlier values stay in use.", fault)
                self._services.owner.tell(f"⚠️ The earlier values stay in use:\n\n{fence(fault)}")
        self._told_faults = self._reloader.faults
        self.ask()

    def _channel_changed(self, channel: Channel) -> None:
        newcomers, tell = self._services.channels.newcomers, self._services.owner.tell
        if channel.name in newcomers and channel is self._services.channels.get(channel.name):
            if channel.state == "running":
                newcomers.remove(channel.name)
                tell(f"✅ The channel {channel.name} is running.")
            elif channel.state == "crashed" and channel not in self._told_broken:
                self._told_broken.add(channel)
                tell(f"⚠️ The channel {channel.name} does not start.\n\n{fence(channel.detail)}")
        if channel.state in ("invalid", "missing_env", "missing_package"):
            tell(f"⚠️ The channel {channel.name} has stopped.\n\n{fence(channel.detail)}")
        if self._reloader.proposals:
            self.ask()  # There may be a private chat to ask in now.


def _format_subject(name: str) -> str:
    return code(name) if name == SETTINGS else f"the channel {code(name)}"
