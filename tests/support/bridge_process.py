"""A real bridge process, with the test playing the core over its pipes."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from tests.fakes.platform import PATIENCE

BRIDGES = Path(__file__).parents[2] / "bridges"


def manifest_of(name):
    return json.loads((BRIDGES / name / "channel.json").read_text())


class BridgeProcess:
    """Runs `command` in `folder`. Its cursor lasts in `home`, so a second one there is a restart."""

    def __init__(self, command, folder, home, env, *, acks=True):
        self.acks = acks
        self.lines = []
        self.data, self.inbox = home / "data", home / "inbox"
        self._stdout, self._stderr = [], home / "stderr"
        self._changed, self._writing = threading.Condition(), threading.Lock()
        self._ids = itertools.count(1)
        self._ended = False
        for each in (self.data, self.inbox):
            each.mkdir(parents=True, exist_ok=True)
        basics = {"PATH": os.environ["PATH"], "HOME": str(home), "TIELINE_CHANNEL": folder.name}
        basics |= {"TIELINE_CHANNEL_DATA": str(self.data), "TIELINE_CHANNEL_INBOX": str(self.inbox)}
        with self._stderr.open("ab") as stderr:
            self.process = subprocess.Popen(
                [sys.executable if word == "python3" else word for word in command],
                cwd=folder,
                env=basics | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @classmethod
    def bundled(cls, name, home, env, **options):
        return cls(manifest_of(name)["command"], BRIDGES / name, home, env, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def output(self):
        """All of stdout and stderr so far."""
        return b"".join([*self._stdout, self._stderr.read_bytes()]).decode(errors="replace")

    def write(self, **line):
        with self._writing, contextlib.suppress(BrokenPipeError, ValueError):  # It may have been stopped.
            self.process.stdin.write(json.dumps(line).encode() + b"\n")
            self.process.stdin.flush()

    def call(self, op, to=None, **fields):
        """Send an op, to the place of the event `to`, and return the response."""
        place = {key: to[key] for key in ("chat", "thread") if key in to} if to else {}
        if to and "msg_id" in to:
            place["reply_to"] = to["msg_id"]
        self.write(id=(number := next(self._ids)), op=op, **place | fields)
        return self.wait_for(lambda: [line for line in self.lines if line.get("id") == number])[0]

    def do(self, op, to=None, **fields):
        """Like `call`, for an op that must succeed."""
        response = self.call(op, to, **fields)
        assert response["ok"], response
        return response

    def events(self, event, **fields):
        return [line for line in self.lines if line.items() >= {"event": event, **fields}.items()]

    def event(self, event, **fields):
        """Wait for the first event with these fields."""
        return self.wait_for(lambda: self.events(event, **fields))[0]

    def wait_for(self, condition):
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._ended, PATIENCE)
            result = condition()
        assert result, f"Waited in vain. The bridge wrote:\n{self.output[-4000:]}"
        return result

    def close_input(self):
        """Return the exit status."""
        with self._writing:
            self.process.stdin.close()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        with contextlib.suppress(BrokenPipeError):
            self.close_input()
        self.process.wait()
        self._reader.join()
        self.process.stdout.close()

    def _read(self):
        try:
            for raw in self.process.stdout:
                self._stdout.append(raw)
                line = json.loads(raw)
                if self.acks and "ack" in line:
                    self.write(op="ack", ack=line["ack"])
                with self._changed:
                    self.lines.append(line)
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()
