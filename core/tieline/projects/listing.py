"""`[projects]` in `tieline.toml`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from tieline.addresses import CHANNEL_NAME, Place
from tieline.errors import Problem
from tieline.home import Home
from tieline.settings import ProjectSettings, read_settings
from tieline.userfiles import split_ids

NOT_YOUR_HOME = "An agent reaches another project through its own home, as @PROJECT/PERSONA."


def end_at(at: str, home: Home) -> Place | Path:
    """`CHANNEL:CHAT`, or the path of a home on this machine."""
    if re.match(f"{CHANNEL_NAME}:", at := at.strip()):
        return Place.parse(at)
    return (home.root / os.path.expanduser(at)).resolve()


def lists(home: Home, other: Path) -> bool:
    return any(end_at(project.at, home) == other for project in read_settings(home).projects.values())


def check(projects: Mapping[str, ProjectSettings], home: Home) -> None:
    names: dict[Place | Path, str] = {}
    for name, project in projects.items():
        try:
            if (other := names.setdefault(_checked(name, project, home), name)) != name:
                raise Problem(f"at: `{other}` is there too, so its letters could be either's.")
        except Problem as problem:
            raise Problem(f"{home.settings}: [projects.{name}]: {problem}") from None


def _checked(name: str, project: ProjectSettings, home: Home) -> Place | Path:
    if not re.fullmatch(CHANNEL_NAME, name) or len(name) > 64:
        raise Problem("a name has up to 64 lower-case letters, digits and hyphens.")
    if not project.at.strip() or "\0" in project.at:
        raise Problem("at: required. Give the path of its home, or CHANNEL:CHAT.")
    if (end := end_at(project.at, home)) == home.root:
        raise Problem("at: that is this home itself.")
    if isinstance(end, Place) and end.thread:
        raise Problem("at: give CHANNEL:CHAT, with no thread.")
    if bare := [each for each in split_ids(project.read) if not each.startswith(("@", "#"))]:
        raise Problem(f"read: write `@{bare[0]}` for a persona, or `#{bare[0]}` for a room.")
    names = split_ids(project.personas) + split_ids(project.rooms) + split_ids(project.read)
    if odd := [each for each in names if not re.fullmatch(r"[@#]?[\w.-]{1,64}", each)]:
        raise Problem(f"`{odd[0]}` is not the name of a persona or a room here. List each by its name.")
    return end
