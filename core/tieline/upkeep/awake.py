"""Holds off idle sleep, through the system's own program. Closing the lid still suspends."""

import asyncio
import logging
import os
import shutil

from tieline.child import Child
from tieline.settings import Config
from tieline.tasks import spawn

log = logging.getLogger(__name__)

# Each holds for as long as `cat` runs, and that ends with our end of its input, even on `kill -9`.
_CAFFEINATE = ["caffeinate", "-i", "cat"]
_INHIBIT = ["systemd-inhibit", "--what=idle", "--who=tieline", "--why=An agent is at work", "cat"]


class Awake:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._holding: asyncio.Task[None] | None = None
        self._is_possible = True

    def hold(self, wanted: bool) -> None:
        if wanted and not self._holding and self._is_possible:
            self._holding = spawn(self._hold())
        elif self._holding and not wanted:
            self._holding.cancel()
            self._holding = None

    async def _hold(self) -> None:
        env = self._config.env
        env = {name: env[name] for name in ("PATH", "DBUS_SYSTEM_BUS_ADDRESS") if name in env}
        command = _INHIBIT if os.path.isdir("/run/systemd/system") else _CAFFEINATE
        if not shutil.which(command[0], path=env.get("PATH")):
            self._is_possible = False
            return
        child = await Child.start(command, cwd=self._config.home.root, env=env)
        try:
            await child.wait()
        finally:
            child.abort()
        self._is_possible = False
        log.info("idle sleep cannot be held off: %s %s", command[0], child.obituary())
