"""Which version of each channel, and of the settings, the owner stands behind.

A change counts as the owner's own unless a turn may have made it. That a turn has begun is on disk
before its agent has the prompt, and stays there until the files have been read after the turn's end.
So neither a quick turn nor `kill -9` passes an agent's change off as the owner's. Once held, a channel
stays held through later changes, until it is approved or is as it was.
"""

import hashlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, json
from msgspec.structs import replace

from tieline.channels import code
from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.channels.widening import without_widening
from tieline.settings import Settings
from tieline.store.database import Database
from tieline.store.facts import Facts

SETTINGS = "tieline.toml"
"""Stands where a channel's name would."""


class Version(NamedTuple):
    """A digest of each part. Bundled code and exported variables are beyond a turn's reach, and left out."""

    manifest: str = ""
    code: str = ""
    variables: str = ""


def version_of(folder: Folder, saved: Mapping[str, str]) -> Version:
    """`saved` is what `.env` holds."""
    named = folders.variables_of(folder.manifest)
    given = sorted(
        item for item in saved.items() if item[0] in named or folders.BASIC_VARIABLE.fullmatch(item[0])
    )
    variables = digest(given) if given else ""
    if folder.is_bundled:
        return Version(variables=variables)
    if folder.state == "invalid":
        manifest = code.digest([str(folder.path / folders.MANIFEST)])
    else:
        manifest = digest(folder.manifest)
    return Version(manifest, code.digest(code.files(folder.path, own_script(folder))), variables)


def own_script(folder: Folder) -> Path | None:
    return None if folder.is_bundled or folder.manifest.extends else folder.script


def digest(value: object) -> str:
    return hashlib.sha256(json.encode(value)).hexdigest()


class Standing(Struct, frozen=True):
    approved: Version = Version()
    approved_at: float = 0
    is_held: bool = False
    dependencies_changed: bool = False
    is_removed: bool = False
    """Its directory was removed during a turn. A directory that takes its name is held."""

    def covers(self, version: Version) -> bool:
        return version == self.approved and not self.dependencies_changed


class Trust:
    def __init__(self, db: Database) -> None:
        self._saved = Facts(db, "trust", Standing)
        self._saved_settings = Facts(db, "trusted settings", Settings)
        self._saved_turns = Facts(db, "trust in doubt", float)
        self._standings = self._saved.all()
        self.doubt_since = self._saved_turns.get("since")
        """When the first turn began whose changes may not all have been seen."""

    def begin_doubt(self) -> None:
        if self.doubt_since is None:
            self.doubt_since = time.time()
            self._saved_turns.put("since", self.doubt_since)

    def end_doubt(self) -> None:
        if self.doubt_since is not None:
            self.doubt_since = None
            self._saved_turns.remove("since")

    @property
    def has_objections(self) -> bool:
        return any(each.is_held or each.dependencies_changed for each in self._standings.values())

    def standing(self, name: str) -> Standing:
        return self._standings.get(name) or Standing()

    def judge(self, name: str, version: Version) -> Standing:
        standing = self.standing(name)
        if standing.covers(version):
            return self._save(name, replace(standing, is_held=False, is_removed=False))
        if standing.is_held or standing.is_removed or self.doubt_since is not None:
            return self._save(name, replace(standing, is_held=True, is_removed=False))
        return self._save(name, Standing(version))

    def inspect_dependencies(self, folder: Folder) -> None:
        if self.doubt_since is None:
            return
        standing = self.standing(folder.name)
        if code.dependencies_changed(folder.path, max(self.doubt_since, standing.approved_at)):
            self._save(folder.name, replace(standing, dependencies_changed=True))

    def judge_settings(self, written: Settings) -> Settings:
        """The settings to go by."""
        before = self._saved_settings.get(SETTINGS) or Settings()
        is_doubted = self.standing(SETTINGS).is_held or self.doubt_since is not None
        allowed = without_widening(written, before) if is_doubted else written
        if allowed != before:
            self._saved_settings.put(SETTINGS, allowed)
        self._save(SETTINGS, Standing(is_held=allowed != written))
        return allowed

    def approve(self, name: str, version: Version) -> None:
        self._save(name, Standing(version, approved_at=time.time()))

    def approve_settings(self, written: Settings) -> None:
        self._saved_settings.put(SETTINGS, written)

    def forget_all_but(self, names: set[str]) -> None:
        """Revoke the approval of each channel that is not in `names`, once no turn can restore it."""
        for name in self._standings.keys() - names - {SETTINGS}:
            if self.doubt_since is not None:
                self._save(name, replace(self._standings[name], is_removed=True))
            elif self._standings[name].is_removed:
                self._save(name, Standing(is_removed=True))
            else:
                del self._standings[name]
                self._saved.remove(name)

    def _save(self, name: str, standing: Standing) -> Standing:
        if standing != self.standing(name):
            self._standings[name] = standing
            self._saved.put(name, standing)
        return standing
