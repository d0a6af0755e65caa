"""Seeded network latency for the platform fakes. It is zero until `Network.enable` is called."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

MIN_LATENCY, MAX_LATENCY = 0.15, 0.4  # Seconds, in one direction.


class Network:
    def __init__(self):
        self._random = None

    @property
    def is_enabled(self):
        return self._random is not None

    def enable(self, seed):
        self._random = random.Random(seed)

    def draw_latency(self):
        return self._random.uniform(MIN_LATENCY, MAX_LATENCY) if self._random else 0

    def delay_caller(self):
        """Block for one latency. Do not hold `Platform.changed` while calling this."""
        if self.is_enabled:
            time.sleep(self.draw_latency())


class DelayQueue:
    """One direction of one connection: runs each action after one latency, in submission order."""

    def __init__(self, network):
        self._network, self._lock = network, threading.Lock()
        self._worker = ThreadPoolExecutor(1)  # Its thread starts on the first delayed action.
        self._last_future = None

    def submit(self, action):
        """Run `action` at once if latency is disabled. Otherwise return at once, and ignore its `OSError`."""
        if not self._network.is_enabled:
            action()
            return
        due_at = time.monotonic() + self._network.draw_latency()

        def run_when_due():
            time.sleep(max(due_at - time.monotonic(), 0))
            with contextlib.suppress(OSError):
                action()

        with self._lock:
            self._last_future = self._worker.submit(run_when_due)

    def wait_until_empty(self):
        if self._last_future:
            self._last_future.result()
