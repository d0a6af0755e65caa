"""What can be told about the agent and its folder without starting it."""

from collections.abc import Iterator
from pathlib import Path

from tieline.agents import presets
from tieline.errors import Problem
from tieline.home import Home
from tieline.settings import Config


def obstacles(config: Config, *, check_cwd: bool = True) -> Iterator[str]:
    """Each of these would fail the next message."""
    if check_cwd and not config.cwd.is_dir():
        yield f"The agent's folder {config.cwd} does not exist. Make it, or choose one with `tieline setup`."
    if not config.settings.agent:
        return
    try:
        agent = presets.resolve(config.settings.agent)
    except Problem as problem:
        yield str(problem)
        return
    if "/" not in agent.command[0] and not presets.locate(config.home, agent.command[0], config.env):
        yield agent.not_installed("run `tieline setup`")


def exposure(home: Home, folder: Path) -> str | None:
    if not home.root.is_relative_to(folder):
        return None
    return (
        f"The agent's folder {folder} holds tieline's home, so the agent could come upon the tokens in "
        ".env. Choose a project's folder with `tieline setup`."
    )
