"""The real `tieline` command, with a home of its own and a clean environment."""

import contextlib
import json
import os
import shlex
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from tests.support.puppets import PATIENCE, PuppetAgent, PuppetBridge
from tieline.home import Home
from tieline.verbs.verb import Result
from tieline_protocol.framing import encode

TIELINE = str(Path(sys.executable).with_name("tieline"))
MIN_READING_SECONDS = 1.05  # docs/chat.md promises 1 s.
_MOVABLE_CLOCK = """
import pathlib, time
real, offset = time.time, pathlib.Path(__file__).with_name("offset")
def get_time():
    setting = offset.read_text()
    return float(setting[1:]) if setting.startswith("=") else real() + float(setting)
time.time = get_time
"""


def eventually(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "Waited in vain."
        time.sleep(0.01)
    return result


def describe(pid):
    """A process's state, parent and arguments, or None if it is gone. A minimal Linux has no `ps`."""
    if sys.platform != "linux":
        command = ["ps", "-wwo", "stat=,ppid=,args=", "-p", str(pid)]
        return subprocess.run(command, capture_output=True, text=True).stdout.split(maxsplit=2) or None
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return [state, parent, Path(f"/proc/{pid}/cmdline").read_text(errors="replace")]
    except FileNotFoundError, ProcessLookupError:
        return None


def is_alive(pid):
    return bool(process := describe(pid)) and not process[0].startswith("Z")


class Gateway:
    """Change `env` and `arguments` before any `start`. `agent` plays the agent unless they name one."""

    def __init__(self, root):
        self.home, self.work, user = root / "home", root / "work", root / "user"
        for folder in (self.home, self.work, user):
            folder.mkdir(parents=True, exist_ok=True)
        self.env = {"PATH": os.defpath, "HOME": str(user), "LANG": "C.UTF-8", "TIELINE_HOME": str(self.home)}
        self.env["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={root}/no-bus"  # The machine's sleep is not ours.
        self.agent = PuppetAgent()
        self.agent_option = f"acp:{shlex.join(self.agent.command)}"
        self.arguments = ["--agent", self.agent_option]
        self.bridges = {}
        self.process = None
        self._output = root / "output.log"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        for puppet in (self.agent, *self.bridges.values()):
            puppet.close()
        print(self.output)  # pytest shows it for a test that fails.

    @property
    def output(self):
        return self._output.read_text() if self._output.exists() else ""

    def add_channel(self, name="chat", ready=None, **manifest):
        bridge = self.bridges[name] = PuppetBridge(**ready or {})
        manifest = {"command": bridge.command, "owner": bridge.OWNER, "edit_interval": 0.05} | manifest
        self.write(f"channels/{name}/channel.json", json.dumps(manifest))
        return bridge

    def write(self, name, text):
        """A file in the home."""
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(text)

    def set_clock(self, offset):
        """Put the gateway's wall clock this many seconds off. The first call comes before `start`."""
        (folder := self.home.parent / "clock").mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(_MOVABLE_CLOCK)
        (folder / "draft").write_text(str(offset))
        (folder / "draft").replace(folder / "offset")
        self.env["PYTHONPATH"] = str(folder)

    def freeze_clock(self, timestamp):
        """Stop the gateway's wall clock at `timestamp`. As with `set_clock`, call it first before `start`."""
        self.set_clock(f"={timestamp}")

    def start(self, *bundled):
        """Wait for each puppet's channel to run, and for those named."""
        launches = {bridge: len(bridge.launches) for bridge in self.bridges.values()}
        earlier = len(self.output)
        with self._output.open("ab") as output:
            self.process = subprocess.Popen(
                [TIELINE, "run", *self.arguments],
                cwd=self.work,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        eventually(lambda: "tieline is running" in self.output[earlier:] or self.process.poll() is not None)
        assert self.process.poll() is None, self.output
        for bridge, before in launches.items():
            bridge.wait_for(lambda: len(bridge.launches) > before)  # noqa: B023
        # A greeting that has been written may not have been read yet. A test's own need not say `ready`.
        greeters = [name for name, bridge in self.bridges.items() if "greet" not in vars(bridge)]
        eventually(lambda: all(f"{name}: running" in self.output[earlier:] for name in (*greeters, *bundled)))
        return self

    def stop(self, number=signal.SIGTERM):
        process, self.process = self.process, None
        process.send_signal(number)
        return process.wait(PATIENCE)

    def kill(self):
        """`kill -9` the core alone. It must leave nothing behind."""
        self.stop(signal.SIGKILL)

    def restart(self):
        self.kill()
        return self.start()

    def run(self, *arguments, stdin="", env=None, check=True):
        """Another `tieline` command in the same home."""
        result = subprocess.run(
            [TIELINE, *arguments],
            cwd=self.work,
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE * 2,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def call(self, verb, turn=None, **arguments):
        """Call a verb as the owner or as a turn's agent. Returns a function that waits for the `Result`."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)
        connection.connect(str(Home(self.home).socket))
        connection.sendall(encode({"verb": verb, "args": arguments, "token": turn and turn.token}))

        def result():
            with connection, connection.makefile("rb") as stream:
                response = json.loads(stream.readline())
            return Result(*response["result"]) if response["ok"] else Result(response["error"], ok=False)

        result.hang_up = connection.close
        return result

    def wait_for_log(self, text):
        eventually(lambda: text in self.output)

    def query(self, sql):
        """Read `state.db`, as of its last commit."""
        with contextlib.closing(sqlite3.connect(f"file:{self.home / 'state.db'}?mode=ro", uri=True)) as db:
            return db.execute(sql).fetchall()

    def wait_until_delivered(self):
        eventually(lambda: not self.query("SELECT 1 FROM outbox WHERE state IN ('pending', 'sending')"))

    def wait_until_answerable(self):
        """Wait for the delivery of a question and for its reading time, after which a typed reply counts."""
        self.wait_until_delivered()
        time.sleep(MIN_READING_SECONDS)
