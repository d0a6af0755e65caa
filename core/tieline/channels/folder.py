"""A channel's folder as it stands on disk: its manifest, its variables, and whether it can run."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from tieline import userfiles
from tieline.addresses import CHANNEL_NAME
from tieline.channels import code
from tieline.channels.manifest import Manifest
from tieline.channels.packages import Python
from tieline.errors import Problem
from tieline.home import Home
from tieline.render import FORMATS

State = Literal[
    "disabled",
    "missing_env",
    "missing_package",
    "invalid",
    "unapproved",
    "starting",
    "running",
    "reconnecting",
    "crashed",
    "failed",
]

_PACKAGE = Path(__file__).parents[1]
BUNDLED = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1] / "bridges"
MANIFEST = "channel.json"
TERMINAL, CREW, PROJECT = "terminal", "crew", "project"
"""Channels that are part of the core."""
_RESERVED = (TERMINAL, CREW, PROJECT, "message")

BASIC_VARIABLE = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|(?i:(HTTPS?|WSS?|ALL|NO)_PROXY)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|TIELINE_TIME_SCALE"
)


class Folder(Struct, frozen=True, kw_only=True):
    name: str
    path: Path
    manifest: Manifest = field(default_factory=Manifest)
    """With `extends` filled in, and each variable under the name that the user sets."""
    variables: Mapping[str, str] = {}
    """Those that the manifest names and that are set."""
    state: State = "starting"
    """Anything but `starting` says why it cannot run."""
    detail: str = ""

    @property
    def is_bundled(self) -> bool:
        return self.path.parent == BUNDLED

    @property
    def cwd(self) -> Path:
        return BUNDLED / self.manifest.extends if self.manifest.extends else self.path

    @property
    def owners(self) -> list[str]:
        by_variable = self.variables.get(self.manifest.owner_env or "")
        return userfiles.split_ids(self.manifest.owner) + userfiles.split_ids(by_variable)

    @property
    def python(self) -> Python:
        return Python(self.path, self.cwd)

    @property
    def command(self) -> list[str]:
        program, *arguments = self.manifest.command
        return [self.python.program if program in ("python3", "python") else program, *arguments]

    @property
    def script(self) -> Path | None:
        return code.script_of(self.cwd, self.manifest.command)

    def cannot_run(self, error: Exception) -> str:
        """Why the bridge could not be launched, and what to do."""
        program = self.command[0]
        advice = "Check `command` in channel.json."
        if os.path.isfile(self.cwd / program):
            if "/" not in program:
                advice = f"For the file in the folder, write `./{program}` in channel.json."
            elif isinstance(error, PermissionError):
                advice = "Make it executable, with `chmod +x`."
            else:
                advice = "Its first line must be #! and an installed program, and end in LF, not CRLF."
        elif " " in program:
            advice = f"In channel.json, each word of `command` stands alone: {json.dumps(program.split())}."
        return f"Cannot run {program}: {getattr(error, 'strerror', None) or error}. {advice}"

    def environment(self, home: Home, env: Mapping[str, str]) -> dict[str, str]:
        """All that the bridge gets. Makes the folders that it names."""
        data, inbox = home.data / self.name, home.downloads / self.name
        for folder in (data, inbox):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        read_as = {mine: theirs for theirs, mine in self.manifest.rename_env.items()}
        return {
            **{name: value for name, value in env.items() if BASIC_VARIABLE.fullmatch(name)},
            **{read_as.get(name, name): value for name, value in self.variables.items()},
            "TIELINE_CHANNEL": self.name,
            "TIELINE_CHANNEL_DATA": str(data),
            "TIELINE_CHANNEL_INBOX": str(inbox),
        }


def variables_of(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys([*required_by(manifest), *manifest.optional_env]))


def required_by(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys(filter(None, [*manifest.requires_env, manifest.owner_env])))


def secrets_of(folder: Folder) -> set[str]:
    """The variables that are the channel's own: also a broken manifest's, and those of one it overrides."""
    names = set(variables_of(folder.manifest))
    if folder.state == "invalid":
        with contextlib.suppress(Problem):
            text = _text_of(folder.path / MANIFEST)
            names |= set(re.findall(r"""["'“]([A-Z][A-Z0-9_]+)["'”]""", text))
    if not folder.is_bundled and (BUNDLED / folder.name).is_dir():
        names |= secrets_of(load(BUNDLED / folder.name, {}))
    return {name for name in names if not BASIC_VARIABLE.fullmatch(name)}


def subfolders(parent: Path) -> list[Path]:
    try:
        with os.scandir(parent) as entries:
            paths = [
                entry.path for entry in entries if entry.name[0] not in "._" and entry.name.isprintable()
            ]
    except OSError:
        return []
    return [Path(path) for path in sorted(paths) if os.path.isdir(path)]


def discover(home: Home, env: Mapping[str, str]) -> dict[str, Folder]:
    """Every channel by name. One in the home overrides a bundled one."""
    paths = {path.name: path for parent in (BUNDLED, home.channels) for path in subfolders(parent)}
    return {name: load(path, env) for name, path in sorted(paths.items())}


def load(path: Path, env: Mapping[str, str]) -> Folder:
    try:
        manifest, warnings = _read_manifest(path)
    except Problem as problem:
        return Folder(name=path.name, path=path, state="invalid", detail=str(problem))
    variables = {name: value for name in variables_of(manifest) if (value := env.get(name, "").strip())}
    folder = Folder(name=path.name, path=path, manifest=manifest, variables=variables)
    state, reason = _obstacle(folder)
    return replace(folder, state=state, detail=f"{reason} {warnings}".strip())


def check_name(name: str) -> None:
    if not re.fullmatch(CHANNEL_NAME, name) or name in _RESERVED or len(name) > 64:
        raise Problem(
            f"{name!r} cannot name a channel: use up to 64 lower-case letters, digits and hyphens, "
            f"and not {', '.join(_RESERVED)}."
        )


def bundled(name: str) -> Path:
    known = [path.name for path in subfolders(BUNDLED)]
    if name not in known:
        hint = userfiles.did_you_mean(name, known) or f" There are: {', '.join(known)}."
        raise Problem(f"There is no bundled channel `{name}`.{hint}")
    return BUNDLED / name


def _obstacle(folder: Folder) -> tuple[State, str]:
    manifest = folder.manifest
    if not manifest.enabled:
        return "disabled", ""
    if (script := folder.script) and not os.path.isfile(script):
        return "invalid", f"{folder.path / MANIFEST}: command: {script} does not exist."
    if missing := [name for name in required_by(manifest) if name not in folder.variables]:
        return "missing_env", f"Set {', '.join(missing)}."
    if missing := folder.python.lacks(manifest.requires_modules):
        install = folder.python.install_command(manifest.install.split() or missing)
        restart = f"tieline channels restart {folder.name}"
        return "missing_package", f"It needs {', '.join(missing)}. Run `{install}`, then `{restart}`."
    return "starting", ""


def _read_manifest(folder: Path) -> tuple[Manifest, str]:
    check_name(folder.name)
    path = folder / MANIFEST
    data = _read_json(path)
    if isinstance(data, dict) and isinstance(line := data.get("command"), str):
        raise Problem(f"{path}: command: write it as a list of words: {json.dumps(line.split())}.")
    manifest = userfiles.convert(data, Manifest, path)
    warnings = " ".join(userfiles.unknown_keys(data, manifest))
    if manifest.extends is not None:
        manifest = _extended(manifest.extends, data, path)
    if fault := _fault(manifest):
        raise Problem(f"{path}: {fault} {warnings}".strip())
    return _renamed(manifest), warnings and f"{path}: {warnings}"


def _text_of(path: Path) -> str:
    if not os.path.isfile(path):  # Opening a named pipe would block.
        raise Problem(f"{path} does not exist.")
    return userfiles.read_text(path)


def _read_json(path: Path) -> Any:
    text = _text_of(path)
    try:
        data = json.loads(text)
        json.dumps(data, ensure_ascii=False).encode()  # Half of a surrogate pair could not be stored.
    except (ValueError, RecursionError) as error:
        raise Problem(f"{path} is not valid JSON: {error}.{userfiles.lookalike(text)}") from None
    return data


def _extended(name: str, data: dict[str, Any], path: Path) -> Manifest:
    if "command" in data:
        raise Problem(f"{path}: command: not with `extends`, which runs the bundled channel's.")
    try:
        base = _read_json(bundled(name) / MANIFEST)
    except Problem as problem:
        raise Problem(f"{path}: extends: {problem}") from None
    return userfiles.convert(base | data, Manifest, path)


def _renamed(manifest: Manifest) -> Manifest:
    def mine(name: str) -> str:
        return manifest.rename_env.get(name, name)

    return replace(
        manifest,
        requires_env=list(map(mine, manifest.requires_env)),
        optional_env=list(map(mine, manifest.optional_env)),
        owner_env=manifest.owner_env and mine(manifest.owner_env),
        env_help={mine(name): text for name, text in manifest.env_help.items()},
    )


def _fault(manifest: Manifest) -> str | None:
    if not (manifest.command and manifest.command[0]) or "\0" in "".join(manifest.command):
        return 'command: required, such as ["python3", "bridge.py"].'
    if not (userfiles.split_ids(manifest.owner) or manifest.owner_env):
        return "owner or owner_env: one is required, or nobody could get in."
    if manifest.format not in FORMATS:
        return f"format: must be one of {', '.join(FORMATS)}."
    if not all(name.partition(".")[0].isidentifier() for name in manifest.requires_modules):
        return "requires_modules: give names as Python imports them. The package to get goes in `install`."
    variables = variables_of(manifest)
    if strays := [name for name in manifest.rename_env if name not in variables]:
        return f"rename_env: {strays[0]} is not one of {', '.join(variables)}."
    if len({manifest.rename_env.get(name, name) for name in variables}) < len(variables):
        return "rename_env: two variables would have the same name."
    try:
        re.compile(manifest.pings or "")
    except (re.error, RecursionError, OverflowError) as error:
        return f"pings: not a regular expression: {error}."
    return None
