"""The two ways to a project: a chat on some channel, or the socket of a home on this machine."""

import asyncio
import contextlib
from pathlib import Path

from tieline.addresses import Place
from tieline.channels.registry import Channels
from tieline.errors import Problem
from tieline.home import Home
from tieline.peer import Peer, PeerGone
from tieline.projects.listing import end_at
from tieline.settings import Config
from tieline.tasks import spawn
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import MAX_LINE, Json, Junk, decode

_ANSWER_SECONDS = 120


class Routes:
    def __init__(self, config: Config, channels: Channels) -> None:
        self._config, self._channels = config, channels
        self._settings: object = None
        self._ends: dict[str, Place | Path] = {}
        self._names: dict[Place | Path, str] = {}
        self._neighbours: dict[Path, _Neighbour] = {}

    def end_of(self, project: str) -> Place | Path | None:
        self._refresh()
        return self._ends.get(project)

    def project_at(self, end: Place | Path) -> str | None:
        self._refresh()
        return self._names.get(end)

    def homes(self) -> list[Path]:
        self._refresh()
        return [end for end in self._names if isinstance(end, Path)]

    def check(self, project: str) -> None:
        """Raises Problem if letters would wait for a channel that cannot run."""
        if isinstance(end := self.end_of(project), Place):
            folder = self._channels.named(end.channel).folder
            if folder.state != "starting":
                raise Problem(f"The channel {end.channel} is {folder.state}. {folder.detail}")

    async def carry(self, project: str, text: str, key: str | None) -> None:
        """With no key it is for now only, and need not be kept for a home that is away."""
        if (end := self.end_of(project)) is None:
            raise BridgeError("refused", f"`{project}` is no longer under [projects] in tieline.toml")
        if isinstance(end, Path):
            if end not in self._neighbours:
                self._neighbours[end] = _Neighbour(Home(end), self._config.home)
            return await self._neighbours[end].carry(text)
        channel = await self._channels.connected(end) if key else self._channels.get(end.channel)
        if channel is None:
            raise BridgeError("retry", f"there is no channel {end.channel}")
        try:
            await channel.call("send", end, text=text, plain=True, status=key is None, key=key)
        except BridgeError as error:
            if error.kind == "auth":
                channel.become("failed", str(error))
            raise
        return None

    def _refresh(self) -> None:
        if (projects := self._config.settings.projects) is not self._settings:
            self._settings = projects
            self._ends = {name: end_at(project.at, self._config.home) for name, project in projects.items()}
            self._names = {end: name for name, end in self._ends.items()}


class _Neighbour:
    """A connection to another gateway here. It responds to a letter once that is on its disk."""

    def __init__(self, home: Home, own: Home) -> None:
        self._home, self._own = home, own
        self._peer: Peer | None = None
        self._connecting = asyncio.Lock()

    async def carry(self, text: str) -> None:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                response = await (await self._connected()).request({"letter": text})
        except OSError, PeerGone, Problem:
            raise BridgeError("retry", f"no gateway answers in {self._home.root}") from None
        _check(response)

    async def _connected(self) -> Peer:
        async with self._connecting:
            if self._peer and not self._peer.gone:
                return self._peer
            if not self._home.state.exists():  # Asking for its socket might create the home.
                raise FileNotFoundError
            reader, writer = await asyncio.open_unix_connection(self._home.socket, limit=MAX_LINE)
            peer = Peer(reader, writer)
            try:
                peer.write({"verb": "link", "args": {"home": str(self._own.root)}})
                if isinstance(welcome := decode(await reader.readline()), Junk):
                    raise PeerGone
                _check(welcome)
            except BaseException:
                peer.close()
                raise
            spawn(_settle_all(peer))
            self._peer = peer
            return peer


def _check(response: Json) -> None:
    if not response.get("ok"):
        raise BridgeError("refused", str(response.get("error")).removesuffix("."))


async def _settle_all(peer: Peer) -> None:
    with contextlib.suppress(OSError), contextlib.closing(peer):
        async for line in peer.lines():
            if not isinstance(line, Junk):
                peer.settle(line)
