"""Finds variables that a bridge's code reads and its manifest does not name, so that it never gets them."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from tieline import userfiles
from tieline.channels import code
from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.errors import Problem

_NAME = r"([A-Z][A-Z0-9_]+)\b"
_READ = re.compile(
    rf"""(?:(?:environ(?:\.get)?|[gG]etenv|LookupEnv|env\.get|env::var|ENV(?:\.fetch)?|process\.env)
    \s*[\[({{]\s*["']? | process\.env\.){_NAME}""",
    re.VERBOSE,
)
_SHELL_READ = re.compile(rf"\$\{{?{_NAME}")
_SHELL_SET = re.compile(rf"\b{_NAME}=|\b(?:for|read(?: +-\w+)*) +{_NAME}")
_GIVEN = re.compile(r"TIELINE_CHANNEL(_DATA|_INBOX)?|BASH\w*|(OLD)?PWD|IFS|RANDOM|SECONDS|LINENO|P?PID|E?UID")


def unnamed(folder: Folder) -> list[str]:
    renamed = folder.manifest.rename_env
    named = {*folders.variables_of(folder.manifest), *renamed}
    read = {name for path in code.files(folder.cwd, folder.script) for name in _read_by(Path(path))}
    return sorted(
        name
        for name in read - named
        if not (folders.BASIC_VARIABLE.fullmatch(name) or _GIVEN.fullmatch(name))
    )


def _read_by(path: Path) -> Iterator[str]:
    with contextlib.suppress(Problem):  # A compiled program.
        text = userfiles.read_text(path) if path.is_file() else ""
        yield from _READ.findall(text)
        if path.suffix in (".sh", ".bash", ".zsh") or re.match(r"#!.*sh\b", text):
            own = {name for names in _SHELL_SET.findall(text) for name in names}
            yield from set(_SHELL_READ.findall(text)) - own
