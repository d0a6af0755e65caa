"""A tool call as the owner sees it: one line of status, or a request for approval."""

import difflib
import json
import operator
import os
import re
import shlex
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from tieline.agents.api import Choice, Question
from tieline.agents.prompts import paragraphs
from tieline.render import code, fence

_VERBS = {
    "execute": "Running",
    "read": "Reading",
    "edit": "Editing",
    "delete": "Deleting",
    "move": "Moving",
    "search": "Searching",
    "fetch": "Fetching",
}
_KINDS = {
    "bash": "execute",
    "read": "read",
    "write": "edit",
    "edit": "edit",
    "grep": "search",
    "find": "search",
}
_PATH_ARGUMENTS = ("path", "file_path", "filePath", "filepath", "notebook_path")
_PLACEHOLDERS = ("bash", "shell", "terminal")  # Titles of a command that is still being written.
_NEEDLESS = ("command", "cmd", "description", "justification", "timeout")  # Beside a command.
_UNUSUAL = re.compile(r"[^\t\n -~]")
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")
_LONGEST_HEADLINE = 120
_DIFF_LINES = 30
_DIFF_WINDOW = 400  # Comparing lines is quadratic at worst, and only the start is shown.
_LONGEST_DIFF_LINE = 200


def kind_of(name: str) -> str:
    """The kind of a tool that is known only by name."""
    return _KINDS.get(name, "other")


class Change(NamedTuple):
    path: str
    old: str
    new: str


class ToolCall(Struct):
    cwd: Path
    kind: str = "other"
    title: str = ""
    arguments: dict[str, Any] = {}
    locations: Sequence[str] = ()
    changes: Sequence[Change] = ()
    note: str = ""
    finished: bool = False

    @property
    def command(self) -> str:
        command = self.arguments.get("command") or self.arguments.get("cmd") or ""
        return shlex.join(map(str, command)) if isinstance(command, list) else str(command)

    @property
    def paths(self) -> list[str]:
        named = [self.arguments.get(name) for name in _PATH_ARGUMENTS]
        paths = [*(change.path for change in self.changes), *self.locations, *named]
        return list(dict.fromkeys(self._short(path) for path in paths if path and isinstance(path, str)))

    def headline(self) -> str:
        if self.kind == "execute":
            subject = self.command
        elif self.kind in ("search", "fetch"):
            subject = next(filter(None, map(self.arguments.get, ("pattern", "query", "url"))), "")
        else:
            subject = ", ".join(self.paths)
        if self.kind == "execute" and not subject and self.title.lower() not in _PLACEHOLDERS:
            subject = self.title
        line = f"{_VERBS[self.kind]}: {subject}" if subject and self.kind in _VERBS else self.title
        return _cut(" ".join(line[: 4 * _LONGEST_HEADLINE].split()), _LONGEST_HEADLINE) or "Using a tool"

    def approval(self, choices: Sequence[Choice]) -> Question:
        paths = self.paths
        harmless = self.kind == "edit" and paths and not self.command and all(map(self._is_work, paths))
        return Question(_spelled_out(self._request(paths)), choices, "edit" if harmless else "other")

    def entry(self, folders: Sequence[str], choices: Sequence[Choice]) -> Question:
        """Asks only whether the call may reach these folders."""
        request = f"Let the agent reach outside its folder, into {', '.join(map(code, folders))}?"
        purpose = f"{_VERBS.get(self.kind, 'Using')} {', '.join(map(code, self.paths)) or 'a tool'}."
        purpose = fence(self.command, "sh") if self.command else purpose
        return Question(_spelled_out(paragraphs(request, purpose)), choices, "other")

    def _request(self, paths: list[str]) -> str:
        names = ", ".join(map(code, paths))
        if self.kind == "execute" and (self.command or not self.arguments):
            # Never cut: what is hidden would be approved too.
            command = fence(self.command or self.title, "sh")
            return paragraphs("Run this command?", command, self._terms(_NEEDLESS))
        if self.changes and not self.command:
            blind = any(not change.old and os.path.isfile(self.cwd / change.path) for change in self.changes)
            everywhere = self.arguments.get("replace_all") or self.arguments.get("replaceAll")
            request = (
                f"{'Overwrite' if blind else 'Change'} {names}{', at every match' if everywhere else ''}?"
            )
            return paragraphs(request, fence(self._diff(), "diff"))
        if self.kind == "read" and names:
            return paragraphs(f"Read {names}?", self._terms(_PATH_ARGUMENTS))
        if self.kind == "fetch" and isinstance(url := self.arguments.get("url"), str):
            return paragraphs(f"Fetch {code(url)}?", self._terms(["url"]))
        if self.kind == "switch_mode" and isinstance(plan := self.arguments.get("plan"), str):
            return paragraphs("Go ahead with this plan?", plan)
        details = json.dumps(self.arguments, indent=1, ensure_ascii=False) if self.arguments else self.note
        request = f"Allow {code(self.title or self.headline())}" + (f" on {names}?" if names else "?")
        if self.kind == "edit" and not self.command:
            details = _first_lines(details.splitlines())
        return paragraphs(request, fence(details) if details else "The agent gave no details.")

    def _terms(self, needless: Sequence[str]) -> str:
        """What else decides what a call does: another folder, say, or no sandbox."""
        if self.note and not self.arguments:
            return code(self.note)
        terms = (
            code(f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}")
            for name, value in self.arguments.items()
            if value and name not in needless and value != str(self.cwd)
        )
        return f"With {listed}." if (listed := ", ".join(terms)) else ""

    def _diff(self) -> str:
        lines: list[str] = []
        unread = 0
        for change in self.changes:
            old, new = _differing(change.old.splitlines(), change.new.splitlines())
            if len(self.changes) > 1:
                lines.append(f"@@ {self._short(change.path)}")
            diff = list(difflib.unified_diff(old[:_DIFF_WINDOW], new[:_DIFF_WINDOW], n=1, lineterm=""))
            lines += ["…" if line.startswith("@@") else line for line in diff[3:]]
            unread += len(old[_DIFF_WINDOW:]) + len(new[_DIFF_WINDOW:])
        return _first_lines(lines, unread) or "(no line changes)"

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self.cwd}/").lstrip("/") if path.startswith(f"{self.cwd}/") else path

    def _is_work(self, path: str) -> bool:
        """Inside the folder, and not a file such as a git hook or an agent's settings, which get run."""
        if not (target := inside(self.cwd, path)):
            return False
        parts = target.relative_to(os.path.realpath(self.cwd)).parts
        return not any(part.startswith((".", "opencode.json")) for part in parts)


def inside(folder: Path, path: str) -> Path | None:
    """Where `path` leads, if that is surely within `folder`."""
    if "\0" in path or path.startswith(("~", "@", "file:")):  # Agents expand these in their own ways.
        return None
    target = Path(os.path.realpath(folder / path))
    # The system follows the link in `link/..`, and Node.js drops it.
    is_certain = str(target) == os.path.realpath(os.path.normpath(folder / path))
    return target if is_certain and target.is_relative_to(os.path.realpath(folder)) else None


def _spelled_out(text: str) -> str:
    """With an escape for each character that could hide or reorder the text round it."""
    return _UNUSUAL.sub(_visible, text)


def _visible(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1] if unicodedata.category(found[0]) in _INVISIBLE else found[0]


def _differing(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Both texts without their common start and end, but for a line of context."""
    start = max(_lines_in_common(old, new) - 1, 0)
    old, new = old[start:], new[start:]
    end = max(_lines_in_common(old[::-1], new[::-1]) - 1, 0)
    return old[: len(old) - end], new[: len(new) - end]


def _lines_in_common(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, old, new, strict=False)))


def _first_lines(lines: list[str], unread: int = 0) -> str:
    shown = [_start_of(line) for line in lines[:_DIFF_LINES]]
    if more := len(lines) - len(shown) + unread:
        shown.append(f"… {more:,} more lines")
    return "\n".join(shown)


def _start_of(line: str) -> str:
    more = len(line) - _LONGEST_DIFF_LINE
    return f"{line[:_LONGEST_DIFF_LINE]}… {more:,} more characters" if more > 0 else line


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
