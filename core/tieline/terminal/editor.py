"""What the prompt remembers and completes."""

import os
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from tieline.terminal.text import printable

_HISTORY_PREFIX = b"\n# "  # How `FileHistory` begins each entry.


def private_history(path: Path) -> History:
    try:
        with open(os.open(path, os.O_CREAT | os.O_RDWR, 0o600), "rb") as file:
            if file.read(len(_HISTORY_PREFIX)) not in (b"", _HISTORY_PREFIX):
                return InMemoryHistory()  # The file is another program's.
        path.chmod(0o600)
    except OSError:
        return InMemoryHistory()  # The chat matters more than its history.
    return FileHistory(path)


class Commands(Completer):
    def __init__(self, commands: dict[str, str]) -> None:
        self._commands = {f"/{printable(name).lstrip('/')}": printable(use) for name, use in commands.items()}

    def matching(self, typed: str) -> list[str]:
        return [name for name in self._commands if name.startswith(typed)] if typed else []

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name in self.matching(typed):
            yield Completion(name, -len(typed), display_meta=self._commands[name])
