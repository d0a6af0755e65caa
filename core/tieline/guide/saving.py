"""Changes `.env` and `tieline.toml`, and keeps whatever else the user has written there."""

import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from tieline import userfiles
from tieline.home import Home
from tieline.settings import read_env_file, read_settings

_AROUND_THE_VALUE = re.compile(
    r"""(?P<before>\s*(?:export\s+)?)[^=]+=[ \t]*
        (?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^\n]*?)
        (?P<comment>[ \t]+\#[^\n]*)?\s*""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


def save_variables(home: Home, values: Mapping[str, str]) -> None:
    saved = read_env_file(home)
    changed = {name: value for name, value in values.items() if saved.get(name, "") != value}
    missing, text = dict(changed), ""
    for binding in parse_stream(StringIO(_text_of(home.env))):
        line = binding.original.string
        if binding.key in changed:
            missing.pop(binding.key, None)
            before, comment = around.groups("") if (around := _AROUND_THE_VALUE.fullmatch(line)) else ("", "")
            line = f"{before}{binding.key}={_quoted(changed[binding.key])}{comment}\n"
        text += line
    if text and not text.endswith("\n"):
        text += "\n"
    text += "".join(f"{name}={_quoted(value)}\n" for name, value in missing.items())
    userfiles.write_text(home.env, text)


def save_settings(home: Home, values: Mapping[str, str]) -> None:
    import tomlkit

    settings = read_settings(home)
    if changed := {key: value for key, value in values.items() if getattr(settings, key) != value}:
        document = tomlkit.parse(_text_of(home.settings))
        document.update(changed)
        userfiles.write_text(home.settings, tomlkit.dumps(document), keep_mode=True)


def _text_of(path: Path) -> str:
    return userfiles.read_text(path) if path.exists() else ""


def _quoted(value: str) -> str:
    """Single quotes where they serve, since then a shell that sources the file reads the same."""
    if re.fullmatch(r"[\w@%+=:,./-]+", value, re.ASCII):
        return value
    if not re.search(r"['\\\r\n]", value):
        return f"'{value}'"
    return f'"{value.translate(_ESCAPES)}"'
