"""The gateway's processes, as Linux's process table shows them. Only descendants of ours are signalled."""

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path

from tests.support.gateway import TIELINE

_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 5  # The gateway's undertaker gives one, and the machine may be busy.


def _children():
    """The children of each process, and whether each still runs."""
    children = defaultdict(dict)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:2]
            children[int(parent)][int(pid)] = state != b"Z"
    return children


def _command(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").strip()
    return ""


class Family:
    """Whatever outlives its parent becomes a child of this process, so each run needs a process to itself."""

    def __init__(self, root, arguments, env):
        if ctypes.CDLL(None, use_errno=True).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "cannot adopt orphans")
        self.log = root / "gateway.log"
        self.orphans = []
        self._arguments, self._options = arguments, {"cwd": root / "work", "env": env}
        self._core = None
        self._started = set()
        self._strays = {}  # When each was first seen.
        self._starting = threading.Lock()

    def start(self):
        with self.log.open("ab") as log:
            self._core = self._launch("run", *self._arguments, stdout=log, stderr=log)

    def stop(self):
        self._core.terminate()
        self._core.wait()

    def has_ended(self):
        return self._core.poll() is not None

    def run(self, *arguments):
        """A script's command. Returns its stdout and stderr."""
        with self._launch(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
            return command.communicate()

    def kill(self, roles, bridge):
        """Return the roles of those who were there to be killed."""
        signs = {"bridge": "bridge.py", "agent": "chaos/agent.py"}
        victims = [("core", self._core.pid)] if "core" in roles else []
        for pid, is_alive in _children()[self._core.pid].items():
            role = next((role for role, sign in signs.items() if sign in _command(pid)), None)
            if is_alive and role in roles and (role == "agent" or self._channel_of(pid) == bridge):
                victims.append((role, pid))
        for _, pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if "core" in roles:
            self._core.wait()
        return sorted({role for role, _ in victims})

    def sweep(self):
        """Note and end each stray whose time is up. Return whether any is left."""
        with self._starting:
            self._started = {each for each in self._started if each.returncode is None}
            ours = {each.pid for each in self._started}
            strays = {pid: alive for pid, alive in _children()[os.getpid()].items() if pid not in ours}
        now = time.monotonic()
        self._strays = {pid: self._strays.get(pid, now) for pid in strays}
        for pid, is_alive in strays.items():
            if is_alive and now - self._strays[pid] < _GRACE_SECONDS:
                continue
            if is_alive:
                self.orphans.append(_command(pid))
                os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
        return bool(strays)

    def bury(self):
        """The last kill, after which nothing may be left."""
        if self._core:
            self._core.kill()
            self._core.wait()
        while self.sweep():
            time.sleep(0.2)

    def _launch(self, *arguments, **options):
        with self._starting:
            process = subprocess.Popen(
                [TIELINE, *arguments], stdin=subprocess.DEVNULL, **self._options | options
            )
            self._started.add(process)
        return process

    @staticmethod
    def _channel_of(pid):
        with contextlib.suppress(OSError):
            return Path(f"/proc/{pid}/cwd").readlink().name
        return None
