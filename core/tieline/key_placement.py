"""Finds a setting below the header of a table with free-form keys, where TOML reads it as an entry."""

import os
from collections.abc import Callable, Collection, Iterator
from typing import Any

from tieline.errors import Problem
from tieline.home import Home
lazy from tieline.channels import folder as folders


def check_key_placement(
    data: dict[str, Any], home: Home, top_level_keys: Collection[str], channel_keys: Collection[str]
) -> None:
    """Raise Problem for an entry that has a setting's name, unless its value fits only its table."""

    def is_directory(key: str, value: str) -> bool:
        if key == "cwd":  # The setting takes a path too.
            return key in data
        is_path = value.startswith(("/", "~", "./", "../")) and key != "transcribe"
        is_keyword = value.lower() in ("", "all", "none", "ask", "edits", "auto", "true", "false")
        is_ambiguous = is_keyword or (key == "agent" and "/" not in value)
        return is_path or (not is_ambiguous and os.path.isdir(home.root / os.path.expanduser(value)))

    def is_address(key: str, value: str) -> bool:
        channel, separator, _ = value.partition(":")
        return bool(separator) and channel in (folders.TERMINAL, *folders.discover(home, {}))

    def is_persona(key: str, value: str) -> bool:
        name = value.strip().removeprefix("@").lower()
        local_names = {"main", *(path.parent.name.lower() for path in home.personas.rglob("PERSONA.md"))}
        return not key.endswith("persona") and (value.startswith("@") or name in local_names)

    tables: list[tuple[str, Any, Callable[[str, str], bool], str]] = [
        ("folders", data.get("folders"), is_directory, "If it is a folder, rename it or give its full path."),
        ("rooms", data.get("rooms"), is_address, "If it is a room, give it the address of a chat."),
        ("projects", data.get("projects"), lambda key, value: False, ""),
        ("channels", data.get("channels"), lambda key, value: False, ""),
    ]
    for name, channel in _get_items(data.get("channels")):
        if isinstance(channel, dict):
            advice = "If it is the id of a chat, write its persona as @NAME."
            tables.append((f"channels.{name}.chats", channel.get("chats"), is_persona, advice))
    for header, table, is_entry, advice in tables:
        for written_key, value in _get_items(table):
            key = written_key.strip().lower()
            is_channel_key = header.endswith(".chats") and key in channel_keys
            if not (is_channel_key or key in top_level_keys) or isinstance(value, dict):
                continue
            if not (isinstance(value, str) and is_entry(key, value)):
                position = "at the top of the file, above any table"
                if is_channel_key:
                    position = f"directly below [{header.removesuffix('.chats')}]"
                raise Problem(
                    f"{home.settings}: `{written_key}` is below [{header}], so TOML reads it as an entry of "
                    f"that table. The setting `{key}` belongs {position}. {advice}".rstrip()
                )


def _get_items(table: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(table, dict):  # `userfiles.convert` reports any other type.
        yield from table.items()
