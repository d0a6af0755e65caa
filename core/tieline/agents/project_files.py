"""Finds the project files that an agent would load without asking: hooks, allow rules, plugins, servers."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tieline.agents.traits import Agent


def find_project_files(
    agent: Agent, cwd: Path, env: Mapping[str, str], is_trusted: Callable[[str], object]
) -> list[Path]:
    """Return the `agent.project_files` that exist in `cwd` or an ancestor, nearest first.

    The search passes the repository root, as Claude's does for `.mcp.json` and Qwen's for `.env`.
    It skips `env["HOME"]`, where the same names are the user's own configuration, and trusted directories.
    """
    if not agent.project_files:
        return []
    user_home, real_cwd = os.path.realpath(env.get("HOME") or Path.home()), Path(os.path.realpath(cwd))
    directories = dict.fromkeys(map(os.path.realpath, [cwd, *cwd.parents, *real_cwd.parents]))
    return [
        Path(directory, name)
        for directory in directories
        if directory != user_home
        for name in agent.project_files
        if os.path.lexists(Path(directory, name)) and not is_trusted(directory)
    ]
