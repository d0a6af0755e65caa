"""Which edits to `tieline.toml` give an agent or a stranger more than they had."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json
from msgspec.structs import asdict, replace

from tieline.settings import ChannelSettings, ProjectSettings, Settings
from tieline.userfiles import split_ids

_APPROVALS = ("ask", "edits", "auto")
_AUTHORITIES = ("guest", "agent", "owner")
_GUARDS = ("hops", "agent_turns_per_minute", "guest_turns_per_hour")


def without_widening(new: Settings, old: Settings) -> Settings:
    """`new`, but for what it grants beyond `old`. Another program or folder counts as more."""
    channels = {
        name: _channel(new.channels.get(name, ChannelSettings()), old.channels.get(name, ChannelSettings()))
        for name in new.channels | old.channels
    }
    guards = {name: min(getattr(new.limits, name), getattr(old.limits, name)) for name in _GUARDS}
    return replace(
        new,
        agent=old.agent,
        cwd=old.cwd,
        transcribe=new.transcribe and old.transcribe,
        approvals=min(new.approvals, old.approvals, key=_APPROVALS.index),
        tools="none" if old.tools == "none" else new.tools,
        publish=[address for address in new.publish if address in old.publish],
        rooms={room: old.rooms[room] for room in new.rooms if room in old.rooms},
        limits=replace(new.limits, **guards),
        folders={name: path for name, path in new.folders.items() if name != old.cwd}
        | {name: path for name, path in old.folders.items() if name == old.cwd},
        channels={
            name: each for name, each in channels.items() if name in new.channels or each != ChannelSettings()
        },
        projects={
            name: _project(each, old.projects[name])
            for name, each in new.projects.items()
            if name in old.projects
        },
    )


def _project(new: ProjectSettings, old: ProjectSettings) -> ProjectSettings:
    def common(wanted: str | list[str], known: str | list[str]) -> str | list[str]:
        still = [name for name in split_ids(wanted) if name in split_ids(known)]
        return wanted if still == split_ids(wanted) else still

    return replace(
        new,
        at=old.at,
        authority=min(new.authority, old.authority, key=_AUTHORITIES.index),
        personas=common(new.personas, old.personas),
        rooms=common(new.rooms, old.rooms),
        read=common(new.read, old.read),
        approve_replies=new.approve_replies or old.approve_replies,
    )


def _channel(new: ChannelSettings, old: ChannelSettings) -> ChannelSettings:
    wanted, known = split_ids(new.guests), split_ids(old.guests)
    adds_guests = known != ["anyone"] and not set(wanted) <= set(known)
    still: list[str | int] = [guest for guest in known if guest in wanted or wanted == ["anyone"]]
    return replace(
        new,
        persona=old.persona,
        chats=old.chats,
        guests=(old.guests if still == known else still) if adds_guests else new.guests,
        wakes=new.wakes and old.wakes,
        guest_persona=new.guest_persona and old.guest_persona,
        approve_replies=new.approve_replies or old.approve_replies,
    )


def differences(new: Any, old: Any, key: str = "") -> Iterator[str]:
    """A line for each key whose value differs."""
    if isinstance(new, Struct) or isinstance(old, Struct):
        blank = type(new or old)()
        new, old = asdict(new or blank), asdict(old or blank)
    if isinstance(new, dict):
        for name in new | old:
            yield from differences(new.get(name), old.get(name), f"{key}.{name}" if key else name)
    elif new != old:
        yield f"{key}: {_shown(old)} → {_shown(new)}"


def _shown(value: object) -> str:
    return "(not set)" if value is None else json.encode(value).decode()
