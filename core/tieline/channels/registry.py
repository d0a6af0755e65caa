"""All the channels of a gateway. A bridge starts only once the one that it replaces has ended."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress

from tieline import userfiles
from tieline.addresses import Place
from tieline.channels import folder as folders
from tieline.channels.bridge import BridgeChannel
from tieline.channels.channel import Channel
from tieline.channels.folder import Folder
from tieline.channels.terminal import TerminalChannel
from tieline.errors import Problem
from tieline.render import Profile
from tieline.settings import Config
from tieline.store.database import Database
from tieline.store.facts import Facts
from tieline.tasks import spawn
from tieline_protocol.events import Event

log = logging.getLogger(__name__)


class Channels:
    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._change = asyncio.Event()
        self.when_durable: Callable[[Callable[[], None]], None] = db.when_durable
        self.receive: Callable[[Channel, Event], None] = _not_open
        self.watchers: list[Callable[[Channel], None]] = []
        """Each is called when a channel's state changes."""
        self.before_launch: Callable[[], None] = lambda: None
        """May replace the channel whose bridge is about to be launched."""
        self._private = Facts(db, "private variables", bool)
        self.private_variables = set(self._private.all())
        """Every name that a channel has used. No agent inherits them."""
        self.downloads = Facts(db, "downloaded files", bool)
        """The paths, relative to `downloads/`, that bridges have reported. Pruning may delete them."""
        self.terminal = TerminalChannel(self)
        self._built_in: dict[str, Channel] = {self.terminal.name: self.terminal}
        self.bridges: dict[str, BridgeChannel] = {}
        self.newcomers: set[str] = set()
        """Those that the owner is to hear about when they start."""
        self.is_open = False
        self._leaving: dict[str, asyncio.Task[None]] = {}

    def __iter__(self) -> Iterator[Channel]:
        yield from self.bridges.values()
        yield self.terminal

    def get(self, name: str) -> Channel | None:
        return self._built_in.get(name) or self.bridges.get(name)

    def adopt(self, channel: Channel) -> None:
        """Add a channel that the core itself plays. No listing shows it."""
        self._built_in[channel.name] = channel
        self.changed(channel)

    def named(self, name: str) -> BridgeChannel:
        if name not in self.bridges:
            hint = userfiles.did_you_mean(name, self.bridges) or " `tieline channels list` shows them."
            raise Problem(f"There is no channel `{name}`.{hint}")
        return self.bridges[name]

    def check_reachable(self, name: str) -> None:
        """Raises Problem if what is sent to it would wait until the owner has done something."""
        if name not in self._built_in and (folder := self.named(name).folder).state != "starting":
            raise Problem(f"The channel {name} is {folder.state}. {folder.detail}".strip())

    def profile(self, name: str) -> Profile:
        channel = self.get(name)
        return channel.profile if channel else Profile()

    def keep_private(self, found: Iterable[Folder]) -> None:
        """A name that no folder uses any more stays private, across restarts, for as long as it is set."""
        names = set()
        for folder in found:
            self._config.redact.learn(folder.variables, folder.manifest.rename_env)
            names |= folders.secrets_of(folder)
        self.private_variables |= names
        env = self._config.env  # The credentials of an invalid or removed channel are still valid.
        self._config.redact.learn({name: env[name] for name in self.private_variables & env.keys()})
        saved = self._private.all().keys()
        for name in (names & self._config.env.keys()) - saved:
            self._private.put(name, True)
        if self.is_open:  # A command's environment is not the gateway's.
            for name in saved - names - self._config.env.keys():
                self._private.remove(name)

    def record_download(self, channel: str, path: object) -> None:
        """Record `path`, which a bridge gave, if it is a file in the inbox directory of `channel`."""
        inbox = self._config.home.downloads / channel
        with suppress(OSError, ValueError):
            if isinstance(path, str) and (resolved := (inbox / path).resolve()).is_file():
                self.downloads.put(f"{channel}/{resolved.relative_to(inbox.resolve())}", True)

    def install(self, folder: Folder) -> None:
        """Put a folder in place of what had its name, and start it if it can run."""
        old = self.bridges.get(folder.name)
        channel = self.bridges[folder.name] = BridgeChannel(folder, self, self._config)
        if old:
            self._retire(old)
        if self.is_open:
            could_run = old and old.folder.state == "starting"
            if folder.state == "starting" and not could_run:
                self.newcomers.add(folder.name)
            self._start(channel)
            if could_run and folder.state != "starting":
                self.changed(channel)

    def remove(self, name: str) -> None:
        log.info("%s: removed", name)
        self.newcomers.discard(name)
        self._retire(self.bridges.pop(name))

    async def start(self) -> None:
        for name in self._config.options.channels or ():
            channel = self.terminal if name == self.terminal.name else self.named(name)
            if channel.state not in ("running", "starting", "unapproved"):
                raise Problem(f"The channel {name} cannot start ({channel.state}). {channel.detail}")
        self.is_open = True
        for bridge in self.bridges.values():
            self._start(bridge)
        await asyncio.sleep(0)  # Each supervisor's first step launches its program.

    async def stop(self) -> None:
        self.is_open = False
        await asyncio.gather(*(channel.stop() for channel in self.bridges.values()))
        await asyncio.gather(*self._leaving.values())

    @asynccontextmanager
    async def paused(self, name: str) -> AsyncIterator[None]:
        """No bridge of this name runs inside the block. What is sent to it meanwhile waits."""
        over, channel = asyncio.Event(), self.named(name)
        if channel.is_supervised:
            self.install(channel.folder)
        leaving = self._leaving.get(name)
        self._delay(name, over.wait())
        try:
            if leaving:
                await asyncio.shield(leaving)
            yield
        finally:
            over.set()

    async def cleared(self, name: str) -> None:
        while (leaving := self._leaving.get(name)) and not leaving.done():
            await asyncio.shield(leaving)
        self.before_launch()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._change.wait()

    def _start(self, channel: BridgeChannel) -> None:
        if channel.state == "starting":
            channel.start()
        elif channel.state != "disabled" and (channel.state != "missing_env" or channel.folder.variables):
            log.warning("%s: %s", channel.name, ": ".join(filter(None, [channel.state, channel.detail])))

    def _retire(self, channel: BridgeChannel) -> None:
        if channel.is_supervised:
            self._delay(channel.name, channel.stop())

    def _delay(self, name: str, work: Awaitable[object]) -> None:
        """Keep the next bridge of this name from starting until `work` is done too."""
        waits = [work, self._leaving[name]] if name in self._leaving else [work]

        async def all_done() -> None:
            await asyncio.gather(*waits)

        self._leaving[name] = spawn(all_done())

    def changed(self, channel: Channel) -> None:
        self._change.set()
        self._change = asyncio.Event()
        for watcher in self.watchers:
            watcher(channel)

    async def connected(self, place: Place) -> Channel:
        """Wait, for as long as it takes, until `place` can be reached."""
        while not (
            (channel := self.get(place.channel)) and (link := channel.link(place.chat)) and not link.gone
        ):
            await self._change.wait()
        return channel


def _not_open(channel: Channel, event: Event) -> None:
    raise AssertionError("the gateway sets `receive` before any line is read")
