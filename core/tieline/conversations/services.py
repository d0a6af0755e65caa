"""What all conversations share."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable
from hashlib import blake2s
from pathlib import Path
from typing import TYPE_CHECKING

from tieline.agents import presets
from tieline.agents.pool import Pool
from tieline.channels.registry import Channels
from tieline.conversations.menu import Menus
from tieline.conversations.offers import Offers
from tieline.conversations.questions import Questions
from tieline.conversations.reply_order import ReplyOrder
from tieline.delivery.outbox import Outbox
from tieline.delivery.owner import Owner
from tieline.personas import Personas
from tieline.settings import Config
from tieline.store.conversations import Records, Sessions
from tieline.store.database import Database
from tieline.store.facts import Facts
from tieline.store.inbox import Inbox, Item

if TYPE_CHECKING:
    from tieline.conversations.conversation import Conversation
    from tieline.conversations.turn import Turn

Hook = Callable[["Conversation", Item], None]


class Services:
    def __init__(self, config: Config, db: Database, channels: Channels) -> None:
        limits = config.settings.limits
        self.config, self.db, self.channels = config, db, channels
        self.inbox, self.records, self.sessions = Inbox(db), Records(db), Sessions(db)
        self.outbox = Outbox(config, db, channels)
        self.owner = Owner(db, channels, self.outbox)
        menus = Menus(channels, self.outbox)
        self.offers = Offers(db, menus, self.owner)
        self.questions = Questions(menus, self.offers)
        self.reply_order = ReplyOrder(self.inbox, self.outbox.parcels)
        self.personas = Personas(config)
        self.trusted_folders = Facts(db, "trusted by agents", bool)
        self.trust_watchers: set[Callable[[], None]] = set()
        self.pool = Pool(config.home, max_processes=limits.processes, idle_seconds=limits.idle_minutes * 60)
        self.slots = asyncio.Semaphore(limits.turns)
        self.turns: set[Turn] = set()
        self.holds: list[Callable[[Conversation, Item], Awaitable[None]]] = []
        """Each may delay a turn."""
        self.on_start: list[Hook] = []
        self.on_finish: list[Hook] = []
        """What a hook writes is committed together with the item's new state."""
        self._secret = os.urandom(32)
        self._default_agent: str | None = None
        self._agent_env: tuple[object, dict[str, str]] = (None, {})

    def grant_trust(self, directory: Path) -> None:
        self.trusted_folders.put(str(directory), True)
        for watcher in self.trust_watchers:
            watcher()

    def default_agent(self) -> str | None:
        self._default_agent = self._default_agent or presets.default(self.config.home)
        return self._default_agent

    def agent_env(self) -> dict[str, str]:
        """The user's environment, less all that belongs to a channel, and with `tieline` on its PATH."""
        env, private = self.config.env, self.channels.private_variables
        if self._agent_env[0] != (sources := (env, len(private))):
            kept = {name: value for name, value in env.items() if name not in private}
            kept.pop("TIELINE_TOKEN", None)
            home = str(self.config.home.root)
            path = os.pathsep.join([kept.get("PATH", os.defpath), str(Path(sys.executable).parent)])
            self._agent_env = (sources, kept | {"TIELINE_HOME": home, "TIELINE_AGENT": home, "PATH": path})
        return self._agent_env[1]

    def token(self, conversation: int) -> str:
        """Lets an agent's verbs act as this conversation, until the gateway stops."""
        return f"{conversation}.{blake2s(b'%d' % conversation, key=self._secret, digest_size=16).hexdigest()}"
