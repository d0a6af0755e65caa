"""The gateway's half of `tieline setup`. Only the owner may call these."""

import asyncio

from tieline.channels import proposal, verdicts
from tieline.channels.trust import SETTINGS, version_of
from tieline.errors import Problem
from tieline.guide.pairing import News, Pairing
from tieline.guide.saving import save_settings
from tieline.settings import read_env_file
from tieline.tasks import spawn
from tieline.verbs.dispatch import Caller
from tieline.verbs.verb import Result

_UNWATCHED_SECONDS = 15


class _Attempt:
    """A pairing that ends once no terminal follows it, so that its channel is not left paused."""

    def __init__(self, pairing: Pairing) -> None:
        self._pairing, self.task = pairing, spawn(pairing.run())
        self._timer: asyncio.TimerHandle | None = None

    async def news(self) -> News:
        if self._timer:
            self._timer.cancel()
        try:
            news = await self._pairing.news.get()
        except asyncio.CancelledError:
            self.task.cancel()
            await asyncio.wait([self.task])
            raise
        if not news.is_last:
            self._timer = asyncio.get_running_loop().call_later(_UNWATCHED_SECONDS, self.task.cancel)
        return news


_attempts: dict[str, _Attempt] = {}


async def setup_survey(caller: Caller) -> Result:
    """For each channel that an agent may have changed, what approving it would allow."""
    reloader, saved = caller.gateway.reloader, read_env_file(caller.gateway.home)
    reloader.reread()
    held = {}
    for name, channel in caller.services.channels.bridges.items():
        if (standing := reloader.trust.standing(name)).is_held:
            shown = reloader.proposals.get(name) or proposal.for_channel(
                channel.folder, version_of(channel.folder, saved), standing, [], saved
            )
            held[name] = "\n  ".join([shown.headline, *shown.facts])
    return Result("", held)


async def setup_choose(caller: Caller, agent: str | None, cwd: str | None) -> Result:
    gateway, options = caller.gateway, caller.services.config.options
    gateway.reloader.reread()
    was_held = SETTINGS in gateway.reloader.proposals
    save_settings(gateway.home, {key: value for key, value in (("agent", agent), ("cwd", cwd)) if value})
    gateway.reloader.reread()
    if held := gateway.reloader.proposals.get(SETTINGS):
        if was_held:
            return Result(f"{held.summary} It takes effect after `{held.command}`.")
        gateway.oversight.approve(SETTINGS, verdicts.SETUP)
    if options.agent or options.cwd:
        return Result("The running gateway keeps the --agent or --cwd that it was started with.")
    return Result("")


async def setup_connect(caller: Caller, name: str, values: list[str]) -> Result:
    caller.gateway.reloader.reread()
    folder = caller.services.channels.named(name).folder
    if name in _attempts and not _attempts[name].task.done():
        raise Problem(f"Another `tieline setup {name}` is under way. Finish it, or end it with Ctrl-C.")
    given = {variable: value for variable, _, value in (each.partition("=") for each in values)}
    caller.services.config.redact.learn(given)
    _attempts[name] = _Attempt(Pairing(caller.gateway, folder, given))
    return await setup_wait(caller, name)


async def setup_wait(caller: Caller, name: str) -> Result:
    if name not in _attempts:
        raise Problem(f"No set-up of {name} is under way. Run `tieline setup {name}` again.")
    news = await _attempts[name].news()
    if news.is_last:
        del _attempts[name]
    return Result(news.text, news.kind)
