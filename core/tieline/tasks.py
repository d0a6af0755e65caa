"""Background tasks and hooks whose faults are seen, and go no further."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from tieline.errors import Problem

log = logging.getLogger(__name__)
_running: set[asyncio.Task[Any]] = set()


def spawn[T](work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def call_each(hooks: Iterable[Callable[..., object]], *arguments: object) -> None:
    for hook in hooks:
        try:
            hook(*arguments)
        except Exception as error:
            log_fault("a hook failed", error)


def log_fault(what: str, error: BaseException) -> None:
    if isinstance(error, Problem):
        log.error("%s: %s", what, error)
    else:
        log.error("%s", what, exc_info=error)


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log_fault("a background task failed", error)
