"""Notices each write to a file, at once and with no polling.

The libraries for this use FSEvents on macOS, which may say nothing until the writer closes the file.
"""

import asyncio
import contextlib
import ctypes
import functools
import os
import select
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from tieline_protocol.errors import BridgeError

_IN_MODIFY = 2


@contextlib.contextmanager
def writes(path: Path, notify: Callable[[], object]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            libc = ctypes.CDLL(None, use_errno=True)
            descriptor = _checked(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
            events = stack.enter_context(open(descriptor, "rb", buffering=0))
            _checked(libc.inotify_add_watch(descriptor, bytes(path), _IN_MODIFY))
            clear = functools.partial(events.read, 4096)
        else:
            file, flags = stack.enter_context(path.open("rb")), select.KQ_EV_ADD | select.KQ_EV_CLEAR
            events = stack.enter_context(contextlib.closing(select.kqueue()))
            events.control([select.kevent(file, select.KQ_FILTER_VNODE, flags, select.KQ_NOTE_WRITE)], 0)
            clear = functools.partial(events.control, None, 1, 0)
        loop.add_reader(events, lambda: (clear(), notify()))
        stack.callback(loop.remove_reader, events)
        yield


def _checked(result: int) -> int:
    if result < 0:
        raise BridgeError("retry", f"inotify: {os.strerror(ctypes.get_errno())}. See sysctl fs.inotify.")
    return result
