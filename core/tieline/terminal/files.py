"""Keeping the files that an agent sends."""

import itertools
import shutil
from pathlib import Path


def keep(source: Path, folder: Path) -> Path:
    """Copy `source` into `folder`, under a name that is still free."""
    folder.mkdir(exist_ok=True)
    stem, dot, suffixes = source.name.partition(".")
    names = itertools.chain([source.name], (f"{stem}-{n}{dot}{suffixes}" for n in itertools.count(2)))
    with source.open("rb") as original:
        while True:
            target = folder / next(names)
            try:
                with target.open("xb") as copy:
                    shutil.copyfileobj(original, copy)
            except FileExistsError:
                continue
            return target
