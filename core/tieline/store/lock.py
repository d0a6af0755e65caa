"""One writer per home. The kernel holds the lock, so no crash can leave it stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from tieline.errors import Problem
from tieline.home import Home


class Busy(Problem):
    pass


@contextmanager
def hold(home: Home) -> Iterator[None]:
    home.create()
    try:
        file = home.lock.open("a")
    except OSError as error:
        raise Problem(f"Cannot open {home.lock}: {error.strerror}.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(f"A gateway is already running in {home.root}. `tieline chat` joins it.") from None
        yield
