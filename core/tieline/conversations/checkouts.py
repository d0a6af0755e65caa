"""What conversations need to know of git."""

from collections.abc import Mapping
from pathlib import Path

from tieline.errors import Problem
from tieline.programs import output_of


def checkout_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


async def branch_of(folder: Path, env: Mapping[str, str]) -> str | None:
    if checkout_of(folder) is None:
        return None
    try:
        return await output_of(["git", "branch", "--show-current"], cwd=folder, env=env)
    except Problem:
        return None


async def add_worktree(folder: Path, parent: Path, name: str, env: Mapping[str, str]) -> Path:
    """Return the place in a new worktree, on the new branch `tieline/NAME`, that matches `folder`."""
    if (checkout := checkout_of(folder)) is None:
        raise Problem("This folder is not in a git checkout, so it can have no worktree.")
    worktree = parent / f"{checkout.name}-{name}"
    await output_of(["git", "worktree", "add", "-b", f"tieline/{name}", str(worktree)], cwd=checkout, env=env)
    inside = worktree / folder.relative_to(checkout)
    return inside if inside.is_dir() else worktree
