"""Where things live in a gateway's home."""

import os
import stat
from pathlib import Path

from tieline.errors import Problem

_LONGEST_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS and 108 on Linux.
_DEDICATED_ENTRIES = {"tieline.toml", ".env", "channels", "personas", "workflows", "skills", "lost+found"}


class Home:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(root or os.environ.get("TIELINE_HOME") or "~/.tieline").expanduser().resolve()
        self.settings = self.root / "tieline.toml"
        self.env = self.root / ".env"
        self.state = self.root / "state.db"
        self.lock = self.root / "lock"
        self.channels = self.root / "channels"
        self.personas = self.root / "personas"
        self.workflows = self.root / "workflows"
        self.data = self.root / "data"
        self.downloads = self.root / "downloads"
        self.uploads = self.root / "uploads"
        self.workspaces = self.root / "workspaces"
        self.logs = self.root / "logs"

    def create(self) -> None:
        """Make the home private or, if other programs may depend on its mode, each directory made in it."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            directories = [self.channels, self.logs]
            if (mode := self.root.stat().st_mode & 0o777) & 0o077:
                if self._is_dedicated():
                    self.root.chmod(0o700)
                elif mode & stat.S_IWOTH:
                    raise Problem(
                        f"Cannot use {self.root} as the home: any user can write to it (mode {mode:o}). "
                        "Set its mode to 700, or choose another with --home."
                    )
                else:
                    directories += [self.workspaces, self.root / "received"]
            for folder in directories:
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise Problem(
                f"Cannot use {self.root} as the home: {error.strerror}. Choose one with --home."
            ) from None

    def _is_dedicated(self) -> bool:
        """Whether the directory is for tieline alone. Entries such as `logs` may be another program's."""
        return self.root.name == ".tieline" or _DEDICATED_ENTRIES.issuperset(os.listdir(self.root))

    @property
    def worktrees(self) -> Path:
        return self.root.with_name(f"{self.root.name}-worktrees")

    @property
    def socket(self) -> Path:
        inside = self.root / "gateway.sock"
        if len(os.fsencode(inside)) <= _LONGEST_SOCKET_PATH:
            return inside
        shortcuts = Path(f"/tmp/tieline-{os.getuid()}")
        shortcuts.mkdir(mode=0o700, exist_ok=True)
        info = shortcuts.lstat()
        if info.st_uid != os.getuid() or info.st_mode & 0o077:
            raise Problem(f"{shortcuts} is not private to you. Remove it, or use a home with a shorter path.")
        self.create()
        root = self.root.stat()
        return shortcuts / f"{root.st_dev}-{root.st_ino}.sock"
