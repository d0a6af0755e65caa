"""Terminal windows on the home of a `tests.support.gateway.Gateway`."""

import subprocess
import sys

from tests.support.gateway import TIELINE
from tests.support.terminal import Window

# As a login does. Ctrl-C then signals the command, and a hidden prompt reads this terminal, not pytest's.
_LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Desk:
    def __init__(self, gateway):
        self._gateway, self._processes = gateway, []

    def open(self, *arguments):
        return Dialogue(self, *arguments, columns=160)

    def start(self, *arguments, **streams):
        command = [sys.executable, "-IS", "-c", _LOGIN, TIELINE, *arguments]
        env = self._gateway.env | {"TERM": "xterm-256color"}
        self._processes.append(subprocess.Popen(command, env=env, cwd=self._gateway.work, **streams))
        return self._processes[-1]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


class Dialogue(Window):
    _codes = 0

    def answer(self, question, text=""):
        """Wait until the last line asks this, and type a line."""
        self.until(lambda shown: question in (last := shown.rpartition("\n")[2]) and last.endswith(":"))
        asked = self.raw.count(b"\n")
        self.type(f"{text}\r")
        self.until(lambda _: self.raw.count(b"\n") > asked)

    def code(self):
        """The next one-time code that set-up shows."""
        self._codes += 1
        self.until(lambda _: self.raw.count(b"Whoever sends it") == self._codes)
        return self.text.rpartition("Whoever sends it")[0].split()[-1]
