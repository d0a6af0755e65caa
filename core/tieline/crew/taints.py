"""Records changes that a turn may have made and that cannot be reviewed yet.

A definition that is invalid or missing has no settings to show, and an inherited file may have no persona
that uses its values. The record keeps a later edit by the owner from applying such a change unreviewed.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tieline.channels.trust import digest
from tieline.stamps import stamp_of
from tieline.store.database import Database
from tieline.store.facts import Facts

_MISSING = ""


class _FileState(NamedTuple):
    fingerprint: str
    is_tainted: bool


class _StateTable:
    """A `facts` topic, cached in memory."""

    def __init__(self, db: Database, topic: str) -> None:
        self._facts = Facts(db, topic, _FileState)
        self.states = self._facts.all()

    def is_tainted(self, key: str) -> bool:
        return key in self.states and self.states[key].is_tainted

    def set_state(self, key: str, state: _FileState | None) -> None:
        if state == self.states.get(key):
            return
        if state is None:
            del self.states[key]
            self._facts.remove(key)
        else:
            self.states[key] = state
            self._facts.put(key, state)


class DefinitionTaints(_StateTable):
    """By `Vetting` key: the personas and workflows that are invalid, or were removed during a turn."""

    def __init__(self, db: Database, is_suspect: Callable[[], bool]) -> None:
        super().__init__(db, "unreadable definitions")
        self._is_suspect = is_suspect

    def record_invalid(self, key: str, paths: Iterable[Path], *, was_held: bool) -> None:
        fingerprint, previous = _hash_files(paths), self.states.get(key)
        if previous is None or previous.fingerprint != fingerprint:
            is_tainted = was_held or self.is_tainted(key) or self._is_suspect()
            self.set_state(key, _FileState(fingerprint, is_tainted))

    def record_missing(self, key: str) -> None:
        if self.states.get(key) != (tainted := _FileState(_MISSING, True)):
            self.set_state(key, tainted if self._is_suspect() else None)


class InheritanceTaints(_StateTable):
    """By path: the last accepted grants of each `PERSONA.md`, and whether a turn has changed them since."""

    def __init__(self, db: Database, is_suspect: Callable[[], bool]) -> None:
        super().__init__(db, "inherited grants")
        self._is_suspect = is_suspect
        self._fingerprints: dict[str, str] = {}

    def record_grants(self, grants: Mapping[Path, object]) -> None:
        """`grants` has each file's settings that can widen a persona. None stands for an invalid file."""
        self._fingerprints = {
            _get_path_key(path): _hash_files([path]) if values is None else digest(values)
            for path, values in grants.items()
            if values != {}
        }
        for key in self.states.keys() - self._fingerprints.keys():
            self.set_state(key, None)
        for key, fingerprint in self._fingerprints.items():
            accepted = self.states[key].fingerprint if key in self.states else _MISSING
            is_tainted = fingerprint != accepted and (self.is_tainted(key) or self._is_suspect())
            self.set_state(key, _FileState(accepted if is_tainted else fingerprint, is_tainted))

    def is_any_tainted(self, paths: Iterable[Path]) -> bool:
        return any(self.is_tainted(_get_path_key(path)) for path in paths)

    def accept_files(self, paths: Iterable[Path]) -> None:
        for key in self._fingerprints.keys() & map(_get_path_key, paths):
            self.set_state(key, _FileState(self._fingerprints[key], False))


def _get_path_key(path: Path) -> str:
    """A digest, because a path may not be valid UTF-8."""
    return hashlib.sha256(os.fsencode(path)).hexdigest()


def _hash_files(paths: Iterable[Path]) -> str:
    """Hash `stat` results, because an invalid file may be unreadable or of any size."""
    return digest(list(stamp_of(map(str, paths)).values()))
