"""The gateway's side of the terminal channel. Each connected terminal is a chat."""

import itertools
from pathlib import Path

from tieline.channels.channel import Channel, Host
from tieline.channels.folder import TERMINAL, Folder
from tieline.channels.manifest import Manifest
from tieline.peer import Peer

# The socket is the owner check: only the user can open it, and agents are turned away there.
_MANIFEST = Manifest(
    owner="owner", max_message_len=4_000_000, length_unit="bytes", pings="", can_edit=True, edit_interval=0.1
)


class TerminalChannel(Channel):
    def __init__(self, host: Host) -> None:
        super().__init__(Folder(name=TERMINAL, path=Path(), manifest=_MANIFEST, state="running"), host)
        self._links: dict[str, Peer] = {}

    def link(self, chat: str) -> Peer | None:
        return self._links.get(chat)

    def free_chat(self) -> str:
        """The lowest unused number, so that a terminal opened again finds its session."""
        return next(chat for chat in map(str, itertools.count(1)) if chat not in self._links)

    async def attach(self, chat: str, peer: Peer) -> None:
        self._links[chat] = peer
        self._host.changed(self)
        try:
            await self.serve(peer)
        finally:
            del self._links[chat]
