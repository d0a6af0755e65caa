"""Programs and packages for the real tests, installed once under the repository's .cache/."""

import fcntl
import shutil
import subprocess

from tests.real.install import CACHE


def install_once(name, command, env=None):
    """Run `command` in a folder of the cache, once, however many test processes want it."""
    folder = CACHE / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            subprocess.run(command, cwd=folder, env=env, check=True, stdin=subprocess.DEVNULL)
            (folder / ".done").touch()
    return folder


def conda_bin(*packages):
    """The folder with the programs of conda-forge's packages, each given as NAME=VERSION."""
    name = f"conda/{'+'.join(packages).replace('=', '-')}"
    prefix = CACHE / name / "env"
    assert prefix.exists() or shutil.which("micromamba"), f"Installing {packages[0]} needs micromamba."
    install_once(name, ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages])
    return prefix / "bin"
