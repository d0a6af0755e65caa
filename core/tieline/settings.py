"""`tieline.toml`, `.env` and the command line, as one view."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from tieline import userfiles
from tieline.errors import Problem
from tieline.home import Home
from tieline.key_placement import check_key_placement
from tieline_protocol.secrets import Redactor

Count = Annotated[int, Meta(ge=1)]
Span = Annotated[float, Meta(gt=0, le=1e6)]

_FALLBACK_DIRECTORY = "tieline-work"
_TOML_HINTS = {
    "Invalid value|Expected newline": "Text needs quotes around it. `true` and `false` are in lower case.",
    "overwrite|twice": "That is set further up as well. Keep one of the two.",
    "Expected '='|Invalid statement": 'Write a setting as `key = "value"`, and begin a comment with #.',
    "Illegal character|Unterminated": "The closing quote may be missing.",
    "hex value|Unescaped": "Put text that has a backslash in single quotes.",
    "Unclosed array": "A list needs commas between its items, and ] at its end.",
}


class Limits(Struct, frozen=True, kw_only=True):
    turns: Count = 16
    processes: Count = 8
    queue: Count = 10_000
    file_megabytes: Span = 50
    idle_minutes: Span = 15
    question_minutes: Span = 30
    silence_minutes: Span = 10
    keep_days: Annotated[float, Meta(ge=1, le=1e6)] = 30
    hops: Count = 12
    agent_turns_per_minute: Count = 20
    guest_turns_per_hour: Count = 30


class ChannelSettings(Struct, frozen=True, kw_only=True):
    persona: str | None = None
    chats: dict[str, str] = {}
    guests: str | int | list[str | int] | None = None
    wakes: bool = False
    guest_persona: str | None = None
    approve_replies: bool = True


class ProjectSettings(Struct, frozen=True, kw_only=True):
    """Where another home is, and what it may do in this one."""

    at: str = ""
    authority: Literal["guest", "agent", "owner"] = "guest"
    personas: str | list[str] = []
    rooms: str | list[str] = []
    read: str | list[str] = []
    approve_replies: bool = True


class Settings(Struct, frozen=True, kw_only=True):
    agent: str | None = None
    cwd: str | None = None
    model: str | None = None
    approvals: Literal["ask", "edits", "auto"] = "ask"
    tools: Literal["all", "none"] = "all"
    save: bool = True
    transcribe: str | None = None
    publish: list[str] = []
    folders: dict[str, str] = {}
    channels: dict[str, ChannelSettings] = {}
    rooms: dict[str, str] = {}
    projects: dict[str, ProjectSettings] = {}
    limits: Limits = field(default_factory=Limits)


class Options(Struct, frozen=True):
    """What the command line said."""

    agent: str | None = None
    cwd: Path | None = None
    channels: Sequence[str] | None = None


def read_settings(home: Home) -> Settings:
    if not home.settings.exists():
        return Settings()
    import tomllib

    text = userfiles.read_text(home.settings)
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = userfiles.lookalike(text) or _toml_hint(str(error))
        raise Problem(f"{home.settings} is not valid TOML: {error}.{hint}") from None
    check_key_placement(data, home, Settings.__struct_fields__, ChannelSettings.__struct_fields__)
    settings = userfiles.convert(data, Settings, home.settings)
    # A misspelt `tools` or `approvals` must not pass for the default.
    if unknown := " ".join(userfiles.unknown_keys(data, settings)):
        raise Problem(f"{home.settings}: {unknown}")
    if settings.projects:
        from tieline.projects.listing import check

        check(settings.projects, home)
    return settings


def _toml_hint(error: str) -> str:
    return next((f" {hint}" for symptom, hint in _TOML_HINTS.items() if re.search(symptom, error)), "")


def read_env_file(home: Home) -> dict[str, str]:
    if not home.env.exists():
        return {}
    from io import StringIO

    from dotenv.parser import parse_stream

    values = {}
    for binding in parse_stream(StringIO(userfiles.read_text(home.env))):
        if binding.error or (binding.key and (binding.value is None or "\0" in binding.original.string)):
            # The line itself is not shown: it may hold a secret.
            blank = binding.original.string.removesuffix(binding.original.string.lstrip()).count("\n")
            raise Problem(f"{home.env}: line {binding.original.line + blank} is not NAME=value.")
        if binding.key and binding.value:
            if binding.value[0] in "“‘" and binding.value[-1] in "”’":
                raise Problem(f"{home.env}: {binding.key}:{userfiles.lookalike(binding.value)}")
            values[binding.key] = binding.value
    return values


class Config:
    def __init__(self, home: Home, options: Options | None = None) -> None:
        self.home, self.options = home, options or Options()
        self.redact = Redactor()
        self.refresh_secrets: Callable[[], None] = lambda: None
        """Teaches `redact` the secrets in files that `reload` does not read."""
        self.on_change: Callable[[], object] = lambda: None
        self._started_in = Path.cwd()  # It may be gone by the time of a reload.
        self._fallback_cwd = _find_fallback_cwd(self._started_in)
        self.reload()

    def reload(self) -> None:
        """Raises Problem, and keeps what it had, if a file is broken."""
        self.adopt(read_settings(self.home), read_env_file(self.home))

    def adopt(self, settings: Settings, saved: dict[str, str]) -> None:
        self.settings = structs.replace(settings, agent=self.options.agent or settings.agent)
        named_cwd = self.options.cwd or (self.folder(settings.cwd) if settings.cwd else None)
        self.cwd = named_cwd or self._fallback_cwd or self._started_in
        self.is_fallback_cwd = not named_cwd and self._fallback_cwd is not None
        self.env = saved | {name: value for name, value in os.environ.items() if value or name not in saved}
        self.redact.learn_environment(saved)
        self.redact.learn_environment(self.env)
        self.on_change()

    def create_fallback_cwd(self) -> None:
        if self.is_fallback_cwd:
            with contextlib.suppress(OSError):  # `status` and `doctor` report that it does not exist.
                self.cwd.mkdir(mode=0o700, exist_ok=True)

    def describe_cwd(self) -> str:
        if not self.is_fallback_cwd:
            return str(self.cwd)
        return (
            f"{self.cwd}, because `cwd` is not set and tieline started in {self._started_in}, which holds "
            "all your files. Choose a project with `tieline setup`."
        )

    def folder(self, name: str, base: Path | None = None) -> Path:
        """A name from `[folders]`, or a path."""
        if name in self.settings.folders:
            name, base = self.settings.folders[name], None
        return ((base or self.home.root) / os.path.expanduser(name)).resolve()

    def channel(self, name: str) -> ChannelSettings:
        return self.settings.channels.get(name) or ChannelSettings()


def _find_fallback_cwd(start_directory: Path) -> Path | None:
    """Return a replacement for a `start_directory` of `~` or above, which holds all of the user's files."""
    user_home = Path("/", os.path.expanduser("~")).resolve()
    return user_home / _FALLBACK_DIRECTORY if user_home.is_relative_to(start_directory) else None
