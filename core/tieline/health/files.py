"""The checks that need no gateway, and that tell why one could not start."""

import os
import shlex
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tieline import userfiles
from tieline.addresses import Place
from tieline.agents import presets
from tieline.channels import folder as folders
from tieline.errors import Problem
from tieline.health.finding import Finding
from tieline.home import Home
from tieline.settings import Settings, read_env_file, read_settings
from tieline.store import schema

_LEAST_ROOM = 50 << 20


def check_files(home: Home) -> list[Finding]:
    findings = []
    for subject, check in (
        ("home", _home),
        ("tieline.toml", _settings),
        (".env", _env),
        ("state.db", _state),
    ):
        remarks: list[Finding] = []
        try:
            for remark in check(home):
                remarks.append(remark)
        except (Problem, OSError) as error:
            remarks.append(Finding("fail", subject, str(error)))
        findings += [each for each in remarks if each.level != "ok"] or remarks
    return findings


def _home(home: Home) -> Iterator[Finding]:
    if home.root.is_dir() and home.root.stat().st_uid != os.getuid():
        raise Problem(f"{home.root} belongs to another user. Run tieline as that user, or choose a --home.")
    was_open = home.root.is_dir() and _is_open(home.root)
    home.create()
    if _is_open(home.root):
        advice = f"If no other program needs that, run `chmod 700 {shlex.quote(str(home.root))}`."
        yield Finding("note", "home", f"{home.root} is open to other users. {advice}")
    elif was_open:
        yield Finding("note", "home", f"{home.root} was open to other users. Its mode is now 700.")
    if (free := shutil.disk_usage(home.root).free) < _LEAST_ROOM:
        yield Finding("fail", "home", f"Its disk has {free >> 20} MB free. Make room, or messages will wait.")
    yield Finding("ok", "home", str(home.root))


def _settings(home: Home) -> Iterator[Finding]:
    settings = read_settings(home)
    try:
        if settings.agent:
            presets.resolve(settings.agent)
    except Problem as problem:
        raise Problem(f"{home.settings}: agent: {problem}") from None
    for remark in _dangling(home, settings):
        yield Finding("note", "tieline.toml", remark)
    yield Finding("ok", "tieline.toml", "Valid." if home.settings.exists() else "None: the defaults apply.")


def _dangling(home: Home, settings: Settings) -> Iterator[str]:
    """Settings that name something which is not there."""
    channels = [*folders.discover(home, {}), folders.TERMINAL]
    named = [(f"[channels.{name}]", name) for name in settings.channels]
    for key, addresses in (("publish", settings.publish), ("rooms", settings.rooms.values())):
        for address in addresses:
            try:
                named.append((key, Place.parse(address).channel))
            except Problem as problem:
                yield f"{key}: {problem}"
    for key, name in named:
        if name not in channels:
            yield f"{key}: there is no channel `{name}`.{userfiles.did_you_mean(name, channels)}"
    for name, path in settings.folders.items():
        if not os.path.isdir(home.root / os.path.expanduser(path)):
            yield f"folders.{name}: there is no folder {path}. Correct it, or remove it."


def _env(home: Home) -> Iterator[Finding]:
    saved = read_env_file(home)
    if home.env.exists() and _is_open(home.env):
        yield Finding(
            "note", ".env", f"Its mode lets others in. Run `chmod 600 {shlex.quote(str(home.env))}`."
        )
    found = folders.discover(home, {}).values()
    known = {name.lower(): name for folder in found for name in folders.variables_of(folder.manifest)}
    for name, value in saved.items():
        if os.environ.get(name) not in (None, "", value):
            yield Finding("note", ".env", f"The exported {name} differs, and wins. Run `unset {name}`.")
        if name not in known.values() and (meant := _misspelling_of(name, known)) and meant not in saved:
            yield Finding("note", ".env", f"No channel reads {name}. Did you mean `{meant}`?")
    yield Finding("ok", ".env", "Valid, and private." if home.env.exists() else "None yet.")


def _misspelling_of(name: str, known: dict[str, str]) -> str | None:
    """The file also holds the agent's variables, so only a near miss counts."""
    from difflib import get_close_matches

    nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.85)
    return known[nearest[0]] if nearest else None


def _state(home: Home) -> Iterator[Finding]:
    if not home.state.exists():
        yield Finding("ok", "state.db", "None yet.")
        return
    try:
        with closing(sqlite3.connect(f"{home.state.as_uri()}?mode=ro", uri=True)) as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))
    except sqlite3.DatabaseError as error:
        raise Problem(schema.explain(home.state, error)) from None
    if not os.access(home.state, os.W_OK):
        raise Problem(f"{home.state} cannot be written. Make it yours again, with mode 600.")
    yield Finding("ok", "state.db", "Sound.")


def _is_open(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o077)
