"""The real `tieline` command, on pipes or on a pseudo-terminal."""

import contextlib
import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
import termios
import time

import pyte

from tieline.home import Home

PATIENCE = 60
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


class Machine:
    """A user's folders and environment. Its PATH starts empty, so that no real agent is found."""

    def __init__(self, root):
        self.home, self.work, self.bin = root / "home", root / "work", root / "bin"
        self.work.mkdir()
        self.bin.mkdir()
        self.env = {
            "HOME": str(root),
            "PATH": str(self.bin),
            "TIELINE_HOME": str(self.home),
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
        }
        self._processes = []

    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "tieline", *arguments]
        self._processes.append(subprocess.Popen(command, env=self.env, cwd=self.work, **pipes | streams))
        return self._processes[-1]

    def pipe(self, text, *arguments, **streams):
        """Return the exit status, stdout and stderr."""
        process = self.start(*arguments, **streams)
        out, err = process.communicate(text.encode() if isinstance(text, str) else text, PATIENCE)
        return process.returncode, (out or b"").decode(), err.decode()

    def gateway(self):
        process = self.start("run", "--agent", "shell", stderr=subprocess.DEVNULL)
        wait_for(Home(self.home).socket.exists)
        return process

    def install(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
        (self.bin / name).chmod(0o755)

    def close(self):
        for process in self._processes:
            with process:
                process.terminate()


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Window:
    """A terminal emulator with the chat running in it."""

    def __init__(self, machine, *arguments, columns=80):
        self._screen = pyte.Screen(columns, 60)
        self._stream = pyte.ByteStream(self._screen)
        self.raw = b""
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 60, columns, 0, 0))
        self.process = machine.start(*arguments, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def type(self, keys):
        os.write(self._master, keys.encode())

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(self.text):
            assert time.monotonic() < deadline and self._read(), self.text

    def expect(self, text):
        self.until(lambda shown: text in shown)

    def expect_last(self, line):
        self.until(lambda shown: shown.rpartition("\n")[2] == line)

    def close(self):
        """As when the user closes the window."""
        os.close(self._master)
        self.process.send_signal(signal.SIGHUP)
        self.process.wait(PATIENCE)

    def exit_status(self):
        deadline = time.monotonic() + PATIENCE
        while self._read():
            assert time.monotonic() < deadline, self.text
        os.close(self._master)
        return self.process.wait(PATIENCE)

    def _read(self):
        if not select.select([self._master], [], [], 1)[0]:
            return True
        data = b""
        with contextlib.suppress(OSError):  # Linux reports the end as EIO.
            data = os.read(self._master, 1 << 16)
        self.raw += data
        self._stream.feed(data)
        return bool(data)
