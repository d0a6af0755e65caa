"""Whether a bridge's Python has the modules that it imports, and how to install them."""

import shlex
import sys
from collections.abc import Iterable
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple


class Python(NamedTuple):
    folder: Path
    """The channel's, which may hold a `.venv`."""
    cwd: Path

    @property
    def program(self) -> str:
        own = self.folder / ".venv/bin/python"
        return str(own) if own.exists() else sys.executable

    def lacks(self, modules: Iterable[str]) -> list[str]:
        """Looks for top-level packages only, since finding a submodule would import its parent."""
        if not (names := [name.partition(".")[0] for name in modules]):
            return []
        invalidate_caches()
        is_ours = self.program == sys.executable
        own = [str(path) for path in (self.cwd, *self.folder.glob(".venv/lib/python*/site-packages"))]
        return [
            name
            for name in names
            if not (name in sys.stdlib_module_names or PathFinder.find_spec(name, own))
            and not (is_ours and (name in sys.modules or find_spec(name)))
        ]

    def install_command(self, packages: Iterable[str]) -> str:
        if self.lacks(["pip"]):  # As in an environment that uv made.
            return shlex.join(["uv", "pip", "install", "--python", self.program, *packages])
        return shlex.join([self.program, "-m", "pip", "install", *packages])
