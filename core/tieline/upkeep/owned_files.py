"""Identifies and deletes the files that tieline created. The home's directories may hold the user's too."""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from tieline import logs
from tieline.addresses import CHANNEL_NAME
from tieline.home import Home

log = logging.getLogger(__name__)

# The names that `Outbox.upload_path` and the kit's `download_path` generate. Digits alone may be a date.
_UPLOAD_DIRECTORY = re.compile(r"(?!\d+$)[0-9a-f]{20}")
_DOWNLOAD_DIRECTORY = re.compile(r"(?!\d+$)[0-9a-f]{12}")
_LOG_NAME = re.compile(rf"(?:gateway|channel-{CHANNEL_NAME})\.log(?:\.1)?")
_TIMESTAMP_RESOLUTION_SECONDS = 2


def prune_files(home: Home, recorded_downloads: Iterable[str], cutoff: float, in_use: set[str]) -> None:
    """Delete the attachments and logs that have not changed since `cutoff`, except those in `in_use`."""
    # tieline creates a channel's data directory together with its inbox directory.
    inboxes = [path for path in _list_directory(home.downloads) if (home.data / path.name).is_dir()]
    inboxes = [path.resolve() for path in inboxes]
    attachments = [
        *_find_attachments(home.uploads.resolve(), _UPLOAD_DIRECTORY),
        *(path for inbox in inboxes for path in _find_attachments(inbox, _DOWNLOAD_DIRECTORY)),
    ]
    for channel, _, name in (each.partition("/") for each in recorded_downloads):
        attachments.append((home.downloads / channel).resolve() / name)
    for path in attachments:
        is_generated = any(
            each.fullmatch(path.parent.name) for each in (_UPLOAD_DIRECTORY, _DOWNLOAD_DIRECTORY)
        )
        if _prune_file(path, cutoff, in_use) and is_generated and path.parent not in inboxes:
            with contextlib.suppress(OSError):
                path.parent.rmdir()
    for path in _list_directory(home.logs.resolve()):
        if _LOG_NAME.fullmatch(path.name) and logs.is_own_log(path):
            _prune_file(path, cutoff, in_use)


def is_newer(directory: Path, timestamp: float) -> bool:
    """Whether `directory` is not a link, and nothing in it dates from before `timestamp`."""
    try:
        # An agent may unpack files with old mtimes, usually into a subdirectory. Their ctimes are new.
        times = [path.lstat().st_mtime for path in directory.iterdir()] + list(_iterate_ctimes(directory))
    except OSError:
        return False
    return not directory.is_symlink() and min(times) >= timestamp - _TIMESTAMP_RESOLUTION_SECONDS


def prune_workspace(workspace: Path, cutoff: float) -> None:
    """Delete `workspace` whole, if nothing in it has changed since `cutoff`."""
    with contextlib.suppress(OSError):
        if max(_iterate_ctimes(workspace)) < cutoff:
            shutil.rmtree(workspace)
            log.info("pruned %s", workspace)


def _find_attachments(parent: Path, directory_name: re.Pattern[str]) -> Iterator[Path]:
    """Yield each file that is the only entry of a directory in `parent` with a generated name."""
    for directory in _list_directory(parent):
        if directory_name.fullmatch(directory.name) and len(entries := _list_directory(directory)) == 1:
            yield entries[0]


def _prune_file(path: Path, cutoff: float, in_use: set[str]) -> bool:
    """Delete `path` if it is an old regular file with no link among its components. Return whether it was."""
    with contextlib.suppress(OSError):
        is_unused_file = str(path) not in in_use and path.is_file() and path.resolve() == path
        # A download may carry the mtime that it had elsewhere. Its ctime is local.
        if is_unused_file and path.stat().st_ctime < cutoff:
            os.unlink(path)
            log.info("pruned %r", str(path))
            return True
    return False


def _iterate_ctimes(directory: Path) -> Iterator[float]:
    return (path.lstat().st_ctime for path in (directory, *directory.rglob("*")))


def _list_directory(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except OSError:
        return []
