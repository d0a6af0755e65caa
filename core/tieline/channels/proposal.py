"""A held change, as the owner is shown it."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.channels.trust import SETTINGS, Standing, Version, digest
from tieline.channels.widening import differences
from tieline.settings import Settings


class Proposal(NamedTuple):
    name: str
    headline: str
    facts: list[str]
    """Lines of plain text, which an agent may have written."""
    seal: str
    """Binds an approval to exactly what was shown."""

    @property
    def summary(self) -> str:
        return f"{self.headline} {'; '.join(self.facts)}."

    @property
    def command(self) -> str:
        return f"tieline channels approve {self.name}"


def for_settings(written: Settings, allowed: Settings) -> Proposal:
    facts = list(differences(written, allowed))
    headline = f"{SETTINGS} was changed while an agent was at work."
    return Proposal(SETTINGS, headline, facts, digest(facts))


def for_channel(
    folder: Folder, version: Version, standing: Standing, others: Iterable[Folder], saved: Iterable[str]
) -> Proposal:
    """`saved` is the names in `.env`, where a proxy could be set for every bridge."""
    users = {
        name: other.name
        for other in others
        if other.name != folder.name
        for name in folders.variables_of(other.manifest)
    }
    variables = [
        _shown(name) + (f" (also {users[name]}'s)" if name in users else "")
        for name in folders.variables_of(folder.manifest)
        if name in folder.variables
    ]
    variables += filter(folders.BASIC_VARIABLE.fullmatch, saved)
    facts = [
        f"Command: {' '.join(map(_shown, folder.manifest.command))}",
        f"Folder: {folder.cwd}",
        f"Variables: {', '.join(variables) or 'none'}",
        f"Owner: {', '.join(map(_shown, folder.owners)) or 'nobody'}",
    ]
    is_new = standing.approved == Version()
    if not is_new:
        parts = [
            part
            for part, new, old in zip(Version._fields, version, standing.approved, strict=True)
            if new != old
        ]
        facts.append(f"Changed: {', '.join(parts + ['dependencies'] * standing.dependencies_changed)}")
    if folder.state != "starting":
        facts.append(f"It would stop: {folder.detail}")
    headline = f"The channel {folder.name} was {'added' if is_new else 'changed'} while an agent was at work."
    return Proposal(folder.name, headline, facts, digest(version))


def _shown(word: str) -> str:
    """Quoted where it could pass for several words or lines, or hide a character."""
    return word if word.isprintable() and word and " " not in word else json.dumps(word)
