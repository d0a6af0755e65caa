"""A launchd agent."""

import os
import plistlib
import time
from pathlib import Path

from tieline import logs
from tieline.home import Home
from tieline.service.manager import Job, Manager, run

_EXIT_SECONDS = 20


class Launchd(Manager):
    signature = b"<string>-P</string>\n\t\t<string>-m</string>\n\t\t<string>tieline</string>"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._label, self._domain = f"local.{self.name}", f"gui/{os.getuid()}"
        self._target = f"{self._domain}/{self._label}"
        self._log = home.logs / "service.log"
        self.file = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"

    def describe(self, job: Job) -> str:
        return plistlib.dumps(
            {
                "Label": self._label,
                "ProgramArguments": list(job.command),
                "WorkingDirectory": str(job.cwd),
                "EnvironmentVariables": dict(job.env),
                "RunAtLoad": True,
                "KeepAlive": True,
                "ExitTimeOut": _EXIT_SECONDS,
                "ProcessType": "Interactive",  # Or launchd throttles the agent's builds and tests.
                "StandardOutPath": str(self._log),
                "StandardErrorPath": str(self._log),
            }
        ).decode()

    def check_available(self) -> None:
        run("launchctl", "print", self._domain)

    def start(self) -> None:
        self.home.create()
        # launchd rotates nothing, and gateway.log has the history.
        if logs.is_own_log(self._log) or not os.path.lexists(self._log):
            self._log.touch(mode=0o600)
            self._log.write_text(logs.format_header())
        run("launchctl", "enable", self._target)
        run("launchctl", "bootstrap", self._domain, str(self.file))

    def stop(self) -> None:
        """`bootout` may return before the job is gone, and until then `bootstrap` fails."""
        run("launchctl", "bootout", self._target, check=False)
        deadline = time.monotonic() + _EXIT_SECONDS
        while not run("launchctl", "print", self._target, check=False).returncode:
            if time.monotonic() > deadline:
                return
            time.sleep(0.1)

    def uninstall(self) -> None:
        self.stop()
        self.file.unlink()

    def logs_command(self, lines: int, follow: bool) -> list[str]:
        return ["tail", "-n", str(lines), *(["-F"] if follow else []), str(self._log)]
