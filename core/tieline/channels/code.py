"""Which of a folder's files are the bridge's code.

Nothing records who wrote a file, so its kind decides: source, programs and package lists are code,
and whatever else a bridge keeps beside itself (logs, cursors, databases) is not.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

SUFFIXES = (
    *(".py", ".pyw", ".pyz", ".pth", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    *(".sh", ".bash", ".zsh", ".fish", ".ps1", ".awk", ".jq", ".rb", ".pl", ".pm", ".php", ".lua", ".tcl"),
    *(".go", ".rs", ".c", ".h", ".cc", ".cpp", ".zig", ".swift", ".java", ".kt", ".kts", ".scala", ".cs"),
    *(".clj", ".ex", ".exs", ".erl", ".hs", ".ml", ".dart", ".jl", ".R", ".nim"),
    *(".so", ".dylib", ".node", ".jar", ".wasm"),
)
_PACKAGE_LISTS = {"package.json", "requirements.txt", "pyproject.toml", "Cargo.toml", "go.mod", "Gemfile"}
_DEPENDENCIES = ("node_modules", ".venv", "venv", "vendor", "target")
"""Too large to look through every second."""


def script_of(folder: Path, command: Sequence[str]) -> Path | None:
    """The file that `command` runs, unless that is a program installed elsewhere."""
    if command and "/" in command[0] and not os.path.isabs(command[0]):
        return folder / command[0]
    for word in command:
        is_plausible = word.endswith(SUFFIXES) or not (os.path.isabs(word) or "." in word)
        if is_plausible and os.path.isfile(folder / word):
            return folder / word
    named = command[1] if len(command) > 1 else ""
    return folder / named if named.endswith(SUFFIXES) and not named.startswith("-") else None


def files(folder: Path, script: Path | None = None) -> list[str]:
    return sorted({*_walk(str(folder), _DEPENDENCIES), *([str(script)] if script else [])})


def digest(paths: Sequence[str]) -> str:
    total = hashlib.sha256()
    for path in paths:
        if os.path.isfile(path):  # Opening a named pipe would block.
            with contextlib.suppress(OSError), open(path, "rb") as file:
                total.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def dependencies_changed(folder: Path, since: float) -> bool:
    """Goes by the inode's own time, which a program cannot set back."""
    for name in _DEPENDENCIES:
        for path in _walk(str(folder / name), skipped=()):
            with contextlib.suppress(OSError):
                if os.lstat(path).st_ctime >= since:
                    return True
    return False


def _walk(folder: str, skipped: Sequence[str]) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name.startswith(".") or name == "__pycache__" or name in skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, skipped)
            elif name.endswith(SUFFIXES) or name in _PACKAGE_LISTS or _is_program(entry):
                yield entry.path


def _is_program(entry: os.DirEntry[str]) -> bool:
    return "." not in entry.name and os.access(entry.path, os.X_OK)
