"""What systemd and launchd have in common."""

import hashlib
import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tieline.errors import Problem
from tieline.home import Home


class Job(NamedTuple):
    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str]


class Manager(ABC):
    file: Path
    signature: bytes
    """Occurs in each `file` that tieline has written."""

    def __init__(self, home: Home) -> None:
        self.home = home
        is_usual = home.root == Home("~/.tieline").root
        self.name = "tieline" if is_usual else f"tieline-{hashlib.sha256(bytes(home.root)).hexdigest()[:8]}"

    def check_ownership(self) -> None:
        """Raise Problem if `file` exists and tieline did not write it."""
        try:
            is_foreign = self.file.exists() and self.signature not in self.file.read_bytes()
        except OSError as error:
            raise Problem(f"{self.file} cannot be read: {error.strerror}.") from None
        if is_foreign:
            raise Problem(
                f"{self.file} was not written by `tieline service install`, so it is left unchanged. "
                "Stop that service and move the file away first."
            )

    @abstractmethod
    def describe(self, job: Job) -> str:
        """The text of `file`."""

    @abstractmethod
    def check_available(self) -> None: ...

    @abstractmethod
    def start(self) -> None:
        """Now, and at every login."""

    @abstractmethod
    def stop(self) -> None:
        """Harmless if it is not running."""

    @abstractmethod
    def uninstall(self) -> None: ...

    @abstractmethod
    def logs_command(self, lines: int, follow: bool) -> list[str]: ...

    def advice(self) -> str:
        return ""


def run(*command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        raise Problem(f"Cannot run {command[0]}: {error.strerror}.") from None
    if check and result.returncode:
        raise Problem(f"`{shlex.join(command)}` failed: {(result.stderr or result.stdout).strip()}")
    return result


def check_printable(job: Job) -> None:
    """Neither kind of file has a way to write every character."""
    for text in (*job.command, os.fspath(job.cwd), *job.env.values()):
        if any(character < " " or "\ud800" <= character <= "\udfff" for character in text):
            raise Problem(f"A service cannot use {text!r}: it holds a control character or is not UTF-8.")
