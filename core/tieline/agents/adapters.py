"""The ACP adapters that Claude Code and Codex need, installed under the home."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import msgspec

from tieline.agents.presets import PRESETS, adapters_folder, locate, strip_version
from tieline.errors import Problem
from tieline.home import Home


def missing(home: Home) -> list[str]:
    """The presets that are installed but for their adapter."""
    return [
        agent.name
        for agent in PRESETS.values()
        if agent.adapts and shutil.which(agent.adapts) and not locate(home, agent.command[0])
    ]


def install(home: Home, name: str) -> None:
    """Install the pinned ACP adapter of `claude` or `codex` under the home. Blocks."""
    from tieline.render import fence

    folder, package = adapters_folder(home), PRESETS[name].package
    if not (npm := shutil.which("npm")):
        raise Problem(f"The adapter for {name} is installed by npm, which is missing. Install Node.js first.")
    home.create()
    _claim_directory(folder)
    command = [npm, "install", "--prefix", ".", "--save-exact", "--no-audit", "--no-fund", package]
    result = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise Problem(f"npm could not install `{package}`:\n\n{fence(result.stderr[-1500:].strip())}")


class _PackageJson(msgspec.Struct, forbid_unknown_fields=True):
    dependencies: dict[str, str] = {}


def _claim_directory(directory: Path) -> None:
    """Raise Problem if `directory` is another project's: npm would edit it, and prune its `node_modules`."""
    directory.mkdir(exist_ok=True)
    manifest = directory / "package.json"
    if not any(directory.iterdir()):
        manifest.write_text("{}\n")
    adapter_packages = {strip_version(agent.package) for agent in PRESETS.values() if agent.adapts}
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if adapter_packages.issuperset(
            msgspec.json.decode(manifest.read_bytes(), type=_PackageJson).dependencies
        ):
            return
    raise Problem(f"{directory} holds files that tieline did not install. Move it away, and try again.")
