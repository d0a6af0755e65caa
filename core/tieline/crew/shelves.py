"""Where a crew's files lie: in the home, and in the `.tieline` folder of each trusted project."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tieline.errors import Problem

NAME = re.compile(r"\w[\w-]{0,63}")


class Shelf(NamedTuple):
    root: Path
    """Holds `personas`, `workflows` and `skills`."""
    project: Path | None = None


def file_in(folder: Path, name: str) -> Path | None:
    """The file of that name, in whatever case it was typed."""
    return next((path for path in _entries(folder) if path.name.lower() == name.lower()), None)


def folders_in(folder: Path) -> Iterator[Path]:
    return filter(os.path.isdir, list_children(folder))


def list_children(directory: Path) -> list[Path]:
    """The entries that are not hidden. One that is a dangling link may become a directory later."""
    return [child for child in _entries(directory) if child.name[0] != "." and child.name.isprintable()]


def definitions_in(folder: Path, name: str) -> Iterator[Path]:
    """The file `name` of each subfolder that has one."""
    return filter(None, (file_in(child, name) for child in folders_in(folder)))


def name_of(path: Path) -> str:
    return path.parent.name.lower()


def check_name(path: Path, declared: str | None) -> None:
    if not NAME.fullmatch(name_of(path)):
        raise Problem(f"{path.parent}: a name has up to 64 letters, digits and hyphens. Rename the folder.")
    if declared and declared.lower() != name_of(path):
        raise Problem(f"{path}: `name` is {declared}, but its folder gives the name. Make them the same.")


def the_one(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise Problem(f"{paths[0]} and {paths[1]} have the same name. Rename one of the folders.")
    return paths[0]


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []
