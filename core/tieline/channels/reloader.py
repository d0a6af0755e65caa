"""Keeps a gateway in step with its home: `tieline.toml`, `.env` and the channels' folders.

It polls with `stat`, which costs less memory, CPU and start time here than a watching library does,
and works the same on every file system.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tieline.channels import code, proposal
from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.channels.proposal import Proposal
from tieline.channels.registry import Channels
from tieline.channels.trust import SETTINGS, Trust, Version, own_script, version_of
from tieline.errors import Problem
from tieline.settings import Config, Settings, read_env_file, read_settings
from tieline.stamps import Stamp, is_fresh, stamp_of
from tieline.store.database import Database

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_SETTLE_SECONDS = 0.15  # Editors and `cp -r` take several steps.
_MOST_SETTLING = 4


class Reloader:
    def __init__(self, config: Config, db: Database, channels: Channels) -> None:
        self._config, self._channels = config, channels
        self.trust = Trust(db)
        self.proposals: dict[str, Proposal] = {}
        """What waits for the owner."""
        self.faults: list[str] = []
        """Why `tieline.toml` or `.env` is not in use as it stands."""
        self._written, self._saved = read_settings(config.home), read_env_file(config.home)
        self._found: dict[str, Folder] = {}
        self._homemade: list[Folder] = []
        self._versions: dict[str, Version] = {}
        self._running: dict[str, Version] = {}
        self._scripts: list[str] = []
        self._read_at: Stamp | None = None
        channels.before_launch = lambda: self.refresh(thorough=True)
        self.after_turns()

    async def watch(self, *listeners: Callable[[], None]) -> None:
        seen = self._read_at
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if (stamp := self._stamp()) == seen:
                continue
            for _ in range(_MOST_SETTLING):
                await asyncio.sleep(_SETTLE_SECONDS)
                if (seen := self._stamp()) == stamp:
                    break
                stamp = seen
            try:
                self.refresh()
                for listener in listeners:
                    listener()
            except Exception:
                log.exception("a fault while reading the home again")

    def refresh(self, *, thorough: bool = False) -> None:
        """Act on whatever has changed. With `thorough`, that includes installed dependencies."""
        stamp = self._stamp()
        if has_changed := stamp != self._read_at:
            is_unsettled = is_fresh(stamp, time.time_ns())
            self._read()
            self._read_at = None if is_unsettled else stamp
        if thorough:
            for folder in self._homemade:
                self.trust.inspect_dependencies(folder)
        if has_changed or self.trust.has_objections:  # Every turn comes here, three times.
            self._apply()

    def reread(self) -> None:
        self._read_at = None
        self.refresh(thorough=True)

    def before_turn(self) -> None:
        self.refresh()
        self.trust.begin_doubt()

    def after_turns(self) -> None:
        """No turn is running. What a broken file hides stays in doubt until it can be read."""
        self.refresh(thorough=True)
        if not self.faults:
            self.trust.end_doubt()
            self.trust.forget_all_but(set(self._found))

    def approve(self, name: str) -> None:
        """Take what `proposals` shows for it."""
        if name == SETTINGS:
            self.trust.approve_settings(self._written)
        else:
            self.trust.approve(name, self._versions[name])
            self._running.pop(name, None)
            self._channels.newcomers.add(name)
        self.reread()

    def restart(self, name: str) -> None:
        self._running.pop(name, None)
        self._apply()

    def _stamp(self) -> Stamp:
        home = self._config.home
        paths = [*map(str, (home.settings, home.env, home.personas, home.workflows)), *self._scripts]
        stamp: Stamp = {}
        for folder in folders.subfolders(home.channels):
            stamp[str(folder)] = None  # Its own times move with every file that its bridge writes.
            paths += [f"{folder}/{folders.MANIFEST}", *code.files(folder)]
        return stamp | stamp_of(paths)

    def _read(self) -> None:
        config = self._config
        self.faults = []
        try:
            self._saved = read_env_file(config.home)
        except Problem as problem:
            self.faults.append(str(problem))
        try:
            self._written = self._checked(read_settings(config.home))
        except Problem as problem:
            self.faults.append(str(problem))
        self._allowed = self.trust.judge_settings(self._written)
        config.adopt(self._allowed, self._saved)
        self._found = {
            name: self._as_chosen(folder)
            for name, folder in folders.discover(config.home, config.env).items()
        }
        self._homemade = [folder for folder in self._found.values() if not folder.is_bundled]
        self._versions = {name: version_of(folder, self._saved) for name, folder in self._found.items()}
        scripts: list[Path | None] = [own_script(folder) for folder in self._found.values()]
        self._scripts = [str(script) for script in scripts if script]
        self._channels.keep_private(self._found.values())
        self.trust.forget_all_but(set(self._found))

    def _checked(self, settings: Settings) -> Settings:
        if settings.agent and settings.agent != self._written.agent:
            from tieline.agents import presets

            try:
                presets.resolve(settings.agent)
            except Problem as problem:
                raise Problem(f"{self._config.home.settings}: agent: {problem}") from None
        return settings

    def _as_chosen(self, folder: Folder) -> Folder:
        chosen = self._config.options.channels
        if chosen is None or folder.name in chosen:
            return folder
        return replace(folder, state="disabled", detail="Not in --channels.")

    def _apply(self) -> None:
        self.proposals = {}
        if self._allowed != self._written:
            self.proposals[SETTINGS] = proposal.for_settings(self._written, self._allowed)
        wanted = {name: self._wanted(folder) for name, folder in self._found.items()}
        for name in self._channels.bridges.keys() - wanted.keys():
            self._running.pop(name, None)
            self._channels.remove(name)
        for name, folder in wanted.items():
            current, version = self._channels.bridges.get(name), self._versions[name]
            if folder and not (current and current.folder == folder and self._running.get(name) == version):
                self._running[name] = version
                self._channels.install(folder)

    def _wanted(self, folder: Folder) -> Folder | None:
        """What should stand under this name, or None to leave the approved version there."""
        name, version = folder.name, self._versions[folder.name]
        standing = self.trust.judge(name, version)
        if not standing.is_held or folder.state == "disabled":
            return folder
        current, running = self._channels.bridges.get(name), self._running.get(name)
        can_launch_again = running and running.code == version.code and standing.covers(running)
        stays = current and current.is_supervised and (current.pid or can_launch_again)
        if folder.state == "starting" or (stays and folder.state != "invalid"):
            self.proposals[name] = proposal.for_channel(
                folder, version, standing, self._found.values(), self._saved
            )
        if stays:
            return None
        return replace(folder, state="unapproved") if folder.state == "starting" else folder

    def held_fault(self, name: str) -> str:
        """What is wrong with a folder whose earlier version is still running."""
        folder = self._found[name]
        return (
            folder.detail if folder.state == "invalid" and self._channels.bridges[name].is_supervised else ""
        )
