"""The real gateway with its default settings, between a fake platform and a fake agent."""

import contextlib
import io
import itertools
import re
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

from tests.fakes.agents.rig import fake
from tests.fakes.platform import PATIENCE
from tests.support.bridge_roll import fake_of
from tests.support.gateway import Gateway, eventually

_TOKEN = re.compile(r"ping\d+z")
_TESTS = str(Path(__file__).parents[1])
_PAUSE_SECONDS = 0.05  # People write seldom, so each message meets a sleeping gateway and cold caches.


class Cost(NamedTuple):
    seconds: float
    cpu: float


class Stage:
    """`driver` names a fake agent, which echoes. With None, `gateway.agent` is played by hand."""

    def __init__(self, name="telegram", driver="acp"):
        self._name, self._stack = name, contextlib.ExitStack()
        self.root = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tieline-bench-")))
        self.platform = self._stack.enter_context(fake_of(name)())
        self.gateway = self._stack.enter_context(Gateway(self.root))
        (self.root / "stage").mkdir()
        self.gateway.env |= self.platform.env() | {"STAGE": str(self.root / "stage")}
        if driver:
            self.gateway.arguments = ["--agent", fake(driver)]
        self._tokens = map("ping{}z".format, itertools.count(1))
        self._answers = {}  # For each token, when and where it came back.
        self._answered = threading.Condition()
        self._record, self.platform.record = self.platform.record, self._note
        is_tracker = "private" in self.platform.lacks
        self.place = (
            self.platform.new_thread() if is_tracker else self.platform.private_chat(self.platform.owner)
        )

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        with contextlib.redirect_stdout(io.StringIO()) as log:
            self._stack.close()
        if error or "Traceback" in log.getvalue():
            raise AssertionError(f"The gateway's log ends:\n{log.getvalue()[-3000:]}")

    def chats(self, count):
        """Telegram's private chats with so many owners. Call it before `start`."""
        people = [self.platform.owner, *map(str, range(1001, 1000 + count))]
        self.gateway.env["TELEGRAM_OWNER_ID"] = ",".join(people)
        return list(map(self.platform.private_chat, people))

    def start(self):
        line = f"{self._name}: running"
        before = self.gateway.output.count(line)
        self.gateway.start()
        eventually(lambda: self.gateway.output.count(line) > before)
        self.platform.wait_until_listening()
        return self

    def restart(self):
        """Returns the seconds from the launch to Telegram's first `getUpdates`."""
        self.gateway.stop()
        server, polls = self.platform.http, []
        handle = server.handle

        def noting(request):
            if request.path.endswith("/getUpdates"):
                polls.append(time.perf_counter())
            return handle(request)

        server.handle, began = noting, time.perf_counter()
        self.start()
        server.handle = handle
        return polls[0] - began

    def ping(self, *places):
        """Say something in each place, all at once. Returns the seconds until the last answer."""
        asked = {next(self._tokens): place for place in places or [self.place]}
        with self.platform.changed:
            for token, place in asked.items():
                sender = place.chat if self._name == "telegram" else None
                self.platform.say(token, sender=sender, place=place, mention=place.group)
            began = time.perf_counter()
        for token, place in asked.items():
            with self._answered:
                assert self._answered.wait_for(lambda: token in self._answers, PATIENCE), "No answer."  # noqa: B023
            assert self._answers[token][1] == place, "An answer went astray."
        return max(self._answers[token][0] for token in asked) - began

    def converse(self, count, places=None):
        """One message at a time. Returns each round trip, and the CPU seconds per message."""
        before, trips = self.cpu(), []
        for place in itertools.islice(itertools.cycle(places or [self.place]), count):
            trips.append(self.ping(place))
            time.sleep(_PAUSE_SECONDS)
        return trips, (self.cpu() - before) / count

    def cost(self, action, *arguments):
        before, began = self.cpu(), time.perf_counter()
        action(*arguments)
        return Cost(time.perf_counter() - began, self.cpu() - before)

    def cpu(self):
        # The clock that clock_getcpuclockid(3) would name. /proc counts only in hundredths of a second.
        return sum(time.clock_gettime((~pid << 3) | 2) for pid in self._own_processes())

    def memory(self):
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self._own_processes())
        kibibytes = sum(int(re.search(r"Pss: +(\d+)", rollup)[1]) for rollup in rollups)
        return f"{kibibytes / 1024:.0f} MiB"

    def _own_processes(self):
        """The core and its children, but for the fake agents."""
        yield (core := self.gateway.process.pid)
        for child in Path(f"/proc/{core}/task/{core}/children").read_text().split():
            with contextlib.suppress(OSError):
                if (command := Path(f"/proc/{child}/cmdline").read_text()) and _TESTS not in command:
                    yield int(child)

    def _note(self, post):
        if post.sender == self.platform.bot and not post.silent:
            with self._answered:
                for token in _TOKEN.findall(post.text):
                    self._answers.setdefault(token, (time.perf_counter(), post.place))
                self._answered.notify_all()
        return self._record(post)
