"""What a project may do here. It is decided by this home's settings, and by nothing in a letter."""

from tieline.personas import Personas, tidy_name
from tieline.projects.letters import SCRIPT, Call, Card
from tieline.settings import ProjectSettings
from tieline.store.inbox import Authority
from tieline.userfiles import split_ids


class Refusal(Exception):
    """Its text goes to the other home."""


def card_of(grant: ProjectSettings, personas: Personas) -> Card:
    names = [tidy_name(name) for name in split_ids(grant.personas)]
    return Card(
        authority=grant.authority,
        personas=[name for name in personas.names() if name in names],
        rooms=[f"#{room.removeprefix('#').lower()}" for room in split_ids(grant.rooms)],
        read=[address.lower() for address in split_ids(grant.read)],
    )


def authority_of(grant: ProjectSettings, letter: Call) -> Authority:
    """Where a project has the owner's authority, its agents still do not."""
    return "agent" if grant.authority == "owner" and letter.writer != SCRIPT else grant.authority


def insist(wanted: str, granted: list[str], key: str) -> None:
    """What does not exist is refused in the same words as what is not granted."""
    if wanted not in granted:
        raise Refusal(f"`{wanted[:80]}` is not among the `{key}` that its tieline.toml grants to your home.")
