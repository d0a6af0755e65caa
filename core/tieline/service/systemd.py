"""A systemd user unit."""

import os
from pathlib import Path

from tieline.errors import Problem
from tieline.home import Home
from tieline.service.manager import Job, Manager, run

# The colon turns off $ in the command. The slash keeps a folder's last space or backslash.
# KillMode=mixed signals the gateway alone, which ends its bridges last so that sends are confirmed.
_UNIT = """\
# Written by `tieline service install`, which replaces it. Use `systemctl --user edit` for your own lines.
[Unit]
Description=tieline gateway
StartLimitIntervalSec=0

[Service]
ExecStart=:{command}
WorkingDirectory={cwd}/
Environment={env}
Restart=always
RestartSec=5
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    signature = b"# Written by `tieline service install`"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._unit = f"{self.name}.service"
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.file = config / "systemd/user" / self._unit

    def describe(self, job: Job) -> str:
        if set(job.command[0]) & set("\"'\\"):
            raise Problem(f"systemd runs no program with a quote or backslash in its path: {job.command[0]}")
        return _UNIT.format(
            command=" ".join(map(_quoted, job.command)),
            cwd=str(job.cwd).replace("%", "%%").removesuffix("/"),
            env=" ".join(_quoted(f"{name}={value}") for name, value in job.env.items()),
        )

    def check_available(self) -> None:
        try:
            _systemctl("daemon-reload")
        except Problem as problem:
            raise Problem(
                f"{problem}\nThere is no systemd for this user here. Log in directly, not by su or sudo. "
                "In a container, let the container run `tieline run`."
            ) from None

    def start(self) -> None:
        _systemctl("daemon-reload")
        _systemctl("enable", "--now", self._unit)

    def stop(self) -> None:
        run("systemctl", "--user", "stop", self._unit, check=False)

    def uninstall(self) -> None:
        _systemctl("disable", "--now", self._unit)
        self.file.unlink()
        _systemctl("daemon-reload")

    def logs_command(self, lines: int, follow: bool) -> list[str]:
        following = ["--follow"] if follow else []
        return ["journalctl", f"--user-unit={self._unit}", "--no-pager", "-ocat", f"-n{lines}", *following]

    def advice(self) -> str:
        try:
            lingers = run("loginctl", "show-user", str(os.getuid()), "--property=Linger").stdout
        except Problem:
            lingers = ""
        advice = (
            "It stops when you log out. To keep it running, and start it at boot: `loginctl enable-linger`."
        )
        return "" if "=yes" in lingers else advice


def _systemctl(*arguments: str) -> None:
    run("systemctl", "--user", *arguments)


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
